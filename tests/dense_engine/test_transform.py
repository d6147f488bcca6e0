"""The quantile transform yields each prior's distribution, and keeps its gradient."""

import jax
import mpmath
import numpy as np
import pytest
from scipy import special, stats

from besovnet import theory
from besovnet.engines import dense
from besovnet.engines.dense.target import NEGLIGIBLE, tabulate, transform
from besovnet.likelihoods.gaussian import GaussianSettings
from besovnet.model.priors import (
    CustomPrior,
    Gaussian,
    Horseshoe,
    Laplace,
    SpikeAndSlab,
    Student,
    Uniform,
)

COUNT = 100_000
LEVELS = (np.arange(COUNT) + 0.5) / COUNT
SCORES = special.ndtri(LEVELS).astype(np.float32)
CANTOR = theory.design(100, 1, np.log(2) / np.log(3))


@jax.jit
def _with_slopes(z, tables):
    rows = np.zeros(len(z), np.int32)
    return jax.jvp(lambda z: transform(z, rows, tables), (z,), (np.ones(len(z), np.float32),))


def transformed(prior, z=SCORES):
    values, slopes = _with_slopes(np.asarray(z, np.float32), tabulate([prior]))
    return np.array(values, float), np.array(slopes, float)


def mixture(t):
    return 0.3 * stats.norm.cdf(t, scale=2) + 0.7 * stats.norm.cdf(t, scale=0.01)


@pytest.mark.parametrize(
    ("prior", "cdf"),
    [
        (Gaussian(0.3), stats.norm(scale=0.3).cdf),
        (Laplace(2), stats.laplace(scale=2).cdf),
        (Uniform(5), stats.uniform(-5, 10).cdf),
        (Student(1, 0.1), stats.cauchy(scale=0.1).cdf),
        (Student(1, 1, bound=1), lambda t: 0.5 + 2 * np.arctan(t) / np.pi),
        (SpikeAndSlab(0.3, Gaussian(2), 0.01), mixture),
        (CustomPrior(lambda t: -(abs(t) ** 1.5)), stats.gennorm(1.5).cdf),
    ],
    ids=lambda value: type(value).__name__,
)
def test_the_distribution_function_is_that_of_scipy(prior, cdf):
    assert np.abs(cdf(transformed(prior)[0]) - LEVELS).max() < 2e-4


def test_the_horseshoe_is_a_normal_with_a_half_cauchy_scale():
    rng = np.random.default_rng(0)
    direct = 0.5 * rng.standard_normal(COUNT) * rng.standard_cauchy(COUNT)
    assert stats.ks_2samp(transformed(Horseshoe(0.5))[0], direct).pvalue > 0.01
    assert stats.ks_2samp(transformed(Horseshoe(0.55))[0], direct).pvalue < 1e-6


@pytest.mark.parametrize("name", theory.PRIOR_NAMES)
def test_every_name_of_the_checker_has_its_distribution(name):
    ordinary = dense.specify(100, 20, prior=name, likelihood=GaussianSettings()).layers[0].weights
    for prior in (ordinary, theory.calibrate(name, CANTOR)):
        values, slopes = transformed(prior)
        assert np.isfinite(values).all()
        assert np.isfinite(slopes).all()
        for size in (NEGLIGIBLE, *np.geomspace(1e-3, 30, 12)):
            expected = float(mpmath.exp(prior.log_tail(size)))
            assert np.mean(np.abs(values) > size) == pytest.approx(expected, abs=3e-4)


@pytest.mark.parametrize("spike_sd", [0, 1e-139, mpmath.mpf("1e-4000")], ids=str)
def test_a_spike_of_any_narrowness_leaves_the_slab_its_gradient(spike_sd):
    values, slopes = transformed(SpikeAndSlab(0.1, Uniform(8), spike_sd))
    slab = np.abs(LEVELS - 0.5) > 0.45
    assert np.array_equal(values != 0, slab)
    assert not slopes[~slab].any()
    assert np.abs(values).max() <= 8
    # dθ/dz is the normal density over the prior's, here 0.1 / 16.
    near = slab & (np.abs(SCORES) < 3.5)
    np.testing.assert_allclose(slopes[near], stats.norm.pdf(SCORES[near]) * 160, rtol=0.01)


def test_a_horseshoe_of_scale_1e_minus_139_still_reaches_ordinary_sizes():
    prior, z = Horseshoe(1e-139), np.linspace(24.5, 25.5, 50)
    values, slopes = transformed(prior, z)
    exact = np.exp(prior.log_size_at(np.log(2) + special.log_ndtr(-z)))
    assert values[0] < 1e-3 < 1 < values[-1]
    np.testing.assert_allclose(values, exact, rtol=0.005)
    assert (slopes > 0).all()


def test_data_can_pull_a_weight_far_beyond_the_prior():
    z = np.array([-60, -12, 12, 60])
    np.testing.assert_allclose(transformed(Gaussian(0.01), z)[0], z / 100, rtol=1e-3)


@pytest.mark.parametrize("prior", [Student(0.1, 1), Uniform(1e300), Gaussian(1e-300)], ids=str)
def test_extreme_scores_and_priors_stay_finite(prior):
    assert np.isfinite(transformed(prior, [-1e30, -70, 0, 5, 1e30])).all()
