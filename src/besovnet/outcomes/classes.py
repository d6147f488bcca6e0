"""One of several classes. y is a position among the labels."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import special
from sklearn.linear_model import LogisticRegression

from besovnet.errors import InputError, argument, marked
from besovnet.likelihoods.base import Likelihood
from besovnet.likelihoods.distribution import Distribution, average
from besovnet.likelihoods.softmax import ClassDistribution, Softmax
from besovnet.model.observations import AnyRows, Observations, StandardRows
from besovnet.outcomes.base import Given, Outcome, Tile
from besovnet.outcomes.class_scores import ClassScores, class_scores
from besovnet.outcomes.discrete import NO_WEIGHTS, Discrete
from besovnet.outcomes.probabilities import LEAST_PROBABILITY, Probabilities
from besovnet.outcomes.ridge import penalty
from besovnet.wording import figure, percent, written

_MOST_CLASSES = 100
_ROWS_A_CLASS, _FEW_CLASSES = 2, 10  # more classes than this need that many rows each, on average


@dataclass(frozen=True, eq=False)
class Classes(Probabilities, Discrete):
    # Those whose rows all have a weight of 0. They are not fitted, and their probability is 0.
    weightless: np.ndarray = field(default_factory=lambda: np.zeros(0))

    name = "class"
    families: ClassVar[tuple[type[Likelihood], ...]] = (Softmax,)
    form = "classes"
    checks = ("calibration",)
    remarks = ("levels",)
    traces = ("log_likelihood",)
    unused: ClassVar = NO_WEIGHTS | {
        "exposure": "An exposure multiplies the mean of a count. A classifier takes none.",
        "quantiles": (
            "Classes have no quantiles. "
            + marked("For the probabilities' intervals, give {credible=True}.")
        ),
    }
    task = "Classification"
    score, score_title, constant = "log_loss", "log loss", "the base rate"
    least_noise = 0.1  # a class that is all but certain has next to no noise

    @property
    def all_labels(self) -> np.ndarray:
        """The fitted classes, and then the weightless ones."""
        return np.append(self.labels, self.weightless.astype(self.labels.dtype))

    def read(self, given: Given, rows: np.ndarray) -> tuple[Outcome, np.ndarray]:
        values = given.labels()
        labels, everything = pd.unique(values[rows]), pd.unique(values)
        if len(labels) == 1:
            raise InputError(
                f"{given.title} has only one class, {labels.tolist()[0]!r}. A classifier needs "
                "rows of two or more."
            )
        if labels.dtype.kind == "f" and len(labels) > 2 and np.any(labels != np.round(labels)):
            raise InputError(
                f"Unknown label type: continuous. {given.title} holds fractions, which calls for "
                + argument("family", "gaussian", in_python="BesovRegressor")
                + ". If they are labels, pass them as text."
            )
        if len(labels) > min(_MOST_CLASSES, max(_FEW_CLASSES, len(rows) // _ROWS_A_CLASS)):
            raise InputError(
                f"{given.title} has {len(labels):,} classes in {len(rows):,} rows. A classifier "
                f"takes up to {_MOST_CLASSES}, with several rows each. Check that it is not an "
                "identifier, merge the rare classes, or for numbers use "
                + argument("family", "gaussian", in_python="BesovRegressor")
                + "."
            )
        weightless = everything[positions(labels, everything) < 0]
        found = self._arranged(labels, weightless, given.order)
        return found, found.encoded(values[rows])

    def _arranged(self, labels: np.ndarray, weightless: np.ndarray, order: Any) -> Classes:
        return Classes(Softmax, labels[sorted_order(labels)], weightless=weightless)

    def read_new(self, given: Given) -> np.ndarray:
        y = self.encoded(labels := given.labels())
        if len(bad := np.flatnonzero(np.isnan(y))):
            raise InputError(
                f"y is {labels.tolist()[bad[0]]!r} in {given.place(bad[0])}, a class that the "
                "training rows did not have. Drop that row, or fit again with it."
            )
        return y

    def allows(self, y: np.ndarray) -> bool:
        return np.array_equal(np.unique(y), np.arange(len(set(self.labels.tolist()))))

    def encoded(self, values: np.ndarray) -> np.ndarray:
        found = positions(self.labels, values)
        return np.where(found < 0, np.nan, found)

    def decoded(self, y: np.ndarray) -> np.ndarray:
        return self.labels[y.astype(int)]

    def outliers(self, data: Observations) -> np.ndarray:
        return np.zeros(len(data), bool)

    def targets(self, data: AnyRows) -> np.ndarray:
        return 1.0 * (data.y == np.arange(len(self.labels))[:, None])

    def strata(self, y: np.ndarray) -> np.ndarray:
        return y

    def losses(self, targets: np.ndarray, means: np.ndarray) -> np.ndarray:
        return -np.log(np.maximum(np.sum(targets * means, axis=-2), LEAST_PROBABILITY))

    def further_scores(
        self, targets: np.ndarray, means: np.ndarray, weights: np.ndarray, cells: np.ndarray | None
    ) -> dict[str, float]:
        return class_scores(targets, means, weights, cells)

    def scaled_errors(self, errors: np.ndarray, sds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """They are bounded as they are."""
        return errors, np.ones(len(sds))

    def in_noise_sds(self, means: np.ndarray, sds: np.ndarray) -> np.ndarray:
        return 2 * np.sqrt(means)

    def tracked(self, means: np.ndarray, log_likelihood: np.ndarray) -> np.ndarray:
        """The probability of the row's own class: no other choice is free of their order."""
        return np.exp(log_likelihood)

    def baseline(self, training: StandardRows, new: StandardRows) -> Distribution:
        """A class that the training rows lack counts as half a case."""
        targets, weights = self.targets(training), training.weights
        counts, present = np.maximum(targets @ weights, min(weights.min(), 1) / 2), targets.any(1)
        logs = np.log(counts / counts.sum())[:, None].repeat(len(new), 1)
        if training.inputs.size and present.sum() > 1:
            curvature = float(np.mean(counts * (counts.sum() - counts))) / counts.sum() ** 2
            alpha = penalty(training, targets, weights * curvature, self.repeats(training))
            model = LogisticRegression(C=1 / alpha, max_iter=300, tol=1e-4 / weights.mean() ** 0.5)
            model.fit(training.inputs, training.y.astype(int), weights)
            chances = model.predict_proba(new.inputs).T
            logs[present] = np.log(np.maximum(chances, LEAST_PROBABILITY))
        return ClassDistribution(special.log_softmax(logs, axis=0)[None], -1)

    def row_figures(self, distribution: Distribution, y: np.ndarray, level: float) -> np.ndarray:
        return average(distribution.expectations)

    def figures_from(self, fold: Outcome, figures: np.ndarray, center: float, scale: float) -> Any:
        chances = np.zeros((len(self.labels), figures.shape[1]))
        chances[positions(self.labels, fold.labels)] = figures
        return chances

    def summed(
        self, figures: np.ndarray, data: Observations, shares: np.ndarray, ranks: bool
    ) -> ClassScores:
        targets, weights = self.targets(data), shares * data.weights / (shares @ data.weights)
        found = class_scores(targets, figures, weights, None if ranks else np.zeros(len(data), int))
        return ClassScores(float(weights @ self.losses(targets, figures)), **found)

    def on_coverage(self, scores: Any, errors: Any, level: float) -> str:
        return ""

    @property
    def responses(self) -> list[Any]:
        return self.labels.tolist() if len(self.labels) > 2 else []

    def response_name(self, target: str, focus: int) -> str:
        return f"P({target} = {self.labels[focus]})"

    def output_name(self, target: str) -> str:
        return str(self.labels[-1])

    def on_scores(self, scores: pd.DataFrame) -> str:
        accuracy, _, commonest = map(percent, scores.loc["accuracy"])
        return (
            f" Its AUC is {scores['model']['auc']:.3f}, and it gets {accuracy} of rows right, "
            f"where the commonest class gets {commonest}."
        )

    def observed(self, row: Observations, scale: float) -> str:
        return written(self.labels[int(row.y[0])])

    def tiles(self, scores: pd.DataFrame, explained: Tile, inside: Tile) -> list[Tile]:
        def area(value: float) -> str:
            return "unknown" if math.isnan(value) else f"{value:.3f}"

        return [
            self._tile("Rows classified rightly", scores.loc["accuracy"], percent),
            self._tile("AUC", scores.loc["auc"], area),
            self._tile(self.score_title, scores.loc[self.score], figure),
        ]

    def exported(self, means: np.ndarray, noise_sd: np.ndarray) -> dict[str, tuple[Any, list[str]]]:
        return {"f": (means.transpose(0, 2, 1), ["row", "class"])}


def sorted_order(labels: np.ndarray) -> np.ndarray:
    """Numbers come before text, so that any labels can be sorted."""
    keys = [(isinstance(label, str), label) for label in labels.tolist()]
    return np.array(sorted(range(len(keys)), key=keys.__getitem__))


def positions(classes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Where each label stands among the classes, or -1."""
    return pd.Index(classes).astype(object).get_indexer(pd.Index(labels).astype(object))
