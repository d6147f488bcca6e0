"""A kernel on the rows of a fit, as the eigenvectors in which its prior is diagonal."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import linalg, special

from besovnet._compile import entry_point, vectorised
from besovnet.model.clusters import numbered
from besovnet.model.kernels import LINEAR, Kernel, Process, matern, products
from besovnet.model.observations import StandardRows

_WAVES = 256
_STRETCHES = 1.5 ** np.arange(1, 13)
_NEGLIGIBLE = 1e-14  # of the largest eigenvalue: smaller ones are rounding error
_BLOCK = 4096  # rows


class Settings(NamedTuple):
    """What the warm-up chooses from the data. The size of the wide part is sampled."""

    order: int  # as in `Kernel`
    rates: np.ndarray  # (inputs,): one over each length scale, or 0 for an input that is not read
    size: float  # the median of the half-Cauchy prior on its sd
    landmarks: int  # the most. With fewer than the distinct rows, it lies in their kernels' span.

    def novelty(self, inputs: np.ndarray) -> float:
        """The sd, over the wide part's, of what is new where one of these goes from -1 to 1."""
        distances = 2 * self.rates[inputs]
        if self.order == LINEAR:
            return float(np.sqrt(np.mean(distances**2)))
        kept = matern(self.order, distances[:, None].copy(), np.zeros((1, 1)))
        return float(np.sqrt(max(1 - np.mean(kept**2), 0)))


@dataclass(frozen=True, eq=False)
class Basis:
    """On the distinct rows, the wide part is `vectors` @ scores / `roots`.

    The scores are independent, with variances sd² * `variances`.
    """

    settings: Settings
    kernel: Kernel
    cells: np.ndarray  # (rows,): the number of each row's distinct inputs
    roots: np.ndarray  # (cells,): of their weights, which the precisions are about proportional to
    vectors: np.ndarray  # (cells, rank) float32, orthonormal
    variances: np.ndarray  # (rank,)
    weights: np.ndarray  # (kernels or slopes, rank): from scores to a draw's coefficients
    amplitudes: np.ndarray  # (waves,), or for a linear kernel (slopes,)
    echoes: np.ndarray  # (rank, waves): the scores of each wave at the landmarks

    @classmethod
    def of(cls, settings: Settings, data: StandardRows) -> Basis:
        reads, rng = np.flatnonzero(settings.rates), np.random.default_rng(0)
        centres, rates = data.inputs[:, reads].mean(axis=0), settings.rates[reads]
        rounded = ((data.inputs[:, reads] - centres) * rates).astype(np.float32)
        cells = numbered([np.zeros(len(data)), *rounded.T])
        points = np.array(rounded[np.unique(cells, return_index=True)[1]], np.float64, order="C")
        roots = np.sqrt(np.bincount(cells, data.weights * data.exposures / data.exposures.mean()))
        order, is_whole = settings.order, len(points) <= settings.landmarks
        landmarks = (
            points if is_whole else points[rng.permutation(len(points))[: settings.landmarks]]
        )
        landmarks = landmarks[: 0 if order == LINEAR else None].T.copy()
        has_waves = is_whole and order != LINEAR and len(reads) > 0
        frequencies, amplitudes = _waves(order, len(reads), _WAVES * has_waves, rng)
        kernel = Kernel(
            np.array(order), reads, centres, rates, landmarks.astype(np.float32), frequencies
        )
        if order == LINEAR:  # What the rows leave open of the slopes plays the part of the waves.
            features, amplitudes = roots[:, None] * points, np.ones(len(reads) * is_whole)
            variances, vectors = _eigen(features @ features.T)
            weights, waves = features.T @ vectors / variances, features[:, : len(amplitudes)]
        elif is_whole:
            variances, vectors = _eigen(roots[:, None] * matern(order, points, landmarks) * roots)
            weights, waves = (
                roots[:, None] * vectors / variances,
                roots[:, None] * kernel.waves(points),
            )
        else:
            variances, vectors, weights = _in_span(order, points, roots, landmarks)
            waves = np.zeros((len(points), 0))
        echoes = vectors.T @ waves.astype(vectors.dtype)
        vectors, weights = np.ascontiguousarray(vectors, np.float32), np.ascontiguousarray(weights)
        return cls(settings, kernel, cells, roots, vectors, variances, weights, amplitudes, echoes)

    def values(self, scores: np.ndarray) -> np.ndarray:
        """(rows,)"""
        out = np.empty(len(self.vectors), np.float32)
        _times(self.vectors, scores.astype(np.float32), out)
        return (out / self.roots)[self.cells]

    def scores(self, values: np.ndarray) -> np.ndarray:
        """The reverse, for a value in each cell that has been multiplied by its root."""
        out = np.zeros(len(self.variances), np.float32)
        _times_transposed(self.vectors, values.astype(np.float32), out)
        return out.astype(np.float64)

    def drawn(self, scores: np.ndarray, sd: float, rng: Generator) -> Process:
        """A function with these scores: waves from the prior, and kernels that make up the rest."""
        waves = sd * self.amplitudes * rng.standard_normal(len(self.amplitudes))
        rest = products(self.weights, scores - products(waves[None], self.echoes))[:, 0]
        if self.kernel.order == LINEAR:
            return Process(self.kernel, rest + waves if len(waves) else rest)
        return Process(self.kernel, np.append(rest, waves))


