"""A series as a few jumps and bends, on a polynomial trend, with AR(1) noise.

A fitted curve follows every run of correlated noise, so it can propose changes but not prove them.
It is cut into straight pieces, and each cut proposes a change. The changes are then dropped one at
a time, and every model on the way is scored on the data, by a penalised deviance like Schwarz's.
The trend competes with the changes, so that a smooth wave needs none.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.polynomial.chebyshev import chebvander
from scipy import special

# A cut of the curve into lines, or into levels, must explain this share of the series' variance.
# The second is smaller because each step of a staircase explains little.
_SHARE_FOR_LINES, _SHARE_FOR_LEVELS = 0.01, 0.001
_SHORTEST = 3  # A piece has at least this many points.
_MOST_STEPS = 12  # A jump takes at most this many steps, and at most an eighth of the series.
_REACH = 15  # A jump moves by at most this many points at a time.
_MOST_DEGREE, _MOST_MODELS = 24, 12
_SKEWED = 0.1  # x is skewed if its median lies this share of its range from the middle.
# Noise that is more persistent than this is taken for a movement of the mean.
_CORRELATIONS = np.linspace(0, 0.9, 10)
_LEAST_NOISE = 1e-3  # in sds of the series, so that rounding is never taken for a change
# Schwarz's penalty is log(points) for each parameter. A change also pays for the choice of its
# place, so it counts as this many. A jump and a bend in one place share that cost.
_PER_BEND, _PER_JUMP, _SHARED = 2.25, 2.5, 1.0
_PRIOR_ODDS = 1 / 4  # The prior on the number of changes is geometric, with this ratio.


class Change(NamedTuple):
    """A jump from point `first` to point `last`. If they are equal, it is a bend at that point."""

    first: int
    last: int

    @property
    def is_jump(self) -> bool:
        return self.last > self.first

    def touches(self, other: Self) -> bool:
        return self.first <= other.last and other.first <= self.last


class Model(NamedTuple):
    score: float  # the penalised deviance, so `min` picks the best model
    changes: tuple[Change, ...]
    correlation: float
    degree: int
    basis: int  # which of the series' sets of polynomials the trend is made from

    def without(self, change: Change) -> list[Change]:
        return [each for each in self.changes if each != change]


class Placings(NamedTuple):
    """The places that one change could have, while the others stay where they are."""

    ends: np.ndarray  # (placings, 2): the first and last points
    chances: np.ndarray
    sizes: np.ndarray
    errors: np.ndarray  # the sizes' standard errors

    @property
    def best(self) -> Change:
        return Change(*self.ends[self.chances.argmax()].tolist())


@dataclass(frozen=True, eq=False)
class Series:
    x: np.ndarray  # ascending, from 0 to 1
    y: np.ndarray  # with an sd of 1
    sds: np.ndarray  # of each point's noise, over their median
    curve: np.ndarray  # fitted to y
    spread: float  # the sd that y and the curve were divided by

    def models(self) -> list[Model]:
        """Search from the fitted curve, and return the best models that it visits, in order."""
        noise = np.median(np.diff(self.y) ** 2)  # This is about the variance of independent noise.
        count, least = len(self.x), 2 * np.log(len(self.x)) * noise
        lines = cuts(self.x, self.curve, max(_SHARE_FOR_LINES * count, least), sloped=True)
        levels = cuts(self.x, self.curve, max(_SHARE_FOR_LEVELS * count, least), sloped=False)
        found = set(self._pruned([Change(cut - steps, cut) for cut in lines for steps in (0, 1)]))
        found.update(self._pruned([Change(cut - 1, cut) for cut in levels]))
        # If the series wanders more than the noise can, smaller jumps would only trace its path.
        if min(found).correlation < _CORRELATIONS[-1]:
            found.update(self._pruned(self._grown(min(found))))
        return sorted(map(self._integrated, sorted(found)[:_MOST_MODELS]))

    def scored(self, changes: Sequence[Change]) -> Model:
        """Score these changes, with the correlation and the trend's degree that suit them best."""
        changes = sorted(set(changes))
        return min(self._scored(changes, basis) for basis in range(len(self._bases)))

    def _scored(self, changes: list[Change], basis: int) -> Model:
        count, degrees = len(self.x), np.arange(len(self._bases[basis]))
        columns = np.vstack([self._shapes(changes), self._bases[basis], self.y]) / self.sds
        lagged, inner = columns[:, 1:] @ columns[:, :-1].T, columns[:, 1:-1] @ columns[:, 1:-1].T
        rho = _CORRELATIONS[:, None, None]
        grams = columns @ columns.T - rho * (lagged + lagged.T) + rho**2 * inner
        # The last row of the Cholesky factor holds what each column in turn explains of y.
        factors = np.linalg.cholesky(grams + 1e-7 * np.eye(len(columns)))
        squares = np.cumsum(factors[:, -1, ::-1] ** 2, axis=1)[:, degrees[::-1]]
        penalties = self._penalties(changes, changes, _SHARED / 2).sum()
        penalties += np.log(count) * (degrees + (rho[:, 0] > 0))
        # As in the corrected AIC, parameters cost more when they leave few points to spare.
        penalties *= count / (count - 2 * len(changes) - degrees).clip(1)
        scores = self._deviance(squares, len(changes)) - np.log1p(-(rho[:, 0] ** 2)) + penalties
        row, degree = np.unravel_index(scores.argmin(), scores.shape)
        return Model(scores.min(), tuple(changes), _CORRELATIONS[row].item(), int(degree), basis)

    def placings(self, model: Model, change: Change, reach: int) -> Placings:
        """Weigh each place for a change, within `reach` points and short of others of its kind."""
        others, edge = model.without(change), 1 if change.is_jump else 2
        alike = [each for each in others if each.is_jump == change.is_jump]
        start = max(edge, change.first - reach, *(e.last + 2 for e in alike if e < change))
        stop = min(len(self.x) - 1 - edge, change.last + reach)
        stop = min([stop, *(each.first - 2 for each in alike if each > change)])
        steps = range(1, self._most_steps + 1) if change.is_jump else [0]
        tried = [Change(at, at + k) for k in steps for at in range(start, stop - k + 1)]
        return self._weighed(tried or [change], others, model)

    def sizes(self, model: Model, change: Change, curves: np.ndarray) -> np.ndarray:
        """Return the size of a change in each of some other series, (series, points)."""
        each = [replace(self, y=y)._weighed([change], model.without(change), model) for y in curves]
        return np.ravel([placings.sizes for placings in each])

    def _pruned(self, changes: Sequence[Change]) -> Iterator[Model]:
        """Simplify step by step. After each step, the nearest changes look for better places."""
        model = self.scored(changes)
        unsettled = list(model.changes)
        while model.changes:
            for change in unsettled:
                model = self._moved(model, change) if change in model.changes else model
            yield model
            simpler = min(map(self.scored, self._simpler(model)))
            gone = min(set(model.changes) - set(simpler.changes), default=model.changes[0]).first
            model = simpler
            unsettled = sorted(model.changes, key=lambda each: abs(each.first - gone))[:3]
        yield model

    def _simpler(self, model: Model) -> Iterator[list[Change]]:
        """Drop each change in turn, and join each run of close changes into one jump."""
        for position, change in enumerate(model.changes):
            yield model.without(change)
            for later in model.changes[position + 1 :]:
                joined = Change(change.first, max(change.last, later.last))
                if joined.last - joined.first <= self._most_steps:
                    yield [joined, *(each for each in model.changes if not each.touches(joined))]

    def _moved(self, model: Model, change: Change) -> Model:
        """A flexible trend hides a change's best place, so look with the simplest trends too."""
        reach = _REACH if change.is_jump else len(self.x)
        trends = [model._replace(degree=min(model.degree, most)) for most in (0, 1, _MOST_DEGREE)]
        places = {self.placings(each, change, reach).best for each in set(trends)} - {change}
        return min([model, *(self.scored([*model.without(change), each]) for each in places)])

    def _grown(self, model: Model) -> tuple[Change, ...]:
        """Add the jumps that the cuts missed, until three in a row have not improved the score."""
        best, steps = model, [Change(at, at + 1) for at in range(1, len(self.x) - 2)]
        while len(model.changes) < len(best.changes) + 3:
            taken = [Change(old.first - 1, old.last + 1) for old in model.changes if old.is_jump]
            steps = [step for step in steps if not any(map(step.touches, taken))]
            if not steps:
                break
            model = self.scored([*model.changes, self._weighed(steps, model.changes, model).best])
            best = min(best, model)
        return model.changes

    def _integrated(self, model: Model) -> Model:
        """Replace the rough penalty on each change by an average over its places.

        A coefficient costs 1 and a place with a uniform prior costs 2, in units of log(points).
        A change that would fit in many places then gains over one that fits in a single place.
        """
        count = len(model.changes)  # They could have taken their places in any order.
        score = model.score - 2 * (count * np.log(_PRIOR_ODDS) + special.gammaln(count + 1))
        for change in model.changes:
            price = 3 - (_PER_JUMP if change.is_jump else _PER_BEND)
            chance = self.placings(model, change, _REACH).chances.max()
            score += price * np.log(len(self.x)) + 2 * np.log(chance)
        return model._replace(score=score)

    def _weighed(self, tried: list[Change], others: Sequence[Change], model: Model) -> Placings:
        """Fit each of the `tried` changes beside the others, by generalised least squares."""

        def whitened(values: np.ndarray) -> np.ndarray:
            values = values / self.sds
            values[..., 1:] -= model.correlation * values[..., :-1]
            values[..., 0] *= np.sqrt(1 - model.correlation**2)
            return values

        trend = self._bases[model.basis][: model.degree + 1]
        held = whitened(np.vstack([self._shapes(others), trend]))
        basis, y, shapes = np.linalg.qr(held.T)[0], whitened(self.y), whitened(self._shapes(tried))
        y -= basis @ (y @ basis)
        lengths = (np.sum(shapes**2, axis=1) - np.sum((shapes @ basis) ** 2, axis=1)).clip(1e-8)
        sizes = shapes @ y / lengths
        squares = (y @ y - sizes**2 * lengths).clip(0)
        scores = self._deviance(squares, len(others) + 1) + self._penalties(tried, others, _SHARED)
        freedom = max(len(y) - len(held) - len(others) - 3, 1)  # Each place counts as a parameter.
        errors = np.sqrt((squares / freedom + _LEAST_NOISE**2) / lengths)
        return Placings(_ends(tried), special.softmax(-scores / 2), sizes, errors)

    def _shapes(self, changes: Sequence[Change]) -> np.ndarray:
        """Return what each change adds at each point if its size is 1, as (changes, points)."""
        first, last = self.x[_ends(changes).T][..., None]
        return np.clip((self.x - first) / np.where(last > first, last - first, 1), 0, 1)

    def _deviance(self, squares: np.ndarray, changes: int) -> np.ndarray:
        """A size's prior has y's variance about a line, so a change costs more in small noise."""
        variances = squares / len(self.x) + _LEAST_NOISE**2
        priors = np.log(np.maximum(self._variance_about_line / variances, 1))
        return len(self.x) * np.log(variances) + changes * priors

    def _penalties(
        self, tried: Sequence[Change], others: Sequence[Change], refund: float
    ) -> np.ndarray:
        """The penalty on each change, given the others. A jump of k steps has a prior of 1/k²."""
        (first, last), (starts, stops) = _ends(tried).T[..., None], _ends(others).T
        is_shared = ((last > first) != (stops > starts)) & (first <= stops) & (starts <= last)
        steps = (last - first)[:, 0]
        prices = np.where(steps, _PER_JUMP, _PER_BEND) - refund * is_shared.any(axis=1)
        return prices * np.log(len(self.x)) + 4 * np.log(steps.clip(1))

    @cached_property
    def _variance_about_line(self) -> float:
        line = self._bases[0][:2]
        return float(np.mean((self.y - line @ self.y @ line) ** 2))

    @property
    def _most_steps(self) -> int:
        return min(_MOST_STEPS, max(len(self.x) // 8, 1))

    @cached_property
    def _bases(self) -> list[np.ndarray]:
        """Sets of orthonormal polynomials of rising degree, each as (degrees, points).

        Polynomials in a skewed x cannot follow a smooth curve where its points crowd. So such an x
        gets a second set, in the shifted log of x that puts its median in the middle.
        """
        median, scales = np.median(self.x).clip(1e-6, 1 - 1e-6), [self.x]
        if abs(median - 0.5) > _SKEWED:
            stretch = (1 / median - 1) ** 2
            scales.append(np.log(1 - self.x + stretch * self.x) / np.log(stretch))
        degree = np.clip(len(self.x) // 6, 1, _MOST_DEGREE)
        return [np.linalg.qr(chebvander(2 * each - 1, degree))[0].T for each in scales]


def _ends(changes: Sequence[Change]) -> np.ndarray:
    return np.array([end for change in changes for end in change], int).reshape(-1, 2)


def cuts(x: np.ndarray, curve: np.ndarray, penalty: float, sloped: bool) -> list[int]:
    """Cut a curve into separate lines, or levels, and return the first point after each cut.

    Dynamic programming finds the least squared error plus `penalty` for each piece.
    """
    terms = np.array([np.ones(len(x)), x, curve, x * x, x * curve, curve * curve])
    running = np.pad(terms.cumsum(axis=1), ((0, 0), (1, 0)))
    least, starts = np.append(0, np.full(len(x), np.inf)), np.zeros(len(x) + 1, int)
    for stop in range(_SHORTEST, len(x) + 1):
        count, sum_x, sum_y, xx, xy, yy = running[:, [stop]] - running[:, : stop - _SHORTEST + 1]
        by_slope = (xy - sum_x * sum_y / count) ** 2 / (xx - sum_x**2 / count).clip(1e-12)
        costs = least[: len(count)] + yy - sum_y**2 / count - sloped * by_slope + penalty
        starts[stop], least[stop] = costs.argmin(), costs.min()
    found, stop = [], len(x)
    while stop := int(starts[stop]):
        found.append(stop)
    return found[::-1]
