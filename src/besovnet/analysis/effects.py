"""Partial dependence: f averaged over the training rows, with one column held at given values."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from besovnet.analysis.arguments import check_probability
from besovnet.analysis.axes import Axis
from besovnet.analysis.bands import simultaneous_band
from besovnet.analysis.subsets import some_rows
from besovnet.fit import Fit
from besovnet.posterior.predictive import Posterior
from besovnet.posterior.usage import costs, inputs_read

_BUDGET = 2e9  # weights times rows
_FEWEST_ROWS, _MOST_ROWS = 25, 500
_ROWS_FOR_HEIGHT = 3000


def partial_dependence(
    fit: Fit,
    column: str | int | None = None,
    values: Sequence[Any] | np.ndarray | None = None,
    level: float = 0.95,
    simultaneous: bool = False,
) -> pd.DataFrame:
    """The table that the estimator's method of this name describes."""
    check_probability("level", level)
    axis = Axis.of(fit, column)
    grid = axis.grid(axis.points // 4) if values is None else axis.checked(values)
    curves, rows = dependence_curves(
        fit.posterior, fit.observations.inputs, axis.group, axis.encode(grid)
    )
    if simultaneous:
        lower, upper = simultaneous_band([curves], level).T
    else:
        lower, upper = np.quantile(curves, [(1 - level) / 2, (1 + level) / 2], axis=0)
    table = pd.DataFrame({"mean": curves.mean(axis=0), "lower": lower, "upper": upper})
    table = fit.posterior.center + fit.posterior.scale * table
    table.insert(0, "value", grid)
    table.attrs["rows"] = rows
    return table


def dependence_curves(
    posterior: Posterior, inputs: np.ndarray, group: Sequence[int], settings: np.ndarray
) -> tuple[np.ndarray, int]:
    """Draws of the curve in standardised units, (draws, settings), and the rows averaged over.

    `settings` is (settings, len(group)): the values that the column's encoded inputs take.
    """
    if len(group) == inputs.shape[1]:  # nothing else to average over
        points = np.empty_like(settings)
        points[:, group] = settings
        return posterior.standard_function(points), len(inputs)

    networks = posterior.draws.networks
    used = inputs_read(networks)[:, group].sum(axis=1) > 0
    affordable = _BUDGET / max(costs(networks)[used].sum() * len(settings), 1)
    rows = min(int(np.clip(affordable, _FEWEST_ROWS, _MOST_ROWS)), len(inputs))

    def average(draws: Posterior, setting: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        total = np.zeros(len(draws.draws))
        for start in range(0, len(chosen), _MOST_ROWS):
            block = inputs[chosen[start : start + _MOST_ROWS]]
            block[:, group] = setting
            total += draws.standard_function(block).sum(axis=1)
        return total / len(chosen)

    # A few rows give the curve's shape, but its height needs more of them.
    middle = len(settings) // 2
    plenty = int(np.clip(_BUDGET / costs(networks).sum(), _MOST_ROWS, _ROWS_FOR_HEIGHT))
    height = average(posterior, settings[middle], some_rows(len(inputs), plenty))
    curves = np.repeat(height[:, None], len(settings), axis=1)
    if used.any():
        readers, few = posterior.select(used), some_rows(len(inputs), rows)
        shape = np.column_stack([average(readers, setting, few) for setting in settings])
        curves[used] += shape - shape[:, [middle]]
    return curves, rows
