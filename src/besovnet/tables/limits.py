"""The largest inputs that besovnet accepts. Anything larger is refused early."""

from besovnet.errors import InputError

FILE_BYTES = 2 * 2**30  # for a table's file, both packed and unpacked
COLUMNS = 20_000
CELLS = 250_000_000  # rows times columns, both before and after encoding
CELL_CHARACTERS = 1_000_000
LINE_CHARACTERS = 16_000_000
CATEGORIES = 50_000  # in one column


def check_bytes(size: int, subject: str) -> None:
    if size > FILE_BYTES:
        limit = f"{FILE_BYTES / 2**30:g} GiB"
        raise InputError(f"{subject} is past the limit of {limit}. Use fewer rows or columns.")


def check_shape(rows: int, columns: int, shown: str, noun: str = "columns") -> None:
    if columns > COLUMNS or rows * columns > CELLS:
        size = f"{columns:,} {noun}" + f" of {rows:,} rows or more" * (columns <= COLUMNS)
        limit = f"the limit of {COLUMNS:,} {noun} and {CELLS:,} cells"
        raise InputError(f"There are {size} in {shown}, past {limit}. Use fewer rows or columns.")
