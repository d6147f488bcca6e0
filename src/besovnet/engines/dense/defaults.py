"""Builds the dense engine's specification from the user's settings and the defaults."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from besovnet import theory
from besovnet.engines.base import PriorSetting, check_theorem_settings, stated_layers
from besovnet.engines.dense.plan import check_size
from besovnet.errors import InputError, marked
from besovnet.likelihoods import likelihood_of
from besovnet.model import priors
from besovnet.model.priors import Gaussian, Prior, SpikeAndSlab, Student, Uniform
from besovnet.model.specification import Architecture, LayerPrior, LikelihoodSettings, Specification

_ARCHITECTURE = Architecture(hidden_layers=3, width=32)
_BIASES = Gaussian(0.3)
_FAN_IN = 8  # the expected number of a unit's incoming weights that are in the slab

# Each family maps a typical weight size and an inclusion probability to a prior.
_FAMILIES: dict[str, Callable[[float, float], Prior]] = {
    "spike-uniform": lambda size, share: SpikeAndSlab(share, Uniform(size * math.sqrt(6 / share))),
    "spike-student": lambda size, share: SpikeAndSlab(share, Student(3, size / math.sqrt(share))),
    "gaussian-mixture": lambda size, share: SpikeAndSlab(
        share, Gaussian(size * math.sqrt(2 / share)), spike_sd=size / 100
    ),
    "gaussian": lambda size, share: Gaussian(size * math.sqrt(2)),
    "laplace": lambda size, share: priors.Laplace(size),
    "student": lambda size, share: Student(3, size),
    "horseshoe": lambda size, share: priors.Horseshoe(size * math.sqrt(share)),
}


def specify(
    rows: int,
    inputs: int,
    *,
    architecture: Architecture | str | None = None,
    prior: PriorSetting = None,
    likelihood: LikelihoodSettings,
    s: float | None = None,
    p: float = math.inf,
    bound_constant: float | None = None,
) -> Specification:
    """Fill in the defaults, and refuse what the dense engine cannot sample."""
    if isinstance(prior, str) and prior not in _FAMILIES:
        refusal = f"The dense engine has no prior {prior!r}. Choose from {', '.join(_FAMILIES)}, "
        raise InputError(refusal + marked('or use {engine="sparse"} for its own priors.'))
    check_theorem_settings(architecture == "theorem", prior, s, p, bound_constant)
    if isinstance(architecture, str):  # The only name that the settings allow is "theorem".
        shape, prior = _theorem(rows, inputs, prior, s, p, bound_constant)
    elif architecture is None and not isinstance(prior, str | Prior | None):
        shape = Architecture(max(len(prior) - 1, 1), _ARCHITECTURE.width)
    else:
        shape = architecture or _ARCHITECTURE
    check_size(shape, rows, inputs)
    layers = _layers(shape, inputs, prior)
    if any(layer.hyperprior for layer in layers):
        raise InputError(marked('The dense engine has no hyperpriors. Use {engine="sparse"}.'))
    if likelihood.kind != "constant":
        refusal = f"The dense engine samples constant Gaussian noise only, not {likelihood.kind!r}."
        raise InputError(refusal + marked(' Use {engine="sparse"} for that.'))
    if (sd := likelihood_of(likelihood).known_sd) is not None and not 1e-6 <= sd <= 1e15:
        raise InputError(
            f"The known noise sd is {sd:.3g} times the sd of y. The dense engine works in float32, "
            + marked('and needs 1e-6 to 1e15 times. Check its units, or use {engine="sparse"}.')
        )
    return Specification(shape, layers, likelihood, unit_cube=architecture == "theorem")


def _layers(shape: Architecture, inputs: int, prior: PriorSetting) -> tuple[LayerPrior, ...]:
    fan_ins = [inputs, *[shape.width] * shape.hidden_layers]
    if prior is None:
        # The first layer's prior is sparse and heavy-tailed, so that it selects inputs.
        used = min(inputs, _FAN_IN)
        first = SpikeAndSlab(used / inputs, Student(1.5, 0.4 / math.sqrt(used)))
        middle = [Student(4, 1.2 / math.sqrt(shape.width))] * (shape.hidden_layers - 1)
        weights: list[Prior] = [first, *middle, Student(4, 1 / math.sqrt(shape.width))]
    elif isinstance(prior, str):
        # The scale is such that each layer roughly preserves the variance of its inputs.
        weights = [_FAMILIES[prior](1 / math.sqrt(n), min(0.5, _FAN_IN / n)) for n in fan_ins]
    else:
        return stated_layers(prior, len(fan_ins))
    return tuple(LayerPrior(layer, _BIASES) for layer in weights)


def _theorem(
    rows: int, inputs: int, prior: PriorSetting, s: float | None, p: float, constant: float | None
) -> tuple[Architecture, Prior | Sequence[LayerPrior]]:
    """The network (4), and the calibrated prior where it is given by name."""
    if s is None:
        raise InputError(marked('{architecture="theorem"} needs the smoothness s, as in {s=0.63}.'))
    design = theory.design(rows, inputs, s, p)
    shape = Architecture(design.L - 1, design.W)
    check_size(shape, rows, inputs)
    if not isinstance(prior, str | None):
        return shape, prior
    name = prior or "spike-uniform"
    if constant is None:
        constant = _unit_gain_constant(rows, inputs, s, p, name)
    return shape, theory.calibrate(name, theory.design(rows, inputs, s, p, c=constant))


def _unit_gain_constant(rows: int, inputs: int, s: float, p: float, name: str) -> float:
    """The c in B = c·N^Ξ at which a layer's gain, W·E[θ²]/2, is 1.

    Over dozens of layers, a larger gain blows the output up and a smaller one loses the input.
    Without a slab the gain does not depend on c, which is then left at 1.
    """
    constant = 1.0
    log_tails = np.log((np.arange(1000) + 0.5) / 1000)
    for _ in range(8):
        design = theory.design(rows, inputs, s, p, c=constant)
        prior = theory.calibrate(name, design)
        if not isinstance(prior, SpikeAndSlab):
            break
        square = float(prior.inclusion) * np.mean(np.exp(2 * prior.slab.log_size_at(log_tails)))
        constant /= math.sqrt(design.W * square / 2)
    return float(f"{constant:.3g}")
