"""How well probabilities tell classes apart, and whether they come true."""

from __future__ import annotations

import math
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

_BINS, _CASES_A_BIN = 10, 25
_SIDES: tuple[Literal["left", "right"], ...] = ("left", "right")


class ClassScores(NamedTuple):
    """Of a classifier, over the held-out rows."""

    log_loss: float
    auc: float  # of each class against the rest, averaged
    accuracy: float
    calibration_error: float  # the mean gap between predicted and observed shares, in bins


def class_scores(
    targets: np.ndarray, chances: np.ndarray, weights: np.ndarray, cells: np.ndarray | None = None
) -> dict[str, float]:
    """AUC is each class's against the rest, averaged. It is NaN if the rows are of one class.

    Rows with one number in `cells` ought to tie. Holding a case out lowers the probability of its
    own class, and would break that tie wrongly, so such pairs count as ties. Where all rows are
    of one cell, they all get one class, for the same reason.
    """
    areas = []
    for truth, chance in zip(targets, chances, strict=True):
        if pairs := (weights @ truth) * (weights @ (1 - truth)):
            lead = _lead(truth, chance, weights, np.zeros(len(truth), int))
            lead -= 0 if cells is None else _lead(truth, chance, weights, cells)
            areas.append((1 + lead / pairs) / 2)
    bins = calibration(targets, chances, weights, cells)
    is_constant = cells is not None and not cells.any()
    chosen = (chances @ weights if is_constant else chances).argmax(axis=0)
    return {
        "auc": float(np.mean(areas)) if areas else math.nan,
        "accuracy": float(weights @ (chosen == targets.argmax(axis=0))),
        "calibration_error": float(bins["share"] @ (bins["predicted"] - bins["observed"]).abs()),
    }


def _lead(truth: np.ndarray, chance: np.ndarray, weights: np.ndarray, cells: np.ndarray) -> float:
    """Of a cell's pairs that differ in class: those in the right order, less the wrong."""
    ranks = np.unique(chance, return_inverse=True)[1]
    keys, tie = np.unique(cells * len(ranks) + ranks, return_inverse=True)
    ones, zeros = (np.bincount(tie, weights * each) for each in (truth, 1 - truth))
    before, cell = np.append(0, np.cumsum(zeros)), keys // len(ranks)
    first, last = (before[np.searchsorted(cell, cell, side)] for side in _SIDES)
    return float(ones @ ((before[:-1] - first) - (last - before[1:])))


def calibration(
    targets: np.ndarray, chances: np.ndarray, weights: np.ndarray, cells: np.ndarray | None = None
) -> pd.DataFrame:
    """Predicted probabilities in bins, and how often they came true.

    Of two classes these are the second's, and of more, those of each row's most probable class.
    `share` is the bin's share of the weight, and `rows` the number of rows in it. A cell's rows
    stay in one bin.
    """
    rows, ranked = np.arange(len(weights)), chances
    if cells is not None:
        totals = np.maximum(np.bincount(cells, weights), np.finfo(float).tiny)
        ranked = np.array(
            [(np.bincount(cells, weights * each) / totals)[cells] for each in chances]
        )
    which = ranked.argmax(axis=0) if len(chances) > 2 else 1
    chance, truth = chances[which, rows], targets[which, rows]
    count = int(np.clip(max(len(rows), 1 / weights.min()) // _CASES_A_BIN, 1, _BINS))
    ties = np.unique(ranked[which, rows], return_inverse=True)[1]
    sizes = np.bincount(ties, weights)
    middles = (np.cumsum(sizes) - sizes / 2) / sizes.sum()
    bins = np.unique((middles * count).astype(int), return_inverse=True)[1][ties]
    share, predicted, observed = (np.bincount(bins, weights * each) for each in (1, chance, truth))
    table = {"predicted": predicted / share, "observed": observed / share}
    return pd.DataFrame(table | {"share": share, "rows": np.bincount(bins)})
