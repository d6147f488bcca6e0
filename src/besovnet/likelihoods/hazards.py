"""Times to an event, which may be censored, and may be observed only from a late entry on.

In period k of the `Timeline`, the hazard on its clock is baseline[k] exp(f + g trend[k]). f and g
are networks, and g lets each effect grow, fade or reverse. Without g, hazards are proportional.

A row contributes exp(-H) for each period that it survived, where H is its cumulative hazard there,
and 1 - exp(-H) for the final period, if it had the event in it.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator

from besovnet._compile import entry_point
from besovnet.likelihoods.base import Conditionals, Likelihood, Parameters, Standardisation, Values
from besovnet.likelihoods.conditionals import Curved, Derivatives, slice_step
from besovnet.likelihoods.distribution import Distribution, average, log_opposite
from besovnet.likelihoods.elementary import exp
from besovnet.likelihoods.timeline import Timeline
from besovnet.model.observations import Observations, StandardRows
from besovnet.model.specification import LikelihoodSettings

SHAPE = 0.3  # each period's baseline is gamma a priori, with this shape and a mean of 1
_LARGEST_LOG = 60.0
_STEPS_A_PERIOD = 24  # a survival curve is evaluated this often to find its quantiles


@dataclass(frozen=True)
class HazardSettings(LikelihoodSettings):
    timeline: Timeline


class Hazards(Likelihood):
    settings: HazardSettings

    kind = "hazards"
    title = "piecewise proportional hazards"
    outputs = 2
    members: tuple[str, ...] = (kind, "proportional")
    has_log_link = False
    link_cost = 15
    exported = ("baseline",)
    ranges: ClassVar = {"baseline": (0, np.inf)}

    @property
    def timeline(self) -> Timeline:
        return self.settings.timeline

    @classmethod
    def standardisation(cls, data: Observations, sd: float | None = None) -> Standardisation:
        clip = math.log1p(data.weights.sum()) + 3
        return Standardisation(0.0, 1.0, clip, HazardSettings(cls.kind, timeline=Timeline.of(data)))

    def guesses(self, data: StandardRows) -> np.ndarray:
        """Residuals like martingale ones: each period's event less its chance at the baseline."""
        spans, events = self.timeline.periods(data)
        residuals = self._factors @ (events + np.expm1(-spans))
        return residuals / max(np.average(data.events, weights=data.weights), 0.1)

    def start(self, data: StandardRows) -> Parameters:
        return {"baseline": np.ones(len(self.timeline.ends))}

    def conditionals(
        self, parameters: Parameters, data: StandardRows, fitted: np.ndarray, rng: Generator
    ) -> Conditionals:
        spans, events = self.timeline.periods(data)
        (period, row), trend = np.nonzero(events), self.timeline.trend
        survived, final, counts = data.weights * spans * ~events, spans[events], data.weights[row]
        drifts = _powers(trend, fitted[1]) if self.outputs > 1 else np.ones(spans.shape)
        before, last, levels = survived * drifts, final * drifts[events], _ratios(fitted[0])

        totals, cuts = before @ levels, np.searchsorted(period, np.arange(1, len(trend)))
        own = zip(totals, np.split(last * levels[row], cuts), np.split(counts, cuts), strict=True)
        logs = [
            slice_step(math.log(value), partial(_log_posterior, *each), rng)
            for value, each in zip(parameters["baseline"], own, strict=True)
        ]
        parameters["baseline"] = baseline = np.exp(logs)

        # f multiplies every period's hazard alike, so its conditional treats them as one period.
        summed, first = (baseline @ before)[None], np.zeros_like(period)
        yield 0, _conditional(np.ones(1), summed, (first, row), last * baseline[period], counts)
        if self.outputs > 1:
            rates = np.outer(baseline, _ratios(fitted[0]))
            survived, final = survived * rates, final * rates[events]
            yield 1, _conditional(trend, survived, (period, row), final, counts)

    def distribution(
        self, parameters: Parameters, values: Values, data: StandardRows
    ) -> SurvivalDistribution:
        outputs = np.clip(values.outputs, -_LARGEST_LOG, _LARGEST_LOG)
        drift = outputs[:, 1] if outputs.shape[1] > 1 else np.zeros_like(outputs[:, 0])
        return SurvivalDistribution(
            self.timeline, parameters["baseline"], outputs[:, 0], drift, data
        )

    @property
    def _factors(self) -> np.ndarray:
        """(networks, periods): what multiplies each network in the log of the hazard."""
        trend = self.timeline.trend
        return np.array([np.ones_like(trend), trend])[: self.outputs]


