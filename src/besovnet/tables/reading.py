"""Reading a table from a file or standard input."""

from __future__ import annotations

import os
import warnings
from collections.abc import Sequence

import pandas as pd
import pyarrow as pa

from besovnet.errors import InputError
from besovnet.tables import sources
from besovnet.tables.cells import Style
from besovnet.tables.delimited import Text, long_cells
from besovnet.tables.files import PathLike
from besovnet.tables.layout import Header, build_frame, name_columns
from besovnet.tables.table import Table
from besovnet.tables.wording import LINE, SHEET_ROW, quote
from besovnet.tables.workbooks import read_sheet


def read_table(
    path: PathLike,
    expected: Sequence[str] = (),
    *,
    style: Style | None = None,
    delimiter: str | None = None,
    encoding: str | None = None,
    header_row: int | None = None,
    sheet: str | None = None,
) -> Table:
    """Read delimited text, Excel or Parquet; "-" is standard input.

    `expected` are names that the header should have, which help to find it, its sheet and its
    delimiter. `header_row` counts from 1, and 0 means that there is no header.
    """
    path = os.fspath(path)
    shown = "standard input" if path == "-" else f"'{path}'"
    content, form = sources.load(path, shown)
    header = Header(header_row, expected)
    if sheet is not None and form not in ("xlsx", "xls"):
        raise InputError(f"--sheet is for Excel workbooks, and {shown} is not one.")

    notices: list[str] = []
    more: list[str] = []
    if form == "parquet":
        cells, delimiter = _read_parquet(content, shown), None
    elif form == "text":
        encoding, notices = sources.find_encoding(content, encoding, shown)
        text = Text(content, encoding, shown)
        with long_cells():
            delimiter = text.find_delimiter(delimiter, header)
            cells, more = build_frame(text.rows(delimiter), header, shown, LINE)
    else:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")
            rows, notices = read_sheet(content, form == "xls", sheet, header, shown)
            (cells, more), delimiter = build_frame(rows, header, shown, SHEET_ROW), None
    return Table(cells, shown, style or Style(), delimiter, notices + more)


def _read_parquet(content: bytes, shown: str) -> pd.DataFrame:
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(pa.BufferReader(content))
        about = file.metadata
        sources.check_shape(about.num_rows, about.num_columns, shown)
        unpacked = sum(about.row_group(j).total_byte_size for j in range(about.num_row_groups))
        sources.check_bytes(unpacked, f"Unpacked, {shown}")
        # A repeated string is stored once, so the true size shows only while reading.
        batches, unpacked = [], 0
        for batch in file.iter_batches(batch_size=4096):
            batches.append(batch)
            unpacked += batch.nbytes
            sources.check_bytes(unpacked, f"Unpacked, {shown}")
        stored = pa.Table.from_batches(batches, file.schema_arrow)
        frame = stored.to_pandas(types_mapper=_exact_dtype, ignore_metadata=True)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise InputError(
            f"Cannot read the Parquet file {shown}: it is damaged or cut short "
            f"({quote(error)}). Save or copy it again."
        ) from None
    frame.index = pd.RangeIndex(1, len(frame) + 1, name=SHEET_ROW)
    return name_columns(frame, [" ".join(name.split()) for name in stored.column_names], shown)


def _exact_dtype(stored: pa.DataType) -> pd.ArrowDtype | None:
    """Whole numbers stay whole where some are missing, so that long identifiers survive."""
    return pd.ArrowDtype(stored) if pa.types.is_integer(stored) else None
