"""One member of a fit's stack, made ready to sample, and its networks made ready to predict."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

import numpy as np

from besovnet.engines.base import Task
from besovnet.engines.sparse.defaults import LINEAR_KERNELS, noise_network_prior
from besovnet.engines.sparse.directions.features import Features
from besovnet.engines.sparse.directions.sampler import DirectionSampler
from besovnet.engines.sparse.running.effort import starts_by_descent
from besovnet.engines.sparse.running.treatment import CAUTION, InputTransform
from besovnet.engines.sparse.state.packing import InputMap, packed
from besovnet.engines.sparse.updates.linear import Terms
from besovnet.engines.sparse.updates.sampler import NetworkSampler, NetworkState
from besovnet.engines.sparse.wide.sampler import WideSampler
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
    lens: InputTransform | None = (
        None  # with a treatment; `inputs` and `reads` then count what it shows
    )
    directions: int = 0  # for each output: its last inputs, after `reads`
    features: Features | None = None  # that they are made of

    @classmethod
    def of(cls, task: Task, member: Member) -> Model:
        specification, lens = task.specification, None
        if task.treatment and specification.linear:
            lens = InputTransform.of(task)
        rows, inputs = (X := lens(task.X) if lens else task.X).shape
        likelihood = likelihood_of(replace(specification.likelihood, kind=member.likelihood))
        reads = np.delete(np.arange(inputs), [pair[not member.ranked] for pair in task.ranks])
        levels = tuple(np.searchsorted(reads, each) for each in task.levels if specification.linear)
        has_terms = specification.linear and member.kernel not in LINEAR_KERNELS
        terms = Terms.of(X[:, reads], levels) if has_terms else Terms.none()
        if lens and has_terms:
            is_treatment = np.isin(reads, task.treatment)
            factors = terms.factors / np.where(is_treatment, CAUTION, 1)
            terms = terms._replace(
                factors=factors, unshrunk=is_treatment | (reads >= task.X.shape[1])
            )
        width = int(specification.architecture.width)
        networks: tuple[NetworkState, ...]
        shape = (len(reads) + member.directions, width, terms, member.boxes, specification.sizes)
        networks = (NetworkState.empty(member.layers, *shape),)
        networks *= likelihood.outputs
        if likelihood.has_noise_network:
            architecture, layers = noise_network_prior(rows, len(reads))
            own = terms if member.has_units else Terms.none()
            networks += (NetworkState.empty(layers, len(reads), architecture.width, own),)
        view = (inputs, reads, levels, specification.unit_cube)
        descends = (
            member.has_units and not member.directions and starts_by_descent(rows, len(reads))
        )
        others = [*task.treatment, *chain(*task.levels), *range(task.X.shape[1], inputs)]
        features = Features.of(X, reads, ~np.isin(reads, others)) if member.directions else None
        return cls(
            member.name,
            likelihood,
            networks,
            terms,
            *view,
            member.has_units,
            member.kernel,
            descends,
            lens,
            member.directions,
            features,
        )

    @property
    def is_wide_alone(self) -> bool:
        return bool(self.kernel) and not self.has_units

    def terms_of(self, network: int) -> Terms:
        return self.terms if len(self.networks[network].linear.slopes) else Terms.none()

    def view(self, data: StandardRows) -> StandardRows:
        """The rows as the networks are sampled on them."""
        inputs = self.lens(data.inputs) if self.lens else data.inputs
        inputs = inputs if len(self.reads) == self.inputs else inputs[:, self.reads]
        inputs = (inputs + 1) / 2 if self.unit_cube else inputs
        return replace(data, inputs=inputs, stratum=self.likelihood.strata(data.inputs))

    def level_effects(
        self, samplers: list[NetworkSampler], wide: list[WideSampler]
    ) -> np.ndarray | None:
        """One draw's `Draws.level_effects`.

        A wide part has no input for a new level, so the sd takes in what one would have added.
        """
        if not self.levels:
            return None
        effects = np.zeros((1, len(samplers), len(self._effect_places)))
        for own, sampler in zip(effects[0], samplers, strict=True):
            slopes, variances, _ = sampler.linear
            if len(slopes):
                own[:] = np.concatenate([slopes, np.sqrt(variances)])[self._effect_places]
        ends = np.cumsum([len(each) + 1 for each in self.levels]) - 1
        for own, part in zip(effects[0], wide, strict=False):
            added = [part.basis.settings.novelty(self.reads[each]) for each in self.levels]
            own[ends] = np.hypot(own[ends], part.sd * np.array(added))
        return effects

    @cached_property
    def _effect_places(self) -> np.ndarray:
        """Among the slopes followed by the sds: each category's slopes, and then their sd."""
        groups = self.terms.groups
        return np.concatenate([[*each, len(groups) + groups[each[0]]] for each in self.levels])

    def export(
        self, sampler: NetworkSampler, turning: DirectionSampler | None = None
    ) -> NetworkStack:
        """A sampler's network on the task's inputs, with all its other parts folded in."""
        more = self.directions * bool(turning)
        reads = np.append(self.reads, self.inputs + np.arange(more))
        reading = InputMap(self.inputs + more, reads, self.unit_cube, *sampler.terms[:2])
        network = packed(sampler.graph, reading)
        if turning:
            own, slopes = (
                turning.state.loadings @ turning.features.matrix.T,
                np.zeros((more, self.inputs)),
            )
            slopes[:, self.reads] = own
            network = InputTransform.beside(
                np.ones(self.inputs), slopes, -own @ turning.features.means
            ).folded(network)
        return self.lens.folded(network) if self.lens else network
