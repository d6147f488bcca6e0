import numpy as np
import pandas as pd
import pytest
from report import conjugate

from besovnet import BesovRegressor, InputError
from besovnet.questions import partial_dependence
from besovnet.wording import figure


@pytest.mark.parametrize(("column", "values"), [("size", [11, 20.5]), ("kind", ["c", "a"])])
def test_partial_dependence_is_the_average_over_rows(table, table_model, column, values):
    found = table_model.partial_dependence(column, values, level=0.8)
    curves = [table_model.sample_function(table[0].assign(**{column: v})).mean(1) for v in values]
    assert list(found["value"]) == values
    np.testing.assert_allclose(found["mean"], np.mean(curves, axis=1))
    np.testing.assert_allclose(
        found[["lower", "upper"]].T, np.quantile(curves, [0.1, 0.9], axis=1, method="weibull")
    )


def test_few_rows_give_the_same_curve_of_an_additive_fit(table_model, monkeypatch):
    full = table_model.partial_dependence("size")
    monkeypatch.setattr(partial_dependence, "_BUDGET", 1)
    cheap = table_model.partial_dependence("size")
    assert (full.attrs["rows"], cheap.attrs["rows"]) == (400, 25)
    pd.testing.assert_frame_equal(cheap, full)


def test_draws_that_ignore_a_column_are_flat_in_it():
    X = np.random.default_rng(0).uniform(-1, 1, (50, 2))
    reads, ignores = (conjugate.network(([w], [1]), ([[1]], [-1])) for w in ([1, 0], [0, 1]))
    model = conjugate.fit(X, X[:, 0], edit=conjugate.given([reads, ignores]))
    expected = [
        model.predict(np.column_stack([np.full(50, v), X[:, 1]])).mean() for v in (-0.5, 0.5)
    ]
    np.testing.assert_allclose(model.partial_dependence(0, [-0.5, 0.5])["mean"], expected)


def test_default_values_suit_each_kind(table, table_model):
    kinds = table_model.partial_dependence("kind")
    assert list(kinds["value"]) == ["a", "b", "c"]
    assert np.diff(kinds["mean"]) == pytest.approx([2, -1.5], abs=0.1)
    assert list(table_model.partial_dependence("flag")["value"]) == ["False", "True"]
    dates = table_model.partial_dependence("when")
    assert list(dates["value"].iloc[[0, -1]]) == [table[0]["when"].min(), table[0]["when"].max()]
    assert dates["mean"].iloc[-1] - dates["mean"].iloc[0] == pytest.approx(1.5, abs=0.2)
    by_position = table_model.partial_dependence(1)
    pd.testing.assert_frame_equal(by_position, table_model.partial_dependence("Size"))


def test_given_values_may_be_dates_booleans_or_missing(table_model):
    for column, values in (("when", ["2020-02-01", "2021-02-01"]), ("flag", [True, False])):
        assert table_model.partial_dependence(column, values)["mean"].nunique() == 2
    assert table_model.partial_dependence("idle", [np.nan, 0.0])["mean"].nunique() == 2


def test_a_simultaneous_band_holds_whole_new_draws(table, table_model):
    band = table_model.predict_band(table[0], 0.9)
    draws = conjugate.fit(*table, random_state=1).sample_function(table[0])
    assert 0.85 < ((band[:, 0] <= draws) & (draws <= band[:, 1])).all(axis=1).mean() < 0.95
    pointwise = table_model.predict_interval(table[0], 0.9, kind="credible")
    assert (np.diff(band) > 1.5 * np.diff(pointwise)).all()
    assert table_model.predict_band(table[0].iloc[:0]).shape == (0, 2)
    narrow, wide = (table_model.partial_dependence("size", simultaneous=s) for s in (False, True))
    assert (wide["upper"] > narrow["upper"]).all()