class ProportionalHazards(Hazards):
    kind = "proportional"
    title = "proportional hazards"
    outputs = 1
    members = (kind,)


def _ratios(logs: np.ndarray) -> np.ndarray:
    return np.exp(np.clip(logs, -_LARGEST_LOG, _LARGEST_LOG))


def _powers(factors: np.ndarray, f: np.ndarray) -> np.ndarray:
    """exp(factor f) for each period's factor: (periods, rows)."""
    logs = np.outer(factors, np.clip(f, -_LARGEST_LOG, _LARGEST_LOG))
    return np.exp(logs, out=logs)


def _conditional(
    factors: np.ndarray,
    survived: np.ndarray,
    events: tuple[np.ndarray, np.ndarray],
    final: np.ndarray,
    counts: np.ndarray,
) -> Curved:
    """The conditional of a network f that multiplies each period's hazard by exp(factor f).

    `events` holds the period and the row of each event, and `counts` its weight. The cumulative
    hazards leave this network out. `survived`, (periods, rows), holds the weighted ones that the
    rows lived through, and `final` that of each event's own period.
    """

    def log_likelihood(f: np.ndarray) -> float:
        ratios = _powers(factors, f)
        last = np.sum(counts * log_opposite(-final * ratios[events]))
        return float(last - np.einsum("pr,pr->", survived, ratios))

    def derivatives(f: np.ndarray) -> Derivatives:
        ratios = _powers(factors, f)
        information, last = survived * ratios, final * ratios[events]
        score, slope = -information, last * np.exp(-last - log_opposite(-last))
        score[events] += counts * slope
        information[events] += counts * slope * np.maximum(last + slope - 1, 0)
        return factors @ score, factors**2 @ information + 1e-12

    return Curved(log_likelihood, derivatives)


def _log_posterior(survived: float, final: np.ndarray, counts: np.ndarray, log: float) -> float:
    """The log posterior density of the log of one period's baseline hazard."""
    if abs(log) > 2 * _LARGEST_LOG:
        return -math.inf
    value = math.exp(log)
    return SHAPE * log - (SHAPE + survived) * value + float(counts @ log_opposite(-value * final))


