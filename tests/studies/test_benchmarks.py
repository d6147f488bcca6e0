"""The benchmark's bookkeeping. The peers themselves are not installed here."""

import importlib
import math
import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from besovnet import InputError


@pytest.fixture(scope="module")
def scripts():
    names = ("methods", "problems", "compare", "summarise")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
        yield [importlib.import_module(name) for name in names][1:]
    for name in names:
        del sys.modules[name]


def test_scores_of_the_truth_itself(scripts):
    problems = scripts[0]
    problem = problems.load("fault", 0)
    assert problem.truth.std() == pytest.approx(1, abs=0.03)
    scores = problems.score(problem, {"f": problem.truth[None], "sd": np.array(0.2)})
    assert (scores["rmse"], scores["cover_f"]) == (0, 1)
    assert scores["cover_y"] == pytest.approx(0.95, abs=0.01)
    assert scores["log_score"] == pytest.approx(-stats.norm(0, 0.2).entropy(), abs=0.03)


def test_a_table_is_split_as_its_file_says(scripts, tmp_path):
    (tmp_path / "t.csv").write_text("x,y\n0,10\n1,11\n2,12\n3,13\n")
    (tmp_path / "t.test-rows.txt").write_text("0\n3 1\n")
    problem = scripts[0].load("t", 1, uci=tmp_path)
    assert (problem.y.tolist(), problem.y_test.tolist()) == ([10, 12], [11, 13])
    with pytest.raises(InputError, match="split 2"):
        scripts[0].load("t", 2, uci=tmp_path)


@pytest.mark.slow
def test_a_run_resumes_and_spares_a_foreign_file(scripts, tmp_path, capsys):
    compare, path = scripts[1], tmp_path / "results.csv"
    arguments = ["sine", "--methods", "gp", "--rows", "64", "--results", str(path)]
    compare.main([*arguments, "--replicates", "1"])
    with open(path, "a") as file:
        file.write("sine,64,1,gp,0.")
    compare.main([*arguments, "--replicates", "2"])
    rows = compare.read_results(path)
    assert [row["replicate"] for row in rows] == ["0", "1"]
    assert all(0.01 < float(row["rmse"]) < 0.2 for row in rows)
    assert capsys.readouterr().out.count("RMSE") == 2
    path.write_text("x,y")
    with pytest.raises(SystemExit, match="not a results file"):
        compare.main(arguments)
    assert path.read_text() == "x,y"


def test_each_peer_is_compared_on_its_own_replicates(scripts, tmp_path, capsys):
    _, compare, summarise = scripts
    path = tmp_path / "results.csv"
    fits = [("besovnet", 0, 9), ("besovnet", 0, 1), ("besovnet", 1, 3), ("gp", 0, 2), ("bde", 1, 4)]
    for method, replicate, rmse in fits:
        key = {"problem": "sine", "rows": 9, "replicate": replicate, "method": method}
        compare.append_result(path, key | {"rmse": rmse, "rhat": math.nan, "seconds": 2.0})
    summarise.main([str(path), "--plot", str(tmp_path / "plot.png")])
    assert "| sine | 9 | 2 | 2.00 | 0.75 | bde |" in capsys.readouterr().out
    assert (tmp_path / "plot.png").stat().st_size > 1000


@pytest.mark.slow
def test_the_contraction_study_compares_both_fits_and_resumes(tmp_path, capsys):
    main = runpy.run_path(Path(__file__).parents[2] / "benchmarks" / "contraction.py")["main"]
    arguments = ["theorem", str(tmp_path), "--only=sine", "--most-rows=256", "--replicates=1"]
    main([*arguments, "--jobs=1"])
    printed = capsys.readouterr().out
    assert re.search(r"sine, told neither \|.*\| −0.40 \| \d\.\d\d \(", printed)
    assert (tmp_path / "contraction-theorem.png").exists()
    main(arguments)
    assert capsys.readouterr().out == printed
