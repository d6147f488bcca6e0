"""fit, extend, predict and evaluate, as a user types them."""

import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import besovnet
from besovnet.cli import main
from besovnet.cli.output import print_json, print_table
from besovnet.estimator import fitting

NILE = Path(__file__).parents[2] / "examples" / "nile.csv"
QUICK = ("--chains", 2, "--draws", 20, "--seed", 0)


def exit_code(*arguments):
    with pytest.raises(SystemExit) as stop:
        main([str(argument) for argument in arguments])
    return stop.value.code


@pytest.fixture(scope="module")
def shops():
    rng = np.random.default_rng(0)
    size, zone = rng.uniform(1, 9, 80).round(2), rng.choice(["01", "02", "10"], 80)
    sales = (3 * size + 20 * (zone == "02") + rng.normal(size=80)).round(2)
    return pd.DataFrame({"id": range(80), "size": size, "zone": zone, "sales": sales})


@pytest.fixture(scope="module")
def model(shops, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shops")
    shops.to_csv(folder / "shops.csv", index=False)
    command = ("fit", folder / "shops.csv", "--target", "sales", "--out", folder / "model")
    assert exit_code(*command, *QUICK) == 0
    return folder / "model"


def test_fit_gives_the_model_that_python_gives(model, shops):
    X = shops[["size", "zone"]]
    direct = besovnet.BesovRegressor(chains=2, draws=20, random_state=0)
    direct.fit(X.astype({"zone": "category"}), shops["sales"])
    np.testing.assert_array_equal(besovnet.load(model).predict(X), direct.predict(X))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["european.csv", "shops.xlsx", "shops.parquet"])
def test_every_format_gives_the_same_model(run, model, shops, name):
    if name.endswith("csv"):
        text = "Shops\n\n" + shops.to_csv(index=False, sep=";", decimal=",") + "80;2,5;01;n/a\n"
        Path(name).write_text(text, encoding="utf-16")
    else:
        (shops.to_excel if name.endswith("xlsx") else shops.to_parquet)(name, index=False)
    out, err = run("fit", name, "--target", "SALES", "--out", "new", *QUICK)
    assert err.count("Left out as identifiers: 'id'") == 1
    assert ("Dropped 1 row with no 'sales'" in err) == name.endswith("csv")
    assert out.strip() == besovnet.load("new").summary().strip()
    np.testing.assert_array_equal(*(besovnet.load(path).predict(shops) for path in ("new", model)))


def test_the_nile_example_finds_the_drop_and_writes_a_report(run):
    run("fit", NILE, "--target", "flow", "--out", "nile", "--report", "nile.html", *QUICK)
    before, after = besovnet.load("nile").predict(pd.DataFrame({"year": [1885, 1930]}))
    assert 150 < before - after < 350
    assert "flow" in Path("nile.html").read_text(encoding="utf-8")


def test_predict_keeps_each_row_and_cell_and_flags_the_doubtful(run, model):
    Path("new.csv").write_text(
        "note;ZONE;size\n=1+1;02;5,50\n a ;10;2\n;77;3\nx;01;95\ny;01;\nz;01;-99\n"
    )
    _, err = run("predict", model, "new.csv", "--out", "out.csv")
    out = pd.read_csv("out.csv", dtype=str, keep_default_na=False)
    assert list(out.columns) == ["note", "ZONE", "size", "mean", "sd", "lower", "upper", "flags"]
    assert list(out["note"]) == ["'=1+1", " a ", "", "x", "y", "z"]
    assert list(out["ZONE"]) == ["02", "10", "77", "01", "01", "01"]
    assert list(out["size"]) == ["5,50", "2", "3", "95", "", "-99"]
    np.testing.assert_allclose(out["mean"][:2].astype(float), [36.5, 6], atol=1.5)
    flags = ["", "", "unseen category: zone", "outside training range: size", "missing: size"]
    assert list(out["flags"]) == [*flags, "code for missing: size"]
    assert err.count("not seen in training") == 1


