"""The distribution with far values agrees with its own simulations."""

import numpy as np
import pytest

from besovnet.likelihoods.counts import PoissonDistribution
from besovnet.likelihoods.mixture import Mixture
from besovnet.likelihoods.rare import WithRareValues

pytestmark = pytest.mark.filterwarnings("error")
LEVELS = (0.002, 0.1, 0.5, 0.93, 0.99, 0.9995)


def distribution(is_count, rate, rows=1):
    means = np.repeat([[5.0], [6.0]], rows, axis=1)
    usual = Mixture(means, np.ones((2, 1)))
    return WithRareValues(
        PoissonDistribution(means) if is_count else usual,
        np.repeat([[rate / 2], [rate]], rows, axis=1),
        np.array([40.0 if is_count else -40.0, 300.0]),
        np.array([[0.3, 0.7], [0.6, 0.4]]),
        np.full(rows, 2.0),
        is_count,
    )


@pytest.mark.parametrize("is_count", [False, True])
@pytest.mark.parametrize("rate", [0.04, 1.5])
def test_the_moments_and_the_quantiles_are_those_of_the_simulations(is_count, rate):
    one = distribution(is_count, rate)
    values = distribution(is_count, rate, 200_000).simulate(np.random.default_rng(0))
    assert one.mean == pytest.approx(values.mean(), rel=0.03)
    assert one.sd == pytest.approx(values.std(), rel=0.03)
    for level in LEVELS:
        point, error = one.quantile(level), 4 * np.sqrt(level * (1 - level) / values.size)
        assert np.mean(values < point) - error < level < np.mean(values <= point) + error
        assert one.cdf(point - (1 if is_count else 1e-3)) < level < one.cdf(point) + 1e-8


@pytest.mark.parametrize("is_count", [False, True])
def test_the_density_adds_up_to_the_cdf(is_count):
    step = 1.0 if is_count else 0.05
    y = np.arange(-800, 6000, step)
    found = distribution(is_count, 0.04, len(y))
    sums = step * np.exp(found.log_density(y)).cumsum()
    np.testing.assert_allclose(sums, found.cdf(y + step / 2), atol=1e-4)
    assert sums[-1] == pytest.approx(1, abs=1e-4)
