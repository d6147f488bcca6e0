"""How one column of each kind becomes inputs of the network, and how to get it back."""

from __future__ import annotations

import re
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Literal

import numpy as np
import pandas as pd

from besovnet.encoding.scaling import Ranks, Scale, Scales
from besovnet.tables.cells import Kind
from besovnet.tables.labels import are_truths, gist, truth
from besovnet.tables.values import as_objects, as_text

MISSING_LABEL = "(missing)"
OTHER_LABEL = "(other)"

Flag = Literal["unseen", "outside", "missing"]
Labels = tuple[str | None, ...]

_DAY = 86_400.0
_YEAR = 365.2425 * _DAY
CYCLES = {"year": 2, "week": 1, "day": 2}  # how many inputs each takes


@dataclass(frozen=True)
class NumberColumn:
    """One scaled input. A gap takes the median, and if training had gaps an input marks them.

    With `ranks`, a last input repeats the first, more evenly spread.
    """

    kind: ClassVar[Kind] = "number"
    name: str
    scale: Scale
    median: float
    has_gaps: bool
    ranks: Ranks | None = None

    def __post_init__(self) -> None:
        if not np.isfinite(self.median):
            raise ValueError("a column has an impossible median")

    @classmethod
    def fit(cls, name: str, values: np.ndarray, ranks: bool = False) -> NumberColumn:
        present = values[~np.isnan(values)]
        if not len(present):
            return cls(name, Scale.linear(0.0, 0.0), 0.0, False)
        scale, median = Scale.fit(present), 2 * float(np.median(present / 2))
        ranked = Ranks.fit(scale.forward(present)) if ranks else None
        return cls(name, scale, median, len(present) < len(values), ranked)

    @property
    def width(self) -> int:
        return 1 + self.has_gaps + (self.ranks is not None)

    @property
    def constant(self) -> bool:
        return self.scale.low == self.scale.high and not self.has_gaps

    def encode(self, values: np.ndarray) -> np.ndarray:
        inputs = np.empty((len(values), self.width))
        self._alone.encode(values[:, None], inputs)
        return inputs

    def decode(self, block: np.ndarray) -> np.ndarray:
        values = self.scale.inverse(block[:, 0])
        return np.where(block[:, 1] > 0, np.nan, values) if self.has_gaps else values

    def grid(self, size: int) -> np.ndarray:
        values = self.scale.inverse(np.linspace(-1, 1, size))
        return np.clip(values, self.scale.low, self.scale.high)

    def flags(self, values: np.ndarray, margin: float) -> dict[Flag, np.ndarray]:
        return {k: masks[:, 0] for k, masks in self._alone.flags(values[:, None], margin).items()}

    @cached_property
    def _alone(self) -> Numbers:
        return Numbers([self], [0])


class Numbers:
    """Columns of numbers side by side. One row of many columns then costs as little as one cell."""

    def __init__(self, parts: Sequence[NumberColumn], starts: Sequence[int]) -> None:
        self.names, self.starts = [part.name for part in parts], np.array(starts, int)
        self.scales = Scales([part.scale for part in parts])
        self.medians = np.array([part.median for part in parts])
        self.gapped = np.array([part.has_gaps for part in parts], bool)
        self.ranked = np.array([part.ranks is not None for part in parts], bool)
        self.lines = Ranks.stacked([part.ranks for part in parts if part.ranks])

    def encode(self, values: np.ndarray, inputs: np.ndarray) -> None:
        """Fill these columns' places in `inputs`, from values of shape (rows, columns)."""
        gaps = np.isnan(values)
        inputs[:, self.starts] = scaled = self.scales.forward(np.where(gaps, self.medians, values))
        inputs[:, self.starts[self.gapped] + 1] = 2.0 * gaps[:, self.gapped] - 1
        if self.ranked.any():
            last = (self.starts + 1 + self.gapped)[self.ranked]
            inputs[:, last] = Ranks.along(self.lines, scaled[:, self.ranked])

    def flags(self, values: np.ndarray, margin: float) -> dict[Flag, np.ndarray]:
        outside = (values < self.scales.low) | (values > self.scales.high)
        if margin and outside.any():
            outside &= self.scales.flat | (np.abs(self.scales.forward(values)) > 1 + 2 * margin)
        return {"outside": outside, "missing": np.isnan(values) & ~self.gapped}


