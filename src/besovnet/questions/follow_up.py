"""What a contrast of times to an event needs: a limit in time, and weighted events."""

from dataclasses import replace
from typing import cast

import numpy as np

from besovnet.errors import InputError
from besovnet.fit import Fit
from besovnet.likelihoods.hazards import SurvivalDistribution
from besovnet.likelihoods.timeline import Timeline
from besovnet.model.observations import StandardRows
from besovnet.outcomes.parts.links import TINY
from besovnet.outcomes.survival.outcome import Survival
from besovnet.outcomes.survival.scoring import BUMP, bumped_means
from besovnet.posterior.subsets import blocks
from besovnet.questions import response
from besovnet.questions.axes import Axis
from besovnet.questions.overlap import LARGEST_WEIGHT, doses, has_arms
from besovnet.tables.wording import quote


def asked(fit: Fit, axis: Axis, settings: np.ndarray, on_link: bool) -> tuple[Fit, str]:
    """The fit with the mean response that this contrast compares, and a note if it stops early."""
    if not isinstance(fit.outcome, Survival):
        return fit, ""
    timeline, dose = fit.outcome.timeline, doses(fit, axis, settings)
    if on_link and timeline.time is None:
        return response.for_ratios(fit, _cox_weights(fit, timeline, dose)), ""
    last = min(_follow_up(fit, rows) for rows in _arms(dose))
    reach = f"Rows with one of these values of {quote(axis.name)} were followed only to {last:.6g}"
    if timeline.time is not None and timeline.time > last:
        raise InputError(f"{reach}, so nothing compares them later. Give a time of at most that.")
    if timeline.time is not None or not 0 < last < timeline.horizon:
        return fit, ""
    note = f"{reach}, so the contrast is of the mean up to then, and not up to the horizon."
    return response.under(fit, fit.outcome.about(horizon=last)), note


def weighted_events(
    fit: Fit, data: StandardRows, dose: np.ndarray
) -> tuple[StandardRows, np.ndarray, np.ndarray, np.ndarray]:
    """Return the rows, their weighted events, draws of the expected ones, and their variances.

    The events less the expected ones are martingale residuals. The rows are censored at the last
    time that the mean response depends on.
    """
    timeline, posterior = cast(Survival, fit.outcome).timeline, fit.posterior.as_fitted
    if not timeline.shares:
        end = timeline.horizon if timeline.time is None else timeline.time
        data = replace(data, y=np.minimum(data.y, end), event=data.events * (data.y <= end))
    weights, means, variances = _event_weights(timeline, data, dose), [], []
    for rows in blocks(len(data), len(posterior.draws) * len(weights)):
        expected = cast(SurvivalDistribution, posterior.distribution(data[rows])).compensators()
        means.append(np.sum(weights[:, rows] * expected, axis=1))
        variances.append(np.sum(weights[:, rows] ** 2 * expected.mean(axis=0), axis=0))
    events = np.sum(weights * timeline.periods(data)[1], axis=0)
    return data, events, np.hstack(means), np.hstack(variances)


def _event_weights(timeline: Timeline, data: StandardRows, dose: np.ndarray) -> np.ndarray:
    """The weight of an event in each period, (periods, rows).

    It is the mean response's derivative with respect to the period's hazard, over the arm's time at
    risk in it. So with no other columns, the corrected answer is Kaplan and Meier's.
    """
    spans = timeline.periods(data)[0]
    ends = np.minimum(timeline.edges, timeline.clock(data.y.max()))
    widths, found = np.diff(ends) + TINY, np.zeros(spans.shape)
    for rows in _arms(dose):
        exposures = spans[:, rows] @ data.weights[rows]
        hazard = (data.events[rows] @ data.weights[rows] + 1) / (exposures.sum() + 1)
        means, at_risk = bumped_means(timeline, data, hazard), exposures / widths
        slopes = np.maximum(means[0] - means[1:], 0) / BUMP
        at_risk = np.maximum(at_risk, at_risk.max() / LARGEST_WEIGHT + TINY)
        each = np.where(exposures > 0, slopes / widths / at_risk, 0)
        # On this scale the events weigh as much against the prior as their effective number.
        found[:, rows] = (each * (exposures @ each) / (exposures @ each**2 + TINY))[:, None]
    return found


def _arms(dose: np.ndarray) -> list[np.ndarray]:
    """A mask of each arm. The rows of a continuous dose are all one."""
    known = ~np.isnan(dose)
    return [dose == 0, dose == 1] if has_arms(dose[known]) else [known]


def _follow_up(fit: Fit, rows: np.ndarray) -> float:
    """The last time at which these rows' survival is known. If it has reached 0, it stays known."""
    data = fit.observations[rows]
    last = data.y.max(initial=0)
    return np.inf if data.events[data.y == last].all() else float(last)


def _cox_weights(fit: Fit, timeline: Timeline, dose: np.ndarray) -> np.ndarray | None:
    """Each period's weight in Cox's estimate: the doses' sum of squares in its risk sets."""
    data, dose = fit.observations[~np.isnan(dose)], dose[~np.isnan(dose)]
    risks = timeline.periods(data)[0] * data.weights
    for rows in _arms(dose):
        events = data.events[rows] @ data.weights[rows]
        risks[:, rows] *= (events + 1) / (risks[:, rows].sum() + 1)
    centres = risks @ dose / (risks.sum(axis=1) + TINY)
    weights = np.sum(risks * (dose - centres[:, None]) ** 2, axis=1)
    return weights if weights.any() else None
