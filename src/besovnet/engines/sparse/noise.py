"""Updates of the noise, given the residuals. Each leaves a precision for every row."""

from __future__ import annotations

import math

import numpy as np
from numpy.random import Generator
from scipy import special

from besovnet.engines.sparse.sampler import NetworkSampler
from besovnet.model.specification import Noise

STUDENT_DFS = np.array([2.5, 3.0, 4.0, 6.0, 10.0, 20.0, 50.0])  # equally likely a priori

# Varying noise has the variance exp(2 g(x)) + FLOOR², so exact ties cannot make it vanish.
FLOOR = 1e-4

# Ten Gaussians that mimic the log of a χ²₁ variable (Omori, Chib, Shephard and Nakajima, 2007).
_SHARES, _MEANS, _VARIANCES = np.array(
    [
        (0.00609, 1.92677, 0.11265),
        (0.04775, 1.34744, 0.17788),
        (0.13057, 0.73504, 0.26768),
        (0.20674, 0.02266, 0.40611),
        (0.22715, -0.85173, 0.62699),
        (0.18842, -1.97278, 0.98583),
        (0.12047, -3.46788, 1.57469),
        (0.05591, -5.55246, 2.54498),
        (0.01575, -8.68384, 4.16591),
        (0.00115, -14.65000, 7.33342),
    ]
).T[:, :, None]


def draw_scale(noise: Noise, count: int, squares: float, rng: Generator) -> float:
    """σ, given the weighted sum of `count` squared residuals."""
    if noise.sd is not None:
        return noise.sd
    return math.sqrt((noise.rate + squares / 2) / rng.standard_gamma(noise.shape + count / 2))


def draw_student(residuals: np.ndarray, scale: float, rng: Generator) -> tuple[float, np.ndarray]:
    """The degrees of freedom, and then the gamma weights that make each row Gaussian."""
    squares, dfs = (residuals / scale) ** 2, STUDENT_DFS
    scores = -(dfs + 1) / 2 * np.log1p(squares / dfs[:, None]).sum(axis=1)
    scores -= len(squares) * (np.log(dfs) / 2 + special.betaln(dfs / 2, 0.5))
    df = float(dfs[np.argmax(scores + rng.gumbel(size=len(dfs)))])
    return df, 2 * rng.standard_gamma((df + 1) / 2, len(squares)) / (df + squares)


def varying_variance(log_sd: np.ndarray) -> np.ndarray:
    return np.exp(2 * np.minimum(log_sd, 300)) + FLOOR**2


def update_noise_network(
    sampler: NetworkSampler, residuals: np.ndarray, proposals: int, rng: Generator
) -> None:
    """Update g, the log of the noise sd, with the sampler that serves f.

    log residual² is 2 g plus a log-χ² error. Given each row's component of the mixture above,
    that is a Gaussian regression. Its update is reversible, so it serves as a proposal that is
    accepted by the true likelihood over the mixture's, and the mixture's error leaves no trace.
    """
    squares = residuals**2
    logs = np.log(squares + (FLOOR / 100) ** 2)

    def log_weight(log_sd: np.ndarray) -> float:
        variance = varying_variance(log_sd)
        peak, densities = _components(logs - 2 * log_sd)
        mixture = peak + np.log(densities.sum(axis=0))
        return float(np.sum(-(np.log(variance) + squares / variance) / 2 - mixture))

    sampler.update_priors(rng)
    cumulative = _components(logs - 2 * sampler.fitted)[1].cumsum(axis=0)
    component = (cumulative < rng.random(len(logs)) * cumulative[-1]).sum(axis=0)
    sampler.y[:] = (logs - _MEANS[component, 0]) / 2
    sampler.precision[:] = 4 / _VARIANCES[component, 0]
    sampler.update_block(sampler.width, proposals, rng, log_weight)


def _components(errors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's largest log density, and every component's density relative to that."""
    logs = np.log(_SHARES / np.sqrt(_VARIANCES)) - (errors - _MEANS) ** 2 / (2 * _VARIANCES)
    peak = logs.max(axis=0)
    return peak, np.exp(logs - peak)
