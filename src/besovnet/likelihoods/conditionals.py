"""The tools of a likelihood's Gibbs sweep: each network's conditional, and a slice sampler.

The sampler fits a network to a working response, with a precision for each row. A likelihood that
is not Gaussian adds a correction, by which the sampler's result is then accepted or rejected.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol, Self

import numpy as np
from numpy.random import Generator
from scipy import special

from besovnet._compile import address_of, entry_point, generator_at, vectorised
from besovnet.likelihoods.elementary import exp, log

# Now and then an update is far more cautious, so that a poorly tuned chain still moves.
_CAUTIONS = (1, 1, 1, 1, 4, 4, 16, 64)
# The rows' mean information limits the steps of rows that have little of their own. It is capped,
# or a few huge cells would hold the small ones still, although steps of about 1 are safe.
_MOST_INFORMATION = 10.0
_WINDOW = 2.0  # the first width of a slice sampler's interval
# These are fitted to the slope of log cosh(ψ / 2), which they match to 5e-4 up to ψ = 100.
_POWERS = np.array([1.014029, 1.620317, 4.743308, 17.64292, 157.6699])
_POLES = (9.949415, 114.6421, 819.6912, 7861.242, 184369.8)
_HEAVY = 50.0  # Rows are heavy if the root mean square of their weights is at least this.
# The point of expansion stays within this many sds of the latent copy. With fewer, the copy's own
# noise would often move it, and a table of many rows would refuse more updates.
_REACH = 3.0
# Where the classes are separated the rows' mean information is near 0, but steps must stay finite.
_TYPICAL_INFORMATION = (0.01, _MOST_INFORMATION)

Derivatives = tuple[np.ndarray, np.ndarray]  # each row's score and information
LogLikelihood = Callable[[np.ndarray], float]  # up to a constant, or relative to another likelihood


class Expansion(NamedTuple):
    """Where a `Curved` likelihood is approximated, and how cautiously. Warm-up tunes both."""

    reference: np.ndarray  # (rows,): typical values of the network
    damping: float


class Conditional(Protocol):
    def working(self, fitted: np.ndarray, expansion: Expansion, rng: Generator) -> "Working":
        """Draw any latent variables, given the network's present values."""

    def curved(self) -> "Curved":
        """The same likelihood, as its log and its derivatives."""


Conditionals = Iterator[tuple[int, Conditional]]  # each with the number of its network


class Working(NamedTuple):
    """A Gaussian likelihood for the network's values, which may be an approximation."""

    response: np.ndarray  # (rows,)
    precision: np.ndarray  # (rows,)
    correction: LogLikelihood | None = None  # the log of the true likelihood over the Gaussian one

    def working(self, fitted: np.ndarray, expansion: Expansion, rng: Generator) -> Self:
        return self

    def curved(self) -> "Curved":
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

    log_likelihood: LogLikelihood
    derivatives: Callable[[np.ndarray], Derivatives]

    def working(self, fitted: np.ndarray, expansion: Expansion, rng: Generator) -> Working:
        derivatives, out = self.derivatives(expansion.reference), np.empty((2, len(fitted)))
        _draw_copy(fitted, expansion, derivatives, out, address_of(rng))
        return Working(out[0], out[1], self._correction(expansion.reference, derivatives))

    def curved(self) -> Self:
        return self

    def _correction(self, point: np.ndarray, derivatives: Derivatives) -> LogLikelihood:
        """The log likelihood less its quadratic approximation about this point."""
        return lambda values: self.log_likelihood(values) - _quadratic(values, point, derivatives)


@entry_point
def _draw_copy(
    f: np.ndarray, expansion: Expansion, derivatives: Derivatives, out: np.ndarray, address: int
) -> None:
    """Draw the latent copy, and fill `out` with the working response and its precision."""
    (reference, damping), (score, information) = expansion, derivatives
    response, precision, rng = out[0], out[1], generator_at(address)
    damping *= _CAUTIONS[int(rng.random() * len(_CAUTIONS))]
    typical = 0.0
    for row in range(len(f)):
        typical += information[row] / len(f)
    typical = min(typical, _MOST_INFORMATION)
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


