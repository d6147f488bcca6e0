"""A classifier's `class_weight`, as one factor for each fitted class."""

import math
from collections.abc import Mapping
from typing import Any, cast

import numpy as np

from besovnet import validation
from besovnet.errors import InputError
from besovnet.outcomes.base import Outcome
from besovnet.outcomes.classes import Classes, positions
from besovnet.tables.wording import listing


def class_weights(given: Any, outcome: Outcome, y: np.ndarray, weight: Any) -> list[float]:
    """The factor of each fitted class. For a mapping, those of the unfitted classes follow.

    A class is unfitted if all its rows have weight 0. One that a mapping does not name gets 1.
    """
    if validation.is_one_of(given, ("balanced",)):
        return (1 / np.bincount(y.astype(int), weight)).tolist()
    if not isinstance(given, Mapping | None):
        raise validation.refusal("class_weight", "None, 'balanced' or a dict of weights", given)
    labels = _labels(outcome)
    weights, given, fitted = np.ones(len(labels)), dict(given or {}), len(outcome.labels)
    if not all(validation.is_number(each) and 0 <= each < math.inf for each in given.values()):
        raise validation.refusal("class_weight", "a dict of finite weights of 0 or more", given)
    places = positions(labels, np.fromiter(given, object, len(given)))
    known = places >= 0
    # As in scikit-learn, a fold may lack a class, so long as all of its own are named.
    if not known.all() and np.sum(places[known] < fitted) < fitted:
        unknown = [label for label, is_known in zip(given, known, strict=True) if not is_known]
        raise InputError(
            f"class_weight names {listing(unknown)}, but the classes are "
            f"{listing(labels.tolist())}."
        )
    weights[places[known]] = np.array(list(given.values()), float)[known]
    if not weights[:fitted].any():
        raise InputError("Every class_weight is 0. Give at least one class a positive weight.")
    return weights.tolist()


def as_given(setting: Any, outcome: Outcome) -> Any:
    """A fit's setting as the user gave it. Files hold a mapping as a list in the classes' order."""
    return (
        dict(zip(_labels(outcome), setting, strict=False)) if isinstance(setting, list) else setting
    )


def _labels(outcome: Outcome) -> np.ndarray:
    return cast(Classes, outcome).all_labels
