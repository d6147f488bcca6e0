"""A real number."""

from __future__ import annotations

import numpy as np

from besovnet.likelihoods.auto import Auto
from besovnet.likelihoods.distribution import Distribution
from besovnet.likelihoods.flexible import Flexible
from besovnet.likelihoods.gaussian import Gaussian, GaussianSettings
from besovnet.likelihoods.student import Student
from besovnet.likelihoods.varying import Varying
from besovnet.model.observations import AnyRows, Observations, StandardRows
from besovnet.outcomes.base import TINY, Outcome
from besovnet.outcomes.ridge import with_normal_noise
from besovnet.wording import figure, place


class Numbers(Outcome):
    name = "number"
    families = (Auto, Gaussian, Student, Varying, Flexible)
    remarks = ("levels", "noise")
    slight = 0.05

    def baseline(self, training: StandardRows, new: StandardRows) -> Distribution:
        return with_normal_noise(Gaussian(GaussianSettings()), training, new)

    def residual_sizes(self, sds: np.ndarray, data: StandardRows) -> np.ndarray:
        return sds

    def efficiency(self, means: np.ndarray, variances: np.ndarray, data: AnyRows) -> np.ndarray:
        """A fitted variance is too rough to weigh rows by."""
        return data.weights / (np.mean(data.weights * variances) + TINY)

    def shift_unit(self, variances: np.ndarray) -> float:
        return float(np.sqrt(variances.mean() + TINY))

    def level(self, value: float, scale: float) -> str:
        """With the digits that tell rows apart, even where y is far from 0."""
        return place(value, scale / 10) if abs(value) > 10 * scale else figure(value)

    def residuals(self, errors: np.ndarray, data: Observations) -> np.ndarray | None:
        return errors if data.weight is None else None
