"""The arrays that hold a network while it is sampled. Compiled code allocates nothing itself.

Only *live* units, those with a path to the output, are stored, each in a *slot* of an array. The
other units are *idle*. The weights into an idle unit do not affect the likelihood, so they are
integrated out, and drawn when a move connects the unit. A unit's values on the rows form a
*column*. A *term* of the linear part is stored as a unit whose column no move changes.

Moves are made in *blocks* (see `updates/block.py`). The *members* of a block are the last-layer
units and the terms whose output weights are integrated out while it runs.
"""

from typing import NamedTuple

import numpy as np

from besovnet._compile import by_reference

FREE = 0  # the `layer` of an empty slot; hidden layers count from 1
INTERCEPT = 0  # the slot of the constant column that carries the output's bias
TILE = 32  # ranges of rows are rounded to multiples of this, which suits vector instructions
# From this many rows on, columns are stored in single precision. All sums stay in double precision.
SINGLE_FROM = 20_000


def _record(**fields: type) -> np.dtype:
    return np.dtype(list(fields.items()), align=True)


UNIT = _record(
    bias=np.float64,  # exactly 0 when it is in the spike
    outgoing=np.float64,  # in the last hidden layer, the weight into the output
    variance=np.float64,  # of that weight's prior, written as a Gaussian scale mixture
    layer=np.int32,
    fan_in=np.int32,  # the number of its parents
    children=np.int32,  # the number of live hidden units that read it
    column=np.int32,  # where its activations are in `Rows.columns`
    start=np.int32,  # its activations are 0 outside rows start to stop
    stop=np.int32,
    member=np.bool_,  # its outgoing weight is integrated out in the current block
    touched=np.bool_,  # the current move has saved it in the journal
    stale=np.bool_,  # the current move changes its activations
)
# A parent is a unit's slot or, in the first layer, the number of an input.
EDGE = _record(weight=np.float64, parent=np.int64)
# On rows start to stop, a unit of one input x is level + slope * x.
PIECE = _record(level=np.float64, slope=np.float64, start=np.int64, stop=np.int64)
# Sums over the rows before this one, each weighted by its precision.
SUMS = _record(one=np.float64, x=np.float64, xx=np.float64, y=np.float64, xy=np.float64)
# The network's shape, and how much of each array is in use.
TALLY = _record(
    depth=np.int64,  # hidden layers
    width=np.int64,
    top=np.int64,  # all slots for units from this one on are free
    slots=np.int64,  # the number of slots for units, after which come the terms
    touched=np.int64,  # the length in use of `Graph.touched`
    spare=np.int64,  # the length in use of `Graph.spare`
    block_width=np.int64,  # last-layer units in the current block, live or idle
    members=np.int64,  # the live ones among them
    terms=np.int64,  # linear terms in the current block, which stand first in its factor
)
# A slab is a truncated Student or Gaussian distribution, or a uniform one.
SLAB = _record(
    df=np.float64,  # infinite for a Gaussian
    scale=np.float64,
    bound=np.float64,
    centre=np.float64,  # about which it is symmetric and bounded
    negative=np.bool_,  # only the half below the centre is left, at twice the density
    flat=np.bool_,  # it is uniform, and `scale` is that of the Gaussian that approximates it
    log_peak=np.float64,  # the log density at the centre
    log_excess=np.float64,  # `log_peak` minus that of the untruncated Student or Gaussian
    log_probability=np.float64,  # under its layer's hyperprior
)
# One of the inclusion rates that a hyperprior allows.
RATE = _record(
    rate=np.float64,
    log_rate=np.float64,
    log_rest=np.float64,  # log(1 - rate)
    log_probability=np.float64,
)
# A layer's current prior: the inclusion rates and slabs of its weights and of its biases.
LAYER = _record(
    rate=np.float64,
    bias_rate=np.float64,
    concentration=np.float64,  # above 0 where each unit reads one input: see `Boxes`
    slab=np.int64,  # an index into `Priors.slabs`
    bias_slab=np.int64,
    first_slab=np.int64,  # the hyperprior, as ranges of `Priors.slabs` and `Priors.rates`
    end_slab=np.int64,
    first_rate=np.int64,
    end_rate=np.int64,
)
# A row of the table from which moves are drawn.
MOVE = _record(
    kind=np.int64,
    layer=np.int64,
    step=np.float64,
    frequency=np.float64,
    log_factor=np.float64,  # the constant part of its log acceptance ratio
    proposed=np.int64,
    accepted=np.int64,
)


class OutOfRoom(Exception):
    """A move needs more slots or edges than the arrays hold, so the caller must enlarge them."""


@by_reference
class Graph(NamedTuple):
    """The live network, and a journal that can take one move back."""

    units: np.ndarray  # (slots,) UNIT
    edges: np.ndarray  # (slots, most parents) EDGE
    old_units: np.ndarray  # the journal's copies, from before the move
    old_edges: np.ndarray
    touched: np.ndarray  # the slots in the journal
    spare: np.ndarray  # a stack of the columns not in use
    tally: np.ndarray  # (1,) TALLY


