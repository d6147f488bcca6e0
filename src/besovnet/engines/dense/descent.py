"""A chain's starting point: Adam on the posterior, with the prior centred on one of its draws.

The mode itself is a poor start, since every z that the data leave alone is 0 there, far from
where the posterior has its mass. Anchored at a prior draw, such a z starts in equilibrium.
"""

from __future__ import annotations

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from besovnet.engines.dense.target import Density, evaluate

_RATE = 0.02
_ADAM = optax.scale_by_adam(b2=0.99)
_FARTHEST_KNEE = 4.0  # a weight woken beyond this could not get back to its anchor


class Descent(NamedTuple):
    position: jax.Array
    anchor: jax.Array
    mean: jax.Array  # Adam's two moments
    squares: jax.Array


def begin(target: Density, rng: np.random.Generator, floor: np.float32) -> Descent:
    """A prior draw, shrunk until its output is of the size of y.

    First-layer weights in a spike start at its edge, where they have a gradient, so that the
    data can choose the inputs.
    """
    rows = np.asarray(target.table_rows)
    knees = np.asarray(target.tables.knees)[rows]
    anchor = rng.standard_normal(len(rows), np.float32)
    beyond = np.minimum(np.abs(anchor) - knees, 2)
    beyond[(beyond < 0) & (rows == 0) & (knees < _FARTHEST_KNEE)] = 0.05
    for shrinkage in 0.7 ** np.arange(100, dtype=np.float32):
        position = np.where(beyond > 0, np.sign(anchor) * (knees + shrinkage * beyond), anchor)
        if np.all(np.abs(np.asarray(evaluate(position, target, floor).fitted)) < 3):
            break
    return Descent(*jax.device_put((position, anchor, *np.zeros((2, len(rows)), np.float32))))


def step(state: Descent, target: Density, floor: np.float32, done: int, steps: int) -> Descent:
    """The rate falls to 0 by the last step. Larger networks get a lower one: their steps add up."""
    units = sum(target.widths[1:])
    rate = _RATE * min(1, 100 / units) ** 0.5 * min(1, 2 * (1 - done / steps))
    gradient = evaluate(state.position, target, floor).gradient
    return _update(state, gradient, np.int32(done), np.float32(rate))


@jax.jit
def _update(state: Descent, gradient: jax.Array, done: jax.Array, rate: jax.Array) -> Descent:
    uphill = jnp.clip(jnp.nan_to_num(gradient + state.anchor), -1e15, 1e15)
    move, moments = _ADAM.update(uphill, optax.ScaleByAdamState(done, state.mean, state.squares))
    return Descent(state.position + rate * move, state.anchor, moments.mu, moments.nu)
