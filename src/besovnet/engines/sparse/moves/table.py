"""The moves: each one's reverse, how often it is proposed, in which layers, and its steps."""

from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from besovnet._compile import entry_point
from besovnet.engines.sparse.state.arrays import MOVE, Priors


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
    RESCALE = 12
    SCOUT = 13
    TRIM = 14
    WIRED_BIRTH = 15
    WIRED_DEATH = 16
    WIRED_SCOUT = 17


# The moves that add a last-layer unit, and those that remove one, as integers for compiled code.
BIRTHS = tuple(map(int, (Move.BIRTH, Move.SCOUT, Move.WIRED_BIRTH, Move.WIRED_SCOUT)))
DEATHS = tuple(map(int, (Move.DEATH, Move.WIRED_DEATH)))


def _hidden(priors: Priors) -> Sequence[int]:
    return range(1, len(priors.layers) - 1)


def _first(priors: Priors) -> Sequence[int]:
    return [1]


def _first_of_several_inputs(priors: Priors) -> Sequence[int]:
    return [1] * (len(priors.input_rates) > 1)


def _deep(priors: Priors) -> Sequence[int]:
    return _hidden(priors)[1:]


def _last(priors: Priors) -> Sequence[int]:
    return _hidden(priors)[-1:]


def _last_if_deep(priors: Priors) -> Sequence[int]:
    return _deep(priors)[-1:]


def has_rare_kinks(priors: Priors) -> bool:
    """Whether there are two hidden layers, and a first-layer unit may lack the bias for a kink."""
    layers = priors.layers
    return bool(len(layers) == 4 and layers["bias_rate"][1] < 1 and layers["rate"][2] < 1)


def _last_if_kinks_are_rare(priors: Priors) -> Sequence[int]:
    return [2] * has_rare_kinks(priors)


def _with_free_fan_in(priors: Priors) -> Sequence[int]:
    return [layer for layer in _hidden(priors) if not priors.layers["concentration"][layer]]


def _symmetric(priors: Priors) -> Sequence[int]:
    negative = priors.slabs["negative"][priors.layers["slab"]]
    return [layer for layer in _hidden(priors) if not negative[layer]]


def _with_optional_bias(priors: Priors) -> Sequence[int]:
    return [layer for layer in _hidden(priors) if priors.layers["bias_rate"][layer] < 1]


def _with_optional_intercept(priors: Priors) -> Sequence[int]:
    return [len(priors.layers) - 1] * int(priors.layers["bias_rate"][-1] < 1)


class Rule(NamedTuple):
    """How a move is proposed.

    A move and its reverse must have the same frequency and layers, since their ratios assume it.
    """

    reverse: Move | None  # None for a move that is not exact, and so serves in warm-up only
    frequency: float
    layers: Callable[[Priors], Sequence[int]]
    stepped: bool = False  # whether it has a step size, which warm-up adapts

    @property
    def is_exact(self) -> bool:
        return self.reverse is not None


RULES = {
    Move.BIRTH: Rule(Move.DEATH, 12, _last),
    Move.DEATH: Rule(Move.BIRTH, 12, _last),
    Move.ADD_EDGE: Rule(Move.DROP_EDGE, 10, _with_free_fan_in),
    Move.DROP_EDGE: Rule(Move.ADD_EDGE, 10, _with_free_fan_in),
    Move.SWAP_INPUT: Rule(Move.SWAP_INPUT, 2, _first_of_several_inputs),
    Move.TOGGLE_BIAS: Rule(Move.TOGGLE_BIAS, 6, _with_optional_bias),
    Move.TOGGLE_INTERCEPT: Rule(Move.TOGGLE_INTERCEPT, 1, _with_optional_intercept),
    Move.NUDGE: Rule(Move.NUDGE, 16, _hidden, stepped=True),
    Move.TILT: Rule(Move.TILT, 16, _hidden, stepped=True),
    Move.STEEPEN: Rule(Move.STEEPEN, 10, _deep, stepped=True),
    Move.FLIP: Rule(Move.FLIP, 2, _symmetric),
    Move.SLIDE: Rule(Move.SLIDE, 5, _first, stepped=True),
    Move.RESCALE: Rule(Move.RESCALE, 0, _last),  # made between blocks, once for each unit
    Move.SCOUT: Rule(None, 15, _last),
    Move.TRIM: Rule(None, 15, _last_if_deep),
    Move.WIRED_BIRTH: Rule(Move.WIRED_DEATH, 25, _last_if_kinks_are_rare),
    Move.WIRED_DEATH: Rule(Move.WIRED_BIRTH, 25, _last_if_kinks_are_rare),
    Move.WIRED_SCOUT: Rule(None, 25, _last_if_kinks_are_rare),
}
# These are indexed by the kind of move. Building them fails if a move has no rule.
_IS_INEXACT = np.array([not RULES[move].is_exact for move in Move])
_FREQUENCIES = np.array([RULES[move].frequency for move in Move], float)
_GROWTH = np.array([(move in BIRTHS) - (move in DEATHS) for move in Move], float)
_SCOUTING_PENALTY = 2.0  # taken from the log ratio of a move that has no reverse to balance it
_STEPS = 2.0 / 3.0 ** np.arange(8)


def new_table(priors: Priors) -> np.ndarray:
    """A MOVE record for each move, each layer in which it can be made, and each step size."""
    rows = []
    for move, rule in RULES.items():
        steps, layers = _STEPS if rule.stepped else [0.0], rule.layers(priors)
        penalty = 0.0 if rule.is_exact else _SCOUTING_PENALTY
        rows += [
            (move, layer, step, rule.frequency / len(layers) / len(steps), -penalty, 0, 0)
            for layer in layers
            for step in steps
        ]
    return np.array(rows, MOVE)


@entry_point
def penalise_growth(table: np.ndarray, penalty: float) -> None:
    """Penalise each last-layer unit by this much log probability. Only 0 keeps births exact."""
    for index in range(len(table)):
        move = table[index]
        if _GROWTH[move.kind]:
            unbalanced = _SCOUTING_PENALTY if _IS_INEXACT[move.kind] else 0.0
            move.log_factor = -penalty * _GROWTH[move.kind] - unbalanced


@entry_point
def set_scouting(table: np.ndarray, allowed: bool) -> None:
    """Switch the inexact moves on or off. Each has only one row in the table."""
    for index in range(len(table)):
        move = table[index]
        if _IS_INEXACT[move.kind]:
            move.frequency = _FREQUENCIES[move.kind] if allowed else 0.0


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
