"""One chain: a sweep of the exact kernel, and the state that carries it from round to round."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from besovnet.engines.sparse.noise import (
    draw_scale,
    draw_student,
    update_noise_network,
    varying_variance,
)
from besovnet.engines.sparse.sampler import NetworkSampler, NetworkState
from besovnet.model.network import NetworkStack
from besovnet.model.specification import Noise


class ChainState(NamedTuple):
    network: NetworkState
    noise_network: NetworkState | None
    scale: float
    labels: int  # last-layer labels in a block
    random_state: Any


class Draw(NamedTuple):
    network: NetworkStack
    noise_network: NetworkStack | None
    scale: float
    df: float


def generator(state: ChainState) -> np.random.Generator:
    rng = np.random.Generator(np.random.SFC64(0))
    rng.bit_generator.state = state.random_state
    return rng


class Chain:
    def __init__(self, state: ChainState, X: np.ndarray, y: np.ndarray, noise: Noise) -> None:
        self.noise, self.scale, self.labels, self.df = noise, state.scale, state.labels, np.inf
        self.rng = generator(state)
        self.mean = NetworkSampler(state.network, X)
        self.mean.y[:] = y
        self.log_sd = NetworkSampler(state.noise_network, X) if state.noise_network else None

    def sweep(self, blocks: int, proposals: int, sharpen: float = 1.0, pool: bool = False) -> None:
        """Update everything once. With either of the last two set, the target is not the posterior.

        `sharpen` multiplies the rows' precisions, and `pool` gives all rows the mean variance.
        """
        self.mean.update_priors(self.rng)
        precision = sharpen * self._update_noise(proposals)
        self.mean.precision[:] = 1 / np.mean(1 / precision) if pool else precision
        for _ in range(blocks):
            self.mean.update_block(self.labels, proposals, self.rng)

    def _update_noise(self, proposals: int) -> float | np.ndarray:
        residuals = self.mean.y - self.mean.fitted
        if self.log_sd is not None:
            update_noise_network(self.log_sd, residuals, proposals // 2, self.rng)
            return 1 / varying_variance(self.log_sd.fitted)
        weights: float | np.ndarray = 1.0
        if self.noise.kind == "student":
            self.df, weights = draw_student(residuals, self.scale, self.rng)
        squares = float(np.sum(weights * residuals**2))
        self.scale = draw_scale(self.noise, len(residuals), squares, self.rng)
        return weights / self.scale**2

    def draw(self) -> Draw:
        noise_network = self.log_sd.network() if self.log_sd else None
        return Draw(self.mean.network(), noise_network, self.scale, self.df)

    def state(self) -> ChainState:
        noise_network = self.log_sd.state() if self.log_sd else None
        random_state = self.rng.bit_generator.state
        return ChainState(self.mean.state(), noise_network, self.scale, self.labels, random_state)
