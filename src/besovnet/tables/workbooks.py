"""Reads an Excel sheet's rows. Cells keep their types, and formulas give their saved values.

python-calamine reads .xls. For .xlsx it cannot tell a formula from its value, and it fills the
whole rectangle up to a stray cell, which can take gigabytes; so openpyxl streams those.
"""

import io
import re
import warnings
from collections.abc import Iterator
from typing import Any
from xml.etree import ElementTree

import pandas as pd
from openpyxl.reader.excel import ExcelReader
from openpyxl.utils import range_boundaries
from python_calamine import CalamineWorkbook, SheetVisibleEnum

from besovnet.errors import InputError
from besovnet.tables.layout import Layout, Row, named
from besovnet.tables.limits import check_shape
from besovnet.tables.values import SHEET_ROW
from besovnet.tables.wording import listing, quote, require_name

Merged = tuple[tuple[int, int], tuple[int, int]]  # the first and last (row, column), from 0


def read_sheet(content: bytes, kind: str, sheet: str | None, layout: Layout) -> pd.DataFrame:
    """The table in the named sheet, or else in the only one with the expected columns."""
    with warnings.catch_warnings(action="ignore"):  # openpyxl warns of styles and the like.
        book = _Xls(content) if kind == "xls" else _Xlsx(content)
        sheet = sheet or _likely_sheet(book, layout)
        sheet = require_name(sheet, list(book.visible), f"in {layout.shown}", "sheet")
        titles, rows = layout.table(_filled(book.rows(sheet), book.merged(sheet)))
        # Only the values are kept, since a stray one can be thousands of columns from the table.
        records, columns = {}, {j for j, title in enumerate(titles) if title}
        for number, cells in rows:
            records[number] = {j: cell for j, cell in enumerate(cells) if cell is not None}
            columns.update(records[number])
            check_shape(len(records), len(columns), layout.shown)
    index = pd.Index(list(records), dtype="int64", name=SHEET_ROW)
    frame = pd.DataFrame(list(records.values()), index, list(columns), dtype=object)
    return named(frame, titles, layout.shown)


def _likely_sheet(book: "_Xls | _Xlsx", layout: Layout) -> str:
    samples = {n: layout.sample(_filled(book.rows(n), [])) for n in book.visible if book.visible[n]}
    hits = {name: layout.locate(sample)[1] for name, sample in samples.items() if sample}
    if not hits:
        raise InputError(f"There is nothing in {layout.shown}.")
    best = [name for name in hits if hits[name] == max(hits.values())]
    if len(best) > 1:
        raise InputError(f"In {layout.shown}, the sheets {listing(best)} hold data. Give --sheet.")
    if len(hits) > 1:
        layout.notices.append(f"Read the sheet {quote(best[0])}. For another, give --sheet.")
    return best[0]


def _filled(rows: Iterator[Any], merged: list[Merged]) -> Iterator[Row]:
    """Each numbered row up to its last value, with merged cells repeating their value."""
    waiting = sorted(merged, reverse=True)
    ranges: list[tuple[int, slice, Any]] = []
    for number, row in enumerate(rows):
        cells = [None if cell == "" else cell for cell in row]
        alone = len(cells) - cells.count(None) == 1 and not ranges
        while waiting and waiting[-1][0][0] == number:
            (_, left), (bottom, right) = waiting.pop()
            # A title or a footnote that is merged across the table stays a single cell.
            if left < len(cells) and not (alone and right > left):
                ranges.append((bottom, slice(left, right + 1), cells[left]))
        for _, span, value in ranges:
            cells += [None] * (span.stop - len(cells))
            cells[span] = [value] * (span.stop - span.start)
        ranges = [entry for entry in ranges if entry[0] > number]
        while cells and cells[-1] is None:
            cells.pop()
        yield number + 1, cells


class _Xls:
    def __init__(self, content: bytes) -> None:
        self.book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets = self.book.sheets_metadata
        self.visible = {sheet.name: sheet.visible == SheetVisibleEnum.Visible for sheet in sheets}

    def rows(self, name: str) -> Iterator[Any]:
        return iter(self.book.get_sheet_by_name(name).to_python(skip_empty_area=False))

    def merged(self, name: str) -> list[Merged]:
        return self.book.get_sheet_by_name(name).merged_cell_ranges or []


class _Xlsx:
    def __init__(self, content: bytes) -> None:
        self.reader = ExcelReader(io.BytesIO(content), read_only=True, data_only=True)
        self.reader.read()
        self.book = self.reader.wb
        self.visible = {each.title: each.sheet_state == "visible" for each in self.book.worksheets}

    def rows(self, name: str) -> Iterator[Any]:
        self.book[name].reset_dimensions()  # Some programs record the wrong size.
        return self.book[name].iter_rows(values_only=True)

    def merged(self, name: str) -> list[Merged]:
        """The merged ranges. The same pass over the sheet refuses uncalculated formulas."""
        paths = {sheet.name: link.target for sheet, link in self.reader.parser.find_sheets()}
        merged: list[Merged] = []
        # For each saved result, the first formula that has it. The key False stands for no result.
        saved: dict[str | bool, str | None] = {}
        for _, part in ElementTree.iterparse(self.reader.archive.open(paths[name])):
            tag = part.tag.rpartition("}")[2]
            if tag == "c" and part.find("{*}f") is not None:
                saved.setdefault(part.findtext("{*}v") or part.get("t") == "str", part.get("r"))
            elif tag == "mergeCell":
                left, top, right, bottom = range_boundaries(part.attrib["ref"])
                merged.append(((top - 1, left - 1), (bottom - 1, right - 1)))
            elif tag == "row":
                part.clear()
        # Programs that cannot calculate save either no results, or zeros and a recalculation flag.
        about = self.reader.archive.read("xl/workbook.xml")
        zeros = set(saved) == {"0"} and re.search(rb'fullCalcOnLoad="(1|true)"', about)
        if zeros or False in saved:
            formula = f"The formula in cell {saved['0' if zeros else False]} of {quote(name)}"
            raise InputError(f"{formula} was never calculated. Open the workbook and save it.")
        return merged
