"""What every likelihood offers: to prepare y, to be sampled, and to predict.

Its settings are fixed from the training y before sampling. Its `Parameters`, such as σ, are sampled
beside the networks.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.random import Generator

from besovnet.likelihoods.conditionals import Conditionals
from besovnet.likelihoods.distribution import Distribution
from besovnet.likelihoods.limits import Limits
from besovnet.likelihoods.rounding import significant
from besovnet.model.observations import Observations, StandardRows
from besovnet.model.specification import LikelihoodSettings

Parameters = dict[str, np.ndarray]  # Where they are called `drawn`, the first axis is of draws.


class Standardisation(NamedTuple):
    """What follows from the training y. A likelihood works on (y - center) / scale."""

    center: float
    scale: float
    clip: float  # the bound F on the outputs in a prediction
    settings: LikelihoodSettings
    limits: Limits | None = None  # narrower bounds, which apply to stray draws


class State(NamedTuple):
    """What a likelihood sees of a chain."""

    parameters: Parameters
    data: StandardRows
    fitted: np.ndarray  # (networks, rows): the networks' present values
    rng: Generator


class Values(NamedTuple):
    """The values of each draw's networks at some rows."""

    outputs: np.ndarray  # (draws, outputs, rows)
    scales: np.ndarray = np.ones((1, 1))  # of the noise, if any: (draws, rows) or (draws, 1)
    focus: int = -1  # the class whose probability counts as the mean


@dataclass(frozen=True)
class Likelihood(ABC):
    """The distribution of y given the values of the networks, which are called its outputs."""

    settings: LikelihoodSettings  # A subclass names its own record, which a file is read into.
    class_weights: tuple[float, ...] = ()  # what multiplies each class's odds in a prediction

    kind: ClassVar[str]  # its name in model files
    title: ClassVar[str]  # its name in the summary and the report
    has_log_link: ClassVar[bool]  # whether the mean of y is the exponential of a network
    # Every parameter of a draw, with the open interval that it lies in.
    ranges: ClassVar[dict[str, tuple[float, float]]] = {}
    starts: ClassVar[Parameters] = {}  # a chain's first parameters, unless `start` computes them
    implied: ClassVar[Parameters] = {}  # the value of any parameter that older model files lack
    exported: ClassVar[tuple[str, ...]] = ()  # the parameters that mean something to a user

    has_noise_network: ClassVar[bool] = False  # a last network gives the log of the noise's scale
    has_one_sd: ClassVar[bool] = False  # a draw gives all rows of equal weight the same noise
    has_heavy_tails: ClassVar[bool] = False  # the noise itself can explain outliers
    allows_stack: ClassVar[bool] = True  # false where choosing it asks for the plain network
    usual_size: ClassVar[float] = 1.0  # the typical size of an f that explains y well
    link_cost: ClassVar[int] = 5  # the work of turning outputs into a mean, where a copy costs 1
    alternative: ClassVar[str] = ""  # what the checks advise where the residuals do not follow it
    normal_noise: ClassVar[Any] = None  # its `GaussianSettings`, if its noise is normal with one sd

    @property
    def outputs(self) -> int:
        """How many networks the mean of y depends on."""
        return 1

    @property
    def means(self) -> int:
        """How many of those describe where y lies. Any other gives its spread."""
        return self.outputs

    @property
    def shared_noise(self) -> "Likelihood | None":
        """The likelihood that all members of a stack take, if it fits better than the first's."""
        return None

    @property
    def known_sd(self) -> float | None:
        """The sd of the noise, on the likelihood's scale, if the user has given it."""
        return self.normal_noise.sd if self.normal_noise else None

    @property
    def classes(self) -> int:
        """How many classes y has, or 0 if it is not a class."""
        return 0

    @property
    def highest_density(self) -> float:
        """The cap on a held-out row's density when members are compared."""
        return np.inf

    @property
    def widest_agreement(self) -> float:
        """How far the draws of f at a row may spread, and still count as agreeing.

        Under a log link the highest draws would swamp the mean, so a wider spread is distrusted.
        """
        return 1.0 if self.has_log_link else np.inf

    @property
    def members(self) -> tuple[str, ...]:
        """The kinds of likelihood that a stack samples for this one."""
        return (self.kind,)

    @classmethod
    @abstractmethod
    def standardisation(cls, data: Observations, sd: float | None = None) -> Standardisation:
        """Fix the figures that follow from y. `sd` is the noise's, in y's units, if it is known."""

    @abstractmethod
    def guesses(self, data: StandardRows) -> np.ndarray:
        """A noisy guess of each output at each row, (outputs, rows), from that row's y alone."""

    def start(self, data: StandardRows) -> Parameters:
        """A chain's first parameters. A "level" is a second intercept, which draws add to f."""
        return {name: value.copy() for name, value in self.starts.items()}

    def strata(self, inputs: np.ndarray) -> np.ndarray | None:
        """Each row's stratum, from its encoded inputs, if strata have parameters of their own."""
        return None

    def recorded(self, state: State) -> Parameters:
        """A chain's parameters as a kept draw holds them, with whatever else prediction needs."""
        return dict(state.parameters)

    def describe(self, drawn: Parameters) -> str:
        """A sentence on what the parameters' draws say about y, where an sd would not say it."""
        return ""

    def standard(self, data: Observations, center: float, scale: float) -> StandardRows:
        """The rows on the scale that the likelihood works on."""
        with np.errstate(over="ignore"):
            y = np.clip((data.y - center) / scale, -1e200, 1e200)
        return StandardRows(**data.arrays() | {"y": y})

    def rounded(self, data: StandardRows) -> StandardRows:
        """Standard rows with rounded weights. A likelihood that rescales y rounds that too."""
        return data if data.weight is None else replace(data, weight=significant(data.weight))

    @abstractmethod
    def conditionals(self, state: State) -> Conditionals:
        """Update the parameters in place, and yield each network's number and its conditional.

        The caller updates that network, and its row of `fitted`, before it asks for the next.
        """

    @abstractmethod
    def distribution(self, drawn: Parameters, values: Values, data: StandardRows) -> Distribution:
        """The predictive distribution of y at these rows."""

    def centred(self, outputs: np.ndarray, clip: float) -> np.ndarray:
        """Equivalent outputs, (draws, outputs, ...), that lie within ±clip as far as possible."""
        return outputs

    def expectations(
        self, drawn: Parameters, outputs: np.ndarray, data: StandardRows
    ) -> np.ndarray:
        """The distribution's `expectations`, without evaluating any noise network."""
        scales = drawn.get("noise_scale", np.ones(1))[:, None]  # A lognormal mean depends on σ.
        return self.distribution(drawn, Values(outputs, scales), data).expectations
