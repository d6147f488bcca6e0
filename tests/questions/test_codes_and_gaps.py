"""Questions about columns that have gaps, and about values that have the form of a code."""

import numpy as np
import pandas as pd
import pytest

from besovnet import BesovRegressor

pytestmark = pytest.mark.filterwarnings("ignore::besovnet.BesovWarning")


@pytest.fixture(scope="module")
def X():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.uniform(1, 5, 100), "z": rng.integers(2, size=100)})
    X["smoker"], X["sex"] = rng.choice(["no", "yes"], 100), rng.choice(["f", "m"], 100)
    X.loc[:7, "smoker"] = None
    return X


@pytest.fixture(scope="module")
def model(X):
    y = np.random.default_rng(1).normal(2 * X["x"] + 3 * X["z"])
    return BesovRegressor(chains=2, draws=8, n_jobs=1, random_state=0).fit(X, y)


def test_a_value_that_a_question_names_is_no_code(model):
    curve = model.partial_dependence("x", [98.999, 99, 99.001])
    assert curve["value"][1] == 99
    assert list(curve["mean"]) == pytest.approx([curve["mean"][0]] * 3, rel=1e-3)
    near, at = (model.contrast("x", 1, each)["mean"].item() for each in (98.999, 99))
    assert at == pytest.approx(near, rel=1e-3)
    assert model.slope("x", [99])["value"].item() == 99


def test_a_bound_is_no_code(model):
    near, at = (model.suggest(1, "max", {"x": each}) for each in (998.999, 999))
    assert at["x"].item() == 999
    assert at["mean"].item() == pytest.approx(near["mean"].item(), rel=1e-3)


@pytest.mark.parametrize("by", [None, "smoker"])
def test_the_training_rows_give_one_contrast_though_their_gaps_are_mixed(model, X, by):
    assert model.encoder_.mixed == ("smoker",)
    found, given = (model.contrast("z", 0, 1, rows, by) for rows in (None, X))
    pd.testing.assert_frame_equal(found, given)


def test_unknown_levels_are_subgroups_of_their_own(model, X):
    new = X.tail(7).assign(sex=["f", "m", "m", None, None, None, "x"])
    counts = model.contrast("z", 0, 1, new, by="sex")["n"]
    assert counts.to_dict() == {"f": 1, "m": 2, "(missing)": 3, "(other)": 1}


def test_the_slope_along_two_values_is_their_contrast(model):
    np.testing.assert_allclose(model.slope("z"), model.contrast("z", 0, 1))
