"""Student-t noise, as Gaussian noise with a gamma weight for each row."""

from __future__ import annotations

from typing import ClassVar

import numpy as np
from numpy.random import Generator
from scipy import special

from besovnet.likelihoods.base import Conditionals, Parameters, Units
from besovnet.likelihoods.gaussian import Gaussian
from besovnet.model.observations import Observations

DFS = np.array([2.5, 3.0, 4.0, 6.0, 10.0, 20.0, 50.0])  # equally likely a priori


class Student(Gaussian):
    kind = "student"
    title = "Student-t"
    has_heavy_tails = True
    exported = ("noise_df",)
    ranges: ClassVar = Gaussian.ranges | {"noise_df": (2, np.inf)}

    @classmethod
    def units(cls, data: Observations, sd: float | None = None) -> Units:
        """The tails explain wild rows, so these must not set the scale of the others."""
        return super().units(data[~cls.wild(data)], sd)

    def rough(self, data: Observations) -> np.ndarray:
        return np.where(self.wild(data), 0.0, data.y)[None]

    def start(self, data: Observations) -> Parameters:
        return super().start(data) | {"noise_df": np.array(DFS[-1])}

    def conditionals(
        self, parameters: Parameters, data: Observations, fitted: np.ndarray, rng: Generator
    ) -> Conditionals:
        squares = data.weights * ((data.y - fitted[0]) / parameters["noise_scale"]) ** 2
        scores = -(DFS + 1) / 2 * np.log1p(squares / DFS[:, None]).sum(axis=1)
        scores -= len(squares) * (np.log(DFS) / 2 + special.betaln(DFS / 2, 0.5))
        df = float(DFS[np.argmax(scores + rng.gumbel(size=len(DFS)))])
        parameters["noise_df"] = np.array(df)
        weights = 2 * rng.standard_gamma((df + 1) / 2, len(squares)) / (df + squares)
        yield 0, self._with_new_scale(parameters, data.y, fitted[0], data.weights * weights, rng)
