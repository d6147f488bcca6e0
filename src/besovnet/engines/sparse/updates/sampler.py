"""One network's state, with the workspace in which compiled code updates it."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator
from scipy.special import gammaln

from besovnet._compile import address_of
from besovnet.engines.sparse.moves.table import RULES, has_rare_kinks, new_table
from besovnet.engines.sparse.state import arrays
from besovnet.engines.sparse.state.activations import add_up, refresh
from besovnet.engines.sparse.state.arrays import EDGE, FREE, INTERCEPT, UNIT, OutOfRoom, Priors
from besovnet.engines.sparse.state.priors import prior_tables
from besovnet.engines.sparse.updates.block import update_block
from besovnet.engines.sparse.updates.gibbs import update_priors
from besovnet.engines.sparse.updates.linear import Linear, Terms
from besovnet.likelihoods.conditionals import Working
from besovnet.model.specification import Boxes, LayerPrior, Sizes

_SCOUTS = [move for move, rule in RULES.items() if not rule.is_exact]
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
    sizes: Sizes | None = None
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
    ) -> Self:
        """The network with no live unit."""
        units, priors = np.zeros(1, UNIT), prior_tables(layers, inputs, boxes)
        units["layer"], units["variance"] = len(layers), 1.0
        output = priors.layers[-1]
        if output["bias_rate"] > 0:
            units["outgoing"] = 1e-3 * min(1.0, priors.slabs[output["bias_slab"]]["scale"])
        edges, moves, linear = np.zeros((1, 1), EDGE), new_table(priors), Linear.start(terms)
        size = width // sizes.width if sizes else 0
        return cls(units, edges, priors, moves, width, width, linear, sizes, size)


def suits_pieces(priors: Priors, terms: Terms) -> bool:
    """Whether the network is like the theorem's: a few rare kinks along one input."""
    return has_rare_kinks(priors) and len(priors.input_rates) == 1 and not len(terms.groups)


