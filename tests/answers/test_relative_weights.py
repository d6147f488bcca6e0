"""A weight counts rows only if it can. Otherwise it is relative, as a survey's is."""

import warnings

import numpy as np
import pandas as pd
import pytest

import besovnet
from besovnet import BesovClassifier, BesovRegressor, BesovSurvival, BesovWarning, InputError
from besovnet.model.observations import Observations
from besovnet.outcomes.parts.weights import Frequencies

SETTINGS = {"chains": 4, "draws": 30, "random_state": 0, "n_jobs": 1}
BRIEF = SETTINGS | {"chains": 2, "draws": 3}
RNG, ROWS = np.random.default_rng(0), 400
ARM = np.arange(ROWS) % 2
X = pd.DataFrame({"arm": ARM, "x": RNG.random(ROWS)})
WEIGHTS = 800 * RNG.lognormal(0, 0.6, ROWS)
EFFECTIVE = WEIGHTS.sum() ** 2 / np.sum(WEIGHTS**2)
# Heavy rows answer yes more often, so the weights matter.
YES = RNG.random(ROWS) < np.where(WEIGHTS > 800, 0.45, 0.15)
COUNTS, TIMES = RNG.poisson(2 + YES), RNG.exponential(1 + YES)


def assert_is_the_weighted_mean(draws, y):
    """The standard error is the design-based one, by linearisation."""
    shares = WEIGHTS / WEIGHTS.sum()
    error = np.linalg.norm(shares * (y - shares @ y))
    assert abs(np.mean(draws @ shares) - shares @ y) < 0.5 * error
    assert 0.75 < np.std(draws @ shares) / error < 1.4


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("columns", [["arm", "x"], ["arm"]])
def test_classes_get_the_surveys_mean_and_error(columns, tmp_path):
    BesovClassifier(**SETTINGS).fit(X[columns], YES, sample_weight=WEIGHTS).save(tmp_path / "m")
    model = besovnet.load(tmp_path / "m")
    assert_is_the_weighted_mean(model.sample_proba(X[columns])[..., 1], YES)
    assert not model.diagnose().has_skill
    assert not np.any(model.draws_.held_out.rows % 1)  # No row is in both halves of a split.
    summary = " ".join(model.summary().split())
    assert f"The weights are relative, and make the 400 rows count as {EFFECTIVE:.0f}." in summary


def test_counts_get_the_surveys_mean_and_error_from_weights_that_sum_to_one():
    model = BesovRegressor(family="poisson", **SETTINGS)
    model.fit(X, COUNTS, sample_weight=WEIGHTS / WEIGHTS.sum())
    assert_is_the_weighted_mean(model.sample_function(X), COUNTS)


def test_survival_gets_the_surveys_mean_and_error():
    model = BesovSurvival(**SETTINGS).fit(X, TIMES, event=True, sample_weight=WEIGHTS)
    assert_is_the_weighted_mean(model.sample_survival(X, [1.0])[..., 0], TIMES > 1)


def test_relative_weights_leave_the_trials_alone():
    model = BesovRegressor(family="binomial", **BRIEF)
    data = model.fit(X, COUNTS, trials=20, sample_weight=WEIGHTS)._fit.data
    assert data.weights.sum() == pytest.approx(20 * EFFECTIVE)


def test_large_whole_weights_say_how_they_were_taken_and_can_be_overruled():
    def total(columns, **settings):
        model = BesovClassifier(**BRIEF, **settings)
        return model.fit(X[columns], YES, sample_weight=WEIGHTS.round())._fit.data.weights.sum()

    with pytest.warns(BesovWarning, match='taken as relative.*weight_type="frequency"'):
        assert total(["arm", "x"]) == pytest.approx(EFFECTIVE, rel=0.001)
    with pytest.warns(BesovWarning, match='numbers of identical rows.*weight_type="relative"'):
        assert total(["arm"]) == WEIGHTS.round().sum()
    with warnings.catch_warnings():
        warnings.simplefilter("error", BesovWarning)
        assert total(["arm", "x"], weight_type="frequency") == WEIGHTS.round().sum()
        assert total(["arm"], weight_type="relative") == pytest.approx(EFFECTIVE, rel=0.001)


def rows(inputs, y, weights):
    return Observations(*(np.array(each, float) for each in (np.c_[inputs], y, weights)))


CELLS = np.arange(100)
RARE_EVENTS = rows(np.r_[CELLS, :10], [0] * 100 + [1] * 10, [500] * 100 + [1] * 10)


@pytest.mark.parametrize(
    ("data", "weight_type", "is_doubted"),
    [
        (RARE_EVENTS, "frequency", False),
        (rows(CELLS % 2, CELLS // 2, 20 + CELLS), "frequency", False),
        (rows(CELLS, CELLS % 2, 1 + CELLS % 3), "frequency", False),
        (rows(CELLS % 2, CELLS / 7, 20 + CELLS), "relative", True),
        (rows([0, 0, 1, 1], [0, 1, 0, 1], [20.5, 80.5, 40.5, 60.5]), "relative", True),
        (rows(CELLS, CELLS % 2, np.full(100, 1e-9)), "relative", False),
    ],
    ids=["rare event", "life table", "bootstrap", "times", "corrected table", "tiny"],
)
def test_what_weights_are_taken_as(data, weight_type, is_doubted):
    assert Frequencies().type_of(data, "auto") == weight_type
    assert bool(Frequencies().doubts(data)) == is_doubted


def test_cross_validation_finds_no_skill_in_a_survey_of_noise():
    found = besovnet.evaluate(BesovClassifier(**BRIEF), X, YES, sample_weight=WEIGHTS, folds=2)
    assert "no better than" in found.verdict
    assert found.standard_errors.log_loss > 0.01


def test_a_type_that_the_family_lacks_is_refused():
    with pytest.raises(InputError, match="'auto' or 'precision' for this family"):
        BesovRegressor(weight_type="relative").fit(X, TIMES, sample_weight=WEIGHTS)
    with pytest.raises(InputError, match="weight_type"):
        BesovClassifier(weight_type="survey").check_settings()
