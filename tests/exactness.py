"""Tools that hold the sparse engine against direct draws of the full, dense network."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from besovnet.engines.sparse.noise import STUDENT_DFS, varying_variance

from besovnet.engines.base import Task
from besovnet.engines.sparse.chain import Chain
from besovnet.engines.sparse.move_table import Move, stop_scouting
from besovnet.engines.sparse.run import first_state
from besovnet.engines.sparse.sampler import NetworkState
from besovnet.model.network import NetworkStack
from besovnet.model.priors import Gaussian, SpikeAndSlab, Student, Uniform
from besovnet.model.specification import (
    Architecture,
    Hyperprior,
    LayerPrior,
    Noise,
    Specification,
)

X = np.array([[-0.9, 0.5], [-0.4, -0.8], [0.1, 0.9], [0.5, -0.2], [0.9, 0.6]])
LIMIT = 4.5  # standard errors; a correct sampler passes some fifty comparisons 999 times in 1,000
EXACT_MOVES = [move for move in Move if move < Move.SCOUT]


@dataclass(frozen=True)
class Model:
    width: int
    layers: tuple
    labels: int
    noise: Noise = Noise(shape=4.0, rate=0.5)  # noqa: RUF009


def _layer(rate, slab, bias_rate=0.8, menus=None):
    return LayerPrior(SpikeAndSlab(rate, slab), SpikeAndSlab(bias_rate, Student(5, 0.8, 3)), menus)


def _menus(rates, *slabs):
    return Hyperprior(rates, (0.4, 0.6), slabs, (0.7, 0.3))


SLAB, HEAVY, SHORT = Student(4, 1, 5), Student(1, 1, 20), Student(3, 1, 1.5)

# Three hidden layers of three units: most parents are shared, and blocks leave a unit out.
NARROW = Model(
    3,
    (_layer(0.6, SLAB), _layer(0.5, HEAVY), _layer(0.5, Gaussian(1)), _layer(0.6, SHORT)),
    labels=2,
)
WIDE = Model(150, (_layer(0.6, SLAB), _layer(0.01, HEAVY), _layer(0.015, SLAB)), labels=100)
UNIFORM = Model(4, (_layer(0.7, Uniform(2)), _layer(0.5, Uniform(1.5))), labels=4)
LEARNED = Model(
    5,
    (
        _layer(0.5, SLAB, 1.0, _menus((0.25, 0.85), SLAB, Gaussian(0.6))),
        _layer(0.3, SLAB, 1.0, _menus((0.2, 0.45), HEAVY, SLAB)),
        _layer(0.3, SLAB, 1.0, _menus((0.25, 0.6), SHORT, Student(3, 0.4, 5))),
    ),
    labels=4,
)
NOISE_NETWORK = Model(
    3, (_layer(0.6, SLAB), _layer(0.5, SHORT), _layer(0.5, Student(4, 0.4, 1))), labels=3
)
STUDENT = replace(LEARNED, noise=replace(LEARNED.noise, kind="student"))
VARYING = replace(LEARNED, noise=replace(LEARNED.noise, kind="varying"))


def new_chain(model, seed):
    architecture = Architecture(len(model.layers) - 1, model.width)
    task = Task(X, np.zeros(len(X)), Specification(architecture, model.layers, model.noise), seed)
    state = first_state(task, np.random.SeedSequence(seed))._replace(labels=model.labels)
    if model.noise.kind == "varying":
        empty = NetworkState.empty(NOISE_NETWORK.layers, X.shape[1], NOISE_NETWORK.width)
        state = state._replace(noise_network=empty)
    for network in filter(None, (state.network, state.noise_network)):
        stop_scouting(network.moves)
    return Chain(state, X, task.y, model.noise)


def spoil(sampler, move, log_factor):
    """Make one move's acceptance ratio wrong."""
    sampler.moves["log_factor"][sampler.moves["kind"] == move] = log_factor


def _draw_parameters(rates, slab, shape, rng):
    present = rng.random(shape) < rates
    values = np.zeros(shape)
    values[present] = slab.sample(rng, present.sum())
    return values


def _direct_layer(layer, shape, first, rng):
    """Every weight and bias of one affine map, for `shape` = (networks, units, units below)."""
    weights, menus = layer.weights, layer.hyperprior
    biases = _draw_parameters(layer.biases.inclusion, layer.biases.slab, shape[:2], rng)
    if menus is None:
        return _draw_parameters(weights.inclusion, weights.slab, shape, rng), biases
    rate_shape = (shape[0], 1, shape[2] if first else 1)
    rates = rng.choice(menus.inclusions, rate_shape, p=menus.inclusion_probabilities)
    chosen = rng.choice(len(menus.slabs), (shape[0], 1, 1), p=menus.slab_probabilities)
    return np.choose(chosen, [_draw_parameters(rates, s, shape, rng) for s in menus.slabs]), biases


def _summaries(f, layers):
    """Bounded features of networks. A layer is (unit owners, biases, edge owners, weights)."""
    count = len(f)
    features = {f"f{i}": np.tanh(f[:, i]) for i in (0, 2, 4)}
    features |= {f"|f{i}|": np.tanh(np.abs(f[:, i])) for i in (0, 3)}
    features["rise"] = np.tanh(np.abs(f[:, 4] - f[:, 0]))
    for index, (units, biases, edges, weights) in enumerate(layers, 1):
        sums = {
            "units": (units, None),
            "biases": (units, biases != 0),
            "bias sign": (units, np.sign(biases)),
            "bias size": (units, np.tanh(biases**2 / 2)),
            "edges": (edges, None),
            "weight sign": (edges, np.sign(weights)),
            "weight size": (edges, np.log1p(np.abs(weights))),
            "small weights": (edges, np.abs(weights) < 0.3),
        }
        features |= {f"{key} {index}": np.bincount(*sums[key], count) for key in sums}
    del features[f"units {len(layers)}"]
    return features


