"""The outcomes whose y is one number: any real number, an amount, a count or a share."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self, cast

import numpy as np

from besovnet.errors import InputError, marked
from besovnet.likelihoods import lognormal
from besovnet.likelihoods.base import Likelihood
from besovnet.likelihoods.beta import Beta
from besovnet.likelihoods.binomial import Binomial
from besovnet.likelihoods.counts import NegativeBinomial, Poisson, is_count
from besovnet.likelihoods.distribution import Distribution
from besovnet.likelihoods.flexible import Auto, Flexible
from besovnet.likelihoods.gaussian import Gaussian, GaussianSettings, Student, Varying
from besovnet.likelihoods.hurdle import FlexibleHurdle, Hurdle
from besovnet.model.observations import AnyRows, Observations, StandardRows
from besovnet.outcomes import linear
from besovnet.outcomes.base import Outcome
from besovnet.outcomes.outliers import GAP, high_outliers, lone_outliers
from besovnet.outcomes.parts import links, losses
from besovnet.outcomes.parts.readers import NO_EXPOSURE, NO_WEIGHTS, Given, NumberReader, Reader
from besovnet.outcomes.parts.residuals import Continuous, Discrete, Multiplicative
from besovnet.outcomes.parts.scoring import NumberScoring
from besovnet.outcomes.parts.weights import Frequencies, Precisions, Weights
from besovnet.outcomes.parts.wording import Percentages, Wording
from besovnet.wording import figure, place


class _NumberWording(Wording):
    def level(self, value: float, scale: float) -> str:
        """It keeps the digits that tell rows apart, even where y is far from 0."""
        return place(value, scale / 10) if abs(value) > 10 * scale else figure(value)


class Numbers(Outcome):
    name = "number"
    families = (Auto, lognormal.LogScale, Gaussian, Student, Varying, Flexible)
    checks = ("intervals", "noise", "weights", "stray rows")
    reader = NumberReader(NO_EXPOSURE, np.isfinite, "must be finite.")
    weights: Weights = Precisions()
    link = links.Identity()
    residuals = Continuous()
    scoring = NumberScoring(losses.SquaredError(), weights, residuals)
    wording: Wording = _NumberWording(constant="a constant", linear="a linear fit", slight=0.05)

    def outliers(self, data: Observations) -> np.ndarray:
        return lone_outliers(data.inputs, data.y)

    def baseline(self, training: StandardRows, new: StandardRows) -> Distribution:
        return linear.least_squares(Gaussian(GaussianSettings()), training, new)


class Amounts(Outcome):
    name = "amount"
    families = (lognormal.FlexibleLognormal, lognormal.Lognormal)
    checks = ("intervals", "noise", "weights", "stray rows", "total")
    reader = NumberReader(
        NO_EXPOSURE,
        lambda y: y > 0,
        marked(
            'must be positive. If it holds zeros, use {family="hurdle"}, or for counts '
            '{family="negbin"}.'
        ),
    )
    weights = Precisions()
    link = links.Log("ratio of means")
    residuals = Multiplicative()
    scoring = NumberScoring(losses.GammaDeviance(), weights, residuals)
    wording = Wording(constant="a constant", linear="a log-linear model", log_axis_floor=0.0)

    def outliers(self, data: Observations) -> np.ndarray:
        return high_outliers(data.inputs, data.y)

    def baseline(self, training: StandardRows, new: StandardRows) -> Distribution:
        """A regression of log y, whose means are rescaled by Duan's smearing estimate."""
        noise = lognormal.Lognormal(lognormal.LognormalSettings(lognormal.Lognormal.kind))
        logs = replace(training, y=np.log(training.y))
        seen, found = (linear.least_squares(noise, logs, rows) for rows in (training, new))
        factor = float(np.average(training.y / seen.mean, weights=training.weights))
        return replace(cast(lognormal.Exponentiated, found), factor=factor)


class ZeroOrAmount(Outcome):
    name = "amount"
    families = (FlexibleHurdle, Hurdle)
    checks = ("intervals", "total")
    predictions = ("chance_positive", "mean_if_positive")
    reader = NumberReader(
        NO_WEIGHTS,
        lambda y: y >= 0,
        marked('must be 0 or positive. For amounts of either sign, use {family="gaussian"}.'),
    )
    weights = Frequencies()
    link = Amounts.link
    residuals = Discrete(atoms=(0,))
    scoring = NumberScoring(losses.TweedieDeviance(), weights, residuals)
    wording = replace(
        Amounts.wording, linear="a linear two-part model", drawn_network=1, output_name="amount"
    )

    def read(self, given: Given, rows: np.ndarray) -> tuple[Self, np.ndarray]:
        if not given.numbers()[rows].any():
            raise InputError(f"{given.title} is 0 in every row. A fit needs some positive amounts.")
        return super().read(given, rows)

    def outliers(self, data: Observations) -> np.ndarray:
        found, positive = np.zeros(len(data), bool), data.y > 0
        if positive.sum() >= 3:  # Of fewer, none can be shown to be far out.
            found[positive] = high_outliers(data.inputs[positive], data.y[positive])
        return found

    def baseline(self, training: StandardRows, new: StandardRows) -> Distribution:
        repeats = self.weights.repeats(training)
        return linear.by_newton(Hurdle(self.settings), training, new, repeats)


