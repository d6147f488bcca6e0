"""Which mean responses the plots show, and what they call them."""

import numpy as np

from besovnet.diagnostics.diagnosis import Diagnosis
from besovnet.fit import Fit
from besovnet.questions import response
from besovnet.wording import plain

MOST_CLASSES = 6  # in one plot


def classes_shown(fit: Fit, most: int = MOST_CLASSES) -> np.ndarray:
    """Return the positions of the most common classes, in ascending order."""
    sizes = np.bincount(fit.data.y.astype(int), fit.data.weights)
    return np.sort(np.argsort(-sizes, kind="stable")[:most])


def has_several_means(fit: Fit) -> bool:
    """Whether there are three or more classes. With two, one probability gives the other."""
    return bool(fit.outcome.responses)


def class_views(fit: Fit) -> dict[str, Fit]:
    """Map each plotted curve's name to a fit whose mean response is that curve."""
    if not has_several_means(fit):
        return {"Fit": fit}
    labels = fit.outcome.labels[classes_shown(fit)].tolist()
    return {plain(str(label)): response.focused(fit, label) for label in labels}


def mean_name(fit: Fit) -> str:
    """Return the axis label for the curves of `class_views`."""
    return "Probability" if has_several_means(fit) else response.response_name(fit)


def unseen_word(found: Diagnosis) -> str:
    """Say "left-out" for importance sampling, which only estimates how a held-out row would do."""
    return "held-out" if found.method == "held-out" else "left-out"
