"""Gaussian noise with one sd, and the Student-t and heteroscedastic noises that build on it."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from numpy.random import Generator
from scipy import special

from besovnet.errors import InputError, argument
from besovnet.likelihoods.base import Likelihood, Parameters, Standardisation, State, Values
from besovnet.likelihoods.conditionals import Conditionals, Working
from besovnet.likelihoods.distribution import Distribution
from besovnet.likelihoods.mixture import Mixture
from besovnet.likelihoods.rounding import ten_digits
from besovnet.model.observations import Observations, StandardRows
from besovnet.model.specification import LikelihoodSettings

_SMALLEST_SPREAD = 1e-300
_LEAST_RATE, _NOISELESS_RATE = 1e-5, 1e-8  # of the inverse-gamma prior of σ²
_ROWS_FOR_RATE = 1000  # the most rows in the least squares fit that sets that rate
_NOISE_RATIOS = (1e-8, 1e8)  # the range of a known σ, relative to the sd of y
# The bound F is this many times the largest standardised |y|. A straight trend gets that far one
# and a half training ranges beyond the data.
_CLIP_FACTOR = 4.0

# Student noise has one of these degrees of freedom, each equally likely a priori.
DFS = np.array([2.5, 3.0, 4.0, 6.0, 10.0, 20.0, 50.0])
_FAR = 30.0  # A value is far out beyond this many sds of the other values of y.
FLOOR = 1e-4  # Varying noise has at least this sd, so exact ties cannot make it vanish.
# Ten Gaussians that mimic the log of a χ²₁ variable (Omori, Chib, Shephard and Nakajima, 2007).
_SHARES = np.array(
    [0.00609, 0.04775, 0.13057, 0.20674, 0.22715, 0.18842, 0.12047, 0.05591, 0.01575, 0.00115]
)[:, None]
_MEANS = np.array(
    [1.92677, 1.34744, 0.73504, 0.02266, -0.85173, -1.97278, -3.46788, -5.55246, -8.68384, -14.65]
)[:, None]
_VARIANCES = np.array(
    [0.11265, 0.17788, 0.26768, 0.40611, 0.62699, 0.98583, 1.57469, 2.54498, 4.16591, 7.33342]
)[:, None]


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
    starts: ClassVar = {"noise_scale": np.array(1.0)}

    @property
    def normal_noise(self) -> GaussianSettings | None:
        """A subclass with a noise network or with any parameter besides σ has other noise."""
        is_alone = list(self.ranges) == ["noise_scale"] and not self.has_noise_network
        return self.settings if is_alone else None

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
            raise InputError(f"y varies by less than {_SMALLEST_SPREAD:g}. Use smaller units.")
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
        rows, ordinary = super().standard(data, center, scale), self.settings.weight
        return rows if rows.weight is None else replace(rows, weight=rows.weight / ordinary)

    def rounded(self, data: StandardRows) -> StandardRows:
        y = np.round(np.clip(data.y, -1e100, 1e100) * 2.0**32) / 2.0**32 + 0.0  # never -0.0
        return replace(super().rounded(data), y=y)

    def guesses(self, data: StandardRows) -> np.ndarray:
        return data.y[None]

    def conditionals(self, state: State) -> Conditionals:
        """Draw σ, and yield the conditional of f. A row's variance is σ² over its weight."""
        settings, y, weights = self.settings, state.data.y, state.data.weights
        if (scale := settings.sd) is None:
            # A running sum adds the rows in the same order on every machine.
            rate = settings.rate + np.cumsum(weights * (y - state.fitted[0]) ** 2)[-1] / 2
            scale = math.sqrt(rate / state.rng.standard_gamma(settings.shape + len(y) / 2))
        state.parameters["noise_scale"] = np.array(scale)
        yield 0, Working(y, weights / scale**2)

    def distribution(self, drawn: Parameters, values: Values, data: StandardRows) -> Distribution:
        scales = values.scales if data.weight is None else values.scales / np.sqrt(data.weight)
        df = drawn["noise_df"][:, None] if "noise_df" in drawn else None
        return Mixture(values.outputs[:, 0], scales, df)


