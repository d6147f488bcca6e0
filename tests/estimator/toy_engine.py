"""A tiny engine whose every step a test can watch: linear regression on random ReLU units."""

import sys

import numpy as np
from scipy.sparse import csr_array

from besovnet.engines.base import Progress
from besovnet.estimator import settings
from besovnet.likelihoods import likelihood_of
from besovnet.model.network import Layer, Network, NetworkStack
from besovnet.model.priors import Gaussian
from besovnet.model.specification import Architecture, LayerPrior, Specification
from besovnet.posterior.draws import Draws

WARM_UP = 3


def install(monkeypatch, before_step=lambda run: None, troubles=()):
    """Make every fit use this engine. `before_step(run)` is called as each step begins."""
    monkeypatch.setattr(settings, "engine_named", lambda name: sys.modules[__name__])
    monkeypatch.setattr(ToyRun, "before_step", before_step)
    monkeypatch.setattr(ToyRun, "troubles", troubles)


def specify(rows, inputs, *, architecture, prior, likelihood, **theory):
    layer = LayerPrior(Gaussian(1.0), Gaussian(1.0))
    return Specification(architecture or Architecture(1, 20), (layer, layer), likelihood)


def start(task):
    return ToyRun(task)


class ToyRun:
    """One step compiles, two more warm up, and each later one keeps a draw from every chain."""

    troubles = ()

    def __init__(self, task):
        self.task, self.chains = task, task.chains or 2
        self.step, self.steps, self.kept = 0, WARM_UP + (task.draws or 10), []

    def before_step(self):
        pass

    @property
    def progress(self):
        phase = "warming up" if self.step < WARM_UP else "sampling"
        return Progress(phase if self.step else "compiling", self.step / self.steps)

    @property
    def finished(self):
        return self.step >= self.steps

    def advance(self):
        self.before_step()
        if self.step >= WARM_UP:
            self.kept.append([self._draw(chain) for chain in range(self.chains)])
        self.step += 1

    def draws(self):
        if not self.kept:
            return None
        networks, scales = zip(*(k[c] for c in range(self.chains) for k in self.kept), strict=True)
        stack, *others = map(NetworkStack.of, zip(*networks, strict=True))
        likelihood = likelihood_of(self.task.specification.likelihood)
        blank = likelihood.start(self.task.data)
        parameters = {n: np.repeat(blank[n][None], len(stack), 0) for n in likelihood.ranges}
        if "noise_scale" in parameters:
            parameters["noise_scale"] = np.array(scales)
        if "noise_df" in parameters:
            parameters["noise_df"] = np.resize([3.0, 5.0, 12.0], len(stack))
        flat = NetworkStack.zero(self.task.X.shape[1], 2, len(stack))
        return Draws(
            stack,
            self.chains,
            parameters,
            noise_networks={"varying": stack, "auto": flat}.get(likelihood.kind),
            class_networks=tuple(others),
            method="toy",
            troubles=self.troubles,
        )

    def extend(self, draws):
        self.steps = self.step + draws

    def state(self):
        return {"steps": np.array([self.step, self.steps])}

    def restore(self, state, draws):
        self.step, self.steps = state["steps"].tolist()
        each = len(draws) // self.chains if draws else 0
        self.kept = [
            [
                ([stack[i] for stack in draws.outputs], draws.noise_scale[i])
                for i in range(first, len(draws), each)
            ]
            for first in range(each)
        ]

    def _draw(self, chain):
        """A network for each of the likelihood's outputs, and the noise's sd."""
        X, noise = self.task.X, self.task.specification.likelihood
        y = likelihood_of(noise).guesses(self.task.data).T
        rng, width = np.random.default_rng([self.task.seed, chain, self.step]), 20
        weights, biases = rng.normal(size=(width, X.shape[1])), rng.normal(size=width)
        units = np.column_stack([np.maximum(X @ weights.T + biases, 0), np.ones(len(y))])
        outputs = np.linalg.solve(units.T @ units + 0.01 * np.eye(width + 1), units.T @ y)
        hidden = Layer(csr_array(weights), biases)
        networks = [Network((hidden, Layer(csr_array(o[None, :-1]), o[-1:]))) for o in outputs.T]
        return networks, likelihood_of(noise).known_sd or np.std(y - units @ outputs) + 1e-3
