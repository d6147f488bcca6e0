"""Cross-validation, against the same scores worked out by hand."""

import itertools
import signal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats
from sklearn.linear_model import LinearRegression, Ridge

from besovnet import BesovClassifier, BesovRegressor, BesovWarning, InputError, evaluate
from besovnet.estimator.evaluation import split
from besovnet.estimator.training import encoded

pytestmark = pytest.mark.usefixtures("toy")


def scores_of(distributions, y, level):
    """`laws` is a SciPy distribution of shape (draws, rows)."""
    grid = np.linspace(-6, 9, 3001)
    cdf = np.array([distributions.cdf(t).mean(axis=0) for t in grid])
    lower, upper = (
        np.array([np.interp(p, column, grid) for column in cdf.T])
        for p in ((1 - level) / 2, (1 + level) / 2)
    )
    return [
        np.sqrt(np.mean((distributions.mean().mean(axis=0) - y) ** 2)),
        np.log(distributions.pdf(y).mean(axis=0)).mean(),
        np.trapezoid((cdf - (grid[:, None] >= y)) ** 2, grid, axis=0).mean(),
        np.mean((lower <= y) & (y <= upper)),
        np.mean(upper - lower),
    ]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::besovnet.BesovWarning")
def test_leave_one_out_scores_are_those_of_separate_fits(data):
    X, y = data[0][:30, :1], data[1][:30]
    model = BesovRegressor(random_state=1, draws=2, verbose=False)
    f, sd, means, spreads = [], [], [], []
    for row in range(30):
        others = np.delete(y, row)
        model.fit(np.delete(X, row, axis=0), others)
        f.append(model.sample_function(X[[row]]))
        sd.append(model.sample_noise_sd(X[[row]]))
        means.append(others.mean())
        spreads.append(others.std(ddof=1) * np.sqrt(1 + 1 / 29))
    found = evaluate(model, X, y, folds=30, level=0.8)
    ours, constant = stats.norm(np.hstack(f), np.hstack(sd)), stats.norm([means], [spreads])
    np.testing.assert_allclose(found.model, scores_of(ours, y, 0.8), rtol=3e-3)
    np.testing.assert_allclose(found.baseline, scores_of(constant, y, 0.8), rtol=3e-3)
    assert "30-fold cross-validation on 30 rows" in str(found)
    assert f"{found.model.rmse:.4g}" in str(found).splitlines()[2]


def test_it_repeats_follows_units_and_leaves_the_model_unfitted(data):
    (X, y), model = data, BesovRegressor(draws=3)
    found, huge = evaluate(model, X, y), evaluate(model, X, 1e200 * y)
    assert found == evaluate(model, X, y) != evaluate(model, X, y, random_state=1)
    assert found.model.rmse < found.baseline.rmse / 2
    assert huge.model.rmse == pytest.approx(1e200 * found.model.rmse)
    assert huge.baseline.crps == pytest.approx(1e200 * found.baseline.crps)
    assert not hasattr(model, "draws_")


@pytest.mark.parametrize("table", [lambda frame: frame, pl.from_pandas])
def test_columns_are_read_once_for_all_folds(data, table):
    x = np.append(1.5, np.round(1 + data[0][1:, 0], 3))
    text = ["1,5", *(f"{value:.3f}".replace(".", ",") for value in x[1:])]  # one row shows the mark
    frame = pd.DataFrame({"x": text, "site": ["north", "South", "south"] * 40})
    with pytest.warns(BesovWarning, match="'south' is read as 'South'") as caught:
        found = evaluate(BesovRegressor(draws=3), table(frame), data[1])
    assert len(caught) == 1
    typed = frame.assign(x=x, site=frame.site.str.lower().astype("category"))
    assert found == evaluate(BesovRegressor(draws=3), typed, data[1])


def test_bad_arguments_are_refused_before_any_fit(data, toy):
    toy(before_step=lambda run: 1 / 0)
    X, y = data
    holed = np.where(np.arange(120)[:, None] == 99, np.inf, X)
    for arguments, options, message in [
        ((BesovRegressor(), X, y), {"folds": 1}, "folds must be .* from 2 to 120"),
        ((BesovRegressor(), X[:3], y[:3]), {"folds": 2}, "more folds"),
        ((BesovRegressor(), X, y), {"level": 95}, "level must be"),
        ((BesovRegressor(), holed, y), {}, "row 99 "),
        ((BesovRegressor(chains=0), X, y), {}, "chains must be"),
        ((Ridge(), X, y), {}, "model must be"),
    ]:
        with pytest.raises(InputError, match=message):
            evaluate(*arguments, **options)


def test_ctrl_c_stops_every_fold(data, toy):
    toy(before_step=lambda run: run.step == 6 and signal.default_int_handler(signal.SIGINT, None))
    with pytest.raises(KeyboardInterrupt, match="fold 1 of 5"):
        evaluate(BesovRegressor(), *data)


def test_a_trouble_is_reported_once(data, toy):
    toy(troubles=("Chain 2 is frozen.",))
    with pytest.warns(BesovWarning, match="frozen") as caught:
        evaluate(BesovRegressor(draws=2), *data)
    assert len(caught) == 1


