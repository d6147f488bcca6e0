"""The estimator's own work, on the toy engine: shapes, units, tables and refusals."""

import math
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from estimator import toy_engine
from scipy import stats
from sklearn.exceptions import NotFittedError

import besovnet
from besovnet import Architecture, BesovRegressor, BesovWarning, InputError

pytestmark = [pytest.mark.usefixtures("toy"), pytest.mark.filterwarnings("error")]


def fit(X, y, **settings):
    return BesovRegressor(**{"random_state": 0, "verbose": False} | settings).fit(X, y)


def frame_of(X):
    return pd.DataFrame(X, columns=["dose", "age", "site"])


@pytest.mark.parametrize("noise", ["constant", "varying", "student", 0.1])
def test_the_methods_describe_one_predictive_law(data, noise):
    X, y = data
    model = fit(X, y, noise=noise, chains=3, draws=4)
    f, sd = model.sample_function(X), model.sample_noise_sd(X)
    assert f.shape == (12, 120)
    assert sd.shape == (12, 120 if noise == "varying" else 1)
    distributions = stats.norm(f, sd)
    if noise == "student":
        df = model.draws_.noise_df[:, None]
        distributions = stats.t(df, f, sd * np.sqrt((df - 2) / df))

    mean, spread = model.predict(X, return_std=True)
    np.testing.assert_array_equal(mean, model.predict(X))
    np.testing.assert_allclose(mean, f.mean(axis=0))
    np.testing.assert_allclose(spread**2, f.var(axis=0) + distributions.var().mean(axis=0))
    np.testing.assert_allclose(
        model.log_predictive_density(X, y), np.log(distributions.pdf(y).mean(axis=0))
    )
    lower, upper = model.predict_interval(X, level=0.8).T
    np.testing.assert_allclose(distributions.cdf(lower).mean(axis=0), 0.1, atol=1e-8)
    np.testing.assert_allclose(distributions.cdf(upper).mean(axis=0), 0.9, atol=1e-8)
    np.testing.assert_allclose(model.predict_quantiles(X, [0.9, 0.1]).T, [upper, lower])
    band = np.quantile(f, [0.025, 0.975], axis=0, method="weibull").T
    np.testing.assert_allclose(model.predict_interval(X, kind="credible"), band)


def test_a_known_sd_is_given_and_returned_in_the_units_of_y(data):
    X, y = data
    model = fit(X, 50 * y, noise=5)
    assert model.specification_.likelihood.sd == pytest.approx(5 / (50 * y.std()))
    np.testing.assert_allclose(model.sample_noise_sd(X), 5)


@pytest.mark.parametrize(("offset", "factor"), [(1e9, 1), (0, 1e-200), (0, 1e200), (-32, 1.8)])
@pytest.mark.parametrize("sd", [None, 0.1])
def test_results_follow_the_units_of_y(data, offset, factor, sd):
    X, y = data
    plain = fit(X, y, noise=sd or "constant")
    moved = fit(X, offset + factor * y, noise=sd * factor if sd else "constant")

    def close(theirs, ours):
        np.testing.assert_allclose(theirs, ours, rtol=0, atol=1e-5)

    close((moved.predict(X) - offset) / factor, plain.predict(X))
    close((moved.predict_interval(X) - offset) / factor, plain.predict_interval(X))
    close(moved.predict(X, return_std=True)[1] / factor, plain.predict(X, return_std=True)[1])
    densities = moved.log_predictive_density(X, offset + factor * y) + math.log(factor)
    close(densities, plain.log_predictive_density(X, y))


@pytest.mark.parametrize("constant", [0.0, -7.25, 1e-300, 1e300])
def test_a_constant_target_is_predicted_exactly(data, constant):
    X, _ = data
    model = fit(X, np.full(len(X), constant))
    np.testing.assert_array_equal(model.predict(X), constant)
    np.testing.assert_allclose(model.predict_interval(X), constant, rtol=1e-2, atol=1e-12)


def test_a_stated_model_is_clipped_at_f_and_flagged():
    x = np.linspace(0, 1, 50)[:, None]
    model = fit(x, 100 + 3 * x[:, 0], noise="constant", architecture=(1, 20))
    with pytest.warns(BesovWarning, match="2 of 2 rows have a value outside") as caught:
        far = model.sample_function([[-1e300], [1e300]])
    with pytest.warns(BesovWarning) as caught_too:
        model.predict_interval([[9.0]])
    assert caught[0].filename == caught_too[0].filename == __file__
    assert model.clip_ * model.posterior_.scale == pytest.approx(4 * 1.5)
    np.testing.assert_allclose(np.abs(far - 101.5), 4 * 1.5)


