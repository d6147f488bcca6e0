"""Writes files safely: paths are checked before the work starts, and replaced atomically."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from besovnet.errors import InputError

PathLike = str | os.PathLike[str]


def check_writable(path: PathLike) -> None:
    """Refuse a path on which `atomic_write` would fail. The check changes no file."""
    shown = os.fspath(path)
    try:
        if not shown or shown.endswith(("/", os.sep)) or os.path.isdir(shown):
            raise InputError(f"Cannot write '{shown}': it is a folder. Give a file's name.")
        with suppress(FileNotFoundError):
            os.stat(shown)  # This fails on a name that is too long, or on a loop of links.
            if not os.access(shown, os.W_OK):
                raise InputError(f"Cannot write '{shown}': it is read-only. Choose another name.")
        if _is_stream(shown):
            return
        target = Path(os.path.realpath(shown))
        if not target.parent.is_dir():
            raise InputError(
                f"Cannot write '{shown}': the folder '{Path(shown).parent}' does not exist. "
                "Create it, or choose another path."
            )
        probe = _temporary_beside(target)
        probe.touch(exist_ok=False)
        probe.unlink()
    except OSError as error:
        raise _cannot_write(shown, error) from None


def check_outputs(
    outputs: Mapping[str, PathLike | None], inputs: Iterable[PathLike | None] = ()
) -> None:
    """Refuse outputs that cannot be written, or would overwrite an input or one another.

    `outputs` maps each option, such as "--out", to its path. Paths that are None are skipped.
    """
    taken = [(source, "") for source in inputs if source is not None]
    for option, path in outputs.items():
        if path is None:
            continue
        for other in (other for earlier, other in taken if _same_file(path, earlier)):
            if other:
                raise InputError(
                    f"{other} and {option} both name '{path}'. Give each its own file."
                )
            raise InputError(f"{option} '{path}' would overwrite an input. Choose another name.")
        check_writable(path)
        taken.append((path, option))


@contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """A seekable binary file that takes the place of `path` only if the block succeeds."""
    try:
        if _is_stream(path):
            with tempfile.TemporaryFile() as spool:
                yield spool
                spool.seek(0)
                with open(path, "wb") as stream:
                    shutil.copyfileobj(spool, stream)
            return
        check_writable(path)
        target = Path(os.path.realpath(path))
        temporary = _temporary_beside(target)
        try:
            with open(temporary, "x+b") as file:
                with suppress(OSError):
                    shutil.copymode(target, temporary)
                yield file
                if not file.closed:
                    file.flush()
                    os.fsync(file.fileno())
            os.replace(temporary, target)
        finally:
            temporary.unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise _cannot_write(os.fspath(path), error) from None


def write_text(path: PathLike, text: str) -> None:
    """Write `text` atomically, as UTF-8."""
    with atomic_write(path) as file:
        file.write(text.encode("utf-8", "replace"))


def image_format(path: PathLike) -> str:
    ending = os.path.splitext(path)[1].lower()
    if ending not in (".png", ".svg", ".pdf"):
        raise InputError(f"The plot's name must end in .png, .svg or .pdf, unlike '{path}'.")
    return ending[1:]


def save_plot(figure: Any, path: PathLike) -> None:
    with atomic_write(path) as file:
        figure.savefig(file, format=image_format(path), dpi=150)


def _is_stream(path: PathLike) -> bool:
    """Whether `path` is a pipe or a device such as /dev/null, which must not be replaced."""
    return os.path.exists(path) and (Path(path).is_fifo() or Path(path).is_char_device())


def _same_file(first: PathLike, second: PathLike) -> bool:
    if _is_stream(first):
        return False
    try:
        # "-" is standard input, which the shell may have connected to a file.
        source = os.fstat(0) if os.fspath(second) == "-" else os.stat(second)
        return os.path.samestat(os.stat(first), source)
    except OSError:
        return os.path.realpath(first) == os.path.realpath(second)


def _temporary_beside(target: Path) -> Path:
    return target.with_name(f".besovnet-{secrets.token_hex(6)}.tmp")


def _cannot_write(shown: str, error: OSError) -> InputError:
    return InputError(f"Cannot write '{shown}': {error.strerror or error}. Choose another path.")
