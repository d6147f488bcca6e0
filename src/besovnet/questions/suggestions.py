"""Where to run next: a search for the settings at which a run is worth most."""

from __future__ import annotations

import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from scipy.stats import qmc

from besovnet.encoding.inputs import MARGIN, checked_table, rounded
from besovnet.errors import BesovWarning, InputError
from besovnet.fit import Fit
from besovnet.model.observations import StandardRows
from besovnet.posterior.subsets import blocks, some_rows
from besovnet.posterior.usage import spaced_draws
from besovnet.questions import response
from besovnet.questions.acquisition import Improvement, Learning, merit_of
from besovnet.questions.domains import Space
from besovnet.tables.wording import count
from besovnet.validation import is_number, is_one_of, refusal, whole_number

MOST_SUGGESTED = 200
_DRAWS = 400
_FIRST_POWER = 9  # 2 to this power of settings are tried all over the space
_LEADERS, _AROUND = 6, 128  # each round tries so many settings, around so few
_REACHES = (0.2, 0.07, 0.02, 0.006)  # of the rounds, as shares of each range
_REFERENCE, _MOST_RUNS, _MOST_CANDIDATES = 400, 2000, 5000
_SPACING = 0.2  # within a batch, as a share of the spacing of as many runs on a grid


class Trials(NamedTuple):
    """Settings that have been looked at."""

    places: np.ndarray  # (settings, columns): see `Space`
    inputs: np.ndarray
    values: np.ndarray  # (settings, draws) of the mean, in y's units
    noise: np.ndarray  # (settings,): a run's variance about it

    def at(self, rows: Any) -> Trials:
        return Trials(*(part[rows] for part in self))

    def plus(self, other: Trials) -> Trials:
        return Trials(*map(np.concatenate, zip(self, other, strict=True)))


def suggest(
    fit: Fit, n: Any, goal: Any, bounds: Any, candidates: Any, pending: Any, level: float, seed: int
) -> pd.DataFrame:
    """The table that the estimator's method of this name describes."""
    _check(n, goal)
    search = _Search(fit, Space.of(fit, bounds), goal, n, pending, seed)
    if candidates is None:
        settings = search.space.table(search.anywhere().places).apply(_as_given)
    else:
        table = fit.encoder.table(checked_table(candidates, least_rows=0))
        rows = search.among(table, search.space.holds(table))
        settings = _chosen(candidates, table, rows)
    if len(settings) < n:
        why = "The others are pending, outside the bounds, or already run without noise."
        if not len(settings):
            raise InputError(f"No setting is left to suggest. {why} Allow more of them.")
        message = f"Only {count(len(settings), 'setting')} of the {n} could be suggested. {why}"
        warnings.warn(message, BesovWarning, stacklevel=5)
    values = fit.posterior.function(rounded(fit.encoder.transform(settings)))
    found = response.interval_table(values, level).assign(probability_better=np.nan)
    if goal != "learn":
        merit, runs = merit_of(goal), fit.observations.inputs
        each = [
            merit(fit.posterior.function(runs[rows])) for rows in blocks(len(runs), len(values))
        ]
        best = np.max([part.max(axis=1) for part in each], axis=0)
        found["probability_better"] = np.mean(merit(values) > best[:, None], axis=0)
    found.columns = [f"predicted_{name}" if name in settings else name for name in found]
    return pd.concat([settings, found.set_axis(settings.index)], axis=1)


def _check(n: Any, goal: Any) -> None:
    whole_number("n", n, most=MOST_SUGGESTED)
    is_value = is_number(goal) and np.isfinite(float(goal))
    if not (is_value or is_one_of(goal, ("min", "max", "learn"))):
        goals = "'min', 'max', a number to hit, or 'learn' to cut the model's error"
        raise refusal("goal", goals, goal)


def _as_given(values: pd.Series) -> pd.Series:
    """A fit keeps categories as text, and the text "False" would count as true."""
    if values.dtype.kind in "fiM":
        return values
    text = values.astype(str)
    if text.isin(["True", "False"]).all():
        return text == "True"
    numbers = pd.to_numeric(text, errors="coerce")
    return numbers if numbers.astype(str).equals(text) else values


def _chosen(candidates: Any, table: pd.DataFrame, rows: np.ndarray) -> pd.DataFrame:
    """A frame's rows come back whole, under their own labels."""
    return (candidates if isinstance(candidates, pd.DataFrame) else table).iloc[rows]


