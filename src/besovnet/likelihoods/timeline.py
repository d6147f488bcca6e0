"""The clock of a survival model, and the periods within which its hazards keep their ratios.

The clock is the training rows' own cumulative hazard, by Kaplan and Meier's estimate. On it an
average subject has a hazard of 1 throughout, so a few periods still give a curve with all the
detail of that estimate. The clock and the periods are chosen from the data.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from besovnet.model.observations import AnyRows

_MOST_KNOTS, _MOST_PERIODS = 256, 16
# At the default horizon, the number at risk has fallen to this share of its peak.
_FOLLOWED = 0.1
_TREND_SD = 0.5
_PIECES = 16  # a survival curve is integrated over this many pieces of equal length


@dataclass(frozen=True)
class Timeline:
    times: tuple[float, ...]  # the clock's knots, from the first entry to the last event
    hazards: tuple[float, ...]  # the clock's readings at the knots, between which it is linear
    ends: tuple[float, ...]  # the knots at which the periods end, with equal numbers of events
    follow_up: float  # the last time at which anyone was observed
    horizon: float  # the time up to which the restricted mean is taken
    event_share: float  # the share of the rows that had the event
    time: float | None = None  # if given, the mean response is the survival at this time

    def __post_init__(self) -> None:
        for values in (self.times, self.hazards, self.ends):
            if not (values and np.isfinite(values).all() and np.all(np.diff(values) > 0)):
                raise ValueError("the times are out of order")
        if not (len(self.times) == len(self.hazards) and 0 < self.horizon < math.inf):
            raise ValueError("the times do not fit together")

    @classmethod
    def of(cls, data: AnyRows) -> Timeline:
        times, events, at_risk = risk_table(data, data.events > 0)
        # The half keeps the clock finite where the last subject at risk has the event.
        hazards = np.cumsum(-np.log1p(-events / (at_risk + min(data.weights.min(), 1) / 2)))
        knots = _evenly(events, _MOST_KNOTS)
        times, hazards, events = times[knots], hazards[knots], np.cumsum(events)[knots]
        periods = min(round(math.sqrt(events[-1])) + 1, _MOST_PERIODS)
        ends = times[_evenly(np.diff(events, prepend=0), periods)]
        if times[0] > (start := 0.0 if data.entry is None else data.entry.min()):
            times, hazards = np.append(start, times), np.append(0, hazards)
        last, share = float(data.y.max()), float(events[-1] / data.weights.sum())
        return cls(tuple(times), tuple(hazards), tuple(ends), last, _horizon(data), share)

    @cached_property
    def edges(self) -> np.ndarray:
        """(periods + 1,): the clock at the start, and at each period's end."""
        return np.append(0, self.clock(np.array(self.ends)))

    @cached_property
    def trend(self) -> np.ndarray:
        """(periods,): each period's log clock time, centred and scaled.

        Effects may change in proportion to it, as they do between Weibull distributions of two
        shapes.
        """
        scores = np.log(self.edges[1:] + self.edges[:-1])
        scores -= scores.mean()
        return _TREND_SD * scores / max(scores.std(), 1e-9)

    def clock(self, times: np.ndarray) -> np.ndarray:
        return np.interp(times, self.times, self.hazards)

    def time_at(self, clock: np.ndarray) -> np.ndarray:
        """The inverse of `clock`, with NaN past the last event."""
        return np.interp(clock, self.hazards, self.times, right=np.nan)

    def periods(self, data: AnyRows) -> tuple[np.ndarray, np.ndarray]:
        """How long on the clock each row is at risk in each period, and a mask of the events.

        Both are (periods, rows). An event counts only by its period, so ties and times of 0 need no
        special treatment.
        """
        edges, count = self.edges, len(self.ends)
        period = np.minimum(np.searchsorted(self.ends, data.y), count - 1)
        events = (period == np.arange(count)[:, None]) & (data.events > 0)
        stops = np.where(data.events > 0, edges[period + 1], self.clock(data.y))
        starts = 0.0 if data.entry is None else self.clock(data.entry)
        spans = np.minimum(stops, edges[1:, None]) - np.maximum(starts, edges[:-1, None])
        return np.maximum(spans, 1e-6 * events), events

    @cached_property
    def nodes(self) -> tuple[np.ndarray, np.ndarray]:
        """Readings of the clock, and a weight for each.

        The weighted sum of the survival at those readings is the mean response: the restricted mean
        survival time, or the survival at `time`.
        """
        if self.time is not None:
            return self.clock(np.array([self.time])), np.ones(1)
        # A subject at high risk is gone early, so the first piece is cut finer.
        even = self.horizon * np.append([1 / 16, 1 / 4], np.arange(_PIECES + 1)) / _PIECES
        cuts = np.unique(np.minimum([*even, *self.ends], self.horizon))
        fine = np.unique(np.minimum([*cuts, *self.times], self.horizon))
        areas = np.diff(fine) * self.clock((fine[1:] + fine[:-1]) / 2)
        widths = np.diff(cuts)
        return np.add.reduceat(areas, np.searchsorted(fine, cuts[:-1])) / widths, widths


def risk_table(data: AnyRows, counted: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct times of the `counted` rows, their weight there, and the weight at risk."""
    times, place = np.unique(data.y[counted], return_inverse=True)
    return times, np.bincount(place, data.weights[counted], len(times)), at_risk(data, times)


def at_risk(data: AnyRows, times: np.ndarray) -> np.ndarray:
    """The weight of the rows that had entered before each time, and had not left before it."""

    def from_then(values: np.ndarray) -> np.ndarray:
        order = np.argsort(values)
        later = np.append(np.cumsum(data.weights[order][::-1])[::-1], 0)
        return later[np.searchsorted(values[order], times)]

    return from_then(data.y) - (0 if data.entry is None else from_then(data.entry))


def kaplan_meier(data: AnyRows, counted: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The product-limit estimate that nothing `counted` has happened by each time."""
    stops, counts, followed = risk_table(data, counted)
    curve = np.append(1, np.cumprod(np.maximum(1 - counts / followed, 0)))
    return curve[np.searchsorted(stops, times, "right")]


def _evenly(events: np.ndarray, most: int) -> np.ndarray:
    """At most `most` positions, the last included, with about equally many events between."""
    if len(events) <= most:
        return np.arange(len(events))
    shares = np.cumsum(events) / events.sum()
    inner = np.searchsorted(shares, np.arange(1, most) / most - 1e-12)
    return np.unique([*inner, len(events) - 1])


def _horizon(data: AnyRows) -> float:
    """The last time at which a good share is still followed, rounded down to two digits."""
    times = np.unique(data.y[data.y > 0])
    if not len(times):
        return 1.0
    followed = at_risk(data, times)
    last = times[followed >= _FOLLOWED * followed.max()].max()
    unit = 10.0 ** (math.floor(math.log10(last)) - 1)
    return min(float(f"{math.floor(last / unit + 1e-9) * unit:.2g}"), float(last))
