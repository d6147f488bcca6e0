"""Which mean responses and values the plots show, and what they call them."""

from typing import Any

import numpy as np

from besovnet.diagnostics.diagnosis import diagnosis
from besovnet.fit import Fit
from besovnet.questions import response
from besovnet.questions.axes import Axis
from besovnet.wording import plain

MOST_CLASSES = 6  # in one plot
_WORTH_CUTTING = 1.25  # Tails are cut only if they widen the range by more than this factor.


def classes_shown(fit: Fit, most: int = MOST_CLASSES) -> np.ndarray:
    """Return the positions of the most common classes. Of two, the second tells all."""
    if not fit.outcome.responses:
        return np.array([1])
    sizes = np.bincount(fit.data.y.astype(int), fit.data.weights)
    return np.sort(np.argsort(-sizes, kind="stable")[:most])


def class_views(fit: Fit) -> dict[str, Fit]:
    """Map each plotted curve's name to a fit whose mean response is that curve."""
    if not fit.outcome.responses:
        return {"Fit": fit}
    labels = fit.outcome.labels[classes_shown(fit)].tolist()
    return {plain(str(label)): response.focused(fit, label) for label in labels}


def mean_name(fit: Fit) -> str:
    """Return the axis label for the curves of `class_views`."""
    return "Probability" if fit.outcome.responses else response.response_name(fit)


def only_axis(fit: Fit) -> Axis | None:
    """Return the model's column, if it has only one, which is a number or a date and varies."""
    axis = Axis.of(fit, fit.encoder.columns[0])
    is_alone = len(fit.encoder.columns) == 1
    return axis if is_alone and axis.kind != "category" and len(axis.observed(2)) == 2 else None


def unseen(fit: Fit) -> str:
    """Say "left-out" for importance sampling, which only estimates how a held-out row would do."""
    return "held-out" if diagnosis(fit).method == "held-out" else "left-out"


def bulk(values: np.ndarray, reach: float = 0.5) -> tuple[Any, Any]:
    """Return the least and the greatest of the values, leaving out those far out in a tail.

    A value is far out if it passes the 5% or 95% quantile by over `reach` times their distance.
    """
    low, high = np.quantile(values, [0.05, 0.95], method="nearest")
    if low == high and (others := values[values != low]).size:  # Nearly all are equal, often 0.
        least, greatest = bulk(others, reach)
        return min(low, least), max(high, greatest)
    reach *= high - low
    near = values[(low - reach <= values) & (values <= high + reach)]
    shown = near if np.ptp(values) > _WORTH_CUTTING * np.ptp(near) else values
    return shown.min(), shown.max()
