"""The cache of machine code, tried on a small package of kernels that each test may edit."""

import errno
import importlib
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from besovnet import _compile
from besovnet._compile import public, sources

SOURCES = {
    "__init__.py": "",
    "settings.py": "BASE = 100\n",
    "schedule.py": "SWEEPS = 1\n",
    "constants.py": "from kit.settings import BASE\nOFFSET = 10 * BASE\n",
    "limits.py": "TOP = 0\n",
    "moves.py": "from enum import IntEnum\nclass Move(IntEnum):\n    BIRTH = 1\n",
    "state.py": "from typing import NamedTuple\nclass Pair(NamedTuple):\n    a: int\n    b: int\n",
    "far/__init__.py": "",
    "far/leaf.py": """
from besovnet._compile import compiled
from kit import limits
from kit.constants import OFFSET
from kit.moves import Move

@compiled
def leaf(value):
    return 1 * value + OFFSET + Move.BIRTH + limits.TOP
""",
    "entry.py": """
from __future__ import annotations
from besovnet._compile import entry_point, compiled
from kit.far.leaf import leaf
from kit.schedule import SWEEPS
from kit.state import Pair

@entry_point
def total(pair: Pair) -> int:
    return _later(pair.a)

@compiled
def _later(value):
    return leaf(value)
""",
}
ANSWER = 1021
internal = pytest.mark.skipif(_compile.way is public, reason="this Numba takes the public way")


@pytest.fixture
def kit(tmp_path, monkeypatch):
    for name, source in SOURCES.items():
        (tmp_path / "kit" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "kit" / name).write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield tmp_path / "kit"
    forget()


def forget():
    for name in [name for name in sys.modules if name.split(".")[0] == "kit"]:
        del sys.modules[name]


def imported():
    """The package as a new process would find it."""
    forget()
    sources._file_digest.cache_clear()
    return importlib.import_module("kit.entry")


def run(entry=None):
    """The answer, and whether it had to be compiled."""
    entry = entry or imported()
    was_ready = _compile.is_ready(entry.total)
    answer = entry.total(entry.Pair(20, 30))
    assert was_ready == (not entry.total.stats.cache_misses)
    return answer, not was_ready


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def cached():
    return list(Path(imported().total.stats.cache_path).glob("kit.entry.*"))


@internal
@pytest.mark.parametrize(
    ("name", "old", "new", "change"),
    [
        ("far/leaf.py", "1 * value", "2 * value", 20),
        ("moves.py", "BIRTH = 1", "BIRTH = 2", 1),
        ("state.py", "a: int\n    b: int", "b: int\n    a: int", 10),
        ("settings.py", "100", "200", 1000),
        ("limits.py", "0", "5", 5),
    ],
)
def test_an_edit_to_anything_that_compiled_code_uses_recompiles(kit, name, old, new, change):
    assert run() == (ANSWER, True)
    edit(kit / name, old, new)
    assert run() == (ANSWER + change, True)
    assert run() == (ANSWER + change, False)
    assert len(cached()) == 1


@internal
def test_an_edit_to_plain_python_does_not(kit):
    run()
    edit(kit / "schedule.py", "1", "2")
    (kit / "entry.py").touch()
    assert run() == (ANSWER, False)


@internal
def test_a_process_older_than_an_edit_does_not_file_its_code_under_the_new_source(kit):
    old = imported()
    edit(kit / "far/leaf.py", "1 * value", "2 * value")
    edit(kit / "moves.py", "BIRTH = 1", "BIRTH = 2")
    assert run(old) == (ANSWER, True)
    assert run() == (ANSWER + 21, True)


def zeroed(stored):
    middle = len(stored) // 2
    return stored[:middle] + bytes(512) + stored[middle + 512 :]


@internal
@pytest.mark.parametrize("damage", [lambda stored: b"", lambda stored: stored[:-99], zeroed])
def test_a_damaged_cache_is_compiled_again_and_mended(kit, damage):
    run()
    [path] = cached()
    path.write_bytes(damage(path.read_bytes()))
    assert run() == (ANSWER, True)
    assert run() == (ANSWER, False)


@internal
def test_a_full_disk_costs_only_the_cache(kit, monkeypatch):
    def write_some(path, contents, write=Path.write_bytes):
        write(path, contents[:99])
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", write_some)
    assert run() == (ANSWER, True)
    assert not cached()


