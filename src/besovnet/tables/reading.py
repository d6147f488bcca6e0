"""Reads a table from a file or standard input. The content tells the format, and not the name."""

import io
import os
import re
import sys
import zipfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

import pandas as pd
import pyarrow as pa
from charset_normalizer import from_bytes
from xopen import xopen

from besovnet.errors import InputError
from besovnet.tables import limits
from besovnet.tables.conventions import Codebook, Form, Style
from besovnet.tables.delimited import Text
from besovnet.tables.files import PathLike
from besovnet.tables.layout import Layout, named
from besovnet.tables.margins import without_totals, without_units
from besovnet.tables.statistical import read_statistical
from besovnet.tables.table import Table
from besovnet.tables.wording import SHEET_ROW, listing, quote
from besovnet.tables.workbooks import read_sheet

_SIGNATURES = {
    "parquet": rb"(?s)PAR1(.{0,4096}\x00|.*PAR1$)",
    "xlsx": rb"PK\x03\x04",
    "xls": rb"\xd0\xcf\x11\xe0",
    "dta": rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01",
    "sav": rb"\$FL[23]",
    "sas7bdat": rb"\x00{12}\xc2\xea\x81\x60",
    "xport": rb"HEADER RECORD\*{7}LIB",
    "text": b"",
}
_TABLE_NAME = re.compile(r"(?i)\.(csv|tsv|txt|xlsx?|parquet|dta|sav|sas7bdat|xpt)$")
_NOT_A_TABLE = "not a table in a known format, or it needs --encoding"
_OTHER_CONTENT = {
    r"%PDF-": "a PDF",
    r"(?i)\s*<(\?xml|!doctype|html|table)": "HTML or XML",
    r'\s*(\[\s*[\[{]|\{\s*")': "JSON",
    r"version https://git-lfs": "a Git LFS pointer, not the data itself",
    r"\x00|(?:[^\x00-\x08]{0,100}[\x00-\x08]++){5}": _NOT_A_TABLE,
}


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
    last_row: int | None = None,
    sheet: str | None = None,
) -> Table:
    """Read delimited text, Excel, Parquet, Stata, SPSS or SAS; "-" is standard input.

    `expected` are names that the header should have, and they help to find the header, the sheet
    and the delimiter. `labels` are known category levels, whose rows are never taken for totals.
    """
    shown = "standard input" if path == "-" else f"'{os.fspath(path)}'"
    layout, style = Layout(shown, expected, header_row, data_row, last_row), style or Style()
    form, codebooks = Form(), dict[str, Codebook]()
    with _reporting_damage(shown):
        content = _unzipped(_decompressed(_load(path, shown), shown), shown)
        kind = next(kind for kind, start in _SIGNATURES.items() if re.match(start, content))
        if sheet is not None and kind not in ("xlsx", "xls"):
            raise InputError(f"--sheet is for Excel workbooks, and {shown} is not one.")
        if kind == "text":
            text = Text(content, _encoding(content, encoding, layout), layout)
            cells, form = text.read(delimiter)
        elif kind in ("xlsx", "xls"):
            cells = read_sheet(content, kind, sheet, layout)
        elif kind == "parquet":
            cells = _read_parquet(content, shown)
        else:
            cells, codebooks = read_statistical(content, kind, encoding, shown)
    if kind not in ("text", "xlsx", "xls"):  # The others store columns, with no units or totals.
        cells.index = pd.RangeIndex(1, len(cells) + 1, name=SHEET_ROW)
        return Table(cells.loc[data_row:last_row], shown, style, codebooks=codebooks)
    cells = cells if data_row else without_units(cells, layout.notices)
    return Table(without_totals(cells, labels, layout.notices), shown, style, form, layout.notices)


