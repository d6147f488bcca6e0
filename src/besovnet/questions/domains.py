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

_DIGITS = 6  # of a range, that a setting is rounded to


@dataclass(frozen=True, eq=False)
class Domain:
    axis: Axis
    values: np.ndarray  # the two ends of a range, or all that are allowed
    is_range: bool

    def quantiles(self, levels: np.ndarray) -> np.ndarray:
        """Of the uniform law on it."""
        if not self.is_range:
            return self.values[(levels * len(self.values)).astype(int)]
        low, high = self.axis.to_numbers(self.values)
        return self.axis.from_numbers(low + levels * (high - low))

    def settings(self, places: np.ndarray) -> np.ndarray:
        """Values that a run can be made at, for places from 0 to 1."""
        places = np.clip(places, 0, 1 - 1e-12)
        if not self.is_range:
            values = self.quantiles(places)
            return (
                values.astype(np.int64) if self._is_whole and self.axis.kind == "number" else values
            )
        (low, high), step = self.axis.to_numbers(self.values), self.axis.unit
        if self._is_whole:
            whole = low + step * np.floor(places * ((high - low) / step + 1))
            return (
                self.axis.from_numbers(whole)
                if self.axis.kind == "date"
                else whole.astype(np.int64)
            )
        decimals = _DIGITS - 1 - math.floor(math.log10(high - low or 1.0))
        return self.axis.from_numbers((low + places * (high - low)).round(decimals).clip(low, high))

    def places(self, values: np.ndarray) -> np.ndarray:
        """The reverse. A missing value, or one that is not in a list, is at -1."""
        if not self.is_range:
            found = pd.Index(self.values).get_indexer(pd.Index(values))
            return np.where(found < 0, -1, (found + 0.5) / len(self.values))
        (low, high), step = self.axis.to_numbers(self.values), self.axis.unit * self._is_whole
        offsets = self.axis.to_numbers(values) - low + step / 2
        return np.nan_to_num(offsets / (high - low + step or 1e-300), nan=-1)

    @cached_property
    def _is_whole(self) -> bool:
        """Whether the bounds and the training values are all whole numbers, or whole days."""
        if self.axis.kind == "category":
            return False
        units = (
            self.axis.to_numbers(np.append(self.values, self.axis.observed(5000))) / self.axis.unit
        )
        return bool(np.all((units == units.round()) & (np.abs(units) < 1e15)))


class Space(NamedTuple):
    """All the settings that are allowed. A setting's place has a number from 0 to 1 a column."""

    domains: dict[str, Domain]
    stated: tuple[str, ...]  # the columns that the user has bounded

    @classmethod
    def of(cls, fit: Fit, bounds: Any) -> Space:
        """By default a column keeps to its training range, or its levels."""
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
    def freedom(self) -> int:
        """How many columns vary, or 1."""
        return max(1, sum(len(set(each.values)) > 1 for each in self.domains.values()))

    def table(self, places: np.ndarray) -> pd.DataFrame:
        pairs = zip(self.domains.items(), places.T, strict=True)
        return pd.DataFrame({name: each.settings(own) for (name, each), own in pairs})

    def places(self, table: pd.DataFrame) -> np.ndarray:
        return np.column_stack([d.places(table[n].to_numpy()) for n, d in self.domains.items()])

    def holds(self, table: pd.DataFrame) -> np.ndarray:
        """A mask of the rows within the user's bounds."""
        own = self.places(table)[:, [name in self.stated for name in self.domains]]
        return np.all((own >= 0) & (own <= 1), axis=1)


def domains(fit: Fit, bounds: Any) -> dict[str, Domain]:
    """By the column's name. A tuple of two numbers or dates is a range, and a list is a list."""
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
