"""Checks of the residuals: their spread, their tails, stray rows, and dependence between rows.

Each check asks for strong evidence, and for a departure that is large enough to matter. With many
rows, a test alone would reject every model.
"""

from collections.abc import Iterator
from typing import NamedTuple, cast

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import ndtri

from besovnet.diagnostics.held_out import HeldOutRows, unseen
from besovnet.diagnostics.verdicts import Verdict, other_noise
from besovnet.fit import Fit
from besovnet.model.clusters import numbered
from besovnet.outcomes.outliers import advice_on, lone_outliers, looks_like_code
from besovnet.outcomes.parts.residuals import Continuous
from besovnet.outcomes.parts.scoring import quantile_bins
from besovnet.questions.changes import noise_correlation
from besovnet.tables.wording import listing
from besovnet.wording import figure, plain

_FALSE_ALARMS = 0.001
_WORTHWHILE_GAIN = 0.03  # in log score per row
_ROWS_PER_BIN, _MOST_BINS = 12, 8
_FAR = 6.0  # in robust sds
_MOST_STRAY = 0.25  # A value that more of the rows have is no code for "missing".
_MOST_NAMED = 3
_FEWEST_TIMES = 20  # An autocorrelation needs this many distinct times.
_WANDERING = 0.45  # A series wanders if it is this autocorrelated about its trend and changes.
_CORRELATED, _CLEARLY = 0.15, 3.0  # Errors need this autocorrelation, and so many standard errors.
_TRENDING = 0.7  # the autocorrelation from which a column counts as trending


def normal_residuals(cdf: np.ndarray) -> np.ndarray:
    """Residuals that are standard normal where the predictive distributions are right."""
    return ndtri(np.clip(cdf, 1e-15, 1 - 1e-15))


def on_noise(held: HeldOutRows) -> list[Verdict]:
    """One verdict at most, on patterns in the residuals that the likelihood cannot describe."""
    fit, usual = held.fit, ~held.is_outlier
    scores, findings = normal_residuals(held.cdf)[usual], []
    covariates = np.column_stack([held.data.inputs, held.in_sample.predictions])[usual]
    if not fit.likelihood.has_noise_network and (spread := uneven_spread(scores, covariates)):
        names = {i: plain(name) for name, group in fit.encoder.groups.items() for i in group}
        scores, along = spread.levelled, names.get(spread.along, "the prediction")
        findings.append(
            f"The residuals' spread changes {spread.ratio:.1f}-fold with {along}, so the intervals "
            "are too wide in places and too narrow in others."
        )
    if not fit.likelihood.has_heavy_tails and heavy_tails(scores):
        findings.insert(0, "The residuals have outliers, more than the fitted noise would give.")
    if findings and (other := other_noise(fit)):
        return [Verdict("noise", "warning", f"{' '.join(findings)} Fit again with {other}.")]
    return [Verdict("noise", "note", " ".join(findings))] if findings else []


def on_weights(held: HeldOutRows) -> list[Verdict]:
    """If weights are precisions, the log squares of the scaled residuals do not rise with them."""
    squares, logs = _scaled(held, held.means[0]) ** 2, np.log(held.data.weights)
    if len(logs) < 2 * _ROWS_PER_BIN or logs.std() < 0.1 or not np.median(squares):
        return []
    line = stats.linregress(logs, np.log(squares + np.median(squares) / 100))
    text = (
        "The weights do not act as precisions: the noise's variance should fall as 1 / weight, "
        f"but on {unseen(held.fit)} rows it goes as weight to the power {line.slope - 1:z.1f}. If "
        "they are survey weights, the intervals of heavy rows are too narrow. Fit without them, "
        "and use them when you average the predictions."
    )
    is_clear = line.slope > 0.5 and line.pvalue < 2 * _FALSE_ALARMS
    return [Verdict("data", "warning", text)] if is_clear else []


