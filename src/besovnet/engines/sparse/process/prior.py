"""The Gaussian process's prior on the distinct rows, and functions through given values."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from scipy import special
from scipy.linalg import blas
from scipy.spatial import KDTree

from besovnet.engines.sparse.process.evidence import JITTER, cholesky, covariance, solved
from besovnet.engines.sparse.tuning import Tuning
from besovnet.model.clusters import numbered
from besovnet.model.kernels import Kernel, Process

_STRETCHES = 100 ** np.linspace(0, 1, 13) ** 2  # The first leaves the spectrum as it is.


@dataclass(frozen=True, eq=False)
class Prior:
    """A cell is a distinct row of inputs, and each cell is a landmark of the kernel."""

    kernel: Kernel
    cells: np.ndarray  # (rows,): the cell of each row
    design: np.ndarray  # (cells, terms), of the linear part
    variances: np.ndarray  # (terms,)
    waves: np.ndarray  # (cells, waves)
    factor: np.ndarray  # the lower Cholesky factor of the covariance

    @classmethod
    def of(cls, kernel: Kernel, X: np.ndarray, design: np.ndarray, variances: np.ndarray) -> Prior:
        """The kernel is given these rows as its landmarks, and its waves."""
        cells, rng = numbered(X.T), np.random.default_rng(0)
        firsts = np.unique(cells, return_index=True)[1]
        waves = np.vstack([_waves(kernel, part, rng) for part in range(len(kernel.orders))])
        kernel = replace(kernel, landmarks=kernel.points(X[firsts]), waves=waves)
        design, at_cells = design[firsts], kernel.waves_at(kernel.landmarks)
        whole = covariance(kernel.covariances(), design, variances)
        jitter = rng.normal(0, np.sqrt(JITTER * whole.diagonal()))
        factor = cholesky(whole, 0.0)

        # If the features were exact, their whitened values would have a square of 1 for each cell.
        # Rescaling the waves to that removes most of their error in the sd between the landmarks.
        of_waves, of_others = (
            np.sum(blas.dtrsm(1.0, factor.T, features, trans_a=True) ** 2)
            for features in (at_cells, np.column_stack([design * np.sqrt(variances), jitter]))
        )
        gain = np.sqrt(np.clip((len(firsts) - of_others) / of_waves, 1 / 2, 2))
        waves[:, -1] *= gain
        return cls(kernel, cells, design, variances, gain * at_cells, factor)

    @classmethod
    def of_errors(cls, reads: np.ndarray, widths: np.ndarray, X: np.ndarray) -> Prior:
        """A process of variance 1 that forgets a row within about the distance to the next."""
        ones, count = np.ones((1, len(reads))), len(reads)
        blank = np.zeros((count, 0)), np.zeros((0, count + 2))
        kernel = Kernel(reads, widths, np.zeros(1, int), np.ones(1), ones, ones, *blank)
        points = np.unique(kernel.points(X).T, axis=0)
        gap = np.median(KDTree(points).query(points[:: 1 + len(points) // 256], [2], p=1)[0])
        kernel = replace(kernel, rates=ones / np.clip(gap, 1e-3, 2 * count))
        return cls.of(kernel, X, np.zeros((len(X), 1)), np.zeros(1))

    @property
    def features(self) -> int:
        """How many standard normal numbers `through` takes."""
        return len(self.variances) + len(self.kernel.waves)

    def covariance(self) -> np.ndarray:
        """Its lower triangle, computed anew."""
        return covariance(self.kernel.covariances(), self.design, self.variances)

    def draw(self, rng: Generator) -> np.ndarray:
        return blas.dtrmv(self.factor.T, rng.standard_normal(len(self.factor)), trans=1)

    def through(self, values: np.ndarray, normals: np.ndarray) -> tuple[np.ndarray, Process]:
        """The slopes and the process of a function that has these values in the cells.

        The `normals` give a function from the prior, and kernels at the landmarks make up the rest.
        """
        slopes, waves = np.split(normals, [len(self.variances)])
        slopes = np.sqrt(self.variances) * slopes
        rest = solved(self.factor, values - self.design @ slopes - self.waves @ waves)
        slopes = slopes + self.variances * (rest @ self.design)
        return slopes, Process(self.kernel, np.append(rest, waves))


def _waves(kernel: Kernel, part: int, rng: Generator) -> np.ndarray:
    """Random waves whose sum has the covariance of one part, laid out as in `Kernel.waves`.

    In the part's spectrum, a factor varies with a chance of its share. Its frequency is then
    Student's t for a number, and uniform for a category. Between close landmarks only the far tail
    of that spectrum matters, so it is reached by importance sampling. Half of the waves have the
    odds and frequencies of all factors stretched, and the others those of one that surely varies.
    """
    count, shares, is_number = Tuning.waves, kernel.shares[part], kernel.widths == 1
    df, factors = 2 * kernel.orders[part] + 1, np.arange(len(shares))
    stretches = np.resize(_STRETCHES, count)[:, None]
    is_single = np.arange(count)[:, None] % 2 == 1
    chosen = is_single & (factors == rng.integers(len(factors), size=(count, 1)))
    stretches = np.where(is_single & ~chosen, 1.0, stretches)
    chances = shares * stretches / (1 - shares + shares * stretches)
    varies = chosen | (rng.random(chances.shape) < chances)
    frequencies = stretches * rng.standard_t(df, chances.shape) / np.sqrt(df)

    # These are the logs of each stretched density over the spectrum's, (stretches, waves, factors).
    each, squares = _STRETCHES[:, None, None], frequencies**2
    gains = (df + 1) / 2 * (np.log1p(squares) - np.log1p(squares / each**2)) - np.log(each)
    gains = np.where(is_number, gains, 0.0)
    of_all = np.sum(varies * (gains + np.log(each)) - np.log(1 - shares + shares * each), axis=2)
    of_one = special.logsumexp(np.where(varies, gains - np.log(shares), -np.inf), axis=2)
    ratios = special.logsumexp([of_all, of_one - np.log(len(factors))], axis=(0, 1))
    amplitudes = np.sqrt(2 * kernel.sizes[part] * special.softmax(-ratios))
    turns = rng.uniform(0, 2 * np.pi, (count, len(factors) + 1))
    frequencies = varies * np.where(is_number, frequencies * kernel.rates[part], turns[:, :-1])
    return np.column_stack([frequencies, turns[:, -1], amplitudes])
