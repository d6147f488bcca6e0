"""`besovnet evaluate` on classes, counts, groups and time."""

import json

import numpy as np
import pandas as pd
import pytest

from besovnet.cli import main


@pytest.fixture
def evaluate(tmp_path, capsys):
    rng, day = np.random.default_rng(0), np.arange(120)
    x, years = rng.uniform(-1, 1, 120), rng.uniform(1, 20, 120)
    table = {
        "x": x,
        "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(day, "D"),
        "ward": rng.choice(list("abcdef"), 120),
        "years": years,
        "falls": rng.poisson(years * np.exp(x)),
        "state": np.where(
            day == 5, "lost", np.where(6 * x > rng.logistic(size=120), "ill", "well")
        ),
    }
    pd.DataFrame(table).to_csv(tmp_path / "wards.csv", index=False)

    def run(options):
        quick = "--json --folds 2 --chains 1 --draws 10 --seed 0 --jobs 1"
        with pytest.raises(SystemExit) as stop:
            main(["evaluate", str(tmp_path / "wards.csv"), *f"{options} {quick}".split()])
        out, err = capsys.readouterr()
        assert stop.value.code == 0, err
        return json.loads(out), err

    return run


def test_classes_in_groups(evaluate):
    found, notes = evaluate("--target state --group ward --drop day,years,falls")
    assert (found["design"], found["rows"]) == ("groups", 119)
    assert "leave out 1 row whose class no training row has" in notes
    assert "Categories: 'ward'" in notes  # the model is the one that `fit` would make
    assert found["baseline"]["auc"] == 0.5
    for name in ("model", "linear"):
        assert found[name]["log_loss"] < 0.7 * found["baseline"]["log_loss"]
    assert 0 < found["standard_errors"]["accuracy"] < 0.1


def test_counts_in_time(evaluate):
    found, _ = evaluate("--target falls --family poisson --exposure years --time day --features x")
    assert (found["design"], found["rows"]) == ("time", 80)
    assert found["model"]["log_score"] > found["baseline"]["log_score"] + 0.3
    assert found["linear"]["log_score"] == pytest.approx(found["model"]["log_score"], abs=0.2)
    assert "for a constant rate" in found["verdict"]
