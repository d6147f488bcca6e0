"""The bounds that the proof gives for Lemma 3's three conditions: (28) to (31)."""

from dataclasses import dataclass
from typing import Any

import mpmath

from besovnet.errors import InputError
from besovnet.model.priors import Prior
from besovnet.model.reals import Real, log_add, positive, real, safe_exp
from besovnet.theory.calibration import calibrate
from besovnet.theory.conditions import OUT_OF_REACH, RISES, check_shape
from besovnet.theory.exact import plain, precise, show, whole
from besovnet.theory.lemmas import log_covering_bound, log_lipschitz
from besovnet.theory.sizing import Design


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
        raise InputError(f"(28) needs a ≤ t = ε/(4L(B∨1)^(L−1)(W+1)^L) = {show(t)}. Lower a.")
    t = min(t, B)
    log_y = mpmath.log(t) + prior.log_density(B)
    log_beyond = prior.log_tail(a)
    if log_beyond < -1:  # Each form of log(1 − e^x) is accurate at one end only.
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


@dataclass(frozen=True)
class Lemma3:
    """Each `*_ratio` is an exponent divided by nε_n², for a sieve of sparsity κS."""

    n_eps2: Real
    sigma: float
    kappa: Real
    entropy: Real  # the log covering number of the sieve: (6), (20), (23)
    entropy_ratio: Real  # must stay bounded
    prior_mass: PriorMass  # (7), (21), (30)
    prior_mass_ratio: Real  # C₁: must stay bounded
    sieve: SieveMass  # (8), (22), (31)
    sieve_ratio: Real  # must exceed `needed_ratio`
    needed_ratio: Real  # C + 2/σ² with C = max(C₁, 2/σ²), which is free of y's units
    needed_ratio_printed: Real  # Cσ² + 2, as in (8)
    sieve_suffices: bool
    least_kappa: Real | None  # the smallest κ at which the sieve suffices, or None if none does

    def to_dict(self) -> dict[str, Any]:
        """Strict JSON. A number outside float64 becomes text."""
        return plain(self)


@precise
def lemma3(prior: str | Prior, design: Design, *, sigma: float = 1, kappa: Real = 1) -> Lemma3:
    """The three exponents at the design's n. A named prior is calibrated, and a `Prior` is not.

    `sigma` is the noise sd. `kappa` ≥ 1 lets the sieve hold κS large parameters, up to all T.
    """
    sigma, kappa = float(positive(sigma, "sigma")), positive(kappa, "kappa")
    if kappa < 1:
        raise InputError(f"The sieve must hold the approximating network: κ ≥ 1, not {kappa}.")
    prior = prior if isinstance(prior, Prior) else calibrate(prior, design)
    if (shape := check_shape(prior, design.B)).detail == RISES:
        raise InputError(f"(29) needs a density that never rises, but {RISES}. {shape.remedy}")
    L, W, S, T, B, a = design.L, design.W, design.S, design.T, design.B, design.a_n
    E, epsilon = mpmath.mpf(design.n_eps2), mpmath.mpf(design.epsilon_n)

    def sparsity(factor: Real) -> int:
        return min(T, max(S, int(mpmath.ceil(mpmath.mpf(factor) * S)))) if factor > 1 else S

    entropy = log_covering_bound(epsilon / 36, L, W, sparsity(kappa), B, a)
    mass = prior_mass_bound(prior, epsilon=epsilon, L=L, W=W, S=S, T=T, B=B, a=a)
    sieve = sieve_bound(prior, S=sparsity(kappa), T=T, B=B, a=a)
    if mpmath.isnan(mass.log_bound) or mpmath.isnan(sieve.log_bound):
        raise InputError(f"The prior cannot give its density and tail at B. {OUT_OF_REACH}")
    variance = mpmath.mpf(sigma) ** 2
    C = max(-mass.log_bound / E, 2 / variance)
    needed = C + 2 / variance

    def suffices(factor: Real) -> bool:
        return bool(-sieve_bound(prior, S=sparsity(factor), T=T, B=B, a=a).log_bound > needed * E)

    # Find the smallest sufficient κ by bisection on the log scale.
    low, high = mpmath.mpf(1), mpmath.mpf(2 * T) / S
    attainable = suffices(high)
    if suffices(low):
        high = low
    while attainable and high > low * (1 + 1e-9):
        middle = mpmath.sqrt(low * high)
        low, high = (low, middle) if suffices(middle) else (middle, high)
    return Lemma3(
        n_eps2=design.n_eps2,
        sigma=sigma,
        kappa=kappa,
        entropy=entropy,
        entropy_ratio=real(entropy / E),
        prior_mass=mass,
        prior_mass_ratio=real(-mass.log_bound / E),
        sieve=sieve,
        sieve_ratio=real(-sieve.log_bound / E),
        needed_ratio=real(needed),
        needed_ratio_printed=real(C * variance + 2),
        sieve_suffices=suffices(kappa),
        least_kappa=real(high * (1 + 1e-15)) if attainable else None,
    )
