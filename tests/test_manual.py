"""The manual's examples run as they are printed, and give the answers that it describes."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]

pytestmark = pytest.mark.filterwarnings("ignore::besovnet.BesovWarning")


def run(page):
    """The variables that a page's Python leaves behind."""
    text, variables = (ROOT / "docs" / page).read_text(encoding="utf-8"), {}
    for code in re.findall(r"```python\n(.*?)```", text, flags=re.DOTALL):
        exec(code, variables)
    return variables


def test_job_training_agrees_with_the_experiment():
    page = run("how-to/contrast.md")
    earnings = page["men"].groupby("treat")["re78"]
    difference = earnings.mean().diff().iloc[1]
    error = np.sqrt((earnings.sem() ** 2).sum())
    mean, lower, upper, _ = page["effect"].iloc[0]
    assert abs(mean - difference) < error
    assert upper - lower == pytest.approx(2 * 1.96 * error, rel=0.25)


@pytest.mark.slow
def test_house_prices_are_explained():
    page = run("how-to/explain.md")
    predicted = page["model"].predict(page["new"][page["columns"]][:3])
    np.testing.assert_allclose(page["parts"].sum(axis=1), predicted)
    assert 40 < page["slope"]["lower"].item() < page["slope"]["upper"].item() < 90
    assert "Gr_Liv_Area" in page["pairs"].iloc[0].tolist()


@pytest.mark.slow
def test_the_colon_trial_agrees_with_kaplan_and_meier():
    page = run("how-to/survival.md")
    rows, alive = page["patients"].assign(years=page["years"]), {}
    for arm, own in rows.sort_values(["years", "status"], ascending=[True, False]).groupby("rx"):
        alive[arm] = np.prod(1 - own["status"] * (own["years"] <= 5) / np.arange(len(own), 0, -1))
    mean, lower, upper, _ = page["alive"].iloc[0]
    assert mean == pytest.approx(alive["Lev+5FU"] - alive["Obs"], abs=0.04)
    assert 0 < lower < upper < 0.2
    assert 0.1 < page["gained"]["mean"].item() < 0.5


def test_the_seat_belt_law_is_found():
    changes = run("how-to/changes.md")["changes"]
    law = changes[(changes["location"] - pd.Timestamp("1983-01-31")).abs().dt.days < 60]
    assert law["kind"].tolist() == ["jump"]
    assert law["probability"].item() > 0.8
    assert law["size_upper"].item() < 0


@pytest.mark.slow
def test_the_borehole_indices_match_direct_simulation():
    page = run("how-to/sobol.md")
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
def test_the_tutorial_runs(tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "demo").mkdir()
    monkeypatch.chdir(tmp_path)
    page = run("tutorial.md")
    assert page["classifier"].score(page["new"], page["new"]["species"]) > 0.9
    assert page["expected"].sum() == pytest.approx(page["policies"]["Claims"].sum(), rel=0.1)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!http)([^)\s]+)\)", page.read_text(encoding="utf-8")):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@pytest.mark.slow
def test_the_reactor_is_led_to_the_edge_of_its_cliff():
    page = run("how-to/suggest.md")
    yields, best = page["reactor"](page["runs"]), 30 + 0.8 * 74
    assert best - yields.max() < (best - yields[:10].max()) / 3
