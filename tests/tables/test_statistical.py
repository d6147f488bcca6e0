"""Stata, SPSS and SAS files: labels, missing values, dates, damage and limits."""

import gzip
import io
import os
import struct
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from besovnet.cli import main
from besovnet.encoding.encoder import Encoder
from besovnet.errors import InputError
from besovnet.tables import limits, statistical
from besovnet.tables.conventions import Style

LABELLED, FORMS = ["dta", "sav"], ["dta", "sav", "xport"]
REGIONS = {1: "west", 2: "east", 3: "north"}


@pytest.fixture(autouse=True)
def in_this_process(monkeypatch):
    """Starting a process for each file would take a second."""
    monkeypatch.setattr(statistical, "_in_new_process", lambda function: function())


@pytest.fixture
def saved(tmp_path):
    def saved(form, x, labels=None, style=None, **options):
        if labels:
            options["variable_value_labels"] = {"x": labels}
        if style:
            options["variable_format"] = {"x": style}
        frame = pd.DataFrame({"x": x, "y": np.arange(len(x)) ** 2 + 0.5})
        getattr(pyreadstat, f"write_{form}")(frame, tmp_path / "saved", **options)
        return (tmp_path / "saved").read_bytes()

    return saved


def x_of(table, **options):
    return table.training_data("y", **options).X["x"]


def predicted(training, new):
    data = training.training_data("y")
    encoder = replace(Encoder.fit(data.X), style=data.style)
    return encoder.table(encoder.read(new))["x"].tolist()


@pytest.mark.parametrize("form", LABELLED)
def test_labels_make_an_unordered_category_and_may_be_shared(read, saved, form):
    content = saved(form, [3, 1, 4, 2], REGIONS | {4: "west"})
    x = x_of(read(gzip.compress(content)))
    assert (x.tolist(), x.cat.ordered) == (["north", "west", "west", "east"], False)
    assert x_of(read(content), numeric=["x"]).tolist() == [3, 1, 4, 2]


def test_an_ordinal_column_follows_its_codes_and_has_no_place_for_missing_ones(read, saved):
    labels = {9: "refused", 3: "high", 1: "low", 2: "middle", 8: "unsure"}
    ordinal = {"variable_measure": {"x": "ordinal"}, "missing_ranges": {"x": [9]}}
    content = saved("sav", [2, 9, 1, 8], labels, **ordinal)
    x = x_of(read(content, style=Style(missing=("8",))))
    assert x.dtype == pd.CategoricalDtype(["low", "middle", "high"], ordered=True)
    assert x.cat.codes.tolist() == [1, -1, 0, -1]


def test_text_has_labels_and_missing_values_too(read, saved):
    labels, gaps = {"m": "male", "f": "female"}, {"x": ["z"]}
    x = x_of(read(saved("sav", ["m", "", "f", "z"], labels, missing_ranges=gaps)))
    assert (x.dropna().tolist(), x.isna().sum()) == (["male", "female"], 2)


@pytest.mark.parametrize("form", LABELLED)
def test_a_number_with_a_few_labels_stays_a_number_and_says_so(read, saved, form):
    content = saved(form, [31, 999, 47], {999: "Refused"})
    assert x_of(table := read(content)).tolist() == [31, 999, 47]
    assert "'999" in table.notices[0]
    assert table.notices[0].endswith("give --missing 'Refused'.")
    np.testing.assert_equal(
        x_of(read(content, style=Style(missing=("refused",)))).values[1], np.nan
    )
    assert x_of(read(content), categorical=["x"]).tolist() == ["31", "Refused", "47"]


def test_declared_and_tagged_values_are_missing(read, saved):
    transport = saved("xport", [1.0, 5.0, 2.0, 6.0])
    for number, tag in ((b"A\x50", b"A\0"), (b"A\x60", b"_\0")):
        transport = transport.replace(number + bytes(6), tag + bytes(6))
    for content in (
        saved("sav", [1, 97, 2, -1], missing_ranges={"x": [{"lo": 90, "hi": 99}, -1]}),
        saved("dta", [1, "a", 2, "z"], {"a": "refused"}, missing_user_values={"x": ["a", "z"]}),
        transport,
    ):
        np.testing.assert_array_equal(x_of(read(content)), [1, np.nan, 2, np.nan])


def test_a_date_may_have_a_labelled_missing_code(read, saved):
    content = saved("sav", [13_797_216_000, 9], {9: "never"}, "DATE11", missing_ranges={"x": [9]})
    assert x_of(read(content)).tolist() == [pd.Timestamp("2020-01-01"), pd.NaT]


def test_a_transport_files_zero_is_exact(read, saved):
    assert x_of(read(saved("xport", [0.0, -1.5, 0.0]))).tolist() == [0, -1.5, 0]


def test_a_script_with_no_main_guard_can_read_one(saved, tmp_path):
    saved("dta", [1, 2, 3])
    (tmp_path / "pickle.py").write_text("raise SystemExit('A file in the working folder ran.')")
    (script := tmp_path / "scripts" / "read.py").parent.mkdir()
    script.write_text(
        "from besovnet.tables.reading import read_table\nprint(read_table('saved').cells.shape)"
    )
    done = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("(3, 2)\n", "")


