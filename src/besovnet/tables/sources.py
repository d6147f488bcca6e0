"""Loads a table's bytes, and detects its format from the content and not from the file name."""

import io
import re
import sys
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager

from charset_normalizer import from_bytes
from xopen import xopen

from besovnet.errors import InputError
from besovnet.tables import limits
from besovnet.tables.wording import listing, quote

_SUPPORTED = "Save the table as CSV, TSV, Excel (.xlsx) or Parquet."
_SIGNATURES = {
    "parquet": rb"(?s)PAR1(.{0,4096}\x00|.*PAR1$)",
    "xls": rb"\xd0\xcf\x11\xe0",
    "dta": rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01",
    "sav": rb"\$FL[23]",
    "sas7bdat": rb"\x00{12}\xc2\xea\x81\x60",
    "xport": rb"HEADER RECORD\*{7}LIB",
}
_IN_ARCHIVES = (".csv", ".tsv", ".txt", ".dta", ".sav", ".sas7bdat", ".xpt")
_WESTERN = {"cp1252": 1, "latin_1": 2}  # in order of preference
_NOT_TABLES = (
    (r"%PDF-", "a PDF"),
    (r"(?i)\s*<(\?xml|!doctype|html|table)", "HTML or XML"),
    (r'\s*(\[\s*[\[{]|\{\s*")', "JSON"),
    (r"version https://git-lfs", "a Git LFS pointer, not the data itself"),
    (r"\x00|(?:[^\x00-\x08]{0,100}[\x00-\x08]++){5}", "not a table in a known format"),
)


def load(path: str, shown: str) -> tuple[bytes, str]:
    """The unpacked content of a file, or of standard input for "-", and its format's name."""
    packed = _read(path, shown)
    with reporting_damage(shown):
        content = _unpacked(packed, shown)
        if content.startswith(b"PK\x03\x04"):
            archive = zipfile.ZipFile(io.BytesIO(content))
            limits.check_bytes(sum(m.file_size for m in archive.infolist()), f"Unpacked, {shown}")
            if "xl/workbook.xml" in archive.namelist():
                return content, "xlsx"
            content = archive.read(_only_table(archive, shown))
    if not content or content.isspace():
        raise InputError(f"There is nothing in {shown}.")
    forms = (form for form, start in _SIGNATURES.items() if re.match(start, content))
    return content, next(forms, "text")


def find_encoding(content: bytes, stated: str | None, shown: str) -> tuple[str, list[str]]:
    """The encoding in which `content` is text, and a notice if that had to be assumed."""
    # Almost any bytes decode as UTF-16, so without a byte order mark try it only if zeros occur.
    utf_16 = ["utf_16_le", "utf_16_be"] * (b"\x00" in content[:64])
    allowed = [*utf_16, "utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]
    # The library's scores are meant for prose. So accept every valid decoding, and prefer Unicode.
    found = from_bytes(content, threshold=100, cp_isolation=allowed, preemptive_behaviour=False)
    encoding = stated or min(found, key=lambda m: _WESTERN.get(m.encoding, 0)).encoding
    try:
        start = content[:8192].decode(encoding, "ignore").lstrip("\ufeff")
    except (LookupError, UnicodeError):
        examples = "Examples are utf-8, cp1250 and shift_jis."
        raise InputError(f"--encoding {quote(encoding)} is unknown. {examples}") from None
    for pattern, what in _NOT_TABLES:
        if re.match(pattern, start):
            raise InputError(f"Cannot read {shown}: it is {what}. {_SUPPORTED}")
    assumed = f"Read {shown} as Western European text. If letters look wrong, give --encoding."
    return encoding, [assumed] * (not stated and encoding in _WESTERN)


@contextmanager
def reporting_damage(shown: str) -> Iterator[None]:
    """Turn the many errors that libraries raise on a damaged binary file into an `InputError`."""
    try:
        yield
    except (InputError, MemoryError, ImportError, KeyboardInterrupt, GeneratorExit):
        raise
    except UnicodeError:
        raise InputError(f"Cannot read the text in {shown}. Give its --encoding.") from None
    except BaseException as error:  # A panic in a Rust library is not an `Exception`.
        raise InputError(
            f"Cannot read {shown}: it is damaged, cut short or has a password ({quote(error)}). "
            "Save or copy it again."
        ) from None


def _read(path: str, shown: str) -> bytes:
    if path == "-" and (sys.stdin is None or sys.stdin.isatty()):
        raise InputError("'-' reads standard input, but nothing is piped in. Name a file.")
    content = io.BytesIO()
    try:
        with sys.stdin.buffer if path == "-" else open(path, "rb") as file:
            if path != "-" and file.seekable():
                limits.check_bytes(file.seek(0, io.SEEK_END), f"The file {shown}")
                file.seek(0)
            while block := file.read(2**24):
                content.write(block)
                limits.check_bytes(content.tell(), f"The content of {shown}")
    except OSError as error:
        raise InputError(f"Cannot read {shown}: {error.strerror}. Check the path.") from None
    return content.getvalue()


def _unpacked(packed: bytes, shown: str) -> bytes:
    """Decompress in two passes, so that oversized content is refused before it is stored."""
    size = 0
    with xopen(io.BytesIO(packed), "rb", threads=0) as file:
        while block := file.read(2**20):
            limits.check_bytes(size := size + len(block), f"Unpacked, {shown}")
    with xopen(io.BytesIO(packed), "rb", threads=0) as file:
        return file.read()


def _only_table(archive: zipfile.ZipFile, shown: str) -> str:
    names = [name for name in archive.namelist() if not name.startswith("__MACOSX/")]
    tables = [name for name in names if name.lower().endswith(_IN_ARCHIVES)]
    if len(tables) > 1:
        raise InputError(f"The archive {shown} holds {listing(tables)}. Unpack the one to use.")
    if not tables:
        raise InputError(
            f"Cannot read {shown}: it is an archive with no table in a known format "
            f"(a model file or an OpenDocument file, perhaps). {_SUPPORTED}"
        )
    return tables[0]
