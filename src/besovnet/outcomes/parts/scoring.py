"""How predictions of left-out rows are set against y, for held-out chains and for `evaluate`.

y becomes targets, (responses, rows), whose means a model predicts. A number is one response.
Classes have an indicator for each class, and times have one for each period. A model's figures,
(figures, rows), are those means, followed by anything else that its scores need.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from besovnet.likelihoods.distribution import Distribution
from besovnet.model.observations import AnyRows
from besovnet.outcomes.parts.links import TINY
from besovnet.outcomes.parts.losses import Loss
from besovnet.outcomes.parts.residuals import Residuals
from besovnet.outcomes.parts.weights import Weights


class Scores(NamedTuple):
    """Averages over the held-out rows. RMSE, CRPS and the width are in y's units."""

    rmse: float
    log_score: float  # the mean log predictive density: higher is better
    crps: float
    coverage: float  # the share of y within the predictive interval
    interval_width: float


class Fold(NamedTuple):
    """How one fold's fit differs from the whole table, and the level of intervals to check."""

    center: float
    scale: float
    labels: np.ndarray  # the classes that its training rows had
    level: float


@dataclass(frozen=True, eq=False)
class Scoring(ABC):
    loss: Loss

    form: ClassVar[str]  # The report has a set of plots for each form.
    leading: ClassVar[tuple[str, ...]]  # the three scores that the report shows first
    has_group_levels: ClassVar[bool]  # A group's mean target estimates the group's own level.
    record_type: ClassVar[Any]  # the named tuple in which `evaluate` returns the scores

    @abstractmethod
    def targets(self, data: AnyRows) -> np.ndarray: ...

    @abstractmethod
    def overall(self, values: np.ndarray, focus: int = -1) -> np.ndarray:
        """One figure for each row, from targets or means. `focus` is the class asked about."""

    @abstractmethod
    def observed(self, data: AnyRows, focus: int) -> np.ndarray:
        """One value for each row, whose mean is the mean response that questions are about."""

    @abstractmethod
    def fold_figures(self, distribution: Distribution, y: np.ndarray, fold: Fold) -> np.ndarray:
        """The figures of a fold's model, in the units and classes of the whole table."""

    @abstractmethod
    def scores(
        self, data: AnyRows, figures: np.ndarray, weights: np.ndarray, cells: np.ndarray | None
    ) -> dict[str, float]:
        """The scores beside the loss. The rows of one of the `cells` have equal inputs."""

    def record(self, scores: Mapping[str, float]) -> Any:
        return self.record_type(*(scores[name] for name in self.record_type._fields))

    def tracked(self, means: np.ndarray, log_likelihood: np.ndarray) -> np.ndarray:
        """The quantity that chains must agree on, (draws, rows)."""
        return self.overall(means)

    def figures(self, distribution: Distribution) -> np.ndarray:
        """Each draw's figures, (draws, figures, rows), which may be averaged over the draws."""
        return distribution.expectations

    def strata(self, y: np.ndarray) -> np.ndarray | None:
        """What each fold of a cross-validation must have its share of, if anything."""
        return None

    def sentence(self, scores: pd.DataFrame) -> str:
        """What a verdict adds about the scores beside the loss."""
        return ""


@dataclass(frozen=True, eq=False)
class NumberScoring(Scoring):
    """y is its own target. A fold's figures also judge the whole predictive distribution."""

    weights: Weights
    residuals: Residuals

    form, leading, record_type = "values", ("explained", "loss", "coverage"), Scores
    has_group_levels = True

    def targets(self, data: AnyRows) -> np.ndarray:
        return data.y[None]

    def overall(self, values: np.ndarray, focus: int = -1) -> np.ndarray:
        return values[..., 0, :]

    def observed(self, data: AnyRows, focus: int) -> np.ndarray:
        return data.y / data.exposures

    def fold_figures(self, distribution: Distribution, y: np.ndarray, fold: Fold) -> np.ndarray:
        """The mean, and then each row's part in the `Scores` that follow the RMSE."""
        log_density, cdf = distribution.log_density(y), distribution.cdf(y)
        below = cdf - self.residuals.point_mass(y, log_density)
        lower, upper = (distribution.quantile((1 + sign * fold.level) / 2) for sign in (-1, 1))
        mean = fold.center + fold.scale * distribution.mean
        crps, width = fold.scale * distribution.crps(y), fold.scale * (upper - lower)
        coverage = coverage_of(np.array([below, cdf]), fold.level)
        return np.array([mean, log_density - math.log(fold.scale), crps, coverage, width])

    def scores(
        self, data: AnyRows, figures: np.ndarray, weights: np.ndarray, cells: np.ndarray | None
    ) -> dict[str, float]:
        # A weight that is a precision is already part of the row's predictive distribution.
        cases = weights / self.weights.precisions(data)
        averages = [float(np.average(each, weights=cases)) for each in figures[1:]]
        return dict(zip(Scores._fields[1:], averages, strict=False))


def coverage_of(cdf_limits: np.ndarray, level: float) -> np.ndarray:
    """Whether each row is inside its central interval, from P(Y < y) and P(Y ≤ y).

    A discrete y takes up a stretch of the cdf, and counts by the part of that which is inside.
    This is the mean of the randomised probability integral transform, so it holds the level.
    """
    (lower, upper), low, high = cdf_limits, (1 - level) / 2, (1 + level) / 2
    inside, width = np.clip(upper, low, high) - np.clip(lower, low, high), upper - lower
    return np.divide(inside, width, out=1.0 * ((low <= upper) & (upper <= high)), where=width > 0)


def group_means(values: np.ndarray, weights: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The weighted mean of `values`, (responses, rows), in each row's group."""
    sums = np.array([np.bincount(groups, weights * each) for each in values])
    return (sums / np.maximum(np.bincount(groups, weights), TINY))[:, groups]


def quantile_bins(values: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """Each row's bin, of at most `count` that weigh about the same. Equal values share a bin."""
    ties = np.unique(values, return_inverse=True)[1]
    sizes = np.bincount(ties, weights)
    middles = (np.cumsum(sizes) - sizes / 2) / sizes.sum()
    return np.unique((middles * count).astype(int), return_inverse=True)[1][ties]
