"""What a contrast of times to an event needs: its reach in time, and residuals of its own."""

from dataclasses import replace
from functools import cached_property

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
from besovnet.questions.correction import Residuals
from besovnet.questions.overlap import LARGEST_WEIGHT, doses
from besovnet.questions.support import has_arms
from besovnet.tables.wording import quote


def asked(fit: Fit, axis: Axis, settings: np.ndarray, on_link: bool) -> tuple[Fit, str]:
    """The fit with the mean response that this contrast compares, and a note if that is news."""
    if not isinstance(fit.outcome, Survival):
        return fit, ""
    timeline, dose = fit.outcome.timeline, doses(fit, axis, settings)
    if on_link and timeline.time is None:
        return response.for_ratios(fit, _cox_weights(fit, timeline, dose)), ""
    last = min(_follow_up(fit, rows) for rows in _arms(dose))
    reach = (
        f"Rows with one of the two values of {quote(axis.name)} were followed only to {last:.6g}"
    )
    if timeline.time is not None and timeline.time > last:
        raise InputError(f"{reach}, so nothing compares them later. Give a time of at most that.")
    if timeline.time is not None or not 0 < last < timeline.horizon:
        return fit, ""
    note = f"{reach}, so the contrast is of the mean up to then, and not up to the horizon."
    return response.under(fit, fit.outcome.about(horizon=last)), note


class EventResiduals(Residuals):
    """Martingale residuals, with each period weighted by its bearing on the mean response.

    That weight is the response's derivative with respect to the period's hazard, over the arm's
    time at risk in it. So with no other columns, the corrected answer is Kaplan and Meier's.
    """

    @cached_property
    def data(self) -> StandardRows:
        """The rows, censored at the last time that the mean response depends on."""
        data, timeline = super().data, self._timeline
        end = timeline.horizon if timeline.time is None else timeline.time
        if timeline.shares:
            return data
        return replace(data, y=np.minimum(data.y, end), event=data.events * (data.y <= end))

    @cached_property
    def y(self) -> np.ndarray:
        return np.sum(self._bearings * self._timeline.periods(self.data)[1], axis=0)

    @cached_property
    def variances(self) -> np.ndarray:
        return np.sum(self._bearings**2 * self._expected[1], axis=0)

    @cached_property
    def _fitted(self) -> np.ndarray:
        return self._expected[0]

    @cached_property
    def _expected(self) -> tuple[np.ndarray, np.ndarray]:
        """Each draw's expected `y`, and the mean of the expected events, (periods, rows)."""
        posterior, totals, means = self.fit.posterior.as_fitted, [], []
        for rows in blocks(len(self.data), len(posterior.draws) * len(self._bearings)):
            distribution = posterior.distribution(self.data[rows])
            assert isinstance(distribution, SurvivalDistribution)
            expected = distribution.compensators()
            totals.append(np.sum(self._bearings[:, rows] * expected, axis=1))
            means.append(expected.mean(axis=0))
        return np.hstack(totals), np.hstack(means)

    @cached_property
    def _bearings(self) -> np.ndarray:
        """(periods, rows): the weight of an event."""
        timeline, data = self._timeline, self.data
        spans = timeline.periods(data)[0]
        ends = np.minimum(timeline.edges, timeline.clock(data.y.max()))
        widths, found = np.diff(ends) + TINY, np.zeros(spans.shape)
        for rows in _arms(self.comparison.dose):
            exposures = spans[:, rows] @ data.weights[rows]
            hazard = (data.events[rows] @ data.weights[rows] + 1) / (exposures.sum() + 1)
            at_risk = exposures / widths
            at_risk = np.maximum(at_risk, at_risk.max() / LARGEST_WEIGHT + TINY)
            each = np.where(exposures > 0, _slopes(timeline, data, hazard) / widths / at_risk, 0)
            # On this scale the events weigh as much against the prior as their effective number.
            found[:, rows] = (each * (exposures @ each) / (exposures @ each**2 + TINY))[:, None]
        return found

    @property
    def _timeline(self) -> Timeline:
        assert isinstance(self.fit.outcome, Survival)
        return self.fit.outcome.timeline


def _slopes(timeline: Timeline, data: StandardRows, hazard: float) -> np.ndarray:
    """How fast the mean response falls with each period's hazard, up to a common factor."""
    means = bumped_means(timeline, data, hazard)
    return np.maximum(means[0] - means[1:], 0) / BUMP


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
