"""The likelihood as a function of one network, in the form that the sampler takes.

The sampler fits a network to a working response, with a precision for each row. A likelihood that
is not Gaussian adds a correction, by which the sampler's result is then accepted or rejected.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import numpy as np
from numpy.random import Generator

from besovnet._compile import address_of, entry_point, generator_at

# Now and then an update is far more cautious, so that a poorly tuned chain still moves.
CAUTIONS = (1, 1, 1, 1, 4, 4, 16, 64)
# The rows' mean information limits the steps of rows that have little of their own. It is capped,
# or a few huge cells would hold the small ones still, although steps of about 1 are safe.
MOST_INFORMATION = 10.0
_WINDOW = 2.0  # the first width of a slice sampler's interval

Derivatives = tuple[np.ndarray, np.ndarray]  # each row's score and information
OfValues = Callable[[np.ndarray], float]  # a function of a network's values at the rows


class Expansion(NamedTuple):
    """Where a `Curved` likelihood is approximated, and how cautiously. Warm-up tunes both."""

    reference: np.ndarray  # (rows,): typical values of the network
    damping: float


class Conditional(Protocol):
    def working(self, fitted: np.ndarray, expansion: Expansion, rng: Generator) -> Working:
        """Draw any latent variables, given the network's present values."""

    def curved(self) -> Curved:
        """The same likelihood, as its log and its derivatives."""


Conditionals = Iterator[tuple[int, Conditional]]  # each with the number of its network


class Working(NamedTuple):
    """A Gaussian likelihood for the network's values, which may be an approximation."""

    response: np.ndarray  # (rows,)
    precision: np.ndarray  # (rows,)
    correction: OfValues | None = None  # the log of the true likelihood over the Gaussian one

    def working(self, fitted: np.ndarray, expansion: Expansion, rng: Generator) -> Working:
        return self

    def curved(self) -> Curved:
        assert self.correction is None
        response, precision, _ = self
        return Curved(
            lambda f: -float(precision @ (response - f) ** 2) / 2,
            lambda f: (precision * (response - f), precision),
        )


class Curved(NamedTuple):
    """Any smooth likelihood, by a quadratic approximation and its exact correction.

    The quadratic is taken at a reference that does not depend on the network's present values. A
    latent copy of those values, with Gaussian error, keeps each update near them, where the
    approximation's error changes little. More damping means shorter updates and fewer rejections.
    """

    log_likelihood: OfValues
    derivatives: Callable[[np.ndarray], Derivatives]

    def working(self, fitted: np.ndarray, expansion: Expansion, rng: Generator) -> Working:
        derivatives, out = self.derivatives(expansion.reference), np.empty((2, len(fitted)))
        _draw_copy(fitted, expansion, derivatives, out, address_of(rng))
        return Working(out[0], out[1], self._correction(expansion.reference, derivatives))

    def curved(self) -> Curved:
        return self

    def _correction(self, point: np.ndarray, derivatives: Derivatives) -> OfValues:
        """The log likelihood less its quadratic approximation about this point."""
        return lambda values: self.log_likelihood(values) - _quadratic(values, point, derivatives)


@entry_point
def _draw_copy(
    f: np.ndarray, expansion: Expansion, derivatives: Derivatives, out: np.ndarray, address: int
) -> None:
    """Draw the latent copy, and fill `out` with the working response and its precision."""
    (reference, damping), (score, information) = expansion, derivatives
    response, precision, rng = out[0], out[1], generator_at(address)
    damping *= CAUTIONS[int(rng.random() * len(CAUTIONS))]
    typical = 0.0
    for row in range(len(f)):
        typical += information[row] / len(f)
    typical = min(typical, MOST_INFORMATION)
    for row in range(len(f)):
        of_copy = damping * (information[row] + typical) / 2  # the copy's precision
        pull = of_copy * (f[row] - reference[row]) + np.sqrt(of_copy) * rng.standard_normal()
        precision[row] = information[row] + of_copy
        response[row] = reference[row] + (score[row] + pull) / precision[row]


@entry_point
def _quadratic(values: np.ndarray, point: np.ndarray, derivatives: Derivatives) -> float:
    """The quadratic approximation of the log likelihood, less its value at the point."""
    (score, information), total = derivatives, 0.0
    for row in range(len(values)):
        step = values[row] - point[row]
        total += step * (score[row] - information[row] * step / 2)
    return total


def slice_step(value: float, log_density: Callable[[float], float], rng: Generator) -> float:
    """Update one number by slice sampling (Neal, 2003), which needs no tuning to the data.

    A window is laid over the value at random, and shrinks towards it until a point is accepted.
    """
    height, low = log_density(value) - rng.standard_exponential(), value - _WINDOW * rng.random()
    high = low + _WINDOW
    while (proposal := rng.uniform(low, high)) != value and not log_density(proposal) > height:
        low, high = (proposal, high) if proposal < value else (low, proposal)
    return proposal


def slice_step_on_log(
    value: np.ndarray, log_density: Callable[[float], float], bound: float, rng: Generator
) -> float:
    """Update a positive parameter, given the log density of its log within ±`bound`."""

    def bounded(log: float) -> float:
        return log_density(log) if abs(log) < bound else -math.inf

    return math.exp(slice_step(math.log(value), bounded, rng))
