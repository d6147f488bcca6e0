"""The table X: the checks that come before encoding, and encoding a long table block by block."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from besovnet.encoding.columns import CategoryColumn, unify_spellings
from besovnet.encoding.encoder import Encoder
from besovnet.encoding.flags import Flags
from besovnet.encoding.frames import as_frame, is_frame
from besovnet.errors import BesovWarning, InputError

_BLOCK_CELLS = 2**21
# A new value earns a warning when it is outside the training range by this share of that range.
_MARGIN = 0.1


def checked_table(X: Any, least_rows: int) -> Any:
    """A frame as it came, and anything else as an array of shape (rows, columns)."""
    if not is_frame(X):
        if not (isinstance(X, np.ndarray) and X.ndim == 2 and not np.ma.isMaskedArray(X)):
            X = as_frame(X).to_numpy()
        X = np.asarray(X)
        if X.dtype.kind == "c":
            raise InputError("Complex data not supported: X must hold real numbers.")
    rows, columns = X.shape
    if not columns:
        raise InputError(
            f"X has 0 feature(s) (shape={X.shape}) while a minimum of 1 is required. "
            "Give it at least one column."
        )
    if rows < least_rows:
        raise InputError(f"A fit needs at least {least_rows} rows, but X has {rows} sample(s).")
    return X


def take(X: Any, rows: slice | np.ndarray) -> Any:
    """Some rows of a checked table."""
    return X.iloc[rows] if isinstance(X, pd.DataFrame) else X[rows]


def settled(encoder: Encoder, X: Any) -> Any:
    """The columns in use, typed so that any subset of the rows is read as `encoder` read them."""
    if not is_frame(X) and X.dtype.kind in "biuf":
        return X
    table, dtypes = encoder.table(X), as_frame(X).dtypes
    for part in encoder.parts:
        if isinstance(part, CategoryColumn):
            labels = table[part.name].to_numpy()
            if not isinstance(dtypes[part.name], pd.CategoricalDtype):
                labels, _ = unify_spellings(labels)
            order = part.levels if part.ordered else None
            table[part.name] = pd.Categorical(labels, order, ordered=part.ordered)
    return table


def on_grid(values: np.ndarray) -> np.ndarray:
    """Round standardised values to about ten decimals.

    A change of units disturbs their last digits, and a Markov chain would blow that up into
    different draws. Rounded, the same data in other units nearly always give the same draws.
    """
    return np.round(np.clip(values, -1e100, 1e100) * 2.0**32) / 2.0**32 + 0.0


def encoded_blocks(encoder: Encoder, X: Any, stacklevel: int) -> Iterator[tuple[slice, np.ndarray]]:
    """The rows of a checked table, encoded. At the end, one warning for each kind of doubt."""
    size = max(1024, _BLOCK_CELLS // max(encoder.inputs, X.shape[1]))
    flags = Flags(len(X), {}, {}, {})
    for start in range(0, max(len(X), 1), size):
        rows = slice(start, start + size)
        block = take(X, rows)
        yield rows, on_grid(encoder.transform(block, first_row=start))
        found = encoder.flags(block, margin=_MARGIN, first_row=start)
        for kind in ("unseen", "outside", "missing"):
            masks = getattr(flags, kind)
            for name, mask in getattr(found, kind).items():
                if name not in masks:
                    masks[name] = np.zeros(len(X), bool)
                masks[name][rows] = mask
    doubts = flags.sentences()
    if encoder.named and not is_frame(X) and len(encoder.names) > 1:
        doubts.append(
            "X has no column names, but the model was fitted with them. Its columns are taken "
            "to be in the training order. Pass a frame to have them matched by name."
        )
    for doubt in doubts:
        warnings.warn(doubt, BesovWarning, stacklevel=stacklevel + 1)
