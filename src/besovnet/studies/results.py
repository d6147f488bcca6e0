"""The results of a contraction study: each fit, a table by n, and the log-log slope."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from besovnet.model.quantiles import draw_quantiles
from besovnet.studies.functions import KnownFunction
from besovnet.theory.exact import plain


@dataclass(frozen=True)
class FitResult:
    """The errors of one fit, measured at its training inputs."""

    n: int
    replicate: int
    distances: tuple[float, ...]  # ‖f − f₀‖_n for each draw
    distance_of_mean: float
    coverage: float  # the share of points at which the pointwise 95% band contains f₀
    rhat: float | None  # the median over the points of the R-hat of f(x)
    exact: bool  # False where the sampler only approximates the posterior
    seconds: float
    sizes: tuple[int, ...] = ()  # each draw's N, if the fit learns the theorem's size


class Slope(NamedTuple):
    """The slope of log distance against log n, with its 95% confidence interval."""

    estimate: float
    low: float
    high: float


@dataclass(frozen=True, eq=False)
class Study:
    """A contraction study's results. `besovnet.report.plot_contraction` draws them."""

    function: KnownFunction
    noise_sd: float
    M: float
    fits: tuple[FitResult, ...]
    irrelevant: int = 0
    rotate: bool = False

    @property
    def inputs(self) -> int:
        """The number of inputs that each fit saw, which is the theorem's d."""
        return self.function.d + self.irrelevant

    @property
    def rate(self) -> float | None:
        """The theorem's exponent −s/(2s+d), in which irrelevant inputs count. None without s."""
        s = self.function.s
        return None if s is None else -s / (2 * s + self.inputs)

    @property
    def anisotropic_rate(self) -> float | None:
        """−s̃/(2s̃+1) with s̃ = 1/Σ(1/s_j), which Theorem 3 does not promise.

        An irrelevant input has s_j = ∞. After a rotation every input is as rough as the roughest.
        """
        return self.rate if self.rotate else self.function.anisotropic_rate

    @property
    def class_is_admitted(self) -> bool | None:
        """Whether s > d(1/p − 1/2)₊, as the theorem needs. None without s."""
        s, p = self.function.s, self.function.p
        return None if s is None else s > self.inputs * max(1 / p - 0.5, 0)

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row for each n, averaged over the replicates.

        `distance` is the posterior mean of ‖f − f₀‖_n, `distance_95` its 95% quantile, and
        `distance_of_mean` that of the posterior mean of f. `mass_outside` is the posterior mass
        beyond M·ε_n, and `M_95` the M that would leave 5% outside. These two and `epsilon_n` are
        NaN where the function's s is unknown. Where the fits learn the theorem's size, `N` is its
        posterior median, and `N_low` and `N_high` the ends of its 95% interval. `coverage` is the
        share of rows at which the pointwise 95% band contains f₀, and `rhat` the median R-hat of f.
        """
        groups = self.by_fit.drop(columns="replicate").groupby("n")
        table = groups.mean()
        table.insert(0, "replicates", groups.size())
        return table.reset_index()

    @cached_property
    def by_fit(self) -> pd.DataFrame:
        """The same quantities, one row for each fit."""
        return pd.DataFrame([self._measures(fit) for fit in self.fits])

    @property
    def slope(self) -> Slope:
        """The slope for the posterior mean of ‖f − f₀‖_n, the distance that the theorem bounds."""
        return log_log_slope(self.by_fit["n"], self.by_fit["distance"])

    @property
    def slope_of_mean(self) -> Slope:
        """The slope for the distance of the posterior mean of f from f₀."""
        return log_log_slope(self.by_fit["n"], self.by_fit["distance_of_mean"])

    @property
    def reaches_rate(self) -> bool | None:
        """Whether the slope's interval reaches −s/(2s+d) or below. None if either is unknown."""
        rate, low = self.rate, self.slope.low
        return None if rate is None or math.isnan(low) else low <= rate

    def to_dict(self) -> dict[str, Any]:
        """Strict JSON, without each draw's distance."""
        function, settings = vars(self.function), ("irrelevant", "rotate", "noise_sd", "M")
        rates = ("rate", "anisotropic_rate", "class_is_admitted", "reaches_rate")
        record = {
            "function": {key: function[key] for key in ("name", "d", "s", "p", "s_by_input")},
            **{key: getattr(self, key) for key in (*settings, *rates)},
            "exact": all(fit.exact for fit in self.fits),
            "slope": self.slope._asdict(),
            "slope_of_mean": self.slope_of_mean._asdict(),
            "table": self.table.to_dict("records"),
            "fits": self.by_fit.to_dict("records"),
        }
        return plain(record)

    def _measures(self, fit: FitResult) -> dict[str, float]:
        distances, rate = np.array(fit.distances), self.rate
        epsilon = math.nan if rate is None else fit.n**rate * math.log(fit.n) ** 1.5
        radius = float(draw_quantiles(distances, [0.95])[0])
        sizes = draw_quantiles(fit.sizes, [0.5, 0.025, 0.975]) if fit.sizes else ()
        return {
            "n": fit.n,
            "replicate": fit.replicate,
            "distance": distances.mean(),
            "distance_95": radius,
            "distance_of_mean": fit.distance_of_mean,
            "epsilon_n": epsilon,
            "mass_outside": math.nan if rate is None else np.mean(distances > self.M * epsilon),
            "M_95": radius / epsilon,
            "coverage": fit.coverage,
            "rhat": math.nan if fit.rhat is None else fit.rhat,
            "seconds": fit.seconds,
            **dict(zip(("N", "N_low", "N_high"), sizes, strict=False)),
        }


def log_log_slope(sizes: ArrayLike, distances: ArrayLike) -> Slope:
    """The least-squares slope over independent fits. What they cannot determine is NaN.

    The spread between replicates differs with n, so the standard error is the sandwich estimate
    with the leverage correction HC3.
    """
    sizes, distances = np.asarray(sizes), np.asarray(distances)
    if len(set(sizes)) < 2 or not (distances > 0).all():
        return Slope(math.nan, math.nan, math.nan)
    x, y = np.log(sizes) - np.log(sizes).mean(), np.log(distances)
    weights = x / (x @ x)
    slope, leverage = float(weights @ y), 1 / len(x) + x * weights
    if leverage.max() > 1 - 1e-9:
        return Slope(slope, math.nan, math.nan)
    residuals = (y - y.mean() - slope * x) / (1 - leverage)
    half = float(stats.t.ppf(0.975, len(x) - 2) * np.linalg.norm(weights * residuals))
    return Slope(slope, slope - half, slope + half)
