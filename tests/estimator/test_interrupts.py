"""Ctrl-C at the worst moments for the real sampler. A fault here can crash the process."""

import ctypes
import gc
import signal
import subprocess
import sys

import numpy as np
import pytest

from besovnet import BesovRegressor, _compile
from besovnet._compile import public
from besovnet.engines.interrupts import guarding


@pytest.fixture(autouse=True)
def _interactive():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler
    assert sys.getprofile() is None


def model(**settings):
    return BesovRegressor(chains=2, random_state=0, verbose=False, **settings)


def test_ctrl_c_while_numba_unpacks_the_random_generator(data, monkeypatch):
    """Numba calls ctypes.cast for that, and uses the result without checking for an exception."""
    calls = []

    def cast(*arguments, cast=ctypes.cast):
        if sys._getframe(1).f_globals["__name__"].startswith("besovnet."):
            calls.append(arguments)
            signal.raise_signal(signal.SIGINT)
        return cast(*arguments)

    model(draws=2, n_jobs=1).fit(*data)
    monkeypatch.setattr(ctypes, "cast", cast)
    with pytest.raises(KeyboardInterrupt, match="warming up"):
        model(draws=2, n_jobs=1).fit(*data)
    assert 0 < len(calls) < 10  # the round was given up at once


@pytest.mark.skipif(_compile.way is public, reason="it presses from inside our own compiler")
def test_ctrl_c_while_compiling_stops_at_the_next_kernel_and_harms_nothing():
    @_compile.kernel
    def inner(value):
        return value + 1

    def outer(value):
        return 2 * inner(value)

    class Pressing(_compile.way._EntryCompiler):
        def compile_extra(self, function):
            if not ctrl_c.pressed:
                signal.raise_signal(signal.SIGINT)
            return super().compile_extra(function)

    outer = _compile.way._compiled(outer, pipeline_class=Pressing)
    with guarding() as ctrl_c:
        ctrl_c.attempt(lambda: outer(1))
    assert not outer.signatures
    assert gc.isenabled()
    assert outer(1) == 4


def test_before_sampling_ctrl_c_raises_as_ever():
    with guarding(), pytest.raises(KeyboardInterrupt):
        signal.raise_signal(signal.SIGINT)


# A thread of this process could press only while Python's lock is free, which is never at the
# dangerous moments. So another process does, after each delay that it is sent.
PRESSER = """
import os, signal, sys, time
for delay in sys.stdin:
    time.sleep(float(delay))
    os.kill(os.getppid(), signal.SIGINT)
"""


@pytest.mark.slow
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_200_presses_at_random_moments(data, n_jobs, monkeypatch):
    from besovnet.engines.sparse.running.run import SparseRun

    expected = model(draws=3).fit(*data).predict(data[0])
    delays = list(np.random.default_rng(0).uniform(0, 0.05, 200))

    def advance(run, advance=SparseRun.advance):
        if run.progress.fraction == 0:
            print(delays.pop(), file=presser.stdin, flush=True)
        advance(run)

    command = [sys.executable, "-c", PRESSER]
    with subprocess.Popen(command, stdin=subprocess.PIPE, text=True) as presser:
        monkeypatch.setattr(SparseRun, "advance", advance)
        while delays:
            with pytest.raises(KeyboardInterrupt, match="Stopped while warming up"):
                model(draws=5000, n_jobs=n_jobs).fit(*data)
    monkeypatch.undo()
    np.testing.assert_array_equal(model(draws=3).fit(*data).predict(data[0]), expected)
