import datetime
import io
import re
import zipfile

import openpyxl
import pytest
import xlwt

from besovnet.errors import InputError

ROWS = [["Sales"], ["region", "x", "y"], ["North", 1, 5], [None, 2, 7], ["South", 4, 6]]


def xlsx(rows, merged=(), **cells):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for span in merged:
        book.active.merge_cells(span)
    for place, value in cells.items():
        book.active[place] = value
    book.save(content := io.BytesIO())
    return content.getvalue()


def with_saved_values(content, values):
    """The workbook, as if its formulas had been saved with these values."""
    values, source = iter(values), zipfile.ZipFile(io.BytesIO(content))
    with zipfile.ZipFile(changed := io.BytesIO(), "w") as target:
        for name in source.namelist():
            text = source.read(name).decode()
            target.writestr(
                name, re.sub(r"<v ?/>|<v></v>", lambda _: f"<v>{next(values)}</v>", text)
            )
    return changed.getvalue()


def test_merged_cells_each_have_the_value_but_a_title_stays_a_title(read):
    content = xlsx([*ROWS, [], ["Figures are provisional"]], ["A1:C1", "A3:A4", "A7:C7"])
    assert read(content).training_data("y").X["region"].tolist() == ["North", "North", "South"]


def test_old_workbooks_have_merged_cells_times_and_durations(read):
    book = xlwt.Workbook()
    sheet = book.add_sheet("runs")
    for column, name in enumerate(["team", "start", "took", "y"]):
        sheet.write(0, column, name)
    sheet.write_merge(1, 2, 0, 0, "red")
    for row, (start, hours) in enumerate([(datetime.time(6, 30), 1.5), (datetime.time(18), 30)], 1):
        sheet.write(row, 1, start, xlwt.easyxf(num_format_str="hh:mm"))
        sheet.write(row, 2, hours / 24, xlwt.easyxf(num_format_str="[h]:mm:ss"))
        sheet.write(row, 3, row)
    book.save(content := io.BytesIO())
    X = read(content.getvalue()).training_data("y").X
    assert X.to_dict("list") == {"team": ["red", "red"], "start": [6.5, 18], "took": [1.5, 30]}


def test_zeros_that_stand_in_for_formulas_are_refused(read):
    content = xlsx([["x", "y"], ["=B2-3", 3], ["=B3-3", 5]])
    with pytest.raises(InputError, match=r"cell A2 .* never calculated. Open .* and save"):
        read(with_saved_values(content, [0, 0]))
    assert read(with_saved_values(content, [0, 2])).cells["x"].tolist() == [0, 2]


@pytest.mark.parametrize("place", ["XFD2", "XFD4"])
def test_a_stray_cell_far_to_the_right_costs_one_column(read, place):
    table = read(xlsx(ROWS, **{place: "oops"}))
    assert table.cells.shape == (3, 4)
    assert table.training_data("y").y.tolist() == [5, 7, 6]


def test_notes_under_a_blank_row_are_no_data(read):
    table = read(xlsx([*ROWS, [], ["Counted", "by", "hand"], [None, "see the", "log"]]))
    assert table.training_data("y").y.tolist() == [5, 7, 6]
    assert table.notices[1].startswith("The table ends at row 5")
