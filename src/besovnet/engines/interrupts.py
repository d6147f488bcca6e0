"""Ctrl-C during a fit: it stops the sampler soon, and never where that would crash or lose work.

Python raises KeyboardInterrupt in whatever code is running. If Numba is converting an argument at
that moment, it may crash, and if a model is being assembled or saved, it is lost. So from the first
step of sampling until the fit is complete, Ctrl-C is only noted, and is raised at a safe place.
"""

import inspect
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType


class Guard:
    """The handler of Ctrl-C. Until the first `attempt` it raises, as Python's own does."""

    def __init__(self) -> None:
        self.pressed = False
        self._holding = self._attempting = False

    def attempt(self, work: Callable[[], None]) -> None:
        """Do `work`, or give it up soon after Ctrl-C."""
        self._holding = self._attempting = True
        try:
            if not self.pressed:
                work()
        except KeyboardInterrupt:
            self.pressed = True
        except Exception:
            if not self.pressed:  # the same Ctrl-C may have killed the worker processes
                raise
        finally:
            self._attempting = False
            if sys.getprofile() is _stop_where_safe:
                sys.setprofile(None)

    def __call__(self, number: int, frame: FrameType | None) -> None:
        if not self._holding:
            raise KeyboardInterrupt
        self.pressed = True
        if self._attempting and sys.getprofile() is None:  # Leave a real profiler alone.
            sys.setprofile(_stop_where_safe)


@contextmanager
def guarding() -> Iterator[Guard]:
    """Once sampling has begun within the block, Ctrl-C cannot cut the block short.

    Blocks may be nested, and then share the outermost one's guard. A program's own handler of
    Ctrl-C is left in place.
    """
    is_main = threading.current_thread() is threading.main_thread()
    handler = signal.getsignal(signal.SIGINT) if is_main else None
    if handler is not signal.default_int_handler:
        yield handler if isinstance(handler, Guard) else Guard()
        return
    try:
        signal.signal(signal.SIGINT, guard := Guard())
        yield guard
    finally:
        signal.signal(signal.SIGINT, handler)


def _stop_where_safe(frame: FrameType, event: str, argument: object) -> None:
    """Raise as one of our own functions begins, or as joblib is about to wait for its workers.

    As the profiling hook, this is called at every call and return.
    """
    module = frame.f_globals.get("__name__", "")
    is_ours = module.startswith("besovnet.") and module != __name__
    begins = event == "call" and not frame.f_code.co_flags & inspect.CO_GENERATOR
    if (is_ours and begins) or (event == "c_call" and argument is time.sleep):
        raise KeyboardInterrupt
