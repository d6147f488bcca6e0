"""Gaussian noise with one sd, learned or known."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from numpy.random import Generator

from besovnet._compile import entry_point
from besovnet.errors import InputError, argument
from besovnet.likelihoods.base import Conditionals, Likelihood, Parameters, Standardisation, Values
from besovnet.likelihoods.conditionals import Working
from besovnet.likelihoods.distribution import Distribution
from besovnet.likelihoods.mixture import Mixture, StandardNoise
from besovnet.likelihoods.rounding import ten_digits
from besovnet.model.observations import Observations, StandardRows
from besovnet.model.specification import LikelihoodSettings

_SMALLEST_SPREAD = 1e-300
_LEAST_RATE, _NOISELESS_RATE = 1e-5, 1e-8
_ROWS_FOR_RATE = 1000
_NOISE_RATIOS = (1e-8, 1e8)  # the range of a known σ, relative to the sd of y
# The bound F is this many times the largest standardised |y|. A straight trend gets that far one
# and a half training ranges beyond the data.
_CLIP_FACTOR = 4.0


@dataclass(frozen=True)
class GaussianSettings(LikelihoodSettings):
    """The noise's sd σ where it is known, and otherwise the inverse-gamma prior of σ²."""

    kind: str = "constant"
    sd: float | None = None  # on the scale of the standardised y
    shape: float = 0.01
    rate: float = _LEAST_RATE
    weight: float = 1.0  # the weight of an ordinary row, whose noise has the sd σ


class Gaussian(Likelihood):
    settings: GaussianSettings

    kind = "constant"
    title = "normal, with one sd"
    has_log_link = False
    has_one_sd = True
    link_cost = 1
    alternative = 'noise="auto" (--noise auto), the default'
    allows_stack = False
    ranges: ClassVar = {"noise_scale": (0, np.inf)}

    @property
    def normal_noise(self) -> GaussianSettings | None:
        is_alone = list(self.ranges) == ["noise_scale"] and not self.has_noise_network
        return self.settings if is_alone else None

    @property
    def known_sd(self) -> float | None:
        return self.settings.sd

    @classmethod
    def standardisation(cls, data: Observations, sd: float | None = None) -> Standardisation:
        """Standardise y without squaring it, which could overflow or underflow."""
        y = data.y
        if y.min() == y.max():
            # Without a known σ, F is then 0 and every prediction is the constant itself.
            center, reach = float(y[0]), 0.0
            scale = sd or max(1e-12 * (abs(center) or 1.0), _SMALLEST_SPREAD)
        else:
            middle, span = y.min() / 2 + y.max() / 2, y.max() - y.min()
            unit = (y - middle) / span
            center, scale = float(middle + span * unit.mean()), float(span * unit.std())
            reach = float(np.abs(y - center).max())
        if scale < _SMALLEST_SPREAD:
            raise InputError(
                f"y varies by less than {_SMALLEST_SPREAD:g}. Use smaller units for it."
            )
        if not sd:
            # Where y is said to have no noise, σ measures the network's error, however small.
            rate = _prior_rate(data, (y - center) / scale) if sd is None else _NOISELESS_RATE
            settings = GaussianSettings(cls.kind, rate=rate, weight=float(data.weights.mean()))
            return Standardisation(center, scale, _CLIP_FACTOR * reach / scale, settings)
        if not _NOISE_RATIOS[0] <= sd / scale <= _NOISE_RATIOS[1]:
            raise InputError(
                argument("noise", sd)
                + f" is out of all proportion to y, whose sd is {scale:g}. Give the noise sd in "
                "y's units, within a factor of 1e8 of that, or let it be learned."
            )
        known = ten_digits(sd / scale)
        settings = GaussianSettings(cls.kind, sd=known)
        return Standardisation(center, scale, _CLIP_FACTOR * max(reach / scale, known), settings)

    def standard(self, data: Observations, center: float, scale: float) -> StandardRows:
        rows = super().standard(data, center, scale)
        if rows.weight is None:
            return rows
        return replace(rows, weight=rows.weight / self.settings.weight)

    def rounded(self, data: StandardRows) -> StandardRows:
        y = np.round(np.clip(data.y, -1e100, 1e100) * 2.0**32) / 2.0**32 + 0.0  # never -0.0
        return replace(super().rounded(data), y=y)

    def guesses(self, data: StandardRows) -> np.ndarray:
        return data.y[None]

    def start(self, data: StandardRows) -> Parameters:
        return {"noise_scale": np.array(1.0)}

    def conditionals(
        self, parameters: Parameters, data: StandardRows, fitted: np.ndarray, rng: Generator
    ) -> Conditionals:
        yield 0, self._with_new_scale(parameters, data.y, fitted[0], data.weights, rng)

    def distribution(
        self, parameters: Parameters, values: Values, data: StandardRows
    ) -> Distribution:
        scales = values.scales if data.weight is None else values.scales / np.sqrt(data.weight)
        noise = StandardNoise(len(scales), parameters.get("noise_df"))
        return Mixture(values.outputs[:, 0], scales, noise)

    def expectations(
        self, parameters: Parameters, outputs: np.ndarray, data: StandardRows
    ) -> np.ndarray:
        return outputs

    def _with_new_scale(
        self,
        parameters: Parameters,
        y: np.ndarray,
        f: np.ndarray,
        weights: np.ndarray,
        rng: Generator,
    ) -> Working:
        """Draw σ, and return the conditional of f. A row's variance is σ² over its weight."""
        settings = self.settings
        if (scale := settings.sd) is None:
            rate = settings.rate + _sum_of_squares(y, f, weights) / 2
            scale = math.sqrt(rate / rng.standard_gamma(settings.shape + len(y) / 2))
        parameters["noise_scale"] = np.array(scale)
        return Working(y, weights / scale**2)


def _prior_rate(data: Observations, y: np.ndarray) -> float:
    """The rate of σ²'s prior, for a standardised y.

    A network can pass through a few rows by chance, so the prior doubts a tiny σ. A plane cannot,
    so tiny is measured against what least squares leaves unexplained, as it is in BART (Chipman,
    George and McCulloch, 2010). That share is rounded up to a power of 4, so that the prior depends
    on y only coarsely.
    """
    rate, step = float(np.clip(20 / len(y) ** 2, _LEAST_RATE, 0.3)), -(-len(y) // _ROWS_FOR_RATE)
    rows, roots = data[::step], np.sqrt(data.weights[::step] / data.weights.mean())
    design = roots[:, None] * np.column_stack([np.ones(len(rows)), rows.inputs])
    if len(rows) < 2 * design.shape[1] or not y.any():
        return rate
    slopes, _, rank, _ = np.linalg.lstsq(design, roots * y[::step])
    share = np.sum((roots * y[::step] - design @ slopes) ** 2) / (len(rows) - rank)
    share = 4.0 ** math.ceil(math.log(np.clip(share, _NOISELESS_RATE, 1), 4))
    return max(rate * share, _NOISELESS_RATE)


@entry_point
def _sum_of_squares(y: np.ndarray, f: np.ndarray, weights: np.ndarray) -> float:
    total = 0.0
    for row in range(len(y)):
        total += weights[row] * (y[row] - f[row]) ** 2
    return total
