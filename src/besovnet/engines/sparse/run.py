"""All chains of a fit, advanced together a few sweeps at a time on joblib's workers."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from threadpoolctl import ThreadpoolController

from besovnet.engines.base import Progress, Task
from besovnet.engines.sparse.halving import Field, Halving
from besovnet.engines.sparse.members import class_of
from besovnet.engines.sparse.members.networks import Runner
from besovnet.engines.sparse.running import snapshot
from besovnet.engines.sparse.running.effort import Effort, Kind, most_at_once
from besovnet.engines.sparse.updates import block
from besovnet.engines.sparse.updates.sampler import suits_pieces
from besovnet.errors import InputError, marked
from besovnet.posterior.draws import Draws, HeldOut

# Each batch sets its chains up afresh, which on a wide table costs as much as a sweep.
_BATCH_SECONDS, _FEWEST_SWEEPS = 2.0, 4
_MOST_REFUSED = 0.7  # The user is told if a greater share of the updates is refused.


class SparseRun:
    def __init__(self, task: Task) -> None:
        if task.sampler is not None:
            raise InputError(
                "The sparse engine has one sampler. "
                + marked('Leave out {sampler=}, or use {engine="dense"}.')
            )
        stack = task.specification.stack  # Its members are in the order in which they join.
        members = [class_of(each)(task, number) for number, each in enumerate(stack)]
        first, halves = members[0].own, any(each.boxes or each.kernel for each in stack)
        in_pieces = suits_pieces(first.networks[0].priors, first.terms)
        shape = len(task.data), len(first.reads)
        effort = Effort.of(*shape, halves, task.chains, task.draws, in_pieces, task.is_exact)
        order = _row_order(task.X, first.likelihood.guesses(task.data)[-1])
        self._task, self._halving = task, Halving(task, members, effort, order, self._here)
        # The sweeps done in the present stage, and that stage with its chains. They are replaced
        # together after each batch, so that an interruption leaves the last batch intact.
        self._position = 0, self._halving.start()
        self._workspaces: dict[tuple[int, int], Any] = {}
        self._pace = 0.0  # seconds for a sweep of one chain, once that is known
        self._compiling = not block.update_block.is_compiled()

    @property
    def progress(self) -> Progress:
        """The number of rounds is not known, so each of them covers a third of what is left."""
        done, (stage, runners, *_) = self._position
        share, rounds = done / stage.sweeps, np.log2(stage.validated / self._halving.effort.first)
        is_catching_up = not (runners[0].is_running and stage.search)
        left = (2 / 3) ** (rounds + (1 if is_catching_up or stage.kind == Kind.FINAL else share))
        left *= 1 - share if stage.kind == Kind.FINAL else 1
        phase = "sampling" if stage.kind == Kind.FINAL and done >= stage.warm_up else "warming up"
        return Progress("compiling" if self._compiling else phase, float(1 - left))

    @property
    def finished(self) -> bool:
        done, (stage, *_) = self._position
        return stage.kind == Kind.FINAL and done >= stage.sweeps

    def advance(self) -> None:
        done, field = self._position
        # With one BLAS thread, the result is the same on any number of cores.
        with _libraries().limit(limits=1, user_api="blas"):
            if done < field.stage.sweeps:
                self._position = self._swept(done, field)
            else:
                self._workspaces = {}
                self._position = 0, self._halving.after(field)

    def draws(self) -> Draws | None:
        stage, runners, _, held_out = self._position[1]
        if stage.kind != Kind.FINAL or not runners[0].drawn:
            return None
        method = "reversible-jump MCMC"
        if (members := len(self._halving.members)) > 1:
            method += f" on a stack of {members} models, weighted by held-out rows"
        blocks, refused = np.sum([each.state.blocks for each in runners], axis=0)
        trouble = (
            f"The sampler refused {refused / max(blocks, 1):.0%} of its block updates, so the "
            "chains move slowly. Fit again with more draws, or with the default prior."
        )
        troubles = (trouble,) * bool(blocks >= 100 and refused > _MOST_REFUSED * blocks)
        joined = self._halving.joined(runners)
        return replace(joined, method=method, troubles=troubles, held_out=held_out)

    def extend(self, draws: int) -> None:
        done, field = self._position
        stage = field.stage._replace(draws=sum(map(len, field.runners[0].drawn)) + draws)
        self._position = done, field._replace(stage=stage)

    def state(self) -> dict[str, np.ndarray]:
        done, (stage, runners, losses, held_out) = self._position
        chains = [(s.member, s.fold, s.shares_noise, is_running) for s, _, is_running in runners]
        arrays = snapshot.pack((done, stage, self._halving.effort, losses), "run")
        arrays["chains"] = np.array(chains)
        for index, runner in enumerate(runners):
            arrays |= snapshot.pack(runner.state, f"chain{index}")
            if stage.kind != Kind.FINAL and runner.drawn:
                arrays |= Draws.join(runner.drawn).arrays(f"records{index}")
        if held_out and not runners[0].drawn:  # Later on, the kept draws carry them.
            names = [each.name for each in self._halving.members]
            arrays |= held_out.draws.arrays("validation")
            arrays["validated"] = np.array([names.index(name) for name in held_out.draws.members])
        return arrays

    def restore(self, state: dict[str, np.ndarray], draws: Draws | None) -> None:
        like = 0, self._position[1].stage, self._halving.effort, np.zeros(0)
        done, stage, effort, losses = snapshot.unpack(like, "run", state)
        if min(done, *stage, *effort) < 0 or min(stage.thinning, effort.folds, effort.first) < 1:
            raise ValueError("the sparse engine's counts must be positive")
        halving, runners = replace(self._halving, effort=effort), []
        for index, (member, fold, shares_noise, is_running) in enumerate(state["chains"].tolist()):
            start = halving.members[member].blank(fold, halving.data, bool(shares_noise))
            own = snapshot.checked(snapshot.unpack(start, f"chain{index}", state), start)
            has_draws = any(name.startswith(f"records{index}/") for name in state)
            drawn = [Draws.from_arrays(state, f"records{index}", chains=1)] if has_draws else []
            runners.append(Runner(own, drawn, bool(is_running)))
        held_out = draws.held_out if draws else None
        if "validated" in state:
            names = tuple(halving.members[member].name for member in state["validated"])
            own_draws = Draws.from_arrays(state, "validation", chains=len(names), members=names)
            held = np.tile(halving.folds.held, (len(names) // effort.folds, 1))
            held_out = HeldOut(own_draws, held)
        if draws:
            chains = zip(runners, draws.by_chain(), strict=True)
            runners = [runner._replace(drawn=[own]) for runner, own in chains]
        self._halving, self._workspaces = halving, {}
        self._position = done, Field(stage, runners, losses, held_out)

    def _swept(self, done: int, field: Field) -> tuple[int, Field]:
        """Run a batch of sweeps. Chains that share a workspace stay on this machine."""
        halving, stage, runners = self._halving, field.stage, list(field.runners)
        running = {place: each.state for place, each in enumerate(runners) if each.is_running}
        rows = {fold: halving.rows(fold) for fold in {each.fold for each in running.values()}}
        if not self._workspaces:
            states = {(each.member, each.fold): each for each in running.values()}
            members = halving.members
            jobs = [partial(members[m].workspace, each, rows[f]) for (m, f), each in states.items()]
            self._workspaces = dict(zip(states, self._here(jobs), strict=True))

        affordable = int(_BATCH_SECONDS / self._pace / len(running)) if self._pace else 0
        sweeps = range(done, min(done + max(_FEWEST_SWEEPS, affordable), stage.sweeps))
        local: dict[int, Callable[[], Any]] = {}
        remote, began = local.copy(), time.perf_counter()
        for place, state in running.items():
            member = halving.members[state.member]
            workspace = self._workspaces[state.member, state.fold]
            job = member.job(state, rows[state.fold], workspace, halving.effort, stage)
            # Arguments ride inside the job: Dask would scatter them, and lose them with a worker.
            (local if workspace else remote)[place] = partial(job, sweeps)
        workers = min(effective_n_jobs(self._task.n_jobs), most_at_once(len(halving.data)))
        results = Parallel(workers, prefer="threads", batch_size=1)(
            delayed(job)() for job in remote.values()
        )
        results += self._here(list(local.values()))
        # Networks grow, and later stages cost more than the first sweep.
        pace = (time.perf_counter() - began) / len(sweeps) / len(running)
        self._pace, self._compiling = max(pace, self._pace / _FEWEST_SWEEPS), False
        for place, (state, drawn) in zip(remote | local, results, strict=True):
            runners[place] = Runner(state, runners[place].drawn + drawn)
        return sweeps.stop, field._replace(runners=runners)

    def _here(self, jobs: Sequence[Callable[[], Any]]) -> list[Any]:
        """On this machine's threads, even where the chains run on a cluster."""
        workers = self._task.n_jobs if len(jobs) > 1 else 1
        return Parallel(workers, backend="threading")(delayed(job)() for job in jobs)


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


def _row_order(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Sort by the input that follows y most closely, so that units tend to have short supports."""
    centred = X - X.mean(axis=0)
    closeness = np.abs(y @ centred) / np.sqrt((centred**2).sum(axis=0) + 1e-12)
    return np.argsort(X[:, np.argmax(closeness)], kind="stable")
