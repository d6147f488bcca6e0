"""A real number, and any other outcome's mean on the scale of its link."""

from dataclasses import dataclass

import numpy as np

from besovnet.likelihoods.auto import Auto
from besovnet.likelihoods.distribution import Distribution
from besovnet.likelihoods.flexible import Flexible
from besovnet.likelihoods.gaussian import Gaussian, GaussianSettings
from besovnet.likelihoods.lognormal import LogScale
from besovnet.likelihoods.student import Student
from besovnet.likelihoods.varying import Varying
from besovnet.model.observations import Observations, StandardRows
from besovnet.outcomes.base import Outcome
from besovnet.outcomes.outliers import lone_outliers
from besovnet.outcomes.parts.links import Identity
from besovnet.outcomes.parts.losses import SquaredError
from besovnet.outcomes.parts.readers import NO_EXPOSURE, NumberReader
from besovnet.outcomes.parts.residuals import Continuous
from besovnet.outcomes.parts.scoring import NumberScoring
from besovnet.outcomes.parts.weights import Precisions, Weights
from besovnet.outcomes.parts.wording import Wording
from besovnet.outcomes.ridge import with_normal_noise
from besovnet.wording import figure, place


class _NumberWording(Wording):
    def level(self, value: float, scale: float) -> str:
        """It keeps the digits that tell rows apart, even where y is far from 0."""
        return place(value, scale / 10) if abs(value) > 10 * scale else figure(value)


class Numbers(Outcome):
    name = "number"
    families = (Auto, LogScale, Gaussian, Student, Varying, Flexible)
    checks = ("intervals", "noise", "weights", "stray rows")
    reader = NumberReader(NO_EXPOSURE, np.isfinite, "must be finite.")
    weights: Weights = Precisions()
    link = Identity()
    residuals = Continuous()
    scoring = NumberScoring(SquaredError(), weights, residuals)
    wording: Wording = _NumberWording(
        constant="a constant",
        linear="a linear fit",
        remarks=("levels", "noise"),
        slight=0.05,
        plots_raw_residuals=True,
    )

    def outliers(self, data: Observations) -> np.ndarray:
        return lone_outliers(data.inputs, data.y)

    def baseline(self, training: StandardRows, new: StandardRows) -> Distribution:
        return with_normal_noise(Gaussian(GaussianSettings()), training, new)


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
    wording = _LinkWording(constant="", linear="", remarks=(), inner=inner)
    return _OnLinkScale(inner.family, inner.labels, weights=inner.weights, wording=wording)
