"""Rows that stand in a table but are not observations: units at the top, totals at the bottom."""

from __future__ import annotations

import re

import numpy as np
import pandas as pd

from besovnet.tables.numbers import matches, read_numbers
from besovnet.tables.values import as_text, label, tidy
from besovnet.tables.wording import place, quote

_UNIT = re.compile(
    r"\(\D+\)|\[\D+\]|[-%‰$€£¥]|°[CF]?|USD|EUR|GBP|CHF|ppm|ppb|years?|days?|hours?|min|ft|lbs?|mph"
    r"|([nµmchkMG]?(m|g|s|h|[lL]|W|Wh|J|N|Pa|V|Hz|mol)[23²³]?/?)+"
)
_RULE = re.compile(r":?[-=]{3,}:?")
_SUM = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt):?", re.IGNORECASE)
_MEAN = re.compile(r"(average|mean|avg):?", re.IGNORECASE)


def without_units(frame: pd.DataFrame, notices: list[str]) -> pd.DataFrame:
    """Drop a first row that underlines the header, or gives units such as "kg" above numbers."""
    if len(frame) < 2:
        return frame
    filled = _filled(frame, 0)
    if len(filled) > 1 and all(map(_RULE.fullmatch, filled.values())):
        return frame.iloc[1:]
    if not all(map(_UNIT.fullmatch, filled.values())):
        return frame
    above_numbers = [
        text
        for column, text in filled.items()
        if text != "-" and read_numbers(tidy(as_text(frame.iloc[1:50, column]))).numeric.any()
    ]
    if not above_numbers:
        return frame
    notices.append(
        f"Skipped {place(frame, 0)}, which holds units such as {quote(above_numbers[0])}."
    )
    return frame.iloc[1:]


def without_totals(frame: pd.DataFrame, notices: list[str]) -> pd.DataFrame:
    """Drop closing rows labelled Total or Average, unless that label may be a category."""
    end = len(frame)
    while end > 2 and frame.shape[1] > 1 and _summary_label(frame, end - 1):
        end -= 1
    kept = np.ones(len(frame), bool)
    for row in range(end, len(frame)):
        column, text = _summary_label(frame, row) or (0, "")
        labels = tidy(as_text(frame.iloc[:end, column]))
        among_words = matches(labels, r"^\pL").any()
        if not among_words or _sums_up(frame.iloc[:end], frame.iloc[row], text):
            notices.append(f"Skipped {place(frame, row)}, which is labelled {quote(text)}.")
            kept[row] = False
        elif _SUM.fullmatch(text) and text not in labels.unique().to_pylist():
            notices.append(
                f"Kept {place(frame, row)} as data: it is labelled {quote(text)}, but it is not "
                "the sum of the rows above. If it is a total, delete it."
            )
    return frame if kept.all() else frame[kept]


def _filled(frame: pd.DataFrame, row: int) -> dict[int, str]:
    texts = ((label(cell) or "").strip() for cell in frame.iloc[row])
    return {column: text for column, text in enumerate(texts) if text}


def _summary_label(frame: pd.DataFrame, row: int) -> tuple[int, str] | None:
    column, text = next(iter(_filled(frame, row).items()), (0, ""))
    return (column, text) if _SUM.fullmatch(text) or _MEAN.fullmatch(text) else None


def _sums_up(above: pd.DataFrame, row: pd.Series, text: str) -> bool:
    """Whether most of the row's numbers are the sums, or the means, of their columns."""
    if _MEAN.fullmatch(text) and len(above) < 5:  # The last of a few may be their mean by chance.
        return False
    own = read_numbers(tidy(as_text(row.astype(object))))
    agreements = []
    for column in np.flatnonzero(own.numeric):
        cells = read_numbers(tidy(as_text(above.iloc[:, column])))
        mark = "," if cells.only(",").any() else "."
        values = cells.under(mark)[np.isfinite(cells.under(mark))]
        if len(values) and np.ptp(values):
            expected = values.mean() if _MEAN.fullmatch(text) else values.sum()
            rounding = 0.02 * values.std() if _MEAN.fullmatch(text) else 1e-3 * abs(expected)
            agreements.append(abs(own.under(mark)[column] - expected) <= rounding)
    return bool(agreements) and 2 * sum(agreements) >= len(agreements)
