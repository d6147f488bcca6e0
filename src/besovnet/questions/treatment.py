"""The effects of the column that was named as the treatment, for the summary and the report."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from besovnet.errors import InputError, marked
from besovnet.fit import Fit
from besovnet.questions import follow_up, response
from besovnet.questions.axes import Axis
from besovnet.questions.contrasts import contrast, correction_of
from besovnet.questions.effects import control_of, steps
from besovnet.questions.overlap import MOST_ARMS, Comparison
from besovnet.questions.subgroups import position
from besovnet.wording import percent, plain


class Arm(NamedTuple):
    """The comparison of one value of the treatment with its control."""

    control: Any
    value: Any
    effect: pd.Series  # a row of the table of `contrast`
    ratio: pd.Series | None  # the conditional odds, rate or hazard ratio, if the model has a link
    overlap: str  # a sentence on how well the other columns predict the treatment
    doubt: str  # a warning about the overlap, or ""
    is_balanced: bool  # whether its correction is weighted by the propensity


def view(fit: Fit) -> Fit:
    """With three or more classes, take the last one's probability as the mean response."""
    return response.focused(fit, fit.outcome.responses[-1]) if fit.outcome.responses else fit


def arms(fit: Fit) -> list[Arm]:
    """Compare each arm with the control. A fit without a treatment has no arms."""
    if fit.treatment is None:
        return []
    pairs = steps(fit, fit.treatment)[: MOST_ARMS - 1]
    return fit.remembered("arms", lambda: [_arm(view(fit), *pair) for pair in pairs])


def split(fit: Fit, arm: Arm, name: str, scale: str = "response") -> pd.DataFrame:
    """An arm's effect in the subgroups of one column. A number is cut into thirds."""
    is_many = fit.encoder.kinds[name] != "category" and fit.table[name].nunique() > 3
    options = {"by": name, "bins": 3 if is_many else None, "scale": scale}
    compute = partial(quiet_contrast, view(fit), fit.treatment, arm.control, arm.value, **options)
    return fit.remembered(("by", name, arm.control, arm.value, scale), compute)


def comparison(fit: Fit, a: Any, b: Any) -> tuple[Fit, Comparison | None, str]:
    """Return the fit that the contrast of two arms is about, its rows, and any warning on them."""
    axis = Axis.of(fit, fit.treatment)
    settings = axis.encode(axis.checked([a, b]))
    asked, reach = follow_up.asked(fit, axis, settings, on_link=False)
    correction, doubt = correction_of(asked, axis, settings)
    found = None if correction is None else correction.comparison
    return asked, found, f"{reach} {found.doubt() if found else doubt}".strip()


def on_the_treated(fit: Fit, arm: Arm) -> pd.Series:
    """An arm's effect, averaged over the training rows that were in it."""
    table = quiet_contrast(fit, fit.treatment, arm.control, arm.value, by=fit.treatment)
    return table.iloc[position(table.index, arm.value)]


def with_control(fit: Fit, control: Any) -> Fit:
    """The same fit, with its treatment's arms compared with this value, if one is given."""
    if control is None:
        return fit
    if fit.treatment is None:
        raise InputError(marked("{control=} is an arm of a treatment. Fit with {treatment=}."))
    control_of(Axis.of(fit, fit.treatment), control)
    return replace(fit, settings=fit.settings | {"control": control})


def _arm(fit: Fit, a: Any, b: Any) -> Arm:
    axis, ratio = Axis.of(fit, fit.treatment), None
    if fit.outcome.link.ratio_name:
        ratio = response.as_ratios(quiet_contrast(fit, axis.name, a, b, scale="link")).iloc[0]
    (_, found, doubt), overlap = comparison(fit, a, b), ""
    if found is not None and found.has_arms:
        scores, counts = found.propensity.training, found.counts
        ends = np.quantile(scores, [0.05, 0.95], weights=counts, method="inverted_cdf")
        low, high = map(percent, ends)
        span = f"is {low}" if low == high else f"runs from {low} to {high}"
        rows = fit.observations
        note = found.restriction(rows.inputs, fit.outcome.weights.counts(rows))
        overlap = f"{note} The propensity score {span} in the middle 90% of the rows.".strip()
    elif found is not None:
        explained = percent(max(1 - found.unexplained, 0))
        overlap = f"The other columns explain {explained} of the variance of {plain(axis.name)}."
    effect = quiet_contrast(fit, axis.name, a, b).iloc[0]
    return Arm(a, b, effect, ratio, overlap, doubt, found is not None and found.is_balanced)


def quiet_contrast(fit: Fit, column: Any, a: Any, b: Any, **options: Any) -> pd.DataFrame:
    """Compute a contrast without warnings, since a report or summary states them itself."""
    return contrast(fit, column, a, b, notes=[], **options)
