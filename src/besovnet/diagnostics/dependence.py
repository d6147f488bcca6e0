"""Do rows that follow a date or an index have errors that depend on each other?

Held-out rows then lie between neighbours that give them away, and any column that trends along
with the errors can take the credit for them.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from besovnet.diagnostics.held_out import HeldOutRows
from besovnet.diagnostics.verdicts import Verdict
from besovnet.fit import Fit
from besovnet.model.clusters import numbered
from besovnet.questions.changes import noise_correlation
from besovnet.tables.wording import listing
from besovnet.wording import plain

_FEWEST_TIMES = 20
_WANDERING = 0.45  # A series wanders if it is this autocorrelated about its trend and changes.
_CORRELATED, _CLEARLY = 0.15, 3.0  # Errors need this autocorrelation, and so many standard errors.
_TRENDING = 0.7  # the autocorrelation from which a column counts as trending


class _Order(NamedTuple):
    name: str | None  # None for the order of the rows
    times: np.ndarray  # (rows,): 0 for the first, 1 for the next, and so on; -1 if it is missing
    is_index: bool = False  # a date, or whole numbers that count the rows


def on_dependence(held: HeldOutRows) -> list[Verdict]:
    """It looks for autocorrelated errors, and for a mean that wanders because it fits them."""
    fit, errors = held.fit, held.outcome.scoring.overall(held.targets - held.means)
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
            return [Verdict("data", "warning", _warning(order, trending))]
    return []


def _warning(order: _Order, trending: list[str]) -> str:
    along = "in the table" if order.name is None else f"in {plain(order.name)}"
    which = f", such as {listing(trending)}," if trending else ""
    return (
        f"The rows depend on each other: the errors of neighbours {along} are correlated, or the "
        "mean wanders. So the figures above are for filling in between known rows, and not for "
        f"later ones. The effect of any other column that trends{which} may be spurious. To judge "
        "forecasts, use besovnet evaluate --time."
    )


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
