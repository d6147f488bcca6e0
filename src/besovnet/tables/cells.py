"""Decides whether a column holds numbers, dates or categories, and reads it accordingly.

Text is read by the same rules in a file and in a data frame. Values that already have a numeric or
date type are taken as they are.
"""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from besovnet.errors import InputError
from besovnet.tables import dates
from besovnet.tables.conventions import MISSING, NO_VALUE, Kind, Style, Trained, sole
from besovnet.tables.labels import natural_order, unify_spellings
from besovnet.tables.limits import CATEGORIES
from besovnet.tables.numbers import Readings, matches, read_numbers
from besovnet.tables.values import among, as_objects, as_text, label, native, place, tidy
from besovnet.tables.wording import count, fold, quote

_KINDS: dict[str, Kind] = {"M": "date", "i": "number", "u": "number", "f": "number"}  # by dtype
_WITH_UNIT = r"^[-+]?\d[\d.,]* ?[\pL°][\pL/²³°]{0,5}$"
_DATE_NAME = re.compile(r"\b(day|week|month|time|when|at|fecha)\b|(date|datum|datetime|stamp)\b")
_EXCEL_DAY_ZERO, _EXCEL_DAYS = np.datetime64("1899-12-30"), (15_000, 60_000)  # 1941 to 2064


