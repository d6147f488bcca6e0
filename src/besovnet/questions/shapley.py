"""Each column's Shapley contribution to a prediction.

A walk starts from a training row, and gives it the explained row's values one column at a time. A
column's contribution is the change at its step, averaged over training rows, orders and draws. The
changes along a walk add up exactly, whatever clip or link follows the network. The walks are a
fixed sample, so a row's result does not depend on which other rows are explained.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from besovnet.fit import Fit
from besovnet.model.observations import Observations, StandardRows
from besovnet.model.quantiles import draw_quantiles
from besovnet.posterior.predictive import Posterior, Rows
from besovnet.posterior.subsets import blocks, costs, shuffled_rows
from besovnet.posterior.unknown import UNKNOWN, with_stand_ins
from besovnet.posterior.walks import Walker
from besovnet.questions import response
from besovnet.questions.evaluator import Evaluator
from besovnet.questions.process_shapley import ProcessShapley

_BUDGET = 1.2e7  # The work that explaining one row may take, counted in network weights.
_STEP_COST = 12  # The work of recording one step of a walk, on the same scale.
_MOST_WALKS = 16_384
_BACKGROUND_ROWS = 2048
_MOST_STARTS = 16  # At most this many training rows share one order of the columns.
_INTERVAL_DRAWS, _INTERVAL_ORDERS, _INTERVAL_STARTS, _INTERVAL_SETS = 200, 4, 8, 200


class Walks(NamedTuple):
    """Each order is walked forwards and backwards, which makes a two-column interaction exact."""

    orders: np.ndarray  # (draws, orders, columns)
    starts: np.ndarray  # (draws, orders, starts): positions of training rows

    @classmethod
    def sample(cls, counts: np.ndarray, columns: int, draws: int, orders: int, starts: int) -> Self:
        forwards = np.random.default_rng(0).random((draws, orders, columns)).argsort(axis=2)
        rows = shuffled_rows(counts, draws * orders * starts).reshape(draws, orders, starts)
        return cls(np.hstack([forwards, forwards[..., ::-1]]), np.hstack([rows, rows]))


def explain(fit: Fit, rows: Rows, level: float | None = None) -> pd.DataFrame:
    rows, columns = Observations.at(rows), len(fit.encoder.columns)
    counts = fit.outcome.weights.counts(fit.observations)
    walks = Walks.sample(counts, columns, len(fit.draws), *_effort(fit))
    # A Gaussian process's values are held for all draws at once, so the rows go in blocks.
    parts = blocks(max(len(rows), 1), len(fit.draws) * len(fit.draws.outputs) * columns // 16 + 1)
    sums = [sum(contributions(fit, rows.inputs[part], walks)) for part in parts]
    mean = np.hstack(sums) / len(fit.draws)
    if level is None:
        return _table(fit, mean, rows)
    lower, upper = mean + _deviations(fit, rows.inputs, counts, level)
    ends = {"mean": mean, "lower": lower, "upper": upper}
    return pd.concat({name: _table(fit, part, rows) for name, part in ends.items()}, axis=1)


def contributions(fit: Fit, inputs: np.ndarray, walks: Walks) -> Iterator[np.ndarray]:
    """Yield each draw's standardised baseline and contributions, (1 + columns, rows)."""
    posterior, groups = fit.posterior, list(fit.encoder.groups.values())
    column_of_input = np.arange(len(groups)).repeat([len(group) for group in groups])
    inputs, outputs = posterior.clipped_inputs(inputs), posterior.draws.outputs
    new, limits = posterior.new_levels(inputs), _limits(posterior, inputs)
    offsets, at_starts = _offsets(fit, inputs, walks, column_of_input)
    fillings = posterior.fillings(inputs)
    filled = {int(draw): own for keep, own in fillings for draw in np.flatnonzero(keep)}
    for draw, (orders, starts) in enumerate(zip(*walks, strict=True)):
        walkers = [Walker.of(each[draw], column_of_input) for each in outputs]
        ends = with_stand_ins(filled[draw], new, draw)
        total = np.zeros((1 + len(groups), len(inputs)))
        for walk, (order, rows) in enumerate(zip(orders, starts, strict=True)):
            origins, turns = fit.observations.inputs[rows], 1 + np.argsort(order)[column_of_input]
            for part in blocks(len(inputs), 16 * len(rows) * len(total) * len(outputs)):
                # The values are (outputs, steps, starts, rows).
                values = np.array([each(origins, ends[part], order) for each in walkers])
                if offsets is not None:
                    values[:, 1:] += offsets[draw][:, order, None, part].cumsum(axis=1)
                    terms = at_starts[draw][:, np.append(0, 1 + order), walk, :, None]
                    values += terms.cumsum(axis=1)
                values = posterior.likelihood.centred(values[None], posterior.clip)[0]
                _clip(values, limits[:, :, :, None, None, part])
                path = _means(fit, draw, values, origins, ends[part], turns).mean(axis=1)
                total[0, part] += path[0]
                total[1 + order, part] += np.diff(path, axis=0)
        yield total / len(orders)


