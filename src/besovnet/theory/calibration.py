"""The named priors, with their scales solved from (16) and (17)."""

from __future__ import annotations

import math
from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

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
from besovnet.theory.exact import precise, show
from besovnet.theory.sizing import Design


def is_cut_at(prior: Prior, B: Real) -> bool:
    """Whether `prior`, or its slab, has exactly B as its bound."""
    return bool(getattr(getattr(prior, "slab", prior), "bound", None) == B)


def _rescaled(prior: Prior, design: Design) -> Prior:
    """`prior` at the scale where P(|θ| > a_n) = η_n·S/T. Its bound moves too, unless it is B."""
    if not hasattr(prior, "scale") or not is_cut_at(prior, design.B):
        return _stretched(prior, _stretch(prior, design.a_n, design.log_share))
    cut: Any = prior
    try:
        unit = replace(cut, scale=1, bound=math.inf)
    except InputError:  # a density that has no integral until it is cut
        unit = replace(cut, scale=1)
    scale = cut.scale
    for _ in range(200):  # a change of scale also changes how much is cut off
        before, scale = scale, _stretch(unit, design.a_n, design.log_share)
        if abs(mpmath.log(scale / before)) < 1e-13 * abs(design.log_share):
            break
        unit = replace(cut, scale=1, bound=design.B / scale)
    return replace(cut, scale=scale)


def _stretch(prior: Prior, a: Real, log_tail: Real) -> Real:
    return a / mpmath.exp(float(prior.log_size_at(np.array([float(log_tail)]))[0]))


def _stretched(prior: Prior, factor: Real) -> Prior:
    lengths = [name for name in ("scale", "bound") if hasattr(prior, name)]
    if not lengths:
        raise InputError(
            f"A {type(prior).__name__} has no scale to solve for. Give its density to CustomPrior."
        )
    prior = copy(prior)  # the shape is the same, so a CustomPrior keeps its table
    for name in lengths:
        object.__setattr__(prior, name, real(getattr(prior, name) * factor))
    return prior


def _with_spike(slab: Prior, design: Design) -> Prior:
    """The slab takes half of the mass η_n·S/T that belongs beyond a_n, and the spike the rest."""
    inclusion = real(mpmath.exp(design.log_share) / 2)
    rest = inclusion * (2 - safe_exp(slab.log_tail(design.a_n))) / (1 - mpmath.mpf(inclusion))
    if not rest < 1:
        raise _too_short(slab, design)
    return SpikeAndSlab(inclusion, slab, _stretch(Gaussian(1), design.a_n, mpmath.log(rest)))


@precise
def with_narrow_spike(slab: Prior, design: Design, widest: Real) -> Prior:
    """The slab takes all of the mass η_n·S/T beyond a_n, under a spike of sd at most `widest`.

    (16) bounds the spike's width only from above, so this meets the same conditions.
    """
    log_inclusion = design.log_share - slab.log_tail(design.a_n)
    if not log_inclusion < 0:
        raise _too_short(slab, design)
    spike_sd = min(widest, real(mpmath.mpf(design.a_n) / 40))  # 40 sds leave no mass beyond a_n
    return SpikeAndSlab(real(mpmath.exp(log_inclusion)), slab, spike_sd)


def _too_short(slab: Prior, design: Design) -> InputError:
    return InputError(
        f"The slab {slab} must reach beyond a_n = {show(design.a_n)}. Widen it, or raise c."
    )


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
    slab and gets its inclusion rate and spike solved. Any other prior is rescaled, and so
    is its bound unless that is `design.B`.
    """
    if isinstance(prior, SpikeAndSlab):
        return _with_spike(prior.slab, design)
    if isinstance(prior, Prior):
        prior = _rescaled(prior, design)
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
