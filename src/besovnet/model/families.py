"""What a prior offers to the theory and the engines, and the priors that have a closed form."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cache

import mpmath
import numpy as np
from scipy import special

from besovnet.model.reals import Real, float_log, log_complement, log_ratio, positive

_LOG_2 = math.log(2)
_FARTHEST = 1e18  # the largest |log t| of a quantile that is found by bisection
_LOG_TINY = -600.0  # Below this log probability, a series replaces SciPy's function.
# Beyond e^±_EDGE the horseshoe's asymptotes hold to rounding. Its tail tends to e^_FAR / x.
_EDGE, _FAR = 36.0, 1.5 * math.log(2 / math.pi)


class Prior(ABC):
    """The distribution of one parameter θ, symmetric about 0, with the density g.

    Numeric fields are floats, or `mpmath.mpf` where they leave float64.
    """

    @abstractmethod
    def log_density(self, t: Real) -> Real:
        """log g(t), as an mpf."""

    @abstractmethod
    def log_tail(self, t: Real) -> Real:
        """log P(|θ| > t) for t ≥ 0, as an mpf."""

    @abstractmethod
    def log_tail_at(self, log_size: np.ndarray) -> np.ndarray:
        """log P(|θ| > t) at each log t, in float64."""

    def log_size_at(self, log_tail: np.ndarray) -> np.ndarray:
        """The inverse of `log_tail_at`: log t with P(|θ| > t) = exp(log_tail), in float64.

        It is -inf inside an exact spike. Without a closed form, it is found by bisection.
        """
        low, high = np.full(np.shape(log_tail), -_FARTHEST), np.full(np.shape(log_tail), _FARTHEST)
        for step in range(64):
            middle = (low + high) / 2
            if step < 8:  # The first steps find the order of magnitude of log t.
                middle = np.sinh((np.arcsinh(low) + np.arcsinh(high)) / 2)
            is_below = self.log_tail_at(middle) > log_tail
            low, high = np.where(is_below, middle, low), np.where(is_below, high, middle)
        return np.where(np.equal(log_tail, 0), -np.inf, high)

    @property
    def support(self) -> Real:
        """The least bound on |θ|, or inf."""
        return getattr(self, "bound", math.inf)

    def sample(self, rng: np.random.Generator, size: int | tuple[int, ...]) -> np.ndarray:
        """Independent draws in float64. A draw below its range becomes 0."""
        with np.errstate(over="ignore"):
            sizes = np.exp(self.log_size_at(-rng.standard_exponential(size)))
        return np.minimum(sizes, float(self.support)) * rng.choice([-1.0, 1.0], size)

    def __str__(self) -> str:
        values = ((field.name, getattr(self, field.name)) for field in fields(self))  # type: ignore[arg-type]
        parts = [
            f"{name}={value if isinstance(value, Prior) else mpmath.nstr(mpmath.mpf(value), 4)}"
            for name, value in values
            if isinstance(value, Prior | float | mpmath.mpf) and value != math.inf
        ]
        return f"{type(self).__name__}({', '.join(parts)})"


@dataclass(frozen=True)
class _Scaled(Prior):
    """A prior whose only setting is its scale."""

    scale: Real

    def __post_init__(self) -> None:
        object.__setattr__(self, "scale", positive(self.scale, "scale"))


class Gaussian(_Scaled):
    """Normal with standard deviation `scale`."""

    def log_density(self, t: Real) -> Real:
        x = mpmath.mpf(t) / self.scale
        return -x * x / 2 - mpmath.log(self.scale * mpmath.sqrt(2 * mpmath.pi))

    def log_tail(self, t: Real) -> Real:
        x = mpmath.mpf(t) / self.scale / mpmath.sqrt(2)
        if x > 1e6:
            return -x * x - mpmath.log(x * mpmath.sqrt(mpmath.pi)) - 1 / (2 * x * x)
        return mpmath.log1p(-mpmath.erf(x)) if x < 0.5 else mpmath.log(mpmath.erfc(x))

    @np.errstate(over="ignore", divide="ignore")
    def log_tail_at(self, log_size: np.ndarray) -> np.ndarray:
        x = np.exp(np.asarray(log_size, float) - float_log(self.scale))
        near = np.log1p(-special.erf(x / math.sqrt(2)))
        return np.where(x < 0.5, near, _LOG_2 + special.log_ndtr(-x))

    @np.errstate(divide="ignore")
    def log_size_at(self, log_tail: np.ndarray) -> np.ndarray:
        log_tail = np.asarray(log_tail, float)
        near = math.sqrt(2) * special.erfinv(-np.expm1(log_tail))
        x = np.where(log_tail > -_LOG_2, near, -special.ndtri_exp(log_tail - _LOG_2))
        return np.log(x) + float_log(self.scale)


class Laplace(_Scaled):
    """Density exp(-|t| / scale) / (2 scale)."""

    def log_density(self, t: Real) -> Real:
        return self.log_tail(abs(t)) - mpmath.log(2 * self.scale)

    def log_tail(self, t: Real) -> Real:
        return -mpmath.mpf(t) / self.scale

    @np.errstate(over="ignore")
    def log_tail_at(self, log_size: np.ndarray) -> np.ndarray:
        return -np.exp(np.asarray(log_size, float) - float_log(self.scale))

    @np.errstate(divide="ignore")
    def log_size_at(self, log_tail: np.ndarray) -> np.ndarray:
        return np.log(-np.asarray(log_tail, float)) + float_log(self.scale)


@dataclass(frozen=True)
class Uniform(Prior):
    """Flat on [-bound, bound]."""

    bound: Real

    def __post_init__(self) -> None:
        object.__setattr__(self, "bound", positive(self.bound, "bound"))

    def log_density(self, t: Real) -> Real:
        return -mpmath.log(2 * self.bound) if abs(t) <= self.bound else mpmath.mpf("-inf")

    def log_tail(self, t: Real) -> Real:
        return mpmath.log1p(-mpmath.mpf(t) / self.bound) if t < self.bound else mpmath.mpf("-inf")

    def log_tail_at(self, log_size: np.ndarray) -> np.ndarray:
        return log_complement(np.asarray(log_size, float) - float_log(self.bound))

    def log_size_at(self, log_tail: np.ndarray) -> np.ndarray:
        return log_complement(np.asarray(log_tail, float)) + float_log(self.bound)


@dataclass(frozen=True)
class Student(Prior):
    """`scale` times Student's t, cut to [-bound, bound] and renormalised. `df=1` is Cauchy."""

    df: float
    scale: Real
    bound: Real = math.inf

    def __post_init__(self) -> None:
        object.__setattr__(self, "df", float(positive(self.df, "df")))
        object.__setattr__(self, "scale", positive(self.scale, "scale"))
        object.__setattr__(self, "bound", positive(self.bound, "bound", infinite=True))

    def log_density(self, t: Real) -> Real:
        if abs(t) > self.bound:
            return mpmath.mpf("-inf")
        x = mpmath.mpf(t) / self.scale
        constant = math.log(self.df) / 2 + special.betaln(self.df / 2, 0.5) + self._cut()[1]
        unnormalised = -(self.df + 1) / 2 * mpmath.log1p(x * x / self.df)
        return unnormalised - float(constant) - mpmath.log(self.scale)

    def log_tail(self, t: Real) -> Real:
        return mpmath.mpf(float(self._unit_tail(log_ratio(t, self.scale))))

    def log_tail_at(self, log_size: np.ndarray) -> np.ndarray:
        log_size = np.asarray(log_size, float)
        inside = self._unit_tail(log_size - float_log(self.scale))
        return np.where(log_size >= float_log(self.bound), -np.inf, inside)

    @np.errstate(invalid="ignore")
    def _unit_tail(self, log_x: np.ndarray) -> np.ndarray:
        whole = _student_log_tail(self.df, log_x)
        if self.bound == math.inf:
            return whole
        lost, kept = self._cut()
        centre = log_complement(whole) - kept
        far = np.where(whole > lost, whole + log_complement(lost - whole) - kept, -np.inf)
        return np.where(centre < -_LOG_2, log_complement(centre), far)

    def log_size_at(self, log_tail: np.ndarray) -> np.ndarray:
        log_tail = np.asarray(log_tail, float)
        lost, kept = self._cut()
        tail, centre = np.logaddexp(lost, log_tail + kept), log_complement(log_tail) + kept
        log_size = _student_log_size(self.df, tail, centre) + float_log(self.scale)
        return np.minimum(log_size, float_log(self.bound))

    def _cut(self) -> tuple[float, float]:
        """The logs of the uncut distribution's mass beyond the bound, and within it."""
        lost = _student_log_tail(self.df, log_ratio(self.bound, self.scale))
        return float(lost), float(log_complement(lost))


