import numpy as np
import pytest

from besovnet.analysis.jumps import find_jumps

X = np.sort(np.random.default_rng(0).uniform(size=500))


def ramps(places, width=0.002, x=X):
    return np.clip((x - np.reshape(places, (-1, 1))) / width + 0.5, 0, 1)


def test_finds_place_size_and_probability():
    rng = np.random.default_rng(1)
    sometimes = (np.arange(200) < 140)[:, None]
    curves = 2 * ramps(rng.normal(0.3, 0.003, 200)) - sometimes * ramps(np.full(200, 0.7)) + X
    up, down = find_jumps(X, curves, 0.2, 0.5)
    assert up.lower < 0.296 < up.location < 0.304 < up.upper < up.lower + 0.03
    assert (up.size, up.probability) == pytest.approx((2, 1), abs=0.02)
    assert down.lower < 0.7 < down.upper
    assert (down.size, down.probability) == pytest.approx((-1, 0.7), abs=0.02)
    assert find_jumps(X, curves, 0.2, 0.8) == [up]


def test_a_ramp_centred_on_a_point_lies_between_its_neighbours():
    x = np.arange(100.0)
    (jump,) = find_jumps(x, ramps([50], width=2, x=x), 0.1, 0.5)
    assert jump == (50, 49, 51, 1, 1)


def test_close_jumps_stay_apart():
    x = np.linspace(0, 1, 500)
    found = find_jumps(x, np.array([[1, 1, -3]]) @ ramps([0.40, 0.42, 0.44], x=x), 0.1, 0.5)
    assert [jump.size for jump in found] == pytest.approx([1, 1, -3])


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
def test_a_smooth_curve_has_none(name, x):
    assert find_jumps(x, SMOOTH[name](x)[None], 0.01, 0.5) == []


def test_a_hole_in_the_data_is_no_jump():
    x = X[np.abs(X - 0.5) > 0.1]
    assert find_jumps(x, 3 * x[None], 0.01, 0.5) == []


def test_a_step_lost_in_the_noise_is_no_jump():
    assert find_jumps(X, ramps([0.5]), 3.0, 0.5) == []


def test_steps_at_no_settled_place_are_no_jump():
    assert find_jumps(X, ramps(np.linspace(0.2, 0.8, 100)), 0.1, 0.2) == []


@pytest.mark.parametrize("points", [2, 3, 5])
def test_a_few_points_are_too_few(points):
    x = np.linspace(0, 1, points)
    assert find_jumps(x, ramps([0.4], x=x), 0.1, 0.5) == []
