"""The phrases that messages about tables share."""

from __future__ import annotations

import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from besovnet.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

# A table read from a file gives its index one of these names, and the file's own numbering.
LINE, SHEET_ROW = "file line", "file row"
UNNAMED = "Unnamed: "  # followed by the position of a column with no header, as in pandas
STYLE, KEEP = "besovnet.style", "besovnet.keep"  # keys of `DataFrame.attrs`
SLICE = "row of the whole"  # an index that counts from the start of a longer table


def quote(value: object) -> str:
    """A user's text in quotes, cut to a readable length, with control characters spelled out."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listing(values: Iterable[object], most: int = 8) -> str:
    values = list(values)
    shown = ", ".join(map(quote, values[:most]))
    return shown if len(values) <= most else f"{shown} and {len(values) - most:,} more"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def from_file(cells: pd.Series | pd.DataFrame) -> bool:
    """Whether remedies should name the command line's options."""
    return cells.index.name in (LINE, SHEET_ROW)


def place(cells: pd.Series | pd.DataFrame, position: int) -> str:
    """Where a cell is, as its owner would look for it."""
    if from_file(cells):
        return f"{'line' if cells.index.name == LINE else 'row'} {cells.index[position]}"
    row = cells.index[position] if cells.index.name == SLICE else position
    return f"row {row} (counting from 0)"


def holds(cells: pd.Series, position: int) -> str:
    """The start of a message about one cell."""
    return (
        f"Column {quote(cells.name)} has {quote(cells.iloc[position])} in {place(cells, position)}"
    )


def find_name(wanted: str, names: Sequence[str], noun: str = "column") -> str | None:
    """The name that equals `wanted`, or else the one that differs only in case and spacing."""
    if wanted in names:
        return wanted
    matches = [name for name in names if fold(name) == fold(wanted)]
    if len(matches) > 1:
        raise InputError(
            f"The {noun} {quote(wanted)} could be any of {listing(matches)}. Spell it exactly."
        )
    return matches[0] if matches else None


def suggestion(wanted: str, names: Sequence[str], noun: str = "column") -> str:
    """What to say after `wanted` was not found among `names`."""
    folded = {fold(name): name for name in names}
    close = difflib.get_close_matches(fold(wanted), folded, n=1, cutoff=0.7)
    guess = f"Did you mean {quote(folded[close[0]])}? " if close else ""
    return f"{guess}The {noun}s are {listing(names, 20)}."


def fold(name: str) -> str:
    """`name` without its differences of case and spacing."""
    name = re.sub(r"^'(?=[-=+@])", "", name)  # A written CSV defuses formulas so.
    return " ".join(unicodedata.normalize("NFKC", name).replace("_", " ").casefold().split())
