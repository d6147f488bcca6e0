"""Short fits by the real sampler, each judged in the terms of its own outcome."""

import re
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from simulations import YEARS, X
from sklearn import metrics

from besovnet import BesovClassifier, BesovRegressor
from besovnet.diagnostics.verdicts import on_probabilities

pytestmark = pytest.mark.filterwarnings("ignore:This band holds")

QUICK = {"chains": 2, "draws": 20, "random_state": 0, "n_jobs": 1}


def flat(model):
    return " ".join(model.summary().split())


@pytest.fixture(scope="module")
def grades(shared_fit):
    return shared_fit("ordinal")


@pytest.fixture(scope="module")
def claims(shared_fit):
    return shared_fit("negbin")


def test_class_scores_are_scikit_learns(grades):
    found = grades.diagnose()
    y, chances, scores = found.rows["y"], found.probabilities.to_numpy(), found.scores["model"]
    assert list(found.probabilities) == ["low", "mid", "high"]
    assert scores["log_loss"] == pytest.approx(metrics.log_loss(y, chances))
    assert scores["log_loss"] == pytest.approx(-found.log_score)
    assert scores["auc"] == pytest.approx(metrics.roc_auc_score(y, chances, multi_class="ovr"))
    assert scores["accuracy"] == pytest.approx(np.mean(chances.argmax(axis=1) == y))
    entropy = stats.entropy(np.unique(y, return_counts=True)[1])
    assert found.scores["constant"]["log_loss"] == pytest.approx(entropy, abs=0.03)
    assert found.scores["linear"]["log_loss"] == pytest.approx(scores["log_loss"], rel=0.1)
    assert "for the base rate" in flat(grades)
    assert "intervals" not in {verdict.topic for verdict in found.verdicts}


def test_counts_are_judged_against_a_constant_rate(claims):
    found = claims.diagnose()
    y, years = found.rows["y"], YEARS[found.rows.index]
    constant = metrics.mean_poisson_deviance(y, years * y.sum() / years.sum())
    assert found.scores["constant"]["deviance"] == pytest.approx(constant, rel=0.05)
    assert found.scores["linear"]["deviance"] < 0.6 * constant
    assert found.coverage == pytest.approx({0.5: 0.5, 0.8: 0.8, 0.95: 0.95}, abs=0.07)
    assert stats.kstest(found.rows["cdf"], "uniform").pvalue > 0.01
    assert "The counts' dispersion is 0." in flat(claims)


@pytest.mark.parametrize("name", ["grades", "claims"])
def test_only_the_useful_column_is_important(name, request):
    model = request.getfixturevalue(name)
    assert model.feature_importances_ == pytest.approx([model.diagnose().explained, 0], abs=0.02)
    assert model.inclusion_probabilities_ == pytest.approx([1, 0], abs=0.1)


def test_bands_of_probabilities_are_in_the_order_of_the_classes(grades):
    band, inner = grades.predict_band(X, 0.8), grades.predict_proba_interval(X, 0.5)
    assert band.shape == (300, 3, 2)
    assert np.all((band[..., 0] >= 0) & (band[..., 0] <= inner[..., 0]))
    assert np.all((inner[..., 1] <= band[..., 1]) & (band[..., 1] <= 1))


def test_bands_of_counts_are_positive_and_follow_the_exposure(claims):
    rates = claims.predict_band(X, 0.8, exposure=1)
    assert rates.min() > 0
    np.testing.assert_allclose(claims.predict_band(X, 0.8, exposure=YEARS), YEARS[:, None] * rates)


def test_arviz_gets_probabilities_and_exposures(grades, claims):
    chances = grades.to_arviz().posterior["f"].sel({"class": grades.classes_})
    np.testing.assert_allclose(chances.mean(["chain", "draw"]), grades.predict_proba(X))
    data = claims.to_arviz()
    means = data.posterior["f"].mean(["chain", "draw"])
    np.testing.assert_allclose(means, claims.predict(X, exposure=YEARS))
    np.testing.assert_array_equal(data.constant_data["exposure"], YEARS)
    assert not (data.posterior_predictive["y"] % 1).any()
    assert data.posterior["size"].shape == (2, 10)


def test_a_table_of_frequencies_is_judged_case_by_case():
    table, survived = pd.DataFrame({"deck": list("aabbcc")}), [0, 1] * 3
    counts = np.array([900, 100, 500, 500, 200, 800])
    model = BesovClassifier(**QUICK).fit(table, survived, sample_weight=counts)
    entropy = special.entr(counts / 1000).sum() / 3
    scores = model.diagnose().scores.loc["log_loss"]
    assert list(scores) == pytest.approx([entropy, entropy, 0.691], abs=0.005)
    assert model.diagnose().explained > 0.2
    auc = metrics.roc_auc_score(survived, [1, 1, 2, 2, 3, 3], sample_weight=counts)
    assert list(model.diagnose().scores.loc["auc"]) == pytest.approx([auc, auc, 0.5])


def test_the_summary_describes_the_noise_the_stack_and_the_groups():
    X = pd.DataFrame(np.random.default_rng(0).uniform(-1, 1, (300, 2)), columns=["u", "v"])
    rng = np.random.default_rng(4)
    site, effects = rng.integers(0, 12, 300), np.linspace(-16, 16, 12)  # whose sd is 10.5
    y = effects[site] + np.exp(1.2 * X["u"]) * (rng.lognormal(0, 0.8, 300) - 1.38)
    model = BesovRegressor(**QUICK | {"chains": 4}).fit(X.assign(site=pd.Categorical(site)), y)
    summary = flat(model)
    assert "The fitted noise is skewed to the right" in summary
    assert "varies from row to row" in summary
    assert re.search(r"The fit is .*(networks|Gaussian process)\. .* chosen from the data", summary)
    assert "The 12 levels of site differ with an sd of 10." in summary
    assert "--noise" not in summary


@pytest.mark.parametrize(
    ("factor", "words"), [(1, "are calibrated"), (3, "too sure"), (0.3, "too cautious")]
)
def test_calibration_says_which_way_the_probabilities_err(factor, words):
    rng = np.random.default_rng(0)
    logits = 1.5 * rng.normal(size=1000)
    y, chances = 1.0 * (rng.logistic(size=1000) < logits), special.expit(factor * logits)
    held = SimpleNamespace(
        targets=np.array([1 - y, y]),
        means=np.array([1 - chances, chances]),
        shares=np.full(1000, 1e-3),
        repeats=np.ones(1000),
        cells=None,
        data=SimpleNamespace(cluster_ids=np.arange(1000)),
        fit=SimpleNamespace(grouped=False),
    )
    assert words in on_probabilities(held)[0].text
