import numpy as np
import pytest

from besovnet.diagnostics.residuals import heavy_tails, uneven_spread


def table(rng, rows):
    """Continuous columns, a rare indicator and a constant."""
    return np.column_stack([rng.uniform(size=(rows, 8)), np.arange(rows) < 3, np.ones(rows)])


@pytest.mark.slow
@pytest.mark.parametrize("rows", [2, 30, 100, 1000])
def test_normal_residuals_raise_no_alarm(rows):
    rng = np.random.default_rng(rows)
    alarms = 0
    for _ in range(100):
        residuals = rng.standard_normal(rows)
        alarms += uneven_spread(residuals, table(rng, rows)) is not None
        alarms += heavy_tails(residuals)
    assert alarms <= 1


def test_a_real_but_slight_departure_raises_none():
    rng = np.random.default_rng(0)
    covariates = table(rng, 5000)
    residuals = rng.standard_t(15, 5000) * (1 + 0.4 * covariates[:, 0])
    assert uneven_spread(residuals, covariates) is None
    assert not heavy_tails(residuals)


def test_uneven_spread_is_traced_to_its_column_and_is_not_outliers():
    rng = np.random.default_rng(1)
    covariates = table(rng, 1000)
    residuals = rng.standard_normal(1000) * np.where(covariates[:, 3] > 0.5, 4, 1)
    found = uneven_spread(residuals, covariates)
    assert found.along == 3
    assert 3.5 < found.ratio < 6
    assert heavy_tails(residuals)
    assert not heavy_tails(found.levelled)


def test_outliers_are_not_uneven_spread():
    rng = np.random.default_rng(2)
    residuals = rng.standard_t(3, 1000)
    assert heavy_tails(residuals)
    assert uneven_spread(residuals, table(rng, 1000)) is None


def test_equal_residuals_raise_no_alarm():
    assert uneven_spread(np.zeros(100), np.arange(100.0)[:, None]) is None
    assert not heavy_tails(np.zeros(100))
