"""Where to run next: a random search for the settings that maximise an acquisition function.

Such a function gives the value of one more run at each setting, from draws of the mean there, as
(draws, settings). It can `assume` that a run has been made, which spreads out the runs of a batch.
"""

from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from scipy.stats import qmc

from besovnet.encoding.inputs import MARGIN, checked_table, rounded
from besovnet.errors import InputError, warn
from besovnet.fit import Fit
from besovnet.posterior.subsets import blocks, some_rows, spaced_draws
from besovnet.questions import response
from besovnet.questions.axes import Axis
from besovnet.questions.domains import Space
from besovnet.questions.relations import in_every_run, relations
from besovnet.tables.dates import Zone
from besovnet.tables.wording import count
from besovnet.validation import is_number, is_one_of, refusal, whole_number

_MOST_SUGGESTED, _DRAWS = 200, 400
_FIRST_POWER = 9  # The search starts from 2 to this power of settings, spread over the space.
_LEADERS, _AROUND = 6, 128  # Each round of local search tries 128 settings around the best 6.
_RADII = (0.2, 0.07, 0.02, 0.006)  # one for each round, as a share of each column's range
_REFERENCE, _MOST_RUNS, _MOST_CANDIDATES = 400, 2000, 5000
_SPACING = 0.2  # A batch's runs are kept apart by this share of their spacing on a regular grid.
_FLOOR = 0.03  # This share of the mean gain is added to each member's, so that none has a veto.
_HOPE = 0.025  # With less chance of a gain than this, a setting is known to be worse.


def _merit(goal: str | float, values: Any) -> np.ndarray:
    """Score values of the mean, so that higher is better."""
    if isinstance(goal, str):
        return -values if goal == "min" else values
    return -np.abs(values - goal)


class Improvement:
    """Noisy expected improvement (Letham and others, 2019), taken of the square root of the gain.

    Each draw has its own best run, so a run that was merely lucky is not the one to beat. The root
    keeps a few extreme draws from sending runs to the corners. The members of a stack are combined
    by a geometric mean, or else the most uncertain member would choose every run.
    """

    def __init__(self, goal: str | float, best: np.ndarray, members: np.ndarray) -> None:
        self._goal, self._best = goal, best
        self._members = 1.0 * (members == np.unique(members)[:, None])

    def __call__(self, values: np.ndarray, noise: np.ndarray) -> np.ndarray:
        sizes, leads = self._members.sum(axis=1), _merit(self._goal, values) - self._best[:, None]
        gains = self._members @ np.sqrt(np.maximum(leads, 0)) / sizes[:, None]
        shares = sizes / sizes.sum()
        expected = np.prod((gains + _FLOOR * shares @ gains) ** shares[:, None], axis=0)
        return expected * (np.mean(leads > 0, axis=0) >= _HOPE)

    def assume(self, values: np.ndarray, noise: float) -> None:
        self._best = np.maximum(self._best, _merit(self._goal, values))


class VarianceReduction:
    """The fall in the mean's posterior variance, averaged over `reference` settings (Cohn, 1996).

    The fall is that of a linear Bayes update, which needs only the covariances of the draws.
    """

    def __init__(self, reference: np.ndarray) -> None:
        # This matrix turns draws into their deviations from the mean, given the assumed runs.
        self._residual = np.eye(len(reference)) - 1 / len(reference)
        self._reference = reference

    def __call__(self, values: np.ndarray, noise: np.ndarray) -> np.ndarray:
        own, reference = self._residual @ values, self._residual @ self._reference
        explained = np.sum(own * (reference @ reference.T @ own), axis=0)
        return explained / (np.sum(own**2, axis=0) + len(own) * noise + 1e-300)

    def assume(self, values: np.ndarray, noise: float) -> None:
        own = self._residual @ values
        if squares := float(own @ own):
            share = 1 - np.sqrt(len(own) * noise / (squares + len(own) * noise))
            self._residual = self._residual - share / squares * np.outer(own, own @ self._residual)


class Trials(NamedTuple):
    """Settings at which the posterior has been evaluated."""

    points: np.ndarray  # (settings, columns), in the unit cube of `Space`
    settings: np.ndarray  # (settings, columns): those points' values, as objects
    inputs: np.ndarray
    values: np.ndarray  # (settings, draws): the mean response, on the scale of y
    noise: np.ndarray  # (settings,): the variance of a run about that mean

    def at(self, rows: Any) -> Self:
        return type(self)(*(part[rows] for part in self))

    def plus(self, other: Self) -> Self:
        return type(self)(*map(np.concatenate, zip(self, other, strict=True)))


