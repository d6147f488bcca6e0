"""What an outcome is made of.

No part has a default, so an outcome that forgets one cannot be created. Most outcomes name their
parts as class attributes. A part that depends on the classes or on the survival clock is a
property.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from besovnet.family_names import family_of
from besovnet.likelihoods.arms import Arms
from besovnet.likelihoods.base import Likelihood
from besovnet.likelihoods.distribution import Distribution
from besovnet.model.observations import Observations, StandardRows
from besovnet.model.specification import LikelihoodSettings
from besovnet.outcomes.parts.links import Link
from besovnet.outcomes.parts.readers import Given, Reader
from besovnet.outcomes.parts.residuals import Residuals
from besovnet.outcomes.parts.scoring import Scoring
from besovnet.outcomes.parts.weights import Weights
from besovnet.outcomes.parts.wording import Wording


@dataclass(frozen=True, eq=False)
class Outcome(ABC):
    family: type[Likelihood]
    labels: np.ndarray = field(default_factory=lambda: np.zeros(0))  # of the classes, if any
    settings: LikelihoodSettings = field(default=LikelihoodSettings(""))  # set by `under`

    name: ClassVar[str]
    families: ClassVar[tuple[type[Likelihood], ...]]
    checks: ClassVar[tuple[str, ...]]  # Their names are those in diagnostics/diagnosis.py.
    predictions: ClassVar[tuple[str, ...]] = ()  # Each further one has a method predict_<name>.

    @property
    @abstractmethod
    def reader(self) -> Reader: ...

    @property
    @abstractmethod
    def weights(self) -> Weights: ...

    @property
    @abstractmethod
    def link(self) -> Link: ...

    @property
    @abstractmethod
    def residuals(self) -> Residuals: ...

    @property
    @abstractmethod
    def scoring(self) -> Scoring: ...

    @property
    @abstractmethod
    def wording(self) -> Wording: ...

    @abstractmethod
    def outliers(self, data: Observations) -> np.ndarray:
        """A mask of the rows whose y looks like a mistake."""

    @abstractmethod
    def baseline(self, training: StandardRows, new: StandardRows) -> Distribution:
        """A linear model's predictive distribution at the new rows. No inputs give a constant."""

    def read(self, given: Given, rows: np.ndarray) -> tuple[Self, np.ndarray]:
        """Check y at these rows, and return the outcome with any classes found, and the values."""
        return self, self.reader.read(given, rows, family_of(self.family.kind))

    def settled(self, chosen: Mapping[str, Any], data: Observations, arms: Arms | None) -> Self:
        """Complete the likelihood's settings from the user's choices and the treatment's arms."""
        return self

    def under(self, settings: LikelihoodSettings) -> Self:
        return replace(self, settings=settings)

    def labelled(self, labels: np.ndarray) -> Self:
        return replace(self, labels=labels)

    @property
    def responses(self) -> list[Any]:
        """The classes that must each be asked about. Of two, one probability tells all."""
        return self.labels.tolist() if len(self.labels) > 2 else []
