"""How much each column matters, and how probable it is that f needs the column."""

import math
from dataclasses import replace
from itertools import compress

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri

from besovnet.diagnostics.diagnosis import diagnosis
from besovnet.diagnostics.held_out import HeldOutRows
from besovnet.diagnostics.shuffling import Permutations, harms
from besovnet.fit import Fit
from besovnet.likelihoods.distribution import average
from besovnet.posterior.subsets import costs, rows_to_check, some_rows
from besovnet.questions.related import Group, column_groups, group_labels
from besovnet.questions.swaps import Swaps, agreed_sizes

_FALSE_ALARMS = 0.03  # the nominal chance that any useless column is called needed
_LEAST_CLEAR = 2.5  # standard errors
_MOST_COMPARED = 200  # groups
_BUDGET = 1e10  # the most multiplications to spend on the probabilities of inclusion
_ROWS, _FEWEST_DRAWS, _MOST_DRAWS = 1000, 40, 400


def importance(fit: Fit) -> pd.DataFrame:
    """The table that the estimators' `importance` documents. `attrs` has the rows it rests on."""
    return fit.remembered("importance", lambda: _importance(fit))


def whole(fit: Fit) -> str:
    """What the importances are shares of, such as the variance."""
    found, name = diagnosis(fit), fit.outcome.scoring.loss.whole
    return f"{name} within groups" if found.has_skill and not found.explained else name


def _importance(fit: Fit) -> pd.DataFrame:
    groups, found, labels = column_groups(fit), diagnosis(fit), group_labels(fit)
    explained = found.explained or found.explained_within
    if not explained and not fit.is_constant:
        explained = HeldOutRows(fit.usual).skill.apparent_share
    shares, rows = np.ones(len(groups)), len(found.rows)
    # Among many useless columns one will look useful, so the fit must prove itself first.
    needed = np.full(len(groups), found.has_skill)
    if explained and len(groups) > 1:
        permuted = Permutations(fit)
        clear = max(_LEAST_CLEAR, -ndtri(_FALSE_ALARMS / len(groups)))
        # The label of one of the user's groups predicts nothing about a new one.
        is_used = np.array([group.columns[0] not in labels for group in groups])
        needed &= is_used & (harms(fit, permuted)[0] > clear)
        if found.has_skill and not found.explained:
            permuted = Permutations(fit, within=True)
        shares, rows = np.zeros(len(groups)), len(permuted.repeats)
        shares[is_used] = _shapley_shares(fit.usual, permuted, list(compress(groups, is_used)))
    shares *= explained
    records = [
        (name, part * shares[i], needed[i], groups[i].columns[0], shares[i])
        for i in np.argsort(-shares, kind="stable")
        for name, part in zip(groups[i].columns, groups[i].parts, strict=True)
    ]
    headings = ["column", "importance", "needed", "group", "group_importance"]
    table = pd.DataFrame(records, columns=headings).set_index("column")
    table.attrs["rows"] = rows
    return table


def _shapley_shares(fit: Fit, permuted: Permutations, groups: list[Group]) -> np.ndarray:
    """Each group's share of the variance of the final fit's predictions.

    Each row takes another row's values one group at a time, in a random order. A group's credit is
    the covariance of its steps with the whole change, so correlated columns share their effects,
    and an interaction is split evenly.
    """
    posterior, inputs = fit.posterior.thinned(permuted.draws), permuted.data.inputs.copy()

    def predicted(inputs: np.ndarray) -> np.ndarray:
        means = posterior.expectations(replace(permuted.data, inputs=inputs), average)
        return fit.outcome.residuals.stabilised(means).T

    count, owner, before = len(inputs), np.full(inputs.shape[1], -1), predicted(inputs)
    for position, group in enumerate(groups):
        owner[group.inputs] = position
    orders = np.random.default_rng(0).permuted(np.tile(np.arange(len(groups)), (count, 1)), axis=1)
    steps = np.zeros((len(groups), *before.shape))
    for movers in orders.T:
        np.copyto(inputs, permuted.swaps.donors, where=owner == movers[:, None])
        after = predicted(inputs)
        steps[movers, np.arange(count)], before = after - before, after
    flat = (steps * np.sqrt(permuted.weights)[:, None]).reshape(len(groups), before.size)
    credits = (flat @ flat.sum(axis=0)).clip(0)
    # A suppressor column has a negative covariance with the whole change. It is still credited
    # with the variance of its steps that the other leading groups' steps do not explain.
    sizes = np.linalg.norm(flat, axis=1)
    leading = np.argsort(-sizes)[: min(np.count_nonzero(sizes), _MOST_COMPARED)]
    covariance = flat[leading] @ flat[leading].T
    ridge = 1e-9 * np.trace(covariance) + 1e-300
    own = 1 / np.diag(np.linalg.inv(covariance + ridge * np.eye(len(leading)))) - ridge
    credits[leading] = np.maximum(credits[leading], own)
    return credits / (credits.sum() or 1.0)


def inclusion(fit: Fit) -> dict[str, float]:
    """The probability that each column's group has an effect, times the share of draws with it.

    The share alone will not do, since each chain also fits some noise with the column. The
    probability is that of Schwarz's criterion, whose evidence is a squared t statistic. One factor
    of that square is the effect that the chains share, and the other is the harm to left-out rows.
    """
    return fit.usual.remembered("inclusion", lambda: _inclusion(fit.usual))


def _inclusion(fit: Fit) -> dict[str, float]:
    groups, (harm_of_each, confirming) = column_groups(fit), harms(fit)
    rows = min(_ROWS, rows_to_check(_MOST_DRAWS, fit.likelihood.outputs))
    data = fit.posterior.standard(fit.data[some_rows(len(fit.data), rows)])
    cost = sum(costs(each).mean() for each in fit.draws.outputs) * len(groups) * len(data)
    posterior = fit.posterior.thinned(np.clip(_BUDGET / cost, _FEWEST_DRAWS, _MOST_DRAWS))
    cases = fit.outcome.weights.cases(data)
    # The draws have seen every row, however few were left out to confirm them. Copies add nothing.
    copies = 0 if fit.grouped else len(fit.data) - 1 - int(fit.data.cluster_ids.max())
    seen = fit.outcome.weights.repeats(fit.data).sum() - copies
    # The difference between two rows has twice the variance of the effect.
    factors = np.sqrt(cases / cases.sum() * seen / 2)
    sds = posterior.over(data, lambda at, y: np.broadcast_to(np.median(at.noise_sd, 0), y.shape))

    def in_standard_errors(inputs: np.ndarray) -> np.ndarray:
        means = posterior.expectations(replace(data, inputs=inputs))
        return fit.outcome.residuals.in_noise_sds(means, sds) * factors

    donors = data.inputs[np.random.default_rng(0).permutation(len(data))]
    swaps = Swaps(in_standard_errors, data.inputs, donors)
    probabilities: dict[str, float] = {}
    found, most = diagnosis(fit), math.inf
    if not found.has_skill:  # No column then has more evidence than the whole fit has.
        is_better = 0 < found.rmse < found.constant_rmse
        most = 2 * confirming * math.log(found.constant_rmse / found.rmse) if is_better else 0
    for group, harm in zip(groups, harm_of_each, strict=True):
        sizes = agreed_sizes(swaps.change(group.inputs), fit.draws.chains)
        statistic = max(sizes.mean(), 0) * math.sqrt(swaps.base[0].size)
        evidence = min(statistic * harm, most) - math.log(seen)
        probabilities |= dict.fromkeys(group.columns, expit(evidence / 2) * np.mean(sizes > 0))
    return probabilities
