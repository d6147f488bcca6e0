"""Reads Stata, SPSS and SAS files, with their value labels, date formats and missing codes."""

import io
import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pandas as pd

from besovnet.errors import InputError
from besovnet.tables import limits
from besovnet.tables.conventions import Codebook

# Each display format, with the unit of time in which its values are stored. pyreadstat's own
# conversion knows few of these formats, and wraps a duration at 24 hours.
_TIME_FORMATS = {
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
    """The columns, with declared and tagged missing values as NaN, and their value labels."""
    try:
        import pyreadstat
    except ImportError:
        remedy = "Install it with: pip install pyreadstat"
        raise InputError(f"Reading {shown} needs pyreadstat. {remedy}") from None

    # pyreadstat reads a truncated XPORT or Stata file without an error, so check their ends here.
    unclosed = content.startswith(b"<stata_dta>") and b"</stata_dta>" not in content[-999:]
    if unclosed or (form == "xport" and len(content) % 80):
        raise EOFError("its end is missing")
    if form == "xport" and content.count(b"HEADER RECORD*******MEMB") > 1:
        raise InputError(f"There are several tables in {shown}. Export the one to use.")
    read = partial(getattr(pyreadstat, f"read_{form}"), io.BytesIO(content), encoding=encoding)
    read = partial(read, disable_datetime_conversion=True)
    declared = {"user_missing": True} if form == "sav" else {}
    # Some damaged files crash pyreadstat, so it runs in a separate process.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        _, metadata = pool.submit(read, metadataonly=True, **declared).result()
        rows, columns = metadata.number_rows or 0, metadata.number_columns
        limits.check_shape(rows, columns, shown)
        limits.check_bytes(
            rows * sum(metadata.variable_storage_width.values()), f"Unpacked, {shown}"
        )
        most = limits.CELLS // columns + 1  # Some files do not state their number of rows.
        frame, _ = pool.submit(read, row_limit=most).result()
    limits.check_shape(len(frame), columns, shown)

    codebooks = {}
    for name, values in frame.items():
        is_text = metadata.readstat_variable_types[name] == "string"
        missing = metadata.missing_ranges.get(name, ())
        labels = {
            code: text.strip()
            for code, text in metadata.variable_value_labels.get(name, {}).items()
            # In a numeric column, text codes are tagged missing values.
            if isinstance(code, str) == is_text
            if text.strip() and not any(span["lo"] <= code <= span["hi"] for span in missing)
        }
        style = "" if is_text else metadata.original_variable_types[name] or ""
        if unit := next(
            (unit for start, unit in _TIME_FORMATS.items() if re.match(start, style)), None
        ):
            frame[name] = _times(values.to_numpy(float), unit, form == "sav")
        elif labels:
            codebooks[name] = Codebook(labels, metadata.variable_measure[name] == "ordinal")
    return frame, codebooks


def _times(counts: np.ndarray, unit: str, spss: bool) -> np.ndarray:
    """Convert stored counts to dates, or to hours for a duration. SPSS always stores seconds."""
    milliseconds = np.round(counts * (1 if unit.startswith("ms") else 1000))
    if unit.endswith("duration"):
        return milliseconds / 3.6e6
    start = np.datetime64("1582-10-14" if spss else "1960")
    if spss or unit in ("s", "ms"):
        return start + milliseconds.astype("m8[ms]")
    if unit == "W":  # In Stata, every year has 52 weeks, and week 1 starts on 1 January.
        years, counts = np.divmod(counts, 52)
        start = (start + years.astype("m8[Y]")).astype("M8[D]")
    return (start + counts.astype(f"m8[{unit}]")).astype("M8[ms]")
