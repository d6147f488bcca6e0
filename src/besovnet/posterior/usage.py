"""The cost of evaluating draws, and their thinning, by which an analysis keeps to a budget."""

from __future__ import annotations

import numpy as np

from besovnet.model.network import NetworkStack


def costs(networks: NetworkStack) -> np.ndarray:
    """Return the work of evaluating each network at one row, counted in weights."""
    owner = np.arange(len(networks)).repeat(networks.sizes[:, 1:].sum(axis=1))
    found = np.bincount(owner, networks.fan_ins + 2.0)
    for kernel, draws, _ in networks.process_groups:  # A kernel's draws share its features.
        found[draws] += kernel.size * (0.3 + (10 + len(kernel.reads) / 2) / len(draws))
    return found


def spaced_draws(draws: int, most: float) -> np.ndarray:
    """Return a mask that keeps at most `most` evenly spaced draws, the first and last included."""
    keep = np.zeros(draws, bool)
    keep[np.linspace(0, draws - 1, int(min(most, draws))).round().astype(int)] = True
    return keep
