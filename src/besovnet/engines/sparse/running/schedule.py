"""What a chain does in each sweep of a stage. No result depends on how sweeps are batched.

A stage begins with a search for a good network, which is not exact, and on a large table starts
from Adam's fit. In the exact sweeps that follow, only the tuning adapts. Then draws are kept.
"""

import math
from collections.abc import Callable
from itertools import groupby, pairwise

import numpy as np
from numpy.random import Generator

from besovnet.engines.sparse.moves.table import adapt_steps, set_search
from besovnet.engines.sparse.process.sampler import Prior
from besovnet.engines.sparse.running.chain import Block, Chain, ChainState, ProcessChain
from besovnet.engines.sparse.running.effort import Effort, Kind, Stage, stride
from besovnet.engines.sparse.running.model import Model
from besovnet.engines.sparse.state.arrays import EDGE, INTERCEPT, UNIT
from besovnet.engines.sparse.tuning import Tuning
from besovnet.engines.sparse.updates.sampler import NetworkState
from besovnet.likelihoods.conditionals import Conditional, Curved, Expansion, Working
from besovnet.model.observations import StandardRows
from besovnet.posterior.draws import Draws

Advanced = tuple[ChainState, list[Draws]]
_LEVEL_ONLY = [Block(block_width=0, terms=0, proposals=0)]


def run_networks(
    errors: Prior | None,
    state: ChainState,
    model: Model,
    data: StandardRows,
    effort: Effort,
    stage: Stage,
    sweeps: range,
) -> Advanced:
    """With the prior of their `errors`, the draws are made to pass through the rows."""
    descends, drawn = _starts_by_descent(model, len(data)), []
    if descends and stage.kind == Kind.FIRST and sweeps.start == 0:
        state = _descended(state, model, data[:: stride(len(data), stage, 0, grows=False)])
    for step, part in groupby(sweeps, lambda sweep: stride(len(data), stage, sweep, not descends)):
        chain = Chain(state, model, data[::step], effort)
        for sweep in part:
            if sweep == stage.search > 0:
                catch_up(chain)
            for draw in _sweep(chain, stage, sweep):
                drawn.append(chain.through_rows(draw, errors) if errors else draw)
        state = chain.state()
        del chain  # Otherwise two chains' workspaces would take memory at once.
    return state, drawn