def on_stray_rows(held: HeldOutRows) -> list[Verdict]:
    fit, usual = held.fit, ~held.is_outlier
    # Beside a jump or on a spike a held-out row is far off too, but the final fit follows it.
    final = _scaled(held, np.median(held.in_sample.means[:, 0], axis=0))
    errors = _scaled(held, held.means[0])
    errors = np.where(np.abs(final) < np.abs(errors), final, errors)
    y, stray = fit.data.y[held.rows], np.zeros(len(errors), bool)
    stray[usual] = _stray_rows(errors[usual], y[usual], held.data.inputs[usual])
    if not stray.any() or fit.settings.get("keep_outliers"):
        return []
    expected = fit.posterior.center + fit.posterior.scale * held.means[0, stray]
    rows, y = held.numbers[stray], y[stray]
    named = [
        f"{y[i]:.10g} in training row {rows[i]} (counting from 0), not about {figure(expected[i])}"
        for i in np.argsort(-np.abs(y - expected), kind="stable")[:_MOST_NAMED]
    ]
    if len(y) > _MOST_NAMED:
        named.append(f"and as far off in {len(y) - _MOST_NAMED:,} more")
    text = f"Far from what the other rows predict, {plain(fit.target)} is {'; '.join(named)}."
    return [Verdict("data", "warning", f"{text} {advice_on(y, y)}")]


def _scaled(held: HeldOutRows, means: np.ndarray) -> np.ndarray:
    """The residuals of a continuous y, scaled to be alike where the noise model is right."""
    kind = cast(Continuous, held.outcome.residuals)
    sds = kind.stabilised_sd(held.noise_sd, held.data.weights)
    return (kind.stabilised(held.data.y) - kind.stabilised(means)) / sds


class UnevenSpread(NamedTuple):
    along: int  # the covariate's position
    ratio: float  # of the widest bin's spread to the narrowest's
    levelled: np.ndarray  # the residuals, each divided by its bin's spread


