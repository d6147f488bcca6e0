"""Edits of the live network, each noted in a journal so that a refused move can be undone."""

import math

import numpy as np
from numpy.random import Generator

from besovnet._compile import compiled
from besovnet.engines.sparse.state.arrays import FREE, Graph, OutOfRoom, Priors
from besovnet.engines.sparse.state.slabs import draw, log_density, pick, pick_in_proportion


@compiled
def touch(graph: Graph, slot: int) -> None:
    """Save a unit before its first change in this move."""
    unit, tally = graph.units[slot], graph.tally[0]
    if not unit.touched:
        graph.old_units[slot] = unit
        for edge in range(unit.fan_in):
            graph.old_edges[slot, edge] = graph.edges[slot, edge]
        graph.touched[tally.touched] = slot
        tally.touched += 1
        unit.touched = True


@compiled
def edit(graph: Graph, slot: int) -> None:
    """Save a unit, and mark its activations as out of date. Call it before changing the unit."""
    touch(graph, slot)
    graph.units[slot].stale = True


@compiled
def settle(graph: Graph, keep: bool) -> None:
    """End a move, keeping or undoing it, and free the columns that are no longer needed."""
    tally = graph.tally[0]
    for slot in graph.touched[: tally.touched]:
        unit, old = graph.units[slot], graph.old_units[slot]
        unused = old.column if keep else unit.column
        if unit.column != old.column and unused != 0:
            graph.spare[tally.spare] = unused
            tally.spare += 1
        if keep:
            unit.touched = unit.stale = False
        else:
            graph.units[slot] = old
            for edge in range(old.fan_in):
                graph.edges[slot, edge] = graph.old_edges[slot, edge]
    tally.touched = 0


@compiled
def count_live(graph: Graph, layer: int) -> int:
    count = 0
    for slot in range(graph.tally[0].top):
        count += graph.units[slot].layer == layer
    return count


@compiled
def nth_live(graph: Graph, layer: int, index: int) -> int:
    """The slot of a layer's live unit number `index`, counting from 0."""
    slot = 0
    while index >= 0:
        slot += 1
        index -= graph.units[slot].layer == layer
    return slot


@compiled
def has_parent(graph: Graph, slot: int, parent: int) -> bool:
    found = False
    for edge in range(graph.units[slot].fan_in):
        found |= graph.edges[slot, edge].parent == parent
    return found


@compiled
def parent_column(graph: Graph, slot: int, parent: int) -> int:
    """Where the activations of one of this unit's parents are."""
    return 1 + parent if graph.units[slot].layer == 1 else graph.units[parent].column


@compiled
def parent_value(graph: Graph, slot: int, parent: int, anchor: np.ndarray) -> float:
    """A parent's value on the `anchor`, which is one row of `Rows.columns`.

    A unit that is held in pieces has no column, so its value is computed from its one input.
    """
    column = parent_column(graph, slot, parent)
    if column < len(anchor):
        return anchor[column]
    slope = graph.edges[parent, 0].weight if graph.units[parent].fan_in else 0.0
    return max(0.0, graph.units[parent].bias + slope * anchor[1])


@compiled
def ancestor(graph: Graph, slot: int, layer: int, rng: Generator) -> int:
    """Walk down random edges to `layer`, and return the slot reached, or 0 at a dead end.

    Each unit on the way is marked as edited, since its activations will change.

    No move changes the edges of the units passed through, so the reverse move takes the same
    walk with the same probability, and the walk drops out of every acceptance ratio.
    """
    while graph.units[slot].layer > layer:
        if graph.units[slot].fan_in == 0:
            return 0
        edit(graph, slot)
        slot = graph.edges[slot, pick(graph.units[slot].fan_in, rng)].parent
    return slot


@compiled
def set_weight(graph: Graph, priors: Priors, slot: int, edge: int, weight: float) -> float:
    """Change a weight, and return the log prior ratio."""
    edit(graph, slot)
    slab = priors.slabs[priors.layers[graph.units[slot].layer].slab]
    old, graph.edges[slot, edge].weight = graph.edges[slot, edge].weight, weight
    return log_density(slab, weight) - log_density(slab, old)


