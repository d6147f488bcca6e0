"""The member whose networks also read learned directions, and whether a table needs it.

The network's moves cannot find one direction among a hundred inputs. Projection pursuit (Friedman
and Stuetzle, 1981), which fits y as a sum of curves along a few directions, can do so in a small
part of a fit's time. It decides whether the member joins, and where its chains start. It plays no
part in the updates that make the kept draws.
"""

from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import cho_factor, cho_solve, eigh

from besovnet.engines.sparse.members.networks import Fold, Jobs, NetworkMember
from besovnet.engines.sparse.running.chain import ChainState
from besovnet.engines.sparse.tuning import Tuning
from besovnet.engines.sparse.updates.directions import MOST_ROWS, SPREAD, Directions, Features
from besovnet.likelihoods.base import Likelihood
from besovnet.model.observations import StandardRows
from besovnet.posterior.subsets import some_rows

_KNOTS = 9
_STEPS = 3  # Each start gets this many Gauss-Newton steps, and the best twice as many more.
# The deviance that each parameter of a further ridge must gain. It is about BIC's penalty and not
# AIC's, since a direction is also chosen as the best of many.
_PENALTY = 6.0


class DirectionsMember(NetworkMember):
    """It joins if projection pursuit clearly beats a linear fit, on the rows of all the folds.

    Pursuit must also beat the first networks, but by no margin, since the member improves on it.
    """

    rounds_waited = 1

    def blank(self, fold: int, data: StandardRows, shares_noise: bool = False) -> ChainState:
        assert self.own.features
        unset = (Directions.at(np.zeros((self.own.directions, self.own.features.count))),)
        return super().blank(fold, data, shares_noise)._replace(directions=unset * self.own.means)

    def first_states(self, folds: list[Fold], jobs: Jobs) -> list[ChainState]:
        model = self.own
        if not (model.features and model.features.count > 1):
            return []
        screens = [Screen(model.features, model.likelihood, model.view(f.rows)) for f in folds]
        gains = np.hstack(jobs([partial(self._gains, screens[f.number], f) for f in folds]))
        weights = np.concatenate([each.held.weights for each in folds])
        over_line, over_networks = np.average(gains, axis=1, weights=weights)
        standard_error = np.linalg.norm((gains[0] - over_line) * weights) / weights.sum()
        if not (over_line > standard_error and over_networks > 0):
            return []
        blanks, starts = super().first_states(folds, jobs), jobs([each.starts for each in screens])
        return [each._replace(directions=own) for each, own in zip(blanks, starts, strict=True)]

    def _gains(self, screen: "Screen", fold: Fold) -> np.ndarray:
        alike = [each for each in fold.runners if len(each.state.networks) == self.own.means]
        networks = np.mean([each.fitted(fold.held.inputs) for each in alike or fold.runners], 0)
        return screen.gains(self.own.view(fold.held), networks)


