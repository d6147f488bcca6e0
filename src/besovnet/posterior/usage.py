"""Which draws read which inputs, so that work on one column can skip the draws that ignore it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from besovnet.model.network import NetworkStack
from besovnet.posterior.predictive import Posterior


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
    """(networks,): the units and weights that one row passes through."""
    owner = np.arange(len(networks)).repeat(networks.sizes[:, 1:].sum(axis=1))
    return np.bincount(owner, networks.fan_ins + 2.0)


def spaced_draws(draws: int, most: float) -> np.ndarray:
    """(draws,): a mask of at most `most` draws, spread evenly along all chains."""
    keep = np.zeros(draws, bool)
    keep[np.linspace(0, draws - 1, int(min(most, draws))).round().astype(int)] = True
    return keep


def select(posterior: Posterior, keep: np.ndarray) -> Posterior:
    """The posterior with only the draws in the mask `keep`, pooled as one chain."""
    if keep.all():
        return posterior
    draws = posterior.draws
    noise_networks, df = draws.noise_networks, draws.noise_df
    fewer = replace(
        draws,
        networks=_select(draws.networks, keep),
        chains=1,
        noise_scale=draws.noise_scale[keep],
        noise_networks=None if noise_networks is None else _select(noise_networks, keep),
        noise_df=None if df is None else df[keep],
    )
    return replace(posterior, draws=fewer)


def _select(networks: NetworkStack, keep: np.ndarray) -> NetworkStack:
    units = keep.repeat(networks.sizes[:, 1:].sum(axis=1))
    edges = units.repeat(networks.fan_ins)
    return NetworkStack(
        networks.sizes[keep],
        networks.biases[units],
        networks.fan_ins[units],
        networks.parents[edges],
        networks.weights[edges],
    )
