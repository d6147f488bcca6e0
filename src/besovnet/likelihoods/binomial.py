"""Successes out of trials, as beta-binomial counts.

y is the share of successes, and a row's weight counts all of its trials. Each row has a chance of
its own, from a beta distribution with the mean p = sigmoid(offset + f) and the variance p (1 - p) /
(size + 1). A priori 1 / √size is exponential, so that rows are binomial unless the data show more
spread.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from numpy.random import Generator
from scipy import special

from besovnet.likelihoods.base import Conditionals, Likelihood, Parameters, Standardisation, Values
from besovnet.likelihoods.conditionals import Curved, Derivatives, slice_step_on_log
from besovnet.likelihoods.distribution import Distribution, average
from besovnet.likelihoods.negbin import log_rising
from besovnet.likelihoods.rounding import ten_digits
from besovnet.model.observations import Observations, StandardRows
from besovnet.model.quantiles import draw_quantiles
from besovnet.model.specification import LikelihoodSettings

SPREAD_RATE = 3.0  # the rate of the exponential prior on 1 / √size
_MOST_SIZE, _LARGEST_LOGIT = 1e10, 30.0
_MOST_CELLS, _MOST_VALUES = 48, 6  # the most rows of a table, and values of each of its inputs
# The most terms in a sum over counts. With more trials, neighbouring counts share a bin.
_MOST_TERMS = 128
_REACH = 8.0  # further than this many sds from the mean, the probability is negligible
_MOST_DRAWS = 64  # quantiles and the CRPS use at most this many draws


@dataclass(frozen=True)
class BinomialSettings(LikelihoodSettings):
    offset: float  # the log odds of a success where f is 0
    is_dispersed: bool = True  # whether rows may vary more than binomial counts do


class Binomial(Likelihood):
    settings: BinomialSettings

    kind = "binomial"
    title = "beta-binomial"
    has_log_link = False
    usual_size = 2.0
    exported = ("size",)
    ranges: ClassVar = {"size": (0, np.inf)}

    @classmethod
    def standardisation(cls, data: Observations, sd: float | None = None) -> Standardisation:
        chance = (data.weights @ data.y + 0.5) / (data.weights.sum() + 1)
        offset = ten_digits(special.logit(chance))
        clip = math.log1p(data.weights.sum()) + abs(offset) + 3
        settings = BinomialSettings(cls.kind, offset, is_dispersed=not _is_table(data))
        return Standardisation(0.0, 1.0, clip, settings)

    def guesses(self, data: StandardRows) -> np.ndarray:
        trials, usual = data.sizes, special.expit(self.settings.offset)
        return special.logit((trials * data.y + usual) / (trials + 1))[None] - self.settings.offset

    def start(self, data: StandardRows) -> Parameters:
        return {"size": np.array(100.0)}

    def conditionals(
        self, parameters: Parameters, data: StandardRows, fitted: np.ndarray, rng: Generator
    ) -> Conditionals:
        trials = data.sizes
        hits, cases = np.round(data.y * trials), data.weights / trials

        def log_likelihood(f: np.ndarray, size: float) -> float:
            return float(np.sum(cases * _log_sequence(hits, trials, self._logits(f), size)))

        def log_posterior(log_size: float) -> float:
            size = math.exp(log_size)
            return log_likelihood(fitted[0], size) - log_size / 2 - SPREAD_RATE / math.sqrt(size)

        size = _MOST_SIZE
        if self.settings.is_dispersed:
            size = slice_step_on_log(parameters["size"], log_posterior, math.log(_MOST_SIZE), rng)
        parameters["size"] = np.array(size)

        def derivatives(f: np.ndarray) -> Derivatives:
            a, b = size * special.expit(np.multiply.outer([1, -1], self._logits(f)))
            gains = special.digamma([a + hits, b + trials - hits]) - special.digamma([a, b])
            rise = cases * a * b / size
            information = rise * trials * (size + 1) / (size + trials) / size
            return rise * (gains[0] - gains[1]), information + 1e-12

        yield 0, Curved(lambda f: log_likelihood(f, size), derivatives)

    def describe(self, parameters: Parameters) -> str:
        if not self.settings.is_dispersed:
            return "The counts are taken as binomial: one row a cell can show no more spread."
        low, middle, high = draw_quantiles(1 / (1 + parameters["size"]), [0.025, 0.5, 0.975])
        return (
            f"The trials of one row have a correlation of {middle:.2g} (95% interval {low:.2g} to "
            f"{high:.2g}). Above 0, rows vary more than binomial counts do."
        )

    def distribution(
        self, parameters: Parameters, values: Values, data: StandardRows
    ) -> Distribution:
        logits = self._logits(values.outputs[:, 0])
        return _Distribution(logits, parameters["size"][:, None], data.sizes)

    def _logits(self, f: np.ndarray) -> np.ndarray:
        return np.clip(self.settings.offset + f, -_LARGEST_LOGIT, _LARGEST_LOGIT)


def _is_table(data: Observations) -> bool:
    """Whether the rows are the few cells of a contingency table.

    With one row for each cell, extra spread cannot be told from an interaction.
    """
    if len(data) > _MOST_CELLS or len(np.unique(data.inputs, axis=0)) < len(data):
        return False
    return all(len(np.unique(each)) <= _MOST_VALUES for each in data.inputs.T)


def _log_sequence(
    hits: np.ndarray, trials: np.ndarray, logits: np.ndarray, size: np.ndarray | float
) -> np.ndarray:
    """The log probability of one sequence of trials with so many successes."""
    total = -log_rising(size, trials)
    for counts, signed in ((hits, logits), (trials - hits, -logits)):
        log_chance = special.log_expit(signed)
        total = total + counts * log_chance + log_rising(size * np.exp(log_chance), counts)
    return total


@dataclass(frozen=True, eq=False)
class _Distribution(Distribution):
    """The distribution of the share of successes."""

    logits: np.ndarray  # (draws, rows)
    size: np.ndarray  # (draws, 1)
    trials: np.ndarray  # (rows,)

    @cached_property
    def means(self) -> np.ndarray:
        return special.expit(self.logits)

    @property
    def noise_sd(self) -> np.ndarray:
        inflation = (self.size + self.trials) / (self.size + 1)
        return np.sqrt(self.means * (1 - self.means) * inflation / self.trials)

    def pointwise_log_density(self, y: np.ndarray) -> np.ndarray:
        hits = np.round(y * self.trials)
        possible = (hits >= 0) & (hits <= self.trials)
        return np.where(
            possible, _log_mass(hits * possible, self.trials, self.logits, self.size), -np.inf
        )

    def pointwise_cdf(self, y: np.ndarray) -> np.ndarray:
        hits, out = np.floor(y * self.trials + 1e-6), np.empty(self.means.shape)
        for row, count in enumerate(hits):
            edges, masses = self._masses(row, slice(None))
            out[:, row] = masses @ np.clip((count - edges[:-1]) / np.diff(edges), 0, 1)
        return out

    def quantile(self, probability: float) -> np.ndarray:
        found = [np.interp(probability, np.append(0, cdf), edges) for edges, cdf in self._cdfs]
        return np.clip(np.ceil(found), 0, self.trials) / self.trials

    def crps(self, y: np.ndarray) -> np.ndarray:
        out = np.empty(len(y))
        for row, (edges, cdf) in enumerate(self._cdfs):
            points, masses = (edges[1:] + edges[:-1] + 1) / 2, np.diff(cdf, prepend=0)
            errors, levels = y[row] - points / self.trials[row], cdf - masses / 2
            out[row] = 2 * masses @ (errors * (levels - (errors < 0)))
        return out

    def simulate(self, rng: Generator) -> np.ndarray:
        chances = rng.beta(self.size * self.means, self.size * special.expit(-self.logits))
        return rng.binomial(self.trials.astype(np.int64), chances) / self.trials

    @cached_property
    def _cdfs(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each row, the edges of its bins of counts, and the mixture's cdf at their tops."""
        draws = np.unique(np.linspace(0, len(self.logits) - 1, _MOST_DRAWS).round().astype(int))
        each = (self._masses(row, draws) for row in range(len(self.trials)))
        return [(edges, np.cumsum(average(masses))) for edges, masses in each]

    def _masses(self, row: int, draws: slice | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The edges of some bins of counts at one row, and each draw's probability of each bin.

        A bin holds the counts above one edge, up to and including the next.
        """
        trials, size, logits = self.trials[row], self.size[draws], self.logits[draws, row, None]
        chance = special.expit(logits)
        reach = _REACH * (
            np.sqrt(trials * chance * (1 - chance) * (size + trials) / (size + 1)) + 1
        )
        low = max(np.floor(trials * chance - reach).min(), 0) - 1
        high = min(np.ceil(trials * chance + reach).max(), trials)
        steps = np.linspace(0, 1, int(min(high - low, _MOST_TERMS)) + 1)
        # the distribution can be steep at each end, so bins are finer there
        if high - low > _MOST_TERMS:
            near = np.geomspace(1 / (high - low), 1 / 8, _MOST_TERMS // 2)
            steps = np.concatenate([steps, near * (low < 0), 1 - near * (high == trials)])
        edges = np.unique(np.round(low + (high - low) * steps))
        logs = _log_mass((edges[1:] + edges[:-1] + 1) / 2, trials, logits, size)
        return edges, special.softmax(logs + np.log(np.diff(edges)), axis=1)


def _log_mass(
    hits: np.ndarray, trials: np.ndarray, logits: np.ndarray, size: np.ndarray
) -> np.ndarray:
    orders = -np.log1p(trials) - special.betaln(hits + 1, trials - hits + 1)
    return orders + _log_sequence(hits, trials, logits, size)
