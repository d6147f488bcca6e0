"""A file as people save it gives the same table as a clean one, or a message with the remedy."""

import bz2
import datetime
import gzip
import io
import lzma
import random
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from storage.round_trip import through_json

from besovnet.encoding.encoder import Encoder
from besovnet.errors import InputError
from besovnet.tables import limits
from besovnet.tables.conventions import Style
from besovnet.tables.reading import read_table

CLEAN = """\
city,area,day,price
Zürich,143.5,2023-01-13,31578.25
Genève,,2023-02-01,950.5
Zürich,-20.25,2023-03-05,1200
Bern,1080,2023-11-30,7400.75
"""
EUROPEAN = """\
city;area;day;price
Zürich;143,5;13.01.2023;31.578,25
Genève;;01.02.2023;950,5
Zürich;-20,25;05.03.2023;1.200
Bern;1.080;30.11.2023;7.400,75
"""
AMERICAN = """\
city,area,day,price
Zürich,143.5,1/13/23,"$31,578.25"
Genève,#N/A,2/1/23,$950.50
Zürich,(20.25),3/5/23,"$1,200"
Bern,"1,080",11/30/23,"$7,400.75"
"""
SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "spaces between cells": CLEAN.replace(",,", ",NA,").replace(",", "   "),
    "european": EUROPEAN,
    "european with spaces in numbers": EUROPEAN.replace("31.", "31\u202f").replace(";1.", ";1 "),
    "declared delimiter": "sep=;\n" + EUROPEAN,
    "declared comma": "sep=,\n" + CLEAN,
    "american": AMERICAN,
    "month names": CLEAN.replace("2023-01-13", "13 Jan 2023").replace("2023-02-01", "01-Feb-23"),
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "windows encoding": EUROPEAN.encode("cp1252"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "decomposed accents": CLEAN.replace("ü", "u\u0308", 1),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "utf-32": CLEAN.encode("utf-32"),
    "title": "Flats, by price\n\n" + CLEAN,
    "padded title": "price,,,\nExported:,today,,\n,,,\n" + CLEAN,
    "comments": "# made by a script\n" + CLEAN.replace("Bern", "# checked\nBern"),
    "blank rows": CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "stray spaces": CLEAN.replace(",", " , ").replace("Bern", "\xa0Bern\x00"),
    "spaces before quotes": AMERICAN.replace(',"', ', "'),
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "units": CLEAN.replace("price\n", "price\n,m²,,[CHF]\n"),
    "total": CLEAN + "Total,1203.25,,41129.5\n",
    "footnotes": CLEAN + "\nSource: the land registry, 2023\nAll prices are gross\n",
    "repeated header": CLEAN.replace("Bern", "city,area,day,price\nBern"),
    "other minus and digits": CLEAN.replace("-20", "\u221220").replace("1080", "１０８０"),
    "capital header": CLEAN.replace("price", "PRICE"),
} | {
    f"missing as {word}": CLEAN.replace(",,", f",{word},")
    for word in ("NA", "n/a", "NaN", "null", "None", "-", "?", ".", "#DIV/0!")
}


def assert_is_the_clean_table(table):
    X, y, *_ = table.training_data("price")
    assert list(X.columns) == ["city", "area", "day"]
    assert list(X["city"]) == ["Zürich", "Genève", "Zürich", "Bern"]
    np.testing.assert_array_equal(X["area"], [143.5, np.nan, -20.25, 1080])
    assert list(X["day"].astype(str)) == ["2023-01-13", "2023-02-01", "2023-03-05", "2023-11-30"]
    assert list(y) == [31578.25, 950.5, 1200, 7400.75]
    assert len(table.cells) == 4


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(content := io.BytesIO())
    return content.getvalue()


def column(table, name="x", **options):
    return table.training_data("y", **options)[0][name].tolist()


def with_y(cells, delimiter=";"):
    return f"x{delimiter}y\n" + "".join(f"{cell}{delimiter}{j}\n" for j, cell in enumerate(cells))


@pytest.mark.parametrize("how", SAVED)
def test_a_saved_file_reads_as_the_clean_one(read, how):
    assert_is_the_clean_table(read(SAVED[how], ["price"]))