class BrokenLine(NamedTuple):
    """A function that is linear between its knots, and constant beyond them."""

    knots: np.ndarray
    heights: np.ndarray

    @classmethod
    def through(cls, x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Self:
        knots = np.unique(np.sort(x)[np.linspace(0, len(x) - 1, _KNOTS).astype(int)])
        places = np.interp(x, knots, np.arange(len(knots)))
        hats = np.maximum(1 - np.abs(places - np.arange(len(knots))[:, None]), 0)
        gram = (hats * weights) @ hats.T + 1e-6 * np.eye(len(knots))
        return cls(knots, np.linalg.solve(gram, hats @ (weights * y)))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return np.interp(x, *self)

    def slopes(self, x: np.ndarray) -> np.ndarray:
        rises = np.diff(self.heights) / np.diff(self.knots)
        return np.pad(rises, 1)[np.searchsorted(self.knots, x)]


class Ridge(NamedTuple):
    """A curve along a direction whose values have sd 1."""

    loadings: np.ndarray
    curve: BrokenLine

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return self.curve(features @ self.loadings)


class Pursuit:
    def __init__(self, features: np.ndarray, weights: np.ndarray) -> None:
        self.features, self.weights = features, weights / weights.mean()
        shrinkage = 0.01 * len(weights) * np.eye(features.shape[1])
        self._gram = self._weighted_gram(self.weights) + shrinkage

    def linear(self, y: np.ndarray) -> np.ndarray:
        """Slopes by least squares, slightly shrunk."""
        centred = y - self.weights @ y / len(y)
        return np.linalg.solve(self._gram, (self.weights * centred) @ self.features)

    def ridges(self, y: np.ndarray, most: int) -> list[Ridge]:
        """Fit one ridge, and add more while each gains more than its parameters would by chance."""
        found: list[Ridge] = []
        needed_ratio = np.exp(-_PENALTY * (self.features.shape[1] + _KNOTS) / len(y))
        while len(found) < most:
            rest = self._residuals(y, found)
            trials = [self._refined(each, rest, _STEPS) for each in self._starts(rest)]
            best = min(trials, key=lambda each: self._loss(rest - each(self.features)))
            more = [*found, self._refined(best.loadings, rest, 2 * _STEPS)]
            refits = 2 if found else 0  # Each ridge is refitted to what the others leave.
            for place in list(range(len(more))) * refits:
                own = self._residuals(y, more[:place] + more[place + 1 :])
                more[place] = self._refined(more[place].loadings, own, 2)
            if found and not self._loss(self._residuals(y, more)) < needed_ratio * self._loss(rest):
                break
            found = more
        return found

    def _starts(self, y: np.ndarray) -> list[np.ndarray]:
        """The linear fit, and two principal Hessian directions (Li, 1992) of its residuals."""
        slopes = self.linear(y)
        left = y - self.features @ slopes
        ranks = np.argsort(np.argsort(left))
        vectors = eigh(self._weighted_gram(self.weights * (ranks - ranks.mean())), self._gram)[1]
        return [slopes if slopes.any() else vectors[:, 0], vectors[:, 0], vectors[:, -1]]

    def _refined(self, loadings: np.ndarray, y: np.ndarray, steps: int) -> Ridge:
        """Take Gauss-Newton steps under a normal prior, halving each until it lowers the loss."""
        ridge, count = self._along(loadings, y), len(loadings)
        for _ in range(steps):
            values = self.features @ ridge.loadings
            left, slopes = y - ridge.curve(values), ridge.curve.slopes(values)
            loss = self._loss(left)
            penalty = max(loss / len(y), 1e-10) * count / (ridge.loadings @ ridge.loadings)
            hessian = self._weighted_gram(self.weights * slopes**2) + penalty * np.eye(count)
            pull = (self.weights * slopes * left) @ self.features - penalty * ridge.loadings
            step = cho_solve(cho_factor(hessian, check_finite=False), pull, check_finite=False)
            tries = (self._along(ridge.loadings + step / 2**halving, y) for halving in range(3))
            better = next((t for t in tries if self._loss(y - t(self.features)) < loss), None)
            if better is None:
                break
            ridge = better
        return ridge

    def _along(self, loadings: np.ndarray, y: np.ndarray) -> Ridge:
        values = self.features @ loadings
        spread = values.std() or 1.0
        return Ridge(loadings / spread, BrokenLine.through(values / spread, y, self.weights))

    def _residuals(self, y: np.ndarray, ridges: list[Ridge]) -> np.ndarray:
        return y - sum(each(self.features) for each in ridges)

    def _loss(self, residuals: np.ndarray) -> float:
        return float(self.weights @ residuals**2)

    def _weighted_gram(self, weights: np.ndarray) -> np.ndarray:
        return (self.features.T * weights) @ self.features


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

    def gains(self, held: StandardRows, networks: np.ndarray) -> np.ndarray:
        """How much it cuts each held-out row's squared error from a linear fit's and the networks'.

        `networks` are their outputs at those rows. Each fit is judged through a curve of its own,
        since they are on different scales.
        """
        values, guesses = self.features(held.inputs), self.likelihood.guesses(held)

        def errors(predictions: list[np.ndarray]) -> np.ndarray:
            pairs = zip(predictions, guesses, strict=False)
            weights = held.weights / held.weights.mean()
            return np.sum([(y - BrokenLine.through(x, y, weights)(x)) ** 2 for x, y in pairs], 0)

        own = errors([np.sum([each(values) for each in ridges], 0) for ridges in self.ridges])
        linear = errors([values @ self.pursuit.linear(each) for each in self.guesses])
        return np.array([linear, errors(list(networks))]) - own
