import numpy as np
import pandas as pd
import pytest
from report import conjugate

X = pd.DataFrame({"x": np.linspace(0, 1, 200)})
NOISE = np.random.default_rng(0).normal(size=len(X))


def slopes(y, knots, prior_sd=10.0):
    model = conjugate.fit(X, y, knots=np.linspace(-1, 1, knots + 1)[:-1], prior_sd=prior_sd)
    return model.slope("x", along=True)


def test_an_interval_hardly_depends_on_wiggles_that_the_data_cannot_see():
    """Two seeds may put a smoother or a rougher model into the stack."""
    tables = [slopes(np.sin(4 * X["x"]) + 0.3 * NOISE, knots, 3.0) for knots in (8, 40)]
    smooth, rough = (table["upper"] - table["lower"] for table in tables)
    assert np.median(rough / smooth) < 1.4
    for table in tables:
        truth = 4 * np.cos(4 * table["value"])
        assert truth.between(table["lower"], table["upper"]).mean() > 0.85


def test_a_kink_that_the_data_show_stays_sharp():
    table = slopes(3 * abs(X["x"] - 0.5) + 0.02 * NOISE, knots=20)
    table = table[abs(table["value"] - 0.5) > 0.04]
    assert list(table["mean"]) == pytest.approx(list(3 * np.sign(table["value"] - 0.5)), abs=0.6)
