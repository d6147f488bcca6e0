"""The arms of a named treatment in a survival model, each with a baseline hazard of its own.

An arm's log baseline departs from the common one by a random walk over the periods, with Cauchy
steps. Most steps are tiny, which draws the arms towards proportional hazards, but any one of them
can be large. So arms may differ early, late or both. Each walk is centred, which leaves the arm's
overall level to the network f.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from besovnet.likelihoods.conditionals import Curved, LogLikelihood

SCALE = 1.0  # of the Cauchy prior on an arm's change from the first period to the last
# These two keep the sampler's approximation finite. They do not change what it samples.
_RIDGE, _REACH = 1e-4, 3.0
_NEAR = 0.5  # A row whose inputs are farther than this from every arm's belongs to none.


@dataclass(frozen=True)
class Arms:
    inputs: tuple[int, ...]  # the positions of the inputs that encode the treatment
    codes: tuple[tuple[float, ...], ...]  # for each arm, the values of those inputs

    def __post_init__(self) -> None:
        if np.shape(self.codes)[1:] != (len(self.inputs),):
            raise ValueError("the arms do not match their inputs")

    def of(self, inputs: np.ndarray) -> np.ndarray:
        """Each row's arm, or -1 where its treatment is missing or new."""
        distances = np.linalg.norm(inputs[:, None, list(self.inputs)] - self.codes, axis=2)
        return np.where(distances.min(axis=1) < _NEAR, distances.argmin(axis=1), -1)


def updated_walk(
    walk: np.ndarray, likelihood: Curved, guess: np.ndarray, shared: int, rng: Generator
) -> np.ndarray:
    """Draw one arm's departures, (periods,), which average 0 over the first `shared` periods.

    A Cauchy step is Gaussian given a gamma precision, which is drawn first. Newton's method then
    goes from `guess`, which must not depend on the present walk, to a Gaussian approximation of the
    steps' conditional. Elliptical slice sampling makes up for the error of that approximation.
    """
    steps = np.diff(walk)
    if not len(steps):
        return walk
    precisions = 2 * rng.standard_exponential(len(steps)) / ((SCALE / len(steps)) ** 2 + steps**2)
    sums = np.tri(len(walk), len(steps), -1)
    sums -= sums[:shared].mean(axis=0)
    point = guess
    for _ in range(2):
        score, information = likelihood.derivatives(point)
        curvature = sums.T * information @ sums + np.diag(precisions + _RIDGE)
        centre = np.linalg.solve(curvature, (score + information * point) @ sums)
        point = np.clip(sums @ centre, guess - _REACH, guess + _REACH)

    def excess(offsets: np.ndarray) -> float:
        """The log of the true conditional over the approximate one."""
        at = centre + offsets
        squares = offsets @ curvature @ offsets - precisions @ at**2
        return likelihood.log_likelihood(sums @ at) + squares / 2

    other = np.linalg.solve(np.linalg.cholesky(curvature).T, rng.standard_normal(len(steps)))
    return sums @ (centre + _elliptical_slice(steps - centre, other, excess, rng))


def _elliptical_slice(
    present: np.ndarray, other: np.ndarray, excess: LogLikelihood, rng: Generator
) -> np.ndarray:
    """One step of Murray, Adams and MacKay (2010). `other` is a draw from the centred Gaussian."""
    height, angle = excess(present) - rng.standard_exponential(), rng.uniform(0, 2 * math.pi)
    low, high = angle - 2 * math.pi, angle
    while angle and not excess(math.cos(angle) * present + math.sin(angle) * other) >= height:
        low, high = (angle, high) if angle < 0 else (low, angle)
        angle = rng.uniform(low, high)
    return math.cos(angle) * present + math.sin(angle) * other
