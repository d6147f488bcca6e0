"""BesovSurvival, the estimator for times to an event, and the reading of its event column."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self, cast

import numpy as np
import pandas as pd

from besovnet import validation
from besovnet.encoding import inputs
from besovnet.errors import InputError, argument, warn
from besovnet.estimator.arguments import Arguments, UserColumn, of_new_rows
from besovnet.estimator.base import Estimator
from besovnet.fit import Fit
from besovnet.likelihoods.distribution import average
from besovnet.likelihoods.timeline import Timeline
from besovnet.model.quantiles import draw_quantiles
from besovnet.outcomes.survival.outcome import Survival
from besovnet.outcomes.survival.scoring import concordance
from besovnet.questions.curves import survival_curves
from besovnet.questions.response import checked_times
from besovnet.storage.archive import PathLike
from besovnet.tables.labels import are_booleans, boolean_form, normal_form, unify_spellings
from besovnet.tables.values import as_objects, as_text, tidy
from besovnet.tables.wording import listing, quote


@dataclass(kw_only=True, eq=False, repr=False)
class BesovSurvival(Estimator):
    """Times to an event, with censoring and late entry. Hazards need not be proportional.

    X, the settings and the attributes are as for `BesovRegressor`, without those of the noise and
    the theorem. Questions answer about the survival at their `time`, or else about the restricted
    mean: the mean time without the event, up to `horizon_`.

    Parameters
    ----------
    event_value : optional
        The value of `event` that marks an event. Booleans, and 0 and 1, need none. It is matched
        as a category is, whatever its case and spacing. Other values count as censored, so with a
        competing event the hazards are specific to this cause.
    horizon : float, optional
        The time up to which the restricted mean counts. By default, about the last time at which a
        tenth of the rows are still followed, or the end of an arm's follow-up if that is earlier.

    Attributes
    ----------
    horizon_, follow_up_ : float
        The horizon in use, and the last time at which anyone was observed.

    Examples
    --------
    >>> model = BesovSurvival(random_state=0).fit(X, months, event=died)
    >>> model.predict_survival(X_new, [12, 60])
    """

    __metadata_request__fit: ClassVar = {"event": True, "entry": True, "groups": False}
    __metadata_request__score: ClassVar = {"event": True, "entry": True}
    _family = "hazards"

    event_value: Any = None
    horizon: float | None = None

    def fit(
        self,
        X: Any,
        y: Any,
        checkpoint: PathLike | None = None,
        *,
        event: Any = None,
        entry: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
    ) -> Self:
        """Sample the posterior. Ctrl-C stops it, and keeps the draws so far.

        Parameters
        ----------
        X : array or frame of shape (rows, columns)
        y : array or series of shape (rows,)
            The time of the event or of censoring, or scikit-survival's structured array of both.
        checkpoint, sample_weight
            As in `BesovClassifier.fit`.
        event : array of shape (rows,)
            Whether each time is that of an event. See `event_value`.
        entry : array of shape (rows,), optional
            When each row came under observation, on the same clock as y.
        groups : array of shape (rows,), optional
            Labels of groups that are held out whole. Where a subject has a row for each of several
            periods, give its number.

        Examples
        --------
        >>> BesovSurvival().fit(X, age_at_exit, event=died, entry=age_at_entry)
        """
        given = self._arguments(X, y, sample_weight=sample_weight, event=event, entry=entry)
        return self._fit_to(given, groups, checkpoint)

    def predict(self, X: Any) -> np.ndarray:
        """A risk, (rows,): the share of the time up to `horizon_` that is expected to be lost."""
        return 1 - self.predict_restricted_mean(X) / self.horizon_

    def predict_survival(self, X: Any, times: Any) -> np.ndarray:
        """The chance of no event by each time, (rows, times).

        A time past the follow-up gets a warning, and the last known value, which is a bound.
        """
        return self._of_curves(X, checked_times(self._timeline, times), average).T.copy()

    def predict_survival_interval(self, X: Any, times: Any, level: float = 0.95) -> np.ndarray:
        """Central credible intervals, (rows, times, 2). Past the follow-up they reach down to 0."""
        ends, times = validation.interval_ends("level", level), checked_times(self._timeline, times)
        found = self._of_curves(X, times, lambda draws: draw_quantiles(draws, ends))
        found[times > self.follow_up_, 0] = 0
        return found.transpose(2, 0, 1).copy()

    def sample_survival(self, X: Any, times: Any) -> np.ndarray:
        """The draws of the survival, (draws, rows, times), chain after chain."""
        found = self._of_curves(X, checked_times(self._timeline, times), lambda draws: draws)
        return found.transpose(1, 2, 0).copy()

    def survival_curves(
        self,
        by: str | int | None = None,
        times: Any = None,
        *,
        level: float = 0.95,
        adjusted: bool = True,
    ) -> pd.DataFrame:
        """The average survival curve in each arm, beside Kaplan and Meier's.

        The table is indexed by arm and time. Its columns are mean, lower, upper, kaplan_meier and
        at_risk, and past an arm's follow-up its survival is NaN. The curves come from the
        posterior, averaged over up to 2,000 training rows. To compare two arms, use `contrast` with
        a `time`, which corrects for the prior's shrinkage.

        Parameters
        ----------
        by : str or int, optional
            A column with up to 12 values. By default, the treatment.
        times : array, optional
            By default, 101 times that span the follow-up.
        level : float
            The probability of the pointwise intervals.
        adjusted : bool
            Whether each curve is for all rows, as if all had been in that arm. Otherwise it is for
            the arm's own rows, as Kaplan and Meier's is.
        """
        level = validation.probability("level", level)
        return survival_curves(self._fitted, by, times, level, adjusted)

    def predict_quantiles(self, X: Any, quantiles: Sequence[float] | np.ndarray) -> np.ndarray:
        """Quantiles of the time, (rows, quantiles). Any not reached are NaN, with a warning."""
        levels = validation.probabilities("quantiles", quantiles)
        found = self._predicted(X, lambda each, _: np.array([each.quantile(p) for p in levels]))
        if missing := int(np.isnan(found).any(axis=0).sum()):
            warn(
                f"In {missing:,} of {found.shape[1]:,} rows a quantile of the time is not reached "
                f"within the follow-up of {self.follow_up_:.6g}, so it is missing (NaN)."
            )
        return found.T.copy()

    def predict_restricted_mean(self, X: Any, horizon: float | None = None) -> np.ndarray:
        """The mean time without the event, counted up to a horizon: by default `horizon_`."""
        timeline = self._timeline
        if horizon is not None:
            horizon = validation.positive("horizon", horizon)
            timeline = replace(timeline, horizon=float(checked_times(timeline, horizon)[0]))
        nodes = timeline.nodes
        return self._predicted(X, lambda each, _: average(each.weighted_survival(*nodes)))

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, event: Any = None, entry: Any = None
    ) -> float:
        """Harrell's concordance of `predict`. The arguments are those of `fit`."""
        risks = self.predict(X)
        y, events = times_and_events(y, event, risks, self.event_value)
        known = {"y": y, "event": events, "entry": entry, "sample_weight": sample_weight}
        if np.isnan(found := concordance(of_new_rows(self._fit.outcome, risks, **known), risks)):
            raise InputError("No event has a row at risk to be compared with. Score more rows.")
        return found

    @property
    def _timeline(self) -> Timeline:
        return cast(Survival, self._fitted.outcome).timeline

    def _adopt(self, fit: Fit) -> Self:
        timeline = cast(Survival, fit.outcome).timeline
        self.horizon_, self.follow_up_ = timeline.horizon, timeline.follow_up
        return super()._adopt(fit)

    def _predicted(self, X: Any, work: Callable[[Any, Any], np.ndarray]) -> np.ndarray:
        """Apply `work(distribution, y)` to the rows of X, a chunk at a time. y is unknown."""
        return self._over_rows(X, lambda posterior, rows: posterior.over(rows.inputs, work))

    def _of_curves(self, X: Any, times: np.ndarray, work: Any) -> np.ndarray:
        """Apply `work` to the draws of the survival at each time, to give (times, ..., rows)."""
        return self._predicted(X, lambda each, _: np.array([work(each.survival(t)) for t in times]))

    def _table_columns(self, X: Any, level: float, quantiles: dict, times: Any, **_: Any) -> dict:
        times, levels = self.horizon_ if times is None else times, {"median": 0.5} | quantiles
        curves = self.predict_survival(X, times)
        intervals = self.predict_survival_interval(X, times, level)
        mean = self.predict_restricted_mean(X)
        columns = {"risk": 1 - mean / self.horizon_, f"mean_to_{self.horizon_:g}": mean}
        columns |= zip(levels, self.predict_quantiles(X, list(levels.values())).T, strict=True)
        for place, time in enumerate(np.atleast_1d(times)):
            columns[f"survival_{time:g}"] = curves[:, place]
            columns[f"lower_{time:g}"], columns[f"upper_{time:g}"] = intervals[:, place].T
        return columns

    def _arguments(self, X: Any, y: Any, **known: Any) -> Arguments:
        chosen, X = self._checked(), inputs.checked_table(X, least_rows=2)
        y, known["event"] = times_and_events(y, known["event"], X, chosen["event_value"])
        return Arguments.read(chosen, X, y, **known)


