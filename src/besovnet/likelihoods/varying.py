"""Gaussian noise whose log sd is a second network, g."""

import numpy as np
from numpy.random import Generator

from besovnet.likelihoods.base import Conditionals, Parameters
from besovnet.likelihoods.conditionals import Working
from besovnet.likelihoods.gaussian import Gaussian
from besovnet.model.observations import StandardRows

# The variance is exp(2 g(x)) + FLOOR², so exact ties cannot make it vanish.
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


class Varying(Gaussian):
    kind = "varying"
    title = "normal, with an sd that varies"
    has_noise_network = True
    has_one_sd = False

    def conditionals(
        self, parameters: Parameters, data: StandardRows, fitted: np.ndarray, rng: Generator
    ) -> Conditionals:
        yield 1, _log_sd_given(data.weights * (data.y - fitted[0]) ** 2, fitted[1], rng)
        yield 0, Working(data.y, data.weights / _variance(fitted[1]))


def _variance(log_sd: np.ndarray) -> np.ndarray:
    return np.exp(2 * np.minimum(log_sd, 300)) + FLOOR**2


def _log_sd_given(squares: np.ndarray, log_sd: np.ndarray, rng: Generator) -> Working:
    """The conditional of g, from the squared residuals.

    The log of a squared residual is 2 g plus a log-χ² error. Given each row's component of the
    mixture above, that is a Gaussian regression. The correction is the true likelihood over the
    mixture's, so the sampler stays exact.
    """
    logs = np.log(squares + (FLOOR / 100) ** 2)

    def correction(log_sd: np.ndarray) -> float:
        variance = _variance(log_sd)
        peak, densities = _components(logs - 2 * log_sd)
        mixture = peak + np.log(densities.sum(axis=0))
        return float(np.sum(-(np.log(variance) + squares / variance) / 2 - mixture))

    cumulative = _components(logs - 2 * log_sd)[1].cumsum(axis=0)
    component = (cumulative < rng.random(len(logs)) * cumulative[-1]).sum(axis=0)
    return Working((logs - _MEANS[component, 0]) / 2, 4 / _VARIANCES[component, 0], correction)


def _components(errors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's largest log density, and every component's density relative to that."""
    logs = np.log(_SHARES / np.sqrt(_VARIANCES)) - (errors - _MEANS) ** 2 / (2 * _VARIANCES)
    peak = logs.max(axis=0)
    return peak, np.exp(logs - peak)
