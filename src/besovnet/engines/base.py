"""What an engine is given, and what it offers to the loop that drives it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from besovnet.errors import InputError, marked
from besovnet.likelihoods.limits import Limits
from besovnet.model.kernels import factors_of
from besovnet.model.observations import StandardRows
from besovnet.model.priors import Prior
from besovnet.model.specification import LayerPrior, Specification
from besovnet.posterior.draws import Draws

FEWEST_CASES = 5  # With fewer independent rows or clusters than this, none is held out.
PriorSetting = str | Prior | Sequence[LayerPrior] | None


def check_theorem_settings(
    is_theorem: bool, prior: PriorSetting, s: float | None, p: float, bound_constant: float | None
) -> None:
    if not is_theorem and (s, p, bound_constant) != (None, math.inf, None):
        remedy = marked('Add {architecture="theorem"}, or leave them out.')
        raise InputError("s, p and bound_constant size the theorem's network. " + remedy)
    if bound_constant is not None and not isinstance(prior, str | None):
        raise InputError("Leave out bound_constant: a prior of your own is used as it is.")


def stated_layers(prior: Prior | Sequence[LayerPrior], maps: int) -> tuple[LayerPrior, ...]:
    """A prior for each of so many affine maps, from one for all parameters or one for each map."""
    layers = (LayerPrior(prior, prior),) * maps if isinstance(prior, Prior) else tuple(prior)
    if len(layers) != maps:
        raise InputError(f"With the output, prior needs {maps} LayerPriors, not {len(layers)}.")
    return layers


@dataclass(frozen=True, eq=False)
class Task:
    """One sampling job. Where `chains`, `draws` or `sampler` is None, the engine chooses."""

    data: StandardRows  # each input within [-1, 1]
    specification: Specification
    seed: int
    chains: int | None = None
    draws: int | None = None  # kept from each chain
    n_jobs: int = -1
    sampler: str | None = None
    levels: tuple[tuple[int, ...], ...] = ()  # each category's inputs, one for each level
    ranks: tuple[tuple[int, int], ...] = ()  # an input, and the one that holds its ranks
    clip: float = math.inf  # with `limits`, how predictions will be limited: see `Posterior`
    limits: Limits | None = None
    treatment: tuple[int, ...] = ()  # the inputs that encode the treatment
    has_copies: bool = False  # whether many of the rows are duplicates
    is_exact: bool = False  # whether y has no noise, so that f must pass through every row

    @property
    def X(self) -> np.ndarray:
        return self.data.inputs

    @property
    def y(self) -> np.ndarray:
        return self.data.y

    @property
    def factors(self) -> tuple[np.ndarray, np.ndarray]:
        return factors_of(self.X.shape[1], self.ranks, self.levels)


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
