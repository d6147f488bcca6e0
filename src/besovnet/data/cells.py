"""Deciding whether a column holds numbers, dates or categories, and reading it as such.

Files and data frames both come through here, so a cell means the same in either.
"""

from __future__ import annotations

import datetime
from collections.abc import Iterable
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from numbers import Real
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api import types

from besovnet.data import dates
from besovnet.data.numbers import Readings, matches, read_numbers
from besovnet.data.wording import count, from_file, holds, place, quote
from besovnet.errors import InputError

Kind = Literal["number", "date", "category"]

_MISSING = (
    *("", "na", "n/a", "n.a.", "n.a", "nan", "-nan", "<na>", "nat", "null", "(null)", "\\n"),
    *("missing", "(blank)", "?", ".", "..", "...", "--", "---", "–", "—", "#n/a", "#na", "#nv"),
    *("#null!", "#div/0!", "#value!", "#ref!", "#num!", "#name?"),
)
# Among categories these may well be meant, so they are missing only among numbers and dates.
_NO_VALUE = ("none", "nil", "unknown", "-", "n.d.", "nd", "not available", "not applicable")


@dataclass(frozen=True)
class Style:
    """How a table writes its values. What is None is worked out from the cells."""

    decimal: str | None = None
    date_order: str | None = None
    missing: tuple[str, ...] = ()  # further spellings of "missing"

    def over(self, other: Style) -> Style:
        """This style, with `other` filling in what it leaves open."""
        return Style(
            self.decimal or other.decimal,
            self.date_order or other.date_order,
            tuple(dict.fromkeys(self.missing + other.missing)),
        )


class Assumption(NamedTuple):
    """A cell that could be read two ways, and was read in the style that was likely."""

    setting: str  # the field of Style that settled it
    reading: str


