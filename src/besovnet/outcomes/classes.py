"""One of several classes, which may have an order. y is a position among the labels."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from besovnet.errors import InputError, argument, marked
from besovnet.likelihoods.classes import Graded, Ordinal, Softmax
from besovnet.likelihoods.distribution import Distribution, average
from besovnet.model.observations import AnyRows, Observations, StandardRows
from besovnet.outcomes import linear
from besovnet.outcomes.base import Outcome
from besovnet.outcomes.parts.links import Logit
from besovnet.outcomes.parts.losses import LogLoss
from besovnet.outcomes.parts.readers import NO_WEIGHTS, Given, Reader
from besovnet.outcomes.parts.residuals import Indicators
from besovnet.outcomes.parts.scoring import Fold, Scoring, group_means, quantile_bins
from besovnet.outcomes.parts.weights import Frequencies
from besovnet.outcomes.parts.wording import Percentages
from besovnet.wording import percent, written

_UNUSED = NO_WEIGHTS | {
    "exposure": "An exposure multiplies the mean of a count. A classifier takes none.",
    "quantiles": marked(
        "Classes have no quantiles. For the probabilities' intervals, give {credible=True}."
    ),
}
_MOST_CLASSES = 100
_FEW_CLASSES, _ROWS_A_CLASS = 10, 2  # More classes than this need that many rows each, on average.
_MOST_GRADES = 12  # More ordered classes have too few rows, and cost too much, for a network each.
_BINS, _CASES_A_BIN = 10, 25


@dataclass(frozen=True, eq=False, kw_only=True)
class _ClassWording(Percentages):
    labels: np.ndarray

    def mean_name(self, target: str, focus: int) -> str:
        return f"P({target} = {self.labels[focus]})"

    def observation(self, row: Observations, scale: float) -> str:
        return written(self.labels[int(row.y[0])])


@dataclass(frozen=True, eq=False)
class Classes(Outcome):
    # The classes whose rows all have a weight of 0 are not fitted, and their probability is 0.
    weightless: np.ndarray = field(default_factory=lambda: np.zeros(0))

    name = "class"
    families = (Softmax, Ordinal, Graded)
    checks = ("probabilities",)
    weights = Frequencies()
    link = Logit()
    residuals = Indicators(least_sd=0.1)

    @property
    def reader(self) -> Reader:
        return _ClassReader(_UNUSED, self.labels, self._is_ordered)

    @property
    def scoring(self) -> Scoring:
        return _ClassScoring(LogLoss(), self.labels)

    @property
    def wording(self) -> _ClassWording:
        return _ClassWording(
            constant="the base rate",
            linear="a logistic model",
            drawn_network=0 if self._is_ordered else -1,
            output_name="" if self._is_ordered else str(self.labels[-1]),
            labels=self.labels,
        )

    @property
    def _is_ordered(self) -> bool:
        return self.family is not Softmax

    @property
    def all_labels(self) -> np.ndarray:
        """The fitted classes, and then the weightless ones."""
        return np.append(self.labels, self.weightless.astype(self.labels.dtype))

    def read(self, given: Given, rows: np.ndarray) -> tuple[Self, np.ndarray]:
        values, order = given.labels(), given.order if self._is_ordered else None
        labels, everything = _classes_in(values[rows], given.title), pd.unique(values)
        weightless = everything[positions(labels, everything) < 0]
        places = sorted_order(labels) if order is None else order.get_indexer(labels).argsort()
        labels = labels[places]
        # Two ordered classes have no cut points to learn, so they are fitted as any two classes.
        family: type[Softmax] = Softmax
        if self._is_ordered and len(labels) > 2:
            family = Graded if len(labels) <= _MOST_GRADES else Ordinal
        found = replace(self, family=family, labels=labels, weightless=weightless)
        return found, 1.0 * positions(labels, values[rows])

    def outliers(self, data: Observations) -> np.ndarray:
        return np.zeros(len(data), bool)

    def baseline(self, training: StandardRows, new: StandardRows) -> Distribution:
        repeats, targets = self.weights.repeats(training), self.scoring.targets(training)
        return linear.logistic(training, new, repeats, targets)


@dataclass(frozen=True, eq=False)
class _ClassReader(Reader):
    labels: np.ndarray
    is_ordered: bool

    task = "Classification"

    def values(self, given: Given) -> np.ndarray:
        y = positions(self.labels, labels := given.labels())
        if len(bad := np.flatnonzero(y < 0)):
            raise InputError(
                f"y is {labels.tolist()[bad[0]]!r} in {given.place(bad[0])}, a class that the "
                "training rows did not have. Drop that row, or fit again with it."
            )
        return 1.0 * y

    def allows(self, y: np.ndarray) -> bool:
        return np.array_equal(np.unique(y), np.arange(len(set(self.labels.tolist()))))

    def original(self, data: Observations) -> np.ndarray:
        return self.labels[data.y.astype(int)]

    def arguments(self, data: Observations) -> tuple[Any, dict[str, Any]]:
        y, known = super().arguments(data)
        if self.is_ordered:
            levels = pd.Index(self.labels)
            y = pd.Series(pd.Categorical.from_codes(data.y.astype(int), levels, ordered=True))
        return y, known


def _classes_in(values: np.ndarray, title: str) -> np.ndarray:
    """The distinct labels of the training rows, if a classifier can be fitted to them."""
    labels = pd.unique(values)
    regressor = argument("family", "gaussian", in_python="BesovRegressor")
    if len(labels) == 1:
        raise InputError(
            f"{title} has only one class, {labels.tolist()[0]!r}. A classifier needs rows of two "
            "or more."
        )
    if labels.dtype.kind == "f" and len(labels) > 2 and np.any(labels != np.round(labels)):
        fault = f"Unknown label type: continuous. {title} holds fractions, which calls for "
        raise InputError(fault + regressor + ". If they are labels, pass them as text.")
    if len(labels) > min(_MOST_CLASSES, max(_FEW_CLASSES, len(values) // _ROWS_A_CLASS)):
        raise InputError(
            f"{title} has {len(labels):,} classes in {len(values):,} rows. A classifier takes up "
            f"to {_MOST_CLASSES}, with several rows each. Check that it is not an identifier, "
            "merge the rare classes, or for numbers use " + regressor + "."
        )
    return labels


def sorted_order(labels: np.ndarray) -> np.ndarray:
    """Numbers come before text, so that any labels can be sorted."""
    keys = [(isinstance(label, str), label) for label in labels.tolist()]
    return np.array(sorted(range(len(keys)), key=keys.__getitem__))


def positions(classes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Where each label stands among the classes, or -1."""
    return pd.Index(classes).astype(object).get_indexer(pd.Index(labels).astype(object))


