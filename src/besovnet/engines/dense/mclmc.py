"""Microcanonical Langevin Monte Carlo, without an accept step: fast, and approximate.

Choose it for prediction. ReLU kinks spoil the energy conservation that exact samplers need, but
hardly disturb these dynamics. Their bias is held down by the step size, which keeps following
the energy error, since the stiffness of the posterior changes as a chain travels.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from blackjax.mcmc import integrators

from besovnet.engines.dense.target import Density, evaluate, log_density

STEPS = 10  # gradients in a burst
_MEMORY = 200  # steps for which the direction persists
_LONGEST_STEP = 0.1  # in prior standard deviations of z; longer ones bias small networks
_DIVERGENT = 10  # times the energy error aimed at
_TOLERANCE = 0.7  # that error, for each constrained direction


class Motion(NamedTuple):
    position: jax.Array
    momentum: jax.Array  # a unit vector
    logdensity: jax.Array
    gradient: jax.Array
    squares: jax.Array  # the running mean of the squared gradient
    step: jax.Array


def begin(
    position: jax.Array, target: Density, rng: np.random.Generator, floor: np.float32
) -> Motion:
    here = evaluate(position, target, floor)
    direction = rng.standard_normal(len(position), np.float32)
    direction /= math.sqrt(np.sum(direction**2, dtype=np.float64))
    squares = np.square(np.clip(np.nan_to_num(np.asarray(here.gradient)), -1e15, 1e15))
    rest = (direction, here.logdensity, here.gradient, squares, np.float32(2e-3))
    return Motion(position, *jax.device_put(rest))


def refloored(state: Motion, target: Density, floor: np.float32) -> Motion:
    """The same state under another floor for σ²."""
    here = evaluate(state.position, target, floor)
    return state._replace(logdensity=here.logdensity, gradient=here.gradient)


def inverse_mass(squares: jax.Array) -> jax.Array:
    """The geometric mean of the prior's variance, 1, and the one that the gradients suggest."""
    return jax.lax.rsqrt(1 + squares)


@jax.jit
def burst(
    state: Motion, target: Density, key: jax.Array, floor: jax.Array, learning: jax.Array
) -> tuple[Motion, jax.Array]:
    """Turn the direction a little, take `STEPS` steps, and say whether they diverged.

    A divergent burst is undone and reversed. The preconditioner changes only while `learning`.
    """
    size = len(state.position)
    integrator = integrators.isokinetic_velocity_verlet(
        lambda z: log_density(z, target, floor), inverse_mass(state.squares)
    )
    turn = jnp.maximum(STEPS / _MEMORY, STEPS * state.step / 2)
    momentum = integrators.partially_refresh_momentum(
        state.momentum, jax.random.wrap_key_data(key, impl="threefry2x32"), turn, 1.0
    )
    first = integrators.IntegratorState(state.position, momentum, state.logdensity, state.gradient)

    def advance(_: int, carried: tuple) -> tuple:
        following, change = integrator(carried[0], state.step * math.sqrt(size))
        return following, carried[1] + change

    last, kinetic = jax.lax.fori_loop(0, STEPS, advance, (first, jnp.float32(0)))
    # Only the directions that the data constrain add to the error; float32 adds the second term.
    tolerance = _TOLERANCE * jnp.sqrt(jnp.minimum(size / 3, target.rows)) + 1e-6 * size
    error = jnp.abs(kinetic - last.logdensity + first.logdensity) / tolerance
    sound = error < _DIVERGENT
    kept = jax.tree.map(
        lambda new, old: jnp.where(sound, new, old), last, first._replace(momentum=-momentum)
    )
    excess = jnp.where(sound, jnp.minimum(error, 6), 6) - 1
    step = state.step * jnp.exp(-jnp.where(learning, 0.1, 0.05) * excess)
    news = jnp.minimum(kept.logdensity_grad**2, 1e30) - state.squares
    squares = jnp.where(learning, state.squares + 0.04 * news, state.squares)
    position, momentum, logdensity, gradient = kept
    step = jnp.clip(step, 1e-12, _LONGEST_STEP)
    return Motion(position, momentum, logdensity, gradient, squares, step), ~sound
