"""The factor that moves update agrees with one computed afresh."""

import numpy as np
import pytest

from besovnet.engines import sparse
from besovnet.engines.base import Task
from besovnet.engines.sparse.chain import Chain
from besovnet.engines.sparse.run import first_state
from besovnet.engines.sparse.schedule import Schedule, run_sweeps
from besovnet.model.specification import Architecture, Noise
from besovnet.studies.functions import FUNCTIONS


@pytest.mark.parametrize(("width", "labels"), [(1024, 1024), (40, 20)])
def test_no_drift_after_a_long_block_on_bumps(width, labels):
    rng = np.random.default_rng(0)
    x = np.sort(rng.random((512, 1)), axis=0)
    f = FUNCTIONS["bumps"].formula(x)
    X, y = 2 * x - 1, rng.normal((f - f.mean()) / f.std(), 0.2)
    model = sparse.specify(*X.shape, architecture=Architecture(2, width), noise=Noise())
    state = first_state(Task(X, y, model, 0), np.random.SeedSequence(0))
    state, _ = run_sweeps(state, X, y, model.noise, Schedule(100, 1, 2, 400), range(100))
    chain = Chain(state, X, y, model.noise)
    chain.sweep(1, 10)
    assert chain.scale < 0.3  # the spikes are fitted, so the columns are steep

    sampler = chain.mean
    accepted = sampler.moves["accepted"].sum()
    sampler.update_block(labels, 100_000, chain.rng)  # 250 times the usual length
    assert sampler.moves["accepted"].sum() - accepted > 10_000

    size, units = sampler.factor.size[0], sampler.graph.units
    members, upper = sampler.factor.members[:size], np.triu(sampler.factor.upper[:size, :size])
    np.testing.assert_allclose(sampler.fitted, sampler.network()(X)[0], atol=1e-9)
    sampler.refresh()
    columns = sampler.rows.columns[units["column"][members], : len(y)].T
    target = y - sampler.fitted + columns @ units["outgoing"][members]
    stacked = np.vstack([columns / chain.scale, np.diag(units["variance"][members] ** -0.5)])
    orthogonal, fresh = np.linalg.qr(stacked)
    signs = np.sign(np.diag(fresh) * np.diag(upper))

    np.testing.assert_allclose(sampler.factor.target[: len(y)], target, atol=1e-8)
    np.testing.assert_allclose(np.diag(upper), signs * np.diag(fresh), rtol=1e-5)
    projection = signs * (orthogonal[: len(y)].T @ target) / chain.scale
    np.testing.assert_allclose(sampler.factor.projection[:size], projection, atol=1e-4)
