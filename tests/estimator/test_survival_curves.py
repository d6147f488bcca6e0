"""Survival curves beside Kaplan-Meier's, with ties, late entry and arms that differ in shape."""

import numpy as np
import pandas as pd
import pytest
from lifelines import KaplanMeierFitter

import besovnet
from besovnet import BesovSurvival, BesovWarning, InputError
from besovnet.estimator.survival import times_and_events
from besovnet.likelihoods.timeline import Timeline
from besovnet.model.observations import Observations
from besovnet.outcomes.parts.weights import Frequencies

pytestmark = pytest.mark.filterwarnings("ignore::besovnet.BesovWarning")
QUICK = {"chains": 2, "draws": 40, "random_state": 0, "n_jobs": 1}
ARMS = pd.DataFrame({"arm": ["a", "b", "c"], "x": 0.5})


def table(rows, rng, arms=2):
    return pd.DataFrame({"arm": np.resize(ARMS["arm"][:arms], rows), "x": rng.random(rows)})


def product_limit(y, event, times, entry=None):
    return KaplanMeierFitter().fit(y, event, entry=entry).predict(times).to_numpy()


def timeline(y, event, entry=None, weight=None):
    return Timeline.of(
        Observations(np.zeros((len(y), 0)), y, weight, event=1.0 * event, entry=entry)
    )


def test_whole_years_give_steps_whole_quantiles_and_skill():
    """Nobody can leave before year 3. A third enter late, and the last year has a single event."""
    rng = np.random.default_rng(1)
    X = table(600, rng)
    years = 2.0 + rng.geometric(np.where(X["arm"] == "a", 0.2, 0.6))
    entry, stop = np.minimum(rng.choice([0, 0, 4], 600), 4 * (years > 4)), rng.integers(5, 9, 600)
    y, event = np.minimum(years, stop), years <= stop
    y[0], event[0] = 11, True
    model = BesovSurvival(**QUICK).fit(X, y, event=event, entry=entry)
    curves = model.predict_survival(X, [2.99, 3, 3.99, 5, 8, 10.99]).T
    assert np.all(curves[0] == 1)
    np.testing.assert_array_equal(curves[[1, 4]], curves[[2, 5]])
    for arm in "ab":
        own = (X["arm"] == arm).to_numpy()
        expected = product_limit(y[own], event[own], [3, 5], entry[own] + 0.5)
        np.testing.assert_allclose(curves[[1, 3]][:, own].mean(axis=1), expected, atol=0.035)
    quantiles = model.predict_quantiles(ARMS[:2], [0.1, 0.5])
    assert not (quantiles % 1).any()
    assert quantiles[1].tolist() == [3, 3]
    assert model.feature_importances_[0] > 0.1


def test_late_hazards_are_right_under_heavy_censoring():
    rng = np.random.default_rng(2)
    years, stop = rng.exponential(size=500), rng.exponential(0.6, 500)
    y, event, X = np.minimum(years, stop), years <= stop, table(500, rng)
    # A quick fit's Monte Carlo error would be as large as the margin.
    model = BesovSurvival(random_state=0, n_jobs=1).fit(X, y, event=event)
    times = np.sort(y[event])[[-20, -10, -6]]
    found = model.predict_survival(X, times).mean(axis=0)
    expected, at_risk = product_limit(y, event, times), np.sum(y >= y[event, None], axis=1)
    greenwood = (y[event] <= times[:, None]) @ (1 / np.maximum(at_risk * (at_risk - 1), 1))
    assert np.all(np.abs(found - expected) < expected * np.sqrt(greenwood) / 2)


@pytest.mark.parametrize("entered", [0.0, 0.4])
def test_a_lone_early_death_does_not_decide_the_curve(entered):
    """It takes Kaplan-Meier's curve to 0 for good. The others enter from time 0.5 on."""
    rng = np.random.default_rng(3)
    entry = rng.uniform(0.5, 2, 400)
    years = entry + rng.exponential(5, 400)
    entry[0], years[0] = entered, 0.45
    clock = timeline(np.minimum(years, 8), years < 8, entry).clock(np.array([0.5, 1.5]))
    assert clock[0] < 0.2 * 0.5 * 2
    assert clock[1] - clock[0] == pytest.approx(0.2, abs=0.1)


def test_nor_does_it_decide_the_curve_of_its_arm():
    rng = np.random.default_rng(8)
    X = table(400, rng)
    entry = rng.uniform(0, 1, 400) + 1.5 * (X["arm"] == "b").to_numpy()
    years = entry + rng.exponential(5, 400)
    entry[[1, 3]], years[[1, 3]] = 0, (0.4, 0.5)
    model = BesovSurvival(treatment="arm", **QUICK)
    model.fit(X, np.minimum(years, 8), event=years < 8, entry=entry)
    np.testing.assert_allclose(model.predict_survival(ARMS[:2], [3]), np.exp(-3 / 5), atol=0.15)


