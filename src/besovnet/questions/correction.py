"""A correction of a contrast's draws for what the prior shrinks away.

A sparse prior may drop a weak treatment, let it stand in for a confounder, or pool its effect over
rows where it differs. Each leaves a trace in the residuals. So each draw is moved, on the scale of
the link, by a small regression of its own residuals on

    prognostic score + (1 + dose) × (1 + e + 1 / e(1 − e) + which rows are asked about),

where e is the propensity score. That makes the result doubly robust: it is right if either f or e
is. The products span the inverse-probability weights, as in targeted learning (van der Laan and
Rubin, 2006), so the result is the average over the rows asked about, and not one weighted by
overlap. The regression cancels the draws' own variation along these terms, so its sampling error is
simulated and added. The corrected draws are not draws from the posterior.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy import stats

from besovnet.fit import Fit
from besovnet.model.clusters import numbered
from besovnet.model.observations import StandardRows
from besovnet.outcomes.parts.links import TINY
from besovnet.posterior.subsets import blocks
from besovnet.questions.overlap import Comparison

# The prior sds of the main terms and of the effect modifiers, in noise sds or on the link scale.
_MAIN_SD, _MODIFIER_SD = 10.0, 2.0
_NEWTON_STEPS = 4
_MOST_LEVERAGE = 0.8


@dataclass(frozen=True, eq=False)
class Residuals:
    """Each draw's residuals at the rows of a comparison, and their regression on some terms."""

    fit: Fit
    comparison: Comparison

    @cached_property
    def data(self) -> StandardRows:
        return self.fit.posterior.standard(self.fit.observations[self.comparison.rows])

    @cached_property
    def means(self) -> np.ndarray:
        """Each draw's expected value of `y` at each row, (draws, rows)."""
        posterior, outcome, found = self.fit.posterior.as_fitted, self.fit.outcome, self.comparison
        overall = partial(outcome.scoring.overall, focus=posterior.focus)
        means = posterior.expectations(self.data, overall)
        if not found.by_cluster:
            return means
        # Each draw keeps its effect, but the prognosis replaces its value midway between the doses.
        rows = replace(found.evaluator[found.rows], posterior=posterior)
        low, high = (outcome.link(rows.at(found.axis.group, each)) for each in found.settings)
        return outcome.link.expected(means, found.prognosis - (low + high) / 2)[0]

    @cached_property
    def y(self) -> np.ndarray:
        scoring = self.fit.outcome.scoring
        return scoring.overall(scoring.targets(self.data), self.fit.posterior.focus)

    @cached_property
    def variances(self) -> np.ndarray:
        """The variance of each row's y about its mean, averaged over a few draws."""
        return self.comparison.evaluator.posterior.over(
            self.data, lambda each, _: np.mean(each.noise_sd**2 + 0 * each.means, axis=0)
        )

    @cached_property
    def weights(self) -> np.ndarray:
        """The weight of each residual in the score equations."""
        outcome, means = self.fit.outcome, self.means.mean(axis=0)
        per_case = outcome.link.score_weights(means, self.variances, self.data)
        return outcome.weights.cases(self.data) * per_case

    def corrected(self, design: np.ndarray, sds: np.ndarray, estimands: np.ndarray) -> np.ndarray:
        """Fit each draw's coefficients, (draws, terms), by Newton's method, and add sampling error.

        `design` is (rows, terms), and `sds` are the coefficients' prior sds. Each column of
        `estimands`, (terms, answers), is a linear combination of them that will be reported.
        """
        outcome, weights, (draws, count) = self.fit.outcome, self.weights, self.means.shape
        centre = self.means.mean(axis=0)
        unit = outcome.link.large_shift(self.variances)
        prior, found = np.diag(1 / (unit * sds) ** 2), np.zeros((draws, design.shape[1]))
        for _ in range(_NEWTON_STEPS):
            moved, slopes = outcome.link.expected(centre, design @ found.mean(axis=0))
            information = weights * slopes
            inverse = np.linalg.inv(design.T * information @ design + prior)
            scores = -found @ prior
            for part in blocks(count, draws):
                means = outcome.link.expected(self.means[:, part], found @ design[part].T)[0]
                scores += weights[part] * (self.y[part] - means) @ design[part]
            step = scores @ inverse
            # Far from the answer, a step on a curved link can overshoot.
            longest = np.abs(design @ step.mean(axis=0)).max()
            found += step / max(1.0, longest / (2 * outcome.link.shift_sd))
        moved = outcome.link.expected(centre, design @ found.mean(axis=0))[0]
        leverage = information * np.sum(design @ inverse * design, axis=1)
        roots, freedom = self._sandwich(design, moved, leverage, design @ inverse @ estimands)
        covariance = inverse @ (roots.T @ roots + prior) @ inverse
        return found + _errors(covariance, estimands, freedom, draws, self.fit.seed)

    def _sandwich(
        self, design: np.ndarray, moved: np.ndarray, leverage: np.ndarray, influence: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return a root of the sandwich estimator's middle, and each answer's degrees of freedom.

        Squared residuals are inflated for their leverage (HC2), and the degrees of freedom are
        Satterthwaite's. A cluster counts once, and a row of many cases as often as it has cases.
        """
        outcome, data, errors = self.fit.outcome, self.data, self.y - moved
        cases, spread = outcome.weights.cases(data), self.means.var(axis=0)
        if self.fit.grouped:
            per_cluster = partial(np.bincount, numbered([data.cluster_ids]))
            kept = 1 - np.minimum(per_cluster(leverage), _MOST_LEVERAGE)
            sums = np.array([per_cluster(each * self.weights * errors) for each in design.T])
            shares = np.array([per_cluster(each**2 * np.abs(self.weights)) for each in influence.T])
            freedom = shares.sum(axis=1) ** 2 / (np.sum(shares**2, axis=1) + TINY)
            return (sums / np.sqrt(kept)).T, freedom - 2
        if outcome.residuals.has_known_variance:
            # The model's variances are used, rescaled to the corrected means.
            before = outcome.link.expected(self.means.mean(axis=0), np.zeros(1))[1]
            after = outcome.link.expected(moved, np.zeros(1))[1]
            squares = self.variances * (np.abs(after) + TINY) / (np.abs(before) + TINY)
            freedom = np.full(influence.shape[1], np.inf)
        else:
            squares = errors**2 / (1 - np.minimum(leverage / cases, _MOST_LEVERAGE)) + spread
            shares = influence.T**2 * np.abs(self.weights)
            freedom = shares.sum(axis=1) ** 2 / (np.sum(shares**2 / cases, axis=1) + TINY)
        return design * (self.weights * np.sqrt(squares / cases))[:, None], freedom


def terms(covariates: np.ndarray, modifiers: np.ndarray, dose: np.ndarray | float) -> np.ndarray:
    """Build the design, (rows, terms), in which the dose interacts with the `modifiers` only."""
    modifiers = np.column_stack([np.ones(len(modifiers)), modifiers])
    return np.hstack([covariates, modifiers, np.reshape(dose, (-1, 1)) * modifiers])


def prior_sds(covariates: int, modifiers: int) -> np.ndarray:
    """Return the prior sd of each of the `terms`."""
    return np.array([_MAIN_SD] * covariates + 2 * ([_MAIN_SD] + [_MODIFIER_SD] * modifiers))


def _errors(
    covariance: np.ndarray, estimands: np.ndarray, freedom: np.ndarray, draws: int, seed: int
) -> np.ndarray:
    """Simulate errors, (draws, terms), with this covariance and Student tails along the estimands.

    The first estimand gets evenly spaced quantiles, so its interval has no Monte Carlo error.
    """
    eigenvalues, eigenvectors = np.linalg.eigh(covariance)
    root = eigenvectors * np.sqrt(np.maximum(eigenvalues, 0))
    along = root.T @ estimands
    rotation, triangle = np.linalg.qr(np.hstack([along, np.eye(len(root))]))
    levels = np.tile((np.arange(draws)[:, None] + 0.5) / draws, len(root))
    levels = np.random.default_rng([seed, 5]).permuted(levels, axis=0)
    tails = np.full(len(root), np.inf)
    tails[: len(freedom)] = np.maximum(freedom, 3)[: len(root)]
    signs = np.where(triangle.diagonal() < 0, -1, 1)
    return stats.t.ppf(levels, tails) * signs @ (root @ rotation).T
