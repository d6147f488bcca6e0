"""The figures that say whether a fit can be trusted."""

import math
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from besovnet.diagnostics import chains, verdicts
from besovnet.diagnostics.checks import Checks
from besovnet.diagnostics.dependence import on_dependence
from besovnet.diagnostics.held_out import HeldOutRows
from besovnet.diagnostics.psis import pareto_k_limit
from besovnet.diagnostics.skill import standard_error
from besovnet.diagnostics.verdicts import Verdict
from besovnet.fit import Fit
from besovnet.questions.treatment import arms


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
    log_score: float  # the mean log predictive density: higher is better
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
    skill = held.skill
    mixing = chains.mixing(held, skill.rmse("model") / posterior.scale)
    checks = Checks(held)
    high_k = kept.pareto_k > pareto_k_limit(len(fit.draws))
    log_scores = held.log_density - math.log(posterior.scale)
    with np.errstate(divide="ignore"):
        by_psis = np.logaddexp.reduce(np.log(kept.weights) + kept.log_likelihood, axis=0)
    table = {
        "y": fit.data.y[held.rows],
        "prediction": posterior.center + posterior.scale * fit.outcome.scoring.overall(held.means),
        "log_score": log_scores,
        "cdf": checks.cdf,
        "pareto_k": kept.pareto_k,
        "rhat": mixing.row_rhat,
        "ess": mixing.row_ess,
        "psis_log_score": by_psis - math.log(posterior.scale),
    }
    index, labels = pd.Index(held.numbers, name="row"), fit.outcome.labels
    found = [*verdicts.on_sampler(fit.draws), *verdicts.on_size(fit)]
    if fit.is_constant:
        found.append(verdicts.CONSTANT_TARGET)
    else:
        found += _on_skill(held, high_k, mixing.rhat["f"]) + verdicts.on_clusters(fit)
        found += verdicts.on_relative_weights(fit) + verdicts.on_class_weight(fit.settings)
        found += [] if fit.is_deterministic else on_dependence(held)
        found += [Verdict("data", "warning", arm.doubt) for arm in arms(fit) if arm.doubt]
        found += checks.verdicts()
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
        log_score=float(checks.shares @ log_scores),
        log_score_se=standard_error(log_scores, checks.shares, held.repeats, held.clusters),
        coverage=checks.coverage,
        high_pareto_k=float(high_k.mean()),
        rows=pd.DataFrame(table, index),
        traces=mixing.traces,
        outcome=fit.outcome.name,
        method="held-out" if held.is_cross_validated else "psis",
        scores=skill.scores(),
        probabilities=pd.DataFrame(held.means.T, index, labels) if len(labels) else None,
        calibration=checks.calibration,
        explained_within=skill.explained_within,
    )


def _on_skill(held: HeldOutRows, high_k: np.ndarray, rhat: float) -> list[Verdict]:
    """Where PSIS gives the figures, its caveat comes first."""
    skill, aside = held.skill, bool(held.is_outlier.any() or held.fit.set_aside.any())
    if held.is_cross_validated:
        return [verdicts.on_skill(skill, "held-out", aside, is_exact=held.fit.is_deterministic)]
    if held.repeats.mean() >= 2:  # One case of many hardly moves the weights, whatever their tail.
        high_k = high_k & (held.in_sample.weights.max(axis=0) > 2 / len(held.fit.draws))
    # A few rows that every draw has fitted can carry all of the skill that PSIS sees.
    cautious = np.where(high_k, skill.means["constant"], held.means)
    without = replace(skill, figures=skill.means | {"model": cautious})
    rests_on_them = without.explained < skill.explained / 2
    caveat = verdicts.on_psis(held.in_sample.pareto_k, high_k, rests_on_them, rhat)
    if held.clusters is not None and skill.cases < 0.9 * held.repeats.sum():
        caveat = verdicts.PSIS_WITH_COPIES
    return [caveat, verdicts.on_skill(skill, "leave-one-out", aside, caveat.level == "warning")]
