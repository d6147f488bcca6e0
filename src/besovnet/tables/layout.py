"""Finds the table among a file's rows, skipping titles, comments and footnotes."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import dropwhile, islice, tee
from typing import Any

import pandas as pd
import pyarrow as pa

from besovnet.errors import InputError
from besovnet.tables.limits import check_shape
from besovnet.tables.values import label
from besovnet.tables.wording import LINE, SHEET_ROW, UNNAMED, count, fold, quote

Row = tuple[int, list[Any]]  # its number in the file, and its cells

NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*(e[-+]?\d+)?", re.IGNORECASE)
_SAMPLE = 200  # rows in which to look for the header
_BLOCK = 20_000  # cells held as Python objects at a time
_REMARK = re.compile(r"# |(source|note)s?: ", re.IGNORECASE)  # skipped even if it has several cells
_FOOTNOTE = re.compile(r"#|\*|©|\(?\d+ rows?\b|(source|note|generated|exported)s?\b", re.IGNORECASE)


@dataclass(frozen=True)
class Header:
    """How to find the header: by its number `row` (0 for none), or by the `expected` names."""

    row: int | None = None
    expected: Sequence[str] = ()
    data_row: int | None = None  # the number of the first row of data

    def sample(self, rows: Iterator[Row]) -> list[Row]:
        """The first non-blank rows, starting at `row` if it is given. Wide tables give fewer."""
        rows = (row for row in rows if row[0] >= (self.row or 0) and texts_of(row[1]))
        if self.row == 0:
            rows = dropwhile(lambda row: is_comment(row[1]), rows)
        sample, size = [], 0
        for row in islice(rows, _SAMPLE):
            sample.append(row)
            if (size := size + len(row[1])) > 2 * _BLOCK and len(sample) > 4:
                break
        return sample

    def locate(self, sample: Sequence[Row]) -> tuple[int, int]:
        """The header's index in `sample`, and how many of the expected names it contains."""
        wanted = {fold(name) for name in self.expected if not NUMBER.fullmatch(name)}
        filled = [texts_of(cells) for _, cells in sample]
        words = [[text for text in texts if not NUMBER.fullmatch(text)] for texts in filled]
        hits = [len(wanted.intersection(map(fold, texts))) for texts in words]
        if self.row is not None:
            return 0, hits[0]
        usual = sorted(map(len, filled))[len(filled) * 3 // 4]
        # A row with one name is a title, unless the name is past the first column, as in ",flow".
        lone = [
            len(filled[at]) == 1 < usual and filled_width(row[1]) == 1
            for at, row in enumerate(sample)
        ]

        def score(at: int) -> tuple[int, bool, int]:
            # A comment or a row of data may also contain a name. Ties go to the earliest row.
            cells = sample[at][1]
            return hits[at], not is_comment(cells), filled_width(cells) - (words[at] != filled[at])

        if named := [at for at, hit in enumerate(hits) if hit and not lone[at]]:
            best = max(named, key=score)
            return best, hits[best]
        # With no expected name to go by, take the first row that is mostly filled, or a clearly
        # fuller row of words right below it.
        best, *full = [at for at, texts in enumerate(filled) if len(texts) > usual / 2]
        for at in full:
            if words[at] != filled[at] or len(filled[at]) <= len(filled[best]) + 1:
                break
            best = at
        return best - bool(best and not words[best] and not lone[best - 1]), 0


@dataclass(frozen=True)
class Layout:
    """Turns the rows of delimited text, or of a sheet if there is no `delimiter`, into a frame."""

    shown: str
    notices: list[str]
    delimiter: str | None = None
    quoted: bool = False  # whether the text starts with a quote

    @property
    def word(self) -> str:
        return "line" if self.delimiter else "row"

    def frame(self, rows: Iterator[Row], header: Header) -> pd.DataFrame:
        """The table's unparsed cells, indexed by their row numbers in the file."""
        rows, ahead = tee(rows)
        sample = header.sample(ahead)
        del ahead  # Otherwise `tee` would buffer every row for this iterator.
        if not sample:
            where = f" from {self.word} {header.row} on" if header.row else ""
            raise InputError(f"There is nothing in {self.shown}{where}.")
        at, _ = header.locate(sample)
        (start, cells), table = sample[at], [row for _, row in sample[at:]]
        if header.row == 0:
            width = max(len(row) for row in table if not is_comment(row))
            start, cells = start - 1, [f"column{j + 1}" for j in range(width)]
        else:
            cells = self.aligned(cells, table[1:])
        texts = texts_of(cells)
        counting = texts == [str(j) for j in range(max(2, len(texts)))]  # pandas' default names
        if header.row is None and all(map(NUMBER.fullmatch, texts)) and not counting:
            raise InputError(
                f"Expected the columns' names in {self.word} {start} of {self.shown}, but it holds "
                "only numbers. If there is no header, give --header-row 0; if these are the names, "
                f"give --header-row {start}."
            )
        if at:
            self.notices.append(
                f"Took {self.word} {start} as the header, and skipped the text above it. "
                "To change that, give --header-row."
            )
        # A sheet's rows end at their last value, and a stray value can be thousands of columns
        # away.
        width = len(cells) if self.delimiter else max(map(len, table))
        used = sorted(
            {j for row in [cells, *table] for j, c in enumerate(row[:width]) if c or c == 0}
        )
        kept = used if width > len(used) + 50 else list(range(width))
        check_shape(0, len(kept), self.shown)
        first = max(start + 1, header.data_row or 0)
        body = self._data_rows(dropwhile(lambda row: row[0] < first, rows), cells, width, kept)
        titles = [" ".join(" ".join(texts_of(cells[j : j + 1])).split()) for j in kept]
        return self.named(self._collect(body, len(kept)), dict(zip(kept, titles, strict=True)))

    def aligned(self, header: list[Any], body: list[list[Any]]) -> list[Any]:
        """The header, shifted by one cell if a known convention has put it out of line."""
        body = [row for row in body if not is_comment(row)]
        extra = {len(row) - len(header) for row in body} if self.delimiter else set()
        if extra == {-1} and (header[0] == "#" or header[0].endswith(":")):  # as in "# x y"
            return header[1:]
        if extra == {1} and all(row[-1].strip() for row in body):
            # R writes row names, quoted or counting from 1, with no header above them. This must be
            # told apart from unquoted decimal commas, which also add a cell to each row.
            names = [row[0] for row in body]
            counting = names == [str(j + 1) for j in range(len(names))] and self.delimiter != ","
            distinct = {n for n in names if n.isdigit() or not NUMBER.fullmatch(n)}
            if counting or (self.quoted and len(distinct) == len(body)):
                return ["", *header]
        return header

    def named(self, frame: pd.DataFrame, titles: dict[int, str]) -> pd.DataFrame:
        """Name the columns from `titles`, keyed by file position. Drop empty and duplicate ones."""
        kept: dict[str, int] = {}
        for j, (position, title) in enumerate(titles.items()):
            if title in kept and not frame.iloc[:, j].equals(frame.iloc[:, kept[title]]):
                raise InputError(
                    f"In {self.shown}, several columns are named {quote(title)}, and they differ. "
                    "Give each its own name, or use --header-row if that is not the header."
                )
            if title or texts_of(frame.iloc[:, j].unique()):
                kept.setdefault(title or f"{UNNAMED}{position}", j)
        return frame.iloc[:, list(kept.values())].set_axis(list(kept), axis=1)

    def _data_rows(
        self, rows: Iterator[Row], header: list[Any], width: int, kept: list[int]
    ) -> Iterator[Row]:
        """The `kept` cells of each data row, skipping blanks, comments, headers and footnotes."""
        names, named = texts_of(header), filled_width(header)
        skipped, short, beside = [], [], []
        pending: list[Row] = []  # rows of one cell, which are footnotes if no data follow
        after_blank = any_whole = False
        for number, cells in rows:
            whole = len(cells) == width == len(kept) > 1 and cells[0] not in (None, "", "#")
            if (
                whole
                and not (pending or after_blank)
                and str(cells[-1]).strip() not in ("", *names[-1:])
            ):
                any_whole = True
                yield number, cells  # The usual, complete row needs none of the checks below.
                continue
            texts = texts_of(cells)
            if not texts and not (width == 1 and cells == [""]):
                after_blank = True
                continue
            first, apart = "".join(texts[:1]), after_blank or pending or len(cells) != width
            spaced = self.delimiter == " " and is_comment(cells)  # A comment has any width here.
            comment = spaced or (first[:1] == "#" and len(cells) < width)
            if comment or (texts == names and width > 1) or (apart and _REMARK.match(first)):
                skipped.append(number)
                continue
            if self.delimiter and texts_of(cells[width:]):
                raise InputError(
                    f"Line {number} has {len(cells)} cells, but the header has {width}. Name each "
                    "column, put quotes around cells that contain the delimiter (decimal commas "
                    "too), or check --delimiter and --header-row."
                )
            if len(cells) < width and self.delimiter and self.delimiter in cells:
                raise InputError(f'Line {number} has ditto marks ("). Write out their values.')
            lone = width > 1 and len(texts) == 1 and not NUMBER.fullmatch(first)
            pending.append((number, cells))
            cut = self.delimiter and len(cells) == 1
            if lone and (pending[1:] or after_blank or cut or _FOOTNOTE.match(first)):
                continue
            for number, cells in pending:
                row = [cells[j] if j < len(cells) else "" for j in kept]
                any_whole |= len(cells) >= named
                short += [number] * bool(self.delimiter and len(cells) < named)
                if len(cells) > len(kept) and len(texts_of(cells)) > len(texts_of(row)):
                    beside.append(number)
                yield number, row
            after_blank, pending = False, []

        if short and not any_whole:
            raise InputError(
                f"The header of {self.shown} has {named} names, but line {short[0]} and all others "
                "have fewer cells. Give one name for each column, or check --delimiter."
            )
        skipped += [number for number, _ in pending]
        for numbers, sentence in (
            (skipped, "Skipped {} of notes or repeated names, from {} on."),
            (beside, "Ignored cells beside the table in {}, from {} on."),
            (short, "Found {} with too few cells, from {} on. Those at the end count as missing."),
        ):
            if numbers:
                where = count(len(numbers), self.word), f"{self.word} {min(numbers)}"
                self.notices.append(sentence.format(*where))

    def _collect(self, rows: Iterator[Row], width: int) -> pd.DataFrame:
        """Build the frame. Text is packed into Arrow arrays, and a sheet's cells keep types."""
        numbers: list[int] = []
        blocks: list[list[Any]] = [[] for _ in range(width)]
        while block := list(islice(rows, max(500, _BLOCK // width))):
            numbers += [number for number, _ in block]
            check_shape(len(numbers), width, self.shown)
            for column, cells in zip(blocks, zip(*(c for _, c in block), strict=True), strict=True):
                if self.delimiter:
                    column.append(pa.array(cells, pa.large_string()))
                else:
                    column.extend(None if cell == "" else cell for cell in cells)
        columns = [
            pd.arrays.ArrowStringArray(pa.chunked_array(column, pa.large_string()))
            if self.delimiter
            else pd.Series(column, dtype=object)
            for column in blocks
        ]
        index = pd.Index(numbers, dtype="int64", name=LINE if self.delimiter else SHEET_ROW)
        return pd.DataFrame(dict(enumerate(columns))).set_axis(index)


def texts_of(cells: Sequence[Any]) -> list[str]:
    """The text of the cells that are not blank."""
    texts = (cell if isinstance(cell, str) else label(cell) or "" for cell in cells)
    return [stripped for text in texts if (stripped := text.strip().strip("\ufeff\x00\x1a"))]


def filled_width(cells: Sequence[Any]) -> int:
    """The number of cells up to and including the last one that is not blank."""
    return next((j for j in range(len(cells), 0, -1) if texts_of(cells[j - 1 : j])), 0)


def is_comment(cells: Sequence[Any]) -> bool:
    return bool(re.match(r"#(?![A-Z]{2}|N/A|\d|\w{6}$)", str(cells[0])))  # not #REF!, #12, #ff0000
