"""The basic moves: on which parameters are outside the spike, and on the values of those that are.

Each edits the graph and returns its log acceptance ratio without the likelihood, or REFUSED.
Networks that differ only in the order of their units count as different, so a new unit may take
any idle position in its layer. In the ratios, "odds" are those of the layer's inclusion rate. A
bias that shifts by a function of other parameters is a shear, with Jacobian 1.
"""

import math

import numpy as np
from numpy.random import Generator

from besovnet._compile import compiled
from besovnet.engines.sparse.state import graph as edits
from besovnet.engines.sparse.state import slabs
from besovnet.engines.sparse.state.arrays import INTERCEPT, Graph, Priors
from besovnet.engines.sparse.state.slabs import Slab, log_odds, pick

REFUSED = -np.inf
_SMALL_RANGE = 5.0  # The log of a small weight is uniform on this range below the slab's log scale.


@compiled
def birth(graph: Graph, priors: Priors, rng: Generator) -> float:
    """Connect one of the block's idle last-layer units, with its ancestors drawn from the prior.

    Ratio: odds * (block_width - members) / (members + 1).
    """
    members, block_width = graph.tally[0].members, graph.tally[0].block_width
    if members == block_width:
        return REFUSED
    output, slot = priors.layers[-1], edits.new_unit(graph, graph.tally[0].depth)
    graph.units[slot].member = True
    graph.units[slot].variance = slabs.draw_variance(priors.slabs[output.slab], 0.0, 0.0, rng)
    edits.draw_new_units(graph, priors, rng)
    return log_odds(output.rate) + math.log((block_width - members) / (members + 1))


@compiled
def death(graph: Graph, priors: Priors, slot: int) -> float:
    """Cut a member from the output. The reverse of `birth`."""
    members, block_width = graph.tally[0].members, graph.tally[0].block_width
    edits.remove_unit(graph, slot)
    edits.remove_orphans(graph)
    return -log_odds(priors.layers[-1].rate) - math.log((block_width - members + 1) / members)


@compiled
def toggle_intercept(graph: Graph, priors: Priors, rng: Generator) -> float:
    """Move the output's bias into or out of the spike. Ratio: the odds, or their inverse."""
    output, unit = priors.layers[-1], graph.units[INTERCEPT]
    edits.edit(graph, INTERCEPT)
    unit.member, unit.outgoing = not unit.member, 0.0
    if not unit.member:
        return -log_odds(output.bias_rate)
    unit.variance = slabs.draw_variance(priors.slabs[output.bias_slab], 0.0, 0.0, rng)
    return log_odds(output.bias_rate)


@compiled
def toggle_bias(graph: Graph, priors: Priors, slot: int, rng: Generator) -> float:
    """Set a bias to 0, or draw it from the slab. Ratio: the odds, or their inverse."""
    unit = graph.units[slot]
    prior = priors.layers[unit.layer]
    edits.edit(graph, slot)
    if unit.bias != 0:
        unit.bias = 0.0
        return -log_odds(prior.bias_rate)
    unit.bias = slabs.draw(priors.slabs[prior.bias_slab], rng)
    return log_odds(prior.bias_rate)


@compiled
def _propose_weight(slab: Slab, rng: Generator) -> float:
    """Half of the weights are drawn from the slab, and the others are small."""
    if pick(2, rng):
        return slabs.draw(slab, rng)
    size = slab.scale * math.exp(-_SMALL_RANGE * rng.random())
    return size if pick(2, rng) == 0 and not slab.negative else -size


@compiled
def _log_slab_over_proposal(slab: Slab, weight: float) -> float:
    log_slab = slabs.log_density(slab, weight)
    proposal = math.exp(log_slab)
    if slab.scale * math.exp(-_SMALL_RANGE) <= abs(weight) <= slab.scale:
        proposal += 1 / ((1 if slab.negative else 2) * _SMALL_RANGE * abs(weight))
    return log_slab - np.log(proposal / 2)


@compiled
def _propose_input(priors: Priors, rng: Generator) -> int:
    """Pick an input uniformly half of the time, and otherwise in proportion to its rate."""
    rates = priors.input_rates
    if pick(2, rng):
        return pick(len(rates), rng)
    return slabs.pick_in_proportion(rates, rng)


@compiled
def _log_input_over_proposal(priors: Priors, parent: int) -> float:
    rates = priors.input_rates
    prior = np.log(rates[parent]) if priors.layers[1].concentration else log_odds(rates[parent])
    return prior - np.log((1 / len(rates) + rates[parent] / rates.sum()) / 2)


@compiled
def _log_parent_over_proposal(graph: Graph, priors: Priors, slot: int, parent: int) -> float:
    """The log ratio of an existing edge's odds to the chance that `add_edge` picks its parent."""
    layer = graph.units[slot].layer
    if layer == 1:
        return _log_input_over_proposal(priors, parent)
    live = edits.count_live(graph, layer - 1)
    choices = live if graph.units[parent].children > 1 else graph.tally[0].width - live + 1
    return log_odds(priors.layers[layer].rate) + math.log(2 * choices)


