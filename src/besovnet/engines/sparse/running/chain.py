"""One chain, of networks or of the Gaussian process: its exact sweep, draws and state."""

import math
from dataclasses import replace
from functools import cached_property
from itertools import zip_longest
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.random import SFC64, Generator, SeedSequence

from besovnet.engines.sparse.process.sampler import Prior, ProcessSampler, ProcessState, Reference
from besovnet.engines.sparse.running.effort import Effort
from besovnet.engines.sparse.running.model import Model
from besovnet.engines.sparse.tuning import Tuning
from besovnet.engines.sparse.updates.directions import Directions, DirectionSampler
from besovnet.engines.sparse.updates.linear import Linear
from besovnet.engines.sparse.updates.sampler import MOST_TERMS, NetworkSampler, NetworkState
from besovnet.likelihoods.base import Parameters, State
from besovnet.likelihoods.conditionals import Conditional, Conditionals, Expansion
from besovnet.likelihoods.gaussian import GaussianSettings
from besovnet.model.clusters import numbered
from besovnet.model.network import NetworkStack
from besovnet.model.observations import StandardRows
from besovnet.posterior.draws import Draws

UNTUNED = Expansion(np.zeros(0), 1.0)
_EXACT_SD = 1e-6  # This stands for no noise at all, in sds of y.


class Block(NamedTuple):
    block_width: int
    terms: int
    proposals: int


class ChainState(NamedTuple):
    member: int  # its place in the stack
    networks: tuple[NetworkState, ...]
    parameters: Parameters
    expansions: tuple[Expansion, ...]  # one for each network
    blocks: np.ndarray  # how many of the mean's updates were made, and how many refused
    random_state: Any
    fold: int = -1  # which rows it leaves out, or -1 for none
    shares_noise: bool = False  # whether it has the stack's flexible noise in place of its own
    directions: tuple[Directions, ...] = ()  # one for each of the mean's networks
    process: ProcessState | None = None

    @classmethod
    def first(cls, member: int, model: Model, data: StandardRows, seed: SeedSequence) -> Self:
        expansions = (UNTUNED,) * len(model.networks)
        parameters, random_state = model.likelihood.start(data), SFC64(seed).state
        return cls(member, model.networks, parameters, expansions, np.zeros(2, int), random_state)

    def generator(self) -> Generator:
        rng = Generator(SFC64(0))
        rng.bit_generator.state = self.random_state
        return rng