class NetworkSampler:
    """Samples a network, and its linear part, given a working response."""

    def __init__(self, state: NetworkState, X: np.ndarray, terms: Terms) -> None:
        self.X, self.terms = X, terms
        self.priors = Priors(*(table.copy() for table in state.priors))
        self.depth = len(self.priors.layers) - 2
        self.width, self.block_width = state.width, state.block_width
        self.moves, self.sizes, self.size = state.moves.copy(), state.sizes, state.size
        self.in_pieces = suits_pieces(self.priors, terms) and bool(np.all(X[1:] >= X[:-1]))
        self._allocate(state.units, state.edges, state.linear)

    def _allocate(self, units: np.ndarray, edges: np.ndarray, linear: Linear) -> None:
        """Make a workspace with room for this graph to double. Its size changes no draw."""
        slots, most_parents = 2 * len(units) + _SPARE_SLOTS, 2 * (edges.shape[1] + 2)
        width = _impose_size(self.sizes, self.size, self.priors) if self.sizes else self.width
        shape = (self.X.shape[1], self.depth, width)
        self.graph = arrays.empty_graph(*shape, slots, most_parents, len(linear.slopes))
        self.graph.units[: len(units)] = units
        self.graph.edges[: len(units), : edges.shape[1]] = edges
        deep_parents = edges["parent"][arrays.in_use(units, edges) & (units["layer"] > 1)[:, None]]
        self.graph.units["children"] = np.bincount(deep_parents, minlength=len(self.graph.units))
        most_pieces = (most_parents + 1) * self.in_pieces
        rows = arrays.padded_rows(self.X, *self.terms[:2], slots, most_pieces)
        self.rows = arrays.RareKinkRows(*rows) if has_rare_kinks(self.priors) else rows
        self._variant = type(self.rows), rows.columns.itemsize  # All other types are fixed.
        self.factors = [arrays.empty_factor(slots + MOST_TERMS, len(rows.y)) for _ in range(2)]
        self.fitted = self.rows.fitted[: len(self.X)]
        self._term_units = self.graph.units[slots:]
        self.linear = linear
        self.refresh()

    def move_to(self, units: np.ndarray, edges: np.ndarray) -> None:
        """Go on from this graph, in a new workspace."""
        del self.rows, self.fitted  # Otherwise both workspaces would take memory at once.
        self._allocate(units, edges, self.linear)

    @property
    def linear(self) -> Linear:
        """Its slopes are kept in the graph, where the blocks draw them."""
        return self._linear._replace(slopes=self._term_units["outgoing"].copy())

    @linear.setter
    def linear(self, linear: Linear) -> None:
        self._linear, self._term_units["outgoing"] = linear, linear.slopes
        self._term_units["variance"] = linear.variances[self.terms.groups]

    def refresh(self) -> None:
        refresh.call_directly(self._variant, self.graph, self.rows)
        add_up.call_directly(self._variant, self.graph, self.rows)

    def inputs_read(self) -> list[int]:
        units, edges = self.graph.units[: len(self.graph.edges)], self.graph.edges
        is_first = arrays.in_use(units, edges) & (units["layer"] == 1)[:, None]
        return np.unique(edges["parent"][is_first]).tolist()

    def set_input(self, number: int, values: np.ndarray) -> np.ndarray:
        """Change an input that has no linear term, and return the fitted values."""
        column = self.rows.columns[1 + number]
        self.X[:, number] = column[: len(values)] = values
        column[len(values) :] = values[-1]
        self.refresh()
        return self.fitted

    def active_outputs(self) -> int:
        """The number of last-layer units that are not 0 on every row."""
        units = self.graph.units
        return int(np.count_nonzero((units["layer"] == self.depth) & (units["stop"] > 0)))

    def update_priors(self, rng: Generator) -> None:
        update_priors.call_directly(None, self.graph, self.priors, address_of(rng))
        if len(self.terms.groups):
            self.linear = self.linear.with_new_variances(self.terms, rng)
        if self.sizes:
            # Warm-up's search keeps the first width. An empty network would draw N = 1, whose
            # inclusion rate on a table of many rows is so low that no unit could be born again.
            is_searching = self.moves["frequency"][np.isin(self.moves["kind"], _SCOUTS)].any()
            narrowest = self.width if is_searching else 0
            self.size = _draw_size(self.sizes, self.graph.units, self.X.shape[1], narrowest, rng)
            self.graph.tally["width"] = _impose_size(self.sizes, self.size, self.priors)
        # A resumed run begins from the weights alone, and must round in the same way.
        add_up.call_directly(self._variant, self.graph, self.rows)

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
            block_width = math.ceil(block_width * self.sizes.width * self.size / self.width)
        sizes = (int(block_width), int(min(terms, MOST_TERMS)), int(proposals))
        while True:
            saved, linear = [each.copy() for each in self._bytes()], self.rows.linear.copy()
            try:
                log_ratio = self._run_block(working, sizes, rng)
                break
            except OutOfRoom:  # The block begins again in a larger workspace.
                self._restore(saved)
                rng.bit_generator.state, edges = random_state, self.graph.edges
                self.move_to(self.graph.units[: len(edges)], edges)
                self.rows.linear[:] = linear
        log_ratio += correction(self.fitted) - before if correction else 0.0
        if log_ratio >= 0 or -rng.standard_exponential() < log_ratio:
            return True
        self._restore(saved[:-1])  # The counts of the moves are kept.
        self.refresh()
        return False

    def _run_block(self, working: Working, sizes: tuple[int, int, int], rng: Generator) -> float:
        self.rows.y[: len(self.X)], self.rows.precision[: len(self.X)] = working[:2]
        workspace = self.graph, self.priors, self.rows, *self.factors, self.moves
        return update_block.call_directly(self._variant, *workspace, *sizes, address_of(rng))

    def _bytes(self) -> list[np.ndarray]:
        """The records that a block changes, as bytes, which are far faster to copy."""
        return [each.view(np.uint8) for each in (self.graph.units, self.graph.edges, self.moves)]

    def _restore(self, saved: list[np.ndarray]) -> None:
        for present, old in zip(self._bytes(), saved, strict=False):
            present[:] = old

    def stretch_linear(self, working: Working, rng: Generator) -> None:
        """Rescale the linear part and its prior together.

        Where the data say little about the slopes, they and the scale are so dependent that Gibbs
        steps barely move either.
        """
        (response, precision, correction), factor = working, math.exp(rng.standard_normal() / 2)
        linear, ratio = self.linear.stretched(self.terms, factor)
        change = (factor - 1) * self.rows.linear[: len(self.X)]
        ratio += (precision * change) @ (response - self.fitted - change / 2)
        is_accepted = ratio > -rng.standard_exponential()
        # The correction is costly and nearly always small, so it gets an accept step of its own.
        if is_accepted and correction:
            ratio = correction(self.fitted + change) - correction(self.fitted)
            is_accepted = ratio > -rng.standard_exponential()
        if is_accepted:
            self.linear, self.fitted[:] = linear, self.fitted + change
            self.rows.linear[:] *= factor

    def state(self) -> NetworkState:
        """A field that is not in use holds whatever its slot last did, so it is cleared."""
        units = self.graph.units[: self.graph.tally[0]["top"]].copy()
        edges = self.graph.edges[: len(units), : max(1, units["fan_in"].max())].copy()
        units["bias"][units["layer"] == FREE] = units["outgoing"][units["layer"] < self.depth] = 0
        edges[~arrays.in_use(units, edges)] = 0
        rest = (self.width, self.block_width, self.linear, self.sizes, self.size)
        return NetworkState(units, edges, self.priors, self.moves, *rest)


def _impose_size(sizes: Sizes, size: int, priors: Priors) -> int:
    """Give every parameter this size's inclusion rate, and return its width."""
    rate = priors.input_rates[:] = sizes.inclusions[size - 1]
    priors.layers["rate"][1:] = priors.layers["bias_rate"][1:] = rate
    return sizes.width * size


def _draw_size(sizes: Sizes, units: np.ndarray, inputs: int, narrowest: int, rng: Generator) -> int:
    """Draw the theorem's N given the live network, among sizes at least `narrowest` wide.

    The weights into idle units are integrated out. So N affects only the number of ways to place
    the live units, and the inclusion probability of their parameters.
    """
    depth = units["layer"][INTERCEPT] - 1
    live = np.bincount(units["layer"], minlength=depth + 1)[1 : depth + 1]
    hidden = units[(units["layer"] >= 1) & (units["layer"] <= depth)]
    present = hidden["fan_in"].sum() + np.count_nonzero(hidden["bias"]) + live[-1]
    present += units["outgoing"][INTERCEPT] != 0
    widths = sizes.width * np.arange(1, len(sizes.inclusions) + 1)
    first = int(np.searchsorted(widths, max(live.max(), narrowest)))
    widths, rates = widths[first:], np.array(sizes.inclusions[first:])
    possible = live[0] * (inputs + 1) + (live[1:].sum() + 1) * (widths + 1)
    logs = np.array(sizes.log_probabilities[first:]) + present * np.log(rates)
    logs += (possible - present) * np.log1p(-rates)
    logs += sum(gammaln(widths + 1) - gammaln(widths - count + 1) for count in live)
    return first + 1 + int(np.argmax(logs + rng.gumbel(size=len(logs))))