def run_process(new_chain: Callable[[], ProcessChain], stage: Stage, sweeps: range) -> Advanced:
    """The process mixes at once, so it skips most of a long warm-up, and is never thinned."""
    chain, drawn, least = new_chain(), [], Tuning.least_warm_up
    stage = stage._replace(search=min(stage.search, least // 2))
    for sweep in sweeps:
        chain.is_tuning = sweep < min(least, stage.warm_up)
        if chain.is_tuning or stage.keeps(sweep):
            drawn += _sweep(chain, stage, sweep)
    return chain.state(), drawn


def _sweep(chain: Chain, stage: Stage, sweep: int) -> list[Draws]:
    if sweep < stage.warm_up:
        warm_sweep(chain, stage, sweep)
        chain.blocks[:] = 0
    else:
        chain.sweep()
    return [chain.draw()] if stage.keeps(sweep) else []


def _starts_by_descent(model: Model, rows: int) -> bool:
    """A large table of several inputs does, if the prior admits whatever network Adam finds."""
    if model.directions or rows < Tuning.large_table or len(model.reads) < Tuning.descent_inputs:
        return False
    layers, slabs = model.networks[0].priors.layers[1:], model.networks[0].priors.slabs
    adapts = np.all(layers["end_rate"] > layers["first_rate"]) and np.all(layers["bias_rate"] > 0)
    return bool(adapts and not slabs["negative"].any() and slabs["bound"].min() >= 100)


def _descended(state: ChainState, model: Model, data: StandardRows) -> ChainState:
    rng, data, networks = state.generator(), model.view(data), list(state.networks)
    for output, rough in enumerate(model.likelihood.guesses(data)[: model.means]):
        networks[output] = descend(networks[output], data.inputs, rough, rng)
    return state._replace(networks=tuple(networks), random_state=rng.bit_generator.state)


def warm_sweep(chain: Chain, stage: Stage, sweep: int) -> None:
    means, searching = chain.model.means, sweep < stage.search
    anneals = searching and stage.kind == Kind.FINAL and any(s.in_pieces for s in chain.samplers)
    searching &= not anneals
    # While the mean has yet to take on its large features, the noise keeps one size. Otherwise it
    # would explain them away.
    youth = max(1 - sweep / stage.search / Tuning.youth, 0) if stage.kind == Kind.FIRST else 0
    units = [sampler.active_outputs() for sampler in chain.samplers]
    for network, sampler in enumerate(chain.samplers):
        set_search(sampler.moves, searching, Tuning.growth_penalty * youth * (network < means))
        if (sweep + 1) % Tuning.records == 0:
            adapt_steps(sampler.moves)
        if network < means:
            share = min(1.0, Tuning.block_members / max(1, units[network]))
            sampler.block_width = math.ceil(share * sampler.width)
    for directions in chain.directions:
        directions.is_held = youth > 0
    for network, conditional in chain.conditionals():
        is_mean, fitted = network < means, chain.fitted[network]
        plan = _LEVEL_ONLY if youth and not is_mean else None
        if isinstance(conditional, Curved):
            eased = _eased(conditional, fitted, chain.cells, is_mean) if searching else conditional
            _update_and_tune(chain, network, eased, plan, restart=searching)
        elif anneals and is_mean:
            _update_annealed(chain, network, conditional, heat=1 - sweep / stage.search)
        elif isinstance(conditional, Working) and is_mean and searching:
            chain.update(network, _sharpened(chain, conditional, units[network]))
        else:
            chain.update(network, conditional, plan)
    for directions in chain.directions:
        directions.tune()


def catch_up(chain: Chain) -> None:
    """Take Newton's steps for the weights that f is linear in, until they gain no more than noise.

    On a table of large frequencies, the search's tempered likelihood can leave f hundreds of sds
    from the posterior. From there the exact sampler would refuse nearly every update.
    """
    for _ in range(Tuning.newton_rounds):
        gain = 0.0
        for network, curved in chain.conditionals():
            if isinstance(curved, Curved) and network < chain.model.means:
                sampler, damping = chain.samplers[network], chain.expansions[network].damping
                gain -= curved.log_likelihood(sampler.fitted)
                chain.expansions[network] = Expansion(sampler.fitted.copy(), Tuning.dampings[0])
                plan = [Block(sampler.block_width, len(sampler.terms.groups), 0)] * 2
                chain.update(network, Uphill(*curved), plan)
                chain.expansions[network] = Expansion(sampler.fitted.copy(), damping)
                gain += curved.log_likelihood(sampler.fitted)
        if gain <= chain.cells.max():
            break


def _update_annealed(chain: Chain, network: int, conditional: Conditional, heat: float) -> None:
    """Update a network with biases and first-layer weights made commoner, fully so at a heat of 1.

    Where they are rare, a chain keeps whichever way of wiring its kinks it came upon first.
    """
    priors = chain.samplers[network].priors
    tables = priors.input_rates, priors.layers["bias_rate"]
    stated = [rates.copy() for rates in tables]
    for rates in tables:
        rates[:] = np.maximum(rates, rates ** (1 - heat) * Tuning.fluid_rate**heat * (rates > 0))
    chain.update(network, conditional)
    for rates, values in zip(tables, stated, strict=True):
        rates[:] = values


def _sharpened(chain: Chain, working: Working, units: int) -> Working:
    """Raise and even out the rows' precisions, so that the search takes no feature for noise."""
    used = Tuning.rows_per_sharp_unit * units + len(chain.model.terms.groups)
    factor = Tuning.sharpening ** max(0.0, 1 - used / len(chain.data))
    if chain.model.likelihood.has_noise_network:
        variances = chain.data.weights / working.precision
        factor = factor * (variances / variances.mean()) ** Tuning.evening
    return working._replace(precision=factor * working.precision)


def _update_and_tune(
    chain: Chain, network: int, conditional: Conditional, plan: list[Block] | None, restart: bool
) -> None:
    """The expansion follows the network, and its damping rises with each refusal."""
    (reference, damping), fitted = chain.expansions[network], chain.fitted[network]
    if restart or len(reference) != len(fitted):
        reference = fitted.copy()
    reference = reference + (fitted - reference) / Tuning.memory
    chain.expansions[network] = Expansion(reference, damping)
    damping *= math.exp(Tuning.acceptance - chain.update(network, conditional, plan))
    chain.expansions[network] = Expansion(reference, float(np.clip(damping, *Tuning.dampings)))


def _eased(curved: Curved, fitted: np.ndarray, cells: np.ndarray, is_mean: bool) -> Conditional:
    """Temper the likelihood while the fit is poor, since large counts would freeze the search.

    No network can tell the rows of one cell apart, so what they disagree on is no misfit. A
    likelihood raised to a power p leaves a misfit of about 1 / p by itself, so 2 / p is allowed.
    """
    score, information = curved.derivatives(fitted)
    misfit = float(np.sum(np.bincount(cells, score) ** 2) / np.sum(information)) if is_mean else 1.0
    power = 1 / max(misfit / 2, 1.0)

    def derivatives(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        score, information = curved.derivatives(values)
        return power * score, power * information

    return Uphill(lambda values: power * curved.log_likelihood(values), derivatives)


class Uphill(Curved):
    """Far from the posterior the approximation is poor, so any gain in likelihood is accepted."""

    def working(self, fitted: np.ndarray, expansion: Expansion, rng: Generator) -> Working:
        working = super().working(fitted, expansion, rng)
        measures = working.correction or self.log_likelihood, self.log_likelihood
        starts = [measure(fitted) for measure in measures]

        def gain(values: np.ndarray) -> float:
            return max(each(values) - start for each, start in zip(measures, starts, strict=True))

        return working._replace(correction=gain)


def descend(start: NetworkState, X: np.ndarray, y: np.ndarray, rng: Generator) -> NetworkState:
    """A network for a chain to start from, trained by Adam and pruned as it trains.

    With thousands of rows and several inputs, moves on one unit at a time grow one too slowly. The
    weights are pruned ever more slowly (Zhu and Gupta, 2017), and then the steps shrink.
    """
    (rows, inputs), depth = X.shape, len(start.priors.layers) - 2
    edges = min(rows // Tuning.rows_per_edge, Tuning.most_edges)
    width = min(start.width, round(math.sqrt(2 * edges / max(1, depth - 1))))
    # Each layer is a view of all the weights, and its last row holds its biases.
    shapes = [(below + 1, above) for below, above in pairwise([inputs, *[width] * depth, 1])]
    fan_ins = np.concatenate([np.full(math.prod(shape), shape[0]) for shape in shapes])
    weights = (rng.standard_normal(len(fan_ins)) / np.sqrt(fan_ins)).astype(np.float32)
    parts = np.split(weights, np.cumsum([math.prod(shape) for shape in shapes[:-1]]))
    layers = [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]
    momentum, square, kept = np.zeros_like(weights), np.zeros_like(weights), np.ones_like(weights)
    X, y = X.astype(np.float32), y.astype(np.float32)
    for step, left in enumerate(np.linspace(2, 0, Tuning.adam_steps, endpoint=False).tolist()):
        batch = rng.integers(rows, size=Tuning.adam_batch)
        slopes, variance = _gradient(layers, X[batch], y[batch])
        slopes += variance / rows * weights  # This is a standard normal prior.
        momentum += (slopes - momentum) / Tuning.adam_memory
        square += (slopes**2 - square) / min(step + 1, Tuning.adam_memory**2)
        if step % Tuning.adam_memory**2 == 0 and left > 1 / 2:
            wanted = round(edges + max(len(weights) - edges, 0) * min(left - 1 / 2, 1) ** 2)
            kept[np.argsort(weights**2 * square)[:-wanted]] = 0
        weights -= Tuning.adam_rate * min(left, 1) * momentum / (np.sqrt(square) + 1e-10)
        weights *= kept
    return _as_state(layers, start)


def _gradient(layers: list[np.ndarray], X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, float]:
    """The gradient of half the mean squared error, by back-propagation, and that error."""
    values, slopes = [X], []
    for layer in layers[:-1]:
        values.append(np.maximum(values[-1] @ layer[:-1] + layer[-1], 0))
    errors = values[-1] @ layers[-1][:-1] + layers[-1][-1] - y[:, None]
    variance = float(np.mean(errors**2))
    for layer, below in zip(layers[::-1], values[::-1], strict=True):
        slopes += [errors.sum(axis=0), (below.T @ errors).ravel()]
        errors = (errors @ layer[:-1].T) * (below > 0)
    return np.concatenate(slopes[::-1]) / len(y), variance


def _as_state(layers: list[np.ndarray], start: NetworkState) -> NetworkState:
    """Keep the units that reach the output, from the top down."""
    *hidden, output = layers
    live, first = np.flatnonzero(output[:-1, 0]), 1
    units = np.zeros(1 + sum(layer.shape[1] for layer in hidden), UNIT)
    edges = np.zeros((len(units), max(map(len, hidden))), EDGE)
    units["layer"][INTERCEPT], units["outgoing"][INTERCEPT] = len(layers), output[-1, 0] + 1e-10
    units["outgoing"][1 : 1 + len(live)] = output[live, 0]
    for number, layer in reversed(list(enumerate(hidden, 1))):
        weights, slots = layer[:-1, live].T, slice(first, first + len(live))
        units["layer"][slots], units["fan_in"][slots] = number, np.count_nonzero(weights, axis=1)
        # A pruned bias would lie in the spike, which the prior may rule out.
        units["bias"][slots] = layer[-1, live] + 1e-10
        (child, parent), live = weights.nonzero(), np.flatnonzero(weights.any(axis=0))
        places = first + child, np.arange(len(child)) - np.searchsorted(child, child)
        first, edges["weight"][places] = slots.stop, weights[child, parent]
        edges["parent"][places] = parent if number == 1 else first + np.searchsorted(live, parent)
    return start._replace(units=units[:first], edges=edges[:first, : units["fan_in"].max() + 1])
