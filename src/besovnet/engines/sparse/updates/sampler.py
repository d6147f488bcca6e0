"""One network's state, with the workspace in which the kernels update it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from besovnet.engines.sparse.moves.table import Move, new_table
from besovnet.engines.sparse.state.activations import refresh
from besovnet.engines.sparse.state.arrays import (
    EDGE,
    INTERCEPT,
    UNIT,
    OutOfRoom,
    Priors,
    empty_factor,
    empty_graph,
    padded_rows,
)
from besovnet.engines.sparse.state.priors import prior_tables
from besovnet.engines.sparse.updates.block import update_block
from besovnet.engines.sparse.updates.gibbs import update_priors
from besovnet.engines.sparse.updates.linear import Linear, Terms, draw_variances, stretch
from besovnet.likelihoods.conditionals import Working
from besovnet.model.network import NetworkStack
from besovnet.model.specification import Boxes, LayerPrior

_SPARE_SLOTS = 64
MOST_TERMS = 64  # in a block


class NetworkState(NamedTuple):
    """All that is needed to go on sampling a network: no activations, so it is small."""

    units: np.ndarray
    edges: np.ndarray
    priors: Priors
    moves: np.ndarray
    width: int
    block_width: int  # how many of the last layer's `width` units, live or idle, a block takes
    linear: Linear

    @classmethod
    def empty(
        cls,
        layers: Sequence[LayerPrior],
        inputs: int,
        width: int,
        terms: Terms,
        boxes: Boxes | None = None,
    ) -> NetworkState:
        """The network with no live unit."""
        units, priors = np.zeros(1, UNIT), prior_tables(layers, inputs, boxes)
        units["layer"], units["variance"] = len(layers), 1.0
        output = priors.layers[-1]
        if output["bias_rate"] > 0:
            units["outgoing"] = 1e-3 * min(1.0, priors.slabs[output["bias_slab"]]["scale"])
        edges = np.zeros((1, 1), EDGE)
        return cls(units, edges, priors, new_table(priors), width, width, Linear.start(terms))


class NetworkSampler:
    """Samples a network, and its linear part, given a working response."""

    def __init__(self, state: NetworkState, X: np.ndarray, terms: Terms) -> None:
        self.X, self.terms, self._linear = X, terms, state.linear
        self.priors = Priors(*(table.copy() for table in state.priors))
        self.depth, self.width, self.block_width = (
            len(self.priors.layers) - 2,
            state.width,
            state.block_width,
        )
        self.moves = state.moves.copy()
        self._rescale = int(np.argmax(self.moves["kind"] == Move.RESCALE))
        self._allocate(state.units, state.edges, state.linear)

    def _allocate(self, units: np.ndarray, edges: np.ndarray, linear: Linear) -> None:
        """Make a workspace with room for this graph to double. Room never changes a draw."""
        slots, most_parents = 2 * len(units) + _SPARE_SLOTS, 2 * edges.shape[1] + 4
        shape = (self.X.shape[1], self.depth, self.width)
        self.graph = empty_graph(*shape, slots, most_parents, len(linear.slopes))
        self.graph.units[: len(units)] = units
        self.graph.edges[: len(units), : edges.shape[1]] = edges
        self.rows = padded_rows(self.X, self.terms.columns(self.X), slots)
        self.factor, self.backup = (
            empty_factor(slots + MOST_TERMS, len(self.rows.y)) for _ in range(2)
        )
        self.fitted = self.rows.fitted[: len(self.X)]
        self._term_units = self.graph.units[slots:]
        self._set_linear(linear)
        self.refresh()

    @property
    def linear(self) -> Linear:
        return self._linear._replace(slopes=self._term_units["outgoing"].copy())

    def _set_linear(self, linear: Linear) -> None:
        self._linear = linear
        self._term_units["outgoing"] = linear.slopes
        self._term_units["variance"] = linear.variances[self.terms.groups]

    def refresh(self) -> None:
        refresh(self.graph, self.rows)

    def active_outputs(self) -> int:
        """The number of last-layer units that are not 0 on every row."""
        units = self.graph.units
        return int(np.count_nonzero((units["layer"] == self.depth) & (units["stop"] > 0)))

    def update_priors(self, rng: Generator) -> None:
        update_priors(self.graph, self.priors, self.moves["log_factor"][self._rescale], rng)
        if len(self._term_units):
            self._set_linear(draw_variances(self.linear, self.terms, rng))
        self.refresh()

    def update_block(
        self, working: Working, block_width: int, terms: int, proposals: int, rng: Generator
    ) -> bool:
        """Run one block as a single proposal, and say whether it was accepted.

        It is corrected for what the kernels leave out: the output slab's truncation, and the
        likelihood's own correction.
        """
        count, correction = len(self.X), working.correction or (lambda fitted: 0.0)
        self.rows.y[:count], self.rows.precision[:count] = working.response, working.precision
        before, random_state = correction(self.fitted), rng.bit_generator.state
        changing = (self.graph.units, self.graph.edges, self.moves, self.rows.linear)
        units, edges, moves, linear = (_copy(part) for part in changing)
        workspace = (self.graph, self.priors, self.rows, self.factor, self.backup, self.moves)
        try:
            log_ratio = update_block(
                *workspace, block_width, min(terms, MOST_TERMS), proposals, rng
            )
        except OutOfRoom:
            self.graph.units[:], self.moves[:], rng.bit_generator.state = units, moves, random_state
            self._allocate(units[: len(edges)], edges, self.linear)
            self.rows.linear[:] = linear
            return self.update_block(working, block_width, terms, proposals, rng)
        if -rng.standard_exponential() < log_ratio + correction(self.fitted) - before:
            return True
        self.graph.units[:], self.graph.edges[:] = units, edges
        self.refresh()
        return False

    def stretch_linear(self, working: Working, rng: Generator) -> None:
        """Rescale the linear part and its prior together."""
        values = self.rows.linear[: len(self.X)]
        factor, linear = stretch(self.linear, values, self.fitted, working, rng)
        self.fitted += (factor - 1) * values
        self.rows.linear[:] *= factor
        self._set_linear(linear)

    def state(self) -> NetworkState:
        units = self.graph.units[: self.graph.tally[0]["top"]].copy()
        edges = self.graph.edges[: len(units), : max(1, units["fan_in"].max())].copy()
        sizes = (self.width, self.block_width)
        return NetworkState(units, edges, self.priors, self.moves, *sizes, self.linear)

    def network(self) -> NetworkStack:
        """The live network without its linear part, packed as a stack of one."""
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


def _copy(records: np.ndarray) -> np.ndarray:
    """NumPy copies bytes far faster than records."""
    return records.view(np.uint8).copy().view(records.dtype)
