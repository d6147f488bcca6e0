"""Checks the theorem's shape condition: the density g is continuous and never rises on [0, B]."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from besovnet.model.density_table import FINEST, FLOOR
from besovnet.model.priors import (
    CustomPrior,
    Gaussian,
    Horseshoe,
    Laplace,
    Prior,
    SpikeAndSlab,
    Student,
    Uniform,
)
from besovnet.model.reals import Real, float_log
from besovnet.theory.exact import show


class Flaw(NamedTuple):
    what: str
    remedy: str
    size: float = math.inf  # the rise or the jump in log g


RISES = "g rises somewhere on t > 0"
_POLE = Flaw("g is infinite at 0", "Flatten g within ±a_n, or take Student's t.")


def shape_flaw(prior: Prior, B: Real) -> Flaw | None:
    """The first flaw found, if any. Every prior is symmetric by construction."""
    if isinstance(prior, SpikeAndSlab):
        if prior.spike_sd == 0 and prior.inclusion < 1:
            return Flaw("the spike is a point mass, not a density", "Give it an sd below a_n.")
        return shape_flaw(prior.slab, B)
    if isinstance(prior, Horseshoe):
        return _POLE
    if prior.support < B * (1 - 1e-8) and _ends_in_a_jump(prior):
        return Flaw(
            f"g jumps down at {show(prior.support)}, inside B = {show(B)}",
            "Move its bound out to B, or lower c.",
        )
    if isinstance(prior, Gaussian | Laplace | Student | Uniform):
        return None
    if not isinstance(prior, CustomPrior):
        prior = CustomPrior(prior.log_density, bound=prior.support)
    return _tabulated_flaw(prior, B)


def _ends_in_a_jump(prior: Prior) -> bool:
    edge, middle = (prior.log_density(prior.support * share) for share in (1 - 1e-8, 0.5))
    return not isinstance(prior, CustomPrior) or bool(edge > middle - 8)


def _tabulated_flaw(prior: CustomPrior, B: Real) -> Flaw | None:
    """Look for a flaw in the tabulated density of log |θ|, whose `nodes` are values of log |θ|."""
    nodes, heights = prior.table.nodes, prior.table.heights
    log_g, log_scale = heights - nodes, float_log(prior.scale)
    tolerance = 1e-9 * (1 + abs(log_g).clip(max=1e12))
    rise = np.where(heights > FLOOR, log_g - np.minimum.accumulate(log_g) - tolerance, 0)
    if nodes[0] > -100 or rise.max() > 0:  # If the table starts far from 0, then g(0) = 0.
        size = float(rise.max()) if nodes[0] <= -100 else math.inf
        return Flaw(RISES, "Make it largest at 0, and never rising.", size)
    if log_g[0] > np.interp(nodes[0] / 2, nodes, log_g) + 1e-3:
        return _POLE
    steps = -np.diff(log_g)
    jumps = (np.diff(nodes) <= FINEST) & (steps > 1e-3 * (1 + log_g[0] - log_g[:-1]))
    jumps &= nodes[1:] < min(float_log(B) - log_scale, nodes[-1] - 1e-5) - 1e-8
    if jumps.any():
        first = int(np.argmax(jumps))
        where = show(prior.scale * math.exp(min(nodes[first], 700)))
        return Flaw(f"g jumps down at {where}", "Make it continuous up to B.", float(steps[first]))
    return None
