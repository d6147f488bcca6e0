"""All chains of a fit, advanced together in short rounds on joblib's workers.

Warm-up begins with pilots: several chains for each member of the stack, each without some of the
rows. Their predictions of those rows decide which of them go on, and judge the fit.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import astuple, replace
from functools import cache, partial
from typing import Any

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from threadpoolctl import ThreadpoolController

from besovnet.engines.base import Progress, Task
from besovnet.engines.sparse.directions.sampler import Directions
from besovnet.engines.sparse.running import snapshot
from besovnet.engines.sparse.running.chain import ChainState
from besovnet.engines.sparse.running.effort import Effort, Kind, Stage, most_at_once
from besovnet.engines.sparse.running.model import Model
from besovnet.engines.sparse.running.race import Field, Race, Runner
from besovnet.engines.sparse.running.schedule import run_sweeps
from besovnet.engines.sparse.updates import block
from besovnet.engines.sparse.updates.sampler import suits_pieces
from besovnet.engines.sparse.wide.basis import Basis
from besovnet.errors import InputError, marked
from besovnet.posterior.draws import Draws, HeldOut

# Each round sets its chains up afresh, which on a wide table costs as much as a sweep.
_ROUND_SECONDS, _FEWEST_SWEEPS = 2.0, 4
_MOST_REFUSED = 0.7  # of blocks, before the user is told
_PILOTING = 0.65  # the usual share of the work that comes before the final chains


class SparseRun:
    def __init__(self, task: Task) -> None:
        if task.sampler is not None:
            raise InputError(
                "The sparse engine has one sampler. "
                + marked('Leave out {sampler=}, or use {engine="dense"}.')
            )
        models = [Model.of(task, member) for member in task.specification.stack]
        races = any(not model.has_units for model in models)
        in_pieces = suits_pieces(models[0].networks[0].priors, models[0].terms)
        shape = len(task.data), len(models[0].reads)
        effort = Effort.of(*shape, races, task.chains, task.draws, in_pieces)
        order = _row_order(task.X, models[0].likelihood.guesses(task.data)[-1])
        self._task, self._race = task, Race(task, models, effort, order, self._here)
        # The sweeps done in the present stage, and that stage. They are replaced together after
        # each round, so that an interruption leaves the last one intact.
        self._position = 0, self._race.start()
        self._bases: dict[Any, Basis] = {}
        self._pace = 0.0  # seconds for a sweep of one chain, once that is known
        self._compiling = not block.update_block.is_compiled()

    @property
    def progress(self) -> Progress:
        """How long the race will be is not known, so each leg covers half of what is left of it."""
        done, (stage, runners, *_) = self._position
        share, legs = done / stage.sweeps, np.log2(stage.piloted / self._race.effort.first)
        grown = share if runners[0].is_running else 1  # a late member grows while the others wait
        parts = {Kind.GROW: grown / 2, Kind.SETTLE: (1 + share) / 2, Kind.RACE: share}
        fraction = _PILOTING * (1 - 0.5 ** (legs + parts.get(Kind(stage.kind), 1)))
        if stage.kind == Kind.FINAL:
            fraction += (1 - fraction) * share
        phase = "sampling" if stage.kind == Kind.FINAL and done >= stage.warm_up else "warming up"
        return Progress("compiling" if self._compiling else phase, float(fraction))

    @property
    def finished(self) -> bool:
        done, (stage, *_) = self._position
        return stage.kind == Kind.FINAL and done >= stage.sweeps

    def advance(self) -> None:
        done, field = self._position
        with _libraries().limit(
            limits=1, user_api="blas"
        ):  # the same result on any number of cores
            if done < field.stage.sweeps:
                self._position = self._swept(done, field)
            else:
                self._position = 0, self._race.after(field)

    def draws(self) -> Draws | None:
        stage, runners, _, held_out = self._position[1]
        if stage.kind != Kind.FINAL or not runners[0].drawn:
            return None
        method = "reversible-jump MCMC"
        if (members := len(self._race.models)) > 1:
            method += f" on a stack of {members} models, weighted by held-out rows"
        blocks, refused = np.sum([each.state.blocks for each in runners], axis=0)
        trouble = (
            f"The sampler refused {refused / blocks:.0%} of its block updates, so the chains move "
            "slowly. Fit again with more draws, or with the default prior."
        )
        troubles = (trouble,) * bool(blocks >= 100 and refused > _MOST_REFUSED * blocks)
        joined = self._race.joined(runners)
        return replace(joined, method=method, troubles=troubles, held_out=held_out)

    def extend(self, draws: int) -> None:
        done, field = self._position
        stage = field.stage._replace(draws=sum(map(len, field.runners[0].drawn)) + draws)
        self._position = done, field._replace(stage=stage)

    def state(self) -> dict[str, np.ndarray]:
        done, (stage, runners, scores, held_out) = self._position
        arrays = {
            "counts": np.array([done, *stage, *astuple(self._race.effort)]),
            "members": np.array([each.state.member for each in runners]),
            "running": np.array([each.is_running for each in runners]),
            "scores": scores,
        }
        for index, runner in enumerate(runners):
            arrays |= snapshot.pack(runner.state, f"chain{index}_")
            if stage.kind != Kind.FINAL and runner.drawn:
                arrays |= Draws.join(runner.drawn).arrays(f"records{index}")
        if held_out and not runners[0].drawn:  # later on, the kept draws carry them
            names = [model.name for model in self._race.models]
            arrays |= held_out.draws.arrays("pilots")
            arrays["piloted"] = np.array([names.index(name) for name in held_out.draws.members])
        return arrays

    def restore(self, state: dict[str, np.ndarray], draws: Draws | None) -> None:
        try:
            done, *counts = (int(count) for count in state["counts"])
            stage, effort = (
                Stage(*counts[: len(Stage._fields)]),
                Effort(*counts[len(Stage._fields) :]),
            )
            if min(done, *counts) < 0 or min(stage.thinning, effort.pilots, effort.first) < 1:
                raise ValueError("the sparse engine's counts must be positive")
            race, runners = replace(self._race, effort=effort), []
            for index, member in enumerate(state["members"].tolist()):
                start = ChainState.first(
                    member, race.models[member], race.data, np.random.SeedSequence(0)
                )
                has_records = any(name.startswith(f"records{index}/") for name in state)
                drawn = (
                    [Draws.from_arrays(state, f"records{index}", chains=1)] if has_records else []
                )
                if features := race.models[member].features:
                    blank = Directions.at(
                        np.zeros((race.models[member].directions, features.count))
                    )
                    start = start._replace(
                        directions=(blank,) * race.models[member].likelihood.outputs
                    )
                own = snapshot.unpack(state, f"chain{index}_", start)
                runners.append(Runner(own, drawn, bool(state["running"][index])))
            held_out = draws.held_out if draws else None
            if "piloted" in state:
                names = tuple(race.models[member].name for member in state["piloted"])
                pilots = Draws.from_arrays(state, "pilots", chains=len(names), members=names)
                held_out = HeldOut(pilots, np.tile(race.held, (len(names) // effort.pilots, 1)))
            field = Field(stage, runners, state["scores"], held_out)
        except (LookupError, TypeError) as error:
            raise ValueError(f"the sparse engine's state is incomplete: {error}") from error
        if draws:
            if draws.chains != len(runners):
                raise ValueError("the draws are not those of the sparse engine's chains")
            runners[:] = [
                r._replace(drawn=[d]) for r, d in zip(runners, draws.by_chain(), strict=True)
            ]
        self._race, self._position = race, (done, field)

    def _swept(self, done: int, field: Field) -> tuple[int, Field]:
        race, stage = self._race, field.stage
        running = {place: each.state for place, each in enumerate(field.runners) if each.is_running}
        rows = {fold: race.rows(fold) for fold in {state.fold for state in running.values()}}
        self._bases = {
            key: self._bases[key] for key in map(_key, running.values()) if key in self._bases
        }
        missing = {_key(s): s for s in running.values() if s.kernel and _key(s) not in self._bases}
        jobs = [
            partial(Basis.of, state.kernel, rows[state.fold])
            for state in missing.values()
            if state.kernel
        ]
        self._bases |= zip(missing, self._here(jobs), strict=True)

        affordable = int(_ROUND_SECONDS / self._pace / len(running)) if self._pace else 0
        sweeps, began = (
            range(done, min(done + max(_FEWEST_SWEEPS, affordable), stage.sweeps)),
            time.perf_counter(),
        )
        # Arguments ride inside the callable: Dask would scatter them, and lose them with a worker.
        workers = min(effective_n_jobs(self._task.n_jobs), most_at_once(len(race.data)))
        results = Parallel(workers, prefer="threads", batch_size=1)(
            delayed(
                partial(
                    run_sweeps,
                    state,
                    race.models[state.member],
                    rows[state.fold],
                    self._bases.get(_key(state)),
                    race.effort,
                    stage,
                    sweeps,
                )
            )()
            for state in running.values()
        )
        # Networks grow, and later stages cost more than the first sweep.
        pace = (time.perf_counter() - began) / len(sweeps) / len(running)
        self._pace, self._compiling = max(pace, self._pace / 4), False
        runners = list(field.runners)
        for place, (state, drawn) in zip(running, results, strict=True):
            runners[place] = Runner(state, runners[place].drawn + drawn)
        return sweeps.stop, field._replace(runners=runners)

    def _here(self, jobs: Sequence[Callable[[], Any]]) -> list[Any]:
        """On this machine's threads, even where the chains run on a cluster."""
        if len(jobs) < 2:
            return [job() for job in jobs]
        return Parallel(self._task.n_jobs, backend="threading")(delayed(job)() for job in jobs)


def _key(state: ChainState) -> Any:
    kernel = state.kernel
    return kernel and (state.fold, kernel.order, kernel.landmarks, kernel.rates.tobytes())


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


def _row_order(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Sort by the input that follows y most closely, so that units tend to have short supports."""
    centred = X - X.mean(axis=0)
    closeness = np.abs(y @ centred) / np.sqrt((centred**2).sum(axis=0) + 1e-12)
    return np.argsort(X[:, np.argmax(closeness)], kind="stable")
