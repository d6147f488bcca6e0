"""All chains of a fit, advanced together in short rounds on joblib's workers."""

from __future__ import annotations

import time
from dataclasses import astuple
from functools import partial
from typing import NamedTuple

import numpy as np
from joblib import Parallel, delayed

from besovnet._compile import is_ready
from besovnet.engines.base import Progress, Task
from besovnet.engines.sparse import block, snapshot
from besovnet.engines.sparse.chain import ChainState, Draw
from besovnet.engines.sparse.defaults import noise_network_prior
from besovnet.engines.sparse.sampler import NetworkState
from besovnet.engines.sparse.schedule import Schedule, default_effort, run_sweeps
from besovnet.errors import InputError
from besovnet.model.network import NetworkStack
from besovnet.posterior.draws import Draws

_ROUND_SECONDS = 0.7


class _Position(NamedTuple):
    """Replaced whole after each round, so that an interruption leaves the last one intact."""

    sweeps: int
    states: list[ChainState]
    kept: list[list[Draw]]


class SparseRun:
    def __init__(self, task: Task) -> None:
        if task.sampler is not None:
            raise InputError(
                f'The sparse engine has one sampler. Leave out sampler="{task.sampler}", '
                'or use engine="dense".'
            )
        chains, draws = default_effort(*task.X.shape)
        self._task, self._draws = task, task.draws or draws
        self._schedule = Schedule.of(len(task.y), task.X.shape[1], self._draws)
        order = _row_order(task.X, task.y)
        self._X, self._y = task.X[order], task.y[order]
        seeds = np.random.SeedSequence(task.seed).spawn(task.chains or chains)
        self._position = _Position(0, [first_state(task, s) for s in seeds], [[] for _ in seeds])
        self._round = 1  # sweeps
        self._compiling = not is_ready(block.update_block)

    @property
    def progress(self) -> Progress:
        done = self._position.sweeps
        phase = "warming up" if done < self._schedule.warm_up else "sampling"
        fraction = done / self._schedule.sweeps(self._draws)
        return Progress("compiling" if self._compiling else phase, fraction)

    @property
    def finished(self) -> bool:
        return self._position.sweeps >= self._schedule.sweeps(self._draws)

    def advance(self) -> None:
        done, states, kept = self._position
        sweeps = range(done, min(done + self._round, self._schedule.sweeps(self._draws)))
        shared = (self._X, self._y, self._task.specification.noise, self._schedule, sweeps)
        began = time.perf_counter()
        # Arguments ride inside the callable: Dask would scatter them, and lose them with a worker.
        results = Parallel(self._task.n_jobs, prefer="threads")(
            delayed(partial(run_sweeps, state, *shared))() for state in states
        )
        fits = int(len(sweeps) * _ROUND_SECONDS / (time.perf_counter() - began))
        self._round, self._compiling = max(1, min(fits, 8 * self._round)), False
        kept = [old + new for old, (_, new) in zip(kept, results, strict=True)]
        self._position = _Position(sweeps.stop, [state for state, _ in results], kept)

    def draws(self) -> Draws | None:
        kept = [draw for chain in self._position.kept for draw in chain]
        if not kept:
            return None
        noise_networks = [draw.noise_network for draw in kept if draw.noise_network]
        is_student = self._task.specification.noise.kind == "student"
        return Draws(
            NetworkStack.join([draw.network for draw in kept]),
            chains=len(self._position.kept),
            noise_scale=np.array([draw.scale for draw in kept]),
            noise_networks=NetworkStack.join(noise_networks) if noise_networks else None,
            noise_df=np.array([draw.df for draw in kept]) if is_student else None,
            method="reversible-jump MCMC",
        )

    def extend(self, draws: int) -> None:
        self._draws = len(self._position.kept[0]) + draws

    def state(self) -> dict[str, np.ndarray]:
        counts = [self._position.sweeps, self._draws, *astuple(self._schedule)]
        arrays = {"counts": np.array(counts)}
        for index, state in enumerate(self._position.states):
            arrays |= snapshot.pack(state, f"chain{index}_")
        return arrays

    def restore(self, state: dict[str, np.ndarray], draws: Draws | None) -> None:
        try:
            sweeps, wanted, *schedule = (int(count) for count in state["counts"])
            states = [
                snapshot.unpack(state, f"chain{index}_", start)
                for index, start in enumerate(self._position.states)
            ]
            if sweeps < 0 or min(wanted, *schedule) < 1:
                raise ValueError("the sparse engine's counts must be positive")
            self._schedule, self._draws = Schedule(*schedule), wanted
        except (KeyError, TypeError) as error:
            raise ValueError(f"the sparse engine's state is incomplete: {error}") from error
        kept = _split(draws) if draws else [[] for _ in states]
        self._position = _Position(sweeps, states, kept)


def first_state(task: Task, seed: np.random.SeedSequence) -> ChainState:
    specification, (rows, inputs) = task.specification, task.X.shape
    width = int(specification.architecture.width)
    noise_network = None
    if specification.noise.kind == "varying":
        architecture, layers = noise_network_prior(rows, inputs)
        noise_network = NetworkState.empty(layers, inputs, architecture.width)
    network = NetworkState.empty(specification.layers, inputs, width)
    return ChainState(network, noise_network, 1.0, width, np.random.SFC64(seed).state)


def _row_order(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Sort by the input that follows y most closely, so that units tend to have short supports."""
    centred = X - X.mean(axis=0)
    closeness = np.abs(y @ centred) / np.sqrt((centred**2).sum(axis=0) + 1e-12)
    return np.argsort(X[:, np.argmax(closeness)], kind="stable")


def _split(draws: Draws) -> list[list[Draw]]:
    kept = [
        Draw(
            NetworkStack.of([draws.networks[index]]),
            draws.noise_networks and NetworkStack.of([draws.noise_networks[index]]),
            float(draws.noise_scale[index]),
            np.inf if draws.noise_df is None else float(draws.noise_df[index]),
        )
        for index in range(len(draws))
    ]
    length = len(kept) // draws.chains
    return [kept[start : start + length] for start in range(0, len(kept), length)]
