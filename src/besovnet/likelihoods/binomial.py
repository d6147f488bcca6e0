"""Successes out of trials, as beta-binomial counts.

y is the share of successes, and a row's weight counts all of its trials. Each row has a chance of
its own, from the distribution that `beta` describes, whose precision is here called the size. Its
prior is wide and leans towards no spread, so that rows are binomial unless the data show more.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from numpy.random import Generator
from scipy import special

from besovnet.likelihoods.base import Parameters, Standardisation, State, Values
from besovnet.likelihoods.beta import POWER, BetaBased, LogitSettings, digamma_gain, shapes
from besovnet.likelihoods.conditionals import Conditionals, Curved, Derivatives
from besovnet.likelihoods.counts import log_rising
from besovnet.likelihoods.distribution import Distribution, average
from besovnet.likelihoods.rounding import ten_digits
from besovnet.model.observations import Observations, StandardRows
from besovnet.model.quantiles import draw_quantiles

LOG_SIZE = (8.0, 5.0)  # the mean and sd of the normal prior on the log of 4 p (1 - p) times size
_NO_SPREAD = 1e10  # that product, where the rows are binomial
_MOST_CELLS, _MOST_VALUES = 48, 6  # the most rows of a table, and values of each of its inputs
_ENOUGH_SPARE = 10  # the degrees of freedom that can show both interactions and overdispersion
# The most terms in a sum over counts. With more trials, neighbouring counts share a bin.
_MOST_TERMS = 128
_REACH = 8.0  # further than this many sds from the mean, the probability is negligible
_MOST_DRAWS = 64  # quantiles and the CRPS use at most this many draws


@dataclass(frozen=True)
class BinomialSettings(LogitSettings):
    is_dispersed: bool = True  # whether rows may vary more than binomial counts do


class Binomial(BetaBased):
    settings: BinomialSettings

    kind = "binomial"
    title = "beta-binomial"
    usual_size = 2.0
    precision_name = "size"
    exported = ("size", "power")
    ranges: ClassVar = BetaBased.ranges | {"size": (0, np.inf)}

    @classmethod
    def standardisation(cls, data: Observations, sd: float | None = None) -> Standardisation:
        chance = (data.weights @ data.y + 0.5) / (data.weights.sum() + 1)
        offset = ten_digits(special.logit(chance))
        clip = math.log1p(data.weights.sum()) + abs(offset) + 3
        settings = BinomialSettings(cls.kind, offset, is_dispersed=_can_show_spread(data))
        return Standardisation(0.0, 1.0, clip, settings)

    def guesses(self, data: StandardRows) -> np.ndarray:
        trials, usual = data.sizes, special.expit(self.settings.offset)
        return special.logit((trials * data.y + usual) / (trials + 1))[None] - self.settings.offset

    def start(self, data: StandardRows) -> Parameters:
        size, power = (100.0, POWER[0]) if self.settings.is_dispersed else (_NO_SPREAD, 1.0)
        size /= self._usual_spread
        return {"size": np.array(size), "power": np.array(power), "calibration": np.zeros(2)}

    def conditionals(self, state: State) -> Conditionals:
        if self.settings.is_dispersed:
            self._update_precision(state, LOG_SIZE)
        yield 0, self._conditional(state.parameters, state.data)

    def _conditional(self, parameters: Parameters, data: StandardRows) -> Curved:
        trials, hits = data.sizes, np.round(data.y * data.sizes)
        counts, cases = np.array([hits, trials - hits, trials]), data.weights / trials

        def log_likelihood(f: np.ndarray) -> float:
            sizes = self._precisions(f, parameters)
            return float(cases @ _log_sequence(hits, trials, self._logits(f), sizes))

        def derivatives(f: np.ndarray) -> Derivatives:
            sizes = self._precisions(f, parameters)
            own = np.array([*shapes(self._logits(f), sizes), sizes])
            a, b, total = own * self._slopes(f, parameters) * digamma_gain(own, counts)
            information = self._worth(parameters, data, f) * own[0] * own[1] / sizes**2
            return cases * (a + b - total), information + 1e-12

        return Curved(log_likelihood, derivatives)

    def _worth(self, parameters: Parameters, data: StandardRows, f: np.ndarray) -> np.ndarray:
        sizes = self._precisions(f, parameters)
        return data.weights * (sizes + 1) / (sizes + data.sizes)

    def describe(self, drawn: Parameters) -> str:
        if not self.settings.is_dispersed:
            return "The counts are taken as binomial: so few cells can show no more spread."
        low, middle, high = draw_quantiles(1 / (1 + drawn["size"]), [0.025, 0.5, 0.975])
        return (
            f"At the mean chance, the trials of one row have a correlation of {middle:.2g} (95% "
            f"interval {low:.2g} to {high:.2g}). Above 0, rows vary more than binomial counts do."
        )

    def distribution(self, drawn: Parameters, values: Values, data: StandardRows) -> Distribution:
        f = values.outputs[:, 0]
        logits, sizes = self._calibrated_logits(f, drawn), self._precisions(f, drawn)
        return _Distribution(logits, sizes, data.sizes)


def _can_show_spread(data: Observations) -> bool:
    """Whether overdispersion can be told from an interaction.

    That is in doubt only in a contingency table, with one row for each cell. There it can if the
    main effects leave many degrees of freedom. Fewer will do where a category has many levels,
    since the way in which an effect differs between sites is itself the spread.
    """
    if len(data) > _MOST_CELLS or len(np.unique(data.inputs, axis=0)) < len(data):
        return True
    indicators = [column[:, None] == np.unique(column) for column in data.inputs.T]
    if any(each.shape[1] > _MOST_VALUES for each in indicators):
        return True
    spare = len(data) - np.linalg.matrix_rank(np.column_stack([np.ones(len(data)), *indicators]))
    # Each level of a category has an input with two values, which marks that level's rows.
    rarest = min((each.sum(0).min() for each in indicators if each.shape[1] == 2), default=np.inf)
    has_groups = len(data) > _MOST_VALUES * rarest
    return bool(spare >= (_MOST_VALUES if has_groups else _ENOUGH_SPARE))


def _log_sequence(
    hits: np.ndarray, trials: np.ndarray, logits: np.ndarray, size: np.ndarray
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
    size: np.ndarray  # (draws, rows)
    trials: np.ndarray  # (rows,)

    @cached_property
    def means(self) -> np.ndarray:
        return special.expit(self.logits)

    @cached_property
    def noise_sd(self) -> np.ndarray:
        inflation = (self.size + self.trials) / (self.size + 1)
        return np.sqrt(self.means * (1 - self.means) * inflation / self.trials)

    def pointwise_log_density(self, y: np.ndarray) -> np.ndarray:
        hits = np.round(y * self.trials)
        possible = (hits >= 0) & (hits <= self.trials)
        logs = _log_mass(hits * possible, self.trials, self.logits, self.size)
        return np.where(possible, logs, -np.inf)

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
        chances = rng.beta(*shapes(self.logits, self.size))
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
        size, logits = self.size[draws, row, None], self.logits[draws, row, None]
        trials, shares = self.trials[row], self.means[draws, row]
        reach = _REACH * (trials * self.noise_sd[draws, row] + 1)
        low = max(np.floor(trials * shares - reach).min(), 0) - 1
        high = min(np.ceil(trials * shares + reach).max(), trials)
        steps = np.linspace(0, 1, int(min(high - low, _MOST_TERMS)) + 1)
        if high - low > _MOST_TERMS:  # The distribution can be steep at an end, so bins are finer.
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
