"""What every outcome offers. The defaults are those of a real number with normal noise.

Targets and means are (responses, rows), in the likelihood's units. There is one response, or for
classes one for each: a target is then 1 for the row's class, and a mean is a probability.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np
import pandas as pd
from scipy import stats

from besovnet.errors import InputError, marked
from besovnet.likelihoods.base import Likelihood
from besovnet.likelihoods.distribution import Distribution
from besovnet.model.observations import AnyRows, Observations, StandardRows
from besovnet.model.specification import LikelihoodSettings
from besovnet.outcomes.outliers import lone_outliers
from besovnet.wording import figure, percent

TINY = 1e-300
Tile = tuple[str, str, str]  # a headline figure, between its name and a comparison


class Given(Protocol):
    """y as the user gave it, with one value for each row of X."""

    @property
    def title(self) -> str: ...

    @property
    def order(self) -> pd.Index | None:
        """The levels of an ordered category."""

    def place(self, row: int) -> str: ...

    def numbers(self) -> np.ndarray: ...

    def labels(self) -> np.ndarray: ...


class Scores(NamedTuple):
    """Averages over the held-out rows. RMSE, CRPS and the width are in y's units."""

    rmse: float
    log_score: float  # the mean log predictive density: higher is better
    crps: float
    coverage: float  # the share of y within the predictive interval
    interval_width: float


