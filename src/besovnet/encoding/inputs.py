"""Checks the table X before it is encoded, and encodes a long table in blocks."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from besovnet.encoding.encoder import Encoder
from besovnet.encoding.flags import Flags
from besovnet.encoding.frames import as_array, is_frame
from besovnet.errors import InputError, warn
from besovnet.posterior.unknown import UNKNOWN
from besovnet.tables.table import Table

_BLOCK_CELLS = 2**21
# A new value gets a warning if it is outside the training range by this share of that range.
MARGIN = 0.1


def checked_table(X: Any, least_rows: int) -> Any:
    """Check the shape of X. A frame is returned unchanged, and anything else as a 2-d array."""
    X = X if is_frame(X) else as_array(X)
    rows, columns = X.shape
    if not columns:  # scikit-learn's checks look for some of the words in both messages.
        raise InputError(
            f"X has 0 feature(s) (shape={X.shape}) while a minimum of 1 is required. "
            "Give it at least one column."
        )
    if rows < least_rows:
        raise InputError(f"A fit needs at least {least_rows} rows, but X has {rows} sample(s).")
    return X


def take(X: Any, rows: slice | np.ndarray) -> Any:
    """Select rows by position from a checked table."""
    return X.iloc[rows] if isinstance(X, pd.DataFrame) else X[rows]


def known_labels(encoder: Encoder) -> set[str]:
    return {label for column in encoder._trained.values() for label in column.labels if label}


def from_table(encoder: Encoder, table: Table) -> pd.DataFrame:
    """Every row of a file's columns that a fitted model uses, read as they were in training."""
    names = encoder.match(table.names)
    trained = {own: encoder._trained[name] for name, own in names.items()}
    return table.as_trained(trained, encoder.style).set_axis(list(names), axis=1)


def rounded(values: np.ndarray) -> np.ndarray:
    """Round standardised values to about ten decimals.

    Rescaling a column changes the last digits of its standardised values, and MCMC would amplify
    that into different draws. After rounding, rescaled data nearly always give the same draws.
    """
    found = np.round(np.clip(values, -1e100, 1e100) * 2.0**32) / 2.0**32 + 0.0
    return np.where(values == UNKNOWN, UNKNOWN, found)


def encoded_blocks(encoder: Encoder, X: Any) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield the encoded rows of a checked table in blocks, then warn once per kind of flag."""
    size = max(1024, _BLOCK_CELLS // max(encoder.inputs, X.shape[1]))
    flags = Flags(len(X), {})
    for start in range(0, max(len(X), 1), size):
        rows = slice(start, start + size)
        values = encoder._parse(take(X, rows) if len(X) > size else X, first_row=start)
        yield rows, rounded(encoder._inputs(values))
        for key, mask in encoder._flags(values, MARGIN).masks.items():
            flags.masks.setdefault(key, np.zeros(len(X), bool))[rows] = mask
    for sentence in flags.sentences():
        warn(sentence)
    if encoder.named and not is_frame(X) and len(encoder.names) > 1:
        warn(
            "X has no column names, but the model was fitted with them. Its columns are taken "
            "to be in the training order. Pass a frame to have them matched by name."
        )
