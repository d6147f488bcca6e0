"""Which pairs of columns act together: the effect of one depends on the value of the other."""

from itertools import combinations

import numpy as np
import pandas as pd

from besovnet.fit import Fit
from besovnet.posterior.subsets import shuffled_rows, spaced_draws
from besovnet.questions import response
from besovnet.questions.evaluator import Evaluator

_ROWS, _DRAWS = 512, 200
_MOST_COLUMNS = 12  # Only the columns with the largest total effects are paired.


def interactions(fit: Fit, level: float | None = 0.95) -> pd.DataFrame:
    pairs, draws = fit.remembered("interactions", lambda: _strengths(fit))
    table = response.interval_table(draws, level).clip(lower=0).rename(columns={"mean": "strength"})
    order = np.argsort(-np.maximum(draws.mean(axis=0), 0), kind="stable")
    table.insert(0, "column_a", [a for a, _ in pairs])
    table.insert(1, "column_b", [b for _, b in pairs])
    return table.iloc[order].reset_index(drop=True)


def _strengths(fit: Fit) -> tuple[list[tuple[str, str]], np.ndarray]:
    """Return the pairs, and draws of their strengths on the scale of y, (draws, pairs).

    Each row takes one column from a donor row, then the other column, then both. The joint change
    less the two separate changes has a mean square of four times the variance of all the ANOVA
    terms of f that involve both columns (Liu and Owen's identity).
    """
    keep = spaced_draws(len(fit.draws), _DRAWS)
    chains = np.flatnonzero(keep) // (len(fit.draws) // fit.draws.chains)
    training, groups = Evaluator.of(fit, _DRAWS), fit.encoder.groups
    inputs, donors = np.split(training.inputs[shuffled_rows(training.counts, 2 * _ROWS)], 2)
    rows = training.over(inputs)
    base = rows.at()

    def change(group: list[int]) -> np.ndarray:
        return rows.at(group, donors[:, group]) - base

    sizes = {name: np.mean(change(group).mean(axis=0) ** 2) for name, group in groups.items()}
    leading = sorted(groups, key=lambda name: -sizes[name])[:_MOST_COLUMNS]
    alone = {name: change(groups[name]) for name in groups if name in leading}
    pairs = list(combinations(alone, 2))
    strengths = np.empty((len(chains), len(pairs)))
    for position, (a, b) in enumerate(pairs):
        joint = (change(groups[a] + groups[b]) - alone[a] - alone[b]) / 2
        strengths[:, position] = _projected_sizes(joint, chains)
    return pairs, fit.posterior.scale * strengths


def _projected_sizes(patterns: np.ndarray, chains: np.ndarray) -> np.ndarray:
    """Project each draw's interaction on the other chains' mean one, and return the sizes.

    Every draw has chance interactions of its own, so its plain root mean square is never near 0.
    """
    sizes = np.empty(len(patterns))
    for chain in np.unique(chains):
        own = chains == chain
        direction = patterns[own if own.all() else ~own].mean(axis=0)
        length = np.sqrt(np.mean(direction**2))
        sizes[own] = patterns[own] @ direction / len(direction) / length if length > 1e-12 else 0
    return sizes
