"""The linear part of f, and its prior.

Each input has a slope. The slopes of one category's levels share a variance, so rare levels borrow
strength, and any other slope has its own. The variances are inverse-gamma about scale², which
makes a lone slope a Student variable, and scale² is gamma. A treatment's slopes are not shrunk with
the others: their variance is fixed.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator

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
    def of(cls, X: np.ndarray, levels: Sequence[Sequence[int] | np.ndarray]) -> Self:
        """Centred terms, so that slopes leave the mean of f alone.

        A level's input is -1 or 1, and halving it makes its slope the level's effect.
        """
        factors, firsts = np.ones(X.shape[1]), np.arange(X.shape[1])
        for inputs in map(list, levels):
            factors[inputs], firsts[inputs] = 0.5, inputs[0]
        groups = np.unique(firsts, return_inverse=True)[1]
        return cls(X.mean(axis=0), factors, groups, np.zeros(len(groups), bool))

    @property
    def is_shrunk(self) -> np.ndarray:
        """A mask of the groups whose variance is learned."""
        return np.bincount(self.groups, self.unshrunk) == 0


class Linear(NamedTuple):
    slopes: np.ndarray  # (terms,)
    variances: np.ndarray  # (groups,)
    scale: float

    @classmethod
    def start(cls, terms: Terms) -> Self:
        groups = len(np.unique(terms.groups))
        scale, slopes = 1 / math.sqrt(max(groups, 1)), np.zeros(len(terms.groups))
        return cls(slopes, np.full(groups, scale**2), scale)

    def with_new_variances(self, terms: Terms, rng: Generator) -> Self:
        """Draw the variances given the slopes, and then the scale given the variances."""
        squares = DF * self.scale**2 + np.bincount(terms.groups, self.slopes**2)
        variances, shrunk = squares / rng.chisquare(DF + np.bincount(terms.groups)), terms.is_shrunk
        shape, rate = SHAPE + DF / 2 * shrunk.sum(), RATE + DF / 2 * (shrunk @ (1 / variances))
        scale = math.sqrt(rng.standard_gamma(shape) / rate)
        return self._replace(variances=np.where(shrunk, variances, UNSHRUNK), scale=scale)

    def stretched(self, terms: Terms, factor: float) -> tuple[Self, float]:
        """The slopes, their sds and the scale times a factor, and the log ratio of that move.

        Ratio: that of the prior density of log scale, times, for each unshrunk slope, its prior
        ratio and the factor as Jacobian.
        """
        unshrunk = self.slopes[terms.unshrunk]
        ratio = (2 * SHAPE + len(unshrunk)) * math.log(factor)
        ratio -= (RATE * self.scale**2 + unshrunk @ unshrunk / (2 * UNSHRUNK)) * (factor**2 - 1)
        variances = self.variances * np.where(terms.is_shrunk, factor**2, 1)
        return type(self)(factor * self.slopes, variances, factor * self.scale), ratio
