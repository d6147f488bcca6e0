"""Tools that hold the sparse engine against direct draws of the full, dense network."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import stated_kernels
from stated_likelihoods import STATED

from besovnet.engines.base import Task
from besovnet.engines.sparse.directions import sampler as directions
from besovnet.engines.sparse.directions.features import Features
from besovnet.engines.sparse.moves.table import RULES, set_scouting
from besovnet.engines.sparse.running.chain import Chain, ChainState
from besovnet.engines.sparse.running.effort import Effort
from besovnet.engines.sparse.running.model import Model
from besovnet.engines.sparse.updates import linear as linear_part
from besovnet.engines.sparse.updates.sampler import NetworkState
from besovnet.engines.sparse.wide.basis import Basis, Settings
from besovnet.likelihoods import likelihood_of
from besovnet.likelihoods.conditionals import Expansion, Working
from besovnet.likelihoods.gaussian import GaussianSettings
from besovnet.model.network import NetworkStack
from besovnet.model.observations import StandardRows
from besovnet.model.priors import Gaussian, SpikeAndSlab, Student, Uniform
from besovnet.model.specification import (
    Architecture,
    Boxes,
    Hyperprior,
    LayerPrior,
    LikelihoodSettings,
    Specification,
)

X = np.array([[-0.9, 0.5], [-0.4, -0.8], [0.1, 0.9], [0.5, -0.2], [0.9, 0.6]])
LEVELS = np.where(np.array([[0], [1], [0], [2], [1]]) == np.arange(3), 1.0, -1.0)
GROUPS = np.array([0, 1, 1, 1])  # with a category: a number, and then three levels
LIMIT = 4.5  # standard errors; a correct sampler passes some fifty comparisons 999 times in 1,000
EXACT_MOVES = [move for move, rule in RULES.items() if rule.is_exact]
NOISE = GaussianSettings(shape=4.0, rate=0.5)
EPISODE = 8  # sweeps of Geweke's chain between two moves without the data


@dataclass(frozen=True)
class Case:
    width: int
    layers: tuple
    block_width: int
    likelihood: LikelihoodSettings = NOISE
    linear: bool = False  # with it, the second input is a category
    weight: tuple | None = None
    exposure: tuple | None = None
    proposals: int = 150
    boxes: Boxes | None = None
    kernel: Settings | None = None  # of a wide part in each output, with a tuple of rates
    has_units: bool = True
    rows: tuple = (0, 1, 2, 3, 4)
    inputs: int | None = None  # with 1, two hidden layers may be held in pieces
    trials: tuple | None = None
    entry: tuple | None = None
    stops: tuple | None = None  # when each row is censored, if it has had no event
    directions: int = 0  # that each output reads beside the inputs

    @property
    def X(self):
        return (np.column_stack([X[:, 0], LEVELS]) if self.linear else X)[
            list(self.rows), : self.inputs
        ]

    @property
    def data(self):
        parts = {name: getattr(self, name) for name in ("weight", "exposure", "trials", "entry")}
        parts = {name: np.array(part, float) for name, part in parts.items() if part}
        if self.trials:
            parts["weight"] = parts.get("weight", 1) * parts["trials"]
        if self.stops:
            return StandardRows(self.X, np.array(self.stops), event=np.zeros(len(X)), **parts)
        return StandardRows(self.X, np.ones(len(X)), **parts)

    @property
    def stated(self):
        return STATED[self.likelihood.kind](
            self.likelihood, self.data, *[self.stops] * bool(self.stops)
        )

    @property
    def networks(self):
        """A case for each of the likelihood's networks."""
        likelihood = likelihood_of(self.likelihood)
        cases = [self] * likelihood.outputs + [NOISE_NETWORK] * likelihood.has_noise_network
        shared = {"linear": self.linear, "rows": self.rows, "inputs": self.inputs}
        own = ("boxes", "kernel", "directions")
        return [
            Case(c.width, c.layers, c.block_width, **{n: getattr(c, n) for n in own}, **shared)
            for c in cases
        ]

    @property
    def basis(self):
        kernel = self.kernel
        return kernel and Basis.of(kernel._replace(rates=np.array(kernel.rates)), self.data)


