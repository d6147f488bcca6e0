"""A share from 0 to 1, which is either measured or counted as successes out of trials."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from scipy import special

from besovnet.errors import InputError, marked
from besovnet.likelihoods.base import Likelihood
from besovnet.likelihoods.beta import Beta
from besovnet.likelihoods.binomial import Binomial
from besovnet.likelihoods.distribution import Distribution
from besovnet.likelihoods.poisson import is_count
from besovnet.model.observations import AnyRows, Observations, StandardRows
from besovnet.outcomes.base import Outcome
from besovnet.outcomes.newton import linear_baseline
from besovnet.outcomes.parts.links import LEAST_PROBABILITY, Logit
from besovnet.outcomes.parts.losses import Deviance
from besovnet.outcomes.parts.readers import NO_EXPOSURE, NO_WEIGHTS, Given, NumberReader, Reader
from besovnet.outcomes.parts.residuals import Discrete
from besovnet.outcomes.parts.scoring import NumberScoring
from besovnet.outcomes.parts.weights import Frequencies
from besovnet.outcomes.parts.wording import MULTIPLIES, Percentages


def _binomial_deviance(targets: np.ndarray, means: np.ndarray) -> np.ndarray:
    """It judges the mean of a share, whatever the distribution about it."""
    means = np.clip(means, LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
    return 2 * (special.kl_div(targets, means) + special.kl_div(1 - targets, 1 - means))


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
    link = Logit()
    residuals = Discrete(has_known_variance=False, atoms=(0, 1))
    scoring = NumberScoring(Deviance(_binomial_deviance), weights, residuals)
    wording = Percentages(
        constant="a constant",
        linear="a logistic model",
        remarks=("levels", "distribution"),
        interaction_remark=MULTIPLIES,
        coverage_remark=" A value with a chance of its own is partly inside.",
        drawn_network=0,
        other_networks="Exact 0s and 1s have a network of their own.",
    )

    def outliers(self, data: Observations) -> np.ndarray:
        return np.zeros(len(data), bool)

    def baseline(self, training: StandardRows, new: StandardRows) -> Distribution:
        likelihood = self.family(self.settings)
        return linear_baseline(likelihood, training, new, self.weights.repeats(training))


class _SuccessReader(Reader):
    """As in R's glm, y becomes the share of successes, and the trials multiply the row's weight."""

    size, needs = "trials", ("trials",)

    def values(self, given: Given) -> np.ndarray:
        return given.numbers()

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
    residuals = Discrete(has_known_variance=False)
    scoring = NumberScoring(Shares.scoring.loss, weights, residuals)
    wording = replace(Shares.wording, constant="a constant chance", target_suffix=" per trial")