class Chain:
    def __init__(self, state: ChainState, model: Model, data: StandardRows, effort: Effort) -> None:
        self._start, self.model, self.effort = state, model, effort
        self.data, self.rng = model.view(data), state.generator()
        self.parameters, self.expansions = dict(state.parameters), list(state.expansions)
        self.blocks = state.blocks.copy()
        X, features = self.data.inputs, model.features
        self.samplers: list[NetworkSampler] = []
        self.directions: list[DirectionSampler] = []
        for network, own in zip_longest(state.networks, state.directions):
            seen = features.appended(X, own.loadings) if own and features else X
            self.samplers.append(NetworkSampler(network, seen, model.terms))
            if own and features:
                self.directions.append(DirectionSampler(own, features, X, self.samplers[-1]))
        self.fitted = np.reshape([each.fitted for each in self.samplers], (-1, len(X)))

    @cached_property
    def cells(self) -> np.ndarray:
        """A number for each row, which rows with equal inputs share."""
        return numbered(self.data.inputs.T)

    def sweep(self) -> None:
        for network, conditional in self.conditionals():
            self.update(network, conditional)

    def conditionals(self) -> Conditionals:
        """Update the priors and the likelihood's parameters, and yield each network's target."""
        self._update_priors()
        state = State(self.parameters, self.data, self.fitted, self.rng)
        return self.model.likelihood.conditionals(state)

    def update(
        self, network: int, conditional: Conditional, plan: list[Block] | None = None
    ) -> float:
        """Update one network, and return the share of its blocks that were accepted."""
        sampler, expansion, accepted = self.samplers[network], self.expansions[network], []
        for block in plan or self._plan(network):
            working = conditional.working(sampler.fitted, expansion, self.rng)
            accepted.append(sampler.update_block(working, *block, self.rng))
        if len(sampler.terms.groups):
            sampler.stretch_linear(working, self.rng)
        if network < len(self.directions):
            self.directions[network].update(working, self.rng)
        self.fitted[network] = sampler.fitted
        if network < self.model.means:
            self.blocks += len(accepted), accepted.count(False)
        return sum(accepted) / len(accepted)

    def draw(self) -> Draws:
        return self._recorded([], [], self.fitted)

    def through_rows(self, draw: Draws, errors: Prior) -> Draws:
        """The present draw, made to pass through the rows of a y that has no noise.

        Its σ measures the network's own error, which is known at the rows. So it gets a rough
        process of sd σ which passes through its residuals, and then has no noise.
        """
        cells = errors.cells
        residuals = np.bincount(cells, self.data.y - self.fitted[0]) / np.bincount(cells)
        normals = self.rng.normal(0, draw.noise_scale[0], errors.features)
        networks = replace(draw.networks, processes=(errors.through(residuals, normals)[1],))
        return replace(draw, networks=networks, parameters={"noise_scale": np.array([_EXACT_SD])})

    def state(self) -> ChainState:
        return self._start._replace(
            networks=tuple(sampler.state() for sampler in self.samplers),
            parameters=self.parameters,
            expansions=tuple(self.expansions),
            blocks=self.blocks,
            random_state=self.rng.bit_generator.state,
            directions=tuple(each.state for each in self.directions),
        )

    def _update_priors(self) -> None:
        for network, sampler in enumerate(self.samplers):
            sampler.update_priors(self.rng)
            self.fitted[network] = sampler.fitted

    def _plan(self, network: int) -> list[Block]:
        """Many terms would slow every move, so they get blocks of their own."""
        means, proposals = self.model.means, self.effort.proposals
        blocks = self.effort.blocks if means <= 1 else 1
        if network >= means > 0:  # The noise's network gets less than any of the mean.
            blocks, proposals = 1, proposals // 3
        if not self.samplers[network].in_pieces:  # A huge table's moves take its sample's time.
            proposals = math.ceil(proposals * min(1, Tuning.validated_rows / len(self.data)))
        terms, block_width = len(self.model.terms.groups), self.samplers[network].block_width
        if terms <= Tuning.terms_with_moves:
            return [Block(block_width, terms, proposals)] * blocks
        linear = [Block(0, terms, 0)] * math.ceil(terms / (2 * MOST_TERMS))
        return linear + [Block(block_width, 0, proposals)] * blocks

    def _recorded(
        self, networks: list[NetworkStack], linear_parts: list[Linear], fitted: np.ndarray
    ) -> Draws:
        """A draw of these networks, followed by the chain's own. `fitted` has a row for each."""
        likelihood, outputs = self.model.likelihood, self.model.likelihood.outputs
        parameters = likelihood.recorded(State(self.parameters, self.data, fitted, self.rng))
        for own, directions in zip_longest(self.samplers, self.directions):
            units, edges = own.graph.units, own.graph.edges
            networks.append(self.model.export(units, edges, own.linear.slopes, directions))
            linear_parts.append(own.linear)
        networks[0].biases[-1] += parameters.pop("level", 0.0)
        sizes = [each.size for each in self.samplers[:1] if each.sizes]
        return Draws(
            networks[0],
            chains=1,
            parameters={name: value[None] for name, value in parameters.items()},
            noise_networks=networks[outputs] if len(networks) > outputs else None,
            class_networks=tuple(networks[1:outputs]),
            level_effects=self.model.level_effects(linear_parts),
            sizes=np.array(sizes) if sizes else None,
        )


class ProcessChain(Chain):
    """The process describes the mean. The chain's only network, if it has one, is the noise's."""

    def __init__(
        self,
        state: ChainState,
        model: Model,
        data: StandardRows,
        effort: Effort,
        references: list[Reference],
        noise: GaussianSettings | None,
    ) -> None:
        """`noise` is given where f is fitted by least squares."""
        super().__init__(state, model, data, effort)
        assert state.process
        self.process, self.noise = ProcessSampler(references, state.process, self.rng), noise
        self.is_tuning = False
        at_rows = self.process.values[:, references[0].prior.cells]
        self.everything = np.vstack([at_rows, self.fitted])  # the outputs, and then the noise
        self.fitted = self.everything[len(references) :]

    def conditionals(self) -> Conditionals:
        """Update each output of the process, and yield only the target of the noise's network."""
        process, likelihood, rng = self.process, self.model.likelihood, self.rng
        self._update_priors()
        process.begin_sweep(rng)
        turns = likelihood.conditionals(State(self.parameters, self.data, self.everything, rng))
        for output, each in turns:
            if output >= len(process.references):
                yield 0, each
                continue
            if self.noise:
                sd = process.update_directly(self.noise, rng)
                if not self.samplers:
                    self.parameters["noise_scale"] = np.array(sd)
            else:
                chance = process.update(output, each.curved(), rng)
                self.blocks += 1, chance < 1 / 2
                if self.is_tuning:
                    process.tune(output, chance)
            self.everything[output] = process.values[output, process.prior.cells]

    def draw(self) -> Draws:
        networks, linear_parts = [], []
        variances = self.process.state().choice.settings.variances(self.model.terms)
        for output in range(len(self.process.references)):
            (constant, *slopes), process, sd = self.process.function(output)
            linear_parts.append(Linear(np.array(slopes), sd**2 * variances, 1.0))
            network = self.model.export_linear(constant, linear_parts[-1].slopes)
            networks.append(replace(network, processes=(process,)))
        return self._recorded(networks, linear_parts, self.everything)

    def state(self) -> ChainState:
        return super().state()._replace(process=self.process.state())
