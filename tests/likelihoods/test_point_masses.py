"""Predictive distributions with point masses, trials or censoring, which no plain grid holds."""

from dataclasses import replace

import numpy as np
import pytest
from likelihood_cases import CASES, TIMELINE, case_of, fixed_y, narrow_priors
from likelihoods.test_distributions import ELSEWHERE
from scipy import special, stats

from besovnet.likelihoods import likelihood_of
from besovnet.likelihoods.base import Values
from besovnet.likelihoods.binomial import BinomialSettings
from besovnet.model.observations import StandardRows

DRAWS = 8
NAMES = [name for name in CASES if case_of(name).likelihood.kind in ELSEWHERE]
TIMES = ["hazards", "proportional", "hazards with arms"]
pytestmark = pytest.mark.filterwarnings("error")
each_value = pytest.mark.parametrize("name", [name for name in NAMES if name not in TIMES])
each_time = pytest.mark.parametrize("name", TIMES)


class Example:
    """A distribution, and the model that is stated afresh, in the same few states."""

    def __init__(self, name):
        self.case = case = replace(case_of(name, simulated=False), weight=None)
        self.rng, self.stated, self.y = np.random.default_rng(0), case.stated, fixed_y(case)
        self.state = (
            self.stated.prior(DRAWS, self.rng),
            self.rng.normal(0, 0.5, (DRAWS, len(case.networks), len(self.y))),
        )
        self.distribution = self.distribution_at(self.stated.observe(case.data, self.y))

    def distribution_at(self, data):
        values = Values(self.state[1], np.ones((DRAWS, 1)))
        parameters = self.state[0] | {"calibration": np.zeros((DRAWS, 2))}
        return likelihood_of(self.case.likelihood).distribution(parameters, values, data)

    def sample(self, count=4000):
        """(count * draws, rows)"""
        parameters = {key: each.repeat(count, axis=0) for key, each in self.state[0].items()}
        return self.stated.simulate(parameters, self.state[1].repeat(count, axis=0), self.rng)

    def survival(self, times):
        return np.exp(-self.stated.cumulative(*self.state, times))


@pytest.fixture
def example(name, monkeypatch):
    narrow_priors(monkeypatch)
    return Example(name)


@pytest.mark.parametrize("name", NAMES)
def test_the_density_is_the_stated_one(example):
    expected = example.stated.log_density(*example.state, example.y)
    np.testing.assert_allclose(
        example.distribution.pointwise_log_density(example.y), expected, atol=1e-6
    )


@each_value
def test_moments_cdf_and_crps_match_simulation(example):
    distribution, sample, y = example.distribution, example.sample(), example.y
    np.testing.assert_allclose(distribution.mean, sample.mean(axis=0), rtol=0.04)
    np.testing.assert_allclose(distribution.sd, sample.std(axis=0), rtol=0.06)
    np.testing.assert_allclose(distribution.cdf(y), (sample <= y).mean(axis=0), atol=0.012)
    spread = np.abs(sample - example.rng.permutation(sample)).mean(axis=0)
    expected = np.abs(sample - y).mean(axis=0) - spread / 2
    np.testing.assert_allclose(distribution.crps(y), expected, rtol=0.07, atol=0.003)
    own = np.concatenate([distribution.simulate(example.rng) for _ in range(500)])
    np.testing.assert_allclose((own <= y).mean(axis=0), distribution.cdf(y), atol=0.035)


@each_value
def test_quantiles_invert_the_cdf_and_rest_on_the_point_masses(example):
    distribution, sample = example.distribution, example.sample()
    for level in (0.001, 0.025, 0.5, 0.9, 0.999):
        found = distribution.quantile(level)
        assert np.all(distribution.cdf(found) > level - 1e-7)
        assert np.all(distribution.cdf(found - 1e-5) < level + 1e-7)
        assert np.all((sample < found).mean(axis=0) < level + 0.012)
        assert np.all((sample <= found).mean(axis=0) > level - 0.012)
    if getattr(example.case.likelihood, "has_heaps", True):
        assert not distribution.quantile(1e-9).any()
    assert np.all(distribution.log_density(np.full(5, -1.0)) == -np.inf)


