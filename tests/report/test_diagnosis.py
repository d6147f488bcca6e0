import pickle
import sys
from dataclasses import replace

import arviz
import numpy as np
import pandas as pd
import pytest
from report import conjugate
from scipy import stats
from sklearn.dummy import DummyRegressor
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import LeaveOneOut, PredefinedSplit, cross_val_predict

import besovnet
from besovnet.diagnostics.held_out import HeldOutRows
from besovnet.posterior import subsets
from besovnet.wording import figure, percent


def bend(rows=300, noise=lambda rng, x: rng.normal(0, 0.2, len(x)), seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(-1, 1, (rows, 2)), columns=["u", "v"])
    return X, (2 * X["u"].abs() + noise(rng, X["v"])).to_numpy()


def verdict(model, topic):
    (found,) = [v for v in model.diagnose().verdicts if v.topic == topic]
    return found


def flat(text):
    return " ".join(text.split())


@pytest.mark.parametrize("seed", range(5))
def test_a_good_fit_gets_no_warning(seed):
    diagnosis = conjugate.fit(*bend(seed=seed)).diagnose()
    assert [(v.topic, v.level) for v in diagnosis.verdicts] == [
        ("leave-one-out", "note"),
        ("skill", "good"),
        ("intervals", "good"),
        ("chains", "good"),
    ]
    assert diagnosis.rmse == pytest.approx(0.2, rel=0.12)
    assert diagnosis.coverage == pytest.approx({0.5: 0.5, 0.8: 0.8, 0.95: 0.95}, abs=0.07)


def test_leave_one_out_figures_match_refitting():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(40, 2))
    y = 100 + 50 * X[:, 0] + rng.normal(0, 5, 40)
    model = conjugate.fit(X, y, knots=[-1], prior_sd=1e4, noise=5.0, draws=500)
    diagnosis, folds = model.diagnose(), PredefinedSplit(HeldOutRows(model._fit)._folds.argmax(0))
    exact = cross_val_predict(LinearRegression(), X, y, cv=LeaveOneOut())
    design = np.column_stack([X, np.ones(40)])
    distribution = stats.norm(exact, 5 / np.sqrt(1 - np.diag(design @ np.linalg.pinv(design))))
    np.testing.assert_allclose(diagnosis.rows["prediction"], exact, atol=0.3)
    np.testing.assert_allclose(diagnosis.rows["cdf"], distribution.cdf(y), atol=0.015)
    assert diagnosis.log_score == pytest.approx(distribution.logpdf(y).mean(), abs=0.01)
    assert diagnosis.rmse == pytest.approx(np.sqrt(np.mean((y - exact) ** 2)), rel=0.01)
    linear, constant = (
        np.sqrt(np.mean((y - cross_val_predict(each, X, y, cv=folds)) ** 2))
        for each in (LinearRegression(), DummyRegressor())
    )
    assert diagnosis.linear_rmse == pytest.approx(linear, rel=0.01)
    assert diagnosis.constant_rmse == pytest.approx(constant)
    assert "linear fit does about as well" in str(diagnosis)


@pytest.mark.parametrize("seed", range(5))
def test_pure_noise_is_no_better_than_a_constant_and_nothing_is_important(seed):
    rng = np.random.default_rng(seed)
    model = conjugate.fit(rng.uniform(size=(200, 10)), rng.normal(size=200), draws=100)
    assert "Warning: The fit is no better than a constant" in model.summary()
    assert "No column stands out" in model.summary()
    assert not model.feature_importances_.any()
    assert model.inclusion_probabilities_.mean() < 0.2


@pytest.mark.parametrize("draws", [5, 50])
def test_a_flat_fit_never_beats_a_constant(draws):
    y = np.random.default_rng(0).normal(size=300)
    assert conjugate.fit(np.ones((300, 1)), y, draws=draws).diagnose().explained == 0


def test_a_fit_that_loses_to_a_line_says_so():
    X, y = bend()
    model = conjugate.fit(X, y + 9 * X["v"], knots=[0])
    assert verdict(model, "skill").level == "warning"
    assert "linear fit is better" in verdict(model, "skill").text


def test_a_fit_that_interpolates_is_not_believed():
    rng = np.random.default_rng(0)
    model = conjugate.fit(rng.uniform(size=(30, 20)), rng.normal(size=30))
    assert verdict(model, "leave-one-out").level == "warning"
    assert "besovnet evaluate" in flat(model.summary())


