"""How one column of each kind becomes inputs of the network, and how to get it back."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
import pandas as pd

from besovnet.encoding.scaling import Ranks, Scale

MISSING_LABEL = "(missing)"
OTHER_LABEL = "(other)"

Flag = Literal["unseen", "outside", "missing"]

_DAY = 86_400.0
_YEAR = 365.2425 * _DAY
CYCLES = {"year": 2, "week": 1, "day": 2}  # how many inputs each takes
_TRUTH = dict.fromkeys(("true", "yes", "y", "t", "wahr", "vrai"), "1") | dict.fromkeys(
    ("false", "no", "n", "f", "falsch", "faux"), "0"
)


@dataclass(frozen=True)
class NumberColumn:
    """One scaled input. A gap takes the median, and if training had gaps an input marks them.

    With `ranks`, a last input repeats the first, more evenly spread.
    """

    kind: ClassVar[str] = "number"
    name: str
    scale: Scale
    median: float
    has_gaps: bool
    ranks: Ranks | None = None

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
        gaps = np.isnan(values)
        scaled = self.scale.forward(np.where(gaps, self.median, values))
        inputs = [scaled, 2.0 * gaps - 1] if self.has_gaps else [scaled]
        return np.column_stack([*inputs, self.ranks.forward(scaled)] if self.ranks else inputs)

    def decode(self, block: np.ndarray) -> np.ndarray:
        values = self.scale.inverse(block[:, 0])
        return np.where(block[:, 1] > 0, np.nan, values) if self.has_gaps else values

    def grid(self, size: int) -> np.ndarray:
        values = self.scale.inverse(np.linspace(-1, 1, size))
        return np.clip(values, self.scale.low, self.scale.high)

    def flags(self, values: np.ndarray, margin: float) -> dict[Flag, np.ndarray]:
        outside = (values < self.scale.low) | (values > self.scale.high)
        if margin and self.scale.low < self.scale.high:
            outside[outside] = np.abs(self.scale.forward(values[outside])) > 1 + 2 * margin
        return {"outside": outside, "missing": np.isnan(values) & (not self.has_gaps)}


@dataclass(frozen=True)
class DateColumn:
    """The time as a number, then its place in each cycle that the training dates went through."""

    kind: ClassVar[str] = "date"
    name: str
    time: NumberColumn  # in seconds since 1970
    cycles: tuple[str, ...]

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
        return cls(name, time, tuple(cycle for cycle in CYCLES if seen[cycle]))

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

    Two levels, or `ordered` ones, lie along a single input, on which a new category is at 0.
    Otherwise it is -1 on every input. The `pooled` rare levels share the last input.
    """

    kind: ClassVar[str] = "category"
    name: str
    levels: tuple[str | None, ...]
    pooled: tuple[str | None, ...] = ()
    ordered: bool = False
    pools_unseen: bool = False  # in models of format 1, a new category joins the pooled ones

    @classmethod
    def fit(
        cls, name: str, values: np.ndarray, most: int, order: list[str] | None = None
    ) -> CategoryColumn:
        if "+" not in values:  # A dash is a gap, except where it is a sign.
            values = np.where(values == "-", np.array(None), values)
        # Levels stand in order of appearance, so that their spelling cannot change a fit.
        counts = Counter(values)
        if order is not None and None not in counts:
            return cls(name, tuple(x for x in dict.fromkeys(order) if x in counts), ordered=True)
        if len(counts) <= most:
            return cls(name, tuple(counts))
        common = {level for level, _ in counts.most_common(most - 1)}
        levels = tuple(level for level in counts if level in common)
        return cls(name, levels, tuple(level for level in counts if level not in common))

    @property
    def width(self) -> int:
        return 1 if self._on_a_line else len(self.levels) + bool(self.pooled)

    @property
    def constant(self) -> bool:
        return len(self.levels) < 2

    def encode(self, values: np.ndarray) -> np.ndarray:
        codes = self._codes(values)
        if self._on_a_line:
            return np.append(self._positions, 0.0)[codes][:, None]
        if self.pooled and self.pools_unseen:
            codes = np.where(codes < 0, len(self.levels), codes)
        return np.where(codes[:, None] == np.arange(self.width), 1.0, -1.0)

    def decode(self, block: np.ndarray) -> np.ndarray:
        labels = np.array([*self._labels, OTHER_LABEL], dtype=object)
        if self._on_a_line:
            return labels[np.abs(block - self._positions).argmin(axis=1)]
        return labels[np.where(block.max(axis=1) > 0, block.argmax(axis=1), -1)]

    def grid(self, size: int) -> np.ndarray:
        labels = self._labels
        if not self.ordered:
            labels.sort(key=lambda text: (text == MISSING_LABEL, _natural(text)))
        return np.array(labels + [OTHER_LABEL] * bool(self.pooled), dtype=object)

    def flags(self, values: np.ndarray, margin: float) -> dict[Flag, np.ndarray]:
        unknown, gaps = self._codes(values) < 0, pd.isna(values)
        return {"unseen": unknown & ~gaps, "missing": unknown & gaps}

    @property
    def _on_a_line(self) -> bool:
        return self.ordered or len(self.levels) <= 2

    @property
    def _positions(self) -> np.ndarray:
        return np.zeros(1) if self.constant else np.linspace(-1, 1, len(self.levels))

    @property
    def _labels(self) -> list[str]:
        return [MISSING_LABEL if level is None else level for level in self.levels]

    def _codes(self, values: np.ndarray) -> np.ndarray:
        """Each value's place in `levels`; the next place if it is pooled; -1 if it is new."""
        exact = dict.fromkeys(self.pooled, len(self.levels))
        exact |= {level: code for code, level in enumerate(self.levels)}
        for gap in (MISSING_LABEL, "-"):
            exact.setdefault(gap, exact.get(None, -1))
        positions, distinct = pd.factorize(values)
        loose: dict[str, int] = {}
        gist = _truth if _are_truths(filter(None, self.levels)) else _gist
        if any(value not in exact for value in distinct):
            for level, code in exact.items():
                if level is not None:
                    key = gist(level)
                    loose[key] = code if loose.get(key, code) == code else -1
        codes = [exact[x] if x in exact else loose.get(gist(x), -1) for x in distinct]
        return np.array([*codes, exact.get(None, -1)])[positions]


