"""All chains of a fit, advanced together in short rounds on joblib's workers.

Warm-up begins with pilots: several chains for each member of the stack, each without some of the
rows. Their predictions of those rows decide which of them go on, and judge the fit.
"""

from __future__ import annotations

import time
from dataclasses import astuple, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from joblib import Parallel, delayed

from besovnet._compile import is_ready
from besovnet.engines.base import Progress, Task
from besovnet.engines.sparse.running import snapshot
from besovnet.engines.sparse.running.chain import ChainState
from besovnet.engines.sparse.running.effort import Effort
from besovnet.engines.sparse.running.model import Model
from besovnet.engines.sparse.running.schedule import run_sweeps
from besovnet.engines.sparse.running.stacking import held_out_rows, share_out
from besovnet.engines.sparse.updates import block
from besovnet.errors import InputError
from besovnet.likelihoods import likelihood_of
from besovnet.model.network import NetworkStack
from besovnet.model.observations import StandardRows
from besovnet.posterior.draws import Draws, HeldOut

_ROUND_SECONDS = 0.7
_MOST_REFUSED = 0.7  # of blocks, before the user is told


class _Position(NamedTuple):
    """Replaced whole after each round, so that an interruption leaves the last one intact."""

    sweeps: int
    states: list[ChainState]
    drawn: list[list[Draws]]  # by each chain: a pilot's records, and later the kept draws
    held_out: HeldOut | None = None


