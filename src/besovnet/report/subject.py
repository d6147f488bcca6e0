"""What the plots are of, and what they call it, for each kind of target."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from besovnet.diagnostics.diagnosis import Diagnosis
from besovnet.fit import Fit
from besovnet.questions import response
from besovnet.wording import plain

MOST_CLASSES = 6  # in one plot


def target_of(fit: Fit) -> str:
    return fit.target_name or "y"


def classes_shown(fit: Fit, most: int = MOST_CLASSES) -> np.ndarray:
    """The positions of the most common classes, in their own order."""
    sizes = np.bincount(fit.data.y.astype(int), fit.data.weights)
    return np.sort(np.argsort(-sizes, kind="stable")[:most])


def has_several_means(fit: Fit) -> bool:
    """Of two classes, one probability tells all."""
    return fit.classes is not None and len(fit.classes) > 2


def class_views(fit: Fit) -> dict[str, Fit]:
    """The fit itself, or by each shown class's label, the fit whose mean is its probability."""
    if fit.classes is None or not has_several_means(fit):
        return {"Fit": fit}
    labels = fit.classes[classes_shown(fit)].tolist()
    return {plain(str(label)): response.focused(fit, label) for label in labels}


def mean_name(fit: Fit) -> str:
    """What the means of `class_views` are."""
    return "Probability" if has_several_means(fit) else response.response_name(fit)


def unseen_word(found: Diagnosis) -> str:
    """Importance sampling only estimates what leaving a row out would do."""
    return "held-out" if found.method == "held-out" else "left-out"


def written(value: Any, beside: Any = 0) -> str:
    """A value of a column, for people. It gets commas if a value `beside` it needs them."""
    if pd.isna(value):
        return "missing"
    if isinstance(value, np.datetime64 | pd.Timestamp):
        return f"{pd.Timestamp(value):%Y-%m-%d %H:%M:%S}".removesuffix(" 00:00:00")
    if not isinstance(value, float):
        return plain(str(value))
    # A year reads wrongly with a comma in it.
    text = (
        f"{value:,.0f}"
        if max(abs(value), abs(beside)) >= 1e4 and 1e3 <= abs(value) < 1e15
        else f"{value:.5g}"
    )
    return text.replace("-", "−")