def uneven_spread(residuals: np.ndarray, covariates: np.ndarray) -> UnevenSpread | None:
    """The covariate, of (rows, covariates), along which the spread changes most, if it does.

    The test is Fligner and Killeen's, on bins of equal count, with Bonferroni's correction. It
    works on ranks, so outliers alone do not trip it.
    """
    rows = len(residuals)
    count = min(_MOST_BINS, rows // _ROWS_PER_BIN)
    sizes = np.abs(residuals - np.median(residuals))
    if count < 2 or np.ptp(sizes) == 0:
        return None
    scores = ndtri(0.5 + stats.rankdata(sizes) / (2 * (rows + 1)))
    scores = (scores - scores.mean()) / scores.std(ddof=1)
    sizes = np.clip(sizes, 1e-3 * sizes.mean(), np.quantile(sizes, 0.99))
    found, best, threshold = None, _WORTHWHILE_GAIN, _FALSE_ALARMS / covariates.shape[1]
    for position, covariate in enumerate(covariates.T):
        bins = _bins(covariate, count)
        members = np.bincount(bins)
        spreads = (np.bincount(bins, sizes) / members)[bins]
        # This much log score per row is gained by giving each bin its own spread.
        gain = np.log(np.mean(spreads**2)) / 2 - np.mean(np.log(spreads))
        statistic = (np.bincount(bins, scores) ** 2 / members).sum()
        if gain > best and stats.chi2.sf(statistic, len(members) - 1) <= threshold:
            ratio = float(spreads.max() / spreads.min())
            found, best = UnevenSpread(position, ratio, residuals / spreads), gain
    return found


def heavy_tails(residuals: np.ndarray) -> bool:
    """Whether the best of some Student-t distributions clearly beats the normal."""
    squares = (residuals - np.median(residuals)) ** 2
    if np.median(squares) == 0:
        return False
    normal = -0.5 * (np.log(2 * np.pi * residuals.var()) + 1)
    df = np.array([2.5, 3, 4, 5, 7, 10])[:, None]
    variance = np.full(df.shape, np.median(squares))
    for _ in range(40):  # expectation-maximisation of the scale
        variance = np.mean((df + 1) * squares / (df + squares / variance), axis=1, keepdims=True)
    gains = stats.t.logpdf(np.sqrt(squares), df, scale=np.sqrt(variance)).mean(axis=1) - normal
    significant = stats.chi2.isf(_FALSE_ALARMS, 1) / (2 * len(residuals))
    return bool(gains.max() >= max(_WORTHWHILE_GAIN, significant))


def _stray_rows(residuals: np.ndarray, y: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """A mask of the rows whose y is far out for their inputs, though perhaps ordinary for others.

    Their residuals lie beyond a gap that the tail of the rest does not explain. A code for
    "missing" leaves no gap, since it is near the truth in some rows. So a value that repeats, or
    looks like a code, is also judged by its typical row, against the most extreme of the others.
    """
    stray, sizes = lone_outliers(inputs, residuals), np.abs(residuals - np.median(residuals))
    far = _FAR * np.median(sizes) / ndtri(0.75)
    for value in np.unique(y[sizes > far]):
        rows = y == value
        if (rows.sum() >= 3 or looks_like_code(value)) and rows.mean() <= _MOST_STRAY:
            stray |= rows & (np.median(sizes[rows]) > max(far, np.quantile(sizes[~rows], 0.995)))
    return stray


def _bins(covariate: np.ndarray, count: int) -> np.ndarray:
    """Each row's bin, numbered from 0. Ties share a bin, and a small bin joins its neighbour."""
    bins = quantile_bins(covariate, np.ones(len(covariate)), count)
    large = np.flatnonzero(np.bincount(bins) >= _ROWS_PER_BIN // 2)
    return np.minimum(np.searchsorted(large, bins), len(large) - 1)


class _Order(NamedTuple):
    name: str | None  # None for the order of the rows
    times: np.ndarray  # (rows,): 0 for the first, 1 for the next, and so on; -1 if it is missing
    is_index: bool = False  # a date, or whole numbers that count the rows


def on_dependence(held: HeldOutRows) -> list[Verdict]:
    """Look for autocorrelated errors, and for a mean that wanders because it fits them.

    Held-out rows then lie between neighbours that give them away, and any column that trends along
    with the errors can take the credit for them.
    """
    # Plain errors would not do: where most y are 0, their ranks only follow the predictions.
    fit, errors = held.fit, held.cdf
    # Copies are next to each other in time, and their errors are one and the same.
    cases = numbered([held.cells, held.data.y])
    if not fit.grouped:
        cases = np.where(held.data.is_free, cases, -1 - held.data.cluster_ids)
    firsts = np.unique(cases, return_index=True)[1]
    orders = sorted(_orders(fit), key=lambda order: not order.is_index)
    for order in orders:
        correlation, pairs = _correlation(errors[firsts], order.times[held.numbers[firsts]])
        depends = correlation > max(_CORRELATED, _CLEARLY / np.sqrt(max(pairs, 1)))
        if order.name and order.is_index and order is orders[0]:  # One index is enough.
            depends = depends or noise_correlation(fit, order.name) > _WANDERING
        if depends and ((trending := _trending(fit, order)) or order.name):
            along = "the table" if order.name is None else plain(order.name)
            which = f", such as {listing(trending)}," if trending else ""
            text = (
                f"The rows depend on each other: the errors of neighbours in {along} are "
                "correlated, or the mean wanders. So the figures above are for filling in between "
                "known rows, and not for later ones. The effect of any other column that trends"
                f"{which} may be spurious. To judge forecasts, use besovnet evaluate --time."
            )
            return [Verdict("data", "warning", text)]
    return []


def _orders(fit: Fit) -> Iterator[_Order]:
    """Dates, numbers that count up evenly or along the table, and the order of the rows itself."""
    for name, kind in fit.encoder.kinds.items():
        values = fit.table[name]
        if kind == "category" or values.nunique() < _FEWEST_TIMES:
            continue
        times, distinct = pd.factorize(values, sort=True)
        if kind == "date":
            yield _Order(name, times, True)
            continue
        steps, is_sorted = np.diff(distinct), _is_sorted(values)
        is_even = np.mean(np.abs(steps / np.median(steps) - 1) < 0.2) > 0.8
        counts_rows = is_sorted or len(distinct) > 0.9 * len(values)
        if is_even or is_sorted:
            yield _Order(name, times, bool(is_even and counts_rows and not (steps % 1).any()))
    if not _is_sorted(pd.Series(fit.observations.y)):
        yield _Order(None, np.arange(len(fit.table)))


def _is_sorted(values: pd.Series) -> bool:
    return values.is_monotonic_increasing or values.is_monotonic_decreasing


def _correlation(values: np.ndarray, times: np.ndarray) -> tuple[float, int]:
    """The rank correlation between neighbouring times, and the number of such pairs."""
    known = (times >= 0) & ~pd.isna(values)
    times = np.unique(times[known], return_inverse=True)[1]
    ranks = stats.rankdata(values[known]) - (known.sum() + 1) / 2
    if len(sizes := np.bincount(times)) < _FEWEST_TIMES or not ranks.any():
        return 0.0, 0
    means = np.bincount(times, ranks) / sizes
    pairs = np.sqrt(sizes[1:] * sizes[:-1])
    return float(np.average(means[1:] * means[:-1], weights=pairs) / ranks.var()), len(pairs)


def _trending(fit: Fit, order: _Order) -> list[str]:
    names = [n for n, kind in fit.encoder.kinds.items() if kind == "number" and n != order.name]
    return [n for n in names if _correlation(fit.table[n].to_numpy(), order.times)[0] > _TRENDING]
