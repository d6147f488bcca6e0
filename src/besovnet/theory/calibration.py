"""The named priors, with their scales solved from (16) and (17)."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import mpmath
import numpy as np

from besovnet.errors import InputError
from besovnet.model.priors import (
    Gaussian,
    Horseshoe,
    Laplace,
    Prior,
    SpikeAndSlab,
    Student,
    Uniform,
)
from besovnet.model.reals import Real, real, safe_exp
from besovnet.theory.exact import precise
from besovnet.theory.sizing import Design


def _rescaled(prior: Prior, design: Design) -> Prior:
    """`prior` stretched, bound and all, until P(|θ| > a_n) = η_n·S/T."""
    return _stretched(prior, _stretch(prior, design.a_n, design.log_share))


def _stretch(prior: Prior, a: Real, log_tail: Real) -> Real:
    log_size = float(prior.log_size_at(np.array([float(log_tail)]))[0])
    if not np.isfinite(log_size):
        raise InputError(f"No scale of {prior} meets (17): its tail does not reach η_n·S/T.")
    return a / mpmath.exp(log_size)


def _stretched(prior: Prior, factor: Real) -> Prior:
    lengths = {name: getattr(prior, name) for name in ("scale", "bound") if hasattr(prior, name)}
    if not lengths:
        raise InputError(f"{prior} has no scale to solve for. Give a function of the design.")
    return replace(prior, **{name: size * factor for name, size in lengths.items()})  # type: ignore[type-var]


def _with_spike(slab: Prior, design: Design) -> Prior:
    """The slab takes half of the mass η_n·S/T that belongs beyond a_n, and the spike the rest."""
    inclusion = real(mpmath.exp(design.log_share) / 2)
    rest = inclusion * (2 - safe_exp(slab.log_tail(design.a_n))) / (1 - mpmath.mpf(inclusion))
    return SpikeAndSlab(inclusion, slab, _stretch(Gaussian(1), design.a_n, mpmath.log(rest)))


def _gaussian_mixture(design: Design) -> Prior:
    """The widest Gaussian slab that meets (19) with K₀ = K."""
    sd = design.B / mpmath.sqrt(2 * design.K * mpmath.mpf(design.n_eps2))
    return _with_spike(Gaussian(sd), design)


_FAMILIES: dict[str, Callable[[Design], Prior]] = {
    "spike-uniform": lambda design: _with_spike(Uniform(design.B), design),
    "spike-student": lambda design: _with_spike(Student(3, 1, design.B), design),
    "gaussian-mixture": _gaussian_mixture,
    "gaussian": partial(_rescaled, Gaussian(1)),
    "laplace": partial(_rescaled, Laplace(1)),
    "student": partial(_rescaled, Student(3, 1)),
    "horseshoe": partial(_rescaled, Horseshoe(1)),
}
PRIOR_NAMES = tuple(_FAMILIES)


@precise
def calibrate(prior: str | Prior, design: Design) -> Prior:
    """The prior of a family that has P(|θ| > a_n) = η_n·S/T, and so meets (16) and (17).

    `prior` is one of `PRIOR_NAMES`, or a prior to take the shape from. A `SpikeAndSlab` keeps its
    slab and gets its inclusion rate and spike solved. Any other prior is rescaled.
    """
    if isinstance(prior, SpikeAndSlab):
        return _with_spike(prior.slab, design)
    if isinstance(prior, Prior):
        return _rescaled(prior, design)
    if not isinstance(prior, str) or prior not in _FAMILIES:
        raise InputError(f"There is no prior {prior!r}. Choose from {', '.join(PRIOR_NAMES)}.")
    return _FAMILIES[prior](design)
