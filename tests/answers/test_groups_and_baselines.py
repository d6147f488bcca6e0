"""Pure cells, skill within groups, and the baselines and verdicts of a cross-validation."""

import numpy as np
import pandas as pd
import pytest
from answers.fits import classifier, regressor, said

import besovnet
from besovnet import BesovRegressor, BesovWarning
from besovnet.diagnostics.skill import GROUPS, Skill
from besovnet.likelihoods.classes import Softmax
from besovnet.likelihoods.counts import Poisson
from besovnet.likelihoods.gaussian import Gaussian
from besovnet.model.clusters import with_clusters
from besovnet.model.observations import Observations, StandardRows
from besovnet.outcomes import outcome_for
from besovnet.report import write_report

pytestmark = pytest.mark.filterwarnings("ignore::besovnet.BesovWarning")
BRIEF = {"chains": 2, "draws": 4}


def test_pure_cells_are_no_copies():
    X = pd.DataFrame({"x": ["a", "b"]})
    found = classifier().fit(X, [0, 1], sample_weight=[1000, 1000]).diagnose()
    assert found.scores["constant"]["log_loss"] == pytest.approx(np.log(2), abs=0.01)
    assert found.scores["constant"]["accuracy"] == pytest.approx(0.5, abs=0.05)
    assert found.explained > 0.95


@pytest.mark.parametrize(
    ("inputs", "y", "cases", "are_copies"),
    [
        (2 * np.eye(40) - 1, np.arange(40), 100, False),
        (np.linspace(-1, 1, 6)[:, None], [0, 0, 0, 5, 5, 5], 50, False),
        (np.linspace(-1, 1, 20)[:, None], np.arange(20) % 2, 3, True),
        (np.linspace(-1, 1, 200)[:, None], np.arange(200) % 2, 1000, True),
    ],
    ids=["levels", "doses", "copied", "survey"],
)
def test_only_a_grid_of_few_values_is_a_frequency_table(inputs, y, cases, are_copies):
    data = Observations(inputs, np.array(y, float))
    found = with_clusters(data, np.full(len(data), cases), [list(range(inputs.shape[1]))])
    assert np.all(found.is_free != are_copies)


def sleep(slope, seed=0, subjects=18, spread=150):
    rng, who = np.random.default_rng(seed), np.arange(subjects).repeat(10)
    days = np.tile(np.arange(10), subjects)
    X = pd.DataFrame({"days": days, "subject": [f"s{each}" for each in who]})
    slopes = rng.normal(slope, 5, subjects)[who]
    return X, rng.normal(250, spread, subjects)[who] + rng.normal(slopes * days, 25), who


@pytest.mark.slow
def test_an_effect_that_every_group_shows_is_found_under_their_levels(tmp_path):
    X, y, who = sleep(10)
    model = regressor().fit(X, y, groups=who)
    assert model.diagnose().explained == 0
    assert model.diagnose().explained_within == pytest.approx(0.5, abs=0.15)
    assert model.feature_importances_ == pytest.approx([model.diagnose().explained_within, 0])
    assert "by share of the variance within groups: days" in said(model)
    assert "The 18 levels of subject differ" in said(model)
    write_report(model, tmp_path / "page.html")
    assert "from 0 to 8" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize("seed", [0, 14])
def test_groups_that_share_no_effect_show_no_skill(seed):
    X, y, who = sleep(0, seed)
    model = regressor().fit(X, y, groups=who)
    assert not model.diagnose().has_skill
    assert "groups are too few to show" in said(model)