def _offsets(
    fit: Fit, inputs: np.ndarray, walks: Walks, column_of_input: np.ndarray
) -> tuple[np.ndarray | None, np.ndarray]:
    """Return what new levels and the Gaussian process add to a walk through the network, if any.

    The first array is what each column adds at an explained row, (draws, outputs, columns, rows).
    The second is (draws, outputs, 1 + columns, orders, starts). It holds the process's value at
    each starting row, and then the steps in which the columns take that back to its baseline.
    """
    posterior, outputs, new = fit.posterior, fit.draws.outputs, fit.posterior.new_levels(inputs)
    if not new and not any(each.process_groups for each in outputs):
        return None, np.zeros(0)
    shape, known = (len(posterior.draws), len(outputs), len(fit.encoder.columns)), fit.observations
    offsets = np.zeros((*shape, len(inputs)))
    at_starts = np.zeros((*shape[:2], 1 + shape[2], *walks.starts.shape[1:]))
    for each in new:
        offsets[:, :, column_of_input[each.group[0]], each.rows] = each.offsets[:, : len(outputs)]
    background = known.inputs[shuffled_rows(fit.outcome.weights.counts(known), _BACKGROUND_ROWS)]
    for output, networks in enumerate(outputs):
        for group in networks.process_groups:
            key = "process", group.kernel.key, output
            process = fit.kept(key, partial(ProcessShapley, group, background, column_of_input))
            shares = process(inputs)
            if (is_unknown := (inputs == UNKNOWN).any(axis=1)).any():
                shares[..., is_unknown] = process.mixed(posterior.fillings(inputs[is_unknown]))
            offsets[group.draws, output] += shares
            rows, place = np.unique(walks.starts[group.draws], return_inverse=True)
            place = place.reshape(len(group.draws), -1)
            values = np.take_along_axis(group(known.inputs[rows]), place, axis=1)
            rests = -process.shares[:, None] * (values - process.baselines[:, None])[:, None]
            own = np.concatenate([values[:, None], rests], axis=1)
            at_starts[group.draws, output] = own.reshape(len(own), *at_starts.shape[2:])
    return offsets, at_starts


def _limits(posterior: Posterior, inputs: np.ndarray) -> np.ndarray:
    """Return the limits, (3, 2, outputs, rows), for a walk's start, its middle steps and its end.

    The end is clipped as the row's prediction is. Each draw passes through different points on the
    way, so the bulk of the draws is unknown there, and those limits are three times as wide.
    """
    parts = blocks(max(len(inputs), 1), len(posterior.draws) * len(posterior.draws.outputs))
    last = np.concatenate([posterior.outputs(inputs[part])[1] for part in parts], axis=-1)
    first = np.broadcast_to(posterior.usual_limits[:, None, None], last.shape)
    return np.array([*(posterior.bounded(2 * each - each[::-1]) for each in (first, last)), last])


def _clip(values: np.ndarray, limits: np.ndarray) -> None:
    """Clip the walks, (outputs, steps, starts, rows), in place, to the limits from `_limits`."""
    (first, middle, last), end = limits, values[:, -1:]
    # A walk whose end is clipped stays within the same limit on the way. Otherwise a log link
    # would make one step up, and the next one down, by many times the prediction.
    middle = np.where([end < last[0], end > last[1]], last, middle)
    for steps, own in ((values[:, :1], first), (values[:, 1:-1], middle), (end, last)):
        np.clip(steps, *own, out=steps)


