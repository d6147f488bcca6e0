"""How often each move is proposed, in which layer, and with what size of step."""

from __future__ import annotations

from collections.abc import Sequence
from enum import IntEnum

import numpy as np

from besovnet.engines.sparse.state import MOVE, Priors


class Move(IntEnum):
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
    RESCALE = 12  # made between blocks
    SCOUT = 13  # warm-up only, like the next
    TRIM = 14


# A move and its reverse must be equally frequent: their ratios assume it.
_FREQUENCIES = {
    Move.BIRTH: 12.0,
    Move.DEATH: 12.0,
    Move.ADD_EDGE: 10.0,
    Move.DROP_EDGE: 10.0,
    Move.SWAP_INPUT: 2.0,
    Move.TOGGLE_BIAS: 6.0,
    Move.TOGGLE_INTERCEPT: 1.0,
    Move.NUDGE: 16.0,
    Move.TILT: 16.0,
    Move.STEEPEN: 10.0,
    Move.FLIP: 2.0,
    Move.SLIDE: 5.0,
    Move.RESCALE: 0.0,
    Move.SCOUT: 15.0,
    Move.TRIM: 15.0,
}
_SCOUTING_PENALTY = 2.0  # off the log ratio of a move that has no reverse to balance it
_STEPPED = (Move.NUDGE, Move.TILT, Move.STEEPEN, Move.SLIDE)
_STEPS = 2.0 / 3.0 ** np.arange(8)


def new_table(priors: Priors) -> np.ndarray:
    depth, optional_bias = len(priors.layers) - 2, priors.layers["bias_rate"] < 1
    hidden = range(1, depth + 1)
    layers: dict[Move, Sequence[int]] = {
        Move.SWAP_INPUT: [1] * (len(priors.input_rates) > 1),
        Move.TOGGLE_BIAS: [layer for layer in hidden if optional_bias[layer]],
        Move.TOGGLE_INTERCEPT: [depth + 1] * int(optional_bias[-1]),
        Move.STEEPEN: hidden[1:],
        Move.SLIDE: [1],
        Move.TRIM: hidden[1:][-1:],
    } | dict.fromkeys((Move.BIRTH, Move.DEATH, Move.RESCALE, Move.SCOUT), (depth,))
    rows = []
    for kind, frequency in _FREQUENCIES.items():
        steps, places = _STEPS if kind in _STEPPED else [0.0], layers.get(kind, hidden)
        penalty = _SCOUTING_PENALTY if kind >= Move.SCOUT else 0.0
        rows += [
            (kind, layer, step, frequency / len(places) / len(steps), -penalty, 0, 0)
            for layer in places
            for step in steps
        ]
    return np.array(rows, MOVE)


def penalise_growth(table: np.ndarray, penalty: float) -> None:
    """Charge this much log probability for each last-layer unit. At 0, births are exact again."""
    factors = {Move.BIRTH: -penalty, Move.DEATH: penalty, Move.SCOUT: -penalty - _SCOUTING_PENALTY}
    for kind, log_factor in factors.items():
        table["log_factor"][table["kind"] == kind] = log_factor


def stop_scouting(table: np.ndarray) -> None:
    table["frequency"][table["kind"] >= Move.SCOUT] = 0.0


def adapt_steps(table: np.ndarray) -> None:
    """Favour each step size by the share of units for which it is the largest that works.

    That share is the fall in acceptance from the next smaller size to the next larger one.
    """
    stepped = table["step"] > 0
    rows = table[stepped].reshape(-1, len(_STEPS))
    rates = (rows["accepted"] + 0.5) / (rows["proposed"] + 1)
    padded = np.column_stack([np.zeros(len(rows)), rates, rates[:, -1]])
    shares = np.maximum(padded[:, 2:] - padded[:, :-2], 0) + 0.02
    totals = rows["frequency"].sum(axis=1, keepdims=True)
    table["frequency"][stepped] = (totals * shares / shares.sum(axis=1, keepdims=True)).ravel()
    table["proposed"] //= 2
    table["accepted"] //= 2