def _layer(rate, slab, bias_rate=0.8, hyperprior=None):
    return LayerPrior(
        SpikeAndSlab(rate, slab), SpikeAndSlab(bias_rate, Student(5, 0.8, 3)), hyperprior
    )


def _menus(rates, *slabs):
    return Hyperprior(rates, (0.4, 0.6), slabs, (0.7, 0.3))


SLAB, HEAVY, SHORT = Student(4, 1, 5), Student(1, 1, 20), Student(3, 1, 1.5)

# Three hidden layers of three units: most parents are shared, and blocks leave a unit out.
NARROW = Case(
    3,
    (_layer(0.6, SLAB), _layer(0.5, HEAVY), _layer(0.5, Gaussian(1)), _layer(0.6, SHORT)),
    block_width=2,
)
SHALLOW = Case(
    4, (_layer(0.6, SLAB, 0.4), _layer(0.35, HEAVY, 0.6), _layer(0.5, SHORT)), block_width=3
)
PIECES = replace(SHALLOW, inputs=1)
WIDE = Case(150, (_layer(0.6, SLAB), _layer(0.01, HEAVY), _layer(0.015, SLAB)), block_width=100)
UNIFORM = Case(4, (_layer(0.7, Uniform(2)), _layer(0.5, Uniform(1.5))), block_width=4)
LEARNED = Case(
    5,
    (
        _layer(0.5, SLAB, 1.0, _menus((0.25, 0.85), SLAB, Gaussian(0.6))),
        _layer(0.3, SLAB, 1.0, _menus((0.2, 0.45), HEAVY, SLAB)),
        _layer(0.3, SLAB, 1.0, _menus((0.25, 0.6), SHORT, Student(3, 0.4, 5))),
    ),
    block_width=4,
)
BOXES = replace(LEARNED, boxes=Boxes(height=0.7, concentration=0.6))
NOISE_NETWORK = Case(
    3, (_layer(0.6, SLAB), _layer(0.5, SHORT), _layer(0.5, Student(4, 0.4, 1))), block_width=3
)


def new_chain(case, seed):
    architecture = Architecture(len(case.layers) - 1, case.width)
    specification = Specification(architecture, case.layers, case.likelihood, linear=case.linear)
    task = Task(case.data, specification, seed, levels=((1, 2, 3),) * case.linear)
    model = Model.of(task, specification.stack[0])
    networks = [
        NetworkState.empty(
            each.layers, case.X.shape[1] + each.directions, each.width, model.terms, each.boxes
        )._replace(block_width=each.block_width)
        for each in case.networks
    ]
    model = replace(model, networks=tuple(networks), has_units=case.has_units)
    if case.directions:
        model = replace(model, directions=case.directions, features=Features(X, np.arange(2), 2))
    return exact_chain(model, task.data, seed, case.proposals, case.basis)


def exact_chain(model, data, seed, proposals, basis=None):
    """A chain of the exact kernel, with one block a sweep."""
    state = ChainState.first(0, model, data, np.random.SeedSequence(seed))
    state = state.with_kernel(basis.settings, model.likelihood.outputs) if basis else state
    if model.directions:
        start = directions.Directions.at(np.full((model.directions, 2), 0.3))
        start = start._replace(steps=np.full(model.directions, 0.6))
        state = state._replace(directions=(start,) * model.likelihood.outputs)
    effort = replace(Effort.of(*data.inputs.shape, False, 1, 1), blocks=1, proposals=proposals)
    chain = Chain(state, model, data, effort, basis)
    chain.expansions = [Expansion(np.zeros(len(data)), 1.0)] * len(chain.samplers)
    for sampler in chain.samplers:
        set_scouting(sampler.moves, False)
    return chain


def spoil(sampler, move, log_factor):
    """Make one move's acceptance ratio wrong."""
    sampler.moves["log_factor"][sampler.moves["kind"] == move] = log_factor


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


def _values(f):
    features = {f"f{i}": np.tanh(f[:, i]) for i in (0, 2, 4)}
    features |= {f"|f{i}|": np.tanh(np.abs(f[:, i])) for i in (0, 3)}
    return features | {"rise": np.tanh(np.abs(f[:, 4] - f[:, 0]))}


