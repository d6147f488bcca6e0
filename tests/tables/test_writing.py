import csv
import os

import numpy as np
import openpyxl
import pandas as pd
import pytest

from besovnet.errors import InputError
from besovnet.tables.files import atomic_write, check_outputs, write_text
from besovnet.tables.reading import read_table
from besovnet.tables.writing import write_table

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
    assert list(read_table(tmp_path / "out.csv", ["y"]).frame(["=x"])["=x"]) == ["=a", "@b"]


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
        ("./page", "--report and --out both name"),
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
