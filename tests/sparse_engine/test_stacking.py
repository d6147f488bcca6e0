"""How held-out predictions share out the chains, among members whose errors are known."""

from dataclasses import replace

import numpy as np
import pytest
from report.conjugate import network

from besovnet.engines import sparse
from besovnet.engines.base import Task
from besovnet.engines.sparse.running.stacking import Standings, apportioned
from besovnet.likelihoods.gaussian import GaussianSettings
from besovnet.likelihoods.poisson import CountSettings
from besovnet.model.network import NetworkStack
from besovnet.model.observations import StandardRows
from besovnet.posterior.draws import Draws, HeldOut

RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, (400, 1))
Y = RNG.normal(X[:, 0], 0.3)
SPECIFICATION = sparse.specify(*X.shape, likelihood=CountSettings("poisson"))
BELIEFS = np.array([1.0, 1.0, 0.0])  # in two networks, and a linear model


def standings(slopes, chains=10, y=Y, weight=None):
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
    return Standings(HeldOut(draws, held), task, chains)


def shared_out(slopes, chains=10, **rows):
    return apportioned(standings(slopes, chains, **rows).best_shares(BELIEFS), chains).tolist()


@pytest.mark.parametrize("best", range(3))
def test_the_member_that_predicts_best_takes_the_chains(best):
    assert shared_out(np.where(np.arange(3) == best, 1, -1)) == [10 * (i == best) for i in range(3)]


def test_members_whose_errors_cancel_are_mixed():
    assert shared_out([0.6, 1.4, -3]) == pytest.approx([5, 5, 0], abs=1)


@pytest.mark.parametrize("chains", [1, 4, 7])
def test_equal_members_leave_the_chains_to_the_networks_and_most_to_the_first(chains):
    plain, boxes, linear = shared_out([1, 1, 1], chains)
    assert plain >= boxes >= linear == 0
    assert plain + boxes == chains


def test_only_a_member_that_is_clearly_behind_and_adds_nothing_is_dropped():
    def running(slopes):
        found = standings(slopes)
        return found.in_the_running(found.best_shares(BELIEFS), 0.1).tolist()

    assert running([1, -1, 1.01]) == [True, False, True]
    assert running([0.8, 1.6, -3]) == [True, True, False]  # the second is behind, but of use


def test_rows_count_by_their_weights():
    heavy = np.arange(400) < 100
    y = np.where(heavy, -Y, Y)
    plain, weighted = (shared_out([1, -1, 9], y=y, weight=w) for w in (None, 1 + 29.0 * heavy))
    assert plain[0] > plain[1]
    assert weighted[0] < weighted[1]


def test_belief_gives_no_share_to_a_member_that_is_clearly_behind():
    found = standings([1, 0.3])
    believed, doubted = (found.best_shares(np.array([1.0, each])) for each in (30, 0))
    np.testing.assert_array_equal(believed, doubted)
    assert believed[1] < 0.1
