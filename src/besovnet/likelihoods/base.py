"""What every likelihood offers: to prepare y, to be sampled, and to predict."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, get_type_hints

import numpy as np
from numpy.random import Generator

from besovnet.likelihoods.conditionals import Conditional
from besovnet.likelihoods.distribution import Distribution
from besovnet.likelihoods.limits import Limits
from besovnet.model.observations import Observations, StandardRows
from besovnet.model.specification import LikelihoodSettings

Parameters = dict[str, np.ndarray]  # a chain's, or with a first axis of draws, a posterior's
Conditionals = Iterator[tuple[int, Conditional]]


class Standardisation(NamedTuple):
    """What follows from the training y. A likelihood works on (y - center) / scale."""

    center: float
    scale: float
    clip: float  # F: see `Posterior`
    settings: LikelihoodSettings
    limits: Limits | None = None  # narrower than ±F


class Values(NamedTuple):
    """What each draw's networks give at some rows."""

    outputs: np.ndarray  # (draws, outputs, rows)
    scales: np.ndarray  # the noise's scale, (draws, rows) or (draws, 1)
    focus: int = -1  # the class whose probability counts as the mean


@dataclass(frozen=True)
class Likelihood(ABC):
    settings: LikelihoodSettings
    class_weights: tuple[float, ...] = ()  # what multiplies each class's odds in a prediction

    kind: ClassVar[str]
    title: ClassVar[str]  # for people
    has_noise_network: ClassVar[bool] = False  # it comes after the outputs' networks
    has_log_link: ClassVar[bool] = False
    has_heavy_tails: ClassVar[bool] = False
    is_open: ClassVar[bool] = True  # the user has asked for no one model, so a stack may serve
    usual_size: ClassVar[float] = 1.0  # of a network that explains y well
    link_cost: ClassVar[int] = 5  # of turning outputs into a mean, over that of storing them
    has_one_sd: ClassVar[bool] = False  # a draw gives all rows of equal weight the same noise
    leaves_out_outliers: ClassVar[bool] = False
    alternative: ClassVar[str] = ""  # the setting to advise where residuals do not follow this law
    for_totals: ClassVar[str] = "Fit again with more draws (draws=, --draws)."  # where they are off
    exported: ClassVar[tuple[str, ...]] = ()  # the parameters that mean something to a user
    # The open interval that each parameter lies in.
    ranges: ClassVar[dict[str, tuple[float, float]]] = {}

    @property
    def outputs(self) -> int:
        """How many networks the mean needs."""
        return 1

    @property
    def has_plain_noise(self) -> bool:
        """Whether the noise about its one network is Gaussian, with one learned sd and no more."""
        return False

    @property
    def known_sd(self) -> float | None:
        """The sd of the noise, in the likelihood's units, if the user has given it."""
        return None

    @property
    def classes(self) -> int:
        """How many classes y has, or 0 if it is not a class."""
        return 0

    @property
    def highest_density(self) -> float:
        """The most that a held-out row's density counts for when models are compared."""
        return np.inf

    @property
    def most_doubt(self) -> float:
        """The spread of f within which draws agree. Under a log link, the highest swamp all."""
        return np.inf

    @property
    def members(self) -> tuple[str, ...]:
        """The kinds of likelihood that are sampled for this one: its own, unless it is a stack."""
        return (self.kind,)

    @classmethod
    def settings_type(cls) -> type[LikelihoodSettings]:
        """The record that this likelihood reads, with which it annotates `settings`."""
        return get_type_hints(cls)["settings"]

    @classmethod
    @abstractmethod
    def standardisation(cls, data: Observations, sd: float | None = None) -> Standardisation:
        """Fix the figures that follow from y. `sd` is the noise's, in y's units, if it is known."""

    @abstractmethod
    def rough(self, data: StandardRows) -> np.ndarray:
        """Noisy guesses of each output, (outputs, rows), to sort the rows by and to start from."""

    def start(self, data: StandardRows) -> Parameters:
        """The parameters that a chain begins with. Draws fold one named "level" into f."""
        return {}

    def describe(self, parameters: Parameters) -> str:
        """A sentence on what a posterior's parameters say of y, where an sd would not say it."""
        return ""

    def standard(self, data: Observations, center: float, scale: float) -> StandardRows:
        """Rows in the units that the likelihood works in."""
        with np.errstate(over="ignore"):
            y = np.clip((data.y - center) / scale, -1e200, 1e200)
        return StandardRows(**data.arrays() | {"y": y})

    def rounded(self, data: StandardRows) -> StandardRows:
        """Standard rows without their last digits.

        A change of units disturbs those, and a Markov chain would blow that up into other draws.
        """
        weight = None if data.weight is None else significant(data.weight)
        return replace(data, y=self._rounded_y(data.y), weight=weight)

    def _rounded_y(self, y: np.ndarray) -> np.ndarray:
        return np.round(np.clip(y, -1e100, 1e100) * 2.0**32) / 2.0**32 + 0.0

    @abstractmethod
    def conditionals(
        self, parameters: Parameters, data: StandardRows, fitted: np.ndarray, rng: Generator
    ) -> Conditionals:
        """Update the parameters in place, and yield each network's number and its conditional.

        `fitted` is (networks, rows). The caller updates a network, and its row of `fitted`, before
        it asks for the next.
        """

    @abstractmethod
    def distribution(
        self, parameters: Parameters, values: Values, data: StandardRows
    ) -> Distribution:
        """The law of y at these rows, under each draw."""

    def centred(self, outputs: np.ndarray, clip: float) -> np.ndarray:
        """Outputs, (draws, outputs, ...), with the same law, but within ±clip if they can be."""
        return outputs

    def expectations(
        self, parameters: Parameters, outputs: np.ndarray, data: StandardRows
    ) -> np.ndarray:
        """The law's `expectations`, which need no noise network."""
        scales = parameters.get("noise_scale", np.ones(len(outputs)))[:, None]
        return self.distribution(parameters, Values(outputs, scales), data).expectations


def significant(values: np.ndarray) -> np.ndarray:
    """Rounded to about ten significant digits."""
    fractions, exponents = np.frexp(values)
    return np.ldexp(np.round(fractions * 2.0**32), exponents - 32)
