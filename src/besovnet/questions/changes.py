"""Where the mean response jumps or changes its slope, along a numeric or date column.

The rows, less the fitted effects of the other inputs, become a series. `pieces` cuts the fitted
curve and scores models of that series. The models are weighed on the scale of the link, where
steady growth is a straight line. A change is described on the scale of y, by the best model that
has it. Its probability is the total weight of the models with such a change within its interval.
"""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import ndimage, special
from threadpoolctl import threadpool_limits

from besovnet import validation
from besovnet.fit import Fit
from besovnet.outcomes.parts.links import TINY, Link
from besovnet.posterior.subsets import evenly, some_rows
from besovnet.questions.axes import Axis
from besovnet.questions.evaluator import Evaluator
from besovnet.questions.partial_dependence import dependence_curves
from besovnet.questions.pieces import Change, Model, Series
from besovnet.questions.seasons import season_of

_DRAWS, _MOST_ROWS, _FEWEST_POINTS, _MOST_POINTS = 60, 50_000, 6, 500
_AVERAGED = 12  # An additive effect of the other inputs is averaged over this many values.
_NOISE_RANGE = 10  # No row's variance counts as less than the median's over this.
_SHRINKAGE = 0.1  # Means move this far towards their average, so that a rate of 0 has a log.
_WILD = 3  # A point is clipped to about this many sds from the median of its neighbourhood.
_LEAST_WEIGHT = 0.01  # A model with less weight than this adds no new change to the list.
_SAMPLE = 6000  # This many draws give the intervals of a change.
_CLOSE_UP = 10  # A jump is placed again on the rows of this many pooled points on each side.


class _Found(NamedTuple):
    kind: str
    location: float
    lower: float
    upper: float
    size: float
    size_lower: float
    size_upper: float
    probability: float


class Points(NamedTuple):
    """Each point is a row, or the average of the rows at some neighbouring values of x."""

    x: np.ndarray
    least: np.ndarray  # the least x among a point's rows
    greatest: np.ndarray
    weights: np.ndarray
    y: np.ndarray  # on the likelihood's standardised scale
    variances: np.ndarray  # of y's noise
    curves: np.ndarray  # (points, draws): the partial dependence

    @classmethod
    def of(cls, fit: Fit, axis: Axis, additive: bool = False) -> Self:
        """If `additive`, the other inputs' interactions with the column are left in y."""
        rows = np.flatnonzero(~pd.isna(axis.training) & ~fit.set_aside)
        rows = rows[some_rows(len(rows), _MOST_ROWS)]
        x, values = axis.to_numbers(axis.training[rows]), axis.observed(axis.points)
        data, draws = fit.posterior.standard(fit.observations[rows]), Evaluator.of(fit, _DRAWS)
        on_grid, _ = dependence_curves(draws, axis.group, axis.encode(values))
        curves = np.column_stack([np.interp(x, axis.to_numbers(values), each) for each in on_grid])
        y, own = fit.outcome.scoring.observed(data, fit.posterior.focus), draws.over(data.inputs)
        if additive:
            settings = axis.encode(axis.observed(_AVERAGED))
            y = y - np.mean([own.at(axis.group, each).mean(axis=0) for each in settings], axis=0)
            y += curves.mean()
        elif len(axis.group) < fit.encoder.inputs:
            y = y - own.at().mean(axis=0) + curves.mean(axis=1)
        variances = np.mean(draws.posterior.noise_sd(fit.observations[rows]) ** 2, axis=0)
        variances = variances / data.exposures**2 / fit.outcome.weights.cases(data)
        variances = np.maximum(variances, np.median(variances) / _NOISE_RANGE + TINY)
        # Rows are pooled by what is known of their precision, and not by a fitted variance.
        return cls(x, x, x, data.weights * data.exposures, y, variances, curves)

    def between(self, least: float, greatest: float) -> Self:
        kept = (least <= self.x) & (self.x <= greatest)
        return type(self)(*(each[kept] for each in self))

    def pooled(self) -> Self:
        """Average the rows at each value of x, or at each run of values if there are very many."""
        distinct, run = np.unique(self.x, return_inverse=True)
        run //= -(-len(distinct) // _MOST_POINTS)
        x, least, greatest = pd.Series(self.x).groupby(run).agg(["mean", "min", "max"]).to_numpy().T
        weights = np.bincount(run, self.weights)
        shares = self.weights / weights[run]
        y = np.bincount(run, shares * self.y)
        variances = np.bincount(run, shares**2 * self.variances)
        curves = np.column_stack([np.bincount(run, shares * curve) for curve in self.curves.T])
        return type(self)(x, least, greatest, weights, y, variances, curves)

    def on_scale_of(self, link: Link) -> Self:
        """Turn y into the working response of a generalised linear model, at the fitted curve."""
        y, curve = (
            each + _SHRINKAGE * (self.curves.mean() - each)
            for each in (self.y, self.curves.mean(axis=1))
        )
        slopes = link.slope(curve)
        working, variances = link(curve) + (y - curve) / slopes, self.variances / slopes**2
        return self._replace(y=working, variances=variances, curves=link(curve)[:, None])

    def series(self, clip_outliers: bool) -> Series:
        """Take out any season, and standardise."""
        season, curve = season_of(self.x, self.y), self.curves.mean(axis=1)
        y, sds = self.y - season, np.sqrt(self.variances / np.median(self.variances))
        if season.any():  # The curve may follow all of the season, some of it, or none.
            steps = np.diff(season)
            curve = curve - season * (np.diff(curve) @ steps) / (steps @ steps)
        y = _clipped(y, sds) if clip_outliers else y
        x, spread = (self.x - self.x[0]) / np.ptp(self.x), max(y.std(), 1e-6 * self.y.std(), TINY)
        return Series(x, (y - y.mean()) / spread, sds, (curve - y.mean()) / spread, spread)


