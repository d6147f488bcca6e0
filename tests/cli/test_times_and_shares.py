"""Survival, amounts with zeros, successes and shares on the command line."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import besovnet

QUICK = ("--chains", 2, "--draws", 4, "--seed", 0, "--jobs", 1)
SURVIVAL = ("--target", "months", "--event", "died", "--entry", "joined")
FLAGS = {
    "survival": SURVIVAL,
    "hurdle": ("--target", "cost", "--family", "hurdle", "--exposure", "years"),
    "binomial": ("--target", "hits", "--family", "binomial", "--trials", "shots"),
    "beta": ("--target", "share", "--family", "beta"),
}
slow = pytest.mark.slow


@pytest.fixture(autouse=True)
def table(run):
    rng = np.random.default_rng(0)
    x, joined = rng.uniform(0, 1, 80).round(2), rng.integers(0, 3, 80)
    months = joined + np.ceil(rng.exponential(40 * np.exp(-3 * x)))
    table = pd.DataFrame({"x": x, "joined": joined, "months": months.clip(max=20)})
    table["died"], table["status"] = 1 * (months <= 20), 1 + (months <= 20)
    table["flag"], table["fate"] = months <= 20, np.where(months <= 20, "yes", "no")
    table["years"], table["shots"] = rng.integers(1, 4, 80), rng.integers(1, 20, 80)
    table["cost"] = (rng.random(80) < x) * rng.gamma(2, 50, 80).round(2)
    table["hits"], table["share"] = rng.binomial(table["shots"], x), rng.normal(x, 0.1).clip(0, 1)
    table.to_csv("data.csv", index=False)
    return table


def fit(*flags):
    return "fit", "data.csv", "--features", "x", "--out", "model", *QUICK, *flags


def predicted(run, *flags):
    printed = run("predict", "model", "data.csv", *flags)
    return pd.read_csv(io.StringIO(printed.out)), printed.err


def test_survival_is_fitted_predicted_and_questioned(run, table):
    assert f"{table['died'].sum()} events" in " ".join(run(*fit(*SURVIVAL)).out.split())
    model, (out, notes) = besovnet.load("model"), predicted(run, "--times", "6,99")
    np.testing.assert_array_equal(model._fit.data.entry, table["joined"])
    curves = model.predict_survival(table[["x"]], [6])
    np.testing.assert_allclose(out[["survival_6"]], curves, rtol=1e-4)
    np.testing.assert_allclose(out["risk"], model.predict(table[["x"]]), rtol=1e-4)
    assert 0 < out["median"].isna().sum() < len(out)
    assert not out["lower_99"].any()
    assert "not reached within the follow-up of 20" in notes
    assert "Nobody was followed past 20" in notes
    answer = json.loads(run("contrast", "model", "x", 0.2, 0.8, "--time", 6, "--json").out)
    assert answer[0]["mean"] == pytest.approx(model.contrast("x", 0.2, 0.8, time=6)["mean"].item())
    assert "mean months, up to 20" in run("slope", "model", "x").err
    for flags, message in [(("--times", -1), "from 0 up"), (("--trials", 3), "binomial")]:
        assert message in run("predict", "model", "data.csv", *flags, code=1).err


@slow
@pytest.mark.parametrize(
    "flags", [("flag",), ("status", "--event-value", 2), ("fate", "--event-value", "yes")]
)
def test_other_ways_to_mark_the_event(run, table, flags):
    run(*fit("--target", "months", "--horizon", 12, "--event", *flags))
    model = besovnet.load("model")
    np.testing.assert_array_equal(model._fit.data.events, table["died"])
    assert model.horizon_ == 12


@slow
def test_the_columns_of_the_outcome_are_never_inputs(run, table):
    table[["x", "months", "died", "joined"]].to_csv("few.csv", index=False)
    run("fit", "few.csv", "--out", "model", *SURVIVAL, *QUICK)
    assert list(besovnet.load("model").X_train_) == ["x"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--target", "months", "--event", "status"), "--event-value"),
        (("--target", "months", "--event", "fate"), "--event-value"),
        (("--target", "months", "--entry", "joined"), "Fit with --event"),
        (("--target", "months", "--horizon", 3), "Fit with --event"),
        (("--target", "joined", "--event", "died", "--entry", "months"), "line 2"),
        (("--target", "fate", "--event", "died"), "must hold times"),
        ((*SURVIVAL, "--family", "poisson"), "not for counts"),
        ((*SURVIVAL, "--exposure", "years"), "--entry"),
        (("--target", "hits", "--family", "binomial"), "--trials"),
        (("--target", "hits", "--trials", "shots"), "Fit with --family binomial"),
        (("--target", "shots", "--family", "binomial", "--trials", "years"), "line"),
        (("--target", "hits", "--family", "beta"), "divide them by 100"),
        (("--target", "cost", "--family", "lognormal"), "hurdle"),
    ],
)
def test_options_that_do_not_fit_are_refused(run, flags, message):
    assert message in run(*fit(*flags), code=1).err


@slow
def test_a_hurdle_adds_its_two_parts(run):
    run(*fit(*FLAGS["hurdle"]))
    out = predicted(run, "--exposure", "years")[0]
    np.testing.assert_allclose(out["chance_positive"] * out["mean_if_positive"], out["mean"], 1e-4)
    assert (
        "survival" in run("predict", "model", "data.csv", "--exposure", 1, "--times", 1, code=1).err
    )
    assert "surviv" in run("slope", "model", "x", "--time", 1, code=1).err.lower()


@pytest.mark.slow
def test_successes_need_their_trials(run, table):
    run(*fit(*FLAGS["binomial"]))
    assert "--trials 1 for chances" in run("predict", "model", "data.csv", code=1).err
    counts, chances = (predicted(run, "--trials", each)[0] for each in ("shots", 1))
    np.testing.assert_allclose(counts["mean"], chances["mean"] * table["shots"], rtol=1e-4)


@slow
@pytest.mark.parametrize("name", FLAGS)
def test_report_extend_and_evaluate(run, name):
    run(*fit(*FLAGS[name]))
    run("report", "model", "--out", "page.html")
    assert "<img" in Path("page.html").read_text(encoding="utf-8")
    run("extend", "model", "--draws", 1, "--out", "longer", "--jobs", 1)
    run("effect", "longer", "x", "--plot", "effect.png", *("--time", 6) * (name == "survival"))
    flags = "--features", "x", "--folds", 2, "--json", *FLAGS[name], *QUICK
    scores = json.loads(run("evaluate", "data.csv", *flags).out)
    assert scores["model"]["log_score"] > scores["baseline"]["log_score"]
