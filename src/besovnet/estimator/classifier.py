"""BesovClassifier."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin

from besovnet.encoding import inputs
from besovnet.engines.interrupts import guarding
from besovnet.estimator import fitting, settings, target
from besovnet.estimator.base import Estimator
from besovnet.fit import Fit
from besovnet.likelihoods.law import average
from besovnet.model.priors import Prior
from besovnet.model.specification import Architecture, LayerPrior
from besovnet.posterior.predictive import draw_quantiles
from besovnet.storage.archive import PathLike


class BesovClassifier(ClassifierMixin, Estimator):
    """Bayesian classification with sparse deep ReLU networks. The defaults need no tuning.

    y may hold two or more classes with any labels. An ordered pandas category is fitted as
    ordinal. X, the settings and the attributes are as for `BesovRegressor`, without those of the
    noise and the theorem.

    Attributes
    ----------
    classes_ : ndarray
        The labels, sorted as scikit-learn's scorers expect, even where y is an ordered category.
        Probabilities come in this order.

    Examples
    --------
    >>> model = BesovClassifier(random_state=0).fit(X, y)
    >>> pd.DataFrame(model.predict_proba(X_new), columns=model.classes_)
    """

    def __init__(
        self,
        *,
        engine: str = "sparse",
        prior: str | Prior | Sequence[LayerPrior] | None = None,
        architecture: Architecture | tuple[int, int] | None = None,
        chains: int | None = None,
        draws: int | None = None,
        n_jobs: int | None = -1,
        random_state: int | np.random.RandomState | np.random.Generator | None = None,
        verbose: bool | None = None,
    ) -> None:
        self.engine = engine
        self.prior = prior
        self.architecture = architecture
        self.chains = chains
        self.draws = draws
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self, X: Any, y: Any, checkpoint: PathLike | None = None, *, sample_weight: Any = None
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
            How many identical rows each one stands for. A weight of 0 leaves the row out.

        Examples
        --------
        >>> BesovClassifier().fit(table[["sex", "class"]], table.survived, sample_weight=table.n)
        """
        chosen = settings.checked(self.get_params(deep=False))
        X = inputs.checked_table(X, least_rows=2)
        with guarding():
            return self._adopt(
                fitting.fit(chosen, X, target.classes(y, X, sample_weight), checkpoint)
            )

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each row of X, (rows,)."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def predict_proba(self, X: Any) -> np.ndarray:
        """The posterior probability of each class at each row of X, (rows, classes)."""
        return self._of_probabilities(X, average).T.copy()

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
        ends = settings.central("level", level)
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
        right = target.positions(self.classes_, y, predicted) == predicted
        return float(np.average(right, weights=sample_weight))

    def _of_probabilities(self, X: Any, work: Any) -> np.ndarray:
        """`work` takes (draws, classes, rows), with the classes in the order of `classes_`."""
        return self._over_rows(
            X,
            lambda posterior, rows: posterior.over(
                rows, lambda law, _: work(law.expectations[:, self._order])
            ),
        )

    def _adopt(self, fit: Fit) -> Self:
        assert fit.classes is not None
        self._order = target.sorted_order(fit.classes)
        self.classes_ = fit.classes[self._order]
        return super()._adopt(fit)
