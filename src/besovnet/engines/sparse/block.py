"""One block update: many Metropolis-Hastings moves with some output weights integrated out.

A block is a random set of last-layer labels, live or idle, chosen without looking at the
network. Every move is drawn afresh from one table, so the update as a whole is reversible.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.random import Generator

from besovnet._compile import entry_point, kernel
from besovnet.engines.sparse.activations import add_unit, predict, propagate
from besovnet.engines.sparse.factor import (
    append,
    copy_factor,
    draw_outgoing,
    log_evidence,
    project,
    remove,
)
from besovnet.engines.sparse.graph import ancestor, edit, settle
from besovnet.engines.sparse.move_table import Move
from besovnet.engines.sparse.scouting import aim, badly_fitted_row, trim
from besovnet.engines.sparse.slabs import accepts, log_excess, pick
from besovnet.engines.sparse.state import INTERCEPT, Factor, Graph, Priors, Rows
from besovnet.engines.sparse.structure_moves import (
    REFUSED,
    add_edge,
    birth,
    death,
    drop_edge,
    swap_input,
    toggle_bias,
    toggle_intercept,
)
from besovnet.engines.sparse.vectors import copy, dot, multiply
from besovnet.engines.sparse.weight_moves import flip, nudge, slide, steepen, tilt


# Moves on a member's ancestors mostly pick a member that is not 0 on every row.
_PICK_ANY = 0.1


@entry_point
def update_block(
    graph: Graph,
    priors: Priors,
    rows: Rows,
    factor: Factor,
    trial: Factor,
    moves: np.ndarray,
    labels: int,
    proposals: int,
    rng: Generator,
) -> float:
    """Update a block of `labels` last-layer labels, and draw its output weights.

    The output slab is taken as an unbounded Gaussian scale mixture. The result is the log ratio
    with which the caller must accept or undo the whole update to put the true slab in its place.
    """
    tally = graph.tally[0]
    _open_block(graph, rows, factor, labels, rng)
    excess, evidence, total = _log_excess(graph, priors), log_evidence(factor, graph.units), 0.0
    for index in range(len(moves)):
        total += moves[index].frequency
    for _ in range(proposals):
        move = moves[_choose_move(moves, total * rng.random())]
        member = _choose_member(graph, factor, move.kind, rng)
        chance = _chance_of(graph, factor, member)
        ratio = move.log_factor + _propose(graph, priors, rows, move, member, labels, rng)
        keep = False
        if ratio > REFUSED:
            propagate(graph, rows)
            if member > 0 and move.kind != Move.DEATH or _reaches_factor(graph):
                moved, misfit = _try_factor(graph, rows, factor, trial)
                new_evidence = log_evidence(trial, graph.units)
                if move.kind != Move.DEATH:
                    ratio += np.log(_chance_of(graph, trial, member) / chance)
                keep = accepts(ratio + new_evidence - evidence - misfit / 2, rng)
                if keep:
                    evidence = new_evidence
                    copy_factor(factor, trial)
                    if moved:
                        copy(factor.target, trial.target)
            else:
                keep = accepts(ratio, rng)
        if keep:
            tally.members += (move.kind == Move.BIRTH or move.kind == Move.SCOUT) - (move.kind == Move.DEATH)
        settle(graph, keep)
        move.proposed += 1
        move.accepted += keep
    for slot in range(tally.top):
        if graph.units[slot].member:
            graph.units[slot].outgoing = np.sqrt(graph.units[slot].variance) * rng.standard_normal()
    draw_outgoing(factor, graph.units, rng)
    predict(graph, rows)
    return _log_excess(graph, priors) - excess


@kernel
def _in_factor(units: np.ndarray, slot: int) -> bool:
    return units[slot].member and units[slot].stop > units[slot].start


@kernel
def _reaches_factor(graph: Graph) -> bool:
    reaches = False
    for slot in graph.touched[: graph.tally[0].touched]:
        reaches |= _in_factor(graph.units, slot) or _in_factor(graph.old_units, slot)
    return reaches


@kernel
def _open_block(graph: Graph, rows: Rows, factor: Factor, labels: int, rng: Generator) -> None:
    """Choose the members, take the other units out of the target, and factorise."""
    tally = graph.tally[0]
    undecided, tally.members = tally.width, 0
    graph.units[INTERCEPT].member = graph.units[INTERCEPT].outgoing != 0
    for slot in range(tally.top):
        if graph.units[slot].layer == tally.depth:
            graph.units[slot].member = member = rng.random() * undecided < labels
            labels, undecided = labels - member, undecided - 1
            tally.members += member
    copy(factor.target, rows.y)
    for slot in range(tally.top):
        unit = graph.units[slot]
        if unit.layer == tally.depth and not unit.member:
            add_unit(factor.target, -unit.outgoing, rows, graph.units, slot)
    factor.size[0] = 0
    for slot in range(tally.top):
        if _in_factor(graph.units, slot):
            append(factor, graph.units, rows, factor.target, slot)


@kernel
def _log_excess(graph: Graph, priors: Priors) -> float:
    total, output = 0.0, priors.layers[-1]
    for slot in range(graph.tally[0].top):
        if graph.units[slot].member:
            slab = priors.slabs[output.bias_slab if slot == INTERCEPT else output.slab]
            total += log_excess(slab, graph.units[slot].outgoing)
    return total


@kernel
def _choose_move(moves: np.ndarray, left: float) -> int:
    for index in range(len(moves)):
        left -= moves[index].frequency
        if left < 0:
            return index
    return 0


@kernel
def _choose_member(graph: Graph, factor: Factor, kind: int, rng: Generator) -> int:
    """The last-layer unit that a move starts from; 0 if it needs none, or there is none."""
    tally = graph.tally[0]
    if kind == Move.BIRTH or kind == Move.SCOUT or kind == Move.TOGGLE_INTERCEPT:
        return 0
    if kind == Move.DEATH or rng.random() < _PICK_ANY:
        while tally.members > 0:
            slot = 1 + pick(tally.top - 1, rng)
            if graph.units[slot].member:
                return slot
        return 0
    active = factor.size[0] - graph.units[INTERCEPT].member
    if active == 0:
        return 0
    slot = factor.members[pick(active, rng)]
    return factor.members[active] if slot == INTERCEPT else slot


@kernel
def _chance_of(graph: Graph, factor: Factor, member: int) -> float:
    """The probability with which `_choose_member` starts a move on ancestors from this member."""
    if member == 0:
        return 1.0
    chance = _PICK_ANY / graph.tally[0].members
    if _in_factor(graph.units, member):
        chance += (1 - _PICK_ANY) / (factor.size[0] - graph.units[INTERCEPT].member)
    return chance


@kernel
def _propose(
    graph: Graph, priors: Priors, rows: Rows, row: Any, member: int, labels: int, rng: Generator
) -> float:
    """Pick what the move acts on, make it, and return its ratio without the likelihood."""
    move, members = row.kind, graph.tally[0].members
    if move == Move.BIRTH or move == Move.SCOUT:
        ratio = birth(graph, priors, members, labels, rng)
        if move == Move.SCOUT:
            ratio += aim(graph, priors, rows.columns[:, badly_fitted_row(rows, rng)], rng)
        return ratio
    if move == Move.TOGGLE_INTERCEPT:
        return toggle_intercept(graph, priors, rng)
    if member == 0:
        return REFUSED
    if move == Move.DEATH:
        return death(graph, priors, member, members, labels)

    slot, step = ancestor(graph, member, row.layer, rng), row.step * rng.standard_normal()
    # A unit with many children is dear to move, so it moves less often. No move on a unit
    # changes its number of children, so this favours neither direction.
    if slot == 0 or rng.random() * graph.units[slot].children > 2:
        return REFUSED
    if move == Move.TRIM:
        return trim(graph, priors, slot, rows.columns[:, badly_fitted_row(rows, rng)], rng)
    if move == Move.TOGGLE_BIAS:
        return toggle_bias(graph, priors, slot, rng)
    if move == Move.NUDGE:
        return nudge(graph, priors, slot, step)
    if move == Move.FLIP:
        return flip(graph, slot)
    anchor = rows.columns[:, pick(len(rows.y), rng)]
    if move == Move.ADD_EDGE:
        return add_edge(graph, priors, slot, anchor, rng)

    if graph.units[slot].fan_in == 0:
        return REFUSED
    edge = pick(graph.units[slot].fan_in, rng)
    if move == Move.DROP_EDGE:
        return drop_edge(graph, priors, slot, edge, anchor)
    if move == Move.SWAP_INPUT:
        return swap_input(graph, priors, slot, edge, anchor, rng)
    if move == Move.TILT:
        return tilt(graph, priors, slot, edge, anchor, step)
    if move == Move.STEEPEN:
        return steepen(graph, priors, slot, edge, step, rng)
    edit(graph, member)
    return slide(graph, priors, graph.edges[slot, edge].parent, step)


@kernel
def _try_factor(graph: Graph, rows: Rows, factor: Factor, trial: Factor) -> tuple[bool, float]:
    """Build the edited network's factor in `trial`.

    A shared unit may feed last-layer units outside the block, and so move the target. Return
    whether it did, and by how much the target's weighted square grew.
    """
    tally, moved, misfit = graph.tally[0], False, 0.0
    copy_factor(trial, factor)
    for slot in graph.touched[: tally.touched]:
        unit, old = graph.units[slot], graph.old_units[slot]
        if unit.stale and _in_factor(graph.old_units, slot):
            remove(trial, slot)
        elif unit.stale and old.layer == tally.depth and not old.member:
            if not moved:
                copy(trial.target, factor.target)
            moved = True
            add_unit(trial.target, unit.outgoing, rows, graph.old_units, slot)
            add_unit(trial.target, -unit.outgoing, rows, graph.units, slot)
    target = trial.target if moved else factor.target
    if moved:
        multiply(rows.weighted, factor.target, rows.precision)
        misfit = -dot(rows.weighted, factor.target)
        misfit += project(trial, graph.units, rows, target)
    for slot in graph.touched[: tally.touched]:
        if graph.units[slot].stale and _in_factor(graph.units, slot):
            append(trial, graph.units, rows, target, slot)
    return moved, misfit
