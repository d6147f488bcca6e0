"""Predictions for a value that training says nothing of: an unexpected gap, or a new level.

For a gap in a column that had none, the prediction is a mixture over the values that it did have:
each draw takes the value of one training row, its donor. The donors are a systematic sample, so a
value's share of the draws is its share of the rows. All rows share them, whatever their other
columns hold.

A new level gets a random effect from the levels' prior in each draw, and the hidden units see a
known level in its place. Its name and the seed fix both, so new levels are independent.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtri

from besovnet.model.clusters import numbered
from besovnet.posterior.draws import Draws
from besovnet.posterior.subsets import evenly, shuffled_rows

# The encoder gives an unknown value this number in each of its inputs. No real value is encoded so,
# and code that does not look for it reads the middle of the scale.
UNKNOWN = 2.0**-100
_MOST_DONORS = 4096
_GOLDEN = (5**0.5 - 1) / 2  # Its multiples, modulo 1, are evenly spread over any run of draws.

Levels = tuple[tuple[int, ...], ...]  # each category's inputs. A known level sets one of them to 1.


@dataclass(frozen=True, eq=False)
class Donors:
    inputs: np.ndarray  # the training rows, (rows, inputs)
    counts: np.ndarray  # (rows,): how much each of them counts

    def fillings(self, inputs: np.ndarray, draws: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield each distinct way to fill in these rows: a mask of its draws, and the inputs."""
        is_unknown = inputs == UNKNOWN
        patterns, pattern = np.unique(is_unknown, axis=0, return_inverse=True)
        donors = np.column_stack([self._by_draw(each, draws) for each in patterns])
        filling = numbered(donors.T)
        for draw in np.unique(filling, return_index=True)[1]:
            given = self.inputs[donors[draw, pattern.ravel()]]
            yield filling == filling[draw], np.where(is_unknown, given, inputs)

    def _by_draw(self, wanted: np.ndarray, draws: int) -> np.ndarray:
        """Each draw's donor for the mask `wanted` of inputs. Equal values have the same donor."""
        if not wanted.any():
            return np.zeros(draws, int)
        values = self.inputs[np.ix_(self._pool, wanted)]
        _, first, counts = np.unique(values, axis=0, return_index=True, return_counts=True)
        ranks = np.argsort(np.argsort(np.arange(draws) * _GOLDEN % 1))
        return self._pool[first[evenly(counts, draws)]][ranks]

    @cached_property
    def _pool(self) -> np.ndarray:
        return shuffled_rows(self.counts, _MOST_DONORS)


class NewLevels(NamedTuple):
    """The rows that have a new level of one category."""

    group: np.ndarray  # the category's inputs
    rows: np.ndarray
    stand_ins: np.ndarray  # (draws, rows): the input of the known level that takes its place
    offsets: np.ndarray  # (draws, networks, rows): the new effect, less the stand-in's

    @classmethod
    def among(cls, inputs: np.ndarray, levels: Levels, draws: Draws, seed: int) -> list[Self]:
        found, count, first = [], len(draws), 0
        # Evenly spaced normal quantiles, and equal shares of the known levels, steady the mean.
        quantiles = ndtri((np.arange(count) + 0.5) / count)[:, None].repeat(len(draws.stacks), 1)
        for category, group in enumerate(map(np.array, levels)):
            own, first = first + np.arange(len(group)), first + len(group) + 1
            if not len(rows := np.flatnonzero(inputs[:, group[0]] < -1)):
                continue
            # The encoder codes a new level's name as a number below -1 in the first input.
            names, name = np.unique(inputs[rows, group[0]].view(np.uint64), return_inverse=True)
            picks = np.empty((count, len(names)), int)
            normals = np.empty((count, len(draws.stacks), len(names)))
            for index, each in enumerate(names.tolist()):
                rng = np.random.default_rng([seed, category, each])
                picks[:, index] = rng.permutation(np.resize(rng.permutation(len(group)), count))
                normals[..., index] = rng.permuted(quantiles, axis=0)
            offsets = np.zeros_like(normals)
            if (effects := draws.level_effects) is not None:
                known = np.take_along_axis(effects[..., own], picks[:, None], axis=2)
                offsets = effects[..., first - 1, None] * normals - known
            found.append(cls(group, rows, group[picks[:, name]], offsets[..., name]))
        return found


def as_new(inputs: np.ndarray, levels: Levels, groups: np.ndarray) -> np.ndarray:
    """Return the inputs, with each level that only one of the rows' `groups` has coded as new."""
    inputs = inputs.copy()
    for category in levels:
        for level in category:
            if len(np.unique(groups[rows := inputs[:, level] == 1])) == 1:
                inputs[rows, level] = -1
                inputs[rows, category[0]] -= (1 + level) / 2**32
    return inputs


def with_stand_ins(inputs: np.ndarray, new: list[NewLevels], draw: int) -> np.ndarray:
    """Return the inputs for one draw, with each new level replaced by a known one."""
    inputs = inputs.copy() if new else inputs
    for group, rows, stand_ins, _ in new:
        inputs[rows, group[0]] = -1
        inputs[rows, stand_ins[draw]] = 1
    return inputs