def _means(
    fit: Fit, draw: int, values: np.ndarray, starts: np.ndarray, ends: np.ndarray, turns: np.ndarray
) -> np.ndarray:
    """Turn one draw's clipped values along some walks into means, (steps, starts, rows).

    `turns` gives the step at which each input goes from its value in `starts` to that in `ends`.
    """
    posterior, likelihood, strata = fit.posterior, fit.likelihood, None
    has_changed = np.arange(values.shape[1])[:, None, None, None] >= turns
    first, last = likelihood.strata(starts), likelihood.strata(ends)
    if first is not None and last is not None:  # The likelihood reads the treatment's arm.
        treatment = fit.encoder.groups[str(fit.treatment)][0]
        strata = np.where(has_changed[..., treatment], last, first[:, None]).ravel()
    parameters = {name: each[draw : draw + 1] for name, each in posterior.draws.parameters.items()}
    flat, count = values.reshape(1, len(values), -1), values[0].size
    rows = StandardRows(np.empty((count, 0)), np.broadcast_to(np.nan, count), stratum=strata)
    means = likelihood.expectations(parameters, flat, rows)[0, posterior.focus]
    if posterior.rare:
        rare, reads = posterior.rare.select(np.array([draw])), posterior.rare.reads
        read = np.where(has_changed[..., reads], ends[:, reads], starts[:, None, reads])
        means = means + rare.rate(read.reshape(count, len(reads)), means) * rare.mean_excess
    return means.reshape(values.shape[1:])


def _effort(fit: Fit) -> tuple[int, int]:
    """Return how many orders each draw can afford, and how many starting rows each order gets."""
    steps = _STEP_COST * fit.likelihood.link_cost * len(fit.encoder.columns)
    cost = sum(costs(replace(each, processes=())).mean() + steps for each in fit.draws.outputs)
    pairs = max(1.0, min(_BUDGET / cost, _MOST_WALKS) / 2 / len(fit.draws))
    orders = int(np.ceil(pairs / _MOST_STARTS))
    return orders, round(pairs / orders)


def _deviations(fit: Fit, inputs: np.ndarray, counts: np.ndarray, level: float) -> np.ndarray:
    """Return the distances from the mean to each end of its interval, (2, 1 + columns, rows).

    All draws take the same walks, so that Monte Carlo error does not widen the interval.
    """
    training, _ = Evaluator.of(fit, _INTERVAL_DRAWS).sample(1000)
    fit = replace(fit, posterior=training.posterior)
    draws, columns = training.draws, len(fit.encoder.columns)
    # A few starts must represent all rows, so take the set whose mean inputs are nearest to theirs.
    sets = Walks.sample(counts, columns, _INTERVAL_SETS, _INTERVAL_ORDERS, _INTERVAL_STARTS)
    centre = training.shares @ training.inputs
    gaps = [fit.observations.inputs[each].mean(axis=(0, 1)) - centre for each in sets.starts]
    best = [np.argmin(np.linalg.norm(gaps, axis=1))] * draws
    walks = Walks(sets.orders[best], sets.starts[best])
    baselines = training.at() @ training.shares
    out, tails = np.empty((2, 1 + columns, len(inputs))), [(1 - level) / 2, (1 + level) / 2]
    for part in blocks(len(inputs), draws * (1 + columns) // 4):
        each = np.array(list(contributions(fit, inputs[part], walks)))
        each[:, 0] = baselines[:, None]  # The mean of the few starts would vary too much.
        out[..., part] = draw_quantiles(each - each.mean(axis=0), tails)
    return out


def _table(fit: Fit, standard: np.ndarray, rows: Observations) -> pd.DataFrame:
    """Tabulate the contributions on the scale of y, with 0 for columns that the fit left out."""
    values = fit.posterior.scale * standard * rows.exposures
    table = pd.DataFrame(values[1:].T, columns=fit.encoder.columns)
    table = table.reindex(columns=fit.encoder.names, fill_value=0.0)
    table = table.rename(columns=lambda name: response.free_name(name, ["baseline"]))
    table.insert(0, "baseline", fit.posterior.center + values[0])
    return table
