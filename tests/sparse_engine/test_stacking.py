"""How held-out predictions share out the chains, among members whose errors are known."""

from dataclasses import replace

import numpy as np
import pytest
from report.conjugate import network

from besovnet.engines import sparse
from besovnet.engines.base import Task
from besovnet.engines.sparse.stacking import Folds, Standings, apportioned
from besovnet.engines.sparse.tuning import Tuning
from besovnet.likelihoods.counts import CountSettings
from besovnet.likelihoods.gaussian import GaussianSettings
from besovnet.model.network import NetworkStack
from besovnet.model.observations import StandardRows
from besovnet.posterior.draws import Draws, HeldOut

RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, (400, 1))
Y = RNG.normal(X[:, 0], 0.3)
SPECIFICATION = sparse.specify(*X.shape, likelihood=CountSettings("poisson"))
ALL = np.ones(3, bool)


def standings(slopes, y=Y, weight=None):
    """Each member has two chains, which predict a line of its slope at half of the rows."""
    stack = SPECIFICATION.stack[: len(slopes)]
    lines = [network(([[1], [-1]], [0, 0]), ([[slope, -slope]], [0])) for slope in slopes]
    draws = Draws(
        NetworkStack.of([line for line in lines for _ in range(2)]),
        2 * len(stack),
        {"noise_scale": np.full(2 * len(stack), 0.3)},
        members=tuple(member.name for member in stack for _ in range(2)),
    )
    held = np.tile(np.arange(len(y)) % 2 == [[0], [1]], (len(stack), 1))
    task = Task(
        StandardRows(X, y, weight), replace(SPECIFICATION, likelihood=GaussianSettings()), 0
    )
    return Standings(HeldOut(draws, held), task)


def shared_out(slopes, chains=10, **rows):
    return apportioned(standings(slopes, **rows).best_shares(ALL), chains).tolist()


@pytest.mark.parametrize("best", range(3))
def test_the_member_that_predicts_best_takes_the_chains(best):
    assert shared_out(np.where(np.arange(3) == best, 1, -1)) == [10 * (i == best) for i in range(3)]


def test_members_whose_errors_cancel_are_mixed():
    assert shared_out([0.6, 1.4, -3]) == pytest.approx([5, 5, 0], abs=1)


@pytest.mark.parametrize(("mask", "expected"), [((1, 1, 1), [4, 4, 4]), ((1, 1, 0), [6, 6, 0])])
def test_equal_members_get_equal_shares_if_they_are_admitted(mask, expected):
    shares = standings([1, 1, 1]).best_shares(np.array(mask, bool))
    assert apportioned(shares, 12).tolist() == expected


def test_only_a_member_that_is_clearly_behind_and_adds_nothing_is_dropped():
    def running(slopes):
        found = standings(slopes)
        return found.in_the_running(found.best_shares(ALL), ALL).tolist()

    assert running([1, -1, 1.01]) == [True, False, True]
    assert running([0.8, 1.6, -3]) == [True, True, False]  # the second is behind, but of use


def test_rows_count_by_their_weights():
    heavy = np.arange(400) < 100
    y = np.where(heavy, -Y, Y)
    plain, weighted = (shared_out([1, -1, 9], y=y, weight=w) for w in (None, 1 + 29.0 * heavy))
    assert plain[0] > plain[1]
    assert weighted[0] < weighted[1]


def test_belief_gives_no_share_to_a_member_that_is_clearly_behind(monkeypatch):
    found, usual = standings([1, 0.3]), Tuning.evenness

    def shares(belief):
        monkeypatch.setattr(Tuning, "evenness", usual * np.array([1.0, belief]))
        return found.best_shares(ALL[:2])

    believed, doubted = shares(30), shares(1e-9)
    np.testing.assert_array_equal(believed, doubted)
    assert believed[1] < 0.1


def test_copies_are_held_out_together_for_skill_and_singly_for_the_weights():
    data = StandardRows(X.repeat(2, axis=0), Y.repeat(2), cluster=np.arange(400.0).repeat(2))
    specification = replace(SPECIFICATION, likelihood=GaussianSettings())
    seen, held, weighed = Folds.of(Task(data, specification, 0, has_copies=True), 3)
    copy = np.arange(800) ^ 1
    assert not np.any(seen * (held + weighed))
    assert not np.any(held * seen[:, copy])
    assert np.sum(weighed * seen[:, copy]) > 0.6 * weighed.sum() > 200
    np.testing.assert_array_equal(*Folds.of(Task(data, specification, 0), 3)[1:])


@pytest.mark.parametrize("rows", [100_000, 400_000])
def test_a_huge_table_holds_out_no_more_rows_than_are_worth_scoring(rows):
    data = StandardRows(np.resize(X, (rows, 1)), np.resize(Y, rows))
    specification = replace(SPECIFICATION, likelihood=GaussianSettings())
    held = Folds.of(Task(data, specification, 0), 3).held
    np.testing.assert_allclose(held.sum(axis=1), 15_000, atol=1)


def test_members_whose_errors_average_out_are_credited_for_it():
    """Two members share a bias and have errors of their own, as chains do. The third is worse."""
    found = standings([1, 1, 1])
    found.products[:] = 0.5 + np.diag([0.2, 0.2, 0.3])
    found.allow_for_averaging(np.arange(2), chains=8)
    np.testing.assert_allclose(found.products[0], 0.5 + np.diag([0.2 / 4, 0.2 / 4, 0.3]))