class _Search:
    """Picks one setting at a time, as if the pending runs and its earlier picks had been made."""

    def __init__(self, fit: Fit, space: Space, goal: Any, n: int, pending: Any, seed: int) -> None:
        self.fit, self.space, self.goal, self.n = fit, space, goal, n
        self.posterior, self.rng = fit.posterior.thinned(_DRAWS), np.random.default_rng([seed, 5])
        draws = fit.draws
        members = np.repeat(draws.members or [""], len(draws) // (len(draws.members) or 1))
        self.members = members[spaced_draws(len(draws), _DRAWS)]
        runs = fit.table[space.holds(fit.table)]
        if len(runs) > _MOST_RUNS and goal != "learn":
            means = self.posterior.mean(fit.encoder.transform(runs))
            runs = runs.iloc[np.argsort(-merit_of(goal)(means), kind="stable")]
        self.runs = self._tried(runs.head(_MOST_RUNS))
        given = fit.table.head(0) if pending is None else checked_table(pending, least_rows=0)
        self.taken = self._tried(fit.encoder.table(given))
        spent = [self.taken.inputs, *[fit.observations.inputs] * fit.is_deterministic]
        self.spent = {row.tobytes() for rows in spent for row in rows}

    def anywhere(self) -> Trials:
        first = qmc.Sobol(len(self.space.domains), seed=self.rng).random_base2(_FIRST_POWER)
        trials = self._at(first)
        criterion, start = self._criterion(trials), len(self.taken.places)
        trials = trials.plus(self._at(self.runs.places)) if len(self.runs.places) else trials
        for _ in range(self.n):
            worth, kept = self._worth(criterion, trials), len(trials.places)
            for reach in _REACHES[: 2 if self.goal == "learn" else None]:
                more = self._at(self._around(trials, worth, reach))
                trials, worth = trials.plus(more), np.append(worth, self._worth(criterion, more))
            if self._take(criterion, trials, worth) is None:
                break
            trials = trials.at(np.union1d(np.arange(kept), np.argsort(-worth)[:_LEADERS]))
        return self.taken.at(slice(start, None))

    def among(self, table: pd.DataFrame, is_allowed: np.ndarray) -> np.ndarray:
        """Positions in the table. Of a long one, the most promising rows are kept first."""
        for doubt in self.fit.encoder.flags(table[is_allowed], MARGIN).sentences():
            warnings.warn(doubt, BesovWarning, stacklevel=6)
        rows = np.flatnonzero(is_allowed)
        if not len(rows):
            return rows
        criterion = self._criterion(self._tried(table.iloc[rows[some_rows(len(rows), _REFERENCE)]]))
        if len(rows) > _MOST_CANDIDATES:
            parts = np.array_split(rows, -(-len(rows) // _MOST_CANDIDATES))
            worth = np.hstack([self._worth(criterion, self._tried(table.iloc[p])) for p in parts])
            best = np.argsort(-worth, kind="stable")[: _MOST_CANDIDATES // 2]
            rows = rows[np.union1d(best, some_rows(len(rows), _MOST_CANDIDATES // 2))]
        trials = self._tried(table.iloc[rows])
        picks = [
            self._take(criterion, trials, self._worth(criterion, trials)) for _ in range(self.n)
        ]
        return rows[[each for each in picks if each is not None]]

    def _criterion(self, sample: Trials) -> Improvement | Learning:
        """Only runs within the bounds set the bar. With none, the average setting does."""
        criterion: Improvement | Learning
        if self.goal == "learn":
            criterion = Learning(sample.values[:_REFERENCE].T)
        else:
            merit, runs = merit_of(self.goal), self.runs.values
            bar = merit(runs).max(axis=0) if len(runs) else merit(sample.values).mean(axis=0)
            criterion = Improvement(merit, bar, self.members)
        for values, noise in zip(self.taken.values, self.taken.noise, strict=True):
            criterion.assume(values, noise)
        return criterion

    def _worth(self, criterion: Improvement | Learning, trials: Trials) -> np.ndarray:
        """Below 0 come those that no draw expects a gain from: the least known first, or where a
        noisy run can still confirm the best, the most hopeful.

        Below -1 come those that crowd the batch, the farthest first, and spent ones get -inf.
        """
        worth, scale = criterion(trials.values.T, trials.noise), self.posterior.scale
        hope = trials.values.std(axis=1) / scale
        if self.goal != "learn" and not self.fit.is_deterministic:
            merit = merit_of(self.goal)
            hope += (
                merit(trials.values).mean(axis=1) - merit(np.array(self.posterior.center))
            ) / scale
        worth = np.where(worth > 0, worth, np.arctan(hope) / 4 - 0.5)
        if len(self.taken.places):
            gaps = cdist(trials.places, self.taken.places).min(axis=1)
            least = _SPACING * (self.n + len(self.taken.places)) ** (-1 / self.space.freedom)
            worth = np.where(gaps < least, gaps - least - 1, worth)
        return np.where([row.tobytes() in self.spent for row in trials.inputs], -np.inf, worth)

    def _take(
        self, criterion: Improvement | Learning, trials: Trials, worth: np.ndarray
    ) -> int | None:
        if worth[best := int(worth.argmax())] == -np.inf:
            return None
        criterion.assume(trials.values[best], trials.noise[best])
        self.taken = self.taken.plus(trials.at([best]))
        self.spent.add(trials.inputs[best].tobytes())
        return best

    def _around(self, trials: Trials, worth: np.ndarray, reach: float) -> np.ndarray:
        """Places near the worthiest settings and the best runs. Now and then one column leaps."""
        leaders = trials.places[np.argsort(-worth, kind="stable")[:_LEADERS]]
        if self.goal != "learn":
            merits = merit_of(self.goal)(self.runs.values).mean(axis=1)
            leaders = np.vstack([leaders, self.runs.places[np.argsort(-merits)[:2]]])
        places = np.resize(leaders, (_AROUND, leaders.shape[1]))
        sizes = reach * self.rng.uniform(0.1, 1, (_AROUND, 1))
        places = places + sizes * self.rng.normal(size=places.shape)
        leaps = self.rng.random(places.shape) < 0.15 / places.shape[1]
        return np.where(leaps, self.rng.random(places.shape), places)

    def _at(self, places: np.ndarray) -> Trials:
        return self._tried(self.space.table(places))

    def _tried(self, table: pd.DataFrame) -> Trials:
        posterior, inputs = self.posterior, rounded(self.fit.encoder.transform(table))
        values, noise = np.zeros((len(posterior.draws), len(table))), np.zeros(len(table))
        if len(table):
            values = posterior.function(inputs)
        if len(table) and self.goal == "learn":
            sds = posterior.over(
                StandardRows.at(inputs), lambda distribution, y: distribution.noise_sd + 0 * y
            )
            noise += posterior.scale**2 * np.mean(sds**2, axis=0)
        return Trials(self.space.places(table), inputs, values.T, noise)
