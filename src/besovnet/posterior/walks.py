"""A network's output on the way from one row to another, changing one column at a time.

A column reaches few units, and only those are computed again. A whole walk therefore costs about
as much as two passes through the network, and not one pass for each column.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from besovnet._compile import compiled, entry_point
from besovnet.model.network import Network

_TILE = 64  # This many walks are taken side by side, so that the loops vectorise.


class Walker(NamedTuple):
    """A network's edges, listed parent by parent, and the state of some walks through it."""

    biases: np.ndarray  # (nodes,): the inputs come first, with 0, and then the units
    firsts: np.ndarray  # (nodes,): where each node's edges begin. The output has none.
    children: np.ndarray  # (edges,)
    weights: np.ndarray  # (edges,)
    columns: np.ndarray  # (inputs,): the column that each input belongs to
    sums: np.ndarray  # (nodes, walks): each node's pre-activation
    values: np.ndarray  # (nodes, walks): its activation, as its children last saw it
    change: np.ndarray  # (walks,): scratch space
    stale: np.ndarray  # (nodes,): whether the sum has changed since the value was computed

    @classmethod
    def of(cls, network: Network, columns: np.ndarray) -> Self:
        biases = np.hstack([np.zeros(network.inputs), *(layer.biases for layer in network.layers)])
        edges = sparse.block_diag([layer.weights for layer in network.layers], "csc")
        firsts, children = edges.indptr.astype(int), edges.indices.astype(int) + network.inputs
        sums, values = np.zeros((2, len(biases), _TILE))
        state = sums, values, np.empty(_TILE), np.zeros(len(biases), np.bool_)
        return cls(biases, firsts, children, edges.data, columns.astype(np.int64), *state)

    def __call__(self, starts: np.ndarray, ends: np.ndarray, order: np.ndarray) -> np.ndarray:
        """Return the output at the start and after each column: (columns + 1, starts, ends)."""
        out = np.empty((len(order) + 1, len(starts) * len(ends)))
        starts, ends = (np.array(each, np.float64, order="C") for each in (starts, ends))
        _walk(self, starts, ends, np.array(order, np.int64), out)
        return out.reshape(len(out), len(starts), len(ends))


@compiled
def _propagate(walker: Walker, walks: int) -> None:
    """Recompute each stale node's value from its sum, and pass the change on to its children."""
    _, firsts, children, weights, columns, sums, values, change, stale = walker
    for node in range(len(stale) - 1):
        if not stale[node]:
            continue
        stale[node] = False
        floor, total, value = -np.inf if node < len(columns) else 0.0, sums[node], values[node]
        for walk in range(walks):
            new = floor if total[walk] < floor else total[walk]
            change[walk] = new - value[walk]
            value[walk] = new
        for edge in range(firsts[node], firsts[node + 1]):
            stale[children[edge]] = True
            weight, child = weights[edge], sums[children[edge]]
            for walk in range(walks):
                child[walk] += weight * change[walk]


@entry_point
def _walk(
    walker: Walker, starts: np.ndarray, ends: np.ndarray, order: np.ndarray, out: np.ndarray
) -> None:
    biases, columns, inputs = walker.biases, walker.columns, len(walker.columns)
    sums, values, stale = walker.sums, walker.values, walker.stale
    for start in range(len(starts)):
        for first in range(0, len(ends), _TILE):
            walks = min(_TILE, len(ends) - first)
            for node in range(len(biases)):
                stale[node] = True
                total = starts[start, node] if node < inputs else biases[node]
                for walk in range(walks):
                    sums[node, walk], values[node, walk] = total, 0.0
            for step in range(len(order) + 1):
                for node in range(inputs if step else 0):
                    if columns[node] == order[step - 1]:
                        stale[node] = True
                        for walk in range(walks):
                            sums[node, walk] = ends[first + walk, node]
                _propagate(walker, walks)
                for walk in range(walks):
                    out[step, start * len(ends) + first + walk] = sums[-1, walk]
