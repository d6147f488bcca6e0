"""The predictive distribution of a real y: a mixture of normal or Student distributions."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator
from scipy import special

from besovnet._compile import entry_point
from besovnet.likelihoods.distribution import Distribution, average, solve

# The tail P(e > z) is tabulated as a cubic spline in w = _BEND / (_BEND + z), on _CELLS cells.
_BEND = 3.0
_CELLS = 512
# The table's error is about 1e-10, absolute. Rarer tails than this go to SciPy's own functions.
_RAREST_TABULATED = 1e-4
_CRPS_PROBABILITIES = special.ndtr(np.linspace(-3.7, 3.7, 49))


@dataclass(frozen=True, eq=False)
class Mixture(Distribution):
    """At each row, the distribution of `locations + scales * noise` for a random draw."""

    locations: np.ndarray  # (draws, rows)
    scales: np.ndarray  # (draws, rows), or (draws, 1) where the noise is the same at all rows
    df: np.ndarray | None = None  # (draws, 1) for Student noise, and None for normal noise
    # The draws' relative chances, (draws, 1), with mean 1. Only `quantile` and `crps` use them.
    odds: np.ndarray | None = None

    @property
    def means(self) -> np.ndarray:
        return self.locations

    @property
    def noise_sd(self) -> np.ndarray:
        return self.scales if self.df is None else self.scales * np.sqrt(self.df / (self.df - 2))

    def simulate(self, rng: Generator) -> np.ndarray:
        shape = self.locations.shape
        errors = rng.standard_normal(shape) if self.df is None else rng.standard_t(self.df, shape)
        return self.locations + self.scales * errors

    def pointwise_cdf(self, y: np.ndarray) -> np.ndarray:
        return _cdf((y - self.locations) / self.scales, self.df)

    def pointwise_log_density(self, y: np.ndarray) -> np.ndarray:
        return _log_density((y - self.locations) / self.scales, self.df) - np.log(self.scales)

    def quantile(self, probability: float) -> np.ndarray:
        """An upper quantile is a lower one of the mirrored mixture, which keeps its digits."""
        sign, tail = (1.0, probability) if probability <= 0.5 else (-1.0, 1 - probability)
        score = special.ndtri(tail)
        offsets = self.scales * (score if self.df is None else special.stdtrit(self.df, tail))
        extremes, centre, variance = self._of_locations
        lowest, highest = np.sort(sign * extremes, axis=0)
        low, high = lowest + offsets.min(axis=0), highest + offsets.max(axis=0)
        start = sign * centre - np.sqrt(self._average(offsets) ** 2 + variance * score**2)
        evaluate = self._tabulated if tail >= _RAREST_TABULATED else self._exact

        def gap(points: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            cdf, density = evaluate(points, rows, sign)
            return cdf / tail - 1, density / tail

        return sign * solve(gap, start, low, high, 1e-6 * self.scales.min(axis=0))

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

    def _average(self, values: np.ndarray) -> np.ndarray:
        return average(values if self.odds is None else values * self.odds)

    @cached_property
    def _of_locations(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Their range, (2, rows), their mean and their variance."""
        extremes = np.array([self.locations.min(axis=0), self.locations.max(axis=0)])
        centre = self._average(self.locations)
        return extremes, centre, self._average((self.locations - centre) ** 2)

    @cached_property
    def _tables(self) -> tuple[np.ndarray, ...]:
        """What `_add_tabulated` reads. Draws with one `df` share a spline."""
        draws = len(self.locations)
        dfs, table_of_draw = None, np.zeros(draws, np.intp)
        if self.df is not None:
            dfs, table_of_draw = np.unique(self.df, return_inverse=True, axis=0)
        odds = np.ones(draws) if self.odds is None else self.odds.ravel()
        return self.locations, 1 / self.scales, odds, _tail_splines(dfs), table_of_draw.ravel()

    def _tabulated(self, points: np.ndarray, rows: np.ndarray, sign: float) -> np.ndarray:
        """The cdf and density of `sign` times the mixture, at one point for each of `rows`."""
        _add_tabulated(self._tables, points, rows, sign, work := np.zeros((5, len(rows))))
        return work[:2] / len(self.locations)

    def _exact(self, points: np.ndarray, rows: np.ndarray, sign: float) -> np.ndarray:
        """As `_tabulated`, but slow, and accurate however far out in the lower tail."""
        scales = np.broadcast_to(self.scales, self.locations.shape)[:, rows]
        z = (points - sign * self.locations[:, rows]) / scales
        density = np.exp(_log_density(z, self.df)) / scales
        return np.array([self._average(_cdf(z, self.df)), self._average(density)])


