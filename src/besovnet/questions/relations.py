"""Exact linear relations among the runs' columns, such as ingredients that sum to 100."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from besovnet.tables.wording import count, listing, quote

_MOST_DECIMALS = 15
_MOST_STATED, _MOST_TERMS = 3, 12  # A message spells out so many relations, of so many terms.
# A relation leaves at most this share of its columns' spread unexplained. It must leave less if it
# has so few rows to spare that the risk of finding it by chance would pass the second figure.
_SHARP, _RISK = 0.05, 1e-4


class Relation(NamedTuple):
    """column = constant + Σ slope × other column"""

    column: str
    constant: float
    slopes: pd.Series  # by column, and none of them 0
    slack: float  # the most by which a run misses it

    def values(self, table: pd.DataFrame) -> np.ndarray:
        return self.constant + table[self.slopes.index].to_numpy(float) @ self.slopes.to_numpy()

    def __str__(self) -> str:
        if len(self.slopes) > _MOST_TERMS:
            return f"{quote(self.column)} is linear in {listing(self.slopes.index, _MOST_STATED)}"
        terms = [f"{self.constant:.6g}"] * bool(self.constant)
        for name, slope in self.slopes.items():
            factor = "" if abs(slope) == 1 else f"{abs(slope):.6g} × "
            terms.append(f"{'-' if slope < 0 else '+'} {factor}{quote(name)}")
        return f"{quote(self.column)} = {' '.join(terms).removeprefix('+ ')}"


def in_every_run(found: list[Relation]) -> str:
    """The start of a sentence that states these relations."""
    stated = [str(each) for each in found[:_MOST_STATED]]
    if more := len(found) - len(stated):
        stated.append(f"likewise for {count(more, 'more column')}")
    return f"In every run, up to rounding, {', and '.join(stated)}"


def relations(table: pd.DataFrame) -> Iterator[Relation]:
    """Each column of numbers that earlier ones determine, up to the rounding of them all."""
    numbers = table.select_dtypes(float)
    has_enough_rows = len(numbers.dropna()) > 2 * numbers.shape[1]
    numbers = numbers.dropna(axis=0 if has_enough_rows else 1).drop_duplicates()
    numbers = numbers.loc[:, numbers.std() > 0]
    standard = (numbers - numbers.mean()) / numbers.std(ddof=0)
    # R's diagonal gives what the earlier columns leave of each one, so that few need a regression.
    left = np.abs(np.diagonal(np.linalg.qr(standard.to_numpy(), mode="r"))) / np.sqrt(len(numbers))
    free, steps = (
        list(numbers.columns),
        {name: _rounding_step(each) for name, each in numbers.items()},
    )
    for name in numbers.columns[: len(left)][left < np.sqrt(_SHARP)]:
        if found := _relation(numbers[free[: free.index(name)]], numbers[name], steps):
            free.remove(name)
            yield found


def _relation(X: pd.DataFrame, y: pd.Series, steps: dict[Any, float]) -> Relation | None:
    """The regression of y on X with the fewest decimals that misses y by no more than rounding."""
    if (spare := len(y) - X.shape[1] - 1) < 1:
        return None
    sds = X.std()
    fitted = np.linalg.lstsq((X - X.mean()) / sds, y - y.mean(), rcond=None)[0] / sds
    for decimals in range(_MOST_DECIMALS):
        slopes = fitted.round(decimals)
        constant = round(float((y - X @ slopes).mean()), decimals)
        errors = y - constant - X @ slopes
        rounding = np.linalg.norm([steps[y.name], *(slopes * [steps[name] for name in X])]) / 2
        spread = np.linalg.norm([y.std(), *(slopes * sds)])
        allowed = min(rounding, spread * min(_SHARP, _RISK ** (1 / spare)))
        if np.sqrt(np.mean(errors**2)) <= allowed:
            return Relation(str(y.name), constant, slopes[slopes != 0], errors.abs().max())
    return None


def _rounding_step(values: pd.Series) -> float:
    """The largest power of ten, up to 1, that divides all values to single precision."""
    precision = 1e-7 * values.abs().max()
    step = 1.0
    while step > precision and (values - step * (values / step).round()).abs().max() > precision:
        step /= 10
    return max(step, precision)
