"""The predictive mixture, against SciPy's distributions, root finder and quadrature."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, optimize, stats

from besovnet.likelihoods.mixture import Mixture

KINDS = ["constant", "varying", "student"]


def mixture(kind, spread=1.0, draws=37, rows=5, seed=0):
    rng = np.random.default_rng(seed)
    locations = spread * (rng.normal(size=(draws, rows)) + 3 * (rng.random((draws, rows)) < 0.2))
    scales = rng.lognormal(-1, 0.5, (draws, rows if kind == "varying" else 1))
    df = 2.01 + rng.lognormal(1, 2, (draws, 1)) if kind == "student" else None
    return Mixture(locations, scales, df)


def components(distribution, row):
    where = (
        distribution.locations[:, row],
        np.broadcast_to(distribution.scales, distribution.locations.shape)[:, row],
    )
    return stats.norm(*where) if distribution.df is None else stats.t(distribution.df[:, 0], *where)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("probability", [1e-12, 1e-5, 1e-4, 0.025, 0.5, 0.9, 1 - 1e-9])
def test_quantiles_are_the_roots_of_the_cdf(kind, probability):
    distribution = mixture(kind, rows=2)
    for row, found in enumerate(distribution.quantile(probability)):
        parts = components(distribution, row)
        tail, target = (
            (parts.cdf, probability) if probability < 0.5 else (parts.sf, 1 - probability)
        )
        root = optimize.brentq(lambda t: tail(t).mean() - target, -1e9, 1e9, maxiter=500)  # noqa: B023
        assert found == pytest.approx(root, rel=1e-6, abs=1e-6)


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(
    kind=st.sampled_from(KINDS),
    log_spread=st.floats(-8, 6),
    draws=st.sampled_from([1, 2, 40]),
    probability=st.sampled_from([0.025, 0.5, 0.975]) | st.floats(1e-6, 1 - 1e-6),
)
def test_quantiles_hold_their_probability_however_lumpy_the_mixture(
    kind, log_spread, draws, probability
):
    distribution = mixture(kind, 10**log_spread, draws, rows=20)
    reached = distribution.pointwise_cdf(distribution.quantile(probability)).mean(axis=0)
    np.testing.assert_allclose(reached, probability, rtol=0, atol=1e-8)


@pytest.mark.parametrize("kind", KINDS)
def test_moments_and_density(kind):
    distribution, y = mixture(kind), np.array([-3.0, 0.0, 0.4, 2.0, 9.0])
    for row in range(len(y)):
        parts = components(distribution, row)
        assert distribution.mean[row] == pytest.approx(parts.mean().mean())
        assert distribution.sd[row] ** 2 == pytest.approx(parts.var().mean() + parts.mean().var())
        assert distribution.log_density(y)[row] == pytest.approx(np.log(parts.pdf(y[row]).mean()))


def test_the_density_of_a_far_outlier_is_tiny_and_never_nan():
    log_density = mixture("constant", rows=2).log_density(np.array([1e4, 1e200]))
    assert -np.inf < log_density[0] < -1e6
    assert log_density[1] == -np.inf


@pytest.mark.parametrize("kind", KINDS)
def test_crps_is_its_integral(kind):
    distribution, y = mixture(kind, rows=2), np.array([0.3, 40.0])
    for row, found in enumerate(distribution.crps(y)):
        parts = components(distribution, row)
        below = integrate.quad(lambda t: parts.cdf(t).mean() ** 2, -np.inf, y[row])  # noqa: B023
        above = integrate.quad(lambda t: parts.sf(t).mean() ** 2, y[row], np.inf)  # noqa: B023
        assert found == pytest.approx(below[0] + above[0], rel=1e-3)


def test_crps_of_a_mixture_of_near_points_is_that_of_the_sample():
    distribution, y = mixture("constant", spread=1e6, draws=400), np.zeros(5)
    points = distribution.locations
    expected = np.abs(points).mean(axis=0) - np.abs(points - points[:, None]).mean(axis=(0, 1)) / 2
    np.testing.assert_allclose(distribution.crps(y), expected, rtol=5e-3)
