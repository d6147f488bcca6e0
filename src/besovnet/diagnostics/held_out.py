"""Training rows, each predicted by draws that had not seen it.

Those are the draws of the cross-validation chains that left the row out. A fit without such chains
has only its kept draws, reweighted by PSIS. Either way a prediction is a weighted sum over draws,
so the analyses that build on this need not know which it is.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

from besovnet.diagnostics.psis import leave_one_out_weights
from besovnet.diagnostics.skill import GROUPS, ROWS, Skill, baselines
from besovnet.fit import Fit
from besovnet.likelihoods.distribution import Distribution
from besovnet.model.clusters import in_folds, numbered
from besovnet.model.observations import StandardRows
from besovnet.outcomes.parts.scoring import coverage_of
from besovnet.posterior.held_out import member_names, member_shares
from besovnet.posterior.predictive import Posterior
from besovnet.posterior.subsets import rows_to_check, some_rows
from besovnet.posterior.unknown import as_new

_FOLDS = 10  # The baselines use this many where the fit has no folds of its own.
_MOST_SCORED = 50_000  # rows
_MOST_GAIN = 5.0  # A row's gain in log density is capped, so that a few rows decide nothing.


class InSample(NamedTuple):
    """The kept draws at rows that they were fitted to. Arrays are (draws, rows) unless marked."""

    means: np.ndarray  # (draws, responses, rows)
    noise_sd: np.ndarray
    log_likelihood: np.ndarray
    weights: np.ndarray  # the PSIS-LOO weights, which sum to 1 over the draws
    pareto_k: np.ndarray  # (rows,)

    @property
    def predictions(self) -> np.ndarray:
        """The posterior mean of a y that is a number, (rows,)."""
        return self.means[:, 0].mean(axis=0)


class Part(NamedTuple):
    """Some draws, and their weights in the predictions of some rows."""

    posterior: Posterior
    rows: np.ndarray  # positions among the checked rows
    weights: np.ndarray  # (draws, rows)


class HeldOutRows:
    """The rows that are checked, in the likelihood's units. Predictions are computed when read."""

    def __init__(self, fit: Fit, most: int | None = None) -> None:
        self.fit, self.outcome = fit, fit.outcome
        self.is_cross_validated = fit.held_out is not None
        rows = np.arange(len(fit.data))
        if fit.held_out is not None:
            rows = rows[fit.held_out.any(axis=0)]
        most = most or rows_to_check(len(fit.draws), fit.likelihood.outputs)
        self.rows = rows[some_rows(len(rows), most)]  # their positions in `fit.data`
        self._has_more = self.is_cross_validated and len(rows) > most
        self.numbers = np.flatnonzero(~fit.set_aside)[self.rows]  # and in `fit.observations`
        self.data = data = fit.posterior.standard(fit.data[self.rows])
        self.targets = fit.outcome.scoring.targets(data)
        self.cases = fit.outcome.weights.cases(data)
        self.repeats = fit.outcome.weights.repeats(data)  # the cases that are independent
        self.cells = numbered(data.inputs.T)  # Rows with equal inputs share a number.

        # Rows that look like mistakes are fitted, but not scored.
        self.is_outlier = fit.kept_outliers[self.rows]
        weights, cases = data.weights * ~self.is_outlier, self.cases * ~self.is_outlier
        # Losses are averaged by `weights`. Densities allow for a precision already, so they are
        # averaged by `shares` of the cases.
        self.weights, self.shares = weights / weights.sum(), cases / cases.sum()

    def widened(self) -> "HeldOutRows":
        """More rows, for what needs only the few cross-validation draws.

        A rare class has too few cases among the checked rows to show what a large table has taught.
        """
        return HeldOutRows(self.fit, _MOST_SCORED) if self._has_more else self

    @cached_property
    def in_sample(self) -> InSample:
        def work(distribution: Distribution, y: np.ndarray) -> np.ndarray:
            densities = _log_densities(distribution, y)
            sds = np.broadcast_to(distribution.noise_sd, densities.shape)
            return np.hstack([distribution.expectations, sds[:, None], densities[:, None]])

        found = self.fit.posterior.over(self.data, work)
        means, noise_sd, log_likelihood = found[:, :-2], found[:, -2], found[:, -1]
        log_weights, pareto_k = leave_one_out_weights(log_likelihood)
        return InSample(means, noise_sd, log_likelihood, np.exp(log_weights), pareto_k)

    @cached_property
    def parts(self) -> list[Part]:
        """One for each fold, with all members' chains weighted as the stack weights them."""
        fit = self.fit
        if fit.draws.held_out is None or fit.held_out is None:
            return [Part(fit.posterior, np.arange(len(self.rows)), self.in_sample.weights)]
        chains = fit.posterior.with_draws(fit.draws.held_out.draws)
        held = 1.0 * fit.held_out[:, self.rows]
        member = np.array([member_names(chains.draws).index(n) for n in chains.draws.members])
        shares, length = member_shares(fit.draws)[member], len(chains.draws) // len(held)
        siblings = (member == member[:, None]) @ held  # how often each member left out each row
        parts = []
        for fold in np.unique(held[held.any(axis=1)], axis=0):
            if (chosen := (held == fold).all(axis=1) & (shares > 0)).any():
                rows = np.flatnonzero(fold)
                weights = shares[chosen, None] * fold[rows] / siblings[chosen][:, rows] / length
                draws = chains.select(chosen.repeat(length))
                parts.append(Part(draws, rows, weights.repeat(length, axis=0)))
        return parts

    @cached_property
    def _as_unseen(self) -> StandardRows:
        """The rows with a held-out group's label as new, since a few draws could guess its mean."""
        if not (self.fit.grouped and self.is_cross_validated):
            return self.data
        data = self.fit.data
        inputs = as_new(data.inputs, self.fit.posterior.levels, data.cluster_ids)
        return replace(self.data, inputs=inputs[self.rows])

    def pooled(self, work: Callable[[Distribution, np.ndarray], np.ndarray]) -> np.ndarray:
        """The weighted mean over the draws of `work(distribution, y)`, (draws, ..., rows)."""
        sums = [
            np.einsum("d...r,dr->...r", posterior.over(self._as_unseen[rows], work), weights)
            for posterior, rows, weights in self.parts
        ]
        total = np.zeros((*sums[0].shape[:-1], len(self.rows)))
        for part, values in zip(self.parts, sums, strict=True):
            total[..., part.rows] += values
        return total

    @cached_property
    def figures(self) -> np.ndarray:
        """What the outcome's scores need of each row, (figures, rows)."""
        return self.pooled(lambda distribution, _: self.outcome.scoring.figures(distribution))

    @property
    def means(self) -> np.ndarray:
        """The predicted means of the targets, (responses, rows)."""
        return self.figures[: len(self.targets)]

    @cached_property
    def noise_sd(self) -> np.ndarray:
        return self.pooled(lambda each, _: np.broadcast_to(each.noise_sd, each.means.shape))

    @cached_property
    def log_density(self) -> np.ndarray:
        total = np.full(len(self.rows), -np.inf)
        for posterior, rows, weights in self.parts:
            logs = posterior.over(self._as_unseen[rows], _log_densities)
            logs = logs + np.log(np.maximum(weights, np.finfo(float).tiny))
            total[rows] = np.logaddexp(total[rows], np.logaddexp.reduce(logs, axis=0))
        return total

    @cached_property
    def cdf_limits(self) -> np.ndarray:
        """The probability of a value below y, and of one that is at most y, (2, rows).

        The few chains that left a row out can have narrower intervals than all chains together.
        So the held-out error of a continuous y is added to the final fit's mean, and judged by the
        final fit's distribution, if that explains the errors better. It does not where that
        distribution is sharp, as at a spike of zeros, because any shift then misses the spike.
        """
        link, residuals, y = self.outcome.link, self.outcome.residuals, self.data.y
        if self.fit.is_deterministic and self.is_cross_validated:
            # With no noise, a fold's few draws are points. Their spread stands for the interval,
            # and the process's two mirrored pairs give it two degrees of freedom.
            errors = self.pooled(lambda each, y: y - each.means)
            squares = self.pooled(lambda each, y: (y - each.means) ** 2 + each.noise_sd**2)
            return np.tile(stdtr(2, errors / np.sqrt(np.abs(squares - errors**2) + 1e-300)), (2, 1))
        if residuals.is_continuous and self.is_cross_validated and not self.fit.grouped:
            moved = link.shifted(y, link(self.in_sample.predictions) - link(self.means[0]))
            density, cdf = self.fit.posterior.over(
                replace(self.data, y=moved),
                lambda each, y: np.array([each.log_density(y), each.cdf(y)]),
            )
            gains = density + np.log(link.slope(moved) / link.slope(y)) - self.log_density
            if gains.clip(-_MOST_GAIN, _MOST_GAIN).mean() > 0:
                return np.tile(cdf.clip(0, 1), (2, 1))
        upper = self.pooled(lambda distribution, y: distribution.pointwise_cdf(y))
        return np.clip([upper - residuals.point_mass(y, self.log_density), upper], 0, 1)

    @cached_property
    def cdf(self) -> np.ndarray:
        """The randomised probability integral transform of y."""
        lower, upper = self.cdf_limits
        return lower + np.random.default_rng(0).random(len(lower)) * (upper - lower)

    def coverage(self, level: float) -> float:
        return float(self.shares @ coverage_of(self.cdf_limits, level))

    def standard_error(self, values: np.ndarray) -> float:
        """That of the mean of `values` over the checked cases."""
        return self._scored({}).standard_error(values, self.shares)

    @cached_property
    def skill(self) -> Skill:
        held = self.widened()
        constant, linear = self.fit.kept("baselines", held._baseline_figures)
        return held._scored({"model": held.figures, "linear": linear, "constant": constant})

    def _scored(self, figures: dict[str, np.ndarray]) -> Skill:
        data, scale, ids = self.data, self.fit.posterior.scale, self.data.cluster_ids
        clusters = ids if ids.max() + 1 < len(ids) else None
        skill = Skill(self.outcome, data, figures, self.weights, self.repeats, scale, clusters)
        return replace(skill, cells=self.cells, cases_name=GROUPS if self.fit.grouped else ROWS)

    def _baseline_figures(self) -> np.ndarray:
        """Those of the constant and of the linear model on the same folds, (2, figures, rows)."""
        fit, folds, found = self.fit, self._folds, np.zeros((2, *self.figures.shape))
        data, figures = fit.posterior.standard(fit.data), self.outcome.scoring.figures
        for held in folds:
            training = data.part((1 - held) * ~fit.kept_outliers)
            if len(rows := np.flatnonzero(held[self.rows])) and len(training):
                own = np.vstack([*map(figures, baselines(fit, training, self.data[rows]))])
                found[..., rows] += own * held[self.rows[rows]] / folds[:, self.rows[rows]].sum(0)
        return found

    @property
    def _folds(self) -> np.ndarray:
        """The share of each row of `fit.data` that each fold holds out, (folds, rows)."""
        if (held := self.fit.held_out) is not None:
            return 1.0 * np.array(list({fold.tobytes(): fold for fold in held}.values()))
        repeats, rng = self.outcome.weights.repeats(self.fit.data), np.random.default_rng(0)
        return in_folds(self.fit.data, repeats, None, _FOLDS, rng)


def unseen(fit: Fit) -> str:
    """Say "left-out" for importance sampling, which only estimates how a held-out row would do."""
    return "left-out" if fit.held_out is None else "held-out"


def _log_densities(distribution: Distribution, y: np.ndarray) -> np.ndarray:
    return np.maximum(distribution.pointwise_log_density(y), -1e100)
