"""Successes out of trials. As in R's glm, y becomes their share, and the trials its weight."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from besovnet.errors import InputError, marked
from besovnet.likelihoods.binomial import Binomial
from besovnet.likelihoods.poisson import is_count
from besovnet.model.observations import AnyRows, Observations
from besovnet.outcomes.base import Given, Outcome
from besovnet.outcomes.shares import Shares


class Successes(Shares):
    families = (Binomial,)
    size, needs = "trials", ("trials",)
    has_known_variance = True
    constant = "a constant chance"

    def read(self, given: Given, rows: np.ndarray) -> tuple[Outcome, np.ndarray]:
        return self, given.numbers()[rows]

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
                + marked(
                    ', but with {family="binomial"} it must count successes, from 0 to that row\'s '
                )
                + f"{trials[bad[0]]:.10g} trials. If it is a share, multiply it by the trials."
            )
        weight = data.weights * trials
        return replace(data, y=data.y / trials, weight=weight, exposure=None, trials=trials)

    def original(self, data: Observations) -> np.ndarray:
        return np.round(data.y * data.sizes)

    def arguments(self, data: Observations) -> tuple[Any, dict[str, Any]]:
        known = {"sample_weight": self.cases(data), "trials": data.trials}
        return self.original(data), known

    def cases(self, data: AnyRows) -> np.ndarray:
        return data.weights / data.sizes

    def counts(self, data: AnyRows) -> np.ndarray:
        return data.weights

    def doubts(self, data: Observations) -> list[str]:
        return super().doubts(replace(data, weight=self.cases(data)))

    def mass(self, y: np.ndarray, log_density: np.ndarray) -> np.ndarray:
        return np.exp(log_density)

    def titled(self, target: str) -> str:
        return f"{target} per trial"