@pytest.mark.parametrize("how", ["clean", "european", "title", "padded title", "tabs"])
def test_a_mistyped_target_gets_a_suggestion(read, how):
    with pytest.raises(InputError, match=r"Did you mean 'price'\? The columns are 'city', 'area'"):
        read(SAVED[how], ["prise"]).training_data("prise")


def test_excel_with_a_title_a_margin_and_numbers_as_text(read):
    rows = [
        ["Flats"],
        [],
        [None, "city", "area", "day", "price"],
        [None, "Zürich", 143.5, datetime.date(2023, 1, 13), 31578.25, None, "check this"],
        [None, "Genève", "#N/A", datetime.date(2023, 2, 1), "950,5"],
        [None, "Zürich", -20.25, "2023-03-05", 1200],
        [None, "Bern", "1080", datetime.date(2023, 11, 30), 7400.75],
    ]
    assert_is_the_clean_table(read(workbook(Notes=[["Read me"]], Flats=rows), ["price"]))


def test_old_excel():
    assert_is_the_clean_table(read_table(Path(__file__).with_name("flats.xls"), ["price"]))


def test_parquet_zip_and_standard_input(read, monkeypatch):
    frame = pd.read_csv(io.StringIO(CLEAN), parse_dates=["day"])
    assert_is_the_clean_table(read(frame.to_parquet()))
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("flats.csv", CLEAN)
    assert_is_the_clean_table(read(content.getvalue(), ["price"]))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(EUROPEAN.encode("utf-16"))))
    assert_is_the_clean_table(read_table("-", ["price"]))


def zipped(**members):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


def test_an_archives_member_is_known_by_its_content(read):
    frame = pd.read_csv(io.StringIO(CLEAN))
    sheet = workbook(
        A=[list(frame), *frame.astype(object).where(frame.notna(), None).values.tolist()]
    )
    for members in (
        {"flats.parquet": frame.to_parquet()},
        {"data/": "", "data/flats": CLEAN, "data/.DS_Store": "x", "__MACOSX/flats": "x"},
        {"flats.csv.gz": gzip.compress(CLEAN.encode())},
        {"flats.xlsx": sheet, "LICENSE": "Free to use"},
    ):
        assert_is_the_clean_table(read(zipped(**members), ["price"]))
    with pytest.raises(InputError, match=r"holds 'a\.csv', 'b\.parquet'"):
        read(zipped(**{"a.csv": CLEAN, "b.parquet": frame.to_parquet()}))
    with pytest.raises(InputError, match="an archive with no table"):
        read(zipped(outer=zipped(inner=CLEAN)))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-32"])
@pytest.mark.parametrize("text", ["°C ± ½ µg", "€ £ §", "ÀÉÎÕÜ", "“x” – é"])
def test_symbols_do_not_mislead_the_encoding(read, encoding, text):
    table = read(f"{text};y\n{text};1\n".encode(encoding))
    assert table.cells.iloc[0, 0] == text
    assert bool(table.notices) == (encoding == "cp1252")


@pytest.mark.parametrize(("encoding", "city"), [("utf-16-be", "Bern"), ("shift_jis", "東京、港区")])
def test_other_encodings_are_refused_with_the_option_that_reads_them(read, encoding, city):
    content = f"city,y\n{city},1\n".encode(encoding)
    with pytest.raises(InputError, match="--encoding"):
        read(content)
    assert read(content, encoding=encoding).cells["city"].tolist() == [city]


def test_a_wrong_encoding_is_not_called_damage(read):
    with pytest.raises(InputError, match="Give the right --encoding"):
        read(CLEAN.encode("cp1252"), encoding="utf-8")


def test_a_code_matches_its_value_in_single_precision(read):
    frame = pd.DataFrame({"x": np.float32([99.9, 2.5, 99.8]), "big": 1e8, "y": [1, 2, 4]})
    style = Style(missing=("99.9", "99999999"))
    for content in (frame.to_parquet(), frame.astype(float).to_csv(index=False)):
        data = read(content, style=style).training_data("y")
        assert data.X.isna().to_dict("list") == {"x": [True, False, False], "big": [False] * 3}
    encoder = replace(Encoder.fit(data.X), style=data.style)
    assert encoder.table(frame)["x"].isna().tolist() == [True, False, False]