def apart(offsets, **arguments):
    """Chains, or single draws, moved apart by so many sds of the noise."""
    X, y = bend()
    steps = np.array(offsets) * 0.2 / y.std()
    return conjugate.fit(X, y, edit=lambda draws: conjugate.shifted(draws, steps), **arguments)


def test_chains_that_differ_slightly_are_not_warned_of():
    model = apart([-0.3, -0.1, 0.1, 0.3])
    assert model.diagnose().rhat["f"] > 1.3
    assert model.diagnose().chain_gap == pytest.approx(0.26, abs=0.03)
    assert verdict(model, "chains").level == "good"
    assert "can flatter" in verdict(model, "leave-one-out").text
    assert not model.diagnose().warnings
    assert "different fits" not in flat(model.summary())


def test_chains_that_differ_by_as_much_as_the_noise_are_warned_of():
    found = verdict(apart([-1, -1, 1, 1]), "chains")
    assert found.level == "warning"
    assert "--chains" in found.text


def test_a_chain_that_fits_worse_is_named():
    found = verdict(apart([0, 0, 1, 0]), "chains")
    assert found.level == "warning"
    assert "chain 3 fits worse" in found.text


def test_chains_that_are_still_improving_are_warned_of():
    warnings = apart(np.tile(np.linspace(1, 0, 50), 4)).diagnose().warnings
    assert any(found.text.startswith("The warm-up was too short") for found in warnings)


def test_one_chain_cannot_earn_a_clean_verdict():
    assert verdict(conjugate.fit(*bend(), chains=1, draws=200), "chains").level == "note"


def test_changing_spread_calls_for_the_default_noise():
    data = bend(noise=lambda rng, v: rng.normal(0, 0.2 * np.exp(v)))
    found = verdict(conjugate.fit(*data), "noise")
    assert found.level == "warning"
    assert "with v" in found.text
    assert 'noise="auto"' in found.text


def test_outliers_call_for_the_default_noise():
    data = bend(noise=lambda rng, v: 0.1 * rng.standard_t(2, len(v)))
    assert 'noise="auto"' in verdict(conjugate.fit(*data), "noise").text
    assert "outliers" not in conjugate.fit(*data, noise="student").summary()


def test_a_wild_outlier_does_not_hide_the_skill_of_a_student_fit():
    X, y = bend()
    y = np.append(500.0, y[1:])
    mean, sd = y[1:].mean(), y[1:].std()
    truth = conjugate.network(([[1, 0], [-1, 0]], [0, 0]), ([[2 / sd] * 2], [-mean / sd]))
    model = conjugate.fit(X, y, noise="student", edit=conjugate.given([truth], 0.2 / sd))
    assert verdict(model, "skill").text.startswith("The fit explains 90%")
    assert "Outliers aside" in verdict(model, "skill").text
    assert model.feature_importances_ == pytest.approx([0.9, 0], abs=0.1)


@pytest.mark.parametrize(("sd", "words"), [(0.1, "too narrow"), (0.5, "wider than")])
def test_a_wrong_given_noise_is_caught(sd, words):
    found = verdict(conjugate.fit(*bend(), noise=sd), "intervals")
    assert found.level == "warning"
    assert words in found.text
    assert "to be learned" in found.text


def test_a_true_sd_is_not_blamed_for_what_the_network_misses():
    found = verdict(conjugate.fit(*bend(), knots=[-1], noise=0.2), "intervals")
    assert "too narrow. If the given sd is right, the fit misses part" in found.text
    assert "larger" not in found.text


def test_the_summary_passes_on_what_the_sampler_says():
    def edit(draws):
        return replace(draws, exact=False, troubles=("Steps diverged.",))

    text = conjugate.fit(*bend(), edit=edit).summary()
    assert "The sampler (conjugate) is approximate" in text
    assert text.endswith("Warning: Steps diverged.")


def test_the_summary_is_short_and_names_the_findings(table_model, step_model):
    text = table_model.summary()
    assert text.startswith("Fitted price on 5 columns, with 400 rows: 4 chains of 50 draws.")
    assert text.index("size (") < text.index("kind (") < text.index("when (")
    scope, effects, *others = text.split("\n\n")
    assert effects.splitlines()[2].split()[0] == "size"
    assert len(effects.splitlines()) <= 12
    assert "idle" not in (sentences := "\n\n".join([scope, *others]))
    assert len(sentences.splitlines()) <= 11
    assert "between year 1950 and 1951 (probability over 99%)" in flat(step_model.summary())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("offset", "factor"), [(1e9, 1), (0, 1e200), (0, 1e-200)])
