"""The conditional of a network under logistic terms, as for classes.

Ordinary rows become Gaussian by a form of the Pólya-Gamma method (Polson, Scott and Windle, 2013):

    sigmoid(ψ)^w ∝ exp(w ψ / 2) cosh(ψ / 2)^-w,   and   cosh(ψ / 2) ≈ Π (1 + ψ² / pole)^power

Each factor, to the power -w, is a Gaussian in ψ mixed over a gamma precision, whatever the weight
w. The correction is the true likelihood over that product, so the sampler stays exact.
Rows that count many cases, as in a table of frequencies, get a quadratic approximation instead.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import special

from besovnet._compile import address_of, entry_point, generator_at, vectorised
from besovnet.likelihoods.conditionals import CAUTIONS, MOST_INFORMATION, Curved, Expansion, Working
from besovnet.likelihoods.elementary import exp, log

# Fitted by least squares to the slope of log cosh(ψ / 2), which they match to 5e-4 up to ψ = 100.
_POWERS = np.array([1.014029, 1.620317, 4.743308, 17.64292, 157.6699])
_POLES = (9.949415, 114.6421, 819.6912, 7861.242, 184369.8)
_HEAVY = 50.0  # Rows are heavy if the root mean square of their weights is at least this.
# The point of expansion stays within this many sds of the latent copy. With fewer, the copy's own
# noise would often move it, and a table of many rows would refuse more updates.
_REACH = 3.0
# Where the classes are separated the rows' mean information is near 0, but steps must stay finite.
_TYPICAL_INFORMATION = (0.01, MOST_INFORMATION)


def logistic(offsets: np.ndarray, signs: np.ndarray, weights: np.ndarray) -> "Logistic | Curved":
    """The conditional of `Logistic` terms, in the form that mixes best.

    Heavy rows pin the network down so closely that a quadratic is all but exact, while they
    multiply the error of the product above until every block is refused.
    """
    terms = Logistic(offsets, signs, weights)
    is_light = np.square(weights).sum() < weights.size * _HEAVY**2
    return terms if is_light else HeavyRows(*terms.curved())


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
        copy_precision = rng.choice(CAUTIONS) * damping * (information + typical) / 2
        copy_sd = copy_precision**-0.5
        copy = rng.normal(fitted, copy_sd)

        point = np.clip(reference, copy - _REACH * copy_sd, copy + _REACH * copy_sd)
        score, information = derivatives = self.derivatives(point)
        precision = information + copy_precision
        response = point + (score + copy_precision * (copy - point)) / precision
        return Working(response, precision, self._correction(point, derivatives))


class Logistic(NamedTuple):
    """The product of the terms sigmoid(sign * (f - offset)) ** weight."""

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

        def derivatives(f: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            misses = special.expit(signs * (offsets - f))
            information = np.sum(weights * misses * (1 - misses), axis=0)
            return np.sum(weights * signs * misses, axis=0), information + 1e-100

        return Curved(log_likelihood, derivatives)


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