@dataclass(frozen=True, eq=False)
class SurvivalDistribution(Distribution):
    """The distribution of the time to the event. Its `means` are the timeline's mean response.

    At rows whose follow-up is known, the `expectations` are the chances of an event in each period,
    for as long as the row was at risk in it. The density is the chance of what was seen of the row.
    """

    timeline: Timeline
    baseline: np.ndarray  # (draws, periods)
    level: np.ndarray  # (draws, rows): f
    drift: np.ndarray  # (draws, rows): g
    data: StandardRows

    @cached_property
    def means(self) -> np.ndarray:
        return self.weighted_survival(*self.timeline.nodes)

    @property
    def expectations(self) -> np.ndarray:
        return self.means[:, None] if self.data.event is None else -np.expm1(-self._hazards)

    @property
    def noise_sd(self) -> np.ndarray:
        if self.data.event is not None:
            return np.sqrt(np.sum(self.expectations * np.exp(-self._hazards), axis=1))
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
        return np.sum(self._rates * spans, axis=1)

    def weighted_survival(self, clocks: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """(draws, rows): a weighted sum of the survival at rising readings of the clock."""
        edges, out = self.timeline.edges, np.zeros(self.level.shape)
        periods = np.clip(np.searchsorted(edges, clocks) - 1, 0, len(edges) - 2)
        given = (self.baseline, self.level, self.drift, self.timeline.trend, edges, clocks, weights)
        arrays: list[Any] = [np.array(each, np.float64, order="C") for each in given]
        arrays += [periods, np.empty((2, self.level[0].size)), out]
        _add_survival(*arrays)
        return out

    def pointwise_log_density(self, y: np.ndarray) -> np.ndarray:
        hazards, events = self._hazards, self._periods[1]
        return np.sum(np.where(events, log_opposite(-hazards), -hazards), axis=1)

    def pointwise_cdf(self, y: np.ndarray) -> np.ndarray:
        """The cdf at the end of the period of each row's event, or 1 if the row is censored."""
        return np.where(self.data.events > 0, -np.expm1(-self._hazards.sum(axis=1)), 1.0)

    def quantile(self, probability: float) -> np.ndarray:
        """The time by which the event has this chance, or NaN if that is after the follow-up."""
        edges, wanted = self.timeline.edges, -math.log1p(-probability)
        steps = np.arange((len(edges) - 1) * _STEPS_A_PERIOD + 1) / _STEPS_A_PERIOD
        clocks = np.interp(steps, np.arange(len(edges)), edges)
        alive = np.ones(self.level.shape)
        curves, lengths = [average(alive)], np.diff(edges) / _STEPS_A_PERIOD
        for base, trend, length in zip(self.baseline.T, self.timeline.trend, lengths, strict=True):
            kept = np.exp(-length * base[:, None] * _ratios(self.level + trend * self.drift))
            for _ in range(_STEPS_A_PERIOD):
                alive *= kept
                curves.append(average(alive))
        hazards = -np.log(np.maximum(curves, 1e-300))
        found = [np.interp(wanted, each, clocks, right=np.inf) for each in hazards.T]
        return self.timeline.time_at(np.array(found))

    def simulate(self, rng: Generator) -> np.ndarray:
        """A time from each draw, or NaN for an event after the follow-up."""
        edges = self.timeline.edges
        totals = self._rates * np.diff(edges)[:, None]
        left = rng.standard_exponential(self.level.shape)[:, None] - totals.cumsum(1) + totals
        clock = np.sum(np.clip(left, 0, totals) / self._rates, axis=1)
        return np.where(left[:, -1] < totals[:, -1], self.timeline.time_at(clock), np.nan)

    @cached_property
    def _rates(self) -> np.ndarray:
        """(draws, periods, rows): the hazards on the clock."""
        logs = self.level[:, None] + self.timeline.trend[:, None] * self.drift[:, None]
        return self.baseline[..., None] * _ratios(logs)

    @cached_property
    def _periods(self) -> tuple[np.ndarray, np.ndarray]:
        return self.timeline.periods(self.data)

    @cached_property
    def _hazards(self) -> np.ndarray:
        """(draws, periods, rows): each period's cumulative hazard while the row was at risk."""
        return self._rates * self._periods[0]


@entry_point
def _add_survival(
    baseline: np.ndarray,
    level: np.ndarray,
    drift: np.ndarray,
    trend: np.ndarray,
    edges: np.ndarray,
    clocks: np.ndarray,
    weights: np.ndarray,
    periods: np.ndarray,
    work: np.ndarray,
    out: np.ndarray,
) -> None:
    rates, passed = work[0], work[1]
    for draw in range(len(out)):
        f, g, total, period = level[draw], drift[draw], out[draw], -1
        for row in range(len(f)):
            rates[row], passed[row] = 0.0, 0.0
        for node in range(len(clocks)):
            while period < periods[node]:
                width = edges[period + 1] - edges[max(period, 0)]
                period += 1
                base, factor = baseline[draw, period], trend[period]
                for row in range(len(f)):
                    passed[row] += width * rates[row]
                    rates[row] = base * exp(f[row] + factor * g[row])
            span, weight = clocks[node] - edges[period], weights[node]
            for row in range(len(f)):
                total[row] += weight * exp(-passed[row] - span * rates[row])
