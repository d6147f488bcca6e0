"""The functional ANOVA of the mean response: Sobol indices, and the strengths of interactions."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import qmc

from besovnet.encoding.inputs import checked_table
from besovnet.errors import InputError, warn
from besovnet.fit import Fit
from besovnet.posterior.predictive import Posterior
from besovnet.posterior.subsets import evenly, shuffled_rows
from besovnet.questions import response
from besovnet.questions.domains import Domain, domains
from besovnet.questions.evaluator import Evaluator
from besovnet.questions.related import Group, column_groups
from besovnet.questions.swaps import Swaps, agreed_sizes
from besovnet.tables.wording import listing, quote

_BUDGET = 1e10  # The work that the indices may take, in network weights times rows.
_FEWEST_POWER, _MOST_POWER = 9, 13  # The number of points in a design is 2 to this power.
_DRAWS, _DESIGNS = 200, 8  # The draws are split among designs, so intervals include their error.
_QUANTILES = 2048  # A column's distribution is represented by this many values.
_RELATED = 0.4  # Above this rank correlation, a warning says that inputs are not independent.
_ROWS = 512  # Interactions are measured on this many pairs of rows.
_MOST_GROUPS = 12  # Only the groups with the largest total effects are paired.

# Independent sets of inputs. Each has its inputs' positions, and equally likely values of them.
Marginals = list[tuple[list[int], np.ndarray]]


def sobol(fit: Fit, X: Any, level: float | None, bounds: Any, groups: Any) -> pd.DataFrame:
    training = Evaluator.of(fit, _DRAWS)
    table, counts = fit.table, training.counts
    if X is not None:
        table = fit.encoder.table(checked_table(X, least_rows=0))
        counts = np.ones(len(table))
        if len(table) < 2:
            raise InputError("X needs at least 2 rows, to show how the inputs vary.")
    stated, blocks = domains(fit, bounds), _blocks(fit, groups)
    _warn_of_related(fit, table.drop(columns=list(stated)), blocks)
    marginals = [_marginals(fit, table[names], counts, stated) for names in blocks.values()]
    cost = (len(marginals) + 2) * training.cost
    power = int(np.clip(np.log2(_BUDGET / cost), _FEWEST_POWER, _MOST_POWER))
    designs = np.arange(training.draws) % _DESIGNS
    posteriors = (training.posterior.select(designs == each) for each in np.unique(designs))
    found = [_indices(each, marginals, power, seed) for seed, each in enumerate(posteriors)]
    indices = dict(zip(("first", "total"), np.hstack(found), strict=True))
    names = pd.Index(list(blocks), name="column")
    if level is None:
        return pd.concat({kind: pd.DataFrame(draws.T, names) for kind, draws in indices.items()})
    parts = [_intervals(kind, draws, level, 2**power) for kind, draws in indices.items()]
    return pd.concat(parts, axis=1).set_axis(names)


def _intervals(kind: str, draws: np.ndarray, level: float, points: int) -> pd.DataFrame:
    """Summarise an index. Its interval extends at least 1 / `points`, the design's resolution."""
    mean, lower, upper = response.interval_table(draws, level).clip(0, 1).to_numpy().T
    lower, upper = np.minimum(lower, mean - 1 / points), np.maximum(upper, mean + 1 / points)
    return pd.DataFrame({kind: mean, f"{kind}_lower": lower, f"{kind}_upper": upper}).clip(0, 1)


def _blocks(fit: Fit, groups: Any) -> dict[str, list[str]]:
    """Map each row of the answer to its columns: the user's groups, then every other column."""
    groups = {} if groups is None else groups
    lists: Any = groups.values() if isinstance(groups, Mapping) else [None]
    if not all(np.ndim(each) == 1 and len(each) for each in lists):
        raise InputError('groups must map names to lists of columns, as in {"size": ["w", "h"]}.')
    blocks = {name: [fit.encoder.name_of(each) for each in own] for name, own in groups.items()}
    members = [each for own in blocks.values() for each in own]
    if twice := [name for name in fit.encoder.columns if members.count(name) > 1]:
        raise InputError(f"The groups name {listing(twice)} more than once. Keep each in one.")
    rest = {name: [name] for name in fit.encoder.columns if name not in members}
    if taken := [name for name in blocks if name in rest]:
        raise InputError(f"{quote(taken[0])} is a column outside that group. Rename the group.")
    return blocks | rest


