"""The live network, written out in the flat arrays that prediction reads."""

from typing import NamedTuple

import numpy as np

from besovnet._compile import compiled, entry_point
from besovnet.engines.sparse.state.arrays import INTERCEPT, Graph
from besovnet.model.network import NetworkStack


class InputMap(NamedTuple):
    """How the sampler's inputs and terms come from the inputs of the packed network."""

    inputs: int  # of the packed network
    reads: np.ndarray  # which of them each of the sampler's inputs is
    unit_cube: bool  # whether the sampler's first layer reads (input + 1) / 2
    centres: np.ndarray  # of the terms; if it is empty, the linear part is left out
    factors: np.ndarray


def packed(graph: Graph, reading: InputMap) -> NetworkStack:
    """The network as a stack of one.

    Since x = relu(x) - relu(-x), two more units in each layer carry the linear part to the output.
    """
    depth, slots = int(graph.tally["depth"][0]), len(graph.edges)
    units = slots + 2 * depth
    edges = int(graph.units["fan_in"].sum()) + units + 2 * len(reading.centres)
    sizes, positions = np.empty((1, depth + 2), np.int32), np.empty(slots, np.int32)
    biases, fan_ins = np.empty(units), np.empty(units, np.int32)
    parents, weights = np.empty(edges, np.int32), np.empty(edges)
    units, edges = _pack(graph, reading, positions, sizes[0], biases, fan_ins, parents, weights)
    parts = (biases[:units], fan_ins[:units], parents[:edges], weights[:edges])
    return NetworkStack.unchecked(sizes, *(part.copy() for part in parts))


@entry_point
def _pack(
    graph: Graph,
    reading: InputMap,
    positions: np.ndarray,
    sizes: np.ndarray,
    biases: np.ndarray,
    fan_ins: np.ndarray,
    parents: np.ndarray,
    weights: np.ndarray,
) -> tuple[int, int]:
    """Fill the last five arrays, and return the numbers of units and edges."""
    tally, terms = graph.tally[0], len(reading.centres)
    unit = edge = 0
    sizes[0], intercept = reading.inputs, graph.units[INTERCEPT].outgoing
    for layer in range(1, tally.depth + 1):
        first = unit
        for slot in range(tally.top):
            if graph.units[slot].layer == layer:
                positions[slot], fan_ins[unit] = unit - first, graph.units[slot].fan_in
                biases[unit] = _pack_edges(
                    graph, reading, positions, slot, parents[edge:], weights[edge:]
                )
                unit, edge = unit + 1, edge + fan_ins[unit]
        for side in range(2 if terms else 0):
            biases[unit], fan_ins[unit] = 0.0, terms if layer == 1 else 1
            for term in range(fan_ins[unit]):
                slope = graph.units[tally.slots + term].outgoing * reading.factors[term]
                parents[edge] = reading.reads[term] if layer == 1 else sizes[layer - 1] - 2 + side
                weights[edge] = (1 - 2 * side) * slope if layer == 1 else 1.0
                intercept -= slope * reading.centres[term] if (layer == 1 and side == 0) else 0.0
                edge += 1
            unit += 1
        sizes[layer] = unit - first
    last = sizes[tally.depth]
    for position in range(last):
        parents[edge + position] = position
        weights[edge + position] = -1.0 if position == last - 1 else 1.0
    for slot in range(tally.top):
        if graph.units[slot].layer == tally.depth:
            weights[edge + positions[slot]] = graph.units[slot].outgoing
    sizes[-1], biases[unit], fan_ins[unit] = 1, intercept, last
    return unit + 1, edge + last


@compiled
def _pack_edges(
    graph: Graph,
    reading: InputMap,
    positions: np.ndarray,
    slot: int,
    parents: np.ndarray,
    weights: np.ndarray,
) -> float:
    """Write a unit's edges, and return its bias."""
    unit, bias = graph.units[slot], graph.units[slot].bias
    for index in range(unit.fan_in):
        edge = graph.edges[slot, index]
        parents[index] = reading.reads[edge.parent] if unit.layer == 1 else positions[edge.parent]
        weights[index] = edge.weight
        if unit.layer == 1 and reading.unit_cube:
            weights[index] /= 2
            bias += weights[index]
    return bias
