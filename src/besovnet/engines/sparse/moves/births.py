"""Two ways to propose a better new unit than the prior does. Each move returns as in `basic.py`.

*Scouts* are aimed at badly fitted rows. Having no reverse, they serve only in warm-up.

*Wired* births come with a path from an input, and need two hidden layers. Under the theorem's prior
a first-layer unit has a weight and a bias about once in 10⁴ to 10⁸ draws, so a unit that is born
from the prior is nearly always constant. They propose a *bend* instead: an unshared first-layer
unit of one input, whose kink lies between 0 and 1.
"""

import math

import numpy as np
from numpy.random import Generator

from besovnet._compile import compiled
from besovnet.engines.sparse.moves.basic import REFUSED, birth, death
from besovnet.engines.sparse.state import graph as edits
from besovnet.engines.sparse.state.arrays import FREE, Graph, Priors, Rows
from besovnet.engines.sparse.state.slabs import draw, draw_variance, log_density, log_odds, pick

_CANDIDATES = 12  # a badly fitted row is the worst of up to about the square of this many
_LOG_ZOOM = 6.0  # the narrowest unit is about exp(-6) of an input's range


@compiled
def badly_fitted_row(rows: Rows, rng: Generator) -> int:
    worst, misfit = 0, -1.0
    for _ in range(1 + pick(_CANDIDATES, rng) ** 2):
        row = pick(len(rows.y), rng)
        square = (rows.y[row] - rows.fitted[row]) ** 2 * rows.precision[row]
        if square > misfit:
            worst, misfit = row, square
    return worst


@compiled
def aim(graph: Graph, priors: Priors, anchor: np.ndarray, rng: Generator) -> float:
    """Reshape the units of a birth into a step, hat or box of random width around the anchor.

    Return a rough log prior probability of so narrow a shape.
    """
    return _zoom_in(graph, priors, anchor, _LOG_ZOOM * rng.random(), rng)


@compiled
def trim(graph: Graph, priors: Priors, slot: int, anchor: np.ndarray, rng: Generator) -> float:
    """Give a last-layer unit a new parent that cuts it off near the anchor."""
    unit, log_zoom = graph.units[slot], _LOG_ZOOM * rng.random()
    prior, weight = priors.layers[unit.layer], -math.exp(log_zoom) * abs(unit.bias)
    full = edits.count_live(graph, unit.layer - 1) == graph.tally[0].width
    if full or prior.rate == 0 or not 0 < -weight < priors.slabs[prior.slab].bound:
        return REFUSED
    edits.connect(graph, slot, edits.new_unit(graph, unit.layer - 1), weight)
    edits.draw_new_units(graph, priors, rng)
    return _zoom_in(graph, priors, anchor, log_zoom, rng)


@compiled
def _zoom_in(
    graph: Graph, priors: Priors, anchor: np.ndarray, log_zoom: float, rng: Generator
) -> float:
    """Shrink the new units' shape about the anchor by the factor exp(`log_zoom`), as for `aim`."""
    tally = graph.tally[0]
    zoom, log_chance = math.exp(log_zoom), 0.0
    for slot in graph.touched[: tally.touched]:
        unit = graph.units[slot]
        if graph.old_units[slot].layer != FREE:
            continue
        prior, at_anchor = priors.layers[unit.layer], 0.0
        for edge in graph.edges[slot, : unit.fan_in]:
            parent = edge.parent
            if unit.layer == 1:
                at_anchor += edge.weight * anchor[1 + parent]
            elif graph.old_units[parent].layer != FREE and graph.units[parent].children > 1:
                return REFUSED
            elif unit.layer == tally.depth:
                edge.weight = -zoom * (0.5 + rng.random())
            else:
                edge.weight = abs(edge.weight)
            if abs(edge.weight) > priors.slabs[prior.slab].bound:
                return REFUSED
        if unit.bias != 0 and unit.layer == tally.depth > 1:
            unit.bias = abs(unit.bias)
        elif unit.bias != 0:
            unit.bias = unit.bias / zoom - at_anchor
        if log_density(priors.slabs[prior.bias_slab], unit.bias) == -np.inf:
            return REFUSED
        if unit.layer == 1:
            log_chance -= log_zoom
    return log_chance


@compiled
def wired_birth(graph: Graph, priors: Priors, rng: Generator) -> float:
    """A `birth` whose unit gets one more parent, which reads an input.

    With even odds that parent is live already or is a new bend, and the unit has a bias or not.
    Ratio: that of `birth`, times prior / proposal for the bias, divided by the sum of
    proposal / prior over the parents that could have been the extra one.
    """
    ratio = birth(graph, priors, rng)
    if ratio == REFUSED:
        return REFUSED
    slot, prior = graph.touched[0], priors.layers[2]
    graph.units[slot].bias = draw(priors.slabs[prior.bias_slab], rng) if pick(2, rng) else 0.0
    parent = _pick_input_reader(graph, rng) if pick(2, rng) else _new_bend(graph, priors, rng)
    if parent == 0 or edits.has_parent(graph, slot, parent):
        return REFUSED
    edits.connect(graph, slot, parent, draw(priors.slabs[prior.slab], rng))
    return ratio - _log_wiring_over_prior(graph, priors, slot)


