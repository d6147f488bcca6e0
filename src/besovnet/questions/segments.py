"""A series as a smooth curve, plus a few jumps and kinks, plus noise that is correlated in time.

The network takes its rows to be independent, so it follows a run of correlated noise as if that
were a change. In this small linear model, a change must do better than both a smooth curve and
AR(1) noise. The sizes and the noise's sd are integrated out, and a Markov chain visits the sets of
changes and the settings of the other two parts.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.linalg import lapack
from scipy.ndimage import median_filter

from besovnet.posterior.subsets import evenly

_CHAINS, _FIRST_BIRTHS, _WARM_UP, _KEPT = 8, 40, 75, 100
_LEEWAY, _SIDE_BY_SIDE = 3, 2  # points
_EDGE = 2  # points that a change must leave on each side
_WAVES = 48  # in the smooth curve, on an interval half as long again as the data's
_WILD = 4  # Each point is clipped to this many sds from its neighbours' median.
_LEAST_NOISE = 0.2  # a floor on the noise's sd, without which one jump would be split into many

# Sizes are in sds of y, and x runs from 0 to 1. The three forms of change are a jump, a kink, and
# a kink that is much steeper than the series as a whole.
_FORM_SDS, _FORM_SHARES = np.array([1.5, 6.0, 50.0]), np.array([0.5, 0.4, 0.1])
# Each setting takes one of its values with equal prior probability.
_SETTINGS = (
    (0, 0, 0, 0, 0.15, 0.3, 0.45, 0.6, 0.7, 0.8, 0.87, 0.93, 0.97, 0.999),  # the correlation
    (0, 4),  # the sd of a straight trend
    (0, 0, 0, 0, 0, 0.15, 0.4, 1, 3, 10),  # the sd of the smooth curve
    (1, 2, 4, 8, 16, 32),  # the wave beyond which the curve's spectrum falls
    (1, 2, 4, 8),  # the power that it falls with: from a random walk to very smooth
)
_PLAIN, _WAVY = (0, 0, 0, 2, 2), (9, 1, 7, 3, 2)  # positions among those values


class Change(NamedTuple):
    draw: int
    is_jump: bool
    position: float  # counted in points from the first; a jump lies halfway between two
    size: float  # on the scale of y, and for a kink per unit of x


class Segmentation(NamedTuple):
    changes: list[Change]
    draws: int
    correlation: float  # of neighbouring points' noise: its posterior mean
    noise_sd: float  # of a typical point, roughly
    wandering: float  # the chance that the noise is well correlated, or the curve a random walk


def segment(x: np.ndarray, y: np.ndarray, variances: np.ndarray, robust: bool) -> Segmentation:
    """Draws of the changes in y, at ascending x. `variances` are the points', up to a factor."""
    if len(x) < 2 * _EDGE + 2 or np.ptp(y) == 0:
        return Segmentation([], 1, 0.0, 0.0, 0.0)
    sds = np.sqrt(variances / np.median(variances))
    # Second differences of normal noise average twice its sd. The largest are changes or outliers.
    wiggles = np.sort(np.abs(np.diff(y, 2)) / sds[1:-1])
    usual = wiggles[: int(len(wiggles) * 0.92)].mean() / 0.84 if robust else wiggles.mean()
    noise = max(usual / 2, 1e-3 * np.std(y))
    if robust:
        middle = median_filter(y, 5, mode="nearest")
        y = np.clip(y, middle - _WILD * noise * sds, middle + _WILD * noise * sds)
    series = _Series((x - x[0]) / np.ptp(x), (y - y.mean()) / noise, 1 / sds, np.std(y) / noise)

    rng, changes = np.random.default_rng(0), []
    correlations: list[float] = []
    wandering = 0
    for state in _warmed_up(series, rng):
        for _ in range(_KEPT):
            state = _sweep(state, rng)
            for is_jump, position, size in _merged(state.changes, state.sizes(rng)):
                size *= noise / (1 if is_jump else np.ptp(x))
                changes.append(Change(len(correlations), is_jump, position, size))
            correlations.append(state.correlation)
            wandering += state.wanders
    draws = len(correlations)
    return Segmentation(changes, draws, float(np.mean(correlations)), noise, wandering / draws)


