"""Finding the table among a file's rows: below its title, above its totals and footnotes."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import dropwhile, islice, tee
from typing import Any

import pandas as pd
import pyarrow as pa

from besovnet.errors import InputError
from besovnet.tables.margins import without_totals, without_units
from besovnet.tables.sources import check_shape
from besovnet.tables.values import label
from besovnet.tables.wording import LINE, UNNAMED, count, fold, listing

Row = tuple[int, list[Any]]  # its number in the file, and its cells

SAMPLE = 200  # rows in which to look for the header
_BLOCK = 20_000  # cells held as Python objects at a time
_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*(e[-+]?\d+)?", re.IGNORECASE)
_REMARK = re.compile(r"# |(source|note)s?: ", re.IGNORECASE)  # even if it has several cells
_FOOTNOTE = re.compile(r"#|\*|©|\(?\d+ rows?\b|(source|note|generated|exported)s?\b", re.IGNORECASE)


@dataclass(frozen=True)
class Header:
    """How to find the header: by its number `row` (0 for none), or by the `expected` names."""

    row: int | None = None
    expected: Sequence[str] = ()

    def locate(self, sample: Sequence[Row]) -> tuple[int, int]:
        """The header's place in `sample`, and how many of the expected names it has."""
        wanted = {fold(name) for name in self.expected if not _NUMBER.fullmatch(name)}
        if self.row is not None:
            return 0, len(wanted & {fold(text) for text in _texts(sample[0][1])})
        filled = [_texts(cells) for _, cells in sample]
        usual = sorted(map(len, filled))[len(filled) * 3 // 4]
        full = [at for at, texts in enumerate(filled) if len(texts) > usual / 2]
        hits = [len(wanted.intersection(map(fold, _words(texts)))) for texts in filled]
        # A lone name is a title, unless it stands above its column as in ",flow".
        lone = [
            len(texts) == 1 < usual and bool(_texts(row[1][:1]))
            for texts, row in zip(filled, sample, strict=True)
        ]
        if named := [at for at, hit in enumerate(hits) if hit and not lone[at]]:
            best = max(named, key=lambda at: (hits[at], len(filled[at]), -at))
            return best, hits[best]
        # Failing that, it is the first full row, unless a fuller row of words follows at once.
        best = full[0]
        for at in full[1:]:
            if any(map(_NUMBER.fullmatch, filled[at])) or len(filled[at]) <= len(filled[best]) + 1:
                break
            best = at
        if best and not _words(filled[best]) and not lone[best - 1]:
            best -= 1
        return best, 0

    def sample(self, rows: Iterator[Row]) -> list[Row]:
        """The first rows that are not blank, from the header's number on if it is given."""
        return list(islice((r for r in rows if r[0] >= (self.row or 0) and _texts(r[1])), SAMPLE))


def build_frame(
    rows: Iterator[Row], header: Header, shown: str, unit: str
) -> tuple[pd.DataFrame, list[str]]:
    """The cells as they stand, indexed by their rows' numbers in the file, and notices."""
    word = "line" if unit == LINE else "row"
    notices: list[str] = []
    rows, ahead = tee(rows)
    sample = header.sample(ahead)
    del ahead  # Or else every row would be kept for it.
    if not sample:
        where = f" from {word} {header.row} on" if header.row else ""
        raise InputError(f"There is nothing in {shown}{where}.")
    at, _ = header.locate(sample)
    start, cells = sample[at]
    if header.row == 0:
        start, cells = 0, [f"column{j + 1}" for j in range(max(len(row) for _, row in sample))]
    elif header.row is None:
        _refuse_numeric_header(cells, f"{word} {start} of {shown}", start)
        if at:
            notices.append(
                f"Took {word} {start} as the header, and skipped the text above it. "
                "To change that, give --header-row."
            )
    titles = [" ".join((label(cell) or "").replace("\ufeff", "").split()) for cell in cells]
    if unit != LINE:  # A sheet's rows end at their last filled cell.
        titles += [""] * (max(len(row) for _, row in sample[at:]) - len(titles))
    check_shape(0, len(titles), shown)
    body = dropwhile(lambda row: row[0] <= start, rows)
    frame = _collect(_regular(body, cells, len(titles), unit, notices), len(titles), shown, unit)
    frame = without_totals(without_units(frame, notices), notices)
    return name_columns(frame, titles, shown), notices


def name_columns(frame: pd.DataFrame, titles: list[str], shown: str) -> pd.DataFrame:
    """Put `titles` on `frame`. A column with no title gets one, or goes if it is empty too."""
    kept = [j for j, title in enumerate(titles) if title or _texts(frame.iloc[:, j].unique())]
    names = [titles[j] or f"{UNNAMED}{j}" for j in kept]
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise InputError(
            f"In {shown}, several columns are named {listing(repeated)}. Give each its own name, "
            "or use --header-row if that is not the header."
        )
    return frame.iloc[:, kept].set_axis(names, axis=1)


def _texts(cells: Sequence[Any]) -> list[str]:
    texts = (cell if isinstance(cell, str) else label(cell) or "" for cell in cells)
    return [stripped for text in texts if (stripped := text.strip().strip("\ufeff\x00\x1a"))]


def _words(texts: list[str]) -> list[str]:
    return [text for text in texts if not _NUMBER.fullmatch(text)]


def _refuse_numeric_header(cells: list[Any], where: str, number: int) -> None:
    texts = _texts(cells)
    counting = texts == [str(j) for j in range(len(texts))]  # as pandas names an array's columns
    if all(map(_NUMBER.fullmatch, texts)) and not (counting and len(texts) > 1):
        raise InputError(
            f"Expected the columns' names in {where}, but it holds only numbers. If there is no "
            f"header, give --header-row 0; if these are the names, give --header-row {number}."
        )


def _regular(
    rows: Iterator[Row], header: list[Any], width: int, unit: str, notices: list[str]
) -> Iterator[Row]:
    """The rows of data, each `width` long: no blanks, comments, repeated headers or footnotes."""
    word = "line" if unit == LINE else "row"
    names = _texts(header)
    named = max(j + 1 for j, cell in enumerate(header) if _texts([cell]))
    skipped: list[int] = []
    short: list[int] = []
    beside: list[int] = []
    held: list[Row] = []  # rows of one cell, which are footnotes if no data follow
    after_blank = False

    def padded(number: int, cells: list[Any]) -> Row:
        if len(cells) < named and unit == LINE:
            short.append(number)
        return number, cells[:width] + [""] * (width - len(cells))

    for number, cells in rows:
        whole = len(cells) == width > 1 and cells[0] and cells[-1] and str(cells[-1]).strip()
        if whole and not (held or after_blank) and cells[-1] != header[-1]:  # The commonest case.
            yield number, cells
            continue
        texts = _texts(cells)
        if not texts and not (width == 1 and cells == [""]):
            after_blank = True
            continue
        comment = len(cells) < width and texts[0].startswith("#")
        if comment or (texts == names and width > 1):
            skipped.append(number)
            continue
        if (after_blank or held or len(cells) != width) and _REMARK.match(
            texts[0] if texts else ""
        ):
            skipped.append(number)
            continue
        if unit == LINE and _texts(cells[width:]):
            raise InputError(
                f"Line {number} has {len(cells)} cells, but the header has {width}. "
                "Put quotes around cells that contain the delimiter (decimal commas too), or "
                "check --delimiter and --header-row."
            )
        if _texts(cells[width:]):
            beside.append(number)
        lone = width > 1 and len(texts) == 1 and not _NUMBER.fullmatch(texts[0])
        cut = unit == LINE and len(cells) == 1
        if lone and (held or after_blank or cut or _FOOTNOTE.match(texts[0])):
            held.append((number, cells))
            continue
        after_blank = False
        yield from (padded(*row) for row in [*held, (number, cells)])
        held.clear()

    if skipped := skipped + [number for number, _ in held]:
        notices.append(
            f"Skipped {count(len(skipped), word)} of notes or repeated headers, "
            f"starting at {word} {min(skipped)}."
        )
    if beside:
        notices.append(f"Ignored cells to the right of the table, starting at row {beside[0]}.")
    if short:
        notices.append(
            f"Found {count(len(short), word)} with fewer cells than the header, starting at "
            f"{word} {short[0]}. The cells at the end count as missing."
        )


def _collect(rows: Iterator[Row], width: int, shown: str, unit: str) -> pd.DataFrame:
    """Text is packed into Arrow arrays block by block; a sheet's cells keep their types."""
    numbers: list[int] = []
    blocks: list[list[Any]] = [[] for _ in range(width)]
    while block := list(islice(rows, max(500, _BLOCK // width))):
        numbers += [number for number, _ in block]
        check_shape(len(numbers), width, shown)
        for column, cells in zip(blocks, zip(*(c for _, c in block), strict=True), strict=True):
            if unit == LINE:
                column.append(pa.array(cells, pa.large_string()))
            else:
                column.extend(None if cell == "" else cell for cell in cells)
    columns = [
        pd.Series(pd.arrays.ArrowStringArray(pa.chunked_array(column, pa.large_string())))
        if unit == LINE
        else pd.Series(column, dtype=object)
        for column in blocks
    ]
    frame = pd.DataFrame(dict(enumerate(columns)))
    return frame.set_axis(pd.Index(numbers, dtype="int64", name=unit))
