"""The stack's members and their priors, which follow from the numbers of rows and inputs."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import brentq

from besovnet.engines.base import PriorSetting, check_theorem_settings, stated_layers
from besovnet.engines.sparse.running import effort
from besovnet.engines.sparse.state.priors import prior_tables, spike_and_slab
from besovnet.engines.sparse.theorem import any_size, theorem_network, widest_spike
from besovnet.engines.sparse.tuning import Tuning
from besovnet.errors import InputError, marked
from besovnet.likelihoods import KINDS, likelihood_of
from besovnet.likelihoods.base import Likelihood
from besovnet.model.priors import Prior, SpikeAndSlab, Student, Uniform
from besovnet.model.specification import (
    Architecture,
    Boxes,
    Hyperprior,
    LayerPrior,
    LikelihoodSettings,
    Member,
    Specification,
)

PRIOR_NAMES = ("spike-student", "spike-uniform", "spike-and-slab")
HIDDEN_LAYERS = 2
NOISE_DEPTH = 3  # the affine maps of the noise's network
_FAVOURED_INPUTS = 10  # a priori, the boxes' edges fall on about this many inputs
_FEWEST_BOXES, _WEAKEST_BOX = 30, 0.05
_FEW_CELLS = 200  # With fewer rows times inputs, the prior favours few units.
_FAN_IN = 2.5  # the mean number of parents of a last-layer unit
# In the Gaussian process, the constant has this variance where f's usual size is 1. The log of a
# column's setting has the first sd about the mean of its set, and that mean has the second.
CONSTANT_VARIANCE, COLUMN_SD, SET_SD = 10.0, 2.0, 3.0
ROWS_A_COLUMN = 5  # With fewer rows for each column than this, the first sd shrinks.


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
    """Fill in the defaults, and refuse what the sparse engine cannot sample."""
    literal, default_shape = isinstance(architecture, str), architecture is None
    sizes = None
    check_theorem_settings(literal, prior, s, p, bound_constant)
    if isinstance(architecture, str):
        if s is None:
            architecture, prior, sizes = any_size(rows, inputs, prior, p, bound_constant)
        else:
            architecture, prior = theorem_network(rows, inputs, prior, s, p, bound_constant)
    if architecture is None:
        depth = HIDDEN_LAYERS if isinstance(prior, str | Prior | None) else len(prior) - 1
        architecture = Architecture(depth, effort.width(rows))
    if prior is None or isinstance(prior, str):
        layers = _named_prior(prior or PRIOR_NAMES[0], architecture, rows, inputs)
    else:
        layers = stated_layers(prior, architecture.hidden_layers + 1)
    prior_tables(layers, inputs)  # It refuses a slab that the sampler does not know.
    _check_spikes(layers, architecture, inputs)
    linear, kinds = isinstance(prior, str | None), likelihood_of(likelihood).members
    members = [Member(kind, kind, layers) for kind in kinds]
    if prior is None and default_shape:
        if KINDS[likelihood.kind].allows_stack:
            members = _networks(members, rows, inputs)
        own = likelihood_of(replace(likelihood, kind=kinds[0]))
        if rows <= effort.process_rows(own):
            # Under a log link, a slope on a column with a long tail could predict a vast mean.
            process = Member("process", own.kind, layers, own.has_log_link, has_units=False)
            members.append(replace(process, kernel="learned"))
    stack = tuple(members) if len(members) > 1 else ()
    return Specification(architecture, layers, likelihood, literal, linear, stack, sizes)


def _networks(members: list[Member], rows: int, inputs: int) -> list[Member]:
    """The default network under each likelihood, and those with boxes and with directions.

    A network that reads the inputs' ranks spreads its units evenly over the rows, but loses any
    exact linear relation among the inputs. So if there are several, the first reads the raw inputs.
    """
    plain, *others = members
    ranked = [replace(each, ranked=True) for each in others]
    members = [replace(plain, name="plain", ranked=not others), *ranked]
    boxes = Boxes(concentration=min(1.0, _FAVOURED_INPUTS / inputs))
    members.append(Member("boxes", plain.likelihood, _box_layers(plain, rows, inputs), True, boxes))
    if Tuning.directions <= inputs <= Tuning.direction_inputs and rows >= Tuning.direction_rows:
        members.append(replace(plain, name="directions", directions=Tuning.directions))
    return members


def _box_layers(plain: Member, rows: int, inputs: int) -> tuple[LayerPrior, ...]:
    """The priors of boxes, whose sides range from soft to sharp.

    With several inputs they favour many small boxes, like the many weak trees of a forest.
    """
    (first, deep, output), bound, width = plain.layers, _bound(rows), effort.width(rows)
    slabs = tuple(Student(df, scale, bound) for df in (2, 0.5) for scale in (3, 1, 10))
    weights = replace(spike_and_slab(deep.weights), slab=slabs[0])
    edges = Hyperprior((float(weights.inclusion),), (1.0,), slabs, _shares(np.ones(len(slabs))))
    if inputs >= Tuning.many_modes:
        least = _WEAKEST_BOX * KINDS[plain.likelihood].usual_size
        output = _output_layer(width, rows, inputs, _FEWEST_BOXES, least, df=12)
    return first, LayerPrior(weights, _bias(4, 0.15, bound), edges), output


def noise_network_prior(rows: int, inputs: int) -> tuple[Architecture, tuple[LayerPrior, ...]]:
    """The network for the log of the noise sd: few units, unless the residuals ask for more."""
    architecture, bound = Architecture(NOISE_DEPTH - 1, 64), _bound(rows)
    width = architecture.width
    deep = LayerPrior(SpikeAndSlab(1.5 / width, Student(2, 1, bound)), _bias(4, 1, bound))
    counts = _geometric(0.25, width / 4, 2)
    slab = Student(4, 0.4, bound)
    hyperprior = Hyperprior(tuple(counts / width), _shares(counts**-0.5), (slab,), (1.0,))
    level = _bias(8, min(3.0, 0.5 + rows / 100), bound)  # Few rows are weak evidence of a tiny sd.
    output = LayerPrior(SpikeAndSlab(2 / width, slab), level, hyperprior)
    return architecture, (_first_layer(inputs, bound), deep, output)


def process_medians(factors: int, groups: int, likelihood: Likelihood) -> dict[str, np.ndarray]:
    """The prior medians of the Gaussian process's settings, as logs and logits.

    Each part has f's usual size, in a product about four columns vary at once, and a length scale
    is a third of an input's range. The noise's entry is only where the search begins.
    """
    size = 2 * math.log(likelihood.usual_size)
    return {
        "noise": np.log([0.2]),
        "outputs": np.zeros(likelihood.outputs),
        "rates": np.full((2, factors), math.log(1.5)),
        "shares": np.full((2, factors), math.log(min(1.0, 4 / factors))),
        "sizes": np.full(2, size),
        "slopes": np.full(groups, size - math.log(groups)),
    }


def _bound(rows: int) -> float:
    """The bound B on each parameter. A ramp this steep can rise between two neighbouring rows."""
    return max(200.0, 4.0 * rows)


def _named_prior(
    name: str, architecture: Architecture, rows: int, inputs: int
) -> tuple[LayerPrior, ...]:
    if name not in PRIOR_NAMES:
        known = f"The sparse engine takes the priors {', '.join(PRIOR_NAMES)}, and not {name!r}. "
        raise InputError(known + marked('For priors without a spike, use {engine="dense"}.'))
    bound, width, depth = _bound(rows), architecture.width, architecture.hidden_layers
    deep = [_deep_layer(width, bound, last=layer == depth) for layer in range(2, depth + 1)]
    layers = (_first_layer(inputs, bound), *deep, _output_layer(width, rows, inputs))
    if name == "spike-uniform":
        bounds = (2.0, *[20.0] * len(deep), 3.0)
        layers = tuple(map(_with_uniform_slab, layers, bounds))
    spike_sd = 0.0 if name == "spike-and-slab" else widest_spike(architecture, inputs, bound)

    def spiked(prior: Prior) -> Prior:
        return replace(spike_and_slab(prior), spike_sd=spike_sd)

    return tuple(replace(at, weights=spiked(at.weights), biases=spiked(at.biases)) for at in layers)


def _first_layer(inputs: int, bound: float) -> LayerPrior:
    """Weights and biases of order 1, which place the kinks. Each input has a rate of its own."""
    most = float(np.clip(1.7 / inputs, 0.5, 0.98))
    rates = _geometric(0.03 / max(inputs, 3), most, 1.6)
    mean = min(0.8 * most, 2 / inputs) if inputs > 1 else 0.95
    power = brentq(lambda power: np.dot(rates, _shares(rates**power)) - mean, -10, 20)
    slab = Student(8, 1, bound)
    hyperprior = Hyperprior(tuple(rates), _shares(rates**power), (slab,), (1.0,))
    return LayerPrior(SpikeAndSlab(mean, slab), _bias(8, 0.6, bound), hyperprior)


def _deep_layer(width: int, bound: float, last: bool) -> LayerPrior:
    """Each unit has few parents. The data choose the weights' tail, and heavy tails make jumps."""
    fan_in = _FAN_IN if last else 1.0
    rate = fan_in / (width + fan_in)
    slabs = tuple(Student(df, 1, bound) for df in (0.3, 0.6, 1.2, 3))
    hyperprior = Hyperprior((rate,), (1.0,), slabs, _shares(np.ones(len(slabs))))
    return LayerPrior(SpikeAndSlab(rate, slabs[0]), _bias(4, 1, bound), hyperprior)


