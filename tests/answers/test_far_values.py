"""A few far values count in every answer, and cost the curve and the middle intervals nothing."""

import warnings

import numpy as np
import pandas as pd
import pytest
from answers.fits import regressor, said

import besovnet
from besovnet import BesovWarning
from besovnet.report import write_report

pytestmark = pytest.mark.filterwarnings("ignore::besovnet.BesovWarning")
slow = pytest.mark.slow
LOSSES = {11: 9100.0, 77: 14300.0, 201: 6800.0}


def costs(losses=LOSSES, rows=300):
    """The noise has an sd of 4, and the odd rows are treated."""
    rng = np.random.default_rng(3)
    X = pd.DataFrame({"treated": np.arange(rows) % 2, "x": rng.random(rows)})
    truth = 60 + 15 * np.sin(6 * X["x"].to_numpy())
    y = rng.normal(truth, 4)
    y[list(losses)] = list(losses.values())
    return X, y, truth


def rms(errors):
    return np.sqrt(np.mean(errors**2))


@pytest.fixture(scope="module")
def model():
    X, y, _ = costs()
    return regressor(draws=50).fit(X, y)


def test_the_total_has_the_value_and_the_error_of_a_plain_sum(model):
    X, y, _ = costs()
    totals = model.sample_function(X).sum(axis=1)
    assert totals.mean() == pytest.approx(y.sum(), rel=0.005)
    assert totals.std() == pytest.approx(y.std() * np.sqrt(len(y)), rel=0.2)
    assert model.predict(X, return_std=True)[1] == pytest.approx(y.std(), rel=0.2)


def test_the_curve_and_the_middle_intervals_are_those_of_the_other_rows(model):
    X, _, truth = costs()
    lower, median, upper, top = model.predict_quantiles(X, [0.25, 0.5, 0.75, 0.995]).T
    assert rms(median - truth) < 1.2
    assert np.std(model.predict(X) - truth) < 1.2
    assert np.mean(upper - lower) == pytest.approx(1.35 * 4, rel=0.15)
    assert top == pytest.approx(9100, rel=0.2)  # It is the median of the three in 300.


def test_they_are_named_and_the_summary_and_the_report_say_what_they_add(model, tmp_path):
    assert not model._fit.set_aside.any()
    assert "9100 in row 11" in said(model)
    assert "every predicted mean allows for them" in said(model)
    write_report(model, tmp_path / "report.html")
    for text in (said(model), (tmp_path / "report.html").read_text(encoding="utf-8")):
        assert "as in 3 rows, are a rare part of y, which adds 100 (95%" in text


def test_the_summary_and_evaluate_score_the_same_rows(model):
    X, y, _ = costs()
    with pytest.warns(BesovWarning, match="leave out 3 rows"):
        found = besovnet.evaluate(regressor(), X, y, folds=3)
    assert found.model.rmse == pytest.approx(4.1, rel=0.1)
    assert model.diagnose().rmse == pytest.approx(4.1, rel=0.1)


def test_a_saved_model_keeps_them_and_so_does_a_longer_one(model, tmp_path):
    X, y, _ = costs()
    model.save(tmp_path / "model")
    loaded = besovnet.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict_interval(X, 0.99), model.predict_interval(X, 0.99))
    assert loaded.summary() == model.summary()
    loaded.extend(3)
    assert loaded.predict(X).sum() == pytest.approx(y.sum(), rel=0.005)


def test_they_are_dropped_on_request():
    X, y, truth = costs()
    with pytest.warns(BesovWarning, match="leaves them out, and with them 63% of y's total"):
        assert rms(regressor(keep_outliers=False).fit(X, y).predict(X) - truth) < 1.5


def test_a_code_is_left_out_beside_real_losses_unless_the_user_vouches_for_it():
    X, y, _ = costs(LOSSES | {5: -999.0})
    with pytest.warns(BesovWarning, match='-999 in row 5.*leaves it out, as a code for "missing"'):
        found = regressor().fit(X, y).predict(X).mean()
    assert found == pytest.approx(np.delete(y, 5).mean(), abs=0.7)
    with warnings.catch_warnings():
        warnings.simplefilter("error", BesovWarning)
        found = regressor(keep_outliers=True).fit(X, y).predict(X).mean()
    assert found == pytest.approx(y.mean(), abs=0.7)


def test_the_arms_of_a_treatment_keep_their_own_losses():
    X, y, _ = costs()
    model, plain = regressor(treatment="treated").fit(X, y), y[1::2].mean() - y[::2].mean()
    means = model.predict(X)
    shrunk = pytest.approx(0.8 * plain, rel=0.1)  # The other arm keeps a tenth of the chance.
    assert means[1::2].mean() - means[::2].mean() == shrunk
    np.testing.assert_allclose(model.explain(X[:4]).sum(axis=1), means[:4])
    assert model.explain(X[:2])["treated"].diff().iloc[1] == shrunk
    assert model.contrast("treated", 0, 1)["mean"].item() == pytest.approx(plain, rel=0.15)


