"""Exposures and groups in scikit-learn's hands, weights of classes, and their labels."""

import datetime
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import clone
from sklearn.metrics import get_scorer, r2_score
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    cross_val_predict,
    cross_val_score,
    cross_validate,
)
from sklearn.pipeline import make_pipeline

import besovnet
from besovnet import BesovClassifier, BesovRegressor, BesovWarning, InputError

pytestmark = pytest.mark.filterwarnings("ignore::besovnet.BesovWarning")
QUICK = {"chains": 2, "draws": 3, "random_state": 0, "n_jobs": 1}
RNG = np.random.default_rng(0)
X, YEARS = RNG.random((120, 2)), RNG.uniform(5, 60, 120)
CLAIMS = RNG.poisson(YEARS * np.exp(X[:, 0]))
LABELS = np.array(["a", "b", "c"])[np.digitize(RNG.normal(X[:, 0], 0.2), [0.6, 0.85])]


def reloaded(model, tmp_path):
    model.save(tmp_path / "model")
    return besovnet.load(tmp_path / "model")


def test_a_score_takes_the_exposure_and_refuses_to_do_without():
    model = BesovRegressor(family="poisson", **QUICK).fit(X, CLAIMS, exposure=YEARS)
    score = model.score(X, CLAIMS, exposure=YEARS)
    assert score == r2_score(CLAIMS, model.predict(X, exposure=YEARS)) > 0.9
    with pytest.raises(InputError, match="enable_metadata_routing"):
        model.score(X, CLAIMS)
    with pytest.raises(InputError, match="its score needs one"):
        cross_val_score(model, X, CLAIMS, cv=2, params={"exposure": YEARS}, error_score="raise")


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize(("family", "size"), [("poisson", "exposure"), ("binomial", "trials")])
def test_scikit_learn_is_not_given_rates_to_compare_with_counts(toy, family, size, routing):
    model, params = BesovRegressor(family=family, **QUICK), {size: np.round(5 * YEARS)}
    with sklearn.config_context(enable_metadata_routing=routing):
        with pytest.raises(InputError, match=f"fitted with {size}=.*never pass it on"):
            cross_val_score(model, X, CLAIMS, scoring="r2", params=params, error_score="raise")
        with pytest.raises(InputError, match="never pass it on"):
            cross_val_predict(model, X, CLAIMS, params=params)
        with pytest.raises(InputError, match="never pass it on"):
            get_scorer("r2")(make_pipeline(model.fit(X, CLAIMS, **params)), X, CLAIMS)


def test_a_finished_search_still_predicts_rates(toy):
    search = GridSearchCV(BesovRegressor(family="poisson", **QUICK), {"draws": [3]}, cv=2)
    with sklearn.config_context(enable_metadata_routing=True):
        search.fit(X, CLAIMS, exposure=YEARS)
    with pytest.warns(BesovWarning, match="for an exposure of 1"):
        rates = search.predict(X)
    np.testing.assert_array_equal(rates, search.best_estimator_.predict(X, exposure=1))


def test_routing_passes_the_exposure_on_and_leaves_the_groups_to_the_splitter():
    model, known = BesovRegressor(family="poisson", **QUICK), {"groups": np.arange(120) % 12}
    options = {"cv": GroupKFold(2), "return_estimator": True, "error_score": "raise"}
    with sklearn.config_context(enable_metadata_routing=True):
        found = cross_validate(model, X, CLAIMS, params=known | {"exposure": YEARS}, **options)
        asked = cross_validate(
            model.set_fit_request(groups=True), X, CLAIMS, params=known, **options
        )
    assert found["test_score"].min() > 0.85
    assert not found["estimator"][0]._fit.grouped
    assert asked["estimator"][0]._fit.grouped


def test_routing_leaves_a_classifiers_groups_to_the_splitter(toy):
    with sklearn.config_context(enable_metadata_routing=True):
        params = {"groups": np.arange(120) % 4}
        found = cross_val_score(BesovClassifier(), X, LABELS, cv=GroupKFold(2), params=params)
    assert found.min() > 0.4


def test_weights_that_sum_to_one_give_the_fit_without_weights(toy):
    plain = BesovClassifier(**QUICK).fit(X, LABELS)
    with warnings.catch_warnings():
        warnings.simplefilter("error", BesovWarning)
        weighted = clone(plain).fit(X, LABELS, sample_weight=np.full(120, 1 / 120))
    np.testing.assert_allclose(weighted._fit.data.weights, 1)
    np.testing.assert_allclose(weighted.predict_proba(X), plain.predict_proba(X))


