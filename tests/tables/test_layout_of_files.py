"""Which lines are the header and the data, and which rows and columns are not observations."""

import numpy as np
import pandas as pd
import pytest

from besovnet.errors import InputError
from besovnet.tables.margins import sums_among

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
        ("sample y x\n" + lines("{y} {x}"), {"delimiter": "space"}, "3 names, but line 2 and all"),
        ("x,z,y\n" + lines("{x},{y}"), {}, "3 names, but line 2 and all"),
        ("x,y\n" + lines("{n},{y},5"), {}, "Line 2 has 3 cells"),
        ("x\ty\n" + lines("{x}\t{y}\tok"), {}, "Line 2 has 3 cells"),
        ('town,y\nBern,1\n",2\n",3\nChur,4\n', {}, "line 3.*ditto"),
        ('y;town\n1;Bern\n2;"\n3;"\n4;Chur\n', {}, "line 3.*ditto"),
        ('land,town,y\nCH,Bern,1\n",",2\nCH,Chur,4\n', {}, "Line 3 has ditto"),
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


@pytest.mark.parametrize(
    ("body", "line"),
    [
        (FIRST + "World,0,185\n" + SECOND, 5),
        (FIRST + "a,1,40\nAsia,0,100\n" + SECOND + "b,1,5\nEurope,0,130\n", 6),
    ],
    ids=["total", "subtotals"],
)
def test_a_sum_under_any_label_is_named(read, body, line):
    (notice,) = read("g,x,y\n" + body).training_data("y").notices
    assert notice.startswith(f"In line {line}, 'y' is the sum of other rows")


def test_ordinary_columns_hold_no_sums():
    rng = np.random.default_rng(0)
    for n in (10, 30, 1000):
        for values in (rng.poisson(1, n), rng.lognormal(0, 2, n), rng.normal(size=n), np.arange(n)):
            assert not len(sums_among(values.astype(float)))


def test_a_total_that_is_a_category_stays(read):
    table = read("g,x,y\n" + FIRST + "Total,3,20\n" + SECOND)
    assert len(table.cells) == 7
    assert "labelled as totals, starting at line 5" in table.notices[0]
    assert len(read("g,x,y\n" + FIRST + "Total,7.75,60\n", labels={"Total"}).cells) == 4
