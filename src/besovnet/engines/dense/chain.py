"""Advances one chain through its stages: Adam, MCLMC warm-up, and then sampling.

The posterior mode would be a poor start: every z that the data do not constrain is 0 there, far
from the typical set. So Adam recentres the prior on one of its draws, the anchor, and each such z
starts at a value that is already distributed correctly (randomised maximum a posteriori).

Each iteration's random numbers depend only on the seed, the chain's number and the iteration's
number, so a run can be stopped and resumed anywhere.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from besovnet.engines.dense import samplers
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

_ADAM_RATE = 0.02
_ADAM = optax.scale_by_adam(b2=0.99)
_MAX_THRESHOLD = 4.0  # From a spike's edge beyond this z, a weight could not return to its anchor.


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
        return AdamState
    uses_nuts = plan.sampler == "nuts" and iterations > plan.descent + plan.warm_up
    return samplers.NUTSState if uses_nuts else samplers.MCLMCState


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
    state, floor, rng = chain.state, _floor(plan, iteration), np.random.default_rng(seeds)
    if iteration < plan.descent:
        if iteration == 0:
            state = _first_state(target, rng, floor)
        return chain._replace(state=_adam(state, target, floor, iteration, plan.descent))

    key, tuning = seeds.generate_state(2), np.bool_(iteration < plan.sampling_from)
    if plan.sampler == "mclmc" or iteration < plan.descent + plan.warm_up:
        if iteration == plan.descent:
            state = samplers.begin_mclmc(state.position, target, rng, floor)
        elif floor != _floor(plan, iteration - 1):  # A new bound on σ² changes the density.
            here = evaluate(state.position, target, floor)
            state = state._replace(logdensity=here.logdensity, gradient=here.gradient)
        state, diverged = samplers.mclmc_trajectory(state, target, key, floor, tuning)
        saturated = False
    else:
        if iteration == plan.descent + plan.warm_up:
            state = samplers.begin_nuts(state)
        state, diverged, saturated = samplers.nuts_trajectory(state, target, key, tuning)
    tally = chain.tally if tuning else chain.tally.with_transition(bool(diverged), bool(saturated))
    return chain._replace(state=state, tally=tally)


class AdamState(NamedTuple):
    position: jax.Array
    anchor: jax.Array
    mean: jax.Array  # Adam's two moments
    squares: jax.Array


def _first_state(target: Density, rng: np.random.Generator, floor: np.float32) -> AdamState:
    """Start from a prior draw, shrunk until the network's output is on the scale of y.

    First-layer weights that fall in the spike start just outside it, where their gradient is not
    zero, so that the data can select the inputs.
    """
    rows = np.asarray(target.table_rows)
    thresholds = np.asarray(target.tables.thresholds)[rows]
    anchor = rng.standard_normal(len(rows), np.float32)
    beyond = np.minimum(np.abs(anchor) - thresholds, 2)
    beyond[(beyond < 0) & (rows == 0) & (thresholds < _MAX_THRESHOLD)] = 0.05
    for shrinkage in 0.7 ** np.arange(100, dtype=np.float32):
        position = np.where(beyond > 0, np.sign(anchor) * (thresholds + shrinkage * beyond), anchor)
        if np.all(np.abs(np.asarray(evaluate(position, target, floor).fitted)) < 3):
            break
    return AdamState(*jax.device_put((position, anchor, *np.zeros((2, len(rows)), np.float32))))


def _adam(state: AdamState, target: Density, floor: np.float32, done: int, steps: int) -> AdamState:
    """One step of Adam. The learning rate is lower for more units, and falls to 0 by the end."""
    units = sum(target.widths[1:])
    rate = _ADAM_RATE * min(1, 100 / units) ** 0.5 * min(1, 2 * (1 - done / steps))
    gradient = evaluate(state.position, target, floor).gradient
    return _ascend(state, gradient, np.int32(done), np.float32(rate))


@jax.jit
def _ascend(state: AdamState, gradient: jax.Array, done: jax.Array, rate: jax.Array) -> AdamState:
    ascent = jnp.clip(jnp.nan_to_num(gradient + state.anchor), -1e15, 1e15)
    move, moments = _ADAM.update(ascent, optax.ScaleByAdamState(done, state.mean, state.squares))
    return AdamState(state.position + rate * move, state.anchor, moments.mu, moments.nu)
