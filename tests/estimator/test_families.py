"""Counts and amounts; weights, exposure, wild rows and groups."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import simulations
from scipy import stats
from stacks import give_all_chains_to

from besovnet import BesovRegressor, BesovWarning, InputError

pytestmark = pytest.mark.filterwarnings("error")
RNG = np.random.default_rng(0)
X = RNG.random((200, 2))
RATE, YEARS = np.where(X[:, 0] > 0.5, 6.0, 1.5), RNG.uniform(0.5, 4, 200)
COUNTS, NUMBERS = RNG.poisson(RATE * YEARS), RNG.normal(RATE, 0.5)


def fit(X, y, sample_weight=None, exposure=None, **settings):
    model = BesovRegressor(**{"chains": 2, "draws": 20, "random_state": 0, "n_jobs": 1} | settings)
    return model.fit(X, y, sample_weight=sample_weight, exposure=exposure)


def changed(values, value):
    return np.where(np.arange(len(values)) == 17, value, values)


@pytest.mark.parametrize("family", ["poisson", "negbin"])
def test_counts_with_an_exposure(shared_fit, family):
    model, data = shared_fit(family), simulations.SIMULATIONS[family]
    X, y, years = data.X, data.y, data.known["exposure"]
    rates = model.predict(X, exposure=1)
    assert np.median(np.abs(np.log(rates / data.truth))) < 0.15
    np.testing.assert_allclose(model.predict(X, exposure=years), rates * years)
    with pytest.warns(BesovWarning, match="for an exposure of 1"):
        np.testing.assert_array_equal(model.predict(X), rates)
    lower, upper = ends = model.predict_interval(X, level=0.9, exposure=years).T
    assert np.all((ends >= 0) & (ends == ends.round()))
    assert 0.87 < np.mean((lower <= y) & (y <= upper)) < 0.99
    each = model.log_predictive_density(X.iloc[[0] * 400], np.arange(400), exposure=2)
    assert np.exp(each).sum() == pytest.approx(1)
    tolerance = 1e-3 if model._fit.posterior.rare else 1e-6  # A rare component has a long tail.
    assert np.exp(each) @ np.arange(400) == pytest.approx(2 * rates[0], rel=tolerance)
    if family == "negbin":
        assert 2.5 < np.median(model.draws_.parameters["size"]) < 7


def test_the_units_of_the_exposure_do_not_matter():
    years, days = (fit(X, COUNTS, exposure=YEARS * each, family="poisson") for each in (1, 365.25))
    ratios = days.predict(X, exposure=365.25) / years.predict(X, exposure=1)
    assert np.median(np.abs(np.log(ratios))) < 0.03


@pytest.mark.slow
@pytest.mark.parametrize("family", ["poisson", "negbin"])
def test_counts_in_the_thousands(family):
    y = np.random.default_rng(3).poisson(2000 * RATE)
    model = fit(X, y, family=family, draws=30)
    assert np.median(np.abs(model.predict(X) / (2000 * RATE) - 1)) < 0.01


@pytest.mark.parametrize("family", ["poisson", "negbin"])
def test_counts_that_are_all_zero(family):
    model = fit(X[:50], np.zeros(50), family=family, draws=10)
    assert 0 < model.predict(X[:50]).max() < 0.1


def test_an_amount_is_predicted_by_its_mean_in_its_own_units(shared_fit):
    model, data = shared_fit("lognormal"), simulations.SIMULATIONS["lognormal"]
    X, y, truth = data.X, data.y, stats.lognorm(0.8, scale=1e4 * simulations.RATE)
    assert np.median(model.predict(X) / truth.mean()) == pytest.approx(1, abs=0.15)
    assert np.median(model.predict_quantiles(X, [0.5])[:, 0] / truth.median()) < 1.1
    assert model.predict_interval(X, level=1 - 1e-9).min() > 0
    new = [truth.rvs(random_state=seed) for seed in range(5)]
    losses = [truth.logpdf(each) - model.log_predictive_density(X, each) for each in new]
    assert np.mean(losses) == pytest.approx(0, abs=0.06)
    np.testing.assert_allclose(replace(data, y=y / 7).fit().predict(X), model.predict(X) / 7)


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (changed(COUNTS, -1), {"family": "poisson"}, "is -1 in row 17 .* whole numbers"),
        (changed(COUNTS, 2.5), {"family": "negbin"}, r"is 2\.5 in row 17 .* give the exposure"),
        (changed(RATE, 0), {"family": "lognormal"}, "is 0 in row 17 .* must be positive"),
        (COUNTS, {"family": "poisson", "engine": "dense"}, 'use engine="sparse"'),
        (COUNTS, {"family": "poisson", "noise": "student"}, "belongs to the Gaussian family"),
        (COUNTS, {"exposure": YEARS}, "multiplies the mean of a count"),
        (COUNTS, {"family": "poisson", "exposure": changed(YEARS, -2)}, "is -2 in row 17 "),
        (COUNTS + 1, {"family": "poisson", "exposure": changed(YEARS, 0)}, "17 .*exposure is 0"),
        (COUNTS, {"family": "poisson", "exposure": "years"}, "not a column's name"),
        (NUMBERS, {"sample_weight": changed(YEARS, -1)}, "sample_weight is -1 in row 17 "),
        (NUMBERS, {"sample_weight": changed(YEARS, np.nan)}, "sample_weight is missing.* 17 "),
        (NUMBERS, {"sample_weight": YEARS[1:]}, "200 rows but sample_weight has 199"),
        (NUMBERS, {"sample_weight": 0 * YEARS}, "Every weight is zero"),
        (NUMBERS, {"sample_weight": changed(0 * YEARS, 1)}, "at least 2 rows"),
    ],
)
def test_what_a_family_cannot_take_is_refused(y, options, message):
    with pytest.raises(InputError, match=message):
        fit(X, y, **options)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_weight_of_zero_leaves_the_row_out_however_wrong_it_is(family):
    kept, spoiled = np.arange(200) != 17, np.column_stack([changed(X[:, 0], 1e9), X[:, 1]])
    weighted = fit(spoiled, changed(COUNTS, -1e9), kept, family=family, draws=2)
    shorter = fit(X[kept], COUNTS[kept], family=family, draws=2)
    np.testing.assert_array_equal(weighted.predict(X[kept]), shorter.predict(X[kept]))


def test_a_row_with_no_exposure_and_no_event_is_left_out(toy):
    model = fit(X, changed(COUNTS, 0), exposure=changed(YEARS, 0), family="poisson")
    assert len(model.y_train_) == 199


@pytest.mark.parametrize("noise", ["auto", "constant"])
def test_a_weight_in_any_units_divides_the_variance(noise):
    weights = np.where(np.arange(200) % 2, 25.0, 1.0)
    y = np.random.default_rng(1).normal(RATE, weights**-0.5)
    model, other = (fit(X, y, weights * unit, noise=noise) for unit in (1, 1e-7 / 3))
    np.testing.assert_array_equal(model.predict(X), other.predict(X))
    for weight, sd in ((1, 1.0), (25, 0.2), (None, 13**-0.5)):
        found = model.sample_noise_sd(X, sample_weight=weight)
        assert np.median(found) == pytest.approx(sd, rel=0.2)
    np.testing.assert_allclose(
        model.predict_interval(X, sample_weight=weights),
        other.predict_interval(X, sample_weight=weights * 1e-7 / 3),
    )


def test_a_weight_counts_as_that_many_rows_of_counts():
    x, y = np.repeat([[0.0], [1.0]], 4, axis=0), np.array([0, 1, 2, 3, 2, 4, 5, 7])
    counts = np.array([20, 25, 10, 5, 3, 6, 4, 2])
    grouped = fit(x, y, counts, family="poisson", draws=60)
    repeated = fit(x.repeat(counts, axis=0), y.repeat(counts), family="poisson", draws=60)
    for model in (grouped, repeated):
        draws = model.sample_function([[0.0], [1.0]])
        np.testing.assert_allclose(draws.mean(axis=0), [1.0, 64 / 15], rtol=0.08)
        np.testing.assert_allclose(draws.std(axis=0), [60**-0.5, 8 / 15], rtol=0.3)


def test_the_units_of_relative_weights_do_not_matter(toy):
    weights = YEARS * np.pi
    large, small = (fit(X, COUNTS, unit * weights, family="poisson") for unit in (1000, 0.001))
    np.testing.assert_allclose(large._fit.data.weights, small._fit.data.weights)
    assert large._fit.data.weights.sum() == pytest.approx(weights.sum() ** 2 / np.sum(weights**2))


def test_a_wild_row_is_named_and_costs_the_others_nothing():
    kept = np.arange(200) != 17
    with pytest.warns(BesovWarning, match="is -999 in row 17 .*leaves it out, as a code"):
        model = fit(X, changed(NUMBERS, -999), draws=10)
    clean = fit(X[kept], NUMBERS[kept], draws=10)
    assert np.median(np.abs(model.predict(X) - clean.predict(X))) < 0.05
    assert len(model.y_train_) == 200


def test_other_noises_keep_a_wild_row_and_say_so(toy):
    with pytest.warns(BesovWarning, match="is 123456 in row 17 .*keeps it.*slip"):
        fit(X, changed(NUMBERS, 123456), noise="constant")


def test_rare_levels_are_shrunk_and_an_unseen_one_has_a_wider_interval():
    rng = np.random.default_rng(0)
    subject = np.append(np.arange(20).repeat(8), np.arange(20, 40))
    effects = rng.normal(0, 1, 40)
    y = rng.normal(effects[subject], 0.7)
    X = pd.DataFrame({"subject": [f"s{each}" for each in subject]})
    model = fit(X, y, chains=6, draws=20)
    known = pd.DataFrame({"subject": [f"s{each}" for each in range(40)]})
    assert 0.45 < np.polyfit(y[160:], model.predict(known)[20:], 1)[0] < 0.85  # 2/3 in theory
    with pytest.warns(BesovWarning, match="not seen in training"):
        draws = model.sample_function(pd.DataFrame({"subject": ["new"]}))
    assert draws.std() == pytest.approx(effects.std(), rel=0.3)
    assert draws.std() > 2.5 * model.sample_function(known[:20]).std(axis=0).mean()


def test_an_unseen_level_is_as_uncertain_where_the_process_carries_the_levels(monkeypatch):
    give_all_chains_to("process", monkeypatch)
    rng, subject = np.random.default_rng(0), np.arange(30).repeat(6)
    effects = rng.normal(0, 1, 30)
    X = pd.DataFrame({"subject": [f"s{each}" for each in subject]})
    model = fit(X, rng.normal(effects[subject], 0.7), chains=4)
    assert set(model.draws_.members) == {"process"}
    with pytest.warns(BesovWarning, match="not seen in training"):
        draws = model.sample_function(pd.DataFrame({"subject": ["new"]}))
    assert draws.std() == pytest.approx(effects.std(), rel=0.3)
