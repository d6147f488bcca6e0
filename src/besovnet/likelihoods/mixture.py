"""The predictive distribution of a real y: a mixture of normal or Student distributions."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator
from scipy import special

from besovnet._compile import entry_point
from besovnet.likelihoods.distribution import Distribution, average

# The tail P(e > z) is tabulated as a cubic spline in w = _BEND / (_BEND + z), on _CELLS cells.
_BEND = 3.0
_CELLS = 512
# The table's error is about 1e-10, absolute. Rarer tails than this go to SciPy's own functions.
_RAREST_TABULATED = 1e-4
_MOST_STEPS = 200
_CRPS_PROBABILITIES = special.ndtr(np.linspace(-3.7, 3.7, 49))


@dataclass(frozen=True, eq=False)
class StandardNoise:
    """Each draw's noise at scale 1: normal, or Student with `df` (draws,) degrees of freedom.

    The methods take z of shape (draws, rows).
    """

    draws: int
    df: np.ndarray | None = None

    @property
    def sd(self) -> np.ndarray:
        """Each draw's sd, (draws, 1)."""
        if self.df is None:
            return np.ones((self.draws, 1))
        return np.sqrt(self.df / (self.df - 2))[:, None]

    def quantile(self, probability: float) -> np.ndarray:
        """Each draw's quantile, (draws, 1)."""
        if self.df is None:
            return np.full((self.draws, 1), special.ndtri(probability))
        return special.stdtrit(self.df, probability)[:, None]

    def cdf(self, z: np.ndarray) -> np.ndarray:
        return special.ndtr(z) if self.df is None else special.stdtr(self.df[:, None], z)

    def log_density(self, z: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            if self.df is None:
                return -0.5 * (z * z + np.log(2 * np.pi))
            df = self.df[:, None]
            peak = -special.betaln(0.5, df / 2) - 0.5 * np.log(df)
            return peak - (df + 1) / 2 * np.log1p(z * z / df)

    @cached_property
    def table(self) -> tuple[np.ndarray, np.ndarray]:
        """The tail's spline for each distinct `df`, (tables, cells, 4), and each draw's table."""
        if self.df is None:
            distributions, table_of_draw = StandardNoise(1), np.zeros(self.draws, np.intp)
        else:
            distinct, table_of_draw = np.unique(self.df, return_inverse=True)
            distributions = StandardNoise(len(distinct), distinct)
        w = np.arange(1, _CELLS + 1)[None, :] / _CELLS
        z = _BEND / w - _BEND
        at_infinity = ((0, 0), (1, 0))
        tail = np.pad(distributions.cdf(-z), at_infinity)
        slope = np.pad(np.exp(distributions.log_density(z)) * _BEND / (w * w * _CELLS), at_infinity)
        rise, left, right = np.diff(tail), slope[:, :-1], slope[:, 1:]
        cubics = [tail[:, :-1], left, 3 * rise - 2 * left - right, left + right - 2 * rise]
        return np.stack(cubics, axis=-1), table_of_draw


@dataclass(frozen=True, eq=False)
class Mixture(Distribution):
    """At each row, the distribution of `locations + scales * noise` for a random draw."""

    locations: np.ndarray  # (draws, rows)
    scales: np.ndarray  # (draws, rows), or (draws, 1) where the noise is the same at all rows
    noise: StandardNoise
    # The relative chances of the draws, with a mean of 1. Only `quantile` and `crps` use them.
    odds: np.ndarray | None = None

    @property
    def means(self) -> np.ndarray:
        return self.locations

    @property
    def noise_sd(self) -> np.ndarray:
        return self.scales * self.noise.sd

    def simulate(self, rng: Generator) -> np.ndarray:
        df, shape = self.noise.df, self.locations.shape
        errors = rng.standard_normal(shape) if df is None else rng.standard_t(df[:, None], shape)
        return self.locations + self.scales * errors

    def pointwise_cdf(self, y: np.ndarray) -> np.ndarray:
        return self.noise.cdf((y - self.locations) / self.scales)

    def pointwise_log_density(self, y: np.ndarray) -> np.ndarray:
        return self.noise.log_density((y - self.locations) / self.scales) - np.log(self.scales)

    def quantile(self, probability: float) -> np.ndarray:
        """Solve cdf = probability at each row, by Newton's method inside a shrinking bracket.

        An upper quantile is found as a lower one of the mirrored mixture, which keeps its digits.
        """
        sign, tail = (1.0, probability) if probability <= 0.5 else (-1.0, 1 - probability)
        rows = np.arange(self.locations.shape[1])
        offsets = self.scales * self.noise.quantile(tail)
        lowest, highest = np.sort(sign * self._location_range, axis=0)
        low, high = lowest + offsets.min(axis=0), highest + offsets.max(axis=0)
        centre, variance = self._location_moments
        spread = np.sqrt(self._average(offsets) ** 2 + variance * special.ndtri(tail) ** 2)
        point = np.clip(sign * centre - spread, low, high)
        tolerance = np.broadcast_to(1e-6 * self.scales.min(axis=0), rows.shape)
        last_step = 2 * (high - low)
        evaluate = self._tabulated if tail >= _RAREST_TABULATED else self._exact
        for _ in range(_MOST_STEPS):
            here = point[rows]
            cdf, density = evaluate(here, rows, sign)
            below = np.where(cdf < tail, here, low[rows])
            above = np.where(cdf < tail, high[rows], here)
            with np.errstate(all="ignore"):
                step = (tail - cdf) / density
            newton = (below <= here + step) & (here + step <= above)
            newton &= np.abs(step) <= 0.75 * last_step[rows]
            step = np.where(newton, step, (below + above) / 2 - here)
            step[np.abs(cdf - tail) <= 1e-13 * tail] = 0.0  # the cdf can be flat between two modes
            point[rows], low[rows], high[rows] = here + step, below, above
            last_step[rows] = np.abs(step)
            # After a Newton step the error is of the order of the step's square.
            close = np.abs(step) <= np.where(newton, 1.0, 1e-3) * tolerance[rows]
            rows = rows[~close & (point[rows] != here)]
            if not len(rows):
                break
        return sign * point

    def crps(self, y: np.ndarray) -> np.ndarray:
        """Integrate by Gaussian quadrature, on pieces that end at quantiles and at y."""
        ends = np.sort([y, *(self.quantile(p) for p in _CRPS_PROBABILITIES)], axis=0)
        nodes, weights = special.roots_sh_legendre(3)
        rows, total = np.arange(len(y)), np.zeros(len(y))
        for start, length in zip(ends[:-1], np.diff(ends, axis=0), strict=True):
            for node, weight in zip(nodes, weights, strict=True):
                cdf, _ = self._tabulated(start + node * length, rows, 1.0)
                total += weight * length * (cdf - (start >= y)) ** 2
        return total

    @cached_property
    def _location_moments(self) -> tuple[np.ndarray, np.ndarray]:
        centre = self._average(self.locations)
        return centre, self._average((self.locations - centre) ** 2)

    def _average(self, values: np.ndarray) -> np.ndarray:
        return average(values if self.odds is None else values * self.odds[:, None])

    @cached_property
    def _location_range(self) -> np.ndarray:
        return np.array([self.locations.min(axis=0), self.locations.max(axis=0)])

    @cached_property
    def _inverse_scales(self) -> np.ndarray:
        return 1 / self.scales

    def _tabulated(
        self, points: np.ndarray, rows: np.ndarray, sign: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The cdf and density of `sign` times the mixture, at one point for each of `rows`."""
        cdf, density, scratch = np.zeros(len(rows)), np.zeros(len(rows)), np.empty((3, len(rows)))
        odds = np.ones(self.noise.draws) if self.odds is None else self.odds
        mixture = (self.locations, self._inverse_scales, odds, *self.noise.table)
        _add_tabulated(*mixture, points, rows, sign, scratch, cdf, density)
        return cdf / self.noise.draws, density / self.noise.draws

    def _exact(
        self, points: np.ndarray, rows: np.ndarray, sign: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """As `_tabulated`, but slow, and accurate however far out in the lower tail."""
        scales = np.broadcast_to(self.scales, self.locations.shape)[:, rows]
        z = (points - sign * self.locations[:, rows]) / scales
        density = np.exp(self.noise.log_density(z)) / scales
        return self._average(self.noise.cdf(z)), self._average(density)


@entry_point
def _add_tabulated(
    locations: np.ndarray,
    inverse_scales: np.ndarray,
    odds: np.ndarray,
    cubics: np.ndarray,
    table_of_draw: np.ndarray,
    points: np.ndarray,
    rows: np.ndarray,
    sign: float,
    scratch: np.ndarray,
    cdf: np.ndarray,
    density: np.ndarray,
) -> None:
    z, position, stretch = scratch[0], scratch[1], scratch[2]
    varying = inverse_scales.shape[1] > 1
    for draw in range(len(locations)):
        location, inverse_scale = locations[draw], inverse_scales[draw]
        cubic = cubics[table_of_draw[draw]]
        for i in range(len(rows)):
            row = np.uintp(rows[i])
            stretch[i] = inverse_scale[row] if varying else inverse_scale[0]
            z[i] = (points[i] - sign * location[row]) * stretch[i]
        for i in range(len(rows)):
            w = _BEND / (_BEND + abs(z[i]))
            position[i] = w * _CELLS if w > 0.0 else 0.0
            stretch[i] *= w * w * (_CELLS / _BEND)
        for i in range(len(rows)):
            cell = np.uintp(min(int(position[i]), _CELLS - 1))
            t = position[i] - np.intp(cell)
            c0, c1, c2, c3 = cubic[cell, 0], cubic[cell, 1], cubic[cell, 2], cubic[cell, 3]
            tail = c0 + t * (c1 + t * (c2 + t * c3))
            cdf[i] += odds[draw] * (tail if z[i] < 0.0 else 1.0 - tail)
            density[i] += odds[draw] * (c1 + t * (2 * c2 + 3 * t * c3)) * stretch[i]
