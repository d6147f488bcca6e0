"""Partial dependence: f averaged over the training rows, with one column held at given values."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from besovnet.posterior.loo import some_rows
from besovnet.posterior.predictive import Posterior
from besovnet.posterior.usage import costs, inputs_read, select

_BUDGET = 2e9  # weights times rows
_FEWEST_ROWS, _MOST_ROWS = 25, 500


def partial_dependence(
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
    used = inputs_read(networks)[:, group].any(axis=1)
    affordable = _BUDGET / max(costs(networks)[used].sum() * len(settings), 1)
    background = inputs[some_rows(len(inputs), int(np.clip(affordable, _FEWEST_ROWS, _MOST_ROWS)))]
    level = posterior.standard_function(background).mean(axis=1)
    curves = np.repeat(level[:, None], len(settings), axis=1)
    if used.any():
        readers = select(posterior, used)
        for position, setting in enumerate(settings):
            background[:, group] = setting
            curves[used, position] = readers.standard_function(background).mean(axis=1)
    # A few rows give the curve's shape, but its height needs more of them.
    plenty = inputs[some_rows(len(inputs), 10 * _MOST_ROWS)]
    if len(plenty) > len(background):
        blocks = np.array_split(plenty, -(-len(plenty) // _MOST_ROWS))
        total = sum(posterior.standard_function(block).sum(axis=1) for block in blocks)
        curves += (total / len(plenty) - level)[:, None]
    return curves, len(background)
