"""An amount: a positive number, or one that may also be exactly 0."""

from dataclasses import replace
from typing import ClassVar, cast

import numpy as np

from besovnet.errors import InputError, marked
from besovnet.likelihoods.base import Likelihood
from besovnet.likelihoods.distribution import Distribution
from besovnet.likelihoods.hurdle import FlexibleHurdle, Hurdle
from besovnet.likelihoods.lognormal import (
    Exponentiated,
    FlexibleLognormal,
    Lognormal,
    LognormalSettings,
)
from besovnet.model.observations import Observations, StandardRows
from besovnet.outcomes.base import Outcome
from besovnet.outcomes.newton import linear_baseline
from besovnet.outcomes.outliers import high_outliers
from besovnet.outcomes.parts.links import TINY, Log
from besovnet.outcomes.parts.losses import Deviance
from besovnet.outcomes.parts.readers import NO_EXPOSURE, NO_WEIGHTS, Given, NumberReader
from besovnet.outcomes.parts.residuals import Discrete, Multiplicative
from besovnet.outcomes.parts.scoring import NumberScoring
from besovnet.outcomes.parts.weights import Frequencies, Precisions
from besovnet.outcomes.parts.wording import MULTIPLIES, Wording
from besovnet.outcomes.ridge import with_normal_noise

_FEWEST_AMOUNTS = 3  # With fewer, none can be shown to be far out.


def _gamma_deviance(targets: np.ndarray, means: np.ndarray) -> np.ndarray:
    """It judges an error by its ratio to the amount."""
    ratios = np.clip(targets / np.maximum(means, TINY), 1e-100, 1e100)
    return 2 * (ratios - 1 - np.log(ratios))


def _tweedie_deviance(targets: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Its power is 1.5, halfway between Poisson's and the gamma's."""
    roots = np.sqrt(np.maximum(means, TINY))
    return 4 * (np.sqrt(targets) - roots) ** 2 / roots


class Amounts(Outcome):
    name = "amount"
    families: ClassVar[tuple[type[Likelihood], ...]] = (FlexibleLognormal, Lognormal)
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
    link = Log("ratio of means")
    residuals = Multiplicative()
    scoring = NumberScoring(Deviance(_gamma_deviance), weights, residuals)
    wording = Wording(
        constant="a constant",
        linear="a log-linear model",
        remarks=("levels", "distribution"),
        interaction_remark=MULTIPLIES,
        drawn_network=0,
        other_networks="The spread of the amounts has a network of its own.",
        log_axis_floor=0.0,
    )

    def outliers(self, data: Observations) -> np.ndarray:
        return high_outliers(data.inputs, data.y)

    def baseline(self, training: StandardRows, new: StandardRows) -> Distribution:
        """A regression of log y, whose means are rescaled by Duan's smearing estimate."""
        noise = Lognormal(LognormalSettings(Lognormal.kind))
        logs = replace(training, y=np.log(training.y))
        seen, found = (with_normal_noise(noise, logs, rows) for rows in (training, new))
        factor = float(np.average(training.y / seen.mean, weights=training.weights))
        return replace(cast(Exponentiated, found), factor=factor)


class _HurdleReader(NumberReader):
    def read(self, given: Given, rows: np.ndarray, family: str) -> np.ndarray:
        if not (y := super().read(given, rows, family)).any():
            raise InputError(f"{given.title} is 0 in every row. A fit needs some positive amounts.")
        return y


class ZeroOrAmount(Outcome):
    name = "amount"
    families = (FlexibleHurdle, Hurdle)
    checks = ("intervals", "total")
    predictions = ("chance_positive", "mean_if_positive")
    reader = _HurdleReader(
        NO_WEIGHTS,
        lambda y: y >= 0,
        marked('must be 0 or positive. For amounts of either sign, use {family="gaussian"}.'),
    )
    weights = Frequencies()
    link = Amounts.link
    residuals = Discrete(has_known_variance=False, atoms=(0,))
    scoring = NumberScoring(
        Deviance(_tweedie_deviance, title="Tweedie deviance", is_by_exposure=True),
        weights,
        residuals,
    )
    wording = replace(
        Amounts.wording,
        linear="a linear two-part model",
        output_suffix=" if positive",
        coverage_remark=" A zero is inside by the part of its chance that is.",
        drawn_network=1,
        other_networks="The chance and the spread of a positive amount have networks of their own.",
    )

    def outliers(self, data: Observations) -> np.ndarray:
        found, positive = np.zeros(len(data), bool), data.y > 0
        if positive.sum() >= _FEWEST_AMOUNTS:
            found[positive] = high_outliers(data.inputs[positive], data.y[positive])
        return found

    def baseline(self, training: StandardRows, new: StandardRows) -> Distribution:
        return linear_baseline(Hurdle(self.settings), training, new, self.weights.repeats(training))
