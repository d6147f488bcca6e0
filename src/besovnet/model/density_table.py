"""A user's density of |θ| as a table: a power law between each two nodes, integrated exactly."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from besovnet.errors import InputError
from besovnet.model.reals import log_complement

REACH = 5000.0  # the table spans at most e^±REACH; further out, a user's exp() could stall mpmath
DEPTH = 1e12  # it is refined down to this far below its peak, in logs
FLOOR = -1e300  # the height where the density is 0, or could not be evaluated
FINEST = 1e-9  # a step this short that still changes the density is a jump
_MAX_NODES = 100_000


@dataclass(frozen=True, eq=False)
class DensityTable:
    """The unnormalised log density of log|θ|, linear between the nodes and nothing outside."""

    nodes: np.ndarray
    heights: np.ndarray

    def __post_init__(self) -> None:
        nodes, heights = self.nodes, self.heights
        if not (
            nodes.ndim == 1
            and nodes.shape == heights.shape
            and 2 <= len(nodes) <= _MAX_NODES
            and np.isfinite([nodes, heights]).all()
            and (np.diff(nodes) > 0).all()
        ):
            raise InputError("A density's table needs rising nodes, and a finite height at each.")

    @classmethod
    def of(cls, log_density: Callable[[float], float], top: float) -> DensityTable:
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

    def log_size_at(self, log_tail: np.ndarray) -> np.ndarray:
        nodes, heights, (below, above) = self.nodes, self.heights, self._sums
        near = _solve(nodes, heights, below, log_complement(log_tail) + below[-1])
        far = -_solve(-nodes[::-1], heights[::-1], above[::-1], log_tail + below[-1])
        return np.select([log_tail == 0, log_tail > -math.log(2)], [-np.inf, near], far)


@np.errstate(divide="ignore")
def _log_mass(one: np.ndarray, other: np.ndarray, step: np.ndarray) -> np.ndarray:
    """The log of the integral of e^height along a straight piece."""
    return np.maximum(one, other) + np.log(step) + np.log(special.exprel(-abs(one - other)))


@np.errstate(all="ignore")
def _solve(
    nodes: np.ndarray, heights: np.ndarray, below: np.ndarray, log_mass: np.ndarray
) -> np.ndarray:
    """The position that has `log_mass` below it."""
    i = np.clip(np.searchsorted(below, log_mass) - 1, 0, len(nodes) - 2)
    step = nodes[i + 1] - nodes[i]
    rise = heights[i + 1] - heights[i]
    flat = log_mass + log_complement(below[i] - log_mass) - heights[i] - np.log(step)
    grown = flat + np.log(abs(rise))
    share = np.where(rise > 0, np.logaddexp(0, grown), log_complement(grown)) / rise
    share = np.where(rise == 0, np.exp(flat), share)
    return nodes[i] + step * np.nan_to_num(share).clip(0, 1)
