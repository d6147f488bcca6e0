"""The table of every column's effect, its steps, and the treatment's control."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from cli.test_commands import exit_code
from report import conjugate
from simulations import SIMULATIONS

import besovnet
from besovnet import BesovRegressor, BesovSurvival, BesovWarning, InputError
from besovnet.encoding.encoder import Encoder
from besovnet.questions import treatment
from besovnet.questions.effects import steps
from besovnet.tables.reading import read_table

BRIEF = {"chains": 4, "draws": 12, "random_state": 0, "n_jobs": 1}
ENDS = ["mean", "lower", "upper"]
ARMS = {"placebo": 0.0, "low": 0.3, "high": 0.6}
QUICK_FAMILIES = ("ordinal", "survival", "hurdle")


@pytest.fixture(scope="module")
def visits(tmp_path_factory):
    """The path of a model of counts, whose log rate is linear in columns of every kind."""
    rng, rows = np.random.default_rng(0), 400
    X = pd.DataFrame(
        {
            "arm": pd.Categorical(["high", "low", "placebo", "placebo"] * 100, list(ARMS)),
            "age": rng.permutation(rows) // 4 + 1.0,
            "debt": rng.permutation(np.r_[np.zeros(370), np.arange(1, 31)]),
            "stage": rng.permutation(np.repeat([1, 2, 3, 4], [4, 146, 150, 100])),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.permutation(rows) // 20, "D"),
        }
    )
    logs = 1 + X["arm"].map(ARMS).astype(float) + X["age"] / 100 - 0.2 * X["stage"]
    model = BesovRegressor(family="poisson", treatment="arm", **BRIEF)
    model.fit(X, rng.poisson(np.exp(logs))).save(path := tmp_path_factory.mktemp("effects") / "m")
    return path


@pytest.mark.filterwarnings("ignore::besovnet.BesovWarning")
def test_each_step_is_named_and_has_its_true_effect(visits):
    table = besovnet.load(visits).effects("link")
    assert list(zip(table.index, table["from"], table["to"], strict=True)) == [
        ("arm", "placebo", "low"),
        ("arm", "placebo", "high"),
        ("age", 10, 90),
        ("debt", 0, 10),  # Its 90th percentile is 0 too, so it steps to the 95th.
        ("stage", 2, 4),  # Only four rows have stage 1.
        ("day", pd.Timestamp("2024-01-02"), pd.Timestamp("2024-01-18")),
    ]
    truth, width = np.array([0.3, 0.6, 0.8, 0, -0.4, 0]), table["upper"] - table["lower"]
    assert np.all(np.abs(table["mean"] - truth) < 0.75 * width)
    assert np.all((table["lower"] * table["upper"] > 0)[truth != 0])
    assert table.columns.name == "log rate ratio"


@pytest.mark.parametrize(
    "family",
    [
        family if family in QUICK_FAMILIES else pytest.param(family, marks=pytest.mark.slow)
        for family in SIMULATIONS
    ],
)
def test_an_effect_is_the_contrast_of_its_step(shared_fit, family):
    model = shared_fit(family)
    scale = "response" if family == "hurdle" else "link"
    table = model.effects(scale, columns=0, level=0.8)
    same = model.contrast(0, *table[["from", "to"]].iloc[0], scale=scale, level=0.8)
    np.testing.assert_allclose(table[list(same)], same, rtol=1e-9)
    assert table["corrected"].all()
    assert table.index.names[:-1] == same.index.names[:-1]


def test_a_ratio_says_whether_it_is_a_log(visits, capsys, tmp_path):
    model, step = besovnet.load(visits), ("age", 10, 90)
    logs, ratios = (model.contrast(*step, scale="link", ratio=each) for each in (False, True))
    np.testing.assert_allclose(ratios[ENDS], np.exp(logs[ENDS]))
    assert str(logs).startswith("log rate ratio")
    assert str(ratios).startswith("rate ratio")
    assert model.contrast(*step, ratio=True).columns.name == "marginal ratio"
    words = ["effects", visits, "age", "--scale", "link"]
    assert exit_code(*words, "--json") == 0
    (row,) = json.loads(capsys.readouterr().out)
    assert (row["column"], row["from"], row["to"], row["measure"]) == (*step, "rate ratio")
    assert row["mean"] == pytest.approx(ratios["mean"].item())
    assert exit_code(*words, "--plain", "--plot", tmp_path / "effects.svg") == 0
    title, _, _, line = capsys.readouterr().out.splitlines()
    assert (title, line.split()[:3]) == ("Rate ratio", ["age", "10", "90"])
    assert "age: 10 to 90" in (tmp_path / "effects.svg").read_text()


@pytest.fixture(scope="module")
def many_steps():
    """Thirty columns, of which `x1` confounds `x0`, and a site whose level "c" has no x2 < 0."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(400, 29))).add_prefix("x")
    X["x0"] += X["x1"]
    X["site"] = np.where(X["x2"] > 0, rng.choice(list("abc"), 400), rng.choice(list("ab"), 400))
    return X, rng.normal(X["x0"] + X["x1"] + X["x3"] * (1 + X["x4"]) + (X["site"] == "c"))