@contextmanager
def _reporting_damage(shown: str) -> Iterator[None]:
    """Turn the many errors that libraries raise on a damaged file into an `InputError`."""
    try:
        yield
    except (InputError, MemoryError, ImportError, KeyboardInterrupt, GeneratorExit):
        raise
    except UnicodeError:
        raise InputError(f"Cannot read the text in {shown}. Give the right --encoding.") from None
    except BaseException as error:  # A panic in a Rust library is not an `Exception`.
        fault = f"it is damaged, cut short or has a password ({quote(error)})"
        raise InputError(f"Cannot read {shown}: {fault}. Save or copy it again.") from None


def _load(path: PathLike, shown: str) -> bytes:
    if path == "-" and (sys.stdin is None or sys.stdin.isatty()):
        raise InputError("'-' reads standard input, but nothing is piped in. Name a file.")
    content = io.BytesIO()
    try:
        limits.check_bytes(0 if path == "-" else os.path.getsize(path), f"The file {shown}")
        with sys.stdin.buffer if path == "-" else open(path, "rb") as file:
            while block := file.read(2**24):
                content.write(block)
                limits.check_bytes(content.tell(), f"The content of {shown}")
    except OSError as error:
        raise InputError(f"Cannot read {shown}: {error.strerror}. Check the path.") from None
    return content.getvalue()


def _decompressed(packed: bytes, shown: str) -> bytes:
    """Decompress in two passes, so that oversized content is refused before it is stored."""
    size = 0
    with xopen(io.BytesIO(packed), "rb", threads=0) as file:
        while block := file.read(2**20):
            limits.check_bytes(size := size + len(block), f"Unpacked, {shown}")
    with xopen(io.BytesIO(packed), "rb", threads=0) as file:
        return file.read()


def _unzipped(content: bytes, shown: str, is_member: bool = False) -> bytes:
    """A zip archive's only file, or else the only one that is named like a table."""
    if not re.match(_SIGNATURES["xlsx"], content):
        return content
    archive = zipfile.ZipFile(io.BytesIO(content))
    limits.check_bytes(sum(member.file_size for member in archive.infolist()), f"Unpacked, {shown}")
    names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)(\.|__MACOSX)", name)]
    if "xl/workbook.xml" in names:  # A workbook is itself a zip archive.
        return content
    tables = names if len(names) == 1 else list(filter(_TABLE_NAME.search, names))
    if is_member or not tables:
        raise _unsupported(shown, "an archive with no table, such as a model or an .ods file")
    if len(tables) > 1:
        raise InputError(f"The archive {shown} holds {listing(tables)}. Unpack the one to use.")
    return _unzipped(_decompressed(archive.read(tables[0]), shown), shown, is_member=True)


def _encoding(content: bytes, encoding: str | None, layout: Layout) -> str:
    """The encoding of a text, once it is clear that the text could be a table."""
    if encoding is None:
        # The library's scores are meant for prose, and can prefer Windows-1252 for valid UTF-8.
        # So it scores a single character, and the first encoding that decodes everything wins.
        known = ["utf_8", "utf_16", "utf_32", "cp1252"]
        found = from_bytes(content, steps=1, chunk_size=1, threshold=100, cp_isolation=known).best()
        if found is None:
            raise _unsupported(layout.shown, _NOT_A_TABLE)
        if (encoding := found.encoding) == "cp1252":
            assumed = f"Read {layout.shown} as Western European text."
            layout.notices.append(f"{assumed} If letters look wrong, give --encoding.")
    for pattern, what in _OTHER_CONTENT.items():
        if re.match(pattern, content[:8192].decode(encoding, "ignore").lstrip("\ufeff")):
            raise _unsupported(layout.shown, what)
    return encoding


def _unsupported(shown: str, what: str) -> InputError:
    remedy = "Save the table as CSV, TSV, Excel (.xlsx) or Parquet."
    return InputError(f"Cannot read {shown}: it is {what}. {remedy}")


def _read_parquet(content: bytes, shown: str) -> pd.DataFrame:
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
    return named(frame.set_axis(range(len(titles)), axis=1), titles, shown)