@pytest.mark.parametrize("kind", ["predictive", "credible"])
def test_predict_pipes_levels_and_quantiles(run, model, shops, monkeypatch, kind):
    piped = io.BytesIO(shops.to_csv(index=False).encode())
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(piped))
    flags = ["--level", 0.8, "--quantiles", "0.25,0.5"] + ["--credible"] * (kind == "credible")
    out = pd.read_csv(io.StringIO(run("predict", model, "-", *flags).out))
    fitted = besovnet.load(model)
    assert list(out.columns[4:]) == ["mean", "sd", "lower", "upper", "q0.25", "q0.5"]
    np.testing.assert_allclose(out[["mean", "sd"]].T, fitted.predict(shops, return_std=True))
    expected = fitted.predict_quantiles(shops, [0.1, 0.9, 0.25, 0.5], kind)
    np.testing.assert_allclose(out.iloc[:, 6:], expected)


def test_predict_leaves_a_column_named_mean_alone(run, model):
    out, _ = run("predict", model, write("size,zone,mean\n2,01,7\n"))
    assert out.startswith("size,zone,mean,predicted_mean,predicted_sd,")
    assert out.splitlines()[1].startswith("2,01,7,")


def test_predict_of_no_rows_gives_the_header(run, model):
    assert run("predict", model, write("size,zone\n")).out == "size,zone,mean,sd,lower,upper\n"


def test_extend_adds_draws_and_leaves_the_first_model(run, model):
    run("extend", model, "--draws", 5, "--out", "longer")
    assert [len(besovnet.load(path).draws_) for path in (model, "longer")] == [40, 50]


def test_options_reach_the_model(run):
    flags = ("--noise", 120, "--architecture", "2x50", "--jobs", 1, "--checkpoint", "progress")
    run("fit", NILE, "--target", "flow", "--out", "nile", *flags, *QUICK)
    fitted = besovnet.load("nile")
    assert fitted.specification_.architecture == besovnet.Architecture(2, 50)
    np.testing.assert_allclose(fitted.sample_noise_sd([[1900]]), 120)
    assert Path("progress").exists()


def test_evaluate(run, model):
    command = ("evaluate", model.with_name("shops.csv"), "--target", "sales", "--folds", 2, *QUICK)
    scores = json.loads(run(*command, "--json").out)
    assert (scores["rows"], scores["folds"]) == (80, 2)
    assert scores["model"]["rmse"] < scores["baseline"]["rmse"] / 3
    assert f"{scores['model']['crps']:.4g}" in run(*command).out