@pytest.mark.filterwarnings("ignore:.*overlap poorly")
def test_each_of_many_steps_is_corrected_on_enough_rows(many_steps):
    X, y = many_steps
    inputs = Encoder.fit(X).groups
    first = np.eye(Encoder.fit(X).inputs)[[inputs["x3"][0]] * 2]
    first[:, inputs["x4"][0]] = [1, -1]  # The draws have an interaction, and lack x0 and x1.
    draws = [conjugate.network((first, [0, 0]), ([[size, 0.1]], [0])) for size in (1.9, 2, 2.1)]
    model = conjugate.fit(X, y, edit=conjugate.given(draws))
    table = model.effects()
    assert table["corrected"].all()
    for name, row in table.loc[["x0", "x3", "x4"]].iterrows():
        whole = model.contrast(name, row["from"], row["to"]).iloc[0]
        np.testing.assert_allclose(
            row[ENDS].to_numpy(float), whole[ENDS], atol=np.ptp(whole[ENDS]) / 10
        )
    x0 = table.loc["x0"]
    assert x0["lower"] < x0["to"] - x0["from"] < x0["upper"] < 1.3 * (x0["to"] - x0["from"])


def test_the_levels_of_a_category_are_averaged_over_the_same_rows(many_steps):
    X, y = many_steps[0][["x2", "site"]], many_steps[1]
    model = conjugate.fit(X, y)
    with pytest.warns(BesovWarning, match="overlap poorly") as said:
        found, each = (model.contrast("site", "a", "c", per_row=row) for row in (False, True))
    assert found["mean"].item() == pytest.approx(each["mean"].mean())
    assert not any("rules out" in str(each.message) for each in said)
    with pytest.warns(BesovWarning, match="the value of 'x2' rules out"):
        conjugate.fit(X, y, treatment="site").contrast("site", "a", "c")


def test_the_summary_leads_with_the_arms_and_the_ratios(visits):
    model = besovnet.load(visits)
    arms, table, *_ = model.summary().split("\n\n")
    assert re.findall(r"Effect of arm, (\w+ against \w+)", arms) == [
        "low against placebo",
        "high against placebo",
    ]
    _, header, first, *_ = table.splitlines()
    assert header.split()[:4] == ["from", "to", "rate", "ratio"]
    assert first.split()[:3] == ["age", "10", "90"]
    ratio = model.effects("link", columns="age", ratio=True)["mean"].item()
    assert float(first.split()[3]) == pytest.approx(ratio, abs=0.005)


def test_the_control_can_be_named_and_must_occur():
    X, y = pd.DataFrame({"arm": list("cab") * 20, "dose": np.arange(60) // 6}), np.arange(60.0) % 3
    model = BesovRegressor(treatment="arm", control="c", chains=1, draws=2, architecture=(1, 2))
    fit = model.set_params(random_state=0).fit(X, y)._fitted
    assert steps(fit, "arm") == [("c", "a"), ("c", "b")]
    assert steps(treatment.with_control(fit, "b"), "arm") == [("b", "a"), ("b", "c")]
    assert steps(model.set_params(treatment="dose", control="0").fit(X, y)._fitted, 1) == [(0, 5)]
    for settings, message in [
        ({"control": 0.5}, "No row has the value of control="),
        ({"treatment": "arm", "control": "d"}, "no category 'd'"),
        ({"treatment": None}, "Give treatment= too"),
    ]:
        with pytest.raises(InputError, match=message):
            model.set_params(**settings).fit(X, y)


def test_levels_keep_a_declared_order_and_text_is_sorted_by_name(tmp_path):
    sites = ["site 10", "Site 9", None, "site 1"] * 5
    text = pd.DataFrame({"site": sites, "y": range(20)})
    text.to_csv(tmp_path / "sites.csv", index=False)
    for X in (text, read_table(str(tmp_path / "sites.csv")).frame(["site"])):
        assert list(Encoder.fit(X).grid("site")) == ["site 1", "Site 9", "site 10", "(missing)"]
    arms = pd.DataFrame({"arm": ["aspirin", "Placebo"] * 5})
    assert list(Encoder.fit(arms).grid("arm")) == ["Placebo", "aspirin"]
    arms["arm"] = pd.Categorical(arms["arm"], ["aspirin", "Placebo"])
    assert list(Encoder.fit(arms).grid("arm")) == ["aspirin", "Placebo"]
    declared = text.assign(site=pd.Categorical(sites, ["unused", "site 10", "site 1", "Site 9"]))
    encoder = Encoder.fit(declared)
    assert list(encoder.grid("site")) == ["site 10", "site 1", "Site 9", "(missing)"]
    np.testing.assert_array_equal(encoder.transform(declared), Encoder.fit(text).transform(text))


def test_a_level_that_was_not_followed_long_enough_has_no_figures():
    rng, X = np.random.default_rng(0), pd.DataFrame({"site": list("abc") * 40})
    times, ends = rng.exponential(2, 120), np.where(X["site"] == "c", 1, 4)
    model = BesovSurvival(architecture=(1, 2), **BRIEF)
    model.fit(X, np.minimum(times, ends), event=times < ends)
    with pytest.warns(BesovWarning, match="followed only to 1,"):
        table = model.effects(time=2)
    assert list(table["mean"].isna()) == [False, True]
