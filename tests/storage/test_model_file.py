"""Saving and loading: everything comes back, and a bad file gets a clear error."""

import io
import json
import math
import pickle
import zipfile
from dataclasses import replace
from functools import reduce
from operator import getitem

import mpmath
import numpy as np
import pandas as pd
import pytest
from estimator import toy_engine
from hypothesis import given, settings
from hypothesis import strategies as st
from storage.make_fixtures import FIXTURES
from storage.round_trip import through_json

import besovnet
from besovnet import Architecture, BesovRegressor, InputError
from besovnet.likelihoods.gaussian import GaussianSettings
from besovnet.model.priors import CustomPrior, Gaussian, Horseshoe, SpikeAndSlab, Student
from besovnet.model.specification import Hyperprior, LayerPrior, Specification
from besovnet.storage import archive, records

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "dose, µg": np.where(np.arange(40) == 3, np.nan, RNG.random(40)),
        "site": RNG.choice(np.array(["north", "süd", "=1+1", None]), 40),
        "smoker": RNG.random(40) < 0.5,
        "day": pd.date_range("2021-03-01", periods=40, freq="17D").where(np.arange(40) != 5),
    }
)
TARGET = pd.Series(1e9 + RNG.normal(size=40), name="cost")
NARROW = SpikeAndSlab(1e-3, Student(3, 0.5, 200), spike_sd=mpmath.mpf("1.5e-480"))
LAYERS = (
    LayerPrior(NARROW, Gaussian(1), Hyperprior((0.1, 0.2), (0.5, 0.5), (NARROW.slab,), (1.0,))),
    LayerPrior(Horseshoe(0.1), Gaussian(1)),
)


def fit(**settings):
    with pytest.MonkeyPatch.context() as patch:
        toy_engine.install(patch)
        return BesovRegressor(draws=3, verbose=False, **settings).fit(TABLE, TARGET)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "model.bn"
    fit(noise="student", random_state=0).save(path)
    return path


def rewritten(source, target, members=None, **changes):
    """A copy with other members, or other entries in its document. Its checksums are right."""
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as new:
        contents = {name: old.read(name) for name in reversed(old.namelist())}
        contents["besovnet.json"] = json.dumps(json.loads(contents["besovnet.json"]) | changes)
        for name, content in (contents | (members or {})).items():
            if content is not None:
                new.writestr(name, content)
    return target


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"noise": "varying", "prior": "horseshoe", "architecture": Architecture(2, 7), "chains": 3},
        {"noise": "student", "prior": LAYERS, "s": 0.63, "p": 1, "bound_constant": 2, "n_jobs": 1},
        {"noise": 0.5, "prior": NARROW, "engine": "dense", "sampler": "nuts", "random_state": 7},
    ],
)
def test_everything_comes_back(tmp_path, monkeypatch, settings):
    model = fit(**settings)
    model.save(tmp_path / "model")
    loaded = besovnet.load(str(tmp_path / "model"))
    assert loaded.get_params() == model.get_params()
    for name in ("specification_", "encoder_", "seed_", "clip_", "target_name_", "interrupted_"):
        assert getattr(loaded, name) == getattr(model, name)
    for name in ("inputs_", "y_train_", "feature_names_in_"):
        np.testing.assert_array_equal(getattr(loaded, name), getattr(model, name))
    pd.testing.assert_frame_equal(loaded.X_train_, model.X_train_)
    for method in ("sample_function", "sample_noise_sd", "predict_interval"):
        np.testing.assert_array_equal(getattr(loaded, method)(TABLE), getattr(model, method)(TABLE))

    loaded.save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == (tmp_path / "model").read_bytes()
    toy_engine.install(monkeypatch)
    np.testing.assert_array_equal(loaded.extend(2).predict(TABLE), model.extend(2).predict(TABLE))


def test_a_generator_is_saved_as_the_seed_it_gave(tmp_path):
    model = fit(random_state=np.random.default_rng(0))
    model.save(tmp_path / "model")
    assert besovnet.load(tmp_path / "model").random_state == model.seed_


def test_specifications_come_back_and_a_users_density_is_written_once():
    specification = Specification(Architecture(np.int64(1), 9), LAYERS, GaussianSettings(sd=0.25))
    assert through_json(specification) == specification
    own = CustomPrior(lambda t: -(abs(t) ** 1.5))
    specification = replace(specification, layers=(LayerPrior(own, own),) * 2)
    loaded = through_json(specification)
    assert json.dumps(records.converter.unstructure(specification)).count("heights") == 1
    tails = np.log([0.5, 1e-3])
    np.testing.assert_array_equal(
        loaded.layers[1].biases.log_size_at(tails), own.log_size_at(tails)
    )


def test_a_file_cut_anywhere_is_called_truncated(saved, tmp_path):
    whole = saved.read_bytes()
    for length in [1, 4, 35, 43, *range(100, len(whole), 997), len(whole) - 1]:
        (tmp_path / "cut").write_bytes(whole[:length])
        with pytest.raises(InputError, match="truncated"):
            besovnet.load(tmp_path / "cut")


