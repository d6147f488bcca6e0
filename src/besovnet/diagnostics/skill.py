"""How well a fit predicts rows that it had not seen, beside the two baselines."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.metrics import roc_auc_score

from besovnet.outcomes.terms import TINY, Terms

MODELS = ("model", "linear", "constant")
# In standard errors. Each row is predicted from the others, which can double the variance of a sum
# over rows, so that chance alone passes 3 about once in 50 tries.
_CLEAR = 3.0
_CLEAR_IN_RANKS = 4.0
_CLEAR_LEAD = 2.0
_BINS, _ROWS_A_BIN = 10, 25


@dataclass(frozen=True, eq=False)
class Skill:
    """Held-out predictions in the likelihood's units, and what follows from them."""

    terms: Terms
    targets: np.ndarray  # (outcomes, rows)
    means: dict[str, np.ndarray]  # the same shape, for each of MODELS
    weights: np.ndarray  # (rows,), summing to 1
    repeats: np.ndarray  # (rows,): the independent cases that each row stands for
    scale: float
    pooling: float = 1.0  # the share of the model's squared error that its other chains leave
    clusters: np.ndarray | None = None  # (rows,): rows with one number are not independent
    cells: np.ndarray | None = None  # (rows,): in a tally, rows with one number have equal inputs

    @cached_property
    def losses(self) -> dict[str, np.ndarray]:
        losses = {name: self.terms.losses(self.targets, m) for name, m in self.means.items()}
        if self.terms.outcome != "class":  # a log loss does not scale with the squared error
            losses["model"] = self.pooling * losses["model"]
        return losses

    def loss(self, name: str) -> float:
        return float(self.weights @ self.losses[name])

    def headline(self, name: str) -> float:
        return self.terms.headline(self.loss(name), self.scale)

    def rmse(self, name: str) -> float:
        """Of two classes, that of either's probability."""
        square = self.weights @ Terms().losses(self.targets, self.means[name])
        square *= (self.pooling if name == "model" else 1) / min(len(self.targets), 2)
        return self.scale * math.sqrt(square)

    @property
    def explained(self) -> float:
        return 1 - self.loss("model") / self.loss("constant") if self.beats_constant() else 0.0

    def beats_constant(self, name: str = "model") -> bool:
        """Whether its loss is lower, and its predictions clearly rise and fall with y.

        The constant is taken at its best, in hindsight. On heavy tails a flat fit could otherwise
        win in every row, just by a steadier estimate of the mean.
        """
        if self.clusters is not None and self.loss(name) < 0.9 * self.loss("constant"):
            return self.leads(name, "constant")  # hindsight knows too much of new times and groups
        constant = self._best_constant
        rise = self.terms.losses(self.targets, constant)
        rise -= self.terms.losses(self.targets, self.means[name])
        if self.weights @ rise <= 0 or self.loss(name) >= self.loss("constant"):
            return False
        # A few huge predictions can swamp the test below, and still leave the loss far lower.
        if self.weights @ rise > max(_CLEAR * self.standard_error(rise), self.loss(name) / 4):
            return True
        size = np.sqrt(np.maximum(constant, TINY)) if self.terms.is_discrete else 1.0
        shifts, errors = (self.means[name] - constant) / size, (self.targets - constant) / size
        agreement = self.weights @ np.sum(shifts * errors, axis=0)
        chance = noise_in_sum(shifts, errors - shifts, self.weights, self.repeats)
        chance = max(chance, self.standard_error(np.sum(shifts * (errors - shifts), axis=0)))
        return bool(agreement > _CLEAR * chance) or (name == "model" and self.orders_rows)

    @cached_property
    def rank_correlation(self) -> float:
        """Between the model's predictions and a real y. A few huge errors cannot hide it."""
        y, means = self.targets[0, self.weights > 0], self.means["model"][0, self.weights > 0]
        if self.terms.is_discrete or not np.ptp(y) or not np.ptp(means):
            return 0.0
        return float(stats.spearmanr(y, means).statistic)

    @property
    def orders_rows(self) -> bool:
        cases = self.weights > 0 if self.clusters is None else np.unique(self.clusters) >= 0
        return self.rank_correlation * math.sqrt(cases.sum() - 1) > _CLEAR_IN_RANKS

    def leads(self, name: str, other: str) -> bool:
        """Whether the loss of `name` is below that of `other` by more than chance would give."""
        gains = self.losses[other] - self.losses[name]
        return bool(self.weights @ gains > _CLEAR_LEAD * self.standard_error(gains))

    def standard_error(self, values: np.ndarray) -> float:
        return standard_error(values, self.weights, self.repeats, self.clusters)

    def scores(self) -> pd.DataFrame:
        """A row for each score that needs only the means, and a column for each of MODELS."""
        table = {}
        for name in MODELS:
            table[name] = {self.terms.score: self.headline(name), "rmse": self.rmse(name)}
            if self.terms.outcome == "class":
                ranks = name != "constant"
                table[name] |= class_scores(self.targets, self.means[name], self.weights, ranks)
                if ranks and self.cells is not None:
                    table[name]["auc"] += self._ties_lost(self.means[name])
        return pd.DataFrame(table)

    def _ties_lost(self, chances: np.ndarray) -> float:
        """The AUC lost between cases with equal inputs, which ought to tie.

        Leaving a case out lowers the probability of its own class, and so breaks the tie wrongly.
        """
        lost = []
        for truth, chance in zip(self.targets, chances, strict=True):
            rows = pd.DataFrame({"cell": self.cells, "chance": chance, "weight": self.weights})
            pairs = rows[truth == 1].merge(rows[truth == 0], on="cell")
            signs = np.sign(pairs["chance_y"] - pairs["chance_x"])
            if np.ptp(truth):
                total = 2 * (self.weights @ truth) * (self.weights @ (1 - truth))
                lost.append(np.sum(signs * pairs["weight_x"] * pairs["weight_y"]) / total)
        return float(np.mean(lost)) if lost else 0.0

    @cached_property
    def _best_constant(self) -> np.ndarray:
        """The mean of these very rows. For a count it keeps the baseline's exposures."""
        mean = (self.targets @ self.weights)[:, None]
        if self.terms.outcome != "count":
            return np.broadcast_to(mean, self.targets.shape)
        constant = self.means["constant"]
        return constant * mean / (constant @ self.weights)


