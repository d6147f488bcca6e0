"""One chain: a sweep of the exact kernel, and the state that carries it from round to round."""

from __future__ import annotations

import math
from functools import cached_property
from itertools import starmap, zip_longest
from typing import Any, NamedTuple

import numpy as np

from besovnet.engines.sparse.directions.sampler import Directions, DirectionSampler, with_directions
from besovnet.engines.sparse.running.effort import Effort
from besovnet.engines.sparse.running.model import Model
from besovnet.engines.sparse.updates.sampler import MOST_TERMS, NetworkSampler, NetworkState
from besovnet.engines.sparse.wide.basis import Basis, Settings
from besovnet.engines.sparse.wide.sampler import WideSampler, WideState
from besovnet.likelihoods.base import Conditionals, Parameters
from besovnet.likelihoods.conditionals import Conditional, Expansion, Working
from besovnet.likelihoods.gaussian import GaussianSettings
from besovnet.model.clusters import numbered
from besovnet.model.kernels import products
from besovnet.model.observations import StandardRows
from besovnet.posterior.draws import Draws

_TERMS_WITH_MOVES = 12  # up to this many are integrated out while the units move
# Updates of the wide part in a sweep, without units and with them. Uneven precisions slow it down.
_WIDE_TURNS = (4, 1)


class Block(NamedTuple):
    block_width: int
    terms: int
    proposals: int


class ChainState(NamedTuple):
    member: int  # its place in the stack
    networks: tuple[NetworkState, ...]
    parameters: Parameters
    expansions: tuple[Expansion, ...]
    blocks: np.ndarray  # how many of the outputs' blocks were run, and how many refused
    random_state: Any
    fold: int = -1  # which rows a pilot leaves out
    kernel: Settings | None = None
    wide: tuple[WideState, ...] = ()  # for each output
    directions: tuple[Directions, ...] = ()  # likewise

    @classmethod
    def first(
        cls, member: int, model: Model, data: StandardRows, seed: np.random.SeedSequence
    ) -> ChainState:
        expansions = (Expansion(np.zeros(0), 1.0),) * len(model.networks)
        parameters, random_state = model.likelihood.start(data), np.random.SFC64(seed).state
        return cls(member, model.networks, parameters, expansions, np.zeros(2, int), random_state)

    def with_kernel(self, kernel: Settings, outputs: int) -> ChainState:
        """With a wide part that starts at 0, but keeps its sd if it had one."""
        sds = [each.sd for each in self.wide] or [kernel.size] * outputs
        return self._replace(kernel=kernel, wide=tuple(WideState(sd, np.zeros(0)) for sd in sds))


def generator(state: ChainState) -> np.random.Generator:
    rng = np.random.Generator(np.random.SFC64(0))
    rng.bit_generator.state = state.random_state
    return rng


