"""The clock of a survival model, and the periods within which its hazards keep their ratios.

The clock is the training rows' own cumulative hazard, by Kaplan and Meier's estimate. On it an
average subject has a hazard of 1 throughout, so a few periods still give a curve with all the
detail of that estimate. It jumps at a time that events share, and runs evenly up to the time of a
lone event. The clock and the periods are chosen from the data.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from besovnet.model.observations import AnyRows

_MOST_KNOTS, _MOST_PERIODS = 1000, 16
_FEW_EVENTS = 5  # the fewest in the first period, and in a pooled rate of a thin risk set
# At the default horizon, the number at risk has fallen to this share of its peak.
_FOLLOWED = 0.1
_TREND_SD = 0.5
_PIECES = 16  # a survival curve is integrated over this many pieces of equal length


@dataclass(frozen=True)
class Timeline:
    times: tuple[float, ...]  # the clock's knots up to the last event, with two at each jump
    hazards: tuple[float, ...]  # the clock's readings at the knots, between which it is linear
    ends: tuple[float, ...]  # the times at which the periods end
    follow_up: float  # the last time at which anyone was observed
    horizon: float  # the time up to which the restricted mean is taken
    event_share: float  # the share of the rows that had the event
    time: float | None = None  # if given, the mean response is the survival at this time
    # If given, the mean response is exp(-h), where h averages the periods' hazards by these shares.
    shares: tuple[float, ...] = ()
    arm_follow_ups: tuple[float, ...] = ()  # the last time observed in each arm of a treatment

    def __post_init__(self) -> None:
        for values in (self.times, self.hazards, self.ends):
            if not (values and np.isfinite(values).all() and np.all(np.diff(values) >= 0)):
                raise ValueError("the times are out of order")
        if not (len(self.times) == len(self.hazards) and 0 < self.horizon < math.inf):
            raise ValueError("the times do not fit together")

    @classmethod
    def of(cls, data: AnyRows) -> Self:
        start = 0.0 if data.entry is None else float(data.entry.min())
        times, events, followed = risk_table(data, data.events > 0)
        # This is the weight of one subject, unless that would be lost in rounding the total.
        unit = max(min(data.weights.min(), 1), 1e-12 * data.weights.sum())
        # The half keeps the clock finite where the last subject at risk has the event.
        rises = -np.log1p(-events / (followed + unit / 2))
        if (is_thin := _thin(data, events, followed)).any():
            # Pooling spreads these events' hazard over time, and may lower it but never raise it.
            pooled = _pooled(data, start, times, events)[is_thin]
            rises[is_thin] = pooled * min(1, rises[is_thin].sum() / pooled.sum())
        # A row with a relative weight is one case, however heavy it is.
        cases = np.where(data.is_free, np.maximum(data.weights, 1), 1)
        is_tied = risk_table(replace(data, weight=cases), data.events > 0)[1] > 1
        is_tied |= events @ is_tied > events.sum() / 2  # The times are then recorded on a grid.

        after = np.cumsum(rises)
        before = np.where(is_tied, np.append(0, after[:-1]), after)
        ends = _period_ends(events)
        sizes = events / events.sum() + rises / after[-1]
        kept = np.union1d(_cuts(sizes, np.linspace(0, 1, _MOST_KNOTS)), ends)
        kept = kept if len(times) > _MOST_KNOTS else np.arange(len(times))
        knots = [[start, 0], *np.column_stack([times, before, times, after])[kept].reshape(-1, 2)]
        at, readings = np.unique(knots, axis=0).T.tolist()
        last, share = float(data.y.max()), float(events.sum() / data.weights.sum())
        clock = tuple(at), tuple(readings), tuple(times[ends].tolist())
        return cls(*clock, last, _horizon(data), share)

    def with_arms(self, arms: Sequence[AnyRows]) -> Self:
        """The timeline for these arms of a treatment, with a horizon that every arm reaches.

        Where an arm begins with a thin risk set, the first period holds a few of its events.
        """
        first, follow_ups = 0.0, tuple(float(arm.y.max(initial=0)) for arm in arms)
        for arm in arms:
            times, events, followed = risk_table(arm, arm.events > 0)
            few = 1 + np.searchsorted(np.cumsum(events), _FEW_EVENTS)
            if _thin(arm, events, followed)[:few].any():
                first = max(first, times[:few][-1])
        shortest = min((each for each in follow_ups if each > 0), default=self.horizon)
        horizon = min(self.horizon, _rounded_down(shortest))
        ends = tuple(end for end in self.ends if end >= first)
        return replace(self, ends=ends, horizon=horizon, arm_follow_ups=follow_ups)

    @cached_property
    def edges(self) -> np.ndarray:
        """(periods + 1,): the clock at the start, and at each period's end."""
        return np.append(0, self.clock(np.array(self.ends)))

    @cached_property
    def trend(self) -> np.ndarray:
        """(periods,): each period's log clock time, centred and scaled.

        Effects may change in proportion to it, as between Weibull distributions of two shapes.
        """
        scores = np.log(self.edges[1:] + self.edges[:-1])
        scores -= scores.mean()
        return _TREND_SD * scores / max(scores.std(), 1e-9)

    def clock(self, times: np.ndarray) -> np.ndarray:
        """The readings at these times, after any jump there."""
        return np.interp(times, self._knots[0], self._knots[1], left=0)

    def jumps(self, times: np.ndarray) -> np.ndarray:
        return self.clock(times) - self.clock(np.nextafter(times, -np.inf))

    def time_at(self, clock: np.ndarray) -> np.ndarray:
        """The first time at which the clock reaches each reading, with NaN past the last event."""
        return np.interp(clock, self._knots[1], self._knots[0], right=np.nan)

    def periods(self, data: AnyRows) -> tuple[np.ndarray, np.ndarray]:
        """How long on the clock each row is at risk in each period, and a mask of the events.

        Both are (periods, rows). A row is at risk in a jump at its exit, but not at its entry.
        """
        edges, count = self.edges, len(self.ends)
        period = np.minimum(np.searchsorted(self.ends, data.y), count - 1)
        events = (period == np.arange(count)[:, None]) & (data.events > 0)
        starts = 0.0 if data.entry is None else self.clock(data.entry)
        stops = np.minimum(self.clock(data.y), edges[1:, None])
        return np.maximum(stops - np.maximum(starts, edges[:-1, None]), 0), events

    @cached_property
    def _knots(self) -> np.ndarray:
        return np.array([self.times, self.hazards], float)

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


