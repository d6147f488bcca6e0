"""The No-U-Turn sampler: exact, and slow.

Choose it for small networks, where the posterior itself is the object of study. It takes over
the position and the preconditioner of an MCLMC warm-up, and tunes only its step size.
"""

from __future__ import annotations

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from blackjax.adaptation.step_size import DualAveragingAdaptationState, dual_averaging_adaptation
from blackjax.mcmc import hmc, nuts

from besovnet.engines.dense.mclmc import Motion, inverse_mass
from besovnet.engines.dense.target import Density, log_density

MOST_STEPS = 2**8 - 1
_begin_tuning, _tune, _tuned_step = dual_averaging_adaptation(target=0.8)


class Walk(NamedTuple):
    position: jax.Array
    logdensity: jax.Array
    gradient: jax.Array
    squares: jax.Array  # as in `Motion`, but fixed
    averaging: jax.Array  # the fields of the step size's dual averaging


def begin(state: Motion) -> Walk:
    averaging = jax.device_put(np.array(_begin_tuning(float(state.step) / 4), np.float32))
    return Walk(state.position, state.logdensity, state.gradient, state.squares, averaging)


@jax.jit
def transition(
    state: Walk, target: Density, key: jax.Array, learning: jax.Array
) -> tuple[Walk, jax.Array, jax.Array]:
    """The next state, whether the trajectory diverged, and whether it was cut at `MOST_STEPS`."""
    averaging = DualAveragingAdaptationState(*state.averaging)
    moved, info = nuts.build_kernel()(
        jax.random.wrap_key_data(key, impl="threefry2x32"),
        hmc.HMCState(state.position, state.logdensity, state.gradient),
        lambda z: log_density(z, target, jnp.float32(0)),
        jnp.where(learning, jnp.exp(averaging.log_step_size), _tuned_step(averaging)),
        inverse_mass(state.squares),
        MOST_STEPS.bit_length(),
    )
    tuned = jnp.stack(_tune(averaging, jnp.nan_to_num(info.acceptance_rate)))
    following = jnp.where(learning, tuned, state.averaging)
    walk = Walk(moved.position, moved.logdensity, moved.logdensity_grad, state.squares, following)
    return walk, info.is_divergent, ~(info.is_turning | info.is_divergent)
