"""How much work a fit gets, and how that is cut into stages."""

import math
from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np

from besovnet.engines.sparse.tuning import Tuning
from besovnet.likelihoods.base import Likelihood


class Kind(IntEnum):
    FIRST = 0  # the first round, in which networks grow from nothing
    LATER = 1  # a further round
    FINAL = 2  # the kept chains, with all rows


class Stage(NamedTuple):
    """A search, then exact sweeps in which the tuning adapts, and then draws."""

    kind: int
    validated: int  # the sweeps that a cross-validation chain has had by the end of its last round
    search: int  # sweeps
    warm_up: int  # sweeps, the search included
    thinning: int  # sweeps for each draw
    draws: int

    @property
    def sweeps(self) -> int:
        return self.warm_up + self.thinning * self.draws

    def keeps(self, sweep: int) -> bool:
        return sweep >= self.warm_up and (sweep + 1 - self.warm_up) % self.thinning == 0


class Effort(NamedTuple):
    chains: int
    draws: int  # kept from each chain, or 0 to follow from the chains' length
    folds: int
    first: int  # the sweeps of the first round
    longest: int  # the most sweeps of all rounds together
    pace: float  # the kept chains' length, over that of all rounds together
    blocks: int  # in a sweep
    proposals: int  # in a block

    @classmethod
    def of(
        cls,
        rows: int,
        inputs: int,
        halves: bool,
        chains: int | None,
        draws: int | None,
        in_pieces: bool = False,
        is_exact: bool = False,
    ) -> Self:
        """`chains` and `draws` are the user's, or None. Unless it `halves`, a fit has one round.

        A network `in_pieces` pays nothing for rows, and the more there are, the rarer its prior
        makes a change of kinks. So its chains lengthen with the table.
        """
        is_large, is_simple = rows >= Tuning.large_table, inputs < Tuning.many_modes
        chains = chains or Tuning.chains // (1 + (is_large or is_simple))
        # A tiny table can spare few rows at a time. But exact runs each say more, and a search for
        # an optimum fits them again after every run.
        folds = min(Tuning.folds[rows < Tuning.tiny_table and not is_exact], 2 + chains // 2)
        # A sweep of a larger table takes longer, so it gets fewer rounds.
        fewer = (rows >= Tuning.full_sweep_rows) + (2 * rows >= Tuning.validated_rows)
        first = Tuning.first_round * (1 + (is_simple and not is_large))
        longest = Tuning.first_round * 2 ** (Tuning.most_rounds - 1 - fewer)
        if not halves:
            first = longest = Tuning.stated_sweeps // max(fewer, 1)
        if draws:
            usual = 2 * Tuning.draws // Tuning.chains
            longest = Tuning.stated_sweeps * min(draws, Tuning.piece_sweeps) // usual
            first = max(longest // 4 if halves else longest, 2 * Tuning.records)
        sampled = min(rows, Tuning.validated_rows)
        fraction = min(1.0, Tuning.full_sweep_rows / sampled) ** Tuning.thrift_power
        # A small table supports few units, and so needs as few as half of the proposals.
        wanted = np.clip(rows * inputs, Tuning.proposals, 2 * Tuning.proposals) / 2
        proposals = round(fraction * wanted)
        pace = 1.0 + (is_simple and not is_large)
        if in_pieces:
            proposals = int(np.clip(rows, Tuning.proposals, Tuning.piece_sweeps))
            pace = max(pace, min(rows / 2, Tuning.piece_sweeps) / max(first, Tuning.stated_sweeps))
        longest = max(longest, 2 * first) if halves else first
        return cls(chains, draws or 0, folds, first, longest, pace, 2, proposals)

    def round(self, validated: int) -> Stage:
        """The round that follows so many sweeps, and doubles them."""
        length = validated or self.first
        search = round(Tuning.searching * length)
        thinning = max(1, length // Tuning.records**2 // 2)
        warm_up = max(search + 1, length - Tuning.records * thinning)
        kind = Kind.LATER if validated else Kind.FIRST
        return Stage(kind, validated + length, search, warm_up, thinning, Tuning.records)

    def final(self, validated: int) -> Stage:
        length, fewest = validated * self.pace, Tuning.draws // min(self.chains, Tuning.chains)
        warm_up = max(Tuning.least_warm_up, round(Tuning.final_warm_up * length))
        length *= 2 * Tuning.final_warm_up
        draws = self.draws or max(fewest, min(int(length), 2 * Tuning.draws // self.chains))
        thinning = max(1, round(length / min(draws, Tuning.piece_sweeps)))
        search = max(0, round(Tuning.searching * warm_up) - Tuning.least_warm_up // 2)
        return Stage(Kind.FINAL, validated, search, warm_up, thinning, draws)


def width(rows: int) -> int:
    """W grows with the table, until the memory for each live unit's column holds it back."""
    least, usual, most = Tuning.widths
    wanted = max(usual, min(rows // Tuning.rows_per_unit, most, Tuning.chain_cells // 2 // rows))
    return min(wanted, max(Tuning.chain_cells // rows, least))


def most_at_once(rows: int) -> int:
    """The most chains that run at once, so that more cores cannot exhaust the memory."""
    return max(2, 4 * Tuning.chain_cells // (rows * width(rows)))


def process_rows(likelihood: Likelihood) -> int:
    """The most rows for a Gaussian process, whose cost goes with their cube.

    Unless the noise is Gaussian, each output needs about four times as many factorisations.
    """
    cost = 1 if likelihood.normal_noise else 4 * likelihood.outputs
    return round(Tuning.process_rows / math.cbrt(cost))


def stride(rows: int, stage: Stage, sweep: int, grows: bool) -> int:
    """One in how many rows a chain sees.

    A network that `grows` from nothing first sees a thinned table, where moves are cheap.
    """
    if stage.kind == Kind.FINAL and sweep >= stage.search:
        return 1
    early = max(0.0, 1 - sweep / max(stage.search, 1)) * (grows and stage.kind == Kind.FIRST)
    halvings = max(0, math.floor(early * math.log2(rows / Tuning.full_sweep_rows)))
    return max(2**halvings, math.ceil(rows / Tuning.validated_rows))
