import datetime
import json
from decimal import Decimal

import cattrs
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array, csr_matrix
from storage.round_trip import through_json

from besovnet.encoding.encoder import Encoder
from besovnet.errors import InputError
from besovnet.storage.records import converter
from besovnet.tables import limits

RNG = np.random.default_rng(0)
EVEN = {
    "uniform": RNG.uniform(size=500),
    "normal": RNG.normal(size=50_000),
    "years": np.arange(1871.0, 1971),
    "rare flag": (np.arange(500) == 7).astype(float),
}
UNEVEN = {
    "log-normal": RNG.lognormal(0, 1.5, 500),
    "very skewed": RNG.lognormal(0, 4, 500) - 1,
    "skewed to the left": -RNG.lognormal(0, 2, 500),
    "cauchy": RNG.standard_cauchy(500),
    "one wild value": np.append(RNG.uniform(size=499), 1e12),
}


def encoded(values):
    X = np.reshape(values, (-1, 1))
    return Encoder.fit(X).transform(X)[:, 0]


@pytest.fixture(scope="module")
def frame():
    return pd.DataFrame(
        {
            "size": [1.0, 2.0, np.nan, 5.0],
            "colour": ["red", "blue", None, "red"],
            "sold": [True, False, True, True],
            "day": pd.to_datetime(["2020-01-01", "2020-01-03", "2020-01-05", "2020-01-02"]),
        }
    )


@pytest.mark.parametrize("name", EVEN)
def test_even_columns_map_linearly(name):
    x = EVEN[name]
    np.testing.assert_allclose(encoded(x), 2 * (x - x.min()) / np.ptp(x) - 1, atol=1e-12)


@pytest.mark.parametrize("name", UNEVEN)
def test_uneven_columns_keep_their_order_and_their_bulk_gets_room(name):
    x = np.sort(UNEVEN[name])
    z = encoded(x)
    assert (z[0], z[-1]) == (-1, 1)
    assert (np.diff(z) > 0).all()
    assert np.subtract(*np.quantile(z, [0.75, 0.25])) > 0.35
    np.testing.assert_allclose(Encoder.fit(x[:, None]).parts[0].scale.inverse(z), x, 1e-9, 1e-12)


@pytest.mark.parametrize("unit", [1e-200, 1, 1e200])
@pytest.mark.parametrize("cluster", [0, 30])
def test_a_column_that_spans_powers_of_ten_is_read_on_the_log_scale(unit, cluster):
    logs = np.append(np.linspace(-6, -1, 11), np.linspace(-3.1, -2.9, cluster))
    X = unit * 10 ** logs[:, None]
    np.testing.assert_allclose(encoded(X), (logs + 3.5) / 2.5, atol=0.005)
    assert -1.5 < Encoder.fit(X).transform([[0.0]])[0, 0] < -1


@pytest.mark.parametrize("name", EVEN | UNEVEN)
@pytest.mark.parametrize(("a", "b"), [(1e-200, 0), (1e200, 0), (-3, 2), (1, 1e9)])
def test_a_change_of_units_changes_nothing(name, a, b):
    x = (EVEN | UNEVEN)[name]
    np.testing.assert_allclose(encoded(a * x + b), np.sign(a) * encoded(x), atol=1e-5)


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(st.lists(st.floats(allow_infinity=False), min_size=1, max_size=30))
def test_any_floats_land_in_the_box(values):
    X = np.reshape(values, (-1, 1))
    encoder = through_json(Encoder.fit(X))
    assert np.abs(encoder.transform(X)).max() <= 1
    assert np.isfinite(encoder.transform([[1e308], [-1e308], [np.nan]])).all()


def test_a_linear_map_extrapolates_linearly():
    np.testing.assert_allclose(Encoder.fit([[0], [10]]).transform([[15], [-10]]), [[2], [-3]])


def test_an_array_keeps_every_column():
    X = np.column_stack([np.arange(20), np.ones(20), np.full(20, np.nan)])
    encoder = Encoder.fit(X)
    assert (encoder.columns, encoder.notices) == (("x0", "x1", "x2"), ())
    assert not encoder.transform(X)[:, 1:].any()


