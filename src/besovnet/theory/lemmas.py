"""The inequalities that the proof rests on, for any network size: (9), (13) to (15), (28) to (31).

L counts affine maps. A result is a float, or an `mpmath.mpf` if it is outside the range of float64.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import mpmath

from besovnet.errors import InputError
from besovnet.model.reals import Real, log_add, positive, real, safe_exp
from besovnet.theory.exact import precise, show, whole

if TYPE_CHECKING:
    from besovnet.model.priors import Prior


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
    if real(a, "a") != 0:
        least = 2 * positive(a, "a") * mpmath.exp(log_constant)
        if epsilon < least * (1 - 1e-12):
            raise InputError(
                f"(9) needs ε ≥ 2aL(B∨1)^(L−1)(W+1)^L = {show(least)}, but ε = {show(epsilon)}. "
                "Raise ε or lower a."
            )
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


@dataclass(frozen=True)
class PriorMass:
    """(28) to (30): the prior mass within ε/4 of any one network of Φ(L, W, S, B)."""

    t: Real  # how far each of the S large parameters may lie from its target
    log_y: Real  # (29): log(t·g(B)), a lower bound on the log probability that one of them does
    log_u: Real  # the log probability that one of the other parameters lies within ±a
    log_bound: Real  # (30): S·log y + (T − S)·log u


@precise
def prior_mass_bound(
    prior: Prior, *, epsilon: Real, L: int, W: int, S: int, T: int, B: Real, a: Real
) -> PriorMass:
    """A lower bound on the mass that T independent draws from `prior` give to a ball.

    It holds where the density does not rise on (0, B].
    """
    S, T, B, a = _checked_sieve(S, T, B, a)
    t = positive(epsilon, "epsilon") / mpmath.mpf(4) / mpmath.exp(log_lipschitz(L, W, B))
    if a > t * (1 + mpmath.mpf(1e-12)):
        raise InputError(
            f"(28) needs a ≤ t = ε/(4L(B∨1)^(L−1)(W+1)^L) = {show(t)}, but a = {show(a)}. Lower a."
        )
    t = min(t, B)
    log_y = mpmath.log(t) + prior.log_density(B)
    log_beyond = prior.log_tail(a)
    if log_beyond < -1:
        log_u = mpmath.log1p(-safe_exp(log_beyond))
    else:
        log_u = mpmath.log(-mpmath.expm1(log_beyond))
    log_bound = S * log_y + ((T - S) * log_u if T > S else 0)
    return PriorMass(real(t), real(log_y), real(log_u), real(log_bound))


@dataclass(frozen=True)
class SieveMass:
    """(31): the prior mass outside the sieve Φ(L, W, S, B, a), in logs."""

    log_too_large: Real  # T·v: some parameter exceeds B
    log_too_many: Real  # (15): more than S parameters exceed a
    log_bound: Real  # the sum of the two probabilities, capped at 1


@precise
def sieve_bound(prior: Prior, *, S: int, T: int, B: Real, a: Real) -> SieveMass:
    """An upper bound on the chance that T independent draws from `prior` leave the sieve."""
    S, T, B, a = _checked_sieve(S, T, B, a)
    too_large = mpmath.log(T) + prior.log_tail(B)
    density, log_beyond = mpmath.mpf(S) / T, prior.log_tail(a)
    if S == T:
        too_many = -mpmath.inf
    elif log_beyond >= mpmath.log(density):
        too_many = 0  # (15) says nothing unless 1 − u < S/T
    else:  # This is (14) in terms of log p, since p itself can be too small even for mpmath.
        misses = (T - S) * (mpmath.log1p(-density) - mpmath.log1p(-safe_exp(log_beyond)))
        too_many = -S * (mpmath.log(density) - log_beyond) - misses
    total = log_add(too_large, too_many)
    return SieveMass(real(too_large), real(too_many), real(0 if total > 0 else total))


def _checked_sieve(S: int, T: int, B: Real, a: Real) -> tuple[int, int, Real, Real]:
    S, T = whole(S, "S", 1), whole(T, "T", 1)
    if S > T:
        raise InputError(f"S counts some of the T parameters, but S = {S} and T = {T}.")
    return S, T, positive(B, "B"), positive(a, "a")
