"""Contrasts beside the classical ones, in designs that limit which rows can be compared."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from lifelines import CoxPHFitter, KaplanMeierFitter
from lifelines.utils import restricted_mean_survival_time
from report import conjugate
from scipy.special import expit

from besovnet import BesovRegressor, BesovSurvival, BesovWarning, InputError
from besovnet.questions.overlap import common_support

BRIEF = {"chains": 4, "draws": 25, "random_state": 0, "n_jobs": 1}


def assert_agrees(found, formula, rows, widest=1.5):
    """The estimate is within half a standard error of least squares', and about as precise."""
    classical = smf.ols(formula, rows).fit()
    mean, lower, upper = found[["mean", "lower", "upper"]].iloc[0]
    assert mean == pytest.approx(classical.params["z"], abs=classical.bse["z"] / 2)
    assert 0.8 < (upper - lower) / np.ptp(classical.conf_int().loc["z"]) < widest


def test_three_arms_may_be_given_as_two_columns():
    rng = np.random.default_rng(0)
    arm = rng.integers(3, size=240)
    X = pd.DataFrame({"x": rng.normal(size=240), "z": 1 * (arm == 1), "other": 1 * (arm == 2)})
    y = rng.normal(X["x"] + X["z"] - 3 * X["other"])
    model = BesovRegressor(treatment="z", **BRIEF).fit(X, y)
    with pytest.warns(BesovWarning, match="the value of 'other' rules out") as said:
        found, given = model.contrast("z", 0, 1), model.contrast("z", 0, 1, X)
    assert_agrees(found, "y ~ z + other + x", X.assign(y=y))
    pd.testing.assert_frame_equal(found, given)
    assert not any("overlap" in str(each.message) for each in said)
    assert "'other' rules out" in " ".join(model.summary().split())


def test_the_effect_is_that_among_the_eligible():
    rng = np.random.default_rng(1)
    X = pd.DataFrame({"age": rng.uniform(20, 80, 400)})
    X["z"] = rng.integers(2, size=400) * (X["age"] > 50)
    y = rng.normal(X["age"] / 30 + X["z"])
    with pytest.warns(BesovWarning, match="the value of 'age' rules out"):
        found = BesovRegressor(treatment="z", **BRIEF).fit(X, y).contrast("z", 0, 1)
    assert_agrees(found, "y ~ z + age", X.assign(y=y)[X["age"] > 50])


@pytest.mark.parametrize("slope", [0, 1, 2])
def test_a_propensity_that_drifts_rules_no_row_out(slope):
    rng, found = np.random.default_rng(slope), []
    for _ in range(50):
        inputs = rng.normal(size=(500, 4))
        arm = rng.random(500) < expit(slope * inputs[:, 0])
        found.append(np.isfinite(common_support(inputs, arm, np.ones(500))).any())
    assert sum(found) <= 2


@pytest.mark.filterwarnings("ignore:In .* of the rows")
def test_a_short_panel_is_adjusted_as_by_fixed_effects():
    rng, firm = np.random.default_rng(2), np.arange(80).repeat(3)
    level, year = rng.normal(0, 2, 80)[firm], np.tile([0, 1, 2], 80)
    takes_up = (level + rng.normal(size=80)[firm] > 0) & (year > rng.integers(2, size=80)[firm])
    X = pd.DataFrame({"firm": pd.Categorical(firm), "year": year, "z": 1 * takes_up})
    y = rng.normal(level + year / 2 + 2 * X["z"])
    found = BesovRegressor(treatment="z", **BRIEF).fit(X, y).contrast("z", 0, 1)
    assert_agrees(found, "y ~ z + firm + year", X.assign(y=y))


@pytest.fixture(scope="module")
def observed():
    rng = np.random.default_rng(3)
    X = pd.DataFrame({"a": rng.normal(size=400), "b": rng.normal(size=400)})
    X["z"] = 1 * (rng.random(400) < expit(2.5 * X["a"]))
    y = rng.normal(X["a"] + X["b"] / 4 + X["z"])
    return [BesovRegressor(**BRIEF | {"random_state": seed}).fit(X, y) for seed in (0, 1)], X, y


@pytest.mark.filterwarnings("ignore:.*overlap poorly")
def test_the_effect_on_the_treated_is_one_answer_however_it_is_asked(observed):
    (model, _), X, _ = observed
    given, by = model.contrast("z", 0, 1, X[X["z"] == 1]), model.contrast("z", 0, 1, by="z")
    np.testing.assert_allclose(given.iloc[0], by.loc[1, list(given)], rtol=1e-6)


def test_a_few_copies_in_the_other_arm_do_not_decide_the_effect_on_the_treated():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.random(300), "z": np.arange(300) % 2})
    X.loc[[0, 2, 4], "a"] = X["a"][[1, 3, 5]].to_numpy()
    y = rng.normal(X["a"] + X["z"])
    model = BesovRegressor(treatment="z", chains=4, draws=20, n_jobs=1, random_state=0).fit(X, y)
    overall, treated = (model.contrast("z", 0, 1, rows).iloc[0] for rows in (None, X[1::2]))
    np.testing.assert_allclose(treated[["lower", "upper"]], overall[["lower", "upper"]], atol=0.08)


