"""The textbook estimates that a report sets beside the fit's, against published and direct ones."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from simulations import PATIENTS, true_survival

from besovnet import InputError, report
from besovnet.diagnostics.proportional import hazard_tests
from besovnet.model.observations import Observations
from besovnet.questions import response
from besovnet.questions.textbook import Cox, RiskSets, TwoArms, balance

# Weeks of remission in Freireich's leukaemia trial. A negative time is censored.
DRUG = [6, 6, 6, -6, 7, -9, 10, -10, -11, 13, 16, -17, -19, -20, 22, 23, -25, -32, -32, -34, -35]
PLACEBO = [1, 1, 2, 2, 3, 4, 4, 5, 5, 8, 8, 8, 8, 11, 11, 12, 12, 15, 17, 22, 23]


def rows(y, **more):
    return Observations(np.zeros((len(y), 1)), np.array(y, float), **more)


def times(signed):
    return rows(np.abs(signed), event=1.0 * (np.array(signed) > 0))


def test_the_leukaemia_trial_has_its_published_figures():
    drug = RiskSets(times(DRUG))
    np.testing.assert_array_equal(drug.median(), [23, 13, np.nan])
    np.testing.assert_array_equal(RiskSets(times(PLACEBO)).median(), [8, 4, 11])
    survival, influence = drug.survival_at(16)
    assert (survival, np.linalg.norm(influence)) == pytest.approx((0.6275, 0.1141), abs=1e-4)
    model = Cox(RiskSets(times(DRUG + PLACEBO)), np.repeat([[-0.5], [0.5]], 21, axis=0))
    assert model.coefficients.item() == pytest.approx(1.509, abs=1e-3)
    assert np.linalg.norm(model.influence()) == pytest.approx(0.367, abs=1e-3)


def test_without_censoring_the_restricted_mean_is_a_plain_mean():
    mean, influence = RiskSets(times(PLACEBO)).restricted_mean(10)
    cut = np.minimum(PLACEBO, 10)
    assert mean == pytest.approx(cut.mean())
    np.testing.assert_allclose(influence, (cut - mean) / 21)


def test_a_plain_difference_is_welchs_on_the_units_that_were_assigned(shared_fit):
    fit, rng = shared_fit("gaussian")._fit, np.random.default_rng(0)
    arm = np.arange(30) < 8
    y = rng.normal(arm, 1 + 2 * arm)
    welch = stats.ttest_ind(y[arm], y[~arm], equal_var=False).confidence_interval()
    thrice = TwoArms(rows(y.repeat(3), cluster=np.arange(90) // 3), arm.repeat(3))
    for arms in (TwoArms(rows(y), arm), thrice):
        assert tuple(arms.difference(fit)[1:]) == pytest.approx(welch)
    assert TwoArms(rows(y[7:]), arm[7:]).difference(fit) is None


def test_a_plain_odds_ratio_counts_a_table_of_frequencies(shared_fit):
    fit, cells = shared_fit("binary")._fit, np.array([300.0, 100, 200, 200])
    arms = TwoArms(rows([0, 1, 0, 1], weight=cells), np.arange(4) > 1)
    woolf = np.log(3) + np.array([0, -1.96, 1.96]) * np.sqrt(np.sum(1 / cells))
    np.testing.assert_allclose(arms.log_ratio(fit), woolf, atol=0.002)
    assert TwoArms(rows([0, 0, 0, 1], weight=cells), np.arange(4) > 1).log_ratio(fit) is None


def test_weights_that_match_the_arms_leave_no_imbalance():
    table = pd.DataFrame({"old": [0, 0, 0, 1, 0, 1, 1, 1, np.nan]})
    counts, weights = np.array([np.arange(9) < 4, np.arange(9) >= 4]), [1, 1, 1, 3, 3, 1, 1, 1, 9]
    found = balance(table, 1.0 * counts, counts * weights).loc["old"]
    assert list(found) == pytest.approx([0.25, 0.75, 0.5 / np.sqrt(3 / 16), 0])


def test_only_the_column_whose_hazards_cross_is_named(shared_fit):
    tests = hazard_tests(shared_fit("survival")._fit)
    assert list(tests.index[tests["is_clear"]]) == ["treated"]
    # The same score test, summed directly over the risk sets, with late entry.
    X, (y, event, entry) = (
        PATIENTS[["age", "treated"]],
        PATIENTS[["years", "died", "joined"]].T.values,
    )
    data = rows(y, event=event.astype(float), entry=entry.astype(float))
    X, sets = X.to_numpy(float), RiskSets(data)
    risks, score, information = np.exp(X @ Cox(sets, X).coefficients), 0, 0
    for time, before in zip(sets.times, np.append(1, sets.survival), strict=False):
        Z, weights = np.column_stack([X, X[:, 1] * before]), risks * (entry < time) * (y >= time)
        score += Z[y == time][0] - np.average(Z, axis=0, weights=weights)
        information += np.cov(Z.T, aweights=weights, ddof=0)
    np.testing.assert_allclose(score[:2], 0, atol=1e-5)
    assert tests.loc["treated", "chi2"] == pytest.approx(
        score @ np.linalg.solve(information, score)
    )


def test_curves_by_arm_average_the_predictions_and_follow_the_truth(shared_fit):
    model, at, X = shared_fit("survival"), np.array([0.4, 1.5]), PATIENTS[["age", "treated"]]
    adjusted, own = (model.survival_curves("treated", at, adjusted=each) for each in (True, False))
    for arm in ("False", "True"):
        everyone, is_in = X.assign(treated=arm == "True"), X["treated"].astype(str) == arm
        for table, chosen in ((adjusted.loc[arm], everyone), (own.loc[arm], X[is_in])):
            np.testing.assert_allclose(table["mean"], model.predict_survival(chosen, at).mean(0))
            np.testing.assert_allclose(table["mean"], true_survival(chosen, at).mean(0), atol=0.08)
        followed = PATIENTS[is_in].query("joined < 0.4 <= years")
        assert own.loc[(arm, 0.4), "at_risk"] == len(followed)
    arms = TwoArms(replace(model._fit.observations, cluster=None), X["treated"].to_numpy())
    plain = arms.difference(response.at_time(model._fit, 0.4))["mean"]
    assert plain == pytest.approx(own["kaplan_meier"].xs(0.4, level="time").diff().iloc[1])
    assert len(report.plot_survival(model, "treated").axes[0].collections) == 2
    for by, words in ((None, "no treatment"), ("age", "too many")):
        with pytest.raises(InputError, match=words):
            model.survival_curves(by)
