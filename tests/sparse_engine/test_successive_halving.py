"""Successive halving of the cross-validation chains: what decides it, and what does not."""

from itertools import groupby, pairwise

import numpy as np
import pytest

from besovnet.engines import sparse
from besovnet.engines.base import Task
from besovnet.engines.sparse import run as run_module
from besovnet.engines.sparse.running.effort import Effort, Kind
from besovnet.engines.sparse.stacking import apportioned
from besovnet.likelihoods.flexible import FlexibleSettings
from besovnet.model.observations import StandardRows

RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, (120, 2))
STEPS = RNG.normal(np.sign(X[:, 0] - 0.1) + 0.5 * np.sin(3 * X[:, 1]), 0.03)
NOISE = RNG.normal(size=len(X))
# The process predicts this best, and its noise varies.
WAVE = RNG.normal(np.sin(3 * X[:, 0]) * X[:, 1], 0.05 * np.exp(2 * X[:, 1]))
DRAWS = 12


def start(y=STEPS, chains=3, draws=DRAWS, n_jobs=1):
    specification = sparse.specify(*X.shape, likelihood=FlexibleSettings("auto", floor=0.001))
    return sparse.start(Task(StandardRows(X, y), specification, 0, chains, draws, n_jobs=n_jobs))


def finish(run):
    """The chains as each stage ended, and the progress after each round."""
    fields, fractions = [], []
    while not run.finished:
        run.advance()
        fields.append(run._position[1]), fractions.append(run.progress.fraction)
    return [list(same)[-1] for _, same in groupby(fields, lambda field: field.stage)], fractions


def everything(run):
    draws = run.draws()
    validation = draws.held_out.draws
    arrays = draws.arrays("draws") | run.state() | validation.arrays("validation")
    return draws.members, validation.members, draws.held_out.rows, arrays


@pytest.fixture(scope="module")
def halved():
    run = start()
    return run, *finish(run)


def test_a_precise_table_gets_further_rounds_and_members_that_fall_behind_are_dropped(halved):
    run, fields, _ = halved
    assert [kind for kind, _ in groupby(field.stage.kind for field in fields)] == list(Kind)
    names = [member.name for member in run._halving.members]
    members = [{names[each.state.member] for each in field.runners} for field in fields]
    joined = next(place for place, each in enumerate(members) if "process" in each)
    assert members[0] == set(names) - {"process"}
    assert members[joined] == set(names)
    assert all(later <= earlier for earlier, later in pairwise(members[joined:]))
    assert fields[-1].stage.validated > fields[joined].stage.validated
    assert set(run.draws().members) == set(run.draws().held_out.draws.members) == members[-1]
    assert members[-1] < set(names)


def test_cross_validation_chains_leave_rows_out_and_the_final_chains_see_them_all(halved):
    run, (*rounds, final), _ = halved
    for field in rounds:
        assert all(len(run._halving.rows(each.state.fold)) < len(X) for each in field.runners)
    assert all(len(run._halving.rows(each.state.fold)) == len(X) for each in final.runners)


def test_progress_only_rises_and_ends_at_one(halved):
    assert np.all(np.diff(halved[2]) >= 0)
    assert halved[2][-1] == 1


def test_noise_gets_no_further_round_and_no_two_chains_are_alike():
    run = start(NOISE, chains=7)
    assert finish(run)[0][-1].stage.validated == 2 * run._halving.effort.first
    draws = run.draws()
    assert (draws.chains, len(draws)) == (7, 7 * DRAWS)
    assert len(np.unique(draws.networks(X[:1]))) == len(draws)


@pytest.mark.slow
def test_left_to_itself_a_precise_table_gets_more_work_than_noise():
    precise, noisy = (finish(start(y, None, None))[0][-1].stage for y in (STEPS, NOISE))
    assert precise.validated > noisy.validated
    assert precise.sweeps > noisy.sweeps


def test_the_cores_do_not_change_the_result(halved):
    finish(run := start(n_jobs=3))
    np.testing.assert_equal(everything(run), everything(halved[0]))


@pytest.mark.parametrize("every", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_run_resumes_from_any_stage_to_the_same_draws(halved, every, monkeypatch):
    """At each stage's start, middle and end, or after `every` sweep."""
    monkeypatch.setattr(run_module, "_BATCH_SECONDS", 0.0)
    run = start()
    while not run.finished:
        run.advance()
        done, (stage, *_) = run._position
        if every or done in (0, stage.search, stage.warm_up + 1, stage.sweeps):
            state, draws, run = run.state(), run.draws(), start()
            run.restore(state, draws)
    np.testing.assert_equal(everything(run), everything(halved[0]))


def test_a_run_with_the_process_and_one_noise_resumes_to_the_same_draws(monkeypatch):
    finish(whole := start(WAVE, n_jobs=3))
    assert "process" in whole.draws().members
    assert np.ptp(whole.draws().noise_networks(X), axis=1).min() > 1
    monkeypatch.setattr(run_module, "_BATCH_SECONDS", 0.0)
    run = start(WAVE)
    while not run.finished:
        run.advance()
        state, draws, run = run.state(), run.draws(), start(WAVE)
        run.restore(state, draws)
    np.testing.assert_equal(everything(run), everything(whole))


def test_an_extension_keeps_the_draws_and_adds_as_many_to_each_chain(halved):
    before, run = halved[0].draws(), start()
    run.restore(halved[0].state(), before)
    run.extend(2), finish(run)
    assert run.draws().members == before.members
    values = run.draws().networks(X).reshape(3, DRAWS + 2, -1)
    np.testing.assert_array_equal(values[:, :DRAWS], before.networks(X).reshape(3, DRAWS, -1))


@pytest.mark.parametrize("rows", [2, 100, 2600, 10**6])
@pytest.mark.parametrize("halves", [False, True])
@pytest.mark.parametrize(("chains", "draws"), [(1, 1), (5, 33), (40, 5000)])
def test_given_chains_and_draws_hold_however_the_halving_ends(rows, halves, chains, draws):
    effort = Effort.of(rows, 4, halves, chains, draws)
    assert effort.chains == chains
    for sweeps in (effort.first, effort.longest):
        stage = effort.final(sweeps)
        assert stage.draws == draws
        assert stage.search < stage.warm_up == stage.sweeps - draws * stage.thinning


@pytest.mark.parametrize("chains", [1, 2, 7, 12])
def test_chains_are_shared_out_to_the_nearest_whole(chains):
    for shares in np.random.default_rng(0).dirichlet(np.full(5, 0.3), 50):
        counts = apportioned(shares, chains)
        assert counts.sum() == chains
        assert np.abs(counts - chains * shares).max() < 1
