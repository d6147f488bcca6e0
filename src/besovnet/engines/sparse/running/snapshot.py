"""A run's state as named arrays, and back, for checkpoints and saved fits."""

from typing import Any, TypeVar, cast

import numpy as np
from numpy.lib.recfunctions import repack_fields

from besovnet.engines.sparse.running.chain import ChainState
from besovnet.engines.sparse.state.arrays import EDGE, FREE, INTERCEPT, LAYER, MOVE, UNIT, in_use
from besovnet.engines.sparse.updates.sampler import NetworkState
from besovnet.model.specification import Sizes
from besovnet.posterior.draws import Arrays

State = TypeVar("State")
# These are the fields that sampling changes. The others follow from them, or from the model.
_SAMPLED = {
    UNIT: ["layer", "fan_in", "bias", "outgoing"],
    EDGE: ["weight", "parent"],
    LAYER: ["rate", "slab"],
    MOVE: ["frequency", "proposed", "accepted"],
}


def pack(value: Any, name: str) -> Arrays:
    """The numbers and arrays in nested tuples and dictionaries, each named by its path."""
    if _is_fixed(value):
        return {}
    if isinstance(value, tuple | dict):
        parts = (pack(part, f"{name}.{key}") for key, part in _parts(value).items())
        return {path: array for each in parts for path, array in each.items()}
    array = np.array(value)
    return {name: repack_fields(array[_SAMPLED[array.dtype]]) if array.dtype.names else array}


def unpack(like: State, name: str, arrays: Arrays) -> State:
    """The reverse of `pack`. Shapes are as in `like`, except for the graph and any empty array."""
    if _is_fixed(like):
        return like
    if isinstance(like, tuple | dict):
        parts = {key: unpack(part, f"{name}.{key}", arrays) for key, part in _parts(like).items()}
        rebuilt = getattr(like, "_make", tuple)
        return cast(State, parts if isinstance(like, dict) else rebuilt(parts.values()))
    saved, found = arrays[name], np.array(like)
    if not found.size or found.dtype in (UNIT, EDGE):
        found = np.zeros(saved.shape, found.dtype)
    _require(saved.shape == found.shape and bool(saved.dtype.names or np.isfinite(saved).all()))
    found[_SAMPLED.get(found.dtype, ...)] = saved
    return cast(State, found if isinstance(like, np.ndarray) else found.item())


def checked(state: ChainState, start: ChainState) -> ChainState:
    """A state of the same model as `start`. The compiled code checks no index, so this does."""
    _require((state.member, state.fold) == (start.member, start.fold))
    for network, blank in zip(state.networks, start.networks, strict=True):
        _require(0 < network.block_width <= network.width == blank.width)
        _check_network(network)
    _require(all(np.all(each.scales > 0) for each in state.directions))
    if process := state.process:
        _require(np.all(process.steps > 0) and np.all(process.choice.sites.precisions > 0))
        process.choice.settings.kernel()  # It checks the shapes of the settings.
    return state


def _check_network(state: NetworkState) -> None:
    (units, edges, priors, *_), sizes = state, state.sizes
    layer, fan_in, output = units["layer"], units["fan_in"], len(priors.layers) - 1
    _require(units.shape == edges.shape[:1] and edges.ndim == 2 and layer[INTERCEPT] == output)
    _require(np.all((layer[1:] >= FREE) & (layer[1:] < output)))
    _require(np.all((fan_in >= 0) & (fan_in <= edges.shape[1] * (layer % output > 0))))
    parents, readers = edges["parent"][in_use(units, edges)], layer.repeat(fan_in)
    inputs, slabs, rates = len(priors.input_rates), priors.layers["slab"], priors.layers["rate"]
    _require(np.all((parents >= 0) & (parents < np.where(readers == 1, inputs, len(units)))))
    _require(np.all(layer[parents[readers > 1]] == readers[readers > 1] - 1))
    _require(np.all((slabs >= 0) & (slabs < len(priors.slabs)) & (rates >= 0) & (rates <= 1)))
    _require(min(*priors.input_rates, *state.linear.variances, state.linear.scale) >= 0)
    if sizes:
        _require(0 < state.size <= len(sizes.inclusions))
        _require(np.bincount(layer)[1:].max() <= sizes.width * state.size)


def _parts(value: Any) -> dict[Any, Any]:
    if isinstance(value, dict):
        return dict(sorted(value.items()))
    return dict(zip(getattr(value, "_fields", range(len(value))), value, strict=True))


def _is_fixed(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return bool(value.dtype.names) and value.dtype not in _SAMPLED
    return isinstance(value, str | Sizes | None)


def _require(condition: bool | np.bool_) -> None:
    if not condition:
        raise ValueError("the arrays do not describe a state of the sparse engine")
