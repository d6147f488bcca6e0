"""One block update: many Metropolis-Hastings moves with some output weights integrated out.

A block is a random set of last-layer labels, live or idle, chosen without looking at the
network. Every move is drawn afresh from one table, so the update as a whole is reversible.
"""

from __future__ import annotations

from enum import IntEnum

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
from besovnet.engines.sparse.graph import ancestor, settle
from besovnet.engines.sparse.scouting import aim, badly_fitted_row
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


class Move(IntEnum):
    """Rows of the table of moves."""

    BIRTH = 0
    DEATH = 1
    ADD_EDGE = 2
    DROP_EDGE = 3
    SWAP_INPUT = 4
    TOGGLE_BIAS = 5
    TOGGLE_INTERCEPT = 6
    NUDGE = 7
    TILT = 8
    STEEPEN = 9
    FLIP = 10
    SLIDE = 11
    SCOUT = 12  # warm-up only
    RESCALE = 13  # made between blocks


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
    _open_block(graph, rows, factor, labels, rng)
    excess = _log_excess(graph, priors, factor)
    evidence = log_evidence(factor, graph.units)
    for _ in range(proposals):
        move = _choose_move(moves, rng)
        ratio = moves[move].log_factor + _propose(graph, priors, rows, factor, move, labels, rng)
        keep = False
        if ratio > REFUSED and graph.tally[0].touched > 0:
            propagate(graph, rows)
            moved, misfit = _try_factor(graph, rows, factor, trial)
            new_evidence = log_evidence(trial, graph.units)
            keep = accepts(ratio + new_evidence - evidence - misfit / 2, rng)
            if keep:
                evidence = new_evidence
                copy_factor(factor, trial)
                if moved:
                    copy(factor.target, trial.target)
        settle(graph, keep)
        moves[move].proposed += 1
        moves[move].accepted += keep
    draw_outgoing(factor, graph.units, rng)
    predict(graph, rows)
    return _log_excess(graph, priors, factor) - excess


@kernel
def _open_block(graph: Graph, rows: Rows, factor: Factor, labels: int, rng: Generator) -> None:
    """Choose the members, take the other units out of the target, and factorise."""
    tally = graph.tally[0]
    undecided = tally.width
    graph.units[INTERCEPT].member = graph.units[INTERCEPT].outgoing != 0
    for slot in range(tally.top):
        if graph.units[slot].layer == tally.depth:
            graph.units[slot].member = member = rng.random() * undecided < labels
            labels, undecided = labels - member, undecided - 1
    copy(factor.target, rows.y)
    for slot in range(tally.top):
        unit = graph.units[slot]
        if unit.layer == tally.depth and not unit.member:
            add_unit(factor.target, -unit.outgoing, rows, graph.units, slot)
    factor.size[0] = 0
    for slot in range(tally.top):
        if graph.units[slot].member:
            append(factor, graph.units, rows, factor.target, slot)


@kernel
def _log_excess(graph: Graph, priors: Priors, factor: Factor) -> float:
    total, output = 0.0, priors.layers[-1]
    for slot in factor.members[: factor.size[0]]:
        slab = priors.slabs[output.bias_slab if slot == INTERCEPT else output.slab]
        total += log_excess(slab, graph.units[slot].outgoing)
    return total


@kernel
def _choose_move(moves: np.ndarray, rng: Generator) -> int:
    left = rng.random()
    for move in range(len(moves)):
        left -= moves[move].probability
        if left < 0:
            return move
    return Move.NUDGE.value


@kernel
def _propose(
    graph: Graph, priors: Priors, rows: Rows, factor: Factor, move: int, labels: int, rng: Generator
) -> float:
    """Pick what the move acts on, make it, and return its ratio without the likelihood."""
    members = factor.size[0] - graph.units[INTERCEPT].member
    if move == Move.BIRTH or move == Move.SCOUT:
        ratio = birth(graph, priors, members, labels, rng)
        if move == Move.SCOUT:
            ratio += aim(graph, priors, rows.columns[:, badly_fitted_row(rows, rng)], rng)
        return ratio
    if move == Move.TOGGLE_INTERCEPT:
        return toggle_intercept(graph, priors, rng)
    if members == 0:
        return REFUSED
    member = factor.members[pick(members, rng)]
    if member == INTERCEPT:
        member = factor.members[members]
    if move == Move.DEATH:
        return death(graph, priors, member, members, labels)

    depth = graph.tally[0].depth
    if move == Move.SWAP_INPUT or move == Move.SLIDE:
        layer = 1
    elif move == Move.STEEPEN:
        layer = 2 + pick(depth - 1, rng)
    else:
        layer = 1 + pick(depth, rng)
    slot = ancestor(graph, member, layer, rng)
    if slot == 0 or layer > depth:
        return REFUSED
    if move == Move.TOGGLE_BIAS:
        return toggle_bias(graph, priors, slot, rng)
    if move == Move.NUDGE:
        return nudge(graph, priors, slot, rng)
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
        return tilt(graph, priors, slot, edge, anchor, rng)
    if move == Move.STEEPEN:
        return steepen(graph, priors, slot, edge, rng)
    return slide(graph, priors, member, graph.edges[slot, edge].parent, rng)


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
        if unit.stale and old.member:
            remove(trial, slot)
        elif unit.stale and old.layer == tally.depth:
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
        if graph.units[slot].stale and graph.units[slot].member:
            append(trial, graph.units, rows, target, slot)
    return moved, misfit
