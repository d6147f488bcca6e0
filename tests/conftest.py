"""One real fit of each family, which every test in a run may use."""

import warnings

import pytest
from simulations import SIMULATIONS

import besovnet


@pytest.fixture(scope="session")
def model_file(tmp_path_factory, worker_id):
    """A function that gives the path of a family's saved fit. Tests must only read that file.

    The first test that asks for a family fits it, so a test must ask before it patches the engine.
    Should two workers ask at once, both write the same bytes, and each write is atomic.
    """
    folder = tmp_path_factory.getbasetemp()
    if worker_id != "master":
        folder = folder.parent  # The workers' own folders lie side by side in that of the run.

    def model_file(family):
        path = folder / f"{family}.model"
        if not path.exists():
            with warnings.catch_warnings():
                warnings.simplefilter("error", besovnet.BesovWarning)
                SIMULATIONS[family].fit().save(path)
        return path

    return model_file


@pytest.fixture(scope="session")
def shared_fit(model_file):
    """A function that gives a fresh copy of a family's fit, so that no test can spoil another's."""
    return lambda family: besovnet.load(model_file(family))
