import csv
import os

import numpy as np
import openpyxl
import pandas as pd
import pytest

from besovnet.errors import InputError
from besovnet.tables.files import atomic_write, check_outputs, write_text
from besovnet.tables.reading import read_table
from besovnet.tables.writing import write_like, write_table

FORMULAS = ["=1+1", "+SUM(A1)", "-A1", "@A1", " =A1", "\t=A1", '="1"', "-1+1"]
HARMLESS = ["-5", "+1,5", "-1e-3", "-", "a=b", "two\nlines", "old\rline", 'a "b", c', "007"]


def test_no_formula_reaches_a_csv_and_other_cells_are_intact(tmp_path):
    write_table(pd.DataFrame({"=title": FORMULAS + HARMLESS, "n": -0.1}), tmp_path / "out.csv")
    with open(tmp_path / "out.csv", newline="") as file:
        rows = list(csv.reader(file))
    assert [row[0] for row in rows] == [f"'{text}" for text in ["=title", *FORMULAS]] + HARMLESS
    assert {row[1] for row in rows[1:]} == {"-0.1"}


def test_a_defused_category_reads_back_as_itself(tmp_path):
    write_table(pd.DataFrame({"=x": ["=a", "@b"], "y": [1, 2]}), tmp_path / "out.csv")
    table = read_table(tmp_path / "out.csv", ["y"])
    assert table.training_data("y", features=["=x"]).X.iloc[:, 0].tolist() == ["=a", "@b"]


def test_no_formula_reaches_a_workbook(tmp_path):
    write_table(pd.DataFrame({"=title": ["=1+1", "bell\x07"]}), tmp_path / "out.xlsx")
    cells = [row[0] for row in openpyxl.load_workbook(tmp_path / "out.xlsx").active]
    assert [cell.value for cell in cells] == ["=title", "=1+1", "bell\ufffd"]
    assert {cell.data_type for cell in cells} == {"s"}


@pytest.mark.parametrize("name", ["out.xlsx", "out.parquet", "out.tsv"])
def test_other_formats_keep_numbers_codes_and_long_identifiers(tmp_path, name):
    (tmp_path / "in.csv").write_text("x;zone;id\n1,5;01;12345678901234567\n;02;2\n")
    write_table(read_table(tmp_path / "in.csv").cells, tmp_path / name)
    table = read_table(tmp_path / name)
    np.testing.assert_array_equal(table.frame(["x"])["x"], [1.5, np.nan])
    assert list(table.cells["zone"]) == ["01", "02"]
    assert list(table.cells["id"]) == ["12345678901234567", "2"]


def test_parquet_cells_pass_through_to_csv(tmp_path):
    frame = pd.DataFrame(
        {"id": pd.array([2**60 + 1, None], "Int64"), "x": np.float32([0.1, 2]), "b": [True, False]}
    )
    frame.to_parquet(tmp_path / "in.parquet")
    write_table(read_table(tmp_path / "in.parquet").cells, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == f"id,x,b\n{2**60 + 1},0.1,True\n,2,False\n"


def test_a_failed_write_leaves_the_old_file_and_no_litter(tmp_path):
    def interrupted():
        with atomic_write(tmp_path / "kept") as file:
            file.write(b"new")
            raise KeyboardInterrupt

    write_text(tmp_path / "kept", "old")
    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_writing_keeps_links_and_permissions(tmp_path):
    (tmp_path / "real").touch(mode=0o600)
    (tmp_path / "link").symlink_to("real")
    write_text(tmp_path / "link", "new")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "real").read_text() == "new"
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("out", "message"),
    [
        ("./data.csv", "overwrite an input"),
        ("soft", "overwrite an input"),
        ("hard", "overwrite an input"),
        ("./page", "overwrite the file of --report"),
        ("nowhere/model", "folder 'nowhere' does not exist"),
        ("data.csv/model", "Cannot write"),
        (".", "is a folder"),
        ("x" * 300, "Cannot write"),
    ],
    ids=lambda text: text[:20],
)
def test_bad_outputs_are_refused(tmp_path, monkeypatch, out, message):
    monkeypatch.chdir(tmp_path)
    write_text("data.csv", "x")
    os.symlink("data.csv", "soft")
    os.link("data.csv", "hard")
    with pytest.raises(InputError, match=message):
        check_outputs({"--report": "page", "--out": out, "--checkpoint": None}, ["data.csv"])
    assert sorted(os.listdir()) == ["data.csv", "hard", "soft"]