@by_reference
class Priors(NamedTuple):
    layers: np.ndarray  # (depth + 2,) LAYER: entry 0 is unused, the last is the output's
    slabs: np.ndarray  # SLAB
    rates: np.ndarray  # RATE
    input_rates: np.ndarray  # (inputs,): the first layer's inclusion rate for each input


@by_reference
class Rows(NamedTuple):
    """The arrays with one value for each row. Rows that pad the last tile have precision 0."""

    columns: np.ndarray  # (columns, rows): ones, the inputs, the terms, then activations
    y: np.ndarray  # the working response
    precision: np.ndarray
    fitted: np.ndarray
    linear: np.ndarray  # the linear part's share of `fitted`
    weighted: np.ndarray  # scratch
    pieces: np.ndarray  # (columns, most pieces) PIECE, or empty if activations are stored
    sums: np.ndarray  # (rows + 1,) SUMS: the running sums of `activations.accumulate`


@by_reference
class RareKinkRows(Rows):
    """The rows of a network whose prior `has_rare_kinks`, as the theorem's does.

    Only such a network makes wired moves or is held in pieces, so those are compiled for this
    class alone.
    """


@by_reference
class Factor(NamedTuple):
    """The Gaussian posterior of a block's output weights, as a Cholesky factor.

    Its precision is A = ΦᵀPΦ + diag(1 / variance), where Φ holds the members' columns and the
    diagonal matrix P holds the rows' precisions.
    """

    members: np.ndarray  # the slots of the members that are not 0 on every row, in order
    size: np.ndarray  # (1,)
    upper: np.ndarray  # R, with RᵀR = A
    projection: np.ndarray  # R⁻ᵀ ΦᵀP target
    target: np.ndarray  # (rows,): y minus the part of f that is outside the block
    products: np.ndarray  # scratch: a row for each member being added
    backwards: np.ndarray  # (1,): whether the columns were last read in reverse order


def in_use(units: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """A mask of the edges that these units have."""
    return np.arange(edges.shape[1]) < units["fan_in"][:, None]


def empty_graph(
    inputs: int, depth: int, width: int, slots: int, most_parents: int, terms: int
) -> Graph:
    units, edges = np.zeros(slots + terms, UNIT), np.zeros((slots, most_parents), EDGE)
    units["layer"][INTERCEPT] = depth + 1
    units["column"][slots:] = 1 + inputs + np.arange(terms)
    tally = np.array([(depth, width, 1, slots, 0, 0, 0, 0, 0)], TALLY)
    touched, spare = np.zeros(slots, np.int64), np.zeros(2 * slots, np.int64)
    return Graph(units, edges, units[:slots].copy(), edges.copy(), touched, spare, tally)


def empty_factor(slots: int, rows: int) -> Factor:
    upper = np.empty((slots, slots + 9))  # The odd stride avoids conflicts in the CPU's cache.
    members, size = np.zeros(slots, np.int64), np.zeros(1, np.int64)
    scratch = (np.empty_like(upper), np.zeros(1, bool))
    return Factor(members, size, upper, np.empty(slots), _aligned(rows), *scratch)


def padded_rows(
    X: np.ndarray, centres: np.ndarray, factors: np.ndarray, slots: int, most_pieces: int
) -> Rows:
    """Allocate the rows. If `most_pieces` is 0, units get columns of activations and no pieces.

    The linear part's columns are (input - centre) * factor.
    """
    count, inputs = X.shape
    rows, fixed = -(-count // TILE) * TILE, 1 + inputs + len(centres)
    kind = np.float32 if count >= SINGLE_FROM else np.float64
    columns = _aligned((fixed + (0 if most_pieces else 2 * slots)) * rows, kind).reshape(-1, rows)
    columns[0] = 1.0
    columns[1 : 1 + inputs, :count] = X.T
    columns[1 : 1 + inputs, count:] = X[-1][:, None]
    terms = columns[1 + inputs : fixed, :count]
    np.subtract(X.T[: len(centres)], centres[:, None], out=terms)
    terms *= factors[:, None]
    pieces = np.zeros((fixed + 2 * slots if most_pieces else 0, most_pieces), PIECE)
    pieces[:1, :1] = 1.0, 0.0, 0, rows
    sums = np.zeros(rows + 1 if most_pieces else 0, SUMS)
    y, precision, fitted, linear, weighted = (_aligned(rows) for _ in range(5))
    return Rows(columns, y, precision, fitted, linear, weighted, pieces, sums)


def _aligned(size: int, kind: type = np.float64) -> np.ndarray:
    """Zeros that start on a cache line. Pages that are never written take no memory."""
    memory: np.ndarray = np.zeros(size + 16, kind)
    offset = -memory.ctypes.data % 64 // memory.itemsize
    return memory[offset : offset + size]
