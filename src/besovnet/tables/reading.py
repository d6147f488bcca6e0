"""Reads a table from a file or standard input. The content tells the format, and not the name."""

import codecs
import csv
import io
import os
import re
import sys
import zipfile
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import islice

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from charset_normalizer import from_bytes
from xopen import xopen

from besovnet.errors import InputError
from besovnet.tables import limits
from besovnet.tables.conventions import Codebook, Form, Style
from besovnet.tables.files import PathLike
from besovnet.tables.layout import NUMBER, Layout, Row, filled_width, is_comment, named, texts_of
from besovnet.tables.statistical import read_statistical
from besovnet.tables.table import Table
from besovnet.tables.values import LINE, SHEET_ROW
from besovnet.tables.wording import count, listing, quote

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
_ONE_COLUMN = "\x1f"  # a delimiter that never occurs, so that each line is one cell
# Ties go to the earlier delimiter, which is less likely to occur by chance.
_CANDIDATES = ("\t", ";", "|", ",", " ", _ONE_COLUMN)
_BLOCK = 20_000  # cells held as Python objects at a time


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
    try:
        content = _unzipped(_decompressed(_load(path, shown), shown), shown)
        kind = next(kind for kind, start in _SIGNATURES.items() if re.match(start, content))
        if sheet is not None and kind not in ("xlsx", "xls"):
            raise InputError(f"--sheet is for Excel workbooks, and {shown} is not one.")
        if kind == "text":
            cells, form = _Text(content, encoding, layout).read(delimiter)
        elif kind in ("xlsx", "xls"):
            from besovnet.tables.workbooks import read_sheet  # openpyxl is slow to import.

            cells = read_sheet(content, kind, sheet, layout)
        elif kind == "parquet":
            cells = _read_parquet(content, shown)
        else:
            cells, codebooks = read_statistical(content, kind, encoding, shown)
    except (InputError, MemoryError, ImportError, KeyboardInterrupt):
        raise
    except UnicodeError:
        raise InputError(f"Cannot read the text in {shown}. Give the right --encoding.") from None
    except BaseException as error:  # Libraries raise all kinds, and Rust's is not an `Exception`.
        fault = f"it is damaged, cut short or has a password ({quote(error)})"
        raise InputError(f"Cannot read {shown}: {fault}. Save or copy it again.") from None
    if kind not in ("text", "xlsx", "xls"):  # The others store columns, with no units or totals.
        cells.index = pd.RangeIndex(1, len(cells) + 1, name=SHEET_ROW)
        return Table(cells.loc[data_row:last_row], shown, style, codebooks=codebooks)
    cells = layout.without_totals(layout.without_units(cells), labels)
    return Table(cells, shown, style, form, layout.notices)


def _load(path: PathLike, shown: str) -> bytes:
    if path == "-" and (sys.stdin is None or sys.stdin.isatty()):
        raise InputError("'-' reads standard input, but nothing is piped in. Name a file.")
    content = io.BytesIO()
    try:
        limits.check_bytes(0 if path == "-" else os.path.getsize(path), f"The file {shown}")
        with sys.stdin.buffer if path == "-" else open(path, "rb") as file:
            while content.write(file.read(2**24)):  # A pipe's size is known only by reading it.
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


def _unsupported(shown: str, what: str) -> InputError:
    remedy = "Save the table as CSV, TSV, Excel (.xlsx) or Parquet."
    return InputError(f"Cannot read {shown}: it is {what}. {remedy}")


def _read_parquet(content: bytes, shown: str) -> pd.DataFrame:
    file = pq.ParquetFile(pa.BufferReader(content))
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


