"""What a likelihood says of one network, in the one form that the sampler understands.

The sampler fits a network to a working response, with a precision for each row. A likelihood that
is not Gaussian adds a correction, by which the sampler's result is then accepted or refused.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
from numpy.random import Generator

# Now and then an update is far more cautious, so that a poorly tuned chain still moves.
_CAUTIONS = (1, 1, 1, 1, 4, 4, 16, 64)
_WINDOW = 2.0


class Expansion(NamedTuple):
    """Where a `Curved` likelihood is approximated, and how cautiously. Warm-up tunes both."""

    reference: np.ndarray  # (rows,): typical values of the network
    damping: float


class Conditional(Protocol):
    def working(self, fitted: np.ndarray, expansion: Expansion, rng: Generator) -> Working:
        """Draw any latent variables, given the network's present values."""


class Working(NamedTuple):
    response: np.ndarray  # (rows,)
    precision: np.ndarray  # (rows,)
    # The log of the true likelihood over the Gaussian one, as a function of the network's values.
    correction: Callable[[np.ndarray], float] | None = None

    def working(self, fitted: np.ndarray, expansion: Expansion, rng: Generator) -> Working:
        return self


class Curved(NamedTuple):
    """Any smooth likelihood, by a quadratic approximation and its exact correction.

    The quadratic is taken at a reference that does not depend on the network's present values.
    A latent copy of those values, with Gaussian error, keeps each update near them, where the
    approximation's error changes little. More damping means shorter updates and fewer refusals.
    """

    log_likelihood: Callable[[np.ndarray], float]
    derivatives: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]  # score and information

    def working(self, fitted: np.ndarray, expansion: Expansion, rng: Generator) -> Working:
        reference = expansion.reference
        score, information = self.derivatives(reference)
        # Where a row has next to no information, the typical row's still has to hold it.
        damping = expansion.damping * _CAUTIONS[rng.integers(len(_CAUTIONS))]
        tether = damping * (information + information.mean()) / 2
        latent = fitted + rng.standard_normal(len(fitted)) / np.sqrt(tether)
        precision = information + tether
        response = reference + (score + tether * (latent - reference)) / precision

        def correction(values: np.ndarray) -> float:
            step = values - reference
            quadratic = np.sum(step * (score - information * step / 2))
            return self.log_likelihood(values) - float(quadratic)

        return Working(response, precision, correction)


def slice_step(value: float, log_density: Callable[[float], float], rng: Generator) -> float:
    """Update one number by slice sampling (Neal, 2003), which suits any number of cases.

    A window is laid over the value at random, and shrinks towards it until a point is accepted.
    """
    height, low = log_density(value) - rng.standard_exponential(), value - _WINDOW * rng.random()
    high = low + _WINDOW
    while (proposal := rng.uniform(low, high)) != value and not log_density(proposal) > height:
        low, high = (proposal, high) if proposal < value else (low, proposal)
    return proposal
