"""How well a fit predicts rows that it had not seen, beside a constant and a linear model.

The held-out chains of a fit and the folds of `evaluate` are both scored here.
"""

import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from besovnet.fit import Fit
from besovnet.likelihoods.distribution import Distribution
from besovnet.model.observations import AnyRows, StandardRows
from besovnet.outcomes.base import Outcome
from besovnet.outcomes.parts.scoring import group_means
from besovnet.posterior.subsets import some_rows
from besovnet.posterior.unknown import UNKNOWN

MODELS = ("model", "linear", "constant")
ROWS, GROUPS = "independent rows", "groups"  # what a table's independent cases are

# These are in standard errors. Each row is predicted from the others, which can double the
# variance of a sum over rows, so that chance alone passes 3 about once in 50 tries.
_CLEAR, _CLEAR_IN_RANKS, _CLEAR_LEAD = 3.0, 4.0, 2.0
_SLIGHT = 0.005  # A smaller share explained is not worth claiming.
_MOST_VALUES = 3_000_000  # The linear baseline uses at most this many rows times inputs,
_FEWEST_ROWS = 5000  # but never fewer rows than this.
_SD = 3**-0.5  # This is the sd of an input that is uniform on [-1, 1].


@dataclass(frozen=True, eq=False)
class Skill:
    """Held-out predictions, and their scores. y and the means are in the likelihood's units."""

    outcome: Outcome
    data: AnyRows
    figures: dict[str, np.ndarray]  # (figures, rows) for each of MODELS: see `Scoring`
    weights: np.ndarray  # (rows,), summing to 1
    repeats: np.ndarray  # (rows,): the independent cases that each row stands for
    scale: float
    clusters: np.ndarray | None = None  # (rows,): rows with one number are not independent
    cells: np.ndarray | None = None  # (rows,): rows with one number have equal inputs
    cases_name: str = ROWS

    @cached_property
    def targets(self) -> np.ndarray:
        return self.outcome.scoring.targets(self.data)

    @cached_property
    def means(self) -> dict[str, np.ndarray]:
        return {name: each[: len(self.targets)] for name, each in self.figures.items()}

    def losses(self, name: str) -> np.ndarray:
        return self.outcome.scoring.loss(self.targets, self.means[name])

    @property
    def cases(self) -> float:
        """The number of independent cases that the rows hold."""
        if self.clusters is None:
            return float(self.repeats.sum())
        return float(self.repeats[np.unique(self.clusters, return_index=True)[1]].sum())

    def loss(self, name: str) -> float:
        return float(self.weights @ self.losses(name))

    def headline(self, name: str) -> float:
        return self.outcome.scoring.loss.headline(self.loss(name), self.scale)

    def rmse(self, name: str) -> float:
        """For two classes it is the RMSE of one probability, and not of both."""
        squares = np.sum((self.targets - self.means[name]) ** 2, axis=0)
        return self.scale * math.sqrt(self.weights @ squares / min(len(self.targets), 2))

    @property
    def explained(self) -> float:
        return self.apparent_share if self.beats_constant() else 0.0

    @property
    def apparent_share(self) -> float:
        """The share that the model explains, even if chance alone could have done so."""
        ours, constant = self.loss("model"), self.loss("constant")
        return self.outcome.scoring.loss.explained(ours, constant) if ours < constant else 0.0

    @cached_property
    def explained_within(self) -> float:
        """The share explained once each group's level is known, if the groups clearly agree on it.

        A new group's level can be a matter of chance, and hide an effect that every group shows.
        """
        has_levels = self.cases_name == GROUPS and self.outcome.scoring.has_group_levels
        if not has_levels or self.clusters is None or self.cases < 2:
            return 0.0
        own = partial(group_means, weights=self.weights, groups=self.clusters)
        link, means = self.outcome.link, {}
        for name, each in self.means.items():
            moved = link.shifted(each, link(own(self.targets)) - link(own(each)))
            means[name] = moved / moved.sum(axis=0) if len(moved) > 1 else moved
        within, constant = replace(self, figures=means), means["constant"]
        ours, theirs = within.loss("model"), within.loss("constant")
        # The constant's loss vanishes where y does not vary within groups.
        if ours >= (1 - _SLIGHT) * theirs or theirs < 1e-9 * self.loss("constant"):
            return 0.0
        size = self.outcome.residuals.relative_sd(constant)
        agreement = np.sum((means["model"] - constant) * (self.targets - constant) / size**2, 0)
        clear = stats.t.isf(stats.norm.sf(_CLEAR), self.cases - 1)
        is_clear = self.weights @ agreement > clear * self.standard_error(agreement)
        return 1 - ours / theirs if is_clear else 0.0

    def beats_constant(self, name: str = "model") -> bool:
        """Whether its loss is lower, and its predictions clearly rise and fall with y.

        The constant is taken at its best, in hindsight. On heavy tails a flat fit could otherwise
        win in every row, just by a steadier estimate of the mean.
        """
        is_ahead = self.clusters is not None and self.loss(name) < 0.9 * self.loss("constant")
        if is_ahead and self.leads(name, "constant"):
            return True  # For new times and groups, no constant could know their mean.
        loss, mean = self.outcome.scoring.loss, (self.targets @ self.weights)[:, None]
        constant = loss.best_constant(mean, self.means["constant"], self.weights)
        gains = loss(self.targets, constant) - self.losses(name)
        if self.weights @ gains <= 0 or self.loss(name) >= self.loss("constant"):
            return False
        # A few huge predictions can swamp the test below, and still leave the loss far lower.
        if self.weights @ gains > max(_CLEAR * self.standard_error(gains), self.loss(name) / 4):
            return True
        size = self.outcome.residuals.relative_sd(constant)
        shifts, errors = (self.means[name] - constant) / size, (self.targets - constant) / size
        agreement = self.weights @ np.sum(shifts * errors, axis=0)
        chance = noise_in_sum(shifts, errors - shifts, self.weights, self.repeats)
        chance = max(chance, self.standard_error(np.sum(shifts * (errors - shifts), axis=0)))
        return bool(agreement > _CLEAR * chance) or (name == "model" and self.orders_rows)

    @cached_property
    def rank_correlation(self) -> float:
        """Spearman's, between a continuous y and its predictions. Huge errors cannot hide it."""
        y, means = self.targets[0, self.weights > 0], self.means["model"][0, self.weights > 0]
        is_defined = self.outcome.residuals.is_continuous and np.ptp(y) and np.ptp(means)
        return float(stats.spearmanr(y, means).statistic) if is_defined else 0.0

    @property
    def orders_rows(self) -> bool:
        return self.rank_correlation * math.sqrt(self.cases - 1) > _CLEAR_IN_RANKS

    def leads(self, name: str, other: str) -> bool:
        """Whether the loss of `name` is below that of `other` by more than chance would give."""
        gains = self.losses(other) - self.losses(name)
        return bool(self.weights @ gains > _CLEAR_LEAD * self.standard_error(gains))

    def standard_error(self, values: np.ndarray, weights: np.ndarray | None = None) -> float:
        """The standard error of the mean of `values`, under the rows' weights or other shares."""
        weights, cases = self.weights if weights is None else weights, self.cases
        parts = weights * (values - weights @ values) / np.sqrt(self.repeats)
        parts = parts if self.clusters is None else np.bincount(self.clusters, parts)
        return float(np.hypot.reduce(parts, initial=0.0) * math.sqrt(cases / max(cases - 1, 1)))

    def scores_of(self, name: str) -> dict[str, float]:
        """The outcome's headline figure, the RMSE, and then its other scores."""
        scoring = self.outcome.scoring
        # A constant ranks no rows, although it differs between the folds, so all rows tie.
        cells = np.zeros(len(self.weights), int) if name == "constant" else self.cells
        others = scoring.scores(self.data, self.figures[name], self.weights, cells)
        return {scoring.loss.key: self.headline(name), "rmse": self.rmse(name)} | others

    def scores(self) -> pd.DataFrame:
        return pd.DataFrame({name: self.scores_of(name) for name in MODELS})

    def bootstrap(self, replicates: int) -> Iterator[Self]:
        """Replicates by the Bayesian bootstrap, in which no class or group ever vanishes."""
        rng = np.random.default_rng(0)
        clusters = np.arange(len(self.weights)) if self.clusters is None else self.clusters
        sizes = np.bincount(clusters, self.repeats) / np.bincount(clusters)
        for _ in range(replicates):
            weights = self.weights * (rng.gamma(sizes) / sizes)[clusters]
            yield replace(self, weights=weights / weights.sum())