def plan(y, folds=4, groups=None, time=None, weight=None, inputs=None):
    X = np.arange(len(y), dtype=float)[:, None] if inputs is None else inputs
    given = BesovClassifier()._arguments(X, y, sample_weight=weight)
    return split(given, encoded(given)[0].observations, folds, 0, groups, time)


def test_each_class_is_spread_over_the_folds():
    y = np.arange(100) < 8
    found = plan(y)
    assert list(found.held @ y.astype(int)) == [2] * 4
    assert (found.held.sum(axis=0) == 1).all()


def test_no_group_is_on_both_sides():
    groups = np.random.default_rng(0).choice(list("abcdefg"), 100)
    found = plan(np.arange(100) % 2, groups=groups)
    assert (found.held.sum(axis=0) == 1).all()
    assert not any(set(groups[held]) & set(groups[~held]) for held in found.held)


@pytest.mark.parametrize("days", [np.arange(100) // 7, np.maximum(np.arange(100), 95)])
def test_rows_are_predicted_only_from_earlier_times(days):
    time = pd.Timestamp("2020-01-01") + pd.to_timedelta(
        np.random.default_rng(0).permutation(days), "D"
    )
    found = plan(np.arange(100) % 2, time=time)
    for training, held in zip(found.training, found.held, strict=True):
        np.testing.assert_array_equal(training, time < time[held].min())
    np.testing.assert_array_equal(found.held.sum(axis=0), ~found.training[0])


def test_a_table_of_frequencies_is_split_case_by_case():
    found = plan([0, 1, 0, 1], weight=[400, 800, 0, 1200], inputs=np.ones((4, 1)))
    np.testing.assert_allclose(found.held, 0.25, atol=0.06)
    np.testing.assert_allclose(found.held.sum(axis=0), 1)


def test_the_baselines_get_the_same_folds_and_weights(data):
    X, y = data
    weights = np.random.default_rng(0).choice([0.0, 1.0, 20.0], 120)
    found = evaluate(BesovRegressor(draws=3), X, y, folds=3, sample_weight=weights, time=range(120))
    X, y, weights = X[weights > 0], y[weights > 0], weights[weights > 0]
    starts, errors = np.ceil(np.arange(1, 5) * len(y) / 4).astype(int), []
    for start, stop in itertools.pairwise(starts):
        line = LinearRegression().fit(X[:start], y[:start], weights[:start])
        constant = np.average(y[:start], weights=weights[:start])
        errors.append(y[start:stop] - [line.predict(X[start:stop]), [constant] * (stop - start)])
    linear, constant = np.average(np.hstack(errors) ** 2, 1, weights[starts[0] :]) ** 0.5
    assert (found.rows, found.design) == (len(y) - starts[0], "time")
    assert found.baseline.rmse == pytest.approx(constant)
    assert found.linear.rmse == pytest.approx(linear, rel=0.1)


def test_standard_errors_count_groups_and_not_their_rows(data):
    (X, y), model, rows = data, BesovRegressor(draws=3), np.arange(120).repeat(4)
    once, repeated = evaluate(model, X, y), evaluate(model, X[rows], y[rows], groups=rows)
    assert once.standard_errors.rmse == pytest.approx(once.model.rmse / np.sqrt(240), rel=0.4)
    assert repeated.standard_errors.rmse == pytest.approx(once.standard_errors.rmse, rel=0.3)
    assert once.verdict.startswith("The fit explains")


def test_a_wild_row_is_named_and_swamps_no_score(data):
    X, y = data
    with pytest.warns(BesovWarning) as caught:
        found = evaluate(BesovRegressor(draws=3, noise="constant"), X, np.append(y[1:], -9999))
    assert ["-9999 in row 119" in str(caught[0].message), found.rows] == [True, 119]
    assert "The scores leave out 1 row" in str(caught[1].message)
    assert found.baseline.rmse == pytest.approx(y.std(), rel=0.05)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": np.arange(120) % 3}, "at most 3 folds"),
        ({"groups": "site"}, "not a column's name"),
        ({"groups": [1, 2]}, "each of the 120 rows"),
        ({"time": np.where(np.arange(120) == 7, np.nan, 1)}, "missing in row 7"),
        ({"time": ["May", "June"] * 60}, "numbers or dates"),
        ({"time": np.arange(120) % 5}, "at most 4 folds"),
        ({"time": np.arange(120), "groups": np.arange(120)}, "not both"),
        ({"exposure": 2}, "mean of a count"),
    ],
)
def test_bad_groups_and_times_are_refused(data, toy, options, message):
    toy(before_step=lambda run: 1 / 0)
    with pytest.raises(InputError, match=message):
        evaluate(BesovRegressor(), *data, **options)


@pytest.mark.filterwarnings("ignore::besovnet.BesovWarning")
def test_a_treatments_position_counts_the_columns_that_are_left_out(data):
    X = pd.DataFrame({"id": range(120), "dose": data[0][:, 1], "arm": data[0][:, 0] > 0.5})
    by_position, by_name = (BesovRegressor(draws=2, treatment=each) for each in (2, "arm"))
    assert evaluate(by_position, X, data[1], folds=2) == evaluate(by_name, X, data[1], folds=2)