@pytest.mark.parametrize(
    ("form", "style", "count", "value"),
    [
        ("dta", "%td", 21915, "2020-01-01"),
        ("dta", "%tdnn/dd/CCYY", -1, "1959-12-31"),
        ("dta", "%tcDDmonCCYY_HH:MM", 86_400_500, "1960-01-02 00:00:00.5"),
        ("dta", "%tw", 3121, "2020-01-08"),
        ("dta", "%tm", 722, "2020-03-01"),
        ("dta", "%tq", 241, "2020-04-01"),
        ("dta", "%th", 121, "2020-07-01"),
        ("dta", "%ty", 2020, 2020),
        ("dta", "%tcHH:MM", 5_400_000, 1.5),
        ("sav", "ADATE10", 13_797_216_000, "2020-01-01"),
        ("sav", "MOYR8", 13_797_216_000, "2020-01-01"),
        ("sav", "DATETIME20", 13_797_219_600, "2020-01-01 01:00"),
        ("sav", "TIME8", 108_000, 30),
        ("sav", "DOLLAR8", 12, 12),
        ("xport", "DATE9.", 21915, "2020-01-01"),
        ("xport", "MONYY7.", 21915, "2020-01-01"),
        ("xport", "DATETIME20.", 90_000, "1960-01-02 01:00"),
        ("xport", "E8601DT19.", 90_000, "1960-01-02 01:00"),
        ("xport", "TIME8.", 108_000, 30),
        ("xport", "BEST12.", 21915, 21915),
        ("xport", "YEAR4.", 21915, "2020-01-01"),
        ("xport", "YYMMDDN8.", 21915, "2020-01-01"),
        ("xport", "TIMEPT.", 2, 2),
        ("xport", "DATEGRP.", 2, 2),
        ("xport", "TODAY.", 2, 2),
        ("sav", "MONTH9", 2, 2),
    ],
)
def test_a_columns_format_makes_dates_and_hours(read, saved, form, style, count, value):
    x = x_of(read(saved(form, [count, np.nan, count], style=style)))
    assert x.iloc[0] == (pd.Timestamp(value) if isinstance(value, str) else value)
    assert x.isna().tolist() == [False, True, False]


def test_new_rows_are_read_as_in_training_whichever_of_them_have_labels(read, saved):
    ages, regions = {90: "90 or over"}, read(saved("dta", [1, 2, 3], REGIONS))
    assert predicted(read(saved("dta", [31, 90], ages)), read(saved("sav", [90], ages))) == [90]
    assert predicted(regions, read(saved("sav", [7, 1], {1: "east"}))) == ["7", "east"]


def test_a_labelled_target_holds_classes_even_if_its_labels_are_digits(read, saved):
    assert read(saved("dta", [1, 2], {1: "0", 2: "10"})).training_data("x").y.tolist() == [
        "0",
        "10",
    ]


@pytest.mark.parametrize(
    ("encoding", "city"),
    [("cp1252", "Zürich"), ("latin-1", "Zürich"), ("mac_roman", "Zürich"), ("EUC_JP", "東京都")],
)
def test_text_in_an_undeclared_encoding_names_the_option(read, saved, encoding, city):
    content = saved("xport", ["Zurich", "Bern"]).replace(b"Zurich", city.encode(encoding))
    for wrong in (None, "utf-8", "ascii", "punycode"):
        with pytest.raises(InputError, match="Give the right --encoding"):
            read(content, encoding=wrong)
    assert x_of(read(content, encoding=encoding)).tolist() == [city, "Bern"]


def test_a_code_matches_statas_single_precision(read):
    frame = pd.DataFrame({"x": np.float32([99.9, 2.5]), "y": [1, 2]})
    frame.to_stata(content := io.BytesIO(), write_index=False)
    assert x_of(read(content.getvalue(), style=Style(missing=("99.9",)))).isna().sum() == 1


@pytest.mark.parametrize("form", FORMS)
def test_a_file_cut_short_is_called_damaged(read, saved, form):
    content = saved(form, [1, 2, 3] * 20)
    for size in (30, len(content) // 2 + 1, len(content) - 30):
        with pytest.raises(InputError, match="damaged"):
            read(content[:size])


def test_a_crash_of_the_library_is_called_damage(read, saved, monkeypatch):
    monkeypatch.undo()
    monkeypatch.setattr(statistical, "partial", lambda *_: partial(os._exit, 139))
    with pytest.raises(InputError, match=r"damaged.*crashed"):
        read(saved("sav", [1, 2]))


def test_an_error_comes_back_from_the_other_process(monkeypatch):
    monkeypatch.undo()
    with pytest.raises(UnicodeError):
        statistical._in_new_process(b"\xff".decode)


def test_a_sas_file_is_known_by_its_start(read):
    with pytest.raises(InputError, match="damaged"):
        read(struct.pack(">12xI2000x", 0xC2EA8160))


def test_a_transport_file_of_two_tables_is_refused(read, saved):
    content = saved("xport", [1, 2, 3])
    with pytest.raises(InputError, match="several tables"):
        read(content + content[240:])


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("limit", "most"), [("CELLS", 99), ("COLUMNS", 1)])
def test_limits(read, saved, monkeypatch, form, limit, most):
    monkeypatch.setattr(limits, limit, most)
    with pytest.raises(InputError, match="limit"):
        read(saved(form, range(50)))


def test_the_missing_library_is_named(read, saved, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(InputError, match="pip install pyreadstat"):
        read(saved("dta", [1, 2]))


def test_the_commands_read_and_write_labels(saved, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("old.sav").write_bytes(saved("sav", [1, 2, 3] * 4, REGIONS))
    Path("new.dta").write_bytes(saved("dta", [1, 2], {1: "north", 2: "west"}))
    for command in (
        "fit old.sav --target y --chains 1 --draws 4 --jobs 1 --out model",
        "predict model new.dta --out out.csv",
    ):
        with pytest.raises(SystemExit, match=r"^0$"):
            main(command.split())
    out = pd.read_csv("out.csv")
    assert (out["x"].tolist(), "flags" in out) == (["north", "west"], False)