class SparseRun:
    def __init__(self, task: Task) -> None:
        if task.sampler is not None:
            raise InputError(
                f'The sparse engine has one sampler. Leave out sampler="{task.sampler}", '
                'or use engine="dense".'
            )
        self._task, self._likelihood = task, likelihood_of(task.specification.noise)
        self._models = [Model.of(task, member) for member in task.specification.stack]
        shape = len(task.data), len(self._models[0].reads), len(self._models)
        self._effort = Effort.of(*shape, task.chains, task.draws)
        self._order = _row_order(task.X, self._models[0].likelihood.rough(task.data)[-1])
        self._data = task.data[self._order]
        members = np.arange(len(self._models)).repeat(self._effort.pilots).tolist()
        seeds = np.random.SeedSequence(task.seed).spawn(len(members))
        states = [self._first(*each) for each in zip(members, seeds, strict=True)]
        self._position = _Position(0, states, [[] for _ in states])
        self._round = 1  # sweeps
        self._compiling = not is_ready(block.update_block)

    @property
    def progress(self) -> Progress:
        done, effort = self._position.sweeps, self._effort
        phase = "warming up" if done < effort.warm_up else "sampling"
        extra = len(self._models) * effort.pilots / effort.chains - 1  # the pilots' share of work
        work = [each + extra * min(each, effort.piloting) for each in (done, effort.sweeps)]
        return Progress("compiling" if self._compiling else phase, work[0] / work[1])

    @property
    def finished(self) -> bool:
        return self._position.sweeps >= self._effort.sweeps

    def advance(self) -> None:
        done, states, drawn, held_out = self._position
        end = self._effort.piloting if self._is_piloting else self._effort.sweeps
        sweeps = range(done, min(done + self._round, end))
        began = time.perf_counter()
        # Arguments ride inside the callable: Dask would scatter them, and lose them with a worker.
        results = Parallel(self._task.n_jobs, prefer="threads")(
            delayed(
                partial(run_sweeps, state, self._models[state.member], data, self._effort, sweeps)
            )()
            for state, data in zip(states, map(self._rows_of, range(len(states))), strict=True)
        )
        fits = int(len(sweeps) * _ROUND_SECONDS / (time.perf_counter() - began))
        self._round, self._compiling = max(1, min(fits, 8 * self._round)), False
        drawn = [old + new for old, (_, new) in zip(drawn, results, strict=True)]
        position = _Position(sweeps.stop, [state for state, _ in results], drawn, held_out)
        ends_pilots = self._is_piloting and sweeps.stop == end
        self._position = self._chosen_from(position) if ends_pilots else position

    def draws(self) -> Draws | None:
        _, states, drawn, held_out = self._position
        if self._is_piloting or not drawn[0]:
            return None
        method = "reversible-jump MCMC"
        if len(self._models) > 1:
            method += f" on a stack of {len(self._models)} models, weighted by held-out rows"
        blocks, refused = np.sum([state.blocks for state in states], axis=0)
        trouble = (
            f"The sampler refused {refused / blocks:.0%} of its block updates, so the chains move "
            "slowly. Fit again with more draws (draws=, --draws), or with the default prior."
        )
        troubles = (trouble,) * bool(blocks >= 100 and refused > _MOST_REFUSED * blocks)
        joined = self._joined(states, drawn)
        return replace(joined, method=method, troubles=troubles, held_out=held_out)

    def extend(self, draws: int) -> None:
        self._effort = replace(self._effort, draws=sum(map(len, self._position.drawn[0])) + draws)

    def state(self) -> dict[str, np.ndarray]:
        sweeps, states, drawn, held_out = self._position
        arrays = {"counts": np.array([sweeps, *astuple(self._effort)])}
        arrays["members"] = np.array([state.member for state in states])
        for index, state in enumerate(states):
            arrays |= snapshot.pack(state, f"chain{index}_")
        if self._is_piloting and drawn[0]:
            arrays |= self._joined(states, drawn).arrays("pilots")
        elif held_out and not drawn[0]:  # later on, the kept draws carry them
            arrays |= held_out.draws.arrays("pilots")
        return arrays

    def restore(self, state: dict[str, np.ndarray], draws: Draws | None) -> None:
        try:
            sweeps, *effort = (int(count) for count in state["counts"])
            if sweeps < 0 or min(effort) < 1:
                raise ValueError("the sparse engine's counts must be positive")
            self._effort, seed = Effort(*effort), np.random.SeedSequence(0)
            states = [
                snapshot.unpack(state, f"chain{index}_", self._first(member, seed))
                for index, member in enumerate(state["members"].tolist())
            ]
        except (LookupError, TypeError) as error:
            raise ValueError(f"the sparse engine's state is incomplete: {error}") from error
        held_out, pilots = draws.held_out if draws else None, None
        if any(name.startswith("pilots/") for name in state):
            names = tuple(m.name for m in self._models for _ in range(self._effort.pilots))
            pilots = Draws.from_arrays(state, "pilots", chains=len(names), members=names)
        if sweeps < self._effort.piloting:
            draws = pilots
        elif pilots:
            held_out = HeldOut(pilots, self._held)
        drawn = [[chain] for chain in draws.by_chain()] if draws else [[] for _ in states]
        if len(drawn) != len(states):
            raise ValueError("the draws are not those of the sparse engine's chains")
        self._position = _Position(sweeps, states, drawn, held_out)

    @property
    def _is_piloting(self) -> bool:
        return self._position.sweeps < self._effort.piloting

    @cached_property
    def _held(self) -> np.ndarray:
        """(pilots, rows), in the task's order. Each member leaves out the same rows."""
        masks = held_out_rows(self._task, self._effort)
        return np.tile(masks, (len(self._models), 1))

    def _first(self, member: int, seed: np.random.SeedSequence) -> ChainState:
        return ChainState.first(member, self._models[member], self._data, seed)

    def _rows_of(self, chain: int) -> StandardRows:
        return (
            self._data.part(1 - self._held[chain, self._order]) if self._is_piloting else self._data
        )

    def _chosen_from(self, pilots: _Position) -> _Position:
        """The chains that go on. A member with more chains than pilots has some go on twice."""
        effort = self._effort
        held_out = HeldOut(self._joined(pilots.states, pilots.drawn), self._held)
        if self._held.any() and len(self._models) > 1:
            counts = share_out(held_out, self._task, effort.chains)
        else:  # the first member serves where too few rows can be held out to choose
            counts = effort.chains * (np.arange(len(self._models)) == 0)
        states = []
        for member, count in enumerate(counts):
            for place in range(count):
                state = pilots.states[member * effort.pilots + place % effort.pilots]
                if place >= effort.pilots:
                    random = np.random.SFC64([self._task.seed, member, place])
                    state = state._replace(random_state=random.state)
                states.append(state)
        kept: list[list[Draws]] = [[] for _ in states]
        return _Position(pilots.sweeps, states, kept, held_out if self._held.any() else None)

    def _joined(self, states: list[ChainState], drawn: list[list[Draws]]) -> Draws:
        """Draws of all chains under the stack's own law, which covers each member's."""
        start = self._likelihood.start(self._data)
        blank = {name: start[name] for name in self._likelihood.ranges}
        silent = NetworkStack.zero(self._task.X.shape[1], 3)

        def completed(part: Draws) -> Draws:
            filled = {name: np.repeat(value[None], len(part), 0) for name, value in blank.items()}
            part = replace(part, parameters=filled | part.parameters)
            if self._likelihood.has_noise_network and part.noise_networks is None:
                part = replace(part, noise_networks=NetworkStack.join([silent] * len(part)))
                if (effects := part.level_effects) is not None:
                    part = replace(part, level_effects=np.pad(effects, [(0, 0), (0, 1), (0, 0)]))
            return part

        parts = [completed(part) for chain in drawn for part in chain]
        names = tuple(self._models[state.member].name for state in states)
        return replace(Draws.join(parts), chains=len(states), members=names)


def _row_order(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Sort by the input that follows y most closely, so that units tend to have short supports."""
    centred = X - X.mean(axis=0)
    closeness = np.abs(y @ centred) / np.sqrt((centred**2).sum(axis=0) + 1e-12)
    return np.argsort(X[:, np.argmax(closeness)], kind="stable")