@dataclass(frozen=True, eq=False)
class NestedMixture(Distribution):
    """The distribution under flexible noise, where each draw is itself a mixture of normals."""

    f: np.ndarray  # (draws, rows)
    sizes: np.ndarray  # (draws, rows)
    shares: np.ndarray  # (draws, components)
    shifts: np.ndarray  # (draws, components)
    sds: np.ndarray  # (components,)
    floor: np.ndarray  # (draws, 1)

    @property
    def means(self) -> np.ndarray:
        return self.f

    @property
    def noise_sd(self) -> np.ndarray:
        variance = np.sum(self.shares * (self.shifts**2 + self.sds**2), axis=1)
        return np.sqrt(self.sizes**2 * variance[:, None] + self.floor**2)

    def pointwise_log_density(self, y: np.ndarray) -> np.ndarray:
        terms = self._mixture.pointwise_log_density(y) + np.log(self.shares[self.shares > 0, None])
        return self._by_draw(np.logaddexp, terms)

    def pointwise_cdf(self, y: np.ndarray) -> np.ndarray:
        terms = self._mixture.pointwise_cdf(y) * self.shares[self.shares > 0, None]
        return self._by_draw(np.add, terms)

    def quantile(self, probability: float) -> np.ndarray:
        return self._mixture.quantile(probability)

    def crps(self, y: np.ndarray) -> np.ndarray:
        return self._mixture.crps(y)

    def simulate(self, rng: Generator) -> np.ndarray:
        thresholds = self.shares.cumsum(axis=1)[:, :-1, None]
        chosen = np.sum(thresholds < rng.random(self.f.shape)[:, None], axis=1)
        sds = np.hypot(self.sizes * self.sds[chosen], self.floor)
        shifts = np.take_along_axis(self.shifts, chosen, axis=1)
        return self.f + self.sizes * shifts + sds * rng.standard_normal(self.f.shape)

    def _by_draw(self, add: np.ufunc, terms: np.ndarray) -> np.ndarray:
        """Add up the terms of each draw's components, which lie together in `_mixture`."""
        counts = np.sum(self.shares > 0, axis=1)
        return add.reduceat(terms, counts.cumsum() - counts)

    @cached_property
    def _mixture(self) -> Mixture:
        """All the draws' components that have a positive share, as one mixture."""
        draw, component = np.nonzero(self.shares > 0)
        sizes, odds = self.sizes[draw], self.shares[draw, component, None] * len(draw) / len(self.f)
        locations = self.f[draw] + sizes * self.shifts[draw, component, None]
        sds = np.sqrt((sizes * self.sds[component, None]) ** 2 + self.floor[draw] ** 2)
        return Mixture(locations, sds, odds=odds)


def _cdf(z: np.ndarray, df: np.ndarray | None) -> np.ndarray:
    return special.ndtr(z) if df is None else special.stdtr(df, z)


def _log_density(z: np.ndarray, df: np.ndarray | None) -> np.ndarray:
    with np.errstate(over="ignore"):
        if df is None:
            return -0.5 * (z * z + np.log(2 * np.pi))
        peak = -special.betaln(0.5, df / 2) - 0.5 * np.log(df)
        return peak - (df + 1) / 2 * np.log1p(z * z / df)


def _tail_splines(df: np.ndarray | None) -> np.ndarray:
    """The coefficients of the tail's cubic Hermite spline for each `df`: (tables, cells, 4)."""
    w = np.arange(1, _CELLS + 1)[None, :] / _CELLS
    z, at_infinity = _BEND / w - _BEND, ((0, 0), (1, 0))
    tail = np.pad(_cdf(-z, df), at_infinity)
    slope = np.pad(np.exp(_log_density(z, df)) * _BEND / (w * w * _CELLS), at_infinity)
    rise, left, right = np.diff(tail), slope[:, :-1], slope[:, 1:]
    return np.stack([tail[:, :-1], left, 3 * rise - 2 * left - right, left + right - 2 * rise], -1)


@entry_point
def _add_tabulated(
    tables: tuple, points: np.ndarray, rows: np.ndarray, sign: float, work: np.ndarray
) -> None:
    """Add up the draws' cdfs and densities in `work`, by three loops so that two vectorise."""
    locations, inverse_scales, odds, cubics, table_of_draw = tables
    cdf, density, z, position, stretch = work[0], work[1], work[2], work[3], work[4]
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