@dataclass(frozen=True, eq=False)
class _Series:
    x: np.ndarray
    y: np.ndarray  # in rough sds of the noise
    roots: np.ndarray  # of the points' precisions
    spread: float  # y's sd

    @cached_property
    def waves(self) -> np.ndarray:
        """(waves, points)"""
        numbers = np.arange(1, min(_WAVES, len(self.x) // 2) + 1)
        return np.sqrt(2) * np.sin(np.pi * numbers[:, None] * (self.x + 0.25) / 1.5)

    def term(self, form: int, point: int) -> np.ndarray:
        shape = np.maximum(self.x - self.x[point], 0) if form else self.x >= self.x[point]
        return _FORM_SDS[form] * shape


class _State:
    """The model, solved for given settings and changes. A change is its form and its point."""

    def __init__(
        self, series: _Series, settings: tuple[int, ...], changes: tuple[tuple[int, int], ...]
    ) -> None:
        self.series, self.settings, self.changes = series, settings, changes
        self.correlation, trend, height, corner, power = (
            values[index] for values, index in zip(_SETTINGS, settings, strict=True)
        )
        self.wanders = self.correlation > 0.4 or (height > 0 and power == 1)
        terms = [np.full(len(series.x), 10.0), trend * (series.x - 0.5)]
        if height:
            spectrum = (1 + (np.arange(1, len(series.waves) + 1) / corner) ** 2 / power) ** -power
            terms.append(height * np.sqrt(spectrum / spectrum.sum())[:, None] * series.waves)
        terms += [series.term(*change) for change in changes]
        # Each term is multiplied by its prior sd, so every coefficient is standard normal.
        self.terms = self._whitened(series.spread * np.vstack(terms))
        y = self._whitened(series.y)
        gram = self.terms @ self.terms.T + np.eye(len(self.terms))
        self.factor = lapack.dpotrf(gram, lower=True)[0]
        self.coefficients = lapack.dpotrs(self.factor, self.terms @ y, lower=True)[0]
        self.residuals = y - self.coefficients @ self.terms
        self.squares = self.residuals @ self.residuals + self.coefficients @ self.coefficients
        self.squares += _LEAST_NOISE**2 * len(y)
        self.log_evidence = (
            np.log1p(-(self.correlation**2)) / 2
            - np.log(self.factor.diagonal()).sum()
            - len(y) / 2 * np.log(self.squares)
        )

    @property
    def log_mass(self) -> float:
        """Roughly the log posterior of this set of changes, with each free to move a few points."""
        count, chances = len(self.changes), _FORM_SHARES * _LEEWAY / len(self.series.x)
        prior = math.lgamma(count + 1) - math.log((count + 1) * (count + 2))
        return self.log_evidence + prior + sum(math.log(chances[form]) for form, _ in self.changes)

    def sizes(self, rng: Generator) -> np.ndarray:
        """A draw of the changes' sizes. They come last, so the factor's last block gives them."""
        if not (count := len(self.changes)):
            return np.empty(0)
        sd = np.sqrt(self.squares / rng.chisquare(len(self.residuals)))
        errors = np.linalg.solve(self.factor[-count:, -count:].T, rng.standard_normal(count))
        forms = [form for form, _ in self.changes]
        return (self.coefficients[-count:] + sd * errors) * self.series.spread * _FORM_SDS[forms]

    @cached_property
    def log_gains(self) -> np.ndarray:
        """(forms, points): the log of the Bayes factor of one more change, times its prior share.

        A jump's product with any vector is a sum from its point on, and a kink's is a sum of such
        sums, so all points together cost no more than one.
        """
        x, rho, roots = self.series.x, self.correlation, self.series.roots
        basis = lapack.dtrtri(self.factor, lower=True)[0] @ self.terms
        vectors = np.vstack([basis, self.residuals]) * roots
        vectors[:, :-1] -= rho * vectors[:, 1:]
        with_jumps = _after(vectors) + vectors
        with_kinks = _after(with_jumps * np.diff(x, prepend=0))
        rises, lost = x - rho * np.roll(x, 1), 1 - rho
        sums = _after(roots**2 * rises ** np.arange(3)[:, None])
        jump_length = roots**2 + lost**2 * sums[0]
        kink_length = sums[2] - 2 * lost * x * sums[1] + (lost * x) ** 2 * sums[0]
        free, along = (
            np.array([jump, kink, kink])
            for jump, kink in (
                (jump_length - _squares(with_jumps[:-1]), kink_length - _squares(with_kinks[:-1])),
                (with_jumps[-1], with_kinks[-1]),
            )
        )
        variances = (self.series.spread * _FORM_SDS[:, None]) ** 2
        growth = 1 + variances * np.maximum(free, 0)
        left = np.maximum(1 - variances * along**2 / growth / self.squares, 1e-12)
        gains = -np.log(growth) / 2 - len(x) / 2 * np.log(left)
        gains[:, :_EDGE] = gains[:, 1 - _EDGE :] = -np.inf
        return gains + np.log(_FORM_SHARES / (len(x) - 2 * _EDGE + 1))[:, None]

    def _whitened(self, values: np.ndarray) -> np.ndarray:
        out = values.copy()
        out[..., 1:] -= self.correlation * values[..., :-1]
        out[..., 0] *= np.sqrt(1 - self.correlation**2)
        return out * self.series.roots


def _merged(
    changes: tuple[tuple[int, int], ...], sizes: np.ndarray
) -> Iterator[tuple[bool, float, float]]:
    """Each change's kind, position and size. Adjacent changes of one kind are merged."""
    runs: list[list[tuple[bool, bool, int, float]]] = []
    for each in sorted((not f, s > 0, p, s) for (f, p), s in zip(changes, sizes, strict=True)):
        if not runs or runs[-1][-1][:2] != each[:2] or each[2] - runs[-1][-1][2] > _SIDE_BY_SIDE:
            runs.append([])
        runs[-1].append(each)
    for run in runs:
        is_jump, _, point, _ = max(run, key=lambda each: abs(each[3]))
        yield is_jump, point - is_jump / 2, sum(each[3] for each in run)


def _warmed_up(series: _Series, rng: Generator) -> list[_State]:
    """Where the chains begin.

    A chain seldom crosses between a fit with many changes and one with a wavy curve. So half of
    the trials begin with each, and the chains go on from those that did best.
    """
    states, scores = [], []
    for trial in range(_CHAINS):
        state = _State(series, _WAVY if trial % 2 else _PLAIN, ())
        for _ in range(0 if trial % 2 else _FIRST_BIRTHS):
            state = _move_changes(state, rng, is_birth=True)
        trail = [state := _sweep(state, rng) for _ in range(_WARM_UP)]
        states.append(state)
        scores.append(np.mean([each.log_mass for each in trail[-_WARM_UP // 3 :]]))
    return [states[each] for each in evenly(np.exp(scores - np.max(scores)), _CHAINS)]


def _sweep(state: _State, rng: Generator) -> _State:
    state = _move_changes(state, rng, is_birth=rng.random() < 0.5)
    return _move_settings(_move_settings(state, rng), rng)


def _move_changes(state: _State, rng: Generator, is_birth: bool) -> _State:
    """Add a change, or take one away and perhaps put it back elsewhere.

    A change is placed in proportion to its gain, so a birth's ratio is the total gain times the
    prior odds of one more. The prior on their number k is 1 / ((k + 1)(k + 2)), a half for none.
    """
    fewer = state
    if not is_birth:
        if not state.changes:
            return state
        gone = rng.integers(len(state.changes))
        kept = state.changes[:gone] + state.changes[gone + 1 :]
        fewer = _State(state.series, state.settings, kept)
    peak, count = fewer.log_gains.max(), len(fewer.changes)
    totals = np.exp(fewer.log_gains - peak).cumsum()
    ratio = peak + np.log(totals[-1] * (count + 1) / (count + 3))
    slack = rng.standard_exponential()
    if (ratio < -slack) if is_birth else (ratio < slack):
        return fewer
    chosen = divmod(int(np.searchsorted(totals, rng.random() * totals[-1])), len(state.series.x))
    return _State(state.series, state.settings, (*fewer.changes, chosen))


def _move_settings(state: _State, rng: Generator) -> _State:
    """Propose new values for one or two settings, from their prior or one step away."""
    settings = list(state.settings)
    for which in rng.integers(len(settings), size=rng.integers(1, 3)):
        size = len(_SETTINGS[which])
        step = rng.integers(size) if rng.random() < 0.5 else 2 * rng.integers(2) - 1
        settings[which] = (settings[which] + step) % size
    new = _State(state.series, tuple(settings), state.changes)
    return new if new.log_evidence - state.log_evidence > -rng.standard_exponential() else state


def _after(values: np.ndarray) -> np.ndarray:
    """At each point, the sum over the later points."""
    return np.cumsum(values[..., ::-1], axis=-1)[..., ::-1] - values


def _squares(values: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", values, values)
