"""How long a chain works, and what it does in each sweep: warm-up first, then kept draws."""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from besovnet.engines.sparse.chain import Chain, ChainState, Draw, generator
from besovnet.engines.sparse.descent import descend
from besovnet.engines.sparse.move_table import adapt_steps, penalise_growth, stop_scouting
from besovnet.model.specification import Noise

_BLOCK_MEMBERS = 40  # a move's linear algebra grows with the square of this
_LARGE_TABLE = 2500  # rows
_FIRST_ROWS = 2048  # about how many rows a warm-up begins with

# Shares of the warm-up. Its last part is the exact kernel, with only the step sizes adapting.
_THRIFTY = 0.45  # new units pay a fading penalty, so that a few take on the large features
_SEARCHING = 0.7  # births are aimed, and the likelihood is sharpened
_POOLED = 0.85  # varying noise counts as constant, or it would explain away what f has yet to fit
_THRIFT = 8.0
_SHARPEN = 3.0
_ROWS_A_UNIT = 4  # sharpening has faded by then, or σ and the residuals would chase each other to 0


def default_effort(rows: int, inputs: int) -> tuple[int, int]:
    """Chains, and draws from each. A small table of several inputs has many modes to visit.

    A very large one gets fewer draws, so that its fit still takes minutes.
    """
    if inputs >= 3 and rows < _LARGE_TABLE:
        return 8, 60
    return 4, round(np.clip(100 * math.sqrt(10_000 / rows), 40, 100))


@dataclass(frozen=True)
class Schedule:
    warm_up: int  # sweeps
    thinning: int  # sweeps for each kept draw
    blocks: int  # in a sweep
    proposals: int  # in a block

    @classmethod
    def of(cls, rows: int, inputs: int, draws: int) -> Schedule:
        """Past 1,024 rows there are fewer proposals, so that time grows more slowly than rows."""
        proposals = (260 if inputs == 1 else 400) * min(1.0, (1024 / rows) ** 0.4)
        return cls(max(10, 2 * min(draws, 1000)), 2, 2, round(proposals))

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
    """Whether the table is large and wide, and the prior admits whatever network Adam finds."""
    layers, slabs = state.network.priors.layers[1:], state.network.priors.slabs
    adapts = np.all(layers["end_rate"] > layers["first_rate"]) and np.all(layers["bias_rate"] > 0)
    return bool(
        len(X) >= _LARGE_TABLE and X.shape[1] >= 5 and adapts and slabs["bound"].min() >= 100
    )


def _stride(rows: int, warmed: float, descends: bool) -> int:
    """A network that grows from nothing first sees a thinned table, where moves are cheap."""
    if descends or warmed >= 0.5:
        return 1
    return 2 ** max(0, math.floor((1 - 2 * warmed) * math.log2(2 * rows / _FIRST_ROWS)))


def _warm_up(chain: Chain, schedule: Schedule, sweep: int) -> None:
    warmed = sweep / schedule.warm_up
    units = chain.mean.active_outputs()
    share = min(1.0, _BLOCK_MEMBERS / max(1, units))
    chain.labels = math.ceil(share * chain.mean.width)
    for sampler in filter(None, (chain.mean, chain.log_sd)):
        if warmed >= _SEARCHING:
            stop_scouting(sampler.moves)
        if sweep % 10 == 9:
            adapt_steps(sampler.moves)
    penalise_growth(chain.mean.moves, _THRIFT * max(0.0, 1 - warmed / _THRIFTY))
    room = max(0.0, 1 - _ROWS_A_UNIT * units / len(chain.mean.y))
    sharpen = _SHARPEN**room if warmed < _SEARCHING else 1.0
    if warmed < _SEARCHING and chain.noise.sd is not None:
        # A learned σ starts large and falls as the fit improves. A known one needs that help.
        misfit = np.mean((chain.mean.y - chain.mean.fitted) ** 2)
        sharpen *= chain.noise.sd**2 / max(misfit, chain.noise.sd**2)
    pool = chain.log_sd is not None and warmed < _POOLED
    chain.sweep(schedule.blocks, schedule.proposals, sharpen, pool)