def standard_error(
    values: np.ndarray, weights: np.ndarray, repeats: np.ndarray, clusters: np.ndarray | None = None
) -> float:
    """Of the mean of `values` under `weights`, which sum to 1."""
    parts = weights * (values - weights @ values) / np.sqrt(repeats)
    parts = parts if clusters is None else np.bincount(clusters, parts)
    cases = repeats.sum() if clusters is None else len(np.unique(clusters))
    return float(np.hypot.reduce(parts, initial=0.0) * math.sqrt(cases / max(cases - 1, 1)))


def noise_in_sum(
    shifts: np.ndarray, errors: np.ndarray, weights: np.ndarray, repeats: np.ndarray
) -> float:
    """The sd of the weighted sum of shifts times errors, if errors fell on rows at random.

    The products' own spread misses a rare large error that happened to fall where shifts are small.
    """
    covariance = (errors * weights) @ errors.T
    return math.sqrt(np.sum(weights**2 / repeats * shifts * (covariance @ shifts)))


def class_scores(
    targets: np.ndarray, chances: np.ndarray, weights: np.ndarray, ranks: bool
) -> dict[str, float]:
    """AUC is each class's against the rest, averaged. It is NaN if the rows are of one class.

    Without `ranks` it is 0.5: a constant ranks no rows, although it differs between the folds.
    """
    areas = [
        roc_auc_score(truth, chance, sample_weight=weights) if ranks else 0.5
        for truth, chance in zip(targets, chances, strict=True)
        if np.ptp(truth)
    ]
    bins = calibration(targets, chances, weights)
    return {
        "auc": float(np.mean(areas)) if areas else math.nan,
        "accuracy": float(weights @ (chances.argmax(axis=0) == targets.argmax(axis=0))),
        "calibration_error": float(bins["share"] @ (bins["predicted"] - bins["observed"]).abs()),
    }


def calibration(targets: np.ndarray, chances: np.ndarray, weights: np.ndarray) -> pd.DataFrame:
    """Predicted probabilities in bins, and how often they came true.

    Of two classes these are the second's, and of more, those of each row's most probable class.
    `share` is the bin's share of the weight, and `rows` the number of rows in it.
    """
    rows = np.arange(len(weights))
    which = chances.argmax(axis=0) if len(chances) > 2 else 1
    chance, truth = chances[which, rows], targets[which, rows]
    count = int(np.clip(len(rows) // _ROWS_A_BIN, 1, _BINS))
    bins = np.unique((stats.rankdata(chance) - 1) * count // len(rows), return_inverse=True)[1]
    share, predicted, observed = (np.bincount(bins, weights * each) for each in (1, chance, truth))
    table = {"predicted": predicted / share, "observed": observed / share}
    return pd.DataFrame(table | {"share": share, "rows": np.bincount(bins)})