def test_a_few_copies_do_not_decide_the_effect_in_a_third_arm():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.random(300), "arm": list("pqr") * 100})
    X.loc[[0, 1, 3, 4], "a"] = X["a"][[2, 5, 8, 11]].to_numpy()
    model = conjugate.fit(X, rng.normal(X["a"] + (X["arm"] == "q")), treatment="arm")
    found = model.contrast("arm", "p", "q", by="arm")[["lower", "upper"]]
    np.testing.assert_allclose(found.loc["r"], found.loc["p"], atol=0.05)


def test_the_warning_about_overlap_does_not_depend_on_the_seed(observed):
    messages = set()
    for model in observed[0]:
        with pytest.warns(BesovWarning, match="overlap poorly") as said:
            model.contrast("z", 0, 1)
        messages.add(str(said[0].message))
    assert len(messages) == 1


@pytest.mark.filterwarnings("error")
def test_the_steps_of_a_number_are_steady(observed):
    _, X, y = observed
    model = BesovRegressor(random_state=0).fit(X, y)
    for start in (-1.5, -0.5, 0.5):
        found = model.contrast("b", start, start + 1)
        classical = smf.ols("y ~ a + b + z", X.assign(y=y)).fit()
        assert found["mean"].item() == pytest.approx(classical.params["b"], abs=0.1)
        assert (found["upper"] - found["lower"]).item() < 0.5


@pytest.mark.filterwarnings("error")
def test_a_randomised_trial_of_counted_successes_gets_no_warning():
    rng = np.random.default_rng(4)
    X = pd.DataFrame({"x": rng.random(120), "z": rng.integers(2, size=120)})
    y = rng.binomial(200, rng.beta(4, 6, 120))
    model = BesovRegressor(family="binomial", treatment="z", **BRIEF).fit(X, y, trials=200)
    assert_agrees(model.contrast("z", 0, 1), "y ~ z + x", X.assign(y=y / 200))


@pytest.mark.filterwarnings("error")
def test_a_category_within_the_arms_makes_a_cluster_trial():
    rng, clinic = np.random.default_rng(5), np.arange(14).repeat(20)
    X = pd.DataFrame({"clinic": pd.Categorical(clinic), "z": clinic % 2})
    y = rng.normal(X["z"] + rng.normal(size=14)[clinic])
    found = BesovRegressor(treatment="z", **BRIEF).fit(X, y).contrast("z", 0, 1)
    assert_agrees(found, "y ~ z", X.assign(y=y).groupby("clinic", observed=True).mean())


@pytest.fixture(scope="module")
def crossing():
    """The treatment harms early and helps late, and its arm is followed for half as long."""
    rng, z = np.random.default_rng(6), np.arange(400) % 2
    times, stops = rng.weibull(np.where(z, 0.6, 2)), np.where(z, 1.2, 2.4)
    rows = pd.DataFrame({"z": z, "y": np.minimum(times, stops), "event": times < stops})
    model = BesovSurvival(horizon=1.5, **BRIEF).fit(rows[["z"]], rows["y"], event=rows["event"])
    curves = [KaplanMeierFitter().fit(arm["y"], arm["event"]) for _, arm in rows.groupby("z")]
    return model, rows, curves


@pytest.mark.parametrize("time", [0.2, 0.7, 1.2])
def test_a_contrast_of_survival_is_kaplan_and_meiers(crossing, time):
    model, _, curves = crossing
    alive = np.array([curve.predict(time) for curve in curves])
    error = np.sqrt(np.sum(alive * (1 - alive)) / 200)  # Nobody is censored by then.
    mean, lower, upper, _ = model.contrast("z", 0, 1, time=time).iloc[0]
    assert mean == pytest.approx(alive[1] - alive[0], abs=error / 3)
    assert upper - lower == pytest.approx(3.92 * error, rel=0.15)


def test_no_contrast_reaches_past_an_arms_follow_up(crossing):
    model, rows, curves = crossing
    for corrected in (True, False):
        with pytest.raises(InputError, match=r"followed only to 1\.2"):
            model.contrast("z", 0, 1, time=1.3, corrected=corrected)
    with pytest.warns(BesovWarning, match="the mean up to then"):
        found = model.contrast("z", 0, 1)
    first, second = (restricted_mean_survival_time(curve, 1.2) for curve in curves)
    assert found["mean"].item() == pytest.approx(second - first, abs=0.015)
    assert found.attrs["about"].endswith("up to 1.2")
    with pytest.raises(InputError, match=r"nobody in one arm was followed past 1\.2"):
        BesovSurvival(treatment="z", horizon=1.5).fit(rows[["z"]], rows["y"], event=rows["event"])


def test_the_hazard_ratio_is_coxs_though_hazards_cross(crossing):
    model, rows, _ = crossing
    cox = CoxPHFitter().fit(rows, "y", "event").summary.loc["z"]
    mean, lower, upper, _ = model.contrast("z", 0, 1, scale="link").iloc[0]
    assert mean == pytest.approx(cox["coef"], abs=cox["se(coef)"] / 3)
    assert upper - lower == pytest.approx(3.92 * cox["se(coef)"], rel=0.15)


def test_before_any_event_the_arms_hardly_differ():
    rng, z = np.random.default_rng(7), np.arange(200) % 2
    model = BesovSurvival(**BRIEF).fit(z[:, None], 1 + rng.exponential(1 + z), event=z >= 0)
    lower, upper = model.contrast(0, 0, 1, time=0.5)[["lower", "upper"]].iloc[0]
    assert -0.06 < lower < 0 < upper < 0.06  # Exact intervals for 0 events in 100 reach 0.036.
