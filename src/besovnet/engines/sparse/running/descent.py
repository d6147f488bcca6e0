"""Networks fitted by Adam, from which the chains of a large table start."""

import math
from itertools import pairwise

import numpy as np
from numpy.random import Generator

from besovnet.engines.sparse.running.chain import Chain, ChainState
from besovnet.engines.sparse.running.model import Model, packed
from besovnet.engines.sparse.state.arrays import EDGE, INTERCEPT, UNIT
from besovnet.engines.sparse.tuning import Tuning
from besovnet.engines.sparse.updates.sampler import NetworkState
from besovnet.model.observations import StandardRows


def suits(model: Model, rows: int) -> bool:
    """Adam suits a large table of several inputs, if the prior admits whatever it finds."""
    if model.directions or rows < Tuning.large_table or len(model.reads) < Tuning.descent_inputs:
        return False
    layers, slabs = model.networks[0].priors.layers[1:], model.networks[0].priors.slabs
    adapts = np.all(layers["end_rate"] > layers["first_rate"]) and np.all(layers["bias_rate"] > 0)
    return bool(adapts and not slabs["negative"].any() and slabs["bound"].min() >= 100)


def started(state: ChainState, model: Model, data: StandardRows) -> ChainState:
    rng, data, networks = state.generator(), model.view(data), list(state.networks)
    for output, rough in enumerate(model.likelihood.guesses(data)[: model.means]):
        networks[output] = descend(networks[output], data.inputs, rough, rng)
    return state._replace(networks=tuple(networks), random_state=rng.bit_generator.state)


def retrain(chain: Chain) -> None:
    """Fit each network of the mean afresh, to all the rows, and keep the new one if it is better.

    The search has seen only a sample of a huge table, and moves would take hundreds of sweeps to
    gain as much. But they find jumps that Adam misses, so Akaike's criterion chooses between them.
    """
    for network, conditional in chain.conditionals():
        if network >= chain.model.means:
            continue
        sampler, curved = chain.samplers[network], conditional.curved()
        X, fitted = sampler.X, sampler.fitted
        linear, inputs = sampler.rows.linear[: len(X)], np.arange(X.shape[1])
        # Adam aims at Newton's step, which is shortened in rows that have little information.
        score, information = curved.derivatives(fitted)
        response = fitted - linear + score / np.maximum(information, information.mean())
        new = descend(sampler.state(), X, response, chain.rng)
        values = linear + packed(new.units, new.edges, len(inputs), inputs, np.zeros(0))(X)[0]
        gain = curved.log_likelihood(values) - curved.log_likelihood(fitted)
        if gain > new.units["fan_in"].sum():
            sampler.move_to(new.units, new.edges)
            chain.fitted[network] = sampler.fitted


def descend(start: NetworkState, X: np.ndarray, y: np.ndarray, rng: Generator) -> NetworkState:
    """A network for a chain to start from, trained by Adam and pruned as it trains.

    With thousands of rows and several inputs, moves on one unit at a time grow one too slowly. The
    weights are pruned ever more slowly (Zhu and Gupta, 2017), and then the steps shrink.
    """
    (rows, inputs), depth = X.shape, len(start.priors.layers) - 2
    edges = min(rows // Tuning.rows_per_edge, Tuning.most_edges)
    half = math.ceil(start.width / 2)  # The other units are left idle, for moves to use.
    width = min(half, round(math.sqrt(2 * edges / max(1, depth - 1))))
    # Each layer is a view of all the weights, and its last row holds its biases.
    shapes = [(below + 1, above) for below, above in pairwise([inputs, *[width] * depth, 1])]
    fan_ins = np.concatenate([np.full(math.prod(shape), shape[0]) for shape in shapes])
    weights = (rng.standard_normal(len(fan_ins)) / np.sqrt(fan_ins)).astype(np.float32)
    parts = np.split(weights, np.cumsum([math.prod(shape) for shape in shapes[:-1]]))
    layers = [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]
    momentum, square, kept = np.zeros_like(weights), np.zeros_like(weights), np.ones_like(weights)
    X, y = X.astype(np.float32), y.astype(np.float32)
    # A huge table gets as many passes over its rows as its sample would.
    batch_size = round(Tuning.adam_batch * max(1, rows / Tuning.validated_rows))
    for step, left in enumerate(np.linspace(2, 0, Tuning.adam_steps, endpoint=False).tolist()):
        batch = rng.integers(rows, size=batch_size)
        slopes, variance = _gradient(layers, X[batch], y[batch])
        slopes += variance / rows * weights  # This is a standard normal prior.
        momentum += (slopes - momentum) / Tuning.adam_memory
        square += (slopes**2 - square) / min(step + 1, Tuning.adam_memory**2)
        if step % Tuning.adam_memory**2 == 0 and left > 1 / 2:
            wanted = round(edges + max(len(weights) - edges, 0) * min(left - 1 / 2, 1) ** 2)
            kept[np.argsort(weights**2 * square)[:-wanted]] = 0
        weights -= Tuning.adam_rate * min(left, 1) * momentum / (np.sqrt(square) + 1e-10)
        weights *= kept
    return _as_state(layers, start)


def _gradient(layers: list[np.ndarray], X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, float]:
    """The gradient of half the mean squared error, by back-propagation, and that error."""
    values, slopes = [X], []
    for layer in layers[:-1]:
        values.append(np.maximum(values[-1] @ layer[:-1] + layer[-1], 0))
    errors = values[-1] @ layers[-1][:-1] + layers[-1][-1] - y[:, None]
    variance = float(np.mean(errors**2))
    for layer, below in zip(layers[::-1], values[::-1], strict=True):
        slopes += [errors.sum(axis=0), (below.T @ errors).ravel()]
        errors = (errors @ layer[:-1].T) * (below > 0)
    return np.concatenate(slopes[::-1]) / len(y), variance


def _as_state(layers: list[np.ndarray], start: NetworkState) -> NetworkState:
    """Keep the units that reach the output, from the top down."""
    *hidden, output = layers
    live, first = np.flatnonzero(output[:-1, 0]), 1
    units = np.zeros(1 + sum(layer.shape[1] for layer in hidden), UNIT)
    edges = np.zeros((len(units), max(map(len, hidden))), EDGE)
    units["layer"][INTERCEPT], units["outgoing"][INTERCEPT] = len(layers), output[-1, 0] + 1e-10
    units["outgoing"][1 : 1 + len(live)] = output[live, 0]
    for number, layer in reversed(list(enumerate(hidden, 1))):
        weights, slots = layer[:-1, live].T, slice(first, first + len(live))
        units["layer"][slots], units["fan_in"][slots] = number, np.count_nonzero(weights, axis=1)
        # A pruned bias would lie in the spike, which the prior may rule out.
        units["bias"][slots] = layer[-1, live] + 1e-10
        (child, parent), live = weights.nonzero(), np.flatnonzero(weights.any(axis=0))
        places = first + child, np.arange(len(child)) - np.searchsorted(child, child)
        first, edges["weight"][places] = slots.stop, weights[child, parent]
        edges["parent"][places] = parent if number == 1 else first + np.searchsorted(live, parent)
    return start._replace(units=units[:first], edges=edges[:first, : units["fan_in"].max() + 1])