def times_and_events(y: Any, event: Any, X: Any, chosen: Any) -> tuple[Any, np.ndarray]:
    """The times as they were given, and a mask of the events. `chosen` is the `event_value`.

    y may also be scikit-survival's structured array, which holds both. Events are never guessed.
    """
    if names := getattr(getattr(y, "dtype", None), "names", None):
        flags = [name for name in names if y.dtype[name].kind == "b"]
        if len(names) != 2 or len(flags) != 1 or event is not None:
            raise InputError(
                "A structured y must have two fields, a Boolean for the event and the time, and "
                "then event= is left out."
            )
        (time,) = set(names) - set(flags)
        return pd.Series(y[time], name=time), y[flags[0]]
    if y is not None and event is None:
        raise InputError("Say which times are events: pass event=, or event=True for all of them.")
    if y is None or isinstance(event, bool):
        return y, np.full(len(X), event)
    labels = _event_labels(UserColumn(event, X, "event"))
    found = pd.unique(labels).tolist()
    if chosen is not None:
        return y, np.isin(labels, _matches(found, chosen))
    # Yes and no must be named, since the column could be "died" or "alive".
    if not set(map(normal_form, found)) <= {"0", "1", "false", "true"}:
        example = int(found[-1]) if found[-1].isdecimal() else found[-1]
        raise InputError(
            f"The event has the values {listing(found)}. Say which one marks the event, as in "
            + argument("event_value", example)
            + ", or give True and False. All others then count as censored."
        )
    return y, np.isin(labels, [each for each in found if boolean_form(each) == "1"])


def _event_labels(column: UserColumn) -> np.ndarray:
    """The values as text, with the spellings of each merged as they are in a category."""
    labels, merged = unify_spellings(_tidied(column.labels()))
    if len(blank := np.flatnonzero(labels == "")):
        raise column.fault("empty", blank[0], ". Drop the rows without one.")
    if merged:
        pairs = ", and ".join(f"{quote(old)} as {quote(new)}" for old, new in merged[:3])
        warn(f"The event is read with {pairs}.")
    return labels


def _matches(found: list[str], chosen: Any) -> list[str]:
    """The labels that are spellings of `chosen`. Short codes, such as D and d, stay apart."""
    (wanted,) = _tidied([chosen])
    if wanted in found and wanted.isalpha():
        return [wanted]
    form = boolean_form if are_booleans([*found, wanted]) else normal_form
    matches = [each for each in found if form(each) == form(wanted)]
    if not matches and len(found) > 1:
        raise InputError(f"No row has the event value {quote(chosen)}, only {listing(found)}.")
    return matches


def _tidied(values: Any) -> np.ndarray:
    return as_objects(tidy(as_text(pd.Series(values))))
