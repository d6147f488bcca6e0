"""Printing. Everything is printed as plain text, so a user's data cannot control the terminal."""

import json
import math
import re
import shlex
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from besovnet.errors import Mention, Message
from besovnet.validation import is_number

# Control characters other than the line feed, marks that reorder text, and lone surrogates.
_UNSAFE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# The flags that are not simply the parameter's name with hyphens.
_FLAGS = {"sample_weight": "weights", "groups": "group", "n_jobs": "jobs", "random_state": "seed"}


def printable(text: object) -> str:
    """`text` with its control characters spelled out, as in `\\x1b`."""
    return _UNSAFE.sub(lambda match: ascii(match.group())[1:-1], str(text))


def flag(name: str) -> str:
    """The command line's spelling of one of the library's parameters."""
    return "--" + _FLAGS.get(name, name).replace("_", "-")


def message_of(problem: BaseException) -> str:
    """The text of an error or a warning, with a flag for each parameter that it mentions."""
    message = problem.args[0] if problem.args else ""
    return "".join(map(_as_typed, message.parts)) if isinstance(message, Message) else str(problem)


def _as_typed(part: str | Mention) -> str:
    if isinstance(part, str) or part.name == "path":  # A model's path is an argument, not a flag.
        return str(part)
    takes_value = part.value not in ("", "True")
    return f"{flag(part.name)} {shlex.quote(part.value)}" if takes_value else flag(part.name)


def say(text: object = "") -> None:
    """Print a result on standard output."""
    print(printable(text), flush=True)


def note(text: object) -> None:
    """Print a remark on standard error, out of the way of piped results."""
    print(printable(text), file=sys.stderr, flush=True)


def print_table(
    header: Sequence[object], rows: Iterable[Sequence[object]], *, title: str | None = None
) -> None:
    """Print aligned columns. Floats get four significant digits, and no cell is cut short."""
    from rich.cells import cell_len

    columns = []
    for name, *values in zip(header, *rows, strict=True):
        texts = [_cell(value) for value in (name, *values)]
        width = max(map(cell_len, texts))
        justify = str.rjust if any(map(is_number, values)) else str.ljust
        # A wide character, as in Chinese, takes two places on the screen.
        texts = [justify(text, width + len(text) - cell_len(text)) for text in texts]
        columns.append([texts[0], "-" * width, *texts[1:]])
    lines = ["  ".join(cells).rstrip() for cells in zip(*columns, strict=True)]
    say("\n".join([title, *lines] if title else lines))


def print_json(value: object) -> None:
    """Print strict JSON: NaN and infinities become null, and unknown objects their `str`."""
    print(json.dumps(_plain(value), indent=2, allow_nan=False), flush=True)


def _cell(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"
    return printable(value).replace("\n", "\\n")


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else str(value)
