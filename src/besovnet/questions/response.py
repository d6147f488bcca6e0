"""The mean response that a question is about: its class, time and scale, and its tables."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from besovnet.errors import InputError, warn
from besovnet.fit import Fit
from besovnet.likelihoods.timeline import Timeline
from besovnet.model.quantiles import draw_quantiles
from besovnet.outcomes.numbers import on_link_scale
from besovnet.outcomes.survival.outcome import Survival
from besovnet.tables.wording import find_name, listing, quote
from besovnet.validation import one_of

ENDS = ("mean", "lower", "upper")  # the columns of an estimate and its interval


def focused(fit: Fit, label: Any) -> Fit:
    """Return the fit with the probability of the class `label` as its mean response."""
    if not (labels := fit.outcome.labels.tolist()):
        raise InputError(f"The label {quote(label)} names a class, but this model has no classes.")
    names = [str(each) for each in labels]
    name = str(labels[labels.index(label)]) if label in labels else str(label)
    if (found := find_name(name, names, "class")) is None:
        raise InputError(f"The model has no class {quote(label)}. It has {listing(labels)}.")
    return replace(fit, posterior=replace(fit.posterior, focus=names.index(found)))


def at_time(fit: Fit, time: Any) -> Fit:
    """Return the fit with the survival at `time`, if one is given, as its mean response."""
    if time is None:
        return fit
    if not isinstance(fit.outcome, Survival):
        raise InputError("A time is for a survival model, and this is none. Leave it out.")
    if np.ndim(time):
        raise InputError("A question is about one time. For several, ask it once for each.")
    return under(fit, fit.outcome.about(time=float(checked_times(fit.outcome.timeline, time)[0])))


def for_ratios(fit: Fit, weights: np.ndarray | None = None) -> Fit:
    """A restricted mean has no hazard ratio, so average the periods' hazards in its place.

    By default a period's weight is the rows' time at risk in it, which is near its expected events.
    """
    if not isinstance(outcome := fit.outcome, Survival) or outcome.timeline.time is not None:
        return fit
    if weights is None:
        weights = outcome.timeline.periods(fit.observations)[0] @ fit.observations.weights
    return under(fit, outcome.about(shares=tuple(weights / weights.sum())))


def on_scale(fit: Fit, scale: Any) -> Fit:
    """If `scale` is "link", return the fit with its mean response on the scale of the link."""
    if not is_link(fit, scale):
        return fit
    fit = for_ratios(fit)
    link, center = fit.outcome.link.of_effects, float(np.log(fit.posterior.scale))
    posterior = replace(fit.posterior, link=link, center=center, scale=1.0)
    return replace(fit, posterior=posterior, outcome=on_link_scale(fit.outcome))


def under(fit: Fit, outcome: Survival) -> Fit:
    posterior = replace(fit.posterior, settings=outcome.settings)
    return replace(fit, outcome=outcome, posterior=posterior)


def is_link(fit: Fit, scale: Any) -> bool:
    """Whether `scale` is "link", and the outcome has a link other than the identity."""
    is_asked = one_of("scale", scale, ("response", "link")) == "link"
    return is_asked and bool(fit.outcome.link.ratio_name)


def as_ratios(table: pd.DataFrame) -> pd.DataFrame:
    """Exponentiate differences on the scale of a link, which turns them into ratios."""
    logs = [name for name in ("mean", "strength", "lower", "upper") if name in table]
    ratios = table.assign(**{name: np.exp(table[name]) for name in logs})
    measure = table.columns.name
    return ratios.rename_axis(columns=measure and str(measure).removeprefix("log "))


def measure(fit: Fit, scale: str, ratio: bool = False) -> str | None:
    """What an effect is on this scale, unless it is a difference in the mean response."""
    if scale == "link" and (name := fit.outcome.link.ratio_name):
        return name if ratio else f"log {name}"
    return "marginal ratio" if ratio else None


def checked_times(timeline: Timeline, given: Any) -> np.ndarray:
    times = np.atleast_1d(given)
    if times.ndim > 1 or not times.size or times.dtype.kind not in "iuf" or not np.all(times >= 0):
        raise InputError(f"Times must be numbers from 0 up, not {repr(given)[:80]}.")
    if times.max() > timeline.follow_up:
        warn(
            f"Nobody was followed past {timeline.follow_up:.6g}, so nothing is known of the time "
            f"{times.max():.6g}. Survival is held at its last known value, and may be far lower."
        )
    return times.astype(float)


def for_each_class(fit: Fit, label: Any, answer: Callable[[Fit], pd.DataFrame]) -> pd.DataFrame:
    """Answer for the class `label`. Without one, stack the answers for three or more classes."""
    if label is not None:
        return answer(focused(fit, label))
    if not (labels := fit.outcome.responses):
        return answer(fit)
    return pd.concat({each: answer(focused(fit, each)) for each in labels}, names=["class"])


def response_name(fit: Fit) -> str:
    """Name the mean response, for a title or an axis."""
    name = fit.outcome.wording.mean_name(fit.target, fit.posterior.focus)
    return name if fit.observations.exposure is None else f"{name} per unit of exposure"


def interval_table(draws: np.ndarray, level: float | None) -> pd.DataFrame:
    """Tabulate the mean and a central interval of each column of (draws, quantities).

    If `level` is None, the table holds the draws themselves, with a column for each draw.
    """
    if level is None:
        return pd.DataFrame(draws.T)
    lower, upper = draw_quantiles(draws, [(1 - level) / 2, (1 + level) / 2])
    return pd.DataFrame({"mean": draws.mean(axis=0), "lower": lower, "upper": upper})


def signed_table(draws: np.ndarray, level: float | None, null: float = 0.0) -> pd.DataFrame:
    """Add to `interval_table` the probability that each quantity is above `null`."""
    table = interval_table(draws, level)
    return table if level is None else table.assign(probability_positive=(draws > null).mean(0))


def free_name(name: str, taken: Any) -> str:
    """Return a heading for a user's column, marking its name if the table already uses that."""
    return f"{name} (column)" if name in taken else name
