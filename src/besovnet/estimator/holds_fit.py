"""An estimator's fitted state: the `Fit` that it holds, and how it evaluates new rows."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from besovnet import validation
from besovnet.encoding import inputs
from besovnet.encoding.encoder import Encoder
from besovnet.errors import BesovWarning
from besovnet.estimator import target
from besovnet.fit import Fit
from besovnet.model.observations import Observations
from besovnet.posterior.predictive import Posterior
from besovnet.posterior.unknown import Donors

# The warnings for a prediction that lacks an argument which the fit was given.
_WITHOUT = {
    "exposure": "The model was fitted with an exposure, and none is given, so these results are "
    "for an exposure of 1. Pass each row's exposure, or exposure=1 for rates.",
    "trials": "No trials are given, so these results are for one trial. Pass each row's trials, "
    "or trials=1 for probabilities.",
}


class HoldsFit(BaseEstimator):
    n_jobs: int | None
    _fit: Fit

    @property
    def encoder_(self) -> Encoder:
        """What turns the columns into the network's inputs.

        The command line replaces it with a copy that also records how the training file was read.
        """
        return self._fitted.encoder

    @encoder_.setter
    def encoder_(self, encoder: Encoder) -> None:
        self._fit = replace(self._fitted, encoder=encoder)

    @property
    def _fitted(self) -> Fit:
        check_is_fitted(self)
        return self._fit

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fit")

    def _adopt(self, fit: Fit) -> Self:
        """Set all fitted attributes from a finished fit. One that fails thus changes none."""
        donors = Donors(fit.observations.inputs, fit.outcome.weights.counts(fit.observations))
        self.posterior_ = replace(fit.posterior, n_jobs=fit.settings["n_jobs"], donors=donors)
        self._fit = replace(fit, posterior=self.posterior_)
        self.draws_ = fit.draws
        self.clip_ = fit.posterior.clip
        self.specification_ = fit.specification
        self.has_exposure_ = fit.observations.exposure is not None
        self.X_train_ = fit.table
        self.inputs_ = fit.observations.inputs
        self.y_train_ = fit.outcome.reader.original(fit.observations)
        self.target_name_ = fit.target_name
        self.seed_ = fit.seed
        self.interrupted_ = fit.interrupted
        self.n_features_in_ = len(fit.encoder.names)
        if fit.encoder.named:
            self.feature_names_in_ = np.array(fit.encoder.names, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        return self

    def _over_rows(
        self, X: Any, work: Callable[[Posterior, Observations], np.ndarray], **known: Any
    ) -> np.ndarray:
        """Apply `work(posterior, rows)` to X a block at a time, and join along the last axis.

        `known` may hold the rows' y, sample_weight, exposure and the like, as the user gave them.
        """
        check_is_fitted(self)
        posterior = self.posterior_
        if (n_jobs := validation.cores("n_jobs", self.n_jobs)) != posterior.n_jobs:
            posterior = replace(posterior, n_jobs=n_jobs)
        X = inputs.checked_table(X, least_rows=0)
        data = target.of_new_rows(self._fit, X, **known)
        size = self._fit.outcome.reader.size
        if size in known and known[size] is None and self._fit.data.has_sizes:
            warnings.warn(_WITHOUT[size], BesovWarning, stacklevel=3)
        out = np.empty(0)
        for rows, Z in inputs.encoded_blocks(self.encoder_, X, stacklevel=3):
            part = work(posterior, replace(data[rows], inputs=Z))
            if len(Z) == len(X):  # A single block needs no copy.
                out = part
                continue
            if not rows.start:
                out = np.empty((*part.shape[:-1], len(X)))
            out[..., rows] = part
        return out

    def _by_row(self, values: np.ndarray) -> np.ndarray:
        """Turn (responses, rows, ...) into the shape that users get. Most have one response."""
        return values[0]

    def _encode(self, X: Any) -> np.ndarray:
        return self._over_rows(X, lambda _, rows: rows.inputs.T).T
