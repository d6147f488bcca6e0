"""The values that a user lets a column take: a range, a list, or one fixed value."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from besovnet.errors import InputError
from besovnet.fit import Fit
from besovnet.questions.axes import Axis
from besovnet.tables.wording import quote


class Domain(NamedTuple):
    axis: Axis
    values: np.ndarray  # the two ends of a range, or all that are allowed
    is_range: bool

    def quantiles(self, levels: np.ndarray) -> np.ndarray:
        """Of the uniform law on it."""
        if not self.is_range:
            return self.values[(levels * len(self.values)).astype(int)]
        low, high = self.axis.to_numbers(self.values)
        return self.axis.from_numbers(low + levels * (high - low))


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
        values = axis.checked(list(given) if np.ndim(given) else [given]).to_numpy()
        is_range = isinstance(given, tuple) and axis.kind != "category"
        if is_range and (len(values) != 2 or pd.isna(values).any() or values[0] > values[1]):
            raise InputError(
                f"The range of {quote(axis.name)} must be (lowest, highest), not {given!r}. For a "
                "choice among values, give a list."
            )
        found[axis.name] = Domain(axis, values, is_range)
    return found
