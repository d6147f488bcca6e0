"""The encodings of numeric, date and categorical columns."""

import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd

from besovnet.encoding.codes import new_codes, training_codes
from besovnet.encoding.scaling import Ranks, Scale, Scales
from besovnet.errors import InputError
from besovnet.posterior.unknown import UNKNOWN
from besovnet.tables import limits
from besovnet.tables.conventions import Kind
from besovnet.tables.labels import are_booleans, boolean_form, natural_order, normal_form
from besovnet.tables.values import as_objects, as_text
from besovnet.tables.wording import count, quote

MISSING_LABEL = "(missing)"
OTHER_LABEL = "(other)"

Labels = tuple[str | None, ...]

_DAY = 86_400.0
_YEAR = 365.2425 * _DAY
CYCLES = {"year": 2, "week": 1, "day": 2}  # how many inputs each takes
# A category gets at most this many inputs, and fewer if all categories together would take more
# than this many cells. The prior shrinks rare levels, so these limits only bound the cost.
_MAX_LEVELS, _LEVEL_CELLS = 500, 20_000_000
_FEWEST_LEVELS = 20  # It may always have this many.
_MAX_CODED = 10  # A notice names at most this many columns that have codes.


@dataclass(frozen=True)
class NumberColumn:
    """A number, scaled to one input. Missing values are imputed with the median.

    If training had missing values (`has_gaps`), an indicator input follows. With `ranks`, a last
    input holds the value transformed towards its rank.
    """

    kind: ClassVar[Kind] = "number"
    name: str
    scale: Scale
    median: float
    has_gaps: bool
    ranks: Ranks | None = None
    codes: tuple[float, ...] = ()  # the numbers that stood for "missing" in training

    def __post_init__(self) -> None:
        if not np.isfinite(self.median):
            raise ValueError("a column has an impossible median")

    @classmethod
    def fit(cls, name: str, values: np.ndarray, ranks: bool = False, squashes: bool = True) -> Self:
        present = values[~np.isnan(values)]
        if not len(present):
            return cls(name, Scale.linear(0.0, 0.0), 0.0, False)
        scale, median = Scale.fit(present, squashes), 2 * float(np.median(present / 2))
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
        self._as_batch.encode(values[:, None], inputs)
        return inputs

    def grid(self, size: int) -> np.ndarray:
        values = self.scale.inverse(np.linspace(-1, 1, size))
        return np.clip(values, self.scale.low, self.scale.high)

    def flags(self, values: np.ndarray, margin: float) -> dict[str, np.ndarray]:
        found = self._as_batch.flags(values[:, None], margin)
        return {kind: masks[:, 0] for kind, masks in found.items()}

    @cached_property
    def _as_batch(self) -> "NumberBatch":
        return NumberBatch([self], [0])


class NumberBatch:
    """Encodes many numeric columns in one array operation, which keeps single rows fast."""

    def __init__(self, parts: Sequence[NumberColumn], starts: Sequence[int]) -> None:
        self.names, self.starts = [part.name for part in parts], np.array(starts, int)
        self.parts = parts
        self.scales = Scales([part.scale for part in parts])
        self.medians = np.array([part.median for part in parts])
        self.has_indicator = np.array([part.has_gaps for part in parts], bool)
        self.ranks = {j: part.ranks for j, part in enumerate(parts) if part.ranks}

    def blank_codes(self, values: np.ndarray, only_known: bool) -> dict[str, np.ndarray]:
        """Replace the codes for "missing" by NaN, and return a mask for each column with one."""
        low, high, found = self.scales.low, self.scales.high, {}
        for j in np.flatnonzero(((values < low) | (values > high)).any(axis=0)).tolist():
            # The tolerance is for codes that were stored in single precision.
            close = np.isclose(values[:, [j]], self.parts[j].codes, rtol=1e-7, atol=0)
            mask = np.asarray(close.any(axis=1))
            if not only_known:
                mask |= new_codes(values[:, j], low[j].item(), high[j].item())
            if mask.any():
                values[mask, j], found[self.names[j]] = np.nan, mask
        return found

    def encode(self, values: np.ndarray, inputs: np.ndarray) -> None:
        """Write these columns' inputs into `inputs`, from `values` of shape (rows, columns)."""
        missing = np.isnan(values)
        scaled = self.scales.forward(np.where(missing, self.medians, values))
        inputs[:, self.starts] = scaled
        inputs[:, self.starts[self.has_indicator] + 1] = 2.0 * missing[:, self.has_indicator] - 1
        for j, ranks in self.ranks.items():
            inputs[:, self.starts[j] + 1 + self.has_indicator[j]] = ranks.forward(scaled[:, j])

    def flags(self, values: np.ndarray, margin: float) -> dict[str, np.ndarray]:
        outside = (values < self.scales.low) | (values > self.scales.high)
        if margin and outside.any():
            outside &= self.scales.flat | (np.abs(self.scales.forward(values)) > 1 + 2 * margin)
        return {"outside": outside, "missing": np.isnan(values) & ~self.has_indicator}


