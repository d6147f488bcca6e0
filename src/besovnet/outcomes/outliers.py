"""Values of y that stand apart: codes for "missing", and a few values far from all others."""

from collections.abc import Iterator

import numpy as np
from sklearn.ensemble import RandomForestRegressor

from besovnet.outcomes.codes import GAP, codes_in, looks_like_code

# An outlier is at least GAP times as far from the median as any other value. On the log scale,
# that gap is _GAP_RATIO times what the next _TAIL rows lead one to expect.
_GAP_RATIO, _TAIL, _FEWEST_OTHERS = 8.0, 10, 5
_MOST_BEYOND = 0.25  # This is a share of the rows.
# Far values are few if they fill 1% of the rows, or 10% and at most 50 rows. More than that are
# left to the networks, which can then learn where they fall.
_FEW_SHARES, _FEW_ROWS = (0.01, 0.1), 50
_PREDICTED = 0.25  # The networks get far values if a forest can tell them with this R².
_FOREST_ROWS = 2000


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
    distinct, repeats = (
        each[::-1] for each in np.unique(distances[distances > 0], return_counts=True)
    )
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
        if gap > _GAP_RATIO * min(within, without) or (
            are_codes and (last + 1) * gap > 2 * without
        ):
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
