"""Log-F noise against known distributions, and the corrections of its mean and its tail."""

from dataclasses import replace

import numpy as np
import pytest
from likelihood_cases import case_of, fixed_y, narrow_priors
from likelihoods.test_distributions import LOG_F
from scipy import stats

from besovnet.likelihoods import likelihood_of
from besovnet.likelihoods.amounts import (
    MODEL_MASSES,
    NO_SMEARING,
    AmountDistribution,
    FirstGuess,
    cap_of,
    fitted_masses,
    remapped,
)
from besovnet.likelihoods.base import Values
from besovnet.likelihoods.log_f import LogF, sd_of_log_f
from besovnet.model.observations import FREE, StandardRows

pytestmark = pytest.mark.filterwarnings("error")
LEVELS = np.array([1e-6, 0.025, 0.5, 0.9, 0.999, 1 - 1e-6])


def noise_of(shape, tail, power):
    return LogF(np.array(shape), np.array(tail), power * sd_of_log_f(shape, tail))


@pytest.mark.parametrize(
    ("noise", "known"),
    [
        (noise_of(0.3, 1e15, 1), stats.gamma(0.3, scale=1 / 0.3)),
        (noise_of(1.0, 1e15, 2), stats.weibull_min(0.5)),
        (noise_of(1.0, 3.0, 1), stats.lomax(3, scale=3)),
        (noise_of(1.0, 0.0625, 0.01), stats.burr12(100, 0.0625, scale=0.0625**0.01)),
        (noise_of(1e6, 2.5, 1), stats.betaprime(1e6, 2.5, scale=2.5e-6)),
    ],
    ids=["gamma", "Weibull", "Lomax", "nearly Pareto", "nearly inverse gamma"],
)
def test_it_contains_the_usual_distributions_of_amounts(noise, known):
    y = known.ppf(LEVELS)
    np.testing.assert_allclose(np.exp(noise.quantile(LEVELS)), y, rtol=1e-6)
    np.testing.assert_allclose(noise.cdf(np.log(y)), LEVELS, rtol=1e-6)
    np.testing.assert_allclose(noise.log_density(np.log(y)) - np.log(y), known.logpdf(y), atol=1e-6)
    assert np.exp(noise.log_mean) == pytest.approx(known.mean())
    assert noise.relative_variance == pytest.approx(known.var() / known.mean() ** 2, rel=1e-5)


def test_a_tail_without_moments_keeps_its_quantiles_and_gets_finite_ones():
    noise = noise_of(1.0, 0.8, 1)
    np.testing.assert_allclose(np.exp(noise.quantile(LEVELS)), stats.lomax(0.8, 0, 0.8).ppf(LEVELS))
    assert 1 < np.exp(noise.log_mean) < 10
    assert 1 < noise.relative_variance < 20


@pytest.mark.parametrize("name", LOG_F)
def test_the_predictive_distribution_is_the_stated_one(name, monkeypatch):
    narrow_priors(monkeypatch)
    case, rng = case_of(name), np.random.default_rng(0)
    stated, y, likelihood = case.stated, fixed_y(case), likelihood_of(case.likelihood)
    parameters, fitted = stated.prior(6, rng), rng.normal(0, 0.5, (6, len(case.networks), len(y)))
    parameters["noise_scale"] /= 5  # so that a simulated mean settles
    parameters["masses"] = np.tile(MODEL_MASSES, (6, 1))
    plain, smeared = (
        likelihood.distribution(
            parameters | {"smearing": np.tile(each, (6, 1))}, Values(fitted), case.data
        )
        for each in (NO_SMEARING, NO_SMEARING + 0.5)
    )
    expected = stated.log_density(parameters, fitted, y)
    np.testing.assert_allclose(plain.pointwise_log_density(y), expected, atol=1e-6)
    many = {key: each.repeat(20_000, axis=0) for key, each in parameters.items()}
    sample = stated.simulate(many, fitted.repeat(20_000, axis=0), rng)
    own = np.concatenate([plain.simulate(rng) for _ in range(500)])
    np.testing.assert_allclose(plain.mean, sample.mean(axis=0), rtol=0.04)
    np.testing.assert_allclose(plain.sd, sample.std(axis=0), rtol=0.06)
    for level in (0.9, 0.99):
        found = plain.quantile(level)
        np.testing.assert_allclose((sample <= found).mean(axis=0), level, atol=0.008)
        np.testing.assert_allclose((own <= found).mean(axis=0), level, atol=0.025)
        np.testing.assert_allclose(smeared.quantile(level), found, rtol=1e-6)
    assert np.all(smeared.mean > plain.mean)


def recalibrated(y, noise):
    """The distribution at one row, under one draw whose mode is 0."""
    masses = fitted_masses(noise, np.log(y), np.ones(len(y)))[None]
    never, zero = np.full((1, 1), -np.inf), np.zeros((1, 1))
    noise = LogF(noise.shape[None, None], noise.tail[None, None], noise.sd[None, None])
    guess = FirstGuess(zero, zero, zero, noise.sd)
    return AmountDistribution(never, never, zero, noise, guess, {"masses": masses}, None)


def test_a_tail_that_fits_is_left_as_it_was():
    y = np.random.default_rng(0).exponential(size=1000)
    found = recalibrated(y, noise_of(1.0, 1e15, 1)).quantile(0.999)
    assert found == pytest.approx(np.log(1000), rel=0.01)


