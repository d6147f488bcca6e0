"""The encoder, which maps a user's table to the network's inputs."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple, Self, cast

import numpy as np
import pandas as pd

from besovnet.encoding.columns import CategoryColumn, Column, NumberBatch, NumberColumn, fit_columns
from besovnet.encoding.flags import Flags
from besovnet.encoding.inputs import MARGIN, is_frame, rounded, take, with_names
from besovnet.encoding.scaling import Scale
from besovnet.errors import InputError, warn
from besovnet.posterior.unknown import UNKNOWN
from besovnet.tables import limits
from besovnet.tables.cells import Cells
from besovnet.tables.conventions import Kind, Style, Trained
from besovnet.tables.dates import Zone
from besovnet.tables.table import Table
from besovnet.tables.values import label
from besovnet.tables.wording import find_name, listing, quote, suggestion
from besovnet.validation import is_whole

_BLOCK_CELLS = 2**21  # how many inputs are encoded at a time
_MAX_LISTED = 500  # Users check the list of columns, so `describe` shows this many of each kind.


class Parsed(NamedTuple):
    """The values of the columns in use."""

    numbers: np.ndarray  # (rows, columns of numbers)
    others: dict[str, np.ndarray]  # datetime64 or labels
    coded: dict[str, np.ndarray]  # masks of the numbers that were codes for "missing", and are NaN


@dataclass(frozen=True)
class Encoder:
    """Maps columns to inputs that lie within [-1, 1] on the training rows."""

    parts: tuple[Column, ...]  # one for each column in use
    names: tuple[str, ...]  # every column seen in training, in order
    named: bool  # whether the names came with the data
    notices: tuple[str, ...] = ()
    style: Style = field(default_factory=Style)
    # From format 4 on, a missing value where training had none is UNKNOWN, and new rows may have
    # codes for it. Before, it was the median or a new level.
    marks_missing: bool = False
    mixed: tuple[str, ...] = ()  # Gaps in these columns are UNKNOWN, though training had some.

    def __post_init__(self) -> None:
        if not self.parts or not set(self.mixed) <= set(self.columns) <= set(self.names):
            raise ValueError("the encoder's columns do not agree with its names")

    @classmethod
    def fit(cls, X: Any, ranks: bool = False) -> Self:
        """Learn the columns of an array, a sparse matrix, a pandas frame or a Polars frame."""
        return cls.fit_typed(X, ranks)[0]

    @classmethod
    def fit_typed(
        cls, X: Any, ranks: bool = False, y: Any = None, squashes: bool = True
    ) -> tuple[Self, pd.DataFrame]:
        """The encoder, and the columns in use as numbers, dates and pandas categories.

        A frame's identifiers and constant columns are left out, but an array keeps every column.
        With `ranks`, each unevenly spread number gets a second input that is closer to its ranks.
        Codes for "missing" are looked for only with `y`, which helps to tell them from real values.
        """
        (data, names), named = with_names(X), is_frame(X)
        if not named and data.dtype.kind in "bf":
            data = data.astype(np.float64, copy=False)
        table = Table(pd.DataFrame(data, copy=False).set_axis(names, axis=1))
        limits.check_shape(len(data), len(names), "X")
        dtypes = table.cells.dtypes.items()
        optional = {n: named and dtype.kind != "f" and dtype != "category" for n, dtype in dtypes}
        typed = table.frame(table.names, inputs=optional)
        parts = fit_columns(typed, ranks, squashes, y, table.notices)
        if named and (varying := [part for part in parts if not part.constant]):
            if constant := [part.name for part in parts if part.constant]:
                table.notices.append(f"Left out as empty or constant: {listing(constant)}.")
            parts = varying
        notices = tuple(table.notices)
        encoder = cls(tuple(parts), tuple(names), named, notices, table.style, marks_missing=True)
        limits.check_shape(len(data), encoder.inputs, "the encoded X", "inputs")
        return encoder, typed[list(encoder.columns)]

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The names of the columns in use."""
        return tuple(part.name for part in self.parts)

    @cached_property
    def inputs(self) -> int:
        return sum(part.width for part in self.parts)

    @cached_property
    def groups(self) -> dict[str, list[int]]:
        """Each column's positions among the inputs. A number's or date's own value comes first."""
        ends = zip(self.parts, accumulate(part.width for part in self.parts), strict=True)
        return {part.name: list(range(end - part.width, end)) for part, end in ends}

    @property
    def levels(self) -> list[list[int]]:
        """For each one-hot encoded category, the positions of its inputs."""
        unordered = [p for p in self.parts if isinstance(p, CategoryColumn) and not p.ordered]
        return [self.groups[part.name] for part in unordered if part.width > 1]

    @property
    def ranked(self) -> dict[int, int]:
        """For each column with a rank input, the position of its main input and of that one."""
        names = [part.name for part in self.parts if isinstance(part, NumberColumn) and part.ranks]
        return {self.groups[name][0]: self.groups[name][-1] for name in names}

    def linear_inputs(self, inputs: np.ndarray) -> np.ndarray:
        """The inputs for a linear baseline, with asinh scaling undone and no rank inputs."""
        inputs = inputs.copy()
        for part in self.parts:
            if isinstance(part, NumberColumn) and (scale := part.scale).folds:
                own = inputs[:, self.groups[part.name][0]]
                own[:] = Scale.linear(scale.low, scale.high).forward(scale.inverse(own))
        return np.delete(inputs, list(self.ranked.values()), axis=1)

    @cached_property
    def kinds(self) -> dict[str, Kind]:
        return {part.name: part.kind for part in self.parts}

    @property
    def labels(self) -> set[str]:
        """The levels of all the categories."""
        return {level for column in self._trained.values() for level in column.labels if level}

    def describe(self) -> str:
        """Sentences that list the columns in use by kind."""
        sentences = []
        for kind, title in {"number": "Numbers", "category": "Categories", "date": "Dates"}.items():
            if names := [part.name for part in self.parts if part.kind == kind]:
                sentences.append(f"{title}: {listing(names, _MAX_LISTED)}.")
        return " ".join(sentences)

    def transform(self, X: Any, chosen: bool = False) -> np.ndarray:
        """The inputs, as (rows, inputs). A frame is matched by name, and an array by position.

        Values that the user has `chosen` for a question are never taken for new codes.
        """
        return self._inputs(self._parse(X, chosen=chosen))

    def blocks(self, X: Any) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield the rounded inputs of a checked table in blocks, then warn of any flags."""
        size, flags = max(1024, _BLOCK_CELLS // max(self.inputs, X.shape[1])), Flags(len(X), {})
        for start in range(0, max(len(X), 1), size):
            rows = slice(start, start + size)
            values = self._parse(take(X, rows) if len(X) > size else X, first_row=start)
            yield rows, rounded(self._inputs(values))
            for key, mask in self._flags(values, MARGIN).masks.items():
                flags.masks.setdefault(key, np.zeros(len(X), bool))[rows] = mask
        for sentence in flags.sentences():
            warn(sentence)
        if self.named and not is_frame(X) and len(self.names) > 1:
            fault = "X has no column names, but the model was fitted with them"
            warn(f"{fault}, so the training order is assumed. Pass a frame to match them by name.")

    def read(self, table: Table) -> pd.DataFrame:
        """The columns in use from a file's table, read as they were in training."""
        names = self.match(table.names)
        trained = {own: self._trained[name] for name, own in names.items()}
        return table.as_trained(trained, self.style).set_axis(list(names), axis=1)

    def table(self, X: Any, chosen: bool = False) -> pd.DataFrame:
        """The columns in use as floats, datetime64 or labels, which `transform` also accepts."""
        read = self._by_name(self._parse(X, chosen=chosen))
        return pd.DataFrame({n: pd.Series(read[n], dtype=read[n].dtype) for n in self.columns})

    def flags(self, X: Any, margin: float = 0.0) -> Flags:
        """Flag unseen categories, unexpected missing values, and values outside the training range.

        `margin` widens the range at each end by that share of its length.
        """
        return self._flags(self._parse(X), margin)

    def decode(self, inputs: np.ndarray, name: str) -> np.ndarray:
        """Recover a category's labels from encoded rows."""
        part = cast(CategoryColumn, self._part(name))
        return part.decode(inputs[:, self.groups[part.name]])

    def grid(self, name: str, size: int = 100) -> np.ndarray:
        """`size` values across a column's training range, or all of its categories."""
        return self._part(name).grid(size)

    def encode(self, name: str, values: Any) -> np.ndarray:
        """The inputs for chosen values of one column: (len(values), len(groups[name]))."""
        alone = self.alone(name)
        return alone.transform(pd.Series(values, name=alone.names[0]).to_frame(), chosen=True)

    def alone(self, name: str) -> Self:
        """The encoder of this column by itself."""
        part = self._part(name)
        return replace(self, parts=(part,), names=(part.name,), mixed=())

    def name_of(self, column: Any) -> str:
        """A column in use, from its name or position. None stands for the only one."""
        if column is None:
            if len(self.columns) > 1:
                raise InputError(f"Name one of the model's columns: {listing(self.columns)}.")
            return self.columns[0]
        name = find_name(str(column), self.names)
        if name is None and is_whole(column):
            if not 0 <= column <= (last := len(self.names) - 1):
                raise InputError(f"X has no column {column}: positions run from 0 to {last}.")
            name = self.names[column]
        if name is None:
            hint = suggestion(str(column), self.columns)
            raise InputError(f"The model has no column {quote(column)}. {hint}")
        if name not in self.columns:
            raise InputError(f"Column {quote(name)} was left out of the fit, so it has no effect.")
        return name

    def match(self, names: list[str]) -> dict[str, str]:
        """For each column in use, its name among `names`, which may differ in case and spacing."""
        given = set(names)
        spare = sorted(given.difference(self.names))
        found = {name: name if name in given else find_name(name, spare) for name in self.columns}
        if absent := [name for name, match in found.items() if match is None]:
            fault = f"the column{'s' * (len(absent) > 1)} {listing(absent)}, which the data lack"
            raise InputError(f"The model needs {fault}. {suggestion(absent[0], names)}")
        if len(set(found.values())) < len(found):
            raise InputError(f"Name the columns exactly as in training: {listing(self.columns)}.")
        return cast(dict[str, str], found)

    @cached_property
    def _trained(self) -> dict[str, Trained]:
        """How each column was read in training. Format 1 has no zones, since it used UTC."""
        trained = {}
        for part in self.parts:
            levels = part.levels + part.pooled if isinstance(part, CategoryColumn) else ()
            zone = self.style.zones.get(part.name) or Zone("UTC")
            trained[part.name] = Trained(part.kind, frozenset((None, *levels)), zone)
        return trained

    @cached_property
    def _numbers(self) -> NumberBatch:
        parts = [part for part in self.parts if isinstance(part, NumberColumn)]
        return NumberBatch(parts, [self.groups[part.name][0] for part in parts])

    @cached_property
    def _others(self) -> dict[str, Column]:
        return {part.name: part for part in self.parts if part.kind != "number"}

    @cached_property
    def _stated(self) -> Style:
        return replace(self.style, decimal=None, date_order=None)

    def _part(self, name: str) -> Column:
        return self.parts[self.columns.index(self.name_of(name))]

    def _by_name(self, values: Parsed) -> dict[str, np.ndarray]:
        return dict(zip(self._numbers.names, values.numbers.T, strict=True)) | values.others

    def _positions(self, names: list[str], named: bool) -> np.ndarray:
        """The position in `names` of each column in use, with the numeric columns first."""
        if named and (self.named or set(self.columns) <= set(names)):
            own = {theirs: ours for ours, theirs in self.match(names).items()}
            positions = {own[name]: at for at, name in enumerate(names) if name in own}
        elif len(names) in (len(self.names), len(self.columns)):
            expected = self.names if len(names) == len(self.names) else self.columns
            positions = {name: at for at, name in enumerate(expected)}
        else:
            expects = f"BesovRegressor is expecting {len(self.names)} features as input"
            raise InputError(f"X has {len(names)} features, but {expects}: {listing(self.names)}.")
        return np.array([positions[name] for name in [*self._numbers.names, *self._others]])

    def _parse(self, X: Any, first_row: int = 0, chosen: bool = False) -> Parsed:
        """Parse the columns in use. For speed, those of numeric dtype are converted together.

        If `X` is a slice of a longer table, `first_row` is its offset, for row numbers in errors.
        """
        data, names = with_names(X)
        positions, size = self._positions(names, is_frame(X)), len(self._numbers.names)
        if isinstance(data, np.ndarray) and data.dtype.kind in "biuf":
            numbers = data.take(positions[:size], axis=1).astype(np.float64, copy=False)
        else:
            data = data if is_frame(data) else pd.DataFrame(data)
            is_numeric = np.array([dtype.kind in "biuf" for dtype in data.dtypes.tolist()])
            ready = is_numeric[positions[:size]]
            numbers = np.full((len(data), size), np.inf)
            block = data.take(positions[:size][ready], axis=1)
            numbers[:, ready] = block.to_numpy(np.float64, na_value=np.nan)
        if self.style.missing:
            numbers[np.isin(numbers, self._stated.missing_codes)] = np.nan
        # Infinity marks a column that still needs parsing. Parsing refuses a real infinity.
        for j in np.flatnonzero(np.isinf(numbers).any(axis=0)):
            numbers[:, j] = self._column(self._numbers.names[j], data, positions[j], first_row)
        places = zip(self._others, positions[size:], strict=True)
        others = {name: self._column(name, data, at, first_row) for name, at in places}
        coded = self._numbers.blank_codes(numbers, chosen) if self.marks_missing else {}
        return Parsed(numbers, others, coded)

    def _column(self, name: str, data: Any, at: int, first_row: int) -> np.ndarray:
        values = data[data.columns[at]] if is_frame(data) else pd.Series(data[:, at])
        trained = self._trained[name]
        # For a few rows, plain Python is faster than Arrow.
        if trained.kind == "category" and len(values) < 100:
            labels = [label(cell) for cell in values.array]
            if trained.labels.issuperset(labels):
                return np.array(labels, dtype=object)
        if trained.kind == "number" and values.dtype.kind == "b":
            values = values.astype(np.float64)
        values = values if values.name == name else values.rename(name)
        return Cells(values, self._stated, first_row=first_row).read_as(trained, self.style)

    def _inputs(self, values: Parsed) -> np.ndarray:
        inputs = np.empty((len(values.numbers), self.inputs))
        self._numbers.encode(values.numbers, inputs)
        for name, part in self._others.items():
            start = self.groups[name][0]
            inputs[:, start : start + part.width] = part.encode(values.others[name])
        has_gaps = any(pd.isna(each).any() for each in (values.numbers, *values.others.values()))
        if has_gaps and self.marks_missing:
            columns = self._by_name(values)
            unknown = {name: pd.isna(columns[name]) for name in self.mixed}
            for name, mask in (unknown | self._flags(values, 0.0).of("missing")).items():
                if not self._part(name).constant:
                    inputs[np.ix_(mask, np.array(self.groups[name]))] = UNKNOWN
        return inputs

    def _flags(self, values: Parsed, margin: float) -> Flags:
        masks = {("coded", name): mask for name, mask in values.coded.items()}
        for kind, found in self._numbers.flags(values.numbers, margin).items():
            for j in np.flatnonzero(found.any(axis=0)):
                masks[kind, self._numbers.names[j]] = found[:, j]
        for name, part in self._others.items():
            own = part.flags(values.others[name], margin)
            masks |= {(kind, name): mask for kind, mask in own.items() if mask.any()}
        return Flags(len(values.numbers), masks)
