"""`predict_table`, on the saved models of every outcome, so that nothing needs fitting."""

import io
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import besovnet
from besovnet import BesovWarning, InputError
from besovnet.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::besovnet.BesovWarning")
MODELS = Path(__file__).parents[1] / "storage" / "fixtures" / "format-3"


def saved(name):
    """A model, and three of its training rows under an index of their own."""
    model = besovnet.load(MODELS / f"{name}.bn")
    return model, model.X_train_.dropna()[:3].set_axis(list("abc"))


@pytest.mark.parametrize(
    ("name", "flags", "arguments"),
    [
        ("auto", "--level 0.8 --quantiles 0.1,0.5", {"level": 0.8, "quantiles": [0.1, 0.5]}),
        ("lognormal", "--weights 200", {"sample_weight": 200}),
        ("hurdle", "--exposure 2 --credible", {"exposure": 2, "credible": True}),
        ("binomial", "--trials 7", {"trials": 7}),
        ("ordinal", "--credible", {"credible": True}),
        ("survival", "--times 1,2", {"times": [1, 2]}),
    ],
)
def test_it_is_the_table_that_the_command_adds(name, flags, arguments, tmp_path, capsys):
    model, X = saved(name)
    X = X.assign(site=["north", "nowhere", "east"])
    X.to_csv(tmp_path / "new.csv", index=False)
    with pytest.raises(SystemExit, match="0"):
        main(["predict", str(MODELS / f"{name}.bn"), str(tmp_path / "new.csv"), *flags.split()])
    written = pd.read_csv(io.StringIO(capsys.readouterr().out)).iloc[:, X.shape[1] :]
    table = model.predict_table(X, **arguments)
    assert list(table.index) == list("abc")
    assert list(table) == list(written)
    assert list(table["flags"]) == ["", "unseen category: site", ""]
    numbers = list(table.select_dtypes("number"))
    np.testing.assert_allclose(written[numbers], table[numbers])


def test_its_columns_are_those_of_the_other_methods():
    model, X = saved("auto")
    table = model.predict_table(X, level=0.8, quantiles=0.3)
    assert list(table) == ["mean", "sd", "lower", "upper", "q0.3"]
    np.testing.assert_array_equal(table[["mean", "sd"]].T, model.predict(X, return_std=True))
    np.testing.assert_array_equal(table[["lower", "upper"]], model.predict_interval(X, 0.8))
    np.testing.assert_array_equal(table[["q0.3"]], model.predict_quantiles(X, [0.3]))


@pytest.mark.parametrize("container", [list, np.array, pd.Series])
def test_a_row_with_no_exposure_has_a_count_of_zero(container):
    model, X = saved("negbin")
    table = model.predict_table(X, exposure=container([2, 0, 3]))
    assert not table.loc["b"].any()
    np.testing.assert_allclose(table["mean"], model.predict(X, exposure=1) * [2, 0, 3])


def test_each_doubt_is_warned_of_once_at_the_callers_line():
    model, X = saved("auto")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", BesovWarning)
        table = model.predict_table(X.assign(dose=[0.5, 0.5, 50]).to_numpy())
    unnamed, outside = (str(each.message) for each in caught)
    assert unnamed.startswith("X has no column names")
    assert outside.startswith("1 of 3 rows has a value outside the training range")
    assert {each.filename for each in caught} == {__file__}
    assert list(table.index) == [0, 1, 2]


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("negbin", {}, "exposure=1 for rates"),
        ("binomial", {}, "trials=1 for chances"),
        ("negbin", {"exposure": 1, "sample_weight": 2}, "changes no prediction"),
        ("auto", {"trials": 2}, 'Fit with family="binomial"'),
        ("auto", {"times": [1]}, "times= is for a survival model"),
        ("auto", {"level": 95}, "such as 0.95"),
        ("classes", {"quantiles": [0.5]}, "credible=True"),
        ("classes", {"times": [1]}, "times= is for a survival model"),
        ("survival", {"exposure": 1}, "takes no exposure"),
    ],
)
def test_no_argument_is_ignored_or_assumed(name, arguments, message):
    model, X = saved(name)
    with pytest.raises(InputError, match=message):
        model.predict_table(X, **arguments)
