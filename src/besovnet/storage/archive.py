"""The container: a zip archive of one JSON document and named arrays, with no pickle in it."""

import json
import math
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

import besovnet
from besovnet.errors import InputError
from besovnet.tables.files import PathLike, atomic_write

FORMAT = 4
MOST_BYTES = 8 * 2**30  # unpacked
MOST_DOCUMENT_BYTES = 256 * 2**20

_DOCUMENT = "besovnet.json"
_ZIP_START = b"PK\3\4"
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
# What to do about a file that is not of the kind that was asked for.
_REMEDIES = {
    "model": "Give the file that save(), or the --out of `besovnet fit`, wrote once the fit ended.",
    "checkpoint": "It is left as it is. Give the checkpoint another path.",
}

Arrays = dict[str, np.ndarray]


def write(path: PathLike, kind: str, document: dict[str, Any], arrays: Arrays) -> None:
    """Replace the file at `path` in one step. The same contents always give the same bytes."""
    heading = {"format": FORMAT, "kind": kind, "besovnet": besovnet.__version__}
    text = json.dumps(heading | document | {"arrays": list(arrays)}, allow_nan=False).encode()
    size = len(text) + sum(array.nbytes + 256 for array in arrays.values())
    if size > MOST_BYTES or len(text) > MOST_DOCUMENT_BYTES:
        raise InputError(f"Cannot write {path}: {_too_large(size)} Keep fewer draws or rows.")
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(_member(_DOCUMENT, packed=True), text)
        for name, array in arrays.items():
            # Floating-point numbers hardly compress, and compressing them is slow.
            member = _member(f"{name}.npy", packed=array.dtype.kind != "f")
            with archive.open(member, "w", force_zip64=array.nbytes > 2**30) as stream:
                npy.write_array(stream, np.asarray(array), (1, 0), allow_pickle=False)


@contextmanager
def reading(path: PathLike, kind: str) -> Iterator[tuple[dict[str, Any], Arrays]]:
    """A file's document and arrays. An error inside the `with` block is reported as damage."""
    _check_is_zip(Path(path), kind)
    try:
        with zipfile.ZipFile(path) as archive:
            document = _document(archive, path, kind)
            arrays = {n: _array(archive, f"{n}.npy") for n in dict.fromkeys(document["arrays"])}
        yield document, arrays
    except (UnsuitableFileError, MemoryError, ImportError):
        raise
    except Exception as error:  # zipfile, NumPy, cattrs and our own checks each raise other kinds.
        remedy = "Delete it to start afresh" if kind == "checkpoint" else "Copy it again"
        fault = f"{path} is truncated or damaged, and cannot be read as a besovnet {kind}"
        raise InputError(f"{fault}. {remedy}, or restore it from a backup.") from error


class UnsuitableFileError(InputError):
    """The file may well be intact, but it is too new, too large or of another kind."""


def _check_is_zip(path: Path, kind: str) -> None:
    """Refuse a path that cannot be read, and a file that does not begin as a zip archive does."""
    try:
        if not path.is_file():
            fault = "is not a file" if path.exists() else "does not exist"
            raise InputError(f"{path} {fault}. Give the path of a besovnet {kind}.")
        with path.open("rb") as file:
            start = file.read(len(_ZIP_START))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if not (start and _ZIP_START.startswith(start)):
        raise InputError(f"{path} is not a besovnet {kind}. {_REMEDIES[kind]}")


def _document(archive: zipfile.ZipFile, path: PathLike, kind: str) -> dict[str, Any]:
    if _DOCUMENT not in archive.namelist():
        raise UnsuitableFileError(f"{path} is not a besovnet {kind}. {_REMEDIES[kind]}")
    size = sum(member.file_size for member in archive.infolist())
    if size > MOST_BYTES or archive.getinfo(_DOCUMENT).file_size > MOST_DOCUMENT_BYTES:
        raise UnsuitableFileError(f"Cannot read {path}: {_too_large(size)}")
    if any(member.compress_type not in _METHODS for member in archive.infolist()):
        raise ValueError("it is packed by a method whose output cannot be limited")
    with archive.open(_DOCUMENT) as stream:
        document = json.loads(stream.read(MOST_DOCUMENT_BYTES))
    if document["format"] > FORMAT:
        fault = f"{path} is in format {document['format']}, from a newer besovnet"
        raise UnsuitableFileError(f"{fault}. Upgrade besovnet: this release reads up to {FORMAT}.")
    if document["kind"] != kind:
        other = "a checkpoint" if kind == "model" else "a saved model"
        raise UnsuitableFileError(f"{path} is {other}, not a {kind}. {_REMEDIES[kind]}")
    return document


def _array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    """Read an array of plain numbers, once its header is known to claim no more than is there."""
    with archive.open(name) as stream:
        npy.read_magic(stream)
        shape, _, dtype = npy.read_array_header_1_0(stream)
        claimed = stream.tell() + math.prod(shape) * dtype.itemsize
        if claimed != archive.getinfo(name).file_size:
            raise ValueError(f"{name} has the wrong size")
        stream.seek(0)
        array = npy.read_array(stream, allow_pickle=False)
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _member(name: str, packed: bool) -> zipfile.ZipInfo:
    member = zipfile.ZipInfo(name)
    member.compress_type = zipfile.ZIP_DEFLATED if packed else zipfile.ZIP_STORED
    member.external_attr = 0o644 << 16
    return member


def _too_large(size: int) -> str:
    limit = f"{MOST_BYTES / 2**20:,.0f} MiB, of which {MOST_DOCUMENT_BYTES / 2**20:,.0f} MiB"
    return f"unpacked it takes {size / 2**20:,.0f} MiB. The limit is {limit} may be text."
