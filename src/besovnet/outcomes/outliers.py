"""Values of y that look like mistakes: codes for "missing", and lone values far from all others."""

import re
from collections.abc import Iterator

import numpy as np
from sklearn.ensemble import RandomForestRegressor

# An outlier is at least GAP times as far from the median as any other value. On the log scale,
# that gap is _GAP_RATIO times the usual one among the next _TAIL distinct values.
GAP, _GAP_RATIO, _TAIL, _FEWEST_OTHERS = 4.0, 8.0, 10, 5
_MOST_BEYOND, _MOST_LONE = 0.25, 0.01  # These are shares of the rows. Two always count as lone.
_PREDICTED = 0.25  # Far values are real if a forest predicts which they are with this R².
_FOREST_ROWS = 2000


def lone_outliers(inputs: np.ndarray, y: np.ndarray) -> np.ndarray:
    """A mask of the codes, and the few lone values, that lie beyond a gap and cannot be predicted.

    Many large values are part of y, as rare losses are. So are values that the rows like them
    predict, such as a dear product's prices.
    """
    found = np.zeros(len(y), bool)
    for beyond in beyond_gaps(y):
        is_code = np.isin(y, list(filter(looks_like_code, np.unique(y[beyond]))))
        others = beyond & ~is_code
        # Among many large values, a 999 that stands alone is just one more.
        suspects = (
            beyond if others.sum() <= max(2, _MOST_LONE * len(y)) else is_code & _apart(y, others)
        )
        if (new := suspects & ~found).any() and not _are_predicted(inputs[~found], new[~found]):
            found |= new
    return found


def high_outliers(inputs: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Those above the median. Where y cannot be negative, a small value is never far out."""
    return lone_outliers(inputs, y) & (y > np.median(y))


def beyond_gaps(y: np.ndarray) -> Iterator[np.ndarray]:
    """Masks of the values beyond each gap that the tail does not explain, the outermost first.

    In a Pareto tail the k-th gap between the logs of the largest values, times k, is exponential
    with one mean for all k. A heavy tail thus has to leave a wider gap than a light one. Repeats
    count once, since a code for "missing" may stand in many rows.
    """
    distances = np.abs(y / 2 - np.median(y / 2))
    distinct = np.unique(distances[distances > 0])[::-1]
    gaps = -np.diff(np.log(distinct))
    for last in np.flatnonzero(gaps > np.log(GAP)):
        beyond, others = distances >= distinct[last], gaps[last + 1 :][:_TAIL]
        if len(others) < _FEWEST_OTHERS - 1 or beyond.mean() > _MOST_BEYOND:
            continue
        usual = np.mean(others * np.arange(1, len(others) + 1))
        are_codes = all(map(looks_like_code, np.unique(y[beyond])))
        if gaps[last] > _GAP_RATIO * usual or (are_codes and (last + 1) * gaps[last] > 2 * usual):
            yield beyond


def looks_like_code(value: float) -> bool:
    """Whether a value is of the kind that stands for "missing": -9, 999, -99.99, 9998, -1e30."""
    return bool(re.fullmatch(r"-9|-?9[9.]*[6-9]|-?(1|9\.9+)e\+\d+|-3276[78]|65535", f"{value:.9g}"))


def advice_on(far: np.ndarray, y: np.ndarray) -> str:
    """What to do about values of y that are far out. One that repeats may be a code too."""
    codes = [value for value in np.unique(far) if looks_like_code(value) or np.sum(y == value) > 1]
    if not codes:
        return f"Check {'it' if len(far) == 1 else 'them'} for a slip, such as other units."
    flags = " ".join(f"--missing {code:.10g}" for code in codes[:3])
    return f'If that is a code for "missing", pass {flags}, or in Python drop those rows.'


def _apart(y: np.ndarray, others: np.ndarray) -> np.ndarray:
    """A mask of the values outside the range of the `others` and the median."""
    ends = [*y[others], np.median(y)]
    return (y < min(ends)) | (y > max(ends))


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
