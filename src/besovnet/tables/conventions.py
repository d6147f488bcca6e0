"""Records of how a table is written: its form, its columns' types, and the style of its values."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from besovnet.tables.dates import Zone
from besovnet.tables.numbers import read_numbers
from besovnet.tables.values import label

Kind = Literal["number", "date", "category"]

MISSING: tuple[str, ...] = ("", "na", "n/a", "n.a.", "n.a", "nan", "-nan", "<na>", "nat", "null")
MISSING += ("(null)", "\\n", "missing", "(blank)", "?", ".", "..", "...", "--", "---", "–", "—")
MISSING += ("#n/a", "#na", "#nv", "#null!", "#div/0!", "#value!", "#ref!", "#num!", "#name?")
# These could be real levels of a category, so they count as missing only among numbers and dates.
NO_VALUE = ("none", "nil", "unknown", "-", "n.d.", "nd", "not available", "not applicable")


class Form(NamedTuple):
    """How a text file is written, so that more rows can be written in the same way."""

    delimiter: str = ""  # A file that is not text, or that has one column, has none.
    encoding: str = "utf-8"
    line_end: str = "\n"
    titles: Sequence[str] = ()  # the cells of the header, empty ones included


@dataclass(frozen=True)
class ColumnType:
    """The type in which a user gave a column, so that new values can be given back in it."""

    kind: Kind
    # This is the name of a pandas dtype, or of that of a category's levels. It is empty for text,
    # and in model files before format 4. The values must then show the type.
    dtype: str = ""
    levels: tuple[str | None, ...] = ()  # all those of a pandas category
    ordered: bool = False
    constant: str | None = None  # the column's value, if it has only one

    @classmethod
    def of(cls, given: pd.Series, read: pd.Series, kind: Kind, from_file: bool) -> Self:
        constant = label(read.iloc[0]) if (read == read.iloc[0]).all() else None
        dtype: Any = given.dtype
        if isinstance(dtype, pd.CategoricalDtype):
            levels = tuple(map(label, dtype.categories))
            return cls(kind, str(dtype.categories.dtype), levels, bool(dtype.ordered), constant)
        # Replace a nullable, sparse, Arrow or zoned type by its plain one. `Style` keeps the zone.
        for plain in ("numpy_dtype", "subtype", "base"):
            dtype = getattr(dtype, plain, dtype) if dtype.kind != "O" else dtype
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
        keeps_spellings = numbers.map(label).tolist() == labels.tolist()
        return numbers.astype(self.dtype or numbers.dtype) if keeps_spellings else labels


@dataclass(frozen=True)
class Style:
    """The conventions in which a table writes its values. A field that is None is inferred."""

    decimal: str | None = None
    date_order: str | None = None
    missing: tuple[str, ...] = ()  # further spellings of "missing"
    marks: tuple[str, ...] = ()  # text to strip from either end of a number, such as "kg"
    zones: dict[str, Zone] = field(default_factory=dict)  # the time zone of each date column
    last_year: int | None = None  # the latest year that a two-digit year can mean
    types: dict[str, ColumnType] = field(default_factory=dict)  # how each column was given

    def with_defaults(self, other: "Style") -> "Style":
        """This style, with its unset fields taken from `other`."""
        decimal, order = self.decimal or other.decimal, self.date_order or other.date_order
        missing = tuple(dict.fromkeys(self.missing + other.missing))
        marks = tuple(dict.fromkeys(self.marks + other.marks))
        return Style(decimal, order, missing, marks, last_year=self.last_year or other.last_year)

    @cached_property
    def missing_codes(self) -> np.ndarray:
        """The spellings of "missing" as numbers, such as -999. Those that are words give NaN.

        A file may store 99.9 in single precision, so that value, 99.900002, is a code too.
        """
        words = pa.array([word.strip() for word in self.missing], pa.large_string())
        codes = read_numbers(words).under(self.decimal)
        single = codes.clip(-3e38, 3e38).astype(np.float32)
        return np.append(codes, single[single.astype(str).astype(float) == codes])


class Trained(NamedTuple):
    """How a column was read in training, so that new rows are read in the same way."""

    kind: Kind
    labels: frozenset[str | None] = frozenset()
    zone: Zone = Zone()


class Codebook(NamedTuple):
    """The value labels of one column in a Stata, SPSS or SAS file."""

    labels: dict[float | str, str]
    ordered: bool

    def read(self, codes: pd.Series, kind: Kind | None, stated: Style) -> pd.Series:
        """The labels or the codes, as `kind` asks. By default, labels if every code has one."""
        missing = {word.strip().lower() for word in stated.missing}
        absent = [code for code, text in self.labels.items() if text.lower() in missing]
        absent += ["", *stated.missing, *stated.missing_codes]
        codes = codes.mask(codes.isin(absent))
        names = {code: label(code) for code in codes.dropna().unique()} | self.labels
        if kind != "category" and (kind or len(names) > len(self.labels)):
            return codes
        levels = dict.fromkeys(names[code] for code in sorted(names) if code not in absent)
        return codes.map(names).astype(pd.CategoricalDtype(list(levels), self.ordered))


def sole(choices: Iterable[str | None]) -> str | None:
    """The one choice other than None, or None if there are several."""
    distinct = set(choices) - {None}
    return distinct.pop() if len(distinct) == 1 else None
