"""How much each column matters, and how probable it is that f needs the column."""

import math
from dataclasses import replace
from itertools import compress

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri

from besovnet.diagnostics.diagnosis import diagnosis
from besovnet.diagnostics.held_out import HeldOutRows, Part
from besovnet.diagnostics.skill import noise_in_sum
from besovnet.fit import Fit
from besovnet.likelihoods.distribution import average
from besovnet.outcomes.parts.scoring import group_means
from besovnet.posterior.subsets import costs, rows_to_check, some_rows, spaced_draws
from besovnet.questions.related import Group, column_groups, group_labels
from besovnet.questions.swaps import Swaps, agreed_sizes

_SHUFFLING_BUDGET = 3e9  # the most multiplications to spend on one pass over all columns
_FEWEST_ROWS = 500
_DRAWS_A_ROW = (8, 40)  # the least and the most
_SHUFFLED_ROWS, _MOST_SHUFFLES = 8000, 10
_FALSE_ALARMS = 0.03  # the nominal chance that any useless column is called needed
_LEAST_CLEAR = 2.5  # A column is needed only if its harm is at least this many standard errors.
_MOST_COMPARED = 200  # So many leading groups of columns are searched for suppressors.
_INCLUSION_BUDGET = 1e10  # the most multiplications to spend on the probabilities of inclusion
_ROWS, _FEWEST_DRAWS, _MOST_DRAWS = 1000, 40, 400


class Permutations:
    """Left-out rows, each repeated once for each shuffle, and predicted at any inputs.

    A network's weights cannot say whether a column matters: one may feed a unit that is 0 at every
    row, and the linear part reads every input in every draw. So the column is shuffled instead.
    Shuffles `within` the user's groups are judged after each group's mean error is taken out.
    """

    def __init__(self, fit: Fit, within: bool = False) -> None:
        held, columns = HeldOutRows(fit.usual).widened(), len(fit.encoder.columns)
        usual, posterior = np.flatnonzero(~held.is_outlier), held.parts[0].posterior
        cost = columns * sum(costs(each).mean() for each in posterior.draws.outputs)
        draws = int(np.clip(_SHUFFLING_BUDGET / (cost * len(usual)), *_DRAWS_A_ROW))
        affordable = max(int(_SHUFFLING_BUDGET / (cost * draws)), _FEWEST_ROWS)
        rows = usual[some_rows(len(usual), affordable)]
        self.shuffles = np.clip(min(affordable, _SHUFFLED_ROWS) // len(rows), 1, _MOST_SHUFFLES)
        self.draws, self._rng = draws, np.random.default_rng(0)
        self.repeats, self._clusters = held.repeats[rows], held.data[rows].cluster_ids
        rows = np.tile(rows, self.shuffles)
        self._parts = [_thinned(part, rows, draws) for part in held.parts]
        self.data, self._responses = held.data[rows], len(held.targets)
        self.weights = held.weights[rows] / held.weights[rows].sum()
        inputs = self.data.inputs
        self.swaps = Swaps(self._predict, inputs, inputs[self._donors(within)])
        sds = held.noise_sd[rows] * np.sqrt(fit.outcome.weights.precisions(self.data))
        targets = held.targets[:, rows]
        self._errors, self._size = fit.outcome.residuals.scaled(targets, self.swaps.base, sds)
        if within:
            self._errors -= group_means(self._errors, self.weights, self.data.cluster_ids)

    def _predict(self, inputs: np.ndarray) -> np.ndarray:
        """The held-out means at these inputs, (responses, rows)."""
        total = np.zeros((self._responses, len(inputs)))
        for posterior, rows, weights in self._parts:
            values = posterior.expectations(replace(self.data, inputs=inputs)[rows])
            total[:, rows] += np.einsum("dor,dr->or", values, weights)
        return total

    def harms(self, groups: list[Group]) -> np.ndarray:
        """The harm of shuffling each group, beyond what the groups with larger effects can make up.

        A fit gives some weight to a useless column that follows a useful one. Shuffling it would
        then do harm, which is undone by regressing its shifts on the useful one's.
        """
        roots = np.sqrt(self.weights)
        shifts = np.array([self.swaps.change(each.inputs) / self._size * roots for each in groups])
        flat, found = shifts.reshape(len(groups), -1), np.zeros(len(groups))
        order = np.argsort(-np.linalg.norm(flat, axis=1))
        directions, triangle = np.linalg.qr(flat[order].T)
        for group, own in zip(order, (directions * np.diag(triangle)).T, strict=False):
            found[group] = self._harm(own.reshape(shifts[0].shape) / roots)
        return found

    def _harm(self, shifts: np.ndarray) -> float:
        """The rise in squared error, in standard errors. Those come from the noise in y."""
        rise = self.weights @ np.sum(shifts * (shifts - 2 * self._errors), axis=0)
        count = len(self.repeats)
        shifts = shifts.reshape(len(shifts), self.shuffles, count).mean(axis=1)
        errors, weights = self._errors[:, :count], self.shuffles * self.weights[:count]
        own = weights * np.sum(shifts * errors, axis=0) / np.sqrt(self.repeats)
        own = np.linalg.norm(np.bincount(self._clusters, own))
        chance = 2 * max(float(own), noise_in_sum(shifts, errors, weights, self.repeats))
        return float(rise / max(chance, 1e-12))

    def _donors(self, within: bool) -> np.ndarray:
        """For each row, the one that lends it values."""
        count = len(self.repeats)
        if within:
            places = np.argsort(np.argsort(self._clusters, kind="stable"))
            keys = self._rng.random((self.shuffles, count))
            return np.concatenate([np.lexsort([each, self._clusters])[places] for each in keys])
        if np.ptp(self.repeats):
            return self._rng.choice(count, len(self.weights), p=self.repeats / self.repeats.sum())
        return np.concatenate([self._rng.permutation(count) for _ in range(self.shuffles)])


def _harms(fit: Fit, permuted: Permutations | None = None) -> tuple[np.ndarray, float]:
    """The harm of shuffling each of `column_groups`, and the number of cases that it rests on."""

    def compute() -> tuple[np.ndarray, float]:
        plain, groups = permuted or Permutations(fit), column_groups(fit)
        found = plain.harms(groups)
        if fit.grouped:
            found = np.maximum(found, Permutations(fit, within=True).harms(groups))
        return found, float(plain.repeats.sum())

    return fit.remembered("harms", compute)


def _thinned(part: Part, rows: np.ndarray, draws: int) -> Part:
    """The part at `rows`, which may repeat, with fewer draws that keep each row's total weight."""
    posterior, own, weights = part
    positions = np.flatnonzero(np.isin(rows, own))
    weights = weights[:, np.searchsorted(own, rows[positions])]
    keep = spaced_draws(len(weights), draws)
    kept = np.maximum(weights[keep], np.finfo(float).tiny)
    return Part(posterior.select(keep), positions, kept / kept.sum(axis=0) * weights.sum(axis=0))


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
        needed &= is_used & (_harms(fit, permuted)[0] > clear)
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
    groups, (harm_of_each, confirming) = column_groups(fit), _harms(fit)
    rows = min(_ROWS, rows_to_check(_MOST_DRAWS, fit.likelihood.outputs))
    data = fit.posterior.standard(fit.data[some_rows(len(fit.data), rows)])
    cost = sum(costs(each).mean() for each in fit.draws.outputs) * len(groups) * len(data)
    posterior = fit.posterior.thinned(np.clip(_INCLUSION_BUDGET / cost, _FEWEST_DRAWS, _MOST_DRAWS))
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