@pytest.mark.parametrize("far", [lambda y: np.minimum(y, 3), lambda y: y + 4 * (y > 3)])
def test_a_tail_that_does_not_fit_moves_to_the_rows_own(far):
    y = far(np.random.default_rng(0).exponential(size=1000))
    found = recalibrated(y, noise_of(1.0, 1e15, 1))
    assert found.quantile(0.99) == pytest.approx(np.quantile(y, 0.99), rel=0.15)
    # The density, the cdf and its inverse still describe one distribution.
    grid = np.linspace(1e-9, 12, 6001)[None]
    rows = replace(found, guess=found.guess._replace(log_modes=np.zeros(grid.shape)))
    integral = np.exp(rows.log_density(grid[0])).cumsum() * 0.002
    np.testing.assert_allclose(integral, rows.cdf(grid[0]), atol=0.005)
    masses = found.parameters["masses"]
    of_model = remapped(LEVELS[None], masses, MODEL_MASSES)
    np.testing.assert_allclose(remapped(of_model, MODEL_MASSES, masses)[0], LEVELS, rtol=1e-7)


def smeared_means(y, guess, draws=400, **columns):
    """(draws, rows). A weight is a number of cases."""
    data, rng = StandardRows(np.zeros((len(y), 1)), y, **columns), np.random.default_rng(0)
    figures = np.array([guess.smearing(data, data.weights, rng) for _ in range(draws)])
    return np.exp(guess.smeared(figures))


def constant_guess(rows, log_mean=0.0):
    return FirstGuess(np.full(rows, log_mean), np.zeros(rows), np.zeros(rows), np.ones(rows))


@pytest.mark.parametrize("error", [0, 3, -60, 200])
def test_smearing_gives_the_average_and_its_standard_error_from_any_first_guess(error):
    y = np.random.default_rng(1).gamma(0.5, 2, 300)
    means = smeared_means(y, constant_guess(300, error))[:, 0]
    assert means.mean() == pytest.approx(y.mean(), abs=0.15 * stats.sem(y))
    assert means.std() == pytest.approx(stats.sem(y), rel=0.1)


def test_smearing_counts_frequencies_as_rows_and_a_cluster_once():
    y = np.random.default_rng(2).gamma(2, 1, 40)
    counted = smeared_means(
        y, constant_guess(40), weight=np.full(40, 9.0), cluster=np.full(40, FREE)
    )
    clustered = smeared_means(y.repeat(9), constant_guess(360), cluster=np.arange(40.0).repeat(9))
    assert counted[:, 0].std() == pytest.approx(stats.sem(y.repeat(9)), rel=0.12)
    assert clustered[:, 0].std() == pytest.approx(stats.sem(y), rel=0.12)


def test_one_amount_leaves_its_mean_uncertain():
    low, high = np.quantile(smeared_means(np.array([5.0]), constant_guess(1)), [0.025, 0.975])
    assert low < 2.5 < 10 < high


def test_a_noisy_group_does_not_disturb_a_quiet_one():
    rng, is_noisy = np.random.default_rng(3), np.arange(400) % 2 == 1
    sds = np.where(is_noisy, 1.5, 0.05)
    y = rng.lognormal(0, sds)
    means = smeared_means(y, FirstGuess(np.zeros(400), np.zeros(400), np.log(sds), sds))
    for rows in (is_noisy, ~is_noisy):
        own, error = means[:, rows].mean(axis=1), stats.sem(y[rows])
        assert own.mean() == pytest.approx(y[rows].mean(), abs=0.3 * error)
        assert own.std() == pytest.approx(error, rel=0.2)


def test_a_total_that_a_few_rows_dominate_leaves_the_small_means_precise():
    rng = np.random.default_rng(4)
    logs = rng.normal(0, 2.5, 1000)
    y = rng.exponential(np.exp(logs))
    means = smeared_means(y, constant_guess(1000)._replace(log_modes=logs), 100)
    assert means.mean(axis=0).sum() == pytest.approx(y.sum(), rel=0.08)
    assert means.sum(axis=1).std() == pytest.approx(np.linalg.norm(y - np.exp(logs)), rel=0.3)
    assert np.log(means[:, logs < 0].sum(axis=1)).std() < 0.06


def test_an_extrapolated_sd_does_not_make_a_mean_vast():
    rng, sds = np.random.default_rng(0), np.linspace(0.5, 1.5, 300)
    y, new = rng.lognormal(0, sds), np.array([1.5, 8.0])
    seen, asked = (FirstGuess(0 * each, each**2 / 2, np.log(each), each) for each in (sds, new))
    figures = seen.smearing(StandardRows(np.zeros((300, 0)), y), np.ones(300), rng)
    widest, beyond = np.exp(asked.smeared(figures[None])[0])
    assert beyond == pytest.approx(widest, rel=0.5)  # Its own sd would make it 10¹³ times as large.


@pytest.mark.parametrize("step", [1, 100, 500])
def test_ties_from_rounding_are_no_cap_but_a_limit_is(step):
    for seed in range(50):
        y = step * np.ceil(np.random.default_rng(seed).normal(3000, 400, 300) / step)
        assert cap_of(y, np.ones(300)) is None
        if step < 500:
            assert cap_of(np.minimum(y, 3200), np.ones(300)) == 3200
