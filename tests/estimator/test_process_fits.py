"""Fits with a Gaussian process, as users meet them."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from stacks import give_all_chains_to

import besovnet
from besovnet import BesovClassifier, BesovRegressor, report
from besovnet.engines import sparse
from besovnet.likelihoods.counts import CountSettings
from besovnet.likelihoods.flexible import FlexibleSettings
from besovnet.likelihoods.gaussian import GaussianSettings
from besovnet.model.network import NetworkStack
from besovnet.model.specification import Architecture
from besovnet.report.network import network_panel

pytestmark = pytest.mark.filterwarnings("ignore::besovnet.BesovWarning")
QUICK = {"chains": 2, "draws": 10, "random_state": 0, "n_jobs": 1}
RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.uniform(-1, 1, (150, 4)), columns=list("abcd"))


def truth(X):
    return np.sin(2 * X["a"]) + X["b"] * X["c"]


@pytest.fixture(scope="module")
def simulator():
    return BesovRegressor(**QUICK).fit(X, truth(X))


@pytest.fixture(scope="module")
def genes():
    """More columns than rows, and a little of the signal in each."""
    rng = np.random.default_rng(0)
    table = rng.normal(size=(30, 4)) @ rng.normal(size=(4, 45)) + rng.normal(size=(30, 45))
    y = table @ rng.normal(size=45) + rng.normal(0, 0.1, 30)
    with pytest.MonkeyPatch.context() as patch:
        give_all_chains_to("process", patch)
        return BesovRegressor(**QUICK).fit(pd.DataFrame(table).add_prefix("g"), y)


@pytest.fixture(scope="module")
def classes():
    """Three classes, and a category."""
    table = X[["a", "b"]].assign(site=list("xyz") * 50)
    y = np.digitize(truth(X) + np.random.default_rng(0).normal(0, 0.2, len(X)), [-0.5, 0.5])
    with pytest.MonkeyPatch.context() as patch:
        give_all_chains_to("process", patch)
        return BesovClassifier(**QUICK | {"draws": 5}).fit(table, y)


@pytest.fixture(params=["simulator", "genes", "classes"])
def model(request):
    fitted = request.getfixturevalue(request.param)
    assert all(each.process_groups for each in fitted.draws_.outputs)
    return fitted


def means(model, table):
    return model.predict_proba(table)[:, 0] if hasattr(model, "classes_") else model.predict(table)


def test_a_simulator_is_followed_closely_and_the_summary_says_by_what(simulator):
    new = pd.DataFrame(np.random.default_rng(1).uniform(-1, 1, (300, 4)), columns=X.columns)
    assert np.sqrt(np.mean((simulator.predict(new) - truth(new)) ** 2)) < 0.005
    assert "Gaussian process" in simulator.summary()


def test_each_network_gives_its_draws_f(simulator):
    posterior, networks = simulator.posterior_, simulator.draws_.networks
    each = np.array([networks[i](simulator.inputs_) for i in range(len(networks))])
    np.testing.assert_allclose(
        posterior.center + posterior.scale * each, simulator.sample_function(X)
    )


def test_a_rows_draws_do_not_depend_on_the_other_rows_or_draws(model):
    networks, inputs = model.draws_.networks, model.inputs_
    whole, odd = networks(inputs), np.arange(len(networks)) % 2 == 1
    np.testing.assert_array_equal(networks(inputs[7:8]), whole[:, 7:8])
    np.testing.assert_array_equal(networks[-1](inputs), whole[-1])
    np.testing.assert_array_equal(networks.select(odd)(inputs), whole[odd])


def test_it_survives_a_file_and_a_pickle_and_is_extended_alike(model, tmp_path):
    model.save(tmp_path / "model")
    copies, table = (
        [besovnet.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))],
        model.X_train_,
    )
    for copy in copies:
        np.testing.assert_array_equal(means(copy, table), means(model, table))
        assert copy.specification_ == model.specification_
    np.testing.assert_equal(*(copy.extend(1).draws_.arrays("draws") for copy in copies))
    assert len(copies[0].draws_.networks.process_groups) == len(
        model.draws_.networks.process_groups
    )


@pytest.mark.parametrize(
    ("name", "spoil"),
    [
        ("reads", lambda reads: reads + 1000),
        ("reads", lambda reads: -1 - reads),
        ("orders", lambda order: order + 30),
        ("landmarks", lambda landmarks: landmarks[1:]),
        ("waves", lambda waves: waves[:, 1:]),
        ("widths", lambda widths: widths + 1000),
        ("rates", lambda rates: rates[:, 1:]),
        ("coefficients", lambda coefficients: coefficients[:, 1:]),
        ("coefficients", lambda coefficients: coefficients * np.nan),
        ("draws", lambda draws: draws + 1000),
        ("draws", lambda draws: 0 * draws),
    ],
)
def test_a_damaged_process_is_refused(simulator, name, spoil):
    arrays = simulator.draws_.networks.arrays()
    arrays[f"wide0.{name}"] = spoil(arrays[f"wide0.{name}"])
    with pytest.raises(ValueError, match="do not describe"):
        NetworkStack.from_arrays(arrays)


@pytest.mark.slow
def test_questions_about_a_simulator_get_the_answers_of_its_formula(simulator):
    contrast = simulator.contrast("a", -0.5, 0.5, corrected=False)["mean"].item()
    assert contrast == pytest.approx(2 * np.sin(1), abs=0.01)
    slope = simulator.slope("a")["mean"].item()
    assert slope == pytest.approx(np.mean(2 * np.cos(2 * X["a"])), abs=0.03)
    curve = simulator.partial_dependence("a", [-0.5, 0.8])["mean"]
    assert list(curve) == pytest.approx(np.sin([-1, 1.6]) + np.mean(X["b"] * X["c"]), abs=0.01)
    wave, parts = np.sin(2 * X["a"]), simulator.explain(X[:5])
    np.testing.assert_allclose(parts["a"], (wave - wave.mean())[:5], atol=0.02)
    np.testing.assert_allclose(parts["d"], 0, atol=0.02)
    joint = X["b"].var() * X["c"].var()
    found = simulator.sobol() * (wave.var() + joint)
    assert list(found["first"]) == pytest.approx([wave.var(), 0, 0, 0], abs=0.02)
    assert list(found["total"]) == pytest.approx([wave.var(), joint, joint, 0], abs=0.02)
    strongest = simulator.interactions().iloc[0]
    assert set(strongest.iloc[:2]) == {"b", "c"}
    assert strongest["strength"] == pytest.approx(np.sqrt(joint), rel=0.15)
    assert list(simulator.feature_importances_ > 0.02) == [True, True, True, False]
    assert list(simulator.inclusion_probabilities_ > 0.5) == [True, True, True, False]
    assert simulator.jumps("a").empty


@pytest.mark.slow
@pytest.mark.parametrize("model", ["genes", "classes"], indirect=True)
def test_questions_agree_with_the_predictions(model):
    table, label = model.X_train_, {"label": 0} if hasattr(model, "classes_") else {}
    column = table.columns[0]
    low, high = (means(model, table.assign(**{column: v})).mean() for v in (-0.5, 0.5))
    found = model.contrast(column, -0.5, 0.5, corrected=False, **label)["mean"].item()
    assert found == pytest.approx(high - low)
    assert np.sign(model.slope(column, **label)["mean"].item()) == np.sign(high - low)
    rows = table[:3].assign(site=["x", "y", "new"]) if label else table[:3]
    np.testing.assert_allclose(model.explain(rows, **label).sum(axis=1), means(model, rows))
    assert np.isfinite(model.sobol(**label).to_numpy()).all()


def test_the_export_holds_the_whole_of_f(simulator):
    f = simulator.to_arviz().posterior["f"].to_numpy().reshape(-1, len(X))
    np.testing.assert_allclose(f, simulator.sample_function(X))


def test_the_drawing_says_what_it_leaves_out(model):
    assert "Gaussian process" in network_panel(model._fit).caption
    report.plot_network(model)


@pytest.mark.parametrize(
    "model",
    ["genes", *(pytest.param(name, marks=pytest.mark.slow) for name in ("simulator", "classes"))],
    indirect=True,
)
def test_the_page_is_written(model, tmp_path):
    report.write_report(model, tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "beside a Gaussian process" in page
    assert not re.search(r"Live units\D*-\d", page)


def test_with_more_columns_than_rows_the_process_does_as_well_as_ridge_regression():
    rng = np.random.default_rng(1)
    table = rng.normal(size=(540, 4)) @ rng.normal(size=(4, 60)) + rng.normal(size=(540, 60))
    y = table @ rng.normal(size=60) + rng.normal(0, 0.1, 540)
    ours, ridge = (
        np.std(each.fit(table[:40], y[:40]).predict(table[40:]) - y[40:])
        for each in (
            BesovRegressor(**QUICK),
            make_pipeline(StandardScaler(), RidgeCV(np.geomspace(1e-3, 1e3))),
        )
    )
    assert ours < 1.15 * ridge


@pytest.mark.parametrize("member", ["constant", "process"])
def test_without_noise_every_draw_passes_through_the_runs_even_repeated_ones(member, monkeypatch):
    give_all_chains_to(member, monkeypatch)
    runs, new = X[["a", "b"]].iloc[np.r_[:40, :5]], X[["a", "b"]][40:]

    def cliff(X):
        return (X["a"] > 0.2) + np.sin(4 * X["b"])

    model = BesovRegressor(noise=0, **QUICK | {"draws": 20}).fit(runs, cliff(runs))
    assert np.abs(model.sample_function(runs) - cliff(runs).to_numpy()).max() < 1e-3
    lower, upper = model.predict_interval(new, kind="credible").T
    assert np.mean((lower <= cliff(new)) & (cliff(new) <= upper)) > 0.85


def test_repeated_runs_that_disagree_are_fitted_by_their_mean_even_without_noise():
    runs = X[["a"]].iloc[np.arange(60) % 30]
    y = np.sin(2 * runs["a"]) + np.repeat([-0.1, 0.1], 30)
    model = BesovRegressor(noise=0, **QUICK).fit(runs, y)
    assert np.abs(model.sample_function(runs) - np.sin(2 * runs["a"].to_numpy())).max() < 0.2


@pytest.mark.parametrize("member", ["plain", "process"])
def test_where_the_noise_varies_each_members_intervals_vary_with_it(member, monkeypatch):
    give_all_chains_to(member, monkeypatch)
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 400)
    y = rng.normal(np.sin(3 * x), np.where(x < 0, 0.1, 1))
    model = BesovRegressor(random_state=0, chains=2).fit(x[:, None], y)
    quiet, noisy = np.ptp(model.predict_interval([[-0.5], [0.5]]), axis=1) / 3.92
    assert 0.08 < quiet < 0.25
    assert 0.8 < noisy < 1.25


def test_counts_far_above_the_networks_guess_do_not_throw_the_process_off(monkeypatch):
    give_all_chains_to("process", monkeypatch)
    rng = np.random.default_rng(0)
    inputs = rng.lognormal(0, 1.5, (120, 2))
    y = rng.poisson(np.exp(1 + np.tanh(np.log(inputs[:, 0]))) * rng.lognormal(0, 2.5, 120))
    model = BesovRegressor(family="poisson", keep_outliers=True, chains=3, draws=10, random_state=0)
    assert model.fit(inputs, y).predict(inputs).sum() == pytest.approx(y.sum(), rel=0.1)


def test_a_small_designed_experiment_is_not_taken_for_noise():
    corners = [[a, b, c, a * b * c] for a in (-1, 1) for b in (-1, 1) for c in (-1, 1)]
    stars = [sign * row for row in np.eye(4) for sign in (-1, 1)]
    runs = np.array([*corners, *stars, *np.zeros((4, 4))])
    f = 2 * runs[:, 0] ** 2 + 1.5 * runs[:, 1] * runs[:, 2] - runs[:, 3]
    model = BesovRegressor(random_state=0).fit(runs, np.random.default_rng(0).normal(f, 0.15))
    assert np.std(model.predict(runs) - f) < 0.25


def test_nine_exact_runs_show_a_curve_that_the_folds_cannot():
    def bowl(inputs):
        return (inputs[:, 0] + 0.5) ** 2 + (inputs[:, 1] - 0.35) ** 2

    runs = np.array([[a, b] for a in (-1.0, 0, 1) for b in (-1.0, 0, 1)])
    between = np.random.default_rng(0).uniform(-1, 1, (200, 2))
    model = BesovRegressor(noise=0, random_state=0).fit(runs, bowl(runs))
    assert np.sqrt(np.mean((model.predict(between) - bowl(between)) ** 2)) < 0.4


def test_copies_are_recalled_and_new_rows_keep_a_smooth_density(monkeypatch):
    give_all_chains_to("process", monkeypatch)
    rng, rows = np.random.default_rng(0), np.arange(200) % 100
    y = rng.normal(X["a"].to_numpy(), 0.5)
    model = BesovRegressor(random_state=0).fit(X.iloc[rows], y[rows])
    assert np.std(model.predict(X[:100]) - y[:100]) < 0.2
    best = stats.norm.logpdf(y[100:], X["a"][100:], 0.5).mean()
    assert model.log_predictive_density(X[100:], y[100:]).mean() > best - 0.3


STATED = [
    {"prior": "spike-student"},
    {"architecture": Architecture(2, 20)},
    {"architecture": "theorem", "s": 0.9, "p": 1, "prior": "spike-uniform"},
]


@pytest.mark.parametrize("settings", STATED, ids=str)
@pytest.mark.parametrize(
    "noise",
    [GaussianSettings(), FlexibleSettings("auto"), CountSettings("poisson")],
    ids=lambda n: n.kind,
)
def test_a_stated_model_has_no_process(settings, noise):
    assert any(member.kernel for member in sparse.specify(100, 1, likelihood=noise).stack)
    assert not any(m.kernel for m in sparse.specify(100, 1, likelihood=noise, **settings).stack)


def test_a_stated_models_draws_are_networks_alone():
    fitted = BesovRegressor(prior="spike-student", **QUICK | {"draws": 2}).fit(X, truth(X))
    assert not fitted.draws_.networks.process_groups
    assert "Gaussian process" not in fitted.summary()


def test_on_a_linear_table_the_process_has_the_intervals_of_least_squares(monkeypatch):
    give_all_chains_to("process", monkeypatch)
    y = np.random.default_rng(1).normal(X @ [2, 1, -1, 1])
    model = BesovRegressor(random_state=0, n_jobs=1).fit(X, y)
    line = sm.OLS(y, sm.add_constant(X)).fit().get_prediction()
    assert np.std(model.predict(X) - line.predicted_mean) < line.se_mean.mean() / 2
    lower, upper = np.transpose(model.predict_interval(X, kind="credible"))
    assert np.mean(upper - lower) == pytest.approx(np.ptp(line.conf_int(), axis=1).mean(), rel=0.2)
