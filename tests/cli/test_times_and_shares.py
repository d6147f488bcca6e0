"""The options of `fit` for survival, amounts with zeros, successes and shares."""

import numpy as np
import pandas as pd
import pytest

import besovnet

QUICK = ("--chains", 2, "--draws", 4, "--seed", 0, "--jobs", 1)
SURVIVAL = ("--target", "months", "--event", "died", "--entry", "joined")


@pytest.fixture(autouse=True)
def table(run):
    rng = np.random.default_rng(0)
    x, joined = rng.uniform(0, 1, 80).round(2), rng.integers(0, 3, 80)
    months = joined + np.ceil(rng.exponential(40 * np.exp(-3 * x)))
    table = pd.DataFrame({"x": x, "joined": joined, "months": months.clip(max=20)})
    table["died"], table["status"] = 1 * (months <= 20), 1 + (months <= 20)
    table["flag"], table["fate"] = months <= 20, np.where(months <= 20, "yes", "no")
    table["state"] = np.where(months <= 20, np.resize(["dead", "Dead", "DEAD "], 80), "Alive")
    table["years"], table["shots"] = rng.integers(1, 4, 80), rng.integers(1, 20, 80)
    table["cost"] = (rng.random(80) < x) * rng.gamma(2, 50, 80).round(2)
    table["hits"], table["share"] = rng.binomial(table["shots"], x), rng.normal(x, 0.1).clip(0, 1)
    table.to_csv("data.csv", index=False)
    return table


def fit(*flags):
    return "fit", "data.csv", "--features", "x", "--out", "model", *QUICK, *flags


@pytest.mark.parametrize(
    "flags",
    [
        ("flag",),
        ("status", "--event-value", 2),
        ("fate", "--event-value", "yes"),
        ("state", "--event-value", "Dead"),
    ],
)
def test_other_ways_to_mark_the_event(run, table, flags):
    run(*fit("--target", "months", "--horizon", 12, "--entry", "joined", "--event", *flags))
    model = besovnet.load("model")
    np.testing.assert_array_equal(model._fit.data.events, table["died"])
    np.testing.assert_array_equal(model._fit.data.entry, table["joined"])
    assert model.horizon_ == 12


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
