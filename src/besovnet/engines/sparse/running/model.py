"""One member's model in the sampler's terms, and its networks in the form that prediction reads."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array, diags_array, vstack
from sklearn.linear_model import RidgeCV
from threadpoolctl import threadpool_limits

from besovnet.engines.base import Task
from besovnet.engines.sparse.defaults import HIDDEN_LAYERS, noise_network_prior
from besovnet.engines.sparse.state.arrays import EDGE, INTERCEPT, UNIT
from besovnet.engines.sparse.updates.directions import DirectionSampler, Features
from besovnet.engines.sparse.updates.linear import Linear, Terms
from besovnet.engines.sparse.updates.sampler import NetworkState
from besovnet.likelihoods import likelihood_of
from besovnet.likelihoods.base import Likelihood
from besovnet.likelihoods.rounding import significant
from besovnet.model.network import Layer, Network, NetworkStack
from besovnet.model.observations import StandardRows
from besovnet.model.specification import Member
from besovnet.posterior.subsets import some_rows

CAUTION = 0.4  # the size at which units and kernels see the treatment
_MOST_ROWS, _MOST_INDICES = 20_000, 4
_PENALTIES = 10 ** (np.arange(-8, 2) / 2)  # for each row


class InputTransform(NamedTuple):
    """How the networks see a table that has a treatment: as `matrix` @ inputs + `offsets`.

    They read a propensity index as one more input, so that a prior which favours few inputs cannot
    make the treatment stand in for many weak confounders (Hahn, Murray and Carvalho, 2020). And
    they see the treatment at a fraction of its size, so that its effect varies only on good
    evidence. Both changes are linear, so they fold into each draw's first layer.
    """

    matrix: csr_array
    offsets: np.ndarray

    @classmethod
    def of(cls, task: Task) -> Self:
        data, own = task.data[some_rows(len(task.data), _MOST_ROWS)], list(task.treatment)
        is_other = np.ptp(data.inputs, axis=0) > 0
        is_other[own], sizes = False, np.ones(len(is_other))
        sizes[own] = CAUTION
        # An index's slope is not shrunk, so one that read a column's ranks would bend its line.
        is_other[[ranks for _, ranks in task.ranks]] = False
        doses = [each for each in own if each not in dict(task.ranks).values()]
        slopes = np.zeros((len(doses), len(is_other)))
        with threadpool_limits(1):
            if is_other.any():
                ridge = RidgeCV(_PENALTIES * len(data))
                shares = data.weights / data.weights.mean()
                ridge.fit(data.inputs[:, is_other], data.inputs[:, doses], shares)
                slopes[:, is_other] = ridge.coef_
            # The levels of a category add up to a constant, so one of their indices is spare.
            _, lengths, axes = np.linalg.svd(slopes, False)
            axes = significant(axes[lengths > 1e-6 * lengths[0] + 1e-12][:_MOST_INDICES] * is_other)
            indices = task.X @ axes.T
        low, reach = significant(indices.min(axis=0)), significant(np.ptp(indices, axis=0) / 2)
        return cls.beside(sizes, axes / reach[:, None], -low / reach - 1)

    @classmethod
    def beside(cls, sizes: np.ndarray, slopes: np.ndarray, offsets: np.ndarray) -> Self:
        """The inputs at these sizes, and then an index for each row of `slopes`."""
        matrix = vstack([diags_array(sizes), csr_array(slopes)], format="csr")
        return cls(csr_array(matrix), np.append(np.zeros(len(sizes)), offsets))

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray((self.matrix @ inputs.T).T + self.offsets)

    def folded(self, stack: NetworkStack) -> NetworkStack:
        """Rewrite one network on the transformed inputs as a network on the original ones."""
        (weights, biases), *others = stack[0].layers
        first = Layer(weights @ self.matrix, biases + weights @ self.offsets)
        return NetworkStack.of([Network((first, *others))])


@dataclass(frozen=True, eq=False)
class Model:
    likelihood: Likelihood
    networks: tuple[NetworkState, ...]  # as they begin: those of the mean, and then the noise's
    means: int  # how many of them describe the mean
    terms: Terms
    inputs: int  # how many the task has, or with a treatment, how many `transform` gives
    reads: np.ndarray  # the inputs that the networks are sampled on
    levels: tuple[np.ndarray, ...]  # each category's inputs, as positions in `reads`
    unit_cube: bool = False
    transform: InputTransform | None = None
    directions: int = 0  # Each of the mean's networks has this many more inputs, after `reads`.
    features: Features | None = None  # what the directions are made of

    @classmethod
    def of(cls, task: Task, member: Member) -> Self:
        specification = task.specification
        transform = InputTransform.of(task) if task.treatment and specification.linear else None
        X = transform(task.X) if transform else task.X
        reads = np.delete(np.arange(X.shape[1]), [pair[not member.ranked] for pair in task.ranks])
        levels = tuple(np.searchsorted(reads, each) for each in task.levels if specification.linear)
        terms = Terms.of(X[:, reads if specification.linear else []], levels)
        indices = range(task.X.shape[1], X.shape[1])  # the propensity indices, if there are any
        if transform:
            sizes = np.where(np.isin(reads, task.treatment), CAUTION, 1)
            unshrunk = np.isin(reads, [*task.treatment, *indices])
            terms = terms._replace(factors=terms.factors / sizes, unshrunk=unshrunk)
        likelihood = likelihood_of(replace(specification.likelihood, kind=member.likelihood))
        shape = len(reads) + member.directions, int(specification.architecture.width)
        empty = NetworkState.empty(member.layers, *shape, terms, member.boxes, specification.sizes)
        means = likelihood.means * member.has_units
        model = cls(likelihood, (empty,) * means, means, terms, X.shape[1], reads, levels)
        model = replace(model, unit_cube=specification.unit_cube, transform=transform)
        if member.directions:
            is_number = ~np.isin(reads, [*task.treatment, *chain(*task.levels), *indices])
            features = Features.of(X, reads, is_number)
            model = replace(model, directions=member.directions, features=features)
        has_noise = likelihood.has_noise_network or likelihood.means < likelihood.outputs
        return model.with_noise(likelihood, len(X)) if has_noise else model

    def with_noise(self, likelihood: Likelihood, rows: int) -> Self:
        """The same mean under a likelihood that has one more network, for the size of its noise."""
        architecture, layers = noise_network_prior(rows, len(self.reads))
        noise = NetworkState.empty(layers, len(self.reads), architecture.width, self.terms)
        return replace(self, likelihood=likelihood, networks=(*self.networks, noise))

    def view(self, data: StandardRows) -> StandardRows:
        """The rows as the networks are sampled on them."""
        inputs = self.transform(data.inputs) if self.transform else data.inputs
        inputs = inputs if len(self.reads) == self.inputs else inputs[:, self.reads]
        inputs = (inputs + 1) / 2 if self.unit_cube else inputs
        return replace(data, inputs=inputs, stratum=self.likelihood.strata(data.inputs))

    def level_effects(self, parts: Sequence[Linear]) -> np.ndarray | None:
        """One draw's `Draws.level_effects`, from the linear part of each of its networks."""
        if not self.levels:
            return None
        groups = self.terms.groups
        places = np.concatenate([[*each, len(groups) + groups[each[0]]] for each in self.levels])
        return np.array([[np.append(own.slopes, np.sqrt(own.variances))[places] for own in parts]])

    def export_linear(self, constant: float, slopes: np.ndarray) -> NetworkStack:
        """A linear part alone, as a network of the default depth."""
        units = np.zeros(1, UNIT)
        units["layer"], units["outgoing"] = HIDDEN_LAYERS + 1, constant
        return self.export(units, np.zeros((1, 0), EDGE), slopes, None)

    def export(
        self, units: np.ndarray, edges: np.ndarray, slopes: np.ndarray, own: DirectionSampler | None
    ) -> NetworkStack:
        """A sampled network on the task's inputs, with its slopes and `own` directions in it."""
        more, slopes = self.directions * bool(own), slopes * self.terms.factors
        reads = np.append(self.reads, self.inputs + np.arange(more))
        network = packed(units, edges, self.inputs + more, reads, slopes)
        network.biases[-1] -= slopes @ self.terms.centres
        if self.unit_cube:  # The first layer was sampled on (input + 1) / 2.
            readers = np.arange(count := network.sizes[0, 1]).repeat(network.fan_ins[:count])
            network.weights[: len(readers)] /= 2
            np.add.at(network.biases, readers, network.weights[: len(readers)])
        if own:
            on_reads = own.state.loadings @ own.features.matrix.T
            slopes, offsets = np.zeros((more, self.inputs)), -on_reads @ own.features.means
            slopes[:, self.reads] = on_reads
            network = InputTransform.beside(np.ones(self.inputs), slopes, offsets).folded(network)
        return self.transform.folded(network) if self.transform else network


