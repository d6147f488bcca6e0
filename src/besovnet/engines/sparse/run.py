"""All chains of a fit: advanced a few sweeps at a time on joblib's workers, saved and restored."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, TypeVar, cast

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from numpy.lib.recfunctions import repack_fields
from threadpoolctl import ThreadpoolController

from besovnet.engines.base import Progress, Task
from besovnet.engines.sparse.halving import Field, Halving
from besovnet.engines.sparse.members.directions import DirectionsMember
from besovnet.engines.sparse.members.networks import NetworkMember, Runner
from besovnet.engines.sparse.members.process import ProcessMember
from besovnet.engines.sparse.running.chain import ChainState
from besovnet.engines.sparse.running.effort import Effort, Kind, most_at_once
from besovnet.engines.sparse.state.arrays import EDGE, FREE, INTERCEPT, LAYER, MOVE, UNIT, in_use
from besovnet.engines.sparse.updates.block import update_block
from besovnet.engines.sparse.updates.sampler import NetworkState, suits_pieces
from besovnet.errors import InputError, marked
from besovnet.model.specification import Sizes
from besovnet.posterior.draws import Arrays, Draws, HeldOut

# Each batch sets its chains up afresh, which on a wide table costs as much as a sweep.
_BATCH_SECONDS, _FEWEST_SWEEPS = 2.0, 4
_MOST_REFUSED = 0.7  # The user is told if a greater share of the updates is refused.
_libraries = cache(ThreadpoolController)  # Finding the loaded libraries is slow.

State = TypeVar("State")
# These are the fields that sampling changes. The others follow from them, or from the model.
_SAMPLED = {
    UNIT: ["layer", "fan_in", "bias", "outgoing"],
    EDGE: ["weight", "parent"],
    LAYER: ["rate", "slab"],
    MOVE: ["frequency", "proposed", "accepted"],
}


class SparseRun:
    def __init__(self, task: Task) -> None:
        if task.sampler is not None:
            remedy = marked('Leave out {sampler=}, or use {engine="dense"}.')
            raise InputError("The sparse engine has one sampler. " + remedy)
        stack = task.specification.stack  # Its members are in the order in which they join.
        members = [_member(task, number) for number in range(len(stack))]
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
        self._compiling = not update_block.is_compiled()

    @property
    def progress(self) -> Progress:
        """The number of rounds is not known, so each of them covers a third of what is left."""
        done, (stage, runners, *_) = self._position
        rounds = np.log2(stage.validated / self._halving.effort.first)  # before the latest one
        is_final, share = stage.kind == Kind.FINAL, done / stage.sweeps
        is_round_over = is_final or not (runners[0].is_running and stage.search)
        left = (2 / 3) ** (rounds + (1 if is_round_over else share))
        left *= 1 - share if is_final else 1
        phase = "sampling" if is_final and done >= stage.warm_up else "warming up"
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
        troubles: tuple[str, ...] = ()
        if blocks >= 100 and refused > _MOST_REFUSED * blocks:
            cause = f"The sampler refused {refused / blocks:.0%} of its block updates"
            remedy = "Fit again with more draws, or with the default prior."
            troubles = (f"{cause}, so the chains move slowly. {remedy}",)
        joined = self._halving.joined(runners)
        return replace(joined, method=method, troubles=troubles, held_out=held_out)

    def extend(self, draws: int) -> None:
        done, field = self._position
        stage = field.stage._replace(draws=sum(map(len, field.runners[0].drawn)) + draws)
        self._position = done, field._replace(stage=stage)

    def state(self) -> dict[str, np.ndarray]:
        done, (stage, runners, losses, held_out) = self._position
        chains = [(s.member, s.fold, s.shares_noise, is_running) for s, _, is_running in runners]
        arrays = _pack((done, stage, self._halving.effort, losses), "run")
        arrays["chains"] = np.array(chains)
        for index, runner in enumerate(runners):
            arrays |= _pack(runner.state, f"chain{index}")
            if stage.kind != Kind.FINAL and runner.drawn:
                arrays |= Draws.join(runner.drawn).arrays(f"records{index}")
        if held_out and not runners[0].drawn:  # Later on, the kept draws carry them.
            names = [each.name for each in self._halving.members]
            arrays |= held_out.draws.arrays("validation")
            arrays["validated"] = np.array([names.index(name) for name in held_out.draws.members])
        return arrays

    def restore(self, state: dict[str, np.ndarray], draws: Draws | None) -> None:
        like = 0, self._position[1].stage, self._halving.effort, np.zeros(0)
        done, stage, effort, losses = _unpack(like, "run", state)
        if min(done, *stage, *effort) < 0 or min(stage.thinning, effort.folds, effort.first) < 1:
            raise ValueError("the sparse engine's counts must be positive")
        halving, runners = replace(self._halving, effort=effort), []
        for index, (member, fold, shares_noise, is_running) in enumerate(state["chains"].tolist()):
            start = halving.members[member].blank(fold, halving.data, bool(shares_noise))
            own = _checked(_unpack(start, f"chain{index}", state), start)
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
        parallel = Parallel(workers, prefer="threads", batch_size=1)
        results = parallel(delayed(job)() for job in remote.values())
        results += self._here(list(local.values()))
        # Networks grow, and later stages cost more than the first sweep.
        pace = (time.perf_counter() - began) / len(sweeps) / len(running)
        self._pace, self._compiling = max(pace, self._pace / _FEWEST_SWEEPS), False
        for place, (state, drawn) in zip(remote | local, results, strict=True):
            runners[place] = Runner(state, runners[place].drawn + drawn)
        return sweeps.stop, field._replace(runners=runners)

    def _here(self, jobs: Sequence[Callable[[], Any]]) -> list[Any]:
        """Run jobs on this machine's threads, even where the chains run on a cluster."""
        workers = self._task.n_jobs if len(jobs) > 1 else 1
        return Parallel(workers, backend="threading")(delayed(job)() for job in jobs)


