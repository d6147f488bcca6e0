"""The values that a user lets a column take: a range, a list, or one fixed value."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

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

    def quantiles(self, levels: np.ndarray) -> np.ndarray:
        """Return quantiles of the uniform distribution on the domain."""
        if not self.is_range:
            return self.values[(levels * len(self.values)).astype(int)]
        low, high = self.axis.to_numbers(self.values)
        return self.axis.from_numbers(low + levels * (high - low))

    def settings(self, points: np.ndarray) -> np.ndarray:
        """Map points of the unit interval to rounded values at which a run can be made."""
        points = np.clip(points, 0, 1 - 1e-12)
        if not self.is_range:
            values, is_number = self.quantiles(points), self.axis.kind == "number"
            return values.astype(np.int64) if self._is_whole and is_number else values
        (low, high), step = self.axis.to_numbers(self.values), self.axis.slope_step
        if self._is_whole:
            whole = low + step * np.floor(points * ((high - low) / step + 1))
            is_date = self.axis.kind == "date"
            return self.axis.from_numbers(whole) if is_date else whole.astype(np.int64)
        decimals = _DIGITS - 1 - math.floor(math.log10(high - low or 1.0))
        return self.axis.from_numbers((low + points * (high - low)).round(decimals).clip(low, high))

    def points(self, values: np.ndarray) -> np.ndarray:
        """Invert `settings`. A missing value, or one that is not in the list, gets -1."""
        if not self.is_range:
            found = pd.Index(self.values).get_indexer(pd.Index(values))
            return np.where(found < 0, -1, (found + 0.5) / len(self.values))
        (low, high), step = self.axis.to_numbers(self.values), self.axis.slope_step * self._is_whole
        offsets = self.axis.to_numbers(values) - low + step / 2
        return np.nan_to_num(offsets / (high - low + step or 1e-300), nan=-1)

    @cached_property
    def _is_whole(self) -> bool:
        """Whether the bounds and the training values are all whole numbers, or whole days."""
        if self.axis.kind == "category":
            return False
        numbers = self.axis.to_numbers(np.append(self.values, self.axis.observed(5000)))
        steps = numbers / self.axis.slope_step
        return bool(np.all((steps == steps.round()) & (np.abs(steps) < 1e15)))


class Space(NamedTuple):
    """The search space. Each setting is a point of the unit cube, with one axis per column."""

    domains: dict[str, Domain]
    stated: tuple[str, ...]  # the columns that the user has bounded

    @classmethod
    def of(cls, fit: Fit, bounds: Any) -> Space:
        """A column without bounds keeps to its training range, or to its levels."""
        stated, found = domains(fit, bounds), {}
        for name in fit.encoder.columns:
            axis = Axis.of(fit, name)
            ends = axis.observed(len(axis.training) if axis.kind == "category" else 2)
            usual = Domain(axis, ends, axis.kind != "category" and len(ends) > 1)
            found[name] = stated.get(name, usual)
            if pd.isna(found[name].values).any() or not len(found[name].values):
                raise InputError(f"A run needs a value of {quote(name)}. Give it in the bounds.")
        return cls(found, tuple(stated))

    @property
    def dimension(self) -> int:
        """The number of columns that can vary, but at least 1."""
        return max(1, sum(len(set(each.values)) > 1 for each in self.domains.values()))

    def table(self, points: np.ndarray) -> pd.DataFrame:
        pairs = zip(self.domains.items(), points.T, strict=True)
        return pd.DataFrame({name: each.settings(own) for (name, each), own in pairs})

    def points(self, table: pd.DataFrame) -> np.ndarray:
        return np.column_stack([d.points(table[n].to_numpy()) for n, d in self.domains.items()])

    def holds(self, table: pd.DataFrame) -> np.ndarray:
        """Return a mask of the rows that are within the user's bounds."""
        own = self.points(table)[:, [name in self.stated for name in self.domains]]
        return np.all((own >= 0) & (own <= 1), axis=1)


def domains(fit: Fit, bounds: Any) -> dict[str, Domain]:
    """Parse the bounds by column. A tuple of two numbers or dates is a range, and a list a set."""
    if not isinstance(bounds, Mapping | None):
        raise InputError(
            "bounds must map columns to a range, a list of values or one value, as in "
            '{"dose": (0, 5), "site": ["north", "south"]}.'
        )
    found = {}
    for column, given in (bounds or {}).items():
        axis = Axis.of(fit, column)
        values = axis.checked(list(given) if np.ndim(given) else [given], MARGIN).to_numpy()
        is_range = isinstance(given, tuple) and axis.kind != "category"
        if is_range and (len(values) != 2 or pd.isna(values).any() or values[0] > values[1]):
            raise InputError(
                f"The range of {quote(axis.name)} must be (lowest, highest), not {given!r}. For a "
                "choice among values, give a list."
            )
        found[axis.name] = Domain(axis, values if is_range else pd.unique(values), is_range)
    return found
