"""The whole model: the network's shape, a prior for each layer, and the likelihood."""

from dataclasses import dataclass

from besovnet.model.priors import Prior
from besovnet.validation import whole_number


@dataclass(frozen=True)
class Architecture:
    """`hidden_layers` layers of `width` ReLU units. The theorem's L is `hidden_layers + 1`."""

    hidden_layers: int
    width: int

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            whole_number(name, value)

    def parameters(self, inputs: int) -> int:
        """T, the number of weights and biases."""
        width, hidden = int(self.width), int(self.hidden_layers)
        return (inputs + 1) * width + (hidden - 1) * width * (width + 1) + width + 1


@dataclass(frozen=True)
class Hyperprior:
    """A discrete prior on the inclusion rate and on the slab of a layer's weights."""

    inclusions: tuple[float, ...]  # In the first layer, each input draws a rate of its own.
    inclusion_probabilities: tuple[float, ...]
    slabs: tuple[Prior, ...]
    slab_probabilities: tuple[float, ...]


@dataclass(frozen=True)
class LayerPrior:
    """The densities of one affine map's weights and biases, all drawn independently.

    With a `hyperprior`, `weights` is a spike-and-slab whose rate and slab are starting values.
    """

    weights: Prior
    biases: Prior
    hyperprior: Hyperprior | None = None


@dataclass(frozen=True)
class Sizes:
    """A prior on the network's size N = 1, 2, and so on. Each tuple has an entry for each N."""

    width: int  # Size N has hidden layers of N times this many units.
    inclusions: tuple[float, ...]  # the one inclusion rate that all parameters share
    log_probabilities: tuple[float, ...]


@dataclass(frozen=True)
class LikelihoodSettings:
    """Which likelihood a model has, and the figures of it that are fixed before sampling.

    Each likelihood subclasses this record in its own file, and adds the figures that it reads.
    """

    kind: str


@dataclass(frozen=True)
class Boxes:
    """A restriction of the prior under which each last-layer unit is a soft box.

    The unit's weights are negative and its bias is centred on `height`. So it is bounded, and each
    parent cuts off one side of it. With a `concentration`, a first-layer unit reads exactly one
    input. The inputs' chances of being read are Dirichlet with that parameter.
    """

    height: float = 1.0
    concentration: float = 0.0


@dataclass(frozen=True)
class Member:
    """One model of a stack. Each is sampled exactly, and held-out rows decide its weight."""

    name: str
    likelihood: str  # the kind of its likelihood
    layers: tuple[LayerPrior, ...]
    ranked: bool = False  # whether it reads an unevenly spread column by its ranks
    boxes: Boxes | None = None
    has_units: bool = True  # whether f has a network
    kernel: str = ""  # "learned" for a Gaussian process. Files of format 3 name other kernels.
    directions: int = 0  # how many learned sums of the inputs its units read beside the inputs


@dataclass(frozen=True)
class Specification:
    """Everything that defines the posterior, apart from the data."""

    architecture: Architecture
    layers: tuple[LayerPrior, ...]  # one for each affine map, the output's last
    likelihood: LikelihoodSettings
    unit_cube: bool = False  # the priors are for a network on [0, 1]^d, not on [-1, 1]^d
    linear: bool = False  # f has a linear part beside the network, with learned variances
    members: tuple[Member, ...] = ()  # the models of a stack; `layers` is the first one's
    # With a prior on the size, `architecture` and `layers` describe only where the chains start.
    sizes: Sizes | None = None

    @property
    def stack(self) -> tuple[Member, ...]:
        """The models to sample: the members, or this one alone."""
        return self.members or (Member(self.likelihood.kind, self.likelihood.kind, self.layers),)

    @property
    def processes(self) -> list[str]:
        """The names of the members with no network. Older model files have several."""
        return [each.name for each in self.stack if each.kernel and not each.has_units]
