"""A time to an event, which may be censored.

Held-out rows are judged period by period: there is a response for each, which is 1 if the event
fell in it, and whose mean is 0 while the row was not at risk. Questions are about another mean:
the survival at one time, or else the restricted mean.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self, cast

import numpy as np
import pandas as pd
from scipy import special

from besovnet.errors import InputError, marked
from besovnet.likelihoods.distribution import Distribution, average
from besovnet.likelihoods.hazards import (
    Hazards,
    HazardSettings,
    ProportionalHazards,
    SurvivalDistribution,
)
from besovnet.likelihoods.timeline import Timeline
from besovnet.model.observations import AnyRows, Observations, StandardRows
from besovnet.model.specification import LikelihoodSettings
from besovnet.outcomes.base import TINY, Given, Outcome, Tile
from besovnet.outcomes.discrete import NO_WEIGHTS, Discrete
from besovnet.outcomes.newton import linear_baseline
from besovnet.outcomes.probabilities import LEAST_PROBABILITY, in_points
from besovnet.outcomes.survival_scores import SurvivalScores, brier, concordance
from besovnet.wording import figure, written

_BRIER_TIMES = 12
_BUMP = 1e-4  # in the log of a period's hazard, to find a derivative


class Times(Discrete):
    name = "time"
    families = (Hazards, ProportionalHazards)
    needs, takes = ("event",), ("entry",)
    form = "times"
    checks = ("risk groups", "hazards")
    remarks = ("events",)
    traces = ("log_likelihood",)
    unused: ClassVar = NO_WEIGHTS | {
        "exposure": (
            "A time to an event takes no exposure. " + marked("For late entry, give {entry=}.")
        )
    }
    has_levels = False

    task = "Survival"
    score, score_title, whole = "perplexity", "perplexity", "the randomness"
    constant, linear = "Kaplan-Meier", "a proportional linear model"
    interaction_remark = " Effects that multiply the hazard interact on this scale too."
    ratio_name, shift_sd, has_known_variance = "hazard ratio", 1.0, True
    least_noise = 0.01
    drawn_network, other_networks = 0, "A second network lets effects change with time."

    @property
    def timeline(self) -> Timeline:
        assert isinstance(self.settings, HazardSettings)
        return self.settings.timeline

    def read(self, given: Given, rows: np.ndarray) -> tuple[Outcome, np.ndarray]:
        return self, given.numbers()[rows]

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

    def allows(self, y: np.ndarray) -> bool:
        return bool(np.all(y >= 0))

    def arguments(self, data: Observations) -> tuple[Any, dict[str, Any]]:
        return data.y, {"sample_weight": data.weight, "event": data.events > 0, "entry": data.entry}

    def counts(self, data: AnyRows) -> np.ndarray:
        """A row that takes up where another of its group was censored is no further subject."""
        if data.entry is None or data.cluster is None:
            return data.weights
        stops = pd.MultiIndex.from_arrays([data.cluster_ids, data.y])[data.events == 0]
        return data.weights * ~pd.MultiIndex.from_arrays([data.cluster_ids, data.entry]).isin(stops)

    def outliers(self, data: Observations) -> np.ndarray:
        return np.zeros(len(data), bool)

    def is_constant(self, data: AnyRows) -> bool:
        return super().is_constant(data) and bool(data.events.all())

    def settled(
        self, settings: LikelihoodSettings, chosen: Mapping[str, Any]
    ) -> LikelihoodSettings:
        timeline, horizon = cast(HazardSettings, settings).timeline, chosen.get("horizon")
        if horizon is None:
            return settings
        if horizon > timeline.follow_up:
            raise InputError(
                f"The horizon is {horizon:.6g}, but nobody was followed past "
                f"{timeline.follow_up:.6g}. Give a horizon of at most that."
            )
        return HazardSettings(settings.kind, replace(timeline, horizon=horizon))

    def at_time(self, time: float) -> Self:
        return self.under(HazardSettings(self.settings.kind, replace(self.timeline, time=time)))

    # Scoring held-out rows

    def targets(self, data: AnyRows) -> np.ndarray:
        return 1.0 * self.timeline.periods(data)[1]

    def overall(self, values: np.ndarray, focus: int = -1) -> np.ndarray:
        return values.sum(axis=-2)

    def seen(self, data: AnyRows, focus: int) -> np.ndarray:
        """Pseudo-observations, by the infinitesimal jackknife."""
        (spans, events), count = self.timeline.periods(data), len(self.timeline.ends)
        flat, bumped = np.zeros((1 + count, 1)), 1 + _BUMP * np.eye(1 + count, count, -1)
        means = SurvivalDistribution(
            self.timeline, bumped, flat, flat, StandardRows.at(flat[:1])
        ).means[:, 0]
        information = np.average(spans * np.exp(-spans), axis=1, weights=data.weights)
        slopes = (means[1:] - means[0]) / _BUMP / np.maximum(information, TINY)
        return means[0] + slopes * (information > 0) @ (events + np.expm1(-spans))

    def losses(self, targets: np.ndarray, means: np.ndarray) -> np.ndarray:
        """The deviance, in shares of an event."""
        chances = np.maximum(np.where(targets > 0, means, 1 - means), 1e-6)
        return -2 * np.log(chances).sum(axis=-2) / self.timeline.event_share

    def headline(self, loss: float, scale: float) -> float:
        return math.exp(min(loss / 2, 700))

    def explained(self, loss: float, constant: float) -> float:
        """The explained randomness of O'Quigley, Xu and Stare (2005)."""
        return -math.expm1(loss - constant)

    def best_constant(self, mean: np.ndarray, constant: np.ndarray, weights: np.ndarray) -> Any:
        return np.minimum(constant * mean / np.maximum(constant @ weights, TINY)[:, None], 1)

    def scaled_errors(self, errors: np.ndarray, sds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return errors, np.ones(len(sds))

    def in_noise_sds(self, means: np.ndarray, sds: np.ndarray) -> np.ndarray:
        return 2 * np.sqrt(means)

    def tracked(self, means: np.ndarray, log_likelihood: np.ndarray) -> np.ndarray:
        return self.overall(means)

    def baseline(self, training: StandardRows, new: StandardRows) -> Distribution:
        return linear_baseline(
            ProportionalHazards(self.settings), training, new, self.repeats(training)
        )

    def profile(self, distribution: Distribution) -> np.ndarray:
        """The risk, and then the survival since entry at each time of the Brier score."""
        assert isinstance(distribution, SurvivalDistribution)
        curves = np.stack([distribution.survival(time) for time in self._times], axis=1)
        risks = 1 - curves.mean(axis=1, keepdims=True)
        if distribution.data.entry is not None:
            entered = np.exp(-distribution.hazard_by(distribution.data.entry))[:, None]
            curves = np.minimum(curves, entered) / np.maximum(entered, TINY)
        return np.concatenate([risks, curves], axis=1)

    def profile_scores(self, data: AnyRows, profile: np.ndarray, ranks: bool) -> dict[str, float]:
        return {
            "concordance": concordance(data, profile[0] * ranks),
            "brier": brier(data, self._times, profile[1:]),
        }

    def judge_of(self, fold: Outcome) -> Outcome:
        """Each fold has periods of its own, so all are judged on those of the whole table."""
        return self

    def row_figures(self, distribution: Distribution, y: np.ndarray, level: float) -> np.ndarray:
        assert isinstance(distribution, SurvivalDistribution)
        data, ends = distribution.data, np.array(self.timeline.ends)
        stops = np.where(data.events > 0, ends[self.targets(data).argmax(axis=0)], y)
        edges = [
            0 * distribution.level,
            *(distribution.hazard_by(np.full(len(y), end)) for end in ends),
        ]
        first = edges[0] if data.entry is None else distribution.hazard_by(data.entry)
        spent = np.diff(np.clip(edges, first, distribution.hazard_by(stops)), axis=0).swapaxes(0, 1)
        return average(np.concatenate([-np.expm1(-spent), self.profile(distribution)], axis=1))

    def figures_from(self, fold: Outcome, figures: np.ndarray, center: float, scale: float) -> Any:
        return figures

    def summed(
        self, figures: np.ndarray, data: Observations, shares: np.ndarray, ranks: bool
    ) -> SurvivalScores:
        data = replace(data, weight=shares * data.weights)
        chances, profile = np.split(figures, [len(self.timeline.ends)])
        loss = np.average(self.losses(self.targets(data), chances), weights=data.weights)
        log_score = float(-loss * self.timeline.event_share / 2)
        return SurvivalScores(**self.profile_scores(data, profile, ranks), log_score=log_score)

    def on_coverage(self, scores: Any, errors: Any, level: float) -> str:
        return ""

    # Scales. The link is minus the log of a cumulative hazard.

    def link(self, means: np.ndarray) -> np.ndarray:
        return -np.log(-np.log(np.clip(means / self._top, TINY, 1 - LEAST_PROBABILITY)))

    def unlink(self, values: np.ndarray) -> np.ndarray:
        return self._top * np.exp(-np.exp(np.minimum(-values, 700)))

    def sensitivity(self, means: np.ndarray) -> np.ndarray:
        return means * np.exp(-self.link(means))

    def tilted(self, means: np.ndarray, shift: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A period's chance of an event rises more slowly than its hazard."""
        slower = float(np.mean(1 / special.exprel(np.diff(self.timeline.edges))))
        moved = means * np.exp(-slower * np.clip(shift, -50, 50))
        return moved, -slower * moved

    def efficiency(self, means: np.ndarray, variances: np.ndarray, data: AnyRows) -> np.ndarray:
        """How long a row was followed depends on its event, so it must not weigh the row."""
        return -np.ones(len(means))

    def effect_link(self, means: np.ndarray) -> np.ndarray:
        return -self.link(means)

    def for_ratios(self) -> Self:
        return self.at_time(self.timeline.horizon) if self.timeline.time is None else self

    def link_name(self, target: str, focus: int) -> str:
        return f"log cumulative hazard at {target} {self.timeline.time:.6g}"

    # Words

    def response_name(self, target: str, focus: int) -> str:
        if self.timeline.time is None:
            return f"mean {target}, up to {self.timeline.horizon:.6g}"
        return f"survival at {target} {self.timeline.time:.6g}"

    def output_name(self, target: str) -> str:
        return "log hazard"

    def on_scores(self, scores: pd.DataFrame) -> str:
        if "brier" not in scores.index:
            return ""
        (ours, linear, _), briers = scores.loc["concordance"], scores.loc["brier"]
        return (
            f" Its concordance is {ours:.3f}, against {linear:.3f} for the linear model. Its Brier "
            f"score is {briers['model']:.4f}, against {briers['linear']:.4f}, and "
            f"{briers['constant']:.4f} for {self.constant}."
        )

    def difference(self, value: float) -> str:
        return figure(value) if self.timeline.time is None else in_points(value)

    def observed(self, row: Observations, scale: float) -> str:
        return f"{'event' if row.events[0] else 'censored'} at {written(float(row.y[0]))}"

    def tiles(self, scores: pd.DataFrame, explained: Tile, inside: Tile) -> list[Tile]:
        return [
            self._tile("Concordance", scores.loc["concordance"], "{:.3f}".format),
            self._tile("Brier score", scores.loc["brier"], "{:.4f}".format),
            explained,
        ]

    @property
    def _top(self) -> float:
        """The mean response of a subject who never has the event."""
        return self.timeline.horizon if self.timeline.time is None else 1.0

    @property
    def _times(self) -> np.ndarray:
        return self.timeline.horizon * (np.arange(_BRIER_TIMES) + 0.5) / _BRIER_TIMES
