"""One trajectory of each of the dense engine's two samplers.

Microcanonical Langevin Monte Carlo (MCLMC) has no Metropolis correction, so it is fast but
approximate. ReLU kinks break the energy conservation that exact samplers need, but hardly disturb
these dynamics. The bias is controlled by adapting the step size to the energy error. That
adaptation never stops, because the posterior's curvature changes as a chain moves.

The No-U-Turn sampler (NUTS) is exact but slow, and so meant for small networks. It starts from the
position and the preconditioner of an MCLMC warm-up, and tunes only its step size.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from blackjax.adaptation.step_size import DualAveragingAdaptationState, dual_averaging_adaptation
from blackjax.mcmc import hmc, integrators, nuts

from besovnet.engines.dense.target import Density, evaluate, log_density

MCLMC_STEPS = 10  # integrator steps in one trajectory
_DECOHERENCE_STEPS = 200  # the number of steps over which the momentum is forgotten
_MAX_STEP = 0.1  # in prior sds of z; longer steps bias the draws of small networks
_DIVERGENT = 10  # A trajectory diverged if its energy error is this many times the target.
_TOLERANCE = 0.7  # The target energy error is this times √(constrained dimensions).

_NUTS_DEPTH = 8  # A NUTS trajectory doubles at most this many times.
_begin_tuning, _tune, _tuned_step = dual_averaging_adaptation(target=0.8)


class MCLMCState(NamedTuple):
    position: jax.Array
    momentum: jax.Array  # a unit vector
    logdensity: jax.Array
    gradient: jax.Array
    squares: jax.Array  # the running mean of the squared gradient
    step: jax.Array


def begin_mclmc(
    position: jax.Array, target: Density, rng: np.random.Generator, floor: np.float32
) -> MCLMCState:
    here = evaluate(position, target, floor)
    direction = rng.standard_normal(len(position), np.float32)
    direction /= math.sqrt(np.sum(direction**2, dtype=np.float64))
    squares = np.square(np.clip(np.nan_to_num(np.asarray(here.gradient)), -1e15, 1e15))
    rest = (direction, here.logdensity, here.gradient, squares, np.float32(2e-3))
    return MCLMCState(position, *jax.device_put(rest))


def _inverse_mass(squares: jax.Array) -> jax.Array:
    """The geometric mean of the prior variance, 1, and the estimate 1/(1 + `squares`)."""
    return jax.lax.rsqrt(1 + squares)


@jax.jit
def mclmc_trajectory(
    state: MCLMCState, target: Density, key: jax.Array, floor: jax.Array, adapting: jax.Array
) -> tuple[MCLMCState, jax.Array]:
    """Partly refresh the momentum, and integrate. Also return whether the trajectory diverged.

    A divergent trajectory is rejected, and the momentum is reversed. The preconditioner changes
    only while `adapting`.
    """
    size = len(state.position)
    integrator = integrators.isokinetic_velocity_verlet(
        lambda z: log_density(z, target, floor), _inverse_mass(state.squares)
    )
    refresh = jnp.maximum(MCLMC_STEPS / _DECOHERENCE_STEPS, MCLMC_STEPS * state.step / 2)
    momentum = integrators.partially_refresh_momentum(
        state.momentum, jax.random.wrap_key_data(key, impl="threefry2x32"), refresh, 1.0
    )
    first = integrators.IntegratorState(state.position, momentum, state.logdensity, state.gradient)

    def advance(_: int, carried: tuple) -> tuple:
        following, change = integrator(carried[0], state.step * math.sqrt(size))
        return following, carried[1] + change

    last, kinetic = jax.lax.fori_loop(0, MCLMC_STEPS, advance, (first, jnp.float32(0)))
    # The energy error comes from the dimensions that the data constrain, and from float32 rounding.
    tolerance = _TOLERANCE * jnp.sqrt(jnp.minimum(size / 3, target.rows)) + 1e-6 * size
    error = jnp.abs(kinetic - last.logdensity + first.logdensity) / tolerance
    is_stable = error < _DIVERGENT
    kept = jax.tree.map(
        lambda new, old: jnp.where(is_stable, new, old), last, first._replace(momentum=-momentum)
    )
    excess = jnp.where(is_stable, jnp.minimum(error, 6), 6) - 1
    step = state.step * jnp.exp(-jnp.where(adapting, 0.1, 0.05) * excess)
    change = jnp.minimum(kept.logdensity_grad**2, 1e30) - state.squares
    squares = jnp.where(adapting, state.squares + 0.04 * change, state.squares)
    position, momentum, logdensity, gradient = kept
    step = jnp.clip(step, 1e-12, _MAX_STEP)
    return MCLMCState(position, momentum, logdensity, gradient, squares, step), ~is_stable


class NUTSState(NamedTuple):
    position: jax.Array
    logdensity: jax.Array
    gradient: jax.Array
    squares: jax.Array  # as in `MCLMCState`, but fixed
    averaging: jax.Array  # the state of the step size's dual averaging, as one array


def begin_nuts(state: MCLMCState) -> NUTSState:
    averaging = jax.device_put(np.array(_begin_tuning(float(state.step) / 4), np.float32))
    return NUTSState(state.position, state.logdensity, state.gradient, state.squares, averaging)


@jax.jit
def nuts_trajectory(
    state: NUTSState, target: Density, key: jax.Array, adapting: jax.Array
) -> tuple[NUTSState, jax.Array, jax.Array]:
    """The next state, whether the trajectory diverged, and whether it was cut at `_NUTS_DEPTH`."""
    averaging = DualAveragingAdaptationState(*state.averaging)
    moved, info = nuts.build_kernel()(
        jax.random.wrap_key_data(key, impl="threefry2x32"),
        hmc.HMCState(state.position, state.logdensity, state.gradient),
        lambda z: log_density(z, target, jnp.float32(0)),
        jnp.where(adapting, jnp.exp(averaging.log_step_size), _tuned_step(averaging)),
        _inverse_mass(state.squares),
        _NUTS_DEPTH,
    )
    tuned = jnp.stack(_tune(averaging, jnp.nan_to_num(info.acceptance_rate)))
    adapted = jnp.where(adapting, tuned, state.averaging)
    position, logdensity, gradient = moved
    following = NUTSState(position, logdensity, gradient, state.squares, adapted)
    return following, info.is_divergent, ~(info.is_turning | info.is_divergent)