def _direct_networks(model, count, rng):
    sizes = [X.shape[1], *[model.width] * (len(model.layers) - 1), 1]
    drawn = [
        _direct_layer(layer, (count, sizes[i + 1], sizes[i]), i == 0, rng)
        for i, layer in enumerate(model.layers)
    ]
    values = X.T
    for weights, biases in drawn:
        linear = weights @ values + biases[..., None]
        values = np.maximum(linear, 0)
    live, layers = np.ones((count, 1), bool), []
    for weights, biases in reversed(drawn):
        edges = (weights != 0) & live[..., None]
        layers.insert(0, (live.nonzero()[0], biases[live], edges.nonzero()[0], weights[edges]))
        live = edges.any(axis=1)
    first_input = edges[..., 0].sum(axis=1)
    return linear[:, 0], _summaries(linear[:, 0], layers) | {"input 0": first_input}


def _stack_summaries(stack):
    depth = stack.sizes.shape[1] - 1
    owner, layer = np.divmod(
        np.arange(len(stack) * depth).repeat(stack.sizes[:, 1:].ravel()), depth
    )
    edge_owner, edge_layer = owner.repeat(stack.fan_ins), layer.repeat(stack.fan_ins)
    layers = [
        (owner[layer == i], stack.biases[layer == i], edge_owner[at], stack.weights[at])
        for i, at in ((i, edge_layer == i) for i in range(depth))
    ]
    first_input = np.bincount(edge_owner, (edge_layer == 0) & (stack.parents == 0), len(stack))
    return _summaries(stack(X), layers) | {"input 0": first_input}


def _simulate(f, sd, df, rng):
    return f + sd * (rng.standard_normal(f.shape) if df is None else rng.standard_t(df, f.shape))


def _data_summaries(f, y, sd, df):
    features = {"log sd": np.log(sd)[:, 0], "log sd²": np.log(sd)[:, -1] ** 2}
    features["misfit"] = np.tanh(((y - f) / sd) ** 2 / 2).mean(axis=1)
    return features | ({} if df is None else {"1 / df": 1 / df[:, 0]})


@cache
def direct(model, count):
    """Features of independent draws of (network, noise, y), made with no help from the engine."""
    rng, batches, size = np.random.default_rng(1), [], 2_000_000 // model.width**2 // 4
    for _ in range(-(-count // min(size, count))):
        f, features = _direct_networks(model, min(size, count), rng)
        sd = np.sqrt(model.noise.rate / rng.gamma(model.noise.shape, size=(len(f), 1)))
        df = rng.choice(STUDENT_DFS, (len(f), 1)) if model.noise.kind == "student" else None
        if model.noise.kind == "varying":
            log_sd, noise_features = _direct_networks(NOISE_NETWORK, len(f), rng)
            features |= {f"noise {key}": values for key, values in noise_features.items()}
            sd = np.sqrt(varying_variance(log_sd))
        batches.append(features | _data_summaries(f, _simulate(f, sd, df, rng), sd, df))
    return {key: np.concatenate([batch[key] for batch in batches]) for key in batches[0]}


def without_data(chain, sweeps):
    """Features along a chain whose rows all have precision 0."""
    networks = []
    for _ in range(sweeps):
        chain.mean.update_priors(chain.rng)
        chain.mean.update_block(chain.labels, 150, chain.rng)
        networks.append(chain.mean.network())
    return _stack_summaries(NetworkStack.join(networks))


def with_fresh_data(chain, sweeps):
    """Geweke's chain: a sweep given y, then a new y given the state. It should keep the prior.

    Where f is far above the noise, y pins it down, and the chain stays longer than batch means
    can see. So now and then, before the new y, the network also moves with the data switched off.
    """
    rng, draws, ys, sds = np.random.default_rng(2), [], [], []
    is_student = chain.noise.kind == "student"
    for sweep in range(sweeps):
        chain.sweep(1, 150)
        sd = np.sqrt(varying_variance(chain.log_sd.fitted)) if chain.log_sd else [chain.scale]
        draws.append(chain.draw())
        ys.append(chain.mean.y.copy())
        sds.append(sd)
        if sweep % 8 == 0:
            chain.mean.precision[:] = 0
            chain.mean.update_block(chain.labels, 300, chain.rng)
        df = chain.df if is_student else None
        chain.mean.y[:] = _simulate(chain.mean.fitted, np.array(sd), df, rng)
    networks = NetworkStack.join([draw.network for draw in draws])
    dfs = np.array([[draw.df] for draw in draws]) if is_student else None
    features = _data_summaries(networks(X), np.array(ys), np.array(sds), dfs)
    if chain.log_sd:
        noise_features = _stack_summaries(NetworkStack.join([d.noise_network for d in draws]))
        features |= {f"noise {key}": values for key, values in noise_features.items()}
    return features | _stack_summaries(networks)


def mean_and_error(values, batches=40):
    """A chain's mean after its first twentieth, and the standard error from batch means."""
    values = np.asarray(values, float)[len(values) // 20 :]
    means = np.array([batch.mean() for batch in np.array_split(values, batches)])
    return means.mean(), means.std(ddof=1) / np.sqrt(batches)


def worst_gap(sampled, reference):
    """The feature whose two means are the most standard errors apart, and by how many."""
    gaps = {}
    for key, values in sampled.items():
        (mean, error), other = mean_and_error(values), reference[key]
        gap, error = abs(mean - other.mean()), np.hypot(error, other.std() / np.sqrt(len(other)))
        gaps[key] = gap / max(error, 1e-12)
    worst = max(gaps, key=gaps.get)
    return gaps[worst], worst
