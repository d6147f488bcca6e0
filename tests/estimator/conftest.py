import numpy as np
import pytest
from estimator import toy_engine


@pytest.fixture
def toy(monkeypatch):
    """Fits use the toy engine. Call the result to set its `before_step` or `troubles`."""
    toy_engine.install(monkeypatch)
    return lambda **options: toy_engine.install(monkeypatch, **options)


@pytest.fixture(scope="session")
def data():
    """A step and a slope in two of three inputs, with noise of sd 0.1."""
    rng = np.random.default_rng(0)
    X = rng.random((120, 3))
    y = 2.0 * (X[:, 0] > 0.5) + X[:, 1] + rng.normal(0, 0.1, len(X))
    X.flags.writeable = y.flags.writeable = False
    return X, y
