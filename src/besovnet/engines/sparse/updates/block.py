"""One block update: many Metropolis-Hastings moves with some output weights integrated out.

A block is a random set of positions in the last layer, live or idle, chosen without looking at the
network, and a random set of the linear part's terms. Every move is drawn afresh from one table, so
the update as a whole is reversible.
"""

import numpy as np
from numpy.random import Generator

from besovnet._compile import compiled, entry_point, generator_at
from besovnet.engines.sparse.moves.basic import REFUSED
from besovnet.engines.sparse.moves.proposals import chance_of, choose_member, choose_move, propose
from besovnet.engines.sparse.moves.table import BIRTHS, DEATHS
from besovnet.engines.sparse.state import activations
from besovnet.engines.sparse.state import factor as cholesky
from besovnet.engines.sparse.state.activations import add_unit, in_pieces, predict, propagate
from besovnet.engines.sparse.state.arrays import FREE, INTERCEPT, Factor, Graph, Priors, Rows
from besovnet.engines.sparse.state.factor import belongs
from besovnet.engines.sparse.state.graph import settle
from besovnet.engines.sparse.state.slabs import log_excess
from besovnet.engines.sparse.state.vectors import add_multiple, copy, dot, multiply


@entry_point
def update_block(
    graph: Graph,
    priors: Priors,
    rows: Rows,
    factor: Factor,
    backup: Factor,
    moves: np.ndarray,
    block_width: int,
    terms: int,
    proposals: int,
    address: int,
) -> float:
    """Update `block_width` last-layer units, live or idle, and `terms` terms, with their weights.

    The moves treat the output's slab as an untruncated Gaussian scale mixture. To correct for
    that, the caller must accept or undo the whole update with the log ratio that is returned.
    """
    tally, rng = graph.tally[0], generator_at(address)
    _open_block(graph, rows, factor, block_width, terms, rng)
    excess, evidence = _log_excess(graph, priors), cholesky.log_evidence(factor, graph.units)
    total = moves["frequency"].sum()
    for _ in range(proposals):
        move = moves[choose_move(moves, total * rng.random())]
        member = choose_member(graph, factor, move.kind, rng)
        chance = chance_of(graph, factor, member)
        ratio = move.log_factor + propose(graph, priors, rows, move, member, rng)
        keep = False
        if ratio > REFUSED:
            propagate(graph, rows)
            unchanged = _remove_changed(graph, factor, backup)
            target, misfit = _add_changed(graph, rows, factor, backup)
            new_evidence = cholesky.log_evidence(factor, graph.units)
            if move.kind not in DEATHS:
                ratio += np.log(chance_of(graph, factor, member) / chance)
            keep = np.log(rng.random()) < ratio + new_evidence - evidence - misfit / 2
            if not keep:
                cholesky.copy_tail(factor, backup, unchanged)
            else:
                evidence = new_evidence
                tally.members += move.kind in BIRTHS
                tally.members -= move.kind in DEATHS
                if target is not factor.target:
                    copy(factor.target, target)
        settle(graph, keep)
        move.proposed += 1
        move.accepted += keep
    slab = priors.slabs[priors.layers[-1].slab]
    for unit in graph.units[: tally.top]:  # Members outside the factor follow their prior.
        if unit.member and slab.flat:
            unit.outgoing = slab.bound * (2 * rng.random() - 1)
        elif unit.member:
            unit.outgoing = np.sqrt(unit.variance) * rng.standard_normal()
    cholesky.draw_outgoing(factor, graph.units, rng)
    for slot in factor.members[: tally.terms]:
        add_unit(rows.linear, graph.units[slot].outgoing, rows, graph.units, slot)
    predict(graph, rows)
    return _log_excess(graph, priors) - excess


