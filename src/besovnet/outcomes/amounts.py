"""A positive amount. The gamma deviance judges an error by its ratio to the amount."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from besovnet.errors import InputError, argument, marked
from besovnet.likelihoods.base import Likelihood
from besovnet.likelihoods.distribution import Distribution
from besovnet.likelihoods.lognormal import Lognormal, LognormalSettings
from besovnet.model.observations import Observations, StandardRows
from besovnet.outcomes.base import TINY, Given, Outcome
from besovnet.outcomes.ridge import with_normal_noise


class Amounts(Outcome):
    name = "amount"
    families: ClassVar[tuple[type[Likelihood], ...]] = (Lognormal,)
    requirement: ClassVar[str] = "must be positive. " + marked(
        'If it holds zeros, use {family="hurdle"}, or "negbin" for counts'
    )
    checks: ClassVar[tuple[str, ...]] = (*Outcome.checks, "total")
    score = score_title = "deviance"
    whole = "the deviance"
    linear = "a log-linear model"
    interaction_remark = " Effects that multiply, as on odds and rates, interact on this scale too."
    ratio_name = "ratio of means"
    ratio_floor: ClassVar[float | None] = 0.0
    shift_sd = 1.0  # odds or a rate are seldom wrong by more than a factor of e²

    def impossible(self, y: np.ndarray) -> np.ndarray:
        return y <= 0

    def read(self, given: Given, rows: np.ndarray) -> tuple[Outcome, np.ndarray]:
        y = given.numbers()[rows]
        if len(bad := np.flatnonzero(self.impossible(y))):
            raise InputError(
                f"{given.title} is {y[bad[0]]:.10g} in {given.place(rows[bad[0]])}, but with "
                + argument("family", self.family.kind)
                + " it "
                + self.requirement
                + "."
            )
        return self, y

    def allows(self, y: np.ndarray) -> bool:
        return not self.impossible(y).any()

    def outliers(self, data: Observations) -> np.ndarray:
        return super().outliers(data) & (data.y > np.median(data.y))

    def losses(self, targets: np.ndarray, means: np.ndarray) -> np.ndarray:
        ratios = np.clip(targets / np.maximum(means, TINY), 1e-100, 1e100)
        return 2 * np.sum(ratios - 1 - np.log(ratios), axis=-2)

    def headline(self, loss: float, scale: float) -> float:
        return loss

    def moved(self, y: np.ndarray, old: np.ndarray, new: np.ndarray) -> tuple[Any, Any] | None:
        shift = self.link(new) - self.link(old)
        return self.shifted(y, shift), shift

    def baseline(self, training: StandardRows, new: StandardRows) -> Distribution:
        return with_normal_noise(
            Lognormal(LognormalSettings(Lognormal.kind)),
            replace(training, y=np.log(training.y)),
            new,
        )

    def levelled(self, means: np.ndarray) -> np.ndarray:
        return self.link(means)

    def link(self, means: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(means, TINY))

    def unlink(self, values: np.ndarray) -> np.ndarray:
        return np.exp(np.minimum(values, -math.log(TINY)))

    def sensitivity(self, means: np.ndarray) -> np.ndarray:
        return means

    def spread(self, sd: float, scale: float) -> str:
        return f"{sd:.2g} in the log of the mean"
