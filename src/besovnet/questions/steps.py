"""The steps that stand for a column: the pairs of its values that a table of effects compares."""

from typing import Any

import numpy as np
import pandas as pd

from besovnet.errors import InputError, marked
from besovnet.fit import Fit
from besovnet.questions.axes import Axis
from besovnet.questions.overlap import MOST_ARMS, sizes

Step = tuple[Any, Any]
# A number steps from its 10th to its 90th percentile, since a flexible fit measures a short step
# much less precisely than a straight line does. Where those are equal, the next tail is tried.
_TAILS = (0.1, 0.05, 0.01, 0.0)


def steps(fit: Fit, column: str | int) -> list[Step]:
    """A category compares each level with its first, and a treatment each arm with its control.

    Any other number or date takes one step. A column with one value takes none.
    """
    axis = Axis.of(fit, column)
    is_treatment = axis.name == fit.treatment
    control = control_of(axis, fit.settings.get("control")) if is_treatment else None
    values = axis.grid() if axis.kind == "category" else axis.observed(MOST_ARMS + 1)
    if axis.kind == "category" or len(values) <= (MOST_ARMS if is_treatment else 1):
        first = values[0] if control is None and len(values) else control
        return [(first, each) for each in values if each != first]
    present = ~pd.isna(axis.training)
    values, places = np.unique(axis.training[present], return_inverse=True)
    cases = np.bincount(places, sizes(fit)[present])
    if control is not None:  # The control of a dose is compared with the median of the others.
        return [(control, _quantiles(values, cases * (values != control), [0.5])[0])]
    if len(values) <= MOST_ARMS:
        return [_most_telling(axis, values, cases)]
    pairs = (_quantiles(values, cases, [tail, 1 - tail]) for tail in _TAILS)
    return [next((low, high) for low, high in pairs if low != high)]


def control_of(axis: Axis, control: Any) -> Any:
    """The user's control as the column spells it, or None. It must be a value in training."""
    if control is None:
        return None
    seen = axis.grid() if axis.kind == "category" else axis.observed(len(axis.training))
    wanted = axis.encode(axis.checked([control]))
    is_same = np.isclose(axis.encode(seen), wanted, rtol=0, atol=1e-9).all(axis=1)
    if not is_same.any():
        raise InputError(marked("No row has the value of {control=}. Give one of the treatment's."))
    return seen[is_same.argmax()]


def _quantiles(values: np.ndarray, cases: np.ndarray, levels: list[float]) -> np.ndarray:
    total = np.cumsum(cases)
    return values[np.searchsorted(total, np.array(levels) * total[-1])]


def _most_telling(axis: Axis, values: np.ndarray, cases: np.ndarray) -> Step:
    """The two of a few values whose rows would show a straight trend most precisely.

    Their contrast rests on those rows alone, so they should be far apart, and both be common.
    """
    x = axis.to_numbers(values)
    precision = (x - x[:, None]) / np.sqrt(1 / cases + 1 / cases[:, None])
    low, high = np.unravel_index(precision.argmax(), precision.shape)
    return values[low], values[high]
