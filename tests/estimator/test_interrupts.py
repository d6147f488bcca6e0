"""Ctrl-C at the worst moments for the real sampler. A fault here can crash the process."""

import ctypes
import signal
import subprocess
import sys

import numba
import numpy as np
import pytest
from numba.core import event

from besovnet import BesovRegressor
from besovnet._compile import compiled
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


def test_ctrl_c_while_compiling_stops_at_the_next_function_and_harms_nothing():
    @compiled
    def inner(value):
        return value + 1

    @numba.njit  # An entry point would be found in the cache on a second run.
    def outer(value):
        return 2 * inner(value)

    class Pressing(event.RecordingListener):
        def on_start(self, started):
            signal.raise_signal(signal.SIGINT)

    with guarding() as ctrl_c, event.install_listener("numba:compile", Pressing()):
        ctrl_c.attempt(lambda: outer(1))
    assert ctrl_c.pressed
    assert not outer.signatures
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
    from besovnet.engines.sparse.run import SparseRun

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
