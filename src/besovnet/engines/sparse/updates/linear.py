"""The linear part of f, and its prior.

Each input has a slope. The slopes of one category's levels share a variance, so rare levels borrow
strength, and any other slope has its own. The variances are inverse-gamma about scale², which
makes a lone slope a Student variable, and scale² is gamma. A treatment's slopes are not shrunk with
the others: their variance is fixed.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from besovnet._compile import compiled, entry_point, generator_at
from besovnet.engines.sparse.state.arrays import LinearPrior, Rows
from besovnet.engines.sparse.state.vectors import add_multiple, dot, fill, multiply

DF = 2.0
SHAPE, RATE = 0.3, 0.5  # of the gamma prior on scale², which may be tiny and is seldom above 1
UNSHRUNK = 4.0  # the prior variance of a treatment's slope


class Terms(NamedTuple):
    """A term is (input - centre) * factor. There is one for each input, or none at all."""

    centres: np.ndarray
    factors: np.ndarray
    groups: np.ndarray  # the index of each term's variance
    unshrunk: np.ndarray  # true for a treatment's terms

    @classmethod
    def of(cls, X: np.ndarray, levels: Sequence[Sequence[int] | np.ndarray]) -> Terms:
        """Centred terms, so that slopes leave the mean of f alone.

        A level's input is -1 or 1, and halving it makes its slope the level's effect.
        """
        factors, firsts = np.ones(X.shape[1]), np.arange(X.shape[1])
        for inputs in map(list, levels):
            factors[inputs], firsts[inputs] = 0.5, inputs[0]
        groups = np.unique(firsts, return_inverse=True)[1]
        return cls(X.mean(axis=0), factors, groups, np.zeros(len(groups), bool))

    @classmethod
    def none(cls) -> Terms:
        return cls(np.zeros(0), np.zeros(0), np.zeros(0, int), np.zeros(0, bool))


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


@compiled
def draw_variances(terms: np.ndarray, prior: LinearPrior, rng: Generator) -> None:
    """Draw the variances given the slopes, and then the scale given the variances."""
    groups, counts, variances, scale = prior.groups, prior.counts, prior.variances, prior.scale
    fill(variances, DF * scale[0] ** 2)
    for term in range(len(terms)):
        variances[groups[term]] += terms[term].outgoing ** 2
    shape, rate = SHAPE, RATE
    for group in range(len(counts)):
        if prior.unshrunk[group]:
            variances[group] = UNSHRUNK
            continue
        shape += DF / 2
        variances[group] /= 2 * rng.standard_gamma((DF + counts[group]) / 2)
        rate += DF / 2 / variances[group]
    scale[0] = math.sqrt(rng.standard_gamma(shape) / rate)
    for term in range(len(terms)):
        terms[term].variance = variances[groups[term]]


@entry_point
def draw_stretch(terms: np.ndarray, prior: LinearPrior, rows: Rows, address: int) -> float:
    """Propose one factor for the slopes, their sds and the scale. Return it, or 1 if it is refused.

    Where the data say little about the slopes, they and the scale are so dependent that Gibbs
    steps barely move either. This step moves them together.

    Ratio: the ratios of the working likelihood and of the prior density of log scale, times, for
    each unshrunk slope, its prior ratio and the factor as Jacobian.
    """
    rng = generator_at(address)
    log_factor = rng.standard_normal() / 2
    factor = math.exp(log_factor)
    multiply(rows.weighted, rows.linear, rows.precision)
    slope = dot(rows.weighted, rows.y) - dot(rows.weighted, rows.fitted)
    ratio = (factor - 1) * (slope - (factor - 1) / 2 * dot(rows.weighted, rows.linear))
    ratio += 2 * SHAPE * log_factor - RATE * prior.scale[0] ** 2 * (factor**2 - 1)
    for term in range(len(terms)):
        if prior.unshrunk[prior.groups[term]]:
            ratio += log_factor - terms[term].outgoing ** 2 * (factor**2 - 1) / (2 * UNSHRUNK)
    return factor if ratio > -rng.standard_exponential() else 1.0


@entry_point
def stretch(terms: np.ndarray, prior: LinearPrior, rows: Rows, factor: float) -> None:
    """Apply a factor from `draw_stretch`."""
    add_multiple(rows.fitted, factor - 1, rows.linear)
    for row in range(len(rows.linear)):
        rows.linear[row] *= factor
    for group in range(len(prior.variances)):
        prior.variances[group] *= 1.0 if prior.unshrunk[group] else factor**2
    for term in range(len(terms)):
        terms[term].outgoing *= factor
        terms[term].variance = prior.variances[prior.groups[term]]
    prior.scale[0] *= factor
