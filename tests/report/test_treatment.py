"""The page of a trial and of an observational study, and what a page keeps to itself."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from report import conjugate
from simulations import PATIENTS

from besovnet import InputError, report
from besovnet.cli import main
from besovnet.report import arms, page


def numbers(cell):
    text = f"{cell.value} {cell.interval}".replace("−", "-").replace(" to", "")
    return [float(each) for each in text.split()]


@pytest.fixture(scope="module")
def study():
    """The sick get the drug three times as often, and it helps them alone, by 2.

    So its effect is 1 on average and 1.5 on the treated, while the plain difference is -0.5.
    """
    rng, sick = np.random.default_rng(0), np.arange(400) % 2
    drug = np.arange(400) // 2 % 4 < 1 + 2 * sick
    arm = pd.Categorical(np.where(drug, "drug", "usual"), ["usual", "drug"])
    X = pd.DataFrame({"arm": arm, "sick": sick, "age": rng.integers(0, 900, 400)})
    y = pd.Series(rng.normal(2 * drug * sick - 4 * sick, 0.3), name="score")
    return conjugate.fit(X, y, treatment="arm", draws=25)


def test_a_study_has_its_plain_and_adjusted_effects_and_its_balance(study):
    (found,) = arms.Section(study._fit, ["sick"]).comparisons
    assert (found.arm, found.control) == ("drug", "usual")
    (*_, plain, adjusted), (*_, treated) = found.measures
    for cell, truth in ((plain, -0.5), (adjusted, 1), (treated, 1.5)):
        mean, lower, upper = numbers(cell)
        assert mean == pytest.approx(truth, abs=0.12)
        assert lower < mean < upper < lower + 0.8
    assert found.balance[0][:4] == ("sick: 1", "25%", "75%", "1.15")
    assert abs(float(found.balance[0][4].replace("−", "-"))) < 0.1
    heading, well, sick = found.subgroups.rows
    assert heading[:2] == ("sick", "heterogeneity p < 0.001")
    assert [numbers(row[2])[0] for row in (well, sick)] == pytest.approx([0, 2], abs=0.15)


def test_the_flags_reach_the_page(study, tmp_path, monkeypatch):
    monkeypatch.setattr(page, "_svg", lambda panel, wide: "")
    monkeypatch.chdir(tmp_path)
    study.save("model")
    flags = ["--title", "A <b> study", "--subgroups", "age", "--control", "drug", "--rows"]
    with pytest.raises(SystemExit) as stop:
        main(["report", "model", "--out", "page.html", *flags])
    assert stop.value.code == 0
    text = " ".join((tmp_path / "page.html").read_text("utf-8").split())
    for words in ("<h1>A &lt;b&gt; study", "arm: usual against drug", "drug as the reference"):
        assert words in text
    assert "by age, named by the analyst" in text
    assert 'id="explained"' in text


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"subgroups": ["sik"]}, "Did you mean 'sick'"),
        ({"subgroups": "arm"}, "its own subgroups"),
        ({"control": "none"}, "no category 'none'"),
        ({"title": 3}, "title"),
        ({"rows": 5}, "True or False"),
    ],
)
def test_bad_options_are_refused(study, tmp_path, options, words):
    with pytest.raises(InputError, match=words):
        report.write_report(study, tmp_path / "page.html", **options)


def test_a_trial_has_its_arms_and_its_methods(html, shared_fit):
    model = shared_fit("survival")
    model._fit = replace(model._fit, settings=model._fit.settings | {"treatment": "treated"})
    table = arms.Section(model._fit, []).table
    for row, (_, own) in zip(table, PATIENTS.groupby("treated"), strict=True):
        sizes = [int(row[heading, ""].value) for heading in ("n", "Events")]
        assert sizes == [len(own), own["died"].sum()]
    shown, technical = html(model).partition("<section")[2].split("<h2>Technical details")
    for words in (
        *("Survival by treated", "Survival by risk group", "Concordance", "Hazard ratio"),
        "Difference in restricted mean survival, up to 1.8",
        "clearly not proportional for treated",
        "a horizon chosen from the follow-up",
        "by age, chosen from the data",
        *("Biometrika 81", "weighted by the inverse propensity"),
    ):
        assert words in shown
    assert "own baseline" not in shown  # This fit was not told of its treatment.
    for words in ("chains", "Live units", "perplexity"):
        assert words in technical
        assert words not in shown


def test_single_rows_are_listed_only_on_request(html, step):
    X, y = step
    model = conjugate.fit(X, y.mask(y.index == 7, 987654), draws=12)
    assert "987654" in model.summary()
    assert "987654" in html(model, rows=True)
    assert "987654" not in (text := html(model))
    assert "Some rows are unusual" in text