@dataclass(frozen=True, eq=False)
class Outcome(ABC):
    family: type[Likelihood]
    labels: np.ndarray = field(default_factory=lambda: np.zeros(0))  # of the classes, as y counts
    settings: LikelihoodSettings = LikelihoodSettings("")  # noqa: RUF009

    name: ClassVar[str]
    families: ClassVar[tuple[type[Likelihood], ...]]
    # The commands and the report have a set of columns and plots for each form.
    form: ClassVar[str] = "values"
    # By their names in `diagnostics`: the checks of the held-out rows, and the summary's remarks.
    checks: ClassVar[tuple[str, ...]] = ("intervals", "noise", "weights", "stray rows")
    remarks: ClassVar[tuple[str, ...]] = ("levels", "law")
    traces: ClassVar[tuple[str, ...]] = ("noise_sd", "log_likelihood")  # worth showing
    has_spikes: ClassVar[bool] = True  # a lone y can lie far from its neighbours by mistake
    # The options of a prediction that mean nothing here, each with the reason.
    unused: ClassVar[dict[str, str]] = {
        "exposure": (
            marked(
                'An exposure multiplies the mean of a count. Use {family="negbin"}, "poisson" or '
                '"hurdle", or fit y over the exposure, with the exposure as the weight.'
            )
        )
    }
    # Of several networks, the one that the report draws, and what it says of the rest.
    drawn_network: ClassVar[int] = -1
    other_networks: ClassVar[str] = "Each of the other classes has a network of its own."
    size: ClassVar[str] = "exposure"  # the argument that multiplies the mean
    needs: ClassVar[tuple[str, ...]] = ()  # the arguments without which y means nothing
    takes: ClassVar[tuple[str, ...]] = ()  # ... and further ones
    predictions: ClassVar[tuple[str, ...]] = ()  # beside the usual: each is a method predict_<name>
    has_levels: ClassVar[bool] = True  # a group's mean of the targets says what its own level is

    task: ClassVar[str] = "Regression"
    score: ClassVar[str] = "rmse"  # the headline figure, for programs
    score_title: ClassVar[str] = "error (RMSE)"  # ... and for people
    whole: ClassVar[str] = "the variance"  # what a fit explains a share of
    constant: ClassVar[str] = "a constant"  # the two baselines
    linear: ClassVar[str] = "a linear fit"
    weight_meaning: ClassVar[str] = "precisions"
    difference_unit: ClassVar[str] = ""
    ratio_name: ClassVar[str] = ""  # of an effect on the scale of the link, if that is not y's own
    has_known_variance: ClassVar[bool] = False  # the law's can be trusted over the residuals'
    interaction_remark: ClassVar[str] = ""
    coverage_remark: ClassVar[str] = ""
    ratio_floor: ClassVar[float | None] = None  # an axis of y may be logarithmic above it
    is_share: ClassVar[bool] = False  # an axis of the mean is in percent
    slight: ClassVar[float] = 0.0  # a difference in the mean that a plot need not magnify
    least_noise: ClassVar[float] = TINY  # an sd that differences are worth measuring by

    # Reading y

    def read(self, given: Given, rows: np.ndarray) -> tuple[Outcome, np.ndarray]:
        """Check y at these rows. Return the outcome that it shows, and its values there."""
        return self, given.numbers()[rows]

    def read_new(self, given: Given) -> np.ndarray:
        """y at rows that are to be scored."""
        return given.numbers()

    def completed(
        self, data: Observations, given: Mapping[str, Given], rows: np.ndarray
    ) -> Observations:
        """With what else was `given` of these rows, checked. Their `size` comes as the exposure."""
        return data

    def check(self, data: Observations) -> None:  # noqa: B027
        """Refuse training rows from which nothing can be learned."""

    def is_constant(self, data: AnyRows) -> bool:
        return bool(np.all(data.y == data.y[0]))

    def settled(
        self, settings: LikelihoodSettings, chosen: Mapping[str, Any]
    ) -> LikelihoodSettings:
        """The likelihood's figures, with any that the estimator's settings fix."""
        return settings

    def under(self, settings: LikelihoodSettings) -> Self:
        return replace(self, settings=settings)

    def at_time(self, time: float) -> Self:
        """The outcome whose mean response is the survival at this time."""
        raise InputError("A time is for a survival model, and this is none. Leave it out.")

    def allows(self, y: np.ndarray) -> bool:
        """Whether `read` could have returned these values."""
        return True

    def labelled(self, labels: np.ndarray) -> Self:
        return replace(self, labels=labels)

    def decoded(self, y: np.ndarray) -> np.ndarray:
        """The reverse of `read`."""
        return y

    def original(self, data: Observations) -> np.ndarray:
        """The rows' y, as the user knows it."""
        return self.decoded(data.y)

    def as_given(self, y: np.ndarray) -> Any:
        """Values that `read` would take for this outcome again."""
        return self.decoded(y)

    def arguments(self, data: Observations) -> tuple[Any, dict[str, Any]]:
        """The y and the keywords with which a fit would read these rows again."""
        exposure = {} if data.exposure is None else {"exposure": data.exposure}
        return self.as_given(data.y), {"sample_weight": data.weight, **exposure}

    def outliers(self, data: Observations) -> np.ndarray:
        """A mask of the rows whose y looks like a mistake."""
        return lone_outliers(data.inputs, data.y)

    # What a weight means

    def cases(self, data: AnyRows) -> np.ndarray:
        """How many equal rows each one stands for."""
        return np.ones(len(data))

    def counts(self, data: AnyRows) -> np.ndarray:
        """How much each row counts in an average of the mean response."""
        return self.cases(data)

    def precisions(self, data: AnyRows) -> np.ndarray:
        """What divides the variance of each row's noise."""
        return data.weights / self.cases(data)

    def repeats(self, data: AnyRows) -> np.ndarray:
        """How many independent cases each row stands for."""
        return np.where(data.is_free, np.maximum(self.cases(data), 1), 1.0)

    def lines(self, data: Observations) -> tuple[Observations, np.ndarray]:
        """The fewest rows that have the same likelihood, and each row's place among them."""
        return data, np.arange(len(data))

    def doubts(self, data: Observations) -> list[str]:
        """Warnings about the weights."""
        return []

    # Scoring held-out rows

    def targets(self, data: AnyRows) -> np.ndarray:
        return data.y[None]

    def overall(self, values: np.ndarray, focus: int = -1) -> np.ndarray:
        """One figure for each row, from targets or means."""
        return values[..., focus, :]

    def seen(self, data: AnyRows, focus: int) -> np.ndarray:
        """(rows,): values whose mean is the mean response."""
        return self.targets(data)[focus] / data.exposures

    def strata(self, y: np.ndarray) -> np.ndarray | None:
        """What the folds of a cross-validation must each have their share of."""
        return None

    def losses(self, targets: np.ndarray, means: np.ndarray) -> np.ndarray:
        """Each row's loss, which is least on average at the true mean. `means` may have draws."""
        return squared_errors(targets, means)

    def headline(self, loss: float, scale: float) -> float:
        """The figure named by `score`, from the mean loss."""
        return scale * math.sqrt(loss)

    def explained(self, loss: float, constant: float) -> float:
        """The share of `whole`, from the mean loss and the constant's."""
        return 1 - loss / constant

    def profile(self, distribution: Distribution) -> np.ndarray:
        """(draws, figures, rows): what some scores need beside the means."""
        return distribution.expectations[:, :0]

    def profile_scores(self, data: AnyRows, profile: np.ndarray, ranks: bool) -> dict[str, float]:
        """Without `ranks` the profile is a constant's."""
        return {}

    def further_scores(
        self, targets: np.ndarray, means: np.ndarray, weights: np.ndarray, cells: np.ndarray | None
    ) -> dict[str, float]:
        """Beside the headline and the RMSE. Rows with one number in `cells` must tie."""
        return {}

    def best_constant(self, mean: np.ndarray, constant: np.ndarray, weights: np.ndarray) -> Any:
        """The `constant` baseline, moved so that it averages to the rows' own `mean`."""
        return np.broadcast_to(mean, constant.shape)

    def rank_correlation(self, y: np.ndarray, means: np.ndarray) -> float:
        """A second sign of skill, which a few huge errors cannot hide; or 0."""
        return float(stats.spearmanr(y, means).statistic) if np.ptp(y) and np.ptp(means) else 0.0

    def chance_size(self, means: np.ndarray) -> np.ndarray | float:
        """How the errors of a constant differ in size from row to row."""
        return 1.0

    def scaled_errors(self, errors: np.ndarray, sds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The errors by how unusual they are where they fall, and what each was divided by.

        None counts for more than 4 of their sds, or a few rows would decide every comparison.
        """
        sizes = np.sqrt(sds**2 + np.median(sds**2))
        limit = 4 * np.sqrt(np.mean((errors / sizes) ** 2))
        return np.clip(errors / sizes, -limit, limit), sizes

    def in_noise_sds(self, means: np.ndarray, sds: np.ndarray) -> np.ndarray:
        """Means on a scale where one case's noise has an sd of 1."""
        return means / np.maximum(sds, 1e-100)

    def residual_sizes(self, sds: np.ndarray, data: StandardRows) -> np.ndarray:
        """What makes residuals alike on the `levelled` scale."""
        return 1 / np.sqrt(self.precisions(data))

    def tracked(self, means: np.ndarray, log_likelihood: np.ndarray) -> np.ndarray:
        """(draws, rows): what the chains must agree on."""
        return means[:, 0]

    def mass(self, y: np.ndarray, log_density: np.ndarray) -> np.ndarray:
        """The probability of exactly the observed value."""
        return np.zeros(len(log_density))

    def moved(self, y: np.ndarray, old: np.ndarray, new: np.ndarray) -> tuple[Any, Any] | None:
        """y with the same errors about `new` means, and the log Jacobian; None if there is none."""
        return y + new - old, 0.0

    @abstractmethod
    def baseline(self, training: StandardRows, new: StandardRows) -> Distribution:
        """The law of y at the new rows by a linear model, which with no inputs is a constant."""

    def judge_of(self, fold: Outcome) -> Outcome:
        """The outcome whose `row_figures` judge the fit of one fold."""
        return fold

    def row_figures(self, distribution: Distribution, y: np.ndarray, level: float) -> np.ndarray:
        """(figures, rows) for a cross-validation. The first are the means."""
        log_density, cdf = distribution.log_density(y), distribution.cdf(y)
        width = distribution.quantile((1 + level) / 2) - distribution.quantile((1 - level) / 2)
        covered = coverage_of(np.array([cdf - self.mass(y, log_density), cdf]), level)
        return np.array([distribution.mean, log_density, distribution.crps(y), covered, width])

    def figures_from(self, fold: Outcome, figures: np.ndarray, center: float, scale: float) -> Any:
        """A fold's `row_figures` in the terms of the whole table."""
        factors, offsets = [scale, 1, scale, 1, scale], [center, -math.log(scale), 0, 0, 0]
        return figures * np.array(factors)[:, None] + np.array(offsets)[:, None]

    def encoded(self, values: np.ndarray) -> np.ndarray:
        """The reverse of `decoded`, with NaN for a value that the outcome lacks."""
        return values

    def summed(
        self, figures: np.ndarray, data: Observations, shares: np.ndarray, ranks: bool
    ) -> Any:
        """A cross-validation's scores. Without `ranks` the figures are a constant's."""
        weights = shares * data.weights / data.weights.max()
        rmse = np.hypot.reduce((data.y - figures[0]) * np.sqrt(weights / weights.sum()), initial=0)
        # A weight that is a precision is in the row's law already.
        others = np.average(figures[1:], axis=1, weights=shares * self.cases(data))
        return Scores(float(rmse), *others.tolist())

    def on_coverage(self, scores: Any, errors: Any, level: float) -> str:
        held = f" The {100 * level:g}% intervals hold {percent(scores.coverage)} of the rows"
        is_short = level - scores.coverage > max(0.03, 2 * errors.coverage)
        return f"{held}: they are too narrow." if is_short else f"{held}."

    # Scales

    def levelled(self, means: np.ndarray) -> np.ndarray:
        """On the scale where the noise is about equally large at every mean."""
        return means

    def link(self, means: np.ndarray) -> np.ndarray:
        """On a scale without limits."""
        return means

    def unlink(self, values: np.ndarray) -> np.ndarray:
        return values

    def shifted(self, means: np.ndarray, shift: np.ndarray) -> np.ndarray:
        """Means moved on the scale of their link, so that a probability or a rate stays one."""
        return self.unlink(self.link(means) + shift)

    def sensitivity(self, means: np.ndarray) -> np.ndarray:
        """The derivative of `shifted` with respect to the shift."""
        return np.ones_like(means)

    def tilted(self, means: np.ndarray, shift: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows' `overall` means when the mean response is shifted, and their slopes."""
        moved = self.shifted(means, shift)
        return moved, self.sensitivity(moved)

    def efficiency(self, means: np.ndarray, variances: np.ndarray, data: AnyRows) -> np.ndarray:
        """What a residual is best multiplied by, to estimate a shift."""
        return self.tilted(means, np.zeros(1))[1] / (variances + TINY)

    def shift_unit(self, variances: np.ndarray) -> float:
        """A large shift, given the variances of y."""
        return self.shift_sd

    def effect_link(self, means: np.ndarray) -> np.ndarray:
        """The scale on which the difference is the log of `ratio_name`."""
        return self.link(means)

    def for_ratios(self) -> Self:
        """The outcome whose mean response that scale takes."""
        return self

    def link_name(self, target: str, focus: int) -> str:
        return f"log {self.response_name(target, focus)}"

    shift_sd: ClassVar[float] = math.inf  # how large a shift can be believed to be

    # Words

    @property
    def responses(self) -> list[Any]:
        """The labels of the means that must each be asked about, if one does not tell all."""
        return []

    def titled(self, target: str) -> str:
        """What y is called, once it has been read."""
        return target

    def response_name(self, target: str, focus: int) -> str:
        """What the mean response is, for a title or an axis."""
        return target

    def output_name(self, target: str) -> str:
        """What the `drawn_network` gives."""
        return target

    def on_scores(self, scores: pd.DataFrame) -> str:
        """A sentence on the `further_scores`."""
        return ""

    def spread(self, sd: float, scale: float) -> str:
        """An sd on the scale of the link."""
        return figure(scale * sd)

    def difference(self, value: float) -> str:
        """Of the mean response, in `difference_unit`."""
        return figure(value)

    def level(self, value: float, scale: float) -> str:
        """A value of the mean response."""
        return figure(value)

    def observed(self, row: Observations, scale: float) -> str:
        return self.level(float(self.seen(row, -1)[0]), scale)

    def tiles(self, scores: pd.DataFrame, explained: Tile, inside: Tile) -> list[Tile]:
        """The three figures that lead the report's checks."""
        return [explained, self._tile(self.score_title, scores.loc[self.score], figure), inside]

    def residuals(self, errors: np.ndarray, data: Observations) -> np.ndarray | None:
        """Those to plot, or None where their spread is meant to differ from row to row."""
        return None

    def exported(self, means: np.ndarray, noise_sd: np.ndarray) -> dict[str, tuple[Any, list[str]]]:
        """For ArviZ: each variable's draws and dimensions, from (draws, responses, rows)."""
        sd = (noise_sd, ["row"]) if noise_sd.shape[1] > 1 else (noise_sd[:, 0], [])
        return {"f": (means[:, 0], ["row"]), "noise_sd": sd}

    def _tile(self, name: str, values: Any, form: Any) -> Tile:
        ours, linear, constant = map(form, values)
        beside = f"{linear} for {self.linear}, {constant} for {self.constant}"
        return name[0].upper() + name[1:], ours, beside


def squared_errors(targets: np.ndarray, means: np.ndarray) -> np.ndarray:
    return np.sum((targets - means) ** 2, axis=-2)


def coverage_of(cdf_limits: np.ndarray, level: float) -> np.ndarray:
    """Whether each row is inside its central interval.

    A discrete y takes up a stretch of the cdf, and counts by the part of that which is inside.
    This is the mean of the randomised probability integral transform, so it holds the level.
    """
    (lower, upper), low, high = cdf_limits, (1 - level) / 2, (1 + level) / 2
    inside, width = np.clip(upper, low, high) - np.clip(lower, low, high), upper - lower
    return np.divide(inside, width, out=1.0 * ((low <= upper) & (upper <= high)), where=width > 0)