def _marginals(
    fit: Fit, table: pd.DataFrame, counts: np.ndarray, stated: dict[str, Domain]
) -> Marginals:
    """Columns with bounds are uniform. The others are resampled together, from the same row."""
    levels, inputs = (np.arange(_QUANTILES) + 0.5) / _QUANTILES, fit.encoder.groups
    bounded, seen = [n for n in table if n in stated], [n for n in table if n not in stated]
    found = [(inputs[n], fit.encoder.encode(n, stated[n].quantiles(levels))) for n in bounded]
    if seen:
        encoded = np.hstack([fit.encoder.encode(name, table[name].to_numpy()) for name in seen])
        order = np.lexsort(encoded.T[::-1])
        positions = [position for name in seen for position in inputs[name]]
        found.append((positions, encoded[order[evenly(counts[order], _QUANTILES)]]))
    return found


def _indices(posterior: Posterior, blocks: list[Marginals], power: int, seed: int) -> np.ndarray:
    """Return Saltelli's first-order indices and Jansen's total ones, (2, draws, blocks)."""
    marginals = [each for block in blocks for each in block]
    design = qmc.Sobol(2 * len(marginals), seed=seed).random_base2(power)
    picks = (design.T * _QUANTILES).astype(int).reshape(2, len(marginals), -1)
    halves = np.empty((2, 2**power, sum(len(positions) for positions, _ in marginals)))
    for place, (positions, values) in enumerate(marginals):
        halves[..., positions] = values[picks[:, place]]
    swaps = Swaps(posterior.standard_function, *halves)
    other = swaps.f(swaps.donors)
    both = np.hstack([swaps.base, other])
    other -= both.mean(axis=1, keepdims=True)
    changes = (swaps.change([i for positions, _ in block for i in positions]) for block in blocks)
    parts = [[np.mean(other * each, axis=1), np.mean(each**2, axis=1) / 2] for each in changes]
    variance = both.var(axis=1)
    return np.moveaxis(np.array(parts) / np.where(variance > 1e-24, variance, np.inf), 0, -1)


def _warn_of_related(fit: Fit, table: pd.DataFrame, blocks: dict[str, list[str]]) -> None:
    numbers = table[[name for name in table if fit.encoder.kinds[name] != "category"]]
    related = np.nan_to_num(np.triu(numbers.head(5000).rank().corr().to_numpy(), 1))
    for names in blocks.values():
        together = numbers.columns.isin(names)
        related[np.ix_(together, together)] = 0
    if related.size and np.abs(related).max() > max(_RELATED, 4 / np.sqrt(len(table))):
        a, b = np.unravel_index(np.abs(related).argmax(), related.shape)
        warn(
            f"Sobol indices vary the inputs independently, but {quote(numbers.columns[a])} and "
            f"{quote(numbers.columns[b])} are related (rank correlation {related[a, b]:.2f}). So "
            "the indices include combinations that the data lack. Put related columns in one of "
            "the groups, or for observed data use importance()."
        )


def interactions(fit: Fit, level: float | None = 0.95) -> pd.DataFrame:
    """A group of related columns goes by the name of its leading one."""
    pairs, draws = fit.remembered("interactions", lambda: _strengths(fit, column_groups(fit)))
    table = response.interval_table(draws, level).clip(lower=0).rename(columns={"mean": "strength"})
    for place, side in enumerate("ab"):
        table.insert(place, f"column_{side}", [pair[place].columns[0] for pair in pairs])
        if level is not None:
            table[f"related_{side}"] = [", ".join(pair[place].columns[1:]) for pair in pairs]
    order = np.argsort(-np.maximum(draws.mean(axis=0), 0), kind="stable")
    return table.iloc[order].reset_index(drop=True)


def _strengths(fit: Fit, groups: list[Group]) -> tuple[list[tuple[Group, Group]], np.ndarray]:
    """Return the pairs, and draws of their strengths on the scale of y, (draws, pairs).

    Each row takes one group from a donor row, then the other group, then both. The joint change
    less the two separate changes has a mean square of four times the variance of all the ANOVA
    terms of f that involve both groups (Liu and Owen's identity).
    """
    data, posterior = fit.observations, fit.posterior.thinned(_DRAWS)
    rows = data.inputs[shuffled_rows(fit.outcome.weights.counts(data), 2 * _ROWS)]
    swaps = Swaps(posterior.standard_function, *np.split(rows, 2))
    if len(groups) > _MOST_GROUPS:
        sizes = np.array([np.sum(swaps.change(each.inputs).mean(axis=0) ** 2) for each in groups])
        groups = [groups[i] for i in np.sort(np.argsort(-sizes, kind="stable")[:_MOST_GROUPS])]
    alone = {group.columns: swaps.change(group.inputs) for group in groups}
    pairs = list(combinations(groups, 2))
    strengths = np.empty((len(posterior.draws), len(pairs)))
    for position, (a, b) in enumerate(pairs):
        joint = swaps.change(a.inputs + b.inputs) - alone[a.columns] - alone[b.columns]
        strengths[:, position] = agreed_sizes(joint / 2, fit.draws.chains)
    return pairs, fit.posterior.scale * strengths