def suggest(
    fit: Fit, n: Any, goal: Any, bounds: Any, candidates: Any, pending: Any, level: float, seed: int
) -> pd.DataFrame:
    whole_number("n", n, most=_MOST_SUGGESTED)
    is_value = is_number(goal) and np.isfinite(float(goal))
    if not (is_value or is_one_of(goal, ("min", "max", "learn"))):
        goals = "'min', 'max', a number to hit, or 'learn' to cut the model's error"
        raise refusal("goal", goals, goal)
    kept = list(relations(fit.table)) if candidates is None else []
    search = _Search(fit, Space.of(fit, bounds, kept), goal, n, pending, seed)
    if candidates is None:
        settings = _as_given(fit, search.anywhere())
    else:
        table = fit.encoder.table(checked_table(candidates, least_rows=0))
        rows = search.among(table, search.space.holds(table))
        # The rows of a frame come back with all their columns, and under their own labels.
        settings = (candidates if isinstance(candidates, pd.DataFrame) else table).iloc[rows]
    if len(settings) < n:
        why = "The others are pending, outside the bounds, or already run without noise."
        if not len(settings):
            raise InputError(f"No setting is left to suggest. {why} Allow more of them.")
        warn(f"Only {count(len(settings), 'setting')} of the {n} could be suggested. {why}")
    if kept:
        warn(
            f"{in_every_run(kept)}. The suggestions keep to that. To try other settings, give "
            "them as candidates."
        )
    inputs = fit.encoder.transform(settings, chosen=candidates is None)
    values = fit.posterior.function(rounded(inputs))
    found = response.interval_table(values, level).assign(probability_better=np.nan)
    if goal != "learn":
        runs = fit.observations.inputs
        each = (fit.posterior.function(runs[rows]) for rows in blocks(len(runs), len(values)))
        best = np.max([_merit(goal, part).max(axis=1) for part in each], axis=0)
        found["probability_better"] = np.mean(_merit(goal, values) > best[:, None], axis=0)
    found.columns = [f"predicted_{name}" if name in settings else name for name in found]
    return pd.concat([settings, found.set_axis(settings.index)], axis=1)


def _as_given(fit: Fit, table: pd.DataFrame) -> pd.DataFrame:
    """Every column of X, in its own type. A constant keeps its value. An identifier is empty."""
    style, found = fit.encoder.style, {}
    for name in fit.encoder.names:
        own = Axis.of(fit, name).type if name in table else style.types.get(name)
        if own and (name in table or own.constant is not None):
            values = table[name] if name in table else pd.Series(own.only_value(), table.index)
            found[name] = own.restored(values, style.zones.get(name, Zone()))
    return pd.DataFrame(found).reindex(columns=fit.encoder.names)


