"""The ways to split rows for cross-validation: at random, by class, by group, and in time."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupKFold

from besovnet.diagnostics.tallies import is_tally, tally_folds
from besovnet.errors import InputError
from besovnet.estimator.target import Target
from besovnet.model.observations import Observations

_STRETCHES = 20  # of time. Neighbouring rows are not independent, so errors are counted by these.


class Folds(NamedTuple):
    """The arrays are (folds, rows). A share is 0 or 1, unless the rows are a tally of cases."""

    training: np.ndarray  # the share of each row that each fold is fitted to
    held: np.ndarray  # ... and that it is scored on
    design: str  # "random", "stratified", "groups" or "time"
    repeats: np.ndarray  # (rows,): the independent cases that each row stands for
    clusters: np.ndarray | None = None  # (rows,): rows with one number are not independent


def split(
    target: Target, data: Observations, folds: int, seed: int, groups: Any, time: Any
) -> Folds:
    """`groups` and `time` are the user's, with one value for each row that `target` was given."""
    rng, ones, numbers = np.random.default_rng(seed), np.ones(len(data)), np.arange(folds)[:, None]
    if groups is not None and time is not None:
        raise InputError(
            "Give groups (--group) or time (--time), not both. The first asks how well new groups "
            "are predicted, and the second how well later rows are."
        )
    if time is not None:
        return _in_time(_ranks(_values("time", time, target)), folds)
    if groups is not None:
        return _by_groups(pd.factorize(_values("groups", groups, target))[0], folds, rng)
    design = "random" if target.classes is None else "stratified"
    if is_tally(target.family, data):
        held = tally_folds(data.weights, folds, rng)
        return Folds(1 - held, held, "random", data.weights)
    places = rng.permutation(len(data))
    if target.classes is not None:
        places = np.argsort(np.lexsort([places, data.y]))
    if len(data) - math.ceil(len(data) / folds) < 2:
        raise InputError(
            f"{folds} folds of {len(data)} rows leave one row to fit to. Use more folds."
        )
    held = places % folds == numbers
    return Folds(~held, held, design, ones)


def _by_groups(groups: np.ndarray, folds: int, rng: np.random.Generator) -> Folds:
    """Folds get about equally many rows. Groups of one size are dealt out at random."""
    if (count := int(groups.max()) + 1) < folds:
        remedy = f"Use at most {count} folds." if count > 1 else "Name a column that varies."
        raise InputError(f"{folds} folds need as many groups, but the rows have {count}. {remedy}")
    held = np.zeros((folds, len(groups)), bool)
    for fold, (_, rows) in enumerate(
        GroupKFold(folds).split(groups, None, rng.permutation(count)[groups])
    ):
        held[fold, rows] = True
    return Folds(~held, held, "groups", np.ones(len(groups)), groups)


def _in_time(ranks: np.ndarray, folds: int) -> Folds:
    """The rows are cut into one block more than there are folds, never between equal times."""
    if (count := int(ranks.max()) + 1) <= folds:
        remedy = f"Use at most {count - 1} folds." if count > 2 else "Name a finer time."
        raise InputError(
            f"{folds} folds in time need {folds + 1} different times, but the rows have {count}. "
            f"{remedy}"
        )
    earlier, numbers = np.cumsum(np.append(0, np.bincount(ranks))), np.arange(1, folds + 1)
    starts = np.searchsorted(earlier, numbers * len(ranks) / (folds + 1))
    # Where a few times hold most of the rows, every block still gets a time of its own.
    starts = np.minimum(np.maximum.accumulate(starts - numbers), count - folds - 1) + numbers
    block = np.searchsorted(starts, ranks, side="right")
    clusters = earlier[ranks] * _STRETCHES // len(ranks)
    return Folds(
        block < numbers[:, None], block == numbers[:, None], "time", np.ones(len(ranks)), clusters
    )


def _values(name: str, given: Any, target: Target) -> pd.Series:
    if isinstance(given, str):
        raise InputError(f"{name} must be values, not a column's name: pass X[{given!r}].")
    if np.ndim(given) != 1 or len(given) != len(target.given):
        raise InputError(f"{name} must hold one value for each of the {len(target.given):,} rows.")
    is_pandas = isinstance(given, pd.Series | pd.Index | pd.Categorical)
    values = pd.Series(given if is_pandas else np.asarray(given)).iloc[target.rows]
    if values.hasnans:
        raise InputError(
            f"{name} is missing in {target.place(int(values.isna().argmax()))}. Fill it in, or "
            "drop the row."
        )
    return values.infer_objects()


def _ranks(times: pd.Series) -> np.ndarray:
    """0 for the earliest time, 1 for the next, and so on. Text would sort by the alphabet."""
    is_category = isinstance(times.dtype, pd.CategoricalDtype)
    if not (times.cat.ordered if is_category else not pd.api.types.is_string_dtype(times)):
        raise InputError(
            f"time (--time) must hold numbers or dates, but it holds text such as "
            f"{str(times.iloc[0])!r}. Convert it, or make it an ordered category."
        )
    return pd.factorize(times, sort=True)[0]