@settings(derandomize=True, deadline=None, max_examples=120, database=None)
@given(place=st.floats(0, 1, exclude_max=True) | st.floats(0.93, 0.9999), bits=st.integers(1, 255))
def test_a_changed_byte_is_refused_or_harmless(saved, place, bits):
    changed, path = bytearray(whole := saved.read_bytes()), saved.with_name("changed")
    changed[int(place * len(whole))] ^= bits
    path.write_bytes(changed)
    try:
        loaded = besovnet.load(path)
    except InputError:
        return
    loaded.save(path)
    assert path.read_bytes() == whole


def test_foreign_and_absent_files_are_named_as_such(tmp_path):
    np.savez(tmp_path / "arrays.npz", x=np.ones(3))
    (tmp_path / "table.csv").write_text("x,y\n1,2\n")
    (tmp_path / "model.pkl").write_bytes(pickle.dumps(BesovRegressor()))
    (tmp_path / "empty").touch()
    for name in ("arrays.npz", "table.csv", "model.pkl", "empty"):
        with pytest.raises(InputError, match=f"{name}.* not a besovnet model"):
            besovnet.load(tmp_path / name)
    with pytest.raises(InputError, match="does not exist"):
        besovnet.load(tmp_path / "absent")
    with pytest.raises(InputError, match="is not a file"):
        besovnet.load(tmp_path)


def test_a_newer_format_asks_for_an_upgrade(saved, tmp_path):
    newer = rewritten(saved, tmp_path / "newer", format=archive.FORMAT + 1, arrays=None, kind=None)
    with pytest.raises(InputError, match=r"newer besovnet.*Upgrade"):
        besovnet.load(newer)


@pytest.mark.parametrize(
    ("members", "changes"),
    [
        ({"target.npy": npy(np.array([print] * 40, dtype=object))}, {}),
        (
            {"target.npy": npy(np.zeros(40)).replace(b"(40,), }" + b" " * 9, b"(40000000000,), }")},
            {},
        ),
        ({"target.npy": npy(np.zeros(40)).replace(b"(40,), }", b"(40,), (")}, {}),
        ({"target.npy": npy(np.zeros(39))}, {}),
        ({"target.npy": npy(np.full(40, "a"))}, {}),
        ({"inputs.npy": npy(np.zeros((40, 1)))}, {}),
        ({"draws/noise_df.npy": None}, {}),
        ({"draws/noise_df.npy": npy(np.full(6, 2.0))}, {}),
        ({"draws/noise_scale.npy": npy(np.full(6, np.nan))}, {}),
        ({"draws/networks/fan_ins.npy": npy(np.full(126, 10**6, np.int32))}, {}),
        ({"besovnet.json": "[" * 100_000}, {}),
        ({}, {"scale": -1}),
        ({}, {"center": math.nan}),
        ({}, {"format": "1"}),
        ({}, {"encoder": {}}),
        ({}, {"specification": None}),
    ],
)
def test_parts_that_do_not_fit_together_are_called_damage(saved, tmp_path, members, changes):
    with pytest.raises(InputError, match="damaged"):
        besovnet.load(rewritten(saved, tmp_path / "bad", members, **changes))


def without_last(array):
    return array[..., :-1]


@pytest.mark.parametrize(
    ("name", "member", "change"),
    [
        ("auto", "held_out", without_last),
        ("auto", "draws/shares", without_last),
        ("auto", "pilots/centres", without_last),
        ("auto", "pilots/noise_scale", np.negative),
        ("auto", "pilots/networks/sizes", lambda sizes: sizes + 5 * (np.arange(4) == 0)),
        ("negbin", "weight", np.negative),
        ("negbin", "exposure", np.zeros_like),
        ("negbin", "exposure", without_last),
        ("negbin", "target", lambda y: y + 0.5),
        ("negbin", "draws/size", np.negative),
        ("lognormal", "target", np.negative),
        ("classes", "target", lambda y: np.append(y[:-1], 3)),
        ("classes", "target", lambda y: np.append(y[:-1], -1)),
        ("classes", "draws/class_networks1/biases", lambda biases: biases * np.nan),
        ("ordinal", "draws/cuts", np.fliplr),
        ("ordinal", "draws/cuts", without_last),
    ],
)
def test_arrays_of_format_2_that_do_not_fit_are_called_damage(tmp_path, name, member, change):
    whole = FIXTURES / "format-2" / f"{name}.bn"
    with np.load(whole) as arrays:
        members = {f"{member}.npy": npy(change(arrays[member]))}
    with pytest.raises(InputError, match="damaged"):
        besovnet.load(rewritten(whole, tmp_path / "bad", members))


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("auto", {"set_aside": []}),
        ("auto", {"set_aside": [60]}),
        ("auto", {"usual": [1.0, -1.0, [0.0]]}),
        ("auto", {"classes": {"dtype": "<U1", "labels": ["a", "b"]}}),
        ("classes", {"classes": None}),
        ("classes", {"classes": {"dtype": "<U1", "labels": ["a", "b"]}}),
        ("classes", {"classes": {"dtype": "<U1", "labels": ["a", "b", "b"]}}),
    ],
)
def test_entries_of_format_2_that_do_not_fit_are_called_damage(tmp_path, name, changes):
    with pytest.raises(InputError, match="damaged"):
        besovnet.load(rewritten(FIXTURES / "format-2" / f"{name}.bn", tmp_path / "bad", **changes))


