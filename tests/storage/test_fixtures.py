"""Files of every format open, and predict what they did on the day that they were written."""

import json
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from storage.make_fixtures import FIXTURES, MODELS, OF_FORMAT_1, predictions

import besovnet
from besovnet.storage.archive import FORMAT

pytestmark = pytest.mark.filterwarnings("ignore::besovnet.BesovWarning")
FILES = [f"format-1/{name}.bn" for name in OF_FORMAT_1]
FILES += [f"format-{number}/{name}.bn" for number in range(2, FORMAT + 1) for name in MODELS]


@pytest.mark.parametrize("name", FILES)
def test_an_old_file_predicts_as_it_did(name, tmp_path):
    expected = json.loads((FIXTURES / name).with_suffix(".json").read_text())
    model = besovnet.load(FIXTURES / name)
    model.save(tmp_path / "again")
    for found in (predictions(model), predictions(besovnet.load(tmp_path / "again"))):
        assert found.get("classes") == expected.get("classes")
        for key in expected.keys() - {"classes"}:
            np.testing.assert_allclose(found[key], expected[key], rtol=1e-8, err_msg=key)


def test_the_fixtures_hold_what_format_2_added():
    auto, negbin = (besovnet.load(FIXTURES / f"format-2/{n}.bn")._fit for n in ("auto", "negbin"))
    assert np.flatnonzero(auto.set_aside).tolist() == [7]
    assert "-999" in auto.notices[0]
    assert len(set(auto.draws.held_out.draws.members)) == len(auto.specification.members) > 1
    assert auto.draws.held_out.rows.shape[1] == 59
    assert negbin.observations.arrays().keys() == {"inputs", "y", "weight", "exposure"}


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
