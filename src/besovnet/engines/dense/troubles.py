"""Counts the sampler's problems, and describes each with a remedy."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from besovnet.errors import marked

_TOLERATED_DIVERGENCE = 0.1  # A few per cent of a healthy MCLMC chain's trajectories diverge.
_TOLERATED_SATURATION = 0.1
_STILL = 1e-3  # A change in f of less than this many σ between draws counts as no move.


class Tally(NamedTuple):
    """One chain's counts since it began to keep draws."""

    transitions: float = 0
    divergent: float = 0
    saturated: float = 0  # NUTS trajectories that reached the maximum tree depth
    draws: float = 0
    flat: float = 0  # draws in which f is constant over the training rows
    still: float = 0  # draws that hardly differ from the one before
    probe: float = math.inf  # f at the first training row, in the last draw

    def with_transition(self, diverged: bool, saturated: bool) -> Self:
        return self._replace(
            transitions=self.transitions + 1,
            divergent=self.divergent + diverged,
            saturated=self.saturated + saturated,
        )

    def with_draw(self, fitted: np.ndarray, noise_sd: float) -> Self:
        probe = float(fitted[0])
        return self._replace(
            draws=self.draws + 1,
            flat=self.flat + bool(np.ptp(fitted) < 1e-6),
            still=self.still + (abs(probe - self.probe) < _STILL * noise_sd),
            probe=probe,
        )


def describe(tallies: Sequence[Tally], sampler: str, y_varies: bool) -> tuple[str, ...]:
    total = Tally(*np.sum(tallies, axis=0))
    found = []
    if total.divergent > (0 if sampler == "nuts" else _TOLERATED_DIVERGENCE * total.transitions):
        found.append(
            f"{total.divergent:.0f} of {total.transitions:.0f} trajectories diverged, so the "
            "chains may miss narrow parts of the posterior. Use a prior with lighter tails, "
            + marked('such as {prior="gaussian"}, a smaller architecture, or {engine="sparse"}.')
        )
    if total.saturated > _TOLERATED_SATURATION * total.transitions:
        found.append(
            f"NUTS reached its greatest tree depth in {total.saturated / total.transitions:.0%} of "
            "its trajectories. The draws are valid, but mix slowly. "
            + marked('Ask for more draws, use a smaller architecture, or use {sampler="mclmc"}.')
        )
    frozen = [i + 1 for i, t in enumerate(tallies) if t.still > t.draws / 2 and t.flat < t.draws]
    if frozen:
        found.append(
            f"Frozen chains ({', '.join(map(str, frozen))} of {len(tallies)}): most of their draws "
            "repeat the one before, so the intervals are too narrow. Use a prior of smaller scale "
            + marked('or with lighter tails, a larger known noise sd, or {engine="sparse"}.')
        )
    if y_varies and total.flat == total.draws:
        found.append(
            "Every draw is a constant function. Unless y does not depend on the inputs, the prior "
            "holds the weights too close to 0, as one without a slab does when it is calibrated "
            + marked('to the theorem. Use {prior="spike-uniform"}, or a larger scale.')
        )
    return tuple(found)
