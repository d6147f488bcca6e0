"""Writes a table to a file, so that a spreadsheet will not run any of its text as a formula."""

import codecs
import csv
import os
import re
from collections.abc import Iterator, Mapping
from functools import partial
from types import SimpleNamespace
from typing import Any, BinaryIO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from besovnet.errors import InputError
from besovnet.tables import dates
from besovnet.tables.cells import Cells
from besovnet.tables.conventions import Form
from besovnet.tables.files import PathLike, atomic_write
from besovnet.tables.numbers import matches, read_numbers
from besovnet.tables.table import Table
from besovnet.tables.values import as_text, label, native, tidy
from besovnet.tables.wording import UNNAMED, find_name

_SHEET_ROWS, _SHEET_COLUMNS = 1_048_575, 16_384
_BLOCK = 200_000  # cells converted to text at a time
_TYPED, _TABS = (".xlsx", ".parquet", ".pq"), (".tsv", ".tab")
_PLAIN = r"|\.(csv|txt|text|dat|data|out|tmp|v?\d+|.{9,})"  # extensions that imply no other format
_CSV = Form()


def check_format(path: PathLike, rows: int = 0, columns: int = 0) -> str:
    """The file's extension, unless that format cannot be written or hold a table this large."""
    suffix = os.path.splitext(path)[1].lower()
    if suffix not in _TYPED + _TABS and not re.fullmatch(_PLAIN, suffix):
        raise InputError(f"Cannot write {suffix} files. Use .csv, .tsv, .xlsx or .parquet.")
    if suffix == ".xlsx" and (rows > _SHEET_ROWS or columns > _SHEET_COLUMNS):
        raise InputError("The table is too large for an Excel sheet. Use .csv or .parquet.")
    return suffix


def write_table(
    frame: pd.DataFrame, path: PathLike, numbers: Mapping[str, Any] | None = None, form: Form = _CSV
) -> None:
    """Write atomically as TSV, Excel or Parquet if the name ends so, and otherwise as CSV.

    `numbers` holds the parsed values of text columns, which Excel and Parquet store in their place.
    """
    suffix = check_format(path, *frame.shape)
    with atomic_write(path) as file:
        if suffix in _TYPED:
            write = _write_sheet if suffix == ".xlsx" else _write_parquet
            write(_typed(frame, numbers or {}), file)
        else:
            form = form._replace(delimiter="\t") if suffix in _TABS else form
            blocks = csv_blocks(frame, form)
            file.writelines(codecs.iterencode(blocks, form.encoding, "namereplace"))


def write_like(table: Table, rows: pd.DataFrame, path: PathLike) -> None:
    """Write `rows` with the columns, form and spellings of `table`, to be appended to it."""
    is_text = check_format(path) not in _TYPED
    titles = (is_text and table.form.titles) or table.names
    own = {find_name(str(name), table.names): values for name, values in rows.items()}
    columns = {}
    for position, title in enumerate(titles):
        if (name := title or f"{UNNAMED}{position}") in own:
            columns[position] = _spelled_like(table, name, own[name], is_text)
    frame = pd.DataFrame(columns, rows.index, range(len(titles))).set_axis(titles, axis=1)
    if is_text and table.form.delimiter == " ":  # Between spaces, an empty cell would be lost.
        frame = frame.astype(object).where(frame.notna(), "NA")
    write_table(frame, path, form=table.form)


def csv_blocks(frame: pd.DataFrame, form: Form = _CSV) -> Iterator[str]:
    """The table as CSV text, in pieces that each end a line."""
    # Lines first end in CRLF, which makes `csv` quote any cell with a CR or an LF. `writerow`
    # returns the line that this stand-in for a file gives back.
    file = SimpleNamespace(write=lambda line: line.removesuffix("\r\n") + form.line_end)
    as_line = csv.writer(file, delimiter=form.delimiter or ",").writerow
    yield as_line(_escaped(pd.Series(frame.columns, dtype=object)))
    step = max(1, _BLOCK // frame.shape[1])
    for start in range(0, len(frame), step):
        columns = [_escaped(values) for _, values in frame.iloc[start : start + step].items()]
        yield "".join(map(as_line, zip(*columns, strict=True)))


def _spelled_like(table: Table, name: str, values: pd.Series, is_text: bool) -> pd.Series:
    """The values as the table's column spells them. Its longest cell serves as the example."""
    column, values = Cells(table.cells[name], table.stated), native(values).dropna()
    texts = tidy(as_text(table.cells[name])).filter(column.present).to_pylist()
    example, is_number = max(texts, key=len, default=""), values.dtype.kind in "iuf"
    if is_number and dates.read_hours(pa.array([example]))[0] >= 0:
        durations = pd.to_timedelta(values, unit="h").dt.round("s")
        return durations.map(partial(dates.hours_like, example)) if is_text else durations
    if is_text and values.dtype.kind == "M":
        order = column.evidence("date") or table.style.date_order or "dmy"
        return values.map(partial(dates.written_like, example, order))
    if not (is_text and is_number):
        return values
    usual = "," if table.form.delimiter == ";" else "."
    mark = column.evidence("number") or table.style.decimal or usual
    if "%" in example:
        values = values.map("{:.10%}".format).replace(r"\.?0*%", "%", regex=True)
    return values.map(label).replace(r"\.", mark, regex=True)


def _escaped(values: pd.Series) -> list[Any]:
    """The cells, with an apostrophe before any text that a spreadsheet would evaluate."""
    if values.dtype == "float64":
        return [None if value != value else value for value in values.tolist()]
    text = as_text(values)
    risky = matches(text, r"^[\s\p{Z}\x{feff}]*[-=+@－＝＋＠]|^[\t\r]")
    if risky.any():
        trimmed = pc.utf8_trim(text, " ")
        number = matches(trimmed, "^[-+]") & read_numbers(trimmed).numeric
        risky &= ~number & ~matches(trimmed, r"^[-+]+$")
        text = pc.if_else(risky, pc.utf8_replace_slice(text, 0, 0, "'"), text)
    return text.to_pylist()


def _typed(frame: pd.DataFrame, numbers: Mapping[str, Any]) -> pd.DataFrame:
    """Make a text column numeric if it is in `numbers`, or if doing so changes no spelling."""
    frame = frame.copy(deep=False)
    for name, values in frame.items():
        if isinstance(values.dtype, pd.StringDtype) and not values.str.contains(r":|\d{16}$").any():
            if name in numbers:
                frame[name] = numbers[name]
            elif values.str.fullmatch(r"(-?(0|[1-9]\d{0,14})(\.0|\.\d*[1-9])?)?").all():
                frame[name] = read_numbers(as_text(values)).point
    return frame


def _write_parquet(frame: pd.DataFrame, file: BinaryIO) -> None:
    columns = {}
    for name, values in frame.items():
        try:
            columns[name] = pa.array(values, from_pandas=True)
        except (pa.ArrowException, OverflowError):  # A sheet's column may mix types.
            columns[name] = as_text(values)
    pq.write_table(pa.table(columns), file)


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
