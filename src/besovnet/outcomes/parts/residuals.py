"""How y varies about its mean, as far as the checks of a fit need to know."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from besovnet.outcomes.parts.links import TINY


class Residuals(ABC):
    atoms: tuple[float, ...] | None  # the values with a probability of their own; None if all have
    has_known_variance = False  # The likelihood's variance can be trusted over the residuals'.
    least_sd = TINY  # Gaps between chains are measured by the noise's sd, or by this if larger.

    @abstractmethod
    def stabilised(self, means: np.ndarray) -> np.ndarray:
        """Means on the scale where the noise is about equally large everywhere."""

    @abstractmethod
    def relative_sd(self, means: np.ndarray) -> np.ndarray | float:
        """How the errors of a constant differ in size between rows with these means."""

    @property
    def is_continuous(self) -> bool:
        return self.atoms == ()

    def point_mass(self, y: np.ndarray, log_density: np.ndarray) -> np.ndarray:
        """The probability of exactly the observed value."""
        is_atom = self.atoms is None or np.isin(y, self.atoms)
        return np.exp(np.where(is_atom, log_density, -np.inf))

    def scaled(
        self, targets: np.ndarray, means: np.ndarray, sds: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The errors divided by their expected sizes, and those sizes.

        None counts for more than 4 sds, or a few rows would decide every comparison.
        """
        errors, sizes = targets - means, np.sqrt(sds**2 + np.median(sds**2))
        limit = 4 * np.sqrt(np.mean((errors / sizes) ** 2))
        return np.clip(errors / sizes, -limit, limit), sizes

    def in_noise_sds(self, means: np.ndarray, sds: np.ndarray) -> np.ndarray:
        """Means on a scale where one case's noise has an sd of 1."""
        return means / np.maximum(sds, 1e-100)


class Continuous(Residuals):
    """The noise is added to the mean."""

    atoms = ()

    def stabilised(self, means: np.ndarray) -> np.ndarray:
        return means

    def stabilised_sd(self, sds: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Each row's noise on the `stabilised` scale, up to a common factor."""
        return sds

    def relative_sd(self, means: np.ndarray) -> float:
        return 1.0


class Multiplicative(Continuous):
    """The noise multiplies the mean, so on the log scale only a row's weight sets its size."""

    def stabilised(self, means: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(means, TINY))

    def stabilised_sd(self, sds: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return 1 / np.sqrt(weights)


@dataclass
class Discrete(Residuals):
    """Some or all values have a probability of their own, and the variance grows with the mean."""

    atoms: tuple[float, ...] | None = None

    def stabilised(self, means: np.ndarray) -> np.ndarray:
        return np.sqrt(means)

    def relative_sd(self, means: np.ndarray) -> np.ndarray:
        return np.sqrt(np.maximum(means, TINY))


@dataclass
class Indicators(Discrete):
    """The targets are 0 or 1, so errors are bounded, and a near certainty has almost no noise."""

    least_sd: float = TINY
    has_known_variance = True

    def scaled(
        self, targets: np.ndarray, means: np.ndarray, sds: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each class or period has its own variance. Its mean is added, as the median is above."""
        variances = np.abs(means * (1 - means))
        sizes = np.sqrt(variances + variances.mean(axis=1, keepdims=True) + TINY)
        return (targets - means) / sizes, sizes

    def in_noise_sds(self, means: np.ndarray, sds: np.ndarray) -> np.ndarray:
        return 2 * np.sqrt(means)