class Cells:
    """One column. `stated` is the style that the user gave, and binds every cell.

    Where `point_is_usual`, 1.234 needs no further proof to be a little more than one.
    """

    def __init__(
        self, values: pd.Series, stated: Style | None = None, point_is_usual: bool = True
    ) -> None:
        self.point_is_usual = point_is_usual
        self.assumed: Assumption | None = None
        self.values = _native(values)
        self.stated = stated or Style()
        self.notices: list[str] = []

    def kind(self) -> Kind:
        """What the column holds. A few words among numbers leave it numeric, to be refused."""
        if self._typed:
            return self._typed
        if isinstance(self.values.dtype, pd.CategoricalDtype):
            return "category"
        if not self._present.any():
            return "category" if self._text.null_count < len(self._text) else "number"
        if self._dominate(self._readings.numeric | ~np.isnan(self._clock)):
            padded = matches(self._text, r"^0\d+$")
            if not padded.any() or matches(self._text, r"\d[.,]\d").any():
                return "number"
            remedy = "--numeric" if from_file(self.values) else "a numeric dtype"
            self.notices.append(
                f"Column {quote(self.values.name)} is read as categories, because of leading "
                f"zeros as in {quote(self.values.iloc[padded.argmax()])}. If it holds "
                f"quantities, use {remedy}."
            )
        elif self._dominate(dates.look_like_dates(self._text)):
            return "date"
        return "category"

    def read(self, kind: Kind, likely: Style | None = None) -> pd.Series:
        """The column as `kind`. `likely` settles what the column's own cells leave ambiguous."""
        likely = likely or Style()
        values: np.ndarray | pd.Series
        if kind == "number":
            values = self._numbers(likely)
        elif kind == "date":
            values = self._dates(likely)
        else:
            values = self._labels()
            return pd.Series(values, self.values.index, name=self.values.name, dtype=object)
        return pd.Series(values, self.values.index, name=self.values.name)

    def evidence(self, kind: Kind) -> Style:
        """The decimal mark or the order of dates that this column proves, if it proves one."""
        if self._typed or kind == "category":
            return Style()
        if kind == "number":
            marks = [mark for mark in ".," if self._readings.only(mark).any()]
            return Style(decimal=marks[0] if len(marks) == 1 else None)
        orders = self._possible_orders()
        return Style(date_order=orders[0] if len(orders) == 1 else None)

    def present(self) -> np.ndarray:
        """Which cells hold a value, in a column of numbers or dates."""
        if self._typed == "number":
            return ~np.isnan(self._numbers(Style()))
        return self._present

    def has_numbers(self) -> bool:
        return bool(self._readings.numeric.any())

    def _numbers(self, likely: Style) -> np.ndarray:
        if self._typed == "number":
            numbers = self.values.to_numpy(np.float64, na_value=np.nan)
            if self.stated.missing:
                codes = read_numbers(pa.array(self.stated.missing, pa.large_string()))
                numbers = np.where(np.isin(numbers, codes.point), np.nan, numbers)
        elif self._present.any() and not np.isnan(self._clock[self._present]).any():
            numbers = self._clock
        else:
            self._refuse_strays(self._readings.numeric, "a number")
            self._refuse_mixed_units()
            numbers = self._readings.under(self._decimal_mark(likely))
        if np.isinf(numbers).any():
            raise InputError(
                f"{holds(self.values, int(np.isinf(numbers).argmax()))}, which is not finite. "
                "Correct it, or leave the cell empty."
            )
        return numbers

    def _decimal_mark(self, likely: Style) -> str:
        readings, mark = self._readings, self.stated.decimal
        points, commas = readings.only("."), readings.only(",")
        if mark:
            wrong = commas if mark == "." else points
            if wrong.any():
                raise InputError(
                    f"{holds(self.values, int(wrong.argmax()))}, which is not a number with "
                    f"--decimal '{mark}'. Correct the cell or the option."
                )
            return mark
        if points.any() and commas.any():
            other = int(points.argmax())
            raise InputError(
                f"{holds(self.values, int(commas.argmax()))} but {quote(self.values.iloc[other])} "
                f"in {place(self.values, other)}. Use one decimal mark throughout the column."
            )
        if points.any() or commas.any():
            return "." if points.any() else ","
        if not readings.ambiguous.any():
            return "."
        first = int(readings.ambiguous.argmax())
        remedy = "Say which with --decimal point or --decimal comma."
        if likely.decimal:
            value = readings.under(likely.decimal)[first]
            reading = f"{holds(self.values, first)}, which is read as {value:g}"
            if likely.decimal == "," or not matches(self._text, r"\.").any():
                self.assumed = Assumption("decimal", reading)
            return likely.decimal
        # Whoever keeps the last zero of a decimal 1,120 would not write 963 without decimals.
        grouped = matches(self._text, r"^-?[1-9]\d\d$").any()
        grouped &= matches(self._text, r"\d[.,]\d\d0$").any()
        has_comma = matches(self._text, ",").any()
        if grouped and (has_comma or not self.point_is_usual):
            return "." if has_comma else ","
        if self.point_is_usual and not has_comma and not grouped:
            return "."
        raise InputError(
            f"{holds(self.values, first)}, which is {readings.point[first]:g} with a decimal "
            f"point and {readings.comma[first]:g} with a decimal comma. "
            + (remedy if from_file(self.values) else "Convert the column to numbers first.")
        )

    def _dates(self, likely: Style) -> np.ndarray:
        if self._typed == "date":
            return dates.as_utc(self.values)
        times = self._times
        orders = [self.stated.date_order] if self.stated.date_order else self._possible_orders()
        orders = orders or [min(times, key=lambda order: np.isnat(times[order]).sum())]
        chosen = likely.date_order if likely.date_order in orders else orders[0]
        self._refuse_strays(~np.isnat(times[chosen]), "a date")
        for order in orders:
            differ = self._present & (times[order] != times[chosen])
            if not differ.any():
                continue
            at = int(differ.argmax())
            day, other = (times[o][at].astype("datetime64[D]") for o in (chosen, order))
            if chosen == likely.date_order:
                reading = f"{holds(self.values, at)}, which is read as {day}"
                self.assumed = Assumption("date_order", reading)
                break
            remedy = f"Say which with {' or '.join(f'--date-order {o}' for o in orders)}."
            raise InputError(
                f"{holds(self.values, at)}, which is {day} or {other}. "
                + (remedy if from_file(self.values) else "Convert it with pandas.to_datetime.")
            )
        return times[chosen]

    def _possible_orders(self) -> list[str]:
        valid = [o for o, times in self._times.items() if not np.isnat(times[self._present]).any()]
        return [order for order in valid if order in dates.usual_orders(self._text)] or valid

    def _labels(self) -> np.ndarray:
        text = self._text
        if not matches(text, r"^\+$").any():
            text = pc.if_else(matches(text, "^-$"), None, text)
        coded = text.dictionary_encode()
        labels = np.array([*coded.dictionary.to_pylist(), None], dtype=object)
        return labels[coded.indices.fill_null(len(labels) - 1).to_numpy()]

    def _dominate(self, readable: np.ndarray) -> bool:
        """Whether the other cells look like slips among `readable` ones, and not like labels."""
        strays = self._present & ~readable
        if not strays.any() or not readable.any():
            return bool(readable.any())
        words = len(self._text.filter(strays).unique())
        share = strays.sum() / self._present.sum()
        values = len(self._text.filter(readable).unique())
        if share <= 0.1 or (share <= 0.5 and words <= 10) or (words <= 3 and values > 10):
            return True
        if share <= 0.9:
            self.notices.append(
                f"Column {quote(self.values.name)} is read as categories: it mixes values with "
                f"text, such as {quote(self.values.iloc[strays.argmax()])} in "
                f"{place(self.values, int(strays.argmax()))}."
            )
        return False

    def _refuse_strays(self, readable: np.ndarray, expected: str) -> None:
        strays = self._present & ~readable
        if not strays.any():
            return
        first, others = int(strays.argmax()), int(strays.sum()) - 1
        also = f" (nor {'is' if others == 1 else 'are'} {count(others, 'other cell')})"
        if from_file(self.values):
            remedy = f"pass --missing {quote(self._text[first].as_py())} if it means 'no value'"
            categories = f"fit with --categorical {quote(self.values.name)}"
        else:
            remedy, categories = "set it to NaN", "fit with the dtype 'category'"
        raise StrayCell(
            f"{holds(self.values, first)}, which is not {expected}{also if others else ''}. "
            f"Correct it, or {remedy}.",
            f"If the column holds categories, {categories}.",
            str(self.values.name),
        )

    def _refuse_mixed_units(self) -> None:
        signs = pc.struct_field(pc.extract_regex(self._text, r"(?P<sign>[\p{Sc}%])"), "sign")
        found = signs.drop_null().unique().to_pylist()
        if len(found) < 2 and "%" not in found:
            return
        first = pc.fill_null(pc.equal(signs, found[0]), False).to_numpy(zero_copy_only=False)
        others = self._present & ~first & (self._readings.point != 0)
        if len(found) > 1 and "%" not in found:
            others &= signs.is_valid().to_numpy(zero_copy_only=False)
        if others.any():
            other = int(others.argmax())
            raise InputError(
                f"{holds(self.values, int(first.argmax()))} but {quote(self.values.iloc[other])} "
                f"in {place(self.values, other)}. Use one unit throughout the column."
            )

    @cached_property
    def _typed(self) -> Kind | None:
        dtype = self.values.dtype
        if types.is_datetime64_any_dtype(dtype):
            return "date"
        return "number" if types.is_numeric_dtype(dtype) else None

    @cached_property
    def _text(self) -> pa.Array:
        """The cells as tidy text, null where they are missing."""
        text = _tidy(as_text(self.values))
        spellings = [*_MISSING, *(word.strip().lower() for word in self.stated.missing)]
        return pc.if_else(_among(text, spellings), None, text)

    @cached_property
    def _present(self) -> np.ndarray:
        valid = self._text.is_valid().to_numpy(zero_copy_only=False)
        return valid & ~_among(self._text, _NO_VALUE)

    @cached_property
    def _readings(self) -> Readings:
        readings = read_numbers(pc.if_else(self._present, self._text, None))
        if self.values.dtype != object:
            return readings
        # A number that was stored as a number has no decimal mark to be in doubt about.
        stored = np.array([_is_number(cell) for cell in self.values], bool) & self._present
        return replace(readings, comma=np.where(stored, readings.point, readings.comma))

    @cached_property
    def _clock(self) -> np.ndarray:
        return dates.read_clock(self._text)

    @cached_property
    def _times(self) -> dict[str, np.ndarray]:
        return dates.read_dates(self._text)