def test_the_default_follows_a_trend_out_of_the_data_and_past_f():
    x = np.linspace(0, 1, 50)[:, None]
    with pytest.warns(BesovWarning, match="outside"):
        near, far, wild = fit(x, 100 + 3 * x[:, 0]).predict([[1.5], [9.0], [1e300]])
    assert near == pytest.approx(104.5, abs=0.3)
    assert 101.5 + 4 * 1.5 < far < wild < math.inf
    assert far == pytest.approx(127, abs=7)


def test_frames_match_by_name_and_arrays_by_position(data):
    X, y = data
    frame, expected = frame_of(X), fit(X, y).predict(X)
    model = fit(frame, pd.Series(y, name="response"))
    assert (model.target_name_, list(model.feature_names_in_)) == ("response", list(frame))
    shuffled = frame[["site", "dose", "age"]].assign(extra="text")
    np.testing.assert_array_equal(model.predict(shuffled), expected)
    polars = pl.from_pandas(frame)
    np.testing.assert_array_equal(fit(polars, pl.Series("y", y)).predict(polars), expected)
    with pytest.warns(BesovWarning, match="no column names"):
        np.testing.assert_array_equal(model.predict(X), expected)
    assert not hasattr(model.fit(X, y), "feature_names_in_")


def test_columns_left_out_are_announced_and_the_training_data_are_a_copy(data):
    frame, y = frame_of(data[0]).assign(id=range(120)), data[1].copy()
    with pytest.warns(BesovWarning, match="identifiers: 'id'"):
        model = fit(frame, y)
    frame.iloc[:, 0], y[:] = 0.0, 0.0
    pd.testing.assert_frame_equal(model.X_train_, frame_of(data[0]))
    np.testing.assert_array_equal(model.y_train_, data[1])


@pytest.mark.parametrize("table", [np.asarray, frame_of, lambda X: pl.from_pandas(frame_of(X))])
def test_a_long_table_goes_block_by_block(data, monkeypatch, table):
    model = fit(table(data[0]), data[1])
    X = np.random.default_rng(1).random((2500, 3))
    whole = model.predict_interval(table(X)), model.log_predictive_density(table(X), X[:, 0])
    monkeypatch.setattr("besovnet.encoding.encoder._BLOCK_CELLS", 1)
    np.testing.assert_array_equal(model.predict_interval(table(X)), whole[0])
    np.testing.assert_array_equal(model.log_predictive_density(table(X), X[:, 0]), whole[1])
    X[[3, 2400], 1] = 9.0
    with pytest.warns(BesovWarning, match="2 of 2,500 rows"):
        model.predict(table(X))
    X[2222, 1] = np.inf
    with pytest.raises(InputError, match=r"'(x1|age)'.* row 2222 "):
        model.predict(table(X))


@pytest.mark.slow
def test_prediction_never_holds_all_draws_at_all_rows(data):
    model = fit(*data, draws=200, n_jobs=2)
    X = np.random.default_rng(1).random((30_000, 3))
    model.predict_interval(X[:1])
    tracemalloc.start()
    model.predict_interval(X), model.predict(X, return_std=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(model.draws_) * len(X) * 8 / 3


def test_no_rows_give_no_predictions(data):
    model, none = fit(*data), np.empty((0, 3))
    assert model.predict(none).shape == (0,)
    assert model.predict_interval(none).shape == (0, 2)


def spoiled(y, value):
    return [*y[:17], value, *y[18:]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda y: spoiled(y, np.nan), r"y is missing \(NaN\) in row 17 "),
        (lambda y: spoiled(y, None), r"missing \(NaN\) in row 17 "),
        (lambda y: pd.Series(spoiled(y, np.inf), name="cost"), "'cost' is infinite in row 17 "),
        (lambda y: pd.Series(spoiled(y, pd.NA), range(100, 220)), "row 17 .*label is 117"),
        (lambda y: pl.Series("cost", spoiled(y, None)), "'cost' is missing .* row 17 "),
        (lambda y: np.ma.masked_array(y, np.arange(120) == 17), "missing .* row 17 "),
        (lambda y: spoiled(y, "high"), "row 17 .* has 'high'"),
        (lambda y: spoiled(y, 1.7e308), "row 17 .* beyond"),
        (lambda y: spoiled(y, [1, 2]), "one number a row"),
        (lambda y: y[:-1], "X has 120 rows but y has 119"),
        (lambda y: np.column_stack([y, y]), r"shape is \(120, 2\)"),
        (lambda y: pd.Series(pd.date_range("2020-01-01", periods=120)), "dates"),
        (lambda y: y * 1e-310, "smaller units"),
        (lambda y: "cost", "not a column's name"),
    ],
)
def test_a_bad_target_is_refused_with_its_row(data, change, message):
    with pytest.raises(InputError, match=message):
        fit(data[0], change(data[1]))


def test_a_target_left_among_the_inputs_is_pointed_out(data):
    frame = frame_of(data[0])
    with pytest.warns(BesovWarning, match="'age' is also a column of X"):
        fit(frame, frame.age)


