"""Numbers that stand for "missing", such as -999, in y or in a column of X.

A code has a conventional form, and lies where no measurement of that column could. Neither is
enough alone: 999 is a fine altitude, and a loss of 41,250 among losses of 100 is real.
"""

import re

import numpy as np

_FORMS = re.compile(
    r"-9|-?(?!9\.[6-8])9[9.]*[6-9]|-99+0+|-?(77+|88+)|-3276[78]|32767|65535"
    r"|-214748364[78]|2147483647|-?(1|9\.9\d*|3\.40282\d*)e\+\d+"
)
GAP = 4.0  # A value is far if it is this many times as far from the middle as any other.
_REPEATED = 3  # So many equal values are no coincidence.
_FEWEST_OTHERS = 5  # Fewer distinct values say little about the range, unless they are a rating.
_PRICES = 0.4  # If this share of a column's values end in 9, so may its largest.


def looks_like_code(value: float) -> bool:
    """Whether a value has the form of a code: -9, 999, -99.99, 9998, -9900, 7777, -1e30."""
    return bool(_FORMS.fullmatch(_written(value)))


def codes_in(values: np.ndarray) -> list[float]:
    """The codes among these values, which may include NaN. Any share of them may be codes."""
    values = values[~np.isnan(values)]
    if not len(values) or not (looks_like_code(values.min()) or looks_like_code(values.max())):
        return []
    distinct, counts = np.unique(values, return_counts=True)
    start, stop = 0, len(distinct)
    while start < stop and looks_like_code(distinct[start]):
        start += 1
    while start < stop and looks_like_code(distinct[stop - 1]):
        stop -= 1
    if stop - start < 2:
        return []

    def is_code(value: float) -> bool:
        return _is_code(value, counts[are_akin(distinct, value)].sum(), distinct[start:stop])

    # The candidates are judged from the inside out, so a real 99 counts against a code of 999.
    while start and not is_code(distinct[start - 1]):
        start -= 1
    while stop < len(distinct) and not is_code(distinct[stop]):
        stop += 1
    return [*distinct[:start].tolist(), *distinct[stop:].tolist()]


def are_akin(values: np.ndarray, code: float) -> np.ndarray:
    """A mask of the values that stand or fall with this code, as 98 does with 99."""
    return np.abs(values / 2 - code / 2) <= 0.025 * abs(code)


def _is_code(value: float, count: int, others: np.ndarray) -> bool:
    """Whether a value of the right form lies apart from the `others`, distinct and in order."""
    is_rating = np.array_equal(others, np.round(others[0]) + np.arange(len(others)))
    if len(others) < _FEWEST_OTHERS and not is_rating:
        return False
    is_repeated = count >= _REPEATED
    if value < 0 <= others[0] and is_repeated:
        return True
    if value > 0 and np.mean([_written(x).endswith("9") for x in others[-50:]]) >= _PRICES:
        return False
    if 0 < value < 99 and not is_repeated:  # Too many real numbers have these short forms.
        return False
    middle = np.median(others / 2)  # Halves cannot overflow.
    own, offsets = value / 2 - middle, others / 2 - middle
    # A repeated value need only stand apart on its own side.
    reach = np.max(offsets * np.sign(own) if is_repeated else np.abs(offsets))
    with np.errstate(all="ignore"):
        # In a column such as 1, 10, 100, each value is far from the one before.
        distances = np.sort(np.abs(offsets))[-3:]
        steps = distances[1:] / distances[:-1]
        needed = steps[-1] ** 2 if len(others) >= _FEWEST_OTHERS and steps.min() > GAP else GAP
        return bool(abs(own) / reach > needed)


def _written(value: float) -> str:
    """The value as it was typed, even if it has since been stored in single precision."""
    is_single = 1 < abs(value) < 1e7 and float(np.float32(value)) == value
    return f"{value:.{7 if is_single else 15}g}"
