"""How much work a fit gets. Every threshold on the size of the table is here, with its reason."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from besovnet.engines.base import FEWEST_CASES

_MANY_MODES = 3  # inputs, from which a small table needs more chains rather than longer ones
_LARGE_TABLE = 2500  # rows, from which chains agree and single moves grow a network slowly
_FEWER_PROPOSALS = 1024  # rows, past which time grows more slowly than they do
_FEWER_DRAWS = 10_000  # rows, past which draws fall too, so that a fit still takes minutes
_HUGE_TABLE = 250_000  # rows, from which a sweep takes seconds, and every one is kept
_MOST_PILOTED = 100_000  # rows: more would not change which member predicts best
_WIDE_TABLE = 5  # inputs, from which a large table starts from Adam's fit
_FIRST_ROWS = 2048  # about how many rows a warm-up begins with
_FEW_ROWS = 800  # below which one more pilot is cheap, and the figures need every row
_FEW_CELLS = 200  # rows times inputs, below which the prior favours few units
_LONGEST_WARMED = 1000  # draws, past which the warm-up stops growing with them
_MOST_HELD_OUT = 2000  # rows a pilot: more would not make the figures any surer


class _Plan(NamedTuple):
    chains: int
    draws: int
    pilots: int
    piloting: int  # sweeps
    second: int  # sweeps of warm-up on all rows


_MANY_SHORT = _Plan(12, 30, 4, 80, 24)
_FEW_LONG = _Plan(6, 50, 3, 60, 70)  # a narrow feature may be among the rows that were left out


@dataclass(frozen=True)
class Effort:
    chains: int
    draws: int  # kept from each chain
    pilots: int  # for each member of the stack: the chains that warm up with rows held out
    piloting: int  # sweeps, until the stack is weighed and the chains take their rows back
    warm_up: int  # sweeps, those included
    thinning: int  # sweeps for each kept draw
    blocks: int  # in a sweep
    proposals: int  # in a block

    @classmethod
    def of(
        cls, rows: int, inputs: int, members: int, chains: int | None, draws: int | None
    ) -> Effort:
        """`chains` and `draws` are the user's, or None."""
        thinning = 2 if rows < _HUGE_TABLE else 1
        if rows >= _LARGE_TABLE:
            usual_draws = round(np.clip(100 * math.sqrt(_FEWER_DRAWS / rows), 40, 100))
            usual = _Plan(4, usual_draws, 3, usual_draws, round(0.4 * thinning * usual_draws))
        else:
            usual = _MANY_SHORT if has_many_modes(inputs) else _FEW_LONG
        chains, draws = chains or usual.chains, draws or usual.draws
        stretch = min(draws, _LONGEST_WARMED) / usual.draws
        piloting, second = (max(5, round(stretch * n)) for n in (usual.piloting, usual.second))
        pilots = min(usual.pilots + (rows < _FEW_ROWS), 2 + chains // 2)
        pilots = max(pilots, math.ceil(chains / members))
        proposals = (260 if inputs == 1 else 400) * min(1.0, (_FEWER_PROPOSALS / rows) ** 0.4)
        warm_up = piloting + second
        return cls(chains, draws, pilots, piloting, warm_up, thinning, 2, round(proposals))

    @property
    def sweeps(self) -> int:
        return self.warm_up + self.thinning * self.draws

    def of_network(self, network: int, outputs: int) -> tuple[int, int]:
        """Blocks, and proposals in each. The noise's network, after the outputs', is small."""
        if network >= outputs:
            return 1, self.proposals // 3
        return (self.blocks if outputs == 1 else 1), self.proposals

    def held_out_share(self, rows: int, cases: float) -> float:
        """Of so many sampling units, which hold so many independent cases, for each pilot."""
        if cases < FEWEST_CASES:
            return 0.0
        most = 0.3 if rows < _FEW_ROWS else 0.25 if rows < _LARGE_TABLE else 0.15
        return min(max(1.25 / self.pilots, 0.15), most, _MOST_HELD_OUT / rows)


def width(rows: int) -> int:
    """W grows with the table, until the memory for each live unit's column holds it back."""
    return max(256, min(rows // 8, 1024, 40_000_000 // rows))


def has_many_modes(inputs: int) -> bool:
    return inputs >= _MANY_MODES


def unit_count_power(cells: int) -> float:
    """The prior weighs each doubling of the number of units by 2 to this power.

    At 1, every number is as likely. On a short series that would smear one jump over many small
    units, which its few rows cannot tell apart from the jump itself.
    """
    return float(np.clip(math.log2(cells / _FEW_CELLS), -1, 1))


def starts_by_descent(rows: int, inputs: int) -> bool:
    return rows >= _LARGE_TABLE and inputs >= _WIDE_TABLE


def stride(rows: int, piloted: float, grows: bool) -> int:
    """One in how many rows a chain sees, once this share of the pilots' sweeps is done.

    A network that `grows` from nothing first sees a thinned table, where moves are cheap.
    """
    if piloted >= 1:
        return 1
    early = max(0.0, 1 - piloted / 0.6) * grows
    halvings = max(0, math.floor(early * math.log2(2 * rows / _FIRST_ROWS)))
    return max(2**halvings, math.ceil(rows / _MOST_PILOTED))
