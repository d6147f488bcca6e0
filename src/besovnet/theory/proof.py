"""The bounds that the proof gives for Lemma 3's three conditions, relative to nε_n²."""

from dataclasses import dataclass
from typing import Any

import mpmath

from besovnet.errors import InputError
from besovnet.model.priors import Prior
from besovnet.model.reals import Real, positive, real
from besovnet.theory.calibration import calibrate
from besovnet.theory.conditions import OUT_OF_REACH, RISES, shape_flaw
from besovnet.theory.exact import plain, precise
from besovnet.theory.lemmas import (
    PriorMass,
    SieveMass,
    log_covering_bound,
    prior_mass_bound,
    sieve_bound,
)
from besovnet.theory.sizing import Design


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
    if (flaw := shape_flaw(prior, design.B)) and flaw.what == RISES:
        raise InputError(f"(29) needs a density that never rises, but {RISES}. {flaw.remedy}")
    L, W, S, T, B, a = design.L, design.W, design.S, design.T, design.B, design.a_n
    E, epsilon = mpmath.mpf(design.n_eps2), mpmath.mpf(design.epsilon_n)

    def sparsity(factor: Real) -> int:
        return min(T, max(S, int(mpmath.ceil(mpmath.mpf(factor) * S)))) if factor > 1 else S

    def sieve_at(factor: Real) -> SieveMass:
        return sieve_bound(prior, S=sparsity(factor), T=T, B=B, a=a)

    entropy = log_covering_bound(epsilon / 36, L, W, sparsity(kappa), B, a)
    mass = prior_mass_bound(prior, epsilon=epsilon, L=L, W=W, S=S, T=T, B=B, a=a)
    sieve = sieve_at(kappa)
    if mpmath.isnan(mass.log_bound) or mpmath.isnan(sieve.log_bound):
        raise InputError(f"The prior cannot give its density and tail at B. {OUT_OF_REACH}")
    variance = mpmath.mpf(sigma) ** 2
    C = max(-mass.log_bound / E, 2 / variance)
    needed = C + 2 / variance

    def suffices(factor: Real) -> bool:
        return bool(-sieve_at(factor).log_bound > needed * E)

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
