"""Reading a table from a file or standard input."""

from __future__ import annotations

import os
import warnings
from collections.abc import Collection, Sequence

import pandas as pd
import pyarrow as pa

from besovnet.errors import InputError
from besovnet.tables import limits, sources
from besovnet.tables.cells import Style
from besovnet.tables.delimited import Text, long_cells
from besovnet.tables.files import PathLike
from besovnet.tables.layout import Header, Layout
from besovnet.tables.margins import without_totals, without_units
from besovnet.tables.table import Table
from besovnet.tables.wording import SHEET_ROW
from besovnet.tables.workbooks import read_sheet


def read_table(
    path: PathLike,
    expected: Sequence[str] = (),
    *,
    labels: Collection[str] = (),
    style: Style | None = None,
    delimiter: str | None = None,
    encoding: str | None = None,
    header_row: int | None = None,
    sheet: str | None = None,
) -> Table:
    """Read delimited text, Excel or Parquet; "-" is standard input.

    `expected` are names that the header should have, which help to find it, its sheet and its
    delimiter. `labels` are known categories, whose rows are never taken for totals.
    `header_row` counts from 1, and 0 means that there is no header.
    """
    path = os.fspath(path)
    shown = "standard input" if path == "-" else f"'{path}'"
    content, form = sources.load(path, shown)
    header, style = Header(header_row, expected), style or Style()
    if sheet is not None and form not in ("xlsx", "xls"):
        raise InputError(f"--sheet is for Excel workbooks, and {shown} is not one.")
    if form == "parquet":
        with sources.damage_to(shown):
            return Table(_read_parquet(content, shown), shown, style)
    if form == "text":
        encoding, notices = sources.find_encoding(content, encoding, shown)
        text = Text(content, encoding, shown)
        with long_cells():
            delimiter = text.find_delimiter(delimiter, header)
            cells = Layout(shown, notices, delimiter, text.quoted).frame(
                text.rows(delimiter), header
            )
    else:
        with warnings.catch_warnings(), sources.damage_to(shown):
            warnings.filterwarnings("ignore", module="openpyxl")
            rows, notices = read_sheet(content, form == "xls", sheet, header, shown)
            cells, delimiter = Layout(shown, notices).frame(rows, header), None
    cells = without_totals(without_units(cells, notices), labels, notices)
    return Table(cells, shown, style, delimiter, notices)


def _read_parquet(content: bytes, shown: str) -> pd.DataFrame:
    import pyarrow.parquet

    file = pyarrow.parquet.ParquetFile(pa.BufferReader(content))
    about = file.metadata
    limits.check_shape(about.num_rows, about.num_columns, shown)
    unpacked = sum(about.row_group(j).total_byte_size for j in range(about.num_row_groups))
    limits.check_bytes(unpacked, f"Unpacked, {shown}")
    # A repeated string is stored once, so the true size shows only while reading.
    batches, unpacked = [], 0
    for batch in file.iter_batches(batch_size=4096):
        batches.append(batch)
        limits.check_bytes(unpacked := unpacked + batch.nbytes, f"Unpacked, {shown}")
    stored = pa.Table.from_batches(batches, file.schema_arrow)
    # Whole numbers stay whole where some are missing, so that long identifiers survive.
    exact = {kind: pd.ArrowDtype(kind) for kind in stored.schema.types if pa.types.is_integer(kind)}
    frame = stored.to_pandas(types_mapper=exact.get, ignore_metadata=True)
    frame.index = pd.RangeIndex(1, len(frame) + 1, name=SHEET_ROW)
    titles = [" ".join(name.split()) for name in stored.column_names]
    return Layout(shown, []).named(frame, dict(enumerate(titles)))
