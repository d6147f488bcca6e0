"""The figures that say whether a fit can be trusted."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.special import ndtri

from besovnet.diagnostics import chains, residuals, verdicts
from besovnet.diagnostics.chains import Mixing
from besovnet.diagnostics.held_out import HeldOutRows
from besovnet.diagnostics.psis import pareto_k_limit
from besovnet.diagnostics.skill import Skill, calibration, standard_error
from besovnet.diagnostics.verdicts import Verdict
from besovnet.fit import Fit
from besovnet.wording import plain

LEVELS = (0.5, 0.8, 0.95)


@dataclass(frozen=True, eq=False)
class Diagnosis:
    """Verdicts on a fit, and the figures behind them, from rows that the fit had not seen.

    `scores` has the columns "model", "linear" and "constant". Its first row is the headline
    figure: "rmse" for numbers, "deviance" for counts and amounts, and "log_loss" for classes. It
    always has "rmse", and for classes "auc", "accuracy" and "calibration_error" too.

    `rhat` and `ess` have the keys "f" (the median over the rows), "noise_sd" and
    "log_likelihood". They are NaN for chains of fewer than 4 draws.
    """

    verdicts: tuple[Verdict, ...]
    rhat: dict[str, float]
    ess: dict[str, float]
    chain_gap: float  # the sd of the chains' own predictions about their mean, over the noise's
    rmse: float  # in y's units; for classes, of the probabilities
    constant_rmse: float
    linear_rmse: float
    explained: float  # the share of the variance or deviance; 0 unless it clearly beats a constant
    log_score: float  # the mean log predictive density: higher is better
    log_score_se: float
    coverage: dict[float, float]  # an interval's level -> the share of rows inside it
    high_pareto_k: float  # the share of rows where PSIS is unreliable
    # y, prediction, log_score, cdf, pareto_k, rhat, ess, psis_log_score. For classes y is the
    # position in `probabilities.columns`, and the prediction is the last one's probability.
    rows: pd.DataFrame = field(repr=False)
    traces: dict[str, np.ndarray] = field(repr=False)  # (chains, draws) of the two scalars
    outcome: str  # "number", "amount", "count" or "class"
    method: str  # "held-out", or "psis" where the figures come from importance sampling
    scores: pd.DataFrame = field(repr=False)
    probabilities: pd.DataFrame | None = field(repr=False)  # for classes: a column for each
    calibration: pd.DataFrame | None = field(repr=False)  # predicted, observed, share, rows

    @property
    def warnings(self) -> tuple[Verdict, ...]:
        """The verdicts that call for a change."""
        return tuple(verdict for verdict in self.verdicts if verdict.level == "warning")

    def __str__(self) -> str:
        return "\n".join(str(verdict) for verdict in self.verdicts)


def diagnosis(fit: Fit) -> Diagnosis:
    """The verdicts on a fit, which are computed once."""
    return fit.remembered("diagnosis", lambda: _diagnose(HeldOutRows(fit)))


def normal_residuals(cdf: np.ndarray) -> np.ndarray:
    """Residuals that are standard normal where the predictive distributions are right."""
    return ndtri(np.clip(cdf, 1e-15, 1 - 1e-15))


def coverage_of(cdf_limits: np.ndarray, level: float) -> np.ndarray:
    """Whether each row is inside its central interval.

    A discrete y takes up a stretch of the cdf, and counts by the part of that which is inside.
    This is the mean of the randomised probability integral transform, so it holds the level.
    """
    (lower, upper), low, high = cdf_limits, (1 - level) / 2, (1 + level) / 2
    inside, width = np.clip(upper, low, high) - np.clip(lower, low, high), upper - lower
    return np.divide(inside, width, out=1.0 * ((low <= upper) & (upper <= high)), where=width > 0)


def _diagnose(held: HeldOutRows) -> Diagnosis:
    fit, kept, posterior = held.fit, held.kept, held.fit.posterior
    skill = _skill(held, held.means)
    mixing = chains.mixing(held, skill.rmse("model") / posterior.scale)
    # A weight that is a precision is in the row's density already.
    cases = held.weights if fit.likelihood.weight_counts_rows else 1.0 * ~held.is_wild
    cases = cases / cases.sum()
    coverage = {level: float(cases @ coverage_of(held.cdf_limits, level)) for level in LEVELS}
    lower, upper = held.cdf_limits
    cdf = lower + np.random.default_rng(0).random(len(lower)) * (upper - lower)
    high_k = kept.pareto_k > pareto_k_limit(len(fit.draws))
    log_scores = held.log_density - math.log(posterior.scale)
    with np.errstate(divide="ignore"):
        by_psis = np.logaddexp.reduce(np.log(kept.weights) + kept.log_likelihood, axis=0)
    table = {
        "y": fit.data.y[held.rows],
        "prediction": posterior.center + posterior.scale * held.means[-1],
        "log_score": log_scores,
        "cdf": cdf,
        "pareto_k": kept.pareto_k,
        "rhat": mixing.row_rhat,
        "ess": mixing.row_ess,
        "psis_log_score": by_psis - math.log(posterior.scale),
    }
    index, probabilities, bins = pd.Index(held.numbers, name="row"), None, None
    if fit.classes is not None:
        probabilities = pd.DataFrame(held.means.T, index, fit.classes)
        bins = calibration(held.targets, held.means, cases)

    found = [*verdicts.on_sampler(fit.draws)]
    if np.all(fit.data.y == fit.data.y[0]):
        found.append(verdicts.CONSTANT_TARGET)
    else:
        found += _on_skill(held, skill, high_k, mixing)
        rows = 1 / float(np.sum(cases**2 / held.repeats))
        if bins is not None:
            found.append(verdicts.on_calibration(bins, rows, len(held.targets)))
        else:
            found.append(verdicts.on_intervals(coverage, rows, fit))
            found += _on_residuals(held, normal_residuals(cdf))
        found += chains.on_chains(mixing)
    found += [Verdict("data", "warning", notice) for notice in fit.notices]
    return Diagnosis(
        verdicts=tuple(found),
        rhat=mixing.rhat,
        ess=mixing.ess,
        chain_gap=mixing.gap / mixing.noise,
        rmse=skill.rmse("model"),
        constant_rmse=skill.rmse("constant"),
        linear_rmse=skill.rmse("linear"),
        explained=skill.explained,
        log_score=float(cases @ log_scores),
        log_score_se=standard_error(log_scores, cases, held.repeats),
        coverage=coverage,
        high_pareto_k=float(high_k.mean()),
        rows=pd.DataFrame(table, index),
        traces=mixing.traces,
        outcome=held.terms.outcome,
        method="held-out" if held.has_pilots else "psis",
        scores=skill.scores(),
        probabilities=probabilities,
        calibration=bins,
    )


def _skill(held: HeldOutRows, means: np.ndarray) -> Skill:
    constant, linear = held.baselines
    cells = None
    if held.is_tally:
        cells = np.unique(held.data.inputs, axis=0, return_inverse=True)[1].ravel()
    return Skill(
        held.terms,
        held.targets,
        {"model": means, "linear": linear, "constant": constant},
        held.weights,
        held.repeats,
        held.fit.posterior.scale,
        held.pooling,
        cells=cells,
    )


def _on_skill(held: HeldOutRows, skill: Skill, high_k: np.ndarray, mixing: Mixing) -> list[Verdict]:
    """Where PSIS gives the figures, its caveat comes first."""
    aside = bool(held.is_wild.any() or held.fit.set_aside.any())
    if held.has_pilots:
        return [verdicts.on_skill(skill, "held-out", aside)]
    if held.is_tally:  # one case in many hardly moves the weights, whatever shape their tail has
        high_k = high_k & (held.kept.weights.max(axis=0) > 2 / len(held.fit.draws))
    # A few rows that every draw has fitted can carry all of the skill that PSIS sees.
    without = _skill(held, np.where(high_k, held.baselines[0], held.means))
    rests_on_them = without.explained < skill.explained / 2
    caveat = verdicts.on_psis(held.kept.pareto_k, high_k, rests_on_them, mixing.rhat["f"])
    return [caveat, verdicts.on_skill(skill, "leave-one-out", aside, caveat.level == "warning")]


def _on_residuals(held: HeldOutRows, scores: np.ndarray) -> list[Verdict]:
    fit, data, terms, usual = held.fit, held.data, held.terms, ~held.is_wild
    names = {i: plain(name) for name, group in fit.encoder.groups.items() for i in group}
    spread = tails = None
    if not fit.likelihood.has_noise_network:
        covariates = np.column_stack([data.inputs, held.kept.means[:, 0].mean(axis=0)])
        spread = residuals.uneven_spread(scores[usual], covariates[usual])
    if not fit.likelihood.has_heavy_tails:
        tails = residuals.heavy_tails(scores[usual] if spread is None else spread.levelled)
    along = names.get(spread.along, "the prediction") if spread else ""
    found = verdicts.on_noise(spread, along, tails, fit)

    size = held.noise_sd if fit.likelihood.is_additive else 1.0
    if terms.outcome == "amount":
        size = 1 / np.sqrt(data.weights)
    target = terms.levelled(data.y)
    errors = (target - terms.levelled(held.means[0])) / size
    if data.weight is not None and not fit.likelihood.weight_counts_rows:
        found += verdicts.on_weights(residuals.precision_power(errors, data.weight))
    # Beside a jump or on a spike a held-out row is far off too, but the final fit then follows it.
    final = (target - terms.levelled(np.median(held.kept.means[:, 0], axis=0))) / size
    errors = np.where(np.abs(final) < np.abs(errors), final, errors)
    y, stray = fit.data.y[held.rows], np.zeros(len(data), bool)
    stray[usual] = residuals.stray_rows(errors[usual], y[usual], data.inputs[usual])
    if stray.any() and not terms.is_discrete:
        expected = fit.posterior.center + fit.posterior.scale * held.means[0, stray]
        found.append(verdicts.on_stray_rows(fit, held.numbers[stray], expected))
    return found
