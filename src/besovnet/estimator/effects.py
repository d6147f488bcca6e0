"""The questions about what a column does. Each answer is a labelled frame."""

from collections.abc import Sequence
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from besovnet import validation
from besovnet.errors import InputError, marked, warn
from besovnet.estimator.holds_fit import Column, HoldsFit, level_or_draws
from besovnet.questions.axes import Axis
from besovnet.questions.contrasts import contrast
from besovnet.questions.effects import caveat, effects
from besovnet.questions.partial_dependence import partial_dependence
from besovnet.questions.response import on_scale
from besovnet.questions.slopes import slope

Values = Sequence[Any] | np.ndarray


class EffectsMixin(HoldsFit):
    def effects(
        self,
        scale: str = "response",
        *,
        columns: Column | Sequence[Column] | None = None,
        ratio: bool = False,
        corrected: bool = True,
        level: float = 0.95,
        label: Any = None,
        time: float | None = None,
    ) -> pd.DataFrame:
        """Every column's effect: a `contrast` for each number, and each level against the first.

        The index names the column, and `from` and `to` are its step. Then come mean, lower, upper,
        probability_positive and corrected. A number or a date steps from its 10th to its 90th
        percentile, or further out where those are equal. A number with at most 6 values steps
        between the two that best show a trend. A treatment steps from its control to each arm.
        Over 10 steps are averaged over samples of the rows, where that adds little error.

        `columns` chooses one or several, by name or position. The other arguments are as in
        `contrast`, so `effects("link", ratio=True)` gives odds, rate or hazard ratios.
        """
        validation.probability("level", level)
        fit = self._asked(time)
        named: Any = [columns] if isinstance(columns, str | Integral) else columns
        labels = fit.outcome.responses if label is None and fit.outcome.responses else [label]
        table = effects(fit, scale, named, level, ratio=ratio, corrected=corrected, labels=labels)
        if message := caveat(table):
            warn(message)
        return self._described(table.drop(columns="note"), label, time, scale, ratio)

    def contrast(
        self,
        column: Column,
        a: Any,
        b: Any,
        X: Any = None,
        by: Column | None = None,
        *,
        per_row: bool = False,
        ratio: bool = False,
        corrected: bool = True,
        level: float = 0.95,
        label: Any = None,
        time: float | None = None,
        scale: str = "response",
        bins: int | Values | None = None,
        versus: Any = None,
        draws: bool = False,
    ) -> pd.DataFrame:
        """The average change in the mean of y when `column` goes from `a` to `b`.

        The columns are mean, lower, upper and probability_positive. There is one row, or one for
        each level of `by`, with its cases in the column n. A warning says where the rows with the
        two values do not overlap. Rows that the design never gives one of the two values are left
        out of a corrected average, and a warning says so too. But a category of three or more
        levels that is not the treatment is averaged over all rows, so that its levels compare.

        Parameters
        ----------
        column : str or int
            A name or a position.
        a, b
            Two of its values or levels.
        X : array or frame, optional
            The rows to average over. By default the training rows.
        by : str or int, optional
            A column to split the rows by. One with over 12 numbers or dates is cut at quartiles.
        per_row : bool
            Give each row's own change.
        ratio : bool
            Give a ratio. On the response scale it is the marginal one, the mean at `b` over that
            at `a`. On the link scale it is the conditional ratio itself, and not its log.
        corrected : bool
            Undo the prior's shrinkage of the effect, with a model of how `column` depends on the
            other columns. False gives the plain posterior. `attrs["corrected"]` says which it was.
        level : float
            The probability of the intervals.
        label : optional
            For a classifier, the class whose probability is meant.
        time : float, optional
            For a survival model, answer about the survival at this time.
        scale : "response" or "link"
            "link" gives the log of the odds ratio, the rate ratio or the hazard ratio, conditional
            on the other columns and averaged over the rows. Where hazards are not proportional, it
            is an average over the events, as Cox's is. With `time`, it compares the cumulative
            hazards at that time. `attrs["log_of"]` names the ratio whose log is given.
        bins : int or sequence, optional
            Cut `by` into so many equal parts, or after each of these values.
        versus : optional
            A level of `by`. Give each other level's effect against this one's.
        draws : bool
            Give the draws themselves, each in a column that has its number.
        """
        options: dict[str, Any] = {"level": level_or_draws(level, draws), "corrected": corrected}
        options |= {"per_row": per_row, "ratio": ratio, "bins": bins, "versus": versus}
        ask = partial(contrast, column=column, a=a, b=b, X=X, by=by, scale=scale, **options)
        return self._answer(label, time, ask, scale, ratio)

    def slope(
        self,
        column: Column | None = None,
        values: Values | None = None,
        *,
        along: bool = False,
        corrected: bool = True,
        level: float = 0.95,
        label: Any = None,
        time: float | None = None,
        scale: str = "response",
        draws: bool = False,
    ) -> pd.DataFrame:
        """The average derivative along a column: y's units for each of its units, or each day.

        The columns are mean, lower, upper and probability_positive. The derivative is the rise
        across a short window, since a network's own may belong to a ramp between two rows.
        At given values, the window widens to at most 60% of the range, for as long as that moves
        the slope by less than its posterior sd. So a kink that the data cannot place is rounded.

        Parameters
        ----------
        column : str or int, optional
            Of numbers or dates. It may be left out where the model has only one.
        values : sequence, optional
            Give the derivative of the partial dependence at each of these, in the column `value`.
        along : bool
            The same, on a grid over the column's range.
        corrected : bool
            Undo the prior's shrinkage of the average slope, as `contrast` does. That cannot be done
            where the other columns nearly determine this one, and `attrs["corrected"]` says whether
            it was. Slopes at given values are always the plain posterior's.
        scale : "response", "link" or "elasticity"
            The last is the link's slope along the log of the column.
        level, label, time, draws
            As in `contrast`.
        """
        is_elasticity = validation.is_one_of(scale, ("elasticity",))
        if is_elasticity and not self._fitted.outcome.link.ratio_name:
            remedy = marked('For amounts, fit with {family="lognormal"}.')
            raise InputError("An elasticity needs a link. " + remedy)
        scale = "link" if is_elasticity else scale
        asked = column, values, along, level_or_draws(level, draws), scale, corrected, is_elasticity
        table = self._answer(label, time, lambda fit: slope(fit, *asked), scale)
        if is_elasticity:
            del table.attrs["log_of"]  # An elasticity is read as it is, and not as a ratio.
            table.columns.name = "elasticity"
        elif table.columns.name:
            unit = "day" if Axis.of(self._fitted, column).kind == "date" else "unit"
            table.columns.name = f"{table.columns.name} per {unit}"
        return table

    def partial_dependence(
        self,
        column: Column | Sequence[Column] | None = None,
        values: Values | None = None,
        level: float = 0.95,
        simultaneous: bool = False,
        *,
        label: Any = None,
        time: float | None = None,
        scale: str = "response",
        local: bool = False,
        draws: bool = False,
    ) -> pd.DataFrame:
        """The average prediction over the training rows, with `column` set to each value.

        The columns are value, mean, lower and upper, the last two a credible band. For a pair of
        columns, their two names take the place of value. `attrs["rows"]` is the number of
        training rows that were averaged over. Along a date this is the trend: each row keeps its
        own season, weekday and hour.

        Parameters
        ----------
        column : str, int or a pair of them, optional
            It may be left out where the model has only one.
        values : sequence, optional
            By default the column's categories, or a grid over its range. For a pair of columns, a
            pair of sequences, either of which may be None. NaN asks about a missing value.
        level, label, time, scale, draws
            As in `contrast`.
        simultaneous : bool
            Give a band that holds the whole curve at once.
        local : bool
            Give accumulated local effects, which move each row only a little. Where columns are
            related, the usual curve averages over rows that never occur.

        Examples
        --------
        >>> model.partial_dependence("age", [20, 40, 60])
        >>> surface = model.partial_dependence(("age", "sex"))
        >>> surface.pivot(index="age", columns="sex", values="mean")
        """
        asked = column, values, level_or_draws(level, draws), simultaneous, local
        table = self._answer(
            label, time, lambda fit: partial_dependence(on_scale(fit, scale), *asked), scale
        )
        if ratio := table.attrs.get("log_of"):  # A curve is of the odds, say, and not of a ratio.
            table.columns.name = "log " + ratio.removesuffix(" ratio").removeprefix("ratio of ")
        return table
