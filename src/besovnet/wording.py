"""Formats numbers, names and values for sentences."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd


def figure(value: float) -> str:
    """A number to three significant digits, with an exponent only if it is very large or small."""
    if not 1e-4 <= abs(value) < 1e12:
        return f"{value:.3g}"
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.{max(0, 2 - math.floor(math.log10(abs(rounded))))}f}"


def percent(share: float) -> str:
    """A whole percentage. It shows 0% or 100% only if the share is exactly that."""
    if 0 < share <= 0.005:
        return "under 1%"
    return "over 99%" if 0.995 <= share < 1 else f"{share:.0%}"


def plain(name: str) -> str:
    """A name from the user's data, cut to 60 characters and with control characters escaped."""
    text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in name)
    return text if len(text) <= 60 else text[:57] + "..."


def in_words(names: Sequence[str]) -> str:
    """The names as a phrase, such as "a, b and c"."""
    *first, last = [plain(name) for name in names]
    return f"{', '.join(first)} and {last}" if first else last


def place(value: Any, width: Any) -> str:
    """A number or a time, rounded to the precision that suits an interval of length `width`."""
    if isinstance(value, pd.Timestamp):
        fine = width < pd.Timedelta(days=1)
        return value.strftime("%Y-%m-%d %H:%M:%S" if fine else "%Y-%m-%d")
    decimals = 1 - math.floor(math.log10(width))
    if decimals > 9 or abs(value) >= 1e15:
        return f"{value:.6g}"
    text = f"{value:.{max(decimals, 0)}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def written(value: Any, beside: Any = 0) -> str:
    """A value of a column, as text. A number in the thousands gets commas if `beside` has them."""
    if pd.isna(value):
        return "missing"
    if isinstance(value, np.datetime64 | pd.Timestamp):
        return f"{pd.Timestamp(value):%Y-%m-%d %H:%M:%S}".removesuffix(" 00:00:00")
    if not isinstance(value, float):
        return plain(str(value))
    # Numbers under 10,000 otherwise get no comma, because they may be years.
    has_commas = max(abs(value), abs(beside)) >= 1e4 and 1e3 <= abs(value) < 1e15
    return format(value, ",.0f" if has_commas else ".5g").replace("-", "−")
