"""One network's state, with the workspace in which the kernels update it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from besovnet.engines.sparse.activations import refresh
from besovnet.engines.sparse.block import update_block
from besovnet.engines.sparse.gibbs import update_priors
from besovnet.engines.sparse.move_table import Move, new_table
from besovnet.engines.sparse.priors import prior_tables
from besovnet.engines.sparse.state import (
    EDGE,
    INTERCEPT,
    UNIT,
    OutOfRoom,
    Priors,
    empty_factor,
    empty_graph,
    padded_rows,
)
from besovnet.model.network import NetworkStack
from besovnet.model.specification import LayerPrior

_SPARE_SLOTS = 64


class NetworkState(NamedTuple):
    """All that is needed to go on sampling a network: no activations, so it is small."""

    units: np.ndarray
    edges: np.ndarray
    priors: Priors
    moves: np.ndarray
    width: int

    @classmethod
    def empty(cls, layers: Sequence[LayerPrior], inputs: int, width: int) -> NetworkState:
        """The network with no live unit."""
        units, priors = np.zeros(1, UNIT), prior_tables(layers, inputs)
        units["layer"], units["variance"] = len(layers), 1.0
        output = priors.layers[-1]
        if output["bias_rate"] > 0:
            units["outgoing"] = 1e-3 * min(1.0, priors.slabs[output["bias_slab"]]["scale"])
        return cls(units, np.zeros((1, 1), EDGE), priors, new_table(priors), width)


class NetworkSampler:
    """Samples a network given `y` and each row's `precision`, which the caller fills in."""

    def __init__(self, state: NetworkState, X: np.ndarray) -> None:
        self.X = X
        self.priors = Priors(*(table.copy() for table in state.priors))
        self.depth, self.width = len(self.priors.layers) - 2, state.width
        self.moves = state.moves.copy()
        self._rescale = int(np.argmax(self.moves["kind"] == Move.RESCALE))
        self._allocate(state.units, state.edges)

    def _allocate(self, units: np.ndarray, edges: np.ndarray) -> None:
        """Make a workspace with room for this graph to double. Room never changes a draw."""
        slots, most_parents = 2 * len(units) + _SPARE_SLOTS, 2 * edges.shape[1] + 4
        self.graph = empty_graph(self.X.shape[1], self.depth, self.width, slots, most_parents)
        self.graph.units[: len(units)] = units
        self.graph.edges[: len(units), : edges.shape[1]] = edges
        self.rows = padded_rows(self.X, slots)
        self.factor, self.backup = (empty_factor(slots, len(self.rows.y)) for _ in range(2))
        self.y, self.precision, self.fitted = (
            values[: len(self.X)] for values in (self.rows.y, self.rows.precision, self.rows.fitted)
        )
        self.refresh()

    def refresh(self) -> None:
        refresh(self.graph, self.rows)

    def active_outputs(self) -> int:
        """The number of last-layer units that are not 0 on every row."""
        units = self.graph.units
        return int(np.count_nonzero((units["layer"] == self.depth) & (units["stop"] > 0)))

    def update_priors(self, rng: Generator) -> None:
        update_priors(self.graph, self.priors, self.moves["log_factor"][self._rescale], rng)
        self.refresh()

    def update_block(
        self,
        labels: int,
        proposals: int,
        rng: Generator,
        log_weight: Callable[[np.ndarray], float] = lambda fitted: 0.0,
    ) -> None:
        """Run one block as a single proposal, and correct it for what the kernels left out.

        That is the output slab's truncation, and `log_weight`: the log of the true likelihood
        over the Gaussian one, as a function of the fitted values.
        """
        before, random_state = log_weight(self.fitted), rng.bit_generator.state
        changing = (self.graph.units, self.graph.edges, self.moves)
        saved = [part.view(np.uint8).copy() for part in changing]
        workspace = (self.graph, self.priors, self.rows, self.factor, self.backup, self.moves)
        try:
            log_ratio = update_block(*workspace, labels, proposals, rng)
        except OutOfRoom:
            y, precision = self.y, self.precision
            self._allocate(saved[0].view(UNIT), saved[1].view(EDGE))
            self.y[:], self.precision[:] = y, precision
            self.moves[:], rng.bit_generator.state = saved[2].view(self.moves.dtype), random_state
            self.update_block(labels, proposals, rng, log_weight)
            return
        if not -rng.standard_exponential() < log_ratio + log_weight(self.fitted) - before:
            self.graph.units[:], self.graph.edges[:] = saved[0].view(UNIT), saved[1].view(EDGE)
            self.refresh()

    def state(self) -> NetworkState:
        units = self.graph.units[: self.graph.tally[0]["top"]].copy()
        edges = self.graph.edges[: len(units), : max(1, units["fan_in"].max())].copy()
        return NetworkState(units, edges, self.priors, self.moves, self.width)

    def network(self) -> NetworkStack:
        """The live network, packed as a stack of one."""
        units, edges = self.graph.units, self.graph.edges
        layers = [np.flatnonzero(units["layer"] == layer) for layer in range(1, self.depth + 1)]
        position = np.zeros(len(units), np.int32)
        for slots in layers:
            position[slots] = np.arange(len(slots))
        order, last = np.concatenate(layers), layers[-1]
        fan_ins = units["fan_in"][order]
        present = np.arange(edges.shape[1]) < fan_ins[:, None]
        parents = edges["parent"][order][present]
        deep = slice(fan_ins[: len(layers[0])].sum(), None)
        parents[deep] = position[parents[deep]]
        return NetworkStack(
            np.array([[self.X.shape[1], *map(len, layers), 1]], np.int32),
            np.append(units["bias"][order], units["outgoing"][INTERCEPT]),
            np.append(fan_ins, len(last)).astype(np.int32),
            np.append(parents, position[last]).astype(np.int32),
            np.append(edges["weight"][order][present], units["outgoing"][last]),
        )