class Counts(Outcome):
    name = "count"
    families = (Poisson, NegativeBinomial)
    checks = ("intervals", "noise")
    reader = NumberReader(
        NO_WEIGHTS,
        is_count,
        marked(
            "must hold counts: whole numbers from 0 to 10¹⁵. For a rate, fit the count and give "
            'the exposure. For other numbers, use {family="gaussian"}.'
        ),
    )
    weights = Frequencies()
    link = links.Log("rate ratio")
    residuals = Discrete()
    scoring = NumberScoring(losses.PoissonDeviance(), weights, residuals)
    wording = Wording(constant="a constant rate", linear="a log-linear model", log_axis_floor=1.0)

    def outliers(self, data: Observations) -> np.ndarray:
        """Counts are scaled down to the median exposure, but never up: one event is no error."""
        found = high_outliers(data.inputs, data.y)
        if data.exposure is None:
            return found
        scaled = np.round(data.y * np.minimum(np.median(data.exposure) / data.exposure, 1))
        found |= high_outliers(data.inputs, scaled)
        excess = scaled - np.median(scaled)
        return found & (excess > GAP * excess[~found].max())

    def baseline(self, training: StandardRows, new: StandardRows) -> Distribution:
        return linear.negative_binomial(training, new, self.weights.repeats(training))


class Shares(Outcome):
    name = "share"
    families: ClassVar[tuple[type[Likelihood], ...]] = (Beta,)
    checks = ("intervals",)
    reader: Reader = NumberReader(
        NO_EXPOSURE | NO_WEIGHTS,
        lambda y: (y >= 0) & (y <= 1),
        marked(
            "must lie from 0 to 1. If these are percentages, divide them by 100. For successes "
            'out of trials, use {family="binomial"}.'
        ),
    )
    weights = Frequencies()
    link = links.Logit()
    residuals = Discrete(atoms=(0, 1))
    scoring = NumberScoring(losses.BinomialDeviance(), weights, residuals)
    wording = Percentages(constant="a constant", linear="a logistic model")

    def outliers(self, data: Observations) -> np.ndarray:
        return np.zeros(len(data), bool)

    def baseline(self, training: StandardRows, new: StandardRows) -> Distribution:
        likelihood = self.family(self.settings)
        return linear.by_newton(likelihood, training, new, self.weights.repeats(training))


class _SuccessReader(Reader):
    """As in R's glm, y becomes the share of successes, and the trials multiply the row's weight."""

    size, needs = "trials", ("trials",)

    def allows(self, y: np.ndarray) -> bool:
        return Shares.reader.allows(y)

    def completed(
        self, data: Observations, given: Mapping[str, Given], rows: np.ndarray
    ) -> Observations:
        trials, y = data.exposures, np.nan_to_num(data.y)
        if len(bad := np.flatnonzero(~is_count(trials))):
            raise InputError(
                f"trials is {trials[bad[0]]:.10g} in {given['trials'].place(rows[bad[0]])}. It "
                "must be a whole number."
            )
        if len(bad := np.flatnonzero(~is_count(y) | (y > trials))):
            raise InputError(
                f"{given['y'].title} is {y[bad[0]]:.10g} in {given['y'].place(rows[bad[0]])}"
                + marked(', but with {family="binomial"} it must count successes, from 0 to that ')
                + f"row's {trials[bad[0]]:.10g} trials. If it is a share, "
                "multiply it by the trials."
            )
        weight = data.weights * trials
        return replace(data, y=data.y / trials, weight=weight, exposure=None, trials=trials)

    def original(self, data: Observations) -> np.ndarray:
        return np.round(data.y * data.sizes)

    def arguments(self, data: Observations) -> tuple[Any, dict[str, Any]]:
        known = {"sample_weight": data.weights / data.sizes, "trials": data.trials}
        return self.original(data), known


class _Trials(Frequencies):
    """A row is one case however many trials it has, but it counts by its trials in an average."""

    def cases(self, data: AnyRows) -> np.ndarray:
        return data.weights / data.sizes

    def counts(self, data: AnyRows) -> np.ndarray:
        return data.weights


class Successes(Shares):
    families = (Binomial,)
    reader = _SuccessReader(Shares.reader.unused)
    weights = _Trials()
    residuals = Discrete()
    scoring = NumberScoring(Shares.scoring.loss, weights, residuals)
    wording = replace(Shares.wording, constant="a constant chance", target_suffix=" per trial")


@dataclass(frozen=True, eq=False, kw_only=True)
class _LinkWording(Wording):
    inner: Outcome

    def mean_name(self, target: str, focus: int) -> str:
        return self.inner.link.title(self.inner.wording.mean_name(target, focus), target)


@dataclass(frozen=True, eq=False, kw_only=True)
class _OnLinkScale(Numbers):
    weights: Weights
    wording: Wording


def on_link_scale(inner: Outcome) -> Outcome:
    """An outcome for questions alone, whose mean response is the link of another's."""
    wording = _LinkWording(constant="", linear="", inner=inner)
    return _OnLinkScale(inner.family, inner.labels, weights=inner.weights, wording=wording)
