"""Fits with a wide part, as users meet them."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest

import besovnet
from besovnet import BesovClassifier, BesovRegressor, report
from besovnet.engines import sparse
from besovnet.engines.sparse.defaults import LINEAR_KERNELS
from besovnet.engines.sparse.running.race import Race
from besovnet.likelihoods.flexible import FlexibleSettings
from besovnet.likelihoods.gaussian import GaussianSettings
from besovnet.likelihoods.poisson import CountSettings
from besovnet.model.kernels import LINEAR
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
        patch.setattr(Race, "_standings", with_linear_kernels_ahead(Race._standings))
        return BesovRegressor(**QUICK).fit(pd.DataFrame(table).add_prefix("g"), y)


def with_linear_kernels_ahead(standings):
    def biased(race, pilots):
        found = standings(race, pilots)
        shares = np.array([each.kernel in LINEAR_KERNELS for each in race._members(pilots)]) / 2
        found.best_shares = lambda beliefs: shares
        return found

    return biased


@pytest.fixture(scope="module")
def classes():
    """Networks with a wide part beside them, and a category."""
    table = X[["a", "b"]].assign(site=list("xyz") * 50)
    y = np.digitize(truth(X) + np.random.default_rng(0).normal(0, 0.2, len(X)), [-0.5, 0.5])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Race, "_without_idle_wide_parts", lambda race, pilots, shares: pilots)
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
        ("order", lambda order: order + 30),
        ("landmarks", lambda landmarks: landmarks[1:]),
        ("frequencies", lambda frequencies: frequencies[:, 1:]),
        ("coefficients", lambda coefficients: coefficients[:, 1:]),
        ("coefficients", lambda coefficients: coefficients * np.nan),
        ("draws", lambda draws: draws + 1000),
        ("draws", lambda draws: 0 * draws),
    ],
)
def test_a_damaged_wide_part_is_refused(simulator, name, spoil):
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


def test_more_columns_than_rows_can_end_in_linear_kernels(genes):
    assert set(genes.draws_.members) == set(LINEAR_KERNELS)
    assert {int(group.kernel.order) for group in genes.draws_.networks.process_groups} == {LINEAR}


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
def test_a_stated_model_has_no_wide_part(settings, noise):
    assert any(member.kernel for member in sparse.specify(100, 1, likelihood=noise).stack)
    assert not any(m.kernel for m in sparse.specify(100, 1, likelihood=noise, **settings).stack)


def test_a_stated_models_draws_are_networks_alone():
    fitted = BesovRegressor(prior="spike-student", **QUICK | {"draws": 2}).fit(X, truth(X))
    assert not fitted.draws_.networks.process_groups
    assert "Gaussian process" not in fitted.summary()
