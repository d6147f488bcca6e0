"""Classes that have an order, and stand in it."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from besovnet.likelihoods.ordinal import Ordinal
from besovnet.likelihoods.softmax import Softmax
from besovnet.outcomes.classes import Classes


class OrderedClasses(Classes):
    families = (Ordinal,)

    def _arranged(self, labels: np.ndarray, weightless: np.ndarray, order: Any) -> Classes:
        """Two classes need no cut between them."""
        labels = labels[np.argsort(order.get_indexer(labels))]
        if len(labels) == 2:
            return Classes(Softmax, labels, weightless=weightless)
        return OrderedClasses(Ordinal, labels, weightless=weightless)

    def as_given(self, y: np.ndarray) -> Any:
        return pd.Series(pd.Categorical.from_codes(y.astype(int), pd.Index(self.labels), True))
