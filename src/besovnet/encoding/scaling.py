"""The monotone maps from a numeric column onto [-1, 1]."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from typing import Self

import numpy as np

# A column is scaled linearly if the middle half of its values fills this share of its range. The
# share is 0.5 for uniform values, and still 0.14 for a million Gaussian ones.
_LINEAR_SHARE = 0.1
_SQUASHED_SHARE = 0.2  # Otherwise asinh is applied until the middle half fills this share.
_SKEWED = 0.25  # Bowley's quartile skewness: 0.26 for an exponential, 0.33 for a log-normal
_MAX_FOLDS = 4
_DECADES = 2  # A positive column that spans this many powers of ten may get the log scale.
_FEW_RUNS = 100
_UNEVEN = 0.12  # Beyond this Kolmogorov distance from uniform, a column gets a rank input.
_TOWARDS_RANKS = 0.7  # Pure ranks would compress the tails, where values are few.
_FARTHEST = 1e6  # Inputs are clipped here, so that an extreme value cannot overflow.


@dataclass(frozen=True)
class Scale:
    """asinh, applied `folds` times to (x - centre) / spread, then stretched to fill [-1, 1].

    With no folds the map is linear. Values beyond `low` and `high` continue along the same curve.
    """

    low: float
    high: float
    centre: float
    spread: float
    folds: int = 0

    def __post_init__(self) -> None:
        sound = self.spread > 0 and self.low <= self.high and 0 <= self.folds <= _MAX_FOLDS
        if not (sound and np.isfinite([self.low, self.high, self.centre, self.spread]).all()):
            raise ValueError("a column has an impossible scale")

    @classmethod
    def linear(cls, low: float, high: float) -> Self:
        return cls(low, high, low / 2 + high / 2, (high / 2 - low / 2) or 1.0)

    @classmethod
    def fit(cls, values: np.ndarray, squashes: bool = True) -> Self:
        """Choose the map. Only ratios of differences are used, so rescaling a column has no effect.

        Each distinct value counts once, so a column that is mostly zeros is judged by its other
        values. Unless it `squashes` long tails, the map is linear or a logarithm.
        """
        distinct = np.unique(values)
        scale = cls.linear(float(distinct[0]), float(distinct[-1]))
        if len(distinct) < 3:
            return scale
        levels = np.linspace(0, len(distinct) - 1, 201)
        below, above = distinct[np.floor(levels).astype(int)], distinct[np.ceil(levels).astype(int)]
        # The quantiles are halved so that their differences cannot overflow.
        halves = below / 4 + above / 4
        if len(distinct) < len(halves):
            halves = distinct / 2
        deviation = float(np.median(np.abs(halves - np.median(halves))))
        # A few values are often uneven by chance, so they need more unevenness to get asinh.
        needed = _LINEAR_SHARE * min(1.0, len(distinct) / 20)
        is_crowded = deviation > 0 and 2 * deviation / scale.spread < needed
        if _spans_powers_of_ten(distinct, is_crowded):
            # From the least value up, this is a logarithm. Unlike one, it also has a value at 0.
            return replace(scale, centre=0.0, spread=scale.low / 4, folds=1)
        if not (is_crowded and squashes):
            return scale

        first, lower, median, upper, last = np.quantile(halves, [0.01, 0.25, 0.5, 0.75, 0.99])
        skew = ((upper - median) - (median - lower)) / (upper - lower)
        if skew > _SKEWED:  # Act like a logarithm, with its origin at the crowded end.
            centre, spread = first, lower - first
        elif skew < -_SKEWED:
            centre, spread = last, last - upper
        else:  # Stay nearly linear over the bulk, and compress both tails.
            centre, spread = median, 2 * deviation
        spread = max(spread, scale.spread * 1e-290)
        for folds in range(1, _MAX_FOLDS + 1):
            scale = replace(scale, centre=2 * float(centre), spread=2 * float(spread), folds=folds)
            quartiles = scale.forward(2 * np.array([lower, upper]))
            if (quartiles[1] - quartiles[0]) / 2 >= _SQUASHED_SHARE:
                break
        return scale

    @property
    def is_log(self) -> bool:
        return self.folds == 1 and self.centre == 0 and self.low > 0

    def forward(self, values: np.ndarray) -> np.ndarray:
        return Scales([self]).forward(values[:, None])[:, 0]

    def inverse(self, inputs: np.ndarray) -> np.ndarray:
        start, end = Scales([self]).ends
        values = start + (inputs + 1) / 2 * (end - start)
        with np.errstate(over="ignore"):
            for _ in range(self.folds):
                values = np.sinh(values)
            return self.centre + self.spread * values


def _spans_powers_of_ten(distinct: np.ndarray, is_crowded: bool) -> bool:
    """Whether these sorted values are positive, and fill their range better on the log scale.

    That is judged by the squared gaps between them (Greenwood, 1946), which a cluster of runs
    around an optimum hardly changes. One value near 0 gives any column a wide span, so the middle
    half must span a power of ten too. Among few values, such a cluster may fill that half.
    """
    if distinct[0] <= max(1e-290 * distinct[-1], 1e-300):  # Their ratio must not overflow.
        return False
    logs = np.log10(distinct)
    span, middle = np.round([np.ptp(logs), np.ptp(np.quantile(logs, [0.25, 0.75]))], 6)
    if span < _DECADES or not (middle >= 1 or (is_crowded and len(distinct) <= _FEW_RUNS)):
        return False
    logged, plain = (np.sum((np.diff(each) / np.ptp(each)) ** 2) for each in (logs, distinct))
    return bool(logged < 2 / 3 * plain)


class Scales:
    """Applies one `Scale` to each column of an array."""

    def __init__(self, scales: Sequence[Scale]) -> None:
        fields = np.reshape([astuple(scale) for scale in scales], (-1, 5)).T.copy()
        self.low, self.high, self.centre, self.spread, folds = fields
        self.folded = [folds > times for times in range(int(folds.max(initial=0)))]
        self.ends, self.flat = self._fold(fields[:2]), self.low == self.high

    def forward(self, values: np.ndarray) -> np.ndarray:
        start, end = self.ends
        with np.errstate(all="ignore"):
            inputs = (self._fold(values) - start) / (end - start) * 2 - 1
        return np.where(self.flat, 0.0, inputs.clip(-_FARTHEST, _FARTHEST))

    def _fold(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            values = (values / 2 - self.centre / 2) / self.spread * 2
        for columns in self.folded:
            values[:, columns] = np.arcsinh(values[:, columns])
        return values


@dataclass(frozen=True)
class Ranks:
    """A piecewise linear map through (`knots`, `heights`) that moves values towards their ranks.

    Both run from -1 to 1. Outside that range the map is the identity.
    """

    knots: tuple[float, ...]
    heights: tuple[float, ...]

    def __post_init__(self) -> None:
        points = np.array([self.knots, self.heights])
        if not ((np.diff(points) > 0).all() and (points[:, [0, -1]] == [-1, 1]).all()):
            raise ValueError("a column has impossible ranks")

    @classmethod
    def fit(cls, scaled: np.ndarray) -> Self | None:
        """Fit the map to values that fill [-1, 1]. Return None if they are spread evenly enough."""
        distinct, counts = np.unique(scaled, return_counts=True)
        after = np.cumsum(counts) / len(scaled)
        before, even = after - counts / len(scaled), (distinct + 1) / 2
        distance = max((after - even).max(), (even - before).max())
        # 1.63 / √n is the 1% critical value of the Kolmogorov–Smirnov test of uniformity.
        if len(distinct) < 10 or distance <= max(_UNEVEN, 1.63 / np.sqrt(len(scaled))):
            return None
        # Leave out the ends, where a point mass such as zeros would take up all the knots.
        inner = np.quantile(scaled[np.abs(scaled) < 1], np.arange(1, 10) / 10)
        knots = np.unique(np.round([-1, *inner, 1], 12))
        ranks = np.interp(knots, distinct, before + after)
        ranks = 2 * (ranks - ranks[0]) / (ranks[-1] - ranks[0]) - 1
        heights = knots + _TOWARDS_RANKS * (ranks - knots)
        return cls(tuple(knots.tolist()), tuple(heights.tolist()))

    def forward(self, scaled: np.ndarray) -> np.ndarray:
        return np.where(np.abs(scaled) < 1, np.interp(scaled, self.knots, self.heights), scaled)
