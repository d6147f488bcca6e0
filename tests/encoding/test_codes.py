"""Codes for "missing" in a column of X are found, and real values of the same form are kept."""

import numpy as np
import pandas as pd
import pytest
from storage.round_trip import through_json

from besovnet.encoding.encoder import Encoder
from besovnet.outcomes.outliers import codes_in
from besovnet.posterior.unknown import UNKNOWN

pytestmark = pytest.mark.filterwarnings("error")
ROWS = 300
COLUMNS = {
    "rain": lambda rng: rng.gamma(0.5, 20, ROWS).round(1),
    "temperature": lambda rng: rng.normal(8, 7, ROWS).round(1),
    "age": lambda rng: rng.integers(18, 90, ROWS),
    "rating": lambda rng: rng.integers(1, 6, ROWS),
    "flag": lambda rng: rng.integers(0, 2, ROWS),
    "income": lambda rng: rng.lognormal(10, 1, ROWS).round(),
    "percentage": lambda rng: rng.integers(0, 100, ROWS),
    "altitude": lambda rng: rng.uniform(-5, 990, ROWS).round(),
    "balance": lambda rng: rng.normal(500, 700, ROWS).round(),
    "price": lambda rng: rng.choice([9, 19, 25, 49, 79, 99, 149], ROWS),
    "cents": lambda rng: rng.choice([0.99, 1.99, 2.49, 4.99, 5, 9.99], ROWS),
    "plan": lambda rng: rng.choice([0, 20, 50], ROWS),
    "dilution": lambda rng: 10.0 ** rng.integers(10, 20, ROWS),
}


def column(name, values=(), seed=0):
    x = 1.0 * COLUMNS[name](np.random.default_rng(seed))
    x[: len(values)] = values
    return x


def encoder_of(x, y=None):
    y = np.random.default_rng(1).normal(size=len(x)) if y is None else y
    return Encoder.fit_typed(pd.DataFrame({"x": x}), y=y)[0]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("rain", [-9900] * 60),
        ("rain", [-999] * 240),
        ("rain", [-9999]),
        ("rain", [-1e30, 9.969209968386869e36]),
        ("temperature", [np.float32(-99.99)] * 9),
        ("temperature", [999.9] * 5 + [-999] * 2),
        ("temperature", [-999] * 5 + [np.nan] * 5),
        ("age", [777] * 2 + [999] * 4),
        ("rating", [98] * 5 + [99] * 9),
        ("rating", [98] + [99] * 9),
        ("flag", [-9] * 20),
        ("income", [-9] * 20),
        ("percentage", [999] * 20),
    ],
)
def test_codes_are_found(name, values):
    for seed in range(10):
        assert set(codes_in(column(name, values, seed))) == {x for x in values if not np.isnan(x)}


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("altitude", [999] * 5),
        ("balance", [-999] * 5 + [-2500]),
        ("balance", [9999, 8200]),
        ("price", [999] * 20 + [9999] * 5),
        ("cents", [99.99] * 9),
        ("plan", [999] * 30),
        ("age", [99] * 4),
        ("rating", [97]),
        ("temperature", [-9] * 5),
        ("income", [-99]),
        ("rain", [41_250, 9900]),
        ("dilution", [1e20] * 30),
    ],
)
def test_real_values_are_kept(name, values):
    for seed in range(10):
        assert codes_in(column(name, values, seed)) == []


@pytest.mark.parametrize("curve", [lambda x: 2 * x, lambda x: -40 * np.log(x)])
def test_y_tells_a_real_999_from_a_code(curve):
    rng, true = np.random.default_rng(0), column("age")
    x = np.where(np.arange(ROWS) < 6, 999, true)
    assert encoder_of(x, rng.normal(curve(x), 20)).parts[0].codes == ()
    assert encoder_of(x, rng.normal(curve(true), 20)).parts[0].codes == (999,)
    both = np.where(x == 999, 9999, rng.normal(curve(true), 20))
    assert encoder_of(x, both).parts[0].codes == (999,)


def test_a_code_is_encoded_as_a_gap_is_and_is_noted():
    coded, blank = (column("rain", [each] * 60) for each in (-9900, np.nan))
    encoder, new = through_json(encoder_of(coded)), pd.DataFrame({"x": coded})
    np.testing.assert_array_equal(
        encoder.transform(new), encoder_of(blank).transform(blank[:, None])
    )
    np.testing.assert_array_equal(encoder.encode("x", coded), encoder.transform(new))
    assert "-9900 in 60 rows of 'x'" in encoder.notices[0]
    assert encoder.flags(new).sentences() == [
        "60 of 300 rows have a code for \"missing\", which is treated as a missing value, in 'x'."
    ]
    assert (new["x"] == -9900).sum() == 60


def test_a_code_that_training_lacked_is_missing_but_an_extrapolation_is_not():
    encoder = encoder_of(column("percentage"))
    new = pd.DataFrame({"x": [-999, 99_999, -9, 199, 1e9]})
    assert list(encoder.transform(new)[:, 0] == UNKNOWN) == [1, 1, 0, 0, 0]
    assert list(encoder.flags(new).of("coded")["x"]) == [1, 1, 0, 0, 0]
