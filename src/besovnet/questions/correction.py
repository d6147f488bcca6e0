"""A correction of a contrast's draws for what the prior shrinks away.

A sparse prior may drop a weak treatment, let it stand in for a confounder, or pool its effect over
rows where it differs. Each leaves a trace in the residuals. So each draw is moved, on the scale of
the link, by a small regression of its own residuals on

    the prognosis + (1 + the dose) × (1 + e + 1 / e(1 − e) + which rows are asked about),

where e is the propensity. Adjusting for it makes the result right if either f or e is. The products
span the inverse-probability weights, as in targeted learning (van der Laan and Rubin, 2006), so the
result is the average over the rows asked about, and not one weighted by overlap. A draw's own
opinion of these terms cancels, so their sampling error is drawn afresh and added. The corrected
draws are not draws from the posterior.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import stats

from besovnet.fit import Fit
from besovnet.model.clusters import numbered
from besovnet.model.observations import StandardRows
from besovnet.outcomes.parts.links import TINY
from besovnet.posterior.subsets import blocks
from besovnet.questions.overlap import Comparison

# Prior sds, in those of the noise or on the link: of the main terms, and of the effect's variation.
_LOOSE, _VARYING = 10.0, 2.0
_NEWTON_STEPS = 4
_MOST_LEVERAGE = 0.8


@dataclass(frozen=True, eq=False)
class Residuals:
    """What each draw leaves unexplained at the rows of a comparison."""

    fit: Fit
    comparison: Comparison

    @cached_property
    def data(self) -> StandardRows:
        return self.fit.posterior.standard(self.fit.observations[self.comparison.rows])

    @cached_property
    def means(self) -> np.ndarray:
        """(draws, rows), as the outcome's `overall` gives them."""
        posterior, outcome, found = self.fit.posterior.as_fitted, self.fit.outcome, self.comparison
        means = posterior.expectations(
            self.data, lambda each: outcome.scoring.overall(each, posterior.focus)
        )
        if not found.by_cluster:
            return means
        # A draw keeps its effect, but its level at each row gives way to the prognosis.
        rows = replace(found.pilot[found.rows], posterior=posterior)
        level = (
            sum(rows.outcome.link(rows.at(found.axis.group, each)) for each in found.settings) / 2
        )
        return outcome.link.expected(means, found.prognosis - level)[0]

    @cached_property
    def y(self) -> np.ndarray:
        return self.fit.outcome.scoring.overall(
            self.fit.outcome.scoring.targets(self.data), self.fit.posterior.focus
        )

    @cached_property
    def variances(self) -> np.ndarray:
        """(rows,): of y, under the fit."""
        pilot = self.comparison.pilot.posterior
        return pilot.over(
            self.data,
            lambda distribution, _: np.mean(
                distribution.noise_sd**2 + 0 * distribution.means, axis=0
            ),
        )

    @cached_property
    def weights(self) -> np.ndarray:
        """What a residual is multiplied by, for the score of a shift."""
        outcome, data = self.fit.outcome, self.data
        return outcome.weights.cases(data) * outcome.link.score_weights(
            self.means.mean(axis=0), self.variances, data
        )

    def corrected(self, design: np.ndarray, sds: np.ndarray, aims: np.ndarray) -> np.ndarray:
        """(draws, terms): the coefficients of `design`, (rows, terms), with their sampling error.

        `sds` are their priors', and `aims`, (terms, answers), give the effects that are wanted.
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
            found += step / max(
                1.0, np.abs(design @ step.mean(axis=0)).max() / (2 * outcome.link.shift_sd)
            )
        moved = outcome.link.expected(centre, design @ found.mean(axis=0))[0]
        leverage = information * np.sum(design @ inverse * design, axis=1)
        roots, freedom = self._score_noise(design, moved, leverage, design @ inverse @ aims)
        covariance = inverse @ (roots.T @ roots + prior) @ inverse
        return found + _errors(covariance, aims, freedom, draws, self.fit.seed)

    def _score_noise(
        self, design: np.ndarray, moved: np.ndarray, leverage: np.ndarray, influence: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """A root of the scores' covariance, and each answer's degrees of freedom.

        A cluster counts once, and a line of many cases as often as it has cases.
        """
        outcome, data, errors = self.fit.outcome, self.data, self.y - moved
        cases, spread = outcome.weights.cases(data), self.means.var(axis=0)
        if self.fit.grouped:
            units = numbered([data.cluster_ids])
            kept = 1 - np.minimum(np.bincount(units, leverage), _MOST_LEVERAGE)
            sums = np.array([np.bincount(units, each * self.weights * errors) for each in design.T])
            shares = np.array(
                [np.bincount(units, each**2 * np.abs(self.weights)) for each in influence.T]
            )
            freedom = shares.sum(axis=1) ** 2 / (np.sum(shares**2, axis=1) + TINY)
            return (sums / np.sqrt(kept)).T, freedom - 2
        if outcome.residuals.has_known_variance:
            before, after = (
                outcome.link.expected(each, np.zeros(1))[1] for each in (self.means.mean(0), moved)
            )
            squares = self.variances * (np.abs(after) + TINY) / (np.abs(before) + TINY)
            freedom = np.full(influence.shape[1], np.inf)
        else:
            squares = errors**2 / (1 - np.minimum(leverage / cases, _MOST_LEVERAGE)) + spread
            shares = influence.T**2 * np.abs(self.weights)
            freedom = shares.sum(axis=1) ** 2 / (np.sum(shares**2 / cases, axis=1) + TINY)
        return design * (self.weights * np.sqrt(squares / cases))[:, None], freedom


def terms(levels: np.ndarray, varying: np.ndarray, dose: np.ndarray | float) -> np.ndarray:
    """(rows, terms), from (rows, features) that only the mean follows, and that the effect does."""
    varying = np.column_stack([np.ones(len(varying)), varying])
    return np.hstack([levels, varying, np.reshape(dose, (-1, 1)) * varying])


def prior_sds(levels: int, varying: int) -> np.ndarray:
    return np.array(
        [_LOOSE] * (levels + 1) + [_VARYING] * varying + [_LOOSE] + [_VARYING] * varying
    )


def _errors(
    covariance: np.ndarray, aims: np.ndarray, freedom: np.ndarray, draws: int, seed: int
) -> np.ndarray:
    """(draws, terms), with that covariance, and Student tails along each of the `aims`.

    The first aim gets evenly spaced quantiles, so that its interval owes nothing to chance.
    """
    sizes, axes = np.linalg.eigh(covariance)
    root = axes * np.sqrt(np.maximum(sizes, 0))
    along = root.T @ aims
    turn, corner = np.linalg.qr(np.hstack([along, np.eye(len(root))]))
    levels = np.tile((np.arange(draws)[:, None] + 0.5) / draws, len(root))
    levels = np.random.default_rng([seed, 5]).permuted(levels, axis=0)
    tails = np.full(len(root), np.inf)
    tails[: len(freedom)] = np.maximum(freedom, 3)[: len(root)]
    return stats.t.ppf(levels, tails) * np.where(corner.diagonal() < 0, -1, 1) @ (root @ turn).T
