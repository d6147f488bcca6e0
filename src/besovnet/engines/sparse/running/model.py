"""One member of a fit's stack, made ready to sample, and its networks made ready to predict."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from besovnet.engines.base import Task
from besovnet.engines.sparse.defaults import noise_network_prior
from besovnet.engines.sparse.updates.linear import Terms
from besovnet.engines.sparse.updates.sampler import NetworkSampler, NetworkState
from besovnet.likelihoods import likelihood_of
from besovnet.likelihoods.base import Likelihood
from besovnet.model.network import NetworkStack
from besovnet.model.observations import Observations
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

    @classmethod
    def of(cls, task: Task, member: Member) -> Model:
        specification, (rows, inputs) = task.specification, task.X.shape
        likelihood = likelihood_of(replace(specification.noise, kind=member.likelihood))
        reads = np.delete(np.arange(inputs), [pair[not member.ranked] for pair in task.ranks])
        levels = tuple(np.searchsorted(reads, each) for each in task.levels if specification.linear)
        terms = Terms.of(task.X[:, reads], levels) if specification.linear else Terms.none()
        width = int(specification.architecture.width)
        networks: tuple[NetworkState, ...]
        networks = (NetworkState.empty(member.layers, len(reads), width, terms, member.boxes),)
        networks *= likelihood.outputs
        if likelihood.has_noise_network:
            architecture, layers = noise_network_prior(rows, len(reads))
            own = terms if member.has_units else Terms.none()
            networks += (NetworkState.empty(layers, len(reads), architecture.width, own),)
        view = (inputs, reads, levels, specification.unit_cube)
        return cls(member.name, likelihood, networks, terms, *view, member.has_units)

    def terms_of(self, network: int) -> Terms:
        return self.terms if len(self.networks[network].linear.slopes) else Terms.none()

    def view(self, data: Observations) -> Observations:
        """The rows as the networks are sampled on them."""
        inputs = data.inputs if len(self.reads) == self.inputs else data.inputs[:, self.reads]
        return replace(data, inputs=(inputs + 1) / 2 if self.unit_cube else inputs)

    def export(self, samplers: list[NetworkSampler], rng: Generator) -> list[NetworkStack]:
        """The samplers' networks on the task's own inputs, each with its linear part folded in."""
        stand_ins = [int(rng.choice(inputs)) for inputs in self.levels]
        return [self._export(sampler, stand_ins, rng) for sampler in samplers]

    def _export(
        self, sampler: NetworkSampler, stand_ins: list[int], rng: Generator
    ) -> NetworkStack:
        """A level that no training row has is -1 on all of its category's inputs.

        The units then take it for the stand-in, a known level drawn at random, and its linear
        effect is drawn from the levels' prior. Neither changes f at any known level.
        """
        network, linear, terms = sampler.network(), sampler.linear, sampler.terms
        units = int(network.sizes[0, 1])
        edges = int(network.fan_ins[:units].sum())
        weights, biases = np.zeros((units, len(self.reads))), network.biases[:units].copy()
        owners = np.arange(units).repeat(network.fan_ins[:units])
        weights[owners, network.parents[:edges]] = network.weights[:edges]
        slopes = linear.slopes * terms.factors
        intercept = -np.sum(slopes * terms.centres)
        for inputs, stand_in in zip(self.levels if len(slopes) else (), stand_ins, strict=False):
            # The sum of a category's inputs, less (2 - levels), is 0, or -2 for a new level.
            effect = np.sqrt(linear.variances[terms.groups[stand_in]]) * rng.standard_normal()
            biases += weights[:, stand_in] * (2 - len(inputs))
            weights[:, inputs] -= weights[:, [stand_in]]
            intercept += effect / 2 * (2 - len(inputs))
            slopes[inputs] -= effect / 2
        if self.unit_cube:
            weights /= 2
            biases += weights.sum(axis=1)
        owners, parents = np.nonzero(weights)
        network = replace(
            network,
            sizes=np.array([[self.inputs, *network.sizes[0, 1:]]], np.int32),
            biases=np.append(biases, network.biases[units:]),
            fan_ins=_joined(np.bincount(owners, minlength=units), network.fan_ins[units:]),
            parents=_joined(self.reads[parents], network.parents[edges:]),
            weights=np.append(weights[owners, parents], network.weights[edges:]),
        )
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


def _joined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.concatenate([first, second], dtype=np.int32)
