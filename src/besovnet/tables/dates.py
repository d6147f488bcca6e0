"""Parses dates, times of day and durations, and converts between time zones."""

import datetime
import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from besovnet.tables.numbers import matches

ORDERS = ("dmy", "mdy", "ymd")
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
LAST_YEAR = 2068  # the latest year that a two-digit year can mean, as in POSIX
NAT, HOUR = np.datetime64("NaT", "us"), np.timedelta64(1, "h")

_CLOCK = r"(?P<h>\d+):(?P<m>\d\d)(?::(?P<s>\d\d(?:[.,]\d+)?)?)? ?(?:(?P<half>[ap])\.?m\.?)?"
_ZONE = r"(?P<zone>Z|UTC|GMT|(?P<east>[+-][01]\d)(?::?(?P<minutes>\d\d))?)?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_MONTH = r"(?P<m>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
_MONTH += r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
_DAY, _YEAR = r"(?P<d>\d\d?)(?:st|nd|rd|th|\.)?", r"(?P<y>\d{4})"
_FORMS = (  # The groups a, b and c are the day, month and year, in the order being tried.
    rf"{_YEAR}[-/.] ?(?P<m>\d\d?)[-/.] ?(?P<d>\d\d?)",
    r"(?P<a>\d\d?)[-/.] ?(?P<b>\d\d?)[-/.] ?(?P<c>\d{4}|\d\d?)",
    r"(?P<y>[12]\d{3})[-/M](?P<m>\d\d?)",
    r"(?P<y>(?:19|20)\d\d)(?P<m>0\d|1[0-2])(?P<d>\d\d)?",
    r"(?P<a>[0-3]\d)(?P<b>[0-3]\d)(?P<c>(?:19|20)\d\d)",
    r"(?P<m>\d\d?)[-/](?P<y>[12]\d{3})",
    rf"{_DAY}[- /]?{_MONTH},?[- /]?(?P<y>\d{{4}}|\d\d)",
    rf"{_MONTH}(?:-| (?:{_DAY},? )?){_YEAR}",
    rf"{_MONTH}-(?P<y>\d\d)",
    rf"{_YEAR}[- ]{_MONTH}(?:[- ](?P<d>\d\d?))?",
    rf"{_YEAR}[- ]?Q(?P<q>[1-4])",
    rf"Q(?P<q>[1-4])[- /]{_YEAR}",
)
_ANY_FORM = re.sub(r"\?P<\w+>", "?:", "|".join(_FORMS))
_MOMENT = rf"(?i)^{_WEEKDAY}(?P<day>{_ANY_FORM})(?:[, T:_]{{1,2}}{_CLOCK} ?{_ZONE})?$"


class Times(NamedTuple):
    clock: dict[str, np.ndarray]  # for each date order, the local times, or NaT where unreadable
    offsets: np.ndarray  # hours east of UTC; NaN where no zone is given

    @property
    def readable(self) -> np.ndarray:
        return np.max(~np.isnat([*self.clock.values()]), axis=0)


@dataclass(frozen=True)
class Zone:
    """The time zone of a column in training: a named zone, some offsets from UTC, or neither."""

    name: str | None = None
    offsets: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        pd.Timestamp(0, tz=self.name)  # This fails if a model file's name is not a time zone.

    def attached(self, times: pd.Series) -> pd.Series:
        """Put local times in this zone. An hour that occurs twice is taken the first time."""
        if self._single is None:
            return times
        is_summer = np.ones(len(times), bool)
        return times.dt.tz_localize(self._single, is_summer, nonexistent="shift_forward")

    def clock(self, times: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """Convert times that have an offset to this zone, or to NaT where that is ambiguous."""
        is_local = np.isnan(offsets)
        if self._single is None or is_local.all():
            return np.where(is_local | np.isin(offsets, self.offsets or [0]), times, NAT)
        utc = pd.DatetimeIndex(times - _duration(offsets), tz="UTC")
        return np.where(is_local, times, utc.tz_convert(self._single).tz_localize(None))

    @property
    def _single(self) -> str | int | None:
        """The zone's name or its only offset in seconds, either of which pandas takes."""
        return round(3600 * self.offsets[0]) if len(self.offsets) == 1 else self.name


def read_dates(text: pa.Array, last_year: int) -> Times:
    """Parse the cells under every date order. Equal days are parsed together."""
    parts = _moments(text)
    days = pc.struct_field(parts, "day").dictionary_encode()
    cells = days.dictionary.to_pylist()
    positions = days.indices.fill_null(len(cells)).to_numpy()
    hours = np.nan_to_num(_hours(parts))
    hours[(hours > 24) | (_field(parts, "m") > 59) | (_field(parts, "s") > 60)] = np.nan
    clock = {}
    for order in ORDERS:
        midnights = np.array([*(_day(cell, order, last_year) for cell in cells), None], "M8[us]")
        clock[order] = midnights[positions] + _duration(hours)
    east = np.nan_to_num(_field(parts, "east"))
    offsets = east + np.copysign(np.nan_to_num(_field(parts, "minutes")) / 60, east)
    return Times(clock, np.where(matches(pc.struct_field(parts, "zone"), "."), offsets, np.nan))


def read_hours(text: pa.Array) -> np.ndarray:
    """Times and durations such as 13:30, 1:30 pm and 2 days 04:00, in hours; NaN for the rest."""
    parts = pc.extract_regex(text, rf"(?i)^(?:(?P<days>-?\d+) days?,? ?\+?)?(?:{_CLOCK})?$")
    days, hours = _field(parts, "days"), _hours(parts)
    if np.isnan(hours).all() and np.isnan(days).sum() > text.null_count:
        return hours  # A column that mixes "30 days" with text such as "1 year" is a category.
    return np.where(np.isnan(days), hours, 24 * days + np.nan_to_num(hours))


def are_seasons(text: pa.Array) -> bool:
    """Whether the cells are seasons such as 2010-11, or terms such as 2010-1 to 2010-4."""
    parts = pc.extract_regex(text, r"^(?P<year>\d{4})[-/](?P<next>\d\d)$")
    follows = (_field(parts, "year") + 1) % 100 == _field(parts, "next")
    return bool(follows.mean() > 0.9 or matches(text, r"^\d{4}[-/][1-4]$").all())


def may_lack_years(text: pa.Array, times: Times) -> bool:
    """Whether cells such as Jan-02 could mean 2 January just as well as January 2002."""
    if not matches(text.drop_null(), r"(?i)^[a-z]+\.?-(0[1-9]|[12]\d|3[01])$").all():
        return False
    months = np.unique(times.clock["dmy"][times.readable].astype("M8[M]").astype(int))
    steps, span_in_days = np.diff(months), np.ptp(31 * (months % 12) + months // 12)
    # They are months if they are evenly spaced, or lie much closer together than they do as days.
    is_regular = len(steps) > 1 and steps.min() == steps.max() < 12
    return not (is_regular or 2 * steps.sum() < span_in_days)


def written_like(cell: str, order: str, time: pd.Timestamp) -> str:
    """`time` in the spelling of `cell`, whose fields it replaces. Failing that, it is ISO 8601."""
    parts = _moments(pa.array([cell])).to_pylist()[0]
    if parts is None:
        return str(time).removesuffix(" 00:00:00")
    _, pattern, clock = cell.partition(parts["day"])
    for name, text in _day_fields(pattern, order).items():
        codes = {"y": "%Y" if text[2:] else "%y", "m": "%B" if text[3:] else "%b"}
        code = f"%{name}" if text.isdigit() and name != "y" else codes[name]
        pattern = pattern.replace(text, code, 1)
    if parts["zone"]:
        clock = clock.removesuffix(parts["zone"]) + "%z"
    clock = re.sub(r"(?i)[ap]\.?m\.?", "%p", re.sub(r"[.,]\d+", "", clock))
    for code in ("%I" if parts["half"] else "%H", "%M", "%S"):
        clock = re.sub(r"\d\d?", code, clock, count=1)
    return time.strftime(pattern.replace("%q", str(time.quarter)) + clock).strip()


def hours_like(cell: str, duration: pd.Timedelta) -> str:
    """A duration in the spelling of `cell`: with days, as h:mm:ss, or as h:mm."""
    if "day" in cell or duration.days < 0:
        return str(duration)
    minutes, seconds = divmod(int(duration.total_seconds()), 60)
    return f"{minutes // 60:02}:{minutes % 60:02}" + f":{seconds:02}" * (cell.count(":") > 1)


def _moments(text: pa.Array) -> pa.StructArray:
    """The day, the clock and the zone of each cell. Compact clocks first get their colons."""
    text = pc.replace_substring_regex(text, r"^(\d{6,})[.,]0$", r"\1")  # as in 20240131.0
    compact = r"^(\d{8}[T :_]?|\d{4}-\d\d-\d\d[T :_])(\d\d)(\d\d)(\d\d)?"
    return pc.extract_regex(pc.replace_substring_regex(text, compact, r"\1 \2:\3:\4"), _MOMENT)


def _day_fields(day: str, order: str) -> dict[str, str]:
    """The text of each field, in the order in which they are written."""
    found = next(filter(None, (re.fullmatch(form, day, re.IGNORECASE) for form in _FORMS)), None)
    fields = {name: text for name, text in found.groupdict().items() if text} if found else {}
    return dict(zip(order, fields.values(), strict=True)) if "a" in fields else fields


def _day(day: str, order: str, last_year: int) -> datetime.date | None:
    parts = _day_fields(day, order)
    try:
        year, month = int(parts["y"]), parts.get("m") or str(3 * int(parts["q"]) - 2)
        if len(parts["y"]) < 4:
            year = (last_year - (last_year - year) % 100) * (len(parts["y"]) == 2)
        number = int(month) if month.isdigit() else MONTHS.index(month[:3].lower()) + 1
        return datetime.date(year, number, int(parts.get("d", 1)))
    except (KeyError, ValueError):
        return None


def _hours(parts: pa.StructArray) -> np.ndarray:
    hours, half = _field(parts, "h"), pc.struct_field(parts, "half")
    hours = np.where(matches(half, "."), hours % 12 + 12 * matches(half, "(?i)p"), hours)
    return hours + _field(parts, "m") / 60 + np.nan_to_num(_field(parts, "s")) / 3600


def _field(parts: pa.StructArray, name: str) -> np.ndarray:
    text = pc.replace_substring(pc.struct_field(parts, name), ",", ".")
    return np.array(pc.if_else(pc.equal(text, ""), None, text).cast(pa.float64()))


def _duration(hours: np.ndarray | float) -> np.ndarray:
    return np.round(np.multiply(hours, 3.6e9)).astype("m8[us]")
