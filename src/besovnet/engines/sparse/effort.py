"""How much work a fit gets. Every threshold on the size of the table is here, with its reason."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

_MANY_MODES = 3  # inputs, from which a small table needs more chains rather than longer ones
_LARGE_TABLE = 2500  # rows, from which chains agree and single moves grow a network slowly
_FEWER_PROPOSALS = 1024  # rows, past which time grows more slowly than they do
_FEWER_DRAWS = 10_000  # rows, past which draws fall too, so that a fit still takes minutes
_WIDE_TABLE = 5  # inputs, from which a large table starts from Adam's fit
_FIRST_ROWS = 2048  # about how many rows a warm-up begins with
_FEWEST_ROWS = 5  # to hold any out
_MOST_HELD_OUT = 2000  # rows a pilot: more would not make the figures any surer


@dataclass(frozen=True)
class Effort:
    chains: int
    draws: int  # kept from each chain
    pilots: int  # for each member of the stack: the chains that warm up with rows held out
    warm_up: int  # sweeps
    thinning: int  # sweeps for each kept draw
    blocks: int  # in a sweep
    proposals: int  # in a block

    @classmethod
    def of(
        cls, rows: int, inputs: int, members: int, chains: int | None, draws: int | None
    ) -> Effort:
        """`chains` and `draws` are the user's, or None."""
        if inputs >= _MANY_MODES and rows < _LARGE_TABLE:
            usual_chains, usual_draws = 8, 60
        else:
            usual_chains = 4
            usual_draws = round(np.clip(100 * math.sqrt(_FEWER_DRAWS / rows), 40, 100))
        chains, draws = chains or usual_chains, draws or usual_draws
        proposals = (260 if inputs == 1 else 400) * min(1.0, (_FEWER_PROPOSALS / rows) ** 0.4)
        pilots = max(math.ceil(chains / members), 2 if rows >= _LARGE_TABLE else 4)
        return cls(chains, draws, pilots, max(10, 2 * min(draws, 1000)), 2, 2, round(proposals))

    @property
    def sweeps(self) -> int:
        return self.warm_up + self.thinning * self.draws

    def of_network(self, network: int, outputs: int) -> tuple[int, int]:
        """Blocks, and proposals in each. The noise's network, after the outputs', is small."""
        if network >= outputs:
            return 1, self.proposals // 2
        return (self.blocks if outputs == 1 else 1), self.proposals

    def held_out_share(self, rows: int) -> float:
        """Of the rows, for each pilot. Neighbouring pilots overlap, and together leave out all."""
        if rows < _FEWEST_ROWS:
            return 0.0
        most = 0.3 if rows < _LARGE_TABLE else 0.15
        return min(max(1.25 / self.pilots, 0.15), most, _MOST_HELD_OUT / rows)


def width(rows: int) -> int:
    """W grows with the table, until the memory for each live unit's column holds it back."""
    return max(256, min(rows // 8, 1024, 40_000_000 // rows))


def starts_by_descent(rows: int, inputs: int) -> bool:
    return rows >= _LARGE_TABLE and inputs >= _WIDE_TABLE


def stride(rows: int, warmed: float) -> int:
    """A network that grows from nothing first sees a thinned table, where moves are cheap."""
    if warmed >= 0.5:
        return 1
    return 2 ** max(0, math.floor((1 - 2 * warmed) * math.log2(2 * rows / _FIRST_ROWS)))
