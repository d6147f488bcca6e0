"""A chain's state as plain arrays, and back, for checkpoints and saved fits."""

from __future__ import annotations

import numpy as np

from besovnet.engines.sparse.directions.sampler import Directions
from besovnet.engines.sparse.process.evidence import Settings, Sites
from besovnet.engines.sparse.process.sampler import Choice, ProcessState
from besovnet.engines.sparse.running.chain import ChainState
from besovnet.engines.sparse.state.arrays import EDGE, FREE, INTERCEPT, UNIT
from besovnet.engines.sparse.updates.linear import Linear
from besovnet.engines.sparse.updates.sampler import NetworkState
from besovnet.likelihoods.conditionals import Expansion

Arrays = dict[str, np.ndarray]

_UNIT_FIELDS = ("layer", "fan_in", "bias", "outgoing")
_MOVE_FIELDS = ("frequency", "proposed", "accepted")


def pack(state: ChainState, prefix: str) -> Arrays:
    random = state.random_state
    words = [*random["state"]["state"], random["has_uint32"], random["uinteger"]]
    arrays = {"random": np.array(words, np.uint64), "blocks": state.blocks, **state.parameters}
    for index, (reference, damping) in enumerate(state.expansions):
        arrays |= _pack_network(state.networks[index], f"network{index}_")
        arrays[f"expansion{index}"] = np.append(reference, damping)
    for index, directions in enumerate(state.directions):
        arrays[f"directions{index}"] = np.column_stack(directions)
    if not state.process:
        return {prefix + name: values for name, values in arrays.items()}
    (settings, sites), *own = state.process
    arrays |= zip(ProcessState._fields[1:], map(np.array, own), strict=True)
    shared = settings._asdict() | settings.logs | {"sites": sites}
    del shared["logs"]
    # The chains of a fold share their choice, which is therefore written only once.
    found = {f"choice{state.fold}_{name}": np.array(values) for name, values in shared.items()}
    return found | {prefix + name: values for name, values in arrays.items()}


def unpack(arrays: Arrays, prefix: str, start: ChainState) -> ChainState:
    """Rebuild a state of the same model as `start`. The kernels check no index, so this does."""
    *words, has_half, half = (int(word) for word in arrays[prefix + "random"])
    _require(len(words) == 4)
    random = start.random_state | {"has_uint32": has_half, "uinteger": half}
    random["state"] = {"state": np.array(words, np.uint64)}
    parameters = {
        name: _like(value, arrays[prefix + name]) for name, value in start.parameters.items()
    }
    networks, expansions = [], []
    for index, network in enumerate(start.networks):
        networks.append(_unpack_network(arrays, f"{prefix}network{index}_", network))
        expansion = arrays[f"{prefix}expansion{index}"]
        expansions.append(Expansion(expansion[:-1], float(expansion[-1])))
    blocks = _like(start.blocks, arrays[prefix + "blocks"])
    directions = tuple(
        _unpack_directions(_like(np.column_stack(each), arrays[f"{prefix}directions{index}"]))
        for index, each in enumerate(start.directions)
    )
    own = tuple(networks), parameters, tuple(expansions), blocks, random
    process = _unpack_process(arrays, prefix, start.fold) if prefix + "steps" in arrays else None
    return ChainState(start.member, *own, start.fold, start.shares_noise, directions, process)


def _unpack_process(arrays: Arrays, prefix: str, fold: int) -> ProcessState:
    """`Kernel` and LAPACK's wrappers check the shapes of these arrays."""
    start = f"choice{fold}_"
    logs = {
        name.removeprefix(start): each for name, each in arrays.items() if name.startswith(start)
    }
    reads, widths, order, sites = map(logs.pop, ("reads", "widths", "order", "sites"))
    steps, values, normals, factor, sweeps = (arrays[prefix + n] for n in ProcessState._fields[1:])
    _require(np.all(steps > 0) and np.all(sites[1] > 0) and bool(factor > 0))
    choice = Choice(Settings(reads, widths, int(order), dict(sorted(logs.items()))), Sites(*sites))
    choice.settings.kernel()
    return ProcessState(choice, steps, values, normals, float(factor), int(sweeps))


