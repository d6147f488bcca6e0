"""What the page says that it found, against functions that are known."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from report import conjugate

import besovnet
from besovnet import BesovClassifier, BesovRegressor, report
from besovnet.report import findings
from besovnet.report.effects import bulk
from besovnet.report.panel import paint

QUICK = {"chains": 2, "draws": 20, "random_state": 0, "n_jobs": 1}


def number(text):
    return float(text.replace("−", "-").replace(",", "").split()[0].rstrip("%"))


def test_each_effect_is_in_the_units_of_y(table_model):
    effects = findings.Effects(table_model._fit)
    table, corrected = effects.table, effects.corrected
    found = {(name, step): number(cell.value) for name, step, cell, _ in table.rows}
    assert table.measure == "Difference in price"
    assert found["kind", "b against a"] == pytest.approx(2, abs=0.15)
    assert found["kind", "c against a"] == pytest.approx(0.5, abs=0.15)
    assert all(corrected)


def test_no_band_is_cropped(table_model, step_model):
    for axes in [
        *report.plot_effects(table_model, ["size", "idle"]).axes,
        *report.plot_fit(step_model).axes,
    ]:
        heights = axes.collections[0].get_paths()[0].vertices[:, 1]
        assert axes.get_ylim()[0] <= heights.min() < heights.max() <= axes.get_ylim()[1]


def test_explained_rows_add_up_to_their_predictions(table_model):
    tables = findings.explained_rows(table_model._fit).values()
    rows = [[number(text) for _, text in lines] for lines in tables]
    for *parts, predicted, observed in rows:
        assert sum(parts) == pytest.approx(predicted, abs=0.03)
        assert predicted == pytest.approx(observed, abs=1)
    ends = np.quantile(table_model.predict(table_model.X_train_), [0.05, 0.5, 0.95])
    assert [row[-2] for row in rows] == pytest.approx(ends, abs=0.1)


def test_an_interaction_is_named_only_where_there_is_one(table_model):
    assert findings.strongest_interaction(table_model._fit)[0].startswith("No two columns")
    X = pd.DataFrame(np.random.default_rng(0).choice([-1.0, 1.0], (200, 3)), columns=list("abc"))
    y = np.abs(X["a"] - X["c"])
    truth = conjugate.network(([[1, 0, -1], [-1, 0, 1]], [0, 0]), ([[1, 1]], [-y.mean()]))
    model = conjugate.fit(X, y, edit=conjugate.given([truth]), draws=10)
    text, (panel,) = findings.strongest_interaction(model._fit)
    assert "is of a with c" in text
    assert float(re.search(r"by ([\d.]+)", text)[1]) == pytest.approx(1, abs=0.1)
    paint(panel, axes := Figure().add_subplot())
    np.testing.assert_allclose(
        [line.get_ydata() for line in axes.lines], [[0, 2], [2, 0]], atol=0.02
    )


def test_axes_leave_out_a_long_tail_and_nothing_else():
    rng = np.random.default_rng(0)
    even, skewed = rng.normal(size=1000), rng.lognormal(size=1000)
    assert bulk(even) == (even.min(), even.max())
    assert np.quantile(skewed, 0.95) < bulk(skewed)[1] < 2 * np.quantile(skewed, 0.95)
    assert bulk(np.array([0.0] * 99 + [3.0, 4.0])) == (0, 4)


def test_a_far_point_is_a_cross_unless_the_axis_is_logarithmic(shared_fit):
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(300, 2))
    model = conjugate.fit(X, X[:, 0] + 0.1 * rng.standard_cauchy(300), draws=10, keep_outliers=True)
    axes = report.plot_fit(model).axes[0]
    crosses, points = axes.lines[-1], axes.collections[0].get_offsets()
    assert crosses.get_label() == "Beyond the edge"
    assert len(points) + len(crosses.get_xdata()) == 300
    amounts = shared_fit("lognormal")
    axes = report.plot_fit(amounts).axes[0]
    assert axes.get_yscale() == "symlog"
    np.testing.assert_array_equal(
        axes.collections[0].get_offsets()[:, 1], amounts.diagnose().rows["y"]
    )


def test_a_warning_leads_the_page_and_the_technical_details_stay_closed(html, step):
    text = html(conjugate.fit(step[0], np.random.default_rng(0).normal(size=100), draws=12))
    assert text.index("no better than a constant") < text.index("<section")
    assert "<details> <summary><h2>Technical details" in text
    assert "stacking" not in text
    assert "Yao" not in text
    assert "van der Laan" not in text


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    return pd.DataFrame({"x": rng.uniform(0, 3, 150), "side": rng.choice(["l", "r"], 150)})


@pytest.mark.slow
def test_classes_are_reported_as_odds_ratios(html, rows):
    y = pd.Series(np.array(["$^_$", "b", "c"])[rows["x"].astype(int)], name="grade")
    model = BesovClassifier(**QUICK).fit(rows, y)
    text = html(model)
    for words in ("Classification report", "Which classes are confused", "actual frequencies"):
        assert words in text
    assert "RMSE" not in text
    assert "Noise sd" not in text
    assert "The figures are for P(grade = c)" in text
    assert number(findings.Effects(model._fit).table.rows[0][2].value) > 10
    assert report.plot_effects(model, "x")._repr_png_()


@pytest.mark.slow
def test_one_input_of_two_classes_gets_a_curve_of_the_probability(html, rows):
    model = BesovClassifier(**QUICK).fit(rows[["x"]], (rows["x"] > 1).rename("sold"))
    assert "P(sold = True)" in html(model)
    curve = report.plot_fit(model).axes[0].lines[0]
    chances = model.predict_proba(pd.DataFrame({"x": curve.get_xdata()}))[:, 1]
    np.testing.assert_allclose(curve.get_ydata(), chances, atol=1e-6)


@pytest.mark.slow
def test_counts_with_an_exposure_are_reported_as_rates(html, rows):
    rng = np.random.default_rng(1)
    years = rng.integers(5, 50, len(rows))
    y = pd.Series(rng.poisson(years * np.where(rows["side"] == "r", 3, 1)), name="claims")
    model = BesovRegressor(family="poisson", **QUICK).fit(rows, y, exposure=years)
    assert "proportional to the exposure" in html(model)
    table = findings.Effects(model._fit).table
    assert (table.measure, table.rows[1][1]) == ("Rate ratio", "r against l")
    assert number(table.rows[1][2].value) == pytest.approx(3, abs=0.2)
    for *_, (_, predicted), (_, observed) in findings.explained_rows(model._fit).values():
        assert number(observed) == pytest.approx(number(predicted), rel=0.7)


def test_a_file_of_the_first_format_does_not_claim_held_out_rows(html):
    text = html(besovnet.load(Path(__file__).parents[1] / "storage/fixtures/format-1/varying.bn"))
    assert "importance sampling (PSIS)" in text
    assert "Accuracy on left-out rows" in text
    assert "had not seen" not in text
