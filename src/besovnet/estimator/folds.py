"""The ways to split rows for cross-validation: at random, by class, by group, and in time."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupKFold

from besovnet.errors import InputError, marked, parameter
from besovnet.estimator.arguments import Arguments
from besovnet.model.clusters import in_folds
from besovnet.model.observations import Observations

_STRETCHES = 20  # Rows close in time are dependent, so this many stretches count as the cases.


class Folds(NamedTuple):
    """The arrays are (folds, rows). A share is 0 or 1, unless a row stands for several cases."""

    training: np.ndarray  # the share of each row that each fold is fitted to
    held: np.ndarray  # the share that it is scored on
    design: str  # "random", "stratified", "groups" or "time"
    repeats: np.ndarray  # (rows,): the independent cases that each row stands for
    clusters: np.ndarray | None  # (rows,): Rows that share a number are not independent.


def split(
    given: Arguments, data: Observations, folds: int, seed: int, groups: Any, time: Any
) -> Folds:
    """`groups` and `time` are as the user gave them, and `data` are the encoded rows."""
    rng, outcome = np.random.default_rng(seed), given.outcome
    if groups is not None and time is not None:
        reason = "The first asks about new groups, and the second about later rows."
        raise InputError(marked("Give {groups=} or {time=}, not both. ") + reason)
    if time is not None:
        return _in_time(_ranks(given.column("time", time)), folds)
    if groups is not None:
        return _by_groups(pd.factorize(given.column("groups", groups))[0], folds, rng)
    strata, repeats = outcome.scoring.strata(data.y), outcome.weights.repeats(data)
    held = in_folds(data, repeats, strata, folds, rng)
    if not held.any(axis=1).all():
        raise InputError(
            f"{folds} folds need as many independent rows, but these are copies of "
            f"{data.cluster_ids.max() + 1}. Use fewer folds."
        )
    design = "random" if strata is None or repeats.max() > 1 else "stratified"
    clusters = None if data.cluster is None else data.cluster_ids
    return Folds(1 - held, held, design, repeats, clusters)


def has_known_class(plan: Folds, classes: np.ndarray | None) -> np.ndarray:
    """Whether each fold is fitted to each row's class, (folds, rows). One class is too few."""
    own = np.arange(plan.held.shape[1]) if classes is None else classes
    seen = [np.unique(own[training > 0]) for training in plan.training]
    for fold, values in enumerate(seen, 1):
        if len(values) < 2:
            what = "one row" if classes is None else "one class"
            remedy = f"Use {'fewer' if plan.design == 'time' else 'more'} folds, or add rows."
            raise InputError(f"Fold {fold} would be fitted to only {what}. {remedy}")
    return np.array([np.isin(own, values) | (classes is None) for values in seen])


def _by_groups(groups: np.ndarray, folds: int, rng: np.random.Generator) -> Folds:
    """Folds get about equally many rows. Groups of one size are dealt out at random."""
    if (count := int(groups.max()) + 1) < folds:
        remedy = f"Use at most {count} folds." if count > 1 else "Name a column that varies."
        raise InputError(f"{folds} folds need as many groups, but the rows have {count}. {remedy}")
    splits = GroupKFold(folds).split(groups, None, rng.permutation(count)[groups])
    held = np.array([np.isin(np.arange(len(groups)), rows) for _, rows in splits])
    return Folds(~held, held, "groups", np.ones(len(groups)), groups)


def _in_time(ranks: np.ndarray, folds: int) -> Folds:
    """The rows are cut into one block more than there are folds, never between equal times."""
    if (count := int(ranks.max()) + 1) <= folds:
        remedy = f"Use at most {count - 1} folds." if count > 2 else "Name a finer time."
        need = f"{folds} folds in time need {folds + 1} different times"
        raise InputError(f"{need}, but the rows have {count}. {remedy}")
    earlier, numbers = np.cumsum(np.append(0, np.bincount(ranks))), np.arange(1, folds + 1)
    starts = np.searchsorted(earlier, numbers * len(ranks) / (folds + 1))
    # Where a few times hold most of the rows, every block still gets a time of its own.
    starts = np.minimum(np.maximum.accumulate(starts - numbers), count - folds - 1) + numbers
    block = np.searchsorted(starts, ranks, side="right")
    clusters = earlier[ranks] * _STRETCHES // len(ranks)
    training, held = block < numbers[:, None], block == numbers[:, None]
    return Folds(training, held, "time", np.ones(len(ranks)), clusters)


def _ranks(times: pd.Series) -> np.ndarray:
    """0 for the earliest time, 1 for the next, and so on. Text would sort by the alphabet."""
    is_category = isinstance(times.dtype, pd.CategoricalDtype)
    if not (times.cat.ordered if is_category else not pd.api.types.is_string_dtype(times)):
        raise InputError(
            parameter("time") + " must hold numbers or dates, but it holds text such as "
            f"{str(times.iloc[0])!r}. Convert it, or make it an ordered category."
        )
    return pd.factorize(times, sort=True)[0]
