"""Which of a table's columns are inputs, and what the user should know about them."""

from __future__ import annotations

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from besovnet.encoding.columns import (
    CategoryColumn,
    Column,
    DateColumn,
    NumberColumn,
    unify_spellings,
)
from besovnet.errors import InputError
from besovnet.tables import limits
from besovnet.tables.cells import Cells, Kind
from besovnet.tables.wording import count, from_file, listing, quote

_IDENTIFIER = re.compile(
    r"(?i:^(|#|no\.?|nr\.?|index|idx|row|row ?_?(names?|n(o|um|umber)?)|obs|order|[pu]id|serial"
    r"|case|record|key|unnamed: \d+|\.\.\.1|__index_level_\d+__)$"
    r"|(^|[\W_])(id|identifier|uuid)($|[\W_]))|[a-z]I[dD]$"
)


def choose_columns(
    frame: pd.DataFrame, selective: bool, keep: Collection[str], ranks: bool
) -> tuple[list[Column], list[str]]:
    """If `selective`, constant columns are left out, and so are identifiers not in `keep`."""
    parts: list[Column] = []
    identifiers: list[str] = []
    counters: list[Column] = []
    notices: list[str] = []
    for name, values in frame.items():
        cells = Cells(values)
        kind = cells.kind()
        read = cells.read(kind).to_numpy()
        if selective and name not in keep and _is_identifier(cells.values, kind, read):
            identifiers.append(name)
            if kind == "number":
                counters.append(NumberColumn.fit(name, read))
        else:
            notices += cells.notices
            parts.append(_fit_column(cells.values, kind, read, ranks, notices))
    if not selective:
        return parts, notices

    varying = [part for part in parts if not part.constant]
    if not varying and counters:  # A running number is then the only input that there is.
        varying = counters[:1]
        identifiers.remove(varying[0].name)
    remedy = (
        "name it in --features" if from_file(frame) else "give it the dtype float or 'category'"
    )
    if not varying and not parts:
        raise InputError(
            f"No input is left: nearly every value differs in {listing(identifiers)}, as in an "
            f"identifier. Add a column of numbers, dates or categories; or, to use one, {remedy}."
        )
    if identifiers:
        notices.append(f"Left out as identifiers: {listing(identifiers)}. To use one, {remedy}.")
    if varying and (constant := [part.name for part in parts if part.constant]):
        notices.append(f"Left out as empty or constant: {listing(constant)}.")
    return varying or parts, notices


def _is_identifier(values: pd.Series, kind: Kind, read: np.ndarray) -> bool:
    """Text that hardly repeats, or whole numbers that hardly do under a name such as "id"."""
    by_name = _IDENTIFIER.search(str(values.name)) is not None
    if kind == "date" or isinstance(values.dtype, pd.CategoricalDtype):
        return False
    if kind == "number" and (not by_name or values.dtype.kind == "f" or np.nansum(read % 1)):
        return False
    present = read[~pd.isna(read)]
    distinct = len(pd.unique(present))
    if by_name:
        return distinct >= 3 and distinct > (0.9 if kind == "number" else 0.5) * len(present)
    return distinct >= 10 and distinct > 0.9 * len(present)


def _fit_column(
    values: pd.Series, kind: Kind, read: np.ndarray, ranks: bool, notices: list[str]
) -> Column:
    name = str(values.name)
    if kind == "number":
        return NumberColumn.fit(name, read, ranks)
    if kind == "date":
        return DateColumn.fit(name, read)
    order = None
    if not isinstance(values.dtype, pd.CategoricalDtype):
        read, merged = unify_spellings(read)
        if merged:
            old, new = merged[0]
            more = f", and likewise {count(len(merged) - 1, 'other spelling')}"
            notices.append(
                f"In column {quote(name)}, {quote(old)} is read as {quote(new)}"
                f"{more if len(merged) > 1 else ''}."
            )
    elif values.dtype.ordered:
        order = list(Cells(pd.Series(values.dtype.categories)).read("category"))
    column = CategoryColumn.fit(name, read, min(500, max(20, 20_000_000 // len(read))), order)
    total = len(column.levels) + len(column.pooled)
    if total > limits.CATEGORIES:
        raise InputError(
            f"Column {quote(name)} has {total:,} categories, past the limit of "
            f"{limits.CATEGORIES:,}. Group them, or leave the column out."
        )
    if column.pooled:
        notices.append(
            f"Column {quote(name)} has {total:,} categories: the {len(column.pooled):,} rarest "
            "are treated as one."
        )
    return column