class Chain:
    def __init__(
        self,
        state: ChainState,
        model: Model,
        data: StandardRows,
        effort: Effort,
        basis: Basis | None = None,
    ) -> None:
        self._start, self.model, self.effort = state, model, effort
        self.data, self.rng = model.view(data), generator(state)
        self.parameters, self.expansions = dict(state.parameters), list(state.expansions)
        self.blocks = state.blocks.copy()
        X, features = self.data.inputs, model.features
        seen = [with_directions(X, features, each) for each in state.directions if features]
        self.samplers = [
            NetworkSampler(
                network, seen[number] if number < len(seen) else X, model.terms_of(number)
            )
            for number, network in enumerate(state.networks)
        ]
        self.directions = [
            DirectionSampler(each, features, X, sampler)
            for each, sampler in zip(state.directions, self.samplers, strict=False)
            if features
        ]
        self.wide = [WideSampler(basis, each) for each in state.wide] if basis else []
        self.fitted = np.array([self._total(network) for network in range(len(self.samplers))])

    @cached_property
    def cells(self) -> np.ndarray:
        """Rows with one number have equal inputs."""
        inputs = self.data.inputs
        return numbered(
            [
                products(
                    np.ascontiguousarray(inputs),
                    np.random.default_rng(0).random((1, inputs.shape[1])),
                )[:, 0]
            ]
        )

    def sweep(self) -> None:
        """Update everything once."""
        for network, conditional in self.conditionals():
            self.update(network, conditional)

    def conditionals(self) -> Conditionals:
        """Update the priors and the likelihood's parameters, and yield the networks' turns."""
        for network, sampler in enumerate(self.samplers):
            sampler.update_priors(self.rng)
            self.fitted[network] = self._total(network)
        return self.model.likelihood.conditionals(self.parameters, self.data, self.fitted, self.rng)

    def update(
        self, network: int, conditional: Conditional, plan: list[Block] | None = None
    ) -> float:
        """Update one network, and return the share of its blocks that were accepted."""
        sampler, expansion, accepted = self.samplers[network], self.expansions[network], []
        wide = self.wide[network] if network < len(self.wide) else None
        for block in plan or self._plan(network):
            working = conditional.working(self._total(network), expansion, self.rng)
            own = _beside(working, wide.values) if wide else working
            accepted.append(sampler.update_block(own, *block, self.rng))
        if len(sampler.terms.groups):
            sampler.stretch_linear(own, self.rng)
        if network < len(self.directions):
            self.directions[network].update(own, self.rng)
        if wide and self.model.likelihood.has_plain_noise:
            residuals, scale = (
                working.response - self._total(network),
                self.parameters["noise_scale"],
            )
            noise, weights = self.model.likelihood.settings, self.data.weights
            assert isinstance(noise, GaussianSettings)
            drawn = wide.update_with_noise(residuals, weights, float(scale), noise, self.rng)
            self.parameters["noise_scale"] = np.array(drawn)
        elif wide:
            for turn in range(_WIDE_TURNS[self.model.has_units]):
                if turn:
                    working = conditional.working(self._total(network), expansion, self.rng)
                accepted.append(wide.update(working, self._total(network), self.rng))
        self.fitted[network] = self._total(network)
        if network < self.model.likelihood.outputs:
            self.blocks += len(accepted), accepted.count(False)
        return sum(accepted) / len(accepted)

    def _total(self, network: int) -> np.ndarray:
        fitted = self.samplers[network].fitted
        return fitted + self.wide[network].values if network < len(self.wide) else fitted

    def _plan(self, network: int) -> list[Block]:
        """Many terms would slow every move, so they get blocks of their own."""
        blocks, proposals = self.effort.of_network(network, self.model.likelihood.outputs)
        terms, block_width = (
            len(self.samplers[network].terms.groups),
            self.samplers[network].block_width,
        )
        if not self.model.has_units:
            return [Block(0, terms, 0)] * (1 + terms // (2 * MOST_TERMS))
        if terms <= _TERMS_WITH_MOVES:
            return [Block(block_width, terms, proposals)] * blocks
        linear = [Block(0, terms, 0)] * math.ceil(terms / (2 * MOST_TERMS))
        return linear + [Block(block_width, 0, proposals)] * blocks

    def draw(self) -> Draws:
        likelihood, outputs = self.model.likelihood, self.model.likelihood.outputs
        parameters = likelihood.recorded(self.parameters, self.data, self.fitted, self.rng)
        networks = list(starmap(self.model.export, zip_longest(self.samplers, self.directions)))
        networks[0].biases[-1] += parameters.pop("level", 0.0)
        for output, wide in enumerate(self.wide):
            networks[output] = networks[output].with_processes((wide.draw(self.rng),))
        return Draws(
            networks[0],
            chains=1,
            parameters={name: value[None] for name, value in parameters.items()},
            noise_networks=networks[outputs] if len(networks) > outputs else None,
            class_networks=tuple(networks[1:outputs]),
            level_effects=self.model.level_effects(self.samplers, self.wide),
            sizes=np.array([self.samplers[0].size]) if self.samplers[0].sizes else None,
        )

    def state(self) -> ChainState:
        return self._start._replace(
            networks=tuple(sampler.state() for sampler in self.samplers),
            parameters=self.parameters,
            expansions=tuple(self.expansions),
            blocks=self.blocks,
            random_state=self.rng.bit_generator.state,
            wide=tuple(each.state() for each in self.wide)
            or tuple(each._replace(scores=np.zeros(0)) for each in self._start.wide),
            directions=tuple(each.state for each in self.directions),
        )


def _beside(working: Working, others: np.ndarray) -> Working:
    """What is left for the network, given the rest of f."""
    whole = working.correction
    correction = whole and (lambda values: whole(values + others))
    return Working(working.response - others, working.precision, correction)
