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

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy import stats

from besovnet.fit import Fit
from besovnet.model.observations import StandardRows
from besovnet.outcomes.parts.links import TINY
from besovnet.posterior.subsets import blocks
from besovnet.questions.evaluator import Evaluator
from besovnet.questions.overlap import Comparison
from besovnet.questions.propensity import Propensity

# The terms' prior sds, in noise sds or on the link scale. They matter only where rows or events
# are very few.
_PRIOR_SDS = np.array([1.0, 2.5, 1.0, 2.5, 2.5])
_NEWTON_STEPS = 6
_SETTLED = 0.02  # Other columns than the treatment stop at a step of this many standard errors.
_MOST_LEVERAGE = 0.8
_FEW_DRAWS = 24  # enough for an average over the draws


@dataclass(frozen=True, eq=False)
class Residuals:
    """Each draw's residuals at the rows of a comparison, and their regression on its terms."""

    fit: Fit
    comparison: Comparison

    def shifts(self, likeness: np.ndarray) -> np.ndarray:
        """What to add to each draw's link at the two values, (2, draws), for some rows' average.

        `likeness` says how much each row of the comparison resembles those rows.
        """
        link, found = self.fit.outcome.link, self.comparison
        own = np.flatnonzero(likeness * found.balancing > 0)
        counts, tilt = found.counts[own], (likeness * found.balancing)[own]
        # On this scale the rows weigh as much against the prior as their effective number does.
        weights = self.weights[own] * tilt * (counts @ tilt) / (counts @ tilt**2)
        y, centre = self.y[own], self.centre[own]

        information = weights * link.expected(centre, np.zeros(1))[1]
        usual = np.average(self.terms[own], axis=0, weights=np.abs(information) + TINY)
        design = np.column_stack([np.ones(len(own)), self.terms[own] - usual])
        prior = np.diag(1 / (link.large_shift(self.variances) * _PRIOR_SDS) ** 2)

        coefficients = np.zeros((len(self.means), len(prior)))
        for _ in range(_NEWTON_STEPS):
            information = weights * link.expected(centre, design @ coefficients.mean(axis=0))[1]
            inverse = np.linalg.inv(design.T * information @ design + prior)
            scores = -coefficients @ prior
            for part in blocks(len(own), len(coefficients)):
                moved = link.expected(self.means[:, own[part]], coefficients @ design[part].T)[0]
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
        units = np.append(units, len(self.y) + np.arange(len(prior)))
        roots = np.vstack([roots, np.sqrt(prior) @ inverse[:, :2]])
        level, effect = (coefficients[:, :2] + self._errors(units, roots, freedom)).T
        return level + np.outer(np.array([0, 1]) / self._dose_span - usual[0], effect)

    @cached_property
    def data(self) -> StandardRows:
        return self.fit.posterior.standard(self.fit.observations[self.comparison.rows])

    @cached_property
    def y(self) -> np.ndarray:
        scoring = self.fit.outcome.scoring
        return scoring.overall(scoring.targets(self.data), self.fit.posterior.focus)

    @cached_property
    def means(self) -> np.ndarray:
        """Each draw's expected value of `y` at each row, (draws, rows)."""
        if not self.comparison.by_cluster:
            return self._fitted
        # Each draw keeps its effect, but the prognosis replaces its value midway between the doses.
        shift = self.prognosis - self._midway(np.inf)
        return self.fit.outcome.link.expected(self._fitted, shift)[0]

    @cached_property
    def centre(self) -> np.ndarray:
        return self.means.mean(axis=0)

    @cached_property
    def variances(self) -> np.ndarray:
        """The variance of each row's y about its mean, by the model."""
        return self.fit.posterior.as_fitted.thinned(_FEW_DRAWS).over(
            self.data, lambda each, _: np.mean(each.noise_sd**2 + 0 * each.means, axis=0)
        )

    @cached_property
    def weights(self) -> np.ndarray:
        """The weight of each residual in the score equations."""
        outcome, means = self.fit.outcome, self._fitted.mean(axis=0)
        per_case = outcome.link.score_weights(means, self.variances, self.data)
        return self.comparison.cases * per_case

    @cached_property
    def prognosis(self) -> np.ndarray:
        """The prognostic score: the link of each row's mean response, midway between the doses.

        A score that has learned a row's or a group's own error would take up part of the effect.
        So it is fitted afresh to the working response, with each row or group held out in turn.
        """
        found, fitted = self.comparison, self._midway(_FEW_DRAWS).mean(axis=0)
        centre, slopes = self.fit.outcome.link.expected(self._fitted.mean(axis=0), np.zeros(1))
        information = self.weights * slopes + TINY
        working = fitted + self.weights * (self.y - centre) / information
        weights = information * found.cases.sum() / information.sum()
        rows = StandardRows(found.training[found.rows], working, weights, cluster=found.groups)
        return Propensity.fit(rows, found.cases * rows.is_free, found.is_treatment).training

    @cached_property
    def terms(self) -> np.ndarray:
        """The regression's terms after the constant, (rows, 4), each with a range of about 1."""
        found = self.comparison
        # Where whole groups got one dose, an index that has seen the rows could name the groups.
        index = found.propensity.index * (not found.by_cluster)
        dose, score, index = np.array([found.dose, found.propensity.training, index])
        prognosis = self.prognosis if found.is_treatment or found.by_cluster else 0 * dose
        prognosis = prognosis * self._dose_span / (2 * prognosis.std() + 1e-9)
        return np.column_stack([dose, prognosis, score, index]) / self._dose_span

    @cached_property
    def _dose_span(self) -> float:
        """Twice the sd of a continuous dose is to it what 1 is to two equal arms."""
        found = self.comparison
        spread = np.cov(found.dose, aweights=found.counts, ddof=0)
        return 1.0 if found.has_arms else 2 * float(np.sqrt(spread))

    @cached_property
    def _fitted(self) -> np.ndarray:
        posterior = self.fit.posterior.as_fitted
        overall = partial(self.fit.outcome.scoring.overall, focus=posterior.focus)
        return posterior.expectations(self.data, overall)

    def _midway(self, draws: float) -> np.ndarray:
        found, rows = self.comparison, Evaluator.of(self.fit, draws)
        rows = replace(rows[found.rows], posterior=rows.posterior.as_fitted)
        low, high = (rows.outcome.link(rows.at(found.axis.group, each)) for each in found.settings)
        return (low + high) / 2

    def _sandwich(
        self, own: np.ndarray, influence: np.ndarray, moved: np.ndarray, leverage: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, float]:
        """Return the independent units, the sd of the error that each brings, and their freedom.

        The units are the groups, or else the rows. The errors, (units, 2), are those of the
        first two terms. The degrees of freedom are Satterthwaite's, for the dose.
        """
        outcome, errors = self.fit.outcome, self.y[own] - moved
        variances, cases = self.variances[own] + TINY, outcome.weights.repeats(self.data)[own]
        shares = influence[:, 1] ** 2 * variances / cases
        if (groups := self.comparison.groups) is not None:
            units, place = np.unique(groups[own], return_inverse=True)
            sums = np.array([np.bincount(place, each * errors) for each in influence.T])
            kept = 1 - np.minimum(np.bincount(place, leverage), _MOST_LEVERAGE)
            shares = np.bincount(place, shares) / shares.sum()
            return units, (sums / np.sqrt(kept)).T, 1 / np.sum(shares**2) - 2
        if outcome.residuals.has_known_variance:
            # The model's variances are used, rescaled to the corrected means.
            before, after = (
                np.abs(outcome.link.expected(each, np.zeros(1))[1]) + TINY
                for each in (self.centre[own], moved)
            )
            return own, influence * np.sqrt(variances * after / before / cases)[:, None], np.inf
        # The share of a row's noise that the fit or the regression absorbed comes from the model.
        absorbed = np.maximum(self.means[:, own].var(axis=0) / variances, leverage / cases)
        squares = errors**2 + np.minimum(absorbed, 1) * variances
        seen = np.sum((shares / shares.sum()) ** 2 * np.maximum(1 - absorbed, 0) / cases)
        return own, influence * np.sqrt(squares / cases)[:, None], 1 / (seen + TINY)

    @cached_property
    def _normals(self) -> np.ndarray:
        """Every answer draws on the same normals, so that answers which share rows err together."""
        size = len(self.y) + len(_PRIOR_SDS), len(self.means)
        return np.random.default_rng([self.fit.seed, 5]).standard_normal(size, np.float32)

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
