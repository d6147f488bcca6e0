"""Splits CSV, TSV and other delimited text into rows."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from besovnet.errors import InputError
from besovnet.tables import limits
from besovnet.tables.layout import NUMBER, Header, Layout, Row, filled_width, is_comment
from besovnet.tables.wording import quote

ONE_COLUMN = "\x1f"  # a delimiter that never occurs, so that each line is one cell
_NAMED = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
# Ties go to the earlier delimiter, which is less likely to occur by chance.
_CANDIDATES = ("\t", ";", "|", ",", " ", ONE_COLUMN)
_DECLARATION = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)


@dataclass(frozen=True)
class Text:
    content: bytes
    encoding: str
    shown: str

    @property
    def quoted(self) -> bool:
        return self.content[:16].decode(self.encoding, "ignore").lstrip("\ufeff").startswith('"')

    def find_delimiter(self, stated: str | None, header: Header) -> str:
        """The delimiter that best gives the expected names, and rows as long as the header."""
        first = next(self._lines([], ""), "")
        widest = max(map(re.sub('"[^"]*"', "", first).count, _CANDIDATES[:4])) + 1
        limits.check_shape(0, widest, self.shown)
        if stated is not None:
            delimiter = _NAMED.get(stated.lower(), stated)
            if len(delimiter) != 1 or delimiter in '"\r\n':
                raise InputError(
                    f"--delimiter must be one character, 'tab' or 'space', not {quote(stated)}."
                )
            return delimiter
        if declared := _DECLARATION.fullmatch(first):
            return self.find_delimiter(declared[1], header)
        return max(_CANDIDATES, key=lambda delimiter: self._score(delimiter, header))

    def rows(self, delimiter: str, checked: bool = True) -> Iterator[Row]:
        """Each record, with the number of the line on which it starts."""
        start = self.content[:65536].decode(self.encoding, "ignore")
        padded = delimiter == " " or bool(re.search(re.escape(delimiter) + ' +"', start))
        record: list[str] = []
        csv.field_size_limit(limits.CELL_CHARACTERS)
        reader = csv.reader(
            self._lines(record, delimiter), delimiter=delimiter, skipinitialspace=padded
        )
        number = 1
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
            if len(record) == 1:
                raise InputError(
                    f"Line {number} of {self.shown} has a cell past the limit of "
                    f"{limits.CELL_CHARACTERS:,} characters. Shorten it, or check --delimiter."
                ) from None
            raise InputError(
                f"A quote that opens in line {number} of {self.shown} runs on into the next lines. "
                'Close it, or replace it if it is a ditto mark; in a quoted cell, write it as "".'
            ) from None

    def _lines(self, record: list[str], delimiter: str) -> Iterator[str]:
        text = io.TextIOWrapper(io.BytesIO(self.content), self.encoding, newline="")
        try:
            for line in iter(partial(text.readline, limits.LINE_CHARACTERS), ""):
                if len(line) == limits.LINE_CHARACTERS:
                    raise InputError(
                        f"A line of {self.shown} is past the limit of {len(line):,} characters. "
                        "Check that the file is a table, with one row on each line."
                    )
                line = line.lstrip("\ufeff")
                record.append(line.strip() + "\n" if delimiter == " " else line)
                yield record[-1]
        except UnicodeError:
            raise InputError(
                f"Cannot read {self.shown} as {self.encoding} text. "
                "Give the right --encoding, or save it again as UTF-8."
            ) from None

    def _score(self, delimiter: str, header: Header) -> tuple[int, bool, float]:
        """Rank a delimiter by expected names, then regular rows, then a header on the first row."""
        try:
            sample = header.sample(self.rows(delimiter, checked=False))
        except InputError:
            sample = []
        if not sample:
            return -1, False, 0
        at, hits = header.locate(sample)
        body = [cells for _, cells in sample[at + 1 :] if not is_comment(cells)] or [sample[at][1]]
        width = len(Layout(self.shown, [], delimiter, self.quoted).aligned(sample[at][1], body))
        regular = sum(width in (len(cells), filled_width(cells)) for cells in body) / len(body)
        if delimiter == ONE_COLUMN:
            return hits, False, 1
        if width == 1 or (delimiter == " " and regular < 0.9):
            return -1, False, 0
        # If few lines match this header's width, or few follow it, it is probably part of a
        # preamble.
        return hits, regular >= 0.5 and (at < len(body) or hits > 0), 2 * (at == 0)


def _are_rows(lines: list[str], delimiter: str, width: int) -> bool:
    """Whether a record of several lines is really separate rows, joined by stray quotes."""
    rows = [
        line.split() if delimiter == " " else line.strip("\r\n").split(delimiter) for line in lines
    ]
    if width == 1 or any(len(row) != width for row in rows):
        return False
    first, last = ([bool(NUMBER.fullmatch(cell.strip())) for cell in rows[j]] for j in (0, -1))
    ditto = any(a.strip() == b.strip() == '"' for a, b in zip(rows[0], rows[-1], strict=True))
    return ditto or (first == last and any(first))