@dataclass(frozen=True)
class DateColumn:
    """A date: the time as a number, and then its phase in each of the seasonal `cycles`."""

    kind: ClassVar[Kind] = "date"
    name: str
    time: NumberColumn  # in seconds since 1970, in local time
    cycles: tuple[Literal["year", "week", "day"], ...]

    @classmethod
    def fit(cls, name: str, values: np.ndarray) -> Self:
        seconds = _seconds(values)
        time = NumberColumn.fit(name, seconds)
        span = time.scale.high - time.scale.low
        distinct = np.unique(seconds[~np.isnan(seconds)])
        step = np.median(np.diff(distinct)) if len(distinct) > 1 else np.inf
        # A cycle is used only if the dates repeat it, and are close enough to resolve it.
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
            if cycle == "week":  # Monday is -1 and Sunday is 1. 1 January 1970 was a Thursday.
                waves = [(seconds // _DAY + 3) % 7 / 3 - 1]
            else:
                angle = 2 * np.pi * (seconds / (_YEAR if cycle == "year" else _DAY) % 1)
                waves = [np.sin(angle), np.cos(angle)]
            parts.append(np.nan_to_num(np.column_stack(waves)))
        return np.hstack(parts)

    def grid(self, size: int) -> np.ndarray:
        return np.round(self.time.grid(size) * 1e3).astype(np.int64).astype("datetime64[ms]")

    def flags(self, values: np.ndarray, margin: float) -> dict[str, np.ndarray]:
        return self.time.flags(_seconds(values), margin)


@dataclass(frozen=True)
class CategoryColumn:
    """A category, one-hot encoded as 1 and -1. Missing values are the level None.

    The `pooled` rare levels share the last input. An unseen level is -1 on every input, except that
    a tiny hash of its name is subtracted from the first, so that predictions can tell new levels
    apart.

    Two levels, or `ordered` levels, are evenly spaced along a single input, and an unseen level is
    `UNKNOWN`. If training had missing ordered levels, they are 0, with an indicator as a second
    input.
    """

    kind: ClassVar[Kind] = "category"
    name: str
    levels: Labels
    pooled: Labels = ()
    ordered: bool = False
    absent: Labels = ()  # declared ordered levels that no training row had, which keep their place
    pools_unseen: bool = True  # In model files of format 1, an unseen level is pooled.
    names_unseen: bool = False  # From format 3 on, an unseen level's inputs carry its hash.
    declared: Labels = ()  # unordered levels as the user listed them, unless that was by name

    def __post_init__(self) -> None:
        if not self.levels:
            raise ValueError("a category has no levels")
        if self.declared and set(self.declared) != set(self.levels) - {None}:
            raise ValueError("a category's declared levels are not its levels")

    @classmethod
    def fit(cls, name: str, values: pd.Series, most: int) -> Self:
        """Learn the levels of a categorical series. Beyond `most` levels, the rarest are pooled."""
        # Levels are in order of first appearance, so that renaming them cannot change a fit.
        counts = Counter(as_objects(as_text(values)))
        if values.dtype.ordered and len(counts) > 1:
            order = (*values.dtype.categories, *[None] * (None in counts))
            absent = tuple(level for level in order if level not in counts)
            return cls(name, order, ordered=True, absent=absent, pools_unseen=False)
        common = dict(counts.most_common(most - (len(counts) > most)))
        pooled = tuple(level for level in counts if level not in common)
        levels = tuple(level for level in counts if level in common)
        listed = [level for level in values.dtype.categories if level in common]
        declared = () if listed == natural_order(listed) else tuple(listed)
        return cls(name, levels, pooled, pools_unseen=False, names_unseen=True, declared=declared)

    @property
    def width(self) -> int:
        return self._inputs.shape[1]

    @property
    def constant(self) -> bool:
        return len(self.levels) < 2

    def encode(self, values: np.ndarray) -> np.ndarray:
        inputs = self._inputs[codes := self._codes(values)]
        if self.names_unseen and (new := (codes < 0) & (inputs[:, 0] != UNKNOWN)).any():
            names = [zlib.crc32(str(label).encode(errors="replace")) for label in values[new]]
            inputs[new, 0] -= (1 + np.array(names) % 2**24) / 2**32
        return inputs

    def decode(self, block: np.ndarray) -> np.ndarray:
        """The level nearest to each row of this column's inputs."""
        known = self._inputs[: len(self.levels) + (not self.ordered and self.width > 1)]
        nearest = (block @ known.T - (known**2).sum(axis=1) / 2).argmax(axis=1)
        if len(known) > len(self.levels):
            nearest[block.max(axis=1) <= 0] = -1
        labels = [MISSING_LABEL if level is None else level for level in self.levels]
        return np.array([*labels, OTHER_LABEL], dtype=object)[nearest]

    def grid(self, size: int) -> np.ndarray:
        """The levels in their declared order, or else by name. The first is the reference."""
        labels = [x for x in self.declared or self.levels if x is not None and x not in self.absent]
        if not (self.ordered or self.declared):
            labels = natural_order(labels)
        labels += [MISSING_LABEL] * (None in self.levels)
        return np.array(labels + [OTHER_LABEL] * bool(self.pooled), dtype=object)

    def flags(self, values: np.ndarray, margin: float) -> dict[str, np.ndarray]:
        codes, missing = self._codes(values), pd.isna(values)
        unknown = np.isin(codes, [-1, *(self._exact[level] for level in self.absent)])
        return {"unseen": unknown & ~missing, "missing": unknown & missing}

    @cached_property
    def _inputs(self) -> np.ndarray:
        """A row of inputs for each level, then one for pooled levels and one for unseen ones."""
        size, has_gaps = len(self.levels), self.ordered and None in self.levels
        if not self.ordered and size > 2:
            inputs = 2 * np.eye(size + 2, size + bool(self.pooled)) - 1
            if size == 3 and None in self.levels:  # These are two levels, with gaps.
                inputs[-2:] = UNKNOWN
            return inputs[[*range(size + 1), size if self.pools_unseen else -1]]
        line = np.linspace(-1, 1, size - has_gaps) * (size - has_gaps > 1)
        indicator = np.where(np.arange(size + 1) == size - 1, 1.0, -1.0)  # None is the last level.
        known = np.column_stack([np.append(line, np.zeros(1 + has_gaps)), indicator])
        return np.vstack([known, [UNKNOWN, UNKNOWN]])[:, : 1 + has_gaps]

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
        """Each value's index in `levels`: len(levels) if it is pooled, and -1 if it is unseen."""
        positions, distinct = pd.factorize(values)
        codes = [self._exact.get(label) for label in [*distinct, None]]
        if None in codes:  # Match other spellings too, unless one could mean two levels.
            loose: dict[str, int] = {}
            key = boolean_form if are_booleans(filter(None, self.levels)) else normal_form
            for level, code in self._exact.items():
                if level is not None:
                    loose[key(level)] = code if loose.get(key(level), code) == code else -1
            codes = [*(self._exact.get(x, loose.get(key(x), -1)) for x in distinct), codes[-1]]
        return np.array(codes)[positions]


Column = NumberColumn | DateColumn | CategoryColumn


def fit_columns(
    typed: pd.DataFrame, ranks: bool, squashes: bool, y: Any, notices: list[str]
) -> list[Column]:
    """Fit each column's encoding. Any codes for "missing" in `typed` are replaced by NaN."""
    sizes = {name: typed[name].nunique() for name in typed.select_dtypes("category")}
    room, most = min(_LEVEL_CELLS // len(typed), limits.COLUMNS // 2), _MAX_LEVELS
    while most > _FEWEST_LEVELS and sum(min(most, size) for size in sizes.values()) > room:
        most -= 1
    parts: list[Column] = []
    coded = []
    for name, values in list(typed.items()):
        if values.dtype.kind == "f":
            if codes := () if y is None else tuple(training_codes(values.to_numpy(), y)):
                rows = values.isin(codes)
                typed[name] = values = values.mask(rows)
                listed = " and ".join(f"{code:.7g}" for code in codes)
                rest = f"whose other values run from {values.min():.6g} to {values.max():.6g}"
                coded.append(f"{listed} in {count(rows.sum(), 'row')} of {quote(name)}, {rest}")
            number = NumberColumn.fit(name, values.to_numpy(), ranks, squashes)
            parts.append(replace(number, codes=codes))
        elif values.dtype.kind == "M":
            parts.append(DateColumn.fit(name, values.to_numpy()))
        else:
            size = f"Column {quote(name)} has {sizes[name]:,} categories"
            if sizes[name] > limits.CATEGORIES:
                remedy = "Group them, or leave the column out."
                raise InputError(f"{size}, past the limit of {limits.CATEGORIES:,}. {remedy}")
            parts.append(part := CategoryColumn.fit(name, values, most))
            if part.pooled:
                notices.append(f"{size}: the {len(part.pooled):,} rarest are treated as one.")
    if len(coded) > _MAX_CODED:
        coded[_MAX_CODED:] = [f"and likewise in {count(len(coded) - _MAX_CODED, 'more column')}"]
    if coded:
        remedy = "If such values are real, fit with keep_outliers=True (--keep-outliers)."
        notices.append(f'Taken as a code for "missing": {"; ".join(coded)}. {remedy}')
    return parts


def _seconds(times: np.ndarray) -> np.ndarray:
    times = np.asarray(times, "datetime64[us]")
    return np.where(np.isnat(times), np.nan, times.astype(np.int64) / 1e6)