# BLAS would make a sweep depend on how many threads it has.
@vectorised
def _dot(left: np.ndarray, right: np.ndarray) -> np.float32:
    total = np.float32(0)
    for index in range(len(left)):
        total += left[index] * right[index]
    return total


@entry_point
def _times(matrix: np.ndarray, vector: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(matrix)):
        out[row] = _dot(matrix[row], vector)


@entry_point
def _times_transposed(matrix: np.ndarray, vector: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(matrix)):
        values, factor = matrix[row], vector[row]
        for column in range(len(out)):
            out[column] += factor * values[column]


def _eigen(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values, vectors = np.linalg.eigh(matrix)
    kept = np.searchsorted(values, _NEGLIGIBLE * values[-1], "right")
    return values[kept:], vectors[:, kept:]


def _in_span(
    order: int, points: np.ndarray, roots: np.ndarray, landmarks: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The variances, vectors and weights of the process given its values at the landmarks."""
    gram = matern(order, landmarks.T.copy(), landmarks)
    factor = np.linalg.cholesky(gram + 1e-9 * np.eye(len(gram)))
    features = np.empty((len(points), len(gram)))
    for start in range(0, len(points), _BLOCK):
        rows = slice(start, start + _BLOCK)
        kernels = roots[rows, None] * matern(order, points[rows], landmarks)
        features[rows] = linalg.solve_triangular(
            factor, kernels.T, lower=True, check_finite=False
        ).T
    variances, turn = _eigen(features.T @ features)
    kept = variances > 1e-11 * variances[-1]  # the square has cost half of the digits
    turn = turn[:, kept] / np.sqrt(variances[kept])
    return (
        variances[kept],
        features @ turn,
        linalg.solve_triangular(factor.T, turn, check_finite=False),
    )


def _waves(order: int, inputs: int, count: int, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    """Frequencies with their phases, and amplitudes, whose sum has the kernel's covariance.

    The spectrum is Student's t along each input. Between close landmarks only its far tail matters,
    so half of the waves are stretched, along all inputs or along one, and are weighted down for it.
    """
    if not count:
        return np.zeros((0, inputs + 1), np.float32), np.zeros(0)
    df, waves = 2 * order + 1, np.arange(count)
    frequencies = rng.standard_t(df, (count, inputs)) / np.sqrt(df)
    stretches = _STRETCHES[waves // 4 % len(_STRETCHES)]
    frequencies[2::4] *= stretches[2::4, None]
    frequencies[waves[3::4], rng.integers(inputs, size=count // 4)] *= stretches[3::4]
    squares, each = frequencies**2, _STRETCHES[:, None, None]
    gains = (df + 1) / 2 * (np.log1p(squares) - np.log1p(squares / each**2)) - np.log(each)
    along_all = special.logsumexp(gains.sum(axis=2), axis=0) - np.log(len(_STRETCHES))
    shares = 1 / (2 + np.exp(np.minimum(along_all, 600)) + np.exp(gains).mean(axis=(0, 2)))
    phases = rng.uniform(0, 2 * np.pi, count)
    return np.column_stack([frequencies, phases]).astype(np.float32), np.sqrt(
        2 * shares / shares.sum()
    )