def _clipped(y: np.ndarray, sds: np.ndarray) -> np.ndarray:
    """Move lone outliers towards a running median."""
    # Second differences of normal noise average twice its sd, and the smallest 92% of them average
    # 0.84 of that. The rest may be changes or outliers.
    wiggles = np.sort(np.abs(np.diff(y, 2)) / sds[1:-1])
    limits = _WILD * sds * wiggles[: int(len(wiggles) * 0.92)].mean() / (2 * 0.84)
    steps = np.abs(np.diff(y, prepend=y[1]))
    limits += ndimage.median_filter(steps, 9)  # A sharp peak is no outlier.
    middle = ndimage.median_filter(y, 5, mode="nearest")
    for end, near, far in ((0, 1, 2), (-1, -2, -3)):  # This is Tukey's end-point rule.
        middle[end] = np.median([y[end], middle[near], 3 * middle[near] - 2 * middle[far]])
    return np.asarray(np.clip(y, middle - limits, middle + limits))


def changes(fit: Fit, column: str | int | None, min_probability: float = 0.25) -> pd.DataFrame:
    validation.probability("min_probability", min_probability)
    axis = Axis.of(fit, column).ordered("a change", "partial_dependence()")
    usual = fit.usual  # A lone far value is no change.
    table = usual.remembered(("changes", axis.name), lambda: _table(_networks_of(usual), axis))
    return table[table["probability"] >= min_probability].reset_index(drop=True)


def noise_correlation(fit: Fit, column: str) -> float:
    """The correlation between neighbours' errors along a column, once changes are allowed for.

    A Gaussian process follows such errors through slight interactions of all its inputs. So if the
    fit has one, only the average effect of the other inputs is taken out of the series.
    """
    axis = Axis.of(fit, column)
    if fit.draws.networks.process_groups and len(axis.group) < fit.encoder.inputs:
        return _search(fit, Points.of(fit, axis, additive=True))[1]
    return float(changes(fit, column).attrs["correlation"])


