"""A seeded sample of `benchmarks/agreement.py`, and checks that it can fail."""

import importlib
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from lifelines import KaplanMeierFitter

from besovnet.questions import response

FAST = [
    "real_precise",
    "real_mostly_zeros",
    "lognormal_of_gamma",
    "hurdle_heavy_tail",
    "poisson_rare_events",
    "negbin_heavy_tail",
    "binomial_few_clinics",
    "beta_tiny",
    "binary_survey",
    "ordinal_polarised",
    "survival_whole_years",
]
SLOW = [
    "real_tiny_units",
    "real_few_rows",
    "real_weak_among_noise",
    "real_confounded",
    "real_unequal_arms",
    "real_ratings",
    "real_weights",
    "real_subgroups",
    "real_few_clusters",
    "lognormal",
    "lognormal_unequal_spread",
    "hurdle_rare_and_huge",
    "poisson_huge_counts",
    "poisson_frequencies",
    "negbin_doses",
    "negbin_unequal_follow_up",
    "binomial_rare",
    "binomial_two_by_two",
    "beta_zeros_and_ones",
    "binary",
    "binary_doses",
    "binary_nearly_all",
    "classes_rare_in_frequencies",
    "survival",
    "survival_crossing",
    "survival_late_entry",
    "survival_unequal_follow_up",
]


@pytest.fixture(scope="module")
def suite():
    names = ("classical", "study", "designs", "agreement")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
        yield SimpleNamespace(**{name: importlib.import_module(name) for name in names})
    for name in names:
        del sys.modules[name]


@pytest.mark.parametrize(
    "design", [*FAST, *(pytest.param(each, marks=pytest.mark.slow) for each in SLOW)]
)
def test_our_answers_agree_with_the_classical_ones(suite, design):
    found = suite.agreement.run(design, seed=0)
    assert len(found) >= 2
    assert suite.agreement.described(found) == []


@pytest.mark.parametrize(("stretch", "shift"), [(0.6, 0), (1, 0.8)])
def test_a_planted_fault_fails_the_suite(suite, monkeypatch, capsys, stretch, shift):
    """Intervals are made too narrow, or estimates are moved by most of a standard error."""
    table = response.signed_table

    def faulty(draws, *arguments, **named):
        mean, sd = draws.mean(axis=0), draws.std(axis=0)
        return table(mean + stretch * (draws - mean) + shift * sd, *arguments, **named)

    monkeypatch.setattr(response, "signed_table", faulty)
    assert suite.agreement.main(["poisson_frequencies"]) == 1
    assert "DISAGREES  difference " in capsys.readouterr().out


@pytest.mark.parametrize(
    ("gaps", "expected"),
    [
        ([0.4], True),
        ([0.6], None),
        ([0.6, 0], None),
        ([0.6, 0, 0], True),
        ([0.6, -0.6, 0, 0, 0], True),
        ([0.6, 0, -0.6, 0.6], False),
        ([0, 0.6, 0.6], True),
        ([0, 2.1], False),
        ([np.nan], False),
    ],
)
def test_the_rule_decides_as_it_says(suite, gaps, expected):
    assert suite.agreement.verdict([suite.agreement.Comparison(gap, 1) for gap in gaps]) is expected


def test_an_answer_is_compared_with_the_nearest_of_the_classical_ones(suite):
    Interval = suite.classical.Interval
    classical = [Interval.around(0, 1), Interval.around(1, 2)]
    for estimate, error, expected in [(0.5, 1.5, (0, 1)), (-1, 0.5, (-1, 0.5)), (2, 4, (0.5, 2))]:
        answer = suite.study.Answer("", Interval.around(estimate, error), classical)
        assert suite.agreement.Comparison.of(answer) == pytest.approx(expected)


def test_the_classical_errors_are_those_of_the_libraries(suite):
    rng, classical = np.random.default_rng(0), suite.classical
    X = pd.DataFrame({"z": np.arange(300) % 2, "x": rng.normal(size=300)})
    y = rng.binomial(1, 0.3 + 0.2 * X.z)
    fit = classical.glm(X, y, classical.BINOMIAL)
    ours = fit.interval(np.mean(fit.mean(X.assign(z=1)) - fit.mean(X.assign(z=0)), axis=1))
    theirs = sm.Logit(y, sm.add_constant(X)).fit(disp=False).get_margeff(dummy=True)
    assert (ours.estimate, ours.error) == pytest.approx(
        (theirs.margeff[0], theirs.margeff_se[0]), 0.01
    )

    times, event = np.ceil(rng.exponential(5, 300)), rng.random(300) < 0.7
    fit = classical.kaplan_meier(X, times, event, horizon=8)
    ours = fit.interval(fit.mean(X, time=4)[:, 0])
    theirs = KaplanMeierFitter().fit(times[::2], event[::2])
    assert ours.estimate == pytest.approx(theirs.predict(4))
    assert ours.upper - ours.lower == pytest.approx(
        np.ptp(theirs.confidence_interval_.loc[4]), 0.02
    )
    assert fit.mean(X)[0, 0] == pytest.approx(theirs.predict(np.arange(8)).sum())
