"""Sobol indices: how the variance of the mean response is shared among independent inputs."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import qmc

from besovnet.encoding.inputs import checked_table
from besovnet.errors import BesovWarning, InputError
from besovnet.fit import Fit
from besovnet.posterior.subsets import evenly
from besovnet.questions import response
from besovnet.questions.arguments import check_level
from besovnet.questions.domains import domains
from besovnet.questions.evaluator import Evaluator
from besovnet.tables.wording import quote

_BUDGET = 1e10  # weights times rows
_FEWEST_POWER, _MOST_POWER = 9, 13  # a design has 2 to this power of points
_DRAWS, _DESIGNS = 200, 8  # the draws share out several designs, so intervals include their error
_QUANTILES = 2048  # that stand for a column's distribution
_RELATED = 0.4  # a rank correlation that makes independent inputs a poor picture of the rows


def sobol(fit: Fit, X: Any = None, level: float | None = 0.95, bounds: Any = None) -> pd.DataFrame:
    """The table that the estimator's method of this name describes."""
    check_level(level)
    training = Evaluator.of(fit, _DRAWS)
    table, counts = fit.table, training.counts
    if X is not None:
        table = fit.encoder.table(checked_table(X, least_rows=0))
        counts = np.ones(len(table))
        if len(table) < 2:
            raise InputError("X needs at least 2 rows, to show how the inputs vary.")
    stated = _stated(fit, bounds)
    _warn_of_related(fit, table.drop(columns=list(stated)))
    marginals = [
        stated[name] if name in stated else _observed(fit, name, table[name].to_numpy(), counts)
        for name in table
    ]
    cost = (len(marginals) + 2) * training.cost
    power = int(np.clip(np.log2(_BUDGET / cost), _FEWEST_POWER, _MOST_POWER))
    designs, found = np.arange(training.draws) % _DESIGNS, []
    for seed in np.unique(designs).tolist():
        own = replace(training, posterior=training.posterior.select(designs == seed))
        found.append(_indices(fit, own, marginals, power, seed))
    first, total = np.hstack(found)
    names = pd.Index(table.columns, name="column")
    if level is None:
        kinds = {"first": first, "total": total}
        return pd.concat({kind: pd.DataFrame(each.T, names) for kind, each in kinds.items()})
    parts = [
        response.interval_table(draws, level).set_axis([n, f"{n}_lower", f"{n}_upper"], axis=1)
        for n, draws in (("first", first), ("total", total))
    ]
    return pd.concat(parts, axis=1).clip(0, 1).set_axis(names)


def _observed(fit: Fit, name: str, values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """(quantiles, the column's inputs): equally likely values of one column, encoded."""
    encoded = fit.encoder.encode(name, values)
    order = np.lexsort(encoded.T[::-1])
    return encoded[order[evenly(counts[order], _QUANTILES)]]


def _stated(fit: Fit, bounds: Any) -> dict[str, np.ndarray]:
    """The same for each column that the user has given bounds for."""
    levels = (np.arange(_QUANTILES) + 0.5) / _QUANTILES
    return {
        name: fit.encoder.encode(name, domain.quantiles(levels))
        for name, domain in domains(fit, bounds).items()
    }


def _indices(
    fit: Fit, evaluator: Evaluator, marginals: list[np.ndarray], power: int, seed: int
) -> np.ndarray:
    """(2, draws, columns): Saltelli's estimate of the first index, and Jansen's of the total."""
    design = qmc.Sobol(2 * len(marginals), seed=seed).random_base2(power)
    rows, donors = (
        evaluator.over(
            np.hstack([each[picks] for each, picks in zip(marginals, half, strict=True)])
        )
        for half in np.split((design.T * _QUANTILES).astype(int), 2)
    )
    base, other = rows.at(), donors.at()
    both = np.hstack([base, other])
    other -= both.mean(axis=1, keepdims=True)
    parts = []
    for group in fit.encoder.groups.values():
        change = rows.at(group, donors.inputs[:, group]) - base
        parts.append([np.mean(other * change, axis=1), np.mean(change**2, axis=1) / 2])
    variance = both.var(axis=1)
    return np.moveaxis(np.array(parts) / np.where(variance > 1e-24, variance, np.inf), 0, -1)


def _warn_of_related(fit: Fit, table: pd.DataFrame) -> None:
    numbers = table[[name for name in table if fit.encoder.kinds[name] != "category"]]
    related = np.nan_to_num(np.triu(numbers.head(5000).rank().corr().to_numpy(), 1))
    if related.size and np.abs(related).max() > max(_RELATED, 4 / np.sqrt(len(table))):
        a, b = np.unravel_index(np.abs(related).argmax(), related.shape)
        warnings.warn(
            f"Sobol indices vary the inputs independently, but {quote(numbers.columns[a])} and "
            f"{quote(numbers.columns[b])} are related (rank correlation {related[a, b]:.2f}). So "
            "the indices include combinations that the data lack. For observed data, use "
            "feature_importances_.",
            BesovWarning,
            stacklevel=5,
        )