def test_two_likely_sheets_need_a_choice(read):
    content = workbook(A=[["x", "y"], [1, 2], [3, 4]], B=[["x", "y"], [5, 6], [1.234, 8]])
    with pytest.raises(InputError, match=r"'A', 'B'.*--sheet"):
        read(content)
    assert column(read(content, sheet="b", style=Style(decimal=","))) == [5, 1.234]


def test_a_formula_with_no_saved_value_is_not_taken_for_a_gap(read):
    with pytest.raises(InputError, match="formula in cell A3"):
        read(workbook(A=[["x", "y"], [1, 2], ["=A2+1", 4], [5, 6]]))


@pytest.mark.parametrize(
    ("cells", "delimiter", "values"),
    [
        (["1.234", "2.500"], ",", [1.234, 2.5]),
        (["1,234", "0,500"], ";", [1.234, 0.5]),
        (["1,234", "1,234,567"], ";", [1234, 1234567]),
        (['"1,120"', "963"], ",", [1120, 963]),
        (["1.120", "963"], ";", [1120, 963]),
        (["1'234.5", "12,34,567", "5-", "+1e3"], ";", [1234.5, 1234567, -5, 1000]),
        (["12.3%", "5 %", "0"], ",", [0.123, 0.05, 0]),
        (["(2,5 %)", "1.200,5%"], ";", [-0.025, 12.005]),
        (["13:30", "1:15 am"], ",", [13.5, 1.25]),
        (["007", *map(str, range(10, 30))], ",", [7, *range(10, 30)]),
        (["01", "02", "10"], ",", ["01", "02", "10"]),
        (["None", "Brick", "+", "-"], ",", ["None", "Brick", "+", "-"]),
        (["Jan-20", "2020 Q2"], ",", [pd.Timestamp("2020-01-01"), pd.Timestamp("2020-04-01")]),
        (
            ["01/2020", "2020M02", "Q3 2020"],
            ",",
            list(pd.to_datetime(["2020-01", "2020-02", "2020-07"])),
        ),
        (["1 days 18:45:00", "2 days", "1 day, 0:30:00"], ";", [42.75, 48, 24.5]),
        (["-1 days +23:00:00", "100:30:00"], ",", [-1, 100.5]),
        (["30 days", "60 days", "1 year"], ",", ["30 days", "60 days", "1 year"]),
        (["1.2.3", "1.2.4"], ",", ["1.2.3", "1.2.4"]),
    ],
)
def test_cells_get_their_value(read, cells, delimiter, values):
    assert column(read(with_y(cells, delimiter))) == values


@pytest.mark.parametrize(("mark", "values"), [(".", [1234, 2500]), (",", [1.234, 2.5])])
def test_an_ambiguous_number_names_its_flag(read, mark, values):
    content = with_y(["1,234", "2,500"])
    with pytest.raises(InputError, match=r"'x' has '1,234' in line 2.*--decimal"):
        column(read(content))
    assert column(read(content, style=Style(decimal=mark))) == values


@pytest.mark.parametrize(("order", "month"), [("dmy", 2), ("mdy", 1)])
def test_an_ambiguous_date_names_its_flag(read, order, month):
    content = with_y(["01/02/2024", "03/04/2024"])
    with pytest.raises(InputError, match=r"'01/02/2024' in line 2.*--date-order dmy"):
        column(read(content))
    assert column(read(content, style=Style(date_order=order)))[0].month == month


def test_a_stray_word_is_refused_and_both_remedies_work(read):
    content = with_y(["1", "2", "oops", "4"])
    with pytest.raises(InputError, match=r"'oops' in line 4.*--missing 'oops'.*--categorical 'x'"):
        column(read(content))
    np.testing.assert_equal(
        column(read(content, style=Style(missing=("oops",)))), [1, 2, np.nan, 4]
    )
    assert column(read(content), categorical=["X"]) == ["1", "2", "oops", "4"]


def test_a_numeric_code_for_missing_matches_by_value(read):
    table = read("x,y\n-999.0,1\n2.5,2\n3,-999\n", style=Style(missing=("-999",)))
    np.testing.assert_array_equal(column(table), [np.nan, 2.5])


