"""What a cell means: marks, money, months and zones; and the columns that a fit takes."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from besovnet import load
from besovnet.cli import main
from besovnet.encoding.encoder import Encoder
from besovnet.errors import InputError
from besovnet.tables import cells
from besovnet.tables.conventions import Style


def with_y(values):
    return "x,y\n" + "".join(f"{value},{j * j}\n" for j, value in enumerate(values))


def trained_on(table):
    data = table.training_data("y")
    return replace(Encoder.fit(data.X), style=data.style)


@pytest.mark.parametrize(
    "content",
    [
        with_y(["250.000 €", "312.500 €"]),
        with_y(["250.000", "1.250"]),
        "x,y\n€250.000,0.5\n€1.000,2\n",
    ],
)
def test_three_decimals_that_may_be_thousands_get_a_note(read, content):
    (notice,) = read(content).training_data("y").notices
    assert notice.endswith("which is read as 250. For 250000, give --decimal comma.")


def test_three_decimals_that_the_file_proves_get_none(read):
    assert read("x,y\n250.000,0.5\n1.250,2\n").training_data("y").notices == ()


@pytest.mark.parametrize(("step", "periods"), [("D", 40), ("D", 365), ("W", 50)])
def test_days_with_no_year_are_refused(read, step, periods):
    content = with_y(pd.date_range("2023-01-01", periods=periods, freq=step).strftime("%b-%d"))
    with pytest.raises(InputError, match=r"'Jan-01' in line 2.*a year or a day.*--date-order dmy"):
        read(content).training_data("y")
    assert read(content, style=Style(date_order="dmy")).training_data("y").X["x"][2].year == 2001


@pytest.mark.parametrize(("step", "periods"), [("MS", 5), ("MS", 280), ("QS", 40)])
def test_months_with_a_short_year_are_read(read, step, periods):
    months = pd.date_range("2001-01-01", periods=periods, freq=step)
    assert list(read(with_y(months.strftime("%b-%y"))).training_data("y").X["x"]) == list(months)


def test_dates_far_from_today(read):
    days = ["1066-10-14", "25 Dec 1500", "9999-12-31"]
    expected = np.array(["1066-10-14", "1500-12-25", "9999-12-31"], "M8[us]")
    np.testing.assert_array_equal(read(with_y(days)).training_data("y").X["x"], expected)
    for column in (
        expected,
        expected.astype(object),
        pd.PeriodIndex(expected.astype(str), freq="D"),
    ):
        X = pd.DataFrame({"x": column})
        np.testing.assert_array_equal(Encoder.fit(X).table(X)["x"], expected)


def test_marks_are_refused_with_the_option_that_drops_them(read):
    content = with_y(["1.5", "2.5*", "3", "4.25 p", "5", "~6"])
    with pytest.raises(InputError, match=r"line 3.*like 2 other cells.*--strip '\*'"):
        read(content).training_data("y")
    table = read(content, style=Style(marks=("*", "p", "~")))
    assert table.training_data("y").X["x"].tolist() == [1.5, 2.5, 3, 4.25, 5, 6]
    assert trained_on(table).read(read("x\n7*\n", ["x"]))["x"].tolist() == [7]


def test_times_with_offsets_follow_the_clock_that_is_written(read):
    encoder = trained_on(read(with_y(["2024-01-10T08:00+01:00", "2024-07-10T08:00+02:00"])))
    new = encoder.read(read("x\n2024-08-01 08:00+02:00\n2024-08-02 08:00\n", ["x"]))
    assert new["x"].dt.hour.tolist() == [8, 8]
    with pytest.raises(InputError, match="line 2, in a time zone that the training times did not"):
        encoder.read(read("x\n2024-08-01T06:00Z\n", ["x"]))


def test_an_impossible_offset_is_not_a_time_zone(read):
    times = [f"2024-01-{day} 08:00+01:00" for day in range(10, 30)]
    with pytest.raises(InputError, match="line 22, which is not a date"):
        read(with_y([*times, "2024-01-30 08:00-45"])).training_data("y")


def test_a_dash_is_a_gap_or_a_sign_as_it_was_in_training(read):
    encoder = trained_on(read("sign,kind,y\n+,a,1\n-,-,2\n,,3\n"))
    assert list(encoder.grid("kind")) == ["a", "(missing)"]
    dashes = pd.DataFrame({"sign": ["-"], "kind": ["-"]})
    np.testing.assert_array_equal(encoder.transform(dashes), [[-1, 1, -1, 1]])


def test_classes_and_further_columns(read):
    content = "x,w,site,y\n1,2,a,yes\n2,1,b,No\n3,5,a,\n4,3,b,none\n"
    others = {"--weights": "W", "--group": "site"}
    data = read(content).training_data("y", others=others)
    assert (list(data.X), data.y.tolist()) == (["x", "site"], ["yes", "No", "none"])
    assert {option: values.tolist() for option, values in data.others.items()} == {
        "--weights": [2, 1, 3],
        "--group": ["a", "b", "b"],
    }
    assert read(content).training_data("w", categorical=["w"]).y.dtype == "category"


def test_quantities_with_units_are_not_taken_for_classes(read):
    content = "x,y\n" + "".join(f"{j},{j * j} kg\n" for j in range(12))
    with pytest.raises(InputError, match="--strip 'kg'"):
        read(content).training_data("y")


def test_each_column_of_a_file_is_parsed_once(read, monkeypatch):
    table, calls, original = read("a,b,y\n1.5,u,2\n2.5,v,3\n4,u,9\n"), [], cells.read_numbers
    monkeypatch.setattr(cells, "read_numbers", lambda text: calls.append(1) or original(text))
    X = table.training_data("y").X
    encoder = Encoder.fit(X)
    encoder.transform(X), encoder.table(X)
    assert len(calls) == 3


def test_a_saved_model_reads_new_files_as_it_read_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = "".join(f"{j},5 kg;{j + 10}/01/2024;{j * j}\n" for j in range(9))
    Path("old.csv").write_text("x;day;y\n" + rows)
    Path("new.csv").write_text("x;day;phone\n1,250 kg;01/02/2024;+4930123\n")
    for command in (
        "fit old.csv --target y --strip kg --chains 1 --draws 4 --jobs 1 --out model",
        "predict model new.csv --out out.parquet",
    ):
        with pytest.raises(SystemExit, match=r"^0$"):
            main(command.split())
    out = pd.read_parquet("out.parquet")
    assert (out["x"][0], out["phone"][0]) == (1.25, "+4930123")
    read = load("model").encoder_.table(pd.DataFrame({"x": ["1,250 kg"], "day": ["01/02/2024"]}))
    assert read.iloc[0].tolist() == [1.25, pd.Timestamp("2024-02-01")]
