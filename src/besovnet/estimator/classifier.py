"""BesovClassifier, the estimator for classes, ordered or not."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np
from sklearn.base import ClassifierMixin

from besovnet import validation
from besovnet.errors import InputError
from besovnet.estimator.arguments import UserColumn
from besovnet.estimator.base import USUAL_LEVEL, Estimator
from besovnet.estimator.settings import as_given
from besovnet.fit import Fit
from besovnet.likelihoods.distribution import average
from besovnet.model.observations import Observations
from besovnet.model.quantiles import draw_quantiles
from besovnet.outcomes.classes import Classes, positions, sorted_order
from besovnet.storage.archive import PathLike
from besovnet.tables.wording import listing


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

        y holds each row's class. `sample_weight` is how many identical rows each one stands for, or
        its relative weight, as in a survey: see the setting `weight_type`. A weight of 0 leaves the
        row out. `checkpoint` and `groups` are as in `BesovRegressor.fit`.

        Examples
        --------
        >>> BesovClassifier().fit(table[["sex", "class"]], table.survived, sample_weight=table.n)
        """
        given = self._arguments(X, y, sample_weight=sample_weight)
        factors = _class_weights(self.class_weight, cast(Classes, given.outcome), given.data)
        if isinstance(self.class_weight, Mapping):  # Labels cannot be the keys of a JSON object.
            given.settings["class_weight"] = factors
        return self._fit_to(given, groups, checkpoint)

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each row of X, (rows,)."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def predict_proba(self, X: Any) -> np.ndarray:
        """The posterior probability of each class at each row of X, (rows, classes)."""
        return self._of_probabilities(X, average)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The log of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def decision_function(self, X: Any) -> np.ndarray:
        """Of two classes the log odds of the second, (rows,), and else `predict_log_proba`."""
        logs = np.log(np.maximum(self.predict_proba(X), np.finfo(float).tiny))
        return logs[:, 1] - logs[:, 0] if logs.shape[1] == 2 else logs

    def predict_proba_interval(self, X: Any, level: float = 0.95) -> np.ndarray:
        """Central credible intervals of this level for the probabilities, (rows, classes, 2)."""
        ends = validation.interval_ends("level", level)
        return self._of_probabilities(X, lambda draws: draw_quantiles(draws, ends))

    def sample_proba(self, X: Any) -> np.ndarray:
        """The draws of the probabilities at X, (draws, rows, classes), chain after chain."""
        return self._of_probabilities(X, lambda draws: draws).transpose(2, 0, 1).copy()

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

    def _of_probabilities(self, X: Any, work: Any) -> np.ndarray:
        """Apply `work` to the draws of the probabilities, to give (rows, classes, ...)."""
        found = self._over_rows(X, lambda each, rows: each.expectations(rows.inputs, work))
        return self._by_row(np.moveaxis(found, (-2, -1), (0, 1)))

    def _by_row(self, values: np.ndarray) -> np.ndarray:
        """The classes come in the order of `classes_`. One that was not fitted gets 0."""
        out = np.zeros((values.shape[1], len(self.classes_), *values.shape[2:]))
        out[:, self._places] = values.swapaxes(0, 1)
        return out

    def _table_columns(self, X: Any, level: float, credible: bool, **_: Any) -> dict[str, Any]:
        labels, probabilities = self.classes_.tolist(), self.predict_proba(X)
        figures = {"probability": probabilities}
        if credible or level != USUAL_LEVEL:
            intervals = self.predict_proba_interval(X, level)
            figures |= {"lower": intervals[..., 0], "upper": intervals[..., 1]}
        columns = {"class": self.classes_[probabilities.argmax(axis=1)]}
        # The fitted labels lead, so that ordinal classes come in their own order.
        for label in dict.fromkeys([*self._fit.outcome.labels.tolist(), *labels]):
            for name, values in figures.items():
                columns[f"{name}_{label}"] = values[:, labels.index(label)]
        return columns

    def _adopt(self, fit: Fit) -> Self:
        outcome = cast(Classes, fit.outcome)
        self.classes_ = outcome.all_labels[sorted_order(outcome.all_labels)]
        self._places = positions(self.classes_, outcome.labels)
        super()._adopt(fit)
        if (setting := fit.settings.get("class_weight")) is not None:
            factors = _class_weights(as_given(setting, outcome), outcome, fit.data)
            fitted = tuple(factors[: len(outcome.labels)])
            self.posterior_ = replace(self.posterior_, class_weights=fitted)
        return self


def _class_weights(given: Any, outcome: Classes, data: Observations) -> list[float]:
    """The factor of each class, with the fitted ones first. One that is not named gets 1."""
    if validation.is_one_of(given, ("balanced",)):
        return (1 / np.bincount(data.y.astype(int), data.weight)).tolist()
    if not isinstance(given, Mapping | None):
        raise validation.refusal("class_weight", "None, 'balanced' or a dict of weights", given)
    given, labels, fitted = dict(given or {}), outcome.all_labels, len(outcome.labels)
    if not all(validation.is_number(each) and 0 <= each < np.inf for each in given.values()):
        raise validation.refusal("class_weight", "a dict of finite weights of 0 or more", given)
    places = positions(labels, named := np.fromiter(given, object, len(given)))
    known, factors = places >= 0, np.ones(len(labels))
    # As in scikit-learn, a fold may lack a class, so long as all of its own are named.
    if not known.all() and np.sum(places[known] < fitted) < fitted:
        unknown, classes = listing(named[~known].tolist()), listing(labels.tolist())
        raise InputError(f"class_weight names {unknown}, but the classes are {classes}.")
    factors[places[known]] = np.array(list(given.values()), float)[known]
    if not factors[:fitted].any():
        raise InputError("Every class_weight is 0. Give at least one class a positive weight.")
    return factors.tolist()
