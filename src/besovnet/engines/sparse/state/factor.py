"""The likelihood with a block's output weights integrated out, kept as a Cholesky factor.

Adding a column costs one product with each of the others and a triangular solve. Removing one
costs Givens rotations. Both are backward stable, and every block starts from a fresh factor.
"""

import math

import numpy as np
from numpy.random import Generator

from besovnet._compile import compiled, compiled_for
from besovnet.engines.sparse.state.activations import in_pieces, product, product_with_target
from besovnet.engines.sparse.state.arrays import Factor, RareKinkRows, Rows
from besovnet.engines.sparse.state.vectors import add_multiple, dot, multiply

# A pivot that cancels to less than this share of its diagonal entry is rounding error.
_SMALLEST_PIVOT = 1e-13
_CHUNK = 1024  # This many rows of all of a block's columns fit in the CPU's cache.


@compiled
def copy_tail(out: Factor, factor: Factor, first: int) -> None:
    """Copy what a move may overwrite: the columns from `first` on, and the projection."""
    size = out.size[0] = factor.size[0]
    for column in range(size):
        out.projection[column] = factor.projection[column]
    for column in range(first, size):
        out.members[column] = factor.members[column]
        for row in range(column + 1):
            out.upper[row, column] = factor.upper[row, column]


@compiled
def _add_products(
    factor: Factor, units: np.ndarray, rows: Rows, start: int, stop: int, out: np.ndarray
) -> None:
    """Add to `out` the first members' inner products with `rows.weighted` over a range of rows.

    Calls take turns to go forwards and backwards, so that each begins on the columns that the
    last one left in the CPU's cache.
    """
    backwards = factor.backwards[0] = not factor.backwards[0]
    for turn in range(len(out)):
        index = len(out) - 1 - turn if backwards else turn
        unit = units[factor.members[index]]
        shared = slice(max(start, unit.start), min(stop, unit.stop))
        out[index] += dot(rows.columns[unit.column][shared], rows.weighted[shared])


@compiled
def _solve(upper: np.ndarray, values: np.ndarray) -> None:
    """Multiply `values` by R⁻ᵀ in place."""
    for index in range(len(values)):
        values[index] /= upper[index, index]
        add_multiple(values[index + 1 :], -values[index], upper[index, index + 1 :])


@compiled
def belongs(units: np.ndarray, slot: int) -> bool:
    """Whether a unit has a column in the factor: it is in the block, and not 0 on every row."""
    return units[slot].member and units[slot].stop > units[slot].start


@compiled_for(RareKinkRows)
def _products_of_pieces(factor: Factor, units: np.ndarray, rows: Rows, size: int) -> None:
    """The same as `_products_of_columns`, for units that are held in pieces."""
    first = factor.size[0]
    for place in range(first, size):
        unit, products = units[factor.members[place]], factor.products[place - first]
        for index in range(place + 1):
            products[index] = product(rows, unit, units[factor.members[index]])
        products[place + 1] = product_with_target(rows, unit)


@compiled
def _products_of_columns(
    factor: Factor, units: np.ndarray, rows: Rows, target: np.ndarray, size: int
) -> None:
    """Write each new member's inner products with those before it, itself and the target."""
    first = factor.size[0]
    for place in range(first, size):
        factor.products[place - first, : place + 2] = 0.0
    chunk = _CHUNK if size - first > 1 else len(target)
    for row in range(0, len(target), chunk):
        for place in range(first, size):
            unit, products = units[factor.members[place]], factor.products[place - first]
            start, stop = max(row, unit.start), min(row + chunk, unit.stop)
            if start < stop:
                values, weighted = rows.columns[unit.column][start:stop], rows.weighted[start:stop]
                multiply(weighted, values, rows.precision[start:stop])
                products[place + 1] += dot(weighted, target[start:stop])
                _add_products(factor, units, rows, start, stop, products[: place + 1])


@compiled
def factorise(factor: Factor, units: np.ndarray, rows: Rows, target: np.ndarray, size: int) -> None:
    """Extend the factor to the first `size` of `factor.members`."""
    first = factor.size[0]
    if in_pieces(rows):
        _products_of_pieces(factor, units, rows, size)
    else:
        _products_of_columns(factor, units, rows, target, size)
    for place in range(first, size):
        products = factor.products[place - first]
        _solve(factor.upper, products[:place])
        diagonal = products[place] + 1 / units[factor.members[place]].variance
        pivot, projection = diagonal, products[place + 1]
        for index in range(place):
            factor.upper[index, place] = products[index]
            pivot -= products[index] ** 2
            projection -= products[index] * factor.projection[index]
        root = math.sqrt(max(pivot, _SMALLEST_PIVOT * diagonal))
        factor.upper[place, place], factor.projection[place] = root, projection / root
    factor.size[0] = size


@compiled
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
    for row in range(place, last):  # Each Givens rotation also shifts the row below to the left.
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


@compiled
def project(factor: Factor, units: np.ndarray, rows: Rows, target: np.ndarray) -> float:
    """Recompute the projection for a new target, and return its weighted sum of squares."""
    multiply(rows.weighted, target, rows.precision)
    projection = factor.projection[: factor.size[0]]
    projection[:] = 0.0
    _add_products(factor, units, rows, 0, len(target), projection)
    _solve(factor.upper, projection)
    return dot(rows.weighted, target)


@compiled
def log_evidence(factor: Factor, units: np.ndarray) -> float:
    """The log marginal likelihood, without the term -½ targetᵀP target and a constant."""
    total, determinant = 0.0, 1.0
    for index in range(factor.size[0]):
        total += factor.projection[index] ** 2
        determinant *= factor.upper[index, index] ** 2 * units[factor.members[index]].variance
        if determinant > 1e100:
            total, determinant = total - np.log(determinant), 1.0
    return (total - np.log(determinant)) / 2


@compiled
def draw_outgoing(factor: Factor, units: np.ndarray, rng: Generator) -> None:
    """Draw the members' output weights from their Gaussian posterior."""
    for row in range(factor.size[0] - 1, -1, -1):
        value = factor.projection[row] + rng.standard_normal()
        for column in range(row + 1, factor.size[0]):
            value -= factor.upper[row, column] * units[factor.members[column]].outgoing
        units[factor.members[row]].outgoing = value / factor.upper[row, row]
