"""Reads CSV, TSV and other delimited text."""

import codecs
import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import pandas as pd
import pyarrow as pa

from besovnet.errors import InputError
from besovnet.tables import limits
from besovnet.tables.conventions import Form
from besovnet.tables.layout import NUMBER, Layout, Row, filled_width, is_comment, named, texts_of
from besovnet.tables.wording import LINE, count

_ONE_COLUMN = "\x1f"  # a delimiter that never occurs, so that each line is one cell
# Ties go to the earlier delimiter, which is less likely to occur by chance.
_CANDIDATES = ("\t", ";", "|", ",", " ", _ONE_COLUMN)
_DECLARATION = re.compile(r'"?sep=([^"\r\n])"?\s*', re.IGNORECASE)
_BLOCK = 20_000  # cells held as Python objects at a time


@dataclass(frozen=True)
class Text:
    content: bytes
    encoding: str
    layout: Layout

    def read(self, delimiter: str | None) -> tuple[pd.DataFrame, Form]:
        """The table's cells as text, indexed by their line numbers, and the form of the file."""
        first = next(self._lines([], ""), "")
        widest = max(map(re.sub('"[^"]*"', "", first).count, _CANDIDATES[:4])) + 1
        limits.check_shape(0, widest, self.layout.shown)
        layout = replace(self.layout, quoted=first.startswith('"'))
        if declared := _DECLARATION.fullmatch(first):
            delimiter = delimiter or declared[1]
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
            limits.check_shape(len(numbers) + len(block), width, shown)
            for number, cells in block:
                if len(cells) > width and texts_of(cells[width:]):
                    raise InputError(
                        f"Line {number} has {len(cells)} cells, but the header has {width}. Name "
                        "each column, put quotes around cells that contain the delimiter (decimal "
                        "commas too), or check --delimiter, --header-row and --last-row."
                    )
                if len(cells) < least:
                    short.append(number)
                numbers.append(number)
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
                if number > 1 or not _DECLARATION.fullmatch(record[0]):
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
        for line in iter(partial(text.readline, limits.LINE_CHARACTERS), ""):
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
