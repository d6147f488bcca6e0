"""The linear part of f, and its prior.

Each input has a slope. The slopes of one category's levels share a variance, so rare levels borrow
strength, and any other slope has its own. The variances are inverse-gamma about scale², which
makes a lone slope a Student variable, and scale² is gamma.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from besovnet.likelihoods.conditionals import Working

DF = 2.0
SHAPE, RATE = 0.3, 0.5  # of scale²: it may well be tiny, and is seldom above 1


class Terms(NamedTuple):
    """A term is (input - centre) * factor. There is one for each input, or none at all."""

    centres: np.ndarray
    factors: np.ndarray
    groups: np.ndarray  # the number of each term's variance

    @classmethod
    def of(cls, X: np.ndarray, levels: Sequence[Sequence[int] | np.ndarray]) -> Terms:
        """Centred terms leave the intercept alone. A level's slope is its effect."""
        factors, firsts = np.ones(X.shape[1]), np.arange(X.shape[1])
        for inputs in map(list, levels):
            factors[inputs], firsts[inputs] = 0.5, inputs[0]
        return cls(X.mean(axis=0), factors, np.unique(firsts, return_inverse=True)[1])

    @classmethod
    def none(cls) -> Terms:
        return cls(np.zeros(0), np.zeros(0), np.zeros(0, int))

    def columns(self, X: np.ndarray) -> np.ndarray:
        """(terms, rows)"""
        return ((X[:, : len(self.centres)] - self.centres) * self.factors).T


class Linear(NamedTuple):
    slopes: np.ndarray  # (terms,)
    variances: np.ndarray  # (groups,)
    scale: float

    @classmethod
    def start(cls, terms: Terms) -> Linear:
        groups = len(np.unique(terms.groups))
        scale = 1 / math.sqrt(max(groups, 1))
        slopes = np.full(len(terms.groups), scale / 10)
        return cls(slopes * (-1.0) ** np.arange(len(slopes)), np.full(groups, scale**2), scale)


def draw_variances(linear: Linear, terms: Terms, rng: Generator) -> Linear:
    """Draw the variances given the slopes, and then the scale given the variances."""
    counts, squares = np.bincount(terms.groups), np.bincount(terms.groups, linear.slopes**2)
    variances = (DF * linear.scale**2 + squares) / (2 * rng.standard_gamma((DF + counts) / 2))
    square = rng.standard_gamma(SHAPE + DF * len(counts) / 2) / (RATE + np.sum(DF / 2 / variances))
    return Linear(linear.slopes, variances, math.sqrt(square))


def stretch(
    linear: Linear, values: np.ndarray, fitted: np.ndarray, working: Working, rng: Generator
) -> tuple[float, Linear]:
    """Multiply the slopes, their sds and the scale by one factor. Return it, and the result.

    Slopes that the data do not pin down hold the scale where it is, and it holds them. This moves
    both. Ratio: the likelihood's, times that of the prior density of log scale.
    """
    factor = math.exp(rng.standard_normal() / 2)
    change = (factor - 1) * values
    ratio = np.sum(working.precision * change * (working.response - fitted - change / 2))
    ratio += 2 * SHAPE * math.log(factor) - RATE * linear.scale**2 * (factor**2 - 1)
    slack = rng.standard_exponential()
    # A correction is dear and nearly always small, so it gets an accept step of its own.
    if ratio > -slack and working.correction:
        ratio = working.correction(fitted + change) - working.correction(fitted)
        slack = rng.standard_exponential()
    if not ratio > -slack:
        return 1.0, linear
    return factor, Linear(
        factor * linear.slopes, factor**2 * linear.variances, factor * linear.scale
    )
