"""Records of how a table is written: its form, the style of its values, and its value labels."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from besovnet.tables import dates
from besovnet.tables.column_types import ColumnType
from besovnet.tables.column_types import Kind as Kind
from besovnet.tables.numbers import read_numbers
from besovnet.tables.values import label

MISSING = (
    *("", "na", "n/a", "n.a.", "n.a", "nan", "-nan", "<na>", "nat", "null", "(null)", "\\n"),
    *("missing", "(blank)", "?", ".", "..", "...", "--", "---", "–", "—", "#n/a", "#na", "#nv"),
    *("#null!", "#div/0!", "#value!", "#ref!", "#num!", "#name?"),
)
# These could be real levels of a category, so they count as missing only among numbers and dates.
NO_VALUE = ("none", "nil", "unknown", "-", "n.d.", "nd", "not available", "not applicable")


class Form(NamedTuple):
    """How a text file is written, so that more rows can be written in the same way."""

    delimiter: str = ""  # A file that is not text, or that has one column, has none.
    encoding: str = "utf-8"
    line_end: str = "\n"
    titles: Sequence[str] = ()  # the cells of the header, empty ones included


@dataclass(frozen=True)
class Style:
    """The conventions in which a table writes its values. A field that is None is inferred."""

    decimal: str | None = None
    date_order: str | None = None
    missing: tuple[str, ...] = ()  # further spellings of "missing"
    marks: tuple[str, ...] = ()  # text to strip from either end of a number, such as "kg"
    zones: dict[str, dates.Zone] = field(default_factory=dict)  # the time zone of each date column
    last_year: int | None = None  # the latest year that a two-digit year can mean
    types: dict[str, ColumnType] = field(default_factory=dict)  # how each column was given

    def with_defaults(self, other: "Style") -> "Style":
        """This style, with its unset fields taken from `other`."""
        return Style(
            self.decimal or other.decimal,
            self.date_order or other.date_order,
            tuple(dict.fromkeys(self.missing + other.missing)),
            tuple(dict.fromkeys(self.marks + other.marks)),
            last_year=self.last_year or other.last_year,
        )

    @cached_property
    def missing_codes(self) -> np.ndarray:
        """The spellings of "missing" as numbers, such as -999. Those that are words give NaN.

        A file may store 99.9 in single precision, so that value, 99.900002, is a code too.
        """
        words = pa.array([word.strip() for word in self.missing], pa.large_string())
        codes = read_numbers(words).under_either(self.decimal)
        single = codes.clip(-3e38, 3e38).astype(np.float32)
        return np.append(codes, single[single.astype(str).astype(float) == codes])


class Trained(NamedTuple):
    """How a column was read in training, so that new rows are read in the same way."""

    kind: Kind
    labels: frozenset[str | None] = frozenset()
    zone: dates.Zone = dates.Zone()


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
