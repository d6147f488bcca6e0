"""The figures that say whether a fit can be trusted."""

import math
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from besovnet.diagnostics import proportional, residuals, verdicts
from besovnet.diagnostics.chains import Mixing
from besovnet.diagnostics.held_out import HeldOutRows
from besovnet.diagnostics.verdicts import Verdict
from besovnet.fit import Fit
from besovnet.outcomes.classes import calibration
from besovnet.questions.treatment import arms
from besovnet.wording import percent

# Each outcome picks its own checks from these. If y has no noise, only its intervals are checked.
_CHECKS = {
    "intervals": verdicts.on_intervals,
    "probabilities": verdicts.on_probabilities,
    "total": verdicts.on_total,
    "risk groups": verdicts.on_risk_groups,
    "hazards": proportional.on_hazards,
    "noise": residuals.on_noise,
    "weights": residuals.on_weights,
    "stray rows": residuals.on_stray_rows,
}


@dataclass(frozen=True, eq=False)
class Diagnosis:
    """Verdicts on a fit, and the figures behind them, from rows that the fit had not seen.

    `scores` has the columns "model", "linear" and "constant". Its first row is the headline
    figure: "rmse" for numbers, "deviance" for counts and amounts, and "log_loss" for classes. It
    always has "rmse", and for classes "auc", "accuracy" and "calibration_error" too. For times
    it leads with "perplexity", and has "concordance" and "brier".

    `rhat` and `ess` have the keys "f" (the median over the rows), "noise_sd" and
    "log_likelihood". They are NaN for chains of fewer than 4 draws.

    `calibration` is about the second of two classes, and otherwise each row's most probable one. A
    count's "cdf" in `rows` is randomised, so that it is uniform too.
    """

    verdicts: tuple[Verdict, ...]
    rhat: dict[str, float]
    ess: dict[str, float]
    chain_gap: float  # the sd of the chains' own predictions about their mean, over the noise's
    rmse: float  # in y's units; for classes, of the probabilities
    constant_rmse: float
    linear_rmse: float
    explained: float  # the share of the variance or deviance; 0 unless it clearly beats a constant
    log_score: float  # the mean log predictive density: higher is better; NaN with `noise=0`
    log_score_se: float
    coverage: dict[float, float]  # an interval's level -> the share of rows inside it
    high_pareto_k: float  # the share of rows where PSIS is unreliable
    # y, prediction, log_score, cdf, pareto_k, rhat, ess, psis_log_score. For classes y is the
    # position in `probabilities.columns`, and the prediction is the last one's probability. For
    # times, the prediction is the number of events expected while the row was followed.
    rows: pd.DataFrame = field(repr=False)
    traces: dict[str, np.ndarray] = field(repr=False)  # (chains, draws) of the two scalars
    outcome: str  # "number", "amount", "count", "share", "class" or "time"
    method: str  # "held-out", or "psis" where the figures come from importance sampling
    scores: pd.DataFrame = field(repr=False)
    probabilities: pd.DataFrame | None = field(repr=False)  # for classes: a column for each
    calibration: pd.DataFrame | None = field(repr=False)  # predicted, observed, share, rows
    explained_within: float = 0.0  # with `groups`: as `explained`, once each group's level is known

    @property
    def has_skill(self) -> bool:
        """Whether the fit clearly beats a constant, if only within groups."""
        return bool(self.explained or self.explained_within)

    @property
    def warnings(self) -> tuple[Verdict, ...]:
        """The verdicts that call for a change."""
        return tuple(verdict for verdict in self.verdicts if verdict.level == "warning")

    def __str__(self) -> str:
        return "\n".join(str(verdict) for verdict in self.verdicts)


def diagnosis(fit: Fit) -> Diagnosis:
    """The verdicts on a fit, which are computed once."""
    return fit.usual.remembered("diagnosis", lambda: _diagnose(HeldOutRows(fit.usual)))