def test_each_kind_of_column(frame):
    encoder = Encoder.fit(frame)
    assert encoder.groups == {"size": [0, 1], "colour": [2, 3, 4], "sold": [5], "day": [6]}
    expected = [
        [-1.0, -1, 1, -1, -1, -1, -1.0],
        [-0.5, -1, -1, 1, -1, 1, 0.0],
        [-0.5, 1, -1, -1, 1, -1, 1.0],
        [1.0, -1, 1, -1, -1, -1, -0.5],
    ]
    np.testing.assert_array_equal(encoder.transform(frame), expected)
    np.testing.assert_array_equal(encoder.transform(encoder.table(frame)), expected)
    for name in ("colour", "sold"):
        group = encoder.groups[name]
        decoded = encoder.decode(np.array(expected), name)
        np.testing.assert_array_equal(encoder.encode(name, decoded), np.array(expected)[:, group])
    assert list(encoder.grid("colour")) == ["blue", "red", "(missing)"]


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        lambda X: X.astype(object),
        lambda X: X.convert_dtypes(),
        lambda X: X.convert_dtypes(dtype_backend="pyarrow"),
        lambda X: X.astype({"colour": "category"}),
        lambda X: pl.from_pandas(X).cast({"colour": pl.Categorical, "day": pl.Date}),
        lambda X: X.astype("string"),
        lambda X: X.assign(size=[Decimal(1), Decimal(2), None, Decimal(5)]),
        lambda X: X.assign(sold=["yes", "NO", "Y", "TRUE"]),
        lambda X: X.assign(day=X["day"].dt.tz_localize("UTC")),
        lambda X: X.assign(day=X["day"].dt.to_period("D")),
        lambda X: X.set_axis([7, 7, 3, 1]),
    ],
)
def test_the_dtype_does_not_matter(frame, convert):
    expected, other = Encoder.fit(frame).transform(frame), convert(frame)
    np.testing.assert_array_equal(Encoder.fit(other).transform(other), expected)
    np.testing.assert_array_equal(Encoder.fit(frame).transform(other), expected)


def test_columns_match_by_name(frame):
    encoder = Encoder.fit(frame)
    shuffled = frame.iloc[:, ::-1].rename(columns={"size": "Size "}).assign(extra=1)
    np.testing.assert_array_equal(encoder.transform(shuffled), encoder.transform(frame))
    with pytest.raises(InputError, match=r"needs the column 'colour'.*Did you mean 'color'"):
        encoder.transform(frame.rename(columns={"colour": "color"}))


def test_a_column_never_stands_in_for_its_namesake():
    encoder = Encoder.fit(pd.DataFrame({"t": [1.0, 2], "T": [3.0, 4]}))
    with pytest.raises(InputError, match="needs the column 'T'"):
        encoder.transform(pd.DataFrame({"t": [1.0]}))


def test_flags(frame):
    new = frame.assign(
        size=[1, 5.1, np.nan, 50], colour=["RED", "green", None, "red"], sold=[1, 0, None, 1]
    )
    flags = Encoder.fit(frame).flags(new)
    assert list(flags.by_row()) == [
        "",
        "unseen category: colour | outside training range: size",
        "missing: sold",
        "outside training range: size",
    ]
    assert "2 of 4 rows have a value outside the training range, in 'size'." in flags.sentences()
    assert list(Encoder.fit(frame).flags(new, margin=0.1).of("outside")["size"]) == [0, 0, 0, 1]


def test_identifiers_are_left_out_but_an_evenly_spaced_input_is_not():
    count = np.arange(30)
    X = pd.DataFrame(
        {
            "year": 1871 + count,
            "t": count,
            "valid": count,
            "customerId": count * 7,
            "Unnamed: 0": count,
            "name": [f"person {j}" for j in count],
            "site_id": count % 3,
            "same": 4,
        }
    )
    encoder = Encoder.fit(X)
    assert encoder.columns == ("year", "t", "valid", "site_id")
    assert "'customerId', 'Unnamed: 0', 'name'" in encoder.notices[0]
    assert "'same'" in encoder.notices[1]
    assert "customerId" in Encoder.fit(X.astype({"customerId": float})).columns
    assert Encoder.fit(X[["Unnamed: 0", "name"]]).columns == ("Unnamed: 0",)
    assert Encoder.fit(X[["Unnamed: 0", "same"]]).columns == ("Unnamed: 0",)
    with pytest.raises(InputError, match="No input is left"):
        Encoder.fit(X[["name"]])


def test_spellings_merge_but_short_codes_do_not():
    encoder = Encoder.fit(pd.DataFrame({"sex": ["male", "Male", "f"], "gene": ["AA", "Aa", "aa"]}))
    assert list(encoder.grid("sex")) == ["f", "male"]
    assert len(encoder.grid("gene")) == 3
    assert encoder.notices == ("In column 'sex', 'Male' is read as 'male'.",)


def test_a_code_survives_a_reader_that_dropped_its_zero():
    encoder = Encoder.fit(pd.DataFrame({"zone": ["01", "02", "10"]}))
    np.testing.assert_array_equal(encoder.encode("zone", [2.0]), [[-1, 1, -1]])


