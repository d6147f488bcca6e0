"""One chain's way from a prior draw to its kept draws. All its randomness comes from the tick."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import numpy as np

from besovnet.engines.dense import descent, mclmc, nuts
from besovnet.engines.dense.plan import Plan
from besovnet.engines.dense.target import Density, as_network, evaluate, noise_sd
from besovnet.engines.dense.troubles import Tally
from besovnet.model.network import NetworkStack

# A network that is fitted closely too soon interpolates the noise, and stays there. So σ is
# held above a floor, which falls between these two and is gone for the last part of warm-up.
_FLOORS = (0.3, 0.02)
_FLOORED_SHARE = 0.7
_FLOOR_STAGES = 20


class Draw(NamedTuple):
    network: NetworkStack
    noise_sd: float


@dataclass(frozen=True, eq=False)
class DenseChain:
    """A chain between two ticks. `state` is None before the first, then of type `state_type`."""

    seed: int
    number: int
    state: Any = None
    tally: Tally = Tally()  # noqa: RUF009 (a tuple)


def state_type(plan: Plan, ticks: int) -> Any:
    if ticks <= plan.descent:
        return descent.Descent
    walking = plan.sampler == "nuts" and ticks > plan.descent + plan.warm_up
    return nuts.Walk if walking else mclmc.Motion


def advance(
    chain: DenseChain, target: Density, plan: Plan, unit_cube: bool, ticks: range
) -> tuple[DenseChain, list[Draw]]:
    """The chain after `ticks`, and the draws kept on the way."""
    kept = []
    with jax.enable_x64(False):  # for this thread alone
        for tick in ticks:
            seeds = np.random.SeedSequence(chain.seed, spawn_key=(chain.number, tick))
            if tick < plan.descent:
                chain = replace(chain, state=_descend(chain.state, target, plan, tick, seeds))
            elif tick < plan.descent + plan.warm_up:
                chain = replace(chain, state=_warm_up(chain.state, target, plan, tick, seeds))
            else:
                chain = _sample(chain, target, plan, tick, seeds)
            if plan.draws_by(tick + 1) > plan.draws_by(tick):
                here = jax.device_get(evaluate(chain.state.position, target, np.float32(0)))
                sd = noise_sd(here.fitted, target, np.random.default_rng(seeds.spawn(1)[0]))
                kept.append(Draw(as_network(here.parameters, target.widths, unit_cube), sd))
                chain = replace(chain, tally=chain.tally.with_draw(here.fitted, sd))
            jax.block_until_ready(chain.state)  # queued ticks would each hold their memory
    return chain, kept


def _floor(plan: Plan, tick: int) -> np.float32:
    stage = int(_FLOOR_STAGES * max(tick - plan.descent, 0) / (_FLOORED_SHARE * plan.warm_up))
    high, low = _FLOORS
    sd = high * (low / high) ** (stage / _FLOOR_STAGES) if stage < _FLOOR_STAGES else 0
    return np.float32(sd**2)


def _descend(
    state: descent.Descent, target: Density, plan: Plan, tick: int, seeds: np.random.SeedSequence
) -> descent.Descent:
    floor = _floor(plan, tick)
    if tick == 0:
        state = descent.begin(target, np.random.default_rng(seeds), floor)
    return descent.step(state, target, floor, tick, plan.descent)


def _warm_up(
    state: Any, target: Density, plan: Plan, tick: int, seeds: np.random.SeedSequence
) -> mclmc.Motion:
    floor = _floor(plan, tick)
    if tick == plan.descent:
        state = mclmc.begin(state.position, target, np.random.default_rng(seeds), floor)
    elif floor != _floor(plan, tick - 1):
        state = mclmc.refloored(state, target, floor)
    return mclmc.burst(state, target, seeds.generate_state(2), floor, np.True_)[0]


def _sample(
    chain: DenseChain, target: Density, plan: Plan, tick: int, seeds: np.random.SeedSequence
) -> DenseChain:
    state, key, tuning = chain.state, seeds.generate_state(2), np.bool_(tick < plan.sampling_from)
    if plan.sampler == "mclmc":
        (state, diverged), saturated = mclmc.burst(state, target, key, np.float32(0), tuning), False
    else:
        if tick == plan.descent + plan.warm_up:
            state = nuts.begin(state)
        state, diverged, saturated = nuts.transition(state, target, key, tuning)
    tally = chain.tally if tuning else chain.tally.with_transition(bool(diverged), bool(saturated))
    return replace(chain, state=state, tally=tally)
