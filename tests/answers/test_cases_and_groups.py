"""What is held out together: the cases of a frequency table, copies, groups, and neighbours."""

import numpy as np
import pandas as pd
import pytest
from answers.fits import classifier, regressor, said
from scipy import stats

import besovnet
from besovnet import InputError
from besovnet.posterior import subsets

pytestmark = pytest.mark.filterwarnings("ignore::besovnet.BesovWarning")
slow = pytest.mark.slow
SITES = pd.DataFrame({"site": list("pqrs")})


def frequencies(chances, cases):
    """A line for each site and value of y, where `chances` is (sites, values)."""
    sites, values = np.shape(chances)
    X = SITES.loc[np.arange(sites).repeat(values)].reset_index(drop=True)
    return X, np.tile(np.arange(values), sites), np.round(cases * np.ravel(chances))


RISKS = np.array([0.02, 0.3, 0.1, 0.6])
TWO = np.column_stack([1 - RISKS, RISKS])
THREE = np.array([[0.7, 0.2, 0.1], [0.1, 0.3, 0.6], [0.3, 0.4, 0.3], [0.9, 0.08, 0.02]])


@pytest.fixture(scope="module")
def table_and_rows():
    X, y, counts = frequencies(TWO, 150)
    rows = np.arange(len(y)).repeat(counts.astype(int))
    by_rows = classifier().fit(X.loc[rows], y[rows])
    return classifier().fit(X, y, sample_weight=counts), by_rows


def test_a_frequency_table_gives_the_fit_of_one_row_a_case(table_and_rows):
    table, rows = (model.predict_proba_interval(SITES) for model in table_and_rows)
    np.testing.assert_allclose(table, rows, atol=0.02)
    np.testing.assert_allclose(table_and_rows[0].predict_proba(SITES), TWO, atol=0.025)


def test_a_frequency_table_gives_the_summary_of_one_row_a_case(table_and_rows):
    table, rows = (model.diagnose() for model in table_and_rows)
    np.testing.assert_allclose(table.scores, rows.scores, atol=0.02)
    assert table.explained == pytest.approx(rows.explained, abs=0.01)
    assert table.explained > 0.2
    assert table.log_score_se == pytest.approx(rows.log_score_se, rel=0.1)
    assert [v[:2] for v in table.verdicts] == [v[:2] for v in rows.verdicts]
    np.testing.assert_allclose(*(m.feature_importances_ for m in table_and_rows), atol=0.03)


@pytest.mark.parametrize(
    "ask",
    [
        lambda model: model.partial_dependence("site"),
        lambda model: model.explain(SITES),
        lambda model: model.contrast("site", "r", "s"),
    ],
    ids=["effect", "explain", "contrast"],
)
def test_a_frequency_table_gives_the_answers_of_one_row_a_case(table_and_rows, ask):
    table, rows = (ask(model).select_dtypes("number") for model in table_and_rows)
    np.testing.assert_allclose(table, rows, atol=0.03)


def test_the_cases_of_a_class_that_only_one_cell_has_are_no_copies():
    chances = [[0.8, 0.2, 0], [0.3, 0.7, 0], [0.5, 0.5, 0], [0.1, 0.2, 0.7]]
    X, y, counts = frequencies(chances, 200)
    model = classifier(chains=2).fit(X, y, sample_weight=counts)
    assert model._fit.data.is_free.all()
    assert model.diagnose().explained == pytest.approx(0.36, abs=0.04)


LARGE = pytest.mark.parametrize("cases", [1e5, 1e8])


@pytest.mark.slow
@LARGE
@pytest.mark.parametrize("kind", ["two", "three", "ordered"])
def test_classes_with_any_number_of_cases_a_cell(kind, cases):
    below = stats.logistic.cdf([-np.inf, -1, 0.5, np.inf] - np.array([[-2], [0], [1], [0.4]]))
    chances = {"two": TWO, "three": THREE, "ordered": np.diff(below)}[kind]
    X, y, counts = frequencies(chances, cases)
    y = pd.Series(pd.Categorical(y, ordered=kind == "ordered"))
    model = classifier().fit(X, y, sample_weight=counts)
    np.testing.assert_allclose(model.predict_proba(SITES), chances, atol=0.005)
    assert model.diagnose().explained > 0.1


@pytest.mark.slow
@LARGE
@pytest.mark.parametrize("family", ["poisson", "negbin"])
def test_counts_with_any_number_of_cases_a_cell(family, cases):
    means = np.array([[0.2], [1], [3], [0.5]])
    distribution = stats.poisson(means) if family == "poisson" else stats.nbinom(2, 2 / (2 + means))
    X, y, counts = frequencies(distribution.pmf(np.arange(30)), cases)
    model = regressor(family=family, chains=2, draws=30).fit(X, y, sample_weight=counts)
    mean, sd = model.predict(SITES, return_std=True)
    np.testing.assert_allclose([mean, sd], [means[:, 0], distribution.std()[:, 0]], rtol=0.02)


