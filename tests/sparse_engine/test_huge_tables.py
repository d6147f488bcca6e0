"""A table longer than the sample that is searched. Here that sample is made short."""

import numpy as np
import pytest
from scipy.special import expit

from besovnet.engines import sparse
from besovnet.engines.base import Task
from besovnet.engines.sparse import run as run_module
from besovnet.engines.sparse.running import descent
from besovnet.engines.sparse.running.chain import Chain
from besovnet.engines.sparse.running.effort import Effort, stride
from besovnet.engines.sparse.tuning import Tuning
from besovnet.likelihoods.classes import ClassSettings
from besovnet.likelihoods.gaussian import GaussianSettings
from besovnet.model.observations import StandardRows
from besovnet.model.specification import Architecture

ROWS, SAMPLE = 4000, 2000
RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, (ROWS, 5))
F = 4 * np.abs(X[:, 0] + X[:, 1]) - 2.7
NUMBERS = RNG.normal(F, 0.3), GaussianSettings()
CLASSES = 1.0 * (RNG.random(ROWS) < expit(F)), ClassSettings("classes", 2)


@pytest.fixture
def short_sample(monkeypatch):
    monkeypatch.setattr(Tuning, "validated_rows", SAMPLE)
    monkeypatch.setattr(Tuning, "adam_steps", 1000)


def start(y, likelihood):
    specification = sparse.specify(
        *X.shape, likelihood=likelihood, architecture=Architecture(2, 12)
    )
    return sparse.start(Task(StandardRows(X, y), specification, 0, chains=1, draws=20, n_jobs=1))


def empty_chain(y, likelihood):
    halving = start(y, likelihood)._halving
    member = halving.members[0]
    return Chain(member.blank(-1, halving.data), member.own, halving.data, halving.effort)


def error(chain):
    return np.std(chain.draw().networks(X)[0] - F)


@pytest.mark.parametrize("grows", [False, True])
def test_folds_and_searches_see_a_sample_and_the_kept_chains_exact_sweeps_see_all(grows):
    rows = 1_000_000
    effort = Effort.of(rows, 1, True, None, None)

    def strides(stage):
        return [stride(rows, stage, sweep, grows) for sweep in range(stage.sweeps)]

    for stage in (effort.round(0), effort.round(effort.first)):
        assert rows / min(strides(stage)) <= 100_000
    final = effort.final(effort.longest)
    assert set(strides(final)[: final.search]) == {10}
    assert set(strides(final)[final.search :]) == {1}


def test_more_rows_take_no_moves_from_the_sample():
    assert Effort.of(1_000_000, 2, True, None, None) == Effort.of(100_000, 2, True, None, None)


def test_moves_on_all_the_rows_are_fewer_in_proportion(short_sample):
    chain = empty_chain(*NUMBERS)
    chain.sweep()
    wanted = chain.effort.blocks * chain.effort.proposals * SAMPLE / ROWS
    assert chain.samplers[0].moves["proposed"].sum() == pytest.approx(wanted, abs=1)


@pytest.mark.parametrize("outcome", [NUMBERS, CLASSES], ids=["numbers", "classes"])
def test_a_poor_network_gives_way_to_one_that_adam_fits_to_all_the_rows(short_sample, outcome):
    chain = empty_chain(*outcome)
    descent.retrain(chain)
    assert error(chain) < F.std() / 2
    np.testing.assert_allclose(chain.draw().networks(chain.data.inputs)[0], chain.fitted[0])


def test_a_network_that_adam_cannot_clearly_beat_stays(short_sample):
    chain = empty_chain(*NUMBERS)
    descent.retrain(chain)
    before = chain.fitted.copy()
    descent.retrain(chain)
    np.testing.assert_allclose(chain.fitted, before)


@pytest.mark.slow
@pytest.mark.parametrize("outcome", [NUMBERS, CLASSES], ids=["numbers", "classes"])
def test_a_run_retrains_once_and_resumes_to_the_same_draws(short_sample, monkeypatch, outcome):
    seen = []

    def retrain(chain, retrain=descent.retrain):
        seen.append(len(chain.data))
        retrain(chain)

    monkeypatch.setattr(descent, "retrain", retrain)
    whole = start(*outcome)
    while not whole.finished:
        whole.advance()
    assert seen == [ROWS]
    assert np.std(whole.draws().networks(X).mean(axis=0) - F) < F.std() / 5

    monkeypatch.setattr(run_module, "_BATCH_SECONDS", 0.0)
    run = start(*outcome)
    while not run.finished:
        run.advance()
        state, draws, run = run.state(), run.draws(), start(*outcome)
        run.restore(state, draws)
    np.testing.assert_equal(run.draws().arrays("draws"), whole.draws().arrays("draws"))