@compiled
def wired_death(graph: Graph, priors: Priors, slot: int) -> float:
    """Cut a member from the output. The reverse of `wired_birth`."""
    ratio = _log_wiring_over_prior(graph, priors, slot)
    return ratio + death(graph, priors, slot)


@compiled
def wired_scout(graph: Graph, priors: Priors, anchor: np.ndarray, rng: Generator) -> float:
    """Start a unit of one or two bends, aimed at the anchor. Only warm-up uses it.

    It has no reverse, so in place of a ratio it returns about the log prior odds of the new unit.
    """
    members, block_width = graph.tally[0].members, graph.tally[0].block_width
    if members == block_width:
        return REFUSED
    output, prior, slot = priors.layers[-1], priors.layers[2], edits.new_unit(graph, 2)
    unit = graph.units[slot]
    unit.member, unit.bias = True, draw(priors.slabs[prior.bias_slab], rng)
    unit.variance = draw_variance(priors.slabs[output.slab], 0.0, 0.0, rng)
    log_prior = log_odds(output.rate) + math.log(block_width / (members + 1))
    log_prior += np.log(prior.bias_rate)
    for _ in range(1 + pick(2, rng)):
        parent = _new_bend(graph, priors, rng)
        if parent == 0:
            return REFUSED
        edits.connect(graph, slot, parent, 1.0)
        log_prior += _log_bend_over_proposal(graph, priors, parent)
    return log_prior + aim(graph, priors, anchor, rng)


@compiled
def _new_bend(graph: Graph, priors: Priors, rng: Generator) -> int:
    """Add a bend with its weight from the slab and a uniform kink. Return 0 if no unit is idle."""
    if edits.count_live(graph, 1) == graph.tally[0].width:
        return 0
    slot, weight = edits.new_unit(graph, 1), draw(priors.slabs[priors.layers[1].slab], rng)
    edits.connect(graph, slot, pick(len(priors.input_rates), rng), weight)
    graph.units[slot].bias = -weight * (1 - rng.random())
    return slot


@compiled
def _is_bend(graph: Graph, slot: int) -> bool:
    unit = graph.units[slot]
    if unit.children != 1 or unit.fan_in != 1:
        return False
    return 0 < -unit.bias / graph.edges[slot, 0].weight <= 1


@compiled
def _log_bend_over_proposal(graph: Graph, priors: Priors, slot: int) -> float:
    """The log ratio of prior to proposal (`_new_bend`) for an existing bend and an edge to it."""
    first, edge, rates = priors.layers[1], graph.edges[slot, 0], priors.input_rates
    idle = graph.tally[0].width - edits.count_live(graph, 1) + 1
    ratio = log_odds(priors.layers[2].rate) + math.log(idle * len(rates) * abs(edge.weight))
    for parent in range(len(rates)):
        ratio += np.log(rates[parent] if parent == edge.parent else 1 - rates[parent])
    bias = log_density(priors.slabs[first.bias_slab], graph.units[slot].bias)
    return ratio + np.log(first.bias_rate) + bias


@compiled
def _log_wiring_over_prior(graph: Graph, priors: Priors, slot: int) -> float:
    """The log ratio of the densities with which `wired_birth` and `birth` propose this unit."""
    unit, prior, total = graph.units[slot], priors.layers[2], 0.0
    for edge in range(unit.fan_in):
        parent = graph.edges[slot, edge].parent
        if _is_bend(graph, parent):
            total += math.exp(-_log_bend_over_proposal(graph, priors, parent))
        elif graph.units[parent].children > 1 and graph.units[parent].fan_in > 0:
            total += math.exp(-log_odds(prior.rate)) / _count_input_readers(graph)
    return np.log(total / 2 / (2 * (prior.bias_rate if unit.bias != 0 else 1 - prior.bias_rate)))


@compiled
def _count_input_readers(graph: Graph) -> int:
    """The number of live first-layer units that read an input."""
    count = 0
    for slot in range(graph.tally[0].top):
        count += graph.units[slot].layer == 1 and graph.units[slot].fan_in > 0
    return count


@compiled
def _pick_input_reader(graph: Graph, rng: Generator) -> int:
    """A random live first-layer unit that reads an input, or 0 if there is none."""
    left = pick(_count_input_readers(graph), rng)
    for slot in range(graph.tally[0].top):
        left -= graph.units[slot].layer == 1 and graph.units[slot].fan_in > 0
        if left < 0:
            return slot
    return 0
