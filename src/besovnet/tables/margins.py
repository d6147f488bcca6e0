"""Rows that stand in a table but are not observations: units, totals and subtotals."""

from __future__ import annotations

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from besovnet.tables.numbers import matches, read_numbers
from besovnet.tables.values import among, as_text, label, tidy
from besovnet.tables.wording import count, place, quote

_UNIT = re.compile(
    r"\(\D+\)|\[\D+\]|[-%‰$€£¥]|°[CF]?|USD|EUR|GBP|CHF|ppm|ppb|years?|days?|hours?|min|ft|lbs?|mph"
    r"|([nµmchkMG]?(m|g|s|h|[lL]|W|Wh|J|N|Pa|V|Hz|mol)[23²³]?/?)+"
)
_RULE = re.compile(r":?[-=]{3,}:?")
_SUM = r"(?i)^\s*((grand |sub-?)?totals?|sum|(zwischen)?summe|(ins)?gesamt):?\s*$"
_PART_SUM = r"(?i)^\s*(sub-?)?total\b|\b(sub-?)?total:?\s*$"  # as in "North total"
_MEAN = r"(?i)^\s*(average|mean|avg):?\s*$"


def without_units(frame: pd.DataFrame, notices: list[str]) -> pd.DataFrame:
    """Drop a first row that underlines the header, or gives units such as "kg" above numbers."""
    texts = [(label(cell) or "").strip() for cell in frame.iloc[0]] if len(frame) > 1 else []
    filled = {column: text for column, text in enumerate(texts) if text}
    if len(filled) > 1 and all(map(_RULE.fullmatch, filled.values())):
        return frame.iloc[1:]
    for column, text in filled.items() if all(map(_UNIT.fullmatch, filled.values())) else ():
        if text != "-" and np.isfinite(_numbers(frame.iloc[1:50, column])).any():
            notices.append(f"Skipped {place(frame, 0)}, which holds units such as {quote(text)}.")
            return frame.iloc[1:]
    return frame


def without_totals(
    frame: pd.DataFrame, spared: Collection[str], notices: list[str]
) -> pd.DataFrame:
    """Drop rows labelled as totals or averages, unless the label may be a category.

    It is none if the row does sum up others, or if no other row has a word in that column.
    `spared` are labels that are known to be categories.
    """
    if len(frame) < 3 or frame.shape[1] < 2:
        return frame
    plain, sums, means, sure = np.zeros((4, len(frame)), bool)
    for column in range(min(3, frame.shape[1])):
        text = as_text(frame.iloc[:, column])
        free = ~among(text, [name.lower() for name in spared])
        total, mean = matches(text, _SUM) & free, matches(text, _MEAN) & free
        mean[1:-3] = False  # In the middle of a table, "Average" is a rating.
        if not column and (found := total | mean).sum() < len(frame) / 2:
            sure = found & ~matches(text, r"^\s*\pL")[~found].any()
        plain, means = plain | total, means | mean
        sums |= total | (matches(text, _PART_SUM) & free)
    # A last total may have no label. But among a few rows, one may be such a sum by chance.
    sums[-1] |= len(frame) > 5 and not (label(frame.iloc[-1, 0]) or "").strip()
    if not len(rows := np.flatnonzero(sums | means)):
        return frame
    sure[rows[_summing_up(frame, rows, means[rows])]] = True
    for mask, sentence in (
        (sure, "Skipped {} of totals or averages, starting at {}."),
        (plain & ~sure, "Kept {} labelled as totals, starting at {}: they are not others' sums."),
    ):
        if mask.any():
            first = place(frame, int(mask.argmax()))
            notices.append(sentence.format(count(int(mask.sum()), "row"), first))
    return frame[~sure] if sure.any() else frame


def sums_among(values: np.ndarray) -> np.ndarray:
    """The rows that sum up all the others, whatever their labels: a total, or a set of subtotals.

    Any one run of values may add up to its neighbour by chance. Runs that cover the column do not.
    """
    scaled = values / max(np.abs(values).max(), 1e-300)
    whole, slack = scaled.sum(), 1e-4
    sets = [np.abs(2 * scaled - whole) < slack]
    for step in (1, -1) if scaled.min() >= 0 else ():  # Subtotals follow their rows, or lead them.
        part = scaled[::step]
        before = np.cumsum(part) - part
        starts = np.searchsorted(before, before - part - slack)
        exact = np.abs(before - before[starts] - part) < slack
        sets.append((exact & (np.arange(len(part)) - starts > 2) & (part > 100 * slack))[::step])
    for found in sets:
        covers = min(abs(times * scaled[found].sum() - whole) for times in (2, 3)) < slack
        if covers and found.any() and np.count_nonzero(scaled[~found]) >= 3 * found.sum() + 2:
            return np.flatnonzero(found)
    return np.empty(0, int)


def _summing_up(frame: pd.DataFrame, rows: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Which `rows` agree, in half their numbers, with the rows above, those below, or all."""
    votes, voters = np.zeros((2, len(rows)))
    for _, cells in frame.items():
        values = _numbers(cells)
        own, data = values[rows], np.isfinite(values)
        data[rows] = False
        if data.sum() < 2 or not np.ptp(values[data]):
            continue
        running = np.cumsum(np.where(data, values, 0))
        runs = np.diff([0, *running[rows], running[-1]])
        totals = np.array([runs[:-1], runs[1:], running[rows], np.full(len(rows), running[-1])])
        is_sum = (np.abs(own - totals) < 1e-3 * np.abs(totals)).any(axis=0)
        # The last of a few values may be their mean by chance.
        is_mean = np.abs(own - values[data].mean()) <= 0.02 * values[data].std()
        votes += np.where(means, is_mean & (data.sum() > 4), is_sum)
        voters += np.isfinite(own) & (own != 0)
    return (votes > 0) & (2 * votes >= voters)


def _numbers(cells: pd.Series) -> np.ndarray:
    readings = read_numbers(tidy(as_text(cells)))
    return readings.under("," if readings.only(",").any() else ".")
