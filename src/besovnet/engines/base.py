"""What an engine is given, and what it offers to the loop that drives it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from besovnet.model.specification import Specification
from besovnet.posterior.draws import Draws


@dataclass(frozen=True, eq=False)
class Task:
    """One sampling job. Where `chains`, `draws` or `sampler` is None, the engine chooses."""

    X: np.ndarray  # (rows, inputs), each input within [-1, 1]
    y: np.ndarray  # (rows,), standardised
    specification: Specification
    seed: int
    chains: int | None = None
    draws: int | None = None  # kept from each chain
    n_jobs: int = -1
    sampler: str | None = None


class Progress(NamedTuple):
    phase: str  # "compiling", "warming up" or "sampling": what the next `advance` will do
    fraction: float  # of the whole run


class Run(Protocol):
    """Chains in progress. The draws depend on the task alone, not on how the work was cut up."""

    @property
    def progress(self) -> Progress: ...

    @property
    def finished(self) -> bool: ...

    def advance(self) -> None:
        """Work for up to about a second. An interruption leaves the run as it was before."""

    def draws(self) -> Draws | None:
        """The draws kept so far, or None while there are none."""

    def extend(self, draws: int) -> None:
        """Ask each chain for `draws` more than it has kept so far."""

    def state(self) -> dict[str, np.ndarray]:
        """Plain arrays from which, with `draws()`, the same task's run can be restored."""

    def restore(self, state: dict[str, np.ndarray], draws: Draws | None) -> None:
        """Go on from where `state()` and `draws()` were taken."""
