"""The outcome of a survival model.

Questions are about the survival at one time, or else about the restricted mean survival time.
Held-out rows are judged by another mean: the chance of an event in each period.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, cast

import numpy as np
import pandas as pd

from besovnet.errors import InputError, marked
from besovnet.likelihoods.arms import Arms
from besovnet.likelihoods.distribution import Distribution
from besovnet.likelihoods.hazards import Hazards, HazardSettings, ProportionalHazards
from besovnet.likelihoods.timeline import Timeline
from besovnet.model.observations import AnyRows, Observations, StandardRows
from besovnet.outcomes.base import Outcome
from besovnet.outcomes.linear import by_newton
from besovnet.outcomes.parts.links import LEAST_PROBABILITY, TINY, Link
from besovnet.outcomes.parts.readers import NO_WEIGHTS, Given, Reader
from besovnet.outcomes.parts.residuals import Indicators
from besovnet.outcomes.parts.weights import Frequencies
from besovnet.outcomes.parts.wording import Wording
from besovnet.outcomes.survival.scoring import Perplexity, SurvivalScoring
from besovnet.wording import written

_NO_EXPOSURE = marked("A time to an event takes no exposure. For late entry, give {entry=}.")
_LOG_HAZARDS = np.linspace(-20, 20, 1001)  # A restricted mean's link is tabulated at these.


class _TimeReader(Reader):
    task, needs, takes = "Survival", ("event",), ("entry",)

    def allows(self, y: np.ndarray) -> bool:
        return bool(np.all(y >= 0))

    def completed(
        self, data: Observations, given: Mapping[str, Given], rows: np.ndarray
    ) -> Observations:
        known = {name: given[name].numbers()[rows] for name in ("event", "entry") if name in given}
        for name, values in (("y", data.y), ("entry", known.get("entry", np.zeros(0)))):
            if len(bad := np.flatnonzero(values < 0)):
                raise InputError(
                    f"{given[name].title} is {values[bad[0]]:.10g} in "
                    f"{given[name].place(rows[bad[0]])}. Times count from 0, and cannot be "
                    "negative. Correct it, or drop the row."
                )
        data = replace(data, **known)
        if data.entry is not None and len(bad := np.flatnonzero(data.entry >= data.y)):
            raise InputError(
                f"In {given['entry'].place(rows[bad[0]])} the entry is {data.entry[bad[0]]:.10g}, "
                f"which is not before the exit at {data.y[bad[0]]:.10g}. Both count from the same "
                "start. Correct them, or drop the row."
            )
        return data

    def check(self, data: Observations) -> None:
        if not data.events.any():
            raise InputError(
                "No row has an event, so there is nothing to learn the hazard from. "
                + marked("Check which value marks the event, and give it as {event_value=}.")
            )

    def is_constant(self, data: AnyRows) -> bool:
        return super().is_constant(data) and bool(data.events.all())

    def arguments(self, data: Observations) -> tuple[Any, dict[str, Any]]:
        return data.y, {"sample_weight": data.weight, "event": data.events > 0, "entry": data.entry}


class _Subjects(Frequencies):
    def counts(self, data: AnyRows) -> np.ndarray:
        """A row that starts where another of its group was censored is the same subject."""
        if data.entry is None or data.cluster is None:
            return data.weights
        stops = pd.MultiIndex.from_arrays([data.cluster_ids, data.y])[data.events == 0]
        return data.weights * ~pd.MultiIndex.from_arrays([data.cluster_ids, data.entry]).isin(stops)


@dataclass
class _LogLog(Link):
    """Minus the log of the hazard, so that it rises with the survival.

    A restricted mean is mapped to the multiple of the average subject's hazard that would give it.
    """

    timeline: Timeline
    ratio_name = "hazard ratio"

    def __call__(self, means: np.ndarray) -> np.ndarray:
        if self._is_restricted:
            return np.interp(means, self._restricted_means, _LOG_HAZARDS)
        return -np.log(-np.log(np.clip(means, TINY, 1 - LEAST_PROBABILITY)))

    def inverse(self, values: np.ndarray) -> np.ndarray:
        if self._is_restricted:
            return np.interp(values, _LOG_HAZARDS, self._restricted_means)
        return np.exp(-np.exp(np.minimum(-values, 700)))

    def slope(self, means: np.ndarray) -> np.ndarray:
        values, step = self(means), 1e-6
        return (self.inverse(values + step) - self.inverse(values - step)) / (2 * step)

    def title(self, mean_name: str, target: str) -> str:
        if self.timeline.time is None:
            return "log relative hazard"
        return f"log cumulative hazard at {target} {self.timeline.time:.6g}"

    def of_effects(self, means: np.ndarray) -> np.ndarray:
        return -self(means)

    def expected(self, means: np.ndarray, shift: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """These totals are events, which fall as the survival rises."""
        moved = means * np.exp(-np.clip(shift, -50, 50))
        return moved, -moved

    def score_weights(self, means: np.ndarray, variances: np.ndarray, data: AnyRows) -> np.ndarray:
        """How long a row was followed depends on its event, so it must not weigh the row."""
        return -np.ones(len(means))

    @property
    def _is_restricted(self) -> bool:
        return self.timeline.time is None and not self.timeline.shares

    @cached_property
    def _restricted_means(self) -> np.ndarray:
        clocks, widths = self.timeline.nodes
        return np.exp(-np.outer(np.exp(-_LOG_HAZARDS), clocks)) @ widths


@dataclass(frozen=True, eq=False, kw_only=True)
class _SurvivalWording(Wording):
    timeline: Timeline

    def mean_name(self, target: str, focus: int) -> str:
        if self.timeline.time is None:
            return f"restricted mean {target}, up to {self.timeline.horizon:.6g}"
        return f"survival at {target} {self.timeline.time:.6g}"

    def observation(self, row: Observations, scale: float) -> str:
        return f"{'event' if row.events[0] else 'censored'} at {written(float(row.y[0]))}"


class Survival(Outcome):
    name = "time"
    families = (Hazards, ProportionalHazards)
    checks = ("risk groups", "hazards")
    reader = _TimeReader(NO_WEIGHTS | {"exposure": _NO_EXPOSURE})
    weights = _Subjects()
    residuals = Indicators(least_sd=0.01)

    @property
    def timeline(self) -> Timeline:
        return cast(HazardSettings, self.settings).timeline

    @property
    def link(self) -> Link:
        return _LogLog(self.timeline)

    @property
    def scoring(self) -> SurvivalScoring:
        return SurvivalScoring(Perplexity(self.timeline.event_share), self.timeline)

    @property
    def wording(self) -> Wording:
        return _SurvivalWording(
            constant="Kaplan-Meier",
            linear="a proportional linear model",
            output_name="log hazard",
            timeline=self.timeline,
        )

    def outliers(self, data: Observations) -> np.ndarray:
        return np.zeros(len(data), bool)

    def baseline(self, training: StandardRows, new: StandardRows) -> Distribution:
        likelihood = ProportionalHazards(HazardSettings(self.settings.kind, self.timeline))
        return by_newton(likelihood, training, new, self.weights.repeats(training))

    def settled(self, chosen: Mapping[str, Any], data: Observations, arms: Arms | None) -> Self:
        timeline = self.timeline
        if arms:
            own = arms.of(data.inputs)
            timeline = timeline.with_arms([data[own == arm] for arm in range(len(arms.codes))])
        last = min(filter(None, (timeline.follow_up, *timeline.arm_follow_ups)), default=1)
        if (horizon := chosen.get("horizon") or timeline.horizon) > last:
            who = "nobody" if last == timeline.follow_up else "nobody in one arm"
            raise InputError(
                f"The horizon is {horizon:.6g}, but {who} was followed past {last:.6g}. Give a "
                "horizon of at most that."
            )
        timeline = replace(timeline, horizon=horizon)
        return self.under(HazardSettings(self.settings.kind, timeline, arms))

    def about(self, **times: Any) -> Self:
        """The same outcome with another mean response, by its `horizon`, `time` or `shares`."""
        settings = cast(HazardSettings, self.settings)
        return self.under(replace(settings, timeline=replace(self.timeline, **times)))