class ClassScores(NamedTuple):
    """A classifier's scores over the held-out rows."""

    log_loss: float
    auc: float  # of each class against the rest, averaged
    accuracy: float
    calibration_error: float  # the mean gap between predicted and observed shares, in bins


@dataclass(frozen=True, eq=False)
class _ClassScoring(Scoring):
    """Each class has a target, which is 1 in its own rows, and whose mean is its probability."""

    labels: np.ndarray

    form, leading, record_type = "classes", ("accuracy", "auc", "loss"), ClassScores
    has_group_levels = True

    def targets(self, data: AnyRows) -> np.ndarray:
        return 1.0 * (data.y == np.arange(len(self.labels))[:, None])

    def overall(self, values: np.ndarray, focus: int = -1) -> np.ndarray:
        return values[..., focus, :]

    def observed(self, data: AnyRows, focus: int) -> np.ndarray:
        return self.targets(data)[focus]

    def tracked(self, means: np.ndarray, log_likelihood: np.ndarray) -> np.ndarray:
        """The probability of the row's own class, which does not depend on the classes' order."""
        return np.exp(log_likelihood)

    def strata(self, y: np.ndarray) -> np.ndarray:
        return y

    def fold_figures(self, distribution: Distribution, y: np.ndarray, fold: Fold) -> np.ndarray:
        chances = np.zeros((len(self.labels), len(y)))
        chances[positions(self.labels, fold.labels)] = average(distribution.expectations)
        return chances

    def scores(
        self, data: AnyRows, figures: np.ndarray, weights: np.ndarray, cells: np.ndarray | None
    ) -> dict[str, float]:
        """The AUC is NaN if the rows are all of one class.

        Holding a case out lowers the probability of its own class, which would wrongly break the
        tie between the rows of a cell. So their pairs count as ties. Where all rows are of one
        cell, they all get one class, for the same reason.
        """
        targets, areas = self.targets(data), []
        for truth, chance in zip(targets, figures, strict=True):
            if pairs := (weights @ truth) * (weights @ (1 - truth)):
                excess = _net_concordant(truth, chance, weights, np.zeros(len(truth), int))
                excess -= 0 if cells is None else _net_concordant(truth, chance, weights, cells)
                areas.append((1 + excess / pairs) / 2)
        bins = calibration(targets, figures, weights, cells)
        is_constant = cells is not None and not cells.any()
        chosen = (figures @ weights if is_constant else figures).argmax(axis=0)
        return {
            "auc": float(np.mean(areas)) if areas else math.nan,
            "accuracy": float(weights @ (chosen == targets.argmax(axis=0))),
            "calibration_error": float(bins["share"] @ abs(bins["predicted"] - bins["observed"])),
        }

    def sentence(self, scores: pd.DataFrame) -> str:
        accuracy, _, commonest = map(percent, scores.loc["accuracy"])
        return (
            f" Its AUC is {scores['model']['auc']:.3f}, and it gets {accuracy} of rows right, "
            f"where the commonest class gets {commonest}."
        )


def _net_concordant(
    truth: np.ndarray, chance: np.ndarray, weights: np.ndarray, cells: np.ndarray
) -> float:
    """The weight of concordant pairs less that of discordant ones, counted within cells."""
    ranks = np.unique(chance, return_inverse=True)[1]
    keys, tie = np.unique(cells * len(ranks) + ranks, return_inverse=True)
    ones, zeros = (np.bincount(tie, weights * each) for each in (truth, 1 - truth))
    before, cell = np.append(0, np.cumsum(zeros)), keys // len(ranks)
    first, last = before[np.searchsorted(cell, [cell, cell + 1])]
    return float(ones @ ((before[:-1] - first) - (last - before[1:])))


def calibration(
    targets: np.ndarray, chances: np.ndarray, weights: np.ndarray, cells: np.ndarray | None = None
) -> pd.DataFrame:
    """Predicted probabilities in bins, and how often they came true.

    Of two classes these are the second's, and of more, those of each row's most probable class.
    `share` is the bin's share of the weight, and `rows` the number of rows in it. A cell's rows
    stay in one bin.
    """
    rows = np.arange(len(weights))
    ranked = chances if cells is None else group_means(chances, weights, cells)
    which = ranked.argmax(axis=0) if len(chances) > 2 else 1
    chance, truth = chances[which, rows], targets[which, rows]
    count = int(np.clip(max(len(rows), 1 / weights.min()) // _CASES_A_BIN, 1, _BINS))
    bins = quantile_bins(ranked[which, rows], weights, count)
    share, predicted, observed = (np.bincount(bins, weights * each) for each in (1, chance, truth))
    table = {"predicted": predicted / share, "observed": observed / share}
    return pd.DataFrame(table | {"share": share, "rows": np.bincount(bins)})
