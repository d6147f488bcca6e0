"""The mean response that every question is about: which class, its name, and its tables."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from besovnet.errors import BesovWarning, InputError
from besovnet.fit import Fit
from besovnet.likelihoods.timeline import Timeline
from besovnet.outcomes.numbers import on_link_scale
from besovnet.outcomes.survival.outcome import Survival
from besovnet.posterior.predictive import draw_quantiles
from besovnet.tables.wording import find_name, listing, quote
from besovnet.validation import one_of


def focused(fit: Fit, label: Any) -> Fit:
    """The same fit, with the probability of the class `label` as its mean response."""
    if not (labels := fit.outcome.labels.tolist()):
        raise InputError(f"The label {quote(label)} names a class, but this model has no classes.")
    names = [str(each) for each in labels]
    name = str(labels[labels.index(label)]) if label in labels else str(label)
    if (found := find_name(name, names, "class")) is None:
        raise InputError(f"The model has no class {quote(label)}. It has {listing(labels)}.")
    return replace(fit, posterior=replace(fit.posterior, focus=names.index(found)))


def at_time(fit: Fit, time: Any) -> Fit:
    """The same fit, with the survival at `time`, if one is given, as its mean response."""
    if time is None:
        return fit
    if not isinstance(fit.outcome, Survival):
        raise InputError("A time is for a survival model, and this is none. Leave it out.")
    if np.ndim(time):
        raise InputError("A question is about one time. For several, ask it once for each.")
    return _under(fit, fit.outcome.about(time=float(checked_times(fit.outcome.timeline, time)[0])))


def for_ratios(fit: Fit) -> Fit:
    """The fit whose mean has a link. A restricted mean gives way to the survival at its horizon."""
    if isinstance(outcome := fit.outcome, Survival) and outcome.timeline.time is None:
        return _under(fit, outcome.about(time=outcome.timeline.horizon))
    return fit


def on_scale(fit: Fit, scale: Any) -> Fit:
    """The same fit, with the link of its mean response as that response if `scale` is "link"."""
    if not is_link(scale) or not fit.outcome.link.ratio_name:
        return fit
    fit = for_ratios(fit)
    link, center = fit.outcome.link.of_effects, math.log(fit.posterior.scale)
    posterior = replace(fit.posterior, link=link, center=center, scale=1.0)
    return replace(fit, posterior=posterior, outcome=on_link_scale(fit.outcome))


def _under(fit: Fit, outcome: Survival) -> Fit:
    posterior = replace(fit.posterior, settings=outcome.settings)
    return replace(fit, outcome=outcome, posterior=posterior)


def is_link(scale: Any) -> bool:
    return one_of("scale", scale, ("response", "link")) == "link"


def as_ratios(table: pd.DataFrame) -> pd.DataFrame:
    """Differences on the scale of a link, as the ratios that they are the logs of."""
    logs = [name for name in ("mean", "strength", "lower", "upper") if name in table]
    return table.assign(**{name: np.exp(table[name]) for name in logs})


def checked_times(timeline: Timeline, given: Any) -> np.ndarray:
    times = np.atleast_1d(given)
    if times.ndim > 1 or not times.size or times.dtype.kind not in "iuf" or not np.all(times >= 0):
        raise InputError(f"Times must be numbers from 0 up, not {repr(given)[:80]}.")
    if times.max() > timeline.follow_up:
        message = (
            f"Nobody was followed past {timeline.follow_up:.6g}, so nothing is known of the time "
            f"{times.max():.6g}. Survival is held at its last known value, and may be far lower."
        )
        warnings.warn(message, BesovWarning, stacklevel=3)
    return times.astype(float)


def for_each_class(fit: Fit, label: Any, answer: Callable[[Fit], pd.DataFrame]) -> pd.DataFrame:
    """The answer for the class `label`. With no label and many classes, all of theirs, stacked."""
    if label is not None:
        return answer(focused(fit, label))
    if not (labels := fit.outcome.responses):
        return answer(fit)
    return pd.concat({each: answer(focused(fit, each)) for each in labels}, names=["class"])


def response_name(fit: Fit) -> str:
    """What the mean response is, for a title or an axis."""
    name = fit.outcome.wording.mean_name(fit.target, fit.posterior.focus)
    return name if fit.observations.exposure is None else f"{name} per unit of exposure"


def interval_table(draws: np.ndarray, level: float | None) -> pd.DataFrame:
    """The mean and a central interval of each column of (draws, quantities).

    Without a level it is the draws themselves, each in a column that has its number.
    """
    if level is None:
        return pd.DataFrame(draws.T)
    lower, upper = draw_quantiles(draws, [(1 - level) / 2, (1 + level) / 2])
    return pd.DataFrame({"mean": draws.mean(axis=0), "lower": lower, "upper": upper})


def signed_table(draws: np.ndarray, level: float | None, neutral: float = 0.0) -> pd.DataFrame:
    """The same, with the probability that each quantity is above `neutral`."""
    table = interval_table(draws, level)
    return table if level is None else table.assign(probability_positive=(draws > neutral).mean(0))


def free_name(name: str, taken: Any) -> str:
    """A column's own name as a heading, unless the table uses that heading for something else."""
    return f"{name} (column)" if name in taken else name
