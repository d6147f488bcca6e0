"""Checks X, and gives arrays, sparse matrices, and pandas and Polars frames a common form."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from besovnet.errors import InputError
from besovnet.posterior.unknown import UNKNOWN
from besovnet.tables.limits import check_shape
from besovnet.tables.wording import listing

# A new value gets a warning if it is outside the training range by this share of that range.
MARGIN = 0.1


def checked_table(X: Any, least_rows: int) -> Any:
    """Check the shape of X. A frame is returned unchanged, and anything else as a 2-d array."""
    X = X if is_frame(X) else _as_array(X)
    rows, columns = X.shape
    if not columns:  # scikit-learn's checks look for some of the words in both messages.
        fault = f"X has 0 feature(s) (shape={X.shape}) while a minimum of 1 is required"
        raise InputError(f"{fault}. Give it at least one column.")
    if rows < least_rows:
        raise InputError(f"A fit needs at least {least_rows} rows, but X has {rows} sample(s).")
    return X


def take(X: Any, rows: slice | np.ndarray) -> Any:
    """Select rows by position from a checked table."""
    return X.iloc[rows] if isinstance(X, pd.DataFrame) else X[rows]


def rounded(values: np.ndarray) -> np.ndarray:
    """Round standardised values to about ten decimals.

    Rescaling a column changes the last digits of its standardised values, and MCMC would amplify
    that into different draws. After rounding, rescaled data nearly always give the same draws.
    """
    found = np.round(np.clip(values, -1e100, 1e100) * 2.0**32) / 2.0**32 + 0.0
    return np.where(values == UNKNOWN, UNKNOWN, found)


def is_frame(X: Any) -> bool:
    """Whether `X` carries its own column names."""
    return isinstance(X, pd.DataFrame) or (hasattr(X, "columns") and hasattr(X, "to_pandas"))


def with_names(X: Any) -> tuple[Any, list[str]]:
    """`X` as a pandas frame or an array, and its columns' names. An array's are x0, x1, ..."""
    if not is_frame(X):
        array = _as_array(X)
        return array, [f"x{j}" for j in range(array.shape[1])]
    frame = X if isinstance(X, pd.DataFrame) else X.to_pandas()
    names = list(map(str, frame.columns.tolist()))
    if len(set(names)) < len(names):
        repeated = [name for name, times in Counter(names).items() if times > 1]
        raise InputError(f"X has several columns named {listing(repeated)}. Rename them.")
    return frame, names


def _as_array(X: Any) -> np.ndarray:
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
        remedy = "Reshape your data: X.reshape(-1, 1) makes a column, and X.reshape(1, -1) a row."
        raise InputError(f"X must have the shape (rows, columns), not {array.shape}. {remedy}")
    if array.dtype.kind == "c":
        raise InputError("Complex data not supported: X must hold real numbers.")
    return array