FIT = ("fit", "data.csv", "--target", "y", "--out", "new")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((*FIT, "--out", "data.csv"), "overwrite an input"),
        ((*FIT, "--report", "new"), "overwrite the file of --out"),
        ((*FIT, "--checkpoint", "nowhere/file"), "does not exist"),
        ((*FIT, "--report", "nowhere/page.html"), "does not exist"),
        ((*FIT, "--out", "-"), "name of a file"),
        ((*FIT, "--target", "z"), "no column 'z' for --target"),
        ((*FIT, "--noise", "loud"), "'varying'"),
        ((*FIT, "--engine", "steam"), "'sparse' or 'dense'"),
        ((*FIT, "--prior", "hunch"), "hunch"),
        ((*FIT, "--architecture", "big"), "3x64"),
        ((*FIT, "--architecture", "theorem", "--p", 1), "Give its smoothness too"),
        ((*FIT, "--chains", 0), "chains"),
        ((*FIT, "--seed", -1), "--seed"),
        ((*FIT, "--jobs", 0), "--jobs"),
        ((*FIT, "--decimal", "dot"), "--decimal"),
        ((*FIT, "--encoding", "rot13"), "--encoding"),
        ((*FIT, "--delimiter", "ab"), "--delimiter"),
        ((*FIT, "--header-row", 99), "nothing in"),
        ((*FIT, "--sheet", "A"), "--sheet"),
        (("fit", "absent.csv", *FIT[2:]), "Cannot read 'absent.csv'"),
        (("fit", "MODEL", *FIT[2:]), "Cannot read"),
        (("extend", "MODEL", "--draws", 5, "--out", "MODEL"), "overwrite an input"),
        (("predict", "MODEL", "data.csv", "--out", "MODEL"), "overwrite an input"),
        (("predict", "MODEL", "data.csv", "--out", "new.xls"), ".xlsx"),
        (("predict", "MODEL", "data.csv", "--level", 90), "such as 0.9,"),
        (("predict", "MODEL", "data.csv", "--quantiles", "half"), "--quantiles"),
        (("predict", "MODEL", "data.csv"), "needs the columns 'size', 'zone'"),
        (("predict", "data.csv", "MODEL"), "data.csv"),
        (("evaluate", "data.csv", "--target", "y", "--folds", 1), "folds"),
    ],
    ids=lambda value: value if isinstance(value, str) else value[0],
)
def test_mistakes_get_one_message_before_any_sampling(run, model, monkeypatch, arguments, message):
    monkeypatch.setattr(fitting, "drive", lambda *_, **__: pytest.fail("It began to sample."))
    write("x,y\n1,2\n2,4\n3,5\n")
    out, err = run(*(model if part == "MODEL" else part for part in arguments), code=1)
    assert err.splitlines()[-1].startswith("Error: ")
    assert message in err.splitlines()[-1]
    assert not out
    assert [path.name for path in Path().iterdir()] == ["data.csv"]


@pytest.mark.parametrize("with_draws", [False, True])
def test_ctrl_c_keeps_the_draws_so_far(run, monkeypatch, with_draws):
    def interrupted_drive(chains, **_):
        while with_draws and chains.draws() is None:
            chains.advance()

    monkeypatch.setattr(fitting, "drive", interrupted_drive)
    monkeypatch.setattr("besovnet.engines.sparse.run._BATCH_SECONDS", 0)
    _, err = run("fit", NILE, "--target", "flow", "--out", "nile", "--chains", 2, code=130)
    assert "Stopped" in err
    assert Path("nile").exists() == with_draws
    if with_draws:
        assert besovnet.load("nile").interrupted_


def test_a_fault_of_ours_is_one_line_unless_a_traceback_is_asked_for(monkeypatch, capsys):
    monkeypatch.setattr(besovnet, "load", lambda path: 1 / 0)
    assert exit_code("predict", "model", "data") == 1
    assert "ZeroDivisionError" in capsys.readouterr().err
    monkeypatch.setenv("BESOVNET_DEBUG", "1")
    with pytest.raises(ZeroDivisionError):
        main(["predict", "model", "data"])


def test_text_is_never_markup_or_a_control_code(run):
    rows = "".join(f"{x},{2 * x + x % 2}\n" for x in range(12))
    data = write(f"[bold]x\x1b[31m[/nope],y\n{rows}")
    printed = "".join(run("fit", data, "--target", "y", "--out", "new", *QUICK))
    assert "[bold]x\\x1b[31m[/nope]" in printed
    assert "\x1b" not in printed


def test_tables_and_json(capsys):
    print_table(["name", "value"], [["[red]\x07", 1 / 3], ["東京", 12345.6]])
    assert capsys.readouterr().out.splitlines() == [
        "name        value",
        "---------  ------",
        "[red]\\x07  0.3333",
        "東京       12,346",
    ]
    print_json({"a": np.array([1.0, np.nan]), "b": np.int64(2)})
    assert json.loads(capsys.readouterr().out) == {"a": [1.0, None], "b": 2}


def test_help_lists_the_commands_and_imports_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "besovnet", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert {"fit", "extend", "predict", "evaluate", "report"} <= set(done.stdout.split())
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "pandas", "scipy", "numba", "sklearn", "mpmath", "matplotlib"}


def write(text):
    Path("data.csv").write_text(text)
    return "data.csv"
