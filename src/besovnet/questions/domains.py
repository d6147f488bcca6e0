"""The values that a user lets a column take: a range, a list, or one fixed value."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from besovnet.encoding.inputs import MARGIN
from besovnet.errors import InputError
from besovnet.fit import Fit
from besovnet.questions.axes import Axis
from besovnet.tables.wording import quote

_DIGITS = 6  # A setting is rounded to this many significant digits of its range's width.


@dataclass(frozen=True, eq=False)
class Domain:
    axis: Axis
    values: np.ndarray  # the two ends of a range, or else all the allowed values
    is_range: bool
    is_whole: bool  # whether it holds only whole numbers, or whole days

    @classmethod
    def stated(cls, axis: Axis, given: Any) -> Domain:
        """A tuple of two numbers or dates is a range, and a list is a set."""
        listed = list(given) if np.ndim(given) else [given]
        values = axis.checked(listed, MARGIN).to_numpy()
        is_range = isinstance(given, tuple) and axis.kind != "category"
        if is_range and (len(values) != 2 or pd.isna(values).any() or values[0] > values[1]):
            raise InputError(
                f"The range of {quote(axis.name)} must be (lowest, highest), not {given!r}. For a "
                "choice among values, give a list."
            )
        are_integers = axis.type.is_integer or all(str(x).strip(" +-").isdigit() for x in listed)
        values = values if is_range else pd.unique(values)
        return cls(axis, values, is_range, _is_whole(axis, values, are_integers))

    @classmethod
    def usual(cls, axis: Axis) -> Domain:
        """The column's training range, or its levels."""
        values = axis.observed(len(axis.training) if axis.kind == "category" else 2)
        is_range = axis.kind != "category" and len(values) > 1
        are_integers = axis.type.is_integer or not axis.type.dtype
        return cls(axis, values, is_range, _is_whole(axis, values, are_integers))

    def quantiles(self, levels: np.ndarray) -> np.ndarray:
        """Quantiles of the uniform distribution on the domain."""
        if not self.is_range:
            return self.values[(levels * len(self.values)).astype(int)]
        low, high = self.axis.to_numbers(self.values)
        return self.axis.from_numbers(low + levels * (high - low))

    def settings(self, points: np.ndarray) -> np.ndarray:
        """Map points of the unit interval to values at which a run can be made."""
        points = np.clip(points, 0, 1 - 1e-12)
        if not self.is_range:
            return self.quantiles(points)
        start, end = self._ends()
        places, unit = start + points * (end - start), self.axis.log_unit
        return self.nearest(unit * np.sinh(places) if unit else places)

    def points(self, values: np.ndarray) -> np.ndarray:
        """Invert `settings`. A missing value, or one that is not in the list, gets -1."""
        if not self.is_range:
            found = pd.Index(self.values).get_indexer(pd.Index(values))
            return np.where(found < 0, -1, (found + 0.5) / len(self.values))
        (start, end), places = self._ends(), self._places(self.axis.to_numbers(values))
        return np.nan_to_num((places - start) / (end - start or 1e-300), nan=-1)

    def nearest(self, numbers: np.ndarray) -> np.ndarray:
        """Round to values of the domain."""
        allowed = self.axis.to_numbers(self.values)
        if not self.is_range:
            return self.values[np.abs(numbers[:, None] - allowed).argmin(axis=1)]
        if self.is_whole:
            rounded = self.axis.slope_step * np.round(numbers / self.axis.slope_step)
        else:  # On the log scale, the digits are those of the value itself.
            unit = self.axis.log_unit
            size = np.abs(numbers) + unit if unit else np.ptp(allowed) or 1.0
            power = 10 ** (_DIGITS - 1 - np.floor(np.log10(size)))
            rounded = np.round(numbers * power) / power
        return self.axis.from_numbers(rounded.clip(*allowed))

    def _ends(self) -> np.ndarray:
        """The ends of a whole range reach half a step further, to be as likely as other values."""
        margin = self.is_whole * self.axis.slope_step / 2
        return self._places(self.axis.to_numbers(self.values) + np.array([-margin, margin]))

    def _places(self, numbers: np.ndarray) -> np.ndarray:
        """A column that was fitted on the log scale is searched on it too."""
        return np.arcsinh(numbers / unit) if (unit := self.axis.log_unit) else numbers


def _is_whole(axis: Axis, bounds: np.ndarray, are_integers: bool) -> bool:
    """Numbers must be integers by their type or by their bounds, and not only by chance."""
    if axis.kind == "category" or (axis.kind == "number" and not are_integers):
        return False
    steps = axis.to_numbers(np.append(bounds, axis.observed(5000))) / axis.slope_step
    return bool(np.all((steps == steps.round()) & (np.abs(steps) < 1e15)))


def domains(fit: Fit, bounds: Any) -> dict[str, Domain]:
    if not isinstance(bounds, Mapping | None):
        raise InputError(
            "bounds must map columns to a range, a list of values or one value, as in "
            '{"dose": (0, 5), "site": ["north", "south"]}.'
        )
    found = [Domain.stated(Axis.of(fit, column), given) for column, given in (bounds or {}).items()]
    return {each.axis.name: each for each in found}
