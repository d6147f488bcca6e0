"""Reads a table from a file or standard input."""

import os
import warnings
from collections.abc import Collection, Sequence
from functools import partial

import pandas as pd
import pyarrow as pa

from besovnet.errors import InputError
from besovnet.tables import limits, sources
from besovnet.tables.conventions import Codebook, Style
from besovnet.tables.delimited import Text
from besovnet.tables.files import PathLike
from besovnet.tables.layout import Header, Layout
from besovnet.tables.margins import without_totals, without_units
from besovnet.tables.statistical import read_statistical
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
    data_row: int | None = None,
    sheet: str | None = None,
) -> Table:
    """Read delimited text, Excel, Parquet, Stata, SPSS or SAS; "-" is standard input.

    `expected` are names that the header should have, and they help to find the header, the sheet
    and the delimiter. `labels` are known category levels, whose rows are never taken for totals.
    """
    path = os.fspath(path)
    shown = "standard input" if path == "-" else f"'{path}'"
    content, form = sources.load(path, shown)
    header, style = Header(header_row, expected, data_row), style or Style()
    if sheet is not None and form not in ("xlsx", "xls"):
        raise InputError(f"--sheet is for Excel workbooks, and {shown} is not one.")
    if form == "text":
        encoding, notices = sources.find_encoding(content, encoding, shown)
        text = Text(content, encoding, shown)
        delimiter = text.find_delimiter(delimiter, header)
        cells = Layout(shown, notices, delimiter, text.quoted).frame(text.rows(delimiter), header)
    elif form in ("xlsx", "xls"):
        with warnings.catch_warnings(), sources.reporting_damage(shown):
            warnings.filterwarnings("ignore", module="openpyxl")
            rows, notices = read_sheet(content, form == "xls", sheet, header, shown)
            cells, delimiter = Layout(shown, notices).frame(rows, header), None
    else:
        read = _read_parquet if form == "parquet" else partial(read_statistical, form, encoding)
        with sources.reporting_damage(shown):
            cells, codebooks = read(content, shown)
        cells.index = pd.RangeIndex(1, len(cells) + 1, name=SHEET_ROW)
        return Table(cells.loc[data_row:], shown, style, codebooks=codebooks)
    cells = cells if data_row else without_units(cells, notices)
    return Table(without_totals(cells, labels, notices), shown, style, delimiter, notices)


def _read_parquet(content: bytes, shown: str) -> tuple[pd.DataFrame, dict[str, Codebook]]:
    import pyarrow.parquet

    file = pyarrow.parquet.ParquetFile(pa.BufferReader(content))
    metadata = file.metadata
    limits.check_shape(metadata.num_rows, metadata.num_columns, shown)
    unpacked = sum(metadata.row_group(j).total_byte_size for j in range(metadata.num_row_groups))
    limits.check_bytes(unpacked, f"Unpacked, {shown}")
    # Parquet stores a repeated string once, so the true size is known only while reading.
    batches, unpacked = [], 0
    for batch in file.iter_batches(batch_size=4096):
        batches.append(batch)
        limits.check_bytes(unpacked := unpacked + batch.nbytes, f"Unpacked, {shown}")
    stored = pa.Table.from_batches(batches, file.schema_arrow)
    # Integer columns with missing values stay integers, so that long identifiers keep their digits.
    exact = {kind: pd.ArrowDtype(kind) for kind in stored.schema.types if pa.types.is_integer(kind)}
    frame = stored.to_pandas(types_mapper=exact.get, ignore_metadata=True)
    titles = [" ".join(name.split()) for name in stored.column_names]
    return Layout(shown, []).named(frame, dict(enumerate(titles))), {}