def test_losses_that_clearly_fall_on_some_rows_are_predicted_there():
    X, y, truth = costs({}, rows=600)
    is_exposed = ((X["treated"] == 1) & (X["x"] > 0.5)).to_numpy()
    y[np.flatnonzero(is_exposed)[:24]] = np.linspace(4000, 6000, 24)
    model = regressor().fit(X, y)
    added = model.predict(X) - truth
    assert added[is_exposed].sum() > 0.65 * added.sum()  # These are a quarter of the rows.
    assert rms(model.predict_quantiles(X, [0.5])[:, 0] - truth) < 1.5


def test_a_typical_site_and_a_new_one_have_the_average_chance_of_a_loss():
    X, y, _ = costs({})
    X["site"] = [f"s{row % 10}" for row in range(len(X))]
    y[3:63:10] = np.linspace(4000, 5000, 6)
    model, rows = regressor(draws=25).fit(X, y), X.iloc[[3, 3]].assign(site=["s3", "s5"])
    assert model.predict(rows)[0] > 8 * model.predict(rows)[1]
    typical = model.typical("site").predict(rows)
    assert typical[0] == typical[1]
    assert model.typical("site").predict(X).mean() == pytest.approx(y.mean(), rel=0.1)
    new = X.assign(site=[f"new{row}" for row in range(len(X))])
    assert model.predict(new).mean() == pytest.approx(y.mean(), rel=0.1)
    np.testing.assert_allclose(model.explain(new[:2]).sum(axis=1), model.predict(new[:2]))


def test_pure_noise_with_far_values_shows_no_skill():
    X, y, truth = costs()
    model = regressor().fit(X, y - truth)
    assert not model.diagnose().has_skill
    assert np.std(model.predict(X)) < 1  # The losses add 100 to every row alike.


@pytest.mark.parametrize(
    "settings",
    [
        {"family": "negbin"},
        pytest.param({"family": "poisson"}, marks=slow),
        pytest.param({"family": "lognormal"}, marks=slow),
        pytest.param({"family": "hurdle"}, marks=slow),
        pytest.param({"noise": "student"}, marks=slow),
    ],
    ids=str,
)
def test_every_unbounded_family_counts_them(settings):
    X, y, truth = costs()
    model = regressor(**settings).fit(X, y.round())
    assert model.predict(X).sum() == pytest.approx(y.sum(), rel=0.01)
    lower, median, upper = model.predict_quantiles(X, [0.25, 0.5, 0.75]).T
    assert rms(median - truth) < 3
    assert np.mean(upper - lower) < 12  # Poisson noise has 10.4.
    if settings == {"family": "hurdle"}:
        parts = model.predict_chance_positive(X) * model.predict_mean_if_positive(X)
        np.testing.assert_allclose(parts, model.predict(X))


def test_far_counts_follow_the_exposure_and_the_frequencies():
    rng = np.random.default_rng(0)
    X, years, cases = rng.random((200, 1)), rng.uniform(0.5, 3, 200), rng.integers(1, 4, 200)
    y = rng.poisson(4 * years * np.exp(X[:, 0]))
    y[[3, 90]] = 2500, 4100
    known = {"exposure": years, "sample_weight": cases}
    model, without = (
        regressor(family="poisson", keep_outliers=keep).fit(X, y, **known) for keep in (None, False)
    )
    means, rates = model.predict(X, exposure=years), model.predict(X, exposure=1)
    assert cases @ means == pytest.approx(cases @ y, rel=0.01)
    np.testing.assert_allclose(means, rates * years)
    ratios = rates / without.predict(X, exposure=1)
    np.testing.assert_allclose(ratios, ratios.mean(), rtol=0.05)  # So rate ratios are unchanged.


@pytest.mark.parametrize(
    ("settings", "sign"),
    [({}, 1), ({"noise": "student"}, -1), pytest.param({"family": "negbin"}, 1, marks=slow)],
    ids=str,
)
def test_a_tail_that_is_heavier_than_the_noise_still_adds_up(settings, sign):
    rng = np.random.default_rng(2)
    X = rng.random((300, 2))
    y = sign * np.round(50 * np.exp(1.5 * X[:, 0]) * rng.lognormal(0, 1.5, 300))
    model = regressor(draws=25, **settings).fit(X, y)
    totals = model.sample_function(X).sum(axis=1)
    assert totals.mean() == pytest.approx(y.sum(), rel=0.03)
    error = y.std() * np.sqrt(300)
    assert 0.6 < totals.std() / error < 1.6
    below = y[:, None] <= model.predict_quantiles(X, [0.25, 0.5, 0.75])
    np.testing.assert_allclose(below.mean(axis=0), [0.25, 0.5, 0.75], atol=0.15)


def test_symmetric_heavy_noise_keeps_its_robust_fit():
    X, _, truth = costs()
    y = truth + 2 * np.random.default_rng(0).standard_t(2, len(X))
    model = regressor(noise="student").fit(X, y)
    assert model.posterior_.rare is None
    assert rms(model.predict(X) - truth) < 1
