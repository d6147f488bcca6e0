"""From a user's table to the network's inputs."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np
import pandas as pd

from besovnet.encoding.choosing import choose_columns
from besovnet.encoding.columns import (
    CYCLES,
    CategoryColumn,
    Column,
    DateColumn,
    NumberColumn,
)
from besovnet.encoding.flags import Flags
from besovnet.encoding.frames import as_frame, is_frame
from besovnet.encoding.scaling import MOST_FOLDS, Ranks, Scale
from besovnet.errors import InputError
from besovnet.tables import limits
from besovnet.tables.cells import Cells, Kind, StrayCell, Style
from besovnet.tables.wording import (
    KEEP,
    SLICE,
    STYLE,
    count,
    find_name,
    from_file,
    listing,
    quote,
    suggestion,
)


@dataclass(frozen=True)
class Encoder:
    """Maps columns to inputs that lie within [-1, 1] on the training rows."""

    parts: tuple[Column, ...]  # one for each column in use
    names: tuple[str, ...]  # every column seen in training, in order
    named: bool  # whether the names came with the data
    notices: tuple[str, ...] = ()
    style: Style = Style()  # noqa: RUF009

    @classmethod
    def fit(cls, X: Any, ranks: bool = False) -> Encoder:
        """Learn the columns of an array, a pandas frame or a Polars frame.

        Of a frame, identifiers and constant columns are left out. An array keeps every column.
        With `ranks`, each unevenly spread column of numbers gets one more input, nearer its ranks.
        """
        frame, named = as_frame(X), is_frame(X)
        _check_size(*frame.shape)
        parts, notices = choose_columns(frame, named, frame.attrs.get(KEEP, ()), ranks)
        style = frame.attrs.get(STYLE, Style())
        encoder = cls(tuple(parts), tuple(frame.columns), named, tuple(notices), style)
        _check_size(len(frame), encoder.inputs)
        return encoder

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the columns in use."""
        return tuple(part.name for part in self.parts)

    @property
    def inputs(self) -> int:
        return sum(part.width for part in self.parts)

    @cached_property
    def groups(self) -> dict[str, list[int]]:
        """Each column's positions among the inputs. A number's or date's own value comes first."""
        groups, start = {}, 0
        for part in self.parts:
            groups[part.name] = list(range(start, start + part.width))
            start += part.width
        return groups

    @property
    def levels(self) -> list[list[int]]:
        """For each category with an input a level, the positions of those inputs."""
        categories = [part for part in self.parts if isinstance(part, CategoryColumn)]
        return [
            self.groups[part.name] for part in categories if part.width > 1 and not part.ordered
        ]

    @property
    def ranked(self) -> dict[int, int]:
        """From the position of a number's scaled input to that of its ranked one, if it has one."""
        names = [part.name for part in self.parts if isinstance(part, NumberColumn) and part.ranks]
        return {self.groups[name][0]: self.groups[name][-1] for name in names}

    @cached_property
    def kinds(self) -> dict[str, Kind]:
        return {part.name: cast(Kind, part.kind) for part in self.parts}

    def describe(self) -> str:
        """The columns in use, kind by kind."""
        titles = {"number": "Numbers", "category": "Categories", "date": "Dates"}
        names = {kind: [p.name for p in self.parts if p.kind == kind] for kind in titles}
        return " ".join(
            f"{titles[kind]}: {listing(names[kind])}." for kind in titles if names[kind]
        )

    def transform(self, X: Any, first_row: int = 0) -> np.ndarray:
        """(rows, inputs). A frame's columns match by name, and an array's by position.

        Where `X` is a slice of a longer table, `first_row` keeps row numbers in errors true.
        """
        frame = self._align(X, first_row)
        inputs = np.empty((len(frame), self.inputs))
        for part, values in self._read(frame):
            start = self.groups[part.name][0]
            inputs[:, start : start + part.width] = part.encode(values)
        return inputs

    def table(self, X: Any) -> pd.DataFrame:
        """The columns in use as floats, datetime64 or labels. `transform` treats it as `X`."""
        return pd.DataFrame(
            {
                part.name: pd.Series(values, dtype=values.dtype)
                for part, values in self._read(self._align(X))
            }
        )

    def flags(self, X: Any, margin: float = 0.0, first_row: int = 0) -> Flags:
        """The rows with unseen categories, unexpected gaps, or values out of the training range.

        `margin` widens the range at each end by that share of its length.
        """
        frame = self._align(X, first_row)
        flags = Flags(len(frame), {}, {}, {})
        for part, values in self._read(frame):
            for flag, mask in part.flags(values, margin).items():
                if mask.any():
                    getattr(flags, flag)[part.name] = mask
        return flags

    def decode(self, inputs: np.ndarray, name: str) -> np.ndarray:
        """One column's values (floats, datetime64 or labels) from (rows, inputs)."""
        part = self._part(name)
        return part.decode(inputs[:, self.groups[part.name]])

    def grid(self, name: str, size: int = 100) -> np.ndarray:
        """`size` values across a column's training range, or all of its categories."""
        return self._part(name).grid(size)

    def encode(self, name: str, values: Any) -> np.ndarray:
        """(len(values), len(groups[name])): the inputs that stand for values of one column."""
        part = self._part(name)
        return part.encode(self._values(part, pd.Series(values, name=part.name)))

    def match(self, names: list[str]) -> dict[str, str]:
        """For each column in use, its name among `names`, which may differ in case and spacing."""
        given = set(names)
        spare = sorted(given - set(self.names))
        found = {name: name if name in given else find_name(name, spare) for name in self.columns}
        if absent := [name for name, match in found.items() if match is None]:
            raise InputError(
                f"The model needs the column{'s' * (len(absent) > 1)} {listing(absent)}, which "
                f"the data lack. {suggestion(absent[0], names)}"
            )
        matched = cast(dict[str, str], found)
        if len(set(matched.values())) < len(matched):
            raise InputError(f"Name the columns exactly as in training: {listing(self.columns)}.")
        return matched

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON values."""
        return {
            "columns": [{"kind": part.kind, **_listed(asdict(part))} for part in self.parts],
            "names": list(self.names),
            "named": self.named,
            "notices": list(self.notices),
            "style": _listed(asdict(self.style)),
        }

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Encoder:
        try:
            style = saved["style"]
            encoder = cls(
                tuple(_column_from_dict(column) for column in saved["columns"]),
                tuple(map(str, saved["names"])),
                bool(saved["named"]),
                tuple(map(str, saved["notices"])),
                Style(style["decimal"], style["date_order"], tuple(map(str, style["missing"]))),
            )
            if not encoder.parts or not set(encoder.columns) <= set(encoder.names):
                raise ValueError("its columns do not agree with its names")
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"The description of the columns is damaged: {error}.") from None
        return encoder

    def _part(self, name: str) -> Column:
        found = find_name(name, self.columns)
        if found is None:
            raise InputError(
                f"The model uses no column {quote(name)}. {suggestion(name, self.columns)}"
            )
        return self.parts[self.columns.index(found)]

    def _align(self, X: Any, first_row: int = 0) -> pd.DataFrame:
        """`X` with the training names on the columns in use."""
        frame = as_frame(X)
        names = list(frame.columns)
        if first_row and not from_file(frame):
            frame = frame.set_axis(pd.RangeIndex(first_row, first_row + len(frame), name=SLICE))
        if is_frame(X) and (self.named or set(self.names) <= set(names)):
            return frame[list(self.match(names).values())].set_axis(self.columns, axis=1)
        for expected in (self.names, self.columns):
            if len(names) == len(expected):
                return frame.set_axis(expected, axis=1)
        raise InputError(
            f"X has {len(names)} features, but BesovRegressor is expecting {len(self.names)} "
            f"features as input: {listing(self.names)}."
        )

    def _read(self, frame: pd.DataFrame) -> Iterator[tuple[Column, np.ndarray]]:
        for part in self.parts:
            yield part, self._values(part, frame[part.name])

    def _values(self, part: Column, values: pd.Series) -> np.ndarray:
        if part.kind == "number" and values.dtype == bool:
            values = values.astype(np.float64)
        try:
            cells = Cells(values, Style(missing=self.style.missing))
            return cells.read(self.kinds[part.name], self.style).to_numpy()
        except StrayCell as error:
            raise InputError(error.message) from None


def _check_size(rows: int, columns: int) -> None:
    if not rows or not columns:
        raise InputError(f"X has {count(rows, 'row')} and {count(columns, 'column')}: no data.")
    if columns > limits.COLUMNS or rows * columns > limits.CELLS:
        raise InputError(
            f"{count(rows, 'row')} of {count(columns, 'input')} are past the limit of "
            f"{limits.COLUMNS:,} inputs and {limits.CELLS:,} cells. Use fewer rows or columns."
        )


def _listed(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: list(item) if isinstance(item, tuple) else item for key, item in fields.items()}


def _column_from_dict(saved: dict[str, Any]) -> Column:
    name = str(saved["name"])
    if saved["kind"] == "number":
        return _number_from_dict(saved)
    if saved["kind"] == "date" and set(saved["cycles"]) <= set(CYCLES):
        return DateColumn(name, _number_from_dict(saved["time"]), tuple(saved["cycles"]))
    if saved["kind"] == "category" and saved["levels"]:
        levels, pooled = (
            tuple(None if level is None else str(level) for level in saved[key])
            for key in ("levels", "pooled")
        )
        pools_unseen = bool(saved.get("pools_unseen", True))
        return CategoryColumn(name, levels, pooled, bool(saved["ordered"]), pools_unseen)
    raise ValueError(f"column {quote(name)} is of no known kind")


def _number_from_dict(saved: dict[str, Any]) -> NumberColumn:
    scale, median = Scale(**saved["scale"]), float(saved["median"])
    finite = all(map(math.isfinite, (scale.low, scale.high, scale.centre, scale.spread, median)))
    ordered = scale.spread > 0 and scale.low <= scale.high
    if not (finite and ordered and scale.folds in range(MOST_FOLDS + 1)):
        raise ValueError(f"column {quote(saved['name'])} has an impossible scale")
    line = saved.get("ranks")
    ranks = Ranks(tuple(line["knots"]), tuple(line["heights"])) if line else None
    return NumberColumn(str(saved["name"]), scale, median, bool(saved["has_gaps"]), ranks)
