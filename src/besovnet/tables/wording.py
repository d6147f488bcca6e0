"""The phrases that messages about tables share."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence

from besovnet.errors import InputError

UNNAMED = "Unnamed: "  # followed by the position of a column with no header, as in pandas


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


def find_name(wanted: str, names: Sequence[str], noun: str = "column") -> str | None:
    """The name that equals `wanted`, or else the one that differs only in case and spacing."""
    matches = [wanted] if wanted in names else [n for n in names if fold(n) == fold(wanted)]
    if len(matches) > 1:
        choices = listing(matches)
        raise InputError(f"The {noun} {quote(wanted)} could be any of {choices}. Spell it exactly.")
    return matches[0] if matches else None


def require_name(wanted: str, names: Sequence[str], where: str, noun: str = "column") -> str:
    """Like `find_name`, but refuse a name that is not found. `where` says where it was sought."""
    if (found := find_name(wanted, names, noun)) is None:
        hint = suggestion(wanted, names, noun)
        raise InputError(f"There is no {noun} {quote(wanted)} {where}. {hint}")
    return found


def split_names(lists: Iterable[str], names: Sequence[str]) -> list[str]:
    """The parts of comma-separated `lists`. An entry that is one of `names` is not split."""
    parts = [[entry] if find_name(entry, names) else entry.split(",") for entry in lists]
    return [part.strip() for each in parts for part in each if part.strip()]


def suggestion(wanted: str, names: Sequence[str], noun: str = "column") -> str:
    """What to say after `wanted` was not found among `names`."""
    folded = {fold(name): name for name in names}
    close = difflib.get_close_matches(fold(wanted), folded, n=1, cutoff=0.7)
    guess = f"Did you mean {quote(folded[close[0]])}? " if close else ""
    return f"{guess}The {noun}s are {listing(names, 20)}."


def fold(name: str) -> str:
    """`name` in a form that ignores case, spacing and underscores."""
    name = re.sub(r"^'(?=[-=+@])", "", name)  # `write_table` escapes formulas in this way.
    return " ".join(unicodedata.normalize("NFKC", name).replace("_", " ").casefold().split())