class _Search:
    """Picks one setting at a time, as if the pending runs and its earlier picks had been made."""

    criterion: Improvement | VarianceReduction

    def __init__(self, fit: Fit, space: Space, goal: Any, n: int, pending: Any, seed: int) -> None:
        # More runs cannot be aimed at a far value, or tell its size.
        fit = fit.usual if goal == "learn" else fit
        self.fit, self.space, self.goal, self.n = fit, space, goal, n
        self.posterior, self.rng = fit.posterior.thinned(_DRAWS), np.random.default_rng([seed, 5])
        draws = fit.draws
        members = np.repeat(draws.members or [""], len(draws) // (len(draws.members) or 1))
        self.members = members[spaced_draws(len(draws), _DRAWS)]
        runs = fit.table[space.holds(fit.table)]
        if len(runs) > _MOST_RUNS and goal != "learn":
            means = self.posterior.mean(fit.encoder.transform(runs))
            runs = runs.iloc[np.argsort(-_merit(goal, means), kind="stable")]
        self.runs = self._evaluate(runs.head(_MOST_RUNS))
        given = fit.table.head(0) if pending is None else checked_table(pending, least_rows=0)
        self.taken = self._evaluate(fit.encoder.table(given))
        excluded = [self.taken.inputs, *[fit.observations.inputs] * fit.is_deterministic]
        self.excluded = {row.tobytes() for rows in excluded for row in rows}

    def anywhere(self) -> pd.DataFrame:
        first = qmc.Sobol(len(self.space.domains), seed=self.rng).random_base2(_FIRST_POWER)
        trials = self._at(first)
        if not len(trials.points):
            raise InputError(
                f"{in_every_run(self.space.relations)}, which no setting within the bounds can "
                "meet. Widen them, or give other settings as candidates."
            )
        self._set_criterion(trials)
        trials, start = trials.plus(self._at(self.runs.points)), len(self.taken.points)
        for _ in range(self.n):
            score, kept = self._score(trials), len(trials.points)
            for radius in _RADII[: 2 if self.goal == "learn" else None]:
                more = self._at(self._around(trials, score, radius))
                trials, score = trials.plus(more), np.append(score, self._score(more))
            if self._take(trials, score) is None:
                break
            trials = trials.at(np.union1d(np.arange(kept), np.argsort(-score)[:_LEADERS]))
        return pd.DataFrame(self.taken.settings[start:].tolist(), columns=list(self.space.domains))

    def among(self, table: pd.DataFrame, is_allowed: np.ndarray) -> np.ndarray:
        """Return the chosen rows' positions. A long table is first screened for promising rows."""
        for doubt in self.fit.encoder.flags(table[is_allowed], MARGIN).sentences():
            warn(doubt)
        rows = np.flatnonzero(is_allowed)
        if not len(rows):
            return rows
        reference = table.iloc[rows[some_rows(len(rows), _REFERENCE)]]
        self._set_criterion(self._evaluate(reference))
        if len(rows) > _MOST_CANDIDATES:
            parts = np.array_split(rows, -(-len(rows) // _MOST_CANDIDATES))
            scores = [self._score(self._evaluate(table.iloc[part])) for part in parts]
            best = np.argsort(-np.hstack(scores), kind="stable")[: _MOST_CANDIDATES // 2]
            rows = rows[np.union1d(best, some_rows(len(rows), _MOST_CANDIDATES // 2))]
        trials = self._evaluate(table.iloc[rows])
        picks = [self._take(trials, self._score(trials)) for _ in range(self.n)]
        return rows[[each for each in picks if each is not None]]

    def _set_criterion(self, sample: Trials) -> None:
        """Improvement is over the best run within the bounds, or else over the average setting."""
        if self.goal == "learn":
            self.criterion = VarianceReduction(sample.values[:_REFERENCE].T)
        else:
            runs, settings = _merit(self.goal, self.runs.values), _merit(self.goal, sample.values)
            incumbent = runs.max(axis=0) if len(runs) else settings.mean(axis=0)
            self.criterion = Improvement(self.goal, incumbent, self.members)
        for values, noise in zip(self.taken.values, self.taken.noise, strict=True):
            self.criterion.assume(values, noise)

    def _score(self, trials: Trials) -> np.ndarray:
        """Score the settings in tiers, so that the search can always rank them.

        A positive score is the criterion's. Settings that hold no real hope of a gain score between
        -1 and 0, by the best that their interval allows. Settings too near the batch score below
        -1, the nearest lowest, and excluded ones score -inf.
        """
        score = self.criterion(trials.values.T, trials.noise)
        if self.goal != "learn":
            best = np.quantile(_merit(self.goal, trials.values), 1 - _HOPE, axis=1)
            lead = (best - _merit(self.goal, self.posterior.center)) / self.posterior.scale
            score = np.where(score > 0, score, np.arctan(lead) / 4 - 0.5)
        gaps = cdist(trials.points, self.taken.points).min(axis=1, initial=np.inf)
        least = _SPACING * (self.n + len(self.taken.points)) ** (-1 / self.space.dimension)
        score = np.where(gaps < least, gaps - least - 1, score)
        return np.where([row.tobytes() in self.excluded for row in trials.inputs], -np.inf, score)

    def _take(self, trials: Trials, score: np.ndarray) -> int | None:
        if score[best := int(score.argmax())] == -np.inf:
            return None
        self.criterion.assume(trials.values[best], trials.noise[best])
        self.taken = self.taken.plus(trials.at([best]))
        self.excluded.add(trials.inputs[best].tobytes())
        return best

    def _around(self, trials: Trials, score: np.ndarray, radius: float) -> np.ndarray:
        """Perturb the best settings and runs. A few coordinates are drawn afresh instead."""
        leaders = trials.points[np.argsort(-score, kind="stable")[:_LEADERS]]
        if self.goal != "learn":
            merits = _merit(self.goal, self.runs.values).mean(axis=1)
            leaders = np.vstack([leaders, self.runs.points[np.argsort(-merits)[:2]]])
        points = np.resize(leaders, (_AROUND, leaders.shape[1]))
        sizes = radius * self.rng.uniform(0.1, 1, (_AROUND, 1))
        points = points + sizes * self.rng.normal(size=points.shape)
        resampled = self.rng.random(points.shape) < 0.15 / points.shape[1]
        return np.where(resampled, self.rng.random(points.shape), points)

    def _at(self, points: np.ndarray) -> Trials:
        return self._evaluate(self.space.table(points))

    def _evaluate(self, table: pd.DataFrame) -> Trials:
        posterior, inputs = self.posterior, rounded(self.fit.encoder.transform(table, chosen=True))
        values, noise = posterior.function(inputs), np.zeros(len(table))
        if self.goal == "learn":
            noise += np.mean(posterior.noise_sd(inputs) ** 2, axis=0)
        return Trials(self.space.points(table), table.to_numpy(object), inputs, values.T, noise)
