"""Getting a table's bytes, and telling its format from them and not from its name."""

from __future__ import annotations

import bz2
import codecs
import gzip
import io
import lzma
import os
import re
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any, Literal

from besovnet.errors import InputError
from besovnet.tables import limits
from besovnet.tables.wording import listing, quote

Format = Literal["text", "xlsx", "xls", "parquet"]

_SUPPORTED = "Save the table as CSV, TSV, Excel (.xlsx) or Parquet."
_OPENERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh91AY&SY": bz2.open,
    b"\xfd7zXZ\x00": lzma.open,
}
_MARKS = (  # UTF-32 comes first, because its mark begins like that of UTF-16.
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
_FOREIGN = (
    (r"%PDF-", "a PDF"),
    (r"(?i)\s*<(\?xml|!doctype|html|table)", "HTML or XML"),
    (r'\s*(\[\s*[\[{]|\{\s*")', "JSON"),
    (r"version https://git-lfs", "a Git LFS pointer, not the data itself"),
)


def load(path: str, shown: str) -> tuple[bytes, Format]:
    """The content of a file, or of standard input for "-", unpacked if it is compressed."""
    content = _read(path, shown)
    for magic, opener in _OPENERS.items():
        if content.startswith(magic):
            with _unpacking(shown), opener(io.BytesIO(content)) as file:
                content = _read_within_limit(file, f"Unpacked, {shown}")
            break
    if content.startswith(b"PK\x03\x04"):
        with _unpacking(shown), zipfile.ZipFile(io.BytesIO(content)) as archive:
            check_bytes(
                sum(member.file_size for member in archive.infolist()), f"Unpacked, {shown}"
            )
            if "xl/workbook.xml" in archive.namelist():
                return content, "xlsx"
            content = archive.read(_only_table(archive, shown))
    if not content.strip():
        raise InputError(f"There is nothing in {shown}.")
    if content.startswith(b"PAR1") and (content.endswith(b"PAR1") or b"\x00" in content[:4096]):
        return content, "parquet"
    return content, "xls" if content.startswith(b"\xd0\xcf\x11\xe0") else "text"


def check_bytes(size: int, subject: str) -> None:
    if size > limits.FILE_BYTES:
        raise InputError(
            f"{subject} is past the limit of {limits.FILE_BYTES / 2**30:g} GiB. "
            "Use fewer rows or columns."
        )


def check_shape(rows: int, columns: int, shown: str) -> None:
    if columns > limits.COLUMNS:
        raise InputError(
            f"There are {columns:,} columns in {shown}, past the limit of {limits.COLUMNS:,}. "
            "Keep only the ones that you need."
        )
    if rows * columns > limits.CELLS:
        raise InputError(
            f"There are more than {limits.CELLS:,} cells in {shown}, which is the limit. "
            "Use fewer rows or columns."
        )


def find_encoding(content: bytes, stated: str | None, shown: str) -> tuple[str, list[str]]:
    """The encoding in which `content` is text, and a notice if that had to be assumed."""
    marked = next((name for mark, name in _MARKS if content.startswith(mark)), None)
    encoding = stated or marked or _wide_encoding(content) or "utf-8"
    notices = []
    problem = _decoding_problem(content, encoding)
    if problem and encoding == "utf-8" and not stated:
        encoding = "latin-1" if _decoding_problem(content, "cp1252") else "cp1252"
        notices.append(
            f"Read {shown} as Western European text ({encoding}), since it is not UTF-8. "
            "If letters look wrong, give --encoding."
        )
    elif problem:
        raise InputError(
            f"Cannot read {shown} as {encoding} text: {problem}. "
            "Give the right --encoding, or save it again as UTF-8."
        )
    start = content[:8192].decode(encoding, "ignore").lstrip("\ufeff")
    if len(re.findall(r"[\x00-\x08]+", start)) > 1 + len(start) / 100 or start[:1] == "\x00":
        raise InputError(f"Cannot read {shown}: it is not a table in a known format. {_SUPPORTED}")
    for pattern, what in _FOREIGN:
        if re.match(pattern, start):
            raise InputError(f"Cannot read {shown}: it is {what}. {_SUPPORTED}")
    return encoding, notices


def _read(path: str, shown: str) -> bytes:
    if path == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise InputError("'-' reads standard input, but nothing is piped in. Name a file.")
        return _read_within_limit(sys.stdin.buffer, "Standard input")
    try:
        with open(path, "rb") as file:
            check_bytes(os.fstat(file.fileno()).st_size, f"The file {shown}")
            return _read_within_limit(file, f"The file {shown}")
    except OSError as error:
        raise InputError(f"Cannot read {shown}: {error.strerror}. Check the path.") from None


def _read_within_limit(file: IO[bytes], subject: str) -> bytes:
    content = io.BytesIO()
    while block := file.read(2**24):
        content.write(block)
        check_bytes(content.tell(), subject)
    return content.getvalue()


@contextmanager
def _unpacking(shown: str) -> Iterator[None]:
    damage = (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
    try:
        yield
    except damage as error:
        raise InputError(
            f"Cannot unpack {shown}: it is damaged, cut short or encrypted ({error}). "
            "Save or copy it again."
        ) from None


def _only_table(archive: zipfile.ZipFile, shown: str) -> str:
    names = [name for name in archive.namelist() if not name.startswith("__MACOSX/")]
    tables = [name for name in names if name.lower().endswith((".csv", ".tsv", ".txt"))]
    if len(tables) > 1:
        raise InputError(f"The archive {shown} holds {listing(tables)}. Unpack the one to use.")
    if not tables:
        raise InputError(
            f"Cannot read {shown}: it is an archive with no table in a known format "
            f"(a model file or an OpenDocument file, perhaps). {_SUPPORTED}"
        )
    return tables[0]


def _wide_encoding(content: bytes) -> str | None:
    """UTF-16 without its mark shows itself by a zero in every other byte."""
    start = content[:4096]
    even, odd = start[0::2].count(0), start[1::2].count(0)
    if max(even, odd) > len(start) / 6 and min(even, odd) < max(even, odd) / 10:
        return "utf-16-le" if odd > even else "utf-16-be"
    return None


def _decoding_problem(content: bytes, encoding: str) -> str | None:
    try:
        with io.TextIOWrapper(io.BytesIO(content), encoding) as text:
            while text.read(2**22):
                pass
    except LookupError:
        raise InputError(
            f"--encoding {quote(encoding)} is unknown. Examples are utf-8, cp1250 and shift_jis."
        ) from None
    except UnicodeError as error:
        return getattr(error, "reason", str(error))
    return None
