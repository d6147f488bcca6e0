"""One network's state, with the workspace in which compiled code updates it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from besovnet._compile import address_of, entry_point
from besovnet.engines.sparse.moves.table import Move, has_rare_kinks, new_table
from besovnet.engines.sparse.state.activations import refresh
from besovnet.engines.sparse.state.arrays import (
    EDGE,
    UNIT,
    LinearPrior,
    OutOfRoom,
    Priors,
    RareKinkRows,
    Saved,
    empty_factor,
    empty_graph,
    padded_rows,
)
from besovnet.engines.sparse.state.packing import InputMap, packed
from besovnet.engines.sparse.state.priors import prior_tables
from besovnet.engines.sparse.updates.block import update_block
from besovnet.engines.sparse.updates.gibbs import update_priors
from besovnet.engines.sparse.updates.linear import Linear, Terms, draw_stretch, stretch
from besovnet.engines.sparse.updates.size import SizePrior
from besovnet.likelihoods.conditionals import Working
from besovnet.model.network import NetworkStack
from besovnet.model.specification import Boxes, LayerPrior, Sizes

_SPARE_SLOTS = 64
MOST_TERMS = 64  # the most linear terms in one block


class NetworkState(NamedTuple):
    """All that is needed to go on sampling a network. It holds no activations, so it is small."""

    units: np.ndarray
    edges: np.ndarray
    priors: Priors
    moves: np.ndarray
    width: int
    block_width: int  # how many of the last layer's `width` units, live or idle, a block takes
    linear: Linear
    # If the size N has a prior, the width follows N, and a block takes a fixed share of the width.
    sizes: SizePrior | None = None
    size: int = 0

    @classmethod
    def empty(
        cls,
        layers: Sequence[LayerPrior],
        inputs: int,
        width: int,
        terms: Terms,
        boxes: Boxes | None = None,
        sizes: Sizes | None = None,
    ) -> NetworkState:
        """The network with no live unit."""
        units, priors = np.zeros(1, UNIT), prior_tables(layers, inputs, boxes)
        units["layer"], units["variance"] = len(layers), 1.0
        output = priors.layers[-1]
        if output["bias_rate"] > 0:
            units["outgoing"] = 1e-3 * min(1.0, priors.slabs[output["bias_slab"]]["scale"])
        edges = np.zeros((1, 1), EDGE)
        state = cls(units, edges, priors, new_table(priors), width, width, Linear.start(terms))
        return (
            state._replace(sizes=SizePrior.of(sizes), size=width // sizes.width) if sizes else state
        )


def suits_pieces(priors: Priors, terms: Terms) -> bool:
    """Whether the network is like the theorem's: a few rare kinks along one input."""
    return has_rare_kinks(priors) and len(priors.input_rates) == 1 and not len(terms.groups)


