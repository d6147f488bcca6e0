import numpy as np
import pytest

from besovnet.model.quantiles import draw_quantiles


@pytest.mark.parametrize("draws", [1, 2, 7, 180])
def test_the_quantiles_are_numpys_weibull_ones(draws):
    values, levels = np.random.default_rng(0).normal(size=(draws, 3, 2)), [0, 0.025, 0.5, 0.9, 1]
    expected = np.quantile(values, levels, axis=0, method="weibull")
    np.testing.assert_allclose(draw_quantiles(values, levels), expected)


def test_an_interval_from_few_draws_holds_its_level():
    draws = np.random.default_rng(0).random((60, 5000))
    lower, upper = draw_quantiles(draws, [0.025, 0.975])
    assert np.mean(upper - lower) == pytest.approx(0.95, abs=0.002)
