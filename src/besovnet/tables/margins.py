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
    frame: pd.DataFrame, known_levels: Collection[str], notices: list[str]
) -> pd.DataFrame:
    """Drop the rows that are labelled as totals or averages, unless they may be observations.

    Such a row is dropped if its numbers summarise other rows, or if no other row has a word in the
    label's column. `known_levels` are labels from training, whose rows are never dropped.
    """
    if len(frame) < 3 or frame.shape[1] < 2:
        return frame
    labelled, sums, means, dropped = np.zeros((4, len(frame)), bool)
    for column in range(min(3, frame.shape[1])):
        text = as_text(frame.iloc[:, column])
        unknown = ~among(text, [name.lower() for name in known_levels])
        total, mean = matches(text, _SUM) & unknown, matches(text, _MEAN) & unknown
        mean[1:-3] = False  # In the middle of a table, "Average" is a rating.
        if not column and (found := total | mean).sum() < len(frame) / 2:
            dropped = found & ~matches(text, r"^\s*\pL")[~found].any()
        labelled, means = labelled | total, means | mean
        sums |= total | (matches(text, _PART_SUM) & unknown)
    # A total in the last row may have no label. In a short table, that could match by chance.
    sums[-1] |= len(frame) > 5 and not (label(frame.iloc[-1, 0]) or "").strip()
    if not len(rows := np.flatnonzero(sums | means)):
        return frame
    dropped[rows[_are_summaries(frame, rows, means[rows])]] = True
    for mask, sentence in (
        (dropped, "Skipped {} of totals or averages, starting at {}."),
        (
            labelled & ~dropped,
            "Kept {} labelled as totals, starting at {}: they do not sum other rows.",
        ),
    ):
        if mask.any():
            first = place(frame, int(mask.argmax()))
            notices.append(sentence.format(count(int(mask.sum()), "row"), first))
    return frame[~dropped] if dropped.any() else frame


def sums_among(values: np.ndarray) -> np.ndarray:
    """The positions of values that are the total of the others, or a full set of subtotals.

    One value may equal the sum of the rows beside it by chance, so subtotals count only if together
    they cover the whole column.
    """
    scaled = values / max(np.abs(values).max(), 1e-300)
    whole, slack = scaled.sum(), 1e-4
    sets = [np.abs(2 * scaled - whole) < slack]
    for step in (1, -1) if scaled.min() >= 0 else ():  # Subtotals may be below or above their rows.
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
