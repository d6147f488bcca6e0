import io
import json
import math
import re

import numpy as np
import pandas as pd
import pytest

from besovnet import BesovRegressor, InputError
from besovnet.cli import main
from besovnet.model.network import NetworkStack
from besovnet.studies import FUNCTIONS, fitted_curve, fitted_smoothness, simulate
from besovnet.theory import estimate_smoothness

QUICK = ["--n", "24,48", "--replicates", "2", "--chains", "2", "--draws", "10", "--jobs", "1"]


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Run a command in an empty folder. It gives standard output, or the message of a failure."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, code=0):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        assert stop.value.code == code, err
        if "--json" in arguments and not code:
            return json.loads(out, parse_constant=pytest.fail)
        return err if code else out

    return run


def test_simulate_writes_the_same_data_as_python(command):
    expected = simulate("ring", 5, random_state=3)
    printed = command("simulate", "ring", "--n", 5, "--seed", 3, "--truth")
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(printed)), expected)
    command("simulate", "ring", "--n", 5, "--seed", 3, "--out", "data.csv")
    pd.testing.assert_frame_equal(pd.read_csv("data.csv"), expected.drop(columns="f"))
    listed = command("simulate", "--list", "--json")
    assert [row["name"] for row in listed] == list(FUNCTIONS)
    assert listed[0]["p"] == "inf"


def test_approximate_reports_and_saves_the_network(command):
    result = command("approximate", "abs(x-1/3)^0.25", "--s", "5/4", "--p", 1, "--N", "16..64",
                     "--json", "--out", "network.npz")  # fmt: skip
    assert [row["N"] for row in result["approximations"]] == [16, 32, 64]
    assert result["slope"] < result["rate"] == -1.25
    last, network = result["approximations"][-1], NetworkStack(**np.load("network.npz"))[0]
    assert list(last["network"].values()) == [
        network.depth, network.width, network.nonzeros, network.bound
    ]  # fmt: skip
    assert last["lemma"]["W"] == 64 * 50
    assert "uniform knots" in command("approximate", "cusp", "--N", 16, "--uniform")


def test_smoothness_of_a_function(command):
    result = command("smoothness", "x > 0.3", "--points", 4096, "--s", 0.5, "--json")
    assert [row["s"] for row in result["estimates"]] == pytest.approx([1, 0.5, 0], abs=0.01)
    assert result["estimates"][1]["norm"] == pytest.approx(0.7**0.5 + 1, rel=0.01)
    assert "5 to 9" in command("smoothness", "cantor", "--points", 4096, "--scales", "5..9")


def test_smoothness_of_a_shuffled_table_is_that_of_its_array(command):
    data = simulate("spire", 128**2, noise_sd=0, grid=True)
    data.sample(frac=1, random_state=0).to_csv("grid.csv", index=False)
    array = data["y"].to_numpy().reshape(128, 128)
    np.save("grid.npy", array)
    expected = estimate_smoothness(array, 2).s
    for source in ("grid.csv", "grid.npy"):
        (row,) = command("smoothness", source, "--p", 2, "--json")["estimates"]
        assert row["s"] == pytest.approx(expected)


def test_smoothness_along_each_input(command):
    result = command("smoothness", "(x2 > 0.3) * x1", "--p", 2, "--points", 256, "--json")
    (found,) = result["by_input"]
    assert found["inputs"]["x1"]["s"] == "inf"
    assert [found["effective_s"], found["inputs"]["x2"]["s"]] == pytest.approx([0.5, 0.5])
    assert found["anisotropic_rate"] == pytest.approx(-0.25, abs=0.01)
    table = simulate("anisotropic", 128**2, noise_sd=0, grid=True)
    table.rename(columns={"x1": "rough", "x2": "even"}).to_csv("grid.csv", index=False)
    printed = command("smoothness", "grid.csv", "--inputs", "even,rough", "--p", 2)
    s = dict(re.findall(r"^(even|rough) +([\d.]+) ±", printed, re.MULTILINE))
    assert float(s["rough"]) < 1 < 2.5 < float(s["even"])


def test_a_table_that_is_no_grid_is_refused(command):
    simulate("cusp", 200, random_state=0).to_csv("scattered.csv", index=False)
    assert "not evenly spaced" in command("smoothness", "scattered.csv", code=1)
    simulate("ring", 400, grid=True)[1:].to_csv("holed.csv", index=False)
    assert "20 × 20 grid points" in command("smoothness", "holed.csv", code=1)


