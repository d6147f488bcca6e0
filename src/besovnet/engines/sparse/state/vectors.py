"""The loops over rows. Nearly all of the time goes here, so each is plain enough to vectorise."""

from __future__ import annotations

import numpy as np

from besovnet._compile import vector_kernel


@vector_kernel
def dot(left: np.ndarray, right: np.ndarray) -> float:
    total = 0.0
    for row in range(len(left)):
        total += left[row] * right[row]
    return total


@vector_kernel
def fill(out: np.ndarray, value: float) -> None:
    for row in range(len(out)):
        out[row] = value


@vector_kernel
def copy(out: np.ndarray, values: np.ndarray) -> None:
    for row in range(len(out)):
        out[row] = values[row]


@vector_kernel
def add_multiple(out: np.ndarray, factor: float, values: np.ndarray) -> None:
    for row in range(len(out)):
        out[row] += factor * values[row]


@vector_kernel
def multiply(out: np.ndarray, left: np.ndarray, right: np.ndarray) -> None:
    for row in range(len(out)):
        out[row] = left[row] * right[row]


@vector_kernel
def rectify(
    out: np.ndarray, bias: float, a: float, first: np.ndarray, b: float, second: np.ndarray
) -> tuple[int, int]:
    """out = relu(bias + a first + b second). Return the first positive row, and the last plus 1."""
    count = np.int32(len(out))
    start, stop = count, np.int32(0)
    for row in range(len(out)):
        value = bias + a * first[row] + b * second[row]
        positive = value > 0
        out[row] = value if positive else 0.0
        start = min(start, np.int32(row) if positive else count)
        stop = max(stop, np.int32(row + 1) if positive else np.int32(0))
    return int(start), int(stop)
