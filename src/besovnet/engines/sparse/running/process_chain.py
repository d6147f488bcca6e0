"""The chains whose draws hold a Gaussian process."""

from dataclasses import replace
from typing import Any

import numpy as np

from besovnet.engines.sparse.process.prior import Prior
from besovnet.engines.sparse.process.sampler import ProcessSampler, Reference
from besovnet.engines.sparse.running.chain import Chain, ChainState
from besovnet.engines.sparse.running.effort import Effort
from besovnet.engines.sparse.running.model import Model
from besovnet.engines.sparse.updates.linear import Linear
from besovnet.likelihoods.base import State
from besovnet.likelihoods.conditionals import Conditionals
from besovnet.likelihoods.gaussian import GaussianSettings
from besovnet.model.observations import StandardRows
from besovnet.posterior.draws import Draws

EXACT_SD = 1e-6  # This stands for no noise at all, in sds of y.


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
            networks.append(network.with_processes((process,)))
        return self._recorded(networks, linear_parts, self.everything)

    def state(self) -> ChainState:
        return super().state()._replace(process=self.process.state())


class ExactChain(Chain):
    """A network of a y that has no noise, whose σ therefore measures the network's own error.

    That error is known at the rows. So each draw gets a rough process of sd σ which passes through
    its residuals, and then has no noise.
    """

    def __init__(self, *arguments: Any, errors: Prior) -> None:
        super().__init__(*arguments)
        self.errors = errors

    def draw(self) -> Draws:
        draw, cells = super().draw(), self.errors.cells
        residuals = np.bincount(cells, self.data.y - self.fitted[0]) / np.bincount(cells)
        normals = self.rng.normal(0, draw.noise_scale[0], self.errors.features)
        networks = draw.networks.with_processes((self.errors.through(residuals, normals)[1],))
        return replace(draw, networks=networks, parameters={"noise_scale": np.array([EXACT_SD])})
