"""The decorators of compiled functions. The cache is tried on a small package that tests edit."""

import errno
import importlib
import math
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from besovnet._compile import (
    address_of,
    by_reference,
    compiled,
    compiled_for,
    entry_point,
    generator_at,
    sources,
)

SOURCES = {
    "__init__.py": "",
    "settings.py": "BASE = 100\n",
    "schedule.py": "SWEEPS = 1\n",
    "constants.py": "from kit.settings import BASE\nOFFSET = 10 * BASE\n",
    "limits.py": "TOP = 0\n",
    "bounds.py": "LOW = 0\n",
    "far/__init__.py": "",
    "far/leaf.py": """
import kit.bounds as bounds
from besovnet._compile import compiled
from kit import (
    constants,
    limits,
)

@compiled
def leaf(value):
    return 1 * value + constants.OFFSET + limits.TOP + bounds.LOW
""",
    "entry.py": """
from besovnet._compile import entry_point
from kit.far.leaf import leaf

@entry_point
def total(value):
    return leaf(value)
""",
}
ANSWER = 1020


@pytest.fixture
def kit(tmp_path, monkeypatch):
    for name, source in SOURCES.items():
        (tmp_path / "kit" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "kit" / name).write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    forget()
    yield tmp_path / "kit"
    forget()


def forget():
    """Drop all that this process knows of the package, as if it were a new process."""
    for name in [name for name in sys.modules if name.split(".")[0] == "kit"]:
        del sys.modules[name]
    for cached in (sources.source_digest, sources._imports, sources._source):
        cached.cache_clear()


def run():
    """The answer in a new process, and whether it had to be compiled."""
    forget()
    total = importlib.import_module("kit.entry").total
    return total(20), not total.dispatcher.stats.cache_hits


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("name", "old", "new", "change"),
    [
        ("far/leaf.py", "1 * value", "2 * value", 20),
        ("settings.py", "100", "200", 1000),
        ("limits.py", "0", "5", 5),
        ("bounds.py", "0", "7", 7),
    ],
)
def test_an_edit_to_anything_that_compiled_code_imports_recompiles(kit, name, old, new, change):
    assert run() == (ANSWER, True)
    edit(kit / name, old, new)
    assert run() == (ANSWER + change, True)
    assert run() == (ANSWER + change, False)


def test_an_edit_to_another_file_does_not(kit):
    run()
    edit(kit / "schedule.py", "1", "2")
    assert run() == (ANSWER, False)


def test_the_package_has_no_relative_import():
    """The digest reads absolute imports at the top of a file, and would miss a relative one."""
    files = list(Path(sources.__file__).parents[1].rglob("*.py"))
    assert len(files) > 100
    assert not [path for path in files if "\nfrom ." in path.read_text(encoding="utf-8")]


def test_a_process_older_than_an_edit_does_not_file_its_code_under_the_new_source(kit):
    importlib.import_module("kit.far.leaf")
    edit(kit / "settings.py", "100", "200")
    assert importlib.import_module("kit.entry").total(20) == ANSWER
    assert run() == (ANSWER + 1000, True)


def test_an_entry_point_knows_whether_it_is_compiled(kit):
    def is_compiled():
        forget()
        return importlib.import_module("kit.entry").total.is_compiled()

    assert not is_compiled()
    run()
    assert is_compiled()
    edit(kit / "limits.py", "0", "5")
    assert not is_compiled()


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("kept", [0, -99])
def test_a_cache_that_was_cut_short_is_compiled_again_and_mended(kit, suffix, kept):
    run()
    folder = Path(sys.modules["kit.entry"].total.dispatcher.stats.cache_path)
    [path] = folder.glob(f"*.{suffix}")
    path.write_bytes(path.read_bytes()[:kept])
    assert run() == (ANSWER, True)
    assert run() == (ANSWER, False)


def test_where_no_folder_is_writable_each_process_compiles(kit, monkeypatch):
    def refuse(dir):
        raise PermissionError(dir)

    monkeypatch.setattr(tempfile, "TemporaryFile", refuse)  # This is how Numba tries a folder.
    assert run() == (ANSWER, True)
    assert sys.modules["kit.entry"].total.is_compiled()
    assert run() == (ANSWER, True)


def test_a_full_disk_costs_only_the_cache(kit, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "replace", refuse)  # This is how Numba finishes each file.
    assert run() == (ANSWER, True)
    assert run() == (ANSWER, True)


def test_with_the_compiler_turned_off_the_error_names_the_remedy():
    command = [sys.executable, "-c", "import besovnet._compile"]
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert "Unset NUMBA_DISABLE_JIT" in done.stderr


@by_reference
class Pair(NamedTuple):
    source: np.ndarray
    sums: np.ndarray


@by_reference
class SpecialPair(Pair):
    pass


@compiled
def _accumulate(pair):
    for index in range(len(pair.source)):
        pair.sums[index + 1] = pair.sums[index] + pair.source[index]


@compiled_for(SpecialPair)
def _last(pair):
    return pair.sums[-1]


@entry_point
def accumulate(pair):
    _accumulate(pair)
    return _last(pair)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_tuple_that_is_passed_by_reference_gives_its_own_arrays(dtype):
    for length in (3, 5):  # The second call takes the direct route.
        pair = Pair(np.ones(length, dtype), np.zeros(length + 1))
        accumulate.call_directly(dtype, pair)
        np.testing.assert_array_equal(pair.sums, np.arange(length + 1))


def test_a_function_for_one_class_is_left_out_for_another():
    assert accumulate(SpecialPair(np.ones(3), np.zeros(4))) == 3
    assert math.isnan(accumulate(Pair(np.ones(3), np.zeros(4))))


@entry_point
def three_draws(address):
    rng = generator_at(address)
    return rng.random(), rng.standard_normal(), rng.standard_gamma(0.7)


@pytest.mark.parametrize("bits", [np.random.SFC64, np.random.PCG64])
def test_compiled_code_draws_from_the_callers_generator_as_numpy_would(bits):
    ours, numpys = (np.random.Generator(bits(0)) for _ in range(2))
    expected = numpys.random(), numpys.standard_normal(), numpys.standard_gamma(0.7)
    assert three_draws(address_of(ours)) == pytest.approx(expected, rel=1e-14)
    assert ours.random() == numpys.random()
