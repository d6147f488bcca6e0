"""From a column of labels to the positions of its classes, and back."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from besovnet.errors import InputError, argument, marked
from besovnet.model.observations import Observations
from besovnet.outcomes.parts.readers import NO_WEIGHTS, Given, Reader

UNUSED = NO_WEIGHTS | {
    "exposure": "An exposure multiplies the mean of a count. A classifier takes none.",
    "quantiles": marked(
        "Classes have no quantiles. For the probabilities' intervals, give {credible=True}."
    ),
}
_MOST_CLASSES = 100
_FEW_CLASSES, _ROWS_A_CLASS = 10, 2  # More classes than this need that many rows each, on average.


@dataclass(frozen=True, eq=False)
class ClassReader(Reader):
    labels: np.ndarray
    is_ordered: bool

    task = "Classification"

    def values(self, given: Given) -> np.ndarray:
        y = positions(self.labels, labels := given.labels())
        if len(bad := np.flatnonzero(y < 0)):
            raise InputError(
                f"y is {labels.tolist()[bad[0]]!r} in {given.place(bad[0])}, a class that the "
                "training rows did not have. Drop that row, or fit again with it."
            )
        return 1.0 * y

    def allows(self, y: np.ndarray) -> bool:
        return np.array_equal(np.unique(y), np.arange(len(set(self.labels.tolist()))))

    def original(self, data: Observations) -> np.ndarray:
        return self.labels[data.y.astype(int)]

    def arguments(self, data: Observations) -> tuple[Any, dict[str, Any]]:
        y, known = super().arguments(data)
        if self.is_ordered:
            y = pd.Series(
                pd.Categorical.from_codes(data.y.astype(int), pd.Index(self.labels), True)
            )
        return y, known


def classes_in(values: np.ndarray, title: str) -> np.ndarray:
    """The distinct labels of the training rows, if a classifier can be fitted to them."""
    labels, regressor = (
        pd.unique(values),
        argument("family", "gaussian", in_python="BesovRegressor"),
    )
    if len(labels) == 1:
        raise InputError(
            f"{title} has only one class, {labels.tolist()[0]!r}. A classifier needs rows of two "
            "or more."
        )
    if labels.dtype.kind == "f" and len(labels) > 2 and np.any(labels != np.round(labels)):
        fault = f"Unknown label type: continuous. {title} holds fractions, which calls for "
        raise InputError(fault + regressor + ". If they are labels, pass them as text.")
    if len(labels) > min(_MOST_CLASSES, max(_FEW_CLASSES, len(values) // _ROWS_A_CLASS)):
        raise InputError(
            f"{title} has {len(labels):,} classes in {len(values):,} rows. A classifier takes up "
            f"to {_MOST_CLASSES}, with several rows each. Check that it is not an identifier, "
            "merge the rare classes, or for numbers use " + regressor + "."
        )
    return labels


def sorted_order(labels: np.ndarray) -> np.ndarray:
    """Numbers come before text, so that any labels can be sorted."""
    keys = [(isinstance(label, str), label) for label in labels.tolist()]
    return np.array(sorted(range(len(keys)), key=keys.__getitem__))


def positions(classes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Where each label stands among the classes, or -1."""
    return pd.Index(classes).astype(object).get_indexer(pd.Index(labels).astype(object))
