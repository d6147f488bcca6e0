"""Direct draws of the full, dense model from its prior, made with no help from the engine."""

from functools import cache

import numpy as np

from besovnet.engines.sparse.updates import directions
from besovnet.engines.sparse.updates import linear as linear_part
from exactness.cases import GROUPS
from exactness.features import (
    data_summaries,
    direction_summaries,
    joined,
    linear_summaries,
    linear_values,
    network_summaries,
    with_directions,
)


def draw_parameters(rates, slab, shape, rng):
    present = rng.random(shape) < rates
    values = np.zeros(shape)
    values[present] = slab.sample(rng, present.sum())
    return values


def one_input_each(boxes, shape, rng):
    """A mask of `shape` = (networks, units, inputs), and each network's Dirichlet shares."""
    shares = rng.dirichlet([boxes.concentration] * shape[2], shape[0])
    return rng.multinomial(1, shares[:, None], shape[:2]), shares


def _direct_layer(layer, shape, first, rng):
    """Every weight and bias of one affine map, for `shape` = (networks, units, units below)."""
    weights, hyperprior = layer.weights, layer.hyperprior
    biases = draw_parameters(layer.biases.inclusion, layer.biases.slab, shape[:2], rng)
    if hyperprior is None:
        return draw_parameters(weights.inclusion, weights.slab, shape, rng), biases
    rate_shape = (shape[0], 1, shape[2] if first else 1)
    rates = rng.choice(hyperprior.inclusions, rate_shape, p=hyperprior.inclusion_probabilities)
    chosen = rng.choice(len(hyperprior.slabs), (shape[0], 1, 1), p=hyperprior.slab_probabilities)
    return np.choose(
        chosen, [draw_parameters(rates, s, shape, rng) for s in hyperprior.slabs]
    ), biases


def direct_linear(count, rng, groups=GROUPS):
    """Slopes, variances and scales from the linear part's prior."""
    df = linear_part.DF
    squares = rng.gamma(linear_part.SHAPE, 1 / linear_part.RATE, (count, 1))
    variances = squares * df / rng.chisquare(df, (count, groups.max() + 1))
    slopes = rng.normal(0, np.sqrt(variances[:, groups]))
    return linear_part.Linear(slopes, variances, np.sqrt(squares[:, 0]))


def direct_directions(case, count, rng):
    """Loadings and their scales from the prior."""
    shape = (count, case.directions)
    scales = np.sqrt(rng.gamma(directions.SHAPE, 1 / directions.rate(2), shape))
    return scales[..., None] * rng.standard_t(directions.DF, (*shape, 2)), scales


def direct_networks(case, count, rng):
    """The values and the features of networks from the prior."""
    sizes = [case.X.shape[1] + case.directions, *[case.width] * (len(case.layers) - 1), 1]
    drawn = [
        _direct_layer(layer, (count, sizes[i + 1], sizes[i]), i == 0, rng)
        for i, layer in enumerate(case.layers)
    ]
    if case.boxes:
        first = case.layers[0].hyperprior
        slabs = rng.choice(len(first.slabs), (count, 1, 1), p=first.slab_probabilities)
        shape = drawn[0][0].shape
        weights = np.choose(slabs, [slab.sample(rng, shape) for slab in first.slabs])
        drawn[0] = weights * one_input_each(case.boxes, shape, rng)[0], drawn[0][1]
        drawn[-2] = -np.abs(drawn[-2][0]), drawn[-2][1] + case.boxes.height
    values, directional = case.X.T, {}
    if case.directions:
        loadings, scales = direct_directions(case, count, rng)
        values, directional = with_directions(loadings), direction_summaries(loadings, scales)
    for weights, biases in drawn:
        f = weights @ values + biases[..., None]
        values = np.maximum(f, 0)
    live, layers = np.ones((count, 1), bool), []
    for weights, biases in reversed(drawn):
        edges = (weights != 0) & live[..., None]
        layers.insert(0, (live.nonzero()[0], biases[live], edges.nonzero()[0], weights[edges]))
        live = edges.any(axis=1)
    f, features = f[:, 0], {"input 0": edges[..., 0].sum(axis=1)} | directional
    if case.linear:
        linear = direct_linear(count, rng)
        f, features = f + linear_values(linear.slopes, case.X), features | linear_summaries(linear)
    return f, features | network_summaries(f, layers)


@cache
def _many_networks(case, count, seed):
    rng, size = np.random.default_rng([1, seed]), min(count, 500_000 // case.width**2)
    batches = [direct_networks(case, size, rng) for _ in range(-(-count // size))]
    features = {key: np.concatenate([each[key] for _, each in batches]) for key in batches[0][1]}
    return np.concatenate([f for f, _ in batches]), features


def _direct_states(case, count, rng):
    networks = [_many_networks(each, count, seed) for seed, each in enumerate(case.networks)]
    fitted, features = joined(networks)
    return case.stated.prior(len(fitted), rng), fitted, features


def direct(case, count):
    """Features of independent draws of (network, noise, y), made with no help from the engine."""
    rng, stated = np.random.default_rng(1), case.stated
    parameters, fitted, features = _direct_states(case, count, rng)
    y = stated.simulate(parameters, fitted, rng)
    return features | data_summaries(stated, parameters, fitted, y)


def importance_sample(case, y, count):
    """Features of draws from the prior, and the weights that make them the posterior's."""
    parameters, fitted, features = _direct_states(case, count, np.random.default_rng(3))
    logs = case.stated.log_density(parameters, fitted, y).sum(axis=1)
    weights = np.exp(logs - logs.max())
    return features | data_summaries(case.stated, parameters, fitted, y), weights / weights.sum()
