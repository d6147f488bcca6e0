"""The moves: each one's reverse, how often it is proposed, in which layers, and its steps."""

from enum import IntEnum, auto
from itertools import product
from typing import NamedTuple

import numpy as np

from besovnet.engines.sparse.state.arrays import MOVE, Priors


class Move(IntEnum):
    BIRTH = auto()
    DEATH = auto()
    ADD_EDGE = auto()
    DROP_EDGE = auto()
    SWAP_INPUT = auto()
    TOGGLE_BIAS = auto()
    TOGGLE_INTERCEPT = auto()
    NUDGE = auto()
    TILT = auto()
    STEEPEN = auto()
    SCOUT = auto()
    TRIM = auto()
    WIRED_BIRTH = auto()
    WIRED_DEATH = auto()
    WIRED_SCOUT = auto()


# The moves that add a last-layer unit, and those that remove one, as integers for compiled code.
BIRTHS = tuple(map(int, (Move.BIRTH, Move.SCOUT, Move.WIRED_BIRTH, Move.WIRED_SCOUT)))
DEATHS = tuple(map(int, (Move.DEATH, Move.WIRED_DEATH)))
# Finer distinctions between the moves' frequencies gain nothing that can be measured.
_RARE, _USUAL = 1, 4


def has_rare_kinks(priors: Priors) -> bool:
    """Whether there are two hidden layers, and a first-layer unit may lack the bias for a kink."""
    layers = priors.layers
    return bool(len(layers) == 4 and layers["bias_rate"][1] < 1 and layers["rate"][2] < 1)


def _layers_by_kind(priors: Priors) -> dict[str, list[int]]:
    """The layers that a `Rule` can name. A move whose list is empty is never made."""
    table = priors.layers
    *hidden, output = range(1, len(table))
    return {
        "hidden": hidden,
        "deep": hidden[1:],
        "last": hidden[-1:],
        "last if deep": hidden[1:][-1:],
        "last if kinks are rare": hidden[-1:] if has_rare_kinks(priors) else [],
        "first if several inputs": [1] if len(priors.input_rates) > 1 else [],
        "any fan-in": [layer for layer in hidden if not table["concentration"][layer]],
        "optional bias": [layer for layer in hidden if table["bias_rate"][layer] < 1],
        "optional intercept": [output] if table["bias_rate"][output] < 1 else [],
    }


class Rule(NamedTuple):
    """How a move is proposed.

    A move and its reverse must have the same frequency and layers, since their ratios assume it.
    """

    reverse: Move | None  # None for a move that is not exact, and so serves in warm-up only
    frequency: float
    layers: str  # a key of `_layers_by_kind`
    stepped: bool = False  # whether it has a step size, which warm-up adapts

    @property
    def is_exact(self) -> bool:
        return self.reverse is not None


RULES = {
    Move.BIRTH: Rule(Move.DEATH, _USUAL, "last"),
    Move.DEATH: Rule(Move.BIRTH, _USUAL, "last"),
    Move.ADD_EDGE: Rule(Move.DROP_EDGE, _USUAL, "any fan-in"),
    Move.DROP_EDGE: Rule(Move.ADD_EDGE, _USUAL, "any fan-in"),
    Move.SWAP_INPUT: Rule(Move.SWAP_INPUT, _RARE, "first if several inputs"),
    Move.TOGGLE_BIAS: Rule(Move.TOGGLE_BIAS, _RARE, "optional bias"),
    Move.TOGGLE_INTERCEPT: Rule(Move.TOGGLE_INTERCEPT, _RARE, "optional intercept"),
    Move.NUDGE: Rule(Move.NUDGE, _USUAL, "hidden", stepped=True),
    Move.TILT: Rule(Move.TILT, _USUAL, "hidden", stepped=True),
    Move.STEEPEN: Rule(Move.STEEPEN, _USUAL, "deep", stepped=True),
    Move.SCOUT: Rule(None, _USUAL, "last"),
    Move.TRIM: Rule(None, _USUAL, "last if deep"),
    Move.WIRED_BIRTH: Rule(Move.WIRED_DEATH, 2 * _USUAL, "last if kinks are rare"),
    Move.WIRED_DEATH: Rule(Move.WIRED_BIRTH, 2 * _USUAL, "last if kinks are rare"),
    Move.WIRED_SCOUT: Rule(None, 2 * _USUAL, "last if kinks are rare"),
}
_SCOUTING_PENALTY = 2.0  # It is taken from the log ratio of a move that has no reverse.
_STEPS = 2.0 / 3.0 ** np.arange(8)


def new_table(priors: Priors) -> np.ndarray:
    """A MOVE record for each move, each layer in which it can be made, and each step size.

    The scouts are switched off.
    """
    rows, layers_of = [], _layers_by_kind(priors)
    for move, rule in RULES.items():
        steps, layers = _STEPS if rule.stepped else [0.0], layers_of[rule.layers]
        for layer, step in product(layers, steps):
            frequency = rule.is_exact * rule.frequency / len(layers) / len(steps)
            rows.append((move, layer, step, frequency, 0, 0, 0))
    return np.array(rows, MOVE)


def set_search(table: np.ndarray, scouts: bool, penalty: float) -> None:
    """Switch the scouts on or off, and take a `penalty` from the log prior of each last-layer unit.

    The moves are exact only with neither.
    """
    for move in table:
        rule = RULES[kind := Move(move["kind"])]
        move["log_factor"] = penalty * ((kind in DEATHS) - (kind in BIRTHS))
        if not rule.is_exact:
            move["frequency"] = scouts * rule.frequency
            move["log_factor"] -= scouts * _SCOUTING_PENALTY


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
