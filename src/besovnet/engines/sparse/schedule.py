"""How long a chain works, and what it does in each sweep: warm-up first, then kept draws."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from besovnet.engines.sparse.chain import Chain, ChainState, Draw
from besovnet.model.specification import Noise

CHAINS = 4
DRAWS = 100
_BLOCK_MEMBERS = 24
_PROPOSALS = 400
_BLOCKS = 2
_THIN = 2
_WARM = 2.0
_SHARPEN = 1.3
_FIRST_ROWS = 2048


@dataclass(frozen=True)
class Schedule:
    warm_up: int  # sweeps
    thinning: int  # sweeps for each kept draw
    blocks: int  # in a sweep
    proposals: int  # in a block

    @classmethod
    def of(cls, rows: int, draws: int) -> Schedule:
        return cls(max(10, round(_WARM * min(draws, 10 * DRAWS))), _THIN, _BLOCKS, _PROPOSALS)

    def sweeps(self, draws: int) -> int:
        return self.warm_up + self.thinning * draws


def run_sweeps(
    state: ChainState,
    X: np.ndarray,
    y: np.ndarray,
    noise: Noise,
    schedule: Schedule,
    sweeps: range,
) -> tuple[ChainState, list[Draw]]:
    """Advance a chain. The outcome does not depend on how the sweeps are divided among calls."""
    chain, kept = Chain(state, X, y, noise), []
    for sweep in sweeps:
        if sweep < schedule.warm_up:
            _warm_up(chain, schedule, sweep)
            continue
        chain.sweep(schedule.blocks, schedule.proposals)
        if (sweep + 1 - schedule.warm_up) % schedule.thinning == 0:
            kept.append(chain.draw())
    return chain.state(), kept


def _warm_up(chain: Chain, schedule: Schedule, sweep: int) -> None:
    searching = sweep < 0.75 * schedule.warm_up
    share = min(1.0, _BLOCK_MEMBERS / max(1, chain.mean.live_outputs()))
    chain.labels = math.ceil(share * chain.mean.width)
    chain.mean.choose_moves(scouting=searching)
    chain.sweep(schedule.blocks, schedule.proposals, _SHARPEN if searching else 1.0)
    chain.mean.choose_moves(scouting=False)