@pytest.mark.parametrize("name", ["out.xlsx", "out.parquet"])
def test_columns_that_were_not_read_keep_their_text(tmp_path, name):
    text = {
        "phone": ["+14155550100", "+4930123"],
        "version": ["1.1", "1.10"],
        "note": ["(1)", "unknown"],
        "well": ["1E1", "2E3"],
        "price": ["$5", "$6"],
    }
    frame = pd.DataFrame({**text, "plain": ["12", "0.5"], "used": ["$7", "$8"]}, dtype="string")
    write_table(frame, tmp_path / name, {"used": pd.Series([7.0, 8.0])})
    written = read_table(tmp_path / name).cells.to_dict("list")
    assert written == {**text, "plain": [12, 0.5], "used": [7, 8]}


NOON = pd.Timestamp("2024-03-05 14:30:15")


@pytest.mark.parametrize(
    ("cell", "value", "written"),
    [
        ("1,5", 2.25, "2,25"),
        ("1.5", 2.25, "2.25"),
        ("7", 3.0, "3"),
        ("12,5%", 0.073, "7,3%"),
        ("5%", 1.0, "100%"),
        ("0,5%", 2e-7, "0,00002%"),
        ("01", "02", "02"),
        ("true", False, "False"),
        ("8:30", 13.75, "13:45"),
        ("1:02:03", pd.Timedelta("30h 5s"), "30:00:05"),
        ("2 days 04:00:00", 25.5, "1 days 01:30:00"),
        ("1,5", pd.Timedelta("135min"), "2,25"),
        ("31.01.2024", NOON, "05.03.2024"),
        ("1/31/24 1:05 PM", NOON, "03/05/24 02:30 PM"),
        ("Tue, 30 January 2024", NOON, "05 March 2024"),
        ("2024-01-02 08:00:00.5", NOON, "2024-03-05 14:30:15"),
        ("2024-01-02T08:00+01:00", NOON.tz_localize("Europe/Berlin"), "2024-03-05T14:30+0100"),
        ("2024-01-02T08:00Z", NOON, "2024-03-05T14:30"),
        ("20240131:0500", NOON, "20240305:1430"),
        ("2024Q4", NOON, "2024Q1"),
        ("Jan-24", NOON, "Mar-24"),
        ("NA", NOON, "2024-03-05 14:30:15"),
    ],
)
def test_new_rows_are_spelled_as_their_column_is(read, tmp_path, cell, value, written):
    rows = pd.DataFrame({"X": [value, None]})
    write_like(read(f"x;y\n{cell};1\n"), rows, tmp_path / "next.csv")
    assert (tmp_path / "next.csv").read_text() == f"x;y\n{written};\n;\n"


@pytest.mark.parametrize(
    ("delimiter", "encoding", "end"),
    [
        (";", "cp1252", "\r\n"),
        ("\t", "utf-16", "\r\n"),
        (",", "utf-8-sig", "\n"),
        (" ", "utf-8", "\n"),
    ],
)
def test_new_rows_can_be_appended_to_their_table(read, tmp_path, delimiter, encoding, end):
    gap = "" if delimiter == " " else delimiter  # an empty first column
    lines = ["größe y ort", "1.5 2 Köln", "2.5 3 Bonn"]
    old = "".join(gap + line.replace(" ", delimiter) + end for line in lines).encode(encoding)
    rows = pd.DataFrame({"ort": ["Köln"], "größe": [4.25], "other": 1})
    write_like(read(old), rows, tmp_path / "next.csv")
    new = (tmp_path / "next.csv").read_bytes()
    assert old.startswith(new[: new.index(b"\n")])
    both = read(old + new).frame(["größe", "y", "ort"]).fillna({"y": 0})
    assert both.values.tolist() == [[1.5, 2, "Köln"], [2.5, 3, "Bonn"], [4.25, 0, "Köln"]]


@pytest.mark.parametrize("name", ["next.xlsx", "next.parquet"])
def test_new_rows_keep_their_types_where_the_format_has_types(read, tmp_path, name):
    rows = pd.DataFrame({"day": [NOON], "took": 1.5, "x": 2.25})
    write_like(read("x;took;day;y\n1,5;0:45;31.01.2024;1\n"), rows, tmp_path / name)
    written = read_table(tmp_path / name).cells.iloc[0, :3].tolist()
    assert written == [2.25, pd.Timedelta("90min"), NOON]
