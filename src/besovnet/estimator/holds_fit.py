"""The `Fit` that an estimator holds, and how it puts new rows and questions to that fit."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from besovnet import validation
from besovnet.diagnostics.verdicts import on_class_weight
from besovnet.encoding import inputs
from besovnet.encoding.encoder import Encoder
from besovnet.errors import warn
from besovnet.estimator.arguments import of_new_rows
from besovnet.fit import Fit
from besovnet.model.observations import Observations
from besovnet.posterior.predictive import Posterior
from besovnet.posterior.typical import Typical
from besovnet.posterior.unknown import Donors
from besovnet.questions.response import at_time, for_each_class, measure, response_name

Column = str | int
Question = Callable[[Fit], pd.DataFrame]

AT_SIZE_ONE = {"exposure": "rates", "trials": "chances"}  # what a prediction then gives


class HoldsFit(BaseEstimator):
    """Every answer is about the mean of y in its own units: for counts, at an exposure of 1.

    A classifier answers about the probability of the class `label`. Left out, that is the last of
    two classes. Of three or more, each is answered in turn, under the index level "class". A
    survival model answers about the survival at `time`, or else about the restricted mean. Where
    the last of two classes or the restricted mean is assumed, `attrs["about"]` says so.

    Figures that are ratios, or logs, say so in `columns.name`, which is printed in the corner.
    """

    n_jobs: int | None
    _fit: Fit

    @property
    def encoder_(self) -> Encoder:
        """What turns the columns into the network's inputs."""
        return self._fitted.encoder

    @encoder_.setter
    def encoder_(self, encoder: Encoder) -> None:
        """The command line sets a copy that also records how the training file was read."""
        self._fit = replace(self._fitted, encoder=encoder)

    @property
    def _fitted(self) -> Fit:
        check_is_fitted(self)
        return self._fit

    def _adopt(self, fit: Fit) -> Self:
        """Set all fitted attributes at once, so that a fit which fails changes none."""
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
        self.__dict__.pop("feature_names_in_", None)  # An earlier fit may have had names.
        if fit.encoder.named:
            self.feature_names_in_ = np.array(fit.encoder.names, dtype=object)
        return self

    def _over_rows(
        self, X: Any, work: Callable[[Posterior, Observations], np.ndarray], **known: Any
    ) -> np.ndarray:
        """Apply `work(posterior, rows)` to X a block at a time, and join along the last axis.

        `known` may hold the rows' y, sample_weight, exposure and the like, as the user gave them.
        """
        fit, posterior = self._fitted, self.posterior_
        if (n_jobs := validation.cores("n_jobs", self.n_jobs)) != posterior.n_jobs:
            posterior = replace(posterior, n_jobs=n_jobs)
        X, size = inputs.checked_table(X, least_rows=0), fit.outcome.reader.size
        data = of_new_rows(fit.outcome, X, **known)
        if size in known and known[size] is None and fit.data.has_sizes:
            one = "an exposure of 1" if size == "exposure" else "one trial"
            warn(
                f"The model was fitted with {size}=, and none is given, so these results are for "
                f"{one}. Pass each row's own, or {size}=1 for {AT_SIZE_ONE[size]}."
            )
        for rows, Z in fit.encoder.blocks(X):
            part = work(posterior, replace(data[rows], inputs=Z))
            if len(Z) == len(X):  # A single block needs no copy.
                out = part
                continue
            if rows.start == 0:  # The first block shows the result's shape.
                out = np.empty((*part.shape[:-1], len(X)))
            out[..., rows] = part
        return out

    def _by_row(self, values: np.ndarray) -> np.ndarray:
        """Turn (responses, rows, ...) into the shape that users get. Most have one response."""
        return values[0]

    def _answer(
        self, label: Any, time: Any, ask: Question, scale: str = "response", ratio: bool = False
    ) -> pd.DataFrame:
        """Put a question about the mean that `label` and `time` choose, and label the answer."""
        table = for_each_class(self._asked(time), label, ask)
        return self._described(table, label, time, scale, ratio)

    def _asked(self, time: Any) -> Fit:
        """The fit that a question is put to: without class weights, and about this time."""
        fit = self._fitted
        for note in on_class_weight(fit.settings):
            warn(note.text)
        if isinstance(self.posterior_, Typical):
            fit = replace(fit, posterior=replace(self.posterior_, class_weights=()))
        return at_time(fit, time)

    def _described(
        self, table: pd.DataFrame, label: Any, time: Any, scale: str, ratio: bool = False
    ) -> pd.DataFrame:
        """The answer, with a name for its columns and `attrs` that say what its figures are."""
        fit = self._fitted
        is_restricted_mean = fit.data.event is not None and time is None and scale == "response"
        if is_restricted_mean or (label is None and len(fit.outcome.labels) == 2):
            table.attrs.setdefault("about", response_name(fit))
        if name := measure(fit, scale, ratio):
            table.columns.name = name
            if not ratio:
                table.attrs["log_of"] = fit.outcome.link.ratio_name
        return table


def level_or_draws(level: float, draws: bool) -> float | None:
    """The checked level, or None, which asks a question for its draws and not for intervals."""
    validation.probability("level", level)
    return None if draws else level