@compiled
def _open_block(
    graph: Graph, rows: Rows, factor: Factor, block_width: int, terms: int, rng: Generator
) -> None:
    """Choose the members, take the other units out of the target, and factorise."""
    tally = graph.tally[0]
    while graph.units[tally.top - 1].layer == FREE:  # Or free slots would affect the draws.
        tally.top -= 1
    undecided, tally.block_width, tally.members = tally.width, block_width, 0
    graph.units[INTERCEPT].member = graph.units[INTERCEPT].outgoing != 0
    for slot in range(tally.top):
        if graph.units[slot].layer == tally.depth:
            graph.units[slot].member = member = rng.random() * undecided < block_width
            block_width, undecided = block_width - member, undecided - 1
            tally.members += member
    tally.terms = 0
    for slot in range(tally.slots, len(graph.units)):
        unit = graph.units[slot]
        unit.member = rng.random() * (len(graph.units) - slot) < terms - tally.terms
        if unit.member:
            add_unit(rows.linear, -unit.outgoing, rows, graph.units, slot)
            tally.terms += 1
    copy(factor.target, rows.y)
    add_multiple(factor.target, -1.0, rows.linear)
    for slot in range(tally.top):
        unit = graph.units[slot]
        if unit.layer == tally.depth and not unit.member:
            add_unit(factor.target, -unit.outgoing, rows, graph.units, slot)
    if in_pieces(rows):
        activations.accumulate(rows, factor.target)
    factor.size[0] = size = 0
    for index in range(tally.slots, len(graph.units) + tally.top):  # the terms, then the units
        slot = index % len(graph.units)
        if belongs(graph.units, slot):
            factor.members[size], size = slot, size + 1
    cholesky.factorise(factor, graph.units, rows, factor.target, size)


@compiled
def _log_excess(graph: Graph, priors: Priors) -> float:
    """The log ratio of the true slabs to their approximations, over the block's output weights."""
    total, output = 0.0, priors.layers[-1]
    for slot in range(graph.tally[0].top):
        if graph.units[slot].member:
            slab = priors.slabs[output.bias_slab if slot == INTERCEPT else output.slab]
            if not slab.flat or belongs(graph.units, slot):  # The others are drawn exactly.
                total += log_excess(slab, graph.units[slot].outgoing)
    return total


@compiled
def _remove_changed(graph: Graph, factor: Factor, backup: Factor) -> int:
    """Take the members that the move changed out of the factor, and return how many remain."""
    unchanged = factor.size[0]
    for slot in graph.touched[: graph.tally[0].touched]:
        if graph.units[slot].stale and belongs(graph.old_units, slot):
            cholesky.move_to_end(factor, slot)
            unchanged -= 1
    cholesky.copy_tail(backup, factor, unchanged)
    factor.size[0] = unchanged
    return unchanged


@compiled
def _add_changed(
    graph: Graph, rows: Rows, factor: Factor, backup: Factor
) -> tuple[np.ndarray, float]:
    """Put the changed members back into the factor.

    Return the target, and the change in its weighted sum of squares. The target changes only when
    an edited unit also feeds last-layer units outside the block.
    """
    tally, target, misfit = graph.tally[0], factor.target, 0.0
    for slot in graph.touched[: tally.touched]:
        unit, old = graph.units[slot], graph.old_units[slot]
        if unit.stale and old.layer == tally.depth and not old.member:
            if target is factor.target:
                target = backup.target
                copy(target, factor.target)
            add_unit(target, unit.outgoing, rows, graph.old_units, slot)
            add_unit(target, -unit.outgoing, rows, graph.units, slot)
    if target is not factor.target:
        multiply(rows.weighted, factor.target, rows.precision)
        misfit = -dot(rows.weighted, factor.target)
        misfit += cholesky.project(factor, graph.units, rows, target)
    size = factor.size[0]
    for slot in graph.touched[: tally.touched]:
        if graph.units[slot].stale and belongs(graph.units, slot):
            factor.members[size], size = slot, size + 1
    cholesky.factorise(factor, graph.units, rows, target, size)
    return target, misfit