def test_only_a_yes_or_no_column_answers_to_other_spellings_of_yes_and_no():
    X = pd.DataFrame({"sex": ["M", "F"], "smokes": ["T", "F"]})
    assert list(Encoder.fit(X).flags(pd.DataFrame({"sex": [0], "smokes": [0]})).of("unseen")) == [
        "sex"
    ]


def test_ordered_categories_lie_in_their_order():
    X = pd.DataFrame({"q": pd.Categorical(["mid", "top", "low"], ["low", "mid", "top"], True)})
    np.testing.assert_array_equal(Encoder.fit(X).transform(X), [[0], [1], [-1]])


def test_rare_categories_share_an_input_and_too_many_are_refused(monkeypatch):
    X = pd.DataFrame({"town": [f"t{j}" for j in [*range(550), *range(499), *range(499)]]})
    encoder = Encoder.fit(X)
    assert encoder.inputs == 500
    assert (encoder.transform(X)[:, -1] == 1).sum() == 51
    assert not encoder.flags(X).masks
    new, other = encoder.encode("town", ["new", "other"])
    np.testing.assert_allclose(new, -1, atol=0.004)
    assert np.flatnonzero(new != other).tolist() == [0]  # a trace stands for the name
    saved = converter.unstructure(encoder)
    del saved["columns"][0]["pools_unseen"]  # as in format 1
    assert converter.structure(saved, Encoder).encode("town", ["new"])[0, -1] == 1
    monkeypatch.setattr(limits, "CATEGORIES", 549)
    with pytest.raises(InputError, match="'town' has 550 categories"):
        Encoder.fit(X)


@pytest.mark.parametrize(
    ("step", "periods", "cycles"),
    [
        ("YS", 50, ()),
        ("MS", 48, ("year",)),
        ("D", 60, ("week",)),
        ("D", 800, ("year", "week")),
        ("h", 100, ("day",)),
    ],
)
def test_dates_get_the_cycles_that_they_go_through(step, periods, cycles):
    X = pd.DataFrame({"when": pd.date_range("1960-01-01", periods=periods, freq=step)})
    assert Encoder.fit(X).parts[0].cycles == cycles


def test_the_week_runs_from_monday_to_sunday():
    encoder = Encoder.fit(pd.DataFrame({"day": pd.date_range("2024-01-01", periods=60)}))
    days = [datetime.date(2024, 1, 8), datetime.date(2024, 1, 14)]
    assert list(encoder.encode("day", days)[:, 1]) == [-1, 1]


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([[1.0], [np.inf]], "'x0' has 'inf' in row 1"),
        (pd.DataFrame({"a": [1, 2, "oops", 4]}), "'a' has 'oops' in row 2.*dtype 'category'"),
        (pd.DataFrame({"a": ["1,234", "2,345"]}), "decimal"),
        (pd.DataFrame({"a": [[1], [2]]}), "not a single value"),
        (pd.DataFrame({"a": [10**400, 1]}, dtype=object), "not finite"),
        (pd.DataFrame({"a": [1j, 2]}), "complex"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "several columns named 'a'"),
        ([1.0, 2.0], "Reshape"),
        ([[1.0], [2.0, 3.0]], "differ in length"),
    ],
)
def test_refusals(X, message):
    with pytest.raises(InputError, match=message):
        Encoder.fit(X)


def test_an_error_in_a_slice_names_the_row_of_the_whole(monkeypatch):
    X = np.zeros((2000, 1))
    X[1500] = np.inf
    monkeypatch.setattr("besovnet.encoding.encoder._BLOCK_CELLS", 1024)
    with pytest.raises(InputError, match="row 1500 "):
        list(Encoder.fit([[0], [1]]).blocks(X))


def test_json_round_trip_and_damage(frame):
    encoder = Encoder.fit(frame)
    saved = json.loads(json.dumps(converter.unstructure(encoder), allow_nan=False))
    assert converter.structure(saved, Encoder) == encoder
    saved["columns"][0]["scale"]["folds"] = 10**9
    for damaged in (saved, {}, {**saved, "columns": []}):
        with pytest.raises(cattrs.BaseValidationError):
            converter.structure(damaged, Encoder)


