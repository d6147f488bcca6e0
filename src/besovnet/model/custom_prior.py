"""A prior from the user's own density, and the table that gives its tails and quantiles."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import mpmath
import numpy as np
from scipy import special

from besovnet.errors import InputError
from besovnet.model.families import Prior
from besovnet.model.reals import Real, float_log, log_complement, log_ratio, positive

REACH = 5000.0  # The table spans at most e^±REACH. Further out, a user's exp() could stall mpmath.
DEPTH = 1e12  # It is refined down to this far below its peak, in logs.
FLOOR = -1e300  # This is its height where the density is 0, or could not be evaluated.
FINEST = 1e-9  # A step this short that still changes the density is a jump.
_MAX_NODES = 100_000
_NEGLIGIBLE = 20.0  # A density this far below another, in logs, is negligible beside it.
# If the function gives no value beyond e^±_FAR, it is taken to have overflowed, and not to have
# reached the end of its support.
_FAR = 100.0


@dataclass(frozen=True, eq=False)
class DensityTable:
    """The unnormalised log density of log|θ|, linear between the nodes. No mass lies outside.

    So the density of |θ| is a power law between each two nodes, and is integrated exactly.
    """

    nodes: np.ndarray
    heights: np.ndarray

    def __post_init__(self) -> None:
        nodes, heights = self.nodes, self.heights
        fits = nodes.ndim == 1 and nodes.shape == heights.shape and 2 <= len(nodes) <= _MAX_NODES
        if not (fits and np.isfinite([nodes, heights]).all() and (np.diff(nodes) > 0).all()):
            raise InputError("A density's table needs rising nodes, and a finite height at each.")

    @classmethod
    def of(cls, log_density: Callable[[float], float], top: float) -> Self:
        """Tabulate log g, given as a function of log t ≤ `top`, to about 10⁻⁵ of itself."""

        def heights_at(nodes: np.ndarray) -> np.ndarray:
            heights = np.array([log_density(node) for node in nodes]) + nodes
            return np.where(np.isfinite(heights) & (heights > FLOOR), heights, FLOOR)

        far, top = np.geomspace(16, REACH, 60), min(top, REACH)
        nodes = np.r_[-far[::-1], np.arange(-15.75, 16, 0.25), far]
        nodes = np.r_[nodes[nodes < top - 0.01], top]
        heights = heights_at(nodes)
        if heights.max() == FLOOR:
            raise InputError("The log density gave no finite value. It must return log g(t).")
        rough = np.arange(len(nodes) - 1)
        while len(rough):
            steps, left, right = np.diff(nodes)[rough], heights[rough], heights[rough + 1]
            middles = nodes[rough] + steps / 2
            found = heights_at(middles)
            # A density that does not rise can hide nothing higher than left + step.
            depth = (heights.max() - np.max([left + steps, right, found], axis=0)).clip(0, DEPTH)
            allowed = (1 + depth) * np.minimum(1e-5 * (1 + depth / 1000), 1e-4)
            split = (abs(found - (left + right) / 2) > allowed) & (depth < DEPTH) & (steps > FINEST)
            rough = rough[split]
            nodes = np.insert(nodes, rough + 1, middles[split])
            heights = np.insert(heights, rough + 1, found[split])
            rough = ((rough + np.arange(len(rough)))[:, None] + [0, 1]).ravel()
            if len(nodes) > _MAX_NODES:
                raise InputError("The log density is too rough to tabulate. Give a smoother one.")
        first, last = np.flatnonzero(heights > FLOOR)[[0, -1]]
        last = min(last, np.flatnonzero(heights > heights.max() - DEPTH)[-1] + 1)
        return cls(nodes[first : last + 1], heights[first : last + 1])

    @cached_property
    def _sums(self) -> tuple[np.ndarray, np.ndarray]:
        """The log mass below each node, and above it."""
        masses = _log_mass(self.heights[:-1], self.heights[1:], np.diff(self.nodes))
        below = np.logaddexp.accumulate(np.r_[-np.inf, masses])
        return below, np.logaddexp.accumulate(np.r_[-np.inf, masses[::-1]])[::-1]

    @property
    def log_total(self) -> float:
        return float(self._sums[0][-1])

    def log_tail_at(self, log_size: np.ndarray) -> np.ndarray:
        nodes, heights, (below, above) = self.nodes, self.heights, self._sums
        at = np.clip(log_size, nodes[0], nodes[-1])
        i = np.clip(np.searchsorted(nodes, at, "right") - 1, 0, len(nodes) - 2)
        height = np.interp(at, nodes, heights)
        tail = np.logaddexp(above[i + 1], _log_mass(height, heights[i + 1], nodes[i + 1] - at))
        centre = np.logaddexp(below[i], _log_mass(height, heights[i], at - nodes[i]))
        return np.where(tail < centre, tail - below[-1], log_complement(centre - below[-1]))


@np.errstate(divide="ignore")
def _log_mass(one: np.ndarray, other: np.ndarray, step: np.ndarray) -> np.ndarray:
    """The log of the integral of e^height along a straight piece."""
    return np.maximum(one, other) + np.log(step) + np.log(special.exprel(-abs(one - other)))


@dataclass(frozen=True)
class CustomPrior(Prior):
    """The density proportional to exp(function(t / scale)) on [-bound, bound].

    `function` takes one number and returns the log density there, up to a constant:
    `CustomPrior(lambda t: -abs(t) ** 1.5)`. It is called with a float, and with an `mpmath.mpf`
    where no float will do. The theory needs such numbers: where the function cannot answer,
    `log_density` and `log_tail` give NaN and not a guess.

    Tails, quantiles and draws come from a table of the density that is accurate to about 10⁻⁵.
    A model file keeps that table in place of the function.
    """

    function: Callable[[Real], Real] | DensityTable
    scale: Real = 1.0
    bound: Real = math.inf

    def __post_init__(self) -> None:
        object.__setattr__(self, "scale", positive(self.scale, "scale"))
        object.__setattr__(self, "bound", positive(self.bound, "bound", infinite=True))
        if not (callable(self.function) or isinstance(self.function, DensityTable)):
            raise InputError(f"CustomPrior needs a function t -> log g(t), not {self.function!r}.")
        nodes, heights = self.table.nodes, self.table.heights
        peak = heights.max() - _NEGLIGIBLE
        if nodes[0] < -_FAR and heights[0] > peak:
            raise InputError("The density has no finite integral around 0. Soften its pole.")
        if self._is_open and heights[-1] > peak:
            raise InputError("The density has no finite integral. Give a bound or a lighter tail.")

    @cached_property
    def table(self) -> DensityTable:
        """The density at scale 1. A function is first checked for symmetry at a few points."""
        if isinstance(function := self.function, DensityTable):
            return function
        probes = [mpmath.exp(min(self._top, 1.5) - step) for step in (0.1, 1, 3)]
        for x in probes:
            right, left = _evaluate(function, x), _evaluate(function, -x)
            differ = abs(right - left) > 1e-9 * (1 + abs(right))
            if differ or mpmath.isnan(right) != mpmath.isnan(left):
                raise InputError(
                    f"A prior must be symmetric about 0, but this one differs at ±{float(x):.3g}. "
                    "Write it in terms of abs(t)."
                )
        try:
            return DensityTable.of(lambda at: float(_evaluate(function, mpmath.exp(at))), self._top)
        except InputError:
            try:  # The function's own error, if it has one, says more than the table's.
                function(probe := float(probes[1]))
            except Exception as error:
                raise InputError(f"The function failed at {probe:.3g}: {error}") from error
            raise

    @cached_property
    def _top(self) -> float:
        return float(log_ratio(self.bound, self.scale))

    @cached_property
    def _is_open(self) -> bool:
        """Whether the density goes on past the table's end."""
        end, heights = self.table.nodes[-1], self.table.heights
        falls_off_a_cliff = end < _FAR and heights[-1] > heights.max() - 200
        return bool(end < self._top - 1e-8 and not falls_off_a_cliff)

    @property
    def support(self) -> Real:
        if self._is_open or self.table.nodes[-1] > self._top - 1e-8:
            return self.bound
        return positive(self.scale * mpmath.exp(self.table.nodes[-1] + 1e-9), "bound")

    def log_density(self, t: Real) -> Real:
        if abs(t) > self.support:
            return mpmath.mpf("-inf")
        x = abs(mpmath.mpf(t)) / self.scale
        if isinstance(self.function, DensityTable):
            nodes, at = self.table.nodes, float_log(x)
            beyond = math.nan if self._is_open else None
            value = np.interp(at, nodes, self.table.heights - nodes, right=beyond)
        else:
            value = _evaluate(self.function, x)
        return mpmath.mpf(value) - self.table.log_total - mpmath.log(2 * self.scale)

    def log_tail(self, t: Real) -> Real:
        if t >= self.support:
            return mpmath.mpf("-inf")
        tabled = mpmath.mpf(float(self.table.log_tail_at(log_ratio(t, self.scale))))
        if not self._is_open:
            return tabled
        unseen = self.table.heights[-1] - self.table.log_total
        if tabled > max(unseen, -DEPTH) + _NEGLIGIBLE:
            return tabled
        # In a tail this steep, the log of the integral is the log of the integrand.
        steep = self.log_density(t) + mpmath.log(t)
        return steep if unseen < -DEPTH / 2 and steep < -DEPTH / 2 else mpmath.nan

    def log_tail_at(self, log_size: np.ndarray) -> np.ndarray:
        return self.table.log_tail_at(np.asarray(log_size, float) - float_log(self.scale))


def _evaluate(function: Callable[[Real], Real], x: Real) -> Real:
    """The function's value, or NaN. An infinite value may be an overflow, so it is not trusted."""
    if x != 0 and not abs(mpmath.log(abs(x))) <= REACH + 1:
        return mpmath.nan
    for argument in (float(x), x) if 1e-150 < abs(x) < 1e150 else (x,):
        try:
            with np.errstate(all="ignore"):
                value = function(argument)
            value = value if isinstance(value, mpmath.mpf) else mpmath.mpf(float(value))
        except (ArithmeticError, AttributeError, TypeError, ValueError):
            continue
        if mpmath.isfinite(value):
            return value
    return mpmath.nan
