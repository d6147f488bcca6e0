"""Shares and inclusion probabilities, on fits whose right answers are known."""

import numpy as np
import pandas as pd
import pytest
from report import conjugate

from besovnet.diagnostics import shuffling

USEFUL = np.array([False, True, False, True])


@pytest.fixture(scope="module")
def table():
    rng, rows = np.random.default_rng(0), 400
    X = pd.DataFrame(
        {
            "id": np.arange(rows),
            "size": rng.uniform(10, 30, rows),
            "idle": rng.normal(size=rows),
            "kind": rng.choice(["a", "b", "c"], rows),
        }
    )
    signal = 0.5 * abs(X["size"] - 20) + X["kind"].map({"a": 0, "b": 2, "c": 0.5})
    return X, signal + rng.normal(0, 0.3, rows)


@pytest.fixture(scope="module")
def model(table):
    return conjugate.fit(*table)


@pytest.fixture(scope="module")
def shares(table, model):
    """The fit is additive, so a column's share is its term's covariance with the whole."""
    X, y = table
    first = X.iloc[[0] * len(X)]
    terms = [model.predict(first.assign(**{name: X[name].to_numpy()})) for name in X]
    return np.cov(terms).sum(axis=1) / y.var()


def related(slopes, correlation, rows=1000):
    """Two related columns, a third that follows the first but does nothing, and noise of sd 1."""
    rng = np.random.default_rng(0)
    covariance = np.array([[1, correlation, 0.5], [correlation, 1, 0.4], [0.5, 0.4, 1]])
    X = rng.multivariate_normal(np.zeros(3), covariance, rows)
    return conjugate.fit(X, X @ slopes + rng.normal(size=rows), knots=[-1])


def test_importance_is_each_columns_share_of_the_variance(model, shares):
    assert model.feature_importances_ == pytest.approx(shares, abs=0.02)
    assert list(model.feature_importances_ > 0) == list(USEFUL)


def test_related_columns_share_all_the_credit():
    model = related([2, 2, 0], 0.9)
    explained = model.diagnose().explained
    assert explained == pytest.approx(15.2 / 16.2, abs=0.02)
    assert model.feature_importances_[:2] == pytest.approx([explained / 2] * 2, abs=0.03)
    assert model.feature_importances_[2] == 0


def test_a_column_that_corrects_a_related_one_still_counts():
    shares = related([4, -2, 0], 0.9).feature_importances_
    assert shares[0] > shares[1] > 0.03


def test_live_weights_on_a_useless_column_are_no_inclusion(model):
    assert (model.inclusion_probabilities_[USEFUL] == 1).all()
    assert model.inclusion_probabilities_[~USEFUL].max() < 0.1


def test_a_t_statistic_above_4_means_inclusion():
    rng, t = np.random.default_rng(0), np.array([4.3, 6, 0, 1])
    X = rng.uniform(-1, 1, (1000, 4))
    design, noise = np.column_stack([X, np.ones(1000)]), rng.normal(size=1000)
    noise -= design @ np.linalg.lstsq(design, noise, rcond=None)[0]
    y = X @ (t / np.sqrt(1000 * X.var(axis=0))) + noise / noise.std()
    found = conjugate.fit(X, y, knots=[-1]).inclusion_probabilities_
    assert found[:2].min() > 0.95
    assert found[2:].max() < 0.05


def test_inclusion_counts_the_draws_that_need_the_column():
    x = np.linspace(-1, 1, 100)
    X = np.column_stack([x, x, np.random.default_rng(0).permutation(x)])
    slope = 1 / x.std()
    # The second unit is live in every draw, with a huge weight, but silent on all rows.
    first, second = (
        conjugate.network(([weights, [0, 0, 1]], [1, -2]), ([[slope, 1000]], [-slope]))
        for weights in ([1, 0, 0], [0, 1, 0])
    )
    model = conjugate.fit(X, x, edit=conjugate.given([first, first, first, second]))
    np.testing.assert_array_equal(model.inclusion_probabilities_, [0.75, 0.25, 0])
    assert model.feature_importances_ == pytest.approx([0.75, 0.25, 0], abs=0.04)


def test_an_interaction_is_split_between_its_columns():
    X = np.random.default_rng(0).choice([-1.0, 1.0], (400, 3))
    y = np.abs(X[:, 0] - X[:, 1])
    truth = conjugate.network(([[1, -1, 0], [-1, 1, 0]], [0, 0]), ([[1, 1]], [-y.mean()]))
    model = conjugate.fit(X, y, edit=conjugate.given([truth]))
    assert model.feature_importances_ == pytest.approx([0.5, 0.5, 0], abs=0.04)


def test_a_tight_budget_thins_the_rows_and_says_so(table, shares, monkeypatch):
    monkeypatch.setattr(shuffling, "_BUDGET", 1)
    monkeypatch.setattr(shuffling, "_FEWEST_ROWS", 300)
    model = conjugate.fit(*table)
    assert model.feature_importances_ == pytest.approx(shares, abs=0.08)
    assert "importance uses 300." in model.summary()
