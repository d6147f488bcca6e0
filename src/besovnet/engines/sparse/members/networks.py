"""A member of the stack whose mean is a network. The other kinds of member are subclasses."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, ClassVar, NamedTuple

import numpy as np

from besovnet.engines.base import Task
from besovnet.engines.sparse.process.sampler import Prior
from besovnet.engines.sparse.running.chain import UNTUNED, ChainState
from besovnet.engines.sparse.running.effort import Effort, Stage
from besovnet.engines.sparse.running.model import Model
from besovnet.engines.sparse.running.schedule import Advanced, run_networks
from besovnet.likelihoods import likelihood_of
from besovnet.model.observations import StandardRows
from besovnet.posterior.draws import Draws

Jobs = Callable[[Sequence[Callable[[], Any]]], list[Any]]  # It runs them in parallel.


class Runner(NamedTuple):
    """A chain, with its draws from the last stage that it ran in."""

    state: ChainState
    drawn: list[Draws]
    is_running: bool = True

    def fitted(self, X: np.ndarray) -> np.ndarray:
        """The mean of each of its draws' networks at these inputs, (networks, rows)."""
        return np.array([each(X).mean(axis=0) for each in Draws.join(self.drawn).stacks])


class Fold(NamedTuple):
    number: int
    rows: StandardRows  # those that its chains see
    held: StandardRows
    is_common: np.ndarray  # a mask over `rows` of those that the chains of every fold see
    runners: list[Runner]  # its chains so far, in the order of their members


@dataclass(frozen=True, eq=False)
class NetworkMember:
    task: Task
    number: int  # its place in the stack

    rounds_waited: ClassVar[int] = 0  # It joins after so many rounds.
    improves: ClassVar[bool] = True  # whether further rounds make it better

    @property
    def name(self) -> str:
        return self.task.specification.stack[self.number].name

    def model(self, state: ChainState) -> Model:
        return self.shared if state.shares_noise else self.own

    @cached_property
    def own(self) -> Model:
        return Model.of(self.task, self.task.specification.stack[self.number])

    @cached_property
    def shared(self) -> Model:
        """Its model under the stack's flexible noise."""
        noise = likelihood_of(self.task.specification.likelihood).shared_noise
        assert noise
        return self.own.with_noise(noise, len(self.task.data))

    def blank(self, fold: int, data: StandardRows, shares_noise: bool = False) -> ChainState:
        seed = np.random.SeedSequence([self.task.seed, self.number, fold + 1])
        state = ChainState.first(self.number, self.shared if shares_noise else self.own, data, seed)
        return state._replace(fold=fold, shares_noise=shares_noise)

    def first_states(self, folds: list[Fold], jobs: Jobs) -> list[ChainState]:
        """Its cross-validation chains as they begin, or none if it does not suit the table."""
        return [self.blank(each.number, each.rows) for each in folds]

    def first_stage(self, effort: Effort, validated: int) -> Stage:
        return effort.round(0)

    def with_noise_of(self, donor: ChainState, state: ChainState) -> ChainState:
        """Switch a chain to the flexible noise, starting from the donor's present noise."""
        return state._replace(
            networks=(*state.networks, donor.networks[-1]),
            parameters=donor.parameters,
            expansions=(*state.expansions, UNTUNED),
            shares_noise=True,
        )

    def final_states(
        self, runners: list[Runner], data: StandardRows, share: float, gain: float
    ) -> tuple[list[ChainState], bool]:
        """Its chains, made ready for all the rows, and whether its `share` of them should be all.

        `gain` is the networks' gain in log likelihood over a constant.
        """
        return [each.state._replace(fold=-1) for each in runners], False

    def workspace(self, state: ChainState, data: StandardRows) -> Any:
        """What a fold's chains share, if anything. It is too large to send to a cluster."""
        if state.fold < 0 and self.task.is_exact and self.task.specification.stack[-1].kernel:
            return Prior.of_errors(*self.task.factors, data.inputs)
        return None

    def job(
        self, state: ChainState, data: StandardRows, workspace: Any, effort: Effort, stage: Stage
    ) -> Callable[[range], Advanced]:
        """A function that runs some sweeps. It omits the task, so it is small enough to send."""
        return partial(run_networks, workspace, state, self.model(state), data, effort, stage)
