"""The estimator on the compiled sparse engine, as users meet it."""

import pickle

import numpy as np
import pytest
from simulations import SIMULATIONS
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import besovnet
from besovnet import BesovRegressor
from besovnet.family_names import FAMILIES

pytestmark = pytest.mark.filterwarnings("ignore::besovnet.BesovWarning")
NEW = np.random.default_rng(1).random((400, 3))
TRUTH = 2.0 * (NEW[:, 0] > 0.5) + NEW[:, 1]

# The largest `relative_error` allowed to each family's fit. It is larger where y is noisier.
LARGEST_ERRORS = {
    "gaussian": 0.1,
    "lognormal": 0.55,
    "poisson": 0.25,
    "negbin": 0.4,
    "hurdle": 0.4,
    "binomial": 0.15,
    "beta": 0.15,
    "binary": 0.3,
    "classes": 0.3,
    "ordinal": 0.4,
    "survival": 0.3,
}


def small(**settings):
    return BesovRegressor(**{"chains": 2, "draws": 20, "random_state": 0} | settings)


@pytest.fixture(scope="module")
def fitted(data):
    return small().fit(*data)


def relative_error(found, truth):
    """The RMSE over that of the best constant. No constant gets under 1, and a shuffle gets √2."""
    return np.sqrt(np.mean((found - truth) ** 2) / np.mean((truth - truth.mean(axis=0)) ** 2))


def test_every_family_is_simulated():
    assert FAMILIES.keys() - SIMULATIONS.keys() == {"hazards"}  # which is there as "survival"


@pytest.mark.parametrize("family", SIMULATIONS)
def test_each_family_finds_its_truth(shared_fit, family):
    data = SIMULATIONS[family]
    error = relative_error(data.estimate(shared_fit(family)), data.truth)
    assert error < LARGEST_ERRORS[family]


@pytest.mark.parametrize("noise", ["auto", "constant", "varying", "student", 0.1])
def test_each_kind_of_noise_finds_the_function_and_survives_its_file(data, tmp_path, noise):
    model = small(noise=noise).fit(*data)
    assert np.median(np.abs(model.predict(NEW) - TRUTH)) < 0.05
    assert 0.07 < np.median(model.sample_noise_sd(NEW)) < 0.14
    y = np.random.default_rng(2).normal(TRUTH, 0.1)
    lower, upper = model.predict_interval(NEW, level=0.9).T
    assert 0.82 < np.mean((lower <= y) & (y <= upper)) < 0.97

    model.save(tmp_path / "model")
    loaded = besovnet.load(tmp_path / "model")
    assert loaded.specification_ == model.specification_
    loaded.extend(2).extend(1), model.extend(3)
    assert len(loaded.draws_) == 46
    np.testing.assert_array_equal(loaded.predict_interval(NEW), model.predict_interval(NEW))


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_the_cores_do_not_change_the_result(data, fitted, n_jobs):
    np.testing.assert_array_equal(small(n_jobs=n_jobs).fit(*data).predict(NEW), fitted.predict(NEW))


@pytest.mark.parametrize("factor", [1e-200, 2.54, 1e200])
def test_other_units_give_the_same_draws(data, fitted, factor):
    moved = small().fit(factor * (data[0] + 5), factor * (data[1] - 32))
    draws = moved.sample_function(factor * (NEW + 5)) / factor + 32
    np.testing.assert_allclose(draws, fitted.sample_function(NEW), rtol=0, atol=1e-6)


def test_a_small_signal_on_a_large_offset(data):
    model = small().fit(data[0], 1e9 + data[1])
    assert np.median(np.abs(model.predict(NEW) - 1e9 - TRUTH)) < 0.05


