"""The named priors, calibrated by solving (16) and (17) for their scales."""

import math
from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import mpmath
import numpy as np

from besovnet.errors import InputError
from besovnet.model import priors
from besovnet.model.priors import Prior, SpikeAndSlab
from besovnet.model.reals import Real, real, safe_exp
from besovnet.theory.exact import precise, show
from besovnet.theory.sizing import Design

_TOO_NARROW = "The slab must reach beyond the design's a_n. Widen it, or raise c."


def slab_of(prior: Prior) -> Prior:
    """The slab of a spike-and-slab prior. Any other prior is returned as it is."""
    return prior.slab if isinstance(prior, SpikeAndSlab) else prior


def is_cut_at(prior: Prior, B: Real) -> bool:
    """Whether `prior`, or its slab, is truncated at exactly ±B."""
    return bool(getattr(slab_of(prior), "bound", None) == B)


def _rescaled(prior: Prior, design: Design) -> Prior:
    """`prior`, with its scale and bound multiplied so that P(|θ| > a_n) = η_n·S/T."""
    lengths = [name for name in ("scale", "bound") if hasattr(prior, name)]
    if not lengths:
        raise InputError("This prior has no scale to solve for. Give its density to CustomPrior.")
    factor = _scale_factor(prior, design.a_n, design.log_share)
    prior = copy(prior)  # The shape is unchanged, so a CustomPrior need not be tabulated again.
    for name in lengths:
        object.__setattr__(prior, name, real(getattr(prior, name) * factor))
    return prior


def _rescaled_within_B(prior: Any, design: Design) -> Prior:
    """Like `_rescaled`, for a prior whose truncation at B is to stay there."""
    try:
        standard = replace(prior, scale=1, bound=math.inf)
    except InputError:  # The density is integrable only once it is truncated.
        standard = replace(prior, scale=1)
    scale = prior.scale
    for _ in range(200):  # Rescaling changes how much mass the truncation removes, so iterate.
        before, scale = scale, _scale_factor(standard, design.a_n, design.log_share)
        if abs(mpmath.log(scale / before)) < 1e-13 * abs(design.log_share):
            break
        standard = replace(prior, scale=1, bound=design.B / scale)
    return replace(prior, scale=scale)


def _scale_factor(prior: Prior, a: Real, log_tail: Real) -> Real:
    """The factor by which to scale `prior` so that log P(|θ| > a) equals `log_tail`."""
    return a / mpmath.exp(float(prior.log_size_at(np.array([float(log_tail)]))[0]))


def _with_spike(slab: Prior, design: Design) -> Prior:
    """Add a spike so that P(|θ| > a_n) = η_n·S/T, with half of that as the inclusion rate."""
    inclusion = real(mpmath.exp(design.log_share) / 2)
    rest = inclusion * (2 - safe_exp(slab.log_tail(design.a_n))) / (1 - mpmath.mpf(inclusion))
    if not rest < 1:  # `rest` is the share of the spike that must lie beyond a_n.
        raise InputError(_TOO_NARROW)
    spike_sd = _scale_factor(priors.Gaussian(1), design.a_n, mpmath.log(rest))
    return SpikeAndSlab(inclusion, slab, spike_sd)


@precise
def with_narrow_spike(slab: Prior, design: Design, widest: Real) -> Prior:
    """Add a spike of sd at most `widest`, so narrow that only the slab reaches beyond a_n.

    The inclusion rate is solved from P(|θ| > a_n) = η_n·S/T. (16) bounds the spike's width only
    from above, so this prior meets the same conditions as one from `calibrate`.
    """
    log_inclusion = design.log_share - slab.log_tail(design.a_n)
    if not log_inclusion < 0:
        raise InputError(_TOO_NARROW)
    spike_sd = min(widest, real(mpmath.mpf(design.a_n) / 40))  # At 40 sds, the tail is negligible.
    return SpikeAndSlab(real(mpmath.exp(log_inclusion)), slab, spike_sd)


def _gaussian_mixture(design: Design) -> Prior:
    """The widest Gaussian slab that meets (19) with K₀ = K."""
    sd = design.B / mpmath.sqrt(2 * design.K * mpmath.mpf(design.n_eps2))
    return _with_spike(priors.Gaussian(sd), design)


_FAMILIES: dict[str, Callable[[Design], Prior]] = {
    "spike-uniform": lambda design: _with_spike(priors.Uniform(design.B), design),
    "spike-student": lambda design: _with_spike(priors.Student(3, 1, design.B), design),
    "gaussian-mixture": _gaussian_mixture,
    "gaussian": partial(_rescaled, priors.Gaussian(1)),
    "laplace": partial(_rescaled, priors.Laplace(1)),
    "student": partial(_rescaled, priors.Student(3, 1)),
    "horseshoe": partial(_rescaled, priors.Horseshoe(1)),
}
PRIOR_NAMES = tuple(_FAMILIES)


@precise
def calibrate(prior: str | Prior, design: Design) -> Prior:
    """The prior of a family that has P(|θ| > a_n) = η_n·S/T, and so meets (16) and (17).

    `prior` is one of `PRIOR_NAMES`, or a prior to take the shape from. A `SpikeAndSlab` keeps its
    slab and gets its inclusion rate and spike solved. Any other prior is rescaled together with its
    bound, except that a bound at `design.B` stays there.
    """
    if isinstance(prior, SpikeAndSlab):
        return _with_spike(prior.slab, design)
    if isinstance(prior, Prior):
        keeps_bound = hasattr(prior, "scale") and is_cut_at(prior, design.B)
        prior = _rescaled_within_B(prior, design) if keeps_bound else _rescaled(prior, design)
        if not abs(prior.log_tail(design.a_n) / design.log_share - 1) < 1e-9:
            raise InputError(
                f"No scale was found at which this {type(prior).__name__} has P(|θ| > a_n) = "
                f"η_n·S/T = {show(mpmath.exp(design.log_share))}: its tail cannot be resolved that "
                "far out. Use it as the slab of a SpikeAndSlab."
            )
        return prior
    if not isinstance(prior, str) or prior not in _FAMILIES:
        raise InputError(f"There is no prior {prior!r}. Choose from {', '.join(PRIOR_NAMES)}.")
    return _FAMILIES[prior](design)
