"""The posterior density of the normal scores z, with σ integrated out where it is unknown."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.sparse import csr_array

from besovnet.engines.base import Task
from besovnet.engines.dense.transform import Tables, tabulate, transform
from besovnet.likelihoods.gaussian import GaussianSettings
from besovnet.model.network import Layer, Network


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
