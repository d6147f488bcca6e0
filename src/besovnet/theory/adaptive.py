"""A prior on the size N, for the theorem's network on one input whose smoothness is unknown.

With d = m = 1 the design has L = 3, W = N·W₀ and S = (2W₀² + 1)·N for any s, so a class enters
only through N and through E = n·ε_n² in η = exp(−K·E/S). Every size takes the E of s = 1, the
smoothest class that m = 1 admits, which charges no function more prior mass than its own rate
allows. The inclusion rate η·S/T then lets more units reach the output as N grows. With each size's
own E = N·log³n, η would be the same for all, a larger N would only make kinks rarer, and the
posterior would sit at the least N that holds the network.

A network of size N has of order N parameters, each to be told to within a power of 1/N, so its
entropy is of order N log N. The prior charges that: it is proportional to N^−N.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp

from besovnet.model.specification import Sizes
from besovnet.theory.sizing import BesovClass, sizes

K = 5.0
DEPTH = 3
_RAREST = 1e-300  # from about 200,000 rows, the least sizes' rates would underflow
_TWO_TERMS = sizes(2, BesovClass.of(1, 0.5, 1.5))
WIDTH, SPARSITY = _TWO_TERMS.W // 2, _TWO_TERMS.S // 2  # W and S, over N


def smoothest_size(rows: int) -> float:
    """n^(1/(2s+1)) at s = 1."""
    return rows ** (1 / 3)


def prior_on_sizes(rows: int) -> Sizes:
    """N runs from 1 to that of s = 1/4, where the prior has long since left no mass."""
    N = np.arange(1.0, math.ceil(smoothest_size(rows) ** 2) + 1)
    W, S = WIDTH * N, SPARSITY * N
    eta = np.exp(-K * smoothest_size(rows) * math.log(rows) ** 3 / S)
    # At N = 1, S exceeds the number of parameters.
    inclusions = np.maximum(eta * np.minimum(S / _parameters(W), 1), _RAREST)
    charges = N * np.log(N)
    return Sizes(
        WIDTH, tuple(inclusions.tolist()), tuple((-charges - logsumexp(-charges)).tolist())
    )


class Size(NamedTuple):
    """One size against the theorem's design, at one n. See `size_at`."""

    N: int
    probability: float
    L: int
    W: int
    S: int
    s: float | None  # None where L = 3 is the depth of no design with this N
    p: float | None
    K: float  # at which the inclusion rate is η·S/T, with E = N·log³n


def size_at(rows: int, prior: Sizes, N: int, probability: float) -> Size:
    """The class whose design has this size and the bound B = c·n, and the size's constant K.

    s solves N = n^(1/(2s+1)), and p solves N^Ξ = n. They have 1/p − 1/2 < s < 1/p, so m = 1 admits
    them just where s < 1.
    """
    W, S, log_n = prior.width * N, SPARSITY * N, math.log(rows)
    constant = S * math.log(S / _parameters(W) / prior.inclusions[N - 1]) / (N * log_n**3)
    s = (log_n / math.log(N) - 1) / 2 if N < rows < N**3 else None
    p = s and 1 / (0.5 + s**2 / (s + 1))
    return Size(N, probability, DEPTH, W, S, s, p, round(constant, 9))


def _parameters(W: Any) -> Any:
    """T."""
    return W**2 + 4 * W + 1
