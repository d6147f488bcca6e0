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

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy import stats

from besovnet.fit import Fit
from besovnet.model.clusters import numbered
from besovnet.model.observations import StandardRows
from besovnet.outcomes.parts.links import TINY
from besovnet.posterior.subsets import blocks
from besovnet.questions.evaluator import Evaluator
from besovnet.questions.overlap import Comparison

# The prior sds of the main terms and of the effect modifiers, in noise sds or on the link scale.
_MAIN_SD, _MODIFIER_SD = 10.0, 2.0
_NEWTON_STEPS = 4
_MOST_LEVERAGE = 0.8
_LEAST_PROPENSITY = 0.05  # The inverse of a smaller propensity would be mostly noise.
_RIDGE = 1e-3  # the penalty per case in `similarity`

# For a block of rows, what is added to each draw's link at the two values: (2, draws, rows).
Shift = Callable[[slice], np.ndarray]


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


def fitted_shift(
    residuals: Residuals,
    rows: Evaluator,
    members: np.ndarray,
    training_modifiers: np.ndarray,
    modifiers: np.ndarray,
) -> Shift:
    """Fit the correction for the average over each column of `members`, (rows, groups).

    The effect may vary with some modifiers, which are given for the training rows and for `rows`.
    """
    found, known = residuals.comparison, residuals.data.inputs
    training = np.array([found.propensity.training, found.prognosis])
    middle = np.average(found.dose, weights=found.counts)
    span = 1.0
    if not found.has_arms:  # Dividing by two sds gives a dose about the spread of two arms.
        span = 2 * float(np.sqrt(np.cov(found.dose, aweights=found.counts, ddof=0)))

    def features(scores: np.ndarray, modifiers: np.ndarray) -> np.ndarray:
        """The first three columns only move the mean. The effect may vary with the others."""
        mean, prognosis = (scores[0] - middle) / span, scores[1] / (2 * training[1].std() + 1e-9)
        e = np.clip(scores[0], _LEAST_PROPENSITY, 1 - _LEAST_PROPENSITY)
        inverse = found.has_arms * (1 / (4 * e * (1 - e)) - 1) / 2
        return np.column_stack([prognosis, mean, mean * inverse, mean, inverse, modifiers])

    seen = features(training, training_modifiers)
    asked = features(found.scores(known, rows.inputs), modifiers)
    usual = np.average(seen, axis=0, weights=found.counts)

    def design(own: np.ndarray, dose: np.ndarray | float) -> np.ndarray:
        centred, doses = own - usual, np.reshape((dose - middle) / span, (-1, 1))
        varying = np.column_stack([np.ones(len(own)), centred[:, 3:]])
        return np.hstack([centred[:, :3], varying, doses * varying])

    sds = np.array([_MAIN_SD] * 3 + 2 * ([_MAIN_SD] + [_MODIFIER_SD] * (len(usual) - 3)))
    ends = np.array([design(asked, 0.0), design(asked, 1.0)])
    estimands = (ends[1] - ends[0]).T @ (members * rows.shares[:, None])
    coefficients = residuals.corrected(design(seen, found.dose), sds, estimands)
    return lambda part: coefficients @ ends[:, part].swapaxes(1, 2)


def similarity(residuals: Residuals, rows: Evaluator) -> tuple[np.ndarray, np.ndarray]:
    """Score how much each training row, and each of `rows`, resembles `rows`. Both are (rows, 1).

    The score must not depend on a row's own dose. If `rows` are training rows with several doses,
    it is their indicator. Otherwise it is a linear discriminant on the other columns.
    """
    found, known = residuals.comparison, residuals.data.inputs
    is_asked = found.matches(rows.inputs, known) >= 0
    is_known = found.matches(residuals.fit.observations.inputs, rows.inputs) >= 0
    if is_known.all() and np.ptp(rows.inputs[:, found.axis.group], axis=0).any():
        return 1.0 * is_asked[:, None], np.ones((len(rows), 1))
    training, asked = found.others(known), found.others(rows.inputs)
    shares = found.counts / found.counts.sum()
    centred = training - shares @ training
    covariance = centred.T * shares @ centred + _RIDGE * np.eye(training.shape[1])
    slopes = np.linalg.solve(covariance, rows.shares @ asked - shares @ training)
    # On this scale a subgroup that the columns single out has 1 more than the other rows.
    slopes /= 1 + shares @ (centred @ slopes) ** 2
    return training @ slopes[:, None], asked @ slopes[:, None]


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