class NetworkSampler:
    """Samples a network, and its linear part, given a working response."""

    def __init__(self, state: NetworkState, X: np.ndarray, terms: Terms) -> None:
        self.X, self.terms = X, terms
        counts = np.bincount(terms.groups)
        variances, unshrunk = np.zeros(len(counts)), np.bincount(terms.groups, terms.unshrunk) > 0
        self._linear_prior = LinearPrior(terms.groups, counts, variances, np.zeros(1), unshrunk)
        self.priors = Priors(*(table.copy() for table in state.priors))
        self.depth = len(self.priors.layers) - 2
        self.width, self.block_width = state.width, state.block_width
        self.moves, self.sizes, self.size = state.moves.copy(), state.sizes, state.size
        self._rescale = self.moves["log_factor"][np.argmax(self.moves["kind"] == Move.RESCALE) :]
        self.in_pieces = suits_pieces(self.priors, terms) and bool(np.all(X[1:] >= X[:-1]))
        self._allocate(state.units, state.edges, state.linear)

    def _allocate(self, units: np.ndarray, edges: np.ndarray, linear: Linear) -> None:
        """Make a workspace with room for this graph to double. Its size changes no draw."""
        slots, most_parents = 2 * len(units) + _SPARE_SLOTS, 2 * edges.shape[1] + 4
        width = self.sizes.impose(self.size, self.priors) if self.sizes else self.width
        shape = (self.X.shape[1], self.depth, width)
        self.graph = empty_graph(*shape, slots, most_parents, len(linear.slopes))
        self.graph.units[: len(units)] = units
        self.graph.edges[: len(units), : edges.shape[1]] = edges
        most_pieces = (most_parents + 1) * self.in_pieces
        rows = padded_rows(self.X, self.terms.centres, self.terms.factors, slots, most_pieces)
        self.rows = RareKinkRows(*rows) if has_rare_kinks(self.priors) else rows
        self._variant = type(self.rows), rows.columns.itemsize  # All other types are fixed.
        self._saved = Saved(*map(np.zeros_like, self._changing))
        self.factor, self.backup = (
            empty_factor(slots + MOST_TERMS, len(self.rows.y)) for _ in range(2)
        )
        self.fitted = self.rows.fitted[: len(self.X)]
        self._term_units = self.graph.units[slots:]
        self._set_linear(linear)
        self.refresh()

    @property
    def _changing(self) -> Saved:
        return Saved(self.graph.units, self.graph.edges, self.moves, self.rows.linear)

    @property
    def linear(self) -> Linear:
        _, _, variances, scale, _ = self._linear_prior
        return Linear(self._term_units["outgoing"].copy(), variances.copy(), float(scale[0]))

    def _set_linear(self, linear: Linear) -> None:
        self._linear_prior.variances[:] = linear.variances
        self._linear_prior.scale[0] = linear.scale
        self._term_units["outgoing"] = linear.slopes
        self._term_units["variance"] = linear.variances[self.terms.groups]

    def refresh(self) -> None:
        refresh.call_directly(self._variant, self.graph, self.rows)

    def inputs_read(self) -> list[int]:
        units, edges = self.graph.units[: len(self.graph.edges)], self.graph.edges
        fan_ins = units["fan_in"] * (units["layer"] == 1)
        return np.unique(edges["parent"][np.arange(edges.shape[1]) < fan_ins[:, None]]).tolist()

    def set_input(self, number: int, values: np.ndarray) -> np.ndarray:
        """Change an input that has no linear term, and return the fitted values."""
        column = self.rows.columns[1 + number]
        self.X[:, number] = column[: len(values)] = values
        column[len(values) :] = values[-1]
        self.refresh()
        return self.fitted

    def active_outputs(self) -> int:
        """The number of last-layer units that are not 0 on every row."""
        return _count_active(self.graph.units, self.depth)

    def update_priors(self, rng: Generator) -> None:
        tables = (self.graph, self.priors, self._linear_prior)
        update_priors.call_directly(None, *tables, self._rescale[0], address_of(rng))
        if self.sizes:
            least = self.sizes.least_width(self.moves, self.width)
            self.size = self.sizes.draw(self.graph.units, self.X.shape[1], least, rng)
            self.graph.tally["width"] = self.sizes.impose(self.size, self.priors)
        # Rescaling the old activations would be faster, but a resumed run would round differently.
        self.refresh()

    def update_block(
        self, working: Working, block_width: int, terms: int, proposals: int, rng: Generator
    ) -> bool:
        """Run one block as a single proposal, and say whether it was accepted.

        The accept step corrects for the two approximations that the block makes: it ignores the
        truncation of the output's slab, and it uses the Gaussian working likelihood.
        """
        correction, random_state = working.correction, rng.bit_generator.state
        before = correction(self.fitted) if correction else 0.0
        if self.in_pieces and block_width:  # The running sums need a target that no move changes.
            block_width = self.graph.tally[0]["width"]
        elif self.sizes:
            block_width = -(-block_width * self.sizes.widths[self.size - 1] // self.width)
        sizes = (int(block_width), int(min(terms, MOST_TERMS)), int(proposals))
        while (log_ratio := self._try_block(working, sizes, rng)) is None:
            rng.bit_generator.state = random_state
            self._enlarge()
        if correction:
            log_ratio += correction(self.fitted) - before
        if log_ratio >= 0 or -rng.standard_exponential() < log_ratio:
            return True
        self._restore_graph()
        self.refresh()
        return False

    def _try_block(
        self, working: Working, sizes: tuple[int, int, int], rng: Generator
    ) -> float | None:
        """The block's log ratio, or None if it ran out of room."""
        self._load(working)
        workspace = (self.graph, self.priors, self.rows, self.factor, self.backup, self.moves)
        rest = (self._saved, *sizes, address_of(rng))
        try:
            return update_block.call_directly(self._variant, *workspace, *rest)
        except OutOfRoom:
            return None

    def _load(self, working: Working) -> None:
        count = len(self.X)
        self.rows.y[:count], self.rows.precision[:count] = working.response, working.precision

    def _restore_graph(self) -> None:
        """Undo the block. The arrays are copied as bytes, which is far faster than as records."""
        self.graph.units.view(np.uint8)[:] = self._saved.units.view(np.uint8)
        self.graph.edges.view(np.uint8)[:] = self._saved.edges.view(np.uint8)

    def _enlarge(self) -> None:
        """Go back to before the block, in a larger workspace."""
        units, edges, self.moves[:], linear = self._saved
        self._restore_graph()
        del self.rows, self.fitted  # Otherwise both workspaces would take memory at once.
        self._allocate(units[: len(edges)], edges, self.linear)
        self.rows.linear[:] = linear

    def stretch_linear(self, working: Working, rng: Generator) -> None:
        """Rescale the linear part and its prior together."""
        self._load(working)
        factor = draw_stretch(self._term_units, self._linear_prior, self.rows, address_of(rng))
        if factor == 1:
            return
        # The correction is costly and nearly always small, so it gets an accept step of its own.
        if correction := working.correction:
            moved = self.fitted + (factor - 1) * self.rows.linear[: len(self.X)]
            if not correction(moved) - correction(self.fitted) > -rng.standard_exponential():
                return
        stretch(self._term_units, self._linear_prior, self.rows, factor)

    def state(self) -> NetworkState:
        units = self.graph.units[: self.graph.tally[0]["top"]].copy()
        edges = self.graph.edges[: len(units), : max(1, units["fan_in"].max())].copy()
        rest = (self.width, self.block_width, self.linear, self.sizes, self.size)
        return NetworkState(units, edges, self.priors, self.moves, *rest)

    def network(self) -> NetworkStack:
        """The live network without its linear part, packed as a stack of one."""
        inputs, nothing = self.X.shape[1], np.zeros(0)
        return packed(self.graph, InputMap(inputs, np.arange(inputs), False, nothing, nothing))


@entry_point
def _count_active(units: np.ndarray, layer: int) -> int:
    count = 0
    for slot in range(len(units)):
        count += units[slot].layer == layer and units[slot].stop > 0
    return count
