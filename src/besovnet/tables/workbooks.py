"""The rows of an Excel workbook's sheets. Cells keep their types; formulas give saved values."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

from besovnet.errors import InputError
from besovnet.tables.layout import Header, Row
from besovnet.tables.wording import find_name, listing, quote, suggestion

Sheets = dict[str, Callable[[], Iterator[Row]]]


def read_sheet(
    content: bytes, old: bool, sheet: str | None, header: Header, shown: str
) -> tuple[Iterator[Row], list[str]]:
    """The rows of the named sheet, or else of the only one with the expected columns."""
    with _reading(shown):
        sheets, hidden = _open_xls(content) if old else _open_xlsx(content)
    names = list(sheets)
    if sheet is not None:
        found = find_name(sheet, names, "sheet")
        if found is None:
            raise InputError(
                f"There is no sheet {quote(sheet)} in {shown}. {suggestion(sheet, names, 'sheet')}"
            )
        return _guarded(sheets[found], shown), []

    visible = [name for name in names if name not in hidden]
    samples = {name: header.sample(_guarded(sheets[name], shown)) for name in visible}
    hits = {name: header.locate(sample)[1] for name, sample in samples.items() if sample}
    if not hits:
        raise InputError(f"There is nothing in {shown}.")
    best = [name for name in hits if hits[name] == max(hits.values())]
    if len(best) > 1:
        raise InputError(f"In {shown}, the sheets {listing(best)} hold data. Choose with --sheet.")
    notices = [f"Read the sheet {quote(best[0])}. For another, give --sheet."] * (len(hits) > 1)
    return _guarded(sheets[best[0]], shown), notices


def _open_xlsx(content: bytes) -> tuple[Sheets, set[str]]:
    import openpyxl
    from openpyxl.cell.read_only import EMPTY_CELL

    formulas = cache(partial(_formula_cells, content))

    def rows(name: str) -> Iterator[Row]:
        values = book[name]
        values.reset_dimensions()  # Some programs record the wrong size.
        for number, cells in enumerate(values.iter_rows(), 1):
            # A cell that is in the file but has no value is either just formatted, or a formula.
            for cell in cells:
                empty = cell.value is None and cell.data_type == "n" and cell is not EMPTY_CELL
                if empty and cell.coordinate in formulas(name):
                    raise InputError(
                        f"The formula in cell {cell.coordinate} of the sheet {quote(name)} has no "
                        "saved value. Open the workbook in a spreadsheet program and save it again."
                    )
            yield number, _trimmed([cell.value for cell in cells])

    book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
    hidden = {sheet.title for sheet in book.worksheets if sheet.sheet_state != "visible"}
    return {sheet.title: partial(rows, sheet.title) for sheet in book.worksheets}, hidden


def _formula_cells(content: bytes, name: str) -> set[str]:
    import openpyxl

    sheet = openpyxl.load_workbook(io.BytesIO(content), read_only=True)[name]
    sheet.reset_dimensions()
    return {cell.coordinate for row in sheet.iter_rows() for cell in row if cell.data_type == "f"}


def _open_xls(content: bytes) -> tuple[Sheets, set[str]]:
    import xlrd

    def value(cell: Any) -> Any:
        if cell.ctype == xlrd.XL_CELL_DATE:
            return xlrd.xldate_as_datetime(cell.value, book.datemode)
        if cell.ctype == xlrd.XL_CELL_BOOLEAN:
            return bool(cell.value)
        if cell.ctype == xlrd.XL_CELL_NUMBER and cell.value.is_integer():
            return int(cell.value)
        return "#N/A" if cell.ctype == xlrd.XL_CELL_ERROR else cell.value

    def rows(sheet: Any) -> Iterator[Row]:
        for number, cells in enumerate(sheet.get_rows(), 1):
            yield number, _trimmed([value(cell) for cell in cells])

    book = xlrd.open_workbook(file_contents=content, logfile=io.StringIO(), ragged_rows=True)
    hidden = {sheet.name for sheet in book.sheets() if sheet.visibility}
    return {sheet.name: partial(rows, sheet) for sheet in book.sheets()}, hidden


def _trimmed(cells: list[Any]) -> list[Any]:
    while cells and cells[-1] in (None, ""):
        cells.pop()
    return cells


def _guarded(rows: Callable[[], Iterator[Row]], shown: str) -> Iterator[Row]:
    with _reading(shown):
        yield from rows()


@contextmanager
def _reading(shown: str) -> Iterator[None]:
    """Damage surfaces from the zip, XML and workbook layers as errors of many types."""
    try:
        yield
    except (InputError, MemoryError, ImportError):
        raise
    except Exception as error:
        raise InputError(
            f"Cannot read the workbook {shown}: it is damaged or has a password "
            f"({quote(error)}). Save it again as .xlsx or CSV."
        ) from None