@dataclass(frozen=True)
class DateColumn:
    """The time as a number, then its place in each cycle that the training dates went through."""

    kind: ClassVar[Kind] = "date"
    name: str
    time: NumberColumn  # in seconds since 1970, on the column's own clock
    cycles: tuple[Literal["year", "week", "day"], ...]

    @classmethod
    def fit(cls, name: str, values: np.ndarray) -> DateColumn:
        seconds = _seconds(values)
        time = NumberColumn.fit(name, seconds)
        span = time.scale.high - time.scale.low
        distinct = np.unique(seconds[~np.isnan(seconds)])
        step = np.median(np.diff(distinct)) if len(distinct) > 1 else np.inf
        # Yearly, weekly or daily rows say nothing of the cycle that they step over.
        seen = {
            "year": span >= 1.9 * _YEAR and step < _YEAR / 3,
            "week": span >= 21 * _DAY and step < 4 * _DAY,
            "day": span >= 2 * _DAY and len(np.unique(distinct % _DAY // 3600)) > 2,
        }
        return cls(name, time, tuple(c for c in CYCLES if seen[c]))  # type: ignore[misc]

    @property
    def width(self) -> int:
        return self.time.width + sum(CYCLES[cycle] for cycle in self.cycles)

    @property
    def constant(self) -> bool:
        return self.time.constant

    def encode(self, values: np.ndarray) -> np.ndarray:
        seconds = _seconds(values)
        parts = [self.time.encode(seconds)]
        for cycle in self.cycles:
            if cycle == "week":  # From Monday at -1 to Sunday at 1; 1970 began on a Thursday.
                waves = [(seconds // _DAY + 3) % 7 / 3 - 1]
            else:
                angle = 2 * np.pi * (seconds / (_YEAR if cycle == "year" else _DAY) % 1)
                waves = [np.sin(angle), np.cos(angle)]
            parts.append(np.nan_to_num(np.column_stack(waves)))
        return np.hstack(parts)

    def decode(self, block: np.ndarray) -> np.ndarray:
        return _times(self.time.decode(block))

    def grid(self, size: int) -> np.ndarray:
        return _times(self.time.grid(size))

    def flags(self, values: np.ndarray, margin: float) -> dict[Flag, np.ndarray]:
        return self.time.flags(_seconds(values), margin)


@dataclass(frozen=True)
class CategoryColumn:
    """An input for each level, 1 on its rows and -1 elsewhere; None is the level of gaps.

    A new category is -1 on every input, less a trace on the first that stands for its name. The
    `pooled` rare levels share the last input. Two levels, or `ordered` ones, lie along a single
    input, on which a new category is at 0. So is a gap among
    ordered levels, which a second input marks.
    """

    kind: ClassVar[Kind] = "category"
    name: str
    levels: Labels
    pooled: Labels = ()
    ordered: bool = False
    absent: Labels = ()  # ordered levels that have their place, though no training row had them
    pools_unseen: bool = True  # in models of format 1, a new category joins the pooled ones
    names_unseen: bool = False  # from format 3, each new category can be told from the others

    def __post_init__(self) -> None:
        if not self.levels:
            raise ValueError("a category has no levels")

    @classmethod
    def fit(cls, name: str, values: pd.Series, most: int) -> CategoryColumn:
        """`values` have the dtype category. Past `most` levels, the rarest are pooled."""
        # Levels stand in order of appearance, so that their spelling cannot change a fit.
        counts = Counter(as_objects(as_text(values)))
        if values.dtype.ordered and len(counts) > 1:
            order = (*values.dtype.categories, *[None] * (None in counts))
            return cls(name, order, (), True, tuple(x for x in order if x not in counts), False)
        common = dict(counts.most_common(most - (len(counts) > most)))
        pooled = tuple(level for level in counts if level not in common)
        return cls(name, tuple(x for x in counts if x in common), pooled, False, (), False, True)

    @property
    def width(self) -> int:
        return self._inputs.shape[1]

    @property
    def constant(self) -> bool:
        return len(self.levels) < 2

    def encode(self, values: np.ndarray) -> np.ndarray:
        inputs = self._inputs[codes := self._codes(values)]
        if self.names_unseen and self.width > 1 and (new := codes < 0).any():
            names = [zlib.crc32(str(label).encode(errors="replace")) for label in values[new]]
            inputs[new, 0] -= (1 + np.array(names) % 2**24) / 2**32
        return inputs

    def decode(self, block: np.ndarray) -> np.ndarray:
        known = self._inputs[: len(self.levels) + (not self.ordered and self.width > 1)]
        nearest = (block @ known.T - (known**2).sum(axis=1) / 2).argmax(axis=1)
        if len(known) > len(self.levels):
            nearest[block.max(axis=1) <= 0] = -1
        labels = [MISSING_LABEL if level is None else level for level in self.levels]
        return np.array([*labels, OTHER_LABEL], dtype=object)[nearest]

    def grid(self, size: int) -> np.ndarray:
        labels = [MISSING_LABEL if x is None else x for x in self.levels if x not in self.absent]
        if not self.ordered:
            labels.sort(key=lambda text: (text == MISSING_LABEL, _natural(text)))
        return np.array(labels + [OTHER_LABEL] * bool(self.pooled), dtype=object)

    def flags(self, values: np.ndarray, margin: float) -> dict[Flag, np.ndarray]:
        codes, gaps = self._codes(values), pd.isna(values)
        unknown = np.isin(codes, [-1, *(self._exact[level] for level in self.absent)])
        return {"unseen": unknown & ~gaps, "missing": unknown & gaps}

    @cached_property
    def _inputs(self) -> np.ndarray:
        """A row of inputs for each level, then one for pooled levels and one for new ones."""
        size, gaps = len(self.levels), self.ordered and None in self.levels
        if not self.ordered and size > 2:
            inputs = 2 * np.eye(size + 2, size + bool(self.pooled)) - 1
            return inputs[[*range(size + 1), size if self.pools_unseen else -1]]
        line = np.linspace(-1, 1, size - gaps) * (size - gaps > 1)
        marks = np.where(np.arange(size + 2) == size - 1, 1.0, -1.0)
        return np.column_stack([np.append(line, np.zeros(2 + gaps)), marks])[:, : 1 + gaps]

    @cached_property
    def _exact(self) -> dict[str | None, int]:
        exact = dict.fromkeys(self.pooled, len(self.levels))
        exact |= {level: code for code, level in enumerate(self.levels)}
        for gap in (None, MISSING_LABEL, "-"):
            exact.setdefault(gap, exact.get(None, -1))
        if self.pooled:
            exact.setdefault(OTHER_LABEL, len(self.levels))
        return exact

    def _codes(self, values: np.ndarray) -> np.ndarray:
        """Each value's place in `levels`; the next place if it is pooled; -1 if it is new."""
        positions, distinct = pd.factorize(values)
        codes = [self._exact.get(label) for label in [*distinct, None]]
        if None in codes:
            loose: dict[str, int] = {}
            key = truth if are_truths(filter(None, self.levels)) else gist
            for level, code in self._exact.items():
                if level is not None:
                    loose[key(level)] = code if loose.get(key(level), code) == code else -1
            codes = [*(self._exact.get(x, loose.get(key(x), -1)) for x in distinct), codes[-1]]
        return np.array(codes)[positions]


Column = NumberColumn | DateColumn | CategoryColumn


def _natural(label: str) -> str:
    return re.sub(r"\d+", lambda digits: digits.group().zfill(20), label.casefold())


def _seconds(times: np.ndarray) -> np.ndarray:
    times = np.asarray(times, "datetime64[us]")
    return np.where(np.isnat(times), np.nan, times.astype(np.int64) / 1e6)


def _times(seconds: np.ndarray) -> np.ndarray:
    milliseconds = np.round(np.nan_to_num(seconds) * 1e3).astype(np.int64)
    return np.where(np.isnan(seconds), np.datetime64("NaT"), milliseconds.astype("datetime64[ms]"))
