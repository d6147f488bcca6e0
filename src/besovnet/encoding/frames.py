"""Gives arrays, sparse matrices, and pandas and Polars frames a common form: named columns."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from besovnet.errors import InputError
from besovnet.tables.limits import check_shape
from besovnet.tables.wording import listing


def is_frame(X: Any) -> bool:
    """Whether `X` carries its own column names."""
    return isinstance(X, pd.DataFrame) or (hasattr(X, "columns") and hasattr(X, "to_pandas"))


def with_names(X: Any) -> tuple[Any, list[str]]:
    """`X` as a pandas frame or an array, and its columns' names. An array's are x0, x1, ..."""
    if not is_frame(X):
        array = as_array(X)
        return array, [f"x{j}" for j in range(array.shape[1])]
    frame = X if isinstance(X, pd.DataFrame) else X.to_pandas()
    names = list(map(str, frame.columns.tolist()))
    if len(set(names)) < len(names):
        repeated = [name for name, times in Counter(names).items() if times > 1]
        raise InputError(f"X has several columns named {listing(repeated)}. Rename them.")
    return frame, names


def as_array(X: Any) -> np.ndarray:
    if hasattr(X, "toarray"):
        check_shape(X.shape[0], X.shape[-1], "X")
        X = X.toarray()
    if hasattr(X, "collect"):
        raise InputError("X is a lazy frame. Convert it with X.collect().")
    if isinstance(X, np.ma.MaskedArray) and X.dtype.kind in "biuf":
        X = np.ma.filled(X.astype(np.float64), np.nan)
    try:
        array = np.asarray(X)
    except ValueError:
        raise InputError("The rows of X differ in length. Give each the same columns.") from None
    if array.ndim != 2:
        raise InputError(
            f"X must have the shape (rows, columns), not {array.shape}. "
            "Reshape your data: X.reshape(-1, 1) makes one column, and X.reshape(1, -1) one row."
        )
    if array.dtype.kind == "c":
        raise InputError("Complex data not supported: X must hold real numbers.")
    return array
