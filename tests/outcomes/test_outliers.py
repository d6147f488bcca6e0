"""Codes and slips in y are found, and honest extremes are left alone."""

import numpy as np
import pytest

from besovnet.likelihoods import KINDS
from besovnet.model.observations import Observations
from besovnet.outcomes import outcome_for
from besovnet.outcomes.outliers import codes_among, lone_outliers, looks_like_code

pytestmark = pytest.mark.filterwarnings("error")


def sine(rows=200, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (rows, 2))
    return X, rng.normal(np.sin(3 * X[:, 0]), 0.2)


@pytest.mark.parametrize(
    "values", [[-999], [1e6], [-99.99] * 12, [999, 9999, -999], [-1e300, 1e300], [80], [-99] * 40]
)
@pytest.mark.parametrize("seed", range(3))
def test_codes_and_slips_are_found(values, seed):
    X, y = sine(seed=seed)
    y[: len(values)] = values
    assert np.flatnonzero(lone_outliers(X, y)).tolist() == list(range(len(values)))


@pytest.mark.parametrize(
    ("values", "codes"),
    [([850, 999, 1200], []), ([-999, 850, 1200], [0]), ([999] * 5 + [1200], [0, 1, 2, 3, 4])],
)
def test_a_999_among_other_large_values_is_no_code(values, codes):
    X, y = sine()
    y[: len(values)] = values
    assert np.flatnonzero(codes_among(y, lone_outliers(X, y))).tolist() == codes


@pytest.mark.parametrize("seed", range(5))
def test_losses_far_beyond_skewed_costs_are_found(seed):
    rng = np.random.default_rng(seed)
    y = rng.lognormal(0, 0.6, 400)
    y[:3] = y.max() * np.array([10, 12, 15])
    assert np.flatnonzero(lone_outliers(rng.random((400, 2)), y)).tolist() == [0, 1, 2]


@pytest.mark.parametrize("seed", range(5))
def test_counts_far_beyond_small_ones_are_found(seed):
    rng = np.random.default_rng(seed)
    y = 1.0 * rng.poisson(4, 200)
    y[:2] = 900, 1200
    assert np.flatnonzero(lone_outliers(rng.random((200, 2)), y)).tolist() == [0, 1]


def test_a_negative_code_is_found_among_large_costs_and_where_an_input_predicts_it():
    X, _ = sine()
    y = np.where(X[:, 1] > 0.4, -999, np.random.default_rng(0).lognormal(6, 1, len(X)))
    np.testing.assert_array_equal(codes_among(y, lone_outliers(X, y)), y == -999)


def test_the_units_of_y_do_not_matter_to_a_slip():
    X, y = sine()
    y[17] = 1000
    for moved in (y * 1e-200, y * 1e200, 1e6 - y):
        assert np.flatnonzero(lone_outliers(X, moved)).tolist() == [17]


HONEST = {
    "normal": lambda rng, rows: rng.normal(size=rows),
    "lognormal": lambda rng, rows: rng.lognormal(0, 2, rows),
    "Student, 2 df": lambda rng, rows: rng.standard_t(2, rows),
    "Cauchy": lambda rng, rows: rng.standard_cauchy(rows),
    "Pareto": lambda rng, rows: rng.pareto(1.2, rows),
    "mostly zeros": lambda rng, rows: rng.lognormal(5, 1, rows) * (rng.random(rows) < 0.15),
    "counts": lambda rng, rows: 1.0 * rng.negative_binomial(0.3, 0.1, rows),
    "rare ones": lambda rng, rows: 1.0 * (rng.random(rows) < 0.02),
}


@pytest.mark.parametrize("distribution", HONEST)
@pytest.mark.parametrize("rows", [40, 500])
def test_heavy_tails_and_heaps_of_zeros_are_seldom_called_outliers(distribution, rows):
    rng = np.random.default_rng(0)
    alarms = [
        lone_outliers(rng.random((rows, 2)), HONEST[distribution](rng, rows)).any()
        for _ in range(200)
    ]
    assert np.mean(alarms) < 0.04


def test_a_real_spike_is_no_outlier_but_the_same_values_scattered_are():
    X, y = sine(500)
    y[np.argsort(np.abs(X[:, 1] - 0.3))[:4]] = [90, 100, 70, 85]
    assert not lone_outliers(X, y).any()
    assert lone_outliers(X[::-1], y).sum() == 4


def test_a_small_group_with_large_values_is_no_outlier():
    X, y = sine(300)
    X[:, 1], y[:9] = np.where(np.arange(300) < 9, 1, -1), y[:9] + 500
    assert not lone_outliers(X, y).any()


@pytest.mark.parametrize("y", [[1, 1], [0, 1e9], [3] * 50, [0] * 49 + [1], [1, 2, 3, 1000]])
def test_too_few_values_to_judge_by(y):
    assert not lone_outliers(np.zeros((len(y), 1)), np.array(y, float)).any()


def test_what_looks_like_a_code():
    assert all(map(looks_like_code, [-9, 99, -999, -99.99, 9998, -1e30, 9.99e20, -32768]))
    assert not any(map(looks_like_code, [0, 9, -1, 100, 95, 1999, 1e6, 1e7, -273.15, -9.8]))


@pytest.mark.parametrize("kind", ["classes", "ordinal"])
def test_a_class_is_never_an_outlier(kind):
    y = np.append(np.arange(120) % 8, 99.0)
    assert not outcome_for(KINDS[kind]).outliers(Observations(sine(121)[0], y)).any()
