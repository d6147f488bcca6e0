"""The summary's baselines and wording, Sobol indices, new levels, and weights as precisions."""

import numpy as np
import pandas as pd
import pytest
from answers.fits import regressor, said

import besovnet
from besovnet import InputError
from besovnet.report import page

pytestmark = pytest.mark.filterwarnings("ignore::besovnet.BesovWarning")


def test_the_linear_baseline_is_the_least_squares_line_of_a_skewed_column():
    rng = np.random.default_rng(1)
    x = rng.lognormal(0, 2, 200)
    found = regressor(chains=2, draws=4).fit(x[:, None], rng.normal(5 * x, 2)).diagnose()
    assert found.linear_rmse == pytest.approx(2, rel=0.2)


@pytest.fixture(scope="module")
def simulator():
    rng = np.random.default_rng(0)
    runs = pd.DataFrame({"load": rng.normal(size=40), "span": rng.uniform(-2, 2, 40)})
    return regressor(noise=0).fit(runs, runs.load + runs.span)


def test_without_noise_the_summary_gives_no_advice_meant_for_noise():
    X = np.random.default_rng(0).random((50, 2))
    text = said(regressor(noise=0).fit(X, np.exp(3 * X[:, 0]) * np.sin(5 * X[:, 1])))
    assert "error (RMSE) between the runs is" in text
    for advice in ("noise=", "sd to be learned", "outliers", "slip", "spread changes"):
        assert advice not in text


def test_without_noise_there_is_no_log_score(simulator, monkeypatch):
    monkeypatch.setattr(page, "_svg", lambda panel, wide: "")
    found = simulator.diagnose()
    assert np.isnan([found.log_score, found.log_score_se]).all()
    assert found.rows[["log_score", "psis_log_score"]].isna().all(axis=None)
    assert "Log score" not in page._render(simulator._fit, None, None, False)


def test_sobol_indices_are_for_the_rows_own_spread(simulator):
    variances = simulator.X_train_.var()
    np.testing.assert_allclose(simulator.sobol()["first"], variances / variances.sum(), atol=0.03)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("bounds", "share"),
    [
        ({"load": (-1, 1), "span": (-0.5, 0.5)}, 0.8),
        ({"load": (-1, 1), "span": [-1, 1]}, 0.25),
        ({"span": 0.5}, 1.0),
    ],
)
def test_bounds_set_how_columns_vary(simulator, bounds, share):
    found = simulator.sobol(bounds=bounds)
    np.testing.assert_allclose(found.loc["load", ["first", "total"]], share, atol=0.03)


@pytest.mark.parametrize(
    ("bounds", "message"),
    [
        ({"load": (1, -1)}, r"must be \(lowest, highest\)"),
        ({"lode": (0, 1)}, "lode"),
        ([(0, 1)], "bounds must map columns"),
        ({"load": []}, "value"),
    ],
)
def test_senseless_bounds_are_refused(simulator, bounds, message):
    with pytest.raises(InputError, match=message):
        simulator.sobol(bounds=bounds)


@pytest.fixture(scope="module")
def farms():
    rng, farm = np.random.default_rng(0), np.arange(200) % 25
    X = pd.DataFrame({"farm": [f"farm {each}" for each in farm], "rain": rng.random(200)})
    y = rng.normal(size=25)[farm] + 2 * X.rain + rng.normal(0, 0.2, 200)
    return regressor(draws=20).fit(X, y)


NEW = pd.DataFrame({"farm": [f"plot {each}" for each in range(64)], "rain": 0.5})


def test_each_new_level_has_an_effect_of_its_own(farms):
    draws = farms.sample_function(NEW)
    assert 0.6 < draws.std(axis=0).mean() < 1.4
    assert draws.mean(axis=1).std() < 0.35
    assert np.ptp(farms.predict(NEW)) < 0.2


def test_a_new_levels_effect_is_fixed_by_its_name_and_the_seed(farms, tmp_path):
    draws, rows = farms.sample_function(NEW), [9, 3, 9]
    np.testing.assert_array_equal(farms.sample_function(NEW.loc[rows]), draws[:, rows])
    farms.save(tmp_path / "model")
    np.testing.assert_array_equal(besovnet.load(tmp_path / "model").sample_function(NEW), draws)


def test_the_explanation_of_a_new_level_sums_to_its_prediction(farms):
    np.testing.assert_allclose(farms.explain(NEW[:2]).sum(axis=1), farms.predict(NEW[:2]))


def test_a_weighted_lognormal_contrast_does_not_depend_on_the_weights_units():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"treated": np.arange(120) % 2, "age": rng.random(120)})
    weights = rng.choice([1.0, 2.0], 120)
    y = np.exp(rng.normal(1 + X.treated + X.age, 0.4 / np.sqrt(weights)))
    small, large = (
        regressor(family="lognormal", chains=2)
        .fit(X, y, sample_weight=unit * weights)
        .contrast("treated", 0, 1)
        for unit in (1e-3, 1e3)
    )
    np.testing.assert_allclose(small, large, rtol=1e-4)
    assert small["mean"].iloc[0] == pytest.approx(8.5, rel=0.2)
