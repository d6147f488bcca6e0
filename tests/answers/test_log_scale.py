"""A positive y that is fitted with no family named, and whose scale the data choose."""

import numpy as np
import pandas as pd
import pytest

import besovnet
from besovnet import BesovRegressor
from besovnet.encoding.encoder import Encoder
from besovnet.estimator import scale
from besovnet.model.observations import Observations
from besovnet.report.network import network_panel
from besovnet.studies.functions import FUNCTIONS

RNG = np.random.default_rng(0)
X = pd.DataFrame({"size": RNG.uniform(-1, 1, 500), "town": RNG.integers(2, size=500)})
MEANS = np.exp(5 + 1.5 * X["size"] + 0.4 * X["town"]).to_numpy()
PRICES = MEANS * RNG.gamma(3, 1 / 3, 500)


def prefers_logs(data):
    return scale.prefers_logs(data, Encoder.fit(data.inputs))


@pytest.fixture(scope="module")
def model():
    return BesovRegressor(random_state=0).fit(X, PRICES)


def test_intervals_stay_above_zero_and_the_total_adds_up(model):
    lower, upper = model.predict_interval(X, level=0.99).T
    assert lower.min() > 0
    assert np.mean((lower < PRICES) & (upper > PRICES)) > 0.97
    assert model.predict(X).sum() == pytest.approx(PRICES.sum(), rel=0.02)
    assert np.std(model.predict(X) / MEANS) < 0.1


def test_beyond_the_data_a_prediction_grows_along_a_straight_line(model):
    sizes = np.array([1, 1.1, 10, 20, 30, 100])
    with pytest.warns(besovnet.BesovWarning):
        far = model.predict(pd.DataFrame({"size": sizes, "town": 1}))
    assert far[:2] == pytest.approx(np.exp(5.4 + 1.5 * sizes[:2]), rel=0.2)
    assert np.all(np.diff(far) > 0)
    assert far[4] - far[3] == pytest.approx(far[3] - far[2], rel=0.1)
    assert far[-1] < 1000 * PRICES.max()


def test_the_report_draws_the_network_of_the_mean_and_not_of_the_spread(model):
    assert len(model._fit.draws.outputs) > 1
    assert "The strongest paths are drawn" in network_panel(model._fit).caption


def test_it_is_still_a_number_in_every_answer_and_says_what_was_chosen(model, tmp_path):
    model.save(tmp_path / "model")
    for each in (model, besovnet.load(tmp_path / "model")):
        assert "log scale, which was chosen from the data" in " ".join(each.summary().split())
        assert each.diagnose().rmse == pytest.approx(np.std(PRICES - MEANS), rel=0.15)
    found, link = (model.contrast("town", 0, 1, scale=each) for each in ("response", "link"))
    pd.testing.assert_frame_equal(found, link)
    truth = np.mean(MEANS / np.exp(0.4 * X["town"])) * np.expm1(0.4)
    assert found["lower"].item() < truth < found["upper"].item()


@pytest.mark.parametrize("name", ["bumps", "blocks", "doppler"])
@pytest.mark.parametrize("floor", [0.05, 1.0])
def test_a_positive_signal_with_even_noise_keeps_its_scale(name, floor):
    rng = np.random.default_rng(0)
    x = rng.random((1000, 1))
    f = FUNCTIONS[name].formula(x)
    y = rng.normal(f / f.std(), 0.2)
    assert not prefers_logs(Observations(2 * x - 1, y - y.min() + floor))


def test_ties_zeros_and_weights_keep_a_skewed_y_on_its_own_scale():
    inputs = X.to_numpy(float)
    assert prefers_logs(Observations(inputs, PRICES))
    assert not prefers_logs(Observations(inputs, np.ceil(PRICES / 100)))
    assert not prefers_logs(Observations(inputs, np.append(PRICES[1:], 0)))
    assert not prefers_logs(Observations(inputs, PRICES, RNG.uniform(1, 2, 500)))


def test_a_precise_curve_whose_noise_does_not_grow_keeps_its_scale():
    """Neighbours differ by the signal here, which does grow with the level."""
    rng = np.random.default_rng(0)
    inputs = rng.uniform(-1, 1, (300, 4))
    means = np.exp(2.5 * inputs[:, 0]) * (2 + inputs[:, 1]) + 0.2
    assert not prefers_logs(Observations(inputs, rng.normal(means, 0.05)))
    assert prefers_logs(Observations(inputs, means * rng.lognormal(0, 0.02, 300)))


def test_a_chance_lead_in_the_rmse_seldom_takes_logs():
    """Neither scale evens this noise, so a few large y would decide it in most samples."""
    chosen = 0
    for rng in map(np.random.default_rng, range(10)):
        inputs = rng.uniform(-1, 1, (200, 4))
        means = np.exp(2.5 * inputs[:, 0]) * (2 + inputs[:, 1]) + 0.6
        chosen += prefers_logs(Observations(inputs, rng.normal(means, np.hypot(0.05, means / 100))))
    assert chosen <= 2
