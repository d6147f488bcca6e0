"""A Gaussian process over the columns of a table, in the form that prediction needs.

The kernel is a sum of parts, and each part is a product with a factor for each column:

    size × ∏ⱼ (1 − shareⱼ + shareⱼ kⱼ).

For a number, kⱼ is a Matérn kernel. For a category it is 1 if two levels are equal, and otherwise
0. The constant in each factor lets a column act alone, together with others, or not at all.

A draw is a sum of kernels centred on landmark rows, and of cosine waves. The kernels give it its
values at the landmarks. The waves are random Fourier features of the prior (Rahimi and Recht,
2007), with which it varies between and beyond them as the posterior does (Wilson and others, 2020).
Draws share the landmarks and the waves, and differ only in their coefficients.
"""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import NamedTuple

import numpy as np

from besovnet._compile import entry_point, vectorised

# A Matérn kernel of smoothness order + 1/2 is exp(-d) times a polynomial in the distance d.
POLYNOMIALS = {
    0: (1.0, 0.0, 0.0, 0.0, 0.0),
    1: (1.0, 1.0, 0.0, 0.0, 0.0),
    2: (1.0, 1.0, 1 / 3, 0.0, 0.0),
    4: (1.0, 1.0, 3 / 7, 2 / 21, 1 / 105),
}
_FAR = 700.0  # At this distance a kernel is 0, and the exponential is still finite.
_TILE = 32  # This many rows are handled at a time,
_LANDMARK_TILE = 512  # and this many landmarks.


class Factors(NamedTuple):
    """One part's factors, at some points. The arrays are (factors,) or (factors, points)."""

    polynomial: np.ndarray
    shares: np.ndarray
    rates: np.ndarray  # one over the length scale, or 0 for a category
    points: np.ndarray
    # exp(± rate × point / 2). The decay between two points is then a product, which is several
    # times as fast as an exponential.
    rising: np.ndarray
    falling: np.ndarray


@dataclass(frozen=True, eq=False)
class _Saved:
    def arrays(self) -> dict[str, np.ndarray]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @cached_property
    def key(self) -> bytes:
        """A hash by which equal kernels are recognised when they come back from workers."""
        return hashlib.sha256(b"".join(each.tobytes() for each in self.arrays().values())).digest()


