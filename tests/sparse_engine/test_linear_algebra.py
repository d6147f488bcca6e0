"""The factor that moves update agrees with one computed afresh."""

import numpy as np
import pytest

from besovnet.engines import sparse
from besovnet.engines.base import Task
from besovnet.engines.sparse.running.chain import Chain, ChainState
from besovnet.engines.sparse.running.effort import Effort
from besovnet.engines.sparse.running.model import Model
from besovnet.engines.sparse.running.schedule import run_networks
from besovnet.likelihoods.conditionals import Working
from besovnet.likelihoods.gaussian import GaussianSettings
from besovnet.model.observations import StandardRows
from besovnet.model.specification import Architecture
from besovnet.studies.functions import FUNCTIONS


@pytest.mark.slow
@pytest.mark.parametrize(("width", "block_width"), [(1024, 1024), (40, 20)])
def test_no_drift_after_a_long_block_on_bumps(width, block_width):
    rng = np.random.default_rng(0)
    x = np.sort(rng.random((512, 1)), axis=0)
    f = FUNCTIONS["bumps"].formula(x)
    X, y = 2 * x - 1, rng.normal((f - f.mean()) / f.std(), 0.2)
    specification = sparse.specify(
        *X.shape, architecture=Architecture(2, width), likelihood=GaussianSettings()
    )
    data, effort = StandardRows(X, y), Effort.of(*X.shape, False, 1, 50)
    model = Model.of(Task(data, specification, 0), specification.stack[0])
    state = ChainState.first(0, model, data, np.random.SeedSequence(0))
    for stage in (effort.round(0), effort.final(effort.first)):
        state, _ = run_networks(None, state, model, data, effort, stage, range(stage.warm_up))
    chain = Chain(state, model, data, effort)
    chain.sweep()
    scale = chain.parameters["noise_scale"]
    assert scale < 0.3  # the spikes are fitted, so the columns are steep

    sampler, working = chain.samplers[0], Working(y, np.full(len(y), scale**-2))
    accepted = sampler.moves["accepted"].sum()
    assert sampler.update_block(working, block_width, 1, 100_000, chain.rng)  # 250 times the usual
    assert sampler.moves["accepted"].sum() - accepted > 10_000

    size, units = sampler.factors[0].size[0], sampler.graph.units
    members, upper = (
        sampler.factors[0].members[:size],
        np.triu(sampler.factors[0].upper[:size, :size]),
    )
    np.testing.assert_allclose(sampler.fitted, chain.draw().networks(X)[0], atol=1e-9)
    sampler.refresh()
    columns = sampler.rows.columns[units["column"][members], : len(y)].T
    target = y - sampler.fitted + columns @ units["outgoing"][members]
    stacked = np.vstack([columns / scale, np.diag(units["variance"][members] ** -0.5)])
    orthogonal, fresh = np.linalg.qr(stacked)
    signs = np.sign(np.diag(fresh) * np.diag(upper))

    np.testing.assert_allclose(sampler.factors[0].target[: len(y)], target, atol=1e-8)
    np.testing.assert_allclose(np.diag(upper), signs * np.diag(fresh), rtol=1e-5)
    projection = signs * (orthogonal[: len(y)].T @ target) / scale
    np.testing.assert_allclose(sampler.factors[0].projection[:size], projection, atol=1e-4)
