"""The theorem's own network (4) and prior, for designs in which few weights reach the output."""

import math
from collections.abc import Sequence

import mpmath

from besovnet.engines.base import PriorSetting
from besovnet.engines.sparse.state.priors import spike_and_slab
from besovnet.errors import InputError, marked
from besovnet.model.priors import Prior, SpikeAndSlab, Student, Uniform
from besovnet.model.reals import Real, real
from besovnet.model.specification import Architecture, LayerPrior, Sizes
from besovnet.theory import adaptive
from besovnet.theory.calibration import with_narrow_spike
from besovnet.theory.exact import show
from besovnet.theory.lemmas import perturbation_bound
from besovnet.theory.sizing import Design, design

_SPIKE_REACH = 40  # Beyond this many sds, a Gaussian's tail is smaller than any float64.
_ROUNDING = 2.0**-53
# A design with L = 3 expects at most 1,700 live weights, and a deeper one tens of thousands.
_MOST_LIVE_WEIGHTS = 5000
_BOUNDS = (0.01, 1e100)  # for B: a Student slab must keep some mass, and B² must fit a float
_SLABS = {"spike-student": lambda B: Student(3, 1, B), "spike-uniform": Uniform}


def theorem_network(
    rows: int, inputs: int, prior: PriorSetting, s: float, p: float, bound_constant: float | None
) -> tuple[Architecture, Prior | Sequence[LayerPrior]]:
    """The network (4) and its prior. A named slab is cut at B, under a spike that meets (16)."""
    plan = design(rows, inputs, s, p, c=1 if bound_constant is None else bound_constant)
    architecture = Architecture(plan.L - 1, plan.W)
    if isinstance(prior, str | None):
        _check_size(plan, float(mpmath.exp(plan.log_share)))
        slab, spike_sd = _slab(prior, plan.B), widest_spike(architecture, inputs, plan.B)
        return architecture, with_narrow_spike(slab, plan, spike_sd)
    weights = [prior] if isinstance(prior, Prior) else [layer.weights for layer in prior]
    _check_size(plan, max(float(spike_and_slab(part).inclusion) for part in weights))
    return architecture, prior


def any_size(
    rows: int, inputs: int, prior: PriorSetting, p: float, bound_constant: float | None
) -> tuple[Architecture, Prior, Sizes]:
    """The network and the prior at the size N at which chains start, and the prior on N.

    All sizes share the bound B = c·n, at which one weight can rise between neighbouring rows, and
    the spike of the widest network.
    """
    if inputs > 1:
        raise InputError(
            f"For {inputs:,} inputs the theorem's network is too deep for the sparse engine, which "
            "takes one input. "
            + marked('Use the default architecture, or give s and use {engine="dense"}.')
        )
    if p != math.inf or not isinstance(prior, str | None):
        raise InputError(
            "p, and a prior of your own, go with one design. Give its smoothness too, such as "
            "s=0.6 with p=1.5, or leave them out, and the network's size is learned."
        )
    sizes, bound = adaptive.prior_on_sizes(rows), rows * (bound_constant or 1.0)
    size, depth = math.ceil(adaptive.smoothest_size(rows)), adaptive.DEPTH - 1
    spike_sd = widest_spike(Architecture(depth, len(sizes.inclusions) * sizes.width), 1, bound)
    start = SpikeAndSlab(sizes.inclusions[size - 1], _slab(prior, bound), spike_sd)
    return Architecture(depth, size * sizes.width), start, sizes


def _slab(name: str | None, bound: Real) -> Prior:
    name = name or "spike-student"
    if name not in _SLABS:
        raise InputError(
            marked('With {architecture="theorem"}, the sparse engine takes only the priors ')
            + f"{' and '.join(_SLABS)}, which meet the theorem's conditions. For {name!r}, "
            + marked('use {engine="dense"}.')
        )
    if not _BOUNDS[0] <= bound <= _BOUNDS[1]:
        raise InputError(
            f"The theorem's bound on a parameter is B = {show(bound)} here, and the sparse engine "
            f"needs {_BOUNDS[0]:g} to {_BOUNDS[1]:g}. B is proportional to bound_constant, and "
            "grows without limit as s comes down to 1/p − 1/2."
        )
    return _SLABS[name](bound)


def widest_spike(architecture: Architecture, inputs: int, bound: Real) -> Real:
    """The spike's sd at which the perturbation bound (13) falls to rounding error."""
    if bound == math.inf:  # Unbounded weights could magnify any spike but the point mass.
        return 0.0
    depth, width = architecture.hidden_layers + 1, max(architecture.width, inputs)
    gain = mpmath.mpf(perturbation_bound(1, depth, width, bound))
    return real(_ROUNDING / (_SPIKE_REACH * gain))


def live_weights(plan: Design, inclusion: float) -> float:
    """About how many weights have a path to the output a priori, counting down from it."""
    units, weights = 1.0, 0.0
    for above_first in range(plan.L - 1, 0, -1):
        edges = units * plan.W * inclusion
        before, units = units, -plan.W * math.expm1(-edges / plan.W)
        if math.isclose(units, before, rel_tol=1e-6, abs_tol=1e-9):  # The rest are alike.
            weights += above_first * edges
            break
        weights += edges
    return weights + units * plan.d * inclusion


def _check_size(plan: Design, inclusion: float) -> None:
    if (live := live_weights(plan, inclusion)) > _MOST_LIVE_WEIGHTS:
        raise InputError(
            f"The theorem's network has {plan.L:,} layers of width {plan.W:,} here. About "
            f"{show(live, 2)} of its weights reach the output, and the sparse engine allows "
            f"{_MOST_LIVE_WEIGHTS:,}. So it takes one input with 1/p − 1/2 < s < min(1, 1/p), such "
            "as s=0.9 with p=1. Lowering s or p only widens the Besov space. "
            + marked('To keep this network, use {engine="dense"}, which samples every parameter.')
        )
