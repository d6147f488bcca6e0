"""A correction of a contrast's draws for what the prior shrinks away.

A sparse prior may drop a weak treatment, let it stand in for a confounder, or pool its effect over
rows where it differs. Each leaves a trace in the residuals. So each draw is moved, on the scale of
the link, by the first two terms of a weighted regression of its own residuals on

    1 + dose + prognostic score + propensity score + in-sample propensity index.

For the named treatment, the weights make both arms resemble the rows that are asked about, as in
targeted learning (van der Laan and Rubin, 2006). That makes the result doubly robust: it is right
if either f or the propensity is. A dose, or any other column, has the rest partialled out of it
(Robinson, 1988), which is as precise as a regression's coefficient. A table of effects corrects
every column, so the costly prognostic score is left out for all but the treatment.

The regression cancels the draws' own variation along its terms, so its sampling error is simulated
and added. The corrected draws are not draws from the posterior.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import stats

from besovnet.fit import Fit
from besovnet.model.observations import StandardRows
from besovnet.outcomes.parts.links import TINY
from besovnet.outcomes.survival.outcome import Survival
from besovnet.posterior.subsets import blocks
from besovnet.questions import follow_up
from besovnet.questions.evaluator import Evaluator
from besovnet.questions.overlap import Comparison
from besovnet.questions.propensity import fit_propensity

# The terms' prior sds, in noise sds or on the link scale. They matter only where rows or events
# are very few.
_PRIOR_SDS = np.array([1.0, 2.5, 1.0, 2.5, 2.5])
_NEWTON_STEPS = 6
_SETTLED = 0.02  # Other columns than the treatment stop at a step of this many standard errors.
_MOST_LEVERAGE = 0.8
_FEW_DRAWS = 24  # enough for an average over the draws


class Correction:
    """The regression of each draw's residuals on the terms, at the rows of a comparison."""

    def __init__(self, fit: Fit, found: Comparison) -> None:
        self.comparison, self._outcome, link = found, fit.outcome, fit.outcome.link
        data = fit.posterior.standard(fit.observations[found.rows])
        if isinstance(fit.outcome, Survival):
            data, y, means, variances = follow_up.weighted_events(fit, data, found.dose)
        else:
            y = fit.outcome.scoring.overall(fit.outcome.scoring.targets(data), fit.posterior.focus)
            moments = fit.kept("moments", partial(_moments, fit))  # All columns share them.
            means, variances = (each[..., found.rows] for each in moments)
        # These are the weights of the residuals in the score equations.
        weights = found.cases * link.score_weights(means.mean(axis=0), variances, data)
        # A continuous dose is divided by twice its sd, which is 1 for two equal arms.
        variance = 1 / 4 if found.has_arms else np.cov(found.dose, aweights=found.counts, ddof=0)
        span = 2 * np.sqrt(variance)

        prognosis = np.zeros(len(y))
        if found.is_treatment or found.by_cluster:
            prognosis = _prognosis(fit, found, y, means.mean(axis=0), weights)
        score, index = found.propensity
        if found.by_cluster:
            # Each draw keeps its effect, but the prognosis replaces its value between the doses.
            means = link.expected(means, prognosis - _midway(fit, found, np.inf))[0]
            index = 0 * index  # An index that has seen the rows could name the groups.
        prognosis = prognosis * span / (2 * prognosis.std() + 1e-9)
        self._terms = np.column_stack([found.dose, prognosis, score, index]) / span
        self._y, self._means, self._variances, self._weights = y, means, variances, weights
        self._dose_span, self._repeats = span, fit.outcome.weights.repeats(data)
        # Every answer draws on the same normals, so that answers which share rows err together.
        rng = np.random.default_rng([fit.seed, 5])
        self._normals = rng.standard_normal((len(y) + len(_PRIOR_SDS), len(means)), np.float32)

    def shifts(self, likeness: np.ndarray | float = 1.0) -> np.ndarray:
        """What to add to each draw's link at the two values, (2, draws), for some rows' average.

        `likeness` says how much each row of the comparison resembles those rows.
        """
        link, found = self._outcome.link, self.comparison
        own = np.flatnonzero(likeness * found.balancing > 0)
        counts, tilt = found.counts[own], (likeness * found.balancing)[own]
        # On this scale the rows weigh as much against the prior as their effective number does.
        weights = self._weights[own] * tilt * (counts @ tilt) / (counts @ tilt**2)
        y, centre = self._y[own], self._means.mean(axis=0)[own]

        information = weights * link.expected(centre, np.zeros(1))[1]
        usual = np.average(self._terms[own], axis=0, weights=np.abs(information) + TINY)
        design = np.column_stack([np.ones(len(own)), self._terms[own] - usual])
        prior = np.diag(1 / (link.large_shift(self._variances) * _PRIOR_SDS) ** 2)

        coefficients = np.zeros((len(self._means), len(prior)))
        for _ in range(_NEWTON_STEPS):
            information = weights * link.expected(centre, design @ coefficients.mean(axis=0))[1]
            inverse = np.linalg.inv(design.T * information @ design + prior)
            scores = -coefficients @ prior
            for part in blocks(len(own), len(coefficients)):
                moved = link.expected(self._means[:, own[part]], coefficients @ design[part].T)[0]
                scores += weights[part] * (y[part] - moved) @ design[part]
            step = scores @ inverse
            # Far from the answer, a step on a curved link can overshoot.
            longest = np.abs(design @ step.mean(axis=0)).max()
            coefficients += step / max(1.0, longest / (2 * link.shift_sd))
            if not found.is_treatment and np.all(step**2 < _SETTLED**2 * np.diag(inverse)):
                break

        moved = link.expected(centre, design @ coefficients.mean(axis=0))[0]
        leverage = information * np.sum(design @ inverse * design, axis=1)
        influence = design @ inverse[:, :2] * weights[:, None]
        units, roots, freedom = self._sandwich(own, influence, moved, leverage)
        # The prior's share of the uncertainty counts as a few more units, after the rows'.
        units = np.append(units, len(self._y) + np.arange(len(prior)))
        roots = np.vstack([roots, np.sqrt(prior) @ inverse[:, :2]])
        level, effect = (coefficients[:, :2] + self._errors(units, roots, freedom)).T
        return level + np.outer(np.array([0, 1]) / self._dose_span - usual[0], effect)

    def _sandwich(
        self, own: np.ndarray, influence: np.ndarray, moved: np.ndarray, leverage: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, float]:
        """Return the independent units, the sd of each one's error, and the degrees of freedom.

        The units are the groups, or else the rows. The errors, (units, 2), are those of the
        first two terms. The degrees of freedom are Satterthwaite's, for the dose.
        """
        outcome, errors = self._outcome, self._y[own] - moved
        variances, cases = self._variances[own] + TINY, self._repeats[own]
        shares = influence[:, 1] ** 2 * variances / cases
        if (groups := self.comparison.groups) is not None:
            units, place = np.unique(groups[own], return_inverse=True)
            sums = np.array([np.bincount(place, each * errors) for each in influence.T])
            kept = 1 - np.minimum(np.bincount(place, leverage), _MOST_LEVERAGE)
            shares = np.bincount(place, shares) / shares.sum()
            return units, (sums / np.sqrt(kept)).T, 1 / np.sum(shares**2) - 2
        if outcome.residuals.has_known_variance:
            # The model's variances are used, rescaled to the corrected means.
            means = np.array([self._means.mean(axis=0)[own], moved])
            before, after = np.abs(outcome.link.expected(means, np.zeros(1))[1]) + TINY
            return own, influence * np.sqrt(variances * after / before / cases)[:, None], np.inf
        # The share of a row's noise that the fit or the regression absorbed comes from the model.
        absorbed = np.maximum(self._means[:, own].var(axis=0) / variances, leverage / cases)
        squares = errors**2 + np.minimum(absorbed, 1) * variances
        seen = np.sum((shares / shares.sum()) ** 2 * np.maximum(1 - absorbed, 0) / cases)
        return own, influence * np.sqrt(squares / cases)[:, None], 1 / (seen + TINY)

    def _errors(self, units: np.ndarray, roots: np.ndarray, freedom: float) -> np.ndarray:
        """Simulate errors of the first two terms, (draws, 2), by a multiplier bootstrap.

        The dose's are then moved to the quantiles of Student's t at their ranks, so that its
        interval has no Monte Carlo error.
        """
        errors, covariance = self._normals[units].T @ roots, roots.T @ roots
        errors -= errors.mean(axis=0)
        levels = stats.rankdata(errors[:, 1], "ordinal") / (len(errors) + 1)
        exact = np.sqrt(covariance[1, 1]) * stats.t.ppf(levels, max(freedom, 3))
        return errors + np.outer(exact - errors[:, 1], covariance[1] / (covariance[1, 1] + TINY))