@dataclass(frozen=True, eq=False)
class Kernel(_Saved):
    reads: np.ndarray  # (factors,): the position of each factor's first input
    widths: np.ndarray  # (factors,): 1 for a number, and for a category its one-hot inputs
    orders: np.ndarray  # (parts,): keys of POLYNOMIALS
    sizes: np.ndarray  # (parts,): variances
    shares: np.ndarray  # (parts, factors)
    rates: np.ndarray  # (parts, factors)
    landmarks: np.ndarray  # (factors, landmarks): the landmark rows, as `points`
    waves: np.ndarray  # (waves, factors + 2): each wave's frequencies, its phase and its amplitude

    def __post_init__(self) -> None:
        """Refuse arrays that do not fit together: the compiled loops check no index."""
        parts, factors = self.orders.shape, self.reads.shape
        consistent = (
            set(self.orders.tolist()) <= POLYNOMIALS.keys()
            and self.reads.dtype.kind == self.widths.dtype.kind == "i"
            and self.widths.shape == self.landmarks.shape[:-1] == factors
            and self.shares.shape == self.rates.shape == parts + factors
            and (self.sizes.shape, self.waves.shape[1:]) == (parts, (factors[0] + 2,))
            and all(np.isfinite(array).all() for array in self.arrays().values())
        )
        if not consistent:
            raise ValueError("the arrays do not describe a kernel")

    @property
    def size(self) -> int:
        """The number of coefficients in a draw."""
        return self.landmarks.shape[1] + len(self.waves)

    def points(self, X: np.ndarray) -> np.ndarray:
        """(factors, rows): a number's input, or a whole number for a category's level."""
        found = np.array(X[:, self.reads].T, np.float64, order="C")
        for factor in np.flatnonzero(self.widths > 1):
            levels = X[:, self.reads[factor] :][:, : self.widths[factor]]
            # The encoder codes a new level's name as a number a little below -1.
            name = np.round((-1 - found[factor]) * 2**32)
            found[factor] = np.where(name > 0, -name, levels.argmax(axis=1))
        return found

    def features(self, X: np.ndarray) -> np.ndarray:
        """(rows, size): what a draw's coefficients multiply."""
        points = self.points(X)
        return np.hstack([self.covariances(points), self.waves_at(points)])

    def covariances(self, points: np.ndarray | None = None, part: int | None = None) -> np.ndarray:
        """(points, landmarks), of one part or of all. Without points it is a lower triangle."""
        count = self.landmarks.shape[1]
        out = np.zeros((count if points is None else points.shape[1], count))
        for each in range(len(self.orders)) if part is None else [part]:
            marks = self.at_landmarks[each]
            rows = marks if points is None else self.factors(each, points)
            _add_product(self.sizes[each], rows, marks, points is None, np.empty(count), out)
        return out

    def waves_at(self, points: np.ndarray) -> np.ndarray:
        """(points, waves)"""
        frequencies = np.array(self.waves[:, :-2], np.float64, order="C")
        angles = products(points.T.copy(), frequencies) + self.waves[:, -2]
        return np.cos(angles, out=angles) * self.waves[:, -1]

    def factor(self, part: int, factor: int, values: np.ndarray) -> np.ndarray:
        """One factor alone, between its coordinates of some points and the landmarks."""
        gaps, share = np.abs(values[:, None] - self.landmarks[factor]), self.shares[part, factor]
        d = np.where(self.widths[factor] > 1, _FAR * (gaps > 0), self.rates[part, factor] * gaps)
        near = np.exp(-d) * np.polynomial.polynomial.polyval(d, POLYNOMIALS[self.orders[part]])
        return 1 - share + share * near

    def factors(self, part: int, points: np.ndarray) -> Factors:
        rates = np.where(self.widths > 1, 0.0, self.rates[part])
        rising = np.exp(np.clip(rates[:, None] * points / 2, -_FAR, _FAR))
        polynomial, shares = np.array(POLYNOMIALS[self.orders[part]]), self.shares[part]
        shares, points = (np.array(each, np.float64, order="C") for each in (shares, points))
        return Factors(polynomial, shares, rates, points, np.ascontiguousarray(rising), 1 / rising)

    @cached_property
    def at_landmarks(self) -> list[Factors]:
        return [self.factors(part, self.landmarks) for part in range(len(self.orders))]


