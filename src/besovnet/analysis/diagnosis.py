"""The figures that say whether a fit can be trusted."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.special import ndtri
from sklearn.linear_model import RidgeCV
from threadpoolctl import threadpool_limits

from besovnet.analysis import residuals, verdicts
from besovnet.analysis.loo import (
    LeaveOneOut,
    clearly_worse,
    leave_one_out,
)
from besovnet.analysis.psis import pareto_k_limit
from besovnet.analysis.subsets import rows_to_check, some_rows
from besovnet.analysis.verdicts import Verdict
from besovnet.analysis.wording import plain
from besovnet.fit import Fit
from besovnet.posterior.mixing import effective_sample_size, rhat
from besovnet.posterior.predictive import Posterior

LEVELS = (0.5, 0.8, 0.95)
_MOST_LINEAR_VALUES = 6_000_000  # rows times inputs in the linear fit


@dataclass(frozen=True, eq=False)
class Diagnosis:
    """Verdicts on a fit, and the figures behind them. Errors are leave-one-out, in y's units.

    `rhat` and `ess` have the keys "f" (the median over the rows), "noise_sd" and
    "log_likelihood". They are NaN for chains of fewer than 4 draws.
    """

    verdicts: tuple[Verdict, ...]
    rhat: dict[str, float]
    ess: dict[str, float]
    chain_gap: float  # the sd of the chains' own predictions about their mean, over the noise's
    rmse: float
    constant_rmse: float
    linear_rmse: float
    explained: float  # the share of y's variance; 0 unless the fit clearly beats a constant
    log_score: float  # the mean log predictive density
    log_score_se: float
    coverage: dict[float, float]  # an interval's level -> the share of rows inside it
    high_pareto_k: float  # the share of rows whose leave-one-out figures are unreliable
    rows: pd.DataFrame = field(repr=False)  # y, prediction, log_score, cdf, pareto_k, rhat, ess
    traces: dict[str, np.ndarray] = field(repr=False)  # (chains, draws) of the two scalars

    @property
    def warnings(self) -> tuple[Verdict, ...]:
        """The verdicts that call for a change."""
        return tuple(verdict for verdict in self.verdicts if verdict.level == "warning")

    def __str__(self) -> str:
        return "\n".join(str(verdict) for verdict in self.verdicts)


def diagnosis(fit: Fit) -> Diagnosis:
    """The verdicts on a fit, which are computed once."""

    def compute() -> Diagnosis:
        names = [""] * fit.encoder.inputs
        for name, group in fit.encoder.groups.items():
            for position in group:
                names[position] = plain(name)
        given, data = fit.specification.noise.sd is not None, fit.observations
        return _diagnose(fit.posterior, data.inputs, data.y, names, given)

    return fit.remembered("diagnosis", compute)


def _diagnose(
    posterior: Posterior,
    inputs: np.ndarray,
    y: np.ndarray,
    names: Sequence[str],
    noise_given: bool = False,
) -> Diagnosis:
    """Check a posterior against all its training rows. `names` has one entry for each input."""
    draws, scale = posterior.draws, posterior.scale
    rows = some_rows(len(y), rows_to_check(len(draws)))
    loo = leave_one_out(posterior, inputs[rows], y[rows])

    def by_chain(values: np.ndarray) -> np.ndarray:
        return values.reshape(draws.chains, -1, *values.shape[1:])

    function = by_chain(loo.function)
    row_rhat, row_ess = rhat(function), effective_sample_size(function)
    log_scores = loo.log_density - math.log(scale)
    traces = {
        "noise_sd": by_chain(scale * _rms(loo.noise_sd, axis=1)),
        "log_likelihood": by_chain(loo.log_likelihood.sum(axis=1) - len(rows) * math.log(scale)),
    }
    rhats = {"f": float(np.median(row_rhat))} | {k: float(rhat(v)) for k, v in traces.items()}
    sizes = {"f": float(np.median(row_ess))}
    sizes |= {name: float(effective_sample_size(trace)) for name, trace in traces.items()}
    mixing = _mixing(loo, function, rhats, sizes["f"])
    skill, constant, linear = _skill(loo, inputs, posterior.standardise(y), rows, scale)
    coverage = {level: float(np.mean(np.abs(loo.cdf - 0.5) <= level / 2)) for level in LEVELS}
    high_k = float(np.mean(loo.pareto_k > pareto_k_limit(len(draws))))

    found = [*verdicts.on_sampler(draws)]
    if np.all(y == y[0]):
        found.append(verdicts.CONSTANT_TARGET)
    else:
        found += [
            verdicts.on_skill(skill),
            verdicts.on_calibration(coverage, len(rows), noise_given),
        ]
        found += _on_noise(posterior, loo, inputs[rows], names)
        found += [verdicts.on_chains(mixing), *verdicts.on_drift(mixing)]
        found += verdicts.on_leave_one_out(high_k, loo.pareto_k, mixing.rhat)
    table = {
        "y": y[rows],
        "prediction": posterior.center + scale * loo.mean,
        "log_score": log_scores,
        "cdf": loo.cdf,
        "pareto_k": loo.pareto_k,
        "rhat": row_rhat,
        "ess": row_ess,
    }
    return Diagnosis(
        verdicts=tuple(found),
        rhat=rhats,
        ess=sizes,
        chain_gap=mixing.gap,
        rmse=scale * float(_rms(loo.y - loo.mean)),
        constant_rmse=scale * constant,
        linear_rmse=scale * linear,
        explained=skill.explained,
        log_score=float(log_scores.mean()),
        log_score_se=float(log_scores.std() / math.sqrt(max(len(rows) - 1, 1))),
        coverage=coverage,
        high_pareto_k=high_k,
        rows=pd.DataFrame(table, index=pd.Index(rows, name="row")),
        traces=traces,
    )


def normal_residuals(cdf: np.ndarray) -> np.ndarray:
    """Residuals that are standard normal where the predictive distributions are right."""
    return ndtri(np.clip(cdf, 1e-15, 1 - 1e-15))


def _rms(values: np.ndarray, axis: int | None = None) -> np.ndarray:
    return np.sqrt(np.mean(np.square(values), axis=axis))


def _mixing(
    loo: LeaveOneOut, function: np.ndarray, rhats: dict[str, float], ess: float
) -> verdicts.Mixing:
    chains, draws = function.shape[:2]
    # A lone chain is compared with itself, half against half.
    parts = function if chains > 1 else np.array_split(function[0], min(2, draws))
    means = np.array([part.mean(axis=0) for part in parts])
    spread = float(_rms(means.std(axis=0, ddof=min(1, len(means) - 1))))
    each_error = _rms(function - loo.target, axis=2)
    errors, noise = each_error.mean(axis=1), float(_rms(loo.noise_scale))
    # Chains that agree still differ in their error, by more where rows are few.
    ratio = errors.max() / max(errors.min(), np.finfo(float).tiny)
    lagging = ratio > 1.25 and max(rhats["noise_sd"], rhats["log_likelihood"]) > 1.2
    return verdicts.Mixing(
        chains=chains,
        draws=draws,
        rhat=rhats["f"],
        scalar_rhat=max(rhats["noise_sd"], rhats["log_likelihood"]),
        ess=ess,
        gap=spread / noise,
        noise=noise,
        drift=_drift(each_error),
        lagging=(int(errors.argmax()), float(ratio)) if lagging else None,
    )


def _drift(errors: np.ndarray) -> float:
    """The fall from the first quarter to the last, if in each chain it outweighs the jitter."""
    quarter = errors.shape[1] // 4
    if quarter < 5:
        return 0.0
    first, last = errors[:, :quarter], errors[:, -quarter:]
    falls = first.mean(axis=1) - last.mean(axis=1)
    steady = (falls > np.maximum(first.std(axis=1), last.std(axis=1))).all()
    return float(falls.mean() / first.mean()) if steady else 0.0


def _skill(
    loo: LeaveOneOut, inputs: np.ndarray, y: np.ndarray, rows: np.ndarray, scale: float
) -> tuple[verdicts.Skill, float, float]:
    """The comparison behind the verdict, then the constant's and the linear fit's plain RMSE."""
    constant, linear = _baselines(inputs, y, rows)
    errors_of_both = float(_rms(loo.y - constant)), float(_rms(loo.y - linear))
    tamed = not np.array_equal(loo.target, loo.y)
    if tamed:  # or the baselines would lose for their outliers alone
        constant, linear = _baselines(inputs[rows], loo.target, np.arange(len(rows)))
    errors = loo.target - loo.mean
    skill = verdicts.Skill(
        rmse=scale * float(_rms(errors)),
        constant_rmse=scale * float(_rms(loo.target - constant)),
        linear_rmse=scale * float(_rms(loo.target - linear)),
        # Importance sampling leaves a row out less fully than the baselines do. Against their
        # exact figures, a flat fit would beat a constant by a hair, yet in every single row.
        beats_constant=clearly_worse(errors, (loo.target.mean() - loo.mean)[None]),
        beats_linear=clearly_worse(errors, (linear - loo.mean)[None])
        and bool(_rms(errors) < 0.97 * _rms(loo.target - linear)),
        loses_to_linear=clearly_worse(loo.target - linear, (loo.mean - linear)[None]),
        outliers_aside=tamed,
    )
    return skill, *errors_of_both


def _baselines(
    inputs: np.ndarray, y: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Exact leave-one-out predictions at `rows`, by the mean and by ridge regression."""
    constant = (y.sum() - y[rows]) / max(len(y) - 1, 1)
    if len(y) < 3 or not np.ptp(inputs, axis=0).any():
        return constant, constant
    fitted = some_rows(len(y), max(len(rows), _MOST_LINEAR_VALUES // inputs.shape[1]))
    penalties = np.geomspace(1e-5, 1e4, 10)
    # With a scorer, the stored results are the predictions rather than their squared errors.
    ridge = RidgeCV(penalties, scoring="neg_mean_squared_error", store_cv_results=True)
    with threadpool_limits(1):  # the result must not depend on the number of cores
        predictions = ridge.fit(inputs[fitted], y[fitted]).cv_results_
    best = predictions[:, np.argmin(np.abs(penalties - ridge.alpha_))]
    return constant, best[np.searchsorted(fitted, rows)]


def _on_noise(
    posterior: Posterior, loo: LeaveOneOut, inputs: np.ndarray, names: Sequence[str]
) -> list[Verdict]:
    scores = normal_residuals(loo.cdf)
    covariates = np.column_stack([inputs, loo.function.mean(axis=0)])
    spread = residuals.uneven_spread(scores, covariates)
    tails = residuals.heavy_tails(scores if spread is None else spread.levelled)
    along = "" if spread is None else [*names, "the prediction"][spread.along]
    draws = posterior.draws
    varying, student = draws.noise_networks is not None, draws.noise_df is not None
    return verdicts.on_noise(None if varying else spread, along, None if student else tails, draws)