def _prior_rate(data: Observations, y: np.ndarray) -> float:
    """The rate of σ²'s prior, for a standardised y.

    A network can pass through a few rows by chance, so the prior disfavours a tiny σ. A linear fit
    cannot, so the rate is scaled by the share of the variance that least squares leaves, as in BART
    (Chipman, George and McCulloch, 2010). That share is rounded up to a power of 4, so that the
    prior depends on y only coarsely.
    """
    rate = float(np.clip(20 / len(y) ** 2, _LEAST_RATE, 0.3))
    step = math.ceil(len(y) / _ROWS_FOR_RATE)
    rows, roots = data[::step], np.sqrt(data.weights[::step] / data.weights.mean())
    design = roots[:, None] * np.column_stack([np.ones(len(rows)), rows.inputs])
    if len(rows) < 2 * design.shape[1] or not y.any():
        return rate
    slopes, _, rank, _ = np.linalg.lstsq(design, roots * y[::step])
    share = np.sum((roots * y[::step] - design @ slopes) ** 2) / (len(rows) - rank)
    share = 4.0 ** math.ceil(math.log(np.clip(share, _NOISELESS_RATE, 1), 4))
    return max(rate * share, _NOISELESS_RATE)


class Student(Gaussian):
    """Student-t noise, as Gaussian noise with a gamma weight for each row."""

    kind = "student"
    title = "Student-t"
    has_heavy_tails = True
    exported = ("noise_df",)
    ranges: ClassVar = Gaussian.ranges | {"noise_df": (2, np.inf)}
    starts: ClassVar = Gaussian.starts | {"noise_df": np.array(DFS[-1])}

    def guesses(self, data: StandardRows) -> np.ndarray:
        """The tails will explain a value that is far out, so it is no guide to f."""
        return np.where(np.abs(data.y) > _FAR, 0.0, data.y)[None]

    def conditionals(self, state: State) -> Conditionals:
        """Draw the degrees of freedom with the gamma weights integrated out, then those, then σ."""
        parameters, data, fitted, rng = state
        squares = data.weights * ((data.y - fitted[0]) / parameters["noise_scale"]) ** 2
        scores = -(DFS + 1) / 2 * np.log1p(squares / DFS[:, None]).sum(axis=1)
        scores -= len(squares) * (np.log(DFS) / 2 + special.betaln(DFS / 2, 0.5))
        df = float(DFS[np.argmax(scores + rng.gumbel(size=len(DFS)))])
        parameters["noise_df"] = np.array(df)
        weights = 2 * rng.standard_gamma((df + 1) / 2, len(squares)) / (df + squares)
        data = replace(data, weight=data.weights * weights)
        yield from super().conditionals(state._replace(data=data))


class Varying(Gaussian):
    """Gaussian noise with the variance exp(2 g) + FLOOR², where g is a second network."""

    kind = "varying"
    title = "normal, with an sd that varies"
    has_noise_network = True
    has_one_sd = False

    def conditionals(self, state: State) -> Conditionals:
        _, data, fitted, rng = state
        yield 1, _log_sd_given(data.weights * (data.y - fitted[0]) ** 2, fitted[1], rng)
        yield 0, Working(data.y, data.weights / _variance(fitted[1]))


def _variance(log_sd: np.ndarray) -> np.ndarray:
    return np.exp(2 * np.minimum(log_sd, 300)) + FLOOR**2


def _log_sd_given(squares: np.ndarray, log_sd: np.ndarray, rng: Generator) -> Working:
    """The conditional of g, from the squared residuals.

    The log of a squared residual is 2 g plus a log-χ² error, and so is Gaussian given each row's
    component of Omori's mixture. The correction is the true likelihood over the mixture's.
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