Column = NumberColumn | DateColumn | CategoryColumn


def unify_spellings(labels: np.ndarray) -> tuple[np.ndarray, list[tuple[str, str]]]:
    """Merge labels that differ only in case, and the spellings of true and false.

    Short codes, such as the genotypes Aa and AA, stay apart. Also returns the merged pairs.
    """
    positions, distinct = pd.factorize(labels)
    truths = _are_truths(distinct)
    first: dict[str, str] = {}
    unified = [
        first.setdefault(_truth(text) if truths else text.lower() if len(text) > 2 else text, text)
        for text in distinct
    ]
    merged = [(old, new) for old, new in zip(distinct, unified, strict=True) if old != new]
    return np.array([*unified, None], dtype=object)[positions], merged


def _gist(label: str) -> str:
    """What survives when another program rewrites a label: 01 as 1, TRUE as True, 2,5 as 2.5."""
    label = label.casefold()
    if number := re.fullmatch(r"0*(\d+)(?:[.,](\d*?)0*)?", label):
        return f"{number[1]}.{number[2]}" if number[2] else number[1]
    return label


def _truth(label: str) -> str:
    return _TRUTH.get(_gist(label), _gist(label))


def _are_truths(labels: Iterable[str]) -> bool:
    """Whether every label says yes or no. Digits alone are codes, in which 1 and 01 differ."""
    gists = set(map(_gist, labels))
    return gists <= {"0", "1", *_TRUTH} and not gists <= {"0", "1"}


def _natural(label: str) -> str:
    return re.sub(r"\d+", lambda digits: digits.group().zfill(20), label.casefold())


def _seconds(times: np.ndarray) -> np.ndarray:
    times = np.asarray(times, "datetime64[us]")
    return np.where(np.isnat(times), np.nan, times.astype(np.int64) / 1e6)


def _times(seconds: np.ndarray) -> np.ndarray:
    milliseconds = np.round(np.nan_to_num(seconds) * 1e3).astype(np.int64)
    return np.where(np.isnan(seconds), np.datetime64("NaT"), milliseconds.astype("datetime64[ms]"))
