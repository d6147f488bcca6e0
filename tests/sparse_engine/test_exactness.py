"""The kept draws target the stated posterior, and these checks would notice if they did not."""

import exactness as ex
import numpy as np
import pytest
from exactness import LIMIT, direct, new_chain, with_fresh_data, without_data, worst_gap

from besovnet.engines import sparse
from besovnet.engines.base import Task
from besovnet.engines.sparse import noise
from besovnet.engines.sparse.move_table import Move
from besovnet.model.observations import Observations
from besovnet.model.specification import Architecture, Specification

SWEEPS, DIRECT = 8_000, 30_000


def reference(model):
    return direct(model, DIRECT if model.width < 100 else 5_000)


@pytest.mark.parametrize("name", ["NARROW", "WIDE", "UNIFORM", "LEARNED"])
def test_without_data_the_draws_follow_the_prior(name):
    model = getattr(ex, name)
    gap, feature = worst_gap(without_data(new_chain(model, 0), SWEEPS), reference(model))
    assert gap < LIMIT, feature


def test_sharing_is_common_in_the_narrow_network_and_rare_in_the_wide_one():
    def parents_per_edge(model):
        features = reference(model)
        return features["units 1"].sum() / features["edges 2"].sum()

    assert parents_per_edge(ex.NARROW) < 0.7
    assert parents_per_edge(ex.WIDE) > 0.95


@pytest.mark.parametrize("name", ["NARROW", "WIDE", "UNIFORM", "LEARNED", "STUDENT", "VARYING"])
def test_joint_distribution_of_network_noise_and_data(name):
    model = getattr(ex, name)
    chain = new_chain(model, 0)
    gap, feature = worst_gap(with_fresh_data(chain, SWEEPS), reference(model))
    assert gap < LIMIT, feature
    if model is ex.NARROW:
        in_blocks = [move for move in ex.EXACT_MOVES if move != Move.RESCALE]
        assert (
            np.bincount(chain.mean.moves["kind"], chain.mean.moves["accepted"])[in_blocks].min()
            > 500
        )


def test_a_tiny_posterior_matches_importance_sampling():
    model, y = ex.NARROW, np.array([-0.6, -0.5, 0.4, 0.5, 1.1])
    f, features = ex._direct_networks(model, 200_000, np.random.default_rng(3))
    squares = ((y - f) ** 2).sum(axis=1)
    shape, rate = model.noise.shape + len(y) / 2, model.noise.rate + squares / 2
    weights = rate**-shape / np.sum(rate**-shape)  # σ² is integrated out

    specification = Specification(Architecture(3, model.width), model.layers, model.noise)
    run = sparse.start(
        Task(Observations(ex.X, y), specification, seed=0, chains=1, draws=1500, n_jobs=1)
    )
    while not run.finished:
        run.advance()
    draws = run.draws()
    sampled = ex._stack_summaries(draws.networks) | {"variance": draws.noise_scale**2}
    features["variance"] = rate / (shape - 1)

    for key, values in sampled.items():
        expected = weights @ features[key]
        expected_error = np.sqrt(weights**2 @ (features[key] - expected) ** 2)
        mean, error = ex.mean_and_error(values)
        assert abs(mean - expected) < LIMIT * np.hypot(error, expected_error), key
    assert abs(weights @ features["f4"] - features["f4"].mean()) > 0.3  # the data do matter


PAIRS = ((Move.BIRTH, Move.DEATH), (Move.ADD_EDGE, Move.DROP_EDGE))


def gap_with_mostly(move, log_factor):
    """The joint-distribution check, on a chain that makes mostly one move and its reverse."""
    chain = new_chain(ex.NARROW, 0)
    moves, pair = chain.mean.moves, next((pair for pair in PAIRS if move in pair), [move])
    stressed = np.isin(moves["kind"], pair) & ((moves["step"] == 0) | (moves["step"] > 0.5))
    if move == Move.RESCALE:  # made with the priors' update, and not from the table
        once = chain.mean.update_priors
        chain.mean.update_priors = lambda rng: [once(rng) for _ in range(10)]
    else:
        moves["frequency"][stressed] *= (
            3 * moves["frequency"].sum() / moves["frequency"][stressed].sum()
        )
    ex.spoil(chain.mean, move, log_factor)
    return worst_gap(with_fresh_data(chain, SWEEPS // 2), reference(ex.NARROW))


def each_move(*quick):
    slow = pytest.mark.slow
    cases = [pytest.param(m, id=m.name, marks=() if m in quick else slow) for m in ex.EXACT_MOVES]
    return pytest.mark.parametrize("move", cases)


@each_move(*(move for move in ex.EXACT_MOVES if move not in (Move.DEATH, Move.DROP_EDGE)))
def test_each_move_keeps_the_joint_distribution(move):
    gap, feature = gap_with_mostly(move, 0.0)
    assert gap < LIMIT, feature


@each_move(Move.BIRTH, Move.ADD_EDGE, Move.STEEPEN)
def test_a_wrong_acceptance_ratio_is_caught(move):
    # Doubling a ratio biases a move between dimensions. A symmetric move needs a larger error,
    # since its two directions are then wrong alike.
    paired = any(move in pair for pair in PAIRS)
    assert gap_with_mostly(move, np.log(2) if paired else 2.0)[0] > LIMIT


def test_a_wrong_ratio_in_the_noise_network_is_caught():
    chain = new_chain(ex.VARYING, 0)
    ex.spoil(chain.log_sd, Move.BIRTH, np.log(2))
    gap, feature = worst_gap(with_fresh_data(chain, SWEEPS // 4), reference(ex.VARYING))
    assert gap > LIMIT
    assert feature.startswith("noise")


def test_the_noise_network_is_exact_even_with_a_poor_mixture(monkeypatch):
    monkeypatch.setattr(noise, "_MEANS", noise._MEANS + 0.6)
    gap, feature = worst_gap(
        with_fresh_data(new_chain(ex.VARYING, 0), SWEEPS), reference(ex.VARYING)
    )
    assert gap < LIMIT, feature
