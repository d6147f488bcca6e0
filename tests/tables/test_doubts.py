"""Cells with two readings: each gets the likelier one, and a note where the other is real."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from storage.round_trip import through_json

from besovnet.encoding.encoder import Encoder
from besovnet.errors import InputError
from besovnet.tables.conventions import Style
from besovnet.tables.writing import write_table


@pytest.fixture
def column(read):
    def column(cells, style=None, **options):
        rows = "".join(f"{cell},{j * j}.5\n" for j, cell in enumerate(cells))
        data = read("x,y\n" + rows, style=style).training_data("y", **options)
        return data.X["x"], " ".join(data.notices)

    return column


@pytest.mark.parametrize("cells", ["2.1 2.10 2.2", "038.9 250.1", "1E1 10 2E1", "7 7.0 8"])
def test_spellings_that_numbers_lose_name_the_option(column, cells):
    x, notes = column(cells.split())
    assert (x.dtype, notes.endswith("--categorical 'x'.")) == (float, True)
    x, notes = column(cells.split(), categorical=["x"])
    assert (x.tolist(), notes) == (cells.split(), "")
    assert column(cells.split(), numeric=["x"])[1] == ""


def test_a_target_of_codes_gets_the_note_too(read):
    assert "--categorical 'y'" in read("x,y\n1,3.1\n2,3.10\n").training_data("y").notices[0]


@pytest.mark.parametrize("form", ["{:.1f}", "{:.2f}", "{:.2g}", "{:.1e}", "{}"])
def test_measurements_get_no_note(column, form):
    cells = [*map(form.format, np.random.default_rng(0).normal(size=300)), "NA"]
    assert column(cells)[1] == ""


@pytest.mark.parametrize(
    "cells", ["2010-11 2011-12", "1999/00 2000/01 2012/13", "2020-1 2020-2 2021-1"]
)
def test_seasons_and_terms_are_categories(column, cells):
    x, notes = column(cells.split())
    assert (x.tolist(), "a season or a term" in notes) == (cells.split(), True)


@pytest.mark.parametrize(
    ("step", "form"),
    [
        ("MS", "%Y-%m"),
        ("YS", "%Y-%m"),
        ("MS", "%Y/%m"),
        ("MS", "%Y%m"),
        ("D", "%Y%m%d"),
        ("D", "%Y%m%d.0"),
        ("D", "%d%m%Y"),
        ("D", "%m%d%Y"),
        ("h", "%Y%m%d%H%M"),
        ("h", "%Y%m%dT%H%M%S"),
        ("h", "%Y%m%d:%H%M"),
        ("h", "%Y%m%d_%H%M%S"),
        ("h", "%Y-%m-%d %H%M"),
        ("h", "%d%b%Y:%H:%M:%S"),
    ],
)
def test_dates_in_months_or_with_no_separators(column, step, form):
    times = pd.date_range("2009-01-01", periods=30, freq=step)
    x, notes = column(times.strftime(form))
    assert x.tolist() == list(times)
    assert ("--numeric 'x'" in notes) == set(form).isdisjoint("-/T:_")


def test_whole_numbers_are_dates_in_a_file_and_numbers_in_a_frame(read):
    frame = pd.DataFrame({"x": [20240130, 20240131, 20240201], "y": [1.0, 5.0, 2.0]})
    data = read(frame.to_parquet()).training_data("y")
    assert data.X["x"].dt.day.tolist() == [30, 31, 1]
    assert Encoder.fit(data.X).table(frame)["x"].dt.day.tolist() == [30, 31, 1]
    assert read(frame.to_parquet()).training_data("y", numeric=["x"]).X["x"].dtype == float
    assert Encoder.fit(frame).kinds["x"] == "number"


@pytest.mark.parametrize(
    "numbers",
    [
        np.random.default_rng(0).integers(20_000_000, 20_300_000, 8),
        np.random.default_rng(0).integers(200_000, 202_500, 8),
        np.arange(20_240_101, 20_240_200),
        np.arange(190, 210) * 1000,
    ],
)
def test_numbers_of_a_dates_size_stay_numbers(column, numbers):
    x, notes = column(numbers)
    assert (x.tolist(), notes) == (numbers.tolist(), "")


@pytest.mark.parametrize(
    ("name", "first", "is_noted"),
    [
        ("date", 45000, True),
        ("Start_Time", 45000.5, True),
        ("visitDate", 45000, True),
        ("day", 1, False),
        ("holiday pay", 45000, False),
    ],
)
def test_excels_day_numbers_get_a_note(read, name, first, is_noted):
    content = f"{name},y\n" + "".join(f"{first + j},{j * j}\n" for j in range(5))
    notices = " ".join(read(content).training_data("y").notices)
    assert ("may be Excel's 2023-03-15. If so, format" in notices) == is_noted
    assert read(content).training_data("y", numeric=[name]).notices == ()


def test_two_digit_years_name_their_century_and_a_model_remembers_it(read, column):
    x, notes = column(["3/25/52", "4/26/99"])
    assert (x.dt.year.tolist(), "1969, give --last-year" in notes) == ([2052, 1999], True)
    assert column(["3/25/1952", "4/26/1999"])[1] == ""
    data = read("x,y\n3/25/52,1\n4/26/05,2\n", style=Style(last_year=2010)).training_data("y")
    assert (data.X["x"].dt.year.tolist(), data.notices) == ([1952, 2005], ())
    encoder = through_json(replace(Encoder.fit(data.X), style=data.style))
    assert encoder.read(read("x\n5/27/11\n", ["x"]))["x"].dt.year.tolist() == [1911]
    assert encoder.table(pd.DataFrame({"x": ["5/27/11"]}))["x"].dt.year.tolist() == [1911]


def test_two_digit_years_that_are_new_at_prediction_get_the_note(read, column):
    encoder = Encoder.fit(column(["3/25/1952", "4/26/1999"])[0].to_frame())
    encoder.read(table := read("x\n5/27/60\n", ["x"]))
    assert "--last-year" in table.notices[0]


@pytest.mark.parametrize(
    ("extra", "start"),
    [("8n,10n\n", 4), ("-----,-----\n", 4), ('Hours?,Mood?\n"{""id"":1}","{""id"":2}"\n', 5)],
)
def test_lines_under_the_header_are_refused_with_the_option_that_skips_them(read, extra, start):
    content = f"# an export\nx,y\n{extra}1,5\n2,7\n3,4\n"
    with pytest.raises(InputError, match=rf"give --data-row {start}\."):
        read(content).training_data("y")
    assert read(content, data_row=start).training_data("y").y.tolist() == [5, 7, 4]


def test_a_word_further_down_is_not_taken_for_the_header(column):
    with pytest.raises(InputError, match=r"which is not a number\. Correct it"):
        column(["1", "oops", "2", "3"])


def test_the_first_row_of_data_is_kept_even_if_it_looks_like_units(read):
    assert len(read("x,y\nm,g\n1,2\n2,3\n", data_row=2).cells) == 3


@pytest.mark.parametrize("name", ["o.csv.zst", "o.LZ4", "o.7z", "o.feather", "o.sas7bdat", "o.h5"])
def test_an_ending_that_promises_another_format_is_refused(tmp_path, name):
    with pytest.raises(InputError, match="Cannot write"):
        write_table(pd.DataFrame({"x": [1]}), tmp_path / name)


@pytest.mark.parametrize("name", ["out", "out.txt", "out.2024", "out.v2", "tmp.Xa81kQz0Lp"])
def test_an_ending_that_promises_nothing_gets_csv(tmp_path, name):
    write_table(pd.DataFrame({"x": [1]}), tmp_path / name)
    assert (tmp_path / name).read_text() == "x\n1\n"
