import numpy as np
import pytest

from besovnet.questions.ramps import bends, ramps_near

X = np.sort(np.random.default_rng(0).uniform(size=500))


def ramps(places, width=0.002, x=X):
    return np.clip((x - np.reshape(places, (-1, 1))) / width + 0.5, 0, 1)


def test_only_the_draws_with_a_like_ramp_confirm_a_jump():
    sometimes = (np.arange(200) < 140)[:, None]
    curves = 2 * ramps(np.full(200, 0.3)) - sometimes * ramps(np.full(200, 0.7)) + X
    places, sizes = ramps_near(X, curves, 0.69, 0.71, -1, 0.2)
    assert places == pytest.approx(np.full(140, 0.7), abs=0.005)
    assert sizes == pytest.approx(np.full(140, -1), abs=0.02)
    assert len(ramps_near(X, curves, 0.69, 0.71, 1, 0.2)[0]) == 0
    assert len(ramps_near(X, curves, 0.49, 0.51, 2, 0.2)[0]) == 0


def test_a_ramp_may_be_as_wide_as_the_noise_hides():
    curve = ramps([0.5], width=0.15)
    assert len(ramps_near(X, curve, 0.49, 0.51, 1, noise_sd=1)[0]) == 1
    assert len(ramps_near(X, curve, 0.49, 0.51, 1, noise_sd=0.1)[0]) == 0


SMOOTH = {
    "line": lambda x: 5 * x,
    "kink": lambda x: np.abs(x - 0.4),
    "slow wave": lambda x: np.sin(6 * x),
    "fast wave": lambda x: np.sin(60 * x),
    "steep at the end": lambda x: np.exp(30 * (x - 1)),
    "steep at the start": lambda x: np.log(x + 1e-4),
    "sigmoid": lambda x: np.tanh(10 * (x - 0.5)),
    "narrow peak": lambda x: np.exp(-(((x - 0.5) / 0.01) ** 2)),
    "flat": np.zeros_like,
}


@pytest.mark.parametrize("name", SMOOTH)
@pytest.mark.parametrize("x", [X, X[::5]], ids=["500 points", "100 points"])
@pytest.mark.parametrize("size", [0.2, -0.2])
def test_a_smooth_curve_has_none(name, x, size):
    assert len(ramps_near(x, SMOOTH[name](x)[None], x[0], x[-1], size, 0.01)[0]) == 0


def test_a_hole_in_the_data_is_no_jump():
    x = X[np.abs(X - 0.5) > 0.1]
    assert len(ramps_near(x, 3 * x[None], 0.39, 0.61, 0.6, 0.01)[0]) == 0


def test_a_bend_is_the_change_of_slope():
    x = np.linspace(0, 1, 101)
    assert bends(x, np.array([np.abs(x - 0.4), 3 * x]), 0.4, 0.2) == pytest.approx([2, 0])
