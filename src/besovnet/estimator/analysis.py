"""What a fitted model says, and whether to trust it. Nothing here runs until it is asked for."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from besovnet.encoding.inputs import checked_table, encoded_blocks
from besovnet.errors import InputError
from besovnet.estimator.axes import Axis
from besovnet.estimator.export import to_arviz
from besovnet.estimator.summary import plain, summary
from besovnet.posterior.bands import simultaneous_band
from besovnet.posterior.diagnosis import Diagnosis, diagnose
from besovnet.posterior.effects import partial_dependence
from besovnet.posterior.importance import Importance, importance
from besovnet.posterior.jumps import Jump, find_jumps
from besovnet.posterior.usage import spaced_draws

if TYPE_CHECKING:
    from besovnet.encoding.encoder import Encoder
    from besovnet.fit import Fit
    from besovnet.model.specification import Specification
    from besovnet.posterior.draws import Draws
    from besovnet.posterior.predictive import Posterior

Result = TypeVar("Result")

_BAND_VALUES = 2**20  # draws times rows held at a time
_JUMP_DRAWS = 1000
_POINTS = 2000  # along a curve
_AVERAGED_POINTS = 240  # where each point is an average over the other columns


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
        return summary(self)

    def diagnose(self) -> Diagnosis:
        """Verdicts on the chains, the skill, the intervals and the noise, with their figures.

        Of a large table, a fixed subsample of up to 5,000 rows is checked: see `Diagnosis.rows`.
        """

        def compute() -> Diagnosis:
            names = [""] * self.inputs_.shape[1]
            for name, group in self.encoder_.groups.items():
                for position in group:
                    names[position] = plain(name)
            given = self.specification_.noise.sd is not None
            return diagnose(self.posterior_, self.inputs_, self.y_train_, names, given)

        return self._remembered("diagnosis", compute)

    @property
    def feature_importances_(self) -> np.ndarray:
        """For each column of X, about the share of y's variance that involves it.

        It is half the rise in leave-one-out squared error when the column is shuffled, over the
        variance of y, and 0 where that rise is not clear or the fit is no better than a
        constant. The values do not sum to 1.
        """
        return self._for_all_columns(self._importance().shares)

    @property
    def inclusion_probabilities_(self) -> np.ndarray:
        """For each column of X, the posterior probability that f needs it to fit the data."""
        return self._for_all_columns(self._importance().probabilities)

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
        check_is_fitted(self)
        _check_probability("level", level)
        axis = self._axis(column)
        grid = axis.grid(self._points(axis) // 4) if values is None else axis.checked(values)
        curves, rows = partial_dependence(
            self.posterior_, self.inputs_, axis.group, axis.encode(grid)
        )
        if simultaneous:
            lower, upper = simultaneous_band([curves], level).T
        else:
            lower, upper = np.quantile(curves, [(1 - level) / 2, (1 + level) / 2], axis=0)
        table = pd.DataFrame({"mean": curves.mean(axis=0), "lower": lower, "upper": upper})
        table = self.posterior_.center + self.posterior_.scale * table
        table.insert(0, "value", grid)
        table.attrs["rows"] = rows
        return table

    def predict_band(self, X: Any, level: float = 0.95) -> np.ndarray:
        """A simultaneous credible band, (rows, 2): it holds f at all rows of X at once.

        Unlike every other prediction, a row's band therefore depends on the other rows.
        """
        check_is_fitted(self)
        _check_probability("level", level)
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
        check_is_fitted(self)
        _check_probability("min_probability", min_probability)
        axis = self._axis(column)
        if axis.kind == "category":
            raise InputError(
                f"Column {axis.name!r} holds categories, which have no order to jump along. "
                "Compare them with partial_dependence()."
            )
        points = axis.observed(self._points(axis))
        found = []
        if len(points) > 1:
            posterior = self.posterior_.select(spaced_draws(len(self.draws_), _JUMP_DRAWS))
            curves, _ = partial_dependence(posterior, self.inputs_, axis.group, axis.encode(points))
            noise = float(self.diagnose().traces["noise_sd"].mean()) / self.posterior_.scale
            found = find_jumps(axis.to_numbers(points), curves, noise, min_probability)
        table = pd.DataFrame(found, columns=Jump._fields, dtype=float)
        for name in ("location", "lower", "upper"):
            table[name] = axis.from_numbers(table[name].to_numpy())
        table["size"] *= self.posterior_.scale
        return table

    def to_arviz(self) -> Any:
        """The draws of f, the noise and the log-likelihood, for ArviZ. Weights are left out.

        The result is an `InferenceData` with ArviZ 0.x, and a `DataTree` with 1.x. Of a large
        table it holds the rows that `diagnose` checks, numbered by the coordinate "row".
        """
        check_is_fitted(self)
        return to_arviz(self.posterior_, self.inputs_, self.y_train_)

    def _remembered(self, key: Hashable, compute: Callable[[], Result]) -> Result:
        check_is_fitted(self)
        return self._fit.remembered(key, compute)

    def _importance(self) -> Importance:
        """In the order of the encoder's groups."""

        def compute() -> Importance:
            groups = [list(group) for group in self.encoder_.groups.values()]
            found = importance(self.posterior_, self.inputs_, self.y_train_, groups)
            # Among many useless columns one will look useful, so the fit must prove itself first.
            return found._replace(shares=found.shares * (self.diagnose().explained > 0))

        return self._remembered("importance", compute)

    def _for_all_columns(self, values: np.ndarray) -> np.ndarray:
        """Spread over the columns that `fit` was given: those it left out get 0."""
        found = dict(zip(self.encoder_.columns, values, strict=True))
        return np.array([found.get(name, 0.0) for name in self.encoder_.names])

    def _axis(self, column: str | int | None) -> Axis:
        return Axis.of(self.encoder_, self.X_train_, column)

    def _points(self, axis: Axis) -> int:
        return _POINTS if len(axis.group) == self.encoder_.inputs else _AVERAGED_POINTS


def _check_probability(name: str, value: Any) -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < 1:
        raise InputError(f"{name} must lie between 0 and 1, such as 0.9, not {value!r}.")
