"""Writes files safely: paths are checked before the work starts, and replaced atomically."""

import io
import os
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
    shown, target = os.fspath(path), Path(os.path.realpath(path))
    with _reporting_failure(shown):
        if shown.endswith(("/", os.sep)) or target.is_dir():
            raise OSError("it is a folder")
        with suppress(FileNotFoundError):
            os.stat(shown)  # This fails on a name that is too long, or on a loop of links.
            if not os.access(shown, os.W_OK):
                raise OSError("it is read-only")
        if not _is_stream(shown):
            if not target.parent.is_dir():
                raise OSError(f"the folder '{Path(shown).parent}' does not exist")
            tempfile.TemporaryFile(dir=target.parent).close()


def check_outputs(outputs: Mapping[str, str | None], inputs: Iterable[str | None] = ()) -> None:
    """Refuse outputs that cannot be written, or would overwrite an input or one another.

    `outputs` maps each option, such as "--out", to its path. Paths that are None are skipped.
    """
    taken = {source: "an input" for source in inputs if source is not None}
    for option, path in outputs.items():
        if path is not None:
            for earlier, what in taken.items():
                if _same_file(path, earlier) and not _is_stream(path):
                    raise InputError(f"{option} '{path}' would overwrite {what}. Rename one.")
            check_writable(path)
            taken[path] = f"the file of {option}"


@contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """A seekable binary file that takes the place of `path` only if the block succeeds."""
    check_writable(path)
    target = Path(os.path.realpath(path))
    temporary = target.with_name(f".besovnet-{os.urandom(6).hex()}.tmp")
    with _reporting_failure(path):
        if _is_stream(path):
            yield (content := io.BytesIO())
            Path(path).write_bytes(content.getvalue())
            return
        try:
            with open(temporary, "x+b") as file:
                with suppress(OSError):
                    shutil.copymode(target, temporary)
                yield file
                file.flush()
                os.fsync(file.fileno())
            os.replace(temporary, target)
        finally:
            temporary.unlink(missing_ok=True)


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
    try:
        # "-" is standard input, which the shell may have connected to a file.
        source = os.fstat(0) if os.fspath(second) == "-" else os.stat(second)
        return os.path.samestat(os.stat(first), source)
    except OSError:
        return os.path.realpath(first) == os.path.realpath(second)


@contextmanager
def _reporting_failure(path: PathLike) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        reason = error.strerror or error
        raise InputError(f"Cannot write '{path}': {reason}. Choose another path.") from None
