"""Refuse to run in a process that was forked after JAX had started, where JAX would hang."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

import jax

from besovnet.errors import InputError, marked

_FORKED = 0x40  # Linux's flag for a process that was forked and has started no program since


def check_not_forked() -> None:
    """A fork copies JAX's state but not its threads, so work is queued that nobody does.

    Linux, where Python forks by default, lists the threads. So this holds even if besovnet was
    first imported after the fork.
    """
    if not _is_forked():
        return
    jax.devices()  # starts the threads, unless JAX believes that they are running
    if not any(name.startswith("tf_") for name in _thread_names()):
        raise InputError(
            marked(
                "The dense engine cannot run here: this process was forked from one that had used "
                "JAX, and JAX would hang. Start worker processes with "
                'multiprocessing.get_context("spawn") or with joblib, or use {engine="sparse"}.'
            )
        )


def _is_forked() -> bool:
    try:
        after_name = Path("/proc/self/stat").read_bytes().rpartition(b")")[2]
    except OSError:
        return False
    return bool(int(after_name.split()[6]) & _FORKED)


def _thread_names() -> list[str]:
    names = []
    for path in Path("/proc/self/task").glob("*/comm"):
        with suppress(OSError):  # the thread has ended
            names.append(path.read_text(errors="replace"))
    return names
