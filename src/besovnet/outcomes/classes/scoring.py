"""How well probabilities tell classes apart, and whether they come true."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from besovnet.likelihoods.distribution import Distribution, average
from besovnet.model.observations import AnyRows
from besovnet.outcomes.classes.reader import positions
from besovnet.outcomes.parts.links import LEAST_PROBABILITY
from besovnet.outcomes.parts.losses import Deviance
from besovnet.outcomes.parts.scoring import Fold, Scoring, quantile_bins
from besovnet.wording import percent

_BINS, _CASES_A_BIN = 10, 25
_SIDES: tuple[Literal["left", "right"], ...] = ("left", "right")


class ClassScores(NamedTuple):
    """A classifier's scores over the held-out rows."""

    log_loss: float
    auc: float  # of each class against the rest, averaged
    accuracy: float
    calibration_error: float  # the mean gap between predicted and observed shares, in bins


def _log_loss(targets: np.ndarray, chances: np.ndarray) -> np.ndarray:
    return -targets * np.log(np.maximum(chances, LEAST_PROBABILITY))


LOG_LOSS = Deviance(_log_loss, "log_loss", "log loss")


@dataclass(frozen=True, eq=False)
class ClassScoring(Scoring):
    """Each class has a target, which is 1 in its own rows, and whose mean is its probability."""

    labels: np.ndarray

    form, leading = "classes", ("accuracy", "auc", "loss")
    traces, has_group_levels = ("log_likelihood",), True

    def targets(self, data: AnyRows) -> np.ndarray:
        return 1.0 * (data.y == np.arange(len(self.labels))[:, None])

    def overall(self, values: np.ndarray, focus: int = -1) -> np.ndarray:
        return values[..., focus, :]

    def observed(self, data: AnyRows, focus: int) -> np.ndarray:
        return self.targets(data)[focus]

    def tracked(self, means: np.ndarray, log_likelihood: np.ndarray) -> np.ndarray:
        """The probability of the row's own class, which does not depend on the classes' order."""
        return np.exp(log_likelihood)

    def strata(self, y: np.ndarray) -> np.ndarray:
        return y

    def fold_figures(self, distribution: Distribution, y: np.ndarray, fold: Fold) -> np.ndarray:
        chances = np.zeros((len(self.labels), len(y)))
        chances[positions(self.labels, fold.labels)] = average(distribution.expectations)
        return chances

    def scores(
        self, data: AnyRows, figures: np.ndarray, weights: np.ndarray, cells: np.ndarray | None
    ) -> dict[str, float]:
        return class_scores(self.targets(data), figures, weights, cells)

    def record(self, scores: Mapping[str, float]) -> ClassScores:
        return ClassScores(*(scores[name] for name in ClassScores._fields))

    def sentence(self, scores: pd.DataFrame) -> str:
        accuracy, _, commonest = map(percent, scores.loc["accuracy"])
        return (
            f" Its AUC is {scores['model']['auc']:.3f}, and it gets {accuracy} of rows right, "
            f"where the commonest class gets {commonest}."
        )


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
    """The weight of concordant pairs less that of discordant ones, counted within cells."""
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
    bins = quantile_bins(ranked[which, rows], weights, count)
    share, predicted, observed = (np.bincount(bins, weights * each) for each in (1, chance, truth))
    table = {"predicted": predicted / share, "observed": observed / share}
    return pd.DataFrame(table | {"share": share, "rows": np.bincount(bins)})
