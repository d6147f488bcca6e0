"""Predictions from hand-made draws, whose right answers are known."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from scipy.sparse import csr_array

from besovnet.likelihoods.gaussian import GaussianSettings
from besovnet.model.network import Layer, Network, NetworkStack
from besovnet.model.observations import Observations
from besovnet.posterior import predictive
from besovnet.posterior.draws import Draws
from besovnet.posterior.predictive import Posterior

RNG = np.random.default_rng(0)
SLOPES, SCALES = RNG.normal(1, 0.3, 50), RNG.uniform(0.1, 0.2, 50)
Z, Y = RNG.uniform(-1, 1, (700, 1)), RNG.normal(10, 2, 700)


def lines(slopes):
    both_sides = Layer(csr_array([[1.0], [-1.0]]), np.zeros(2))
    outputs = [Layer(csr_array([[slope, -slope]]), np.zeros(1)) for slope in slopes]
    return NetworkStack.of([Network((both_sides, output)) for output in outputs])


def posterior(kind="constant", **changes):
    parameters = {"noise_scale": SCALES}
    if kind == "student":
        parameters["noise_df"] = np.linspace(2.5, 30, 50)
    draws = Draws(lines(SLOPES), 2, parameters, lines(SLOPES / 2) if kind == "varying" else None)
    return replace(Posterior(draws, 10, 2, 5, settings=GaussianSettings(kind)), **changes)


def over(model, method, Z, y):
    """Call a method of the predictive distribution, as the diagnostics do."""
    rows = model.standard(Observations(Z, y))
    return model.over(rows, lambda distribution, y: getattr(distribution, method)(y))


def everything(model, Z, y):
    """Every result, with the rows last."""
    return [
        *(model.function(Z), model.mean(Z), model.mean_and_sd(Z)[1]),
        *(model.quantiles(Z, [1e-6, 0.1, 0.975], kind).T for kind in ("predictive", "credible")),
        *(model.log_density(Z, y), model.log_likelihood(Z, y)),
        *(over(model, method, Z, y) for method in ("cdf", "crps")),
    ]


def test_draws_of_f_are_in_the_units_of_y_and_clipped():
    far = np.array([[0.5], [1e3], [-1e308]])
    expected = np.column_stack([10 + SLOPES, np.full(50, 20), np.zeros(50)])
    np.testing.assert_allclose(posterior().function(far), expected)


def test_noise_sd_is_the_standard_deviation_for_every_kind():
    np.testing.assert_allclose(posterior().noise_sd(Z), 2 * SCALES[:, None])
    varying = 2 * SCALES[:, None] * np.exp(SLOPES[:, None] / 2 * Z.T)
    np.testing.assert_allclose(posterior("varying").noise_sd(Z), varying)
    student = stats.t(np.linspace(2.5, 30, 50), scale=2 * SCALES).std()
    np.testing.assert_allclose(posterior("student").noise_sd(Z)[:, 0], student)


def test_varying_noise_stays_within_its_range_far_from_the_data():
    model = posterior("varying").with_noise_range(Z)
    near, far = model.noise_sd(Z), model.noise_sd(np.array([[-1e6], [1e6]]))
    np.testing.assert_array_equal(near, posterior("varying").noise_sd(Z))
    np.testing.assert_allclose(far, np.tile([near.min(), near.max()], (50, 1)))


def test_credible_quantiles_are_those_of_the_draws():
    model, levels = posterior(), [0.025, 0.3, 0.5, 0.999]
    expected = np.quantile(model.function(Z), levels, axis=0, method="weibull").T
    np.testing.assert_allclose(model.quantiles(Z, levels, "credible"), expected)


def test_likelihood_and_cdf_are_in_the_units_of_y():
    model = posterior()
    distributions = stats.norm(model.function(Z), model.noise_sd(Z))
    np.testing.assert_allclose(model.log_likelihood(Z, Y), distributions.logpdf(Y))
    np.testing.assert_allclose(over(model, "pointwise_cdf", Z, Y), distributions.cdf(Y), atol=1e-12)
    np.testing.assert_allclose(over(model, "cdf", Z, model.quantiles(Z, [0.2])[:, 0]), 0.2)


@pytest.mark.parametrize("kind", ["constant", "varying", "student"])
def test_a_row_gets_the_same_bits_alone_in_any_chunk_and_on_any_thread(kind, monkeypatch):
    whole = everything(posterior(kind, n_jobs=1), Z[:300], Y[:300])
    monkeypatch.setattr(predictive, "_CHUNK_VALUES", 1)
    model = posterior(kind, n_jobs=2)
    for rows in (slice(299, None, -1), slice(0, 129), slice(7, 8), slice(0, 0)):
        for part, expected in zip(everything(model, Z[rows], Y[rows]), whole, strict=True):
            np.testing.assert_array_equal(part, expected[..., rows])
