"""A category's labels: which spellings mean the same, and which columns only name their rows."""

from __future__ import annotations

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

_TRUTH = dict.fromkeys(("true", "yes", "y", "t", "wahr", "vrai"), "1") | dict.fromkeys(
    ("false", "no", "n", "f", "falsch", "faux"), "0"
)
_IDENTIFIER = re.compile(
    r"(?i:^(|#|no\.?|nr\.?|index|idx|row|row ?_?(names?|n(o|um|umber)?)|obs|order|[pu]id|serial"
    r"|case|record|key|unnamed: \d+|\.\.\.1|__index_level_\d+__)$"
    r"|(^|[\W_])(id|identifier|uuid)($|[\W_]))|[a-z]I[dD]$"
)


def is_identifier(name: str, values: pd.Series) -> bool:
    """Text that hardly repeats, or whole numbers that hardly do under a name such as "id"."""
    by_name, numeric = _IDENTIFIER.search(name) is not None, values.dtype.kind == "f"
    if values.dtype.kind == "M" or (numeric and (not by_name or (values % 1).any())):
        return False
    distinct, present = values.nunique(), values.count()
    # Text with two rows or more for each label marks groups, such as a study's subjects.
    share = 0.5 if by_name and not numeric else 0.9
    return distinct >= (3 if by_name else 10) and distinct > share * present


def unify_spellings(labels: np.ndarray) -> tuple[np.ndarray, list[tuple[str, str]]]:
    """Merge labels that differ only in case, and the spellings of true and false.

    Short codes, such as the genotypes Aa and AA, stay apart. Also returns the merged pairs.
    """
    positions, distinct = pd.factorize(labels)
    truths = are_truths(distinct)
    first: dict[str, str] = {}
    unified = [
        first.setdefault(truth(text) if truths else text.lower() if len(text) > 2 else text, text)
        for text in distinct
    ]
    merged = [(old, new) for old, new in zip(distinct, unified, strict=True) if old != new]
    return np.array([*unified, None], dtype=object)[positions], merged


def gist(label: str) -> str:
    """What survives when another program rewrites a label: 01 as 1, TRUE as True, 2,5 as 2.5."""
    label = label.casefold()
    if number := re.fullmatch(r"0*(\d+)(?:[.,](\d*?)0*)?", label):
        return f"{number[1]}.{number[2]}" if number[2] else number[1]
    return label


def truth(label: str) -> str:
    return _TRUTH.get(gist(label), gist(label))


def are_truths(labels: Iterable[str]) -> bool:
    """Whether every label says yes or no. Digits alone are codes, in which 1 and 01 differ."""
    gists = set(map(gist, labels))
    return gists <= {"0", "1", *_TRUTH} and not gists <= {"0", "1"}
