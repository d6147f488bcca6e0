import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from besovnet.errors import InputError
from besovnet.studies import FUNCTIONS, KnownFunction, simulate
from besovnet.studies.formulas import read_function
from besovnet.theory import design


@pytest.mark.parametrize(
    ("name", "x", "value"),
    [
        ("cantor", [0, 1 / 4, 0.4, 3 / 4, 0.15, 1], [0, 1 / 3, 1 / 2, 2 / 3, 1 / 4, 1]),
        ("logcusp", [0, 2 / math.e, 1], [0, -1, -1 / math.log(2)]),
        ("blocks", [0.05, 0.12, 0.14, 0.5, 0.9], [0, 4, -1, 0.9, 0]),
        ("heavisine", [0.125, 0.5, 0.875], [4, -2, -4]),
        ("doppler", [0, 0.35, 1], [0, -math.sqrt(0.35 * 0.65 / 2), 0]),
    ],
)
def test_known_values(name, x, value):
    np.testing.assert_allclose(FUNCTIONS[name](x), value, atol=1e-9)


def test_bumps_peak_at_their_heights():
    np.testing.assert_allclose(FUNCTIONS["bumps"]([0.65, 0.78]), [4.3, 5.1], rtol=0.02)


@settings(derandomize=True, deadline=None)
@given(st.floats(0, 1))
def test_cantor_function_is_self_similar(x):
    whole, third, mirrored = FUNCTIONS["cantor"]([x, x / 3, 1 - x])
    assert third == pytest.approx(whole / 2, abs=1e-9)
    assert mirrored == pytest.approx(1 - whole, abs=1e-9)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_theorem_admits_each_class(name):
    f = FUNCTIONS[name]
    assert design(100, f.d, f.s, f.p).rate_exponent == pytest.approx(f.rate)


def test_simulated_data_follow_the_model():
    data = simulate("ring", 4000, random_state=1)
    assert list(data) == ["x1", "x2", "y", "f"]
    np.testing.assert_array_equal(data["f"], FUNCTIONS["ring"](data[["x1", "x2"]]))
    assert stats.kstest(data["x2"], "uniform").pvalue > 0.01
    assert stats.kstest((data["y"] - data["f"]) / (0.2 * data["f"].std()), "norm").pvalue > 0.01
    assert data.equals(simulate("ring", 4000, random_state=1))


def test_irrelevant_inputs_and_rotation_change_the_inputs_alone():
    plain, wide, turned = (
        simulate("ring", 2000, random_state=1, **options)
        for options in ({}, {"irrelevant": 3}, {"irrelevant": 3, "rotate": True})
    )
    assert wide[list(plain)].equals(plain)
    assert turned[["y", "f"]].equals(plain[["y", "f"]])
    assert stats.kstest(np.ravel(wide[["x3", "x4", "x5"]]), "uniform").pvalue > 0.01
    before, after = (data.to_numpy()[:, :5] - 0.5 for data in (wide, turned))
    turn = np.linalg.lstsq(before, after)[0]
    np.testing.assert_allclose(turn @ turn.T / (turn[0] @ turn[0]), np.eye(5), atol=1e-9)
    assert np.abs(turn).min() > 1e-4  # every column carries some of every input
    assert np.abs(turn).sum(axis=0).max() == pytest.approx(1)  # so the corners stay in the cube


def test_the_structured_functions_have_their_structure():
    a, b = np.random.default_rng(0).random((2, 50, 4))
    first_two = np.arange(4) < 2
    swapped = np.where(first_two, a, b), np.where(first_two, b, a)
    additive, index = FUNCTIONS["additive"], FUNCTIONS["single-index"]
    np.testing.assert_allclose(additive(a) + additive(b), sum(map(additive, swapped)), atol=1e-12)
    np.testing.assert_allclose(index(a + np.array([0.1, 0, -0.2, 0])), index(a))


