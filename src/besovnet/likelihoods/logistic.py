"""Logistic terms as Gaussian ones, after the Pólya-Gamma method (Polson, Scott and Windle, 2013).

    sigmoid(ψ)^w ∝ exp(w ψ / 2) cosh(ψ / 2)^-w,   and   cosh(ψ / 2) ≈ Π (1 + ψ² / pole)^power

Each factor, to the power -w, is a Gaussian in ψ mixed over a gamma precision, whatever the weight
w. The correction is the true likelihood over that product, so its error leaves no trace.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import special

from besovnet.likelihoods.conditionals import Conditional, Curved, Expansion, Working

# Fitted by least squares to the slope of log cosh(ψ / 2), which they match to 5e-4 up to ψ = 100.
_POWERS = np.array([1.014029, 1.620317, 4.743308, 17.64292, 157.6699])[:, None, None]
_POLES = np.array([9.949415, 114.6421, 819.6912, 7861.242, 184369.8])[:, None, None]
_HEAVY = 50.0  # cases in a row


def logistic(offsets: np.ndarray, signs: np.ndarray, weights: np.ndarray) -> Conditional:
    """The conditional of `Logistic` terms, in the form that mixes best.

    Heavy rows pin the network down so closely that a quadratic is all but exact, while they
    multiply the error of the product above until every block is refused.
    """
    if np.mean(weights**2) < _HEAVY**2:
        return Logistic(offsets, signs, weights)

    def log_likelihood(f: np.ndarray) -> float:
        return float(np.sum(weights * special.log_expit(signs * (f - offsets))))

    def derivatives(f: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        misses = special.expit(signs * (offsets - f))
        information = np.sum(weights * misses * (1 - misses), axis=0)
        return np.sum(weights * signs * misses, axis=0), information + 1e-100

    return Curved(log_likelihood, derivatives)


class Logistic(NamedTuple):
    """The product of sigmoid(sign * (f - offset)) ** weight. Each array is (terms, rows)."""

    offsets: np.ndarray
    signs: np.ndarray
    weights: np.ndarray

    def working(self, fitted: np.ndarray, expansion: Expansion, rng: Generator) -> Working:
        offsets, signs, weights = self
        gammas = rng.standard_gamma(_POWERS * weights)
        precisions = 2 * np.sum(gammas / (_POLES + (fitted - offsets) ** 2), axis=0)
        precision = precisions.sum(axis=0) + 1e-100  # a tiny weight's gammas can all underflow
        response = np.sum(precisions * offsets + signs * weights / 2, axis=0) / precision

        def correction(values: np.ndarray) -> float:
            size = np.abs(values - offsets)
            product = np.sum(_POWERS * np.log(1 + size**2 / _POLES), axis=0)
            return float(np.sum(weights * (product - size / 2 - np.log(1 + np.exp(-size)))))

        return Working(response, precision, correction)