def test_a_jump_is_given_in_the_datas_units(step, step_model):
    (jump,) = step_model.jumps(min_probability=0.5).to_dict("records")
    expected = {"location": 1950.5, "lower": 1950, "upper": 1951, "size": -250, "probability": 1}
    assert jump.pop("size_lower") < -250 < jump.pop("size_upper")
    assert jump == expected | {"size": pytest.approx(-250, abs=25)}

    dates = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=100, freq="7D")})
    model = conjugate.fit(dates, step[1], knots=(-1 / 99, 1 / 99), prior_sd=1e4)
    (jump,) = model.jumps(min_probability=0.5).to_dict("records")
    assert [jump["lower"], jump["upper"]] == list(dates["day"][49:51])
    assert "between day 2020-12-09 and 2020-12-16" in " ".join(model.summary().split())


def test_a_sampled_fit_finds_its_column_and_its_jump():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(200, 4))
    y = 3 * (X[:, 2] > 0.4) + rng.normal(0, 0.2, 200)
    model = BesovRegressor(chains=2, draws=20, random_state=0).fit(X, y)
    assert model.feature_importances_ == pytest.approx([0, 0, 1, 0], abs=0.1)
    assert model.inclusion_probabilities_[2] == 1
    (jump,) = model.jumps(2).to_dict("records")
    assert (jump["location"], jump["size"]) == pytest.approx((0.4, 3), rel=0.1)


def steps(*places, size=1, start=-1):
    """A network that rises by `size` at each place, between two neighbours among 200 rows."""
    biases = [-400 * place + shift for place in places for shift in (0.5, -0.5)]
    output = [[size, -size] * len(places)], [start]
    return conjugate.network(([[400]] * len(biases), biases), output)


@pytest.mark.slow
def test_the_summary_hedges_a_doubtful_jump_and_counts_many():
    X = np.arange(200.0)[:, None]
    places = np.array([-160, -100, 40, 120]) / 199
    y = steps(*places)(X / 99.5 - 1)

    def summary(*networks):
        return " ".join(conjugate.fit(X, y, edit=conjugate.given(networks)).summary().split())

    text = summary(steps(*places, size=1 / y.std(), start=(-1 - y.mean()) / y.std()))
    assert text.count("The mean jumps up by") == 3
    assert "Those are the largest of 4 probable jumps" in text
    # A step of about one sd of the noise is hard to tell from a slightly steeper trend.
    errors = np.tile(np.random.default_rng(0).standard_normal(100), 2)
    doubtful = conjugate.fit(X, 4 * np.linspace(-1, 1, 200) + 1.25 * (X[:, 0] >= 100) + errors)
    (jump,) = doubtful.jumps().to_dict("records")
    assert jump["probability"] < 0.5
    assert f"may jump up by {figure(jump['size'])} between x0" in " ".join(
        doubtful.summary().split()
    )


@pytest.mark.slow
@pytest.mark.parametrize("column", ["size", "when", "idle"])
def test_smooth_effects_have_no_jumps(table_model, column):
    jumps = table_model.jumps(column, min_probability=0.05)
    assert jumps.empty
    assert list(jumps)[:5] == ["location", "lower", "upper", "size", "probability"]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda m: m.partial_dependence(), "Name one of the model's columns"),
        (lambda m: m.partial_dependence("sizes"), "Did you mean 'size'"),
        (lambda m: m.partial_dependence("id"), "left out of the fit"),
        (lambda m: m.partial_dependence(6), "from 0 to 5"),
        (lambda m: m.partial_dependence("kind", ["z"]), "no category 'z'"),
        (lambda m: m.partial_dependence("size", 3), "list of values"),
        (lambda m: m.partial_dependence("size", ["big"]), "'big'"),
        (lambda m: m.partial_dependence("size", level=95), "level must"),
        (lambda m: m.jumps("kind"), "holds categories"),
        (lambda m: m.jumps("size", min_probability=2), "min_probability must"),
        (lambda m: m.predict_band(m.X_train_, level="high"), "level must"),
        (lambda m: m.predict_band(m.X_train_.drop(columns="size")), "needs the column 'size'"),
    ],
)
def test_bad_arguments_are_explained(table_model, call, words):
    with pytest.raises(InputError, match=words):
        call(table_model)
