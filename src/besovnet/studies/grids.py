"""Reads samples on a regular grid, from an array's file or from the rows of a table."""

import math
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from besovnet.errors import InputError
from besovnet.tables.table import Table
from besovnet.tables.wording import listing, quote

_TOLERANCE = 0.1  # in steps, to allow for rounded coordinates and months of unequal length
_REMEDY = "For scattered data, fit a model and give its file instead."


def read_array(path: str) -> np.ndarray:
    try:
        return np.asarray(np.load(path, mmap_mode="r"))
    except (ValueError, EOFError):
        raise InputError(f"{path} is not a whole .npy file of numbers. Save it again.") from None


def grid_samples(
    table: Table, target: str | None, inputs: Sequence[str]
) -> tuple[np.ndarray, list[str]]:
    """The target as an array with one axis for each input, and those inputs' names.

    The rows may come in any order. Without `inputs`, the coordinates are the columns x, x1, x2, …,
    or else the only other column. A table of one column is taken in the order of its rows.
    """
    names = table.names
    if target is None and len(names) > 1 and "y" not in names:
        raise InputError(f"Name the column of values with --target: one of {listing(names)}.")
    target = table.find(target or ("y" if len(names) > 1 else names[0]), "--target")
    others = [name for name in names if name != target]
    axes = table.find_all(inputs, "--inputs") or [n for n in others if re.fullmatch(r"x\d*", n)]
    if not axes and len(others) > 1:
        raise InputError(f"Name the grid's coordinates with --inputs, from {listing(others)}.")
    axes = axes or others
    if target in axes:
        raise InputError(f"{quote(target)} cannot be both the values and a coordinate.")
    frame = table.frame([*axes, target], numeric=[target])
    if frame.empty:
        raise InputError("The table has no rows.")
    for name in frame.columns[frame.isna().any()]:
        raise InputError(f"Column {quote(name)} has missing values, and a grid has none. {_REMEDY}")
    values = frame[target].to_numpy(np.float64)
    if not axes:
        return values, []

    indices = [_grid_indices(frame[name]) for name in axes]
    shape = tuple(int(index.max()) + 1 for index in indices)
    if math.prod(shape) != len(frame) or frame.duplicated(axes).any():
        points = f"{' × '.join(map(str, shape))} grid points"
        raise InputError(f"Each of the {points} needs exactly one row. {_REMEDY}")
    grid = np.empty(shape)
    grid[tuple(indices)] = values
    return grid, axes


def _grid_indices(column: pd.Series) -> np.ndarray:
    """Each row's position along an evenly spaced axis."""
    if column.dtype.kind == "M":
        column = (column - column.min()).dt.total_seconds()
    if column.dtype.kind not in "iuf":
        raise InputError(f"Column {quote(str(column.name))} is text, so it is no coordinate.")
    ticks, indices = np.unique(column.to_numpy(np.float64), return_inverse=True)
    even = np.linspace(ticks[0], ticks[-1], len(ticks))
    if not np.abs(ticks - even).max() * (len(ticks) - 1) <= _TOLERANCE * np.ptp(ticks):
        raise InputError(f"Column {quote(str(column.name))} is not evenly spaced. {_REMEDY}")
    return indices