@internal
def test_only_entry_points_become_machine_code(kit):
    """This is where compiling saves its time, and a new Numba could silently undo it."""
    run(entry := imported())
    for inner in (entry.leaf, entry._later):
        [result] = inner.overloads.values()
        assert not result.library.get_pointer_to_function(result.fndesc.llvm_func_name)


@_compile.compiled
def add_one(values):
    for row in range(len(values)):
        values[row] += 1.0


@internal
def test_a_kernels_loops_are_still_vectorised():
    def add_two(values):
        add_one(values)
        add_one(values)

    add_two = _compile.way._compiled(add_two, pipeline_class=_compile.way._EntryCompiler)
    add_two(values := np.zeros(99))
    assert (values == 2).all()
    assert " x double>" in add_two.inspect_llvm(add_two.signatures[0])


# The public way, each time in a process of its own

NEW_NUMBA = "import numba; numba.__version__ = '9.0.0'\n"
MOVED_NAME = """
import numba.core.codegen
from numba.core.registry import cpu_target
cpu_target.target_context
del numba.core.codegen.JITCodeLibrary
"""
IS_PUBLIC = "from besovnet import _compile; assert _compile.way.__name__.endswith('public')\n"
TOTAL = """
from kit import entry
answer = entry.total(entry.Pair(20, 30))
print(answer, sum(len(each[0].stats.cache_hits) for each in _compile.way._DISPATCHERS.values()))
"""
FIT = """
import numpy as np
from besovnet import BesovRegressor
rng = np.random.default_rng(0)
X = rng.random((30, 1))
model = BesovRegressor(chains=2, draws=2, n_jobs=1, random_state=0, verbose=False)
model.set_params(architecture=(2, 4), noise="constant").fit(X, 3 * X[:, 0] + rng.normal(0, 0.1, 30))
print(*model.predict([[0.2], [0.8]]))
"""


def printed(code, folder=None, **environment):
    command = [sys.executable, "-B", "-c", code]
    done = subprocess.run(
        command, cwd=folder, env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return [float(word) for word in done.stdout.split()]


def test_a_new_numba_gets_a_cache_that_sees_an_edit_in_another_file(kit):
    assert printed(NEW_NUMBA + IS_PUBLIC + TOTAL, kit.parent) == [ANSWER, 0]
    edit(kit / "far/leaf.py", "1 * value", "2 * value")
    assert printed(NEW_NUMBA + IS_PUBLIC + TOTAL, kit.parent) == [ANSWER + 20, 0]


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_new_numba_mends_a_cache_that_was_cut_short(kit, suffix):
    printed(code := NEW_NUMBA + IS_PUBLIC + TOTAL, kit.parent, NUMBA_CACHE_DIR=str(kit))
    [path] = kit.rglob(f"*.{suffix}")
    path.write_bytes(path.read_bytes()[:-99])
    answers = [printed(code, kit.parent, NUMBA_CACHE_DIR=str(kit)) for _ in range(3)]
    assert answers == [[ANSWER, 0], [ANSWER, 0], [ANSWER, 1]]


def test_the_public_way_does_without_a_runtime_only_where_it_can():
    def allocating(count):
        return np.ones(count).sum()

    assert public.entry_point(allocating)(3) == 3


def test_the_public_way_does_without_an_option_that_has_gone(monkeypatch):
    def checked(value):
        if value < 0:
            raise ValueError("negative")
        return value

    monkeypatch.setattr(public, "_ATTEMPTS", ({"_gone": False}, {}, {}))
    call = public.entry_point(checked)
    assert call(2) == 2
    with pytest.raises(ValueError, match="negative"):
        call(-2)
    assert len(public._DISPATCHERS[checked]) == 2


def test_a_private_name_that_has_gone_is_no_import_error():
    printed(MOVED_NAME + IS_PUBLIC)


def test_kernels_run_as_python_with_the_compiler_off(kit):
    assert printed(IS_PUBLIC + TOTAL, kit.parent, NUMBA_DISABLE_JIT="1") == [ANSWER, 0]


@pytest.mark.slow
def test_a_new_numba_gives_the_same_fit():
    assert printed(NEW_NUMBA + IS_PUBLIC + FIT) == pytest.approx(printed(FIT))


@pytest.mark.slow
def test_a_fit_with_the_compiler_off():
    found = printed(IS_PUBLIC + FIT, NUMBA_DISABLE_JIT="1")
    assert found == pytest.approx([0.6, 2.4], abs=0.3)
