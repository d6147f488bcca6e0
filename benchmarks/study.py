"""Each question that the agreement suite asks, put to besovnet and to the classical estimators.

In every table `z` is the arm, 0 or 1. `x`, if there is one, is a normal covariate, `dose` has a few
values, and `group` splits the rows into subgroups.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from classical import Classical, Interval

from besovnet import BesovRegressor, BesovSurvival

_ENDS = (0.025, 0.975)
_ROWS_FOR_QUANTILES = 100


class Answer(NamedTuple):
    """Ours, beside one classical answer, or two where both are right and they differ."""

    name: str
    ours: Interval
    classical: Sequence[Interval]


@dataclass
class Study:
    """A fitted model, its rows, the classical fits, and what to ask of them all."""

    model: Any
    X: pd.DataFrame
    classical: Sequence[Classical]
    asked: Sequence[str] = ("total", "means", "contrasts", "link", "slope", "curve", "quantiles")
    about: Sequence[dict[str, Any]] = ({},)  # each `label` or `time` to ask about
    levels: Sequence[float] = (0.1, 0.5, 0.9)  # of the quantiles
    sizes: dict[str, Any] = field(default_factory=dict)  # the exposure or the trials
    weights: Any = None  # of the rows in an average

    def answers(self) -> Iterator[Answer]:
        """A question is left out if no classical fit can answer it."""
        for kind in self.asked:
            for about in ({},) if kind in ("link", "quantiles") else self.about:
                detail = "".join(f", {name} {value:g}" for name, value in about.items())
                for answer in getattr(self, f"_{kind}")(**about):
                    yield answer._replace(name=answer.name + detail)

    def _total(self, **about: Any) -> Iterator[Answer]:
        """The sum of the rows' predictions."""
        model, X = self.model, self.X
        if isinstance(model, BesovRegressor):
            means, draws = model.predict(X, **self.sizes), model.sample_function(X, **self.sizes)
        elif not isinstance(model, BesovSurvival):
            label = about.get("label", 1)
            means, draws = model.predict_proba(X)[:, label], model.sample_proba(X)[..., label]
        elif about:
            times = [about["time"]]
            means = model.predict_survival(X, times)[:, 0]
            draws = model.sample_survival(X, times)[..., 0]
        else:
            means, draws = model.predict_restricted_mean(X), None
        weights = np.ones(len(X)) if self.weights is None else self.weights
        ends = () if draws is None else np.quantile(draws @ weights, _ENDS, method="weibull")
        sizes = weights * next(iter(self.sizes.values()), 1)
        ours = Interval(means @ weights, *ends)
        yield self._answer("total", ours, "mean", lambda mean: mean(X, **about) @ sizes)

    def _means(self, **about: Any) -> Iterator[Answer]:
        return self._dependence("z", {"arm 0": 0, "arm 1": 1}, about)

    def _curve(self, **about: Any) -> Iterator[Answer]:
        """At each dose, or one sd to either side of the mean of x."""
        if "dose" in self.X:
            doses = np.unique(self.X.dose)
            yield from self._dependence("dose", {f"dose {each:g}": each for each in doses}, about)
        if "x" in self.X:
            mean, sd = self.X.x.mean(), self.X.x.std()
            yield from self._dependence("x", {"low x": mean - sd, "high x": mean + sd}, about)

    def _contrasts(self, **about: Any) -> Iterator[Answer]:
        def arms(mean: Callable, rows: Any = slice(None)) -> np.ndarray:
            return np.array([self._average(mean, rows, about, z=arm) for arm in (0, 1)])

        def difference(mean: Callable, rows: Any = slice(None)) -> np.ndarray:
            return np.diff(arms(mean, rows), axis=0)[0]

        ours = _row(self.model.contrast("z", 0, 1, **about))
        yield self._answer("difference", ours, "mean", difference)
        ours = Interval(*np.log(_row(self.model.contrast("z", 0, 1, ratio=True, **about))[:3]))
        yield self._answer(
            "log of the ratio", ours, "mean", lambda mean: np.diff(np.log(arms(mean)), axis=0)[0]
        )
        if "group" in self.X:
            table = self.model.contrast("z", 0, 1, by="group", **about)
            for group in table.index:
                rows = np.asarray(self.X.group == group)
                ours, name = _row(table.loc[[group]]), f"difference in group {group}"
                yield self._answer(name, ours, "mean", lambda mean, r=rows: difference(mean, r))

    def _link(self) -> Iterator[Answer]:
        """The log of the odds ratio, the rate ratio or the hazard ratio, and x's slope likewise."""
        if not any(each.link for each in self.classical):
            return
        ours = _row(self.model.contrast("z", 0, 1, scale="link"))

        def difference(link: Callable) -> np.ndarray:
            return self._average(link, z=1) - self._average(link, z=0)

        yield self._answer("difference on the link", ours, "link", difference)
        if "x" in self.X:
            ours = _row(self.model.slope("x", scale="link"))
            yield self._answer("slope on the link", ours, "link", self._derivative)

    def _slope(self, **about: Any) -> Iterator[Answer]:
        """Along a normal x, least squares is efficient for the average slope of any curve."""
        if "x" in self.X:
            ours = _row(self.model.slope("x", **about))
            yield self._answer("slope", ours, "mean", lambda mean: self._derivative(mean, about))

    def _quantiles(self) -> Iterator[Answer]:
        """Of a new y: in each arm, or where there are covariates, averaged over some rows."""
        if not any(each.quantile for each in self.classical):
            return
        places = {f" in arm {arm}": pd.DataFrame({"z": [arm]}) for arm in (0, 1)}
        if list(self.X) != ["z"]:
            places = {"": self.X[:_ROWS_FOR_QUANTILES]}
        for place, rows in places.items():
            found = self.model.predict_quantiles(rows, self.levels).mean(axis=0)
            for level, ours in zip(self.levels, found, strict=True):

                def average(quantile: Callable, rows: Any = rows, level: float = level) -> Any:
                    return quantile(rows, level).mean(axis=1)

                yield self._answer(f"quantile {level}{place}", Interval(ours), "quantile", average)

    def _dependence(self, column: str, values: dict[str, Any], about: dict) -> Iterator[Answer]:
        table = self.model.partial_dependence(column, list(values.values()), **about)
        for place, (name, value) in enumerate(values.items()):

            def average(mean: Callable, value: Any = value) -> np.ndarray:
                return self._average(mean, slice(None), about, **{column: value})

            yield self._answer(f"mean at {name}", _row(table[place:]), "mean", average)

    def _derivative(self, function: Callable, about: dict | None = None) -> np.ndarray:
        x, step = self.X.x, self.X.x.std() / 100
        low, high = (self._average(function, about=about, x=x + each) for each in (-step, step))
        return (high - low) / (2 * step)

    def _average(
        self, function: Callable, rows: Any = slice(None), about: dict | None = None, **held: Any
    ) -> np.ndarray:
        """A classical prediction's average over some rows, with some columns held at values."""
        values = function(self.X.assign(**held)[rows], **(about or {}))
        return np.average(values, 1, None if self.weights is None else self.weights[rows])

    def _answer(self, name: str, ours: Interval, part: str, work: Callable) -> Answer:
        """Apply `work` to that `part` of each classical fit that has it."""
        able = [each for each in self.classical if getattr(each, part)]
        return Answer(name, ours, [each.interval(work(getattr(each, part))) for each in able])


def _row(table: pd.DataFrame) -> Interval:
    return Interval(*table[["mean", "lower", "upper"]].to_numpy(float)[0])
