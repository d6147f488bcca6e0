"""A study's results file, in JSON lines: the settings first, and then one line per finished fit."""

import json
import math
import os
from dataclasses import asdict
from typing import Any

from besovnet.errors import InputError
from besovnet.studies.results import FitResult
from besovnet.tables.files import PathLike, check_writable, write_text

_KIND = {"kind": "besovnet study", "format": 1}
_LONGEST_HEADING = 1 << 24


def add_fit(path: PathLike, settings: dict[str, Any], fit: FitResult, is_first: bool) -> None:
    """The settings are written with the first fit, so that invalid ones leave no file behind."""
    if is_first:
        write_text(path, json.dumps(_KIND | settings) + "\n")
    with open(path, "a", encoding="utf-8") as file:
        file.write(json.dumps(asdict(fit), allow_nan=False) + "\n")


def read_fits(path: PathLike, settings: dict[str, Any]) -> list[FitResult]:
    """The finished fits in the file, if there is one. It must hold a study with these settings."""
    check_writable(path)
    if not (os.path.isfile(path) and os.path.getsize(path)):
        return []
    with open(path, "rb") as file:
        _check_settings(path, file.readline(_LONGEST_HEADING), _KIND | settings)
        *lines, unfinished = file.read().split(b"\n")
    fits = []
    for number, line in enumerate(lines, start=2):
        try:
            fits.append(_fit_from(json.loads(line)))
        except (ValueError, TypeError, KeyError):
            remedy = "Delete that line, and its fit runs again."
            raise InputError(f"Line {number} of {path} is damaged. {remedy}") from None
    if unfinished:  # The run was killed in the middle of a write.
        os.truncate(path, os.path.getsize(path) - len(unfinished))
    return fits


def _fit_from(record: dict[str, Any]) -> FitResult:
    record["distances"] = tuple(map(float, record["distances"]))
    record["sizes"] = tuple(map(int, record.get("sizes", ())))
    fit = FitResult(**record)
    numbers = [*fit.distances, fit.distance_of_mean, fit.coverage, fit.seconds, fit.rhat or 1]
    if not fit.distances or not all(0 <= number < math.inf for number in numbers):
        raise ValueError("not the record of a fit")
    return fit


def _check_settings(path: PathLike, line: bytes, settings: dict[str, Any]) -> None:
    try:
        found, wanted = json.loads(line), json.loads(json.dumps(settings))
    except (ValueError, RecursionError):
        found = None
    if not isinstance(found, dict) or found.get("kind") != _KIND["kind"]:
        raise InputError(f"{path} is not a study's results file. Choose another name.")
    changes = [
        f"{name} was {found.get(name)!r:.60} and is now {wanted.get(name)!r:.60}"
        for name in wanted | found
        if found.get(name) != wanted.get(name)
    ]
    if changes:
        raise InputError(
            f"{path} holds a study with other settings: {'; '.join(changes)}. "
            "Use the same settings to resume it, or name another results file."
        )
