"""Times to an event, which may be censored, and may be observed only from a late entry on.

In period k of the `Timeline`, the hazard on its clock is baseline[k] exp(f + g trend[k]). f and g
are networks, and g lets each effect grow, fade or reverse. Without g, hazards are proportional.
Each of a treatment's `Arms` multiplies the baseline by exp(departure[k]).

A row contributes exp(-H), where H is the cumulative hazard that it lived through. An event in a
jump of the clock adds the factor 1 - exp(-hazard × jump), as in Prentice and Gloeckler's model of
tied times. Any other event adds the hazard itself.
"""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator
from scipy import special

from besovnet._compile import entry_point
from besovnet.likelihoods.arms import Arms, updated_walk
from besovnet.likelihoods.base import Likelihood, Parameters, Standardisation, State, Values
from besovnet.likelihoods.conditionals import Conditionals, Curved, Derivatives, slice_step
from besovnet.likelihoods.distribution import Distribution, average, log_opposite
from besovnet.likelihoods.elementary import exp
from besovnet.likelihoods.timeline import Timeline
from besovnet.model.observations import Observations, StandardRows
from besovnet.model.specification import LikelihoodSettings

SHAPE = 0.3  # each period's baseline is gamma a priori, with this shape and a mean of 1
_LARGEST_LOG = 60.0
# An exact time is treated as a jump this short, whose chance is proportional to the hazard.
_INSTANT = 1e-12
_STEPS_A_PERIOD = 24  # a survival curve is evaluated this often to find its quantiles


@dataclass(frozen=True)
class HazardSettings(LikelihoodSettings):
    timeline: Timeline
    arms: Arms | None = None


class _AtRisk(NamedTuple):
    """Cumulative hazards, without the factor that is being sampled."""

    survived: np.ndarray  # (periods, rows): those that the rows lived through, times their weights
    events: tuple[np.ndarray, np.ndarray]  # the period and the row of each event
    final: np.ndarray  # that of the jump in which each event fell
    counts: np.ndarray  # the weight of each event

    def conditional(self, factors: np.ndarray) -> Curved:
        """That of a network f which multiplies each period's hazard by exp(factor f)."""
        survived, events, final, counts = self

        def log_likelihood(f: np.ndarray) -> float:
            ratios = _powers(factors, f)
            last = np.sum(counts * log_opposite(-final * ratios[events]))
            return float(last - np.einsum("pr,pr->", survived, ratios))

        def derivatives(f: np.ndarray) -> Derivatives:
            ratios = _powers(factors, f)
            spent, last = survived * ratios, final * ratios[events]
            slope, own = last * np.exp(-last - log_opposite(-last)), factors[events[0]]
            score = np.bincount(events[1], counts * own * slope, len(f)) - factors @ spent
            bend = counts * own**2 * slope * np.maximum(last + slope - 1, 0)
            return score, np.bincount(events[1], bend, len(f)) + factors**2 @ spent + 1e-12

        return Curved(log_likelihood, derivatives)


