"""Which lines are the header and the data, and which rows and columns are not observations."""

import re

import numpy as np
import pandas as pd
import pytest

from besovnet.errors import InputError

X, Y = [1.5, 4.25, 2.0, 7.5, 3.0, 6.5], [12, 31, 17, 58, 23, 44]


def lines(pattern):
    return "".join(pattern.format(n=j + 1, x=X[j], y=Y[j]) + "\n" for j in range(6))


@pytest.mark.parametrize(
    "content",
    [
        "Data:  x  y\n" + lines("  {x}  {y}"),
        "# x y\n" + lines("{x} {y}"),
        "# y was read by eye, twice\nx y\n" + lines("{x} {y}") + "# the end\n",
        "x y\n# checked\n" + lines("{x} {y}"),
        '"x" "y"\n' + lines('"{n}0" {x} {y}'),
        '"x","y"\n' + lines('"car {n}",{x},{y}'),
        "x\ty\n" + lines("{n}\t{x}\t{y}"),
        ",x,y\n" + lines("{n},{x},{y}"),
        "x  y  x\n" + lines("{x}  {y}  {x}"),
        "x,y" + "," * 300 + "\n" + lines("{x},{y}" + "," * 300),
    ],
    ids=lambda text: ascii(text[:14]),
)
def test_each_name_stands_over_its_own_values(read, content):
    data = read(content).training_data("y")
    assert data.X.to_dict("list") == {"x": X}
    assert data.y.tolist() == Y


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("sample y x\n" + lines("{y} {x}"), {"delimiter": " "}, "3 names, but line 2 and all"),
        ("x,z,y\n" + lines("{x},{y}"), {}, "3 names, but line 2 and all"),
        ("x,y\n" + lines("{n},{y},5"), {}, "Line 2 has 3 cells"),
        ("x\ty\n" + lines("{x}\t{y}\tok"), {}, "Line 2 has 3 cells"),
        ('town,y\nBern,1\n",2\n",3\nChur,4\n', {}, "quote that opens in line 3"),
        ('y;town\n1;Bern\n2;"\n3;"\n4;Chur\n', {}, "quote that opens in line 3"),
        ('pipe,y\n"steel,1\niron,2\n5",3\n', {}, "line 2"),
    ],
    ids=lambda value: ascii(value)[:14],
)
def test_rows_that_disagree_with_their_header_are_refused(read, content, options, message):
    with pytest.raises(InputError, match=message):
        read(content, **options)


def test_a_quoted_cell_may_still_span_lines(read):
    table = read('x,address,y\n1,"2 High St, Flat 3\nLeeds, UK",5\n2,none,6\n')
    assert table.cells["y"].tolist() == ["5", "6"]


def test_comments_above_a_file_with_no_header(read):
    content = "#Gauge\n# taken at the north end\n#\n" + lines("{n}  {x}  {y}")
    table = read(content, ["column3"], header_row=0)
    assert table.cells.shape == (6, 3)
    assert table.training_data("column3").y.tolist() == Y


def test_a_cell_that_spells_the_target_is_no_header(read):
    table = read(",use,cost\n0,food,1\n1,cost,4\n2,food,9\n", ["cost"])
    assert table.training_data("cost").y.tolist() == [1, 4, 9]


@pytest.mark.parametrize("index", [[5, 3, 9, 8, 1, 0], list("abcdef"), np.sqrt([1, 2, 3, 5, 6, 7])])
def test_the_unnamed_index_of_a_parquet_file_is_no_input(read, index):
    content = pd.DataFrame({"x": X, "y": Y}, index).to_parquet()
    assert list(read(content).training_data("y").X) == ["x"]
    assert read(content).training_data("y", features=["__index_level_0__"]).X.shape == (6, 1)


FIRST, SECOND = "a,1.5,12\na,4.25,31\na,2,17\n", "b,7.5,58\nb,3,23\nb,6.5,44\n"


@pytest.mark.parametrize(
    ("body", "line"),
    [
        ("Total,24.75,185\n" + FIRST + SECOND, 2),
        (FIRST + SECOND + "\n,24.75,185\n", 9),
        (FIRST + "Subtotal,7.75,60\n" + SECOND + "Subtotal,17,125\nTotal,24.75,185\n", 5),
        ("a total,7.75,60\n" + FIRST + "b total,17,125\n" + SECOND, 2),
        (FIRST + SECOND + "Average,4.125,30.83\n", 8),
    ],
    ids=["top", "unlabelled", "subtotals", "leading subtotals", "average"],
)
def test_totals_are_left_out_by_line(read, body, line):
    table = read("g,x,y\n" + body)
    assert table.training_data("y").y.tolist() == Y
    assert f"starting at line {line}." in table.notices[0]


def test_a_total_that_is_a_category_stays(read):
    table = read("g,x,y\n" + FIRST + "Total,3,20\n" + SECOND)
    assert len(table.cells) == 7
    assert "labelled as totals, starting at line 5" in table.notices[0]
    assert len(read("g,x,y\n" + FIRST + "Total,7.75,60\n", labels={"Total"}).cells) == 4


TABLE = "g,x,y\n" + FIRST + SECOND


@pytest.mark.parametrize(
    "below",
    [
        "\nBy year\ng,x,y\n2021,75,143\n2022,78,154\n",
        "By year\ng,x,y\n2021,75,143\n",
        "\nyear,rain,sun,wind\n2021,75,143,2\n",
        "\nWeighed,after,drying\n,see the,notebook\n",
        "\nRemarks\n1.,wet ground,\n",
        "\ny: the yield\nCopyright, 2024\n",
        "\nyear,n,sd,y\n2021,3,1.5,40\n2022,4,2.5,50\n2023,5,2,60\n",
    ],
    ids=lambda text: ascii(text[:14]),
)
def test_a_table_ends_where_its_shape_does(read, below):
    table = read(TABLE + below)
    assert table.training_data("y").y.tolist() == Y
    assert re.match("The table ends at line 7, .*--last-row", table.notices[0])


@pytest.mark.parametrize(
    "between", ["\n", "\ng,x,y\n", "\nSecond batch\n", "\nc,NA,unknown\n", "\n# more\ng,x,y\n"]
)
def test_rows_of_the_same_shape_continue_a_table(read, between):
    assert read("g,x,y\n" + FIRST + between + SECOND).training_data("y").y.tolist() == Y


def test_the_last_row_may_be_named(read):
    pages = "g,x,y\n" + FIRST + "\nPage 2\ng,x,y\n" + SECOND
    with pytest.raises(InputError, match=r"Perhaps the table ends at line 4.*--last-row"):
        read(pages)
    assert read(TABLE + "\nSummary\nLeast,1.5,12\n").notices[0].endswith("give --last-row 7.")
    assert read(pages, last_row=9).training_data("y").y.tolist() == Y[:5]
    with pytest.raises(InputError, match=r"'drying' in line 8.*give --last-row 7\."):
        read(TABLE + "Weighed,after,drying\n").training_data("y", numeric=["y"])
    assert len(read(TABLE + "Weighed,after,drying\n", last_row=7).cells) == 6
    assert len(read(pd.DataFrame({"y": Y}).to_parquet(), last_row=4).cells) == 4
