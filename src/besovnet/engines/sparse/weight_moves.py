"""Moves that change the values of live parameters.

Each edits the graph and returns its log acceptance ratio without the likelihood. A bias that
shifts by a function of other parameters is a shear, with Jacobian 1.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.random import Generator

from besovnet._compile import kernel
from besovnet.engines.sparse.graph import edit, parent_column, set_weight, shift_bias, touch
from besovnet.engines.sparse.slabs import step
from besovnet.engines.sparse.state import Graph, Priors


@kernel
def nudge(graph: Graph, priors: Priors, slot: int, rng: Generator) -> float:
    """Add a symmetric step to a bias. Ratio: the prior's."""
    return shift_bias(graph, priors, slot, step(3.0 if graph.units[slot].layer == 1 else 2.0, rng))


@kernel
def tilt(
    graph: Graph, priors: Priors, slot: int, edge: int, anchor: np.ndarray, rng: Generator
) -> float:
    """Add a symmetric step to a weight, holding the unit's value at the anchor row.

    Ratio: the prior's.
    """
    change, link = step(2.5, rng), graph.edges[slot, edge]
    offset = -change * anchor[parent_column(graph, slot, link.parent)]
    ratio = set_weight(graph, priors, slot, edge, link.weight + change)
    return ratio + shift_bias(graph, priors, slot, offset)


@kernel
def steepen(graph: Graph, priors: Priors, slot: int, edge: int, rng: Generator) -> float:
    """Multiply a deep weight by c, and shift its parent to hold the ramp's head, middle or foot.

    Ratio: the prior's, times the Jacobian c.
    """
    log_factor, link = step(1.5, rng), graph.edges[slot, edge]
    old, new = link.weight, link.weight * math.exp(log_factor)
    held = int(3 * rng.random()) / 2 * abs(graph.units[slot].bias)
    ratio = log_factor + set_weight(graph, priors, slot, edge, new)
    return ratio + shift_bias(graph, priors, link.parent, held * (1 / abs(new) - 1 / abs(old)))


@kernel
def flip(graph: Graph, slot: int) -> float:
    """Negate a unit's weights and bias, so that it is active on the other side. Ratio: 1."""
    edit(graph, slot)
    graph.units[slot].bias *= -1
    for edge in range(graph.units[slot].fan_in):
        graph.edges[slot, edge].weight *= -1
    return 0.0


@kernel
def slide(graph: Graph, priors: Priors, slot: int, along: int, rng: Generator) -> float:
    """Translate a member's unshared ancestors along one input. Ratio: the prior's."""
    distance, ratio, tally = step(3.0, rng), 0.0, graph.tally[0]
    touch(graph, slot)
    index = 0
    while index < tally.touched:  # the journal doubles as the queue of ancestors
        slot = graph.touched[index]
        index += 1
        for edge in range(graph.units[slot].fan_in):
            link = graph.edges[slot, edge]
            if graph.units[slot].layer > 1:
                if graph.units[link.parent].children == 1:
                    touch(graph, link.parent)
            elif link.parent == along:
                ratio += shift_bias(graph, priors, slot, -link.weight * distance)
    return ratio
