"""The inequalities that the proof rests on, for any network size: (9) and (13) to (15).

L counts affine maps. A result is a float, or an `mpmath.mpf` if it is outside the range of float64.
"""

import math

import mpmath

from besovnet.errors import InputError
from besovnet.model.reals import Real, positive, real
from besovnet.theory.exact import precise, show, whole


def log_lipschitz(L: int, W: int, B: Real) -> Real:
    """log(L (B∨1)^(L−1) (W+1)^L), the log of the Lipschitz constant of f as a function of θ."""
    L, W, B = whole(L, "L", 1), whole(W, "W", 1), positive(B, "B")
    return mpmath.log(L) + (L - 1) * mpmath.log(max(B, 1)) + L * mpmath.log(W + 1)


@precise
def log_covering_bound(epsilon: Real, L: int, W: int, S: int, B: Real, a: Real = 0) -> Real:
    """(9): a bound on log N(ε, Φ(L, W, S, B, a), ‖·‖∞), for networks on at most W inputs.

    Φ(L, W, S, B, a) has at most S parameters larger than `a`, and none larger than B.
    """
    L, W, S = whole(L, "L", 1), whole(W, "W", 1), whole(S, "S", 1)
    epsilon, log_constant = positive(epsilon, "epsilon"), log_lipschitz(L, W, B)
    least = 2 * positive(a, "a") * mpmath.exp(log_constant) if real(a, "a") else 0
    if epsilon < least * (1 - 1e-12):
        raise InputError(f"(9) needs ε ≥ 2aL(B∨1)^(L−1)(W+1)^L = {show(least)}. Lower a.")
    log_range = mpmath.log(max(real(B), 1)) + L * mpmath.log(W + 1)
    # The formula is negative only when one ball around f = 0 covers every network.
    return real(max(0, (S + 1) * (mpmath.log(2 / mpmath.mpf(epsilon)) + log_constant + log_range)))


@precise
def perturbation_bound(epsilon: Real, L: int, W: int, B: Real, d: int = 1) -> Real:
    """(13): the most that f moves on [−1, 1]^d when no parameter moves by more than ε.

    Both networks must have all their parameters within ±B.
    """
    if whole(d, "d", 1) > whole(W, "W", 1):
        raise InputError(f"(13) needs d ≤ W, but d = {d} and W = {W}. Take W = {d} for a bound.")
    return real(positive(epsilon, "epsilon") * mpmath.exp(log_lipschitz(L, W, B)))


@precise
def relative_entropy(a: Real, p: Real) -> Real:
    """(14): H(a, p) = a log(a/p) + (1 − a) log((1 − a)/(1 − p))."""
    a, p = _probability(a, "a"), _probability(p, "p")
    if a == p:
        return 0.0
    if p in (0, 1):
        return math.inf
    hits = a * mpmath.log(a / p) if a > 0 else 0
    misses = (1 - a) * (mpmath.log1p(-a) - mpmath.log1p(-p)) if a < 1 else 0
    return real(hits + misses)


@precise
def log_binomial_tail_bound(trials: int, a: Real, p: Real) -> Real:
    """(15): −trials·H(a, p), an upper bound on log P(X ≥ a·trials) for X ~ Binomial(trials, p)."""
    if not _probability(p, "p") < _probability(a, "a") < 1:
        raise InputError(f"(15) needs 0 ≤ p < a < 1, but p = {p} and a = {a}.")
    return real(-whole(trials, "trials", 1) * mpmath.mpf(relative_entropy(a, p)))


def _probability(value: Real, name: str) -> Real:
    if not 0 <= real(value, name) <= 1:
        raise InputError(f"{name} is a probability, so within 0 and 1, not {value}.")
    return value if isinstance(value, mpmath.mpf) else mpmath.mpf(real(value))