def test_the_anisotropic_rate():
    assert FUNCTIONS["anisotropic"].anisotropic_rate == pytest.approx(-0.6 / 2.2)
    even = KnownFunction(np.sin, d=3, s_by_input=(2, 2, 2))
    assert even.anisotropic_rate == pytest.approx(even.rate) == pytest.approx(-2 / 7)
    assert read_function("anisotropic", s=0.5).anisotropic_rate == -0.5 / 3


def test_a_noiseless_grid_of_a_plain_function():
    data = simulate(lambda x: 2 * x, 4, noise_sd=0, grid=True)
    assert data["y"].tolist() == [0.25, 0.75, 1.25, 1.75]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: simulate("cantr", 10), "must be 'cantor', "),
        (lambda: simulate("cantor", 0), "n must be .* from 1"),
        (lambda: simulate("cantor", 10**12), "n must be .* to 66,666,666"),
        (lambda: simulate("cantor", 10, noise_sd=math.nan), "noise sd"),
        (lambda: simulate("cantor", 10, random_state=-1), "random_state"),
        (lambda: simulate("ring", 10, grid=True), "nearest n is 9"),
        (lambda: simulate(lambda x: 1.0, 10), "one number a row"),
        (lambda: simulate(lambda x: x[:, 3], 10), "raised IndexError"),
        (lambda: simulate(lambda x: np.log(x - 0.5), 10, random_state=0), "is nan at x"),
        (lambda: KnownFunction(np.sin, d=10**5), "d must be .* to 1,000"),
        (lambda: simulate("cusp", 10, rotate=True), "Add irrelevant"),
        (lambda: simulate("cusp", 10, irrelevant=-1), "irrelevant must be .* from 0"),
        (lambda: simulate("cusp", 10, irrelevant=10**6), "irrelevant must be .* to 999"),
        (lambda: KnownFunction(np.sin, s_by_input=(1, 2)), "one s for each"),
        (lambda: KnownFunction(np.sin, s=2, s_by_input=(1,)), "exceeds the least"),
        (lambda: KnownFunction(np.sin, s=-1), "s must be"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.parametrize(
    ("text", "point", "value"),
    [
        ("2*x^2 + 1", [3], 19),
        ("-abs(x - 1)**0.5", [5], -2),
        ("(0 < x < 1) - (x >= 0.5) + (x > 0)", [0.5], 1),
        ("where(x1 > x3, max(x2, pi), 0)", [1, 0, 0], math.pi),
        ("7", [0.3], 7),
    ],
)
def test_formulas(text, point, value):
    assert read_function(text)([point]) == pytest.approx([value])


@pytest.mark.parametrize(
    "text",
    ["", "x +", "y", "x0", "open('a')", "x.real", "[x]", "sin(x, x)", "'a'", "-" * 1900 + "x"],
)
def test_only_arithmetic_is_a_formula(text):
    with pytest.raises(InputError, match="not a formula"):
        read_function(text)


def test_a_function_from_a_file(tmp_path):
    path = tmp_path / "mine.py"
    path.write_text("def total(X):\n    return X.sum(axis=1)\n")
    f = read_function(f"{path}:total", d=2, s=1.5, p=2)
    assert (f([[1, 2]])[0], f.rate) == (3, -0.3)
    for text, message in [(f"{path}:other", "defines no"), (str(path), "Name one")]:
        with pytest.raises(InputError, match=message):
            read_function(text)


def test_a_known_class_is_not_carried_to_another_p():
    assert read_function("Blocks", p=1).s == 1
    assert read_function("blocks", p=2).s is None
    with pytest.raises(InputError, match="has d = 1"):
        read_function("blocks", d=2)


def test_a_formula_may_have_more_inputs_than_it_uses_but_not_fewer():
    assert read_function("x1 * x2", d=3).d == 3
    with pytest.raises(InputError, match="has d = 2, not 1"):
        read_function("x1 * x2", d=1)
