"""Choosing a move, and the unit, edge and row that it acts on."""

from typing import Any

import numpy as np
from numpy.random import Generator

from besovnet._compile import compiled, compiled_for
from besovnet.engines.sparse.moves import basic, births
from besovnet.engines.sparse.moves.basic import REFUSED
from besovnet.engines.sparse.moves.births import aim, badly_fitted_row, trim
from besovnet.engines.sparse.moves.table import BIRTHS, DEATHS, Move
from besovnet.engines.sparse.state import arrays
from besovnet.engines.sparse.state.arrays import INTERCEPT, Factor, Graph, Priors, Rows
from besovnet.engines.sparse.state.factor import belongs
from besovnet.engines.sparse.state.graph import ancestor, shift_bias
from besovnet.engines.sparse.state.slabs import pick

# A move on a member's ancestors starts from any member with this probability, and otherwise from
# one that is not 0 on every row.
_PICK_ANY = 0.1


@compiled
def choose_move(moves: np.ndarray, left: float) -> int:
    """The row of the table at which the cumulative frequency passes `left`."""
    for index in range(len(moves)):
        left -= moves[index].frequency
        if left < 0:
            return index
    return 0


@compiled
def choose_member(graph: Graph, factor: Factor, kind: int, rng: Generator) -> int:
    """The last-layer unit that a move starts from, or 0 if it needs none or there is none."""
    tally = graph.tally[0]
    if kind in BIRTHS or kind == Move.TOGGLE_INTERCEPT:
        return 0
    if kind in DEATHS or rng.random() < _PICK_ANY:
        while tally.members > 0:
            slot = 1 + pick(tally.top - 1, rng)
            if graph.units[slot].member:
                return slot
        return 0
    active = _active_members(graph, factor)
    if active == 0:
        return 0
    slot = factor.members[tally.terms + pick(active, rng)]
    return factor.members[tally.terms + active] if slot == INTERCEPT else slot


@compiled
def _active_members(graph: Graph, factor: Factor) -> int:
    """The number of the factor's columns that are neither terms nor the intercept."""
    return factor.size[0] - graph.tally[0].terms - graph.units[INTERCEPT].member


@compiled
def chance_of(graph: Graph, factor: Factor, member: int) -> float:
    """The probability with which `choose_member` starts a move on ancestors from this member."""
    if member == 0:
        return 1.0
    chance = _PICK_ANY / graph.tally[0].members
    if belongs(graph.units, member):
        chance += (1 - _PICK_ANY) / _active_members(graph, factor)
    return chance


@compiled
def propose(
    graph: Graph, priors: Priors, rows: Rows, row: Any, member: int, rng: Generator
) -> float:
    """Pick what the move acts on, make it, and return its log ratio without the likelihood.

    The `anchor` is a row of the data, on which some moves hold a unit's value fixed.
    """
    move = row.kind
    if move == Move.BIRTH or move == Move.SCOUT:
        ratio = basic.birth(graph, priors, rng)
        if move == Move.SCOUT:
            ratio += aim(graph, priors, rows.columns[:, badly_fitted_row(rows, rng)], rng)
        return ratio
    if move == Move.WIRED_BIRTH or move == Move.WIRED_DEATH or move == Move.WIRED_SCOUT:
        return _propose_wired(graph, priors, rows, move, member, rng)
    if move == Move.TOGGLE_INTERCEPT:
        return basic.toggle_intercept(graph, priors, rng)
    if member == 0:
        return REFUSED
    if move == Move.DEATH:
        return basic.death(graph, priors, member)

    slot, step = ancestor(graph, member, row.layer, rng), row.step * rng.standard_normal()
    # A unit with many children is costly to move, so it moves less often. No move on a unit
    # changes its number of children, so this favours neither direction.
    if slot == 0 or rng.random() * graph.units[slot].children > 2:
        return REFUSED
    if move == Move.TRIM:
        return trim(graph, priors, slot, rows.columns[:, badly_fitted_row(rows, rng)], rng)
    if move == Move.TOGGLE_BIAS:
        return basic.toggle_bias(graph, priors, slot, rng)
    if move == Move.NUDGE:  # It adds a symmetric step to the bias. Ratio: the prior ratio.
        return shift_bias(graph, priors, slot, step)
    anchor = rows.columns[:, pick(len(rows.y), rng)]
    if move == Move.ADD_EDGE:
        return basic.add_edge(graph, priors, slot, anchor, rng)

    if graph.units[slot].fan_in == 0:
        return REFUSED
    edge = pick(graph.units[slot].fan_in, rng)
    if move == Move.DROP_EDGE:
        return basic.drop_edge(graph, priors, slot, edge, anchor)
    if move == Move.SWAP_INPUT:
        return basic.swap_input(graph, priors, slot, edge, anchor, rng)
    if move == Move.TILT:
        return basic.tilt(graph, priors, slot, edge, anchor, step)
    if move == Move.STEEPEN:
        return basic.steepen(graph, priors, slot, edge, step, rng)
    raise NotImplementedError("a move in the table has no proposal")


@compiled_for(arrays.RareKinkRows)
def _propose_wired(
    graph: Graph, priors: Priors, rows: Rows, move: int, member: int, rng: Generator
) -> float:
    if move == Move.WIRED_BIRTH:
        return births.wired_birth(graph, priors, rng)
    if move == Move.WIRED_SCOUT:
        anchor = rows.columns[:, badly_fitted_row(rows, rng)]
        return births.wired_scout(graph, priors, anchor, rng)
    return births.wired_death(graph, priors, member) if member else REFUSED
