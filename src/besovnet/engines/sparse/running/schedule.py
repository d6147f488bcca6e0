"""What a chain does in each sweep of a stage."""

from __future__ import annotations

from itertools import groupby

import numpy as np

from besovnet.engines.sparse.running.catching_up import catch_up
from besovnet.engines.sparse.running.chain import Chain, ChainState, generator
from besovnet.engines.sparse.running.descent import descend
from besovnet.engines.sparse.running.effort import Effort, Kind, Stage, stride
from besovnet.engines.sparse.running.model import Model
from besovnet.engines.sparse.running.warm_up import warm_sweep
from besovnet.engines.sparse.wide.basis import Basis
from besovnet.model.observations import StandardRows
from besovnet.posterior.draws import Draws

_ALONE = Stage(Kind.SETTLE, 0, search=4, warm_up=8)


def run_sweeps(
    state: ChainState,
    model: Model,
    data: StandardRows,
    basis: Basis | None,
    effort: Effort,
    stage: Stage,
    sweeps: range,
) -> tuple[ChainState, list[Draws]]:
    """Advance a chain. The outcome does not depend on how the sweeps are divided among calls."""
    descends = model.descends and _admits_descent(model)
    if descends and stage.kind == Kind.GROW and sweeps.start == 0:
        state = _descended(state, model, data[:: stride(len(data), stage, 0, grows=False)])
    drawn, effort = [], effort.during(stage, len(data))
    if model.is_wide_alone:  # It has no search to make but the short one at its first sweep.
        stage = stage._replace(search=0)

    def setting(sweep: int) -> tuple[int, bool]:
        """The search is for a network that stands alone, so a wide part beside it waits."""
        is_waiting = model.has_units and sweep < stage.search
        return stride(len(data), stage, sweep, model.has_units and not descends), is_waiting

    for (step, is_waiting), part in groupby(sweeps, setting):
        chain = Chain(state, model, data[::step], effort, None if is_waiting else basis)
        for sweep in part:
            if sweep >= stage.warm_up:
                chain.sweep()
            elif model.is_wide_alone and sweep == 0:
                for early in range(_ALONE.warm_up):
                    warm_sweep(chain, _ALONE, early)
                catch_up(chain)
            else:
                if sweep == stage.search:
                    catch_up(chain)
                warm_sweep(chain, stage, sweep)
                chain.blocks[:] = 0
            if (since := sweep + 1 - stage.warm_up) > 0 and since % stage.thinning == 0:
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
    for output, rough in enumerate(model.likelihood.guesses(data)):
        networks[output] = descend(networks[output], data.inputs, rough, rng)
    return state._replace(networks=tuple(networks), random_state=rng.bit_generator.state)