@pytest.mark.slow
def test_a_fitted_jump_is_rougher_than_a_fitted_wave(command):
    X = pd.DataFrame(np.random.default_rng(0).random((600, 2)), columns=["a", "b"])
    y = 2.0 * (X["a"] > 0.4) + np.sin(3 * X["b"]) + np.random.default_rng(1).normal(0, 0.05, 600)
    model = BesovRegressor(chains=2, draws=20, random_state=0).fit(X, y)
    assert np.ptp(fitted_curve(model, "a")) == pytest.approx(2, abs=0.2)
    jump, wave = (fitted_smoothness(model, column, 2) for column in ("a", 1))
    assert jump.s == pytest.approx(0.5, abs=0.2)
    assert wave.s > 1
    assert 2 ** jump.scales[1] < len(X)
    with pytest.raises(InputError, match="one of 'a', 'b'"):
        fitted_smoothness(model)
    model.save("model")
    (row,) = command("smoothness", "model", "--inputs", "A", "--p", 2, "--json")["estimates"]
    assert row["s"] == jump.s
    (both,) = command("smoothness", "model", "--p", 2, "--json")["by_input"]
    assert [found["s"] for found in both["inputs"].values()] == [jump.s, wave.s]
    assert both["effective_s"] == pytest.approx(1 / (1 / jump.s + 1 / wave.s))


def test_study_prints_plots_and_resumes(command, tmp_path):
    arguments = ["study", "cantor", *QUICK, "--results", "results.jsonl"]
    printed = command(*arguments, "--plot", "plot.png")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
    result = command(*arguments, "--M", 1e-4, "--json")
    assert f"{result['slope']['estimate']:.3f} (95% interval" in printed
    assert result["rate"] == pytest.approx(-math.log(2) / math.log(12))
    assert [row["mass_outside"] for row in result["table"]] == [1, 1]
    heading = json.loads((tmp_path / "results.jsonl").read_text().splitlines()[0])
    assert heading["s"] is None  # the fit is not told the smoothness
    assert "other settings" in command(*arguments, "--seed", 5, code=1)


@pytest.mark.slow
def test_study_tells_the_theorems_fit_its_class_unless_it_is_to_learn_its_size(command, tmp_path):
    arguments = ["study", "cusp", "--s", 0.9, "--p", 1, "--architecture", "theorem", *QUICK]
    arguments += ["--replicates", 1]
    assert "N" not in command(*arguments, "--results", "told", "--json")["table"][0]
    assert json.loads((tmp_path / "told").read_text().splitlines()[0])["s"] == 0.9
    arguments += ["--learn-size", "--results", "untold"]
    assert "N: the posterior median" in command(*arguments)
    row = command(*arguments, "--json")["table"][0]
    assert 1 <= row["N_low"] <= row["N"] <= row["N_high"]


@pytest.mark.slow
def test_study_among_irrelevant_inputs_shows_both_rates(command):
    arguments = ["study", "x1 * x2", "--s-by-input", "1,3", "--irrelevant", 2, *QUICK, "--n", 24]
    printed = command(*arguments, "--results", "results.jsonl")
    assert "-0.167 for s = 1, d = 4" in printed
    assert "-0.300 for s_j = 1, 3 and inf for the rest" in printed
    assert "rotate was False" in command(
        *arguments, "--results", "results.jsonl", "--rotate", code=1
    )
    assert command("simulate", "cusp", "--irrelevant", 2, "--rotate").startswith("x1,x2,x3,y\n")


@pytest.mark.slow
def test_study_of_ones_own_function(command, tmp_path):
    (tmp_path / "mine.py").write_text("def f(X):\n    return X[:, 0] * X[:, 1]\n")
    printed = command("study", "mine.py:f", "--d", 2, *QUICK, "--n", 24, "--plot", "plot.svg")
    assert "Give the function's smoothness with --s" in printed
    assert "overwrite an input" in command("study", "mine.py:f", "--results", "mine.py", code=1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("simulate", "Name a function"),
        ("simulate cantr", "Did you mean cantor"),
        ("simulate log(x-1)", "must be finite"),
        ("simulate cantor --out nowhere/data.csv", "does not exist"),
        ("approximate sin(x)", "Give s"),
        ("approximate cantor --N 1.5", "whole numbers"),
        ("approximate cantor --s one", "must be a number"),
        ("approximate blocks --r inf", "Raise s or p"),
        ("smoothness absent.csv", "absent.csv"),
        ("smoothness cantor --scales 4", "as in 4..10"),
        ("smoothness cantor --p 0", "p must be"),
        ("smoothness cantor --target y", "has none"),
        ("study cantor --plot plot.doc", "must end in"),
        ("study cantor --n 512..256", "whole numbers"),
        ("study cantor --learn-size", "Add --architecture theorem"),
        ("study cantor --replicates 0", "replicates"),
    ],
)
def test_bad_input_gets_a_message(command, arguments, message):
    assert message in command(*arguments.split(), code=1)