def _summaries(f, layers):
    """Bounded features of networks. A layer is (unit owners, biases, edge owners, weights)."""
    count, features = len(f), _values(f)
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


def direct_linear(count, rng, groups=GROUPS):
    """Slopes, variances and scales from the linear part's prior."""
    df = linear_part.DF
    squares = rng.gamma(linear_part.SHAPE, 1 / linear_part.RATE, (count, 1))
    variances = squares * df / rng.chisquare(df, (count, groups.max() + 1))
    slopes = rng.normal(0, np.sqrt(variances[:, groups]))
    return linear_part.Linear(slopes, variances, np.sqrt(squares[:, 0]))


def linear_values(slopes, X):
    """A level's slope is its effect, and each term is centred."""
    terms = np.column_stack([X[:, 0], X[:, 1:] > 0])
    return slopes @ (terms - terms.mean(axis=0)).T


def linear_summaries(linear):
    slopes, variances, scale = linear
    features = {"scale": np.tanh(scale), "tiny scale": np.exp(-10 * scale)}
    features |= {f"slope {i}": np.tanh(slopes[:, i]) for i in (0, 1)}
    features |= {f"|slope {i}|": np.tanh(np.abs(slopes[:, i])) for i in (0, 1, -1)}
    for group in (0, 1):
        features[f"variance {group}"] = np.tanh(np.log(variances[:, group] / scale**2) / 2)
        features[f"slope {group} / sd"] = np.tanh(slopes[:, group] ** 2 / variances[:, group] / 2)
    return features


@cache
def _root_of_covariance(case):
    """Only the choice of the landmarks is borrowed."""
    order, rates, _, most = case.kernel
    points = (case.X - case.X.mean(axis=0)) * rates
    points, landmarks = points[:, np.flatnonzero(rates)], case.basis.kernel.landmarks.T
    if 0 < most < len(set(case.rows)):
        covariance = stated_kernels.in_span(order, points, points, landmarks)
    else:
        covariance = stated_kernels.covariance(order, points, points)
    variances, vectors = np.linalg.eigh(covariance)
    return vectors * np.sqrt(np.maximum(variances, 0))


def direct_wide(case, count, rng):
    """The sds and the values of wide parts from the prior."""
    sds = case.kernel.size * np.abs(rng.standard_cauchy(count))
    return sds, sds[:, None] * rng.normal(size=(count, len(case.X))) @ _root_of_covariance(case).T


def wide_summaries(case, sds, values):
    spread, own = np.tanh(np.log(sds / case.kernel.size) / 2), np.tanh(values / sds[:, None])
    features = {"wide sd": spread, "wide sd²": spread**2, "wide 0": own[:, 0]}
    pairs = (0, 0), (2, 2), (4, 4), (0, 1), (1, 2), (2, 4), (3, 4)
    features |= {f"wide {i} by {j}": own[:, i] * own[:, j] for i, j in pairs}
    return features | {"wide size": np.tanh(np.abs(values)).mean(axis=1)}


def direct_directions(case, count, rng):
    """Loadings and their scales from the prior."""
    shape = (count, case.directions)
    scales = np.sqrt(rng.gamma(directions.SHAPE, 1 / directions.rate(2), shape))
    return scales[..., None] * rng.standard_t(directions.DF, (*shape, 2)), scales


def _with_directions(loadings):
    """(networks, inputs, rows)."""
    along = loadings @ ((X - X.mean(axis=0)) / X.std(axis=0)).T
    return np.concatenate([np.broadcast_to(X.T, (len(along), *X.T.shape)), along], axis=1)


def direction_summaries(loadings, scales):
    own = np.tanh(loadings / scales[..., None] / 2)
    features = {"loading": own, "loading²": own**2, "loading size": np.tanh(np.abs(loadings))}
    features |= {"loadings' product": own.prod(axis=2), "their scale": np.tanh(5 * scales)}
    return {key: each.reshape(len(own), -1).mean(axis=1) for key, each in features.items()}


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
    values, turned = case.X.T, {}
    if case.directions:
        loadings, scales = direct_directions(case, count, rng)
        values, turned = _with_directions(loadings), direction_summaries(loadings, scales)
    for weights, biases in drawn:
        f = weights @ values + biases[..., None]
        values = np.maximum(f, 0)
    live, layers = np.ones((count, 1), bool), []
    for weights, biases in reversed(drawn):
        edges = (weights != 0) & live[..., None]
        layers.insert(0, (live.nonzero()[0], biases[live], edges.nonzero()[0], weights[edges]))
        live = edges.any(axis=1)
    f, features = f[:, 0], {"input 0": edges[..., 0].sum(axis=1)} | turned
    if case.linear:
        linear = direct_linear(count, rng)
        f, features = f + linear_values(linear.slopes, case.X), features | linear_summaries(linear)
    if case.kernel:
        sds, values = direct_wide(case, count, rng)
        f, features = f + values, features | wide_summaries(case, sds, values)
    return f, features | _summaries(f, layers)


