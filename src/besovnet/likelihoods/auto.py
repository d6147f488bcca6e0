"""The default for a real y: a stack of plain Gaussian noise and flexible noise.

Under Gaussian noise a network fits a spike to each outlier. Noise with heavy tails explains the
outliers, but it explains real spikes away too. No chain crosses between those two accounts, so
both are sampled, and held-out rows decide how many chains each keeps.
"""

from dataclasses import replace

import numpy as np

from besovnet.likelihoods.base import Parameters, Standardisation
from besovnet.likelihoods.flexible import SDS, Flexible, FlexibleSettings
from besovnet.likelihoods.gaussian import Gaussian
from besovnet.likelihoods.limits import Limits
from besovnet.model.observations import Observations, StandardRows

# The floor is this share of y's resolution. The density of a tied value, times the resolution, is
# then at most 1, as a probability should be.
_FLOOR = 0.4
_TIED_SHARE, _FEWEST_TIES = 0.02, 3
_END_SHARE, _MOST_OF_ONE_ROW = 0.1, 0.2
_LEAST_FLOOR = 1e-4


class Auto(Flexible):
    """Gaussian noise is a special case of flexible noise, so one distribution serves both."""

    kind = "auto"
    title = "chosen by held-out rows"
    members = (Gaussian.kind, Flexible.kind)
    allows_stack = True

    @property
    def shared_noise(self) -> Flexible:
        return Flexible(replace(self.settings, kind=Flexible.kind, is_cut=True))

    @classmethod
    def standardisation(cls, data: Observations, sd: float | None = None) -> Standardisation:
        standardised = super().standardisation(data, sd)
        y = (data.y - standardised.center) / standardised.scale
        floor = float(f"{max(_FLOOR * _resolution(y), _LEAST_FLOOR):.6g}")
        settings = FlexibleSettings(**vars(standardised.settings), floor=floor, is_cut=_cuts(y))
        return standardised._replace(settings=settings, limits=Limits.of(y))

    def start(self, data: StandardRows) -> Parameters:
        """The parameters that make flexible noise Gaussian, which the Gaussian draws are given."""
        return super().start(data) | {"shares": 1.0 * (SDS == 1), "floor": np.array(0.0)}


def _cuts(y: np.ndarray) -> bool:
    """Whether to fit f by least squares, given a standardised y.

    A point mass at an end of y calls for that, if it is large enough for a change in it to move the
    mean. But where one row holds much of the variance, least squares would follow that row.
    """
    at_an_end = max(np.sum(y == y.min()), np.sum(y == y.max()))
    has_mass = at_an_end >= max(_FEWEST_TIES, _END_SHARE * len(y))
    return bool(has_mass and np.max(y**2) < _MOST_OF_ONE_ROW * np.sum(y**2))


def _resolution(y: np.ndarray) -> float:
    """The width that the commonest value of y stands for, or 0 if y has few ties.

    On a grid it is the step. For a point mass at zero it reaches a quarter of the way into the
    rest.
    """
    values, counts = np.unique(y, return_counts=True)
    ties, distances = counts.max(), np.abs(y - values[counts.argmax()])
    others = np.sort(distances[distances > 0])
    if ties < max(_FEWEST_TIES, _TIED_SHARE * len(y)) or not len(others):
        return 0.0
    return float(others[min(ties, len(others)) // 4])
