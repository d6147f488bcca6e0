"""Layered ReLU networks: one alone, or many packed into flat arrays for fast evaluation."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, pairwise
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from besovnet._compile import compiled, entry_point
from besovnet.model.kernels import Process, ProcessGroup, kernel_from

# Rows are evaluated this many at a time. No sum is reordered, so a row's value never depends on the
# rows beside it.
_TILE = 128
_ARRAYS = ("sizes", "biases", "fan_ins", "parents", "weights")


class Layer(NamedTuple):
    """One affine map: `weights` is (units, units below) and `biases` is (units,)."""

    weights: csr_array
    biases: np.ndarray


@dataclass(frozen=True, eq=False)
class Network:
    """Affine maps with a ReLU between each two. The last map has one unit, the output.

    Units that do not reach the output may be left out, so layers can differ in size. If there is a
    Gaussian process, it is added to the output.
    """

    layers: tuple[Layer, ...]
    process: Process | None = None

    def __call__(self, X: np.ndarray) -> np.ndarray:
        """The output at each row of X, (rows, inputs) -> (rows,)."""
        return NetworkStack.of([self])(X)[0]

    @property
    def inputs(self) -> int:
        return int(self.layers[0].weights.shape[1])

    @property
    def depth(self) -> int:
        """L, the number of affine maps: one more than the hidden layers."""
        return len(self.layers)

    @property
    def width(self) -> int:
        """W, the size of the largest hidden layer."""
        return max((len(layer.biases) for layer in self.layers[:-1]), default=0)

    @property
    def nonzeros(self) -> int:
        """S, the number of parameters that are not zero."""
        return int(np.count_nonzero(self._parameters()))

    @property
    def bound(self) -> float:
        """B, the size of the largest parameter."""
        return float(np.abs(self._parameters()).max())

    def _parameters(self) -> np.ndarray:
        return np.concatenate([part for w, b in self.layers for part in (w.data, b)])


@dataclass(frozen=True, eq=False)
class NetworkStack:
    """Networks of one depth on the same inputs, in five flat arrays.

    Units are listed network by network and layer by layer, and edges unit by unit.
    """

    sizes: np.ndarray  # (networks, depth + 1) int32: the inputs, each hidden layer, then 1
    biases: np.ndarray  # (units,) float64
    fan_ins: np.ndarray  # (units,) int32
    parents: np.ndarray  # (edges,) int32: the position in the layer below
    weights: np.ndarray  # (edges,) float64
    processes: tuple[Process | None, ...] = ()  # one for each network, or empty if none has one

    def __post_init__(self) -> None:
        """Refuse arrays that do not fit together: the compiled loop checks no index."""
        sizes, fan_ins, parents = self.sizes, self.fan_ins, self.parents
        consistent = (
            sizes.ndim == 2
            and sizes.shape[0] >= 1
            and sizes.shape[1] >= 2
            and all(part.dtype == np.int32 for part in (sizes, fan_ins, parents))
            and all(part.dtype == np.float64 for part in (self.biases, self.weights))
            and all((part >= 0).all() for part in (sizes, fan_ins, parents))
            and (sizes[:, 0] == sizes[0, 0]).all()
            and (sizes[:, -1] == 1).all()
            and self.biases.shape == fan_ins.shape == (sizes[:, 1:].sum(),)
            and self.weights.shape == parents.shape == (fan_ins.sum(),)
            and (parents < sizes[:, :-1].repeat(sizes[:, 1:].ravel()).repeat(fan_ins)).all()
            and len(self.processes) in (0, len(sizes))
        )
        if not consistent:
            raise ValueError("the arrays do not describe a stack of layered networks")

    @classmethod
    def unchecked(cls, *arrays: np.ndarray) -> Self:
        """A stack from arrays that are known to fit together, without the cost of checking them."""
        stack = object.__new__(cls)
        vars(stack).update(zip(_ARRAYS, arrays, strict=True))
        return stack

    @classmethod
    def of(cls, networks: Sequence[Network]) -> Self:
        layers = [layer for network in networks for layer in network.layers]
        sizes = [[net.inputs, *(len(layer.biases) for layer in net.layers)] for net in networks]
        return cls(
            np.array(sizes, np.int32),
            np.concatenate([layer.biases for layer in layers], dtype=np.float64),
            np.concatenate([np.diff(layer.weights.indptr) for layer in layers], dtype=np.int32),
            np.concatenate([layer.weights.indices for layer in layers], dtype=np.int32),
            np.concatenate([layer.weights.data for layer in layers], dtype=np.float64),
            tuple(network.process for network in networks),
        )

    @classmethod
    def zero(cls, inputs: int, depth: int, count: int) -> Self:
        """`count` networks of `depth` affine maps, with no hidden unit and the value 0."""
        sizes = np.array([[inputs, *[0] * (depth - 1), 1]] * count, np.int32)
        fan_ins = np.zeros(count, np.int32)
        return cls(sizes, np.zeros(count), fan_ins, np.zeros(0, np.int32), np.zeros(0))

    @classmethod
    def join(cls, stacks: Sequence[Self]) -> Self:
        arrays = map(np.concatenate, zip(*(each._flat for each in stacks), strict=True))
        processes = tuple(part for each in stacks for part in each._each_process)
        return cls(**dict(zip(_ARRAYS, arrays, strict=True)), processes=processes)

    def arrays(self) -> dict[str, np.ndarray]:
        """The five flat arrays, and those of each group of Gaussian processes, by name."""
        arrays = dict(zip(_ARRAYS, self._flat, strict=True))
        for number, group in enumerate(self.process_groups):
            own = group.kernel.arrays() | {"draws": group.draws, "coefficients": group.coefficients}
            arrays |= {f"wide{number}.{name}": array for name, array in own.items()}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> Self:
        groups: dict[str, dict[str, np.ndarray]] = {}
        for name in arrays.keys() - _ARRAYS:
            group, _, part = name.partition(".")
            groups.setdefault(group, {})[part] = arrays[name]
        processes: list[Process | None] = [None] * len(arrays["sizes"])
        for own in groups.values():
            draws, coefficients = own.pop("draws"), own.pop("coefficients")
            kernel = kernel_from(own, arrays["sizes"][0, 0])
            free = {draw for draw, part in enumerate(processes) if part is None}
            are_free = len(free.intersection(draws)) == len(draws)
            fits = coefficients.shape == (len(draws), kernel.size)
            if not (fits and are_free and np.isfinite(coefficients).all()):
                raise ValueError("the arrays do not describe a Gaussian process")
            for draw, each in zip(draws, coefficients, strict=True):
                processes[draw] = Process(kernel, each)
        return cls(**{name: arrays[name] for name in _ARRAYS}, processes=tuple(processes))

    def __len__(self) -> int:
        return len(self.sizes)

    def select(self, keep: np.ndarray) -> "NetworkStack":
        """The networks in the mask `keep`."""
        units = keep.repeat(self.sizes[:, 1:].sum(axis=1))
        edges = units.repeat(self.fan_ins)
        parts = (self.biases[units], self.fan_ins[units], self.parents[edges], self.weights[edges])
        return NetworkStack(self.sizes[keep], *parts, tuple(compress(self.processes, keep)))

    def one(self, index: int) -> Self:
        """A stack of that network alone, without its Gaussian process."""
        units, edges = (slice(*starts[index : index + 2]) for starts in self._starts)
        parts = (self.biases[units], self.fan_ins[units], self.parents[edges], self.weights[edges])
        return self.unchecked(self.sizes[index : index + 1], *parts)

    def __getitem__(self, index: int) -> Network:
        index = range(len(self))[index]
        unit, edge = (int(starts[index]) for starts in self._starts)
        layers = []
        for below, size in pairwise(self.sizes[index]):
            ends = np.concatenate([[0], np.cumsum(self.fan_ins[unit : unit + size])])
            edges = slice(edge, edge + ends[-1])
            matrix = csr_array((self.weights[edges], self.parents[edges], ends), (size, below))
            layers.append(Layer(matrix.copy(), self.biases[unit : unit + size].copy()))
            unit, edge = unit + size, edge + ends[-1]
        return Network(tuple(layers), self._each_process[index])

    def __call__(self, X: np.ndarray) -> np.ndarray:
        """Every network at every row of X, (rows, inputs) -> (networks, rows)."""
        X = np.require(X, np.float64, ["C", "W"])
        if X.ndim != 2 or X.shape[1] != self.sizes[0, 0]:
            raise ValueError(f"X must have shape (rows, {self.sizes[0, 0]}), not {X.shape}")
        out = np.empty((len(self), len(X)))
        inputs = np.zeros((X.shape[1], min(_TILE, len(X))))
        hidden = np.empty((2, self.sizes[:, 1:].max(), inputs.shape[1]))
        flat = tuple(np.require(array, None, ["C", "W"]) for array in self._flat)
        _evaluate(flat, X, inputs, hidden, out)
        for group in self.process_groups:
            out[group.draws] += group(X)
        return out

    @cached_property
    def process_groups(self) -> list[ProcessGroup]:
        """The draws that have a Gaussian process, grouped by its kernel."""
        by_kernel: dict[bytes, dict[int, Process]] = {}
        for draw, process in enumerate(self.processes):
            if process is not None:
                by_kernel.setdefault(process.kernel.key, {})[draw] = process
        groups = []
        for own in by_kernel.values():
            kernels, coefficients = zip(*own.values(), strict=True)
            draws = np.array(list(own))
            groups.append(ProcessGroup(kernels[0], draws, np.array(coefficients, np.float64)))
        return groups

    @property
    def _flat(self) -> tuple[np.ndarray, ...]:
        return self.sizes, self.biases, self.fan_ins, self.parents, self.weights

    @property
    def _each_process(self) -> tuple[Process | None, ...]:
        return self.processes or (None,) * len(self)

    @cached_property
    def _starts(self) -> tuple[np.ndarray, np.ndarray]:
        """Each network's first unit and first edge."""
        units = np.concatenate([[0], np.cumsum(self.sizes[:, 1:].sum(axis=1))])
        return units, np.concatenate([[0], np.cumsum(self.fan_ins)])[units]