def stack_summaries(stack, X=X, linear=None):
    """The same for networks that the engine drew."""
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
    f, features = stack(X), {"input 0": first_input}
    if linear:
        f, features = f + linear_values(linear.slopes, X), features | linear_summaries(linear)
    return f, features | _summaries(f, layers)


def _joined(networks):
    """The networks' values as (draws, networks, rows), and their features under distinct names."""
    features = {
        f"network {index}: {key}" if index else key: values
        for index, (_, each) in enumerate(networks)
        for key, values in each.items()
    }
    return np.stack([f for f, _ in networks], axis=1), features


def data_summaries(stated, parameters, fitted, y):
    """Features of the likelihood's parameters, and of how the state agrees with y."""
    errors = np.tanh(stated.errors(parameters, fitted, y) / 2)
    surprise = np.tanh(stated.log_density(parameters, fitted, y) / 4)
    features = {"error": errors.mean(axis=1), "misfit": (errors**2).mean(axis=1)}
    features |= {f"misfit {row}": errors[:, row] ** 2 for row in (0, 3)}
    features["error by f"] = (errors * np.tanh(fitted[:, 0])).mean(axis=1)
    return features | {"density": surprise.mean(axis=1)} | stated.features(parameters)


@cache
def _many_networks(case, count, seed):
    rng, size = np.random.default_rng([1, seed]), min(count, 500_000 // case.width**2)
    batches = [direct_networks(case, size, rng) for _ in range(-(-count // size))]
    features = {key: np.concatenate([each[key] for _, each in batches]) for key in batches[0][1]}
    return np.concatenate([f for f, _ in batches]), features


def _direct_states(case, count, rng):
    networks = [_many_networks(each, count, seed) for seed, each in enumerate(case.networks)]
    fitted, features = _joined(networks)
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


def move_without_data(chain, proposals):
    nothing = Working(np.zeros(len(chain.data)), np.zeros(len(chain.data)))
    for sampler in chain.samplers:
        sampler.update_block(nothing, sampler.block_width, 0, proposals, chain.rng)


def without_data(chain, sweeps):
    """Features along a chain whose rows all have precision 0."""
    networks, sampler = [], chain.samplers[0]
    for _ in range(sweeps):
        sampler.update_priors(chain.rng)
        move_without_data(chain, 150)
        networks.append(sampler.network())
    return stack_summaries(NetworkStack.join(networks))[1]


def _record(chain):
    samplers = chain.samplers
    networks, sds = [s.network() for s in samplers], [wide.sd for wide in chain.wide]
    for output, wide in enumerate(chain.wide):
        networks[output] = networks[output].with_wide((wide.draw(chain.rng),))
    turned = [(d.state.loadings.copy(), d.state.scales.copy()) for d in chain.directions]
    linears, y = [s.linear for s in samplers], chain.data.y.copy()
    return networks, linears, sds, turned, dict(chain.parameters), y


def _recorded_features(case, records):
    networks, linears, sds, turned, parameters, ys = zip(*records, strict=True)
    summaries = []
    for index in range(len(networks[0])):
        parts = zip(*(each[index] for each in linears), strict=True)
        linear = linear_part.Linear(*map(np.array, parts)) if case.linear else None
        stack = NetworkStack.join([each[index] for each in networks])
        f, features = stack_summaries(
            stack, np.zeros((5, stack.sizes[0, 0])) if turned[0] else case.X, linear
        )
        if turned[0]:
            loadings, scales = map(np.array, zip(*(each[index] for each in turned), strict=True))
            seen = _with_directions(loadings)
            f = np.array([stack.one(draw)(seen[draw].T)[0] for draw in range(len(stack))])
            features |= direction_summaries(loadings, scales) | _values(f)
        for wide in stack.wide_groups:
            features |= wide_summaries(case, np.array(sds)[:, index], wide(case.X))
        summaries.append((f, features))
    fitted, features = _joined(summaries)
    parameters = {name: np.array([each[name] for each in parameters]) for name in parameters[0]}
    return features | data_summaries(case.stated, parameters, fitted, np.array(ys))


def with_fresh_data(case, chain, sweeps):
    """Geweke's chain: a sweep given y, then a new y given the state. It should keep the prior.

    Where f is far above the noise, y pins it down, and the chain stays longer than batch means
    can see. So now and then, before the new y, the networks also move with the data switched off,
    and all else is drawn anew from its prior.
    """
    rng, stated, records = np.random.default_rng(2), case.stated, []
    for sweep in range(sweeps):
        if sweep % EPISODE == 0:
            move_without_data(chain, 2 * case.proposals)
            chain.parameters |= {name: each[0] for name, each in stated.prior(1, rng).items()}
            for sampler in chain.samplers if case.linear else ():
                set_linear(sampler, direct_linear(1, rng))
            for each in chain.directions:
                set_directions(each, *(part[0] for part in direct_directions(case, 1, rng)))
            for wide in chain.wide:
                set_wide(wide, *(part[0] for part in direct_wide(case, 1, rng)))
        parameters = {name: np.asarray(value)[None] for name, value in chain.parameters.items()}
        fitted = np.array([[sampler.fitted for sampler in chain.samplers]])
        for output, wide in enumerate(chain.wide):
            fitted[0, output] += wide.values
        stated.observe(chain.data, stated.simulate(parameters, fitted, rng)[0])
        chain.sweep()
        records.append(_record(chain))
    return _recorded_features(case, records)


def with_fixed_data(case, chain, y, sweeps):
    """Features along an ordinary chain."""
    case.stated.observe(chain.data, y)
    records = []
    for _ in range(sweeps):
        chain.sweep()
        records.append(_record(chain))
    return _recorded_features(case, records)


def set_linear(sampler, drawn):
    sampler._set_linear(linear_part.Linear(*(part[0] for part in drawn)))
    sampler.refresh()


def set_directions(sampler, loadings, scales):
    sampler.state.loadings[:], sampler.state.scales[:] = loadings, scales
    for number, values in enumerate(_with_directions(loadings[None])[0, 2:], 2):
        sampler.network.set_input(number, values)


def set_wide(wide, sd, values):
    basis = wide.basis
    in_cells = np.bincount(basis.cells, values) / np.bincount(basis.cells)
    wide.sd, wide.scores = sd, basis.scores(in_cells * basis.roots)
    wide.values = basis.values(wide.scores)


def mean_and_error(values, batches=40):
    """A chain's mean after its first twentieth, and the standard error from batch means."""
    values = np.asarray(values, float)[len(values) // 20 :]
    means = np.array([batch.mean() for batch in np.array_split(values, batches)])
    return means.mean(), means.std(ddof=1) / np.sqrt(batches)


def worst_gap(sampled, reference, weights=None):
    """The feature whose two means are the most standard errors apart, and by how many."""
    gaps = {}
    for key, values in sampled.items():
        (mean, error), other = mean_and_error(values), reference[key]
        shares = np.full(len(other), 1 / len(other)) if weights is None else weights
        expected = shares @ other
        error = np.hypot(error, np.sqrt(shares**2 @ (other - expected) ** 2))
        gaps[key] = abs(mean - expected) / max(error, 1e-9)
    return worst(gaps)


def worst_change(before, after):
    """The same for independent pairs, of which each should be as likely in either order."""
    changes = {key: 1.0 * after[key] - before[key] for key in before}
    return worst(
        {key: abs(d.mean()) * len(d) ** 0.5 / max(d.std(), 1e-9) for key, d in changes.items()}
    )


def worst(gaps):
    assert np.isfinite(list(gaps.values())).all(), gaps
    feature = max(gaps, key=gaps.get)
    return float(gaps[feature]), feature