@pytest.mark.parametrize("groups", [5, 18])
def test_noise_seldom_has_skill_within_groups(groups):
    rng, who, claims = np.random.default_rng(0), np.arange(groups).repeat(10), 0
    x, ones = np.tile(np.arange(10) - 4.5, groups), np.ones(len(who))
    for _ in range(100):
        slopes = rng.normal(size=groups)
        y = rng.normal(0, 9, groups)[who] + slopes[who] * x + rng.normal(size=len(who))
        others = (slopes.sum() - slopes)[who] / (groups - 1) * x
        means = {"model": others[None], "constant": 0 * ones[None]}
        outcome, weights = outcome_for(Gaussian), ones / len(who)
        skill = Skill(
            outcome, StandardRows(y[:, None], y), means, weights, ones, 1.0, who, cases_name=GROUPS
        )
        claims += skill.explained_within > 0
    assert claims <= 2


@pytest.mark.slow
@pytest.mark.parametrize(("subjects", "passed"), [(10, True), (4, False)])
def test_the_folds_fits_get_the_groups_that_they_can_take(monkeypatch, subjects, passed):
    seen, fit = [], BesovRegressor.fit

    def spy(self, *data, **known):
        seen.append("groups" in known)
        return fit(self, *data, **known)

    monkeypatch.setattr(BesovRegressor, "fit", spy)
    X, y, who = sleep(0, subjects=subjects)
    found = besovnet.evaluate(regressor(**BRIEF), X, y, groups=who, folds=2)
    assert seen == [passed] * 2
    assert f"{subjects} groups are too few" in found.verdict
    assert found.linear.interval_width > 0.8 * found.baseline.interval_width


def test_cross_validation_of_exact_runs_says_so():
    x = np.linspace(0, 1, 20)
    found = besovnet.evaluate(regressor(noise=0, **BRIEF), x[:, None], x**2, folds=2)
    assert "between the runs" in found.verdict
    assert np.isnan(found.model.log_score)
    assert np.isfinite([found.model.crps, found.linear.log_score]).all()


@pytest.mark.parametrize("family", [Gaussian, Poisson, Softmax])
def test_copies_do_not_make_the_linear_baseline_follow_noise(family):
    rng, rows = np.random.default_rng(0), np.arange(40).repeat(5)
    inputs, y = rng.uniform(-1, 1, (240, 30)), 1.0 * rng.integers(0, 2, 240)
    training = StandardRows(inputs[rows], y[rows], cluster=1.0 * rows)
    new, outcome = StandardRows(inputs[40:], y[40:]), outcome_for(family).labelled(np.arange(2))
    distribution = outcome.baseline(training, new)
    assert distribution.expectations[0, -1].std() < 0.15
    assert distribution.log_density(new.y).mean() > -1


def test_figures_without_the_class_weights_say_so():
    x = np.linspace(0, 1, 40)
    model = classifier(class_weight={True: 5}, **BRIEF).fit(x[:, None], x > 0.5)
    assert "class_weight changes only predictions" in said(model)
    with pytest.warns(BesovWarning, match="for the actual probabilities"):
        model.contrast(0, 0.2, 0.8)


def test_a_weightless_class_keeps_its_class_weight(tmp_path):
    X, y = np.arange(30.0)[:, None], np.array(list("abc") * 10)
    model = classifier(class_weight={"a": 2, "b": 7}, **BRIEF).fit(X, y, sample_weight=y != "b")
    model.save(tmp_path / "model")
    loaded = besovnet.load(tmp_path / "model")
    assert loaded.class_weight == {"a": 2, "b": 7, "c": 1}
    assert loaded.posterior_.class_weights == (2, 1)


@pytest.mark.parametrize(
    ("count", "exposure", "is_outlier"),
    [(9999, 1, True), (700_000, 0.8, True), (5000, 1000, False), (1, 1e-5, False)],
)
def test_a_count_with_an_exposure_is_judged_by_its_rate(count, exposure, is_outlier):
    rng = np.random.default_rng(0)
    exposures = rng.uniform(0.5, 2, 200)
    y = 1.0 * rng.poisson(5 * exposures)
    y[0], exposures[0] = count, exposure
    found = outcome_for(Poisson).outliers(Observations(rng.random((200, 1)), y, None, exposures))
    assert found.tolist() == [is_outlier] + [False] * 199