@dataclass(eq=False)
class Cells:
    """Reads one column. `stated` is the style that the user gave, which every cell must follow."""

    values: pd.Series
    stated: Style
    from_file: bool = False  # If so, messages suggest command-line options.
    point_is_usual: bool = True  # whether to read 1.234 as a decimal when no other cell decides
    first_row: int = 0  # the position of these rows in a longer frame, for messages

    def __post_init__(self) -> None:
        self.values = native(self.values)
        self.categorical = isinstance(self.values.dtype, pd.CategoricalDtype)
        self._typed = _KINDS.get(self.values.dtype.kind)
        self.notices: list[str] = []

    def kind(self) -> Kind:
        """Infer the kind. Numbers with a few words among them are numbers, which `read` refuses."""
        if self._are_compact_dates():
            self.note(self.present, "which is read as a date", self._how_to_ask_for("number"))
            return "date"
        if self._typed or self.categorical:
            return self._typed or "category"
        if not self.present.any():
            return "category" if self._text.null_count < len(self._text) else "number"
        numeric = self.readings.numeric
        if self._are_mostly(numeric) or self._are_mostly(~np.isnan(dates.read_hours(self._text))):
            if not (padded := self._padded_codes()).any():
                self._note_lost_digits()
                return "number"
            self.note(padded, "whose zeros make it a category", self._how_to_ask_for("number"))
        elif dates.are_seasons(self._text.filter(self.present)):
            reading = "which is read as a category, such as a season or a term"
            self.note(self.present, reading, "If it is a month, add the day.")
        elif self._are_mostly(self._times.readable):
            if self.stated.date_order != "dmy" and dates.may_lack_years(self._text, self._times):
                remedy = "If it is a year, give --date-order dmy. If it is a day, add the year."
                raise self.error(self.present, "whose number may be a year or a day", remedy)
            return "date"
        elif (units := matches(self._text, _WITH_UNIT)).mean() > 0.5 and self._varies(units):
            self.note(units, "and is read as text", self._how_to_strip(units))
        return "category"

    def read(self, kind: Kind, likely: Style) -> np.ndarray | pd.Categorical:
        """Read a training column as `kind`. The `likely` style resolves ambiguous cells."""
        if kind != "category":
            return self._numbers(likely) if kind == "number" else self._dates(likely)
        if self.categorical:
            declared = self._without(as_text(self.values.dtype.categories.to_series()), ())
            levels = declared.drop_null().unique().to_pylist()
            labels = as_objects(self._without(as_text(self.values), ()))
            return pd.Categorical(labels, levels, self.values.dtype.ordered)
        # In a frame, "NA" can be a level. In a file it is missing, as is "-" unless "+" occurs too.
        text = self._without(self._tidy, [""])
        if self.from_file:
            text = self._text if among(text, ["+"]).any() else self._without(self._text, ["-"])
        labels, merged = unify_spellings(as_objects(text))
        if merged:
            reading = " is read as ".join(map(quote, merged[0]))
            more = f", and likewise {count(len(merged) - 1, 'other spelling')}" * (len(merged) > 1)
            self.notices.append(f"In column {quote(self.values.name)}, {reading}{more}.")
        # Text declares no order of its own. Labels that are too many to be levels need none.
        found = list(pd.unique(labels[pd.notna(labels)]))
        return pd.Categorical(labels, natural_order(found) if len(found) <= CATEGORIES else found)

    def read_as(self, trained: Trained, likely: Style) -> np.ndarray:
        """Read new rows as in training. A training level is kept even if it looks like "NA"."""
        if trained.kind == "number":
            return self._numbers(likely)
        if trained.kind == "category":
            text, known = self._text, pa.array(trained.labels - {None}, pa.large_string())
            for spelling in (self._tidy, as_text(self.values)):
                text = pc.if_else(pc.is_in(spelling, known), spelling, text)
            return as_objects(text)
        written = self._dates(likely)
        times = trained.zone.clock(written, self._times.offsets)
        if (lost := np.isnat(times) & ~np.isnat(written)).any():
            remedy = "Give the times on the training rows' clock, with no zone."
            raise self.error(lost, "in a time zone that the training times did not have", remedy)
        return times

    def zone(self) -> dates.Zone:
        zone, offsets = getattr(self.values.dtype, "tz", None), self._times.offsets
        if name := getattr(zone, "key", None) or getattr(zone, "zone", None):
            return dates.Zone(name)
        return dates.Zone(None, tuple(np.unique(offsets[~np.isnan(offsets)]).tolist()))

    def evidence(self, kind: Kind) -> str | None:
        """The decimal mark of numbers, or the order of dates, if the cells allow only one."""
        if self._typed == kind:
            return None
        if kind == "number":
            return sole(mark for mark in ".," if self.readings.only(mark).any())
        return sole(self._possible_orders())

    def note_day_numbers(self, numbers: np.ndarray) -> None:
        """Add a notice if the column's name and its `numbers` suggest that Excel's dates were lost.

        They are not converted, because Stata and SAS count days from another year.
        """
        inside = (numbers > _EXCEL_DAYS[0]) & (numbers < _EXCEL_DAYS[1])
        if _DATE_NAME.search(fold(self.values.name)) and 0 < inside.sum() == self.present.sum():
            day = _EXCEL_DAY_ZERO + int(numbers[inside][0])
            remedy = "If so, format the column as dates in a spreadsheet, and save it again."
            self.note(inside, f"which is read as a number, but may be Excel's {day}", remedy)

    def note(self, where: np.ndarray, remark: str, remedy: str = "") -> None:
        """Add a notice that quotes the first cell in the mask `where`."""
        self.notices.append(str(self.error(where, remark, remedy)).rstrip())

    def error(self, where: np.ndarray, fault: str, remedy: str) -> InputError:
        if not self.from_file and (option := re.search("--(decimal|date-order|last-year)", remedy)):
            convert = "to numbers first" if option[1] == "decimal" else "with pandas.to_datetime"
            remedy = f"To settle it, convert the column {convert}."
        name = quote(self.values.name)
        return InputError(f"Column {name} has {self._cell(where)}, {fault}. {remedy}")

    def _cell(self, where: np.ndarray) -> str:
        at = int(where.argmax())
        return f"{quote(self.values.iloc[at])} in {place(self.values, at, self.first_row)}"

    def _how_to_ask_for(self, kind: Kind) -> str:
        holds, option, dtype = "categories", "--categorical", "'category'"
        if kind == "number":
            holds, option, dtype = "quantities", "--numeric", "float"
        how = f"{option} {quote(self.values.name)}" if self.from_file else f"the dtype {dtype}"
        return f"If it holds {holds}, fit with {how}."

    def _how_to_strip(self, where: np.ndarray) -> str:
        """Advice on the first cell in `where`, if it is a number with a mark, as in 7* or 12 kg."""
        cell = self._bare[int(where.argmax())].as_py()
        if not (found := re.fullmatch(r"([^-+\d]*)[-+]?\d(?:[\d.,]*\d)?(\D*)", cell)):
            return ""
        mark = quote((found[1] or found[2]).strip())
        return "For a number, " + (f"give --strip {mark}." if self.from_file else f"remove {mark}.")

    def _numbers(self, likely: Style) -> np.ndarray:
        if self._typed == "number":
            numbers = self.values.to_numpy(np.float64, na_value=np.nan)
            if self.stated.missing:
                numbers = np.where(np.isin(numbers, self.stated.missing_codes), np.nan, numbers)
        elif self.readings.numeric.any() or np.isnan(numbers := dates.read_hours(self._text)).all():
            self._refuse_unreadable(self.readings.numeric, "a number")
            self._refuse_mixed_units()
            numbers = self.readings.under(self._certain_mark() or self._likely_mark(likely))
        else:
            self._refuse_unreadable(~np.isnan(numbers), "a time")
            short = matches(self._text, r"^\d+:\d+$") & (numbers > 24)
            if short.any() and matches(self._text, ":.*:").any():
                remedy = "Write every time as hours:minutes:seconds."
                raise self.error(short, "which may be hours or minutes", remedy)
            self.note(self.present, f"which is read as {numbers[self.present][0]:.4g} hours")
        if (infinite := np.isinf(numbers)).any():
            raise self.error(infinite, "which is not finite", "Correct it, or leave it empty.")
        return numbers

    def _certain_mark(self) -> str | None:
        """The decimal mark that the user stated or that the cells require, if it is certain."""
        readings, ambiguous = self.readings, self.readings.ambiguous
        points, commas = readings.only("."), readings.only(",")
        if mark := self.stated.decimal:
            if (wrong := commas if mark == "." else points).any():
                fault = f"which is not a number with --decimal '{mark}'"
                raise self.error(wrong, fault, "Correct the cell or the option.")
            return mark
        if points.any() and commas.any():
            raise self.error(commas, f"but {self._cell(points)}", "Use one decimal mark in both.")
        mark, decisive = (",", commas) if commas.any() else (".", points)
        # One mistyped cell must not be enough to turn all the others into thousands.
        if decisive.sum() == 1 and (np.abs(readings.under(mark)[ambiguous]) >= 1000).sum() >= 5:
            fault = f"and only {self._cell(decisive)} suggests that it is a thousand or more"
            raise self.error(ambiguous, fault, f"Correct that cell, or give --decimal '{mark}'.")
        return mark if decisive.any() or not ambiguous.any() else None

    def _likely_mark(self, likely: Style) -> str:
        """The decimal mark of a column in which cells such as 1,234 could have either."""
        ambiguous, has_comma = self.readings.ambiguous, matches(self._text, ",").any()
        values = {mark: self.readings.under(mark)[ambiguous][0] for mark in ".,"}
        # Values like 963 beside 1,120 suggest thousands separators: a program that wrote three
        # decimals with a trailing zero would have written 963,000.
        grouped = all(matches(self._text, form).any() for form in (r"^-?[1-9]\d\d$", r"[.,]\d\d0$"))
        looks_plain = self.point_is_usual and not has_comma
        if not likely.decimal and grouped == looks_plain:
            fault = f"which is {values['.']:g} with a decimal point and {values[',']:g} otherwise"
            raise self.error(ambiguous, fault, "Give --decimal point or --decimal comma.")
        mark = likely.decimal or ("." if has_comma or looks_plain else ",")
        # A plain 1.234 needs no notice where other cells have a point, unless it is money.
        if likely.decimal != "." or matches(self._text, r",|\p{Sc}|EUR").any():
            other, name = (",", "comma") if mark == "." else (".", "point")
            remedy = f"For {values[other]:g}, give --decimal {name}."
            self.note(ambiguous, f"which is read as {values[mark]:g}", remedy)
        return mark

    def _dates(self, likely: Style) -> np.ndarray:
        times = self._times.clock
        if self._typed == "date":
            return times["ymd"]
        orders = [self.stated.date_order] if self.stated.date_order else self._possible_orders()
        orders = orders or [min(times, key=lambda order: np.isnat(times[order]).sum())]
        chosen = likely.date_order if likely.date_order in orders else orders[0]
        self._refuse_unreadable(~np.isnat(times[chosen]), "a date")
        for order in orders:
            if (differ := self.present & (times[order] != times[chosen])).any():
                day, other = (times[o][differ][0].astype("M8[D]") for o in (chosen, order))
                if chosen != likely.date_order:
                    options = " or ".join(f"--date-order {o}" for o in orders)
                    raise self.error(differ, f"which is {day} or {other}", f"Give {options}.")
                remedy = f"For {other}, give --date-order {order}."
                self.note(differ, f"which is read as {day}", remedy)
        short = self.present & ~matches(self._text, r"^[^:]*\d{4}")
        if short.any() and not self.stated.last_year:
            remedy = f"For years before {dates.LAST_YEAR - 99}, give --last-year."
            self.note(short, f"which is read as {times[chosen][short][0].astype('M8[D]')}", remedy)
        return times[chosen]

    def _possible_orders(self) -> list[str]:
        valid = [o for o, at in self._times.clock.items() if not np.isnat(at[self.present]).any()]
        if "dmy" in valid and matches(self._text, r"^\d\d?\. ?\d").any():
            return ["dmy"]  # Those who write dots put the day first.
        year_may_lead = matches(self._text, r"^\d\d-\d\d-\d\d\b").any()
        return [order for order in valid if order != "ymd" or year_may_lead] or valid

    def _padded_codes(self) -> np.ndarray:
        """The cells with leading zeros, if those are no slip but a rule, as in postal codes."""
        padded, digits = matches(self._text, r"^0\d+$"), matches(self._text, r"^\d+$")
        lengths = pc.utf8_length(self._text.filter(digits)).unique()
        are_systematic = len(lengths) == 1 or padded.sum() > 0.1 * digits.sum()
        return padded & (are_systematic and not (self.readings.numeric & ~digits).any())

    def _note_lost_digits(self) -> None:
        """Add a notice if reading numbers loses digits, as in 008.4, or in 1.10 beside 1.1."""
        numbers = pd.Series(self.readings.under(self.stated.decimal))
        spellings = pd.Series(self._bare.dictionary_encode().indices)
        merged = numbers.duplicated() & ~spellings.duplicated() & (numbers.abs() > 0)
        if (lost := merged.to_numpy() | matches(self._text, r"^0\d+[.,]\d+$")).any():
            reading = f"which is read as the number {label(numbers[lost.argmax()])}"
            self.note(lost, reading, self._how_to_ask_for("category"))

    def _are_compact_dates(self) -> bool:
        """Whether the numbers are dates such as 20221210. Few other numbers are valid dates."""
        if self.categorical or self._typed == "date" or (self._typed and not self.from_file):
            return False
        numbers = self._numbers(Style()) if self._typed else self.readings.point
        are_long = len(pd.unique(numbers[numbers > 1e5])) > 2
        return are_long and self._times.readable.sum() > 0.9 * self.present.sum()

    def _varies(self, where: np.ndarray, most: int = 10) -> bool:
        """Whether the cells in the mask `where` have more than `most` distinct values."""
        return len(self._text.filter(where).unique()) > most

    def _are_mostly(self, readable: np.ndarray) -> bool:
        """Whether the cells outside the mask `readable` are few enough to be typing errors."""
        words = self.present & ~readable
        share = words.sum() / self.present.sum()
        are_few = share <= 0.1 or (share <= 0.5 and not self._varies(words))
        if are_few or (self._varies(readable) and not self._varies(words, most=3)):
            return True
        if share <= 0.9:
            advice = self._how_to_strip(words) * self._varies(readable)
            self.note(words, "beside other values, and so is read as categories", advice)
        return False

    def _refuse_unreadable(self, readable: np.ndarray, expected: str) -> None:
        if not len(rows := np.flatnonzero(unreadable := self.present & ~readable)):
            return
        remedies, lines = ["Correct it, or set it to NaN."], self.values.index
        if self.from_file:
            word = quote(self._text[int(rows[0])].as_py())
            remedies = [f"Correct it, or pass --missing {word} if it means 'no value'."]
            if readable.argmax() > rows[-1]:
                remedies += [f"If the data start below it, give --data-row {lines[rows[-1] + 1]}."]
            elif readable.any() and not readable[rows[0] :].any():
                remedies += [f"If the table ends above it, give --last-row {lines[rows[0] - 1]}."]
        strip = self._how_to_strip(unreadable) if expected == "a number" else ""
        remedies += [strip, self._how_to_ask_for("category")]
        others = f" (like {count(len(rows) - 1, 'other cell')})" * (len(rows) > 1)
        fault = f"which is not {expected}{others}"
        raise self.error(unreadable, fault, " ".join(filter(None, remedies)))

    def _refuse_mixed_units(self) -> None:
        signs = pc.struct_field(pc.extract_regex(self._bare, r"(?P<sign>[\p{Sc}%])"), "sign")
        found = signs.drop_null().unique().to_pylist()
        # Plain numbers may stand among amounts of one currency, but only 0 among percentages.
        first, others = among(signs, found[:1]), among(signs, found) | ("%" in found)
        if (others := others & self.present & ~first & (self.readings.point != 0)).any():
            raise self.error(first, f"but {self._cell(others)}", "Use one unit in both.")

    def _without(self, text: pa.Array, words: tuple[str, ...] | list[str]) -> pa.Array:
        """`text` with nulls in place of `words`, and of the user's spellings of "missing"."""
        missing = among(text, [*words, *(word.strip().lower() for word in self.stated.missing)])
        if self.stated.missing:  # A code of -999 also matches -999.0 and -999,00.
            numbers = read_numbers(self._stripped(text)).under(self.stated.decimal)
            missing |= np.isin(numbers, self.stated.missing_codes)
        return pc.if_else(missing, None, text) if missing.any() else text

    def _stripped(self, text: pa.Array) -> pa.Array:
        marks = "|".join(re.escape(mark.strip()) for mark in self.stated.marks)
        ends = rf"^(?:(?:{marks}) ?)+|(?: ?(?:{marks}))+$"
        return pc.replace_substring_regex(text, ends, "") if marks else text

    @cached_property
    def _tidy(self) -> pa.Array:
        return tidy(as_text(self.values))

    @cached_property
    def _text(self) -> pa.Array:
        return self._without(self._tidy, MISSING)

    @cached_property
    def present(self) -> np.ndarray:
        """A mask of the cells that are not missing, in a column of numbers or dates."""
        if self._typed == "number":
            return ~np.isnan(self._numbers(Style()))
        return np.array(self._text.is_valid()) & ~among(self._text, NO_VALUE)

    @cached_property
    def _bare(self) -> pa.Array:
        return self._stripped(pc.if_else(self.present, self._text, None))

    @cached_property
    def readings(self) -> Readings:
        readings = read_numbers(self._bare)
        if self.values.dtype == object:  # A cell stored as a number does not depend on the mark.
            stored = self.values.map(pd.api.types.is_number).to_numpy(bool)
            readings.comma[stored] = readings.point[stored]
        return readings

    @cached_property
    def _times(self) -> dates.Times:
        if self._typed != "date":
            return dates.read_dates(self._text, self.stated.last_year or dates.LAST_YEAR)
        local = self.values.dt.tz_localize(None).to_numpy("M8[us]")
        utc = self.values.dt.tz_convert(None).to_numpy("M8[us]") if self.values.dt.tz else dates.NAT
        return dates.Times(dict.fromkeys(dates.ORDERS, local), (local - utc) / dates.HOUR)