def _member(task: Task, number: int) -> NetworkMember:
    if (stated := task.specification.stack[number]).kernel:
        return ProcessMember(task, number)
    return DirectionsMember(task, number) if stated.directions else NetworkMember(task, number)


def _row_order(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Sort by the input that follows y most closely, so that units tend to have short supports."""
    centred = X - X.mean(axis=0)
    closeness = np.abs(y @ centred) / np.sqrt((centred**2).sum(axis=0) + 1e-12)
    return np.argsort(X[:, np.argmax(closeness)], kind="stable")


def _pack(value: Any, name: str) -> Arrays:
    """The numbers and arrays in nested tuples and dictionaries, each named by its path."""
    if _is_fixed(value):
        return {}
    if isinstance(value, tuple | dict):
        parts = (_pack(part, f"{name}.{key}") for key, part in _parts(value).items())
        return {path: array for each in parts for path, array in each.items()}
    array = np.array(value)
    return {name: repack_fields(array[_SAMPLED[array.dtype]]) if array.dtype.names else array}


def _unpack(like: State, name: str, arrays: Arrays) -> State:
    """The reverse of `_pack`. Shapes are as in `like`, except for the graph and any empty array."""
    if _is_fixed(like):
        return like
    if isinstance(like, tuple | dict):
        parts = {key: _unpack(part, f"{name}.{key}", arrays) for key, part in _parts(like).items()}
        rebuilt = getattr(like, "_make", tuple)
        return cast(State, parts if isinstance(like, dict) else rebuilt(parts.values()))
    saved, found = arrays[name], np.array(like)
    if not found.size or found.dtype in (UNIT, EDGE):
        found = np.zeros(saved.shape, found.dtype)
    _require(saved.shape == found.shape and bool(saved.dtype.names or np.isfinite(saved).all()))
    found[_SAMPLED.get(found.dtype, ...)] = saved
    return cast(State, found if isinstance(like, np.ndarray) else found.item())


def _checked(state: ChainState, start: ChainState) -> ChainState:
    """Refuse a state that does not fit the model of `start`: compiled code checks no index."""
    _require((state.member, state.fold) == (start.member, start.fold))
    for network, blank in zip(state.networks, start.networks, strict=True):
        _require(0 < network.block_width <= network.width == blank.width)
        _check_network(network)
    _require(all(np.all(each.scales > 0) for each in state.directions))
    if process := state.process:
        _require(np.all(process.steps > 0) and np.all(process.choice.sites.precisions > 0))
        process.choice.settings.kernel()  # It checks the shapes of the settings.
    return state


def _check_network(state: NetworkState) -> None:
    (units, edges, priors, *_), sizes = state, state.sizes
    layer, fan_in, output = units["layer"], units["fan_in"], len(priors.layers) - 1
    _require(units.shape == edges.shape[:1] and edges.ndim == 2 and layer[INTERCEPT] == output)
    _require(np.all((layer[1:] >= FREE) & (layer[1:] < output)))
    _require(np.all((fan_in >= 0) & (fan_in <= edges.shape[1] * (layer % output > 0))))
    parents, readers = edges["parent"][in_use(units, edges)], layer.repeat(fan_in)
    inputs, slabs, rates = len(priors.input_rates), priors.layers["slab"], priors.layers["rate"]
    _require(np.all((parents >= 0) & (parents < np.where(readers == 1, inputs, len(units)))))
    _require(np.all(layer[parents[readers > 1]] == readers[readers > 1] - 1))
    _require(np.all((slabs >= 0) & (slabs < len(priors.slabs)) & (rates >= 0) & (rates <= 1)))
    _require(min(*priors.input_rates, *state.linear.variances, state.linear.scale) >= 0)
    if sizes:
        _require(0 < state.size <= len(sizes.inclusions))
        _require(np.bincount(layer)[1:].max() <= sizes.width * state.size)


def _parts(value: Any) -> dict[Any, Any]:
    if isinstance(value, dict):
        return dict(sorted(value.items()))
    return dict(zip(getattr(value, "_fields", range(len(value))), value, strict=True))


def _is_fixed(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return bool(value.dtype.names) and value.dtype not in _SAMPLED
    return isinstance(value, str | Sizes | None)


def _require(condition: bool | np.bool_) -> None:
    if not condition:
        raise ValueError("the arrays do not describe a state of the sparse engine")
