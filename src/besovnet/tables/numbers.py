"""Parses numbers with either decimal mark, thousands separators, currency and per cent signs."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_PLAIN = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)$"
_CURRENCY = r"(?:(?:US|[RACS])?\p{Sc}|USD|EUR|GBP|CHF)"
_TIDYING = (
    (r"[\x{2212}\x{2013}]", "-"),
    (r"^'", ""),  # a spreadsheet's mark for "keep as text"
    (r'^="(.*)"$', r"\1"),
    (rf"^([-+(]?) ?{_CURRENCY} ?", r"\1"),
    (rf" ?{_CURRENCY}(\)?)$", r"\1"),
    (r" ?%(\)?)$", r"e-2\1"),  # This makes 12.3% exactly 0.123, which dividing by 100 does not.
    (r"^\((.*)\)$", r"-\1"),  # accountants' negatives
    (r"^([\d.,]+)-$", r"-\1"),
    (r"^([+-]) ", r"\1"),
    (r"\x{2019}", "'"),
)


class Readings(NamedTuple):
    """Each cell's value with a decimal point and with a decimal comma, or NaN if it has none."""

    point: np.ndarray
    comma: np.ndarray

    @property
    def numeric(self) -> np.ndarray:
        return ~(np.isnan(self.point) & np.isnan(self.comma))

    @property
    def ambiguous(self) -> np.ndarray:
        """A mask of the cells, such as 1,234, whose value depends on the decimal mark."""
        return (self.point < self.comma) | (self.point > self.comma)

    def under(self, mark: str | None) -> np.ndarray:
        """The values under this decimal mark, or under the other for cells that need it."""
        first, second = (self.comma, self.point) if mark == "," else (self.point, self.comma)
        return np.where(np.isnan(first), second, first)

    def only(self, mark: str) -> np.ndarray:
        """A mask of the cells that are numbers only if `mark` is the decimal mark."""
        return self.numeric & np.isnan(self.comma if mark == "." else self.point)


def read_numbers(text: pa.Array) -> Readings:
    """Parse the cells under both decimal marks. They must be trimmed, and may be null."""
    if not matches(text, r"(?i)[\d０-９]|inf").any():
        return Readings(*np.full((2, len(text)), np.nan))
    if pc.all(pc.match_substring_regex(text, _PLAIN), min_count=0).as_py():  # a shortcut
        point = np.array(text.cast(pa.float64()))
        comma = np.where(matches(text, r"\."), np.nan, point)
        grouped = matches(text, r"^[+-]?[1-9]\d{0,2}\.\d{3}$")
        comma[grouped] = np.round(point[grouped] * 1000)
        return Readings(point, comma)
    # Only cells with full-width digits are normalised, since NFKC would also turn 10² into 102.
    if (full_width := matches(text, "[０-９]")).any():
        text = pc.if_else(full_width, pc.utf8_normalize(text, "NFKC"), text)
    for pattern, replacement in _TIDYING:
        text = pc.replace_substring_regex(text, pattern, replacement)
    return Readings(_read_under(text, ".", ","), _read_under(text, ",", "."))


def matches(text: pa.Array, pattern: str) -> np.ndarray:
    return np.array(pc.fill_null(pc.match_substring_regex(text, pattern), False))


def _read_under(text: pa.Array, mark: str, other: str) -> np.ndarray:
    group = f"[{other} ']"  # It separates thousands, or in India pairs of digits: 12,34,567.
    whole = rf"(\d+|[1-9]\d{{0,2}}({group}\d{{3}})+|[1-9]\d?({group}\d\d)+{group}\d{{3}})"
    pattern = rf"(?i)^[+-]?(({whole}([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d+)?|inf|infinity)$"
    text = pc.if_else(matches(text, pattern), text, None)
    text = pc.replace_substring(pc.replace_substring_regex(text, group, ""), mark, ".")
    return np.array(text.cast(pa.float64()))
