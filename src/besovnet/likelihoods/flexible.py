"""Noise of nearly any shape, with mean 0 and a size that follows a second network, g.

    y = level + f + exp(g) (shift[k] + SDS[k] z) + floor z'

The component k has learned shares. The shifts give skew, and the wide components heavy tails.
The level is a second intercept. It is drawn with the shares, which could hardly move while the
mean stood still and a narrow component had to stay on its rows.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from numpy.random import Generator
from scipy.linalg import block_diag

from besovnet.likelihoods.base import Conditionals, Parameters, Values
from besovnet.likelihoods.conditionals import Curved, Working
from besovnet.likelihoods.gaussian import Gaussian
from besovnet.likelihoods.law import Law
from besovnet.likelihoods.mixture import Mixture, StandardNoise
from besovnet.model.observations import StandardRows

SDS = 2.0 ** np.arange(-1, 5)
# The shares are Dirichlet. A wide component adds little to the variance until a row asks for it.
CONCENTRATIONS = np.array([1.0, 2.0, 0.7, 0.25, 0.08, 0.03])
# The components' centres are Gaussian: one skew that they share, and a part of their own. The
# shifts are the centres less their mean.
CENTRE_COVARIANCE = 0.7**2 * np.outer(SDS, SDS) + 0.5**2 * np.diag(SDS**2)
LEVEL_SD = 0.5
_PRIOR_PRECISION = np.linalg.inv(block_diag(CENTRE_COVARIANCE, LEVEL_SD**2))
_SHARE_PROPOSALS = 6
_LARGEST_LOG_SD = 100.0


class Flexible(Gaussian):
    kind = "flexible"
    title = "skewed and heavy-tailed, with a size that varies"
    has_noise_network = True
    has_one_sd = False
    has_heavy_tails = True
    alternative = ""
    ranges: ClassVar = Gaussian.ranges | {
        "shares": (-1e-300, 1.001),
        "centres": (-np.inf, np.inf),
        "floor": (-1e-300, np.inf),
    }

    def start(self, data: StandardRows) -> Parameters:
        return super().start(data) | {
            "shares": CONCENTRATIONS / CONCENTRATIONS.sum(),
            "centres": np.zeros(len(SDS)),
            "floor": np.array(self.noise.floor),
            "level": np.array(0.0),
        }

    def conditionals(
        self, parameters: Parameters, data: StandardRows, fitted: np.ndarray, rng: Generator
    ) -> Conditionals:
        residuals, floor = data.y - fitted[0], self.noise.floor**2
        root = 1 / np.sqrt(data.weights)

        def sizes(log_sd: np.ndarray) -> np.ndarray:
            return root * np.exp(np.clip(log_sd, -_LARGEST_LOG_SD, _LARGEST_LOG_SD))

        size = sizes(fitted[1])
        errors = (residuals - parameters["level"]) / size
        component = _draw_components(parameters, errors, floor / size**2, rng)
        sd = SDS[component]
        _draw_shape(parameters, component, residuals, size, 1 / ((size * sd) ** 2 + floor), rng)
        residuals -= parameters["level"]
        shift = _shifts(parameters)[component]

        def log_likelihood(log_sd: np.ndarray) -> float:
            size = sizes(log_sd)
            variance = (size * sd) ** 2 + floor
            return -float(np.sum(np.log(variance) + (residuals - size * shift) ** 2 / variance)) / 2

        def derivatives(log_sd: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            size = sizes(log_sd)
            mean, error = size * shift, residuals - size * shift
            variance = (size * sd) ** 2 + floor
            share = 1 - floor / variance
            score = share * (error**2 / variance - 1) + mean * error / variance
            expected = 2 * share**2 + mean**2 / variance
            # A row far out has more curvature than expected, and would otherwise overshoot.
            return score, expected + np.maximum(score, 0) + 1e-6

        yield 1, Curved(log_likelihood, derivatives)
        size = sizes(fitted[1])
        response = data.y - parameters["level"] - size * shift
        yield 0, Working(response, 1 / ((size * sd) ** 2 + floor))

    def law(self, parameters: Parameters, values: Values, data: StandardRows) -> Law:
        sizes = values.scales / np.sqrt(data.weights)
        shape = (parameters["shares"], _shifts(parameters), parameters["floor"])
        return _Components(values.outputs[:, 0], sizes, *shape)


def _shifts(parameters: Parameters) -> np.ndarray:
    centres = parameters["centres"]
    return centres - np.sum(parameters["shares"] * centres, axis=-1, keepdims=True)


def _draw_components(
    parameters: Parameters, errors: np.ndarray, floor: np.ndarray, rng: Generator
) -> np.ndarray:
    variances = SDS[:, None] ** 2 + floor
    exponents = (errors - _shifts(parameters)[:, None]) ** 2 / (2 * variances)
    exponents -= np.log(np.maximum(parameters["shares"], 1e-300))[:, None]
    cumulative = (np.exp(exponents.min(axis=0) - exponents) / np.sqrt(variances)).cumsum(axis=0)
    return (cumulative < rng.random(len(errors)) * cumulative[-1]).sum(axis=0)


def _draw_shape(
    parameters: Parameters,
    component: np.ndarray,
    residuals: np.ndarray,
    size: np.ndarray,
    precision: np.ndarray,
    rng: Generator,
) -> None:
    """Draw the shares with the centres and the level integrated out, and then those.

    The residuals are a regression on the shifts and the level. The shares are proposed from the
    Dirichlet that the counts give. They also set the mean that the shifts leave out, so the ratio
    is that of the regression's marginal likelihoods.
    """
    count, weighted = len(SDS), size * precision
    counts, squares, sums, products = (
        np.bincount(component, values, count)
        for values in (None, weighted * size, weighted, weighted * residuals)
    )
    gram = np.diag(np.append(squares, precision.sum()))
    gram[-1, :-1] = gram[:-1, -1] = sums
    products = np.append(products, np.sum(precision * residuals))
    gammas = rng.standard_gamma(CONCENTRATIONS + counts, (_SHARE_PROPOSALS, count))
    shares = np.vstack([parameters["shares"], gammas / gammas.sum(axis=1, keepdims=True)])
    maps = np.tile(np.eye(count + 1), (len(shares), 1, 1))  # from the centres to the shifts
    maps[:, :-1, :-1] -= shares[:, None]
    roots = np.linalg.cholesky(_PRIOR_PRECISION + maps.mT @ gram @ maps)
    projections = np.linalg.solve(roots, (products @ maps)[..., None])[..., 0]
    log_determinants = np.log(roots.diagonal(axis1=1, axis2=2)).sum(axis=1)
    evidence, chosen = (projections**2).sum(axis=1) / 2 - log_determinants, 0
    for proposal, slack in enumerate(rng.standard_exponential(_SHARE_PROPOSALS), 1):
        if evidence[proposal] - evidence[chosen] > -slack:
            chosen = proposal
    drawn = np.linalg.solve(roots[chosen].T, projections[chosen] + rng.standard_normal(count + 1))
    parameters.update(shares=shares[chosen], centres=drawn[:-1], level=np.array(drawn[-1]))


@dataclass(frozen=True, eq=False)
class _Components(Law):
    f: np.ndarray  # (draws, rows)
    sizes: np.ndarray  # (draws, rows)
    shares: np.ndarray  # (draws, components)
    shifts: np.ndarray  # (draws, components)
    floor: np.ndarray  # (draws,)

    @property
    def means(self) -> np.ndarray:
        return self.f

    @property
    def noise_sd(self) -> np.ndarray:
        variance = np.sum(self.shares * (self.shifts**2 + SDS**2), axis=1)
        return np.sqrt(self.sizes**2 * variance[:, None] + self.floor[:, None] ** 2)

    def pointwise_log_density(self, y: np.ndarray) -> np.ndarray:
        terms = self._mixture.pointwise_log_density(y) + np.log(self.shares[self._present])[:, None]
        return np.logaddexp.reduceat(terms, self._firsts)

    def pointwise_cdf(self, y: np.ndarray) -> np.ndarray:
        terms = self._mixture.pointwise_cdf(y) * self.shares[self._present][:, None]
        return np.add.reduceat(terms, self._firsts)

    def quantile(self, probability: float) -> np.ndarray:
        return self._mixture.quantile(probability)

    def crps(self, y: np.ndarray) -> np.ndarray:
        return self._mixture.crps(y)

    def simulate(self, rng: Generator) -> np.ndarray:
        chosen = (self.shares.cumsum(axis=1)[:, :-1, None] < rng.random(self.f.shape)[:, None]).sum(
            1
        )
        sds = np.hypot(self.sizes * SDS[chosen], self.floor[:, None])
        shifts = np.take_along_axis(self.shifts, chosen, axis=1)
        return self.f + self.sizes * shifts + sds * rng.standard_normal(self.f.shape)

    @cached_property
    def _present(self) -> tuple[np.ndarray, ...]:
        return np.nonzero(self.shares > 0)

    @cached_property
    def _firsts(self) -> np.ndarray:
        return np.searchsorted(self._present[0], np.arange(len(self.f)))

    @cached_property
    def _mixture(self) -> Mixture:
        """One normal law for each component of each draw."""
        draw, component = self._present
        sizes = self.sizes[draw]
        return Mixture(
            self.f[draw] + sizes * self.shifts[draw, component, None],
            np.sqrt((sizes * SDS[component, None]) ** 2 + self.floor[draw, None] ** 2),
            StandardNoise(len(draw)),
            self.shares[draw, component] * (len(draw) / len(self.f)),
        )