def _networks_of(fit: Fit) -> Fit:
    """A Gaussian process cannot jump, and would blur a change. So only the networks are used."""
    kept = ~np.isin(fit.draws.members, fit.specification.processes)
    if kept.all() or not kept.any():
        return fit
    return replace(fit, posterior=fit.posterior.select(kept.repeat(len(fit.draws) // len(kept))))


def _table(fit: Fit, axis: Axis) -> pd.DataFrame:
    found, correlation = _search(fit, Points.of(fit, axis))
    table = pd.DataFrame(found, columns=_Found._fields).sort_values(["location", "kind"])
    table = table.astype(dict.fromkeys(_Found._fields, float) | {"kind": object})
    for name in ("location", "lower", "upper"):
        table[name] = axis.from_numbers(table[name].to_numpy())
    steps = np.where(table["kind"] == "slope", axis.slope_step, 1.0)
    for name in ("size", "size_lower", "size_upper"):
        table[name] *= fit.posterior.scale * steps
    table.attrs["correlation"] = correlation
    return table


def _search(fit: Fit, rows: Points) -> tuple[list[_Found], float]:
    """Return the changes that are at all probable, and the correlation of the noise."""
    points, clip = rows.pooled(), fit.outcome.residuals.is_continuous
    if len(points.x) < _FEWEST_POINTS or np.ptp(points.y) == 0:
        return [], 0.0
    with threadpool_limits(1):  # On such small matrices, threads only wait for each other.
        series = points.series(clip)
        models = points.on_scale_of(fit.outcome.link).series(clip).models()
    weights = special.softmax([-model.score / 2 for model in models])
    found, totals = list[_Found](), list[float]()
    for model, weight in zip(models, weights, strict=True):
        new = {each: points.x[list(each)].mean() for each in model.changes}
        for position, known in enumerate(found):
            if alike := [
                (abs(place - known.location), each)
                for each, place in new.items()
                if each.is_jump == (known.kind == "jump") and known.lower <= place <= known.upper
            ]:
                del new[min(alike)[1]]
                totals[position] += weight
        if new and weight >= _LEAST_WEIGHT:
            refitted, is_alone = series.scored(model.changes), len(fit.encoder.columns) == 1
            found += [_described(points, series, refitted, change, is_alone) for change in new]
            totals += [weight] * len(new)
    found = [
        _close_up(each, rows, points, clip)._replace(probability=each.probability * total)
        for each, total in zip(found, np.round(totals, 9), strict=True)
    ]
    return found, float(weights @ [model.correlation for model in models])


def _described(
    points: Points, series: Series, model: Model, change: Change, is_alone: bool = True
) -> _Found:
    """Give a change's place and size, and its probability if the model is right.

    Unless the column `is_alone`, another one may be the cause. Only the fit's draws know of that,
    so the size varies at least as much as theirs, and doubt about its sign lowers the probability.
    """
    placings, rng = series.placings(model, change, len(points.x)), np.random.default_rng(0)
    is_alike = (placings.sizes > 0) == (placings.sizes[placings.chances.argmax()] > 0)
    drawn = evenly(placings.chances * is_alike, _SAMPLE)  # A rise elsewhere is not this fall.
    curves = points.curves.T / series.spread
    by_draw = np.zeros(1) if is_alone else series.sizes(model, change, curves)
    errors = np.sqrt(np.maximum(placings.errors[drawn] ** 2 - by_draw.var(), 0))
    sizes = rng.normal(placings.sizes[drawn], errors)
    sizes += rng.choice(by_draw - by_draw.mean(), _SAMPLE)
    sizes *= series.spread / (1 if change.is_jump else np.ptp(points.x))
    low, size, high = np.quantile(sizes, [0.025, 0.5, 0.975])
    # A bend that comes with a jump is given the jump's place.
    jumps = [each for each in model.changes if each.is_jump and each.touches(change)]
    location = points.x[list(jumps[0] if jumps and not change.is_jump else change)].mean()
    first, last = np.sort(placings.ends[drawn], axis=0).T
    tail, margin = _SAMPLE // 40, int(not change.is_jump)  # A bend may lie between two points.
    lower = min(points.least[first[tail] - margin], location)
    upper = max(points.greatest[last[-tail] + margin], location)
    kind = "jump" if change.is_jump else "slope"
    return _Found(kind, location, lower, upper, size, low, high, abs(np.sign(sizes).mean()))


def _close_up(found: _Found, rows: Points, points: Points, clip: bool) -> _Found:
    """Place a sharp jump again on the rows around it, if pooling them has blurred its place."""
    first, last = np.searchsorted(points.x, [found.lower, found.upper])
    start, stop = max(first - _CLOSE_UP, 0), min(last + _CLOSE_UP, len(points.x) - 1)
    near = rows.between(points.least[start], points.greatest[stop]).pooled()
    if found.kind != "jump" or last - first > _CLOSE_UP or len(near.x) == stop - start + 1:
        return found
    series, middle = near.series(clip), int(np.searchsorted(near.x, found.location))
    change = Change(middle - 1, middle)
    change = series.placings(series.scored([change])._replace(degree=1), change, len(near.x)).best
    closer = _described(near, series, series.scored([change]), change)
    if not found.lower <= closer.lower < closer.upper <= found.upper:
        return found
    return found._replace(location=closer.location, lower=closer.lower, upper=closer.upper)