@compiled
def _unit_on_tile(
    bias: float, parents: np.ndarray, weights: np.ndarray, below: np.ndarray, out: np.ndarray
) -> None:
    for row in range(len(out)):
        out[row] = bias
    for edge in range(len(parents)):
        weight, parent = weights[edge], below[parents[edge]]
        for row in range(len(out)):
            out[row] += weight * parent[row]


@entry_point
def _evaluate(
    flat: tuple, X: np.ndarray, inputs: np.ndarray, hidden: np.ndarray, out: np.ndarray
) -> None:
    """Fill `out`. A tile's `inputs`, and two `hidden` layers in turn, have a row for each unit."""
    sizes, biases, fan_ins, parents, weights = flat
    depth = sizes.shape[1] - 1
    for start in range(0, len(X), _TILE):
        rows = min(_TILE, len(X) - start)
        for row in range(rows):
            for column in range(X.shape[1]):
                inputs[column, row] = X[start + row, column]
        unit = edge = 0
        for network in range(len(sizes)):
            below = inputs
            for layer in range(1, depth + 1):
                above, floor = hidden[layer % 2], 0.0 if layer < depth else -np.inf
                for position in range(sizes[network, layer]):
                    edges, bias = slice(edge, edge + fan_ins[unit]), biases[unit]
                    if rows == 1:  # The same sum, without the cost of setting up loops over rows.
                        for k in range(np.uint64(edge), np.uint64(edges.stop)):
                            bias += weights[k] * below[np.uint32(parents[k]), 0]
                        above[position, 0] = floor if bias < floor else bias
                    else:
                        values = above[position]
                        _unit_on_tile(bias, parents[edges], weights[edges], below, values)
                        for row in range(len(values)):
                            values[row] = floor if values[row] < floor else values[row]
                    unit, edge = unit + 1, edges.stop
                below = above
            for row in range(rows):
                out[network, start + row] = below[0, row]