def _output_layer(
    width: int, rows: int, inputs: int, fewest: int = 1, least: float = 0.003, df: float = 4
) -> LayerPrior:
    """The data choose between a few large units and many small ones.

    The expected number of units is at least `fewest`, and their weights' scale at least `least`.
    """
    counts, bound = _geometric(fewest, 0.8 * effort.width(rows), 1.15), _bound(rows)
    slabs = tuple(Student(df, float(scale), bound) for scale in _geometric(least, 4, 1.25))
    rates = counts / (width + counts)
    # With a power of 1, every number of units is as likely. On a short series that would smear one
    # jump over many small units, which its few rows cannot tell apart from the jump itself.
    chances = _shares(counts ** float(np.clip(math.log2(rows * inputs / _FEW_CELLS), -1, 1)))
    hyperprior = Hyperprior(tuple(rates), chances, slabs, _shares(np.ones(len(slabs))))
    start = SpikeAndSlab(20 / (width + 20), Student(4, 0.3, bound))
    return LayerPrior(start, _bias(4, 1, bound), hyperprior)


def _with_uniform_slab(layer: LayerPrior, bound: float) -> LayerPrior:
    weights = replace(spike_and_slab(layer.weights), slab=Uniform(bound))
    hyperprior = layer.hyperprior and replace(
        layer.hyperprior, slabs=(weights.slab,), slab_probabilities=(1.0,)
    )
    return LayerPrior(weights, SpikeAndSlab(1.0, Uniform(2.0)), hyperprior)


def _bias(df: float, scale: float, bound: float) -> Prior:
    return SpikeAndSlab(1.0, Student(df, scale, bound))


def _geometric(first: float, last: float, ratio: float) -> np.ndarray:
    return np.geomspace(first, last, 1 + round(math.log(last / first, ratio)))


def _shares(weights: np.ndarray) -> tuple[float, ...]:
    return tuple(map(float, weights / weights.sum()))


def _check_spikes(layers: Sequence[LayerPrior], architecture: Architecture, inputs: int) -> None:
    priors = [spike_and_slab(part) for layer in layers for part in (layer.weights, layer.biases)]
    choices = [slab for layer in layers if layer.hyperprior for slab in layer.hyperprior.slabs]
    bound = max(float(slab.support) for slab in [*choices, *(prior.slab for prior in priors)])
    widest, spike_sd = widest_spike(architecture, inputs, bound), max(p.spike_sd for p in priors)
    if spike_sd > widest:
        raise InputError(
            "The sparse engine treats the spike as zero, which needs spike_sd of at most "
            f"{float(widest):.2g} here, not {float(spike_sd):.2g}. "
            + marked('Narrow the spike, bound the slab, or use {engine="dense"}.')
        )
