"""Finds the header and the data among a file's rows, and leaves out notes, units and totals."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import compress, dropwhile, islice, takewhile, tee, zip_longest
from typing import Any

import numpy as np
import pandas as pd

from besovnet.errors import InputError
from besovnet.tables.conventions import MISSING, NO_VALUE
from besovnet.tables.limits import check_shape
from besovnet.tables.numbers import matches, read_numbers
from besovnet.tables.values import among, as_text, label, place, tidy
from besovnet.tables.wording import UNNAMED, count, fold, quote

Row = tuple[int, list[Any]]  # its number in the file, and its cells

NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*(e[-+]?\d+)?", re.IGNORECASE)
_SAMPLE_ROWS, _SAMPLE_CELLS = 200, 40_000  # how far to look for the header
_QUANTITY = re.compile(r"\W{0,3}\d")  # the start of a number, an amount or a date
_REMARK = re.compile(r"# |(source|note)s?: ", re.IGNORECASE)  # skipped even if it has several cells
_FOOTNOTE = re.compile(r"#|\*|©|\(?\d+ rows?\b|(source|note|generated|exported)s?\b", re.IGNORECASE)
_METRIC = r"([nµmchkMG]?(m|g|s|h|[lL]|W|Wh|J|N|Pa|V|Hz|mol)[23²³]?/?)+"  # such as kg/m²
_OTHER_UNIT = r"[-%‰$€£¥]|°[CF]?|USD|EUR|GBP|CHF|ppm|ppb|years?|days?|hours?|min|ft|lbs?|mph"
_UNIT = re.compile(rf"\(\D+\)|\[\D+\]|{_OTHER_UNIT}|{_METRIC}")  # or any words in brackets
_TOTAL = r"(?i)^\s*((grand |sub-?)?totals?|sum|(zwischen)?summe|(ins)?gesamt):?\s*$"
_SUBTOTAL = r"(?i)^\s*(sub-?)?total\b|\b(sub-?)?total:?\s*$"  # as in "North total"
_MEAN = r"(?i)^\s*(average|mean|avg):?\s*$"


@dataclass(frozen=True)
class Layout:
    """Where a table lies. Any row number that the user did not give is found from the content."""

    shown: str
    expected: Sequence[str]  # names that the header should have
    header_row: int | None  # 0 if there is no header
    data_row: int | None
    last_row: int | None
    delimiter: str = ""  # A sheet has none.
    word: str = "row"  # what messages call a row
    quoted: bool = False  # whether the text starts with a quote
    notices: list[str] = field(default_factory=list)

    def sample(self, rows: Iterator[Row]) -> list[Row]:
        """The first rows that could be the header, and are not blank. Wide tables give fewer."""
        rows = (row for row in self._from(self.header_row or 0, rows) if texts_of(row[1]))
        if self.header_row == 0:
            rows = dropwhile(lambda row: is_comment(row[1]), rows)
        sample, size = [], 0
        for row in islice(rows, _SAMPLE_ROWS):
            sample.append(row)
            if (size := size + len(row[1])) > _SAMPLE_CELLS and len(sample) > 4:
                break
        return sample

    def locate(self, sample: Sequence[Row]) -> tuple[int, int]:
        """The header's index in `sample`, and how many of the expected names it contains."""
        wanted, rows = set(map(fold, self.expected)), [cells for _, cells in sample]
        filled = [texts_of(cells) for cells in rows]
        words = [[text for text in texts if not NUMBER.fullmatch(text)] for texts in filled]
        hits = [len(wanted.intersection(map(fold, texts))) for texts in words]
        if self.header_row is not None:
            return 0, hits[0]
        usual = sorted(map(len, filled))[len(filled) * 3 // 4]
        is_title = [filled_width(cells) == 1 < usual for cells in rows]
        has_numbers = [texts != own for texts, own in zip(filled, words, strict=True)]

        def score(at: int) -> tuple[int, bool, float]:
            # A comment or a row of data may also contain a name. Of the other rows, the first that
            # heads three rows of numbers wins, or else the widest.
            below = [len(row) for row in compress(rows[at + 1 : at + 4], has_numbers[at + 1 :])]
            heads = below == [len(rows[at])] * 3 and not has_numbers[at]
            width = np.inf if heads else filled_width(rows[at]) - has_numbers[at]
            return hits[at], not is_comment(rows[at]), width

        if with_names := [at for at, hit in enumerate(hits) if hit and not is_title[at]]:
            best = max(with_names, key=score)
            return best, hits[best]
        # Otherwise take the first row that is mostly filled. If that holds only numbers, the names
        # may be in a sparser row above it, as in ",flow".
        best = next(at for at, texts in enumerate(filled) if len(texts) > usual / 2)
        return best - bool(best and not words[best] and not is_title[best - 1]), 0

    def table(self, rows: Iterator[Row]) -> tuple[list[str], Iterator[Row]]:
        """The title of each column, and the rows of data."""
        rows, ahead = tee(rows)
        sample, word = self.sample(ahead), self.word
        if not sample:
            where = f" from {word} {self.header_row} on" if self.header_row else ""
            raise InputError(f"There is nothing in {self.shown}{where}.")
        at, _ = self.locate(sample)
        (start, header), body = sample[at], [row for _, row in sample[at + 1 :]]
        if self.header_row == 0:
            width = max(len(row) for row in [header, *body] if not is_comment(row))
            start, header = start - 1, [f"column{j + 1}" for j in range(width)]
        elif self.header_row is None and all(map(NUMBER.fullmatch, texts_of(header))):
            fault = f"{word.title()} {start} of {self.shown} holds only numbers"
            remedy = f"give --header-row 0; if these are the names, give --header-row {start}"
            raise InputError(f"{fault}. If there is no header, {remedy}.")
        if at:
            took = f"Took {word} {start} as the header, and skipped the text above it."
            self.notices.append(f"{took} To change that, give --header-row.")
        header = self.aligned(header, body)
        check_shape(0, len(header), self.shown)
        titles = [" ".join("".join(texts_of([cell])).split()) for cell in header]
        below = self._from(max(start + 1, self.data_row or 0), rows)
        return titles, self._data_rows(below, header, body[:10])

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

    def without_units(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Drop a first row that gives only units, such as "kg", with numbers below one of them."""
        if self.data_row or len(frame) < 2:
            return frame
        texts = [(label(cell) or "").strip() for cell in frame.iloc[0]]
        if all(_UNIT.fullmatch(text) for text in texts if text):
            for column, text in enumerate(texts):
                if text.strip("-") and np.isfinite(_numbers(frame.iloc[1:50, column])).any():
                    self.notices.append(f"Skipped {place(frame, 0)} for its unit {quote(text)}.")
                    return frame.iloc[1:]
        return frame

    def without_totals(self, frame: pd.DataFrame, known: Collection[str]) -> pd.DataFrame:
        """Drop the rows that are labelled as totals or averages, if their numbers agree with that.

        A label that is a `known` level from training never marks a total.
        """
        if len(frame) < 3 or frame.shape[1] < 2:
            return frame
        totals, sums, means, dropped = np.zeros((4, len(frame)), bool)
        for _, cells in frame.iloc[:, :3].items():
            text = as_text(cells)
            unknown = ~among(text, [name.lower() for name in known])
            totals |= matches(text, _TOTAL) & unknown
            sums |= totals | (matches(text, _SUBTOTAL) & unknown)
            means |= matches(text, _MEAN) & unknown
        means[1:-3] = False  # In the middle of a table, "Average" is a rating.
        # A total in the last row may have no label. In a short table, that could match by chance.
        sums[-1] |= len(frame) > 5 and not (label(frame.iloc[-1, 0]) or "").strip()
        if len(rows := np.flatnonzero(sums | means)):
            dropped[rows] = _are_summaries(frame, rows, means[rows])
        if dropped.any():
            found, first = count(dropped.sum(), "row"), place(frame, int(dropped.argmax()))
            self.notices.append(f"Skipped {found} of totals or averages, starting at {first}.")
        if (kept := totals & ~dropped).any():
            found, first = count(kept.sum(), "row"), place(frame, int(kept.argmax()))
            where = f"starting at {first}: they are not sums"
            self.notices.append(f"Kept {found} labelled as totals, {where}.")
        return frame[~dropped] if dropped.any() else frame

    def _from(self, first: int, rows: Iterator[Row]) -> Iterator[Row]:
        rows, last = dropwhile(lambda row: row[0] < first, rows), self.last_row
        return takewhile(lambda row: row[0] <= last, rows) if last else rows

    def _data_rows(
        self, rows: Iterator[Row], header: list[Any], examples: list[list[Any]]
    ) -> Iterator[Row]:
        """The rows that are not blanks, comments, repeated headers or footnotes.

        The table ends where its shape does: at a header or a row of another width under a title,
        or at a row that stands apart and has words where the `examples` have quantities.
        """
        names, width = texts_of(header), len(header)
        columns = zip_longest(*map(_quantities, examples))
        shape = [column.count(True) > column.count(False) for column in columns]
        skipped: list[int] = []
        titles: list[Row] = []  # rows with a single text, which are data only if more data follow
        doubtful: list[int] = []  # the rows of data that such titles followed
        last, apart = 0, False  # the last row of data, and whether a blank or a title followed it
        for number, cells in rows:
            is_whole = len(cells) == width > 1 and cells[0] not in (None, "", "#")
            if is_whole and not apart and str(cells[-1]).strip() not in ("", names[-1]):
                yield (last := number), cells  # The usual row needs none of the checks below.
                continue
            texts, is_uneven = texts_of(cells), bool(self.delimiter) and len(cells) != width
            first, is_header = "".join(texts[:1]), width > 1 and texts == names
            is_remark = (apart or len(cells) != width) and _REMARK.match(first)
            is_lone = width > 1 and len(texts) == 1 and not NUMBER.fullmatch(first)
            found = set(compress(_quantities(cells), shape)) - {None} if apart else set()
            is_prose = found == {False} and not is_header  # Words stand where quantities should.
            if not texts and (width > 1 or cells != [""]):
                apart = True
            elif is_remark or (is_comment(cells) and (len(cells) < width or self.delimiter == " ")):
                skipped.append(number)
            elif is_lone and (apart or _FOOTNOTE.match(first) or (is_uneven and len(cells) == 1)):
                titles, apart = [*titles, (number, cells)], True
            elif last and not self.last_row and (is_prose or (titles and (is_header or is_uneven))):
                self._end_at(last, len(titles) + 1 + sum(bool(texts_of(row)) for _, row in rows))
                titles = []
            elif is_header:
                skipped += [number, *(title[0] for title in titles)]
                titles, apart = [], False
            else:
                doubtful += [last] if titles and last and not self.last_row else []
                yield from [*titles, (number, cells)]
                titles, last, apart = [], number, False
        if doubtful:
            doubt = f"A title follows {self.word} {doubtful[0]}, and the rows below it are kept."
            self.notices.append(f"{doubt} If they are no data, give --last-row {doubtful[0]}.")
        if skipped := skipped + [number for number, _ in titles]:
            where = f"{count(len(skipped), self.word)} of notes or repeated names"
            self.notices.append(f"Skipped {where}, from {self.word} {min(skipped)} on.")

    def _end_at(self, last: int, rest: int) -> None:
        """Say that the table ends. If that would leave out most of the file, the user decides."""
        ending = f"ends at {self.word} {last}, above {count(rest, self.word)} of another shape"
        if rest > last:
            raise InputError(f"Perhaps the table {ending}. Say where it ends with --last-row.")
        self.notices.append(f"The table {ending}. To change that, give --last-row.")


def named(frame: pd.DataFrame, titles: Sequence[str], shown: str) -> pd.DataFrame:
    """Give titles to columns that are labelled by position. Drop the empty and duplicate ones."""
    kept: dict[str, int] = {}
    for position in sorted(frame):
        title = titles[position] if position < len(titles) else ""
        if title in kept and not frame[position].equals(frame[kept[title]]):
            remedy = "Rename them, or give --header-row if that is not the header."
            raise InputError(f"In {shown}, several columns are named {quote(title)}. {remedy}")
        if title or texts_of(frame[position].unique()):
            kept.setdefault(title or f"{UNNAMED}{position}", position)
    return frame[list(kept.values())].set_axis(list(kept), axis=1)


def _are_summaries(frame: pd.DataFrame, rows: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Which `rows` are totals or means of other rows, in at least half of their columns."""
    votes, voters = np.zeros((2, len(rows)))
    for _, cells in frame.items():
        values = _numbers(cells)
        own, data = values[rows], np.isfinite(values)
        data[rows] = False
        if data.sum() < 2 or not np.ptp(values[data]):
            continue
        running = np.cumsum(np.where(data, values, 0))
        # A total may sum the rows since the last one, or up to the next, or all above it, or all.
        runs = np.diff([0, *running[rows], running[-1]])
        totals = np.array([runs[:-1], runs[1:], running[rows], np.full(len(rows), running[-1])])
        is_sum = (np.abs(own - totals) < 1e-3 * np.abs(totals)).any(axis=0)
        # The last of a few values may be their mean by chance.
        is_mean = np.abs(own - values[data].mean()) <= 0.02 * values[data].std()
        votes += np.where(means, is_mean & (data.sum() > 4), is_sum)
        voters += np.isfinite(own) & (own != 0)
    return (votes > 0) & (2 * votes >= voters)


def _numbers(cells: pd.Series) -> np.ndarray:
    readings = read_numbers(tidy(as_text(cells)))
    return readings.under("," if readings.only(",").any() else ".")


def texts_of(cells: Sequence[Any]) -> list[str]:
    """The text of the cells that are not blank."""
    texts = (cell if isinstance(cell, str) else label(cell) or "" for cell in cells)
    return [stripped for text in texts if (stripped := text.strip().strip("\ufeff\x00\x1a"))]


def filled_width(cells: Sequence[Any]) -> int:
    """The number of cells up to and including the last one that is not blank."""
    return next((j for j in range(len(cells), 0, -1) if texts_of(cells[j - 1 : j])), 0)


def is_comment(cells: Sequence[Any]) -> bool:
    return bool(re.match(r"#(?![A-Z]{2}|N/A|\d|\w{6}$)", str(cells[0])))  # not #REF!, #12, #ff0000


def _quantities(cells: Sequence[Any]) -> list[bool | None]:
    """Whether each cell is a quantity or a word. It is None for a missing value."""
    texts = [(label(cell) or "").strip().lower() for cell in cells]
    return [None if text in MISSING + NO_VALUE else bool(_QUANTITY.match(text)) for text in texts]
