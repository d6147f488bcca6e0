"""What the network's draws show at a place where a series may change.

A ReLU network is continuous, so a jump is a ramp: a change that is too quick for the data to
trace, between two stretches that are calm beside it.
"""

import numpy as np

_CALM = 1 / 3  # each flank may move by this share of the jump
_MIN_FLANK = 2  # gaps between points
_HIDDEN = 6  # the chi-square by which a ramp may differ from a step, and not be told from it
_SMALLEST = 0.25  # a ramp must make up this share of the jump that it is to confirm


def ramps_near(
    x: np.ndarray, curves: np.ndarray, lower: float, upper: float, size: float, noise_sd: float
) -> tuple[np.ndarray, np.ndarray]:
    """The places and sizes of the ramps like a given jump, one for each draw that has any.

    `curves` is (draws, points), at the distinct ascending values `x`. A ramp may span 2% of the
    points, or 5 gaps, or as many as the noise hides, but never more than a fifth of the points.
    """
    first, last = np.searchsorted(x, [lower, upper])
    # A ramp's mean square about a step is size² / 12.
    hidden = 12 * _HIDDEN * (noise_sd / size) ** 2
    widest = round(min(max(5, 0.02 * len(x), hidden), max(len(x) / 5, 1)))
    spans = np.unique(np.geomspace(1, widest, 8).round().astype(int))
    start, span = (each.ravel() for each in np.meshgrid(np.arange(first - widest, last), spans))
    fits = (start >= _MIN_FLANK) & (start + span > first) & (start + span + _MIN_FLANK < len(x))
    if not fits.any():
        return np.empty(0), np.empty(0)
    start, stop = start[fits], (start + span)[fits]
    # A flank is twice the window, both in points and in x: a hole in the data is no jump.
    points, length = 2 * (stop - start), 2 * (x[stop] - x[start]) * (1 - 1e-9)
    before = np.minimum(start - points, np.searchsorted(x, x[start] - length, "right") - 1)
    after = np.maximum(stop + points, np.searchsorted(x, x[stop] + length))
    near = slice(max(first - 3 * widest, 0), last + 3 * widest)
    trend = np.median(np.diff(curves[:, near].mean(axis=0)) / np.diff(x[near]))
    curves = curves - trend * (x - x[0])  # so that a jump on a steady slope has calm flanks
    left = _ranges(curves, np.maximum(before, 0), start)
    right = _ranges(curves, stop, np.minimum(after, len(x) - 1))
    change = np.sign(size) * (curves[:, stop] - curves[:, start])
    is_ramp = (change > _SMALLEST * abs(size)) & (np.maximum(left, right) < _CALM * change)
    best = np.where(is_ramp, change - left - right, -np.inf).argmax(axis=1)
    places, sizes = [], []
    for draw in np.flatnonzero(is_ramp.any(axis=1)):
        window = slice(start[best[draw]], stop[best[draw]] + 1)
        steps, middles = np.diff(curves[draw, window]), (x[window][1:] + x[window][:-1]) / 2
        places.append(np.average(middles, weights=(steps / steps.sum()) ** 2))
        sizes.append(steps.sum())
    return np.array(places), np.array(sizes)


def _ranges(curves: np.ndarray, first: np.ndarray, last: np.ndarray) -> np.ndarray:
    """(draws, windows): the greatest value less the least, from each `first` point to its `last`.

    Each window is covered by two runs of one length, which is a power of two.
    """
    peaks, out = np.array([curves, -curves]), np.empty((len(curves), len(first)))
    powers = np.log2(last - first + 1).astype(int)
    for power in range(powers.max() + 1):
        run, here = 2**power, powers == power
        ends = peaks[..., first[here]], peaks[..., last[here] - run + 1]
        out[:, here] = np.maximum(*ends).sum(axis=0)
        peaks = np.maximum(peaks[..., :-run], peaks[..., run:])
    return out


def bends(x: np.ndarray, curves: np.ndarray, place: float, reach: float) -> np.ndarray:
    """(draws,): the slope over `reach` after a place, less that over the same length before it."""
    middle = int(np.clip(np.searchsorted(x, place), 1, len(x) - 2))
    first = min(int(np.searchsorted(x, place - reach)), middle - 1)
    last = max(int(np.searchsorted(x, place + reach, "right")) - 1, middle + 1)
    knots = [first, middle, last]
    return np.diff(np.diff(curves[:, knots]) / np.diff(x[knots]))[:, 0]
