"""How long a chain works, and what it does in each sweep: warm-up first, then kept draws."""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from besovnet.engines.sparse.chain import Chain, ChainState, Draw, generator
from besovnet.engines.sparse.descent import descend
from besovnet.engines.sparse.move_table import adapt_steps, stop_scouting
from besovnet.model.specification import Noise

CHAINS = 4
DRAWS = 100
_BLOCK_MEMBERS = 40
_PROPOSALS = 400
_BLOCKS = 2
_THIN = 2
_WARM = 2.0
_SHARPEN = 3.0
_FIRST_ROWS = 2048
_FULL_ROWS = 1024
_SHRINK = 0.4
_DESCENT_ROWS = 2500
_SEARCH = 0.75
_THRIFT = 8.0


@dataclass(frozen=True)
class Schedule:
    warm_up: int  # sweeps
    thinning: int  # sweeps for each kept draw
    blocks: int  # in a sweep
    proposals: int  # in a block

    @classmethod
    def of(cls, rows: int, draws: int) -> Schedule:
        proposals = round(_PROPOSALS * min(1.0, (_FULL_ROWS / rows) ** _SHRINK))
        return cls(max(10, round(_WARM * min(draws, 10 * DRAWS))), _THIN, _BLOCKS, proposals)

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
    descends = _starts_by_descent(state, X)
    if descends and sweeps.start == 0:
        rng = generator(state)
        network = descend(state.network, X, y, rng)
        state = state._replace(network=network, random_state=rng.bit_generator.state)
    kept = []
    for stride, stage in groupby(sweeps, lambda s: _stride(len(y), s / schedule.warm_up, descends)):
        chain = Chain(state, X[::stride], y[::stride], noise)
        for sweep in stage:
            if sweep < schedule.warm_up:
                _warm_up(chain, schedule, sweep)
                continue
            chain.sweep(schedule.blocks, schedule.proposals)
            if (sweep + 1 - schedule.warm_up) % schedule.thinning == 0:
                kept.append(chain.draw())
        state = chain.state()
    return state, kept


def _starts_by_descent(state: ChainState, X: np.ndarray) -> bool:
    """Whether the table is large, and the prior admits whatever network Adam finds."""
    layers, slabs = state.network.priors.layers[1:], state.network.priors.slabs
    adapts = np.all(layers["end_rate"] > layers["first_rate"]) and np.all(layers["bias_rate"] > 0)
    return bool(len(X) >= _DESCENT_ROWS and X.shape[1] >= 3 and adapts and slabs["bound"].min() >= 100)


def _stride(rows: int, warmed: float, descends: bool) -> int:
    """A network that grows from nothing first sees a thinned table, where moves are cheap."""
    if descends or warmed >= 0.5:
        return 1
    return 2 ** max(0, math.floor((1 - 2 * warmed) * math.log2(2 * rows / _FIRST_ROWS)))


def _warm_up(chain: Chain, schedule: Schedule, sweep: int) -> None:
    searching = sweep < _SEARCH * schedule.warm_up
    share = min(1.0, _BLOCK_MEMBERS / max(1, chain.mean.active_outputs()))
    chain.labels = math.ceil(share * chain.mean.width)
    for sampler in filter(None, (chain.mean, chain.log_sd)):
        if not searching:
            stop_scouting(sampler.moves)
        if sweep % 10 == 9:
            adapt_steps(sampler.moves)
    thrift = _THRIFT * max(0.0, 1 - sweep / (_SEARCH * schedule.warm_up))
    mv = chain.mean.moves
    mv["log_factor"][mv["kind"] == 0] = -thrift
    mv["log_factor"][mv["kind"] == 1] = thrift
    mv["log_factor"][mv["kind"] == 13] = -2 - thrift
    sharpen = _SHARPEN if searching else 1.0
    if searching and chain.noise.sd is not None:
        # A learned σ starts large and falls as the fit improves. A known one needs that help.
        misfit = np.mean((chain.mean.y - chain.mean.fitted) ** 2)
        sharpen *= chain.noise.sd**2 / max(misfit, chain.noise.sd**2)
    chain.sweep(schedule.blocks, schedule.proposals, sharpen)