def noise_in_sum(
    shifts: np.ndarray, errors: np.ndarray, weights: np.ndarray, repeats: np.ndarray
) -> float:
    """The sd of the weighted sum of shifts times errors, if errors fell on rows at random.

    The products' own spread misses a rare large error that happened to fall where shifts are small.
    """
    covariance = (errors * weights) @ errors.T
    return math.sqrt(np.sum(weights**2 / repeats * shifts * (covariance @ shifts)))


def baselines(
    fit: Fit, training: StandardRows, new: StandardRows
) -> tuple[Distribution, Distribution]:
    """The predictive distributions at the `new` rows of a constant and of a ridge regression."""
    some = training[some_rows(len(training), max(_FEWEST_ROWS, _MOST_VALUES // fit.encoder.inputs))]
    known, asked = (fit.encoder.linear_inputs(rows.inputs) for rows in (some, new))
    varies = (np.ptp(known, axis=0) > 0) & (len(some) >= 3)
    is_unknown = np.delete(new.inputs == UNKNOWN, list(fit.encoder.ranked.values()), axis=1)
    asked = np.where(is_unknown, known.mean(axis=0), asked)
    known, asked = known[:, varies], asked[:, varies]
    # Numbers are standardised before the penalty. Indicators are not, so rare levels shrink more.
    is_flag = np.all(np.abs(known) == 1, axis=0)
    factors = np.where(is_flag, 1.0, _SD / np.maximum(known.std(axis=0), 1e-100))

    def distribution(rows: StandardRows, known: np.ndarray, asked: np.ndarray) -> Distribution:
        return fit.outcome.baseline(replace(rows, inputs=known), replace(new, inputs=asked))

    with threadpool_limits(1), warnings.catch_warnings():  # The result must not depend on cores.
        warnings.simplefilter("ignore", ConvergenceWarning)
        constant = distribution(training, training.inputs[:, :0], new.inputs[:, :0])
        return constant, distribution(some, factors * known, factors * asked)
