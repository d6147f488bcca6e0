"""The average survival curve in each arm, or at each value of another column."""

from typing import Any, cast

import numpy as np
import pandas as pd

from besovnet.errors import InputError, marked
from besovnet.fit import Fit
from besovnet.likelihoods.hazards import SurvivalDistribution
from besovnet.likelihoods.timeline import at_risk, kaplan_meier
from besovnet.model.observations import AnyRows, StandardRows
from besovnet.outcomes.survival.outcome import Survival
from besovnet.posterior.subsets import blocks
from besovnet.questions import response
from besovnet.questions.axes import Axis
from besovnet.questions.evaluator import Evaluator
from besovnet.tables.wording import quote

_POINTS, _ROWS, _MOST_VALUES = 101, 2000, 12


def arm_rows(fit: Fit, axis: Axis) -> dict[Any, np.ndarray]:
    """Map each value of a column to a mask of its rows. A column with many values gives none."""
    values = axis.grid() if axis.kind == "category" else axis.observed(_MOST_VALUES + 1)
    if len(values) > _MOST_VALUES:
        return {}
    inputs = fit.observations.inputs[:, axis.group]
    masks = np.array([np.isclose(inputs, each, atol=1e-9).all(1) for each in axis.encode(values)])
    masks &= ~fit.set_aside
    return {value: mask for value, mask in zip(values, masks, strict=True) if mask.any()}


def numbers_at_risk(rows: AnyRows, times: Any) -> np.ndarray:
    """Rows that enter at 0 count as at risk then."""
    return at_risk(rows, np.maximum(times, np.finfo(float).tiny * (rows.entry is not None)))


def survival_curves(
    fit: Fit, by: str | int | None, times: Any = None, level: float = 0.95, adjusted: bool = True
) -> pd.DataFrame:
    if by is None and fit.treatment is None and len(fit.encoder.columns) > 1:
        raise InputError(marked("The model has no treatment, so name a column with {by=}."))
    axis = Axis.of(fit, fit.treatment if by is None else by)
    if not (arms := arm_rows(fit, axis)):
        raise InputError(
            f"Column {quote(axis.name)} has over {_MOST_VALUES} values, which are too many for a "
            "curve each. Use predict_survival, or partial_dependence with a time."
        )
    timeline, everyone = cast(Survival, fit.outcome).timeline, Evaluator.of(fit)
    given = np.linspace(0, timeline.follow_up, _POINTS) if times is None else times
    at, tables = response.checked_times(timeline, given), {}
    spans = np.diff(np.minimum(timeline.clock(at)[:, None], timeline.edges))  # (times, periods)
    for value, mask in arms.items():
        rows, _ = (everyone if adjusted else everyone[mask]).sample(_ROWS)
        own = fit.observations[mask]
        inputs, draws = rows.inputs.copy(), np.zeros((rows.draws, len(at)))
        inputs[:, axis.group] = own.inputs[0, axis.group]
        for part in blocks(len(rows), rows.draws * max(spans.shape)):
            distribution = rows.posterior.distribution(StandardRows.at(inputs[part]))
            rates = cast(SurvivalDistribution, distribution).rates
            draws += np.exp(-spans @ rates) @ rows.shares[part]
        seen = kaplan_meier(own, own.events > 0, at)
        table = response.interval_table(draws, level).assign(kaplan_meier=seen)
        table.loc[(at > own.y.max()) & (seen > 0)] = np.nan  # Nobody in this arm was followed then.
        tables[value] = table.assign(at_risk=numbers_at_risk(own, at)).set_axis(at)
    return pd.concat(tables, names=[response.free_name(axis.name, ["time"]), "time"])
