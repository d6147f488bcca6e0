"""Files of every format open, and predict what they did on the day that they were written."""

import json
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from storage.make_fixtures import (
    FIXTURES,
    MODELS,
    NEW,
    OF_FORMAT_1,
    OF_FORMAT_2,
    OF_FORMAT_3,
    predictions,
)

import besovnet
from besovnet.likelihoods.base import Likelihood
from besovnet.likelihoods.classes import Softmax
from besovnet.posterior import predictive
from besovnet.storage.archive import FORMAT

pytestmark = pytest.mark.filterwarnings("ignore::besovnet.BesovWarning")
FILES = [f"format-1/{name}.bn" for name in OF_FORMAT_1]
FILES += [f"format-2/{name}.bn" for name in OF_FORMAT_2]
FILES += [f"format-3/{name}.bn" for name in OF_FORMAT_3]
FILES += [f"format-{number}/{name}.bn" for number in range(4, FORMAT + 1) for name in MODELS]


# The clip of format 2 cut into the bulk of these files' draws, or met logits that were not centred.
RECLIPPED = ["format-2/lognormal.bn", "format-2/classes.bn"]


@pytest.mark.parametrize("name", FILES)
def test_an_old_file_predicts_as_it_did(name, tmp_path, monkeypatch):
    if name in RECLIPPED:
        monkeypatch.setattr(predictive, "widened", lambda values, limits, *_: limits)
        monkeypatch.setattr(Softmax, "centred", Likelihood.centred)
    expected = json.loads((FIXTURES / name).with_suffix(".json").read_text())
    model = besovnet.load(FIXTURES / name)
    model.save(tmp_path / "again")
    for found in (predictions(model), predictions(besovnet.load(tmp_path / "again"))):
        assert found.get("classes") == expected.get("classes")
        for key in expected.keys() - {"classes"}:
            np.testing.assert_allclose(found[key], expected[key], rtol=1e-8, err_msg=key)


@pytest.mark.parametrize("name", RECLIPPED)
def test_an_old_file_predicts_otherwise_only_where_its_clip_bound(name, monkeypatch):
    expected = json.loads((FIXTURES / name).with_suffix(".json").read_text())
    model = besovnet.load(FIXTURES / name)
    key, posterior = "proba" if "proba" in expected else "function", model.posterior_
    moved = ~np.isclose(predictions(model)[key], expected[key], rtol=1e-8, atol=0)
    monkeypatch.setattr(predictive, "widened", lambda values, limits, *_: limits)
    monkeypatch.setattr(Softmax, "centred", Likelihood.centred)
    values, limits = posterior.outputs(posterior.clipped_inputs(model.encoder_.transform(NEW)))
    bound = (values == limits[:, None]).any(axis=(0, 2))
    assert moved.any()
    assert not moved[~bound].any()


def test_the_fixtures_hold_what_format_2_added():
    auto, negbin = (besovnet.load(FIXTURES / f"format-2/{n}.bn")._fit for n in ("auto", "negbin"))
    assert np.flatnonzero(auto.set_aside).tolist() == [7]
    assert "-999" in auto.notices[0]
    assert len(set(auto.draws.held_out.draws.members)) == len(auto.specification.members) > 1
    assert auto.draws.held_out.rows.shape[1] == 59
    assert negbin.observations.arrays().keys() >= {"inputs", "y", "weight", "exposure"}


def test_the_fixtures_hold_what_format_3_added():
    groups, copies, table = (
        besovnet.load(FIXTURES / f"format-3/{name}.bn")
        for name in ("groups", "copies", "frequencies")
    )
    assert groups.keep_outliers
    assert groups.posterior_.extrapolates
    assert groups.draws_.level_effects is not None
    assert "The 15 groups were held out whole" in groups.summary()
    assert copies._fit.data.cluster_ids.max() + 1 == 40
    assert table.classes_.astype("M8[Y]").astype(str).tolist() == ["2020", "2021", "2022"]
    assert list(table.class_weight.values()) == [1, 3, 1]
    assert not table.predict_proba(table.X_train_)[:, 2].any()
    assert np.any(table.draws_.held_out.rows % 1)
    wide = besovnet.load(FIXTURES / "format-3/wide.bn")
    assert wide.draws_.networks.process_groups
    assert wide.posterior_.limits.are_firm


def test_the_fixtures_hold_what_format_4_added():
    far, arms, amounts = (
        besovnet.load(FIXTURES / f"format-4/{name}.bn") for name in ("far", "arms", "hurdle")
    )
    assert np.flatnonzero(far._fit.far).tolist() == [5, 11]
    assert far.predict(far.X_train_).sum() == pytest.approx(far.y_train_.sum(), rel=0.05)
    coded, missing = (far.predict(NEW.assign(dose=each)) for each in (-999, np.nan))
    np.testing.assert_array_equal(coded, missing)
    assert arms.draws_.parameters["departures"].any()
    np.testing.assert_array_equal(*arms.predict_survival(NEW, [1, 1.9]).T)
    assert "smearing" in amounts.draws_.parameters
    wide, logs, exact = (
        besovnet.load(FIXTURES / f"format-4/{name}.bn") for name in ("wide", "logs", "exact")
    )
    assert wide.draws_.networks.process_groups[0].kernel.widths.max() == 3
    assert "on the log scale" in logs.summary()
    assert logs.specification_.likelihood.bend > 0
    assert "constant" in exact.draws_.members
    np.testing.assert_allclose(exact.predict(exact.X_train_), exact.y_train_, atol=1e-4)


@pytest.mark.parametrize("name", MODELS)
def test_what_is_written_has_not_outgrown_its_format(name, tmp_path):
    def layout(path):
        def keys(value, prefix=""):
            items = enumerate(value) if isinstance(value, list) else ()
            items = value.items() if isinstance(value, dict) else items
            return {prefix}.union(*(keys(item, f"{prefix}/{key}") for key, item in items))

        with zipfile.ZipFile(path) as archive:
            return keys(json.loads(archive.read("besovnet.json"))), set(archive.namelist())

    fixture = FIXTURES / f"format-{FORMAT}" / f"{name}.bn"
    besovnet.load(fixture).save(tmp_path / "again")
    assert layout(tmp_path / "again") == layout(fixture)


@pytest.mark.slow
def test_a_dense_model_loads_and_predicts_without_jax():
    code = f"""
import sys
class WithoutJax:
    def find_spec(name, *rest):
        if name in ("jax", "jaxlib", "blackjax", "optax"):
            raise ModuleNotFoundError(name, name=name)
sys.meta_path.insert(0, WithoutJax)
import besovnet
model = besovnet.load({str(FIXTURES / "format-1" / "dense.bn")!r})
print(model.engine, model.predict_interval(model.X_train_).shape)
try:
    model.extend(1)
except besovnet.InputError as error:
    print(error)
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stdout.startswith("dense (60, 2)\n"), result.stderr
    assert "pip install" in result.stdout