@pytest.mark.parametrize("absent", ["a", "b", "c"])
def test_a_class_without_weight_stays_among_the_classes(toy, tmp_path, absent):
    kept = absent != LABELS
    model = reloaded(BesovClassifier(**QUICK).fit(X, LABELS, sample_weight=1.0 * kept), tmp_path)
    without = BesovClassifier(**QUICK).fit(X[kept], LABELS[kept])
    assert model.classes_.tolist() == ["a", "b", "c"]
    found, place = model.predict_proba(X), "abc".index(absent)
    assert not found[:, place].any()
    np.testing.assert_allclose(np.delete(found, place, axis=1), without.predict_proba(X))
    assert model.predict_proba_interval(X).shape == model.predict_band(X, 0.5).shape == (120, 3, 2)
    assert model.score(X, LABELS) == np.mean(without.predict(X) == LABELS)


@pytest.mark.parametrize(
    ("class_weight", "factors"),
    [({"c": 4, "a": 0.5}, [0.5, 1, 4]), ("balanced", 1 / np.unique(LABELS, return_counts=True)[1])],
)
def test_a_class_weight_multiplies_the_odds_in_each_draw(toy, tmp_path, class_weight, factors):
    expected = BesovClassifier(**QUICK).fit(X, LABELS).sample_proba(X) * factors
    expected /= expected.sum(axis=2, keepdims=True)
    model = BesovClassifier(class_weight=class_weight, **QUICK).fit(X, LABELS)
    loaded = reloaded(model, tmp_path)
    for each in (model, loaded, clone(model).fit(X, LABELS), clone(loaded).fit(X, LABELS)):
        np.testing.assert_allclose(each.sample_proba(X), expected)
    assert model.class_weight is class_weight
    np.testing.assert_allclose(
        model.explain(X[:2], label="c").sum(axis=1), expected[:, :2, 2].mean(0)
    )
    assert model.extend(1).posterior_.class_weights == loaded.posterior_.class_weights


def test_cross_validation_scores_the_probabilities_without_class_weights(toy):
    plain, weighted = (
        besovnet.evaluate(BesovClassifier(class_weight=each), X, LABELS, folds=2)
        for each in (None, {"c": 9})
    )
    assert weighted.verdict.startswith(f"{plain.verdict} These figures are for the actual prob")
    assert plain == replace(weighted, verdict=plain.verdict)


@pytest.mark.parametrize(
    ("class_weight", "message"),
    [({"d": 2}, "names 'd'"), ({"a": -1}, "0 or more"), ("even", "'balanced'"), ([1, 2], "dict")],
)
def test_a_senseless_class_weight_is_refused(toy, class_weight, message):
    with pytest.raises(InputError, match=message):
        BesovClassifier(class_weight=class_weight).fit(X, LABELS)


def test_log_probabilities_and_the_decision_function(toy):
    three, two = (BesovClassifier(**QUICK).fit(X, y) for y in (LABELS, LABELS == "a"))
    np.testing.assert_allclose(np.exp(three.predict_log_proba(X)), three.predict_proba(X))
    assert np.all(three.classes_[three.decision_function(X).argmax(axis=1)] == three.predict(X))
    np.testing.assert_allclose(
        1 / (1 + np.exp(-two.decision_function(X))), two.predict_proba(X)[:, 1]
    )


DAYS = pd.Series(pd.to_datetime(["2024-03-01", "2021-07-15"] * 60))


@pytest.mark.parametrize(
    "y",
    [
        DAYS,
        DAYS.dt.tz_localize("Europe/Oslo"),
        DAYS.dt.date,
        DAYS.dt.to_period("M"),
        DAYS.to_numpy("M8[D]"),
        DAYS - datetime.datetime(2020, 1, 1),
    ],
    ids=["moments", "zoned", "dates", "periods", "numpy", "durations"],
)
def test_dates_as_labels_can_be_saved(toy, tmp_path, y):
    model = BesovClassifier(class_weight={y[0]: 2}, **QUICK).fit(X, y)
    loaded = reloaded(model, tmp_path)
    assert list(loaded.classes_) == list(model.classes_) == [y[1], y[0]]
    assert list(loaded.predict(X)) == list(model.predict(X))
    assert loaded.score(X, y) == model.score(X, y)
    assert loaded.posterior_.class_weights == (1, 2)
