"""The loop that drives any engine's run: progress, Ctrl-C and checkpoints."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from besovnet.engines.base import Progress, Run
from besovnet.engines.interrupts import Guard, guarding

CHECKPOINT_SECONDS = 5.0
_WORK_PER_WRITE = 20  # a slow write spaces the checkpoints out, so that they cost at most 5%
_COMPILING = "besovnet: compiling the sampler for this machine. Later fits start much sooner."


def drive(
    run: Run, *, verbose: bool | None = None, checkpoint: Callable[[Run], None] | None = None
) -> None:
    """Advance `run` to its end, or until Ctrl-C, after which `run.finished` is false.

    `checkpoint` is called every few seconds, and once more on stopping or failing. If `verbose` is
    None, a bar is drawn on a terminal only. True reports progress anywhere, and False nowhere.
    """
    with guarding() as ctrl_c:
        try:
            with suppress(KeyboardInterrupt), _display(verbose) as show:
                _advance(run, ctrl_c, show, checkpoint)
        except Exception:
            if checkpoint:  # A failed round, as when a worker is lost, leaves the run intact.
                checkpoint(run)
            raise
        if checkpoint:
            checkpoint(run)


def _advance(
    run: Run,
    ctrl_c: Guard,
    show: Callable[[Progress], None],
    checkpoint: Callable[[Run], None] | None,
) -> None:
    due = time.monotonic() + CHECKPOINT_SECONDS
    while not run.finished and not ctrl_c.pressed:
        if checkpoint and (began := time.monotonic()) >= due:
            checkpoint(run)
            ended = time.monotonic()
            due = ended + max(CHECKPOINT_SECONDS, _WORK_PER_WRITE * (ended - began))
        show(run.progress)
        ctrl_c.attempt(run.advance)


@contextmanager
def _display(verbose: bool | None) -> Iterator[Callable[[Progress], None]]:
    """A function that shows progress on stderr, as a bar on a terminal and otherwise as lines."""
    if verbose is False or sys.stderr is None:
        yield lambda progress: None
    elif sys.stderr.isatty() and _is_in_front():
        with _bar() as show:
            yield show
    else:
        yield _lines(every_tenth=bool(verbose))


def _is_in_front() -> bool:
    """False in a parallel search's threads and processes, whose bars would overwrite each other."""
    from multiprocessing import parent_process

    return threading.current_thread() is threading.main_thread() and parent_process() is None


def _lines(every_tenth: bool) -> Callable[[Progress], None]:
    said: set[object] = set()

    def show(progress: Progress) -> None:
        if progress.phase == "compiling":
            key: object = progress.phase
            line = _COMPILING
        elif every_tenth:
            key = (progress.phase, int(10 * progress.fraction))
            line = f"besovnet: {progress.phase}, {progress.fraction:.0%}"
        else:
            return
        if key not in said:
            said.add(key)
            print(line, file=sys.stderr, flush=True)

    return show


@contextmanager
def _bar() -> Iterator[Callable[[Progress], None]]:
    from rich import progress as bars
    from rich.console import Console

    console = Console(stderr=True)
    columns = (
        bars.SpinnerColumn(),
        bars.TextColumn("{task.description}"),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeElapsedColumn(),
    )
    announce = _lines(every_tenth=False)
    with bars.Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("starting", total=1.0)

        def show(progress: Progress) -> None:
            announce(progress)
            bar.update(task, description=progress.phase, completed=progress.fraction, refresh=True)

        yield show
