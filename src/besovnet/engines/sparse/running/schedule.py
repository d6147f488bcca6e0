"""What a chain does in each sweep: warm-up with rows held out, warm-up on all rows, kept draws."""

from __future__ import annotations

from itertools import groupby

import numpy as np

from besovnet.engines.sparse.running.chain import Chain, ChainState, generator
from besovnet.engines.sparse.running.descent import descend
from besovnet.engines.sparse.running.effort import Effort, starts_by_descent, stride
from besovnet.engines.sparse.running.model import Model
from besovnet.engines.sparse.running.warm_up import warm_sweep
from besovnet.model.observations import StandardRows
from besovnet.posterior.draws import Draws

_RECORDED = 0.82  # the share of the pilots' stage from which their draws are recorded
_MOST_RECORDS = 6
_LINEAR_PACE = 4  # a model without units has no search to make, and warms up on one sweep in these


def _recorded_sweeps(effort: Effort) -> set[int]:
    last = effort.piloting - 1
    return set(np.linspace(_RECORDED * last, last, _MOST_RECORDS).round().astype(int).tolist())


def run_sweeps(
    state: ChainState, model: Model, data: StandardRows, effort: Effort, sweeps: range
) -> tuple[ChainState, list[Draws]]:
    """Advance a chain. The outcome does not depend on how the sweeps are divided among calls."""
    descends = (
        model.has_units
        and _admits_descent(model)
        and starts_by_descent(len(data), len(model.reads))
    )
    if descends and sweeps.start == 0:
        state = _descended(state, model, data[:: stride(len(data), 0, grows=False)])
    drawn, recorded = [], _recorded_sweeps(effort)
    for step, stage in groupby(
        sweeps, lambda sweep: stride(len(data), sweep / effort.piloting, grows=not descends)
    ):
        chain = Chain(state, model, data[::step], effort)
        for sweep in stage:
            if sweep >= effort.warm_up:
                chain.sweep()
            elif model.has_units or sweep in recorded or sweep % _LINEAR_PACE == 0:
                warm_sweep(chain, sweep)
                chain.blocks[:] = 0
            since = sweep + 1 - effort.warm_up
            if sweep in recorded or (since > 0 and since % effort.thinning == 0):
                drawn.append(chain.draw())
        state = chain.state()
    return state, drawn


def _admits_descent(model: Model) -> bool:
    """Whether the prior admits whatever network Adam finds."""
    layers, slabs = model.networks[0].priors.layers[1:], model.networks[0].priors.slabs
    adapts = np.all(layers["end_rate"] > layers["first_rate"]) and np.all(layers["bias_rate"] > 0)
    return bool(adapts and not slabs["negative"].any() and slabs["bound"].min() >= 100)


def _descended(state: ChainState, model: Model, data: StandardRows) -> ChainState:
    rng, data, networks = generator(state), model.view(data), list(state.networks)
    for output, rough in enumerate(model.likelihood.rough(data)):
        networks[output] = descend(networks[output], data.inputs, rough, rng)
    return state._replace(networks=tuple(networks), random_state=rng.bit_generator.state)
