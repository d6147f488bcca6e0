"""Recognises different spellings of one category level, and columns that are identifiers."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

_BOOLEANS = dict.fromkeys(("true", "yes", "y", "t", "wahr", "vrai"), "1")
_BOOLEANS |= dict.fromkeys(("false", "no", "n", "f", "falsch", "faux"), "0")
_CONTROLS = ("control", "placebo")
_ROW_NUMBER = r"#|no\.?|nr\.?|index|idx|row|row ?_?(names?|n(o|um|umber)?)|obs|order|[pu]id|serial"
_ROW_NUMBER += r"|case|record|key|unnamed: \d+|\.\.\.1|__index_level_\d+__"
_IDENTIFIER = rf"(?i:^({_ROW_NUMBER})?$|(^|[\W_])(id|identifier|uuid)($|[\W_]))|[a-z]I[dD]$"


def is_identifier(name: str, values: pd.Series) -> bool:
    """Whether a column is nearly unique text, or nearly unique integers with a name like "id"."""
    by_name, numeric = re.search(_IDENTIFIER, name) is not None, values.dtype.kind == "f"
    if values.dtype.kind == "M" or (numeric and (not by_name or (values % 1).any())):
        return False
    distinct, present = values.nunique(), values.count()
    # Text with two or more rows per label probably names groups, such as a study's subjects.
    share = 0.5 if by_name and not numeric else 0.9
    return distinct >= (3 if by_name else 10) and distinct > share * present


def unify_spellings(labels: np.ndarray) -> tuple[np.ndarray, list[tuple[str, str]]]:
    """Merge labels that differ only in case, and the spellings of true and false.

    Short codes, such as the genotypes Aa and AA, stay apart. Also returns the merged pairs.
    """
    positions, distinct = pd.factorize(labels)
    keys = [text.lower() if len(text) > 2 else text for text in distinct]
    if are_booleans(distinct):
        keys = list(map(boolean_form, distinct))
    first: dict[str, str] = {}
    unified = [first.setdefault(key, text) for key, text in zip(keys, distinct, strict=True)]
    merged = [(old, new) for old, new in zip(distinct, unified, strict=True) if old != new]
    return np.array([*unified, None], dtype=object)[positions], merged


def natural_order(labels: Iterable[str]) -> list[str]:
    """Sort by name, whatever the case, and with "site 9" before "site 10".

    The first level is the reference for the others, so a control or a placebo comes before them.
    """

    def key(label: str) -> tuple[bool, str]:
        name = label.casefold()
        return name not in _CONTROLS, re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)

    return sorted(labels, key=key)


def normal_form(label: str) -> str:
    """A form under which rewritten labels are equal: 01 and 1, TRUE and True, 2,5 and 2.5."""
    label = label.casefold()
    if number := re.fullmatch(r"0*(\d+)(?:[.,](\d*?)0*)?", label):
        return f"{number[1]}.{number[2]}" if number[2] else number[1]
    return label


def boolean_form(label: str) -> str:
    """The normal form, with every spelling of yes as "1" and every spelling of no as "0"."""
    return _BOOLEANS.get(normal_form(label), normal_form(label))


def are_booleans(labels: Iterable[str]) -> bool:
    """Whether every label means yes or no. Digits alone do not count, since they may be codes."""
    forms = set(map(normal_form, labels))
    return forms <= {"0", "1", *_BOOLEANS} and not forms <= {"0", "1"}
