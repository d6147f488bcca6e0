"""Each training row predicted as if it had been left out, and comparisons of such predictions."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from besovnet.analysis.psis import leave_one_out_weights
from besovnet.model.observations import Observations
from besovnet.posterior.predictive import Posterior

_OUTLIER = 5  # in scales of Student noise


@dataclass(frozen=True, eq=False)
class LeaveOneOut:
    """PSIS-LOO at some training rows, in units of the standardised y."""

    y: np.ndarray  # (rows,)
    function: np.ndarray  # (draws, rows)
    noise_sd: np.ndarray  # (draws, rows or 1)
    noise_scale: np.ndarray  # the same, but smaller for Student noise: it ignores the outliers
    log_likelihood: np.ndarray  # (draws, rows)
    weights: np.ndarray  # (draws, rows), each column summing to 1
    pareto_k: np.ndarray  # (rows,)
    mean: np.ndarray  # (rows,)
    log_density: np.ndarray  # (rows,)
    cdf: np.ndarray  # (rows,): uniform on (0, 1) where the intervals are calibrated
    target: np.ndarray  # (rows,): y, with outliers pulled in where the noise model expects them


def leave_one_out(posterior: Posterior, inputs: np.ndarray, y: np.ndarray) -> LeaveOneOut:
    """`inputs` and `y`, in y's own units, must be rows that the posterior was fitted to."""
    y, posterior = posterior.standardise(y), replace(posterior, center=0.0, scale=1.0)
    mixture = posterior.law(Observations(inputs, y))
    function, noise_sd, df = mixture.means, mixture.noise_sd, posterior.draws.noise_df
    scales = noise_sd if df is None else posterior.draws.noise_scale[:, None]
    log_likelihood = np.maximum(mixture.pointwise_log_density(y), -1e100)
    log_weights, pareto_k = leave_one_out_weights(log_likelihood)
    weights = np.exp(log_weights)
    mean, target = (weights * function).sum(axis=0), y
    if df is not None:
        limit = _OUTLIER * scales.mean(axis=0)
        target = np.clip(y, mean - limit, mean + limit)
    return LeaveOneOut(
        y=y,
        function=function,
        noise_sd=noise_sd,
        noise_scale=scales,
        log_likelihood=log_likelihood,
        weights=weights,
        pareto_k=pareto_k,
        mean=mean,
        log_density=np.logaddexp.reduce(log_weights + log_likelihood, axis=0),
        cdf=(weights * mixture.pointwise_cdf(y)).sum(axis=0).clip(0, 1),
        target=target,
    )


def clearly_worse(residuals: np.ndarray, shifts: np.ndarray) -> bool:
    """Whether moving the predictions by `shifts`, (trials, rows), raises their squared error.

    The rise must exceed twice its standard error, which comes from the noise in the residuals.
    """
    rise = np.mean(shifts**2 - 2 * shifts * residuals, axis=0).sum()
    return bool(rise > 2 * np.linalg.norm(2 * shifts.mean(axis=0) * residuals))
