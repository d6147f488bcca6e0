import math
from functools import cache

import numpy as np
import pytest
from scipy.stats import qmc

from besovnet.errors import InputError
from besovnet.model.network import Network
from besovnet.studies import FUNCTIONS
from besovnet.theory import approximate, approximation, splines

LINE = (16, 32, 64, 128, 256, 512)
PLANE = (64, 256, 1024)


@cache
def built(name, N, adaptive=None):
    return approximate(FUNCTIONS[name], N, adaptive=adaptive)


def slope(name, budgets, adaptive=None):
    errors = [built(name, N, adaptive).error for N in budgets]
    return np.polyfit(np.log(budgets), np.log(errors), 1)[0]


def points(d, low=0.0, high=1.0, power=12):
    return low + (high - low) * qmc.Sobol(d, seed=1).random_base2(power)


@pytest.mark.parametrize("k", [1, 2, 5, 9])
def test_square_attains_its_error_bound(k):
    x = np.linspace(0, 1, 4097)
    excess = approximation.as_network(approximation.square(k))(x[:, None]) - x**2
    assert excess.min() >= 0
    assert excess.max() == pytest.approx(4.0 ** (-k - 1))


@pytest.mark.parametrize("k", [1, 4, 12])
def test_product_is_close_and_exact_at_zero(k):
    product, X = approximation.as_network(approximation.product(k)), points(2)
    assert np.abs(product(X) - X.prod(axis=1)).max() <= 4.0 ** (-k - 1)
    assert not product(X * [0, 1]).any()
    assert not product(X * [1, 0]).any()


@pytest.mark.parametrize(("d", "m"), [(1, 1), (1, 2), (1, 3), (1, 7), (2, 1), (3, 2), (4, 3)])
def test_spline_block_matches_scipy_and_vanishes_off_its_support(d, m):
    X = points(d, -0.5, m + 1.5)
    values = approximation.as_network(approximation.spline(d, m, 12))(X)
    np.testing.assert_allclose(values, splines.cardinal(X, m).prod(axis=1), atol=1e-6)
    assert not values[((X < 0) | (m + 1 < X)).any(axis=1)].any()


def expansion(levels, X, m):
    """The slow, obvious sum over every term."""
    return sum(
        splines.cardinal(level.cells * X[:, None] - level.shifts, m).prod(axis=2)
        @ level.coefficients
        for level in levels
    )


@pytest.mark.parametrize(
    ("d", "m", "N"), [(1, 1, 2), (1, 3, 5), (1, 2, 30), (2, 3, 90), (3, 2, 150)]
)
def test_projection_reproduces_polynomials(d, m, N):
    def f(X):
        return ((X - np.arange(1, d + 1) / 5) ** m).prod(axis=1) + X[:, 0]

    level, X = splines.uniform_terms(f, N, d, m), points(d, power=7)
    np.testing.assert_allclose(expansion([level], X, m), f(X), atol=1e-10)


def test_finer_levels_recover_a_spline_that_the_coarse_level_cannot():
    def f(X):
        return splines.cardinal(28 * X[:, 0] - 9, 2)

    levels, X = splines.adaptive_terms(f, 32, 1, 2, nu=8.0), points(1)
    assert [level.cells for level in levels] == [14, 28]
    assert np.abs(expansion(levels[:1], X, 2) - f(X)).max() > 0.1
    np.testing.assert_allclose(expansion(levels, X, 2), f(X), atol=1e-10)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "N"), [("cantor", 32), ("cusp", 64), ("blocks", 64), ("spire", 64), ("wave", 125)]
)
def test_the_reported_error_is_that_of_the_whole_network(name, N):
    f, result = FUNCTIONS[name], built(name, N)
    X = points(f.d, power=17 if f.d == 1 else 13)
    assert isinstance(result.network, Network)
    direct = np.sqrt(np.mean((result.network(X) - f(X)) ** 2))
    assert result.error == pytest.approx(direct, rel=0.05)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "budgets"), [("sine", LINE), ("cantor", LINE), ("cusp", LINE), ("spire", PLANE)]
)
def test_error_falls_at_least_at_the_rate_within_the_lemmas_sizes(name, budgets):
    f = FUNCTIONS[name]
    assert slope(name, budgets) <= -f.s / f.d
    for result in (built(name, N) for N in budgets):
        network, lemma = result.network, result.lemma
        assert result.adaptive == (f.p < 2)
        assert result.terms <= result.N
        assert network.depth <= lemma.L
        assert network.width <= lemma.W
        assert network.nonzeros <= lemma.S
        assert network.bound <= lemma.B


@pytest.mark.slow
@pytest.mark.parametrize(("name", "budgets"), [("cusp", LINE), ("spire", PLANE)])
def test_adaptive_beats_uniform_knots_which_miss_the_rate(name, budgets):
    f = FUNCTIONS[name]
    assert slope(name, budgets, adaptive=False) > -f.s / f.d + 0.25
    assert built(name, budgets[-1]).error < built(name, budgets[-1], False).error / 20


@pytest.mark.slow
def test_three_inputs_adaptively():
    def peak(X):
        return np.linalg.norm(X - 0.3, axis=1) ** 0.1

    coarse, fine = (approximate(peak, N, d=3, s=1.9, p=1.5, m=3).error for N in (250, 1000))
    assert math.log(fine / coarse) / math.log(4) <= -1.9 / 3


def test_hat_functions_need_three_layers_as_the_lemma_says():
    result = approximate(lambda x: np.abs(x - 0.5), 9, s=0.9, p=1, r=1)
    assert (result.m, result.network.depth, result.lemma.L) == (1, 3, 3)
    assert result.error < 1e-14


def test_errors_in_other_norms_are_ordered():
    errors = [approximate(FUNCTIONS["cantor"], 32, r=r).error for r in (1, 2, math.inf)]
    assert errors[0] < errors[1] < errors[2]


@pytest.mark.parametrize(
    ("f", "N", "options", "message"),
    [
        (np.sin, 16, {}, "Give s, the smoothness"),
        (FUNCTIONS["cusp"], 16, {"p": 2}, "Give s, the smoothness"),
        (np.sin, 16, {"s": 0.4, "p": 1}, "< s"),
        (np.sin, 16, {"s": 2.5, "m": 2}, "Take m of at least 4"),
        (np.sin, 16, {"s": 50}, "smaller s or m"),
        (FUNCTIONS["wave"], 100, {}, "at least 125"),
        (FUNCTIONS["cantor"], 10**9, {}, "too large"),
        (FUNCTIONS["cantor"], 16, {"adaptive": True}, "needs p < r"),
        ("cantor", 16, {}, "must be a function"),
    ],
)
def test_bad_input_is_named(f, N, options, message):
    with pytest.raises(InputError, match=message):
        approximate(f, N, **options)