@pytest.mark.parametrize("kind", ["counts", pytest.param("numbers", marks=slow)])
def test_merging_copies_into_weights_changes_nothing_much(kind):
    rng = np.random.default_rng(0)
    X, copies = rng.random((80, 1)), rng.integers(1, 4, 80)
    mean, rows = np.exp(1 + 2 * X[:, 0]), np.arange(80).repeat(copies)
    y = rng.poisson(mean) if kind == "counts" else rng.normal(mean, 1 / np.sqrt(copies))
    settings = {"family": "poisson"} if kind == "counts" else {}
    copied = regressor(**settings).fit(X[rows], y[rows])
    weighted = regressor(**settings).fit(X, y, sample_weight=copies)
    new = rng.random((80, 1))  # At its own rows, a fit to exact copies may simply recall y.
    gap = np.sqrt(np.mean((copied.predict(new) - weighted.predict(new)) ** 2))
    assert gap < 0.1 * mean.std()
    assert copied.diagnose().explained == pytest.approx(weighted.diagnose().explained, abs=0.05)


@pytest.fixture(scope="module")
def copied_noise():
    rng = np.random.default_rng(3)
    rows = rng.permutation(np.arange(50).repeat(4))
    return rng.random((50, 3))[rows], rng.normal(size=50)[rows], rows


def test_copies_are_held_out_together(copied_noise):
    X, y, rows = copied_noise
    model = regressor().fit(X, y)
    assert (pd.DataFrame(model._fit.held_out.T).groupby(rows).nunique() == 1).all(axis=None)
    assert model.diagnose().explained == 0
    assert "150 rows are copies of others" in said(model)


def test_cross_validation_holds_copies_out_together(copied_noise):
    found = besovnet.evaluate(regressor(chains=2, draws=4), *copied_noise[:2], folds=2)
    assert found.model.rmse > 0.95 * found.baseline.rmse
    assert "no better than a constant" in found.verdict


@pytest.fixture(scope="module")
def subjects():
    """A subject's height gives it away, but says nothing of a new one."""
    rng, who = np.random.default_rng(0), np.tile(np.arange(32), 6)
    X = pd.DataFrame({"height": rng.permutation(32)[who] ** 1.1})
    return X, rng.normal(size=32)[who] + rng.normal(0, 0.1, len(who)), who


def test_whole_groups_are_held_out(subjects):
    X, y, who = subjects
    assert regressor().fit(X, y).diagnose().explained > 0.5
    model = regressor().fit(X, y, groups=who)
    assert (pd.DataFrame(model._fit.held_out.T).groupby(who).nunique() == 1).all(axis=None)
    assert model.diagnose().explained == 0
    assert "The 32 groups were held out whole" in said(model)


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        (np.arange(192) % 3, "at least 5 of them, and the rows have 3"),
        (np.arange(10), "one value for each of the 192 rows"),
        (np.where(np.arange(192) == 7, np.nan, np.arange(192)), "groups is missing in row 7"),
        ("height", "not a column's name"),
    ],
)
def test_groups_that_cannot_serve_are_refused(subjects, groups, message):
    with pytest.raises(InputError, match=message):
        regressor().fit(*subjects[:2], groups=groups)


def test_a_series_that_wanders_gets_a_warning_that_names_a_trending_column():
    rng = np.random.default_rng(2)
    walks = rng.normal(size=(2, 150)).cumsum(axis=1)
    X = pd.DataFrame({"week": pd.date_range("2020", periods=150, freq="W"), "price": walks[0]})
    text = said(regressor().fit(X, walks[1]))
    assert "The rows depend on each other" in text
    assert "for filling in" in text
    assert "such as 'price', may be spurious" in text


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_a_trend_with_independent_noise_gets_none(seed):
    days = np.arange(150)
    y = np.random.default_rng(seed).normal(np.sin(days / 30), 0.3)
    assert "depend on each other" not in said(regressor().fit(pd.DataFrame({"day": days}), y))


@pytest.mark.slow
def test_nor_does_a_rare_class_that_rises_with_age():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.integers(20, 80, 1500), "dose": rng.normal(size=1500)})
    y = rng.random(1500) < stats.logistic.cdf(X["age"] / 15 - 6.5)
    assert "depend on each other" not in said(classifier().fit(X, y))


@pytest.mark.slow
def test_nor_does_a_season_that_grows_with_the_trend():
    weeks, X = np.arange(150), pd.DataFrame({"week": pd.date_range("2020", periods=150, freq="W")})
    y = np.random.default_rng(0).normal((1 + weeks / 50) * (2 + np.sin(weeks / 8.3)), 0.2)
    model = regressor().fit(X, y)
    assert model.draws_.networks.process_groups
    assert "depend on each other" not in said(model)


@pytest.mark.slow
def test_skill_at_a_rare_class_is_judged_on_more_rows_than_the_other_checks(monkeypatch):
    monkeypatch.setattr(subsets, "_MOST_ROWS", 60)
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(-1, 1, (2400, 2)), columns=["dose", "noise"])
    model = classifier().fit(X, rng.random(2400) < stats.logistic.cdf(2 * X["dose"] - 3.5))
    assert len(model.diagnose().rows) == 60
    assert model.diagnose().has_skill
    assert model.importance()["needed"].to_dict() == {"dose": True, "noise": False}
