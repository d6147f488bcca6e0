"""Finds a chain's starting point by Adam, with the prior recentred on one of its own draws.

The posterior mode would be a poor start: every z that the data do not constrain is 0 there, far
from the typical set. With the prior centred on a draw, the anchor, each such z starts at a value
that is already distributed correctly. This is known as randomised maximum a posteriori.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from besovnet.engines.dense.target import Density, evaluate

_RATE = 0.02
_ADAM = optax.scale_by_adam(b2=0.99)
_MAX_THRESHOLD = 4.0  # From a spike's edge beyond this z, a weight could not return to its anchor.


class AdamState(NamedTuple):
    position: jax.Array
    anchor: jax.Array
    mean: jax.Array  # Adam's two moments
    squares: jax.Array


def begin(target: Density, rng: np.random.Generator, floor: np.float32) -> AdamState:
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


def step(state: AdamState, target: Density, floor: np.float32, done: int, steps: int) -> AdamState:
    """One step of Adam. The learning rate is lower for more units, and falls to 0 by the end."""
    units = sum(target.widths[1:])
    rate = _RATE * min(1, 100 / units) ** 0.5 * min(1, 2 * (1 - done / steps))
    gradient = evaluate(state.position, target, floor).gradient
    return _update(state, gradient, np.int32(done), np.float32(rate))


@jax.jit
def _update(state: AdamState, gradient: jax.Array, done: jax.Array, rate: jax.Array) -> AdamState:
    ascent = jnp.clip(jnp.nan_to_num(gradient + state.anchor), -1e15, 1e15)
    move, moments = _ADAM.update(ascent, optax.ScaleByAdamState(done, state.mean, state.squares))
    return AdamState(state.position + rate * move, state.anchor, moments.mu, moments.nu)
