"""Whether a gap in a two-level or ordered column means something, where training had gaps too.

The networks learn a gap as a level of its own. From a few rows they take it for whichever level
those rows happened to hide, and with confidence. So new rows get a mixture of the column's values,
unless the held-out rows with gaps clearly favour what was learned. This is a choice made from the
data, and it is made for predictions only.
"""

from dataclasses import replace

import numpy as np

from besovnet.encoding.columns import CategoryColumn
from besovnet.fit import Fit
from besovnet.posterior.held_out import member_predictions, member_shares
from besovnet.posterior.subsets import some_rows

_CLEAR = 20.0  # Such a likelihood ratio is strong evidence (Kass and Raftery, 1995).
_MOST_ROWS = 500


def with_mixed_gaps(fit: Fit) -> Fit:
    mixed = [name for name in _candidates(fit) if _log_ratio(fit.usual, name) < np.log(_CLEAR)]
    return replace(fit, encoder=replace(fit.encoder, mixed=tuple(mixed))) if mixed else fit


def _candidates(fit: Fit) -> list[str]:
    """The columns with gaps that are ordered or have two values, be they labels or numbers."""
    parts, table = fit.encoder.parts, fit.table
    ordered = [part.name for part in parts if isinstance(part, CategoryColumn) and part.ordered]
    with_gaps = [name for name in fit.encoder.columns if table[name].hasnans]
    return [name for name in with_gaps if name in ordered or table[name].nunique() == 2]


def _log_ratio(fit: Fit, name: str) -> float:
    """How much likelier the held-out y of rows with gaps are as learned, than as a mixture."""
    if fit.draws.held_out is None or fit.held_out is None:
        return np.inf
    data, group = fit.data, fit.encoder.groups[name]
    gaps = np.flatnonzero(fit.table[name].isna()[~fit.set_aside] & fit.held_out.any(axis=0))
    if not len(rows := gaps[some_rows(len(gaps), _MOST_ROWS)]):
        return 0.0
    values, value = np.unique(data.inputs[:, group], axis=0, return_inverse=True)
    value, cases = value.ravel(), fit.outcome.weights.cases(data)
    # Each of these rows is predicted at each of the column's values, the gap among them.
    each = np.tile(rows, len(values))
    copies = data[each]
    copies.inputs[:, group] = values.repeat(len(rows), axis=0)
    posterior = replace(fit.posterior, draws=fit.draws.held_out.draws, rare=None)
    held, standard = fit.held_out[:, each], posterior.standard(copies)
    found = member_predictions(posterior, fit.outcome, held, standard).densities
    densities = np.maximum(member_shares(fit.draws) @ found, 1e-300).reshape(len(values), -1)
    mixed = np.bincount(value, cases) / cases.sum() @ densities
    logs = np.log(densities[value[rows[0]]]) - np.log(mixed)
    return float(cases[rows] @ logs) * len(gaps) / len(rows)
