"""The chains of one fit, advanced together in short rounds."""

import time
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from joblib import Parallel, delayed

from besovnet.engines.base import Progress, Task
from besovnet.engines.dense import troubles
from besovnet.engines.dense.chain import DenseChain, Draw, advance, state_type
from besovnet.engines.dense.forks import check_not_forked
from besovnet.engines.dense.plan import METHODS, check_memory, plan_for
from besovnet.engines.dense.target import target_of
from besovnet.errors import InputError, marked
from besovnet.likelihoods import likelihood_of
from besovnet.model.network import NetworkStack
from besovnet.posterior.draws import Draws

_STAGES = ("descent", "warm_up", "tuning", "thinning")  # the fields of the plan that are saved
_ROUND_SECONDS = 0.8


class _Snapshot(NamedTuple):
    """All the state that a round changes. It is replaced in one assignment, so Ctrl-C is safe."""

    iteration: int
    chains: tuple[DenseChain, ...]
    kept: tuple[tuple[Draw, ...], ...]  # by chain


class DenseRun:
    def __init__(self, task: Task) -> None:
        if task.data.weight is not None:
            raise InputError(marked('The dense engine takes no weights. Use {engine="sparse"}.'))
        check_not_forked()
        self._task, self._plan = task, plan_for(task)
        check_memory(task, self._plan, self._plan.draws)
        self._target = target_of(task)
        chains = tuple(DenseChain(task.seed, number) for number in range(self._plan.chains))
        self._snapshot = _Snapshot(0, chains, ((),) * len(chains))
        self._end = self._plan.sampling_from + self._plan.draws * self._plan.thinning
        self._speed = 0.0  # gradients per second in each chain

    @property
    def progress(self) -> Progress:
        plan, iteration = self._plan, self._snapshot.iteration
        phase = "warming up" if iteration < plan.sampling_from else "sampling"
        return Progress(phase, plan.gradients_by(iteration) / plan.gradients_by(self._end))

    @property
    def finished(self) -> bool:
        return self._snapshot.iteration >= self._end

    def advance(self) -> None:
        now, work, began = self._snapshot, self._plan.gradients_by, time.perf_counter()
        stop, goal = now.iteration + 1, work(now.iteration) + self._speed * _ROUND_SECONDS
        while stop < self._end and work(stop + 1) <= goal:
            stop += 1
        unit_cube = self._task.specification.unit_cube
        common = (self._target, self._plan, unit_cube, range(now.iteration, stop))
        # Arguments that are bound into the function survive the loss of a Dask worker.
        results = Parallel(self._task.n_jobs, prefer="threads")(
            delayed(partial(advance, chain, *common))() for chain in now.chains
        )
        chains, fresh = zip(*results, strict=True)
        kept = tuple((*old, *new) for old, new in zip(now.kept, fresh, strict=True))
        self._speed = (work(stop) - work(now.iteration)) / (time.perf_counter() - began)
        self._snapshot = _Snapshot(stop, chains, kept)

    def draws(self) -> Draws | None:
        now, task, sampler = self._snapshot, self._task, self._plan.sampler
        kept = [draw for chain in now.kept for draw in chain]
        if not kept:
            return None
        known = likelihood_of(task.specification.likelihood).known_sd
        return Draws(
            networks=NetworkStack.of([draw.network for draw in kept]),
            chains=len(now.chains),
            parameters={"noise_scale": np.array([known or d.noise_sd for d in kept], np.float64)},
            method=METHODS[sampler],
            exact=sampler == "nuts",
            troubles=troubles.describe([c.tally for c in now.chains], sampler, bool(task.y.any())),
        )

    def extend(self, draws: int) -> None:
        total = self._plan.draws_by(self._snapshot.iteration) + draws
        check_memory(self._task, self._plan, total)
        self._end = self._plan.sampling_from + total * self._plan.thinning

    def state(self) -> dict[str, np.ndarray]:
        now, plan = self._snapshot, self._plan
        arrays = {
            "ticks": np.array([now.iteration, self._end]),
            "plan": np.array([getattr(plan, stage) for stage in _STAGES]),
            "tallies": np.array([chain.tally for chain in now.chains], np.float64),
        }
        for name in state_type(plan, now.iteration)._fields if now.iteration else ():
            arrays[name] = np.stack([getattr(chain.state, name) for chain in now.chains])
        return arrays

    def restore(self, state: dict[str, np.ndarray], draws: Draws | None) -> None:
        iteration, end = state["ticks"].tolist()
        plan = replace(self._plan, **dict(zip(_STAGES, state["plan"].tolist(), strict=True)))
        kind = state_type(plan, iteration)
        arrays = {name: state[name] for name in kind._fields} if iteration else {}
        old: list[Draw] = []
        if draws is not None:
            old = [Draw(draws.networks[i], float(sd)) for i, sd in enumerate(draws.noise_scale)]
        # The file that held the state may be damaged, or belong to another task.
        shapes = dict.fromkeys(arrays, self._target.table_rows.shape)
        shapes |= {"logdensity": (), "step": (), "averaging": (5,)}
        if not (
            min(iteration, plan.tuning) >= 0
            and min(plan.descent, plan.warm_up, plan.thinning) >= 1
            and state["tallies"].shape == (plan.chains, len(troubles.Tally._fields))
            and len(old) == plan.chains * plan.draws_by(iteration)
            and all(array.dtype == np.float32 for array in arrays.values())
            and all(arrays[name].shape == (plan.chains, *shapes[name]) for name in arrays)
        ):
            raise ValueError("the saved state does not belong to this task")
        chains, kept, each = [], [], plan.draws_by(iteration)
        for number, tally in enumerate(state["tallies"].tolist()):
            own = jax.device_put(kind(*(a[number] for a in arrays.values()))) if arrays else None
            chains.append(DenseChain(self._task.seed, number, own, troubles.Tally(*tally)))
            kept.append(tuple(old[number * each : (number + 1) * each]))
        self._plan, self._end = plan, end
        self._snapshot = _Snapshot(iteration, tuple(chains), tuple(kept))
