"""Three independent samplers find one posterior: this engine, NumPyro and the sparse engine."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import pytest
from numpyro import distributions
from numpyro.diagnostics import effective_sample_size

from besovnet.engines import dense, sparse
from besovnet.engines.base import Task
from besovnet.likelihoods.gaussian import GaussianSettings
from besovnet.model.observations import StandardRows
from besovnet.model.priors import Gaussian, Laplace, SpikeAndSlab, Student, Uniform
from besovnet.model.specification import Architecture, LayerPrior, Specification

X = np.linspace(-1, 1, 8)[:, None]
Y = np.array([0.9, 0.6, -0.1, -0.7, -0.8, -0.2, 0.5, 1.2])
POINTS = np.array([[-1.0], [-0.4], [0.1], [0.9], [1.5]])
SHAPE, NOISE = Architecture(hidden_layers=2, width=3), GaussianSettings(shape=4.0, rate=0.8)
LIMIT = 4.0  # standard errors; of some forty comparisons, all pass 997 times in 1,000
CONTINUOUS = tuple(
    LayerPrior(weights, Gaussian(0.7)) for weights in (Laplace(1), Student(4, 0.8), Gaussian(1))
)


def spike_and_slab(inclusion):
    biases = SpikeAndSlab(0.8, Gaussian(0.7))
    slabs = (Uniform(2.5), Student(4, 1, 6), Gaussian(1))
    return tuple(LayerPrior(SpikeAndSlab(inclusion, slab), biases) for slab in slabs)


def sample(engine, layers, draws, noise=NOISE, sampler=None):
    specification = Specification(SHAPE, layers, noise)
    run = engine.start(
        Task(StandardRows(X, Y), specification, 0, 2, draws, n_jobs=1, sampler=sampler)
    )
    while not run.finished:
        run.advance()
    return run.draws()


def features(f, sd):
    """(features, draws): the level and the spread of f at each point, and the noise."""
    return np.vstack([np.tanh(f.T), np.tanh(f.T**2), np.log(sd)[None, :]])


def features_of(draws):
    return features(draws.networks(POINTS), draws.noise_scale)


def with_structure(draws):
    """Also the number of weights into the output that are not zero."""
    outputs = np.cumsum(draws.networks.sizes[:, 1:].sum(axis=1)) - 1
    return np.vstack([features_of(draws), draws.networks.fan_ins[outputs]])


def largest_gap(first, second):
    """In Monte Carlo standard errors, over the features that vary. Both have two chains."""
    varies = np.ptp(first, axis=1) > 0
    first, second = first[varies], second[varies]
    variances = [
        values.var(axis=1) / effective_sample_size(values.T.reshape(2, -1, len(values)))
        for values in (first, second)
    ]
    return np.max(np.abs(first.mean(axis=1) - second.mean(axis=1)) / np.sqrt(sum(variances)))


@pytest.fixture(scope="module")
def oracle():
    """The same model in NumPyro, on the weights themselves and with σ sampled."""

    def model():
        priors = distributions.Laplace(), distributions.StudentT(4, 0, 0.8), distributions.Normal()
        values = np.vstack([X, POINTS])
        for layer, (prior, units) in enumerate(zip(priors, (3, 3, 1), strict=True)):
            weights = numpyro.sample(f"w{layer}", prior.expand((values.shape[1], units)))
            biases = numpyro.sample(f"b{layer}", distributions.Normal(0, 0.7).expand((units,)))
            values = (jax.nn.relu(values) if layer else values) @ weights + biases
        variance = numpyro.sample("variance", distributions.InverseGamma(NOISE.shape, NOISE.rate))
        numpyro.deterministic("f", values[len(X) :, 0])
        numpyro.sample("y", distributions.Normal(values[: len(X), 0], jnp.sqrt(variance)), obs=Y)

    kernel = numpyro.infer.NUTS(model, max_tree_depth=8)
    mcmc = numpyro.infer.MCMC(kernel, num_warmup=500, num_samples=8000, progress_bar=False)
    mcmc.run(jax.random.key(0))
    draws = jax.device_get(mcmc.get_samples())
    return features(draws["f"].astype(float), np.sqrt(draws["variance"].astype(float)))


@pytest.mark.slow
def test_nuts_agrees_with_numpyro(oracle):
    draws = sample(dense, CONTINUOUS, 2500, sampler="nuts")
    assert (draws.method, draws.exact) == ("NUTS", True)
    assert largest_gap(features_of(draws), oracle) < LIMIT


@pytest.mark.slow
def test_the_comparison_with_numpyro_notices_another_prior(oracle):
    narrower = (*CONTINUOUS[:2], LayerPrior(Gaussian(0.5), Gaussian(0.7)))
    assert largest_gap(features_of(sample(dense, narrower, 1000, sampler="nuts")), oracle) > LIMIT


@pytest.mark.slow
def test_mclmc_is_labelled_approximate_and_is_close(oracle):
    draws = sample(dense, CONTINUOUS, 1500)
    assert (draws.method, draws.exact) == ("unadjusted MCLMC", False)
    bias = (features_of(draws).mean(axis=1) - oracle.mean(axis=1)) / oracle.std(axis=1)
    assert np.abs(bias).max() < 0.25


@pytest.mark.parametrize(
    "noise",
    [
        NOISE,
        pytest.param(GaussianSettings(sd=0.5), marks=pytest.mark.slow),
    ],  # the theorem's test knows σ too
    ids=["unknown sd", "known sd"],
)
@pytest.mark.slow
def test_the_two_engines_agree(noise):
    ours = with_structure(sample(dense, spike_and_slab(0.6), 2500, noise, "nuts"))
    theirs = with_structure(sample(sparse, spike_and_slab(0.6), 1500, noise))
    assert largest_gap(ours, theirs) < LIMIT
    other = with_structure(sample(sparse, spike_and_slab(0.45), 700, noise))
    assert largest_gap(ours, other) > LIMIT
