"""Which draws read which inputs, so that work on one column can skip the draws that ignore it."""

from __future__ import annotations

import numpy as np

from besovnet.model.network import NetworkStack


def inputs_read(networks: NetworkStack) -> np.ndarray:
    """(networks, inputs): whether any first-layer weight on the input is live."""
    count, depth = len(networks), networks.sizes.shape[1] - 1
    layer_of_unit = np.arange(count * depth).repeat(networks.sizes[:, 1:].ravel())
    network, layer = np.divmod(layer_of_unit.repeat(networks.fan_ins), depth)
    first = (layer == 0) & (networks.weights != 0)
    read = np.zeros((count, networks.sizes[0, 0]), bool)
    read[network[first], networks.parents[first]] = True
    return read


def costs(networks: NetworkStack) -> np.ndarray:
    """(networks,): the units and weights that one row passes through, or their like."""
    owner = np.arange(len(networks)).repeat(networks.sizes[:, 1:].sum(axis=1))
    found = np.bincount(owner, networks.fan_ins + 2.0)
    for kernel, draws, _ in networks.wide_groups:  # its features are shared
        found[draws] += kernel.size * (0.3 + (10 + len(kernel.reads) / 2) / len(draws))
    return found


def spaced_draws(draws: int, most: float) -> np.ndarray:
    """(draws,): a mask of at most `most` draws, spread evenly along all chains."""
    keep = np.zeros(draws, bool)
    keep[np.linspace(0, draws - 1, int(min(most, draws))).round().astype(int)] = True
    return keep
