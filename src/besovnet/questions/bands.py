"""Credible bands that hold at all rows at once."""

import numpy as np

from besovnet.errors import warn
from besovnet.model.quantiles import draw_quantiles

_WIDEST = 3.0  # The multiple is capped at this many times one that contains every kept draw.
_BATCHES = 10  # A single chain is cut into this many batches, which are treated as chains.
_SLACK = 0.02  # A band may miss its level by this much without a warning, as chance alone does.


class Band:
    """A band that holds the whole of f with posterior probability `level`.

    It extends from the mean by one common multiple of each row's upward and downward spread. The
    spread is the fourth root of a fourth moment. With the usual sd, the few draws that put a jump
    elsewhere would lie tens of sds out, and widen the band everywhere.

    The multiple is cross-validated: it is what each chain's draws need in a band made from the
    other chains, so the level holds for new draws too. The band always contains the pointwise one.
    """

    def __init__(self, level: float, chains: int = 1) -> None:
        self._level, self._chains = level, chains
        self._needed = np.zeros(1)  # for each draw, the multiple that would contain it

    def measure(self, values: np.ndarray) -> np.ndarray:
        """Take in draws of f at some rows, (draws, ...), and return what `limits` needs of them."""
        draws, mean = len(values), values.mean(axis=0)
        size = np.maximum(np.abs(values - mean).max(axis=0), np.finfo(float).tiny)
        deviations = (values - mean) / size
        groups = self._chains if self._chains > 1 else min(_BATCHES, draws)
        needed = np.zeros(draws)
        for own in np.array_split(np.arange(draws), groups) if groups > 1 else ():
            others = np.delete(deviations, own, axis=0)
            middle = others.mean(axis=0)
            (down, up), away = _spreads(others - middle), deviations[own] - middle
            ratios = np.abs(away) / np.maximum(np.where(away < 0, down, up), 1e-100)
            needed[own] = ratios.reshape(len(own), -1).max(axis=1, initial=0.0)
        self._needed = np.maximum(self._needed, needed)
        pointwise = draw_quantiles(values, [(1 - self._level) / 2, (1 + self._level) / 2])
        return np.array([mean, *(size * _spreads(deviations)), *pointwise])

    def limits(self, measured: np.ndarray) -> np.ndarray:
        """Return the band, (..., 2), from `measure` at all rows. Warn if it misses its level."""
        needed, level = self._needed, self._level
        # This is the rank of `draw_quantiles`, rounded up to a whole draw.
        rank = min(int(np.ceil(level * (len(needed) + 1))), len(needed))
        multiple = min(np.sort(needed)[rank - 1], _WIDEST * len(needed) ** 0.25)
        held = np.sum(needed <= multiple) / (len(needed) + 1)
        if needed.any() and held < level - min(_SLACK, (1 - level) / 2):
            warn(
                f"This band holds the whole of f with a probability of about {held:.0%}, not "
                f"{100 * level:g}%: the draws are too few to show all the places where f may go, "
                "as beside a jump. Fit with more chains, ask at fewer rows, or lower the level."
            )
        mean, down, up, lower, upper = measured
        ends = np.minimum(mean - multiple * down, lower), np.maximum(mean + multiple * up, upper)
        return np.stack(ends, axis=-1)


def _spreads(deviations: np.ndarray) -> np.ndarray:
    """Return the fourth roots of the lower and upper partial fourth moments, (2, ...)."""
    powers = np.square(np.square(deviations))
    sums = [np.sum(powers, axis=0, where=side) for side in (deviations < 0, deviations > 0)]
    return (np.array(sums) / len(deviations)) ** 0.25