def _diagnose(held: HeldOutRows) -> Diagnosis:
    fit, kept, posterior = held.fit, held.in_sample, held.fit.posterior
    skill, mixing = held.skill, Mixing(held)
    # Above this Pareto k, so few draws cannot estimate a row's leave-one-out prediction.
    high_k = kept.pareto_k > min(1 - 1 / math.log10(max(len(fit.draws), 11)), 0.7)
    # Without noise each draw is a point, so the draws give no density to score.
    log_scale = math.nan if fit.is_deterministic else math.log(posterior.scale)
    log_scores = held.log_density - log_scale
    with np.errstate(divide="ignore"):
        by_psis = np.logaddexp.reduce(np.log(kept.weights) + kept.log_likelihood, axis=0)
    table = {
        "y": fit.data.y[held.rows],
        "prediction": posterior.center + posterior.scale * fit.outcome.scoring.overall(held.means),
        "log_score": log_scores,
        "cdf": held.cdf,
        "pareto_k": kept.pareto_k,
        "rhat": mixing.row_rhat,
        "ess": mixing.row_ess,
        "psis_log_score": by_psis - log_scale,
    }
    index, labels = pd.Index(held.numbers, name="row"), fit.outcome.labels
    probabilities, bins = None, None
    if len(labels):
        probabilities = pd.DataFrame(held.means.T, index, labels)
        bins = calibration(held.targets, held.means, held.shares, held.cells)
    found = verdicts.on_sampler(fit) + verdicts.on_size(fit) + _verdicts(held, mixing, high_k)
    found += [Verdict("data", "warning", notice) for notice in fit.notices]
    return Diagnosis(
        verdicts=tuple(found),
        rhat=mixing.rhat,
        ess=mixing.ess,
        chain_gap=mixing.gap / mixing.noise_sd,
        rmse=skill.rmse("model"),
        constant_rmse=skill.rmse("constant"),
        linear_rmse=skill.rmse("linear"),
        explained=skill.explained,
        log_score=float(held.shares @ log_scores),
        log_score_se=held.standard_error(log_scores),
        coverage={level: held.coverage(level) for level in (0.5, 0.8, 0.95)},
        high_pareto_k=float(high_k.mean()),
        rows=pd.DataFrame(table, index),
        traces=mixing.traces,
        outcome=fit.outcome.name,
        method="held-out" if held.is_cross_validated else "psis",
        scores=skill.scores(),
        probabilities=probabilities,
        calibration=bins,
        explained_within=skill.explained_within,
    )


def _verdicts(held: HeldOutRows, mixing: Mixing, high_k: np.ndarray) -> list[Verdict]:
    fit, aside = held.fit, bool(held.is_outlier.any() or held.fit.set_aside.any())
    if fit.is_constant:
        text = "The target has the same value in every row, so the fit is no better than a constant"
        return [Verdict("skill", "warning", f"{text}. Check that it is the column you meant.")]
    if held.is_cross_validated:
        found = [verdicts.on_skill(held.skill, "held-out", aside, is_exact=fit.is_deterministic)]
    else:
        caveat = _on_psis(held, high_k)
        is_doubted = caveat.level == "warning"
        found = [caveat, verdicts.on_skill(held.skill, "leave-one-out", aside, is_doubted)]
    found += verdicts.on_rows(fit) + ([] if fit.is_deterministic else residuals.on_dependence(held))
    found += [Verdict("data", "warning", arm.doubt) for arm in arms(fit) if arm.doubt]
    for name in ["intervals"] if fit.is_deterministic else fit.outcome.checks:
        found += _CHECKS[name](held)
    return [*found, mixing.on_agreement(), *mixing.on_warm_up()]


def _on_psis(held: HeldOutRows, high_k: np.ndarray) -> Verdict:
    """Importance sampling cannot undo a row that every draw has fitted, so it can flatter."""
    skill, text = held.skill, "The figures below come from importance sampling (PSIS)"
    if held.repeats.mean() >= 2:  # One case of many hardly moves the weights, whatever their tail.
        high_k = high_k & (held.in_sample.weights.max(axis=0) > 2 / len(held.fit.draws))
    cautious = {"model": np.where(high_k, skill.means["constant"], held.means)}
    if skill.clusters is not None and skill.cases < 0.9 * held.repeats.sum():
        cause = "a row's copies stay in the fit that predicts it"
    elif high_k.mean() > 1 / 3:
        cause = f"Pareto k is high, or needs more draws, in {percent(high_k.mean())} of the rows"
    elif replace(skill, figures=skill.means | cautious).explained < skill.explained / 2:
        cause = "most of the skill lies in rows whose Pareto k is high"
    else:
        return Verdict("leave-one-out", "note", f"{text}, which can flatter a fit.")
    text += f", and may be far too good: {cause}. Cross-validate with besovnet evaluate."
    return Verdict("leave-one-out", "warning", text)
