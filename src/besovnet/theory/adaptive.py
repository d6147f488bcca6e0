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

import numpy as np
from scipy.special import logsumexp

from besovnet.model.specification import Sizes
from besovnet.theory.sizing import BesovClass, sizes

K = 5.0
DEPTH = 3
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
    inclusions, charges = eta * np.minimum(S / (W**2 + 4 * W + 1), 1), N * np.log(N)
    return Sizes(
        WIDTH, tuple(inclusions.tolist()), tuple((-charges - logsumexp(-charges)).tolist())
    )


def constant_at(rows: int, N: int) -> float:
    """The K with which size N's inclusion rate is η_n·S/T for its own E = N·log³n."""
    return K * smoothest_size(rows) / N
