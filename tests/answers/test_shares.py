"""Shares and successes keep the mean of y at any rate, and whatever their distribution."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import besovnet
from besovnet import BesovRegressor
from besovnet.likelihoods.binomial import Binomial
from besovnet.likelihoods.counts import log_rising
from besovnet.model.observations import Observations

pytestmark = pytest.mark.filterwarnings("ignore::besovnet.BesovWarning")
ROWS = 300
ARM = np.arange(ROWS) % 2
X = pd.DataFrame({"arm": ARM, "x": np.random.default_rng(0).random(ROWS)})


def fit(y, trials=None, X=X, **settings):
    family = "beta" if trials is None else "binomial"
    model = BesovRegressor(family=family, chains=4, draws=25, random_state=0, n_jobs=1, **settings)
    return model.fit(X, y, trials=trials)


def with_pile(rng, pile):
    return np.where(rng.random(ROWS) < 0.1 + 0.2 * ARM, pile, rng.beta(2, 5, ROWS))


# Each gives y and the trials.
SAMPLES = {
    "tiny shares": lambda rng: (1e-9 * rng.gamma(2, 1 + 2 * ARM), None),
    "tiny shares and zeros": lambda rng: (1e-4 * rng.poisson(1 + 2 * ARM) * rng.random(ROWS), None),
    "rates far apart": lambda rng: (np.where(ARM, 0.1, 1e-4) * rng.gamma(4, 1 / 4, ROWS), None),
    "scattered next to 1": lambda rng: (with_pile(rng, 1 - 1e-4 * rng.random(ROWS)), None),
    "rare failures": lambda rng: (rng.binomial(10**7, 1e-7 * (1 + ARM)), 10**7),
    "nearly all succeed": lambda rng: (10**12 - rng.poisson(10 + 10 * ARM), 10**12),
    "rare and spread": lambda rng: (rng.binomial(10**6, 1e-5 * rng.gamma(1, 1 + 2 * ARM)), 10**6),
    "some rows all succeed": lambda rng: (rng.binomial(1000, with_pile(rng, 1.0)), 1000),
}


def assert_agrees_with_each_arm(model, y, trials=None):
    draws = model.sample_function(X, trials=trials)
    for rows in (ARM == 0, ARM == 1):
        means, error = draws[:, rows].mean(axis=1), stats.sem(y[rows])
        assert abs(means.mean() - y[rows].mean()) < 0.6 * error
        assert 0.7 < means.std() / error < 1.5


@pytest.mark.parametrize("name", SAMPLES)
def test_each_arm_gets_its_mean_and_its_standard_error(name):
    y, trials = SAMPLES[name](np.random.default_rng(1))
    assert_agrees_with_each_arm(fit(y, trials), y, trials)


def test_an_end_that_no_row_has_adds_nothing_to_the_spread():
    y = np.random.default_rng(2).beta(3, 10_000, ROWS)
    model = fit(y)
    assert model.predict(X, return_std=True)[1].mean() == pytest.approx(y.std(), rel=0.1)
    assert model.predict_quantiles(X[:1], [0.9999]).item() < 0.003
    assert np.isfinite(model.log_predictive_density(X[:2], [0, 1])).all()


def test_a_pile_next_to_an_end_is_that_end(tmp_path):
    y = with_pile(np.random.default_rng(3), 0.9999)
    fit(y).save(tmp_path / "model")
    model = besovnet.load(tmp_path / "model")
    assert_agrees_with_each_arm(model, y)
    np.testing.assert_array_equal(model.y_train_, y)
    median, top = model.predict_quantiles(X[ARM == 1], [0.5, 0.9]).mean(axis=0)
    assert median == pytest.approx(np.median(y[ARM == 1]), abs=0.04)
    assert top == pytest.approx(0.9999, abs=1e-9)


def test_the_constant_that_a_fit_must_beat_has_the_right_mean_too():
    rng = np.random.default_rng(4)
    y = np.where(rng.random(ROWS) < 0.2, 1 - 1e-4 * rng.random(ROWS), rng.beta(2, 5, ROWS))
    assert abs(fit(y).diagnose().explained) < 0.02


def test_binomial_counts_are_not_moved_by_the_calibration():
    cells = pd.DataFrame({"cell": list("abc")})
    model = fit([0, 3, 40], 100, cells)
    assert np.abs(model.draws_.parameters["calibration"]).max() < 1e-3


def test_clinics_keep_their_overdispersion():
    cells = pd.DataFrame({"clinic": [f"c{n // 2}" for n in range(24)], "arm": ARM[:24]})
    rng = np.random.default_rng(5)
    model = fit(rng.binomial(500, rng.beta(3, 7, 24)), 500, cells, treatment="arm")
    assert 5 < np.median(model.draws_.parameters["size"]) < 30  # The truth is 10.


@pytest.mark.parametrize(
    ("levels", "is_dispersed"),
    [
        ((2, 2), False),
        ((3, 3), False),
        ((6, 2), False),
        ((30,), False),
        ((8, 2), True),
        ((2, 2, 2, 2), True),
    ],
)
def test_a_table_is_overdispersed_where_that_can_be_told_from_an_interaction(levels, is_dispersed):
    cells = pd.DataFrame(itertools.product(*map(range, levels))).astype("category")
    inputs, trials = 2.0 * pd.get_dummies(cells).to_numpy() - 1, np.full(len(cells), 50.0)
    data = Observations(inputs, np.full(len(cells), 0.3), trials, trials=trials)
    assert Binomial.standardisation(data).settings.is_dispersed == is_dispersed


@pytest.mark.parametrize("size", [0.01, 999.0, 1001.0, 1e9, 1e18])
def test_the_rising_factorial_keeps_its_digits_at_any_size(size):
    expected = np.append(0, np.cumsum(special.log1p(np.arange(2000) / size)))
    np.testing.assert_allclose(log_rising(size, np.arange(2001)), expected, atol=1e-9)
