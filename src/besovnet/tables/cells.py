"""Deciding whether a column holds numbers, dates or categories, and reading it as such.

Files and data frames both come through here, so a cell means the same in either.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api import types

from besovnet.errors import InputError
from besovnet.tables import dates
from besovnet.tables.numbers import Readings, matches, read_numbers
from besovnet.tables.values import among, as_text, is_number, native, tidy
from besovnet.tables.wording import count, from_file, holds, place, quote

Kind = Literal["number", "date", "category"]

_MISSING = (
    *("", "na", "n/a", "n.a.", "n.a", "nan", "-nan", "<na>", "nat", "null", "(null)", "\\n"),
    *("missing", "(blank)", "?", ".", "..", "...", "--", "---", "–", "—", "#n/a", "#na", "#nv"),
    *("#null!", "#div/0!", "#value!", "#ref!", "#num!", "#name?"),
)
# Among categories these may well be meant, so they are missing only among numbers and dates.
_NO_VALUE = ("none", "nil", "unknown", "-", "n.d.", "nd", "not available", "not applicable")
_WITH_UNIT = r"^[-+]?\d[\d.,]* ?[\pL°][\pL/²³°]{0,5}$"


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
        self.values = native(values)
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
        if self._dominate(self._readings.numeric) or self._dominate(~np.isnan(self._clock)):
            padded = matches(self._text, r"^0\d+$")
            if not padded.any() or not self._are_codes(padded):
                return "number"
            remedy = "--numeric" if from_file(self.values) else "a numeric dtype"
            self.notices.append(
                f"Column {quote(self.values.name)} is read as categories, because of leading "
                f"zeros as in {quote(self.values.iloc[padded.argmax()])}. If it holds "
                f"quantities, use {remedy}."
            )
        elif self._dominate(np.any([~np.isnat(times) for times in self._times.values()], axis=0)):
            return "date"
        elif len(self._text.unique()) > 10 and matches(self._text, _WITH_UNIT).mean() > 0.5:
            first = int(matches(self._text, _WITH_UNIT).argmax())
            self.notices.append(
                f"{holds(self.values, first)}, and is read as text. If it holds quantities, "
                "take the units out of the cells."
            )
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
                numbers = np.where(np.isin(numbers, self._missing_codes()), np.nan, numbers)
        elif not self.has_numbers() and not np.isnan(self._clock).all():
            numbers = self._hours()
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

    def _hours(self) -> np.ndarray:
        self._refuse_strays(~np.isnan(self._clock), "a time")
        with_seconds = matches(self._text, ":.*:")
        doubtful = ~with_seconds & (self._clock > 24) & with_seconds.any()
        if doubtful.any():
            raise InputError(
                f"{holds(self.values, int(doubtful.argmax()))}, which may be hours or minutes. "
                "Write every time as hours:minutes:seconds."
            )
        first = int(self._present.argmax())
        self.notices.append(
            f"{holds(self.values, first)}, which is read as {self._clock[first]:.4g} hours."
        )
        return self._clock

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
        proven = "." if points.any() else "," if commas.any() else None
        if not readings.ambiguous.any():
            return proven or "."
        first = int(readings.ambiguous.argmax())
        if proven:
            # One mistyped cell must not make thousands of all the others.
            at_stake = readings.ambiguous & (np.abs(readings.under(proven)) >= 1000)
            if (points | commas).sum() > 1 or at_stake.sum() < 5:
                return proven
            other = int((points | commas).argmax())
            raise InputError(
                f"{holds(self.values, first)}, and only {quote(self.values.iloc[other])} in "
                f"{place(self.values, other)} suggests that it is a thousand or more. Correct that "
                f"cell, or confirm it with --decimal '{proven}'."
            )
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
        coded = self._text.dictionary_encode()
        labels = np.array([*coded.dictionary.to_pylist(), None], dtype=object)
        return labels[coded.indices.fill_null(len(labels) - 1).to_numpy()]

    def _are_codes(self, padded: np.ndarray) -> bool:
        """Whether digits with leading zeros are the rule here, and not one typist's slip."""
        digits = matches(self._text, r"^\d+$")
        if (self._readings.numeric & ~digits).any():
            return False
        lengths = pc.utf8_length(self._text.filter(pa.array(digits))).unique()
        return len(lengths) == 1 or bool(padded.sum() > 0.1 * digits.sum())

    def _dominate(self, readable: np.ndarray) -> bool:
        """Whether the other cells look like slips among `readable` ones, and not like labels."""
        strays = self._present & ~readable
        if not strays.any() or not readable.any():
            return bool(readable.any())
        words = len(self._text.filter(pa.array(strays)).unique())
        share = strays.sum() / self._present.sum()
        values = len(self._text.filter(pa.array(readable)).unique())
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
        if not matches(self._text, r"[^-+.,\deE]").any():
            return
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
        text = tidy(as_text(self.values))
        spellings = [*_MISSING, *(word.strip().lower() for word in self.stated.missing)]
        gaps = among(text, spellings)
        if self.stated.missing:  # -999 stands for -999.0 and -999,00 too.
            gaps |= np.isin(
                read_numbers(text).under_either(self.stated.decimal), self._missing_codes()
            )
        return pc.if_else(gaps, None, text)

    def _missing_codes(self) -> np.ndarray:
        words = pa.array([word.strip() for word in self.stated.missing], pa.large_string())
        return read_numbers(words).under_either(self.stated.decimal)

    @cached_property
    def _present(self) -> np.ndarray:
        valid = self._text.is_valid().to_numpy(zero_copy_only=False)
        return valid & ~among(self._text, _NO_VALUE)

    @cached_property
    def _readings(self) -> Readings:
        readings = read_numbers(pc.if_else(self._present, self._text, None))
        if self.values.dtype != object:
            return readings
        # A number that was stored as a number has no decimal mark to be in doubt about.
        stored = np.array([is_number(cell) for cell in self.values], bool) & self._present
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