def test_rows_with_no_target_are_dropped_and_counted(read):
    table = read("x,y\n1,5\nnot measured,\n3,NA\n4,6\n")
    assert column(table) == [1, 4]
    assert table.notices == ["Dropped 2 rows with no 'y', starting at line 3; 2 remain."]


def test_choosing_columns(read):
    table = read('"a, b",c,id,y\n1,2,1,3\n4,5,2,6\n5,6,3,7\n')

    def used(**options):
        return Encoder.fit(table.training_data("y", **options)[0]).columns

    assert used() == ("a, b", "c")
    assert used(drop=["a, b"]) == ("c",)
    assert used(features=["C,ID"]) == ("c", "id")
    for options, message in [
        ({"features": ["y"]}, "cannot also be"),
        ({"drop": ["d"]}, "no column 'd' for --drop"),
        ({"features": ["c"], "drop": ["c"]}, "No column is left"),
    ]:
        with pytest.raises(InputError, match=message):
            used(**options)


@pytest.mark.parametrize("option", ["numeric", "categorical"])
def test_an_identifier_is_left_out_beside_a_column_whose_kind_is_stated(read, option):
    data = read("id,x,y\n1,2,3\n2,5,6\n3,5,7\n").training_data("y", **{option: ["x"]})
    assert list(data.X) == ["x"]


def test_a_file_whose_only_input_is_an_identifier_is_refused_also_with_weights(read):
    with pytest.raises(InputError, match="No input is left"):
        read("id,w,y\na,2,3\nb,5,6\nc,5,7\n").training_data("y", others={"--weights": "w"})


@pytest.mark.parametrize("expected", ["y", "mistyped"])
def test_a_series_as_pandas_writes_it(read, expected):
    assert read(",y\n0,1\n1,2\n2,5\n", [expected]).names == ["Unnamed: 0", "y"]


def test_a_file_with_no_header(read):
    with pytest.raises(InputError, match="--header-row 0"):
        read("1,2\n3,4\n", ["2"])
    assert read("1,2\n3,4\n", header_row=0).training_data("column2")[1].tolist() == [2, 4]
    assert read("1,2\n3,4\n", header_row=1).names == ["1", "2"]


@pytest.mark.parametrize("label", ["Average", "Total"])
def test_a_last_row_that_only_looks_like_a_summary_is_kept(read, label):
    assert column(read(f"x,y\nGood,1\nPoor,3\n{label},2\n")) == ["Good", "Poor", label]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "nothing in"),
        ("x,y\n", "0 rows with 'y' below the header"),
        ("x,y\n1,2\n", "at least 2"),
        ("x,x,y\n1,2,3\n4,5,6\n", "several columns are named 'x'"),
        ("x,y\n1,2\n3,4,5\n6,7\n", "Line 3 has 3 cells, but the header has 2"),
        ("x,y\n1,2,5\n3,4,5\n6,7,5\n", "Line 2 has 3 cells"),
        ('x,y\na,1\n"b,2\nc,3\nd,4\n', "quote that opens in line 3"),
        ('x,y\na,1\n"b,2\nc,3\n"d,4\ne,5\n', "quote that opens in line 3"),
        ("x,y\n1,2\n2,inf\n", "'y' has 'inf' in line 3"),
        ("x,y\n1e999,2\n2,3\n", "'x' has '1e999' in line 2"),
        ('x,y\n"a\nb",1\nc,2\nd,oops\n', "'y' has 'oops' in line 5"),
        (with_y(["1,5", "2.5"]), "one decimal mark"),
        (with_y(["1.234"] * 5 + ["1,5"]), "only '1,5' in line 7"),
        (with_y(["59:30", "1:02:10"]), "hours or minutes"),
        (with_y(["5%", "7"]), "one unit"),
        (with_y(["$5", "€7"]), "one unit"),
        (with_y(["10²", "7", "8"]), "not a number"),
        (with_y(["2023-01-01", "2023-02-30", "2023-03-01"]), "'2023-02-30' in line 3.*not a date"),
        ('[{"x": 1, "y": 2}]', "JSON"),
        ("<html><table>", "HTML"),
        (bytes(range(256)) * 8, "not a table"),
        (b"PAR1\x00\x01", "damaged"),
        (workbook(A=[["x", "y"]])[:500], "damaged"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:40], "damaged"),
        (b"\xd0\xcf\x11\xe0" + bytes(600), "damaged"),
    ],
    ids=lambda value: ascii(value[:10]),
)
def test_bad_files_are_refused_with_the_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        column(read(content))


