"""An outcome seen on the scale of its link, where effects that multiply add up."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from besovnet.likelihoods.distribution import Distribution
from besovnet.model.observations import AnyRows, StandardRows
from besovnet.outcomes.base import Outcome


@dataclass(frozen=True, eq=False, kw_only=True)
class Linked(Outcome):
    """It serves questions only, for which its mean response is a plain number."""

    inner: Outcome

    def counts(self, data: AnyRows) -> np.ndarray:
        return self.inner.counts(data)

    def baseline(self, training: StandardRows, new: StandardRows) -> Distribution:
        return self.inner.baseline(training, new)

    @property
    def responses(self) -> list[Any]:
        return self.inner.responses

    def response_name(self, target: str, focus: int) -> str:
        return self.inner.link_name(target, focus)
