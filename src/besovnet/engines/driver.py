"""The loop that drives any engine's run: progress, Ctrl-C and checkpoints."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from multiprocessing import parent_process

from besovnet.engines.base import Progress, Run
from besovnet.engines.interrupts import guarding

Show = Callable[[Progress], None]
CHECKPOINT_SECONDS = 5.0
_WORK_PER_WRITE = 20  # Slow writes space the checkpoints out, so that they cost at most 5%.
_COMPILING = "besovnet: compiling the sampler for this machine. Later fits start much sooner."


def drive(
    run: Run, *, verbose: bool | None = None, checkpoint: Callable[[Run], None] | None = None
) -> None:
    """Advance `run` to its end, or until Ctrl-C, after which `run.finished` is false.

    `checkpoint` is called every few seconds, and once more on stopping or failing. If `verbose` is
    None, a bar is drawn on a terminal only. True reports progress anywhere, and False nowhere.
    """
    save = checkpoint or (lambda run: None)
    with guarding() as ctrl_c:
        try:
            with suppress(KeyboardInterrupt), _display(verbose) as show:
                due = time.monotonic() + CHECKPOINT_SECONDS
                while not run.finished and not ctrl_c.pressed:
                    if (began := time.monotonic()) >= due:
                        save(run)
                        ended = time.monotonic()
                        due = ended + max(CHECKPOINT_SECONDS, _WORK_PER_WRITE * (ended - began))
                    show(run.progress)
                    ctrl_c.attempt(run.advance)
        finally:
            save(run)  # A step that fails, as when a worker is lost, leaves the run intact.


def _display(verbose: bool | None) -> AbstractContextManager[Show]:
    """A function that shows progress on stderr, as a bar on a terminal and otherwise as lines."""
    if verbose is False or sys.stderr is None:
        return nullcontext(lambda progress: None)
    # The bars of a parallel search's threads and processes would overwrite each other.
    is_main = threading.current_thread() is threading.main_thread() and parent_process() is None
    return _bar() if is_main and sys.stderr.isatty() else nullcontext(_lines(bool(verbose)))


def _lines(every_tenth: bool) -> Show:
    said: set[tuple[str, int]] = set()

    def show(progress: Progress) -> None:
        phase, fraction = progress
        is_compiling = phase == "compiling"
        tenth = 0 if is_compiling else int(10 * fraction)
        if (is_compiling or every_tenth) and (phase, tenth) not in said:
            said.add((phase, tenth))
            line = _COMPILING if is_compiling else f"besovnet: {phase}, {fraction:.0%}"
            print(line, file=sys.stderr, flush=True)

    return show


@contextmanager
def _bar() -> Iterator[Show]:
    from rich import progress as bars
    from rich.console import Console

    *usual, _time_left = bars.Progress.get_default_columns()
    columns = bars.SpinnerColumn(), *usual, bars.TimeElapsedColumn()
    console, announce = Console(stderr=True), _lines(every_tenth=False)
    with bars.Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("starting", total=1.0)

        def show(progress: Progress) -> None:
            announce(progress)
            bar.update(task, description=progress.phase, completed=progress.fraction, refresh=True)

        yield show
