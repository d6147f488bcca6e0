"""The type in which a user gave a column, so that new values can be given back in it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from besovnet.tables.dates import Zone
from besovnet.tables.values import label

Kind = Literal["number", "date", "category"]


@dataclass(frozen=True)
class ColumnType:
    kind: Kind
    # This is the name of a pandas dtype, or of that of a category's levels. It is empty for text,
    # and in model files before format 4. The values must then show the type.
    dtype: str = ""
    levels: tuple[str | None, ...] = ()  # all those of a pandas category
    ordered: bool = False
    constant: str | None = None  # the column's value, if it has only one

    @classmethod
    def of(cls, given: pd.Series, read: pd.Series, kind: Kind, from_file: bool) -> ColumnType:
        constant = label(read.iloc[0]) if (read == read.iloc[0]).all() else None
        dtype: Any = given.dtype
        if isinstance(dtype, pd.CategoricalDtype):
            levels = tuple(map(label, dtype.categories))
            return cls(kind, str(dtype.categories.dtype), levels, bool(dtype.ordered), constant)
        # Nullable, sparse and Arrow types have plain twins. The table's style has any time zone.
        for twin in ("numpy_dtype", "subtype", "base"):
            dtype = getattr(dtype, twin, dtype) if dtype.kind != "O" else dtype
        if isinstance(dtype, pd.PeriodDtype) or dtype.kind in ("fMm" if from_file else "biufMm"):
            return cls(kind, str(dtype), constant=constant)
        # Text such as 1.0 is a fraction that happens to be whole.
        has_point = kind == "number" and given.head(20).astype(str).str.contains(r"[.,]00?$").any()
        return cls(kind, "float64" if has_point else "", constant=constant)

    @property
    def is_integer(self) -> bool:
        return self.dtype.startswith(("int", "uint"))

    def only_value(self) -> Any:
        """The constant, as a fit would read it."""
        read: dict[str, Any] = {"number": float, "date": pd.Timestamp, "category": str}
        return pd.NA if self.constant is None else read[self.kind](self.constant)

    def restored(self, values: pd.Series, zone: Zone) -> pd.Series:
        """Convert numbers, local times or labels, as a fit reads them, back to this type."""
        if self.kind == "category":
            if not self.levels:
                return self._from_labels(values)
            levels = pd.Series(self.levels)
            codes = pd.Index(levels).get_indexer(pd.Index(values))
            named = pd.Index(self._from_labels(levels))
            return pd.Series(pd.Categorical.from_codes(codes, named, self.ordered), values.index)
        if self.dtype.startswith("timedelta"):
            return pd.to_timedelta(values, "h").dt.round("us").astype(self.dtype)
        if self.kind == "date":
            return zone.attached(values.astype(self.dtype or values.dtype))
        converted = values.astype(self.dtype or np.int64)
        # The bounds may have asked for fractions, or for more than the type holds.
        return converted if "float" in self.dtype or converted.eq(values).all() else values

    def _from_labels(self, labels: pd.Series) -> pd.Series:
        if self.dtype in ("object", "str", "string"):
            return labels
        if labels.isin(["True", "False"]).all():
            return (labels == "True").astype(self.dtype or bool)
        numbers = pd.to_numeric(labels, errors="coerce")
        if numbers.map(label).tolist() == labels.tolist():
            return numbers.astype(self.dtype or numbers.dtype)
        return labels