@np.errstate(all="ignore")
def _student_log_tail(df: float, log_t: np.ndarray) -> np.ndarray:
    """log P(|T| > t), which is log I_x(df/2, 1/2) at x = df / (df + t²)."""
    a, log_odds = df / 2, 2 * np.atleast_1d(log_t) - math.log(df)
    log_x, y = special.log_expit(-log_odds), special.expit(log_odds)
    tail = np.where(y > 0.5, special.betainc(a, 0.5, np.exp(log_x)), special.betaincc(0.5, a, y))
    out = np.where((tail > 0.5) & (y < 0.5), np.log1p(-special.betainc(0.5, a, y)), np.log(tail))
    far = (out < _LOG_TINY) | (log_x < _LOG_TINY)
    out[far] = a * log_x[far] + _student_series(a, np.exp(log_x[far]))
    near = log_odds < _LOG_TINY
    out[near] = -2 * np.exp(log_odds[near] / 2 - special.betaln(a, 0.5))
    return out.reshape(np.shape(log_t))


def _student_series(a: float, x: np.ndarray) -> np.ndarray:
    """log I_x(a, 1/2) - a log x."""
    series = np.log(special.hyp2f1(0.5, 1, a + 1, x / (x - 1))) - np.log1p(-x) / 2
    return series - math.log(a) - special.betaln(a, 0.5)


