"""Classes, counts, weights and exposure on the command line."""

import io

import numpy as np
import pandas as pd
import pytest

import besovnet
from besovnet.cli import fit as fit_command
from besovnet.cli.options import Columns, Reading, Settings
from besovnet.cli.problem import announcing_columns, read_problem
from besovnet.estimator import fitting

QUICK = ("--chains", 2, "--draws", 10, "--seed", 0, "--jobs", 1)


@pytest.fixture
def table(run, monkeypatch):
    """Written to data.csv. The summary has tests of its own, and is left out for speed."""
    monkeypatch.setattr(fit_command.Page, "give", lambda *_: None)
    rng = np.random.default_rng(0)
    x, years = rng.uniform(0, 3, 120).round(2), rng.integers(1, 9, 120)
    table = pd.DataFrame({"x": x, "years": years, "claims": rng.poisson(years * (0.2 + x))})
    table["grade"] = np.array(["low", "mid, or so", "high"])[x.astype(int).clip(max=2)]
    table["sold"], table["bit"], table["code"] = x > 1.5, 1 * (x > 1.5), 8 + x.astype(int)
    table["slip"] = [*x[:5], "12 or so", *x[6:]]
    table["owed"] = [1, 2, -3, *years[3:]]
    table.to_csv("data.csv", index=False)
    return table


def fit(target, *flags):
    return "fit", "data.csv", "--target", target, "--features", "x", "--out", "model", *flags


def predicted(run, *flags, path="data.csv"):
    return pd.read_csv(io.StringIO(run("predict", "model", path, *flags).out))


def test_a_boolean_target_is_classified(run, table):
    assert "'False' (" in run(*fit("sold", *QUICK)).err
    out = predicted(run)
    assert list(out.columns[-3:]) == ["class", "probability_False", "probability_True"]
    assert (out["class"] == table["sold"]).mean() > 0.9
    np.testing.assert_allclose(out["probability_False"] + out["probability_True"], 1)
    for flag, message in [("--quantiles", "--credible"), ("--exposure", "mean of a count")]:
        assert message in run("predict", "model", "data.csv", flag, 0.5, code=1).err


def test_ordinal_classes_keep_their_order_and_their_own_probabilities(run, table):
    run(*fit("grade", "--order", "LOW", "--order", "mid, or so", "--order", "high", *QUICK))
    out = predicted(run, "--credible")
    names = [name for name in out if name.startswith("probability_")]
    assert names == ["probability_low", "probability_mid, or so", "probability_high"]
    for label in ("low", "mid, or so", "high"):
        own = out[table["grade"] == label]
        assert own[f"probability_{label}"].mean() > 0.7
        assert own[f"lower_{label}"].mean() < own[f"probability_{label}"].mean()
        assert own[f"upper_{label}"].mean() > own[f"probability_{label}"].mean()


def test_weights_reach_the_fit_and_the_intervals(run, table):
    run(*fit("claims", "--weights", "years", "--noise", "constant", *QUICK))
    direct = besovnet.BesovRegressor(noise="constant", chains=2, draws=10, random_state=0, n_jobs=1)
    direct.fit(table[["x"]], table["claims"], sample_weight=table["years"])
    assert "average weight" in run("predict", "model", "data.csv").err
    expected = direct.predict(table[["x"]], return_std=True, sample_weight=table["years"])
    np.testing.assert_allclose(predicted(run, "--weights", "years")[["mean", "sd"]].T, expected)


@pytest.mark.parametrize(
    ("target", "settings", "values", "said"),
    [
        ("bit", {}, [0, 1], "only 0 and 1, and is fitted as a number. For probabilities, give"),
        ("claims", {}, None, "If they are counts, give --family negbin."),
        ("code", {}, [8, 9, 10], ""),
        ("bit", {"family": "gaussian"}, [0, 1], ""),
        ("sold", {"family": "gaussian"}, [0, 1], "'True' as 1"),
        ("x", {"noise": "0"}, None, ""),
        ("code", {"family": "classes"}, [8, 9, 10], "Classifying"),
        ("code", {"family": "ordinal"}, [8, 9, 10], ") < '10' ("),
    ],
)
def test_what_a_target_is_taken_for(table, capsys, target, settings, values, said):
    problem = read_problem("data.csv", Columns(target, ["years"]), Settings(**settings), Reading())
    err = capsys.readouterr().err
    assert said in err if said else not err
    assert isinstance(problem.model, besovnet.BesovClassifier) == ("Classifying" in err)
    assert problem.model.get_params().get("noise", "auto") == (0 if target == "x" else "auto")
    assert values is None or sorted(problem.training.y.unique()) == values


def test_the_log_names_every_column(run, capsys):
    names = [f"c{number}" for number in range(40)]
    with announcing_columns(pd.DataFrame(np.eye(40), columns=names)):
        err = capsys.readouterr().err
    assert all(f"'{name}'" in err for name in names)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("slip",), "'12 or so' in line 7"),
        (("sold", "--family", "binomial"), "use --family classes"),
        (("sold", "--noise", "student"), "--noise is for numbers"),
        (("sold", "--engine", "dense"), "--engine sparse"),
        (("grade", "--family", "poisson"), "leave out --family"),
        (("grade", "--family", "ordinal"), "--order low,"),
        (("grade", "--order", "low,high"), "'mid, or so' in line"),
        (("grade", "--order", "low,high,low"), "more than once"),
        (("grade", "--order", "low,high", "--family", "classes"), "--family ordinal"),
        (("owed", "--family", "negbin"), "-3 in line 4, but with --family negbin"),
        (("claims", "--family", "negbin", "--noise", "student"), "--noise student"),
        (("claims", "--exposure", "years"), "--family negbin"),
        (("claims", "--weights", "owed"), "--weights is -3 in line 4"),
        (("claims", "--weights", "slip"), "line 7"),
        (("claims", "--weights", "claims"), "cannot also be in --weights"),
        (("claims", "--weights", "yeras"), "Did you mean 'years'"),
    ],
    ids=lambda value: value if isinstance(value, str) else value[0],
)
def test_mistakes_name_the_line_or_the_remedy(run, table, monkeypatch, arguments, message):
    monkeypatch.setattr(fitting, "drive", lambda *_, **__: pytest.fail("It began to sample."))
    assert message in run(*fit(*arguments), code=1).err.splitlines()[-1]