def test_many_early_deaths_among_few_rows_are_believed():
    rng = np.random.default_rng(4)
    entry = np.append(np.zeros(12), rng.uniform(1, 2, 900))
    years = entry + np.append(np.linspace(0.1, 0.8, 8), 1 + rng.exponential(20, 904))
    clock = timeline(np.minimum(years, 9), years < 9, entry).clock(np.array([1.0]))
    assert np.exp(-clock[0]) == pytest.approx(4 / 12, abs=0.136)  # its standard error


def test_the_clock_of_many_times_keeps_its_ties_and_its_tail():
    rng = np.random.default_rng(5)
    years = np.where(rng.random(20_000) < 0.2, 1.0, rng.exponential(size=20_000))
    found, times = timeline(years, years > 0), np.array([0.5, 0.9999, 1, 3, 7])
    assert len(found.times) < 2100
    expected = np.mean(years > times[:, None], axis=1)
    np.testing.assert_allclose(np.exp(-found.clock(times)), expected, rtol=0.03)
    assert found.time_at(-np.log([0.4])) == 1


def test_frequencies_give_the_timeline_of_their_rows():
    rng = np.random.default_rng(6)
    y, event, counts = rng.exponential(size=60), rng.random(60) < 0.7, rng.integers(1, 3, 60)
    assert timeline(y, event, weight=1.0 * counts) == timeline(
        y.repeat(counts), event.repeat(counts)
    )


@pytest.fixture(scope="module")
def trial():
    """A fifth of arm b die on day 0. Arm c's hazard rises and falls, and it is followed less."""
    rng = np.random.default_rng(7)
    X, years = table(750, rng, arms=3), rng.exponential(2, 750)
    years = np.where(X["arm"] == "c", np.interp(years, [0, 0.2, 1.7, 30], [0, 0.6, 1, 90]), years)
    years[(X["arm"] == "b") & (rng.random(750) < 0.2)] = 0
    stop = np.where(X["arm"] == "c", 1.87, 5)
    y, event = np.minimum(years, stop), years < stop
    return BesovSurvival(treatment="arm", **QUICK).fit(X, y, event=event), X, y, event


def test_arms_may_differ_early_and_in_the_middle(trial):
    model, X, y, event = trial
    times = [0, 0.5, 1.1, 1.8]
    for arm in "abc":
        own = (X["arm"] == arm).to_numpy()
        found = model.predict_survival(X[own], times).mean(axis=0)
        np.testing.assert_allclose(found, product_limit(y[own], event[own], times), atol=0.03)
    assert "clearly not proportional: the effect of arm" in " ".join(model.summary().split())


def test_the_default_horizon_lies_within_every_arm(trial):
    assert trial[0].horizon_ == 1.8


def test_explanations_and_files_keep_the_arms(trial, tmp_path):
    model = trial[0]
    expected = model.predict_survival(ARMS, [0])[:, 0]
    parts = model.explain(ARMS, time=0)
    np.testing.assert_allclose(parts.sum(axis=1), expected)
    np.testing.assert_allclose(parts["arm"], expected - expected.mean(), atol=0.02)
    model.save(tmp_path / "model")
    loaded = besovnet.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict_survival(ARMS, [0])[:, 0], expected)


@pytest.mark.parametrize(
    ("values", "chosen"),
    [
        (["Dead", "dead", " DEAD", "Alive"], "dead "),
        (["TRUE", "true", "1", "False"], None),
        (["1", "1.0", "01", "0"], None),
        (["Yes", "y", "YES", "no"], True),
        ([2.0, 2.0, 2.0, 1.0], "2"),
        (["D", "D", "D", "d"], "D"),
        (["D", "D", "D", "C"], "d"),
    ],
)
def test_events_are_matched_as_categories_are(values, chosen):
    events = times_and_events(np.ones(4), values, np.ones((4, 1)), chosen)[1]
    assert events.tolist() == [True, True, True, False]


def test_merged_spellings_are_named_and_a_blank_event_is_refused():
    with pytest.warns(BesovWarning, match="'dead' as 'Dead'"):
        times_and_events(np.ones(2), ["Dead", "dead"], np.ones((2, 1)), "Dead")
    with pytest.raises(InputError, match="empty in row 1"):
        times_and_events(np.ones(2), ["Dead", " "], np.ones((2, 1)), "Dead")


def test_a_vanishing_weight_leaves_the_clock_finite():
    y, weight = np.arange(1.0, 21), np.append(1e-20, np.ones(19))
    clock = timeline(y, np.ones(20), weight=weight).clock(y)
    assert np.isfinite(clock).all()
    assert np.exp(-clock[9]) == pytest.approx(10 / 19)


def test_a_heavy_row_is_a_tie_only_if_its_weight_counts_cases():
    y, weight = np.arange(1.0, 41), np.tile([1.0, 3], 20)
    counted = Observations(np.zeros((40, 0)), y, weight, event=np.ones(40))
    assert Timeline.of(counted).jumps(y).all()
    assert Timeline.of(Frequencies().as_relative(counted)).jumps(y).max() < 1e-9
