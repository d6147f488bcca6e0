"""What a fitted model says, and whether to trust it. Nothing here runs until it is asked for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from besovnet.analysis.arguments import check_probability
from besovnet.analysis.bands import simultaneous_band
from besovnet.analysis.diagnosis import Diagnosis, diagnosis
from besovnet.analysis.effects import partial_dependence
from besovnet.analysis.export import to_arviz
from besovnet.analysis.importance import importance
from besovnet.analysis.jumps import jumps
from besovnet.analysis.summary import summary
from besovnet.encoding.inputs import checked_table, encoded_blocks

if TYPE_CHECKING:
    from besovnet.encoding.encoder import Encoder
    from besovnet.fit import Fit
    from besovnet.model.specification import Specification
    from besovnet.posterior.draws import Draws
    from besovnet.posterior.predictive import Posterior


_BAND_VALUES = 2**20  # draws times rows held at a time


class AnalysisMixin:
    """The methods of `BesovRegressor` that read a fit. They need no data but its own."""

    _fit: Fit
    draws_: Draws
    posterior_: Posterior
    specification_: Specification
    encoder_: Encoder
    X_train_: pd.DataFrame
    inputs_: np.ndarray
    y_train_: np.ndarray
    target_name_: str | None
    interrupted_: bool
    seed_: int

    def summary(self) -> str:
        """A few sentences on what was fitted, what it found, and what to change."""
        return summary(self._fitted)

    def diagnose(self) -> Diagnosis:
        """Verdicts on the chains, the skill, the intervals and the noise, with their figures.

        Of a large table, a fixed subsample of up to 5,000 rows is checked: see `Diagnosis.rows`.
        """
        return diagnosis(self._fitted)

    @property
    def feature_importances_(self) -> np.ndarray:
        """For each column of X, about the share of y's variance that involves it.

        It is half the rise in leave-one-out squared error when the column is shuffled, over the
        variance of y, and 0 where that rise is not clear or the fit is no better than a
        constant. The values do not sum to 1.
        """
        return self._for_all_columns(importance(self._fitted).shares)

    @property
    def inclusion_probabilities_(self) -> np.ndarray:
        """For each column of X, the posterior probability that f needs it to fit the data."""
        return self._for_all_columns(importance(self._fitted).probabilities)

    def partial_dependence(
        self,
        column: str | int | None = None,
        values: Sequence[Any] | np.ndarray | None = None,
        level: float = 0.95,
        simultaneous: bool = False,
    ) -> pd.DataFrame:
        """The average prediction over the training rows, with `column` set to each value.

        `column` is a name or a position, and may be left out where there is only one. `values`
        defaults to the column's categories, or to a grid over its range. The result has the
        columns value, mean, lower and upper, the last two a credible band. Its
        `attrs["rows"]` is the number of training rows that were averaged over.
        """
        return partial_dependence(self._fitted, column, values, level, simultaneous)

    def predict_band(self, X: Any, level: float = 0.95) -> np.ndarray:
        """A simultaneous credible band, (rows, 2): it holds f at all rows of X at once.

        Unlike every other prediction, a row's band therefore depends on the other rows.
        """
        check_is_fitted(self)
        check_probability("level", level)
        posterior, size = self.posterior_, max(128, _BAND_VALUES // len(self.draws_))
        chunks = (
            posterior.standard_function(block[start : start + size])
            for _, block in encoded_blocks(self.encoder_, checked_table(X, least_rows=0), 4)
            for start in range(0, len(block), size)
        )
        return posterior.center + posterior.scale * simultaneous_band(chunks, level)

    def jumps(self, column: str | int | None = None, min_probability: float = 0.25) -> pd.DataFrame:
        """Where f jumps along a numeric or date column, one row for each jump.

        The columns are location, lower and upper (its 95% interval), size and probability.
        With several inputs, these are the jumps of `column`'s partial dependence.
        """
        return jumps(self._fitted, column, min_probability)

    def to_arviz(self) -> Any:
        """The draws of f, the noise and the log-likelihood, for ArviZ. Weights are left out.

        The result is an `InferenceData` with ArviZ 0.x, and a `DataTree` with 1.x. Of a large
        table it holds the rows that `diagnose` checks, numbered by the coordinate "row".
        """
        return to_arviz(self._fitted)

    @property
    def _fitted(self) -> Fit:
        check_is_fitted(self)
        return self._fit

    def _for_all_columns(self, values: np.ndarray) -> np.ndarray:
        """Spread over the columns that `fit` was given: those it left out get 0."""
        found = dict(zip(self.encoder_.columns, values, strict=True))
        return np.array([found.get(name, 0.0) for name in self.encoder_.names])
