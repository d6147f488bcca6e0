"""How much work a fit gets. Every rule on the size of the table is here, with its reason."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from besovnet.engines.base import FEWEST_CASES

_MANY_MODES = 3  # inputs, from which a table needs more chains rather than longer ones
_LARGE_TABLE = 2500  # rows, from which chains agree, and single moves grow a network slowly
_FEWER_PROPOSALS = 1024  # rows, past which time grows more slowly than they do
_HUGE_TABLE = 50_000  # rows, from which a sweep takes a good part of a second
_MOST_PILOTED = 100_000  # rows: more would not change which member predicts best
_WIDE_TABLE = 5  # inputs, from which a large table starts from Adam's fit
_FIRST_ROWS = 2048  # about how many rows a warm-up begins with
_SMALL_TABLE = 700  # rows that a pilot sees
_TINY_TABLE = 40  # rows, below which pilots are cheap, and can spare few
_FEW_CELLS = 200  # rows times inputs, below which the prior favours few units
_MOST_HELD_OUT = 2000  # rows a pilot: more would not make the figures any surer
_FIRST_LEG = 20  # sweeps
_FULL_LENGTH, _FULL_DRAWS = 80, 30  # the pilots' sweeps that go with so many draws a chain
_LONGEST_WARMED = 1000  # draws, past which the warm-up stops growing with them
_SEARCH = 0.65  # the share of a leg
_LIGHT = 0.55  # the share of the proposals that a light sweep makes
_MOST_IN_PIECES, _SLOWEST_PACE = 1000, 1000  # proposals and percent, for about 30 CPU seconds
_RECORDS = 5  # draws of a pilot, at the end of each stage
_CHAIN_CELLS = 96_000_000  # rows times width, for which a chain needs about 0.9 GB
DIRECTIONS = 4
# Fewer inputs leave a unit little to search. Past the most, draws would fill hundreds of megabytes.
_DIRECTION_INPUTS, _DIRECTION_ROWS = (4, 1200), 100
_ALL_LANDMARKS, _KERNEL_CELLS, _FEWEST_LANDMARKS = 2000, 5_000_000, 200


class Kind(IntEnum):
    GROW = 0  # the pilots' first search, from nothing
    SETTLE = 1  # the rest of their first leg, with wide parts that read what their networks do
    RACE = 2  # a further leg of the networks that are still in the running
    FINAL = 3  # the chains that go on, with all rows


class Stage(NamedTuple):
    """A search, then the exact kernel while its tuning adapts, and then draws."""

    kind: int
    piloted: int  # the sweeps that a network in the running has had by its end
    search: int  # sweeps
    warm_up: int  # sweeps, the search included
    thinning: int = 1  # sweeps for each draw
    draws: int = _RECORDS

    @property
    def sweeps(self) -> int:
        return self.warm_up + self.thinning * self.draws


@dataclass(frozen=True)
class Effort:
    chains: int
    draws: int  # kept from each chain; 0 where the race decides
    pilots: int  # for each member of the stack: the chains that warm up with rows held out
    first: int  # sweeps in the first leg. Each later one doubles the total,
    longest: int  # ... up to this.
    pace: int  # the final chains' length, in percent of their pilots'
    blocks: int  # in a sweep
    proposals: int  # in a block

    @classmethod
    def of(
        cls,
        rows: int,
        inputs: int,
        races: bool,
        chains: int | None,
        draws: int | None,
        in_pieces: bool = False,
    ) -> Effort:
        """`chains` and `draws` are the user's, or None. A stated model has no race to end it.

        A network `in_pieces` pays nothing for rows, and the more there are, the rarer its prior
        makes a change of kinks. So its chains lengthen with the table.
        """
        is_large, is_simple = rows >= _LARGE_TABLE, not has_many_modes(inputs)
        usual = 6 if is_large or is_simple else 12
        pilots = 3 if is_large or is_simple else 4
        pilots = min(8 if rows < _TINY_TABLE else pilots, 2 + (chains or usual) // 2)
        # So that a fit still takes seconds, or on a huge table minutes.
        longest = _FIRST_LEG * (8 if rows < _FEWER_PROPOSALS else 4 if rows < _HUGE_TABLE else 2)
        first = _FIRST_LEG if races else min(longest, _FULL_LENGTH)
        if draws:
            longest = max(5, round(_FULL_LENGTH * min(draws, _LONGEST_WARMED) / _FULL_DRAWS))
            first = max(5, -(-longest // 4)) if races else longest
        proposals = (260 if inputs == 1 else 400) * min(1.0, (_FEWER_PROPOSALS / rows) ** 0.4)
        pace = 200 if is_simple and not is_large else 100
        if in_pieces:
            proposals = float(np.clip(rows, 260, _MOST_IN_PIECES))
            pace = max(
                pace, min(rows // 2, _SLOWEST_PACE) * _FULL_LENGTH // max(first, _FULL_LENGTH)
            )
        lengths = first, longest if races else first, pace
        return cls(chains or usual, draws or 0, pilots, *lengths, 2, round(proposals))

    def growth(self) -> Stage:
        """Its one draw shows which inputs matter."""
        search = max(3, round(_SEARCH * self.first))
        return Stage(Kind.GROW, self.first, search, search, 1, 1)

    def leg(self, piloted: int) -> Stage:
        """The rest of the first leg, or after so many sweeps, the next."""
        length = piloted or self.first
        search, thinning = round(_SEARCH * length), max(1, length // 25)
        warm_up = max(search + 2, length - _RECORDS * thinning)
        if not piloted:
            return Stage(Kind.SETTLE, length, 0, warm_up - search, thinning)
        return Stage(Kind.RACE, 2 * piloted, search, warm_up, thinning)

    def final(self, piloted: int) -> Stage:
        length = piloted * self.pace / 100
        warm_up = max(6, round(0.35 * length))
        draws = self.draws or int(np.clip(0.7 * length, 180 / self.chains, 360 / self.chains))
        draws = draws if self.draws else max(draws, 15)
        thinning = max(1, round(0.7 * length / min(draws, _LONGEST_WARMED)))
        return Stage(
            Kind.FINAL, piloted, max(0, round(0.6 * warm_up) - 3), warm_up, thinning, draws
        )

    def during(self, stage: Stage, rows: int) -> Effort:
        """A noisy table needs only light sweeps. A small one counts as noisy at first."""
        is_light = stage.piloted == self.first < self.longest
        is_light &= stage.kind == Kind.FINAL or rows < _SMALL_TABLE
        return replace(self, proposals=round(_LIGHT * self.proposals)) if is_light else self

    def of_network(self, network: int, outputs: int) -> tuple[int, int]:
        """Blocks, and proposals in each. The noise's network, after the outputs', is small."""
        if network >= outputs:
            return 1, self.proposals // 3
        return (self.blocks if outputs == 1 else 1), self.proposals

    def held_out_share(self, rows: int, cases: float) -> float:
        """Of so many sampling units, which hold so many independent cases, for each pilot."""
        if cases < FEWEST_CASES:
            return 0.0
        most = 0.3 if rows < 800 else 0.25 if rows < _LARGE_TABLE else 0.15
        return min(max(1.25 / self.pilots, 0.15), most, _MOST_HELD_OUT / rows)


def width(rows: int) -> int:
    """W grows with the table, until the memory for each live unit's column holds it back."""
    return min(max(256, min(rows // 8, 1024, 40_000_000 // rows)), max(_CHAIN_CELLS // rows, 64))


def most_at_once(rows: int) -> int:
    """Chains, so that a large table's fit needs about the same memory on any number of cores."""
    return max(2, 4 * _CHAIN_CELLS // (rows * width(rows)))


def landmarks(rows: int) -> int:
    """Of a wide part, whose cost goes with rows times landmarks. 0 where it would be too coarse."""
    most = _ALL_LANDMARKS if rows <= _ALL_LANDMARKS else min(_KERNEL_CELLS // rows, 1500)
    return most * (most >= _FEWEST_LANDMARKS)


def directions(rows: int, inputs: int) -> int:
    fewest, most = _DIRECTION_INPUTS
    return DIRECTIONS * (fewest <= inputs <= most and rows >= _DIRECTION_ROWS)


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


def stride(rows: int, stage: Stage, sweep: int, grows: bool) -> int:
    """One in how many rows a chain sees.

    A network that `grows` from nothing first sees a thinned table, where moves are cheap.
    """
    if stage.kind == Kind.FINAL:
        return 1
    early = max(0.0, 1 - sweep / max(stage.search, 1)) * (grows and stage.kind == Kind.GROW)
    halvings = max(0, math.floor(early * math.log2(2 * rows / _FIRST_ROWS)))
    return max(2**halvings, math.ceil(rows / _MOST_PILOTED))
