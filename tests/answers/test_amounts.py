"""Amounts add up, overall and by group, and keep their quantiles, whatever the shape of log y."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from besovnet import BesovRegressor, load

pytestmark = pytest.mark.filterwarnings("ignore::besovnet.BesovWarning")
ROWS = 600
ARM = np.arange(ROWS) % 2
X = pd.DataFrame({"arm": ARM, "x": np.random.default_rng(0).random(ROWS)})
# The family, the chance of a positive amount, and the distribution of one.
TABLES = {
    "gamma": ("lognormal", 1.0, stats.gamma(0.5, scale=200 * (1 + ARM))),
    "unequal spread": ("lognormal", 1.0, stats.lognorm(0.4 + 0.8 * ARM, scale=50)),
    "heavy claims": ("hurdle", 0.7, stats.lognorm(1.5, scale=np.full(ROWS, 150))),
    "Pareto": ("lognormal", 1.0, stats.pareto(2.5, scale=1 + ARM)),
    "lognormal": ("lognormal", 1.0, stats.lognorm(0.7, scale=1 + ARM)),
    "light claims": ("hurdle", 0.7, stats.gamma(5, scale=1 + ARM)),
}
each_table = pytest.mark.parametrize(
    "name", [*[*TABLES][:3], *(pytest.param(n, marks=pytest.mark.slow) for n in [*TABLES][3:])]
)


def fit(family, X, y):
    return BesovRegressor(family=family, random_state=0, n_jobs=1).fit(X, y)


@cache
def fitted(name):
    (family, chance, amounts), rng = TABLES[name], np.random.default_rng(11)
    y = amounts.rvs(random_state=rng) * (rng.random(ROWS) < chance)
    return fit(family, X, y), y


@each_table
def test_the_total_and_its_interval_are_those_of_the_average(name):
    model, y = fitted(name)
    means = model.sample_function(X).mean(axis=1)
    error = np.hypot(stats.sem(y[ARM == 0]), stats.sem(y[ARM == 1])) / 2
    assert means.mean() == pytest.approx(y.mean(), abs=0.3 * error)
    assert 0.8 < means.std() / error < 1.25
    assert "add up to" not in " ".join(each.text for each in model.diagnose().warnings)


@each_table
@pytest.mark.parametrize("arm", [0, 1])
def test_each_arm_adds_up(name, arm):
    """Arms that do not differ are rightly pooled, which moves each by up to a standard error."""
    (model, y), rows = fitted(name), arm == ARM
    means, are_alike = model.sample_function(X[rows]).mean(axis=1), name == "heavy claims"
    error = np.std(y if are_alike else y[rows]) / np.sqrt(rows.sum())
    assert means.mean() == pytest.approx(y[rows].mean(), abs=(1.5 if are_alike else 0.6) * error)
    assert (0.5 if are_alike else 0.75) < means.std() / error < 1.5


@each_table
def test_the_quantiles_are_right_far_into_the_tail(name):
    (model, _), (_, chance, amounts) = fitted(name), TABLES[name]
    levels = np.array([0.25, 0.5, 0.9, 0.995])
    found = model.predict_quantiles(X[:40], 1 - chance * (1 - levels))
    errors = np.log(found / amounts.ppf(levels[:, None]).T[:40])
    for arm in (0, 1):
        assert np.all(np.abs(errors[arm::2].mean(axis=0)) < [0.35, 0.25, 0.25, 0.45])


def test_the_intervals_follow_a_spread_that_varies_in_a_small_table():
    X_small, y = X[:120], np.random.default_rng(3).lognormal(0, 0.3 + ARM[:120])
    model = fit("lognormal", X_small, y)
    low, high = np.log(model.predict_quantiles(X_small, [0.16, 0.84])).T
    for arm in (0, 1):
        assert np.mean(high - low, where=ARM[:120] == arm) == pytest.approx(0.6 + 2 * arm, rel=0.3)
    assert model.predict(X_small[::2]).mean() == pytest.approx(y[::2].mean(), rel=0.03)


def test_explanations_add_up_to_the_rescaled_mean():
    model, _ = fitted("unequal spread")
    explained = model.explain(X[:4])
    np.testing.assert_allclose(explained.sum(axis=1), model.predict(X[:4]))
    assert explained["arm"].iloc[1] - explained["arm"].iloc[0] == pytest.approx(48.5, rel=0.4)


def test_skewed_noise_alone_shows_no_skill():
    y = np.random.default_rng(5).gamma(0.4, 1, 200)
    assert abs(fit("lognormal", X[:200], y).diagnose().explained) < 0.05


def quick(family):
    return BesovRegressor(family=family, chains=2, draws=16, random_state=0, n_jobs=1)


def test_very_unequal_weights_add_up_and_do_not_move_a_mean():
    rng = np.random.default_rng(0)
    y, weights = rng.lognormal(3, 1.2, 100), rng.lognormal(0, 1.5, 100)
    model = quick("lognormal").fit(X[:100], y, sample_weight=weights)
    means = model.predict(X[:100], sample_weight=weights)
    np.testing.assert_allclose(means, model.predict(X[:100]))
    assert weights @ means == pytest.approx(weights @ y, rel=0.15)


@pytest.mark.parametrize("claims", [1, 3])
def test_a_very_few_claims_give_a_mean_of_their_size(claims, tmp_path):
    y = np.append(np.random.default_rng(0).lognormal(4, 1.3, claims), np.zeros(100 - claims))
    quick("hurdle").fit(X[:100], y).save(tmp_path / "model")
    model = load(tmp_path / "model").extend(4)
    assert model.posterior_.likelihood.kind == "hurdle"
    assert 1 / 3 < model.predict(X[:100]).mean() / y.mean() < 3


def test_a_constant_amount_is_no_trouble_to_the_sampler(tmp_path):
    model = quick("lognormal").set_params(draws=40, random_state=2).fit(X[:100], np.full(100, 7.0))
    assert "flexible lognormal" not in model.draws_.members
    assert not model.draws_.troubles
    model.save(tmp_path / "model")
    assert load(tmp_path / "model").extend(4).predict(X[:3]) == pytest.approx(7)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["lognormal", "hurdle"])
def test_claims_that_are_capped_at_a_limit_add_up_and_stay_near_it(family):
    """No smooth tail has such a heap, so only the two corrections can give these answers."""
    y = np.minimum(np.random.default_rng(6).lognormal(7, 1.2, ROWS), 5000)
    model = fit(family, X, y)
    assert model.predict(X).mean() == pytest.approx(y.mean(), abs=0.3 * stats.sem(y))
    assert model.predict_quantiles(X[:40], [0.99]).mean() == pytest.approx(5000, rel=0.5)


@pytest.mark.parametrize("family", ["hurdle", pytest.param("lognormal", marks=pytest.mark.slow)])
def test_no_quantile_passes_a_cap_on_the_claims(family):
    rng = np.random.default_rng(0)
    y = np.minimum(rng.lognormal(6 + 0.5 * ARM, 1), 2000)
    y *= (rng.random(ROWS) < 0.7) | (family == "lognormal")
    model = fit(family, X, y)
    upper = model.predict_quantiles(X[:2], [0.75, 0.99, 0.999])
    np.testing.assert_allclose(upper[:, 1:], 2000)
    np.testing.assert_allclose(upper[:, 0], [np.quantile(y[arm::2], 0.75) for arm in (0, 1)], 0.15)
    assert model.predict(X).sum() == pytest.approx(y.sum(), rel=0.02)
