"""Advances one chain through its stages: Adam, MCLMC warm-up, and then sampling.

Each iteration's random numbers depend only on the seed, the chain's number and the iteration's
number, so a run can be stopped and resumed anywhere.
"""

from typing import Any, NamedTuple

import jax
import numpy as np

from besovnet.engines.dense import descent, mclmc, nuts
from besovnet.engines.dense.plan import Plan
from besovnet.engines.dense.target import Density, as_network, evaluate, noise_sd
from besovnet.engines.dense.troubles import Tally
from besovnet.model.network import Network

# A network that fits the data closely too early interpolates the noise, and does not recover. So
# warm-up anneals a lower bound on σ, which falls in stages between these two values. It applies to
# the first `_FLOORED_SHARE` of the warm-up.
_FLOORS = (0.3, 0.02)
_FLOORED_SHARE = 0.7
_FLOOR_STAGES = 20


class Draw(NamedTuple):
    network: Network
    noise_sd: float


class DenseChain(NamedTuple):
    """A chain between iterations. `state` is None at the start, and later a `state_type`."""

    seed: int
    number: int
    state: Any = None
    tally: Tally = Tally()


def state_type(plan: Plan, iterations: int) -> Any:
    if iterations <= plan.descent:
        return descent.AdamState
    uses_nuts = plan.sampler == "nuts" and iterations > plan.descent + plan.warm_up
    return nuts.NUTSState if uses_nuts else mclmc.MCLMCState


def advance(
    chain: DenseChain, target: Density, plan: Plan, unit_cube: bool, iterations: range
) -> tuple[DenseChain, list[Draw]]:
    """Run the given iterations, and return the chain and the draws that they kept."""
    kept = []
    with jax.enable_x64(False):  # The setting affects only this thread.
        for iteration in iterations:
            seeds = np.random.SeedSequence(chain.seed, spawn_key=(chain.number, iteration))
            chain = _iterate(chain, target, plan, iteration, seeds)
            if plan.draws_by(iteration + 1) > plan.draws_by(iteration):
                here = jax.device_get(evaluate(chain.state.position, target, np.float32(0)))
                sd = noise_sd(here.fitted, target, np.random.default_rng(seeds.spawn(1)[0]))
                kept.append(Draw(as_network(here.parameters, target.widths, unit_cube), sd))
                chain = chain._replace(tally=chain.tally.with_draw(here.fitted, sd))
            jax.block_until_ready(chain.state)  # Queued iterations would each hold memory.
    return chain, kept


def _floor(plan: Plan, iteration: int) -> np.float32:
    """The lower bound on σ² at this iteration. It is 0 well before the warm-up ends."""
    stage = int(_FLOOR_STAGES * max(iteration - plan.descent, 0) / (_FLOORED_SHARE * plan.warm_up))
    high, low = _FLOORS
    sd = high * (low / high) ** (stage / _FLOOR_STAGES) if stage < _FLOOR_STAGES else 0
    return np.float32(sd**2)


def _iterate(
    chain: DenseChain, target: Density, plan: Plan, iteration: int, seeds: np.random.SeedSequence
) -> DenseChain:
    """One iteration. The first of a stage begins by making that stage's kind of state."""
    state, floor = chain.state, _floor(plan, iteration)
    if iteration < plan.descent:
        if iteration == 0:
            state = descent.begin(target, np.random.default_rng(seeds), floor)
        return chain._replace(state=descent.step(state, target, floor, iteration, plan.descent))

    key, tuning = seeds.generate_state(2), np.bool_(iteration < plan.sampling_from)
    if plan.sampler == "mclmc" or iteration < plan.descent + plan.warm_up:
        if iteration == plan.descent:
            state = mclmc.begin(state.position, target, np.random.default_rng(seeds), floor)
        elif floor != _floor(plan, iteration - 1):
            state = mclmc.with_floor(state, target, floor)
        state, diverged = mclmc.trajectory(state, target, key, floor, tuning)
        saturated = False
    else:
        if iteration == plan.descent + plan.warm_up:
            state = nuts.begin(state)
        state, diverged, saturated = nuts.transition(state, target, key, tuning)
    tally = chain.tally if tuning else chain.tally.with_transition(bool(diverged), bool(saturated))
    return chain._replace(state=state, tally=tally)