class Hazards(Likelihood):
    settings: HazardSettings

    kind = "hazards"
    title = "piecewise proportional hazards"
    outputs = 2
    members: tuple[str, ...] = (kind, "proportional")
    has_log_link = False
    link_cost = 15
    exported = ("baseline",)

    @property
    def ranges(self) -> dict[str, tuple[float, float]]:  # type: ignore[override]
        departures = {"departures": (-np.inf, np.inf)} if self.settings.arms else {}
        return {"baseline": (0, np.inf), **departures}

    @property
    def timeline(self) -> Timeline:
        return self.settings.timeline

    @classmethod
    def standardisation(cls, data: Observations, sd: float | None = None) -> Standardisation:
        clip = math.log1p(data.weights.sum()) + 3
        return Standardisation(0.0, 1.0, clip, HazardSettings(cls.kind, timeline=Timeline.of(data)))

    def guesses(self, data: StandardRows) -> np.ndarray:
        """Like martingale residuals: each period's event less its chance at the baseline."""
        events = self.timeline.periods(data)[1]
        ones = np.ones(len(events))
        chances = SurvivalDistribution.on_clock(self.timeline, data, ones[None]).expectations[0]
        factors = np.array([ones, self.timeline.trend])  # of f and of g
        residuals = factors[: self.outputs] @ (events - chances)
        return residuals / max(np.average(data.events, weights=data.weights), 0.1)

    def start(self, data: StandardRows) -> Parameters:
        count, arms = len(self.timeline.ends), self.settings.arms
        departures = {"departures": np.zeros((len(arms.codes), count))} if arms else {}
        return {"baseline": np.ones(count), **departures}

    def strata(self, inputs: np.ndarray) -> np.ndarray | None:
        return self.settings.arms.of(inputs) if self.settings.arms else None

    def conditionals(self, state: State) -> Conditionals:
        parameters, data, fitted, _ = state
        # `survived` is the weighted time on the clock before any jump in which the event fell, and
        # `final` is that jump.
        (survived, events), trend = self.timeline.periods(data), self.timeline.trend
        period, row = np.nonzero(events)
        final, counts = np.maximum(self.timeline.jumps(data.y[row]), _INSTANT), data.weights[row]
        survived[events] = np.maximum(survived[events] - final, 0)
        survived *= data.weights
        drifts = _powers(trend, fitted[1]) if self.outputs > 1 else np.ones(survived.shape)
        levels = _ratios(fitted[0])

        # Given the networks, the baselines depend only on the sums for each arm and period.
        arm = self._arms_of(data)
        multipliers = _multipliers(parameters)
        before = survived * drifts
        totals = np.array([before @ (levels * (arm == a)) for a in range(len(multipliers))])
        last = final * drifts[events] * levels[row]
        self._update_baselines(state, _AtRisk(totals, (arm[row], period), last, counts))
        baselines = (parameters["baseline"] * _multipliers(parameters))[arm].T

        # f multiplies every period's hazard alike, so its conditional treats them as one period.
        summed, first = np.einsum("pr,pr->r", baselines, before)[None], np.zeros_like(period)
        last = final * drifts[events] * baselines[events]
        yield 0, _AtRisk(summed, (first, row), last, counts).conditional(np.ones(1))
        if self.outputs > 1:
            rates = baselines * _ratios(fitted[0])
            survived, final = survived * rates, final * rates[events]
            yield 1, _AtRisk(survived, (period, row), final, counts).conditional(trend)

    def distribution(self, drawn: Parameters, values: Values, data: StandardRows) -> Distribution:
        outputs = np.clip(values.outputs, -_LARGEST_LOG, _LARGEST_LOG)
        level = outputs[:, 0]
        drift = outputs[:, 1] if outputs.shape[1] > 1 else np.zeros_like(level)
        baselines = drawn["baseline"][:, None] * _multipliers(drawn)
        if (arms := self._arms_of(data)).ndim > 1:
            # An unknown arm differs by draw, so each sequence of arms gets a baseline of its own.
            sequences, arms = np.unique(arms, axis=1, return_inverse=True)
            baselines = np.take_along_axis(baselines, sequences[..., None], axis=1)
        return SurvivalDistribution(self.timeline, baselines, arms.ravel(), level, drift, data)

    def _arms_of(self, data: StandardRows) -> np.ndarray:
        """Each row's position in `_multipliers`."""
        strata = self.strata(data.inputs) if data.stratum is None else data.stratum
        return np.zeros(len(data), int) if strata is None else strata + 1

    def _update_baselines(self, state: State, by_arm: _AtRisk) -> None:
        """Draw the common baseline, and then each arm's departures from it.

        The hazards in `by_arm` lack the baselines, and their axes are arms and periods.
        """
        parameters, rng, multipliers = state.parameters, state.rng, _multipliers(state.parameters)
        totals, (arm, period), final, counts = by_arm
        cuts = np.searchsorted(period, np.arange(1, totals.shape[1]))
        own = np.split(final * multipliers[arm, period], cuts), np.split(counts, cuts)
        sums = zip((totals * multipliers).sum(axis=0), *own, strict=True)
        logs = [
            slice_step(math.log(value), partial(_log_posterior, *each), rng)
            for value, each in zip(parameters["baseline"], sums, strict=True)
        ]
        parameters["baseline"] = baseline = np.exp(logs)
        if not self.settings.arms:
            return
        ends, walks = self.timeline.ends, []
        shared = 1 + int(np.searchsorted(ends, min(self.timeline.arm_follow_ups)))
        for number, walk in enumerate(parameters["departures"], 1):
            at, sizes = period[arm == number], counts[arm == number]
            survived, last = totals[number] * baseline, final[arm == number] * baseline[at]
            likelihood = _AtRisk(survived[None], (0 * at, at), last, sizes).conditional(np.ones(1))
            seen, halves = (np.bincount(at, each, len(ends)) for each in (sizes, sizes * last / 2))
            guess = np.log((seen + 0.5) / (survived + halves + 0.5))
            walks.append(updated_walk(walk, likelihood, guess, shared, rng))
        parameters["departures"] = np.array(walks)


class ProportionalHazards(Hazards):
    kind = "proportional"
    title = "proportional hazards"
    outputs = 1
    members = (kind,)


