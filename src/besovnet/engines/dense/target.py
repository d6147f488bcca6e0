"""The posterior density of the normal scores z, with σ integrated out where it is unknown.

The quantile transform θ = G⁻¹(Φ(z)) turns a standard normal z into any prior. It is tabulated, so
one compiled program serves every prior. A spike corresponds to |z| below a threshold, where θ is 0
and the likelihood does not constrain z. The table starts exactly at that threshold.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special
from scipy.sparse import csr_array

from besovnet.engines.base import Task
from besovnet.errors import InputError
from besovnet.likelihoods.gaussian import GaussianSettings
from besovnet.model.network import Layer, Network
from besovnet.model.priors import Prior

# In float32, a smaller size vanishes in sums, and a larger one overflows when squared.
NEGLIGIBLE, HUGE = 1e-30, 1e15

# Knots are evenly spaced in x / (x + _BEND), where x = |z| - threshold runs up to _REACH. They are
# 0.001 apart at the threshold, and reach far enough for data that contradict the prior.
_CELLS, _BEND, _REACH = 4096, 4.0, 64.0
_STRETCH = _CELLS * (_REACH + _BEND) / _REACH
_MAX_THRESHOLD = 1e3


class Tables(NamedTuple):
    """The quantile transforms of several priors."""

    thresholds: jax.Array | np.ndarray  # (priors,): θ is 0 where |z| is below this
    sizes: jax.Array | np.ndarray  # (priors, _CELLS + 1): |θ| at the knots


def tabulate(priors: Sequence[Prior]) -> Tables:
    """A prior that an earlier layer has too is tabulated only once."""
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


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Density:
    """The data and the priors. A change of `widths` or of an array's shape forces a recompile.

    The rows are padded to one of a few sizes, so that tables of nearly the same length, such as the
    folds of a cross-validation, share compiled code. The padding does not enter the density. The
    parameters form one vector, layer by layer: the weights (units, units below), then the biases.
    """

    inputs: jax.Array  # (inputs, padded rows)
    y: jax.Array  # (padded rows,)
    rows: jax.Array  # the number of real rows, which come before the padding
    tables: Tables  # two priors per layer: the weights' and the biases'
    table_rows: jax.Array  # (parameters,): the index of each parameter's prior in `tables`
    noise_shape: jax.Array  # the shape of σ²'s inverse gamma distribution, given the network
    noise_rate: jax.Array  # the rate of σ²'s inverse gamma prior
    known_variance: jax.Array  # 0 where σ is unknown
    widths: tuple[int, ...] = field(metadata={"static": True})  # of the inputs and each layer


class Point(NamedTuple):
    logdensity: jax.Array
    gradient: jax.Array
    parameters: jax.Array
    fitted: jax.Array  # f at the training rows, and at the padding


def padded_length(rows: int) -> int:
    """Round up to a multiple of 64, and from 256 on to four sizes per doubling: 320, 384, 448, …"""
    step = max(64, 2 ** (rows.bit_length() - 3))
    return -(-rows // step) * step


def target_of(task: Task) -> Density:
    specification, noise = task.specification, task.specification.likelihood
    assert isinstance(noise, GaussianSettings)  # `specify` has refused any other
    shape = specification.architecture
    widths = (task.X.shape[1], *[int(shape.width)] * int(shape.hidden_layers), 1)
    priors = [prior for layer in specification.layers for prior in (layer.weights, layer.biases)]
    inputs = (task.X + 1) / 2 if specification.unit_cube else task.X
    # The padding repeats the last row, so it adds no new value of f.
    order = np.minimum(np.arange(padded_length(len(task.y))), len(task.y) - 1)
    arrays = {
        "inputs": np.ascontiguousarray(inputs[order].T, np.float32),
        "y": np.asarray(task.y[order], np.float32),
        "rows": np.int32(len(task.y)),
        "tables": tabulate(priors),
        "table_rows": np.arange(len(priors), dtype=np.int32).repeat(_counts(widths)),
        "noise_shape": np.float32(noise.shape + len(task.y) / 2),
        "noise_rate": np.float32(noise.rate),
        "known_variance": np.float32(0 if noise.sd is None else noise.sd**2),
    }
    return Density(**jax.device_put(arrays), widths=widths)


def log_density(z: jax.Array, target: Density, floor: jax.Array) -> jax.Array:
    """The log posterior up to a constant, with σ² held above `floor` (0 after the warm-up)."""
    return _density_and_fit(z, target, floor)[0]


@jax.jit
def evaluate(z: jax.Array, target: Density, floor: jax.Array) -> Point:
    (value, fit), gradient = jax.value_and_grad(_density_and_fit, has_aux=True)(z, target, floor)
    return Point(value, gradient, *fit)


def _density_and_fit(z: jax.Array, target: Density, floor: jax.Array) -> tuple[jax.Array, tuple]:
    """Integrating σ² out gives -shape·log(spread), the Gaussian form at σ² = spread."""
    parameters = transform(z, target.table_rows, target.tables)
    fitted = _network(parameters, target)
    residuals = jnp.where(jnp.arange(len(fitted)) < target.rows, fitted - target.y, 0)
    spread = (target.noise_rate + jnp.sum(residuals**2) / 2) / target.noise_shape
    variance = jnp.where(target.known_variance > 0, target.known_variance, spread)
    variance = jax.lax.stop_gradient(jnp.maximum(variance, floor))
    likelihood = -target.noise_shape * (jnp.log(variance) + spread / variance)
    return likelihood - jnp.sum(z**2) / 2, (parameters, fitted)


def _network(parameters: jax.Array, target: Density) -> jax.Array:
    parts = jnp.split(parameters, np.cumsum(_counts(target.widths))[:-1])
    values = target.inputs
    for layer, (weights, biases) in enumerate(zip(parts[::2], parts[1::2], strict=True)):
        below = jax.nn.relu(values) if layer else values
        # A GPU would otherwise round the products to 10 bits.
        product = jnp.matmul(weights.reshape(len(biases), -1), below, precision="highest")
        values = product + biases[:, None]
    return values[0]


def _counts(widths: tuple[int, ...]) -> list[int]:
    return [count for below, units in pairwise(widths) for count in (units * below, units)]


def as_network(parameters: np.ndarray, widths: tuple[int, ...], unit_cube: bool) -> Network:
    """The parameters as a sparse network on inputs in [-1, 1]."""
    parts = np.split(np.asarray(parameters, np.float64), np.cumsum(_counts(widths))[:-1])
    biases = parts[1::2]
    matrices = [w.reshape(len(b), -1) for w, b in zip(parts[::2], biases, strict=True)]
    if unit_cube:
        matrices[0] = matrices[0] / 2
        biases[0] = biases[0] + matrices[0].sum(axis=1)
    return Network(tuple(Layer(csr_array(w), b) for w, b in zip(matrices, biases, strict=True)))


def noise_sd(fitted: np.ndarray, target: Density, rng: np.random.Generator) -> float:
    """A draw of σ given the network's values at the training rows."""
    if float(target.known_variance) > 0:
        return float(np.sqrt(float(target.known_variance)))
    residuals = (np.asarray(fitted, np.float64) - np.asarray(target.y))[: int(target.rows)]
    rate = float(target.noise_rate) + np.sum(residuals**2) / 2
    return float(np.sqrt(rate / rng.gamma(float(target.noise_shape))))
