import math

import numpy as np
import pytest

from besovnet.errors import InputError
from besovnet.studies import FUNCTIONS
from besovnet.theory import besov_norm, estimate_smoothness, modulus

ALPHA = math.log(2) / math.log(3)
INDICES = np.array([1, 2, math.inf])


def step(x):
    return 1.0 * (x > 1 / 3)


def root(x):
    return np.abs(x - 1 / 3) ** 0.5


# The critical s, and slopes measured independently on 2^18 points with r = 4, at p = 1, 2, ∞.
TABLE = {
    "cantor": (FUNCTIONS["cantor"], ALPHA + (1 - ALPHA) / INDICES, [1.02, 0.84, 0.67]),
    "step": (step, 1 / INDICES, [1.00, 0.50, 0.00]),
    "root": (root, 0.5 + 1 / INDICES, [1.50, 1.00, 0.55]),
    "bumps": (FUNCTIONS["bumps"], 1 + 1 / INDICES, [2.02, 1.52, 1.10]),
    "logcusp": (FUNCTIONS["logcusp"], 1 / INDICES, [0.97, 0.32, 0.10]),
}


@pytest.mark.parametrize("name", TABLE)
def test_reference_table(name):
    f, critical, reference = TABLE[name]
    estimates = np.array([estimate_smoothness(f, p).s for p in INDICES])
    if name == "logcusp":  # the log biases every slope, by an amount that depends on the scales
        np.testing.assert_allclose(estimates, reference, atol=0.12)
    else:
        np.testing.assert_allclose(estimates, critical, atol=0.05)
        # Each estimate is near the reference, or else between it and the critical value.
        assert (np.abs(estimates - reference) <= np.abs(reference - critical) + 0.045).all()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["blocks", "heavisine", "cusp", "ring", "spire"])
def test_built_in_classes_are_the_critical_ones(name):
    f = FUNCTIONS[name]
    assert estimate_smoothness(f, f.p).s == pytest.approx(f.s, abs=0.06)


@pytest.mark.parametrize("power", [0.1, 0.5, 1])
@pytest.mark.parametrize("p", INDICES)
def test_the_standard_error_counts_the_bias_of_a_cusp_between_grid_points(power, p):
    for place in (0.3, 0.4321, 0.777):
        found = estimate_smoothness(lambda x, c=place: abs(x - c) ** power, p, points=2**14)
        miss = abs(found.s - power - 1 / p)
        assert miss < 1.5 * found.standard_error < 10 * miss + 0.001


def test_each_input_has_its_own_smoothness():
    f = FUNCTIONS["anisotropic"]
    found = [estimate_smoothness(f, f.p, axis=axis).s for axis in range(f.d)]
    assert found == pytest.approx(f.s_by_input, abs=0.05)
    ignored = estimate_smoothness(lambda X: step(X[:, 0]), d=2, points=64, axis=1)
    assert ignored.s == math.inf


def test_moduli_in_closed_form():
    t = 2.0 ** -np.arange(3, 10)
    np.testing.assert_allclose(modulus(step, 2, order=1)[3:10], np.sqrt(t), rtol=1e-3)
    np.testing.assert_allclose(modulus(step, 1, order=2)[3:10], 2 * t, rtol=1e-3)
    np.testing.assert_allclose(modulus(np.square, order=2)[3:10], 2 * t**2, rtol=1e-3)


def test_a_mixed_term_shows_on_the_diagonals():
    moduli = modulus(lambda X: X[:, 0] * X[:, 1], order=2, d=2, points=256)
    assert moduli[3] == pytest.approx(2 / 64, rel=0.01)


def test_norm_in_closed_form():
    # ‖x‖_∞ = 1 and ω_1(2^−j) = 2^−j.
    assert besov_norm(lambda x: x, 0.5) == pytest.approx(2, rel=1e-3)
    assert besov_norm(lambda x: x, 0.5, q=1) == pytest.approx(2 + 1 / (2**0.5 - 1), rel=0.01)


def test_norm_grows_with_the_grid_only_outside_the_space():
    def growth(s):
        return besov_norm(step, s, 2, points=2**16) / besov_norm(step, s, 2, points=2**8)

    assert growth(0.5) == pytest.approx(1, abs=0.02)
    assert growth(0.9) > 5


def test_samples_of_brownian_motion():
    path = np.random.default_rng(0).standard_normal(50_000).cumsum()
    estimate = estimate_smoothness(path, 2)
    assert estimate.s == pytest.approx(0.5, abs=0.04)
    assert not estimate.notes
    assert estimate_smoothness(1e200 * path[:, None], 2).s == pytest.approx(estimate.s)


def test_noisy_scales_are_left_out():
    x = np.linspace(0, 1, 2**16)
    noisy = root(x) + 3e-4 * np.random.default_rng(0).standard_normal(len(x))
    estimate = estimate_smoothness(noisy, 2)
    assert estimate.s == pytest.approx(1, abs=0.06)
    assert "sd about 0.0003" in estimate.notes[0]
    forced = estimate_smoothness(noisy, 2, scales=(10, 15))
    assert forced.s < 0.3
    assert "lowers s" in forced.notes[0]


def test_saturation_is_reported():
    estimate = estimate_smoothness(FUNCTIONS["sine"], order=3)
    assert estimate.s == pytest.approx(3, abs=0.01)
    assert "saturates" in estimate.notes[0]
    assert estimate_smoothness(np.zeros(100)).s == estimate_smoothness(np.square).s == math.inf


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: estimate_smoothness(np.random.default_rng(0).random(999), 2), "Noise or rounding"),
        (lambda: estimate_smoothness(step, points=16), "too few scales"),
        (lambda: estimate_smoothness(step, scales=(5, 40)), "within 0 to 18"),
        (lambda: estimate_smoothness(lambda x: x > 0.999, 0.1, points=4096), "rounding"),
        (lambda: besov_norm(step, 1e9), "s must be under"),
        (lambda: modulus([1, 2, 3]), "more than 4 points"),
        (lambda: modulus([1, 2, math.nan, 4, 5, 6]), r"at \[2\] is not finite"),
        (lambda: modulus("cantor"), "array of real numbers"),
        (lambda: modulus(step, axis=1), "from 0"),
        (lambda: modulus(step, 0), "p must be"),
        (lambda: modulus(step, d=9), "d must be .* from 1 to 4"),
        (lambda: modulus(np.zeros((2,) * 5)), "at most 4 axes"),
        (lambda: modulus(step, points=10**10), "Lower points"),
        (lambda: besov_norm(step, 2, order=2), "must exceed s"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