@dataclass(frozen=True, eq=False)
class LinearKernel(_Saved):
    """Only model files of format 3 have this kernel. A draw's coefficients are slopes."""

    reads: np.ndarray
    centres: np.ndarray
    rates: np.ndarray

    @property
    def size(self) -> int:
        return len(self.reads)

    def features(self, X: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray((X[:, self.reads] - self.centres) * self.rates)


def kernel_from(arrays: dict[str, np.ndarray], inputs: int) -> Kernel | LinearKernel:
    """Invert a kernel's `arrays`, for a model with so many inputs.

    In format 3 a kernel is one product with no constants, whose landmarks and frequencies are for
    inputs that have been centred and multiplied by their rates. An order of -1 makes it linear.
    """
    reads = arrays["reads"]
    if not {*reads, *(reads + arrays.get("widths", 1) - 1)} <= set(range(inputs)):
        raise ValueError("the arrays do not describe a kernel on the model's inputs")
    if "waves" in arrays:
        return Kernel(**arrays)
    centres, rates = arrays["centres"], arrays["rates"]
    if (order := arrays.get("order", np.array(-1))) == -1:
        return LinearKernel(reads, centres, rates)
    landmarks = arrays["landmarks"] / rates[:, None] + centres[:, None]
    frequencies = arrays["frequencies"][:, :-1] * rates
    phases = arrays["frequencies"][:, -1] - frequencies @ centres
    waves = np.column_stack([frequencies, phases, np.ones(len(phases))])
    widths, shares = np.ones_like(reads), np.ones((1, len(reads)))
    return Kernel(reads, widths, order[None], np.ones(1), shares, rates[None], landmarks, waves)


class Process(NamedTuple):
    """One draw of the Gaussian process."""

    kernel: Kernel | LinearKernel
    coefficients: np.ndarray  # (kernel.size,)


class ProcessGroup(NamedTuple):
    """The draws that share a kernel."""

    kernel: Kernel | LinearKernel
    draws: np.ndarray  # their positions among all the draws
    coefficients: np.ndarray  # (draws, kernel.size)

    def __call__(self, X: np.ndarray) -> np.ndarray:
        """Each draw's value at each row of X, (draws, rows)."""
        out = np.empty((len(self.draws), len(X)))
        for start in range(0, len(X), 4 * _TILE):
            rows = slice(start, start + 4 * _TILE)
            out[:, rows] = products(self.coefficients, self.kernel.features(X[rows]))
        return out


def products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """left @ right.T. Unlike in BLAS, an entry's rounding does not depend on the other rows."""
    out = np.empty((len(left), len(right)))
    _products(left, right, out)
    return out


@entry_point
def _add_product(
    size: float, rows: Factors, marks: Factors, is_lower: bool, work: np.ndarray, out: np.ndarray
) -> None:
    for start in range(0, out.shape[1], _LANDMARK_TILE):
        for row in range(start * is_lower, len(out)):
            stop = min(start + _LANDMARK_TILE, row + 1 if is_lower else out.shape[1])
            product, total = work[: stop - start], out[row, start:stop]
            for mark in range(len(product)):
                product[mark] = size
            for factor in range(len(rows.rates)):
                _multiply(rows, marks, factor, row, start, product)
            for mark in range(len(product)):
                total[mark] += product[mark]


@vectorised
def _multiply(
    rows: Factors, marks: Factors, factor: int, row: int, start: int, product: np.ndarray
) -> None:
    """Multiply the product by one factor, between a row and the landmarks from `start` on."""
    share, rate, point = rows.shares[factor], rows.rates[factor], rows.points[factor, row]
    up, down = rows.rising[factor, row], rows.falling[factor, row]
    points, rising = marks.points[factor, start:], marks.rising[factor, start:]
    falling, (_, c1, c2, c3, c4) = marks.falling[factor, start:], rows.polynomial
    if rate == 0:
        for mark in range(len(product)):
            product[mark] *= 1 - share * (points[mark] != point)
    elif c1 == 0:
        for mark in range(len(product)):
            root = min(up * falling[mark], down * rising[mark])
            product[mark] *= 1 - share + share * root * root
    else:
        for mark in range(len(product)):
            root, d = min(up * falling[mark], down * rising[mark]), rate * abs(point - points[mark])
            near = root * root * (1 + d * (c1 + d * (c2 + d * (c3 + d * c4))))
            product[mark] *= 1 - share + share * near


@vectorised
def _fill_4x2(left: np.ndarray, right: np.ndarray, row: int, column: int, out: np.ndarray) -> None:
    """Fill a block of `out`, four rows by two columns.

    At an edge the last row or column is repeated, so that every entry is summed in the same way.
    """
    last, other = len(left) - 1, min(column + 1, len(right) - 1)
    r1, r2, r3 = min(row + 1, last), min(row + 2, last), min(row + 3, last)
    a, b, c, d, u, v = left[row], left[r1], left[r2], left[r3], right[column], right[other]
    au = av = bu = bv = cu = cv = du = dv = 0.0
    for k in range(len(u)):
        au, av, bu, bv = au + a[k] * u[k], av + a[k] * v[k], bu + b[k] * u[k], bv + b[k] * v[k]
        cu, cv, du, dv = cu + c[k] * u[k], cv + c[k] * v[k], du + d[k] * u[k], dv + d[k] * v[k]
    out[r3, other], out[r3, column], out[r2, other], out[r2, column] = dv, du, cv, cu
    out[r1, other], out[r1, column], out[row, other], out[row, column] = bv, bu, av, au


@entry_point
def _products(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    for start in range(0, len(right), _TILE):
        for row in range(0, len(left), 4):
            for column in range(start, min(start + _TILE, len(right)), 2):
                _fill_4x2(left, right, row, column, out)


def factors_of(
    inputs: int, ranks: Iterable[tuple[int, int]], levels: Iterable[Sequence[int]]
) -> tuple[np.ndarray, np.ndarray]:
    """Each factor's first input and its width, as in `Kernel`. A number is read by its ranks."""
    widths = np.ones(inputs, int)
    widths[[unranked for unranked, _ in ranks]] = 0
    for first, *others in levels:
        widths[first], widths[others] = 1 + len(others), 0
    return np.flatnonzero(widths), widths[widths > 0]