@np.errstate(all="ignore")
def _student_log_size(df: float, log_tail: np.ndarray, log_centre: np.ndarray) -> np.ndarray:
    """log t from the mass outside ±t and within it, each used where it is the accurate one."""
    a, shape = df / 2, np.shape(log_tail)
    log_tail, log_centre = np.ravel(log_tail), np.ravel(log_centre)
    log_beta = special.betaln(a, 0.5)
    log_odds = 2 * (log_centre + log_beta - _LOG_2)  # log(t² / df), exact as t goes to 0
    log_x = (log_tail + math.log(a) + log_beta) / a  # exact as t grows

    far = (log_tail < _LOG_TINY) | (log_x < -40)
    outer = ~far & (log_tail < _student_log_tail(df, np.array(math.log(df) / 2)))
    middle = ~far & ~outer & (log_tail < -_LOG_2)
    inner = ~far & ~outer & ~middle & (log_odds > -80)

    guess = np.minimum(log_x[far], log_tail[far] / a)
    for _ in range(8):
        guess = (log_tail[far] - _student_series(a, np.exp(guess))) / a
    log_odds[far] = log_complement(guess) - guess
    log_odds[outer] = -special.logit(special.betaincinv(a, 0.5, np.exp(log_tail[outer])))
    log_odds[middle] = special.logit(special.betainccinv(0.5, a, np.exp(log_tail[middle])))
    log_odds[inner] = special.logit(special.betaincinv(0.5, a, np.exp(log_centre[inner])))
    return ((log_odds + math.log(df)) / 2).reshape(shape)


class Horseshoe(_Scaled):
    """Normal with standard deviation `scale` times a half-Cauchy variable. g(0) is infinite."""

    def log_density(self, t: Real) -> Real:
        v = (mpmath.mpf(t) / self.scale) ** 2 / 2
        unnormalised = (1 - 1 / v) / v if v > 1e9 else mpmath.exp(v) * mpmath.e1(v)
        return mpmath.log(unnormalised / self.scale / mpmath.sqrt(2 * mpmath.pi**3))

    def log_tail(self, t: Real) -> Real:
        return mpmath.mpf(float(Horseshoe(1).log_tail_at(log_ratio(t, self.scale))))

    def log_tail_at(self, log_size: np.ndarray) -> np.ndarray:
        log_x = np.asarray(log_size, float) - float_log(self.scale)
        inside = _horseshoe_spline()(np.clip(log_x, -_EDGE, _EDGE))
        factor = 2 + _LOG_2 - np.euler_gamma - 2 * np.clip(log_x, -1e300, -_EDGE)
        near = log_x + np.log(factor * math.sqrt(2 / math.pi**3))  # log P(|θ| < x) for small x
        log_odds = np.select([log_x < -_EDGE, log_x > _EDGE], [near, log_x - _FAR], inside)
        return special.log_expit(-log_odds)


@cache
def _horseshoe_spline() -> Callable[[np.ndarray], np.ndarray]:
    """The log odds of |θ| < x, as a function of log x.

    P(|θ| > x) is the mean of (2/π) arctan(|z| / x) over a normal z. The integrand is analytic in
    log z, where the trapezoid rule is exact to rounding.
    """
    from scipy.interpolate import make_interp_spline

    log_x, z = np.linspace(-_EDGE, _EDGE, 1441), np.exp(np.arange(-2 * _EDGE, 3, 0.125))
    ratio, weights = np.exp(log_x)[:, None] / z, z * np.exp(-z * z / 2)
    log_odds = np.log((np.arctan(ratio) @ weights) / (np.arctan(1 / ratio) @ weights))
    return make_interp_spline(log_x, log_odds, k=7)