def test_rows_that_are_labelled_in_another_order_are_pointed_out(data):
    frame, y = frame_of(data[0]), pd.Series(data[1])
    with pytest.warns(BesovWarning, match="another order"):
        fit(frame, y.sort_values())


@pytest.mark.parametrize(
    ("name", "values"),
    {
        "engine": ["Sparse", None, ["sparse"]],
        "prior": [3, [], ["horseshoe"], stats.norm()],
        "architecture": ["deep", 3, (1, 2, 3), np.ones((2, 2))],
        "family": ["binomial", "classes", None],
        "noise": ["gaussian", "0.1", -1, math.nan, math.inf, True, None, np.ones(120), 1e-12],
        "chains": [0, 2.5, "4", True, 10**6],
        "draws": [-1, 1.0, 10**12],
        "sampler": [1],
        "s": [0, math.inf, "1", 10**400],
        "p": [0, math.nan, None],
        "bound_constant": [-1],
        "n_jobs": [0, 1.5, "all"],
        "random_state": [-1, 0.5, "0", 2**64, True],
        "verbose": ["no"],
    }.items(),
)
def test_a_bad_setting_is_refused_by_name(data, name, values):
    for value in values:
        with pytest.raises(InputError, match=rf"^{name}\b"):
            fit(*data, **{name: value})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model, X: model.predict_interval(X, level=95), "level must be strictly between"),
        (lambda model, X: model.predict_interval(X, kind="confidence"), "kind must be"),
        (lambda model, X: model.predict_quantiles(X, [0.5, 1]), "quantiles must be"),
        (lambda model, X: model.predict_quantiles(X, []), "quantiles must be"),
        (lambda model, X: model.predict(X.drop(columns="age")), "needs the column 'age'"),
        (lambda model, X: model.sample_noise_sd(X.drop(columns="age")), "needs the column 'age'"),
        (lambda model, X: model.predict(np.ones((4, 2))), "X has 2 features"),
        (lambda model, X: model.log_predictive_density(X, [1.0]), "120 rows but y has 1"),
        (lambda model, X: model.extend(0), "draws must be"),
        (lambda model, X: model.save(None), "path must be"),
        (lambda model, X: model.fit(X[:1], [1.0]), "at least 2 rows"),
        (lambda model, X: model.fit(X, X.dose, np.ones(120)), "checkpoint must be"),
    ],
)
def test_a_bad_call_is_refused_and_leaves_the_model_whole(data, call, message):
    X = frame_of(data[0])
    model = fit(X, data[1])
    before = model.predict(X)
    with pytest.raises(InputError, match=message):
        call(model, X)
    np.testing.assert_array_equal(model.predict(X), before)


def test_an_unfitted_model_says_so(tmp_path):
    with pytest.raises(NotFittedError):
        BesovRegressor().save(tmp_path / "model")
    with pytest.raises(NotFittedError):
        BesovRegressor().extend(5)


@pytest.mark.parametrize("given", [(2, 8), [np.int64(2), 8], Architecture(2, 8)])
def test_an_architecture_may_be_a_pair(data, given):
    assert fit(*data, architecture=given).specification_.architecture == Architecture(2, 8)


@pytest.mark.parametrize(
    "make", [int, np.random.RandomState, np.random.default_rng, lambda _: None]
)
def test_every_kind_of_random_state_gives_a_seed_that_repeats_the_fit(data, make):
    X, y = data
    model, other = fit(X, y, random_state=make(5)), fit(X, y, random_state=make(6))
    assert (model.predict(X) != other.predict(X)).all()
    np.testing.assert_array_equal(fit(X, y, random_state=model.seed_).predict(X), model.predict(X))
    if make(5) is not None:
        assert fit(X, y, random_state=make(5)).seed_ == model.seed_


def test_the_engines_troubles_become_warnings(data, toy):
    toy(troubles=("Chain 2 is frozen.", "Three steps diverged."))
    with pytest.warns(BesovWarning) as caught:
        fit(*data)
    assert [str(w.message) for w in caught] == ["Chain 2 is frozen.", "Three steps diverged."]
    assert {w.filename for w in caught} == {__file__}


def test_draws_that_are_not_finite_never_become_a_model(data, monkeypatch):
    draw = toy_engine.ToyRun._draw
    monkeypatch.setattr(toy_engine.ToyRun, "_draw", lambda *args: (draw(*args)[0], np.nan))
    with pytest.raises(InputError, match="Sampling broke down"):
        fit(*data)


def test_the_package_is_light_until_a_name_is_used():
    code = "import sys, besovnet; assert not {'numpy', 'sklearn', 'numba'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
    assert all(getattr(besovnet, name) for name in dir(besovnet))
    assert not hasattr(besovnet, "predict")
