"""A prior on the size N of the theorem's network, for one input of unknown smoothness.

With d = m = 1, the design has L = 3, W = N·W₀ and S = (2W₀² + 1)·N whatever s is. So the Besov
class affects the prior only through N, and through E = n·ε_n² in η = exp(−K·E/S).

Every N uses the E of s = 1, the smoothest class that m = 1 admits. That is the smallest E, so no
function is penalised more than its own rate allows, and the inclusion rate η·S/T connects more
units to the output as N grows. If each N used its own E = N·log³n, all would have the same η. A
larger N would then only make kinks rarer, and the posterior would settle on the smallest N that can
hold the network.

A network of size N has of order N parameters, each needed to within a power of 1/N, so its metric
entropy is of order N log N. The prior on N is therefore proportional to N^−N.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from besovnet.model.specification import Architecture, Sizes

K = 5.0
DEPTH, WIDTH, SPARSITY = 3, 20, 801  # L, W/N and S/N of the design (4) for d = m = 1
_MIN_INCLUSION = 1e-300  # From about 200,000 rows on, the rates of small N would underflow.


def smoothest_size(rows: int) -> float:
    """The design's N = n^(1/(2s+1)) for s = 1, before rounding."""
    return rows ** (1 / 3)


def prior_on_sizes(rows: int) -> Sizes:
    """The prior on N from 1 to n^(2/3), the N of s = 1/4. Larger N have negligible mass."""
    N = np.arange(1.0, math.ceil(smoothest_size(rows) ** 2) + 1)
    S = SPARSITY * N  # At N = 1 this exceeds T, the number of parameters.
    T = [Architecture(DEPTH - 1, WIDTH * int(size)).parameters(1) for size in N]
    eta = np.exp(-K * smoothest_size(rows) * math.log(rows) ** 3 / S)
    inclusions = np.maximum(eta * np.minimum(S / T, 1), _MIN_INCLUSION)
    log_weights = -N * np.log(N)
    log_probabilities = log_weights - logsumexp(log_weights)
    return Sizes(WIDTH, tuple(inclusions.tolist()), tuple(log_probabilities.tolist()))


class Size(NamedTuple):
    """One size N, compared with the theorem's design at one n. See `size_at`."""

    N: int
    probability: float
    L: int
    W: int
    S: int
    s: float | None  # None if no design with L = 3 has this N
    p: float | None
    K: float  # the K for which the inclusion rate equals η·S/T, with E = N·log³n


def size_at(rows: int, prior: Sizes, N: int, probability: float) -> Size:
    """Find the Besov class whose design has this N and the bound B = c·n, and the implied K.

    s solves N = n^(1/(2s+1)), and p solves N^Ξ = n. They satisfy 1/p − 1/2 < s < 1/p, so m = 1
    admits them if and only if s < 1.
    """
    W, S, log_n = prior.width * N, SPARSITY * N, math.log(rows)
    T = Architecture(DEPTH - 1, W).parameters(1)
    constant = S * math.log(S / T / prior.inclusions[N - 1]) / (N * log_n**3)
    s = (log_n / math.log(N) - 1) / 2 if N < rows < N**3 else None
    p = s and 1 / (0.5 + s**2 / (s + 1))
    return Size(N, probability, DEPTH, W, S, s, p, round(constant, 9))
