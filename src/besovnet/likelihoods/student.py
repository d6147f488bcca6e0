"""Student-t noise, as Gaussian noise with a gamma weight for each row."""

from typing import ClassVar

import numpy as np
from numpy.random import Generator
from scipy import special

from besovnet.likelihoods.base import Conditionals, Parameters
from besovnet.likelihoods.gaussian import Gaussian
from besovnet.model.observations import StandardRows

# The degrees of freedom are one of these, each equally likely a priori.
DFS = np.array([2.5, 3.0, 4.0, 6.0, 10.0, 20.0, 50.0])
_FAR = 30.0  # in sds of the other values of y


class Student(Gaussian):
    kind = "student"
    title = "Student-t"
    has_heavy_tails = True
    exported = ("noise_df",)
    ranges: ClassVar = Gaussian.ranges | {"noise_df": (2, np.inf)}

    def guesses(self, data: StandardRows) -> np.ndarray:
        """The tails will explain a value that is far out, so it is no guide to f."""
        return np.where(np.abs(data.y) > _FAR, 0.0, data.y)[None]

    def start(self, data: StandardRows) -> Parameters:
        return super().start(data) | {"noise_df": np.array(DFS[-1])}

    def conditionals(
        self, parameters: Parameters, data: StandardRows, fitted: np.ndarray, rng: Generator
    ) -> Conditionals:
        """Draw the degrees of freedom with the gamma weights integrated out, then those, then σ."""
        squares = data.weights * ((data.y - fitted[0]) / parameters["noise_scale"]) ** 2
        scores = -(DFS + 1) / 2 * np.log1p(squares / DFS[:, None]).sum(axis=1)
        scores -= len(squares) * (np.log(DFS) / 2 + special.betaln(DFS / 2, 0.5))
        df = float(DFS[np.argmax(scores + rng.gumbel(size=len(DFS)))])
        parameters["noise_df"] = np.array(df)
        weights = 2 * rng.standard_gamma((df + 1) / 2, len(squares)) / (df + squares)
        yield 0, self._with_new_scale(parameters, data.y, fitted[0], data.weights * weights, rng)
