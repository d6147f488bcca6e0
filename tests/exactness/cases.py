"""The small models on which the sampler is tested."""

from dataclasses import dataclass, replace

import numpy as np
from stated_likelihoods import STATED

from besovnet.likelihoods import likelihood_of
from besovnet.likelihoods.gaussian import GaussianSettings
from besovnet.model.observations import StandardRows
from besovnet.model.priors import Gaussian, SpikeAndSlab, Student, Uniform
from besovnet.model.specification import Boxes, Hyperprior, LayerPrior, LikelihoodSettings

X = np.array([[-0.9, 0.5], [-0.4, -0.8], [0.1, 0.9], [0.5, -0.2], [0.9, 0.6]])
LEVELS = np.where(np.array([[0], [1], [0], [2], [1]]) == np.arange(3), 1.0, -1.0)
GROUPS = np.array([0, 1, 1, 1])  # which variance each slope has: a number, then three levels
NOISE = GaussianSettings(shape=4.0, rate=0.5)


@dataclass(frozen=True)
class Case:
    """A model of five rows, small enough that every weight of its networks can be drawn."""

    width: int
    layers: tuple
    block_width: int
    likelihood: LikelihoodSettings = NOISE
    linear: bool = False  # whether f has a linear part; the second input is then a category
    weight: tuple | None = None
    exposure: tuple | None = None
    proposals: int = 150
    boxes: Boxes | None = None
    rows: tuple = (0, 1, 2, 3, 4)
    inputs: int | None = None  # with 1, two hidden layers may be held in pieces
    trials: tuple | None = None
    entry: tuple | None = None
    stops: tuple | None = None  # when each row is censored, if it has had no event
    directions: int = 0  # how many learned directions each output reads beside the inputs

    @property
    def X(self):
        return (np.column_stack([X[:, 0], LEVELS]) if self.linear else X)[
            list(self.rows), : self.inputs
        ]

    @property
    def data(self):
        parts = {name: getattr(self, name) for name in ("weight", "exposure", "trials", "entry")}
        parts = {name: np.array(part, float) for name, part in parts.items() if part}
        if self.trials:
            parts["weight"] = parts.get("weight", 1) * parts["trials"]
        if self.stops:
            return StandardRows(self.X, np.array(self.stops), event=np.zeros(len(X)), **parts)
        return StandardRows(self.X, np.ones(len(X)), **parts)

    @property
    def stated(self):
        return STATED[self.likelihood.kind](
            self.likelihood, self.data, *[self.stops] * bool(self.stops)
        )

    @property
    def networks(self):
        """A case for each of the likelihood's networks."""
        likelihood = likelihood_of(self.likelihood)
        cases = [self] * likelihood.outputs + [NOISE_NETWORK] * likelihood.has_noise_network
        shared = {"linear": self.linear, "rows": self.rows, "inputs": self.inputs}
        own = ("boxes", "directions")
        return [
            Case(c.width, c.layers, c.block_width, **{n: getattr(c, n) for n in own}, **shared)
            for c in cases
        ]


def _layer(rate, slab, bias_rate=0.8, hyperprior=None):
    return LayerPrior(
        SpikeAndSlab(rate, slab), SpikeAndSlab(bias_rate, Student(5, 0.8, 3)), hyperprior
    )


def _menus(rates, *slabs):
    return Hyperprior(rates, (0.4, 0.6), slabs, (0.7, 0.3))


SLAB, HEAVY, SHORT = Student(4, 1, 5), Student(1, 1, 20), Student(3, 1, 1.5)

# Three hidden layers of three units: most parents are shared, and blocks leave a unit out.
NARROW = Case(
    3,
    (_layer(0.6, SLAB), _layer(0.5, HEAVY), _layer(0.5, Gaussian(1)), _layer(0.6, SHORT)),
    block_width=2,
)
SHALLOW = Case(
    4, (_layer(0.6, SLAB, 0.4), _layer(0.35, HEAVY, 0.6), _layer(0.5, SHORT)), block_width=3
)
PIECES = replace(SHALLOW, inputs=1)
WIDE = Case(150, (_layer(0.6, SLAB), _layer(0.01, HEAVY), _layer(0.015, SLAB)), block_width=100)
UNIFORM = Case(4, (_layer(0.7, Uniform(2)), _layer(0.5, Uniform(1.5))), block_width=4)
LEARNED = Case(
    5,
    (
        _layer(0.5, SLAB, 1.0, _menus((0.25, 0.85), SLAB, Gaussian(0.6))),
        _layer(0.3, SLAB, 1.0, _menus((0.2, 0.45), HEAVY, SLAB)),
        _layer(0.3, SLAB, 1.0, _menus((0.25, 0.6), SHORT, Student(3, 0.4, 5))),
    ),
    block_width=4,
)
BOXES = replace(LEARNED, boxes=Boxes(height=0.7, concentration=0.6))
NOISE_NETWORK = Case(
    3, (_layer(0.6, SLAB), _layer(0.5, SHORT), _layer(0.5, Student(4, 0.4, 1))), block_width=3
)
