"""A network's output on the way from one row to another, changing one column at a time.

A column reaches few units, and only those are worked out again. A whole walk therefore costs about
as much as two passes through the network, and not one pass for each column.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from besovnet._compile import compiled, entry_point
from besovnet.model.network import Network

_TILE = 64  # walks that are taken side by side


@dataclass(frozen=True, eq=False)
class Walker:
    """A network's edges, listed parent by parent. Inputs and units share one numbering."""

    biases: np.ndarray  # (nodes,): 0 for the inputs
    firsts: np.ndarray  # (nodes + 1,): where each node's edges begin
    children: np.ndarray  # (edges,)
    weights: np.ndarray  # (edges,)
    columns: np.ndarray  # (inputs,): the column that each input belongs to

    @classmethod
    def of(cls, network: Network, columns: np.ndarray) -> Walker:
        biases = [np.zeros(network.inputs), *(layer.biases for layer in network.layers)]
        offsets = np.cumsum([len(each) for each in biases])
        edges = [layer.weights.tocsc() for layer in network.layers]
        fan_outs = np.concatenate([[0], *(np.diff(each.indptr) for each in edges), [0]])
        children = [each.indices + offset for each, offset in zip(edges, offsets, strict=False)]
        return cls(
            np.concatenate(biases),
            np.cumsum(fan_outs, dtype=np.int64),
            np.concatenate(children, dtype=np.int64),
            np.concatenate([each.data for each in edges]),
            columns.astype(np.int64),
        )

    def __call__(self, starts: np.ndarray, ends: np.ndarray, order: np.ndarray) -> np.ndarray:
        """(columns + 1, starts, ends): the output at first, and after each column in `order`."""
        out = np.empty((len(order) + 1, len(starts) * len(ends)))
        sums, values = np.zeros((2, len(self.biases), _TILE))
        starts, ends = (np.array(each, np.float64, order="C") for each in (starts, ends))
        graph = (self.biases, self.firsts, self.children, self.weights, self.columns)
        work = (sums, values, np.empty(_TILE), np.zeros(len(self.biases), np.bool_))
        _walk(*graph, starts, ends, np.array(order, np.int64), *work, out)
        return out.reshape(len(out), len(starts), len(ends))


@compiled
def _pass_on(
    firsts: np.ndarray,
    children: np.ndarray,
    weights: np.ndarray,
    inputs: int,
    sums: np.ndarray,
    values: np.ndarray,
    change: np.ndarray,
    stale: np.ndarray,
) -> None:
    """Bring each stale node's value up to date with its sum, and tell its children the change."""
    for node in range(len(stale) - 1):
        if not stale[node]:
            continue
        stale[node] = False
        floor, total, value = -np.inf if node < inputs else 0.0, sums[node], values[node]
        for lane in range(len(change)):
            new = floor if total[lane] < floor else total[lane]
            change[lane] = new - value[lane]
            value[lane] = new
        for edge in range(firsts[node], firsts[node + 1]):
            stale[children[edge]] = True
            weight, child = weights[edge], sums[children[edge]]
            for lane in range(len(change)):
                child[lane] += weight * change[lane]


@entry_point
def _walk(
    biases: np.ndarray,
    firsts: np.ndarray,
    children: np.ndarray,
    weights: np.ndarray,
    columns: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    order: np.ndarray,
    sums: np.ndarray,
    values: np.ndarray,
    change: np.ndarray,
    stale: np.ndarray,
    out: np.ndarray,
) -> None:
    inputs = len(columns)
    for start in range(len(starts)):
        for first in range(0, len(ends), _TILE):
            lanes = min(_TILE, len(ends) - first)
            for node in range(len(biases)):
                stale[node] = True
                total = starts[start, node] if node < inputs else biases[node]
                for lane in range(lanes):
                    sums[node, lane], values[node, lane] = total, 0.0
            for step in range(len(order) + 1):
                for node in range(inputs if step else 0):
                    if columns[node] == order[step - 1]:
                        stale[node] = True
                        for lane in range(lanes):
                            sums[node, lane] = ends[first + lane, node]
                _pass_on(firsts, children, weights, inputs, sums, values, change[:lanes], stale)
                for lane in range(lanes):
                    out[step, start * len(ends) + first + lane] = sums[-1, lane]
