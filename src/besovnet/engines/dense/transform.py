"""The quantile transform θ = G⁻¹(Φ(z)), which turns a standard normal z into any prior.

It is tabulated, so one compiled program serves every prior. A spike corresponds to |z| below a
threshold, where θ is 0 and the likelihood does not constrain z. The table starts exactly at that
threshold.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special

from besovnet.errors import InputError
from besovnet.model.priors import Prior

# In float32, a smaller size vanishes in sums, and a larger one overflows when squared.
NEGLIGIBLE, HUGE = 1e-30, 1e15

# Knots are evenly spaced in x / (x + _BEND), where x = |z| - threshold runs up to _REACH. They are
# 0.001 apart at the threshold, and reach far enough for data that contradict the prior.
_CELLS, _BEND, _REACH = 4096, 4.0, 64.0
_STRETCH = _CELLS * (_REACH + _BEND) / _REACH
_MAX_THRESHOLD = 1e3


class Tables(NamedTuple):
    """The transforms of several priors."""

    thresholds: jax.Array | np.ndarray  # (priors,): θ is 0 where |z| is below this
    sizes: jax.Array | np.ndarray  # (priors, _CELLS + 1): |θ| at the knots


def tabulate(priors: Sequence[Prior]) -> Tables:
    """The priors' tables. A prior that an earlier layer has too is tabulated only once."""
    tables: list[tuple[float, np.ndarray]] = []
    for prior in priors:
        first = priors.index(prior)
        tables.append(tables[first] if first < len(tables) else _table(prior))
    return Tables(*(np.array(column, np.float32) for column in zip(*tables, strict=True)))


def nonzero_share(prior: Prior) -> float:
    """The probability that a parameter is not negligible."""
    return float(np.exp(prior.log_tail_at(np.array([math.log(NEGLIGIBLE)]))[0]))


def _table(prior: Prior) -> tuple[float, np.ndarray]:
    log_share = prior.log_tail_at(np.array([math.log(NEGLIGIBLE)]))[0]
    threshold = abs(float(special.ndtri_exp(log_share - math.log(2))))
    if threshold > _MAX_THRESHOLD:
        return _MAX_THRESHOLD, np.zeros(_CELLS + 1)
    knots = np.arange(1, _CELLS + 1)
    log_tails = math.log(2) + special.log_ndtr(-threshold - _BEND * knots / (_STRETCH - knots))
    log_sizes = prior.log_size_at(log_tails)
    if math.isnan(threshold) or np.isnan(log_sizes).any():
        raise InputError(f"The quantiles of the prior {prior} are not numbers. Check its density.")
    # The margin keeps rounding from carrying a parameter over the prior's bound.
    largest = float(min(prior.support, HUGE)) * (1 - 1e-6)
    sizes = np.minimum(np.exp(np.minimum(log_sizes, math.log(HUGE))), largest)
    return threshold, np.concatenate([[0.0], np.maximum.accumulate(sizes)])


@jax.custom_jvp
def transform(z: jax.Array, rows: jax.Array, tables: Tables) -> jax.Array:
    """θ for each z, under the prior that `rows` picks from the tables."""
    return _value_and_slope(z, rows, tables)[0]


@transform.defjvp
def _transform_jvp(primals: tuple, tangents: tuple) -> tuple[jax.Array, jax.Array]:
    value, slope = _value_and_slope(*primals)
    return value, slope * tangents[0]


def _value_and_slope(z: jax.Array, rows: jax.Array, tables: Tables) -> tuple[jax.Array, jax.Array]:
    beyond = jnp.abs(z) - _pick(tables.thresholds, rows)
    x = jnp.clip(beyond, 0, _REACH)
    place = _STRETCH * x / (x + _BEND)
    cell = jnp.clip(place.astype(jnp.int32), 0, _CELLS - 1)
    knot = rows * (_CELLS + 1) + cell
    low = _pick(tables.sizes, knot)
    rise = _pick(tables.sizes, knot + 1) - low
    slope = jnp.where(x == beyond, rise * (_STRETCH * _BEND) / (x + _BEND) ** 2, 0)
    return jnp.sign(z) * (low + rise * (place - cell)), slope


def _pick(table: jax.Array | np.ndarray, index: jax.Array) -> jax.Array:
    return jnp.ravel(table).at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)
