"""The commands that put a question to a saved model."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cli.test_commands import QUICK, exit_code

import besovnet
from besovnet.tables.reading import read_table


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("questions")
    table = pd.DataFrame({"dose": rng.uniform(-2, 2, 80).round(2), "site": list("ab") * 40})
    table["y"] = 4 * (table["dose"] > 0) + (table["site"] == "b") + rng.normal(0, 0.2, 80)
    table.to_csv(folder / "all.csv", index=False)
    table[:2].to_csv(folder / "two.csv", index=False)
    assert exit_code("fit", folder / "all.csv", "--target", "y", "--out", folder / "m", *QUICK) == 0
    return folder


@pytest.mark.parametrize(
    ("words", "call"),
    [
        ("contrast dose -1 1.5 --by site", lambda m: m.contrast("dose", -1, 1.5, by="site")),
        ("explain two.csv", lambda m: m.explain(m.X_train_[:2])),
        ("slope dose --at -1 --at 1", lambda m: m.slope("dose", [-1, 1])),
        ("effect dose site", lambda m: m.partial_dependence(("dose", "site"))),
        ("effect dose --at 1 --at 0.5", lambda m: m.partial_dependence("dose", [1, 0.5])),
        ("interactions", lambda m: m.interactions()),
        ("sobol --level 0.5", lambda m: m.sobol(level=0.5)),
        (
            "sobol --bounds dose=-0.5..1.5 --bounds site=a,b",
            lambda m: m.sobol(bounds={"dose": (-0.5, 1.5), "site": ["a", "b"]}),
        ),
        ("changes dose", lambda m: m.changes("dose")),
    ],
)
def test_each_prints_what_python_gives_and_draws_it(folder, words, call, capsys, monkeypatch):
    monkeypatch.chdir(folder)
    command, *rest = words.split()
    capsys.readouterr()
    assert exit_code(command, "m", *rest, "--json", "--plot", f"{command}.svg") == 0
    found, expected = pd.DataFrame(json.loads(capsys.readouterr().out)), call(besovnet.load("m"))
    numbers = expected.select_dtypes("number")
    assert numbers.size
    np.testing.assert_allclose(found[numbers.columns].to_numpy(), numbers)
    assert "<svg" in (folder / f"{command}.svg").read_text()


@pytest.mark.parametrize(
    ("family", "column", "ratio"),
    [("poisson", "a", "rate"), ("binary", "a", "odds"), ("survival", "treated", "hazard")],
)
@pytest.mark.parametrize("method", ["contrast", "partial_dependence"])
def test_a_link_is_printed_as_a_ratio(model_file, family, column, ratio, method, capsys):
    model, path = besovnet.load(model_file(family)), model_file(family)
    if method == "contrast":
        logs, words = model.contrast(column, 0, 1, scale="link"), ["contrast", path, column, 0, 1]
    else:
        logs = model.partial_dependence(column, [1], scale="link")
        words = ["effect", path, column, "--at", 1]
    assert logs.attrs["log_of"] == f"{ratio} ratio"
    capsys.readouterr()
    assert exit_code(*words, "--scale", "link", "--json") == 0
    printed = capsys.readouterr()
    assert json.loads(printed.out)[0]["mean"] == pytest.approx(np.exp(logs["mean"].item()))
    assert f"the {ratio} ratio" in printed.err


def test_tables_name_their_rows(folder, capsys):
    assert exit_code("explain", folder / "m", folder / "two.csv", "--level", 0.9) == 0
    header, _, *lines = capsys.readouterr().out.splitlines()
    assert header.split()[-4:] == ["column", "mean", "lower", "upper"]
    assert [line.split()[1] for line in lines] == ["baseline", "dose", "site"] * 2


def test_an_unknown_level_is_named(folder, capsys):
    assert exit_code("contrast", folder / "m", "site", "a", "c") == 1
    assert "no category 'c' in training. It had 'a', 'b'" in capsys.readouterr().err


def test_suggested_runs_are_written_in_the_form_of_the_runs(run):
    days = pd.date_range("2024-01-13", periods=12).strftime("%d.%m.%Y")
    rows = [f"{day};{j * j},5;{j},25;{'Köln' if j % 2 else 'Bonn'}" for j, day in enumerate(days)]
    old = "\r\n".join(["day;y;dose;site", *rows, ""]).encode("cp1252")
    Path("runs.csv").write_bytes(old)
    run("fit", "runs.csv", "--target", "y", "--out", "m", "--jobs", 1, *QUICK)
    asked = ("suggest", "m", "--n", 2, "--goal", "max", "--bounds", "site=Köln", "--json")
    printed = json.loads(run(*asked, "--pending", "runs.csv", "--out", "next.csv").out)
    new = Path("next.csv").read_bytes()
    assert re.fullmatch(
        r"day;y;dose;site\r\n(\d\d\.01\.2024;;[\d,]+;Köln\r\n){2}", new.decode("cp1252")
    )
    Path("runs.csv").write_bytes(old + new)
    doses = read_table("runs.csv", ["y"]).frame(["dose"])["dose"]
    assert doses.tolist()[12:] == [row["dose"] for row in printed]
