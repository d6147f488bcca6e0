"""The engine's chains: without data, with fixed data, and with fresh data for Geweke's test."""

from dataclasses import replace

import numpy as np

from besovnet.engines.base import Task
from besovnet.engines.sparse.moves.table import RULES
from besovnet.engines.sparse.running.chain import Chain, ChainState
from besovnet.engines.sparse.running.effort import Effort
from besovnet.engines.sparse.running.model import Model, packed
from besovnet.engines.sparse.updates import directions
from besovnet.engines.sparse.updates import linear as linear_part
from besovnet.engines.sparse.updates.directions import Features
from besovnet.engines.sparse.updates.sampler import NetworkState
from besovnet.likelihoods.conditionals import Expansion, Working
from besovnet.model.network import NetworkStack
from besovnet.model.specification import Architecture, Specification
from exactness.cases import X
from exactness.features import (
    data_summaries,
    direction_summaries,
    joined,
    stack_summaries,
    value_summaries,
    with_directions,
)
from exactness.reference import direct_directions, direct_linear

EXACT_MOVES = [move for move, rule in RULES.items() if rule.is_exact]
EPISODE = 8  # sweeps of Geweke's chain between two updates that ignore the data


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
    model = replace(model, networks=tuple(networks))
    if case.directions:
        model = replace(model, directions=case.directions, features=Features(X, np.arange(2), 2))
    return exact_chain(model, task.data, seed, case.proposals)


def exact_chain(model, data, seed, proposals):
    """A chain that makes only exact moves, in one block of them a sweep."""
    state = ChainState.first(0, model, data, np.random.SeedSequence(seed))
    if model.directions:
        start = directions.Directions.at(np.full((model.directions, 2), 0.3))
        start = start._replace(steps=np.full(model.directions, 0.6))
        state = state._replace(directions=(start,) * model.means)
    effort = Effort.of(*data.inputs.shape, False, 1, 1)._replace(blocks=1, proposals=proposals)
    chain = Chain(state, model, data, effort)
    chain.expansions = [Expansion(np.zeros(len(data)), 1.0)] * len(chain.samplers)
    return chain


def network_of(sampler):
    """The live network without its linear part."""
    inputs = sampler.X.shape[1]
    return packed(*sampler.graph[:2], inputs, np.arange(inputs), np.zeros(0))


def spoil(sampler, move, log_factor):
    """Make one move's acceptance ratio wrong."""
    sampler.moves["log_factor"][sampler.moves["kind"] == move] = log_factor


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
        networks.append(network_of(sampler))
    return stack_summaries(NetworkStack.join(networks))[1]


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
        parameters = {name: np.asarray(value)[None] for name, value in chain.parameters.items()}
        fitted = np.array([[sampler.fitted for sampler in chain.samplers]])
        stated.observe(chain.data, stated.simulate(parameters, fitted, rng)[0])
        chain.sweep()
        records.append(_record(chain))
    return _recorded_features(case, records)


def with_fixed_data(case, chain, y, sweeps):
    """Features along an ordinary chain, which is given one y throughout."""
    case.stated.observe(chain.data, y)
    records = []
    for _ in range(sweeps):
        chain.sweep()
        records.append(_record(chain))
    return _recorded_features(case, records)


def _record(chain):
    samplers = chain.samplers
    networks = [network_of(each) for each in samplers]
    directional = [(d.state.loadings.copy(), d.state.scales.copy()) for d in chain.directions]
    linears, y = [s.linear for s in samplers], chain.data.y.copy()
    return networks, linears, directional, dict(chain.parameters), y


def _recorded_features(case, records):
    networks, linears, directional, parameters, ys = zip(*records, strict=True)
    summaries = []
    for index in range(len(networks[0])):
        parts = zip(*(each[index] for each in linears), strict=True)
        linear = linear_part.Linear(*map(np.array, parts)) if case.linear else None
        stack = NetworkStack.join([each[index] for each in networks])
        f, features = stack_summaries(
            stack, np.zeros((5, stack.sizes[0, 0])) if directional[0] else case.X, linear
        )
        if directional[0]:
            loadings, scales = map(
                np.array, zip(*(each[index] for each in directional), strict=True)
            )
            seen = with_directions(loadings)
            f = np.array([stack.one(draw)(seen[draw].T)[0] for draw in range(len(stack))])
            features |= direction_summaries(loadings, scales) | value_summaries(f)
        summaries.append((f, features))
    fitted, features = joined(summaries)
    parameters = {name: np.array([each[name] for each in parameters]) for name in parameters[0]}
    return features | data_summaries(case.stated, parameters, fitted, np.array(ys))


def set_linear(sampler, drawn):
    sampler.linear = linear_part.Linear(*(part[0] for part in drawn))
    sampler.refresh()


def set_directions(sampler, loadings, scales):
    sampler.state.loadings[:], sampler.state.scales[:] = loadings, scales
    for number, values in enumerate(with_directions(loadings[None])[0, 2:], 2):
        sampler.network.set_input(number, values)
