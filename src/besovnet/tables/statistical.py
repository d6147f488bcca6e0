"""Reads Stata, SPSS and SAS files, with their value labels, date formats and missing codes."""

import codecs
import io
import os
import pickle
import re
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd

from besovnet.errors import InputError
from besovnet.tables import limits
from besovnet.tables.conventions import Codebook

# The whole names of the display formats, with the unit of time in which their values are stored.
# pyreadstat's own conversion knows few of these formats, and wraps a duration at 24 hours.
_TIME_FORMATS = {
    r"%-?t[cC][Hh][HhMmSs:._aApP]*": "ms of a duration",
    r"(NL|[DM])?TIME|TIMEAMPM|HHMM|HOUR|MMSS|TOD|(IS|[BE])8601(T[MXZ]|LZ)": "s of a duration",
    r"%-?t[cC].*": "ms",
    r"DATETIME|(DATE|MDY)AMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC)|NLDATM\w*|YMDHMS|(MO|Q|WK)YR": "s",
    r"(IS|[BE])8601(D[NTXZ]|LX)": "s",
    r"%-?t?d.*|[AEJS]?DATE|NLDATE\w*|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|MONYY": "D",
    r"YYMON|YEAR|QTRR?|(MON|DOW)NAME|WEEKDAY|(WEEK|WORD)DAT[EX]|JULIAN|(IS|[BE])8601DA": "D",
    r"%-?tw.*": "W",
    r"%-?tm.*": "M",
    r"%-?tq.*": "3M",
    r"%-?th.*": "6M",
}
# This program calls the function that it is sent, and sends back the result or the exception.
_CALLER = """import pickle, sys
try: result = pickle.load(sys.stdin.buffer)()
except Exception as error: result = error
pickle.dump(result, sys.stdout.buffer)"""


def read_statistical(
    content: bytes, kind: str, encoding: str | None, shown: str
) -> tuple[pd.DataFrame, dict[str, Codebook]]:
    """The columns, with declared and tagged missing values as NaN, and their value labels."""
    if not find_spec("pyreadstat"):
        raise InputError(f"Reading {shown} needs one more package: pip install pyreadstat")
    # pyreadstat reads a truncated XPORT or Stata file without an error, so check their ends here.
    unclosed = content.startswith(b"<stata_dta>") and b"</stata_dta>" not in content[-999:]
    if unclosed or (kind == "xport" and len(content) % 80):
        raise EOFError("its end is missing")
    if kind == "xport" and content.count(b"HEADER RECORD*******MEMB") > 1:
        raise InputError(f"There are several tables in {shown}. Export the one to use.")
    frame, metadata = _in_new_process(partial(_parse, content, kind, encoding, shown))

    codebooks = {}
    for name, values in frame.items():
        is_text = metadata.readstat_variable_types[name] == "string"
        spans = metadata.missing_ranges.get(name, ())  # the codes that mean "missing" in SPSS
        labels = {}
        for code, text in metadata.variable_value_labels.get(name, {}).items():
            is_tagged = isinstance(code, str) != is_text  # a missing value such as Stata's .a
            if text.strip() and not (is_tagged or any(s["lo"] <= code <= s["hi"] for s in spans)):
                labels[code] = text.strip()
        style = "" if is_text else metadata.original_variable_types[name] or ""
        style = style.rstrip("0123456789.")  # A format's name may be followed by its width.
        if units := [unit for names, unit in _TIME_FORMATS.items() if re.fullmatch(names, style)]:
            frame[name] = _times(values.to_numpy(float), units[0], kind == "sav")
        elif labels:
            codebooks[name] = Codebook(labels, metadata.variable_measure[name] == "ordinal")
    return frame, codebooks


def _in_new_process(function: Callable[[], Any]) -> Any:
    """Call `function` in a new interpreter, because some damaged files crash pyreadstat.

    multiprocessing would run the user's script again, and cannot start from one of its own workers.
    """
    command, paths = [sys.executable, "-P", "-c", _CALLER], os.pathsep.join(map(str, sys.path))
    sent, environment = pickle.dumps(function), os.environ | {"PYTHONPATH": paths}
    done = subprocess.run(command, input=sent, env=environment, capture_output=True)
    result = RuntimeError("pyreadstat crashed") if done.returncode else pickle.loads(done.stdout)
    if isinstance(result, Exception):
        raise result
    return result


def _parse(content: bytes, kind: str, encoding: str | None, shown: str) -> tuple[pd.DataFrame, Any]:
    import pyreadstat

    if encoding:  # pyreadstat takes iconv's names, most of which are Python's official ones.
        encoding = codecs.lookup(encoding).name.replace("euc_", "euc-").replace("-roman", "intosh")
    read = getattr(pyreadstat, f"read_{kind}")
    read = partial(read, encoding=encoding, disable_datetime_conversion=True)
    declared = {"user_missing": True} if kind == "sav" else {}
    try:
        _, metadata = read(io.BytesIO(content), metadataonly=True, **declared)
        rows, columns = metadata.number_rows or 0, metadata.number_columns
        limits.check_shape(rows, columns, shown)
        size = rows * sum(metadata.variable_storage_width.values())
        limits.check_bytes(size, f"Unpacked, {shown}")
        most = limits.CELLS // columns + 1  # Some files do not state their number of rows.
        frame, _ = read(io.BytesIO(content), row_limit=most)
    except pyreadstat.ReadstatError as error:
        is_about_text = re.search("encoding|character set", str(error))
        raise (UnicodeError if is_about_text else ValueError)(str(error)) from None
    limits.check_shape(len(frame), columns, shown)
    return frame, metadata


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
