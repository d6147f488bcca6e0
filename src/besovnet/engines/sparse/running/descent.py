"""A starting network for large tables: trained by Adam, and pruned as it trains.

With thousands of rows and several inputs, moves on one unit at a time grow a network too slowly.
This only chooses where a chain begins. It has no part in the kernel that makes the kept draws.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from besovnet._compile import entry_point, vectorised
from besovnet.engines.sparse.state.arrays import EDGE, INTERCEPT, UNIT
from besovnet.engines.sparse.state.slabs import pick
from besovnet.engines.sparse.updates.sampler import NetworkState

_BATCH = 64
_STAGES, _STEPS = 40, 1500  # the network is pruned after each stage's steps
_RATE = 0.006
_DECAY = 5.0  # the precision of a Gaussian prior on the weights
_ROWS_PER_EDGE = 12  # of the pruned network
_MOST_EDGES = 4000


class _Net(NamedTuple):
    """Node 0 is the constant 1, so a bias is an edge. Then come the inputs, units and output."""

    child: np.ndarray  # (edges,), ascending
    parent: np.ndarray
    weight: np.ndarray
    momentum: np.ndarray
    square: np.ndarray  # the running mean of the squared gradient


def descend(start: NetworkState, X: np.ndarray, y: np.ndarray, rng: Generator) -> NetworkState:
    (rows, inputs), depth = X.shape, len(start.priors.layers) - 2
    edges = min(rows // _ROWS_PER_EDGE, _MOST_EDGES)
    size = min(start.width, round(1.6 * math.sqrt(edges / max(1, depth - 1))))
    layer = np.repeat(np.arange(-1, depth + 2), [1, inputs, *[size] * depth, 1])
    net = _random_net(layer, rng)
    first_edges, X, y = len(net.weight), X.astype(np.float32), y.astype(np.float32)
    values, errors = np.ones((2, len(layer), _BATCH), np.float32)
    variance = 1.0
    for stage in range(_STAGES):
        done = (stage + 1) / _STAGES
        rate = _RATE * min(1.0, 2.5 * (1 - stage / _STAGES))
        gradient, decay = np.empty_like(net.weight), _DECAY * variance / rows
        variance = _adam(net, X, y, values, errors, gradient, _STEPS, rate, decay, rng)
        pruned = np.clip(2 * done - 0.4, 0, 1)
        net = _prune(net, round(edges + (first_edges - edges) * (1 - pruned) ** 3))
    return _as_state(net, layer, start)


def _random_net(layer: np.ndarray, rng: Generator) -> _Net:
    child, parent = np.nonzero(
        (layer[:, None] >= 1) & ((layer[:, None] == layer + 1) | (layer < 0))
    )
    weight = rng.standard_normal(len(child)) / np.sqrt(np.bincount(child)[child])
    weight = weight.astype(np.float32)
    return _Net(child.copy(), parent.copy(), weight, 0 * weight, 0 * weight + 1e-2)


def _prune(net: _Net, edges: int) -> _Net:
    """Keep the biases and the edges whose loss would hurt most, of units that reach the output."""
    harm = np.where(net.parent == 0, np.inf, net.weight**2 * net.square)
    keep = (harm > 1e-14) & (harm >= np.sort(harm)[-min(edges, len(harm))])
    output = net.child[-1]
    while True:
        orphaned = keep & (net.child != output) & ~np.isin(net.child, net.parent[keep])
        if not orphaned.any():
            return _Net(*(part[keep] for part in net))
        keep &= ~orphaned


def _as_state(net: _Net, layer: np.ndarray, start: NetworkState) -> NetworkState:
    nodes = np.unique(net.child)
    slot = np.arange(len(layer)) - 1  # for an input, its number
    slot[nodes] = np.append(np.arange(1, len(nodes)), INTERCEPT)
    units = np.zeros(len(nodes), UNIT)
    units["layer"][slot[nodes]] = layer[nodes]
    edges = np.zeros((len(units), np.bincount(net.child).max()), EDGE)
    for child, parent, weight in zip(net.child, net.parent, net.weight, strict=True):
        unit = units[slot[child]]
        if slot[child] == INTERCEPT:
            units["outgoing"][slot[parent] if parent else INTERCEPT] = weight
        elif parent == 0:
            unit["bias"] = weight
        else:
            edges[slot[child], unit["fan_in"]] = weight, slot[parent]
            unit["fan_in"] += 1
            if layer[parent] > 0:
                units["children"][slot[parent]] += 1
    return start._replace(units=units, edges=edges)


@vectorised
def _forward(net: _Net, values: np.ndarray) -> None:
    for edge in range(len(net.child)):
        node, weight = net.child[edge], net.weight[edge]
        out, parent = values[node], values[net.parent[edge]]
        if net.parent[edge] == 0:  # each node's first edge
            for row in range(_BATCH):
                out[row] = weight
        else:
            for row in range(_BATCH):
                out[row] += weight * parent[row]
        if edge + 1 < len(net.child) and net.child[edge + 1] != node:
            for row in range(_BATCH):
                out[row] = max(out[row], np.float32(0))


@vectorised
def _backward(net: _Net, values: np.ndarray, errors: np.ndarray, gradient: np.ndarray) -> None:
    for edge in range(len(net.child) - 1, -1, -1):
        node, weight, total = net.child[edge], net.weight[edge], np.float32(0)
        error, parent, below = errors[node], values[net.parent[edge]], errors[net.parent[edge]]
        if edge + 1 < len(net.child) and net.child[edge + 1] != node:
            for row in range(_BATCH):
                error[row] = error[row] if values[node, row] > 0 else np.float32(0)
        for row in range(_BATCH):
            total += error[row] * parent[row]
            below[row] += weight * error[row]
        gradient[edge] = total / np.float32(_BATCH)


@vectorised
def _step(net: _Net, gradient: np.ndarray, rate: np.float32, decay: np.float32) -> None:
    weight, momentum, square = net.weight, net.momentum, net.square
    for edge in range(len(weight)):
        slope = gradient[edge] + decay * weight[edge] + np.float32(1e-12)  # never subnormal
        momentum[edge] += np.float32(0.1) * (slope - momentum[edge])
        square[edge] += np.float32(0.002) * (slope * slope - square[edge])
        weight[edge] -= rate * momentum[edge] / (np.sqrt(square[edge]) + np.float32(1e-6))


@entry_point
def _adam(
    net: _Net,
    X: np.ndarray,
    y: np.ndarray,
    values: np.ndarray,
    errors: np.ndarray,
    gradient: np.ndarray,
    steps: int,
    rate: float,
    decay: float,
    rng: Generator,
) -> float:
    """Take `steps` steps on random batches, and return the mean squared error along the way."""
    squares = 0.0
    for _ in range(steps):
        for node in range(len(errors)):
            for row in range(_BATCH):
                errors[node, row] = 0
        for row in range(_BATCH):
            picked = pick(len(y), rng)
            errors[-1, row] = -y[picked]
            for column in range(X.shape[1]):
                values[1 + column, row] = X[picked, column]
        _forward(net, values)
        for row in range(_BATCH):
            errors[-1, row] += values[-1, row]
            squares += errors[-1, row] ** 2
        _backward(net, values, errors, gradient)
        _step(net, gradient, np.float32(rate), np.float32(decay))
    return squares / (steps * _BATCH)
