"""Values that stand apart: codes for "missing" in y or in X, and a few far values of y."""

import re
from collections.abc import Iterator

import numpy as np
from sklearn.ensemble import RandomForestRegressor

_FORMS = re.compile(
    r"-9|-?(?!9\.[6-8])9[9.]*[6-9]|-99+0+|-?(77+|88+)|-3276[78]|32767|65535"
    r"|-214748364[78]|2147483647|-?(1|9\.9\d*|3\.40282\d*)e\+\d+"
)
GAP = 4.0  # A value is far if it is this many times as far from the middle as any other.
_REPEATED = 3  # So many equal values are no coincidence.
_FEWEST_OTHERS = 5  # Fewer distinct values say little about the range, unless they are a rating.
_PRICES = 0.4  # If this share of a column's values end in 9, so may its largest.
# An outlier is at least GAP times as far from the median as any other value. On the log scale,
# that gap is _GAP_RATIO times what the next _TAIL rows lead one to expect.
_GAP_RATIO, _TAIL = 8.0, 10
_MOST_BEYOND = 0.25  # This is a share of the rows.
# Far values are few if they fill 1% of the rows, or 10% and at most 50 rows. More than that are
# left to the networks, which can then learn where they fall.
_FEW_SHARES, _FEW_ROWS = (0.01, 0.1), 50
_PREDICTED = 0.25  # The networks get far values if a forest can tell them with this R².
_FOREST_ROWS = 2000


def looks_like_code(value: float) -> bool:
    """Whether a value has the form of a code: -9, 999, -99.99, 9998, -9900, 7777, -1e30."""
    return bool(_FORMS.fullmatch(_written(value)))


def codes_in(values: np.ndarray) -> list[float]:
    """The codes among these values, which may include NaN. Any share of them may be codes.

    A code has a conventional form, and lies where no measurement of that column could. Neither is
    enough alone: 999 is a fine altitude, and a loss of 41,250 among losses of 100 is real.
    """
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


def lone_outliers(inputs: np.ndarray, y: np.ndarray) -> np.ndarray:
    """A mask of the codes, and the few lone values, that lie beyond a gap and cannot be predicted.

    Many large values are left to the networks. So are values that the rows like them predict, such
    as a dear product's prices. But a code such as -999 is no price, wherever it falls.
    """
    codes = np.isin(y, codes_in(y))
    found = codes & (y <= -99)
    few = max(2, _FEW_SHARES[0] * len(y), min(_FEW_SHARES[1] * len(y), _FEW_ROWS))
    for beyond in (codes, *beyond_gaps(y)):
        is_code = codes_among(y, beyond)
        suspects = beyond if np.sum(beyond & ~is_code) <= few else is_code
        if (new := suspects & ~found).any() and not _are_predicted(inputs[~found], new[~found]):
            found |= new
    return found


def high_outliers(inputs: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Those above the median. Where y cannot be negative, a small value is never far out."""
    return lone_outliers(inputs, y) & (y > np.median(y))


def beyond_gaps(y: np.ndarray) -> Iterator[np.ndarray]:
    """Masks of the values beyond each gap that the tail does not explain, the outermost first.

    In a Pareto tail the k-th gap between the logs of the largest values, times k, is exponential
    with one mean for all k. A heavy tail thus has to leave a wider gap than a light one. Beyond the
    gap, repeats count once, since a code for "missing" may stand in many rows. Before it they all
    count, or the tail of small counts would reach down to the median.
    """
    distances = np.abs(y / 2 - np.median(y / 2))
    distinct, repeats = np.unique(distances[distances > 0], return_counts=True)
    distinct, repeats = distinct[::-1], repeats[::-1]
    gaps = -np.diff(np.log(distinct))
    for last in np.flatnonzero(gaps > np.log(GAP)):
        beyond, ranks = distances >= distinct[last], np.cumsum(repeats[last + 1 : -1][:_TAIL])
        if len(ranks) < _FEWEST_OTHERS - 1 or beyond.mean() > _MOST_BEYOND:
            continue
        ranks = ranks[: max(np.searchsorted(ranks, _TAIL) + 1, _FEWEST_OTHERS - 1)]
        gap, others = gaps[last], gaps[last + 1 :][: len(ranks)] / ranks[-1]
        # The gap to expect depends on whether the values beyond it belong to the tail.
        within, without = others @ (last + 1 + ranks) / (last + 1), others @ ranks
        are_codes = all(map(looks_like_code, np.unique(y[beyond])))
        is_wide_for_codes = are_codes and (last + 1) * gap > 2 * without
        if gap > _GAP_RATIO * min(within, without) or is_wide_for_codes:
            yield beyond


def codes_among(y: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """A mask of the codes among the far `rows`.

    A 999 within the range of the other far values is just one more, unless codes outnumber them.
    """
    codes = rows & np.isin(y, list(filter(looks_like_code, np.unique(y[rows]))))
    codes &= (y < 0) | (y >= 99) | (codes.sum() > 1)  # A lone 77 or 98 may well be real.
    ends = [*y[rows & ~codes], np.median(y)]
    return codes & ((y < min(ends)) | (y > max(ends)) | (codes.sum() >= len(ends)))


def advice_on(far: np.ndarray, y: np.ndarray) -> str:
    """What to do about values of y that are far out. One that repeats may be a code too."""
    codes = [value for value in np.unique(far) if looks_like_code(value) or np.sum(y == value) > 1]
    if not codes:
        return f"Check {'it' if len(far) == 1 else 'them'} for a slip, such as other units."
    flags = " ".join(f"--missing {code:.10g}" for code in codes[:3])
    return f'If that is a code for "missing", pass {flags}, or in Python drop those rows.'


def _are_predicted(inputs: np.ndarray, chosen: np.ndarray) -> bool:
    """Whether trees that had not seen a chosen row can tell from its inputs that it is one."""
    if chosen.sum() < 2:
        return False
    rng = np.random.default_rng(0)
    rows = [rng.permutation(np.flatnonzero(each))[:_FOREST_ROWS] for each in (chosen, ~chosen)]
    rows[0] = rows[0][: max(20, round(len(rows[1]) * chosen.mean()))]
    both = np.concatenate(rows)
    share = min(1.0, 30 / inputs.shape[1])
    forest = RandomForestRegressor(50, max_features=share, oob_score=True, random_state=0)
    return bool(forest.fit(inputs[both], 1.0 * chosen[both]).oob_score_ > _PREDICTED)
