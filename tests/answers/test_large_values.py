"""Large values of y that are real stay in the fit, and predictions go where the draws agree."""

import warnings

import numpy as np
import pandas as pd
import pytest
from answers.fits import classifier, regressor, said
from scipy.special import softmax

from besovnet import BesovWarning

pytestmark = pytest.mark.filterwarnings("ignore::besovnet.BesovWarning")
slow = pytest.mark.slow


def wave(seed=0, rows=150):
    rng = np.random.default_rng(seed)
    X = rng.random((rows, 2))
    truth = 10 + np.sin(6 * X[:, 0])
    return X, rng.normal(truth, 0.1), truth


def test_a_rare_and_dear_product_gets_its_price():
    rng = np.random.default_rng(1)
    prices = {"pen": 3, "paper": 8, "ink": 20, "copier": 2400}
    item = pd.Series(np.repeat(list(prices), [70, 60, 60, 10]))
    model = regressor().fit(item.to_frame("item"), item.map(prices) * rng.normal(1, 0.03, 200))
    found = model.predict(pd.DataFrame({"item": list(prices)}))
    np.testing.assert_allclose(found, list(prices.values()), rtol=0.05, atol=2)
    assert not model._fit.notices


@pytest.mark.parametrize(
    ("seed", "step"),
    [(0, 50), pytest.param(1, -1000, marks=slow), pytest.param(2, 1e5, marks=slow)],
)
def test_a_large_step_that_an_input_explains_shifts_the_predictions_by_that_step(seed, step):
    X, y, _ = wave(seed)
    X[:, 1] = np.arange(len(y)) % 10 == 0
    plain, stepped = (regressor().fit(X, y + size * X[:, 1]).predict(X) for size in (0, step))
    np.testing.assert_allclose(stepped - plain, step * X[:, 1], atol=0.01 * abs(step))


def test_a_plateau_that_needs_two_inputs_is_kept():
    X, y, _ = wave(rows=250)
    y = y + 40 * ((X[:, 0] < 0.35) & (X[:, 1] > 0.6))
    model = regressor().fit(X, y)
    assert not model._fit.set_aside.any()
    np.testing.assert_allclose(model.predict([[0.2, 0.85], [0.8, 0.2]]), [50.9, 9], atol=2)


TOTALS = {
    "rare losses": ("gaussian", lambda rng, m: np.where(np.arange(len(m)) % 20, m, 900 + 20 * m)),
    "skewed": ("gaussian", lambda rng, m: m * rng.lognormal(0, 1, len(m))),
    "mostly zeros": ("gaussian", lambda rng, m: rng.gamma(2, m) * (rng.random(len(m)) < 0.2)),
    "counts": ("negbin", lambda rng, m: rng.poisson(rng.gamma(1, m))),
}


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=slow if place else ()) for place, name in enumerate(TOTALS)]
)
def test_predictions_sum_to_the_total(name):
    rng, (family, draw) = np.random.default_rng(0), TOTALS[name]
    X = rng.random((240, 2))
    y = draw(rng, rng.gamma(30, (5 + 5 * X[:, 0]) / 30))
    total = regressor(family=family).fit(X, y).predict(X).sum()
    assert total == pytest.approx(y.sum(), rel=0.1)


@pytest.mark.parametrize(
    ("value", "fate"), [(-999, "leaves it out, as a code"), (1e7, "over 99% of y's total")]
)
def test_the_median_survives_one_mistake_and_the_warning_says_what_became_of_it(value, fate):
    X, y, truth = wave()
    y[40] = value
    with pytest.warns(BesovWarning, match=f"in row 40.*{fate}.*keep_outliers="):
        model = regressor().fit(X, y)
    assert np.sqrt(np.mean((model.predict_quantiles(X, [0.5])[:, 0] - truth) ** 2)) < 0.07
    assert "Outliers aside" in said(model)


def test_keep_outliers_keeps_every_row():
    X, y, _ = wave()
    y[40] = 9999
    with warnings.catch_warnings():
        warnings.simplefilter("error", BesovWarning)
        model = regressor(keep_outliers=True).fit(X, y)
    assert not model._fit.set_aside.any()
    assert model.predict(X).sum() == pytest.approx(y.sum(), rel=0.01)


@pytest.fixture(scope="module")
def extras():
    """Five extras add 4 each to a price of 50, and no row has more than three."""
    rng = np.random.default_rng(0)
    X = 1.0 * (rng.random((300, 5)) < 0.25)
    X = X[X.sum(axis=1) <= 3]
    return regressor().fit(X, rng.normal(50 + 4 * X.sum(axis=1), 0.3))


def test_effects_add_up_beyond_the_range_of_y(extras):
    assert extras.y_train_.max() < 63
    assert extras.predict(np.ones((1, 5)))[0] == pytest.approx(70, abs=1)


def test_shapley_values_follow_the_prediction_there(extras):
    found = extras.explain(np.ones((1, 5))).iloc[0]
    assert found.sum() == pytest.approx(extras.predict(np.ones((1, 5)))[0], abs=1e-6)
    np.testing.assert_allclose(found.iloc[1:], 4 * (1 - extras.X_train_.mean()), atol=0.3)


@pytest.fixture(scope="module")
def line():
    rng = np.random.default_rng(0)
    X = rng.random((150, 2))
    return regressor().fit(X, rng.normal(10 * X[:, 0], 0.2))


def test_a_trend_is_followed_far_out(line):
    np.testing.assert_allclose(line.predict([[6, 0.5], [-5, 0.5]]), [60, -50], rtol=0.15)


def test_a_wild_value_of_an_idle_column_does_no_harm(line):
    np.testing.assert_allclose(line.predict([[0.5, 1e6], [0.5, -1e9]]), 5, atol=0.5)


def test_well_separated_classes_get_sharp_probabilities():
    rng = np.random.default_rng(0)
    X, turns = rng.normal(size=(1300, 2)), np.pi / 2 * np.arange(4)
    chances = softmax(10 * X @ [np.cos(turns), np.sin(turns)], axis=1)
    y = rng.multinomial(1, chances).argmax(axis=1)
    model = classifier(draws=20).fit(X[:300], y[:300])
    least = -np.log(chances[np.arange(1300), y])[300:].mean()
    assert -model.log_predictive_density(X[300:], y[300:]).mean() < least + 0.06
    assert np.all(model.predict_proba([[3, 1], [-1, 3]])[[0, 1], [0, 1]] > 0.97)
