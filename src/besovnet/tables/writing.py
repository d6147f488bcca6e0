"""Writes a table to a file, so that a spreadsheet will not run any of its text as a formula."""

import csv
import os
import re
from collections.abc import Iterator, Mapping
from types import SimpleNamespace
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from besovnet.errors import InputError
from besovnet.tables.files import PathLike, atomic_write
from besovnet.tables.numbers import matches, read_numbers
from besovnet.tables.values import as_text, label

_SHEET_ROWS, _SHEET_COLUMNS = 1_048_575, 16_384
_BLOCK = 200_000  # cells converted to text at a time
_WRITTEN = (".xlsx", ".parquet", ".pq", ".tsv", ".tab", ".csv")
_PLAIN = r"|\.(txt|text|dat|data|out|tmp|v?\d+|.{9,})"  # extensions that imply no format


def check_format(path: PathLike, rows: int = 0, columns: int = 0) -> None:
    """Refuse an extension whose format cannot be written, or cannot hold a table this large."""
    suffix = _suffix(path)
    if suffix not in _WRITTEN and not re.fullmatch(_PLAIN, suffix):
        raise InputError(f"Cannot write {suffix} files. Use .csv, .tsv, .xlsx or .parquet.")
    if suffix == ".xlsx" and (rows > _SHEET_ROWS or columns > _SHEET_COLUMNS):
        raise InputError("The table is too large for an Excel sheet. Use .csv or .parquet.")


def write_table(
    frame: pd.DataFrame, path: PathLike, numbers: Mapping[str, pd.Series] | None = None
) -> None:
    """Write atomically as TSV, Excel or Parquet if the name ends so, and otherwise as CSV.

    `numbers` holds the parsed values of text columns, which Excel and Parquet store in their place.
    """
    check_format(path, *frame.shape)
    suffix = _suffix(path)
    with atomic_write(path) as file:
        if suffix == ".xlsx":
            _write_sheet(_typed(frame, numbers or {}), file)
        elif suffix in (".parquet", ".pq"):
            _write_parquet(_typed(frame, numbers or {}), file)
        else:
            for block in csv_blocks(frame, "\t" if suffix in (".tsv", ".tab") else ","):
                file.write(block.encode())


def csv_blocks(frame: pd.DataFrame, delimiter: str = ",") -> Iterator[str]:
    """The table as CSV text, in pieces that each end a line."""
    yield _lines([_escaped(pd.Series(frame.columns, dtype=object))], delimiter)
    step = max(1, _BLOCK // frame.shape[1])
    for start in range(0, len(frame), step):
        columns = [_escaped(values) for _, values in frame.iloc[start : start + step].items()]
        yield _lines(zip(*columns, strict=True), delimiter)


def _suffix(path: PathLike) -> str:
    return os.path.splitext(path)[1].lower()


def _lines(rows: Any, delimiter: str) -> str:
    """Rows as CSV lines. Writing CRLF first makes `csv` quote any cell with a CR or an LF."""
    lines: list[str] = []
    csv.writer(SimpleNamespace(write=lines.append), delimiter=delimiter).writerows(rows)
    return "".join(line.removesuffix("\r\n") + "\n" for line in lines)


def _escaped(values: pd.Series) -> list[Any]:
    """The cells, with an apostrophe before any text that a spreadsheet would evaluate."""
    if values.dtype == "float64":
        return [None if value != value else value for value in values.tolist()]
    text = as_text(values)
    risky = matches(text, r"^[\s\p{Z}\x{feff}]*[-=+@\x{ff1d}\x{ff0b}\x{ff0d}\x{ff20}]|^[\t\r]")
    if risky.any():
        trimmed = pc.utf8_trim(text, " ")
        number = matches(trimmed, "^[-+]") & read_numbers(trimmed).numeric
        risky &= ~number & ~matches(trimmed, r"^[-+]+$")
        text = pc.if_else(risky, pc.utf8_replace_slice(text, 0, 0, "'"), text)
    return text.to_pylist()


def _typed(frame: pd.DataFrame, numbers: Mapping[str, pd.Series]) -> pd.DataFrame:
    """Make a text column numeric if it is in `numbers`, or if doing so changes no spelling."""
    frame = frame.copy(deep=False)
    for name, values in frame.items():
        if not isinstance(values.dtype, pd.StringDtype) or values.str.contains(r":|\d{16}$").any():
            continue
        if name in numbers:
            frame[name] = numbers[name]
            continue
        text = as_text(values.where(values != ""))
        read = read_numbers(text).point
        printed = [str(number) for number in read[~np.isnan(read)].tolist() if abs(number) < 1e15]
        if text.drop_null().to_pylist() in (printed, [x.removesuffix(".0") for x in printed]):
            frame[name] = read
    return frame


def _write_parquet(frame: pd.DataFrame, file: BinaryIO) -> None:
    import pyarrow.parquet

    columns = {}
    for name, values in frame.items():
        try:
            columns[name] = pa.array(values, from_pandas=True)
        except (pa.ArrowException, OverflowError):  # A sheet's column may mix types.
            columns[name] = as_text(values)
    pyarrow.parquet.write_table(pa.table(columns), file)


def _write_sheet(frame: pd.DataFrame, file: BinaryIO) -> None:
    import openpyxl
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, KNOWN_TYPES, WriteOnlyCell

    def cell(value: Any) -> Any:
        if pd.api.types.is_scalar(value) and pd.isna(value):
            return None
        long = isinstance(value, int) and abs(value) >= 10**15
        zoned = getattr(value, "tzinfo", None) is not None
        if isinstance(value, KNOWN_TYPES) and not (isinstance(value, str | bytes) or long or zoned):
            return value
        text = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("\ufffd", label(value) or ""))
        text.data_type = "s"
        return text

    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("Sheet1")
    sheet.append([cell(name) for name in frame.columns])
    for row in frame.itertuples(index=False, name=None):
        sheet.append([cell(value) for value in row])
    book.save(file)