def test_results_follow_the_units_of_y(offset, factor):
    X, y = bend()
    plain, moved = conjugate.fit(X, y), conjugate.fit(X, offset + factor * y)
    assert moved.diagnose().rmse / factor == pytest.approx(plain.diagnose().rmse, rel=1e-4)
    assert moved.diagnose().rhat == pytest.approx(plain.diagnose().rhat, rel=1e-3)
    assert moved.feature_importances_ == pytest.approx(plain.feature_importances_, rel=1e-4)
    assert "Warning" not in moved.summary()


def test_a_large_table_is_subsampled_and_says_so(monkeypatch):
    monkeypatch.setattr(subsets, "_MOST_ROWS", 120)
    X, y = bend(rows=600)
    model = conjugate.fit(X, y)
    rows = model.diagnose().rows
    np.testing.assert_array_equal(rows["y"], y[rows.index])
    assert rows.index.max() > 500
    assert "Of the 600 rows, the checks use 120" in model.summary()
    assert conjugate.fit(X, y).summary() == model.summary()


@pytest.mark.slow
def test_analysis_leaves_the_model_as_it_was_and_survives_saving(table_model, tmp_path):
    model = pickle.loads(pickle.dumps(table_model))
    attributes = set(vars(model))
    rows = model.diagnose().rows
    rows["y"] = 0.0
    assert model.diagnose().rows["y"].all()
    assert model.summary() == table_model.summary()
    assert set(vars(model)) == attributes
    model.save(tmp_path / "model")
    assert besovnet.load(tmp_path / "model").summary() == model.summary()


def test_a_new_fit_gets_a_new_diagnosis():
    X, y = bend()
    model = conjugate.fit(X, y)
    before = model.diagnose().rmse
    model._adopt(conjugate.fit(X, 10 * y)._fit)
    assert model.diagnose().rmse == pytest.approx(10 * before)


@pytest.mark.parametrize(
    "method", ["summary", "diagnose", "jumps", "partial_dependence", "to_arviz"]
)
def test_an_unfitted_model_says_so(method):
    with pytest.raises(NotFittedError):
        getattr(besovnet.BesovRegressor(), method)()
    assert not hasattr(besovnet.BesovRegressor(), "feature_importances_")


@pytest.mark.parametrize("noise", ["constant", "varying", "student"])
def test_arviz_reads_the_export(noise):
    X, y = bend(rows=60)
    model = conjugate.fit(X, y, noise=noise, draws=200)
    data, diagnosis = model.to_arviz(), model.diagnose()
    assert data.posterior["f"].dims == ("chain", "draw", "row")
    np.testing.assert_allclose(data.posterior["f"][1], model.sample_function(X)[200:400])
    np.testing.assert_array_equal(data.observed_data["y"], y)
    assert ("row" in data.posterior["noise_sd"].dims) == (noise == "varying")
    noise_draws = data.posterior_predictive["y"] - data.posterior["f"]
    assert float(noise_draws.std()) == pytest.approx(model.sample_noise_sd(X).mean(), rel=0.05)
    # The two middle draws tie when folded, and rounding in other units breaks the tie.
    rhat = arviz.rhat(data, var_names=["f"])["f"]
    np.testing.assert_allclose(rhat, diagnosis.rows["rhat"], rtol=1e-3)
    result = arviz.loo(data, reff=1.0)
    elpd = result.elpd_loo if hasattr(result, "elpd_loo") else result.elpd
    assert elpd == pytest.approx(60 * diagnosis.log_score, abs=0.01)


def test_without_arviz_the_error_says_how_to_get_it(step_model, monkeypatch):
    monkeypatch.setitem(sys.modules, "arviz", None)
    with pytest.raises(ImportError, match="pip install arviz"):
        step_model.to_arviz()


def test_numbers_are_written_for_people():
    values = [0, 0.012345, 9.996, 123456, -2.5, 1e-9]
    assert [figure(v) for v in values] == ["0", "0.0123", "10.0", "123,000", "-2.50", "1e-09"]
    shares = [0, 0.004, 0.5, 0.996, 1]
    assert [percent(s) for s in shares] == ["0%", "under 1%", "50%", "over 99%", "100%"]
