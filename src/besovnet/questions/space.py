"""The settings at which a run can be made, as points of a unit cube with an axis a column."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from besovnet.errors import InputError
from besovnet.fit import Fit
from besovnet.questions.axes import Axis
from besovnet.questions.domains import Domain, domains
from besovnet.questions.relations import Relation
from besovnet.tables.wording import quote

_PROJECTIONS = 200  # These reach a corner of a recipe of twenty ingredients.
_ROUNDING = 1e-4  # Rounded settings may miss a relation by this share of a column's range.


class Space(NamedTuple):
    domains: dict[str, Domain]
    stated: tuple[str, ...]  # the columns that the user has bounded
    relations: list[Relation]

    @classmethod
    def of(cls, fit: Fit, bounds: Any, relations: list[Relation]) -> Space:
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
            allowed = relation.slack + _ROUNDING * np.abs(domain.values).max()
            table = table[np.abs(table[relation.column] - wanted) <= allowed]
        return table

    def points(self, table: pd.DataFrame) -> np.ndarray:
        return np.column_stack([d.points(table[n].to_numpy()) for n, d in self.domains.items()])

    def holds(self, table: pd.DataFrame) -> np.ndarray:
        """A mask of the rows that are within the user's bounds."""
        own = self.points(table)[:, [name in self.stated for name in self.domains]]
        return np.all((own >= 0) & (own <= 1), axis=1)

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