@compiled
def shift_bias(graph: Graph, priors: Priors, slot: int, shift: float) -> float:
    """Add to a bias, unless it is in the spike, and return the log prior ratio."""
    unit = graph.units[slot]
    if unit.bias == 0 or shift == 0:
        return 0.0
    edit(graph, slot)
    slab = priors.slabs[priors.layers[unit.layer].bias_slab]
    old, unit.bias = unit.bias, unit.bias + shift
    return log_density(slab, unit.bias) - log_density(slab, old)


@compiled
def new_unit(graph: Graph, layer: int) -> int:
    """Take the first free slot. The unit is blank until `draw_new_units` fills it."""
    slot = 1
    while graph.units[slot].layer != FREE:
        slot += 1
        if slot == graph.tally[0].slots:
            raise OutOfRoom
    edit(graph, slot)
    unit = graph.units[slot]
    unit.layer, unit.fan_in, unit.children, unit.bias = layer, 0, 0, 0.0
    graph.tally[0].top = max(graph.tally[0].top, slot + 1)
    return slot


@compiled
def connect(graph: Graph, slot: int, parent: int, weight: float) -> None:
    edit(graph, slot)
    unit = graph.units[slot]
    if unit.fan_in == graph.edges.shape[1]:
        raise OutOfRoom
    edge = graph.edges[slot, unit.fan_in]
    edge.parent, edge.weight = parent, weight
    unit.fan_in += 1
    if unit.layer > 1:
        touch(graph, parent)
        graph.units[parent].children += 1


@compiled
def disconnect(graph: Graph, slot: int, edge: int) -> None:
    edit(graph, slot)
    unit, parent = graph.units[slot], graph.edges[slot, edge].parent
    unit.fan_in -= 1
    graph.edges[slot, edge] = graph.edges[slot, unit.fan_in]
    if unit.layer > 1:
        touch(graph, parent)
        graph.units[parent].children -= 1


@compiled
def remove_unit(graph: Graph, slot: int) -> None:
    edit(graph, slot)
    unit = graph.units[slot]
    while unit.fan_in > 0:
        disconnect(graph, slot, unit.fan_in - 1)
    unit.layer, unit.column, unit.member = FREE, 0, False


@compiled
def remove_orphans(graph: Graph) -> None:
    """Forget the units that this move has cut off from the output."""
    tally = graph.tally[0]
    for layer in range(tally.depth - 1, 0, -1):
        for slot in graph.touched[: tally.touched]:
            if graph.units[slot].layer == layer and graph.units[slot].children == 0:
                remove_unit(graph, slot)


@compiled
def draw_new_units(graph: Graph, priors: Priors, rng: Generator) -> None:
    """Draw from the prior the weights of every unit that this move made live, from the top down.

    Proposal and prior are then the same density, and cancel in the acceptance ratio.
    """
    tally = graph.tally[0]
    for layer in range(tally.depth, 0, -1):
        prior = priors.layers[layer]
        for slot in graph.touched[: tally.touched]:
            if graph.units[slot].layer != layer or graph.old_units[slot].layer != FREE:
                continue
            if rng.random() < prior.bias_rate:
                graph.units[slot].bias = draw(priors.slabs[prior.bias_slab], rng)
            if layer == 1:
                _draw_inputs(graph, priors, slot, rng)
            else:
                _draw_parents(graph, priors, slot, rng)


@compiled
def _draw_inputs(graph: Graph, priors: Priors, slot: int, rng: Generator) -> None:
    rates = priors.input_rates
    only = pick_in_proportion(rates, rng) if priors.layers[1].concentration else -1
    for parent in range(len(rates)):
        if parent == only or (only < 0 and rng.random() < rates[parent]):
            connect(graph, slot, parent, draw(priors.slabs[priors.layers[1].slab], rng))


@compiled
def _draw_parents(graph: Graph, priors: Priors, slot: int, rng: Generator) -> None:
    """Make each unit of the layer below a parent, independently, at the inclusion rate.

    The units are numbered with the live ones first, and the gaps between parents are geometric.
    """
    below = graph.units[slot].layer - 1
    prior, live = priors.layers[below + 1], count_live(graph, below)
    place = 0.0
    while prior.rate > 0:
        if prior.rate < 1:
            place += math.log1p(-rng.random()) // math.log1p(-prior.rate)
        if place >= graph.tally[0].width:
            break
        parent = nth_live(graph, below, int(place)) if place < live else new_unit(graph, below)
        connect(graph, slot, parent, draw(priors.slabs[prior.slab], rng))
        place += 1
