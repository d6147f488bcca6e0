"""The manual's examples run as they are printed, and give the answers that it describes."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from besovnet.cli import main

ROOT = Path(__file__).parent.parent

pytestmark = pytest.mark.filterwarnings("ignore::besovnet.BesovWarning")


def read(page):
    return (ROOT / "docs" / "how-to" / page).read_text(encoding="utf-8")


def run(page, heading=""):
    """The variables that a page's Python leaves behind, or only that under one heading."""
    sections = re.split(r"^#+ ", read(page), flags=re.MULTILINE)
    text, variables = "".join(each for each in sections if each.startswith(heading)), {}
    for code in re.findall(r"```python\n(.*?)```", text, flags=re.DOTALL):
        exec(code, variables)
    return variables


def test_job_training_agrees_with_the_experiment():
    page = run("treatments.md", "Compare")
    earnings = page["men"].groupby("treat")["re78"]
    difference = earnings.mean().diff().iloc[1]
    error = np.sqrt((earnings.sem() ** 2).sum())
    mean, lower, upper, _ = page["effect"].iloc[0]
    assert abs(mean - difference) < error
    assert upper - lower == pytest.approx(2 * 1.96 * error, rel=0.25)


@pytest.mark.slow
def test_quitting_smoking_agrees_with_inverse_weighting(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run("treatments.md", "An observational")
    page = (tmp_path / "nhefs.html").read_text(encoding="utf-8")
    plain, adjusted, treated = map(float, re.findall(r"<b>\+([\d.]+)</b>", page)[:3])
    assert plain == 2.5
    assert (adjusted, treated) == pytest.approx((3.44, 3.34), abs=0.5)


@pytest.mark.slow
def test_house_prices_are_explained():
    page = run("explain.md", "Explain")
    predicted = page["model"].predict(page["new"][page["columns"]][:3])
    np.testing.assert_allclose(page["parts"].sum(axis=1), predicted)
    assert 40 < page["slope"]["lower"].item() < page["slope"]["upper"].item() < 90
    # Least squares on all 2,930 sales puts the two areas' interactions with the neighbourhood
    # first and nearly level, so only the order of the clear pairs means anything.
    assert "Gr_Liv_Area" in page["pairs"].query("lower > 0").iloc[0].tolist()
    old, new = np.diff(page["surface"]["mean"].to_numpy().reshape(2, 2), axis=0)[0]
    assert (old, new) == pytest.approx((70_000, 105_000), rel=0.2)


@pytest.mark.slow
def test_the_colon_trial_agrees_with_kaplan_and_meier():
    page = run("survival.md", "Model the time")
    rows, alive = page["patients"].assign(years=page["years"]), {}
    for arm, own in rows.sort_values(["years", "status"], ascending=[True, False]).groupby("rx"):
        alive[arm] = np.prod(1 - own["status"] * (own["years"] <= 5) / np.arange(len(own), 0, -1))
    mean, lower, upper, _ = page["alive"].iloc[0]
    assert mean == pytest.approx(alive["Lev+5FU"] - alive["Obs"], abs=0.04)
    assert 0 < lower < upper < 0.2
    at_five = page["by_arm"].xs(5, level="time")
    assert at_five["kaplan_meier"].to_dict() == pytest.approx(alive)
    assert at_five["mean"].to_dict() == pytest.approx(alive, abs=0.02)
    assert 0.1 < page["gained"]["mean"].item() < 0.5


def test_the_seat_belt_law_is_found():
    changes = run("explain.md", "When did it change?")["changes"]
    distribution = changes[(changes["location"] - pd.Timestamp("1983-01-31")).abs().dt.days < 60]
    assert distribution["kind"].tolist() == ["jump"]
    assert distribution["probability"].item() > 0.8
    assert distribution["size_upper"].item() < 0


@pytest.mark.slow
def test_the_borehole_indices_match_direct_simulation():
    page = run("emulate.md", "Which inputs matter?")
    rng, flow = np.random.default_rng(1), page["flow"]
    a, b = (
        pd.DataFrame({name: rng.uniform(*ends, 100_000) for name, ends in page["ranges"].items()})
        for _ in range(2)
    )
    totals = [np.mean((flow(a) - flow(a.assign(**{name: b[name]}))) ** 2) / 2 for name in a]
    np.testing.assert_allclose(
        page["indices"]["total"], np.array(totals) / flow(a).var(), atol=0.02
    )


@pytest.mark.slow
def test_numbers_classes_and_counts_are_predicted(tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "demo").mkdir()
    monkeypatch.chdir(tmp_path)
    page = run("predict.md")
    assert page["classifier"].score(page["new"], page["new"]["species"]) > 0.9
    assert page["expected"].sum() == pytest.approx(page["policies"]["Claims"].sum(), rel=0.1)


@pytest.mark.slow
def test_the_reactor_is_led_to_the_edge_of_its_cliff():
    page = run("emulate.md", "Where should I run next?")
    yields, best = page["reactor"](page["runs"]), 30 + 0.8 * 74
    assert best - yields.max() < (best - yields[:10].max()) / 3


@pytest.mark.slow
def test_the_theorem_is_checked(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    printed = {}
    for line in re.findall(r"^    besovnet (.*)", read("theorem.md"), flags=re.MULTILINE):
        with pytest.raises(SystemExit) as stop:
            main(shlex.split(line))
        assert stop.value.code == 0, line
        printed[line.split()[0]] = capsys.readouterr().out
    assert "refuted" in printed["check-prior"]
    assert "not met" not in printed["check-fit"]
    assert (tmp_path / "cusp.png").exists()
    assert run("theorem.md")["check"].verdict == "numerically consistent"