class HeavyRows(Curved):
    """A quadratic approximation whose point of expansion follows a network that strays.

    In a cell with only one class the likelihood levels off, so the posterior reaches far beyond the
    reference. A quadratic taken there goes on falling, and a chain that had drifted out would
    refuse nearly every update. So the latent copy of `Curved` is drawn first, and in each row the
    reference is moved just far enough to be near that copy. The update stays exact, since given
    the copy the approximation does not depend on the network.
    """

    def working(self, fitted: np.ndarray, expansion: Expansion, rng: Generator) -> Working:
        reference, damping = expansion
        information = self.derivatives(reference)[1]
        typical = np.clip(information.mean(), *_TYPICAL_INFORMATION)
        copy_precision = rng.choice(_CAUTIONS) * damping * (information + typical) / 2
        copy_sd = copy_precision**-0.5
        copy = rng.normal(fitted, copy_sd)

        point = np.clip(reference, copy - _REACH * copy_sd, copy + _REACH * copy_sd)
        score, information = derivatives = self.derivatives(point)
        precision = information + copy_precision
        response = point + (score + copy_precision * (copy - point)) / precision
        return Working(response, precision, self._correction(point, derivatives))


class Logistic(NamedTuple):
    """The product of the terms sigmoid(ψ)^w, where ψ = sign × (f - offset) and w is a weight.

    They become Gaussian by a form of the Pólya-Gamma method (Polson, Scott and Windle, 2013):

        sigmoid(ψ)^w ∝ exp(w ψ / 2) cosh(ψ / 2)^-w,   and   cosh(ψ / 2) ≈ Π (1 + ψ² / pole)^power

    Each factor, to the power -w, is a Gaussian in ψ mixed over a gamma precision, whatever w is.
    The correction is the true likelihood over that product, so the sampler stays exact.
    """

    offsets: np.ndarray  # (terms, rows)
    signs: np.ndarray  # (terms, rows) or (terms, 1)
    weights: np.ndarray  # (terms, rows)

    def working(self, fitted: np.ndarray, expansion: Expansion, rng: Generator) -> Working:
        out = np.empty((2, len(fitted)))
        _draw_working(self, _POWERS, fitted, out, address_of(rng))
        return Working(out[0], out[1], lambda f: _correction(self, _POWERS, f))

    def curved(self) -> Curved:
        offsets, signs, weights = self

        def log_likelihood(f: np.ndarray) -> float:
            return float(np.sum(weights * special.log_expit(signs * (f - offsets))))

        def derivatives(f: np.ndarray) -> Derivatives:
            misses = special.expit(signs * (offsets - f))
            information = np.sum(weights * misses * (1 - misses), axis=0)
            return np.sum(weights * signs * misses, axis=0), information + 1e-100

        return Curved(log_likelihood, derivatives)


def logistic(offsets: np.ndarray, signs: np.ndarray, weights: np.ndarray) -> Logistic | Curved:
    """The conditional of `Logistic` terms, in the form that mixes best.

    Rows that count many cases pin the network down so closely that a quadratic is all but exact,
    while they multiply the error of the Pólya-Gamma product until every update is rejected.
    """
    terms = Logistic(offsets, signs, weights)
    is_light = np.square(weights).sum() < weights.size * _HEAVY**2
    return terms if is_light else HeavyRows(*terms.curved())


@entry_point
def _draw_working(
    terms: Logistic, powers: np.ndarray, fitted: np.ndarray, out: np.ndarray, address: int
) -> None:
    """Draw the gamma precisions, and fill `out` with the working response and its precision."""
    (offsets, signs, weights), rng = terms, generator_at(address)
    for row in range(len(fitted)):
        pull, total = 0.0, 1e-100  # a tiny weight's gammas can all underflow
        for term in range(len(offsets)):
            offset, weight, own = offsets[term, row], weights[term, row], 0.0
            for factor in range(len(_POLES)):
                gamma = rng.standard_gamma(powers[factor] * weight)
                own += 2 * gamma / (_POLES[factor] + (fitted[row] - offset) ** 2)
            pull += own * offset + signs[term, min(row, signs.shape[1] - 1)] * weight / 2
            total += own
        out[0, row], out[1, row] = pull / total, total


@entry_point
def _correction(terms: Logistic, powers: np.ndarray, values: np.ndarray) -> float:
    return _log_ratio(terms, powers, values)


@vectorised
def _log_ratio(terms: Logistic, powers: np.ndarray, values: np.ndarray) -> float:
    """The weighted sum of the log of the product over 2 cosh(ψ / 2)."""
    total = 0.0
    for term in range(len(terms.offsets)):
        offsets, weights = terms.offsets[term], terms.weights[term]
        for row in range(len(values)):
            size = abs(values[row] - offsets[row])
            total -= weights[row] * (size / 2 + log(1 + exp(-size)))
        for factor in range(len(_POLES)):
            power, inverse = powers[factor], 1 / _POLES[factor]
            for row in range(len(values)):
                total += power * weights[row] * log(1 + (values[row] - offsets[row]) ** 2 * inverse)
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

    def bounded(at: float) -> float:
        return log_density(at) if abs(at) < bound else -math.inf

    return math.exp(slice_step(math.log(value), bounded, rng))
