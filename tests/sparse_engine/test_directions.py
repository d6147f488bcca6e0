"""Learned directions: their update is exact, and a fit finds them only where they are."""

import re
from dataclasses import replace

import exactness as ex
import numpy as np
import pandas as pd
import pytest

import besovnet
from besovnet.diagnostics.remarks import directions
from besovnet.engines import sparse
from besovnet.engines.base import Task
from besovnet.engines.sparse import run as run_module
from besovnet.engines.sparse.running.chain import Chain
from besovnet.engines.sparse.updates import directions as sampler_module
from besovnet.engines.sparse.updates.directions import Features
from besovnet.likelihoods.counts import CountSettings
from besovnet.likelihoods.flexible import FlexibleSettings
from besovnet.model.observations import StandardRows

CASE = replace(ex.UNIFORM, directions=2, proposals=40)
COUNTS = replace(CASE, likelihood=CountSettings("poisson"))
RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, (900, 12))
WEIGHTS = np.array([1, -1, 1, 1, -1, 1, 0, 0, 0, 0, 0, 0]) / 6**0.5
F = 3 * np.abs(X @ WEIGHTS)
Y = RNG.normal(F, 0.15)
ROWS = 250


def gap(case, sweeps=3000):
    return ex.worst_gap(
        ex.with_fresh_data(case, ex.new_chain(case, 0), sweeps), ex.direct(case, 30_000)
    )


@pytest.mark.parametrize("case", [CASE, pytest.param(COUNTS, marks=pytest.mark.slow)])
def test_the_update_keeps_the_joint_distribution(case):
    found, feature = gap(case)
    assert found < ex.LIMIT, feature


@pytest.mark.slow
def test_a_wrong_energy_is_caught(monkeypatch):
    measure = sampler_module.DirectionSampler._measure

    def tempered(self, number, loadings, variances, working):
        working = working._replace(precision=working.precision / 4)
        return measure(self, number, loadings, variances, working)

    monkeypatch.setattr(sampler_module.DirectionSampler, "_measure", tempered)
    assert gap(CASE, 1500)[0] > ex.LIMIT


def test_many_inputs_are_reduced_to_components_of_like_size():
    wide = RNG.normal(size=(40, 3)) @ RNG.normal(size=(3, 30)) + RNG.normal(0, 0.1, (40, 30))
    features = Features.of(wide, np.arange(30), np.arange(30) > 0)
    assert features.matrix.shape == (30, 10)
    assert not features.matrix[0].any()
    assert np.trace(features.covariance) == pytest.approx(10)
    loadings, weights = RNG.normal(size=10), RNG.normal(size=40)
    np.testing.assert_allclose(features.along(wide, loadings), features(wide) @ loadings)
    np.testing.assert_allclose(features.weighted_sums(wide, weights), weights @ features(wide))


def start(y):
    specification = sparse.specify(ROWS, 12, likelihood=FlexibleSettings("auto", floor=0.001))
    data = StandardRows(X[:ROWS], (y[:ROWS] - y.mean()) / y.std())
    return sparse.start(Task(data, specification, 0, 2, 8, n_jobs=1))


def finished(run):
    while not run.finished:
        run.advance()
    return run


@pytest.mark.slow
def test_a_run_resumes_to_the_same_draws_and_they_are_the_chains_own_values(monkeypatch):
    whole = finished(start(Y))
    assert set(whole.draws().members) == {"directions"}
    state, halving = whole._position[1].runners[0].state, whole._halving
    chain = Chain(state, halving.members[state.member].model(state), halving.data, halving.effort)
    np.testing.assert_allclose(chain.draw().networks(halving.data.inputs)[0], chain.fitted[0])

    monkeypatch.setattr(run_module, "_BATCH_SECONDS", 0.0)
    run, fractions = start(Y), []
    while not run.finished:
        run.advance()
        fractions.append(run.progress.fraction)
        state, draws, run = run.state(), run.draws(), start(Y)
        run.restore(state, draws)
    assert np.all(np.diff(fractions) >= 0)
    np.testing.assert_equal(run.draws().arrays("draws"), whole.draws().arrays("draws"))


def directions_join(y):
    run = start(y)
    while run._position[1].stage.kind == 0:
        run.advance()
    return any(each.state.directions for each in run._position[1].runners)


@pytest.mark.parametrize("f", [0 * F, X @ WEIGHTS, np.sign(X[:, 0]) * X[:, 1]])
def test_noise_a_plane_and_a_function_of_two_columns_do_not_pay_for_them(f):
    assert not directions_join(f + Y - F)


@pytest.mark.parametrize("seed", range(6))
def test_a_tilted_step_gets_them_whatever_the_luck_of_one_fold(seed):
    assert directions_join(np.random.default_rng(seed).normal(np.tanh(4 * X @ WEIGHTS), 0.3))


@pytest.mark.slow
def test_a_fit_finds_the_direction_and_names_its_columns(tmp_path):
    table = pd.DataFrame(X * np.arange(1, 13), columns=[f"q{i}" for i in range(12)])
    table["site"] = np.tile(["a", "b", "c"], len(X) // 3)
    f = F + 0.5 * (table["site"] == "a").to_numpy()
    model = besovnet.BesovRegressor(chains=3, draws=15, random_state=0)
    model.fit(table[:ROWS], (f + Y - F)[:ROWS]).save(tmp_path / "model")
    assert np.std(besovnet.load(tmp_path / "model").predict(table[ROWS:]) - f[ROWS:]) < 0.1
    (found,) = directions(model._fit)
    assert np.sort(np.abs(found))[-6:] == pytest.approx(6**-0.5, abs=0.05)
    sentence = re.search(r"found a direction.*?\)\.", " ".join(model.summary().split()))[0]
    signs = dict(re.findall(r"q(\d+) \(([+-])", sentence))
    assert signs.keys() == set("012345")
    assert signs["0"] == signs["2"] != signs["1"]
