"""Scouts: births that are aimed at badly fitted rows. Having no reverse, they serve in warm-up."""

import math

import numpy as np
from numpy.random import Generator

from besovnet._compile import compiled
from besovnet.engines.sparse.moves.structure import REFUSED
from besovnet.engines.sparse.state.arrays import FREE, Graph, Priors, Rows
from besovnet.engines.sparse.state.graph import connect, count_live, draw_new_units, new_unit
from besovnet.engines.sparse.state.slabs import log_density, pick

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
    full = count_live(graph, unit.layer - 1) == graph.tally[0].width
    if full or prior.rate == 0 or not 0 < -weight < priors.slabs[prior.slab].bound:
        return REFUSED
    connect(graph, slot, new_unit(graph, unit.layer - 1), weight)
    draw_new_units(graph, priors, rng)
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
        for index in range(unit.fan_in):
            edge = graph.edges[slot, index]
            if unit.layer == 1:
                at_anchor += edge.weight * anchor[1 + edge.parent]
            elif (
                graph.old_units[edge.parent].layer != FREE and graph.units[edge.parent].children > 1
            ):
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
