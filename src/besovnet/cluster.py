"""Runs chains and studies on a Dask cluster."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from joblib import ParallelBackendBase, parallel_config

import besovnet
from besovnet.errors import InputError

__all__ = ["scheduler"]

_WORKER_SECONDS = 60  # how long to wait for a worker before giving up
_POLL_SECONDS = 1.0


@contextmanager
def scheduler(address: str | None, *, timeout: float = 10.0) -> Iterator[None]:
    """Within the block, joblib sends its work to the Dask scheduler at `address`, if one is given.

    The results are the same as on one machine. The scheduler has `timeout` seconds to answer.
    """
    if address is None:
        yield
        return
    with _connect(address, timeout) as client:
        if not client.nthreads():
            _announce_wait(address)
        try:
            client.wait_for_workers(1, timeout=_WORKER_SECONDS)
        except TimeoutError:
            raise _no_workers(address) from None
        _check_versions(client)
        try:
            with parallel_config(_Backend(client, address), n_jobs=-1):
                yield
        except Exception as error:
            if isinstance(error, InputError) or client.status == "running":
                raise
            raise _gave_up(address) from error


def _connect(address: str, timeout: float) -> Any:
    malformed = InputError(f"A scheduler's address looks like tcp://HOST:8786, not {address!r}.")
    if not isinstance(address, str) or not address.strip():
        raise malformed
    try:
        from distributed import Client
    except ImportError:
        raise InputError(
            "Running on a cluster needs Dask, from besovnet's extra `cluster`. "
            'Install it with: pip install "dask[distributed]"'
        ) from None
    try:
        return Client(address, timeout=timeout, set_as_default=False)
    except OSError:
        raise InputError(
            f"No Dask scheduler answered at {address} within {timeout:g} s. "
            "Check the address, and that `dask scheduler` is running there."
        ) from None
    except (ValueError, TypeError) as error:
        raise malformed from error


def _check_versions(client: Any) -> None:
    """Each worker answers with its release, or with an error. One that has just left is ignored."""
    ours = besovnet.__version__
    for worker, answer in client.run(version, "besovnet", on_error="return").items():
        if isinstance(answer, str | PackageNotFoundError) and answer != ours:
            theirs = f"besovnet {answer}" if isinstance(answer, str) else "no besovnet"
            raise InputError(
                f"The worker at {worker} has {theirs}, but this machine has besovnet {ours}. "
                "Install the same release on every worker."
            )


def _announce_wait(address: str) -> None:
    waiting = f"Waiting up to {_WORKER_SECONDS} s for one."
    print(f"besovnet: the cluster at {address} has no workers. {waiting}", file=sys.stderr)


def _no_workers(address: str) -> InputError:
    return InputError(
        f"The scheduler at {address} has had no workers for {_WORKER_SECONDS} s. Start some with "
        f"`dask worker {address}`, and run again. A run with a checkpoint goes on from there."
    )


def _gave_up(address: str) -> InputError:
    return InputError(
        f"The cluster at {address} gave up on a job: its scheduler was lost, or the job's "
        "workers kept dying. Check their logs and memory limits, and run again."
    )


class _Backend(ParallelBackendBase):
    """A joblib backend that sends each job with its arguments, so a lost job can be run again.

    joblib's own Dask backend stores large arguments on the workers, and loses them if one dies.
    """

    supports_retrieve_callback = True
    default_n_jobs = -1

    def __init__(self, client: Any, address: str) -> None:
        super().__init__()
        self._client, self._address = client, address
        self._pending: set[Any] = set()
        self._has_no_workers = False
        threading.Thread(target=self._watch_workers, daemon=True).start()

    def _watch_workers(self) -> None:
        """Cancel the jobs if there are no workers for too long, since Dask would wait for ever."""
        deadline = None
        while self._client.status != "closed":
            time.sleep(_POLL_SECONDS)
            with suppress(Exception):  # If the scheduler is lost, the jobs themselves report it.
                if not self._pending or self._client.nthreads():
                    deadline, self._has_no_workers = None, False
                elif deadline is None:
                    deadline = time.monotonic() + _WORKER_SECONDS
                    _announce_wait(self._address)
                elif time.monotonic() >= deadline:
                    self._has_no_workers = True
                    self._client.cancel(list(self._pending))

    def effective_n_jobs(self, n_jobs: int | None) -> int:
        # If this were 1, joblib would run the jobs locally.
        return max(2, sum(self._client.nthreads().values()))

    def submit(self, func: Callable[[], Any], callback: Callable[[Any], None]) -> Any:
        future = self._client.submit(func, pure=False)
        self._pending.add(future)
        future.add_done_callback(callback)
        return future

    def retrieve_result_callback(self, future: Any) -> Any:
        from distributed import KilledWorker

        try:
            return future.result()
        except (CancelledError, KilledWorker) as error:
            raise (_no_workers if self._has_no_workers else _gave_up)(self._address) from error
        finally:
            self._pending.discard(future)

    def abort_everything(self, ensure_ready: bool = True) -> None:
        pending, self._pending = list(self._pending), set()
        if pending and self._client.status == "running":
            self._client.cancel(pending)