def _ratios(logs: np.ndarray) -> np.ndarray:
    return np.exp(np.clip(logs, -_LARGEST_LOG, _LARGEST_LOG))


def _multipliers(parameters: Parameters) -> np.ndarray:
    """The factors on the baseline, (..., 1 + arms, periods). The first is for a row in no arm."""
    ones = np.ones_like(parameters["baseline"])[..., None, :]
    if "departures" not in parameters:
        return ones
    return np.concatenate([ones, _ratios(parameters["departures"])], axis=-2)


def _powers(factors: np.ndarray, f: np.ndarray) -> np.ndarray:
    """exp(factor f) for each period's factor: (periods, rows)."""
    logs = np.outer(factors, np.clip(f, -_LARGEST_LOG, _LARGEST_LOG))
    return np.exp(logs, out=logs)


def _log_posterior(survived: float, final: np.ndarray, counts: np.ndarray, log: float) -> float:
    """The log posterior density of the log of one period's baseline hazard."""
    if abs(log) > 2 * _LARGEST_LOG:
        return -math.inf
    value = math.exp(log)
    return SHAPE * log - (SHAPE + survived) * value + float(counts @ log_opposite(-value * final))


@dataclass(frozen=True, eq=False)
class SurvivalDistribution(Distribution):
    """The distribution of the time to the event. Its `means` are the timeline's mean response.

    At rows whose follow-up is known, the `expectations` are the `chances` of an event in each
    period, and the density is that of what was seen of the row, on the clock.
    """

    timeline: Timeline
    baselines: np.ndarray  # (draws, arms, periods)
    arm: np.ndarray  # (rows,): which of the baselines each row has
    level: np.ndarray  # (draws, rows): f
    drift: np.ndarray  # (draws, rows): g
    data: StandardRows

    @classmethod
    def on_clock(cls, timeline: Timeline, data: StandardRows, hazards: np.ndarray) -> Self:
        """Rows that all have these hazards on the clock, (draws, periods)."""
        flat = np.zeros((len(hazards), len(data)))
        return cls(timeline, hazards[:, None], np.zeros(len(data), int), flat, flat, data)

    @cached_property
    def means(self) -> np.ndarray:
        if self.timeline.shares:
            return np.exp(-(np.array(self.timeline.shares) @ self.rates))
        return self.weighted_survival(*self.timeline.nodes)

    @cached_property
    def expectations(self) -> np.ndarray:
        if self.data.event is None:
            return self.means[:, None]
        (spans, events), timeline = self._periods, self.timeline
        unseen = np.maximum(timeline.edges[1:, None] - timeline.clock(self.data.y), 0)
        return chances(self.rates * spans, self.rates * unseen, events)

    @property
    def noise_sd(self) -> np.ndarray:
        if self.data.event is not None:
            return np.sqrt(np.sum(self.expectations * (1 - self.expectations), axis=1))
        clocks, widths = self.timeline.nodes
        squares = self.weighted_survival(clocks, widths * (2 * np.cumsum(widths) - widths))
        return np.sqrt(np.maximum(squares - self.means**2, 0))

    def survival(self, time: float) -> np.ndarray:
        """Each draw's chance that the event has not happened by this time, (draws, rows)."""
        return self.weighted_survival(self.timeline.clock(np.array([time])), np.ones(1))

    def hazard_by(self, times: np.ndarray) -> np.ndarray:
        """(draws, rows): the cumulative hazard at each row's own time."""
        edges = self.timeline.edges[:, None]
        spans = np.clip(self.timeline.clock(times), edges[:-1], edges[1:]) - edges[:-1]
        return np.sum(self.rates * spans, axis=1)

    def compensators(self) -> np.ndarray:
        """(draws, periods, rows): the events that each row's time at risk is expected to bring.

        An event in a jump of the clock ends the risk part of the way through it, on average.
        """
        spans, events = self._periods
        final = self.rates * (events * self.timeline.jumps(self.data.y))
        return np.maximum(self.rates * spans - final + 1 - 1 / special.exprel(final), 0)

    def weighted_survival(self, clocks: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """(draws, rows): a weighted sum of the survival at rising readings of the clock."""
        edges, out = self.timeline.edges, np.zeros(self.level.shape)
        periods = np.clip(np.searchsorted(edges, clocks) - 1, 0, len(edges) - 2)
        baselines, trend = self.baselines.swapaxes(1, 2), self.timeline.trend
        given = baselines, self.level, self.drift, trend, edges, clocks, weights
        # Copies have one type and layout, so the function is compiled only once.
        arrays = tuple(np.array(each, np.float64, order="C") for each in given)
        _add_survival(arrays, np.array(self.arm, np.intp), periods, np.empty((2, len(out[0]))), out)
        return out

    def pointwise_log_density(self, y: np.ndarray) -> np.ndarray:
        (spans, events), jumps = self._periods, self.timeline.jumps(self.data.y)
        rate, final = np.sum(self.rates * events, axis=1), np.maximum(jumps, _INSTANT)
        event = log_opposite(-rate * final) - math.log(_INSTANT) * (jumps < _INSTANT)
        survived = np.sum(self.rates * np.maximum(spans - events * final, 0), axis=1)
        return np.where(self.data.events > 0, event, 0) - survived

    def pointwise_cdf(self, y: np.ndarray) -> np.ndarray:
        """The cdf since each row's entry, at the time of its event, or 1 if it is censored."""
        hazards = np.sum(self.rates * self._periods[0], axis=1)
        return np.where(self.data.events > 0, -np.expm1(-hazards), 1.0)

    def quantile(self, probability: float) -> np.ndarray:
        """The time by which the event has this chance, or NaN if that is after the follow-up."""
        edges, wanted = self.timeline.edges, -math.log1p(-probability)
        steps = np.arange((len(edges) - 1) * _STEPS_A_PERIOD + 1) / _STEPS_A_PERIOD
        clocks = np.interp(steps, np.arange(len(edges)), edges)
        alive = np.ones(self.level.shape)
        curves, lengths = [average(alive)], np.diff(edges) / _STEPS_A_PERIOD
        for rates, length in zip(self.rates.swapaxes(0, 1), lengths, strict=True):
            kept = np.exp(-length * rates)
            for _ in range(_STEPS_A_PERIOD):
                alive *= kept
                curves.append(average(alive))
        hazards = -np.log(np.maximum(curves, 1e-300))
        found = [np.interp(wanted, each, clocks, right=np.inf) for each in hazards.T]
        return self.timeline.time_at(np.array(found))

    def simulate(self, rng: Generator) -> np.ndarray:
        """A time from each draw, or NaN for an event after the follow-up."""
        edges = self.timeline.edges
        totals = self.rates * np.diff(edges)[:, None]
        left = rng.standard_exponential(self.level.shape)[:, None] - totals.cumsum(1) + totals
        clock = np.sum(np.clip(left, 0, totals) / self.rates, axis=1)
        return np.where(left[:, -1] < totals[:, -1], self.timeline.time_at(clock), np.nan)

    @cached_property
    def rates(self) -> np.ndarray:
        """(draws, periods, rows): the hazards on the clock."""
        logs = self.level[:, None] + self.timeline.trend[:, None] * self.drift[:, None]
        return self.baselines[:, self.arm].swapaxes(1, 2) * _ratios(logs)

    @cached_property
    def _periods(self) -> tuple[np.ndarray, np.ndarray]:
        return self.timeline.periods(self.data)


def chances(spent: np.ndarray, unseen: np.ndarray, events: np.ndarray) -> np.ndarray:
    """What each period's mask of `events` is expected to be, given the rows' censoring.

    `spent` is a row's cumulative hazard while it was at risk in the period, and `unseen` the rest
    of it, up to the period's end. The result is the chance of an event by that end. For a censored
    row, the chance of one after its exit is subtracted. So the events less their chances are a
    stopped martingale, whose mean is 0 wherever within the period the censoring falls.
    """
    return -np.expm1(-spent - unseen * events) * np.exp(-unseen * ~events)


@entry_point
def _add_survival(
    arrays: tuple, arms: np.ndarray, periods: np.ndarray, work: np.ndarray, out: np.ndarray
) -> None:
    """Add up `weighted_survival`, with one period's hazards in memory at a time."""
    baselines, level, drift, trend, edges, clocks, weights = arrays
    rates, passed = work[0], work[1]
    for draw in range(len(out)):
        f, g, total, period = level[draw], drift[draw], out[draw], -1
        for row in range(len(f)):
            rates[row], passed[row] = 0.0, 0.0
        for node in range(len(clocks)):
            while period < periods[node]:
                width = edges[period + 1] - edges[max(period, 0)]
                period += 1
                base, factor = baselines[draw, period], trend[period]
                for row in range(len(f)):
                    passed[row] += width * rates[row]
                    rates[row] = exp(f[row] + factor * g[row])
                for row in range(len(f)):
                    rates[row] *= base[arms[row]]
            span, weight = clocks[node] - edges[period], weights[node]
            for row in range(len(f)):
                total[row] += weight * exp(-passed[row] - span * rates[row])
