"""Everything that a fit leaves behind. Analyses, reports and the model file all start from it."""

from collections.abc import Callable, Hashable
from copy import deepcopy
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd

from besovnet.encoding.encoder import Encoder
from besovnet.likelihoods.base import Likelihood
from besovnet.model.observations import Observations
from besovnet.model.specification import Specification
from besovnet.outcomes.base import Outcome
from besovnet.posterior.draws import Arrays, Draws
from besovnet.posterior.predictive import Posterior

Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class Training:
    """The rows that a model is fitted to, without those of weight 0, and its settings."""

    settings: dict[str, Any]  # the estimator's, as they were for this fit
    encoder: Encoder
    table: pd.DataFrame  # the columns in use
    observations: Observations  # the same rows, encoded, with y in its own units
    target_name: str | None
    outcome: Outcome
    set_aside: np.ndarray  # (rows,): a mask of the outliers that count nowhere, such as codes
    far: np.ndarray  # (rows,): a mask of the outliers that count through the rare component alone
    grouped: bool  # whether the clusters are the user's groups, and not copies of one row
    notices: tuple[str, ...]  # the warnings about y and the weights

    @cached_property
    def data(self) -> Observations:
        """The rows that the sampler sees."""
        unseen = self.set_aside | self.far
        return self.observations[~unseen] if unseen.any() else self.observations

    @property
    def treatment(self) -> str | None:
        column = self.settings.get("treatment")
        return None if column is None else self.encoder.name_of(column)


@dataclass(frozen=True, eq=False)
class Fit(Training):
    seed: int
    specification: Specification
    posterior: Posterior
    interrupted: bool
    # Only extending a fit reads the engine's state, and only the release that wrote it can.
    state: Arrays
    state_release: str
    _results: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    @property
    def usual(self) -> Self:
        """The fit without its far outliers, which is what the checks and the scores judge."""
        return self._without_far_rows if self.far.any() else self

    @cached_property
    def _without_far_rows(self) -> Self:
        posterior, set_aside = replace(self.posterior, rare=None), self.set_aside | self.far
        return replace(self, posterior=posterior, set_aside=set_aside, far=np.zeros_like(self.far))

    @cached_property
    def held_out(self) -> np.ndarray | None:
        """The share of each row of `data` that each cross-validation chain left out."""
        if (found := self.draws.held_out) is None:
            return None
        # The sampler saw equal rows as one row.
        is_merged = found.rows.shape[1] < len(self.data)
        return found.rows[:, self.outcome.weights.merged(self.data)[1]] if is_merged else found.rows

    @cached_property
    def kept_outliers(self) -> np.ndarray:
        """A mask over `data` of the rows that are far out, though the sampler saw them."""
        if self.settings.get("keep_outliers"):
            return np.zeros(len(self.data), bool)
        return self.outcome.outliers(self.observations)[~(self.set_aside | self.far)]

    @property
    def weight_type(self) -> str:
        """What the weights were taken as. In a fit from before the setting, never relative."""
        asked = self.settings.get("weight_type", self.outcome.weights.types[0])
        return self.outcome.weights.type_of(self.observations, asked)

    @property
    def is_constant(self) -> bool:
        return self.outcome.reader.is_constant(self.data)

    @property
    def is_deterministic(self) -> bool:
        """Whether the user has said that y has no noise."""
        return bool(self.settings["noise"] == 0)

    @property
    def target(self) -> str:
        return (self.target_name or "y") + self.outcome.wording.target_suffix

    @property
    def draws(self) -> Draws:
        return self.posterior.draws

    @property
    def likelihood(self) -> Likelihood:
        return self.posterior.likelihood

    def remembered(self, key: Hashable, compute: Callable[[], Result]) -> Result:
        """A copy of an analysis, which is computed once for this fit."""
        return deepcopy(self.kept(key, compute))

    def kept(self, key: Hashable, compute: Callable[[], Result]) -> Result:
        """As `remembered`, but with no copy, for a result that never reaches the user."""
        if key not in self._results:
            self._results[key] = compute()
        return self._results[key]

    def __getstate__(self) -> dict[str, Any]:
        """Analyses stay out of pickles."""
        return {each.name: getattr(self, each.name) for each in fields(self)} | {"_results": {}}
