"""One view of arrays, pandas frames and Polars frames: named columns."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from besovnet.errors import InputError
from besovnet.tables.wording import listing


def is_frame(X: Any) -> bool:
    """Whether `X` carries its own column names."""
    return isinstance(X, pd.DataFrame) or (hasattr(X, "columns") and hasattr(X, "to_pandas"))


def as_frame(X: Any) -> pd.DataFrame:
    """`X` as a pandas frame with distinct names that are text. An array's are x0, x1, ..."""
    if not is_frame(X):
        array = _as_array(X)
        return pd.DataFrame(array, columns=[f"x{j}" for j in range(array.shape[1])], copy=False)
    frame = X if isinstance(X, pd.DataFrame) else X.to_pandas()
    names = [str(name) for name in frame.columns]
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise InputError(f"X has several columns named {listing(repeated)}. Rename them.")
    if names != list(frame.columns):
        frame = frame.copy(deep=False)
        frame.columns = pd.Index(names)
    return frame


def _as_array(X: Any) -> np.ndarray:
    if hasattr(X, "toarray"):
        raise InputError("X is a sparse matrix. Convert it with X.toarray().")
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
    return array.astype(np.float64, copy=False) if array.dtype.kind in "biuf" else array
