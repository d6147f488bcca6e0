"""Refuses to run in a process that was forked after JAX had started, where JAX would hang."""

from contextlib import suppress
from pathlib import Path

import jax

from besovnet.errors import InputError, marked

_FORKED = 0x40  # Linux's PF_FORKNOEXEC: the process was forked, and has not called exec


def check_not_forked() -> None:
    """Raise an error if JAX was started in a parent process and its threads are missing here.

    A fork copies JAX's state but not its threads, so queued work would never run. The check reads
    Linux's list of threads, and so works even if besovnet was first imported after the fork.
    """
    try:
        flags = int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6])
    except OSError:  # This is not Linux.
        return
    if not flags & _FORKED:
        return
    jax.devices()  # This starts the threads, unless JAX believes that they are running.
    for name in Path("/proc/self/task").glob("*/comm"):
        with suppress(OSError):  # The thread may have ended.
            if name.read_bytes().startswith(b"tf_"):
                return
    raise InputError(
        "The dense engine cannot run here: this process was forked from one that had used JAX, and "
        'JAX would hang. Start worker processes with multiprocessing.get_context("spawn") or with '
        + marked('joblib, or use {engine="sparse"}.')
    )
