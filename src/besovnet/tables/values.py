"""Converts a column of any dtype to one of three forms: numbers, times or normalised text."""

import datetime
import unicodedata
from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api import types

from besovnet.errors import InputError
from besovnet.tables.numbers import matches
from besovnet.tables.wording import quote

# A frame read from a file is indexed by row number, and its index has one of these names.
LINE, SHEET_ROW = "file line", "file row"


def label(cell: object) -> str | None:
    """A cell as text, or None if it is missing. 1 and 1.0 give the same text."""
    if isinstance(cell, str):
        return cell.encode("utf-8", "replace").decode()
    if isinstance(cell, bytes):
        return cell.decode("utf-8", "replace")
    if types.is_scalar(cell) and pd.isna(cell):
        return None
    if isinstance(cell, float | np.floating):
        return str(cell).removesuffix(".0")
    if isinstance(cell, datetime.datetime):
        return str(cell).removesuffix(" 00:00:00")
    return str(cell)


def native(values: pd.Series) -> pd.Series:
    """`values` with a numeric or date dtype where its cells allow that. Durations become hours."""
    if isinstance(values.dtype, pd.ArrowDtype) and values.dtype.kind not in "iu":
        values = pa.array(values).to_pandas().set_axis(values.index).rename(values.name)
    if types.is_complex_dtype(values.dtype):
        raise InputError(f"Column {quote(values.name)} is complex. Split it into two real ones.")
    if isinstance(values.dtype, pd.PeriodDtype):
        starts = values.dt.asfreq("us", how="start").array.asi8.view("M8[us]")
        return pd.Series(starts, values.index, name=values.name)
    if values.dtype == object:
        inferred = types.infer_dtype(values, skipna=True)
        if inferred == "integer" and (values.dropna().abs() < 2**63).all():
            return pd.to_numeric(values, dtype_backend="numpy_nullable")
        if inferred in ("floating", "mixed-integer-float", "decimal"):
            return values.where(values.notna(), np.nan).astype(np.float64)
        is_mixed = inferred.startswith("mixed") or inferred == "unknown-array"
        if is_mixed and (nested := list(filter(types.is_list_like, values))):
            fault = f"has {quote(nested[0])}, which is not a single value"
            raise InputError(f"Column {quote(values.name)} {fault}. Split it, or leave it out.")
    return values.dt.total_seconds() / 3600 if types.is_timedelta64_dtype(values.dtype) else values


def as_text(values: pd.Series) -> pa.Array:
    """The `label` of each cell."""
    if isinstance(values.dtype, pd.StringDtype):
        text = pa.array(values).cast(pa.large_string())
        text = text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text
        # Older releases of Arrow give wrong results for a slice in `if_else`, so copy it.
        return pa.concat_arrays([text]) if text.offset else text
    mixed = values.dtype == object and types.infer_dtype(values, skipna=True) != "string"
    # Converted to float64, a float32 0.1 would print as 0.10000000149011612.
    if mixed or values.dtype == np.float32:
        return pa.array([label(cell) for cell in values.to_numpy()], pa.large_string())
    codes, distinct = pd.factorize(values)
    labels = pa.array([label(cell) for cell in distinct], pa.large_string())
    return labels.take(pa.array(codes, mask=codes < 0))


def as_objects(text: pa.Array) -> np.ndarray:
    """The cells as Python strings, with None for missing ones. Equal cells share one object."""
    coded = text.dictionary_encode()
    labels = np.array([*coded.dictionary.to_pylist(), None], dtype=object)
    return labels[coded.indices.fill_null(len(labels) - 1).to_numpy()]


def tidy(text: pa.Array) -> pa.Array:
    """`text` without extra spaces or invisible characters, and with accents composed (NFC)."""
    if not matches(text, r"[^!-~]|^'").any():
        return text
    text = pc.replace_substring_regex(text, r"^'(\s*[-=+@])", r"\1")  # an escaped formula
    text = pc.replace_substring_regex(text, r"[\x00\x1a\x{feff}\x{200b}\x{200e}\x{200f}]", "")
    text = pc.utf8_trim_whitespace(pc.replace_substring_regex(text, r"[\s\p{Z}]+", " "))
    coded = text.dictionary_encode()  # Older releases of Arrow cannot compose accents.
    composed = [unicodedata.normalize("NFC", cell) for cell in coded.dictionary.to_pylist()]
    return pa.array(composed, text.type).take(coded.indices)


def among(text: pa.Array, words: Iterable[str]) -> np.ndarray:
    """A mask of the cells that, in lower case, equal one of `words`."""
    return np.array(pc.is_in(pc.utf8_lower(text), pa.array(words, text.type)))


def from_file(cells: pd.Series | pd.DataFrame) -> bool:
    """Whether the rows are labelled with their numbers in a file."""
    return cells.index.name in (LINE, SHEET_ROW)


def place(cells: pd.Series | pd.DataFrame, position: int, first_row: int = 0) -> str:
    """Where a cell is, for a message: its line or row in a file, or else its position."""
    if from_file(cells):
        return f"{cells.index.name.removeprefix('file ')} {cells.index[position]}"
    return f"row {first_row + position} (counting from 0)"
