"""One member of a fit's stack, made ready to sample, and its networks made ready to predict."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from besovnet.engines.base import Task
from besovnet.engines.sparse.defaults import LINEAR_KERNELS, noise_network_prior
from besovnet.engines.sparse.running.effort import starts_by_descent
from besovnet.engines.sparse.updates.linear import Terms
from besovnet.engines.sparse.updates.sampler import NetworkSampler, NetworkState
from besovnet.likelihoods import likelihood_of
from besovnet.likelihoods.base import Likelihood
from besovnet.model.network import NetworkStack
from besovnet.model.observations import StandardRows
from besovnet.model.specification import Member


@dataclass(frozen=True, eq=False)
class Model:
    name: str
    likelihood: Likelihood
    networks: tuple[NetworkState, ...]  # as they begin: the outputs', then the noise's
    terms: Terms
    inputs: int  # of the task
    reads: np.ndarray  # the task's inputs that the networks are sampled on
    levels: tuple[np.ndarray, ...]  # each category's inputs, as positions in `reads`
    unit_cube: bool
    has_units: bool
    kernel: str = ""
    descends: bool = False  # it starts from Adam's fit

    @classmethod
    def of(cls, task: Task, member: Member) -> Model:
        specification, (rows, inputs) = task.specification, task.X.shape
        likelihood = likelihood_of(replace(specification.noise, kind=member.likelihood))
        reads = np.delete(np.arange(inputs), [pair[not member.ranked] for pair in task.ranks])
        levels = tuple(np.searchsorted(reads, each) for each in task.levels if specification.linear)
        has_terms = specification.linear and member.kernel not in LINEAR_KERNELS
        terms = Terms.of(task.X[:, reads], levels) if has_terms else Terms.none()
        width = int(specification.architecture.width)
        networks: tuple[NetworkState, ...]
        networks = (NetworkState.empty(member.layers, len(reads), width, terms, member.boxes),)
        networks *= likelihood.outputs
        if likelihood.has_noise_network:
            architecture, layers = noise_network_prior(rows, len(reads))
            own = terms if member.has_units else Terms.none()
            networks += (NetworkState.empty(layers, len(reads), architecture.width, own),)
        view = (inputs, reads, levels, specification.unit_cube)
        descends = member.has_units and starts_by_descent(rows, len(reads))
        return cls(member.name, likelihood, networks, terms, *view, member.has_units, member.kernel, descends)

    def terms_of(self, network: int) -> Terms:
        return self.terms if len(self.networks[network].linear.slopes) else Terms.none()

    def view(self, data: StandardRows) -> StandardRows:
        """The rows as the networks are sampled on them."""
        inputs = data.inputs if len(self.reads) == self.inputs else data.inputs[:, self.reads]
        return replace(data, inputs=(inputs + 1) / 2 if self.unit_cube else inputs)

    def level_effects(self, samplers: list[NetworkSampler]) -> np.ndarray | None:
        """One draw's `Draws.level_effects`."""
        if not self.levels:
            return None
        effects = np.zeros((1, len(samplers), sum(len(inputs) + 1 for inputs in self.levels)))
        for own, sampler in zip(effects[0], samplers, strict=True):
            slopes, variances, _ = sampler.linear
            if len(slopes):
                sds = np.sqrt(variances[sampler.terms.groups])
                own[:] = np.concatenate([[*slopes[each], sds[each[0]]] for each in self.levels])
        return effects

    def export(self, sampler: NetworkSampler) -> NetworkStack:
        """A sampler's network on the task's own inputs, with its linear part folded in."""
        network, linear, terms = sampler.network(), sampler.linear, sampler.terms
        units = int(network.sizes[0, 1])
        first = slice(int(network.fan_ins[:units].sum()))
        network.sizes[0, 0], network.parents[first] = (
            self.inputs,
            self.reads[network.parents[first]],
        )
        if self.unit_cube:
            network.weights[first] /= 2
            owners = np.arange(units).repeat(network.fan_ins[:units])
            network.biases[:units] += np.bincount(owners, network.weights[first], units)
        slopes = linear.slopes * terms.factors
        intercept = -np.sum(slopes * terms.centres)
        return _with_linear(network, self.reads, slopes, intercept) if len(slopes) else network


def _with_linear(
    network: NetworkStack, inputs: np.ndarray, slopes: np.ndarray, intercept: float
) -> NetworkStack:
    """x = relu(x) - relu(-x): the last two units of each hidden layer carry the linear part."""
    sizes, fan_ins, biases = network.sizes[0], network.fan_ins.copy(), network.biases.copy()
    depth, ends = len(sizes) - 2, sizes[1:].cumsum()
    edge_ends = np.append(0, fan_ins.cumsum())[ends]
    fan_ins[-1] += 2
    biases[-1] += intercept
    new_units = ends[:-1].repeat(2)
    new_fan_ins = np.repeat([len(inputs), *[1] * (depth - 1)], 2)
    new_edges = edge_ends.repeat([2 * len(inputs), *[2] * depth])
    parents = np.concatenate([inputs, inputs, *([size, size + 1] for size in sizes[1:-1])])
    weights = np.concatenate([slopes, -slopes, np.ones(2 * depth - 1), [-1.0]])
    return NetworkStack(
        network.sizes + np.array([0, *[2] * depth, 0], np.int32),
        np.insert(biases, new_units, 0.0),
        np.insert(fan_ins, new_units, new_fan_ins),
        np.insert(network.parents, new_edges, parents),
        np.insert(network.weights, new_edges, weights),
    )