@pytest.mark.parametrize("noise", ["constant", "student", "varying"])
def test_small_noisy_tables_are_not_interpolated(noise):
    covered = []  # 95% is a promise over tables, not for each one
    for rows, inputs in [(30, 5), (30, 30), (100, 5)]:
        rng = np.random.default_rng(rows + inputs)
        X = rng.random((rows + 500, inputs))
        y = rng.normal(3 * X[:, 0], 1)
        model = small(draws=60, noise=noise).fit(X[:rows], y[:rows])
        assert np.median(model.sample_noise_sd(X[:rows])) > 0.4
        lower, upper = model.predict_interval(X[rows:]).T
        covered.append((lower < y[rows:]) & (y[rows:] < upper))
    assert np.mean(covered) > 0.88


@pytest.mark.parametrize("seed", [0, 1])
def test_noise_that_is_mostly_zeros_gets_no_skill_and_a_nearly_flat_fit(seed):
    """Gaussian noise can shrink onto the zeros, and would then earn any log score."""
    rng = np.random.default_rng(seed)
    X, y = rng.random((60, 3)), rng.lognormal(size=60) * (rng.random(60) < 0.2)
    model = BesovRegressor(random_state=0).fit(X, y)
    assert model.diagnose().explained == 0
    assert not model.feature_importances_.any()
    assert np.hypot(model.predict(NEW).std(), y.std()) < 1.05 * y.std()  # its error, over the best


def test_a_trend_goes_on_past_the_data_with_growing_doubt():
    rng = np.random.default_rng(0)
    x = rng.random((100, 1))
    model = BesovRegressor(random_state=0).fit(x, 3 * x[:, 0] + rng.normal(0, 0.05, 100))
    beyond, trend = [[-0.5], [1.5]], np.array([-1.5, 4.5])
    lower, upper = model.predict_interval(beyond, kind="credible").T
    assert np.all((lower < trend) & (trend < upper))
    assert np.all(upper - lower > 2 * np.ptp(model.predict_interval([[0.5]], kind="credible")))
    np.testing.assert_allclose(model.predict(beyond), trend, atol=0.3)


def fit_of_a_degenerate_table(X, y, noise):
    """Its predictions for those rows, once its intervals and densities have been checked."""
    model = small(draws=10, noise=noise).fit(X, y)
    lower, upper = model.predict_interval(X).T
    assert (lower < upper).all()
    assert np.mean((lower <= y) & (y <= upper)) >= 0.8
    assert np.isfinite(model.log_predictive_density(X, y)).all()
    return model.predict(X)


each_noise = pytest.mark.parametrize("noise", ["auto", "constant", "varying", "student"])


@each_noise
@pytest.mark.parametrize(("rows", "columns"), [(2, 3), (8, 45)])
def test_with_fewer_rows_than_columns_the_fit_leans_towards_each_row(data, noise, rows, columns):
    X, y = data[0].reshape(-1, columns)[:rows], data[1][:rows]
    assert relative_error(fit_of_a_degenerate_table(X, y, noise), y) < 0.9


@each_noise
def test_constant_columns_give_the_mean_of_y(data, noise):
    y = data[1][:30]
    found = fit_of_a_degenerate_table(np.ones((30, 2)), y, noise)
    np.testing.assert_allclose(found, y.mean(), rtol=0, atol=y.std() / np.sqrt(30))


@each_noise
def test_duplicate_rows_give_their_own_y(data, noise):
    X, y = data[0][:4].repeat(8, axis=0), data[1][:4].repeat(8)
    np.testing.assert_allclose(fit_of_a_degenerate_table(X, y, noise), y, rtol=0, atol=0.02)


@each_noise
def test_a_constant_y_is_predicted(data, noise):
    found = fit_of_a_degenerate_table(data[0][:30], np.full(30, 4.5), noise)
    np.testing.assert_allclose(found, 4.5)


def test_pipeline_cross_validation_and_pickle(data, fitted):
    pipeline = make_pipeline(StandardScaler(), small(draws=10))
    assert cross_val_score(pipeline, *data, cv=KFold(3)).mean() > 0.8
    copy = pickle.loads(pickle.dumps(fitted))
    np.testing.assert_array_equal(copy.predict_interval(NEW), fitted.predict_interval(NEW))
    assert len(copy.extend(1).draws_) == len(fitted.draws_) + 2
