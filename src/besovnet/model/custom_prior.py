"""A prior from the user's own density."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import mpmath
import numpy as np

from besovnet.errors import InputError
from besovnet.model.density_table import DEPTH, REACH, DensityTable
from besovnet.model.prior_base import Prior
from besovnet.model.reals import Real, float_log, log_ratio, positive

_NEGLIGIBLE = 20.0  # a density this far below another, in logs, is negligible beside it
# If the function gives no value beyond e^±_FAR, it is taken to have overflowed, and not to have
# reached the end of its support.
_FAR = 100.0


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
        """The density at scale 1."""
        if isinstance(self.function, DensityTable):
            return self.function
        return _table(self.function, self._top)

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

    def log_size_at(self, log_tail: np.ndarray) -> np.ndarray:
        return self.table.log_size_at(np.asarray(log_tail, float)) + float_log(self.scale)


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


def _table(function: Callable[[Real], Real], top: float) -> DensityTable:
    probes = [mpmath.exp(min(top, 1.5) - step) for step in (0.1, 1, 3)]
    for x in probes:
        right, left = _evaluate(function, x), _evaluate(function, -x)
        if mpmath.isnan(right) != mpmath.isnan(left) or abs(right - left) > 1e-9 * (1 + abs(right)):
            raise InputError(
                f"A prior must be symmetric about 0, but this one differs at ±{float(x):.3g}. "
                "Write it in terms of abs(t)."
            )
    try:
        return DensityTable.of(lambda at: float(_evaluate(function, mpmath.exp(at))), top)
    except InputError:
        try:
            function(float(probes[1]))
        except Exception as error:
            raise InputError(f"The function failed at {float(probes[1]):.3g}: {error}") from error
        raise