def packed(
    units: np.ndarray, edges: np.ndarray, inputs: int, reads: np.ndarray, slopes: np.ndarray
) -> NetworkStack:
    """The network as a stack of one on so many `inputs`, of which the sampler `reads` some.

    The first of those have the `slopes` of a linear part, if there are any. Since
    x = relu(x) - relu(-x), two more units in each layer carry that part to the output.
    """
    layers, count = units["layer"], len(slopes)
    sizes, positions = [inputs], reads
    parts: list[tuple] = []  # Each holds some units' biases, fan-ins, parents and weights.
    for layer in range(1, layers[INTERCEPT]):
        slots = np.flatnonzero(layers == layer)
        fan_ins = units["fan_in"][slots]
        at, places = np.nonzero(np.arange(fan_ins.max(initial=0)) < fan_ins[:, None])
        parents, weights = (edges[name][slots[at], places] for name in ("parent", "weight"))
        parts.append((units["bias"][slots], fan_ins, positions[parents], weights))
        if count and layer == 1:
            parts += [([0], [count], reads[:count], sign * slopes) for sign in (1, -1)]
        elif count:
            parts.append(([0, 0], [1, 1], [sizes[-1] - 2, sizes[-1] - 1], [1, 1]))
        sizes.append(len(slots) + 2 * bool(count))
        positions = np.cumsum(layers == layer) - 1
    outgoing = np.append(units["outgoing"][slots], [1, -1] * bool(count))
    parts.append(([units["outgoing"][INTERCEPT]], sizes[-1:], np.arange(sizes[-1]), outgoing))
    columns = zip(zip(*parts, strict=True), (float, np.int32, np.int32, float), strict=True)
    arrays = (np.concatenate(each, dtype=kind) for each, kind in columns)
    return NetworkStack.unchecked(np.array([[*sizes, 1]], np.int32), *arrays)
