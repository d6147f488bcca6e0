"""Each live unit's values on the rows, recomputed only where a move reaches.

A unit of one input may instead be held in *pieces*, as a piecewise linear function, so that no move
has to visit the rows. The rows are sorted, so a piece is a range of them, and a sum over it is a
difference of running sums. A unit keeps only the pieces on which it is positive. The last of them
ends at its `stop`.
"""

from typing import Any

import numpy as np

from besovnet._compile import compiled, compiled_for, entry_point, vectorised
from besovnet.engines.sparse.state.arrays import FREE, INTERCEPT, TILE, Graph, RareKinkRows, Rows
from besovnet.engines.sparse.state.graph import edit, parent_column, settle
from besovnet.engines.sparse.state.vectors import add_multiple, copy, rectify

Piece = Any  # one PIECE record

# A piece that spans less than this of the input is summed row by row. It may be so steep that it
# would magnify the rounding error of the running sums.
_NARROW = 1 / 256


@compiled
def _activate(graph: Graph, rows: Rows, slot: int) -> None:
    """Write a unit's activations to a spare column, to keep the old ones for a refused move."""
    unit, tally = graph.units[slot], graph.tally[0]
    tally.spare -= 1
    unit.column = graph.spare[tally.spare]
    if in_pieces(rows):
        cut_pieces(graph, rows, slot)
        return
    values, sums = rows.columns[unit.column], rows.weighted
    weight, parent = _edge(graph, rows, slot, unit.fan_in - 1)
    if unit.fan_in <= 2:
        other_weight, other = _edge(graph, rows, slot, unit.fan_in - 2)
        start, stop = rectify(values, unit.bias, other_weight, other, weight, parent)
    else:
        sums[:] = 0.0
        for edge in graph.edges[slot, : unit.fan_in - 1]:
            if unit.layer > 1:
                add_unit(sums, edge.weight, rows, graph.units, edge.parent)
            else:
                add_multiple(sums, edge.weight, rows.columns[1 + edge.parent])
        start, stop = rectify(values, unit.bias, 1.0, sums, weight, parent)
    unit.start, unit.stop = start // TILE * TILE, (stop + TILE - 1) // TILE * TILE


@compiled
def _edge(graph: Graph, rows: Rows, slot: int, index: int) -> tuple[float, np.ndarray]:
    """An edge's weight and its parent's values. A negative `index` gives the weight 0."""
    if graph.units[slot].fan_in == 0:
        return 0.0, rows.columns[0]
    edge = graph.edges[slot, max(index, 0)]
    return edge.weight if index >= 0 else 0.0, rows.columns[parent_column(graph, slot, edge.parent)]


@compiled
def _edit_children(graph: Graph, layer: int) -> None:
    """Mark as edited each unit that reads an edited unit of this layer."""
    for slot in range(graph.tally[0].top):
        if graph.units[slot].layer == layer + 1:
            for edge in range(graph.units[slot].fan_in):
                if graph.units[graph.edges[slot, edge].parent].stale:
                    edit(graph, slot)


@compiled
def propagate(graph: Graph, rows: Rows) -> None:
    """Recompute the edited units and all that read them.

    A move has already marked the path by which it reached a unit from the output. So the layers
    above need searching only once an edited unit has several children.
    """
    tally, branches = graph.tally[0], False
    for layer in range(1, tally.depth + 1):
        for slot in graph.touched[: tally.touched]:
            if graph.units[slot].layer == layer and graph.units[slot].stale:
                _activate(graph, rows, slot)
                branches |= graph.old_units[slot].children > 1
        if branches and layer < tally.depth:
            _edit_children(graph, layer)


@compiled
def add_unit(out: np.ndarray, weight: float, rows: Rows, units: np.ndarray, slot: int) -> None:
    """Add a multiple of a unit's activations to `out`."""
    if in_pieces(rows):
        add_pieces(out, weight, rows, units[slot])
        return
    support = slice(units[slot].start, units[slot].stop)
    add_multiple(out[support], weight, rows.columns[units[slot].column][support])


@compiled
def predict(graph: Graph, rows: Rows) -> None:
    """Sum the linear part, the last hidden layer and the intercept into `rows.fitted`."""
    copy(rows.fitted, rows.linear)
    for slot in range(graph.tally[0].top):
        if graph.units[slot].layer >= graph.tally[0].depth:
            add_unit(rows.fitted, graph.units[slot].outgoing, rows, graph.units, slot)


@entry_point
def refresh(graph: Graph, rows: Rows) -> None:
    """Rebuild all activations from the weights alone."""
    tally = graph.tally[0]
    tally.touched, tally.spare = 0, len(graph.spare)
    for index in range(len(graph.spare)):
        graph.spare[index] = max(len(rows.columns), len(rows.pieces)) - 1 - index
    for slot in range(tally.slots):
        unit = graph.units[slot]
        unit.column, unit.touched, unit.stale = 0, False, False
        if unit.layer != FREE:
            tally.top = slot + 1
            edit(graph, slot)
    propagate(graph, rows)
    settle(graph, True)
    graph.units[INTERCEPT].start, graph.units[INTERCEPT].stop = 0, len(rows.y)