@pytest.mark.parametrize("trials", [1, 40, 3000, 200_000])
@pytest.mark.parametrize(("chance", "size"), [(0.3, 1e7), (0.02, 30.0), (0.9, 2.0)])
def test_any_number_of_trials(trials, chance, size):
    likelihood = likelihood_of(BinomialSettings("binomial", offset=special.logit(chance)))
    data = StandardRows(np.zeros((1, 1)), np.zeros(1), trials=np.array([1.0 * trials]))
    values = Values(np.zeros((1, 1, 1)), np.ones((1, 1)))
    parameters = {"size": np.array([size]), "power": np.ones(1), "calibration": np.zeros((1, 2))}
    distribution = likelihood.distribution(parameters, values, data)
    masses = stats.betabinom.pmf(np.arange(trials + 1), trials, size * chance, size * (1 - chance))
    for level in (0.025, 0.5, 0.975):
        share = distribution.quantile(level)
        hits = round(share[0] * trials)
        assert masses[:hits].sum() - 0.005 < level < masses[: hits + 1].sum() + 0.005
        assert distribution.cdf(share)[0] == pytest.approx(masses[: hits + 1].sum(), abs=0.005)
        assert distribution.log_density(share)[0] == pytest.approx(np.log(masses[hits]), abs=1e-5)


@each_time
def test_survival_and_its_restricted_mean(example):
    distribution = example.distribution_at(example.case.data.unobserved())
    for time in (0, 0.3, 1, 1.99, 2, 2.7, 4, 9):
        np.testing.assert_allclose(distribution.survival(time), example.survival(time), rtol=1e-6)
    grid = (np.arange(200) + 0.5) / 200 * TIMELINE.horizon
    expected = np.mean([example.survival(time) for time in grid], axis=0) * TIMELINE.horizon
    np.testing.assert_allclose(distribution.means, expected, rtol=0.01)


@each_time
def test_quantiles_and_draws_of_the_time_end_with_the_follow_up(example):
    distribution, last = example.distribution, example.survival(4).mean(axis=0)
    for level in (0.1, 0.4, 0.999):
        found = distribution.quantile(level)
        np.testing.assert_array_equal(np.isnan(found), last > 1 - level)
        before, after = (example.survival(np.nan_to_num(found, nan=4) - gap) for gap in (1e-9, 0))
        assert np.all(before.mean(axis=0) > 1 - level - 0.01)
        assert np.all(after.mean(axis=0) < np.maximum(1 - level, last) + 0.01)
    times = np.concatenate([distribution.simulate(example.rng) for _ in range(500)])
    for time in (0.5, 2.5, 4):
        expected = 1 - example.survival(time).mean(axis=0)
        np.testing.assert_allclose((times <= time).mean(axis=0), expected, atol=0.035)


@each_time
def test_each_periods_events_less_their_chances_have_a_mean_of_zero(example):
    """Half of the rows are censored, at random times within the periods."""
    count, rng = 20_000, example.rng
    parameters, fitted = example.state[0], example.state[1][:1] + 1
    parameters = {name: each[:1] for name, each in parameters.items()}
    parameters["baseline"] = np.ones((1, 3))
    events = example.stated.simulate(parameters, fitted.repeat(count, axis=0), rng).ravel()
    data = example.case.data[np.tile(np.arange(5), count)]
    stops = np.minimum(data.y, np.maximum(data.entry, 0) + rng.exponential(1.5, len(data)))
    data = replace(data, y=np.minimum(events, stops), event=1.0 * (events < stops))
    likelihood = likelihood_of(example.case.likelihood)
    chances = likelihood.expectations(parameters, np.tile(fitted, count), data)[0]
    residuals = TIMELINE.periods(data)[1] - chances
    assert np.all(np.abs(residuals.mean(axis=1)) < 3.5 * residuals.std(axis=1) / len(data) ** 0.5)
