"""One of the user's columns as an axis to vary: its values, and the inputs that encode them."""

from dataclasses import dataclass
from typing import Any, Self, cast

import numpy as np
import pandas as pd

from besovnet.encoding.columns import CYCLES, Column, DateColumn, NumberColumn
from besovnet.encoding.encoder import Encoder
from besovnet.errors import InputError, warn
from besovnet.fit import Fit
from besovnet.posterior.subsets import spaced_draws
from besovnet.tables.conventions import ColumnType
from besovnet.tables.wording import listing, quote
from besovnet.wording import written

_POINTS = 2000
_AVERAGED_POINTS = 240  # A curve gets fewer points if each is an average over other columns.
_EPOCH = np.datetime64(0, "us")
_MICROSECOND = np.timedelta64(1, "us")
_DAY = 86_400e6  # in microseconds


@dataclass(frozen=True, eq=False)
class Axis:
    """A column of a fit. Varying a date moves its trend, and keeps its season, weekday and hour."""

    encoder: Encoder
    name: str
    training: np.ndarray  # the column in the training rows: floats, datetime64 or labels

    @classmethod
    def of(cls, fit: Fit, column: str | int | None) -> Self:
        name = fit.encoder.name_of(column)
        return cls(fit.encoder, name, fit.table[name].to_numpy())

    @property
    def points(self) -> int:
        """The most points at which a curve along this column is computed."""
        return _POINTS if len(self.group) == self.encoder.inputs else _AVERAGED_POINTS

    @property
    def kind(self) -> str:
        return self.encoder.kinds[self.name]

    @property
    def type(self) -> ColumnType:
        return self.encoder.style.types.get(self.name) or ColumnType(self._part.kind)

    @property
    def log_unit(self) -> float:
        """A column on the log scale is read as asinh(x / unit). For any other column this is 0."""
        part = self._part
        return part.scale.spread if isinstance(part, NumberColumn) and part.scale.is_log else 0.0

    @property
    def slope_step(self) -> float:
        """The step that a slope is measured per, on the scale of `to_numbers`: 1, or one day."""
        return _DAY if self.kind == "date" else 1.0

    def ordered(self, wanted: str, remedy: str) -> Self:
        """Return this axis, or refuse the `wanted` analysis if the column holds categories."""
        if self.kind == "category":
            raise InputError(
                f"Column {quote(self.name)} holds categories, but {wanted} needs numbers or "
                f"dates. Compare its levels with {remedy}."
            )
        return self

    @property
    def cycles(self) -> tuple[str, ...]:
        return self._part.cycles if isinstance(self._part, DateColumn) else ()

    @property
    def group(self) -> list[int]:
        """The positions of the encoded inputs that change as the column is varied."""
        width = self._part.time.width if isinstance(self._part, DateColumn) else self._part.width
        return self.encoder.groups[self.name][:width]

    def cycle_positions(self, cycle: str) -> list[int]:
        """Return the positions of a cycle's inputs among the inputs of this column."""
        earlier = self.cycles[: self.cycles.index(cycle)]
        start = len(self.group) + sum(CYCLES[name] for name in earlier)
        return list(range(start, start + CYCLES[cycle]))

    def encode(self, values: np.ndarray | pd.Series) -> np.ndarray:
        return self.encoder.encode(self.name, values)[:, : len(self.group)]

    def grid(self, size: int = 0) -> np.ndarray:
        """Return all categories, all values if there are few, or `size` points over the range."""
        if self.kind == "category":
            return self.encoder.grid(self.name)
        observed = self.observed(size)
        if 0 < len(observed) <= min(20, len(self.training) // 3):
            return observed
        return np.unique(self.encoder.grid(self.name, size))

    def observed(self, most: int) -> np.ndarray:
        """Return the distinct training values in order, thinned evenly to at most `most`."""
        values = np.unique(self.training[~pd.isna(self.training)])
        return values[spaced_draws(len(values), most)]

    def checked(self, values: Any, margin: float = 0.0) -> pd.Series:
        """Parse a user's values. Refuse an unseen category, and warn of any extrapolation."""
        if np.ndim(values) != 1 or not len(values):
            raise InputError(f"values must be a list of values for column {quote(self.name)}.")
        series = pd.Series(values, name=self.name).reset_index(drop=True)
        typed = self.typed(series)
        flags = self._part.flags(typed, margin)
        if self.kind == "category":
            known = self.encoder.grid(self.name)
            unseen = flags["unseen"] & ~pd.Series(typed).isin(known).to_numpy()
            if unseen.any():
                raise InputError(
                    f"Column {quote(self.name)} had no category {quote(typed[unseen][0])} in "
                    f"training. It had {listing(known)}."
                )
        elif flags["outside"].any():
            (low, high), value = self.observed(2)[[0, -1]], typed[flags["outside"]][0]
            warn(
                f"Column {quote(self.name)} ran from {written(low)} to {written(high)} in "
                f"training, so the answer at {written(value)} is an extrapolation."
            )
        if flags["missing"].any():
            warn(
                f"Column {quote(self.name)} was never missing in training, so the answer for a "
                "missing value is a mixture over the values that it had."
            )
        return series if self.kind == "category" else pd.Series(typed, name=self.name)

    def typed(self, values: pd.Series) -> np.ndarray:
        """Read a user's values as `training` holds them."""
        table = self.encoder.alone(self.name).table(values.to_frame(self.name), chosen=True)
        return table[self.name].to_numpy()

    def unscaled(self, inputs: np.ndarray) -> np.ndarray:
        """Map values of the column's first encoded input back to the scale of `to_numbers`."""
        if isinstance(self._part, DateColumn):
            return self._part.time.scale.inverse(inputs) * 1e6  # from seconds to microseconds
        return cast(NumberColumn, self._part).scale.inverse(inputs)

    def to_numbers(self, values: np.ndarray) -> np.ndarray:
        return (values - _EPOCH) / _MICROSECOND if self.kind == "date" else values

    def from_numbers(self, numbers: np.ndarray) -> np.ndarray:
        return _EPOCH + numbers.round() * _MICROSECOND if self.kind == "date" else numbers

    @property
    def _part(self) -> Column:
        return self.encoder.parts[self.encoder.columns.index(self.name)]
