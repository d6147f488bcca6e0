"""Each inequality against the thing that it bounds."""

import itertools
import math

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from besovnet import theory
from besovnet.errors import InputError
from besovnet.model.priors import Gaussian, Laplace, SpikeAndSlab, Student, Uniform
from besovnet.model.specification import Architecture

CANTOR = math.log(2) / math.log(3)


def count(L, W, d):
    return Architecture(L - 1, W).parameters(d)


def evaluate(theta, L, W, X):
    """(networks, T) parameters at (rows, d) inputs -> (networks, rows)."""
    values, sizes = X, [X.shape[1], *[W] * (L - 1), 1]
    for layer, (below, size) in enumerate(itertools.pairwise(sizes)):
        block, theta = np.split(theta, [(below + 1) * size], axis=1)
        block = block.reshape(-1, below + 1, size)
        values = (np.maximum(values, 0) if layer else values) @ block[:, :-1] + block[:, -1:]
    return values[..., 0]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.integers(2, 5), st.integers(1, 6), st.floats(0.2, 4), st.floats(1e-6, 1), st.data())
def test_13_on_random_networks(L, W, B, epsilon, data):
    d, rng = data.draw(st.integers(1, W)), np.random.default_rng(0)
    shape = (200, count(L, W, d))
    theta = B * rng.uniform(rng.uniform(-1, 1, (200, 1)), 1, shape)  # some nearly all positive
    moved = np.clip(theta - epsilon * np.sign(theta * rng.uniform(-0.2, 1, shape)), -B, B)
    X = np.vstack([rng.uniform(-1, 1, (20, d)), np.ones(d)])
    change = abs(evaluate(theta, L, W, X) - evaluate(moved, L, W, X)).max()
    assert 0 < change <= theory.perturbation_bound(epsilon, L, W, B, d)


def largest_change(L, W, B, d, epsilon=1e-6):
    theta = np.full((2, count(L, W, d)), B) - [[0], [epsilon]]
    high, low = evaluate(theta, L, W, np.ones((1, d)))[:, 0]
    return high - low


def test_13_is_nearly_attained():
    assert 0.98 < largest_change(3, 200, 2.0, 200) / theory.perturbation_bound(1e-6, 3, 200, 2) < 1


def test_13_needs_L_to_count_affine_maps_and_d_at_most_W():
    assert largest_change(3, 5, 2.0, 5) > theory.perturbation_bound(1e-6, 2, 5, 2)
    assert largest_change(3, 5, 2.0, 20) > theory.perturbation_bound(1e-6, 3, 5, 2)
    with pytest.raises(InputError, match="d ≤ W"):
        theory.perturbation_bound(1e-6, 3, 5, 2, d=20)


def test_9_exceeds_a_packing():
    """No ball of radius ε holds two networks that are more than 2ε apart."""
    theta = np.random.default_rng(0).uniform(-2, 2, (3000, 4))
    packing = np.empty((0, 9))
    for values in evaluate(theta, 2, 1, np.linspace(0, 1, 9)[:, None]):
        if (abs(packing - values).max(axis=1) > 0.1).all():
            packing = np.vstack([packing, values])
    assert math.log(300) < math.log(len(packing)) < theory.log_covering_bound(0.05, 2, 1, 4, 2)


@pytest.mark.parametrize(("L", "W", "S"), [(2, 2, 7), (3, 3, 12), (4, 2, 16)])
def test_9_exceeds_the_size_of_a_real_cover(L, W, S):
    epsilon, B, T, rng = 0.1, 1.5, count(L, W, 1), np.random.default_rng(0)
    a = epsilon / theory.perturbation_bound(2, L, W, B)
    grid = np.linspace(-B, B, math.ceil(B / (2 * a)) + 1)  # within 2a of any parameter
    large = rng.random((500, T)).argsort(axis=1) < S
    theta = rng.uniform(-1, 1, (500, T)) * np.where(large, B, a)
    centres = large * grid[np.rint((theta + B) / (grid[1] - grid[0])).astype(int)]
    X = np.linspace(0, 1, 33)[:, None]
    assert abs(evaluate(theta, L, W, X) - evaluate(centres, L, W, X)).max() <= epsilon
    log_size = math.log(math.comb(T, S)) + S * math.log(len(grid))
    assert log_size <= theory.log_covering_bound(epsilon, L, W, S, B, a) < 3 * log_size
    with pytest.raises(InputError, match=r"\(9\) needs ε ≥"):
        theory.log_covering_bound(epsilon, L, W, S, B, 1.01 * a)


@pytest.mark.parametrize(("a", "p"), [(0.3, 0.1), (0, 0.4), (1, 0.4), (0.2, 0.2), (0.5, 0)])
def test_14_is_the_relative_entropy(a, p):
    assert theory.relative_entropy(a, p) == pytest.approx(stats.entropy([a, 1 - a], [p, 1 - p]))


