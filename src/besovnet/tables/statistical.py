"""The files of Stata, SPSS and SAS, whose columns have labels, formats and missing codes."""

from __future__ import annotations

import io
import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pandas as pd

from besovnet.errors import InputError
from besovnet.tables import limits
from besovnet.tables.cells import Codebook

# A display format, and the unit that its numbers count. pyreadstat's own conversion knows few of
# these formats, and wraps a duration at 24 hours.
_UNITS = {
    r"%-?t[cC][Hh][HhMmSs:._aApP]*$": "ms of a duration",
    r"[DM]?TIME|HHMM|MMSS|TOD|\w+8601TM": "s of a duration",
    r"%-?t[cC]": "ms",
    r"DATETIME|(DATE|MDY)AMPM|DT(DATE|MONYY)|NLDATM|YMDHMS|MOYR|(Q|WK)YR|\w+8601D[NTXZ]": "s",
    r"%-?t?d|(NL|[AEJS])?DATE|(DDMM|MMDD|MM|MON)YY|YY[MQ]|(WEEK|WORD)DAT|JULIAN|\w+8601DA": "D",
    r"%-?tw": "W",
    r"%-?tm": "M",
    r"%-?tq": "3M",
    r"%-?th": "6M",
}


def read_statistical(
    form: str, encoding: str | None, content: bytes, shown: str
) -> tuple[pd.DataFrame, dict[str, Codebook]]:
    """The columns, with a gap for each declared or tagged missing value, and their labels."""
    try:
        import pyreadstat
    except ImportError:
        remedy = "Install it with: pip install pyreadstat"
        raise InputError(f"Reading {shown} needs pyreadstat. {remedy}") from None

    # The library does not miss the last rows of an XPORT file, or the labels at the end of Stata's.
    unclosed = content.startswith(b"<stata_dta>") and b"</stata_dta>" not in content[-999:]
    if unclosed or (form == "xport" and len(content) % 80):
        raise EOFError("its end is missing")
    if form == "xport" and content.count(b"HEADER RECORD*******MEMB") > 1:
        raise InputError(f"There are several tables in {shown}. Export the one to use.")
    read = partial(getattr(pyreadstat, f"read_{form}"), io.BytesIO(content), encoding=encoding)
    read = partial(read, disable_datetime_conversion=True)
    declared = {"user_missing": True} if form == "sav" else {}
    # Some damage crashes the library, so it gets a process of its own.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as apart:
        _, about = apart.submit(read, metadataonly=True, **declared).result()
        rows, columns = about.number_rows or 0, about.number_columns
        limits.check_shape(rows, columns, shown)
        limits.check_bytes(rows * sum(about.variable_storage_width.values()), f"Unpacked, {shown}")
        most = limits.CELLS // columns + 1  # Some files do not state their rows.
        frame, _ = apart.submit(read, row_limit=most).result()
    limits.check_shape(len(frame), columns, shown)

    books = {}
    for name, values in frame.items():
        is_text = about.readstat_variable_types[name] == "string"
        gaps = about.missing_ranges.get(name, ())
        labels = {
            code: text.strip()
            for code, text in about.variable_value_labels.get(name, {}).items()
            if isinstance(code, str) == is_text  # A number's tagged missing values are letters.
            if text.strip() and not any(gap["lo"] <= code <= gap["hi"] for gap in gaps)
        }
        style = "" if is_text else about.original_variable_types[name] or ""
        if unit := next((unit for start, unit in _UNITS.items() if re.match(start, style)), None):
            frame[name] = _times(values.to_numpy(float), unit, form == "sav")
        elif labels:
            books[name] = Codebook(labels, about.variable_measure[name] == "ordinal")
    return frame, books


def _times(counts: np.ndarray, unit: str, spss: bool) -> np.ndarray:
    """Dates, or a duration's hours. SPSS counts seconds whatever the format shows."""
    milliseconds = np.round(counts * (1 if unit.startswith("ms") else 1000))
    if unit.endswith("duration"):
        return milliseconds / 3.6e6
    start = np.datetime64("1582-10-14" if spss else "1960")
    if spss or unit in ("s", "ms"):
        return start + milliseconds.astype("m8[ms]")
    if unit == "W":  # Each of Stata's years has 52 weeks, and starts with the first.
        years, counts = np.divmod(counts, 52)
        start = (start + years.astype("m8[Y]")).astype("M8[D]")
    return (start + counts.astype(f"m8[{unit}]")).astype("M8[ms]")
