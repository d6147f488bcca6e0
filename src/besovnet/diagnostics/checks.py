"""Whether the held-out intervals, probabilities, totals and survival curves came true."""

from typing import cast

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import ndtri

from besovnet.diagnostics.held_out import HeldOutRows
from besovnet.diagnostics.skill import standard_error
from besovnet.diagnostics.verdicts import LONGER, RARE, Verdict, other_noise
from besovnet.outcomes.classes import calibration
from besovnet.outcomes.parts.scoring import quantile_bins
from besovnet.outcomes.survival.scoring import SurvivalScoring
from besovnet.wording import percent, plain

_MOST_GROUPS, _EVENTS_A_GROUP = 4, 15
_SLIGHT = 0.1  # Risk groups may be off by this share of the events, however significant.


def normal_residuals(cdf: np.ndarray) -> np.ndarray:
    """Residuals that are standard normal where the predictive distributions are right."""
    return ndtri(np.clip(cdf, 1e-15, 1 - 1e-15))


def on_intervals(held: HeldOutRows) -> list[Verdict]:
    fit, outer, inner, cases = held.fit, held.coverage(0.95), held.coverage(0.5), _cases(held)
    text = f"The 95% intervals hold {percent(outer)} of {held.name}"
    is_given = fit.likelihood.known_sd is not None
    if outer < 0.92 and _is_rare(outer, 0.95, cases):
        remedy = f"Try {other}." if (other := other_noise(fit)) else f"{LONGER}."
        if fit.is_deterministic:
            remedy = "Add runs."
        elif is_given:  # Left-out rows cannot tell more noise from detail that the fit misses.
            remedy = f"If the given sd is right, the fit misses part of the function. {remedy}"
            remedy += " If the sd is in doubt, leave it to be learned."
        return [Verdict("intervals", "warning", f"{text}: they are too narrow. {remedy}")]
    if abs(inner - 0.5) > 0.1 and _is_rare(inner, 0.5, cases):
        width = "wider than they need be" if inner > 0.5 else "too narrow"
        text += f", and the 50% intervals {percent(inner)}: those are {width}."
        if is_given and inner > 0.5:
            text += " Leave the noise's sd to be learned, or give a smaller one."
            return [Verdict("intervals", "warning", text)]
        return [Verdict("intervals", "note", text)]
    if cases < 19.5:
        text += f", but {cases:.0f} {'groups' if fit.grouped else 'rows'} are too few to tell."
        return [Verdict("intervals", "note", text)]
    return [Verdict("intervals", "good", f"{text}.")]


def on_probabilities(held: HeldOutRows) -> list[Verdict]:
    bins = calibration(held.targets, held.means, held.shares, held.cells)
    counted = "groups" if held.fit.grouped else "rows"
    return [on_calibration(bins, _cases(held), len(held.targets), counted)]


def on_calibration(bins: pd.DataFrame, rows: float, classes: int, counted: str = "rows") -> Verdict:
    """Hosmer and Lemeshow's test, on `calibration`'s bins of so many independent rows."""
    predicted, observed, share = (bins[n].to_numpy() for n in ("predicted", "observed", "share"))
    counts, gaps = share * rows, observed - predicted
    # Half a case more keeps one surprise among near certainties from deciding the test.
    statistic = np.sum((counts * gaps) ** 2 / (counts * predicted * (1 - predicted) + 0.5))
    error = float(share @ np.abs(gaps))
    off = f"out of sample they are off by {100 * error:.1f} points on average"
    opening = "The probabilities are"
    if stats.chi2.sf(statistic, len(bins)) >= RARE:
        if rows < 49.5:
            text = f"{rows:.0f} {counted} are too few to check the probabilities."
            return Verdict("calibration", "note", text)
        return Verdict("calibration", "good", f"{opening} calibrated: {off}, within chance.")
    if error <= 0.05:
        return Verdict("calibration", "good", f"{opening} nearly calibrated: {off}.")
    outward = np.sign(predicted - share @ predicted) if classes == 2 else 1.0
    if share @ (gaps * outward) > 0:
        return Verdict("calibration", "note", f"{opening} too cautious: {off}.")
    text = f"{opening} too sure: {off}. {LONGER}, and check for repeated rows."
    return Verdict("calibration", "warning", text)


def on_total(held: HeldOutRows) -> list[Verdict]:
    errors = (held.in_sample.predictions - held.data.y) / (held.shares @ held.data.y)
    noise = standard_error(errors, held.shares, held.repeats, held.clusters)
    if abs(excess := held.shares @ errors) < max(0.05, 2 * noise):
        return []
    text = f"The predictions add up to {1 + excess:.0%} of the total of {plain(held.fit.target)}"
    return [Verdict("noise", "warning", f"{text}, so do not use them for sums or means. {LONGER}.")]


def risk_groups(held: HeldOutRows) -> np.ndarray:
    """Each row's group by its held-out risk, numbered from the lowest risks."""
    data, risks = held.data, cast(SurvivalScoring, held.outcome.scoring).risks(held.figures)
    count = int(np.clip(data.weights @ data.events // _EVENTS_A_GROUP, 1, _MOST_GROUPS))
    return quantile_bins(risks, data.weights, count)


def on_risk_groups(held: HeldOutRows) -> list[Verdict]:
    """Whether groups of held-out rows had as many events as they were predicted to."""
    data, chances, groups = held.data, held.means, risk_groups(held)
    seen, expected, variances = (
        np.bincount(groups, data.weights * each.sum(axis=0))
        for each in (held.targets, chances, chances * (1 - chances))
    )
    if len(seen) == 1:
        return [Verdict("calibration", "note", "There are too few events to check the curves.")]
    text = (
        f"From the lowest held-out risks to the highest, {len(seen)} groups had "
        f"{_listed(seen)} events, where the fit expected {_listed(expected)}"
    )
    is_rare = stats.chi2.sf(np.sum((seen - expected) ** 2 / (variances + 0.5)), len(seen)) < RARE
    if not is_rare or np.abs(seen - expected).sum() < _SLIGHT * seen.sum():
        return [Verdict("calibration", "good", f"{text}.")]
    if seen[-1] / expected[-1] > seen[0] / expected[0]:
        return [Verdict("calibration", "note", f"{text}: the curves lie too close together.")]
    return [Verdict("calibration", "warning", f"{text}: the curves lie too far apart. {LONGER}.")]


def _listed(values: np.ndarray) -> str:
    *first, last = (f"{value:,.0f}" for value in values)
    return f"{', '.join(first)} and {last}"


def _cases(held: HeldOutRows) -> float:
    """The effective number of independent cases."""
    parts = np.bincount(held.data.cluster_ids, held.shares / np.sqrt(held.repeats))
    return 1 / float(parts @ parts)


def _is_rare(coverage: float, level: float, cases: float) -> bool:
    """Whether right intervals would seldom have a coverage this far from their level."""
    inside, distribution = round(coverage * round(cases)), stats.binom(round(cases), level)
    return bool(min(distribution.cdf(inside), distribution.sf(inside - 1)) < RARE)
