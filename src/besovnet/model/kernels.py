"""The Gaussian process in f, which is the limit of a very wide layer of weak units.

A draw is a sum of kernels centred on landmark rows, and of cosine waves. The kernels give it its
values at the landmarks. The waves are random Fourier features of the prior (Rahimi and Recht,
2007), with which it varies between and beyond them as the posterior does (Wilson and others, 2020).
Draws share the landmarks and the waves, and differ only in their coefficients.
"""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import NamedTuple

import numpy as np

from besovnet._compile import entry_point, vectorised

LINEAR = -1  # the `order` of the linear kernel
# A Matérn kernel of smoothness order + 1/2 is exp(-a) times a polynomial in the distance a.
POLYNOMIALS = {
    0: (1.0, 0.0, 0.0, 0.0, 0.0),
    1: (1.0, 1.0, 0.0, 0.0, 0.0),
    2: (1.0, 1.0, 1 / 3, 0.0, 0.0),
    4: (1.0, 1.0, 3 / 7, 2 / 21, 1 / 105),
}
MOST_INPUTS = 48  # the most that a Matérn kernel reads, since its product could overflow
_FARTHEST = 50.0  # distances are cut here, where the kernel has long been negligible
_TILE = 32  # this many rows are handled at a time


@dataclass(frozen=True, eq=False)
class Kernel:
    """A product of Matérn kernels, one for each input that it reads, or a linear kernel."""

    order: np.ndarray  # a single number: LINEAR, or a key of POLYNOMIALS
    reads: np.ndarray  # (read,): the positions of the inputs that it reads
    centres: np.ndarray  # (read,): a point is (input - centre) * rate
    rates: np.ndarray
    landmarks: np.ndarray  # (read, landmarks) float32: the landmark rows, as points
    frequencies: np.ndarray  # (waves, read + 1) float32: each wave's frequencies, then its phase

    def __post_init__(self) -> None:
        """Refuse arrays that do not fit together: the compiled loops check no index."""
        read = self.reads.shape
        consistent = (
            (self.order == LINEAR or (int(self.order) in POLYNOMIALS and read[0] <= MOST_INPUTS))
            and self.reads.dtype.kind == "i"
            and self.centres.shape == self.rates.shape == self.landmarks.shape[:-1] == read
            and self.frequencies.shape[1:] == (read[0] + 1,)
            and all(np.isfinite(array).all() for array in self.arrays().values())
        )
        if not consistent:
            raise ValueError("the arrays do not describe a kernel")

    @property
    def size(self) -> int:
        """The number of coefficients in a draw. The linear kernel's are slopes."""
        if self.order == LINEAR:
            return len(self.reads)
        return self.landmarks.shape[1] + len(self.frequencies)

    @cached_property
    def key(self) -> bytes:
        """A hash by which equal kernels are recognised when they come back from workers."""
        return hashlib.sha256(b"".join(each.tobytes() for each in self.arrays().values())).digest()

    def arrays(self) -> dict[str, np.ndarray]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def points(self, X: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray((X[:, self.reads] - self.centres) * self.rates)

    def features(self, X: np.ndarray) -> np.ndarray:
        """(rows, size): what a draw's coefficients multiply."""
        points = self.points(X)
        if self.order == LINEAR:
            return points
        return np.hstack([matern(int(self.order), points, self._landmarks), self.waves(points)])

    def waves(self, points: np.ndarray) -> np.ndarray:
        angles = products(points, self._frequencies) + self.frequencies[:, -1]
        return np.cos(angles, out=angles)

    @cached_property
    def _landmarks(self) -> np.ndarray:
        return np.array(self.landmarks, np.float64, order="C")

    @cached_property
    def _frequencies(self) -> np.ndarray:
        return np.array(self.frequencies[:, :-1], np.float64, order="C")


class Process(NamedTuple):
    """One draw of the Gaussian process."""

    kernel: Kernel
    coefficients: np.ndarray  # (kernel.size,)


class ProcessGroup(NamedTuple):
    """The draws that share a kernel."""

    kernel: Kernel
    draws: np.ndarray  # their positions among all the draws
    coefficients: np.ndarray  # (draws, kernel.size)

    @classmethod
    def each(cls, parts: Sequence[Process | None]) -> list[ProcessGroup]:
        """Sort the draws into groups by their kernels."""
        found: dict[bytes, dict[int, Process]] = {}
        for draw, part in enumerate(parts):
            if part is not None:
                found.setdefault(part.kernel.key, {})[draw] = part
        groups = []
        for own in found.values():
            kernels, coefficients = zip(*own.values(), strict=True)
            groups.append(cls(kernels[0], np.array(list(own)), np.array(coefficients, np.float64)))
        return groups

    def __call__(self, X: np.ndarray) -> np.ndarray:
        """Each draw's value at each row of X, (draws, rows)."""
        out = np.empty((len(self.draws), len(X)))
        for start in range(0, len(X), 4 * _TILE):
            rows = slice(start, start + 4 * _TILE)
            out[:, rows] = products(self.coefficients, self.kernel.features(X[rows]))
        return out


def matern(order: int, points: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    """The kernel matrix, (points, landmarks), from (points, read) and (read, landmarks)."""
    exponents = np.zeros((len(points), landmarks.shape[1]))
    factors = np.ones(exponents.shape if order else (0, 0))
    _matern(np.array(POLYNOMIALS[order]), points, landmarks, exponents, factors)
    np.exp(exponents, out=exponents)
    return np.multiply(exponents, factors, out=exponents) if order else exponents


def products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """left @ right.T. Unlike in BLAS, an entry's rounding does not depend on the other rows."""
    out = np.empty((len(left), len(right)))
    _products(left, right, out)
    return out


@entry_point
def _matern(
    polynomial: np.ndarray,
    points: np.ndarray,
    landmarks: np.ndarray,
    exponents: np.ndarray,
    factors: np.ndarray,
) -> None:
    c1, c2, c3, c4 = polynomial[1], polynomial[2], polynomial[3], polynomial[4]
    for row in range(len(points)):
        exponent = exponents[row]
        for column in range(len(landmarks)):
            value, others = points[row, column], landmarks[column]
            if c1 == 0:
                for index in range(len(others)):
                    exponent[index] -= abs(value - others[index])
                continue
            factor = factors[row]
            for index in range(len(others)):
                a = abs(value - others[index])
                a = a if a < _FARTHEST else _FARTHEST
                exponent[index] -= a
                factor[index] *= 1 + a * (c1 + a * (c2 + a * (c3 + a * c4)))


@vectorised
def _four_by_two(
    left: np.ndarray, right: np.ndarray, row: int, column: int, out: np.ndarray
) -> None:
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
                _four_by_two(left, right, row, column, out)