def _moments(fit: Fit) -> tuple[np.ndarray, np.ndarray]:
    """Each draw's expected y at the training rows, (draws, rows), and y's variance by the model."""
    posterior, data = fit.posterior.as_fitted, fit.posterior.standard(fit.observations)
    overall = partial(fit.outcome.scoring.overall, focus=posterior.focus)
    few = posterior.thinned(_FEW_DRAWS)
    variances = few.over(data, lambda each, _: np.mean(each.noise_sd**2 + 0 * each.means, axis=0))
    return posterior.expectations(data, overall), variances


def _prognosis(
    fit: Fit, found: Comparison, y: np.ndarray, means: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """The prognostic score: the link of each row's mean response, midway between the doses.

    A score that has learned a row's or a group's own error would take up part of the effect. So it
    is fitted afresh to the working response, with each row or group held out in turn.
    """
    centre, slopes = fit.outcome.link.expected(means, np.zeros(1))
    information = weights * slopes + TINY
    working = _midway(fit, found, _FEW_DRAWS).mean(axis=0) + weights * (y - centre) / information
    counts = information * found.cases.sum() / information.sum()
    rows = StandardRows(found.covariates, working, counts, cluster=found.groups)
    return fit_propensity(rows, found.cases * rows.is_free, found.is_treatment).training


def _midway(fit: Fit, found: Comparison, draws: float) -> np.ndarray:
    """Draws of the link at the comparison's rows, averaged over the two values: (draws, rows)."""
    rows = Evaluator.of(fit, draws)
    rows = replace(rows[found.rows], posterior=rows.posterior.as_fitted)
    low, high = (rows.outcome.link(rows.at(found.axis.group, each)) for each in found.settings)
    return (low + high) / 2
