"""The questions about a fitted function as a whole. Each answer is a labelled frame."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from besovnet import validation
from besovnet.errors import InputError, marked
from besovnet.estimator.holds_fit import Column, HoldsFit, level_or_draws
from besovnet.estimator.settings import seed_from
from besovnet.fit import Fit
from besovnet.model.observations import Observations
from besovnet.posterior.typical import Typical
from besovnet.questions.changes import changes
from besovnet.questions.interactions import interactions
from besovnet.questions.response import at_time, for_each_class, on_scale
from besovnet.questions.shapley import explain
from besovnet.questions.sobol import sobol
from besovnet.questions.suggestions import suggest

_JUMP_COLUMNS = ["location", "lower", "upper", "size", "probability", "size_lower", "size_upper"]


class QuestionsMixin(HoldsFit):
    def explain(
        self,
        X: Any,
        *,
        level: float | None = None,
        exposure: Any = None,
        label: Any = None,
        time: float | None = None,
    ) -> pd.DataFrame:
        """Why each row of X gets its prediction: `baseline`, and each column's Shapley value.

        Each row sums to the prediction. The baseline is the training rows' average prediction.
        The values are Monte Carlo estimates, from a fixed sample of rows, orders and draws.

        Parameters
        ----------
        X : array or frame of shape (rows, columns)
        level : float, optional
            Add intervals of this probability. The result's ["mean"], ["lower"] and ["upper"] are
            then three tables of the usual shape.
        exposure : number or array of shape (rows,), optional
            For counts, as in `predict`.
        label, time
            As in `contrast`.

        Examples
        --------
        >>> model.explain(X_new).iloc[0].sort_values(key=abs)
        >>> model.explain(X_new, level=0.9)["lower"]
        """
        if isinstance(getattr(self, "posterior_", None), Typical):
            raise InputError("A typical group has no explanation. Ask the model itself.")
        if level is not None:
            validation.probability("level", level)
        known = self._over_rows(
            X, lambda _, rows: np.vstack([rows.inputs.T, rows.exposures]), exposure=exposure
        )
        rows = Observations(known[:-1].T, np.full(known.shape[1], np.nan), exposure=known[-1])
        index = X.index if isinstance(X, pd.DataFrame) else pd.RangeIndex(len(rows))
        # Unlike the other answers, an explanation is of the prediction, with any class weights.
        asked = at_time(replace(self._fit, posterior=self.posterior_), time)
        table = for_each_class(asked, label, lambda fit: explain(fit, rows, level).set_axis(index))
        return self._described(table, label, time, "response")

    def interactions(
        self,
        *,
        level: float = 0.95,
        label: Any = None,
        time: float | None = None,
        scale: str = "response",
        draws: bool = False,
    ) -> pd.DataFrame:
        """Pairs among the 12 most influential columns, the strongest interaction first.

        The columns are column_a, column_b, strength, lower and upper. The strength is the sd, in
        y's units, of the part of the prediction that needs both columns at once. A lower end of 0
        says that the pair may not interact at all.

        Columns that `importance` judges together count as one, under the leading column's name.
        related_a and related_b list the others. Interactions among them cannot be estimated.

        The arguments are as in `contrast`.

        Examples
        --------
        >>> a, b = model.interactions().iloc[0, :2]
        >>> model.partial_dependence((a, b))
        """
        asked = level_or_draws(level, draws)
        return self._answer(
            label, time, lambda fit: interactions(on_scale(fit, scale), asked), scale
        )

    def sobol(
        self,
        X: Any = None,
        *,
        groups: Any = None,
        bounds: Any = None,
        level: float = 0.95,
        label: Any = None,
        time: float | None = None,
        draws: bool = False,
    ) -> pd.DataFrame:
        """Each column's share of the variance of the mean of y, where inputs vary independently.

        `first` is the share that a column makes alone, and `total` includes its interactions.
        Their intervals are first_lower, first_upper, total_lower and total_upper.

        Parameters
        ----------
        X : array or frame, optional
            A sample that shows how each column varies. By default the training rows.
        groups : dict, optional
            Names for lists of columns. A group gets one row, and its columns are resampled
            together, so they may be related.
        bounds : dict, optional
            Columns that vary uniformly instead, each with a range (lowest, highest), a list of
            values or one value. For a simulator's runs this is more accurate than their sample.
        level, label, time, draws
            As in `contrast`.

        Examples
        --------
        >>> BesovRegressor(noise=0).fit(runs, outputs).sobol(bounds={"load": (0, 5)})
        """
        asked = (X, level_or_draws(level, draws), bounds, groups)
        return self._answer(label, time, lambda fit: sobol(fit, *asked))

    def suggest(
        self,
        n: int = 1,
        goal: str | float | None = None,
        bounds: Any = None,
        candidates: Any = None,
        *,
        pending: Any = None,
        level: float = 0.95,
        label: Any = None,
        time: float | None = None,
        random_state: int | None = None,
    ) -> pd.DataFrame:
        """Where to run a simulator or an experiment next: n settings, the most useful first.

        Every column of X comes back in its own type. Then come the predicted mean, its interval
        (lower and upper), and `probability_better`, the chance that it beats the mean at the best
        run so far. A linear relation that all runs meet, such as a fixed total, is kept.

        Parameters
        ----------
        n : int
            How many, up to 200. A batch is spread out.
        goal : "min", "max", a number or "learn"
            It is required. A number is a value to hit, and "learn" cuts the model's error most.
        bounds : dict, optional
            Columns, each with a range (lowest, highest), a list of values or one value. The others
            keep to their training range. A column of whole numbers stays whole if its type or its
            bounds are integers, unless an end of its range is a fraction.
        candidates : array or frame, optional
            A table to choose from, such as settings that meet a constraint.
        pending : array or frame, optional
            Runs that have no y, because they are under way or have failed. Suggestions avoid them.
        level, label, time
            As in `contrast`. Of three or more classes, `label` must name one.
        random_state : int, optional
            Seeds the search. By default the fit's own seed does.

        Examples
        --------
        >>> model.suggest(4, goal="max", bounds={"temperature": (20, 90), "catalyst": "B"})
        """
        fit = self._fitted
        if label is None and fit.outcome.responses:
            raise InputError(
                marked("Say which class's probability the goal is about, with {label=}.")
            )
        seed = fit.seed if random_state is None else seed_from(random_state)
        validation.probability("level", level)
        asked = (n, goal, bounds, candidates, pending, level, seed)
        return self._answer(label, time, lambda fit: suggest(fit, *asked))

    def changes(
        self,
        column: Column | None = None,
        min_probability: float = 0.25,
        *,
        label: Any = None,
        time: float | None = None,
    ) -> pd.DataFrame:
        """Where the mean of y jumps or changes its slope, allowing for correlated noise.

        The columns are kind ("jump" or "slope"); location, with its 95% interval from lower to
        upper; size, with size_lower and size_upper; and probability. A slope's size is its change,
        for each unit of the column or each day. A jump may take several steps, which its interval
        then spans. The probability is approximate, since it weighs only the models that a search
        from the fitted curve visits. `attrs["correlation"]` is that between neighbours' noise.

        Parameters
        ----------
        column : str or int, optional
            Of numbers or dates. It may be left out where the model has only one. Otherwise these
            are the changes of its partial dependence.
        min_probability : float
            Less probable changes are left out.
        label, time
            As in `contrast`.

        Examples
        --------
        >>> BesovRegressor().fit(table[["month"]], table["deaths"]).changes()
        """
        return self._answer(label, time, lambda fit: changes(fit, column, min_probability))

    def jumps(
        self,
        column: Column | None = None,
        min_probability: float = 0.25,
        *,
        label: Any = None,
        time: float | None = None,
    ) -> pd.DataFrame:
        """The rows of `changes` that are jumps. It takes the same arguments.

        The columns are location, lower, upper, size, probability, size_lower and size_upper.
        """

        def jumps(fit: Fit) -> pd.DataFrame:
            table = changes(fit, column, min_probability)
            return table.loc[table["kind"] == "jump", _JUMP_COLUMNS].reset_index(drop=True)

        return self._answer(label, time, jumps)
