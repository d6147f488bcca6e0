"""How the page writes its figures, and the cells and bars of its tables."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from besovnet.fit import Fit
from besovnet.questions.response import ENDS, response_name
from besovnet.wording import figure, plain


class Cell(NamedTuple):
    value: str = "—"
    interval: str = ""


class Forest(NamedTuple):
    """A table of estimates with a bar for each. A row is its name, a detail, a cell and a bar.

    A row with no cell is a heading. A bar is the places of 0, the estimate and its interval's ends,
    as percentages of its width.
    """

    measure: str
    rows: list[tuple[str, str, Cell | None, np.ndarray]]

    @classmethod
    def of(cls, fit: Fit, named: Sequence[tuple[str, str, Any]]) -> Forest:
        """The estimates are on the scale of the link, so bars of ratios are logarithmic."""
        ratio = fit.outcome.link.ratio_name
        write = as_ratio if ratio else partial(as_difference, fit)
        bars = np.nan_to_num([[0] * 4 if row is None else [0, *_ends(row)] for *_, row in named])
        low, high = bars.min(initial=0), bars.max(initial=0)
        bars = np.round(100 * (bars - low) / (high - low or 1), 1)
        rows = [
            (name, detail, None if row is None else write(row), bar)
            for (name, detail, row), bar in zip(named, bars, strict=True)
        ]
        return cls(ratio.capitalize() or f"Difference in {plain(response_name(fit))}", rows)


def as_ratio(log: Any) -> Cell:
    return Cell() if log is None else _cell(np.exp(np.clip(_ends(log), -700, 700)), "", 2)


def as_difference(fit: Fit, row: Any, in_points: bool = False) -> Cell:
    if row is None:
        return Cell()
    in_points |= fit.outcome.wording.is_percentage
    return _cell(_ends(row) * (100 if in_points else 1), "+", int(in_points))


def p_value(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.{3 if p < 0.1 else 2}f}"


def with_minus(text: str) -> str:
    """Give a negative figure a minus sign in place of its hyphen."""
    return re.sub(r"^-(?=\d)", "−", text)


def in_words(names: Sequence[str]) -> str:
    *first, last = [plain(name) for name in names]
    return f"{', '.join(first)} and {last}" if first else last


def rounded(values: np.ndarray, spread: float, fewest_decimals: int = 0) -> list[str]:
    """Write all values with the decimals that would show `spread` to two digits."""
    decimals = max(1 - math.floor(math.log10(spread or 1)), fewest_decimals)
    is_plain = decimals <= 6 and np.abs(values).max() < 1e12
    return [with_minus(f"{x:z,.{decimals}f}" if is_plain else figure(x)) for x in values]


def _ends(row: Any) -> np.ndarray:
    return np.array([row[key] for key in ENDS], float)


def _cell(ends: np.ndarray, sign: str, fewest_decimals: int) -> Cell:
    if not np.isfinite(ends).all():
        return Cell()
    mean, lower, upper = rounded(ends, ends[2] - ends[1], fewest_decimals)
    return Cell(sign * bool(ends[0] > 0 and mean.strip("0.")) + mean, f"{lower} to {upper}")