@entry_point
def add_up(graph: Graph, rows: Rows) -> None:
    """Rebuild the linear part and the fitted values from the activations."""
    rows.linear[:] = 0.0
    for slot in range(graph.tally[0].slots, len(graph.units)):
        graph.units[slot].stop = len(rows.y)
        add_unit(rows.linear, graph.units[slot].outgoing, rows, graph.units, slot)
    predict(graph, rows)


@compiled
def in_pieces(rows: Rows) -> bool:
    return len(rows.pieces) > 0


@compiled_for(RareKinkRows)
def cut_pieces(graph: Graph, rows: Rows, slot: int) -> None:
    """Write a unit's pieces. Any parent is in the first layer, and so has at most one piece."""
    unit, x = graph.units[slot], rows.columns[1]
    count = start = 0
    while start < len(x):
        level, slope, stop = unit.bias, 0.0, len(x)
        for edge in graph.edges[slot, : unit.fan_in]:
            if unit.layer == 1:
                slope = edge.weight
                continue
            parent = graph.units[edge.parent]
            if start < parent.start:
                stop = min(stop, parent.start)
            elif start < parent.stop:
                below, stop = rows.pieces[parent.column, 0], min(stop, parent.stop)
                level, slope = level + edge.weight * below.level, slope + edge.weight * below.slope
        piece = rows.pieces[unit.column, count]
        piece.level, piece.slope = level, slope
        piece.start, piece.stop = _positive_part(x, level, slope, start, stop)
        count, start = count + (piece.start < piece.stop), stop
    unit.start = rows.pieces[unit.column, 0].start if count else 0
    unit.stop = rows.pieces[unit.column, count - 1].stop if count else 0


@compiled
def _positive_part(
    x: np.ndarray, level: float, slope: float, start: int, stop: int
) -> tuple[int, int]:
    """The range of these rows on which level + slope * x is positive, found by bisection."""
    at_first = level + slope * x[start] > 0
    if at_first == (level + slope * x[stop - 1] > 0):
        return start, stop if at_first else start
    low, length = start, stop - start
    while length > 1:
        half = length // 2
        low += half * ((level + slope * x[low + half] > 0) == at_first)
        length -= half
    return (start, low + 1) if at_first else (low + 1, stop)


@compiled
def _count_pieces(rows: Rows, unit: Any) -> int:
    count = reached = 0
    while reached < unit.stop:
        reached, count = rows.pieces[unit.column, count].stop, count + 1
    return count


@compiled_for(RareKinkRows)
def add_pieces(out: np.ndarray, weight: float, rows: Rows, unit: Any) -> None:
    for piece in rows.pieces[unit.column, : _count_pieces(rows, unit)]:
        span = slice(piece.start, piece.stop)
        _add_line(out[span], weight * piece.level, weight * piece.slope, rows.columns[1][span])


@vectorised
def _add_line(out: np.ndarray, level: float, slope: float, x: np.ndarray) -> None:
    for row in range(len(out)):
        out[row] += level + slope * x[row]


@compiled_for(RareKinkRows)
def accumulate(rows: Rows, target: np.ndarray) -> None:
    """Write the running sums of 1, x, x², the target and x times it, weighted by precision."""
    for row in range(len(target)):
        x, weight, y = rows.columns[1, row], rows.precision[row], target[row]
        old, new = rows.sums[row], rows.sums[row + 1]
        new.one, new.x, new.xx = old.one + weight, old.x + weight * x, old.xx + weight * x * x
        new.y, new.xy = old.y + weight * y, old.xy + weight * x * y


@compiled
def product_with_target(rows: Rows, unit: Any) -> float:
    total, sums = 0.0, rows.sums
    for piece in rows.pieces[unit.column, : _count_pieces(rows, unit)]:
        total += piece.level * (sums[piece.stop].y - sums[piece.start].y)
        total += piece.slope * (sums[piece.stop].xy - sums[piece.start].xy)
    return total


@compiled
def product(rows: Rows, unit: Any, other: Any) -> float:
    """The inner product, weighted by precision, of two units that are not 0 on every row."""
    total, own, theirs = 0.0, 0, 0
    while True:
        a, b = rows.pieces[unit.column, own], rows.pieces[other.column, theirs]
        start, stop = max(a.start, b.start), min(a.stop, b.stop)
        if start < stop:
            total += _product_over(rows, a, b, start, stop)
        if stop == unit.stop or stop == other.stop:
            return total
        own, theirs = own + (a.stop == stop), theirs + (b.stop == stop)


@compiled
def _product_over(rows: Rows, a: Piece, b: Piece, start: int, stop: int) -> float:
    x, sums = rows.columns[1], rows.sums
    if x[stop - 1] - x[start] < _NARROW:
        total = 0.0
        for row in range(start, stop):
            values = (a.level + a.slope * x[row]) * (b.level + b.slope * x[row])
            total += rows.precision[row] * values
        return total
    total = a.level * b.level * (sums[stop].one - sums[start].one)
    total += (a.level * b.slope + a.slope * b.level) * (sums[stop].x - sums[start].x)
    return total + a.slope * b.slope * (sums[stop].xx - sums[start].xx)
