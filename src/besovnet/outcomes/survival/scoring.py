"""The scores of predicted times, which allow for censoring and late entry."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from besovnet.likelihoods.distribution import Distribution, average
from besovnet.likelihoods.hazards import SurvivalDistribution, chances
from besovnet.likelihoods.timeline import Timeline, kaplan_meier
from besovnet.model.observations import AnyRows, StandardRows
from besovnet.outcomes.parts.links import TINY
from besovnet.outcomes.parts.losses import Loss
from besovnet.outcomes.parts.scoring import Fold, Scoring

_BRIER_TIMES = 12
BUMP = 1e-4  # the step in the log of a period's hazard, for a numerical derivative


class SurvivalScores(NamedTuple):
    concordance: float  # Harrell's C: higher is better
    brier: float  # averaged over times up to the horizon: lower is better
    log_score: float  # the mean log chance of what was seen of a subject


@dataclass
class Perplexity(Loss):
    """The loss is the deviance for each event, and the headline is exp(deviance / 2)."""

    event_share: float  # of the rows
    key, title, whole = "perplexity", "perplexity", "the randomness"

    def terms(self, targets: np.ndarray, means: np.ndarray) -> np.ndarray:
        chances = np.maximum(np.where(targets > 0, means, 1 - means), 1e-6)
        return -2 * np.log(chances) / self.event_share

    def headline(self, loss: float, scale: float) -> float:
        return math.exp(min(loss / 2, 700))

    def explained(self, loss: float, constant: float) -> float:
        """The explained randomness of O'Quigley, Xu and Stare (2005)."""
        return -math.expm1(loss - constant)

    def best_constant(
        self, mean: np.ndarray, constant: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """Half an event is added to each period, so that one without events keeps a chance."""
        half = weights[weights > 0].min() / 2
        return np.minimum(constant * (mean + half) / ((constant @ weights)[:, None] + half), 1)


@dataclass(frozen=True, eq=False)
class SurvivalScoring(Scoring):
    """Each period has a target, which is 1 if the event fell in it.

    Its mean is the chance of that, given the row's censoring. After those means, the figures have
    the row's risk, and then its survival at each time of the Brier score.
    """

    timeline: Timeline

    form, leading, record_type = "times", ("concordance", "brier", "explained"), SurvivalScores
    has_group_levels = False

    def targets(self, data: AnyRows) -> np.ndarray:
        return 1.0 * self.timeline.periods(data)[1]

    def overall(self, values: np.ndarray, focus: int = -1) -> np.ndarray:
        return values.sum(axis=-2)

    def observed(self, data: AnyRows, focus: int) -> np.ndarray:
        """Pseudo-observations, by the infinitesimal jackknife."""
        rows, count = StandardRows(**data.arrays()), len(self.timeline.ends)
        means, hazards = bumped_means(self.timeline, rows), np.outer([1, 1 + BUMP], np.ones(count))
        expected, bumped = SurvivalDistribution.on_clock(self.timeline, rows, hazards).expectations
        information = np.average(bumped - expected, axis=1, weights=data.weights)
        slopes = (means[1:] - means[0]) / np.maximum(information, TINY) * (information > 0)
        return means[0] + slopes @ (self.targets(data) - expected)

    def figures(self, distribution: Distribution) -> np.ndarray:
        return np.concatenate([distribution.expectations, self._curves(distribution)], axis=1)

    def fold_figures(self, distribution: Distribution, y: np.ndarray, fold: Fold) -> np.ndarray:
        """Each fold has periods of its own, so all are judged on those of the whole table."""
        assert isinstance(distribution, SurvivalDistribution)
        data, hazard_by = distribution.data, distribution.hazard_by
        edges = [0 * distribution.level]
        edges += [hazard_by(np.full(len(y), end)) for end in self.timeline.ends]
        first, last = edges[0] if data.entry is None else hazard_by(data.entry), hazard_by(y)
        spent = np.diff(np.clip(edges, first, last), axis=0).swapaxes(0, 1)
        unseen = np.diff(np.maximum(edges, last), axis=0).swapaxes(0, 1)
        means = chances(spent, unseen, self.targets(data) > 0)
        return average(np.concatenate([means, self._curves(distribution)], axis=1))

    def scores(
        self, data: AnyRows, figures: np.ndarray, weights: np.ndarray, cells: np.ndarray | None
    ) -> dict[str, float]:
        data, is_constant = replace(data, weight=weights), cells is not None and not cells.any()
        return {
            "concordance": concordance(data, self.risks(figures) * (not is_constant)),
            "brier": brier(data, self._times, figures[-_BRIER_TIMES:]),
        }

    def record(self, scores: Mapping[str, float]) -> SurvivalScores:
        log_score = -math.log(scores["perplexity"]) * self.timeline.event_share
        return super().record({**scores, "log_score": log_score})

    def sentence(self, scores: pd.DataFrame) -> str:
        (ours, linear, _), briers = scores.loc["concordance"], scores.loc["brier"]
        return (
            f" Its concordance is {ours:.3f}, against {linear:.3f} for the linear model. Its Brier "
            f"score is {briers['model']:.4f}, against {briers['linear']:.4f}, and "
            f"{briers['constant']:.4f} for Kaplan-Meier."
        )

    def risks(self, figures: np.ndarray) -> np.ndarray:
        """The share of the time up to the horizon that each row is expected to lose."""
        return figures[len(self.timeline.ends)]

    def _curves(self, distribution: Distribution) -> np.ndarray:
        """The risk, and the survival since entry at each time of the Brier score."""
        assert isinstance(distribution, SurvivalDistribution)
        curves = np.stack([distribution.survival(time) for time in self._times], axis=1)
        risks = 1 - curves.mean(axis=1, keepdims=True)
        if distribution.data.entry is not None:
            entered = np.exp(-distribution.hazard_by(distribution.data.entry))[:, None]
            curves = np.minimum(curves, entered) / np.maximum(entered, TINY)
        return np.concatenate([risks, curves], axis=1)

    @property
    def _times(self) -> np.ndarray:
        return self.timeline.horizon * (np.arange(_BRIER_TIMES) + 0.5) / _BRIER_TIMES


def bumped_means(timeline: Timeline, data: StandardRows, hazard: float = 1.0) -> np.ndarray:
    """The mean response at this hazard on the clock, and then with each period's raised in turn."""
    count = len(timeline.ends)
    hazards = hazard * (1 + BUMP * np.eye(1 + count, count, -1))
    return SurvivalDistribution.on_clock(timeline, data[:1], hazards).means[:, 0]


def concordance(data: AnyRows, risks: np.ndarray) -> float:
    """How often a row with an event has a higher risk than one that was then at risk and lived on.

    A tie counts as half. It is NaN where no rows can be compared.
    """
    ranks, count = np.unique(risks, return_inverse=True)[1], len(data)
    events = np.flatnonzero(data.events)
    entries = np.arange(0 if data.entry is None else count)
    # Going back in time: a row joins at its exit, is compared there, and leaves at its entry.
    rows = np.concatenate([np.arange(count), events, entries])
    times = np.concatenate([data.y, data.y[events], [] if data.entry is None else data.entry])
    signs = np.repeat([1.0, 0.0, -1.0], [count, len(events), len(entries)])
    turns = np.where(signs == 1, 2 * data.events[rows], signs + 1)
    order = np.lexsort([turns, -times])
    ranks, weights, signs = ranks[rows[order]], data.weights[rows[order]], signs[order]

    def at_risk(groups: np.ndarray, is_counted: np.ndarray | bool = True) -> np.ndarray:
        """At each step, the weight of the counted rows at risk that share the step's group."""
        return pd.Series(signs * weights * is_counted).groupby(groups).cumsum().to_numpy()

    # A lower rank has the same binary digits down to some place, where it has a 0 in place of a 1.
    lower, compared = at_risk(ranks) / 2, weights * (signs == 0)
    for place in range(int(ranks.max(initial=0)).bit_length()):
        leading, digits = np.divmod(ranks >> place, 2)
        lower += digits * at_risk(leading, digits == 0)
    pairs = compared @ at_risk(np.zeros_like(ranks))
    return float(compared @ lower / pairs) if pairs > 0 else np.nan


def brier(data: AnyRows, times: np.ndarray, curves: np.ndarray) -> float:
    """`curves` is (times, rows): each row's survival, given that it lived to its entry.

    Rows are weighted by one over their chance of having stayed uncensored (Graf and others, 1999).
    """
    censored, times = data.events == 0, times[:, None]
    entry = np.full(len(data), -np.inf) if data.entry is None else data.entry
    is_alive = data.y > times
    until = np.where(is_alive, times, np.nextafter(data.y, -np.inf))
    ends = [kaplan_meier(data, censored, each) for each in (entry, until)]
    weights = data.weights * (entry < times) * (is_alive | ~censored) * (ends[1] > 0)
    weights = weights * ends[0] / np.where(ends[1] > 0, ends[1], 1)
    totals, errors = weights.sum(axis=1), np.sum(weights * (is_alive - curves) ** 2, axis=1)
    return float(np.mean(errors[totals > 0] / totals[totals > 0])) if totals.any() else np.nan
