"""Cross-validation, against the same scores worked out by hand."""

import signal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats
from sklearn.linear_model import Ridge

from besovnet import BesovRegressor, BesovWarning, InputError, evaluate

pytestmark = pytest.mark.usefixtures("toy")


def scores_of(laws, y, level):
    """`laws` is a SciPy distribution of shape (draws, rows)."""
    grid = np.linspace(-6, 9, 3001)
    cdf = np.array([laws.cdf(t).mean(axis=0) for t in grid])
    lower, upper = (
        np.array([np.interp(p, column, grid) for column in cdf.T])
        for p in ((1 - level) / 2, (1 + level) / 2)
    )
    return [
        np.sqrt(np.mean((laws.mean().mean(axis=0) - y) ** 2)),
        np.log(laws.pdf(y).mean(axis=0)).mean(),
        np.trapezoid((cdf - (grid[:, None] >= y)) ** 2, grid, axis=0).mean(),
        np.mean((lower <= y) & (y <= upper)),
        np.mean(upper - lower),
    ]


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
