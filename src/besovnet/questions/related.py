"""Columns that stand in for each other, as a diamond's weight does for its length and width.

One draw may use one such column, and the next draw another. Then no single column seems to matter
or to interact, however much they do together. So they are judged as one group.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse, stats
from scipy.cluster import hierarchy

from besovnet.encoding.encoder import Encoder
from besovnet.fit import Fit
from besovnet.model.clusters import numbered
from besovnet.posterior.subsets import shuffled_rows
from besovnet.questions.swaps import Swaps

_ROWS, _DRAWS, _MOST_BINS, _MOST_NAMED = 1024, 100, 20, 4
_MOST_COLUMNS = 2000  # In a wider table there are too many pairs to compare.
_RELATED = 2 / 3  # Related columns explain this share of each other's variance.
# A column's own effect is known if it is this many sds from 0, or if its sd is below this share of
# the largest effect in its group.
_CLEAR, _SETTLED = 4.0, 0.1


class Group(NamedTuple):
    """One column, or several that stand in for each other, with the largest effect first."""

    columns: tuple[str, ...]
    inputs: list[int]  # the positions of all their inputs
    parts: tuple[float, ...] = (1.0,)  # each column's part of the group's effect; they sum to 1


def column_groups(fit: Fit) -> list[Group]:
    """All columns in groups. Related ones share one, unless the data tell their effects apart."""
    return fit.usual.kept("column groups", lambda: _column_groups(fit.usual))


def group_names(fit: Fit) -> dict[str, str]:
    """What to call each group, as in "carat + x + y", by its leading column."""
    names = {}
    for columns, _, _ in column_groups(fit):
        more = len(columns) - _MOST_NAMED
        names[columns[0]] = " + ".join([*columns[:_MOST_NAMED], *[f"{more} more"] * (more > 0)])
    return names


def group_labels(fit: Fit) -> list[str]:
    """The categories whose levels each lie in one of the user's groups, and so are always new."""
    found, data = [], fit.data
    for name, group in fit.encoder.groups.items():
        if fit.grouped and fit.encoder.kinds[name] == "category":
            levels = numbered(data.inputs[:, group].T)
            if numbered([levels, data.cluster_ids]).max() == levels.max():
                found.append(name)
    return found


def shared_variance(encoder: Encoder, inputs: np.ndarray) -> np.ndarray:
    """For each pair of columns, the smaller of the two adjusted R² of one given the other.

    A number is predicted as its ranks, and predicts by its bins. Taking the smaller R² keeps a
    category of many levels, such as the clinic, apart from every trait that it determines.
    """
    rows, bins = len(inputs), min(_MOST_BINS, int(np.sqrt(len(inputs))) + 1)
    targets, cells, categories = [], [], encoder.levels
    for group in encoder.groups.values():
        if group in categories:
            own, cell = inputs[:, group], numbered(inputs[:, group].T)
        else:
            own = stats.rankdata(inputs[:, group[:1]], axis=0)
            cell = numbered([(own[:, 0] - 1) * bins // rows])
        own = own - own.mean(axis=0)
        targets.append(own / (np.linalg.norm(own) or 1.0))
        cells.append(cell)
    owner = np.repeat(np.arange(len(cells)), [own.shape[1] for own in targets])
    stacked, explained = np.hstack(targets), np.zeros((len(cells), len(cells)))
    for column, cell in enumerate(cells):
        sizes = np.bincount(cell)
        sums = sparse.csr_array((sizes[cell] ** -0.5, (cell, np.arange(rows)))) @ stacked
        left = 1 - np.bincount(owner, np.sum(sums**2, axis=0))
        explained[column] = 1 - left * (rows - 1) / (rows - len(sizes)) if len(sizes) < rows else 0
    return np.minimum(explained, explained.T).clip(0, 1)


def _column_groups(fit: Fit) -> list[Group]:
    names, data, weights = np.array(fit.encoder.columns, object), fit.data, fit.outcome.weights
    if not 1 < len(names) <= _MOST_COLUMNS:
        return _alone(fit, names.tolist())
    rows = data.inputs[shuffled_rows(weights.counts(data), _ROWS)]
    # Resampling must not make a small table look large, or chance would relate its columns.
    cases = min(round(weights.repeats(data).sum()), _ROWS)
    inputs = data.inputs[shuffled_rows(weights.counts(data), cases)]
    is_free = ~np.isin(names, group_labels(fit))
    shared = shared_variance(fit.encoder, inputs) * np.outer(is_free, is_free)
    tree = hierarchy.average(1 - shared[np.triu_indices(len(names), 1)])
    cluster, found = hierarchy.fcluster(tree, 1 - _RELATED, "distance"), []
    for each in dict.fromkeys(cluster.tolist()):
        related = names[cluster == each].tolist()
        found += _judged(fit, related, rows) if len(related) > 1 else _alone(fit, related)
    return found


def _alone(fit: Fit, names: list[str]) -> list[Group]:
    return [Group((name,), fit.encoder.groups[name]) for name in names]


def _judged(fit: Fit, names: list[str], rows: np.ndarray) -> list[Group]:
    """Related columns as one group, or each alone if the draws agree on the effect of each."""
    # The groups must be the same whichever time, class or level a question is about.
    settings = fit.specification.likelihood
    plain = replace(fit.posterior.as_fitted, settings=settings, class_weights=())
    swaps = Swaps(plain.thinned(_DRAWS).expectations, *np.split(rows, 2))
    own = [fit.encoder.groups[name] for name in names]
    inputs = [position for group in own for position in group]
    means, sds = np.array([_size(swaps.change(group)) for group in [*own, inputs]]).T
    if np.all((sds < np.maximum(means / _CLEAR, _SETTLED * means.max()))[:-1]):
        return _alone(fit, names)
    order = np.argsort(-means[:-1], kind="stable")
    return [Group(tuple(names[i] for i in order), inputs, tuple(means[order] / means[order].sum()))]


def _size(effects: np.ndarray) -> tuple[float, float]:
    """The length of the mean effect, and the sd of the draws' effects along it."""
    effects = effects.reshape(len(effects), -1)
    mean = effects.mean(axis=0)
    length = float(np.linalg.norm(mean)) + 1e-100
    return length, float(np.std(effects @ mean)) / length
