"""The evidence of the Gaussian process's settings, and the sites that stand in for a likelihood."""

from dataclasses import replace

import numpy as np
import pytest
import stated_kernels
from scipy import special, stats

from besovnet.engines.sparse import defaults
from besovnet.engines.sparse.process.choice import Search
from besovnet.engines.sparse.process.evidence import Evidence, Linear, Settings, Sites
from besovnet.engines.sparse.updates.linear import Terms
from besovnet.likelihoods.classes import ClassSettings, Softmax
from besovnet.likelihoods.gaussian import Gaussian, GaussianSettings
from besovnet.model.observations import StandardRows

RNG = np.random.default_rng(0)
LEVELS = np.where(RNG.integers(3, size=(40, 1)) == np.arange(3), 1.0, -1.0)
X = np.hstack([RNG.uniform(-1, 1, (40, 2)), LEVELS])
TERMS = Terms.of(X, [(2, 3, 4)])
DESIGN = np.column_stack([np.ones(len(X)), (X - TERMS.centres) * TERMS.factors])


def evidence_and_settings(outputs, order):
    medians = defaults.process_medians(3, 3, Gaussian(GaussianSettings()))
    medians["outputs"] = np.zeros(outputs)
    rng = np.random.default_rng(1)
    sites = Sites(rng.normal(size=(outputs, len(X))), rng.uniform(0.5, 3, (outputs, len(X))))
    noise = GaussianSettings(rate=0.01) if outputs == 1 else None
    logs = {name: rng.normal(each) for name, each in medians.items()}
    settings = Settings(np.arange(3), np.array([1, 1, 3]), order, logs)
    return Evidence(X, Linear(TERMS, DESIGN, 1.0), sites, lambda _: medians, noise), settings


def covariance(settings, linear):
    terms = linear.design * linear.variances(settings) @ linear.design.T
    return terms + stated_kernels.covariance(settings.kernel(), X, X)


@pytest.mark.parametrize(("outputs", "order"), [(1, 2), (1, 4), (3, 2)])
def test_the_evidence_is_a_normal_density_and_its_slopes_are_its_differences(outputs, order):
    evidence, settings = evidence_and_settings(outputs, order)
    prior, precisions = covariance(settings, evidence.linear), evidence.precisions(settings)
    density = sum(
        stats.multivariate_normal(cov=scale * prior + np.diag(1 / own)).logpdf(y)
        for y, own, scale in zip(evidence.sites.responses, precisions, settings.scales, strict=True)
    )
    assert evidence.value(settings) == pytest.approx(
        -density - precisions.size * np.log(2 * np.pi) / 2
    )

    for name, slopes in evidence(settings)[1].items():
        for place in np.ndindex(slopes.shape):
            step = np.zeros(slopes.shape)
            step[place] = 1e-5
            up, down = (
                evidence(settings._replace(logs=settings.logs | {name: settings.logs[name] + each}))
                for each in (step, -step)
            )
            assert slopes[place] == pytest.approx((up[0] - down[0]) / 2e-5, abs=1e-5), (name, place)


def test_the_sites_of_classes_give_nearly_the_posterior_of_importance_sampling():
    evidence, settings = evidence_and_settings(1, 2)
    rows, likelihood = np.arange(12), Softmax(ClassSettings("classes", 2))
    data, linear = StandardRows(X, 1.0 * (X[:, 0] > 0)), Linear(TERMS, DESIGN, 0.3)
    blank = np.arange(5), {}, np.zeros((1, len(X))), None, False
    search = Search(likelihood, data, linear, evidence.medians, *blank)._on(rows)
    found = search._first_evidence(RNG)
    for _ in range(4):
        found = search._renewed(found, settings, RNG)
    (means,), (variances,) = found.marginals(settings)

    prior = covariance(settings, linear)[np.ix_(rows, rows)]
    f = np.random.default_rng(2).multivariate_normal(0 * rows, prior, 400_000)
    weights = special.softmax(special.log_expit((2 * data.y[rows] - 1) * f).sum(axis=1))
    sds = np.sqrt(weights @ (f - weights @ f) ** 2)
    np.testing.assert_allclose(means / sds, weights @ f / sds, atol=0.05)
    np.testing.assert_allclose(np.sqrt(variances), sds, rtol=0.05)


def test_the_search_finds_which_columns_matter_and_how_noisy_y_is():
    rng = np.random.default_rng(0)
    inputs = rng.uniform(-1, 1, (200, 5))
    y = rng.normal(np.sin(3 * inputs[:, 0]) * inputs[:, 1], 0.1)
    terms, medians = (
        Terms.of(inputs, []),
        defaults.process_medians(5, 5, Gaussian(GaussianSettings())),
    )
    linear = Linear(terms, np.column_stack([np.ones(200), inputs]), 1.0)
    evidence = replace(
        evidence_and_settings(1, 2)[0],
        inputs=inputs,
        linear=linear,
        sites=Sites(y[None], np.ones((1, 200))),
        medians=lambda _: medians,
    )
    found = evidence.maximised(Settings(np.arange(5), np.ones(5, int), 2, medians), 40)
    assert np.exp(found.logs["noise"][0] / 2) == pytest.approx(0.1, rel=0.15)
    kernel = found.kernel(np.zeros((1, 5)))
    kept = kernel.covariances(kernel.points(np.eye(5)))[:, 0] / kernel.sizes.sum()
    assert kept[:2].max() < 0.98
    assert kept[2:].min() > 0.995
