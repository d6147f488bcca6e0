"""Everything that a fit leaves behind. Analyses, reports and the model file all start from it."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from copy import deepcopy
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from besovnet.encoding.encoder import Encoder
from besovnet.likelihoods.base import Likelihood
from besovnet.model.observations import Observations
from besovnet.model.specification import Specification
from besovnet.posterior.draws import Arrays, Draws
from besovnet.posterior.predictive import Posterior

Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class Fit:
    settings: dict[str, Any]  # the estimator's, as they were for this fit
    seed: int
    specification: Specification
    encoder: Encoder
    table: pd.DataFrame  # the training columns in use, without the rows of weight 0
    observations: Observations  # the same rows, encoded, with y in its own units
    target_name: str | None
    classes: np.ndarray | None  # their labels; y holds positions among them
    set_aside: np.ndarray  # (rows,): a mask of the wild rows that the sampler did not see
    notices: tuple[str, ...]  # the warnings about y and the weights
    posterior: Posterior
    interrupted: bool
    # Only extending a fit reads the engine's state, and only the release that wrote it can.
    state: Arrays
    state_release: str
    _results: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def data(self) -> Observations:
        """The rows that the sampler saw. `Draws.held_out` has a mask over these."""
        return self.observations[~self.set_aside] if self.set_aside.any() else self.observations

    @property
    def draws(self) -> Draws:
        return self.posterior.draws

    @property
    def likelihood(self) -> Likelihood:
        return self.posterior.likelihood

    def remembered(self, key: Hashable, compute: Callable[[], Result]) -> Result:
        """A copy of an analysis, which is computed once for this fit."""
        if key not in self._results:
            self._results[key] = compute()
        return deepcopy(self._results[key])

    def __getstate__(self) -> dict[str, Any]:
        """Analyses stay out of pickles."""
        return {each.name: getattr(self, each.name) for each in fields(self)} | {"_results": {}}
