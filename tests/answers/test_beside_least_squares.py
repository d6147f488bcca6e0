"""Faults that the agreement suite found, each beside the textbook answer."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit
from stacks import give_all_chains_to

from besovnet import BesovClassifier, BesovRegressor
from besovnet.likelihoods.base import State
from besovnet.likelihoods.flexible import Auto, Flexible, FlexibleSettings
from besovnet.likelihoods.gaussian import Gaussian
from besovnet.model.observations import Observations, StandardRows

pytestmark = pytest.mark.filterwarnings("ignore::besovnet.BesovWarning")


@pytest.mark.parametrize("end", [1, pytest.param(-1, marks=pytest.mark.slow)])
def test_an_input_that_moves_the_share_of_zeros_moves_the_mean(end):
    rng = np.random.default_rng(0)
    x = rng.normal(size=800)
    y = end * rng.binomial(1, expit(0.5 * x - 1)) * rng.gamma(2, 50, 800)
    model = BesovRegressor(random_state=0).fit(x[:, None], y)
    line = sm.OLS(y, sm.add_constant(x)).fit()
    rise = np.polyfit(x, model.predict(x[:, None]), 1)[0]
    # Least squares is not efficient here, so a slope that is nearer to the truth is right too.
    truth = np.polyfit(x, end * 100 * expit(0.5 * x - 1), 1)[0]
    low, high = sorted([truth, line.params[1]])
    assert low - line.bse[1] / 2 < rise < high + line.bse[1] / 2
    # The noise still has y's shape, so the median is nearer to the zeros than to the mean.
    assert abs(model.predict_quantiles([[0.0]], [0.5])[0, 0]) < abs(y.mean()) / 2


def test_a_cut_model_gives_f_the_conditional_of_gaussian_noise():
    rng = np.random.default_rng(0)
    data = StandardRows(rng.random((50, 1)), rng.exponential(size=50), rng.uniform(1, 2, 50))
    settings, fitted = FlexibleSettings("flexible", is_cut=True), rng.normal(size=(2, 50))
    turns = [
        list(each.conditionals(State(each.start(data), data, fitted, np.random.default_rng(1))))
        for each in (Flexible(settings), Gaussian(settings))
    ]
    assert [network for network, _ in turns[0]] == [0, 1]
    np.testing.assert_array_equal(turns[0][0][1][:2], turns[1][0][1][:2])


def test_only_a_point_mass_at_an_end_cuts_the_model_and_only_if_no_row_dominates():
    y = np.random.default_rng(0).normal(size=300)
    capped = np.minimum(y, 0.5)
    for values, is_cut in ((y.round(), False), (capped, True), (np.r_[-20, capped[1:]], False)):
        assert Auto.standardisation(Observations(y[:, None], values)).settings.is_cut == is_cut


def test_a_precise_line_of_few_rows_has_intervals_as_narrow_as_least_squares():
    rng = np.random.default_rng(0)
    x = np.linspace(0, 10, 20)
    y = rng.normal(3 * x, 0.02)
    ours = BesovRegressor(random_state=0).fit(x[:, None], y).predict_interval([[5.0]])
    theirs = sm.OLS(y, sm.add_constant(x)).fit().get_prediction([[1, 5]]).conf_int(obs=True)
    assert 0.8 < np.ptp(ours) / np.ptp(theirs) < 1.5


@pytest.mark.slow
def test_naming_a_treatment_does_not_bend_a_straight_covariate():
    """A curve that followed the ranks of x would be steep in the middle, and flat beyond."""
    bends = []
    for rng in map(np.random.default_rng, range(3)):
        X = pd.DataFrame({"z": rng.integers(2, size=300), "x": rng.normal(size=300)})
        y, at = rng.normal(X.x, 0.3), [-2, -1, 1, 2]
        model = BesovRegressor(treatment="z", random_state=0).fit(X, y)
        curve = model.partial_dependence("x", at)["mean"].to_numpy()
        cubic = np.polyval(np.polyfit(X.x, y, 3), at)  # It has the bend that the rows have by luck.
        bends.append((curve - cubic) @ [1, -2, 2, -1])
    assert abs(np.mean(bends)) < 0.06


def test_a_table_of_frequencies_gives_the_process_the_certainty_of_its_cases(monkeypatch):
    give_all_chains_to("process", monkeypatch)
    chances = np.array([0.2, 0.7, 0.2, 0.8])
    dose, counts = np.tile(np.arange(4), 2), np.round(200 * np.r_[1 - chances, chances])
    model = BesovClassifier(random_state=0, n_jobs=1)
    model.fit(dose[:, None], np.arange(8) >= 4, sample_weight=counts)
    np.testing.assert_allclose(model.predict_proba(dose[:4, None])[:, 1], chances, atol=0.015)
    widths = np.ptp(model.predict_proba_interval(dose[:4, None])[:, 1], axis=1)
    np.testing.assert_allclose(widths, 3.92 * np.sqrt(chances * (1 - chances) / 200), rtol=0.25)


def test_a_weak_slope_among_idle_columns_is_not_shrunk():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(200, 6))
    y = rng.normal(0.13 * X[:, 0])
    model, line = BesovRegressor(random_state=0).fit(X, y), sm.OLS(y, sm.add_constant(X)).fit()
    found, plain = model.slope(0), model.slope(0, corrected=False)
    mean, lower, upper, _ = found.iloc[0]
    assert mean == pytest.approx(line.params[1], abs=line.bse[1] / 2)
    assert 0.8 < (upper - lower) / np.ptp(line.conf_int()[1]) < 1.5
    assert 0 < plain["mean"].item() < line.params[1] - line.bse[1] / 2
    assert (found.attrs["corrected"], plain.attrs["corrected"]) == (True, False)


def test_a_heap_of_zeros_does_not_widen_the_noise_of_a_precise_fit():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (200, 1))
    y = np.maximum(rng.normal(100 * x[:, 0], 1), 0)
    model = BesovRegressor(chains=4, draws=15, n_jobs=1, random_state=0).fit(x, y)
    assert np.ptp(model.predict_interval([[0.5]])) / 3.92 == pytest.approx(1, abs=0.35)
