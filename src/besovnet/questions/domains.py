"""The values that a user lets each column take, and the settings at which a run can be made."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from besovnet.encoding.inputs import MARGIN
from besovnet.errors import InputError
from besovnet.fit import Fit
from besovnet.questions.axes import Axis
from besovnet.questions.relations import Relation
from besovnet.tables.wording import quote

_DIGITS = 6  # A setting is rounded to this many significant digits of its range's width.
_PROJECTIONS = 200  # These reach a corner of a recipe of twenty ingredients.
_ROUNDING = 1e-4  # Rounded settings may miss a relation by this share of a column's largest value.


@dataclass(frozen=True, eq=False)
class Domain:
    """A range, a list of values, or one fixed value."""

    axis: Axis
    values: np.ndarray  # the two ends of a range, or else all the allowed values
    is_range: bool
    is_whole: bool  # whether it holds only whole numbers, or whole days

    @classmethod
    def stated(cls, axis: Axis, given: Any) -> Self:
        """A tuple of two numbers or dates is a range, and a list is a set."""
        listed = list(given) if np.ndim(given) else [given]
        values = axis.typed(axis.checked(listed, MARGIN))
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
    def usual(cls, axis: Axis) -> Self:
        """The column's training range, or its levels."""
        values = axis.observed(len(axis.training) if axis.kind == "category" else 2)
        is_range = axis.kind != "category" and len(values) > 1
        are_integers = axis.type.is_integer or not axis.type.dtype
        return cls(axis, values, is_range, _is_whole(axis, values, are_integers))

    def holds(self, values: pd.Series) -> pd.Series:
        return values.between(*self.values) if self.is_range else values.isin(self.values)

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


class Space(NamedTuple):
    """The settings of a run, as points of a unit cube with an axis for each column."""

    domains: dict[str, Domain]
    stated: tuple[str, ...]  # the columns that the user has bounded
    relations: list[Relation]

    @classmethod
    def of(cls, fit: Fit, bounds: Any, relations: list[Relation]) -> Self:
        stated, found = domains(fit, bounds), {}
        for name in fit.encoder.columns:
            found[name] = stated.get(name) or Domain.usual(Axis.of(fit, name))
            if pd.isna(found[name].values).any() or not len(found[name].values):
                raise InputError(f"A run needs a value of {quote(name)}. Give it in the bounds.")
        return cls(found, tuple(stated), relations)

    @property
    def dimension(self) -> int:
        """The number of columns that can vary freely, but at least 1."""
        varying = sum(len(set(each.values)) > 1 for each in self.domains.values())
        return max(1, varying - len(self.relations))

    def table(self, points: np.ndarray) -> pd.DataFrame:
        """The settings at these points, or near them. Any that break a relation are left out."""
        pairs = zip(self.domains.items(), points.T, strict=True)
        table = pd.DataFrame({name: each.settings(own) for (name, each), own in pairs})
        if self.relations:
            table = table.assign(**self._projected(table))
        for relation in self.relations:
            wanted, domain = relation.values(table), self.domains[relation.column]
            table = table.assign(**{relation.column: domain.nearest(wanted)})
            allowed = relation.slack + _ROUNDING * np.abs(domain.axis.observed(2)).max()
            table = table[np.abs(table[relation.column] - wanted) <= allowed]
        return table

    def points(self, table: pd.DataFrame) -> np.ndarray:
        return np.column_stack([d.points(table[n].to_numpy()) for n, d in self.domains.items()])

    def holds(self, table: pd.DataFrame) -> np.ndarray:
        """A mask of the rows that are within the user's bounds."""
        masks = [self.domains[name].holds(table[name]) for name in self.stated]
        return np.all([np.ones(len(table), bool), *masks], axis=0)

    def _projected(self, table: pd.DataFrame) -> dict[str, np.ndarray]:
        """Move the related columns in turn onto their relations, and back within their bounds."""
        rows = [{each.column: 1.0, **-each.slopes} for each in self.relations]
        sums, totals = pd.DataFrame(rows).fillna(0), [each.constant for each in self.relations]
        own = [self.domains[name] for name in sums.columns]
        low, high = np.transpose([(each.values.min(), each.values.max()) for each in own])
        # Each step is the shortest that meets the relations, in shares of the columns' ranges.
        weights = sums.to_numpy()
        steps = np.linalg.pinv(weights * (high - low)).T * (high - low)
        values = table[sums.columns].to_numpy(float)
        for _ in range(_PROJECTIONS):
            values = np.clip(values + (totals - values @ weights.T) @ steps, low, high)
        return {each.axis.name: each.nearest(values[:, j]) for j, each in enumerate(own)}