class _Text:
    """Delimited text, such as CSV or TSV."""

    def __init__(self, content: bytes, encoding: str | None, layout: Layout) -> None:
        if encoding is None:
            # The library's scores are for prose, and can prefer Windows-1252 for valid UTF-8. So it
            # scores a single character, and the first encoding that decodes everything wins.
            known = ["utf_8", "utf_16", "utf_32", "cp1252"]
            scored = from_bytes(content, steps=1, chunk_size=1, threshold=100, cp_isolation=known)
            if (found := scored.best()) is None:
                raise _unsupported(layout.shown, _NOT_A_TABLE)
            if (encoding := found.encoding) == "cp1252":
                assumed = f"Read {layout.shown} as Western European text."
                layout.notices.append(f"{assumed} If letters look wrong, give --encoding.")
        for pattern, what in _OTHER_CONTENT.items():
            if re.match(pattern, content[:8192].decode(encoding, "ignore").lstrip("\ufeff")):
                raise _unsupported(layout.shown, what)
        self.content, self.encoding, self.layout = content, encoding, layout

    def read(self, delimiter: str | None) -> tuple[pd.DataFrame, Form]:
        """The table's cells as text, indexed by their line numbers, and the form of the file."""
        first = next(self._lines([], ""), "")
        widest = max(map(re.sub('"[^"]*"', "", first).count, _CANDIDATES[:4])) + 1
        limits.check_shape(0, widest, self.layout.shown)
        layout = replace(self.layout, word="line", quoted=first.startswith('"'))
        choices = [delimiter] if delimiter else _CANDIDATES
        layout = max((replace(layout, delimiter=each) for each in choices), key=self._score)
        titles, rows = layout.table(self._rows(layout.delimiter))
        encoding = "utf-8-sig" if self.content.startswith(codecs.BOM_UTF8) else self.encoding
        line_end = "\r\n" if first.endswith("\r\n") else "\n"
        form = Form(layout.delimiter.replace(_ONE_COLUMN, ""), encoding, line_end, titles)
        return named(self._frame(rows, titles), titles, layout.shown), form

    def _frame(self, rows: Iterator[Row], titles: list[str]) -> pd.DataFrame:
        """Pack the rows into Arrow arrays, a block at a time. Short rows get empty cells."""
        shown, width, least = self.layout.shown, len(titles), filled_width(titles)
        numbers: list[int] = []
        short = []
        columns: list[list[pa.Array]] = [[] for _ in titles]
        while block := list(islice(rows, max(500, _BLOCK // width))):
            numbers += [number for number, _ in block]
            short += [number for number, cells in block if len(cells) < least]
            limits.check_shape(len(numbers), width, shown)
            for number, cells in block:
                if len(cells) > width and texts_of(cells[width:]):
                    raise InputError(
                        f"Line {number} has {len(cells)} cells, but the header has {width}. Name "
                        "each column, put quotes around cells that contain the delimiter (decimal "
                        "commas too), or check --delimiter, --header-row and --last-row."
                    )
                cells += [""] * (width - len(cells))
            by_column = zip(*(cells for _, cells in block), strict=False)
            for column, texts in zip(columns, by_column, strict=False):
                column.append(pa.array(texts, pa.large_string()))
        if short and short == numbers:
            fault = f"{least} names, but line {short[0]} and all others have fewer cells"
            raise InputError(f"The header of {shown} has {fault}. Correct it, or give --delimiter.")
        if short:
            found = f"Found {count(len(short), 'line')} with too few cells, from line {short[0]} on"
            self.layout.notices.append(f"{found}. Those at the end count as missing.")
        text = [pd.arrays.ArrowStringArray(pa.chunked_array(c, pa.large_string())) for c in columns]
        return pd.DataFrame(dict(enumerate(text)), pd.Index(numbers, dtype="int64", name=LINE))

    def _rows(self, delimiter: str, checked: bool = True) -> Iterator[Row]:
        """Each record, with the number of the line on which it starts."""
        start = self.content[:65536].decode(self.encoding, "ignore")
        padded = delimiter == " " or bool(re.search(re.escape(delimiter) + ' +"', start))
        record: list[str] = []
        csv.field_size_limit(limits.CELL_CHARACTERS)
        lines, number = self._lines(record, delimiter), 1
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=padded)
        try:
            for cells in reader:
                if checked and len(record) > 1:
                    # A stray quote would join the following lines into one cell, so check for that.
                    next(csv.reader(record, reader.dialect, strict=True))
                    if _are_rows(record, delimiter, len(cells)):
                        raise csv.Error
                yield number, cells
                number += len(record)
                record.clear()
        except csv.Error:
            where = f"line {number} of {self.layout.shown}"
            if len(record) == 1:
                limit = f"the limit of {limits.CELL_CHARACTERS:,} characters"
                raise InputError(f"A cell in {where} is past {limit}. Shorten it.") from None
            remedy = 'Close it or remove it. Within a quoted cell, write it as "".'
            raise InputError(f"A quote that opens in {where} runs on. {remedy}") from None

    def _lines(self, record: list[str], delimiter: str) -> Iterator[str]:
        """Each line of the text. It is also added to `record`, which the caller empties."""
        text = io.TextIOWrapper(io.BytesIO(self.content), self.encoding, newline="")
        while line := text.readline(limits.LINE_CHARACTERS):
            if len(line) == limits.LINE_CHARACTERS:
                fault = f"has a line past the limit of {len(line):,} characters"
                raise InputError(f"{self.layout.shown} {fault}. Put each row on its own line.")
            line = line.lstrip("\ufeff")
            record.append(line.strip() + "\n" if delimiter == " " else line)
            yield record[-1]

    def _score(self, layout: Layout) -> tuple[int, bool, float]:
        """Rank a delimiter by expected names, then regular rows, then a header on the first row."""
        try:
            sample = layout.sample(self._rows(layout.delimiter, checked=False))
        except InputError:
            sample = []
        if not sample:
            return -1, False, 0
        at, hits = layout.locate(sample)
        if layout.delimiter == _ONE_COLUMN:
            return hits, False, 1
        body = [cells for _, cells in sample[at + 1 :] if not is_comment(cells)] or [sample[at][1]]
        width = len(layout.aligned(sample[at][1], body))
        regular = sum(width in (len(cells), filled_width(cells)) for cells in body) / len(body)
        if width == 1 or (layout.delimiter == " " and regular < 0.9):
            return -1, False, 0
        # A header that few lines match, or that few lines follow, is probably part of a preamble.
        return hits, regular >= 0.5 and (at < len(body) or hits > 0), 2 * (at == 0)


def _are_rows(lines: list[str], delimiter: str, width: int) -> bool:
    """Whether a record of several lines is really separate rows, joined by stray quotes."""
    rows = [line.split(None if delimiter == " " else delimiter) for line in lines]
    first, last = ([bool(NUMBER.fullmatch(cell.strip())) for cell in rows[j]] for j in (0, -1))
    return all(len(row) == width > 1 for row in rows) and first == last and any(first)
