"""The likelihood with a block's output weights integrated out, kept as a Cholesky factor.

Adding a column costs one product with each of the others and a triangular solve. Removing one
costs Givens rotations. Both are backward stable, and every block starts from a fresh factor.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.random import Generator

from besovnet._compile import kernel
from besovnet.engines.sparse.state.arrays import Factor, Rows
from besovnet.engines.sparse.state.vectors import dot, multiply

# A pivot that cancels to less than this share of its diagonal entry is rounding error.
_SMALLEST_PIVOT = 1e-13


@kernel
def copy_tail(out: Factor, factor: Factor, first: int) -> None:
    """Copy the columns from `first` on, and the projection: what a move may overwrite."""
    size = out.size[0] = factor.size[0]
    for column in range(size):
        out.projection[column] = factor.projection[column]
    for column in range(first, size):
        out.members[column] = factor.members[column]
        for row in range(column + 1):
            out.upper[row, column] = factor.upper[row, column]


@kernel
def _solve_products(
    factor: Factor, units: np.ndarray, rows: Rows, start: int, stop: int, out: np.ndarray
) -> None:
    """out = R⁻ᵀ Φᵀ rows.weighted, where `rows.weighted` counts only from start to stop."""
    size = factor.size[0]
    for index in range(size):
        unit = units[factor.members[index]]
        shared = slice(max(start, unit.start), min(stop, unit.stop))
        out[index] = dot(rows.columns[unit.column][shared], rows.weighted[shared])
    for index in range(size):
        solved = out[index] = out[index] * (1 / factor.upper[index, index])
        rest, row = out[index + 1 : size], factor.upper[index, index + 1 : size]
        for column in range(len(rest)):
            rest[column] -= solved * row[column]


@kernel
def belongs(units: np.ndarray, slot: int) -> bool:
    """Whether a unit has a column in the factor: it is in the block, and not 0 on every row."""
    return units[slot].member and units[slot].stop > units[slot].start


@kernel
def append(factor: Factor, units: np.ndarray, rows: Rows, target: np.ndarray, slot: int) -> None:
    unit, size = units[slot], factor.size[0]
    support = slice(unit.start, unit.stop)
    values, weighted = rows.columns[unit.column][support], rows.weighted[support]
    multiply(weighted, values, rows.precision[support])
    solved = factor.upper[-1]  # scratch: there are always fewer members than slots
    _solve_products(factor, units, rows, unit.start, unit.stop, solved)
    diagonal = dot(weighted, values) + 1 / unit.variance
    pivot, projection = diagonal, dot(weighted, target[support])
    for index in range(size):
        factor.upper[index, size] = solved[index]
        pivot -= solved[index] ** 2
        projection -= solved[index] * factor.projection[index]
    root = math.sqrt(max(pivot, _SMALLEST_PIVOT * diagonal))
    factor.upper[size, size], factor.projection[size] = root, projection / root
    factor.members[size], factor.size[0] = slot, size + 1


@kernel
def move_to_end(factor: Factor, slot: int) -> None:
    """Reorder the factor so that this member is the last, and can be dropped at no cost."""
    upper, projection, last = factor.upper, factor.projection, factor.size[0] - 1
    place = 0
    while factor.members[place] != slot:
        place += 1
    for row in range(place + 1):
        values, moved = upper[row, place : last + 1], upper[row, place]
        for column in range(len(values) - 1):
            values[column] = values[column + 1]
        upper[row, last] = moved
    for row in range(place, last):  # the row below is still one column too far to the right
        factor.members[row] = factor.members[row + 1]
        above, below = upper[row, row:last], upper[row + 1, row : last + 1]
        scale = 1 / math.sqrt(above[0] ** 2 + below[1] ** 2)
        cosine, sine = above[0] * scale, below[1] * scale
        for column in range(len(above)):
            first, second = above[column], below[column + 1]
            above[column] = cosine * first + sine * second
            below[column] = cosine * second - sine * first
        upper[row, last], upper[row + 1, last] = cosine * upper[row, last], -sine * upper[row, last]
        first, second = projection[row], projection[row + 1]
        projection[row] = cosine * first + sine * second
        projection[row + 1] = cosine * second - sine * first
    factor.members[last] = slot


@kernel
def project(factor: Factor, units: np.ndarray, rows: Rows, target: np.ndarray) -> float:
    """Recompute the projection for a new target, and return the target's weighted square."""
    multiply(rows.weighted, target, rows.precision)
    _solve_products(factor, units, rows, 0, len(target), factor.projection)
    return dot(rows.weighted, target)


@kernel
def log_evidence(factor: Factor, units: np.ndarray) -> float:
    """The log marginal likelihood, less -½ targetᵀP target and a constant."""
    total, determinant = 0.0, 1.0
    for index in range(factor.size[0]):
        total += factor.projection[index] ** 2
        determinant *= factor.upper[index, index] ** 2 * units[factor.members[index]].variance
        if determinant > 1e100:
            total, determinant = total - np.log(determinant), 1.0
    return (total - np.log(determinant)) / 2


@kernel
def draw_outgoing(factor: Factor, units: np.ndarray, rng: Generator) -> None:
    """Draw the members' output weights from their Gaussian posterior."""
    for row in range(factor.size[0] - 1, -1, -1):
        value = factor.projection[row] + rng.standard_normal()
        for column in range(row + 1, factor.size[0]):
            value -= factor.upper[row, column] * units[factor.members[column]].outgoing
        units[factor.members[row]].outgoing = value / factor.upper[row, row]
