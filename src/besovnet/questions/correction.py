"""A correction of a contrast's draws for what the prior shrinks away.

A sparse prior may drop a weak treatment, or let it stand in for a confounder. Either leaves a
trace: the residuals still follow the part of the treatment that the other columns do not predict.
Each draw is tilted along the treatment until that trace is gone, by one Newton step on

    Σ weight · (dose − expected dose) · (y − f − tilt · dose) = 0.

This is partialling out. It is right if either f or the expected dose is, and a draw's own opinion
of the effect cancels, so the sum's sampling error is drawn afresh and added. The tilted draws are
not draws from the posterior.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import stats
from sklearn.isotonic import IsotonicRegression

from besovnet.fit import Fit
from besovnet.model.observations import StandardRows
from besovnet.outcomes.base import Outcome
from besovnet.posterior.predictive import Posterior
from besovnet.posterior.subsets import blocks
from besovnet.questions.axes import Axis
from besovnet.questions.evaluator import Evaluator
from besovnet.questions.propensity import expected_dose
from besovnet.tables.wording import quote
from besovnet.wording import percent

_FEWEST_ROWS = 8  # on each side of a comparison
_LEAST_FREE = 0.1  # the share of the dose's variance that the other columns must leave unexplained
_LOPSIDED_ODDS, _MOST_LOPSIDED = 20, 0.15  # so many times the usual odds, in this share of the rows
_PILOT_DRAWS = 40


@dataclass(frozen=True, eq=False)
class Correction:
    """The training rows that bear on a contrast. Its two values are the doses 0 and 1."""

    posterior: Posterior
    outcome: Outcome
    rows: np.ndarray  # their numbers among the fit's observations
    data: StandardRows
    counts: np.ndarray
    dose: np.ndarray
    dose_residual: np.ndarray  # the dose, less what the other columns predict
    precision: np.ndarray  # what a row's residual is multiplied by

    @property
    def centre(self) -> float:
        """The dose at which a tilt changes nothing."""
        return float(np.average(self.dose, weights=self.counts))

    def tilts(self, groups: np.ndarray, count: int) -> np.ndarray:
        """(draws, count): a tilt for each group of `rows`, or NaN where it has too few."""
        outcome, draws = self.outcome, len(self.posterior.draws)
        members = groups[:, None] == np.arange(count)
        shares = members * (self.counts * self.precision)[:, None]
        totals = np.maximum(shares.sum(axis=0), np.finfo(float).tiny)
        instruments = shares * (self.dose_residual[:, None] - self.dose_residual @ shares / totals)
        score, variance, slope = np.zeros((3, draws, count))
        for part in blocks(len(self.data), draws):
            means = self.posterior.standard_function(self.data[part])
            residuals = (outcome.seen(self.data, self.posterior.focus) * self.data.exposures)[
                part
            ] - means
            score += residuals @ instruments[part]
            variance += residuals**2 @ (instruments[part] ** 2 / self.counts[part, None])
            reach = outcome.sensitivity(means) * (self.dose[part] - self.centre)
            slope += reach @ instruments[part]
        prior = (2 * np.std(self.dose) / outcome.shift_sd) ** 2  # it matters where events are few
        sides = [self.counts @ (members & side[:, None]) for side in _sides(self.dose)]
        enough = np.minimum(*sides) >= _FEWEST_ROWS
        explained = slope.mean(axis=0) > 0
        with np.errstate(divide="ignore", invalid="ignore"):
            squares = instruments**2 / self.counts[:, None]
            freedom = squares.sum(axis=0) ** 2 / (squares**2 / self.counts[:, None]).sum(axis=0)
            errors = np.sqrt(variance + prior) * _student_draws(draws, freedom)
            tilts = (score + errors) / (np.maximum(slope, 0) + prior)
        return np.where(enough & explained, tilts, np.nan)


def correction(fit: Fit, axis: Axis, settings: np.ndarray) -> tuple[Correction | None, str]:
    """For the change between two encoded values of a column. Also any doubt about overlap."""
    name, alone = quote(axis.name), "The contrast rests on the model alone, with no correction."
    counts = fit.outcome.cases(fit.observations)
    dose = _dose(axis, fit.observations.inputs[:, axis.group], settings, counts)
    rows = np.flatnonzero(~np.isnan(dose) & ~fit.set_aside)
    dose, counts = dose[rows], counts[rows]
    if not len(rows) or min(counts @ side for side in _sides(dose)) < _FEWEST_ROWS:
        return None, f"Too few training rows have these values of {name} to compare. {alone}"

    posterior, data = fit.posterior, fit.posterior.standard(fit.observations[rows])
    prognosis, precision = _prognosis(Evaluator.of(fit, _PILOT_DRAWS)[rows], data, axis, settings)
    others = np.delete(data.inputs, fit.encoder.groups[axis.name], axis=1)
    # What the other columns predict of y is the likeliest confounder, so it is a feature too.
    features = np.column_stack([prognosis, others]) if others.size else others
    expected = expected_dose(features, dose, counts)
    free = np.cov(dose - expected, aweights=counts) / np.cov(dose, aweights=counts)
    if free < _LEAST_FREE:
        return None, (
            f"The other columns nearly determine {name}, so rows with its two values do not "
            f"overlap, and the data can hardly tell its effect from theirs. {alone}"
        )
    doubt = ""
    if (share := _lopsided_share(dose, expected, counts)) > _MOST_LOPSIDED:
        doubt = (
            f"The two groups of {name} overlap poorly: {percent(share)} of their rows have almost "
            "no counterpart in the other group. For those rows the contrast is an extrapolation. "
            "Consider averaging only over rows that could have had either value."
        )
    return Correction(
        posterior, fit.outcome, rows, data, counts, dose, dose - expected, precision
    ), doubt


def _dose(axis: Axis, inputs: np.ndarray, settings: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """(rows,): 0 and 1 at the two values, and NaN at the rows that say nothing about them.

    Where the two values are not common, all of a numeric column counts, along its first input.
    """
    first, second = (np.isclose(inputs, each, atol=1e-9).all(axis=1) for each in settings)
    is_common = min(counts @ first, counts @ second) >= _FEWEST_ROWS
    is_most = counts @ (first | second) >= counts.sum() / 4
    gap = np.isclose(settings, axis.encode(np.full(1, np.nan))).all(axis=1).any()
    has_gaps = (missing := np.asarray(axis.training != axis.training)).any()
    if axis.kind == "category" or (is_common and is_most) or (gap and has_gaps):
        return np.where(second, 1.0, np.where(first, 0.0, np.nan))
    dose = (inputs[:, 0] - settings[0, 0]) / (settings[1, 0] - settings[0, 0])
    return np.where(missing, np.nan, dose)


def _sides(dose: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    high = dose > dose.mean()
    return ~high, high


def _prognosis(
    rows: Evaluator, data: StandardRows, axis: Axis, settings: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's mean response and its residual's precision, whichever value the row has.

    Neither may depend on the row's own dose, or the correction would be biased.
    """
    outcome, moments = rows.outcome, np.zeros((2, len(data)))
    for setting in settings:
        moments += rows.posterior.over(
            StandardRows(rows.modified(axis.group, setting), data.y, exposure=data.exposure),
            lambda law, _: np.array(
                [law.mean, np.broadcast_to(np.mean(law.noise_sd**2, axis=0), law.mean.shape)]
            ),
        )
    means, variances = moments / 2
    precision = outcome.precisions(data) * outcome.efficiency(means, variances)
    return outcome.link(means / data.exposures), precision


def _student_draws(draws: int, freedom: np.ndarray) -> np.ndarray:
    """(draws, groups): evenly spaced quantiles in a fixed random order, which adds no chance."""
    levels = np.tile((np.arange(draws)[:, None] + 0.5) / draws, len(freedom))
    levels = np.random.default_rng(len(freedom)).permuted(levels, axis=0)
    return stats.t.ppf(levels, np.maximum(freedom, 3))


def _lopsided_share(dose: np.ndarray, expected: np.ndarray, counts: np.ndarray) -> float:
    """The share of the rows whose group the other columns all but give away."""
    if not np.isin(dose, (0, 1)).all():
        return 0.0
    chance = IsotonicRegression().fit_transform(expected, dose, sample_weight=counts)
    usual = np.average(dose, weights=counts)
    odds, against = chance * (1 - usual), (1 - chance) * usual
    lopsided = np.maximum(odds, against) > _LOPSIDED_ODDS * np.minimum(odds, against)
    # Among few rows, a stretch with none from the smaller group can be mere chance.
    is_clear = counts @ lopsided * min(usual, 1 - usual) >= _FEWEST_ROWS
    return float(np.average(lopsided, weights=counts)) * is_clear
