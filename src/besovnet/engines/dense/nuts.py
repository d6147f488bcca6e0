"""The No-U-Turn sampler: exact but slow, and so meant for small networks.

It starts from the position and the preconditioner of an MCLMC warm-up, and tunes only its step
size.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from blackjax.adaptation.step_size import DualAveragingAdaptationState, dual_averaging_adaptation
from blackjax.mcmc import hmc, nuts

from besovnet.engines.dense.mclmc import MCLMCState, inverse_mass
from besovnet.engines.dense.target import Density, log_density

MAX_STEPS = 2**8 - 1
_begin_tuning, _tune, _tuned_step = dual_averaging_adaptation(target=0.8)


class NUTSState(NamedTuple):
    position: jax.Array
    logdensity: jax.Array
    gradient: jax.Array
    squares: jax.Array  # as in `MCLMCState`, but fixed
    averaging: jax.Array  # the state of the step size's dual averaging, as one array


def begin(state: MCLMCState) -> NUTSState:
    averaging = jax.device_put(np.array(_begin_tuning(float(state.step) / 4), np.float32))
    return NUTSState(state.position, state.logdensity, state.gradient, state.squares, averaging)


@jax.jit
def transition(
    state: NUTSState, target: Density, key: jax.Array, adapting: jax.Array
) -> tuple[NUTSState, jax.Array, jax.Array]:
    """The next state, whether the trajectory diverged, and whether it was cut at `MAX_STEPS`."""
    averaging = DualAveragingAdaptationState(*state.averaging)
    moved, info = nuts.build_kernel()(
        jax.random.wrap_key_data(key, impl="threefry2x32"),
        hmc.HMCState(state.position, state.logdensity, state.gradient),
        lambda z: log_density(z, target, jnp.float32(0)),
        jnp.where(adapting, jnp.exp(averaging.log_step_size), _tuned_step(averaging)),
        inverse_mass(state.squares),
        MAX_STEPS.bit_length(),
    )
    tuned = jnp.stack(_tune(averaging, jnp.nan_to_num(info.acceptance_rate)))
    adapted = jnp.where(adapting, tuned, state.averaging)
    position, logdensity, gradient = moved
    following = NUTSState(position, logdensity, gradient, state.squares, adapted)
    return following, info.is_divergent, ~(info.is_turning | info.is_divergent)
