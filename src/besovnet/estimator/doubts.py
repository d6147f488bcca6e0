"""Warnings about y and the weights, which a fit gives and then goes ahead."""

from __future__ import annotations

import numpy as np
import pandas as pd

from besovnet.estimator.target import Target
from besovnet.likelihoods.wild import looks_like_code
from besovnet.model.observations import Observations

_MOST_NAMED = 3
_OVERSTATED = 1.5  # the weights' sum over their effective number of rows
_LARGE_WEIGHT, _MANY_ROWS = 20, 30


def about(target: Target, table: pd.DataFrame, data: Observations, wild: np.ndarray) -> list[str]:
    found = []
    if target.name in table and np.array_equal(table[target.name], target.labels):
        found.append(f"The target {target.name!r} is also a column of X. Drop it from X.")
    if wild.any():
        found.append(_wild(target, wild))
    if data.weight is not None and target.family.weight_counts_rows and _look_sampled(data):
        found.append(
            f"The weights make these {len(data):,} rows count as {data.weight.sum():,.0f}. If "
            "they are survey weights and not numbers of identical rows, that overstates the "
            "evidence: the fit will follow noise, and its intervals will be too narrow. Multiply "
            f"survey weights by {data.weight.sum() / np.sum(data.weight**2):.3g} first."
        )
    return found


def _wild(target: Target, wild: np.ndarray) -> str:
    rows, values, others = np.flatnonzero(wild), np.unique(target.y[wild]), target.y[~wild]
    named = ", ".join(f"{target.y[row]:.10g} in {target.place(row)}" for row in rows[:_MOST_NAMED])
    more = f", and as wild in {len(rows) - _MOST_NAMED:,} more" * (len(rows) > _MOST_NAMED)
    text = (
        f"{target.title} is {named}{more}, while all other rows lie between {others.min():.4g} "
        f"and {others.max():.4g}. "
    )
    them = "it" if len(rows) == 1 else "them"
    if target.family.sets_wild_rows_aside:
        text += f'The fit leaves {them} out; with noise="constant" it would not. '
    else:
        text += f"The fit keeps {them}, which may distort it. "
    codes = [v for v in values if looks_like_code(v) or np.sum(target.y == v) > 1][:_MOST_NAMED]
    if not codes:
        return text + f"Check {them} for a slip, such as other units."
    flags = " ".join(f"--missing {code:.10g}" for code in codes)
    return text + f'If that is a code for "missing", pass {flags}, or in Python drop those rows.'


def _look_sampled(data: Observations) -> bool:
    """Counts of identical rows are whole, and where they are large, rows share their inputs."""
    weights = data.weights
    if np.sum(weights**2) < _OVERSTATED * weights.sum():
        return False
    if np.any(weights != np.round(weights)):
        return True
    is_large = len(data) >= _MANY_ROWS and np.median(weights) >= _LARGE_WEIGHT
    return bool(is_large and len(np.unique(data.inputs, axis=0)) > 0.75 * len(data))