def test_levels_are_the_inputs_of_unordered_categories(frame):
    assert Encoder.fit(frame).levels == [[2, 3, 4]]
    pairs = pd.DataFrame({"subject_id": [f"s{j // 2}" for j in range(60)]})
    assert Encoder.fit(pairs).levels == [list(range(30))]
    codes = pd.DataFrame({"subject_id": pd.Categorical(np.arange(60) // 2)})
    assert Encoder.fit(codes).levels == [list(range(30))]


def test_only_uneven_numbers_get_a_ranked_input():
    rng = np.random.default_rng(1)
    skewed = rng.exponential(size=400)
    X = pd.DataFrame(
        {
            "even": rng.uniform(size=400),
            "skewed": np.where(np.arange(400) == 3, np.nan, skewed),
            "few": rng.poisson(0.3, 400),
            "zeros": skewed * (rng.uniform(size=400) < 0.08),
        }
    )
    assert Encoder.fit(X).ranked == {}
    encoder = Encoder.fit(X, ranks=True)
    assert encoder.groups == {"even": [0], "skewed": [1, 2, 3], "few": [4], "zeros": [5, 6]}
    assert encoder.ranked == {1: 3, 5: 6}
    assert through_json(encoder) == encoder

    scaled, _, ranked = encoder.encode("skewed", np.sort(skewed)).T
    np.testing.assert_allclose(ranked, 0.3 * scaled + 0.7 * np.linspace(-1, 1, 400), atol=0.1)
    scaled, _, ranked = encoder.encode("skewed", np.linspace(-2, 20, 2000)).T
    assert (np.diff(ranked) > 0).all()
    np.testing.assert_array_equal(ranked[abs(scaled) > 1], scaled[abs(scaled) > 1])


def berlin(*times):
    return pd.DataFrame({"t": pd.to_datetime(list(times)).tz_localize("Europe/Berlin")})


def test_zoned_times_follow_their_local_clock():
    hours = pd.date_range("2024-03-25", "2024-04-05", freq="h", tz="Europe/Berlin")
    encoder = through_json(Encoder.fit(pd.DataFrame({"t": hours})))
    noons = berlin("2024-03-28 12:00", "2024-04-02 12:00")  # either side of the change
    expected = encoder.transform(noons)
    np.testing.assert_allclose(expected[:, -2:], [[0, -1], [0, -1]], atol=1e-9)
    for same in (
        noons["t"].dt.tz_localize(None),
        noons["t"].dt.tz_convert("Asia/Tokyo"),
        noons["t"].dt.tz_convert("UTC").astype(str),
    ):
        np.testing.assert_array_equal(encoder.transform(same.to_frame()), expected)


def test_a_zone_is_refused_if_training_had_none_but_format_1_converts_to_utc():
    encoder = Encoder.fit(pd.DataFrame({"t": pd.date_range("2024-01-01", periods=99, freq="h")}))
    with pytest.raises(InputError, match="time zone that the training times did not have"):
        encoder.transform(berlin("2024-01-02 12:00"))
    saved = converter.unstructure(encoder)
    del saved["style"]["zones"]
    assert converter.structure(saved, Encoder).table(berlin("2024-01-02 12:00"))["t"][0].hour == 11


@pytest.mark.parametrize("dtype", ["category", object, "string"])
@pytest.mark.parametrize("times", [1, 50])
def test_a_frames_labels_are_taken_as_they_are(dtype, times):
    X = pd.DataFrame({"country": pd.Series(["NA", "DE", None] * times, dtype=dtype)})
    encoder = Encoder.fit(X)
    assert list(encoder.grid("country")) == ["DE", "NA", "(missing)"]
    np.testing.assert_array_equal(encoder.transform(X)[:3], 2 * np.eye(3) - 1)


def test_an_order_survives_absent_levels_and_gaps():
    grades = pd.CategoricalDtype(list("abcde"), ordered=True)
    encoder = Encoder.fit(pd.DataFrame({"q": pd.Series(["e", None, "a", "c", "b"], dtype=grades)}))
    new = pd.DataFrame({"q": [*"abcde", None]})
    expected = [[-1, -1], [-0.5, -1], [0, -1], [0.5, -1], [1, -1], [0, 1]]
    np.testing.assert_array_equal(encoder.transform(new), expected)
    assert list(encoder.decode(np.array(expected), "q")) == [*"abcde", "(missing)"]
    assert list(encoder.flags(new).of("unseen")["q"]) == [0, 0, 0, 1, 0, 0]
    assert encoder.levels == []


def test_a_sparse_matrix_is_an_array_within_the_limits():
    X = np.eye(4)
    np.testing.assert_array_equal(Encoder.fit(csr_matrix(X)).transform(csr_array(X)), 2 * X - 1)
    with pytest.raises(InputError, match="past the limit"):
        Encoder.fit(csr_array((10**6, 10**4)))


def test_one_row_is_encoded_as_it_is_among_many(frame):
    X = frame.sample(200, replace=True, random_state=0).assign(wide=UNEVEN["log-normal"][:200])
    encoder = Encoder.fit(X, ranks=True)
    rows = [encoder.transform(X.iloc[[j]]) for j in range(8)]
    np.testing.assert_array_equal(np.vstack(rows), encoder.transform(X)[:8])