class StrayCell(InputError):
    """A cell that is not of its column's kind. `message` leaves out the advice on categories."""

    def __init__(self, message: str, advice: str = "", column: str = "") -> None:
        super().__init__(f"{message} {advice}".strip())
        self.message, self.column = message, column


def label(cell: object) -> str | None:
    """Any cell as text, such that 1 and 1.0 are the same category."""
    if isinstance(cell, str):
        return cell.encode("utf-8", "replace").decode()
    if isinstance(cell, bytes):
        return cell.decode("utf-8", "replace")
    if types.is_scalar(cell) and pd.isna(cell):
        return None
    if isinstance(cell, float | np.floating):
        return repr(float(cell)).removesuffix(".0")
    if isinstance(cell, datetime.datetime):
        return str(cell).removesuffix(" 00:00:00")
    return str(cell)


def _native(values: pd.Series) -> pd.Series:
    """`values` in a numeric or date dtype, if its cells are all numbers or all dates."""
    if isinstance(values.dtype, pd.ArrowDtype) and values.dtype.kind not in "iu":
        values = pa.array(values).to_pandas().set_axis(values.index).rename(values.name)
    if types.is_complex_dtype(values.dtype):
        raise InputError(f"Column {quote(values.name)} is complex. Split it into two real ones.")
    if isinstance(values.dtype, pd.PeriodDtype):
        return values.dt.to_timestamp()
    if types.is_bool_dtype(values.dtype):
        return values.astype(object)
    if values.dtype == object:
        inferred = types.infer_dtype(values, skipna=True)
        if inferred == "integer":
            return pd.to_numeric(values, dtype_backend="numpy_nullable")
        if inferred in ("floating", "mixed-integer-float", "decimal"):
            return values.where(values.notna(), np.nan).astype(np.float64)
        if inferred in ("date", "datetime", "datetime64"):
            return pd.to_datetime(values, utc=True)
        if inferred == "timedelta":
            values = pd.to_timedelta(values)
        elif inferred.startswith("mixed") or inferred == "unknown-array":
            nested = values.map(types.is_list_like).to_numpy(bool)
            if nested.any():
                raise InputError(
                    f"{holds(values, int(nested.argmax()))}, which is not a single value. "
                    "Spread the column over several, or leave it out."
                )
    if types.is_timedelta64_dtype(values.dtype):
        return values.dt.total_seconds() / 3600
    return values


