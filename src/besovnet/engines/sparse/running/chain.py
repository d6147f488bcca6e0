"""One chain: a sweep of the exact kernel, and the state that carries it from round to round."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from besovnet.engines.sparse.running.effort import Effort
from besovnet.engines.sparse.running.model import Model
from besovnet.engines.sparse.updates.sampler import MOST_TERMS, NetworkSampler, NetworkState
from besovnet.likelihoods.base import Conditionals, Parameters
from besovnet.likelihoods.conditionals import Conditional, Expansion
from besovnet.model.observations import StandardRows
from besovnet.model.sampling_units import numbered
from besovnet.posterior.draws import Draws

_TERMS_WITH_MOVES = 12  # up to this many are integrated out while the units move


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

    @classmethod
    def first(
        cls, member: int, model: Model, data: StandardRows, seed: np.random.SeedSequence
    ) -> ChainState:
        expansions = (Expansion(np.zeros(0), 1.0),) * len(model.networks)
        parameters, random_state = model.likelihood.start(data), np.random.SFC64(seed).state
        return cls(member, model.networks, parameters, expansions, np.zeros(2, int), random_state)


def generator(state: ChainState) -> np.random.Generator:
    rng = np.random.Generator(np.random.SFC64(0))
    rng.bit_generator.state = state.random_state
    return rng


class Chain:
    def __init__(self, state: ChainState, model: Model, data: StandardRows, effort: Effort) -> None:
        self.member, self.model, self.effort = state.member, model, effort
        self.data, self.rng = model.view(data), generator(state)
        self.parameters, self.expansions = dict(state.parameters), list(state.expansions)
        self.blocks = state.blocks.copy()
        self.samplers = [
            NetworkSampler(network, self.data.inputs, model.terms_of(number))
            for number, network in enumerate(state.networks)
        ]
        self.fitted = np.array([sampler.fitted for sampler in self.samplers])

    @cached_property
    def cells(self) -> np.ndarray:
        """Rows with one number have equal inputs."""
        return numbered(self.data.inputs.T)

    def sweep(self) -> None:
        """Update everything once."""
        for network, conditional in self.conditionals():
            self.update(network, conditional)

    def conditionals(self) -> Conditionals:
        """Update the priors and the likelihood's parameters, and yield the networks' turns."""
        for sampler, fitted in zip(self.samplers, self.fitted, strict=True):
            sampler.update_priors(self.rng)
            fitted[:] = sampler.fitted
        return self.model.likelihood.conditionals(self.parameters, self.data, self.fitted, self.rng)

    def update(
        self, network: int, conditional: Conditional, plan: list[Block] | None = None
    ) -> float:
        """Update one network, and return the share of its blocks that were accepted."""
        sampler, accepted = self.samplers[network], []
        for block in plan or self._plan(network):
            working = conditional.working(sampler.fitted, self.expansions[network], self.rng)
            accepted.append(sampler.update_block(working, *block, self.rng))
        if len(sampler.terms.groups):
            sampler.stretch_linear(working, self.rng)
        self.fitted[network] = sampler.fitted
        if network < self.model.likelihood.outputs:
            self.blocks += len(accepted), accepted.count(False)
        return sum(accepted) / len(accepted)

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
        parameters, outputs = dict(self.parameters), self.model.likelihood.outputs
        networks = [self.model.export(sampler) for sampler in self.samplers]
        networks[0].biases[-1] += parameters.pop("level", 0.0)
        return Draws(
            networks[0],
            chains=1,
            parameters={name: value[None] for name, value in parameters.items()},
            noise_networks=networks[outputs] if len(networks) > outputs else None,
            class_networks=tuple(networks[1:outputs]),
            level_effects=self.model.level_effects(self.samplers),
        )

    def state(self) -> ChainState:
        networks = tuple(sampler.state() for sampler in self.samplers)
        tuning = (tuple(self.expansions), self.blocks, self.rng.bit_generator.state)
        return ChainState(self.member, networks, self.parameters, *tuning)