def _pack_network(state: NetworkState, prefix: str) -> Arrays:
    present = np.arange(state.edges.shape[1]) < state.units["fan_in"][:, None]
    arrays = {name: state.units[name].copy() for name in _UNIT_FIELDS} | {
        "parent": state.edges["parent"][present],
        "weight": state.edges["weight"][present],
        "rate": state.priors.layers["rate"].copy(),
        "slab": state.priors.layers["slab"].copy(),
        "input_rates": state.priors.input_rates.copy(),
        "labels": np.array(state.block_width),
        "size": np.array(state.size),
        "slopes": state.linear.slopes,
        "variances": state.linear.variances,
        "scale": np.array(state.linear.scale),
    }
    # A field that is not in use keeps what its slot last held, which depends on the workspace.
    arrays["bias"][arrays["layer"] == FREE] = 0
    arrays["outgoing"][arrays["layer"] < len(state.priors.layers) - 2] = 0
    arrays |= {name: state.moves[name].copy() for name in _MOVE_FIELDS}
    return {prefix + name: values for name, values in arrays.items()}


def _unpack_network(arrays: Arrays, prefix: str, start: NetworkState) -> NetworkState:
    units = np.zeros(len(arrays[prefix + "layer"]), UNIT)
    for name in _UNIT_FIELDS:
        units[name] = arrays[prefix + name]
    layers, input_rates = start.priors.layers.copy(), np.empty_like(start.priors.input_rates)
    layers["rate"], layers["slab"] = arrays[prefix + "rate"], arrays[prefix + "slab"]
    input_rates[:] = arrays[prefix + "input_rates"]
    layer, fan_in, depth = units["layer"], units["fan_in"], len(layers) - 2
    _require(len(units) > 0 and layer[INTERCEPT] == depth + 1 and fan_in[INTERCEPT] == 0)
    _require(np.all((layer[1:] >= FREE) & (layer[1:] <= depth)) and np.all(fan_in >= 0))
    _require(fan_in.sum() == len(arrays[prefix + "parent"]) and not fan_in[layer == FREE].any())
    _require(np.all((layers["slab"] >= 0) & (layers["slab"] < len(start.priors.slabs))))
    _require(np.all((layers["rate"] >= 0) & (layers["rate"] <= 1)) and np.all(input_rates >= 0))

    edges = np.zeros((len(units), max(1, fan_in.max())), EDGE)
    present = np.arange(edges.shape[1]) < fan_in[:, None]
    for name in ("parent", "weight"):
        edges[name][present] = arrays[prefix + name]
    parents, readers = edges["parent"][present], layer.repeat(fan_in)
    limits = np.where(readers == 1, len(input_rates), len(units))
    _require(np.all((parents >= 0) & (parents < limits)))
    _require(np.all(layer[parents[readers > 1]] == readers[readers > 1] - 1))
    units["children"] = np.bincount(parents[readers > 1], minlength=len(units))
    priors = start.priors._replace(layers=layers, input_rates=input_rates)
    moves = start.moves.copy()
    for name in _MOVE_FIELDS:
        moves[name] = arrays[prefix + name]
    slopes, variances, scale = (
        _like(np.asarray(value), arrays[prefix + name])
        for name, value in start.linear._asdict().items()
    )
    block_width = int(arrays[prefix + "labels"])
    _require(0 < block_width <= start.width and float(scale) > 0 and np.all(variances > 0))
    linear = Linear(slopes, variances, float(scale))
    size = int(arrays[prefix + "size"])
    if start.sizes:
        _require(0 < size <= len(start.sizes.widths))
        _require(np.bincount(layer)[1:].max() <= start.sizes.widths[size - 1])
    return NetworkState(
        units, edges, priors, moves, start.width, block_width, linear, start.sizes, size
    )


def _unpack_directions(table: np.ndarray) -> Directions:
    _require(np.all(table[:, -3:] >= 0) and np.all(table[:, -3] > 0))
    return Directions(table[:, :-3], *table[:, -3:].T)


def _like(model: np.ndarray, values: np.ndarray) -> np.ndarray:
    _require(values.shape == model.shape and np.all(np.isfinite(values)))
    return values.astype(model.dtype)


def _require(condition: bool | np.bool_) -> None:
    if not condition:
        raise ValueError("the arrays do not describe a state of the sparse engine")
