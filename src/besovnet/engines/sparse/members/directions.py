"""The member whose networks also read learned directions, and whether a table needs it."""

from functools import cached_property

import numpy as np

from besovnet.engines.sparse.directions.pursuit import BrokenLine, Pursuit, Ridge
from besovnet.engines.sparse.directions.sampler import MOST_ROWS, SPREAD, Directions, Features
from besovnet.engines.sparse.members.networks import Fold, Jobs, NetworkMember
from besovnet.engines.sparse.running.chain import ChainState
from besovnet.engines.sparse.tuning import Tuning
from besovnet.likelihoods.base import Likelihood
from besovnet.model.observations import StandardRows
from besovnet.posterior.subsets import some_rows


class DirectionsMember(NetworkMember):
    """It joins only if projection pursuit beats the first networks, on the first fold."""

    rounds_waited = 1

    def blank(self, fold: int, data: StandardRows, shares_noise: bool = False) -> ChainState:
        assert self.own.features
        unset = (Directions.at(np.zeros((self.own.directions, self.own.features.count))),)
        return super().blank(fold, data, shares_noise)._replace(directions=unset * self.own.means)

    def first_states(self, folds: list[Fold], jobs: Jobs) -> list[ChainState]:
        model, held, runners = self.own, folds[0].held, folds[0].runners
        if not (model.features and model.features.count > 1):
            return []
        screens = [Screen(model.features, model.likelihood, model.view(f.rows)) for f in folds]
        alike = [each for each in runners if len(each.state.networks) == model.means]
        networks = np.mean([each.fitted(held.inputs) for each in alike or runners], axis=0)
        if not screens[0].is_ahead(model.view(held), networks):
            return []
        return [
            self.blank(fold.number, fold.rows)._replace(directions=start)
            for fold, start in zip(folds, jobs([each.starts for each in screens]), strict=True)
        ]


class Screen:
    """Projection pursuit on one fold's rows, whose inputs are those that the features read."""

    def __init__(self, features: Features, likelihood: Likelihood, data: StandardRows) -> None:
        data = data[some_rows(len(data), MOST_ROWS)]
        self.features, self.likelihood = features, likelihood
        self.guesses = likelihood.guesses(data)
        self.pursuit = Pursuit(features(data.inputs), data.weights)

    @cached_property
    def ridges(self) -> list[list[Ridge]]:
        """The ridges of each output."""
        return [self.pursuit.ridges(each, Tuning.directions) for each in self.guesses]

    def starts(self) -> tuple[Directions, ...]:
        """Each output's first directions: those that were found, and then random ones."""
        rng, count, found = np.random.default_rng(0), self.features.count, []
        for ridges in self.ridges:
            loadings = rng.normal(0, 1 / np.sqrt(count), (Tuning.directions, count))
            loadings[: len(ridges)] = [each.loadings for each in ridges]
            found.append(Directions.at(SPREAD * loadings))
        return tuple(found)

    def is_ahead(self, held: StandardRows, networks: np.ndarray) -> bool:
        """Whether it beats a linear fit and the networks by a standard error, on held-out rows.

        `networks` are their outputs at those rows. Each fit is judged through a curve of its own,
        since they are on different scales.
        """
        values, guesses = self.features(held.inputs), self.likelihood.guesses(held)
        shares = held.weights / held.weights.sum()

        def errors(predictions: list[np.ndarray]) -> np.ndarray:
            pairs, weights = zip(predictions, guesses, strict=False), shares * len(held)
            return np.sum([(y - BrokenLine.through(x, y, weights)(x)) ** 2 for x, y in pairs], 0)

        own = errors([np.sum([each(values) for each in ridges], 0) for ridges in self.ridges])
        linear = errors([values @ self.pursuit.linear(each) for each in self.guesses])
        gains = np.array([linear, errors(list(networks))]) - own
        means = gains @ shares
        return bool(np.all(means > np.sqrt((gains - means[:, None]) ** 2 @ shares**2)))
