import numpy as np
import pandas as pd
import pytest
from report import conjugate
from scipy import signal

from besovnet.questions import segments
from besovnet.questions.seasons import period_of, season_of

TIME = np.arange(120.0)


def noise(seed, correlation=0.0):
    shocks = np.random.default_rng(seed).standard_normal(len(TIME) + 50)
    return signal.lfilter([1], [1, -correlation], shocks)[50:]


def fitted(y, x=TIME, knots=None):
    """A fit that follows every run of the noise, with a knot at each point."""
    knots = np.linspace(-1, 1, len(y))[:-1] if knots is None else knots
    return conjugate.fit(pd.DataFrame({"t": x}), y, knots=knots, prior_sd=30, draws=10)


def test_each_gain_is_the_rise_in_the_evidence():
    rng = np.random.default_rng(0)
    x = np.sort(rng.random(30))
    series = segments._Series(x, rng.normal(size=30) + 3 * (x > 0.5), rng.uniform(0.5, 2, 30), 2.0)
    state = segments._State(series, segments._WAVY, ((0, 14), (1, 7)))
    for form, point in ((0, 2), (0, 20), (1, 11), (2, 28)):
        more = segments._State(series, state.settings, (*state.changes, (form, point)))
        prior = np.log(segments._FORM_SHARES[form] / 27)
        expected = more.log_evidence - state.log_evidence + prior
        assert state.log_gains[form, point] == pytest.approx(expected, abs=1e-6)


def test_with_no_evidence_the_moves_keep_the_prior_on_the_number_of_changes():
    series = segments._Series(TIME[:12] / 11, noise(0)[:12], np.ones(12), spread=1e-9)
    state, rng, counts = segments._State(series, segments._PLAIN, ()), np.random.default_rng(0), []
    for _ in range(3000):
        new = segments._move_changes(state, rng, is_birth=rng.random() < 0.5)
        state = new if len(new.changes) <= 3 else state
        counts.append(len(state.changes))
    prior = 1 / np.array([2, 6, 12, 20])
    assert np.bincount(counts) / len(counts) == pytest.approx(prior / prior.sum(), abs=0.05)


def test_a_jump_and_a_change_of_slope_are_told_apart():
    days = pd.date_range("2020-01-01", periods=len(TIME), freq="2D")
    y = 8 * (TIME >= 30) + 0.6 * np.maximum(TIME - 80, 0) + noise(0)
    found = fitted(y, days).changes(min_probability=0.5)
    jump, kink = found.to_dict("records")
    assert (jump["kind"], jump["lower"], jump["upper"]) == ("jump", days[29], days[30])
    assert jump["size_lower"] < 8 < jump["size_upper"] < 10
    assert (kink["kind"], kink["lower"] <= days[80] <= kink["upper"]) == ("slope", True)
    assert kink["size"] == pytest.approx(0.3, rel=0.15)  # a day


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_correlated_noise_is_no_change(seed):
    found = fitted(noise(seed, 0.85)).changes(min_probability=0.5)
    assert found.empty
    assert found.attrs["correlation"] > 0.6


@pytest.mark.slow
def test_a_jump_stands_out_from_correlated_noise_and_the_summary_says_so():
    model = fitted(noise(0, 0.8) + 10 * (TIME >= 60))
    assert list(model.jumps(min_probability=0.9)["location"]) == [59.5]
    assert "errors of neighbours in t are correlated" in " ".join(model.summary().split())


def test_a_smooth_wave_with_an_outlier_has_no_change():
    y = 4 * np.sin(TIME / 12) + noise(1) + 30 * (TIME == 50)
    assert fitted(y, knots=np.linspace(-1, 0.9, 12)).changes(min_probability=0.5).empty


def test_a_season_is_found_and_taken_out():
    level = 5 * (TIME >= 70) + noise(0)
    assert period_of(TIME, level) == 1
    assert period_of(TIME, level + TIME % 12) == 12
    assert np.std(season_of(TIME, level + TIME % 12) - TIME % 12) < 0.6


YEARS = np.sort(np.random.default_rng(0).uniform(2000, 2012, len(TIME))).round(3)
SEASONS = {
    "wave": 5 * np.sin(2 * np.pi * YEARS),
    "two peaks": 2 * np.sin(2 * np.pi * YEARS) + 5 * np.cos(4 * np.pi * YEARS),
    "short summer": 10 * np.exp(3 * np.cos(2 * np.pi * YEARS) - 3),
}


@pytest.mark.parametrize("shape", SEASONS)
def test_a_season_is_found_at_uneven_times(shape):
    y = SEASONS[shape] + 3 * (YEARS > 2007.3) + noise(0)
    assert np.std(season_of(YEARS, y) - SEASONS[shape]) < 0.45


@pytest.mark.slow
def test_a_jump_is_found_under_a_season_at_uneven_times():
    y = SEASONS["wave"] + noise(0)
    [jump] = fitted(y + 3 * (YEARS > 2007.3), YEARS).changes().to_dict("records")
    assert (jump["kind"], jump["lower"] < 2007.3 < jump["upper"]) == ("jump", True)
    assert jump["size_lower"] < 3 < jump["size_upper"]
    assert jump["probability"] > 0.9


@pytest.mark.slow
@pytest.mark.parametrize("shape", SEASONS)
def test_a_season_at_uneven_times_is_no_change(shape):
    assert fitted(SEASONS[shape] + noise(0), YEARS).changes().empty


@pytest.mark.parametrize("x", [TIME, YEARS], ids=["even", "uneven"])
def test_noise_and_steps_have_no_season(x):
    steps = 6 * (np.sqrt(TIME) // 2 % 2)
    for seed in range(4):
        plain = noise(seed)
        for y in (plain, noise(seed, 0.85), plain.cumsum(), plain + steps):
            assert not season_of(x, y).any()


def test_a_burst_of_waves_is_no_season():
    assert not season_of(YEARS, SEASONS["wave"] * (YEARS < 2007) + noise(0)).any()