def _thin(data: AnyRows, events: np.ndarray, followed: np.ndarray) -> np.ndarray:
    """A mask of the event times at which, under late entry, few events fell among few rows.

    One event among m rows adds 1/m² to the variance of the cumulative hazard. A later risk set of n
    adds about 1/n in all, so where m² < n that one event would outweigh the rest.
    """
    later = np.maximum.accumulate(followed[::-1])[::-1]
    return (followed**2 < later) & (events < _FEW_EVENTS) & (data.entry is not None)


def _pooled(data: AnyRows, start: float, times: np.ndarray, events: np.ndarray) -> np.ndarray:
    """The hazard from each event time's predecessor to it, at the rate of the last few events.

    That rate is their number over all rows' time at risk meanwhile. The first few events share one.
    """
    assert data.entry is not None
    times, counts = np.append(start, times), np.append(0, np.cumsum(events))
    moments = np.concatenate([data.entry, data.y])
    order = np.argsort(moments, kind="stable")
    followed = np.cumsum(np.concatenate([data.weights, -data.weights])[order])[:-1]
    spent = np.append(0, np.cumsum(np.maximum(followed, 0) * np.diff(moments[order])))
    spent = np.interp(times, moments[order], spent)
    last = np.maximum(np.arange(1, len(times)), np.searchsorted(counts[:-1], _FEW_EVENTS))
    first = np.maximum(np.searchsorted(counts, counts[last] - _FEW_EVENTS, "right") - 1, 0)
    return np.diff(times) * (counts[last] - counts[first]) / (spent[last] - spent[first])


def _period_ends(events: np.ndarray) -> np.ndarray:
    """The positions of the event times that end the periods.

    The first and last periods hold a third as many events as the average one, since the early and
    late parts of a curve rest on them alone. A tie of more than that average is a period itself.
    """
    count, ends = min(round(math.sqrt(events.sum())) + 1, _MOST_PERIODS), np.arange(len(events))
    if len(events) > count:
        even = np.arange(1, count + 1) / count
        ends = _cuts(events, even - np.sin(2 * np.pi * even) / (3 * np.pi))
        heavy = np.flatnonzero(events > events.sum() / count)
        ends = np.unique([*ends, *heavy, *heavy[heavy > 0] - 1])
    return ends[np.cumsum(events)[ends] >= min(_FEW_EVENTS, np.cumsum(events)[-1])]


def _cuts(sizes: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The positions at which the running total of `sizes` reaches these shares of its end."""
    totals = np.cumsum(sizes)
    return np.unique([*np.searchsorted(totals / totals[-1], shares - 1e-12), len(sizes) - 1])


def _horizon(data: AnyRows) -> float:
    """The last time at which the share `_FOLLOWED` is still at risk, rounded down."""
    times = np.unique(data.y[data.y > 0])
    if not len(times):
        return 1.0
    followed = at_risk(data, times)
    return _rounded_down(float(times[followed >= _FOLLOWED * followed.max()].max()))


def _rounded_down(time: float) -> float:
    """A positive time, to two digits."""
    unit = 10.0 ** (math.floor(math.log10(time)) - 1)
    return min(float(f"{math.floor(time / unit + 1e-9) * unit:.2g}"), time)
