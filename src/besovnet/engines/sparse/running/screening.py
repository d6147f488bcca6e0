"""Whether a table has directions worth sampling, and where each pilot's begin."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from besovnet.engines.sparse.directions.pursuit import BrokenLine, Pursuit, Ridge
from besovnet.engines.sparse.directions.sampler import SPREAD, Directions
from besovnet.engines.sparse.running.effort import DIRECTIONS
from besovnet.engines.sparse.running.model import Model
from besovnet.model.observations import StandardRows
from besovnet.posterior.draws import Draws
from besovnet.posterior.subsets import some_rows

_MOST_ROWS = 4000
_CLEAR = 1.0  # standard errors


class Screen:
    """Projection pursuit on one pilot's rows."""

    def __init__(self, model: Model, data: StandardRows) -> None:
        assert model.features
        self.model, self.features = model, model.features
        data = model.view(data[some_rows(len(data), _MOST_ROWS)])
        self.pursuit = Pursuit(self.features(data.inputs), data.weights)
        self.guesses = model.likelihood.guesses(data)

    @cached_property
    def ridges(self) -> list[list[Ridge]]:
        """For each output."""
        return [self.pursuit.ridges(each, DIRECTIONS) for each in self.guesses]

    def starts(self) -> tuple[Directions, ...]:
        """Where too few were found, the rest are random."""
        rng, found = np.random.default_rng(0), []
        for ridges in self.ridges:
            loadings = rng.normal(0, self.features.count**-0.5, (DIRECTIONS, self.features.count))
            loadings[: len(ridges)] = [each.loadings for each in ridges]
            found.append(Directions.at(SPREAD * loadings))
        return tuple(found)

    def is_ahead(self, held: StandardRows, networks: Draws) -> bool:
        """On rows that none of them saw: clearly, of both a linear fit and the networks' mean.

        Each is judged through a curve of its own, since they are on different scales.
        """
        values, guesses = (
            self.features(self.model.view(held).inputs),
            self.model.likelihood.guesses(held),
        )
        shares = held.weights / held.weights.sum()

        def errors(predictions: list[np.ndarray]) -> np.ndarray:
            pairs = zip(predictions, guesses, strict=False)
            return np.sum(
                [(y - BrokenLine.through(x, y, shares * len(y))(x)) ** 2 for x, y in pairs], 0
            )

        own = errors([np.sum([each(values) for each in ridges], 0) for ridges in self.ridges])
        linear = errors([values @ self.pursuit.linear(each) for each in self.guesses])
        grown = errors([each(held.inputs).mean(axis=0) for each in networks.outputs])
        gains = np.array([linear, grown]) - own
        means = gains @ shares
        return bool(np.all(means > _CLEAR * np.sqrt((gains - means[:, None]) ** 2 @ shares**2)))
