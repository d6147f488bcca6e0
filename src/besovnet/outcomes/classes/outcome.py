"""The outcome of a classifier. y is a position among the labels."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import special
from sklearn.linear_model import LogisticRegression

from besovnet.likelihoods.distribution import Distribution
from besovnet.likelihoods.ordinal import Graded, Ordinal
from besovnet.likelihoods.softmax import ClassDistribution, Softmax
from besovnet.model.observations import Observations, StandardRows
from besovnet.outcomes.base import Outcome
from besovnet.outcomes.classes.reader import (
    UNUSED,
    ClassReader,
    classes_in,
    positions,
    sorted_order,
)
from besovnet.outcomes.classes.scoring import LOG_LOSS, ClassScoring
from besovnet.outcomes.parts.links import LEAST_PROBABILITY, Logit
from besovnet.outcomes.parts.readers import Given
from besovnet.outcomes.parts.residuals import Indicators
from besovnet.outcomes.parts.weights import Frequencies
from besovnet.outcomes.parts.wording import MULTIPLIES, Percentages
from besovnet.outcomes.ridge import penalty
from besovnet.wording import written

# More ordered classes than this are too thin, and too dear, for each to have a network.
_MOST_GRADES = 12


@dataclass(frozen=True, eq=False, kw_only=True)
class _ClassWording(Percentages):
    labels: np.ndarray

    def mean_name(self, target: str, focus: int) -> str:
        return f"P({target} = {self.labels[focus]})"

    def output_name(self, target: str) -> str:
        return str(self.labels[-1]) if self.drawn_network else target

    def observation(self, row: Observations, scale: float) -> str:
        return written(self.labels[int(row.y[0])])


@dataclass(frozen=True, eq=False)
class Classes(Outcome):
    # The classes whose rows all have a weight of 0 are not fitted, and their probability is 0.
    weightless: np.ndarray = field(default_factory=lambda: np.zeros(0))

    name = "class"
    families = (Softmax, Ordinal, Graded)
    checks = ("calibration",)
    weights = Frequencies()
    link = Logit()
    residuals = Indicators(least_sd=0.1)

    @property
    def reader(self) -> ClassReader:
        return ClassReader(UNUSED, self.labels, self._is_ordered)

    @property
    def scoring(self) -> ClassScoring:
        return ClassScoring(LOG_LOSS, self.labels)

    @property
    def wording(self) -> _ClassWording:
        return _ClassWording(
            constant="the base rate",
            linear="a logistic model",
            remarks=("levels",),
            interaction_remark=MULTIPLIES,
            drawn_network=0 if self._is_ordered else -1,
            other_networks="Where the odds are not proportional, each class has a network."
            if self._is_ordered
            else "Each of the other classes has a network of its own.",
            labels=self.labels,
        )

    @property
    def _is_ordered(self) -> bool:
        return self.family is not Softmax

    @property
    def all_labels(self) -> np.ndarray:
        """The fitted classes, and then the weightless ones."""
        return np.append(self.labels, self.weightless.astype(self.labels.dtype))

    def read(self, given: Given, rows: np.ndarray) -> tuple[Outcome, np.ndarray]:
        values, order = given.labels(), given.order if self._is_ordered else None
        labels, everything = classes_in(values[rows], given.title), pd.unique(values)
        weightless = everything[positions(labels, everything) < 0]
        labels = labels[
            sorted_order(labels) if order is None else order.get_indexer(labels).argsort()
        ]
        # Two ordered classes have no cut points to learn, so they are fitted as any two classes.
        family: type[Softmax] = Softmax
        if self._is_ordered and len(labels) > 2:
            family = Graded if len(labels) <= _MOST_GRADES else Ordinal
        return Classes(family, labels, weightless=weightless), 1.0 * positions(labels, values[rows])

    def outliers(self, data: Observations) -> np.ndarray:
        return np.zeros(len(data), bool)

    def baseline(self, training: StandardRows, new: StandardRows) -> Distribution:
        """A class that the training rows lack counts as half a case."""
        targets, weights = self.scoring.targets(training), training.weights
        counts, present = np.maximum(targets @ weights, min(weights.min(), 1) / 2), targets.any(1)
        logs = np.log(counts / counts.sum())[:, None].repeat(len(new), 1)
        if training.inputs.size and present.sum() > 1:
            curvature = float(np.mean(counts * (counts.sum() - counts))) / counts.sum() ** 2
            alpha = penalty(training, targets, weights * curvature, self.weights.repeats(training))
            model = LogisticRegression(C=1 / alpha, max_iter=300, tol=1e-4 / weights.mean() ** 0.5)
            model.fit(training.inputs, training.y.astype(int), weights)
            chances = model.predict_proba(new.inputs).T
            logs[present] = np.log(np.maximum(chances, LEAST_PROBABILITY))
        return ClassDistribution(special.log_softmax(logs, axis=0)[None], -1)
