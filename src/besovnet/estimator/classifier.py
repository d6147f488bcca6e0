"""BesovClassifier."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np
from sklearn.base import ClassifierMixin

from besovnet import validation
from besovnet.encoding import inputs
from besovnet.engines.interrupts import guarding
from besovnet.estimator import fitting, prediction_table
from besovnet.estimator.base import Estimator
from besovnet.estimator.class_weights import as_given, class_weights
from besovnet.estimator.target import Target
from besovnet.estimator.user_column import UserColumn
from besovnet.fit import Fit
from besovnet.likelihoods.distribution import average
from besovnet.likelihoods.ordinal import Ordinal
from besovnet.likelihoods.softmax import Softmax
from besovnet.model.quantiles import draw_quantiles
from besovnet.outcomes import outcome_for
from besovnet.outcomes.classes import Classes, positions, sorted_order
from besovnet.storage.archive import PathLike


@dataclass(kw_only=True, eq=False, repr=False)
class BesovClassifier(ClassifierMixin, Estimator):
    """Bayesian classification with sparse deep ReLU networks. The defaults need no tuning.

    y may hold two or more classes with any labels. An ordered pandas category is fitted as
    ordinal. X, the settings and the attributes are as for `BesovRegressor`, without those of the
    noise and the theorem.

    Parameters
    ----------
    class_weight : dict or "balanced", optional
        What multiplies each class's odds in every prediction and explanation. That is what weighing
        its rows would aim at, without overstating the evidence. "balanced" makes the classes
        equally likely beforehand. The summary, `evaluate` and the other questions keep the actual
        probabilities, and say so.

    Attributes
    ----------
    classes_ : ndarray
        The labels, sorted as scikit-learn's scorers expect, even where y is an ordered category.
        Probabilities come in this order. A class whose rows all have weight 0 has probability 0.

    Examples
    --------
    >>> model = BesovClassifier(random_state=0).fit(X, y)
    >>> pd.DataFrame(model.predict_proba(X_new), columns=model.classes_)
    """

    _family = "classes"
    _table_columns = prediction_table.of_classes

    class_weight: Mapping[Any, float] | str | None = None

    def fit(
        self,
        X: Any,
        y: Any,
        checkpoint: PathLike | None = None,
        *,
        sample_weight: Any = None,
        groups: Any = None,
    ) -> Self:
        """Sample the posterior. Ctrl-C stops it, and keeps the draws so far.

        Parameters
        ----------
        X : array or frame of shape (rows, columns)
        y : array or series of shape (rows,)
            Each row's class.
        checkpoint : path, optional
            The run is saved there every few seconds, and the same call resumes it.
        sample_weight : array of shape (rows,), optional
            How many identical rows each one stands for, or its relative weight, as in a survey. See
            the setting `weight_type`. A weight of 0 leaves the row out.
        groups : array of shape (rows,), optional
            Labels, such as a patient's number. Whole groups are then held out, so the stack and the
            summary's figures are for new groups.

        Examples
        --------
        >>> BesovClassifier().fit(table[["sex", "class"]], table.survived, sample_weight=table.n)
        """
        chosen, X = self._checked(), inputs.checked_table(X, least_rows=2)
        target = self._target(X, y, sample_weight)
        weights = class_weights(
            self.class_weight, target.outcome, target.data.y, target.data.weight
        )
        chosen["class_weight"] = (
            weights if isinstance(self.class_weight, Mapping) else self.class_weight
        )
        with guarding():
            return self._adopt(fitting.fit(chosen, X, target, groups, checkpoint))

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each row of X, (rows,)."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def predict_proba(self, X: Any) -> np.ndarray:
        """The posterior probability of each class at each row of X, (rows, classes)."""
        return self._of_probabilities(X, average).T.copy()

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The log of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def decision_function(self, X: Any) -> np.ndarray:
        """Of two classes the log odds of the second, (rows,), and else `predict_log_proba`."""
        logs = np.log(np.maximum(self.predict_proba(X), np.finfo(float).tiny))
        return logs[:, 1] - logs[:, 0] if logs.shape[1] == 2 else logs

    def predict_proba_interval(self, X: Any, level: float = 0.95) -> np.ndarray:
        """Central credible intervals for the probabilities, (rows, classes, 2).

        Parameters
        ----------
        X : array or frame of shape (rows, columns)
        level : float
            The posterior probability that each interval holds.

        Examples
        --------
        >>> lower, upper = model.predict_proba_interval(X_new)[:, 1].T
        """
        ends = validation.interval_ends("level", level)
        return self._of_probabilities(X, lambda draws: draw_quantiles(draws, ends)).T.copy()

    def sample_proba(self, X: Any) -> np.ndarray:
        """The draws of the probabilities at X, (draws, rows, classes), chain after chain."""
        return self._of_probabilities(X, lambda draws: draws).transpose(0, 2, 1).copy()

    def log_predictive_density(self, X: Any, y: Any) -> np.ndarray:
        """The log of the probability of each row's class in y, (rows,)."""
        return self._over_rows(X, lambda posterior, rows: posterior.log_density(rows, rows.y), y=y)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the rows of X whose class in y is predicted, weighted by `sample_weight`.

        It takes any labels, where scikit-learn's accuracy refuses intervals and mixed types.
        """
        predicted = self.predict_proba(X).argmax(axis=1)
        right = positions(self.classes_, UserColumn(y, predicted).labels()) == predicted
        return float(np.average(right, weights=sample_weight))

    def _assumes_response(self, scale: str) -> bool:
        return len(self.classes_) == 2

    def _of_probabilities(self, X: Any, work: Any) -> np.ndarray:
        """Apply `work` to the probabilities, (draws, classes, rows), in the order of `classes_`."""
        return self._over_rows(
            X, lambda each, rows: each.expectations(rows.inputs, lambda p: work(self._sorted(p, 1)))
        )

    def _sorted(self, values: np.ndarray, axis: int) -> np.ndarray:
        """Rearrange an axis from the fitted classes to `classes_`. An unfitted class gets 0."""
        shape = (*values.shape[:axis], len(self.classes_), *values.shape[axis + 1 :])
        out = np.zeros(shape)
        out.swapaxes(0, axis)[self._places] = values.swapaxes(0, axis)
        return out

    def _by_row(self, values: np.ndarray) -> np.ndarray:
        return self._sorted(values, 0).swapaxes(0, 1).copy()

    def _target(self, X: Any, y: Any, weight: Any, exposure: Any = None, **known: Any) -> Target:
        family = Softmax if UserColumn(y, X).order is None else Ordinal
        outcome = outcome_for(family)
        return Target.read(outcome, y, X, weight, self.weight_type, exposure=exposure, **known)

    def _adopt(self, fit: Fit) -> Self:
        outcome = cast(Classes, fit.outcome)
        labels = outcome.all_labels
        self.classes_ = labels[sorted_order(labels)]
        self._places = positions(self.classes_, outcome.labels)
        super()._adopt(fit)
        if (given := fit.settings.get("class_weight")) is not None:
            weights = class_weights(as_given(given, outcome), outcome, fit.data.y, fit.data.weight)
            fitted = tuple(weights[: len(outcome.labels)])
            self.posterior_ = replace(self.posterior_, class_weights=fitted)
        return self
