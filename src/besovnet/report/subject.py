"""What the plots are of, and what they call it, for each kind of target."""

from __future__ import annotations

import numpy as np

from besovnet.diagnostics.diagnosis import Diagnosis
from besovnet.fit import Fit
from besovnet.questions import response
from besovnet.wording import plain

MOST_CLASSES = 6  # in one plot


def classes_shown(fit: Fit, most: int = MOST_CLASSES) -> np.ndarray:
    """The positions of the most common classes, in their own order."""
    sizes = np.bincount(fit.data.y.astype(int), fit.data.weights)
    return np.sort(np.argsort(-sizes, kind="stable")[:most])


def has_several_means(fit: Fit) -> bool:
    """Of two classes, one probability tells all."""
    return bool(fit.outcome.responses)


def class_views(fit: Fit) -> dict[str, Fit]:
    """The fit itself, or by each shown class's label, the fit whose mean is its probability."""
    if not has_several_means(fit):
        return {"Fit": fit}
    labels = fit.outcome.labels[classes_shown(fit)].tolist()
    return {plain(str(label)): response.focused(fit, label) for label in labels}


def mean_name(fit: Fit) -> str:
    """What the means of `class_views` are."""
    return "Probability" if has_several_means(fit) else response.response_name(fit)


def unseen_word(found: Diagnosis) -> str:
    """Importance sampling only estimates what leaving a row out would do."""
    return "held-out" if found.method == "held-out" else "left-out"
