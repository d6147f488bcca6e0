"""The estimator on the compiled sparse engine, as users meet it."""

import pickle

import numpy as np
import pytest
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import besovnet
from besovnet import BesovRegressor

pytestmark = pytest.mark.filterwarnings("ignore::besovnet.BesovWarning")
NEW = np.random.default_rng(1).random((400, 3))
TRUTH = 2.0 * (NEW[:, 0] > 0.5) + NEW[:, 1]


def small(**settings):
    return BesovRegressor(**{"chains": 2, "draws": 20, "random_state": 0} | settings)


@pytest.fixture(scope="module")
def fitted(data):
    return small().fit(*data)


@pytest.mark.slow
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


@pytest.mark.slow
@pytest.mark.parametrize("n_jobs", [1, 3])
def test_the_cores_do_not_change_the_result(data, fitted, n_jobs):
    np.testing.assert_array_equal(small(n_jobs=n_jobs).fit(*data).predict(NEW), fitted.predict(NEW))


@pytest.mark.slow
@pytest.mark.parametrize("factor", [1e-200, 2.54, 1e200])
def test_other_units_give_the_same_draws(data, fitted, factor):
    moved = small().fit(factor * (data[0] + 5), factor * (data[1] - 32))
    draws = moved.sample_function(factor * (NEW + 5)) / factor + 32
    np.testing.assert_allclose(draws, fitted.sample_function(NEW), rtol=0, atol=1e-6)


def test_a_small_signal_on_a_large_offset(data):
    model = small().fit(data[0], 1e9 + data[1])
    assert np.median(np.abs(model.predict(NEW) - 1e9 - TRUTH)) < 0.05


@pytest.mark.slow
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


@pytest.mark.slow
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
    model = small().fit(x, 3 * x[:, 0] + rng.normal(0, 0.05, 100))
    beyond, trend = [[-0.5], [1.5]], np.array([-1.5, 4.5])
    lower, upper = model.predict_interval(beyond, kind="credible").T
    assert np.all((lower < trend) & (trend < upper))
    assert np.all(upper - lower > 2 * np.ptp(model.predict_interval([[0.5]], kind="credible")))
    np.testing.assert_allclose(model.predict(beyond), trend, atol=0.3)


@pytest.mark.slow
@pytest.mark.parametrize("noise", ["auto", "constant", "varying", "student"])
@pytest.mark.parametrize(
    "change",
    [
        pytest.param(lambda X, y: (X[:2], y[:2]), id="two rows"),
        pytest.param(lambda X, y: (X.reshape(8, 45), y[:8]), id="more columns than rows"),
        pytest.param(lambda X, y: (np.ones((30, 2)), y[:30]), id="constant columns"),
        pytest.param(lambda X, y: (X[:4].repeat(8, 0), y[:4].repeat(8)), id="duplicate rows"),
        pytest.param(lambda X, y: (X[:30], np.full(30, 4.5)), id="constant y"),
    ],
)
def test_degenerate_tables_get_sensible_answers(data, change, noise):
    X, y = change(*data)
    model = small(draws=10, noise=noise).fit(X, y)
    mean, (lower, upper) = model.predict(X), model.predict_interval(X).T
    assert np.abs(mean - y).max() <= np.ptp(y)
    assert (lower < upper).all()
    assert np.mean((lower <= y) & (y <= upper)) >= 0.8
    assert np.isfinite(model.log_predictive_density(X, y)).all()


@pytest.mark.slow
def test_pipeline_cross_validation_and_pickle(data, fitted):
    pipeline = make_pipeline(StandardScaler(), small(draws=10))
    assert cross_val_score(pipeline, *data, cv=KFold(3)).mean() > 0.8
    copy = pickle.loads(pickle.dumps(fitted))
    np.testing.assert_array_equal(copy.predict_interval(NEW), fitted.predict_interval(NEW))
    assert len(copy.extend(1).draws_) == len(fitted.draws_) + 2
