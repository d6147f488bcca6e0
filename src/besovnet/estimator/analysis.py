"""The methods on a fit as a whole: its checks, importances, explanations and suggestions."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from besovnet import validation
from besovnet.diagnostics.diagnosis import Diagnosis, diagnosis
from besovnet.diagnostics.export import to_arviz
from besovnet.diagnostics.importance import importance, inclusion
from besovnet.diagnostics.summary import summary
from besovnet.errors import InputError, marked
from besovnet.estimator.holds_fit import Column, HoldsFit, level_or_draws
from besovnet.estimator.settings import seed_from
from besovnet.fit import Fit
from besovnet.model.observations import Observations
from besovnet.posterior.predictive import Posterior
from besovnet.posterior.subsets import blocks
from besovnet.posterior.typical import Typical
from besovnet.questions.anova import interactions, sobol
from besovnet.questions.bands import Band
from besovnet.questions.changes import changes
from besovnet.questions.response import at_time, for_each_class, on_scale
from besovnet.questions.shapley import explain
from besovnet.questions.suggestions import suggest

_JUMP_COLUMNS = ["location", "lower", "upper", "size", "probability", "size_lower", "size_upper"]


class AnalysisMixin(HoldsFit):
    def summary(self) -> str:
        """A few sentences on what was fitted, what it found, and what to change."""
        return summary(self._fitted)

    def diagnose(self) -> Diagnosis:
        """Verdicts on the skill, the intervals, the noise and the chains, with their figures.

        The figures come from rows that were held out during the warm-up. Of a large table, a fixed
        subsample of up to 5,000 rows is checked: see `Diagnosis.rows`.
        """
        return diagnosis(self._fitted)

    def importance(self) -> pd.DataFrame:
        """How much each column in use matters, and whether it is clearly needed. The largest first.

        `importance` is a column's Shapley share of what the fit explains of held-out rows: a size,
        and not a test. The shares sum to `diagnose().explained`, to `explained_within` if the fit
        has skill only within groups, or with neither to its small lead over a constant.

        `needed` says that shuffling the column clearly harms the predictions of those rows, beyond
        what the more influential columns make up for. The test is approximate, and allows for the
        number of columns. A column that fails it may still have an effect.

        Closely related columns whose effects the data cannot tell apart are judged together.
        `group` names the leading one, and `group_importance` and `needed` are those of them all.
        How they split their importance is then largely chance.
        """
        return importance(self._fitted)

    @property
    def feature_importances_(self) -> np.ndarray:
        """For each column of X, in order, its share of what the fit explains: see `importance`."""
        return self._for_all_columns(self.importance()["importance"].to_dict())

    @property
    def inclusion_probabilities_(self) -> np.ndarray:
        """For each column of X, the approximate probability that f needs it to fit the data.

        Columns that `importance` judges together each get the probability of their group.
        """
        return self._for_all_columns(inclusion(self._fitted))

    def predict_band(self, X: Any, level: float = 0.95, *, exposure: Any = None) -> np.ndarray:
        """A simultaneous credible band: it holds the mean of y at all rows of X at once.

        The result is (rows, 2), or for a classifier's probabilities (rows, classes, 2). Unlike
        every other prediction, a row's band depends on the other rows. A warning says so if the
        draws cannot support the level.

        `level` is the posterior probability that the band holds the whole curve. For counts,
        `exposure` is as in `predict`.
        """
        fit = self._fitted
        validation.probability("level", level)
        band, link = Band(level, fit.draws.chains), fit.outcome.link

        def measure(posterior: Posterior, rows: Observations) -> np.ndarray:
            data = posterior.standard(rows)
            parts = blocks(max(len(rows), 1), len(fit.draws) * fit.likelihood.outputs)
            found = [band.measure(link(posterior.expectations(data[part]))) for part in parts]
            return np.concatenate(found, axis=-1)

        limits = link.inverse(band.limits(self._over_rows(X, measure, exposure=exposure)))
        return self._by_row(fit.posterior.center + fit.posterior.scale * limits)

    def to_arviz(self) -> Any:
        """The draws of f, the noise and the log-likelihood, for ArviZ, without the networks.

        The result is an `InferenceData` with ArviZ 0.x, and a `DataTree` with 1.x. It holds up to
        5,000 rows, numbered by the coordinate "row". For classes, f is their probabilities.

        `posterior` has f and noise_sd, and where the model has them noise_df, size and cuts.
        `posterior_predictive`, `log_likelihood` and `observed_data` have y, in which a class is its
        position. `constant_data` has any weight and exposure.
        """
        return to_arviz(self._fitted)

    def theorem_arguments(self) -> dict[str, Any]:
        """The arguments of `theory.hypotheses` that describe this fit, as `check_fit` uses them."""
        fit = self._fitted
        draws, X = fit.draws, fit.data.inputs
        values = (draws.networks(X[rows]) for rows in blocks(len(X), len(draws)))
        return {
            "specification": fit.specification,
            "rows": len(X),
            "inputs": X.shape[1] - len(fit.encoder.ranked),  # A column and its ranks count once.
            "bound": None if fit.posterior.extrapolates else fit.posterior.clip,
            "s": fit.settings.get("s"),
            "p": fit.settings.get("p", np.inf),
            "c": fit.settings.get("bound_constant"),
            "largest": float(np.max([np.abs(block).max() for block in values])),
            "exact": draws.exact,
            "weighted": bool(np.ptp(fit.data.weights) > 0),
            "set_aside": int(fit.set_aside.sum()),
            "distinct": min(len(np.unique(column)) for column in X.T),
            "drawn_sizes": () if draws.sizes is None else draws.sizes.tolist(),
        }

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

        `level` adds intervals of that probability. The result's ["mean"], ["lower"] and ["upper"]
        are then three tables of the usual shape. For counts, `exposure` is as in `predict`.
        `label` and `time` are as in `contrast`.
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
        """
        ask = partial(interactions, level=level_or_draws(level, draws))
        return self._answer(label, time, lambda fit: ask(on_scale(fit, scale)), scale)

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
        """
        fit = self._fitted
        if label is None and fit.outcome.responses:
            raise InputError(marked("Say which class the goal is about, with {label=}."))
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
        from the fitted curve visits, and the intervals take the other changes as known.
        `attrs["correlation"]` is that between neighbours' noise.

        `column` holds numbers or dates, and may be left out where the model has only one. Otherwise
        these are the changes of its partial dependence. Those less probable than `min_probability`
        are left out. `label` and `time` are as in `contrast`.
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

    def _for_all_columns(self, found: Mapping[Any, float]) -> np.ndarray:
        """One value for each column that `fit` was given, with 0 for those that it left out."""
        return np.array([found.get(name, 0.0) for name in self.encoder_.names])
