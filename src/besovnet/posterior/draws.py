"""A fit's kept draws: all that prediction needs, with no engine behind it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from besovnet.model.network import NetworkStack


@dataclass(frozen=True, eq=False)
class Draws:
    """Draws of f and of the noise, chain after chain, every chain of the same length.

    They map the encoded inputs to the standardised y, and are not yet clipped at F. The noise at
    x is `noise_scale * exp(noise_networks(x))` times a standard normal variable, or times a
    Student-t variable with `noise_df` degrees of freedom (always above 2).
    """

    networks: NetworkStack
    chains: int
    noise_scale: np.ndarray  # (draws,)
    noise_networks: NetworkStack | None = None
    noise_df: np.ndarray | None = None  # (draws,)
    method: str = ""  # the sampler's name, for people
    exact: bool = True  # False where the sampler only approximates the posterior
    troubles: tuple[str, ...] = ()  # what went wrong in sampling, each with its remedy

    def __len__(self) -> int:
        return len(self.networks)
