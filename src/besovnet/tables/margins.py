"""Finds rows that are not observations: a row of measurement units, totals and subtotals."""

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
_TOTAL = r"(?i)^\s*((grand |sub-?)?totals?|sum|(zwischen)?summe|(ins)?gesamt):?\s*$"
_SUBTOTAL = r"(?i)^\s*(sub-?)?total\b|\b(sub-?)?total:?\s*$"  # as in "North total"
_MEAN = r"(?i)^\s*(average|mean|avg):?\s*$"


def without_units(frame: pd.DataFrame, notices: list[str]) -> pd.DataFrame:
    """Drop a first row that gives only units, such as "kg", with numbers below one of them."""
    texts = [(label(cell) or "").strip() for cell in frame.iloc[0]] if len(frame) > 1 else []
    if all(_UNIT.fullmatch(text) for text in texts if text):
        for column, text in enumerate(texts):
            if text.strip("-") and np.isfinite(_numbers(frame.iloc[1:50, column])).any():
                notices.append(f"Skipped {place(frame, 0)}, which has units such as {quote(text)}.")
                return frame.iloc[1:]
    return frame


def without_totals(frame: pd.DataFrame, known: Collection[str], notices: list[str]) -> pd.DataFrame:
    """Drop the rows that are labelled as totals or averages, if their numbers agree with that.

    A label that is a `known` level from training never marks a total.
    """
    if len(frame) < 3 or frame.shape[1] < 2:
        return frame
    totals, sums, means, dropped = np.zeros((4, len(frame)), bool)
    for _, cells in frame.iloc[:, :3].items():
        text = as_text(cells)
        unknown = ~among(text, [name.lower() for name in known])
        totals |= matches(text, _TOTAL) & unknown
        sums |= totals | (matches(text, _SUBTOTAL) & unknown)
        means |= matches(text, _MEAN) & unknown
    means[1:-3] = False  # In the middle of a table, "Average" is a rating.
    # A total in the last row may have no label. In a short table, that could match by chance.
    sums[-1] |= len(frame) > 5 and not (label(frame.iloc[-1, 0]) or "").strip()
    if len(rows := np.flatnonzero(sums | means)):
        dropped[rows] = _are_summaries(frame, rows, means[rows])
    for mask, sentence in (
        (dropped, "Skipped {} of totals or averages, starting at {}."),
        (totals & ~dropped, "Kept {} labelled as totals, starting at {}: they are not sums."),
    ):
        if mask.any():
            rows = np.flatnonzero(mask)
            notices.append(sentence.format(count(len(rows), "row"), place(frame, rows[0])))
    return frame[~dropped] if dropped.any() else frame


def _are_summaries(frame: pd.DataFrame, rows: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Which `rows` are totals or means of other rows, in at least half of their columns."""
    votes, voters = np.zeros((2, len(rows)))
    for _, cells in frame.items():
        values = _numbers(cells)
        own, data = values[rows], np.isfinite(values)
        data[rows] = False
        if data.sum() < 2 or not np.ptp(values[data]):
            continue
        running = np.cumsum(np.where(data, values, 0))
        # A total may sum the rows since the last one, or up to the next, or all above it, or all.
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
