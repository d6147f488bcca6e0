"""Rows that count many cases, as in a table of frequencies, have an update of their own."""

from dataclasses import replace

import exactness as ex
import numpy as np
import pandas as pd
import pytest
from exactness import LIMIT
from likelihood_cases import (
    case_of,
    joint_gap,
    narrow_priors,
    posterior_gap,
    with_poor_approximation,
)
from scipy import special

from besovnet import BesovClassifier
from besovnet.engines.sparse.running.effort import Kind, Stage
from besovnet.engines.sparse.running.schedule import warm_sweep
from besovnet.likelihoods import conditionals
from besovnet.likelihoods.conditionals import Curved, Expansion, HeavyRows, Logistic, logistic

slow = pytest.mark.slow


@pytest.fixture(autouse=True)
def _narrow_priors(monkeypatch):
    narrow_priors(monkeypatch)


@pytest.fixture
def heavy_rows(monkeypatch):
    """Every logistic term takes the form that rows of many cases get."""
    monkeypatch.setattr(conditionals, "_HEAVY", 0.0)


@pytest.mark.usefixtures("heavy_rows")
@pytest.mark.parametrize(
    "name", ["two classes", *(pytest.param(name, marks=slow) for name in ("classes", "ordinal"))]
)
def test_the_form_for_heavy_rows_keeps_the_joint_distribution(name, monkeypatch):
    gap, feature = joint_gap(case_of(name), 2400, with_poor_approximation(name, monkeypatch))
    assert gap < LIMIT, feature


@slow
@pytest.mark.usefixtures("heavy_rows")
@pytest.mark.parametrize("name", ["two classes", "classes", "ordinal"])
def test_the_form_for_heavy_rows_matches_importance_sampling(name):
    """The classes are separated, so the chain must visit the posterior's long tail and return."""
    gap, feature = posterior_gap(case_of(name, linear=True, simulated=False), 12_000)
    assert gap < LIMIT, feature


def test_heavy_rows_get_the_likelihood_and_the_derivatives_of_their_cases():
    rng = np.random.default_rng(0)
    offsets, signs = rng.normal(size=(2, 5)), np.array([[1.0], [-1.0]])
    weights, f, steps = rng.uniform(100, 1000, (2, 5)), rng.normal(size=5), 1e-5 * np.eye(5)
    assert isinstance(logistic(offsets, signs, weights / 100), Logistic)
    log_likelihood, derivatives = logistic(offsets, signs, weights)
    chances = 1 / (1 + np.exp(-signs * (f - offsets)))
    assert log_likelihood(f) == pytest.approx(np.sum(weights * np.log(chances)))
    slopes = [(log_likelihood(f + step) - log_likelihood(f - step)) / 2e-5 for step in steps]
    bends = (derivatives(f - 1e-5)[0] - derivatives(f + 1e-5)[0]) / 2e-5
    np.testing.assert_allclose(derivatives(f), [slopes, bends], rtol=1e-5)


@slow
def test_a_table_of_frequencies_matches_importance_sampling():
    """The rows are truly heavy, the last cell has one class, and warm-up does the tuning."""
    case = case_of("two classes", linear=True, simulated=False)
    case = replace(case, rows=(0, 0, 2, 2, 4), weight=(90, 50, 30, 60, 25))
    y = np.array([0.0, 1, 0, 1, 1])
    features, weights = ex.importance_sample(case, y, 250_000)
    assert 1 / np.sum(weights**2) > 500  # the effective number of draws

    chain = ex.new_chain(case, 0)
    case.stated.observe(chain.data, y)
    assert isinstance(next(chain.conditionals())[1], HeavyRows)
    for sweep in range(200):
        warm_sweep(chain, Stage(Kind.FINAL, 0, search=200, warm_up=200, thinning=1, draws=1), sweep)
    gap, feature = ex.worst_gap(ex.with_fixed_data(case, chain, y, 4800), features, weights)
    assert gap < LIMIT, feature


def run_in_separate_cells(conditional_of, starts, prior_sd, reference, updates):
    """Update the log odds of cells that have 100 successes each and a normal prior.

    The proposal is a draw from the prior times the working likelihood, as a block's would be.
    """
    rng, ones, ends = np.random.default_rng(0), np.ones((1, 1)), []
    conditional = conditional_of(*logistic(0 * ones, ones, 100 * ones))
    expansion = Expansion(np.array([reference]), 1.0)
    for f in starts[:, None]:
        for _ in range(updates):
            response, precision, correction = conditional.working(f, expansion, rng)
            variance = 1 / (precision + prior_sd**-2)
            proposal = rng.normal(variance * precision * response, np.sqrt(variance))
            if correction(proposal) - correction(f) > -rng.standard_exponential():
                f = proposal
        ends.append(f[0])
    return np.array(ends)


def test_a_cell_with_one_class_keeps_its_posterior_far_from_the_reference():
    grid = np.linspace(0, 40, 40_001)
    posterior = special.softmax(100 * special.log_expit(grid) - (grid / 6) ** 2 / 2)
    starts = np.random.default_rng(1).choice(grid, 1000, p=posterior)
    ends = run_in_separate_cells(HeavyRows, starts, 6.0, 4.0, updates=10)
    assert np.mean(ends != starts) > 0.9
    gap, feature = ex.worst_change(*({"f": f, "1 / f": 1 / f} for f in (starts, ends)))
    assert gap < LIMIT, feature


def test_a_chain_that_strays_from_the_reference_is_not_trapped():
    starts = np.full(50, 40.0)
    following, fixed = (
        run_in_separate_cells(form, starts, 100.0, 4.0, updates=10) for form in (HeavyRows, Curved)
    )
    assert np.mean(following != starts) > 0.9
    assert np.mean(fixed != starts) < 0.1


@pytest.mark.parametrize(
    "counts",
    [[(600, 400), (300, 700), (950, 50)], [(6e7, 4e7), (3e7, 700), (300, 700)]],
    ids=["cells of one size", "cells of very unequal information"],
)
def test_every_chain_of_a_fit_finds_the_log_odds_of_each_cell(counts):
    counts, cells = np.array(counts), np.array([["a"], ["b"], ["c"]])
    model = BesovClassifier(chains=4, draws=80, random_state=0, n_jobs=1)
    model.fit(pd.DataFrame(cells.repeat(2, axis=0)), [0, 1] * 3, sample_weight=counts.ravel())
    chances = model.sample_proba(pd.DataFrame(cells))[..., 1].reshape(4, 80, 3)
    # So many cases swamp the prior, and leave the sample log odds and their usual standard error.
    expected, errors = np.log(counts[:, 1] / counts[:, 0]), np.sqrt(np.sum(1 / counts, axis=1))
    scores = (special.logit(chances) - expected) / errors
    assert np.abs(scores.mean(axis=1)).max() < 1
    np.testing.assert_allclose(scores.std(axis=(0, 1)), 1, atol=0.25)
