"""The chains of one fit, advanced together in short rounds."""

import time
from dataclasses import dataclass, replace
from functools import partial

import jax
import numpy as np
from joblib import Parallel, delayed

from besovnet.engines.base import Progress, Run, Task
from besovnet.engines.dense import troubles
from besovnet.engines.dense.chain import DenseChain, Draw, advance, state_type
from besovnet.engines.dense.defaults import check_supported
from besovnet.engines.dense.forks import check_not_forked
from besovnet.engines.dense.plan import Plan, check_memory, plan_for
from besovnet.engines.dense.target import target_of
from besovnet.errors import InputError, marked
from besovnet.likelihoods import likelihood_of
from besovnet.model.network import NetworkStack
from besovnet.posterior.draws import Draws

_METHODS = {"mclmc": "unadjusted MCLMC", "nuts": "NUTS"}
_ROUND_SECONDS = 0.8


@dataclass(frozen=True, eq=False)
class _Snapshot:
    """All the state that a round changes. It is replaced in one assignment, so Ctrl-C is safe."""

    iteration: int
    chains: tuple[DenseChain, ...]
    kept: tuple[tuple[Draw, ...], ...]  # by chain


class _DenseRun:
    def __init__(self, task: Task) -> None:
        check_not_forked()
        check_supported(task.specification)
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
        if self.finished:
            return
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
            method=_METHODS[sampler],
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
            "plan": np.array([plan.descent, plan.warm_up, plan.tuning, plan.thinning]),
            "tallies": np.array([chain.tally for chain in now.chains], np.float64),
        }
        for name in state_type(plan, now.iteration)._fields if now.iteration else ():
            arrays[name] = np.stack([getattr(chain.state, name) for chain in now.chains])
        return arrays

    def restore(self, state: dict[str, np.ndarray], draws: Draws | None) -> None:
        (iteration, end), lengths = state["ticks"].tolist(), state["plan"].tolist()
        names = ("descent", "warm_up", "tuning", "thinning")
        plan = replace(self._plan, **dict(zip(names, lengths, strict=True)))
        kind, chains = state_type(plan, iteration), []
        self._check_state(state, plan, draws)
        for number, tally in enumerate(state["tallies"].tolist()):
            arrays = kind(*(state[name][number] for name in kind._fields)) if iteration else None
            arrays = jax.device_put(arrays)
            chains.append(DenseChain(self._task.seed, number, arrays, troubles.Tally(*tally)))
        old: list[Draw] = []
        if draws is not None:
            old = [Draw(draws.networks[i], float(sd)) for i, sd in enumerate(draws.noise_scale)]
        each = len(old) // len(chains)
        kept = tuple(tuple(old[i * each : (i + 1) * each]) for i in range(len(chains)))
        self._plan, self._end, self._snapshot = plan, end, _Snapshot(iteration, tuple(chains), kept)

    def _check_state(self, state: dict[str, np.ndarray], plan: Plan, draws: Draws | None) -> None:
        """Check the saved arrays, since their file may be damaged or belong to another task."""
        iteration, vector = int(state["ticks"][0]), self._target.table_rows.shape
        shapes = {"logdensity": (), "step": (), "averaging": (5,)}
        fits = (
            min(iteration, plan.tuning) >= 0
            and min(plan.descent, plan.warm_up, plan.thinning) >= 1
            and state["tallies"].shape == (plan.chains, len(troubles.Tally._fields))
            and (0 if draws is None else len(draws)) == plan.chains * plan.draws_by(iteration)
            and all(
                state[name].shape == (plan.chains, *shapes.get(name, vector))
                and state[name].dtype == np.float32
                for name in (state_type(plan, iteration)._fields if iteration else ())
            )
        )
        if not fits:
            raise ValueError("the saved state does not belong to this task")


def start(task: Task) -> Run:
    """The chains for `task`, not yet advanced."""
    if task.data.weight is not None:
        raise InputError(
            "The dense engine takes no weights. " + marked('Use {engine="sparse"} for them.')
        )
    return _DenseRun(task)