def test_14_outside_float64():
    found = theory.relative_entropy("2e-500", "1e-500")
    assert float(found / mpmath.mpf("1e-500")) == pytest.approx(2 * math.log(2) - 1)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.integers(2, 120), st.floats(0.01, 0.99), st.data())
def test_15_against_the_exact_tail(trials, share, data):
    hits = data.draw(st.integers(1, trials - 1))
    a = hits / trials
    exact = stats.binom.logsf(hits - 1, trials, share * a)
    bound = theory.log_binomial_tail_bound(trials, a, share * a)
    assert bound - math.log(8 * trials * a * (1 - a)) / 2 - 1e-9 <= exact <= bound


@pytest.mark.parametrize(("a", "p"), [(0.1, 0.3), (0.3, 0.3), (1, 0.5), (0.5, -0.1)])
def test_15_refuses_what_it_does_not_cover(a, p):
    with pytest.raises(InputError):
        theory.log_binomial_tail_bound(10, a, p)


@pytest.mark.parametrize("slab", [Uniform(1), Laplace(0.5)])
def test_28_to_30_against_simulation(slab):
    prior, target, epsilon = SpikeAndSlab(0.3, slab, 0.05), np.array([0, 0, 0, 1.0]), 3.2
    mass = theory.prior_mass_bound(prior, epsilon=epsilon, L=2, W=1, S=1, T=4, B=1, a=0.1)
    assert mass.t == pytest.approx(0.1)
    theta = prior.sample(np.random.default_rng(0), (400_000, 4))
    in_box = (abs(theta - target) <= mass.t).all(axis=1) & (theta[:, 3] <= 1)
    distance = abs(evaluate(theta[in_box], 2, 1, np.linspace(0, 1, 9)[:, None]) - 1)
    assert distance.max() <= epsilon / 4
    # Under a flat slab (29) is an equality, so the box has exactly the bound's mass.
    expected = 400_000 * math.exp(mass.log_bound)
    assert -4 * math.sqrt(expected) < in_box.sum() - expected < 0.3 * expected


@pytest.mark.parametrize(
    ("prior", "looseness"),
    [
        (SpikeAndSlab(0.1, Uniform(2), 0.003), 15),
        (SpikeAndSlab(0.04, Student(2, 1), 0.003), 1.3),
        (Gaussian(0.007), 15),
    ],
)
def test_31_against_simulation(prior, looseness):
    T, S, B, a = count(3, 3, 1), 6, 2, 0.01
    sizes = abs(prior.sample(np.random.default_rng(0), (50_000, T)))
    outside = np.mean((sizes > B).any(axis=1) | ((sizes > a).sum(axis=1) > S))
    bound = math.exp(theory.sieve_bound(prior, S=S, T=T, B=B, a=a).log_bound)
    assert outside <= bound < min(1, 1.5 * looseness * outside)


def test_31_says_nothing_when_the_prior_is_not_sparse():
    assert theory.sieve_bound(Uniform(1), S=5, T=22, B=1, a=0.01).log_bound == 0


def test_17_as_printed_admits_a_sieve_exponent_that_vanishes():
    design = theory.design(10**1000, 1, CANTOR)
    half = SpikeAndSlab(mpmath.mpf(design.S) / design.T / 2, Uniform(design.B), design.a_n / 1e3)
    conditions = theory.check_conditions(half, design)
    assert (conditions["17_printed"].holds, conditions["17"].holds) == (True, False)
    assert theory.lemma3(half, design).sieve_ratio < 0.001
    assert theory.lemma3("spike-uniform", design).sieve_ratio == pytest.approx(5, abs=0.001)


def test_lemma_3_agrees_with_the_design_and_a_wider_sieve_closes_it():
    design = theory.design(10**1000, 1, CANTOR)
    found = theory.lemma3("spike-uniform", design)
    assert mpmath.almosteq(found.entropy, design.log_covering, 1e-12)
    assert mpmath.almosteq(-found.sieve.log_bound, design.arratia_gordon_exponent, 1e-12)
    assert found.needed_ratio == found.prior_mass_ratio + 2
    assert not found.sieve_suffices
    wide, narrow = (
        theory.lemma3("spike-uniform", design, kappa=found.least_kappa * k) for k in (1, 0.999)
    )
    assert (wide.sieve_suffices, narrow.sieve_suffices) == (True, False)
    assert wide.sieve_ratio == pytest.approx(5 * found.least_kappa, rel=0.01)
    assert wide.entropy_ratio == pytest.approx(found.least_kappa * found.entropy_ratio)


def test_lemma_3_with_small_noise_and_with_a_heavy_tail():
    design = theory.design(10**8, 1, CANTOR)
    quiet = theory.lemma3("spike-uniform", design, sigma=0.001)
    assert (quiet.needed_ratio, quiet.needed_ratio_printed) == pytest.approx((4e6, 4))
    assert theory.lemma3("horseshoe", design).least_kappa is None
