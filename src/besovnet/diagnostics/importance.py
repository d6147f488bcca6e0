"""How much each column matters: its share of what the fit explains of left-out rows."""

from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from besovnet.diagnostics.diagnosis import diagnosis
from besovnet.diagnostics.shuffling import Permutations, harms
from besovnet.fit import Fit
from besovnet.model.clusters import numbered

_FALSE_ALARMS = 0.03  # the chance that any useless column is named
_LEAST_CLEAR = 2.5  # standard errors


class Shares(NamedTuple):
    """`values` has one entry for each column. With `rest`, they sum to the share explained."""

    values: np.ndarray
    rest: float  # the share of the columns that are not clearly needed one by one
    rows: int  # the number that the shares were measured on


def shares(fit: Fit) -> Shares:
    """What the fit explains of left-out rows, shared out among the columns that those rows need."""
    return fit.remembered("shares", lambda: _shares(fit))


def whole(fit: Fit) -> str:
    """What the shares are shares of, such as the variance."""
    found = diagnosis(fit)
    is_within = found.has_skill and not found.explained
    return fit.outcome.scoring.loss.whole + " within groups" * is_within


def group_labels(fit: Fit) -> list[str]:
    """The categories whose levels each lie in one of the user's groups, and so are always new."""
    found, data = [], fit.data
    for name, group in fit.encoder.groups.items():
        if fit.grouped and fit.encoder.kinds[name] == "category":
            levels = numbered(data.inputs[:, group].T)
            found += [name] * int(numbered([levels, data.cluster_ids]).max() == levels.max())
    return found


def _shares(fit: Fit) -> Shares:
    groups, found = [list(group) for group in fit.encoder.groups.values()], diagnosis(fit)
    # Among many useless columns one will look useful, so the fit must prove itself first.
    explained = found.explained or found.explained_within
    if explained == 0 or len(groups) == 1:
        return Shares(np.full(len(groups), explained), 0.0, len(found.rows))
    permuted = Permutations(fit)
    clear = max(_LEAST_CLEAR, -ndtri(_FALSE_ALARMS / len(groups)))
    needed = harms(fit, permuted).values > clear
    if not found.explained:
        permuted = Permutations(fit, within=True)
    for name in group_labels(fit):  # They predict nothing about a new group.
        inputs = list(fit.encoder.groups[name])
        permuted.donated[:, inputs] = permuted.inputs[:, inputs]
        needed[groups.index(inputs)] = False
    rest = [i for group in compress(groups, ~needed) for i in group]
    credits = _credits(permuted, [*compress(groups, needed), rest])
    credits *= explained / (credits.sum() or 1.0)
    values = np.zeros(len(groups))
    values[needed] = credits[:-1]
    return Shares(values, float(credits[-1]), len(permuted.repeats))


def _credits(permuted: Permutations, players: list[list[int]]) -> np.ndarray:
    """Shapley shares of the variance of the predictions, up to a common factor.

    A player is a set of inputs. Each row takes another row's values one player at a time, in a
    random order and then in the reverse one. A player's credit is the covariance of its steps with
    the whole change, so correlated columns share their effects, and an interaction is split evenly.
    """
    count, everyone = len(permuted.weights), np.arange(len(permuted.weights))
    owner = np.empty(permuted.inputs.shape[1], int)
    for player, group in enumerate(players):
        owner[group] = player
    orders = np.random.default_rng(0).permuted(np.tile(np.arange(len(players)), (count, 1)), axis=1)
    steps = np.zeros((len(players), count, len(permuted.means)))
    stabilised = permuted.outcome.residuals.stabilised
    for order in (orders, orders[:, ::-1]):
        inputs, before = permuted.inputs.copy(), stabilised(permuted.means)
        for movers in order.T:
            np.copyto(inputs, permuted.donated, where=owner == movers[:, None])
            after = stabilised(permuted.predict(inputs))
            steps[movers, everyone] += (after - before).T
            before = after
    flat = (steps * np.sqrt(permuted.weights)[:, None]).reshape(len(players), -1)
    covariance = flat @ flat.T
    # A suppressor column has a negative covariance with the whole change. It is still credited
    # with the variance of its steps that the others' steps do not explain.
    ridge = 1e-9 * np.trace(covariance) + 1e-300
    own = 1 / np.diag(np.linalg.inv(covariance + ridge * np.eye(len(players)))) - ridge
    return np.maximum(covariance.sum(axis=1), np.maximum(own, 0))
