import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from report import conjugate

from besovnet.report import page
from besovnet.report.panel import paint


@pytest.fixture
def html(monkeypatch):
    """A model's page. Its plots are drawn, but not turned into images, which is the slow part."""
    monkeypatch.setattr(
        page, "_svg", lambda panel, wide: paint(panel, Figure().add_subplot()) or ""
    )
    return lambda model, rows=False: " ".join(page._render(model._fit, None, None, rows).split())


@pytest.fixture(scope="session")
def table():
    """Columns of every kind. `size`, `kind` and `when` matter, with noise of sd 0.3."""
    rng, rows = np.random.default_rng(0), 400
    days = rng.integers(0, 600, rows)
    X = pd.DataFrame(
        {
            "id": np.arange(rows),
            "size": rng.uniform(10, 30, rows),
            "idle": np.where(rng.random(rows) < 0.1, np.nan, rng.normal(size=rows)),
            "kind": rng.choice(["a", "b", "c"], rows),
            "when": pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D"),
            "flag": rng.random(rows) < 0.5,
        }
    )
    signal = 0.5 * abs(X["size"] - 20) + X["kind"].map({"a": 0, "b": 2, "c": 0.5}) + days / 400
    return X, (signal + rng.normal(0, 0.3, rows)).rename("price")


@pytest.fixture(scope="session")
def table_model(table):
    return conjugate.fit(*table)


@pytest.fixture(scope="session")
def step():
    """A drop of 250 between 1950 and 1951, with noise of sd 30."""
    year = np.arange(1901, 2001)
    flow = 1000 - 250 * (year > 1950) + np.random.default_rng(0).normal(0, 30, 100)
    return pd.DataFrame({"year": year}), pd.Series(flow, name="flow")


@pytest.fixture(scope="session")
def step_model(step):
    return conjugate.fit(*step, knots=(-1 / 99, 1 / 99), prior_sd=1e4)
