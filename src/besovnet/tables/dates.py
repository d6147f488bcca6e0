"""Dates and times of day as people write them."""

from __future__ import annotations

import re
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa

from besovnet.tables.numbers import matches

ORDERS = ("dmy", "mdy", "ymd")

_CLOCK = r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]\.?m\.?)?"
_TIME = rf"(?:(?:,? |T){_CLOCK}(?: ?(?:Z|UTC|GMT|[+-]\d\d(?::?\d\d)?))?)?"
_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_DAY = r"\d{1,2}(?:st|nd|rd|th|\.)?"
_ISO = rf"(?i)^[12]\d{{3}}-(?:\d\d-\d\d{_TIME}|(?:0[1-9]|1[0-2]))$"
_DIGITS = rf"(?i)^(\d{{4}}|\d\d?)([-/.]) ?(\d\d?)[-/.] ?(\d{{4}}|\d\d?)({_TIME})$"
_WORDS = (
    rf"(?i)^{_WEEKDAY}(?:{_DAY}[- /]?{_MONTH},?[- /]?\d\d(?:\d\d)?|{_MONTH} {_DAY},? \d{{4}}"
    rf"|{_MONTH}[- ]\d{{4}}|{_MONTH}-\d\d|\d{{4}}[- ]{_MONTH}(?:[- ]\d\d?)?){_TIME}$"
)
_QUARTER = r"(?i)^([12]\d{3})[- ]?Q([1-4])$"


def _look_like_dates(text: pa.Array) -> np.ndarray:
    return np.any([matches(text, form) for form in (_ISO, _DIGITS, _WORDS, _QUARTER)], axis=0)


def read_dates(text: pa.Array) -> dict[str, np.ndarray]:
    """Each cell's time under each order of day, month and year; NaT where it has none."""
    coded = text.dictionary_encode()
    dated = _look_like_dates(coded.dictionary)
    if not dated.any():
        return dict.fromkeys(ORDERS, np.full(len(text), "NaT", "datetime64[us]"))
    cells = coded.dictionary.to_pylist()
    positions = coded.indices.fill_null(len(cells)).to_numpy()
    cells = [cell if is_date else None for cell, is_date in zip(cells, dated, strict=True)]
    if not matches(coded.dictionary, r"^\d\d?[-/.] ?\d").any():
        return dict.fromkeys(ORDERS, _read_in_order([*cells, None], "ymd")[positions])
    return {order: _read_in_order([*cells, None], order)[positions] for order in ORDERS}


def usual_orders(text: pa.Array) -> tuple[str, ...]:
    """The orders in which anybody writes dates of this shape."""
    if matches(text, r"^\d\d?\. ?\d").any():
        return ("dmy",)
    if matches(text, r"^\d\d-\d\d-\d\d\b").any():
        return ("dmy", "mdy", "ymd")
    return ("dmy", "mdy")


def read_clock(text: pa.Array) -> np.ndarray:
    """Times such as 13:30 or 1:30 pm, in hours; NaN for other cells."""
    hours = np.full(len(text), np.nan)
    found = matches(text, rf"(?i)^{_CLOCK}$")
    hours[found] = [_hours(cell.lower()) for cell in text.filter(pa.array(found)).to_pylist()]
    return hours


def as_utc(times: pd.Series) -> np.ndarray:
    """Times as datetime64[us], those with a zone converted to UTC."""
    return pd.to_datetime(times, utc=True).dt.tz_localize(None).to_numpy("datetime64[us]")


def _hours(cell: str) -> float:
    parts = [float(part) for part in cell.rstrip(" apm.").replace(",", ".").split(":")]
    if "m" in cell:
        parts[0] = parts[0] % 12 + 12 * ("p" in cell)
    return sum(part / 60**power for power, part in enumerate(parts))


def _read_in_order(cells: list[str | None], order: str) -> np.ndarray:
    spelled = pd.Series([cell and _year_first(cell, order) for cell in cells], dtype=object)
    times = as_utc(pd.to_datetime(spelled, format="ISO8601", errors="coerce", utc=True)).copy()
    # Names of months and twelve-hour clocks need the slower, general parser.
    rest = np.isnat(times) & spelled.str.contains("[A-SU-Ya-su-y]", na=False).to_numpy(bool)
    if rest.any():
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            parsed = pd.to_datetime(spelled[rest], format="mixed", errors="coerce", utc=True)
        times[rest] = as_utc(parsed)
    return times


def _year_first(cell: str, order: str) -> str | None:
    if quarter := re.match(_QUARTER, cell):
        return f"{quarter[1]}-{3 * int(quarter[2]) - 2:02}"
    if short := re.match(rf"(?i)^({_WEEKDAY}{_DAY}[- /]?{_MONTH},?[- /]?)(\d\d)({_TIME})$", cell):
        return f"{short[1]}{_full_year(short[2])}{short[3]}"
    if month := re.match(rf"(?i)^({_MONTH})-(\d\d)$", cell):  # as Excel shows a month
        return f"{month[1]} {_full_year(month[2])}"
    digits = re.match(_DIGITS, cell)
    if not digits:
        return cell
    first, _, second, third, time = digits.groups()
    parts = dict(zip("ymd" if len(first) == 4 else order, (first, second, third), strict=True))
    if len(parts["y"]) == 1 or len(parts["d"]) > 2 or int(parts["m"]) > 12:
        return None
    time = re.sub(r"^(?:,? |[Tt])", " ", time).replace(",", ".")
    return f"{_full_year(parts['y'])}-{int(parts['m']):02}-{int(parts['d']):02}{time}"


def _full_year(year: str) -> str:
    """Two digits are read as POSIX reads them, from 1969 to 2068."""
    return year if len(year) == 4 else ("19" if int(year) >= 69 else "20") + year