@pytest.mark.parametrize(
    ("limit", "content"),
    [
        ("FILE_BYTES", "x,y\n" + "1,2\n" * 300),
        ("FILE_BYTES", gzip.compress(b"x,y\n" + b"1,2\n" * 300, mtime=0)),
        ("COLUMNS", ",".join(f"c{j}" for j in range(1001))),
        ("CELLS", "x,y\n" + "1,2\n" * 501),
        ("CELLS", pd.DataFrame({"y": range(1001)}).to_parquet()),
        ("CELL_CHARACTERS", "x,y\n1,2\n" + "a" * 1001 + ",3\n"),
        ("LINE_CHARACTERS", "x,y\n" + "," * 1001),
    ],
    ids=lambda value: ascii(value)[:16],
)
def test_limits(read, monkeypatch, limit, content):
    monkeypatch.setattr(limits, limit, 1000)
    with pytest.raises(InputError, match="limit"):
        read(content)


@pytest.mark.slow
def test_damaged_files_raise_nothing_but_input_errors(read):
    rng = random.Random(0)
    parquet = pd.read_csv(io.StringIO(CLEAN)).to_parquet()
    sources = [CLEAN.encode(), EUROPEAN.encode(), AMERICAN.encode(), parquet]
    outcomes = set()
    for _ in range(200):
        content = bytearray(rng.choice(sources))
        for _ in range(rng.randint(1, 4)):
            at = rng.randrange(len(content))
            content[at : at + rng.randint(0, 6)] = rng.choices(b'\n",;.-0 9\x00\xffe', k=2)
        try:
            X, *_ = read(bytes(content), ["price"]).training_data("price")
            assert np.abs(Encoder.fit(X).transform(X)).max() <= 1
            outcomes.add("read")
        except InputError:
            outcomes.add("refused")
    assert outcomes == {"read", "refused"}


class TestAtPrediction:
    def values(self, read, training, new):
        data = read(training).training_data("y")
        encoder = through_json(replace(Encoder.fit(data.X), style=data.style))
        table = read(new, encoder.columns)
        return encoder.table(encoder.read(table))["x"].tolist(), table.notices

    def test_codes_stay_categories(self, read):
        assert self.values(read, with_y(["01", "02", "10"]), "x\n10\n")[0] == ["10"]

    def test_the_training_mark_settles_an_ambiguous_number_and_says_so(self, read):
        values, notices = self.values(read, with_y(["1,5", "2,25"]), "x\n1,250\n")
        assert values == [1.25]
        assert notices[0].endswith("read as 1.25. For 1250, give --decimal point.")

    def test_a_plain_csv_is_not_read_with_the_training_comma(self, read):
        values, (notice,) = self.values(read, with_y(["1,5", "2,25"]), "x,z\n1.250,a\n")
        assert values == [1.25]
        assert notice.endswith("For 1250, give --decimal comma.")

    def test_a_semicolon_file_is_not_read_with_the_training_point(self, read):
        with pytest.raises(InputError, match="--decimal"):
            self.values(read, with_y(["1.5", "2.25"], ","), "x;z\n1,250;a\n")

    def test_the_training_order_settles_an_ambiguous_date(self, read):
        values, _ = self.values(read, with_y(["13/01/2024", "14/02/2024"]), "x\n01/02/2024\n")
        assert values == [pd.Timestamp("2024-02-01")]

    def test_a_lone_column_keeps_its_spaces_and_its_empty_cells(self, read):
        values, _ = self.values(read, with_y(["a b", "c d"]), 'x\na b\n""\nc d\n')
        assert values == ["a b", None, "c d"]

    def test_a_word_among_numbers_is_refused_however_few_they_are(self, read):
        with pytest.raises(InputError, match="'x' has 'oops' in line 2, which is not a number"):
            self.values(read, with_y(["1", "2"]), "x\noops\n")