def test_too_few_baseline_hazards_for_the_periods_are_called_damage(tmp_path):
    """NumPy would broadcast a single one, and compiled code would read past it."""
    whole = FIXTURES / "format-3" / "survival.bn"
    with np.load(whole) as arrays:
        members = {"draws/baseline.npy": npy(arrays["draws/baseline"][:, :1])}
    with pytest.raises(InputError, match="damaged"):
        besovnet.load(rewritten(whole, tmp_path / "bad", members))


@pytest.mark.parametrize(
    ("name", "keys", "value"),
    [
        ("auto", ("specification", "noise", "kind"), "cauchy"),
        ("auto", ("specification", "noise", "floor"), "low"),
        ("auto", ("specification", "architecture", "width"), 0),
        ("auto", ("specification", "layers", "maps", 0, "weights"), 10**6),
        ("auto", ("specification", "layers", "priors", 0), {"kind": "os.system"}),
        ("auto", ("specification", "members", 0, "colour"), "red"),
        ("auto", ("encoder", "columns", 0, "kind"), "picture"),
        ("auto", ("encoder", "names"), ["another"]),
        ("auto", ("encoder", "style", "zones"), {"day": {"name": "Europe/Nowhere", "offsets": []}}),
        ("auto", ("draws", "chains"), 0),
        ("auto", ("limits",), [0.0, 1.0]),
        ("auto", ("limits", 0), 1e9),
        ("auto", ("noise_range",), [2.0, 1.0]),
        ("auto", ("noise_range",), [1.0, 2.0, 3.0]),
        ("classes", ("specification", "noise", "classes"), 4),
        ("survival", ("specification", "noise", "timeline"), None),
        ("survival", ("specification", "noise", "timeline", "ends"), [2.0, 1.0]),
    ],
    ids=str,
)
def test_a_wrong_entry_in_a_record_is_called_damage(tmp_path, name, keys, value):
    whole = FIXTURES / "format-3" / f"{name}.bn"
    with zipfile.ZipFile(whole) as file:
        document = json.loads(file.read("besovnet.json"))
    reduce(getitem, keys[:-1], document)[keys[-1]] = value
    with pytest.raises(InputError, match="damaged"):
        besovnet.load(rewritten(whole, tmp_path / "bad", **document))


def test_the_unpacked_size_is_limited_on_reading_and_on_writing(saved, tmp_path, monkeypatch):
    model = besovnet.load(saved)
    padded = rewritten(saved, tmp_path / "padded", {"padding": bytes(3 * 2**20)})
    monkeypatch.setattr(archive, "MOST_BYTES", 2**20)
    assert padded.stat().st_size < archive.MOST_BYTES
    with pytest.raises(InputError, match=r"takes 3 MiB\. The limit is 1 MiB"):
        besovnet.load(padded)
    monkeypatch.setattr(archive, "MOST_BYTES", 1000)
    with pytest.raises(InputError, match=r"Cannot write .* The limit"):
        model.save(tmp_path / "large")
    assert not (tmp_path / "large").exists()


def test_a_save_that_fails_midway_leaves_the_old_file(saved, tmp_path, monkeypatch):
    def disk_full(*args, **options):
        raise OSError(28, "No space left on device")

    model, path = besovnet.load(saved), tmp_path / "model"
    path.write_text("the earlier model")
    monkeypatch.setattr(archive.npy, "write_array", disk_full)
    with pytest.raises(InputError, match="No space left"):
        model.save(path)
    assert path.read_text() == "the earlier model"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("members", "changes", "message"),
    [
        ({"state/steps.npy": npy(np.zeros(9))}, {}, "saved state does not fit"),
        ({}, {"state_release": "0.0.1"}, "fitted by besovnet 0.0.1"),
    ],
)
def test_a_model_whose_chains_cannot_go_on_still_predicts(
    saved, tmp_path, monkeypatch, members, changes, message
):
    toy_engine.install(monkeypatch)
    model = besovnet.load(rewritten(saved, tmp_path / "old", members, **changes))
    with pytest.raises(InputError, match=message):
        model.extend(1)
    np.testing.assert_array_equal(model.predict(TABLE), besovnet.load(saved).predict(TABLE))