def as_text(values: pd.Series) -> pa.Array:
    """The `label` of each cell."""
    if isinstance(values.dtype, pd.StringDtype):
        text = pa.array(values).cast(pa.large_string())
        return text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text
    if values.dtype == object and types.infer_dtype(values, skipna=True) != "string":
        return pa.array([label(cell) for cell in values], pa.large_string())
    if values.dtype.kind in "iu":
        values = values.astype(object)
    codes, distinct = pd.factorize(values)
    labels = pa.array([label(cell) for cell in distinct], pa.large_string())
    return labels.take(pa.array(codes, mask=codes < 0))


def _tidy(text: pa.Array) -> pa.Array:
    if not matches(text, r"[^!-~]|^'").any():
        return text
    text = pc.replace_substring_regex(text, r"^'(\s*[-=+@])", r"\1")  # a defused formula
    text = pc.replace_substring_regex(text, r"[\x{feff}\x{200b}\x{200e}\x{200f}]", "")
    text = pc.replace_substring_regex(text, r"[\s\p{Z}]+", " ")
    return pc.utf8_normalize(pc.utf8_trim_whitespace(text), "NFC")


def _among(text: pa.Array, words: Iterable[str]) -> np.ndarray:
    found = pc.is_in(pc.utf8_lower(text), pa.array(words, text.type))
    return found.to_numpy(zero_copy_only=False)


def _is_number(cell: object) -> bool:
    return isinstance(cell, Real | Decimal) and not isinstance(cell, bool)
