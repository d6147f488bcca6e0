import json
import math
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import mpmath
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from besovnet import theory
from besovnet.errors import InputError
from besovnet.model.specification import Architecture

CANTOR = math.log(2) / math.log(3)
# Worked out independently, at 120 digits.
REFERENCE = json.loads((Path(__file__).parent / "design_values.json").read_text())


@pytest.mark.parametrize("row", REFERENCE, ids=lambda row: "-".join(str(row[k]) for k in "ndsp"))
def test_reference_settings(row):
    found = theory.design(row["n"], row["d"], row["s"], row["p"], K=row["K"]).to_dict()
    for key, value in row.items():
        if isinstance(value, float):
            assert found[key] == pytest.approx(value, rel=1e-11, abs=0), key
        else:
            assert found[key] == value, key
    assert all(type(found[key]) is int for key in ("N", "L", "W", "S", "T", "memory_bytes"))


def test_rate_orders_and_memory():
    found = theory.design(10**5, 1, 2, c=0.25)
    assert found.minimax_rate == pytest.approx(0.01)
    assert found.rate_exponent == -0.4
    assert found.B == 2.5
    assert found.L_over_log_n == pytest.approx(127 / math.log(1e5))
    assert found.S_over_N_log_n == pytest.approx(2_685_817 / math.log(1e5))
    assert found.memory_bytes == 8 * Architecture(found.L - 1, found.W).parameters(1)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.integers(2, 10**9), st.integers(1, 4), st.integers(1, 12), st.integers(-1, 1))
def test_the_ceiling_in_N_is_exact_around_perfect_powers(root, d, quarters, offset):
    exponent = d / (2 * Fraction(quarters, 4) + d)
    n = max(2, root**exponent.denominator + offset)
    found = theory.design(n, d, quarters / 4)
    power = n**exponent.numerator
    assert (found.N - 1) ** exponent.denominator < power <= found.N**exponent.denominator
    assert found.N_is_exact_power == (found.N**exponent.denominator == power)


def test_inputs_are_read_as_written():
    assert theory.design("1e26", 1, 1).n == theory.design(1e26, 1, 1).n == 10**26
    assert theory.design(32, 1, "1/3").N == 8
    assert theory.design(32, 1, 0.3333).N == 9


def test_numbers_outside_float64_survive_as_json():
    found = theory.design(10**2000, 1, 0.01, 2)
    text = json.loads(json.dumps(found.to_dict(), allow_nan=False))
    assert text["T"] == found.T > 10**3900
    assert float(mpmath.log10(mpmath.mpf(text["a_n"]))) == pytest.approx(found.log10_a_n)
    assert float(mpmath.log10(mpmath.mpf(text["B"]))) == pytest.approx(2000 / 1.02)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"s": 0.5, "p": 1}, r"d\(1/p − 1/2\)₊ < s.*= 0.5 and s = 0.5"),
        ({"s": 1, "m": 2}, r"s < min\(m, m − 1 \+ 1/p\).*at least 3"),
        ({"s": 2, "p": 0.5, "m": 2}, r"s < min\(m, m − 1 \+ 1/p\).*at least 3"),
        ({"s": 0}, "0 < s"),
        ({"s": math.nan}, "s must be a finite number"),
        ({"s": math.inf}, "s must be a finite number"),
        ({"s": "1/0"}, "s must be a finite number"),
        ({"s": "1e999999999"}, "exponent"),
        ({"s": 1e30}, "at most"),
        ({"p": -1}, "0 < p"),
        ({"p": "two"}, "positive number or inf"),
        ({"n": 1}, "n must be a whole number of at least 2"),
        ({"n": 10.5}, "n must be a whole number"),
        ({"d": 0}, "d must be a whole number"),
        ({"K": 4}, "K > 4"),
        ({"c": 0}, "c must be positive"),
    ],
)
def test_inadmissible_settings_name_the_broken_inequality(change, message):
    with pytest.raises(InputError, match=message):
        theory.design(**({"n": 100, "d": 1, "s": 0.6, "p": math.inf} | change))


def test_the_cantor_rate_falls_under_one_at_the_known_n():
    assert theory.design(2, 1, CANTOR).epsilon_n < 1  # before ε_n rises
    assert theory.n_for_epsilon(1, 1, CANTOR) == 1_637_444


@pytest.mark.parametrize("target", ["2.5", "0.1", "1e-40"])
def test_n_for_epsilon_is_the_exact_crossing(target):
    n = theory.n_for_epsilon(target, 2, 1)
    with mpmath.workdps(300):
        before, after = (mpmath.log(k) ** 1.5 / mpmath.root(k, 4) for k in (n - 1, n))
        assert after < mpmath.mpf(target) <= before


def test_n_for_epsilon_at_the_extremes():
    assert theory.n_for_epsilon(3, 1, CANTOR) == 2
    with pytest.raises(InputError, match=r"only from about n = 10\^"):
        theory.n_for_epsilon(1e-30, 100, 0.5)


def test_the_tail_exponent_passes_4E_near_the_known_n():
    before, after = (theory.design(n, 1, CANTOR) for n in (3e26, 4e26))
    assert before.arratia_gordon_exponent < 4 * before.n_eps2
    assert after.arratia_gordon_exponent > 4 * after.n_eps2


def test_design_is_light_and_leaves_the_precision_alone():
    code = (
        "import sys, mpmath; from besovnet import theory; theory.design(100, 1, 1);"
        "assert mpmath.mp.dps == 15 and not {'numba', 'scipy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
