"""A study's results file, in JSON lines: the settings first, and then one line per finished fit."""

import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

from besovnet.errors import InputError
from besovnet.studies.results import FitResult
from besovnet.tables.files import PathLike, check_writable, write_text

_KIND = "besovnet study"
_FORMAT = 1
_LONGEST_HEADING = 1 << 24


class ResultsFile:
    """The finished fits by (n, replicate). Given a path, each is written as it is added."""

    def __init__(self, path: PathLike | None, settings: dict[str, Any]) -> None:
        self.fits: dict[tuple[int, int], FitResult] = {}
        self._path = None if path is None else Path(path)
        self._heading = json.loads(json.dumps({"kind": _KIND, "format": _FORMAT} | settings))
        self._started = False
        if path is not None:
            check_writable(path)
            if os.path.isfile(path) and os.path.getsize(path):
                self._resume(Path(path))

    def add(self, fit: FitResult) -> None:
        self.fits[fit.n, fit.replicate] = fit
        if self._path is None:
            return
        line = json.dumps(asdict(fit), allow_nan=False) + "\n"
        # The heading waits for the first fit, so that invalid settings leave no file behind.
        if not self._started:
            write_text(self._path, json.dumps(self._heading) + "\n" + line)
            self._started = True
            return
        with open(self._path, "a", encoding="utf-8") as file:
            file.write(line)
            file.flush()
            if self._path.is_file():
                os.fsync(file.fileno())

    def _resume(self, path: Path) -> None:
        with open(path, "rb") as file:
            self._check_heading(file.readline(_LONGEST_HEADING))
            *lines, unfinished = file.read().split(b"\n")
        for number, line in enumerate(lines, start=2):
            try:
                fit = FitResult.from_record(json.loads(line))
            except (ValueError, TypeError, KeyError):
                raise InputError(
                    f"Line {number} of {path} is damaged. Delete that line, and its fit runs again."
                ) from None
            self.fits[fit.n, fit.replicate] = fit
        if unfinished:  # The run was killed in the middle of a write.
            os.truncate(path, path.stat().st_size - len(unfinished))
        self._started = True

    def _check_heading(self, line: bytes) -> None:
        try:
            found = json.loads(line) if line.endswith(b"\n") else None
        except (ValueError, RecursionError):
            found = None
        if not isinstance(found, dict) or found.get("kind") != _KIND:
            raise InputError(f"{self._path} is not a study's results file. Choose another name.")
        changes = [
            f"{name} was {found.get(name)!r:.60} and is now {self._heading.get(name)!r:.60}"
            for name in self._heading | found
            if found.get(name) != self._heading.get(name)
        ]
        if changes:
            raise InputError(
                f"{self._path} holds a study with other settings: {'; '.join(changes)}. "
                "Use the same settings to resume it, or name another results file."
            )
