"""BesovClassifier: any labels, honest probabilities, and clear refusals."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import special

import besovnet
from besovnet import BesovClassifier, InputError

pytestmark = pytest.mark.filterwarnings("error")
X = np.random.default_rng(0).random((150, 2))
THIRDS = (3 * X[:, 0]).astype(int)


def fit(X, y, sample_weight=None, **settings):
    model = BesovClassifier(**{"chains": 2, "draws": 20, "random_state": 0, "n_jobs": 1} | settings)
    return model.fit(X, y, sample_weight=sample_weight)


def of(*labels):
    return [labels[each % len(labels)] for each in THIRDS]


LABELS = {
    "text": of("süd", "north", ""),
    "Booleans": np.array(of(True, False)),
    "nullable Booleans": pd.Series(of(True, False), dtype="boolean"),
    "integers": np.array(of(7, -1, 2**60 + 1)),
    "nullable integers": pd.Series(of(7, -1, 3), dtype="Int64"),
    "two fractions": np.array(of(0.5, 1.5)),
    "numbers and text": pd.Series(of(2, "many", 1)),
    "a list of numbers and text": of(2, "many", 1),
    "a category with a spare level": pd.Categorical(of("b", "a"), ["b", "unused", "a"]),
    "an ordered category": pd.Categorical(of("low", "mid", "high"), ["low", "mid", "high"], True),
    "intervals": pd.cut(pd.Series(X[:, 0]), [-np.inf, 1 / 3, 2 / 3, np.inf]),
    "whole intervals": pd.cut(THIRDS, [0, 1, 2, 3], right=False),
    "dates": pd.to_datetime(of("2020-01-01", "2021-06-01", "2019-01-01")),
    "durations": pd.to_timedelta(of(30, 90, 7), "D"),
    "Polars text": pl.Series(of("x", "z", "y")),
}


@pytest.mark.parametrize("name", LABELS)
def test_any_labels_come_back_as_they_were_given(name, toy, tmp_path):
    y = LABELS[name]
    fit(X, y, draws=2).save(tmp_path / "model")
    for model in (fit(X, y, draws=2), besovnet.load(tmp_path / "model")):
        assert type(model) is BesovClassifier
        given, predicted = pd.Series(list(y), dtype=object), pd.Series(model.predict(X))
        assert set(pd.Series(model.classes_)) == set(given)
        assert pd.Series(model.y_train_).tolist() == given.tolist()
        right = predicted.astype(object) == given
        assert model.score(X, y) == right.mean() > 0.6
        assert model.score(X, y, X[:, 1]) == pytest.approx(np.average(right, weights=X[:, 1]))
        own = model.predict_proba(X)[right].max(axis=1)
        np.testing.assert_allclose(np.exp(model.log_predictive_density(X, y))[right], own)


def test_the_methods_describe_one_posterior_in_the_order_of_the_classes(toy):
    model = fit(X, LABELS["an ordered category"])
    assert model.specification_.likelihood.kind == "graded"
    assert model.classes_.tolist() == ["high", "low", "mid"]
    draws, probabilities = model.sample_proba(X), model.predict_proba(X)
    np.testing.assert_allclose(draws.sum(axis=2), 1)
    np.testing.assert_allclose(draws.mean(axis=0), probabilities)
    ends = np.moveaxis(np.quantile(draws, [0.1, 0.9], axis=0, method="weibull"), 0, -1)
    np.testing.assert_allclose(model.predict_proba_interval(X, level=0.8), ends)
    assert model.predict_proba_interval(X[:0]).shape == (0, 3, 2)
    assert model.predict(X[:0]).shape == (0,)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (["yes"] * 150, "only one class, 'yes'"),
        ([f"id{row // 1.5}" for row in range(150)], "100 classes in 150 rows.*identifier"),
        (X[:, 0], "continuous.*BesovRegressor"),
        (["a", "b", None] * 50, "missing .* row 2 "),
        (["a", "b", np.nan] * 50, "missing .* row 2 "),
        (pd.Categorical(["a", "b", None] * 50), "missing .* row 2 "),
        ([0, 1, np.inf] * 50, "infinite in row 2 "),
        (np.eye(3)[THIRDS], r"shape is \(150, 3\)"),
    ],
)
def test_a_bad_target_is_refused(y, message):
    with pytest.raises(InputError, match=message):
        fit(X, y)


def test_other_refusals(toy):
    with pytest.raises(InputError, match='Gaussian family only, so use engine="sparse"'):
        fit(X, THIRDS, engine="dense")
    with pytest.raises(InputError, match="only one class"):
        fit(X, THIRDS, sample_weight=THIRDS == 0)
    X2 = X[:, 1:].round(1)
    model = fit(X2, THIRDS, sample_weight=THIRDS < 2)
    assert model.classes_.tolist() == [0, 1, 2]
    with pytest.raises(InputError, match="a class that the training rows did not have"):
        model.log_predictive_density(X2, THIRDS)
    assert model.score(X2, THIRDS) <= np.mean(THIRDS < 2)


def noisy_classes(classes, rows=500):
    rng = np.random.default_rng(classes)
    X = rng.uniform(-1, 1, (rows, 2))
    logits = np.column_stack([3 * X[:, 0], 2 * np.abs(X[:, 1]) - 1, -X[:, 0]])[:, :classes]
    return X, (logits + rng.gumbel(size=logits.shape)).argmax(1), special.softmax(logits, axis=1)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_probabilities_are_found_whatever_the_classes_are_called(classes):
    X, y, truth = noisy_classes(classes)
    found = fit(X, y).predict_proba(X)
    assert np.abs(found - truth).mean() < 0.07
    names = np.array(["z", "m", "a"])[:classes]
    assert np.abs(fit(X, names[y]).predict_proba(X)[:, ::-1] - found).mean() < 0.035


def test_an_ordinal_fit_finds_the_probabilities_in_either_direction():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (300, 2))
    cuts, f = np.array([-1.5, 0, 2.5]), 3 * X[:, :1]
    y = (rng.logistic(f) > cuts).sum(axis=1)
    truth = np.diff(special.expit(cuts - f), prepend=0, append=1)
    for order in ([0, 1, 2, 3], [3, 2, 1, 0]):
        model = fit(X, pd.Categorical(y, order, ordered=True))
        assert np.abs(model.predict_proba(X) - truth).mean() < 0.04


def test_an_input_that_fills_both_end_classes_is_found_and_saved(tmp_path):
    """Proportional odds alone would give both arms the same chances."""
    chances = np.array([[0.15, 0.7, 0.15], [0.4, 0.2, 0.4]])
    arm, grade = np.arange(6) // 3, np.arange(6) % 3
    model = BesovClassifier(random_state=0)
    y = pd.Categorical(grade, ordered=True)
    model.fit(arm[:, None], y, sample_weight=np.round(400 * chances.ravel()))
    found = model.predict_proba([[0], [1]])
    np.testing.assert_allclose(found, chances, atol=0.02)
    model.save(tmp_path / "graded.model")
    loaded = besovnet.load(tmp_path / "graded.model")
    np.testing.assert_array_equal(loaded.predict_proba([[0], [1]]), found)


def test_many_ordered_classes_keep_to_proportional_odds(toy):
    model = fit(X, pd.Categorical(np.arange(150) % 13, ordered=True))
    assert model.specification_.likelihood.kind == "ordinal"


def test_one_positive_in_200_gets_about_that_probability():
    X = np.random.default_rng(1).random((200, 3))
    chances = fit(X, np.arange(200) == 50, draws=40).predict_proba(X)[:, 1]
    assert 0.002 < chances.mean() < 0.02
    assert 1e-4 < chances.min() < chances.max() < 0.15


@pytest.mark.slow
@pytest.mark.parametrize(("classes", "ordered"), [(2, False), (5, False), (4, True)])
def test_perfect_separation_gives_sure_but_finite_probabilities(classes, ordered):
    x = np.linspace(0, 0.999, 200)[:, None]
    y = (classes * x[:, 0]).astype(int)
    model = fit(x, pd.Categorical(y, ordered=ordered), draws=30)
    middles = (np.arange(classes)[:, None] + 0.5) / classes
    assert model.predict_proba(middles).diagonal().min() > 0.9
    assert 0 < model.predict_proba(x).min() < model.predict_proba(x).max() < 1


def test_a_weight_counts_as_that_many_rows():
    cells = pd.DataFrame({"dose": np.repeat([0.0, 1, 2, 3], 2), "died": [True, False] * 4})
    counts = np.array([4, 36, 10, 30, 24, 16, 17, 3])
    rows = cells.loc[cells.index.repeat(counts)]
    grouped = fit(cells[["dose"]], cells.died, counts, draws=60)
    repeated = fit(rows[["dose"]], rows.died, draws=60)
    draws = [model.sample_proba(cells[["dose"]])[..., 1] for model in (grouped, repeated)]
    np.testing.assert_allclose(*(each.mean(axis=0) for each in draws), atol=0.035)
    np.testing.assert_allclose(*(each.std(axis=0) for each in draws), rtol=0.35)
