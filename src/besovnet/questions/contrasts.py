"""What difference it makes to the mean response to change one column from one value to another."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from besovnet.encoding.inputs import checked_table
from besovnet.errors import InputError, marked, warn
from besovnet.fit import Fit
from besovnet.model.quantiles import draw_quantiles
from besovnet.questions import follow_up, response
from besovnet.questions.axes import Axis
from besovnet.questions.correction import Correction
from besovnet.questions.evaluator import Evaluator
from besovnet.questions.overlap import Comparison, compared, sizes
from besovnet.questions.subgroups import position, subgroups
from besovnet.tables.wording import listing, quote

_SAMPLING_ERROR = 0.15  # the most that a sample of the rows may bring, in posterior sds


def contrast(
    fit: Fit,
    column: str | int,
    a: Any,
    b: Any,
    X: Any = None,
    by: str | int | None = None,
    *,
    per_row: bool = False,
    ratio: bool = False,
    corrected: bool = True,
    level: float | None = 0.95,
    scale: str = "response",
    bins: Any = None,
    versus: Any = None,
    notes: list[str] | None = None,
    sample: int | None = None,
) -> pd.DataFrame:
    """Our own callers give a list of `notes`, which collects the warnings, and valid values.

    An overall average may use a `sample` of that many rows, or of more if their changes vary much.
    """
    on_link = response.is_link(fit, scale)
    is_marginal = ratio and not on_link
    if per_row and by is not None:
        raise InputError("Ask for a contrast of each row, or of each level of `by`, but not both.")
    if by is None and (bins is not None or versus is not None):
        raise InputError("bins and versus are about subgroups. Name their column with `by`.")
    axis = Axis.of(fit, column)
    settings = _settings(axis, a, b, is_valid=notes is not None)
    asked, reach = follow_up.asked(fit, axis, settings, on_link)
    rows, table = _rows(asked, X)
    labels, groups = pd.Index(["all"], name="rows"), np.zeros(len(rows), int)
    if by is not None:
        labels, groups = subgroups(fit, by, bins, table, rows.inputs)
        present, groups = np.unique(groups, return_inverse=True)
        labels = labels[present]

    correction, doubt = correction_of(asked, axis, settings) if corrected else (None, "")
    shifts, doubts = None, [doubt]
    if correction is not None:
        found = correction.comparison
        # A row's own effect gets the correction of all training rows, whatever rows are beside it.
        likenesses, doubts = np.ones((1, len(found.rows))), [found.doubt()]
        if not per_row:
            if X is not None or by is not None:
                cases = sizes(fit) if X is None else rows.counts
                likenesses = np.array(list(found.likeness(rows.inputs, cases, groups)))
            rows, doubts = _supported(found, rows, labels, groups, likenesses)
        shifts = np.stack([correction.shifts(each) for each in likenesses], axis=2)
    tell = warn if notes is None else notes.append
    for note in filter(None, [reach, *doubts]):
        tell(note)

    def in_blocks(rows: Evaluator) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield each block of rows with its means at the two values, (2, draws, rows)."""
        for part, means in rows.in_blocks(axis.group, *settings):
            if shifts is not None:
                own = shifts if by is None else shifts[..., groups[part]]
                means = asked.outcome.link.shifted(means, own)
            yield part, asked.outcome.link.of_effects(means) if on_link else means

    def summary(means: np.ndarray) -> pd.DataFrame:
        factor = 1.0 if on_link else fit.posterior.scale
        draws = _ratios(fit, means, level) if is_marginal else factor * (means[1] - means[0])
        if versus is not None:
            first = draws[:, [position(labels, versus)]]
            draws = draws / first if is_marginal else draws - first
        table = response.signed_table(draws, level, null=float(is_marginal))
        if ratio and on_link:
            return table.transform(np.exp) if level is None else response.as_ratios(table)
        return table

    totals = np.bincount(groups, rows.counts)
    if per_row:
        result = pd.concat([summary(means) for _, means in in_blocks(rows)]).set_axis(table.index)
    elif sample and sample < len(rows):
        result = summary(_sampled_average(rows, in_blocks, sample)).set_axis(labels)
    else:
        shares = (groups[:, None] == np.arange(len(labels))) * rows.counts[:, None] / totals
        sums = (means @ shares[part] for part, means in in_blocks(rows))
        result = summary(sum(sums, np.zeros(1))).set_axis(labels)
    if by is not None and level is not None:
        is_whole = np.allclose(totals, totals.round(), rtol=0) and totals.max() < 2**62
        result["n"] = totals.round().astype(np.int64) if is_whole else totals
    if versus is not None:
        result = result[np.arange(len(labels)) != position(labels, versus)]
    result.attrs["corrected"] = correction is not None
    if reach:
        result.attrs["about"] = response.response_name(asked)
    return result