@compiled
def _log_edge_ratio(
    graph: Graph, priors: Priors, slot: int, edge: int, anchor: np.ndarray
) -> tuple[float, float]:
    """The log ratio of adding an existing edge, and the shift of the bias that would offset it."""
    unit = graph.units[slot]
    parent, weight = graph.edges[slot, edge].parent, graph.edges[slot, edge].weight
    ratio = _log_parent_over_proposal(graph, priors, slot, parent) - math.log(unit.fan_in)
    ratio += _log_slab_over_proposal(priors.slabs[priors.layers[unit.layer].slab], weight)
    if unit.layer > 1 and graph.units[parent].children == 1:
        return ratio, 0.0
    return ratio, -weight * edits.parent_value(graph, slot, parent, anchor)


@compiled
def add_edge(graph: Graph, priors: Priors, slot: int, anchor: np.ndarray, rng: Generator) -> float:
    """Give a unit one more parent: an input, or with even odds a live unit or one from the prior.

    Unless the parent is new, the bias shifts to hold the unit's value at the anchor row.
    Ratio: odds * slab(w) * bias ratio / (P(parent) * proposal(w) * new fan-in).
    """
    layer = graph.units[slot].layer
    live = edits.count_live(graph, layer - 1) if layer > 1 else 0
    if layer == 1:
        parent = _propose_input(priors, rng)
    elif pick(2, rng) == 0:
        if live == 0:
            return REFUSED
        parent = edits.nth_live(graph, layer - 1, pick(live, rng))
    elif live < graph.tally[0].width:
        parent = edits.new_unit(graph, layer - 1)
    else:
        return REFUSED
    if edits.has_parent(graph, slot, parent):
        return REFUSED
    weight = _propose_weight(priors.slabs[priors.layers[layer].slab], rng)
    edits.connect(graph, slot, parent, weight)
    edits.draw_new_units(graph, priors, rng)
    ratio, offset = _log_edge_ratio(graph, priors, slot, graph.units[slot].fan_in - 1, anchor)
    return ratio + edits.shift_bias(graph, priors, slot, offset)


@compiled
def drop_edge(graph: Graph, priors: Priors, slot: int, edge: int, anchor: np.ndarray) -> float:
    """Remove one of a unit's parents. The reverse of `add_edge`."""
    ratio, offset = _log_edge_ratio(graph, priors, slot, edge, anchor)
    edits.disconnect(graph, slot, edge)
    edits.remove_orphans(graph)
    return edits.shift_bias(graph, priors, slot, -offset) - ratio


@compiled
def swap_input(
    graph: Graph, priors: Priors, slot: int, edge: int, anchor: np.ndarray, rng: Generator
) -> float:
    """Move a first-layer weight to another input, holding the unit's value at the anchor row.

    Ratio: the new input's odds over its chance of being picked, over the same for the old one,
    times the bias ratio.
    """
    old, new = graph.edges[slot, edge].parent, _propose_input(priors, rng)
    if edits.has_parent(graph, slot, new):
        return REFUSED
    edits.edit(graph, slot)
    graph.edges[slot, edge].parent = new
    offset = graph.edges[slot, edge].weight * (anchor[1 + old] - anchor[1 + new])
    ratio = _log_input_over_proposal(priors, new) - _log_input_over_proposal(priors, old)
    return ratio + edits.shift_bias(graph, priors, slot, offset)


@compiled
def tilt(
    graph: Graph, priors: Priors, slot: int, edge: int, anchor: np.ndarray, step: float
) -> float:
    """Add a symmetric step to a weight, holding the unit's value at the anchor row.

    Ratio: the prior ratio.
    """
    link = graph.edges[slot, edge]
    offset = -step * edits.parent_value(graph, slot, link.parent, anchor)
    ratio = edits.set_weight(graph, priors, slot, edge, link.weight + step)
    return ratio + edits.shift_bias(graph, priors, slot, offset)


@compiled
def steepen(
    graph: Graph, priors: Priors, slot: int, edge: int, step: float, rng: Generator
) -> float:
    """Multiply one or all of the weights of a unit above the first layer by exp(step).

    Each parent turns the unit on or off along a ramp. The parent's bias shifts so that the top,
    middle or foot of that ramp stays in place, unless other units read the parent too.

    Ratio: the prior ratio, times the Jacobian exp(step) for each weight.
    """
    held, ratio = pick(3, rng) / 2 * abs(graph.units[slot].bias), 0.0
    first, end = (0, graph.units[slot].fan_in) if pick(2, rng) else (edge, edge + 1)
    for index in range(first, end):
        link = graph.edges[slot, index]
        old, new = link.weight, link.weight * math.exp(step)
        ratio += step + edits.set_weight(graph, priors, slot, index, new)
        if graph.units[link.parent].children == 1:
            shift = held * (1 / abs(new) - 1 / abs(old))
            ratio += edits.shift_bias(graph, priors, link.parent, shift)
    return ratio