def correction_of(fit: Fit, axis: Axis, settings: np.ndarray) -> tuple[Correction | None, str]:
    """Return the correction of this contrast, or else a warning that says why there is none."""

    def compute() -> tuple[Correction | None, str]:
        found, doubt = compared(fit, axis, settings)
        return None if found is None else Correction(fit, found), doubt

    # The treatment's is asked for many times. Keeping every column's would fill the memory.
    is_kept = axis.name == fit.treatment
    return fit.kept(("comparison", settings.tobytes()), compute) if is_kept else compute()


def _sampled_average(
    rows: Evaluator, in_blocks: Callable[[Evaluator], Iterator[tuple[slice, np.ndarray]]], size: int
) -> np.ndarray:
    """Average the two means over a sample of the rows, which grows until its error is slight."""
    while True:
        some, means, squares = rows.sample(size)[0], np.zeros(1), np.zeros(1)
        for part, each in in_blocks(some):
            means = means + each @ some.shares[part]
            squares = squares + (each[1] - each[0]) ** 2 @ some.shares[part]
        changes = means[1] - means[0]
        between_rows, allowed = np.mean(squares - changes**2), _SAMPLING_ERROR**2 * changes.var()
        if size >= len(rows) or between_rows * (1 / size - 1 / len(rows)) <= allowed:
            return means[..., None]
        size = max(2 * size, int(1.2 / (allowed / between_rows + 1 / len(rows))))


def _settings(axis: Axis, a: Any, b: Any, is_valid: bool) -> np.ndarray:
    """Check and encode the two values: (2, the column's inputs)."""
    if np.ndim(a) or np.ndim(b):
        raise InputError(f"A contrast compares two single values of {quote(axis.name)}.")
    settings = axis.encode(pd.Series([a, b]) if is_valid else axis.checked([a, b]))
    if np.array_equal(*settings):
        raise InputError(
            f"The model cannot tell {quote(a)} from {quote(b)} in column {quote(axis.name)}. "
            "Give two different values."
        )
    return settings


def _rows(fit: Fit, X: Any) -> tuple[Evaluator, pd.DataFrame]:
    """Return the rows to average over, as an evaluator and as a labelled table."""
    if X is None:
        return Evaluator.of(fit), fit.table
    X = checked_table(X, least_rows=0)
    if not len(X):
        raise InputError("X has no rows to average the contrast over.")
    encoder = replace(fit.encoder, mixed=())  # Gaps are read as they were in the training rows.
    inputs = np.vstack([block for _, block in encoder.blocks(X)])
    table = encoder.table(X)
    return Evaluator.of(fit).over(inputs), table.set_axis(getattr(X, "index", table.index))


def _supported(
    found: Comparison, rows: Evaluator, labels: pd.Index, groups: np.ndarray, likenesses: np.ndarray
) -> tuple[Evaluator, list[str]]:
    """Give no weight to the rows that the design rules out, and return warnings about overlap."""
    is_outside = found.beyond(rows.inputs).any(axis=1)
    # A group that lies wholly outside the arms' common support can only be extrapolated to.
    is_lone = np.bincount(groups, ~is_outside) == 0
    is_kept = ~is_outside | is_lone[groups]
    restriction = "" if is_kept.all() else found.restriction(rows.inputs, rows.counts)
    rows = replace(rows, counts=rows.counts * is_kept)
    if len(labels) == 1 and not is_lone[0]:
        return rows, [found.doubt(likenesses[0]), restriction]
    lacks_an_arm = [len(np.unique(found.dose[each > 0])) < 2 for each in likenesses]
    is_poor = is_lone | lacks_an_arm | [bool(found.doubt(each)) for each in likenesses]
    if not is_poor.any():
        return rows, [restriction]
    which = f"the rows with {listing(list(labels[is_poor]))} in {quote(labels.name)}"
    doubt = (
        f"Among {which if len(labels) > 1 else 'these rows'}, the two groups of "
        f"{quote(found.axis.name)} overlap poorly, so their contrast is an extrapolation."
    )
    return rows, [doubt, restriction]


def _ratios(fit: Fit, means: np.ndarray, level: float | None) -> np.ndarray:
    """Return draws of the ratio, from standardised means at both values, (2, draws, groups)."""
    before, after = fit.posterior.center + fit.posterior.scale * means
    if draw_quantiles(np.minimum(before, after), [(1 - (level or 0.95)) / 2]).min() <= 0:
        remedy = marked('Ask for the difference, or fit a positive y with {family="lognormal"}.')
        raise InputError("A ratio needs clearly positive means, unlike some here. " + remedy)
    ratios = after / np.where((before > 0) & (after > 0), before, np.nan)
    return np.where(np.isnan(ratios), np.nanmedian(ratios, axis=0), ratios)
