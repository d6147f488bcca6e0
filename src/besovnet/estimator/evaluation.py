"""Cross-validation of a model's predictive distribution, beside a linear model and a constant."""

import sys
import textwrap
import warnings
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import GroupKFold

from besovnet import validation
from besovnet.diagnostics.skill import GROUPS, MODELS, ROWS, Skill, baselines
from besovnet.diagnostics.verdicts import on_class_weight, on_skill
from besovnet.encoding import inputs
from besovnet.engines.base import FEWEST_CASES
from besovnet.errors import BesovWarning, InputError, marked, parameter, warn
from besovnet.estimator import settings
from besovnet.estimator.arguments import Arguments
from besovnet.estimator.base import Estimator
from besovnet.estimator.training import arms_of, encoded
from besovnet.fit import Fit
from besovnet.model.clusters import in_folds, numbered
from besovnet.model.observations import Observations
from besovnet.outcomes.base import Outcome
from besovnet.outcomes.classes import ClassScores, positions
from besovnet.outcomes.parts.scoring import Fold, Scores
from besovnet.outcomes.survival.scoring import SurvivalScores
from besovnet.tables.wording import count
from besovnet.wording import percent

AnyScores = Scores | ClassScores | SurvivalScores

_REPLICATES = 200  # of the bootstrap, for the standard errors
_CASES = {"groups": GROUPS, "time": "stretches of time"}
_DESIGNS = {
    "random": "",
    "stratified": ", with each class spread over the folds",
    "groups": ", leaving out whole groups",
    "time": ", each predicted from earlier ones",
}
_STRETCHES = 20  # Rows close in time are dependent, so this many stretches count as the cases.


@dataclass(frozen=True)
class Evaluation:
    """The scores of the model, of a `baseline` that ignores X, and of a `linear` model.

    Outliers are not scored, nor is a class that a fold's training rows lack. With `trials`, errors
    and widths are in shares of the trials. The standard errors come from a Bayesian bootstrap of
    the scored rows, groups or stretches of time. The verdict compares the models row by row.
    """

    model: AnyScores
    baseline: AnyScores
    rows: int  # that were scored
    folds: int
    level: float
    linear: AnyScores
    standard_errors: AnyScores  # of the model's
    design: str  # "random", "stratified", "groups" or "time"
    verdict: str

    def __str__(self) -> str:
        level, lower, higher = f"{100 * self.level:g}%", "lower is better", "higher is better"
        lines = {
            "rmse": ("RMSE", ".4g", lower),
            "log_score": ("Log score", ".3f", higher),
            "crps": ("CRPS", ".4g", lower),
            "coverage": (f"{level} coverage", ".1%", f"best near {level}"),
            "interval_width": (f"{level} width", ".4g", lower),
            "log_loss": ("Log loss", ".3f", lower),
            "auc": ("AUC", ".3f", higher),
            "accuracy": ("Accuracy", ".1%", higher),
            "concordance": ("Concordance", ".3f", higher),
            "brier": ("Brier score", ".4f", lower),
            "calibration_error": ("Miscalibration", ".1%", lower),
        }
        names = "".join(f"{name:>11}" for name in ("model", "std error", "linear", "constant"))
        table = [f"{'':14}{names}"]
        columns = self.model, self.standard_errors, self.linear, self.baseline
        for key, *values in zip(self.model._fields, *columns, strict=True):
            name, form, hint = lines[key]
            table.append(f"{name:14}{''.join(f'{value:>11{form}}' for value in values)}   {hint}")
        title = f"{self.folds}-fold cross-validation on {self.rows:,} rows{_DESIGNS[self.design]}"
        verdict = textwrap.fill(self.verdict, 80, break_on_hyphens=False)
        return "\n".join([title, *table, "", verdict])


class Folds(NamedTuple):
    """The arrays are (folds, rows). A share is 0 or 1, unless a row stands for several cases."""

    training: np.ndarray  # the share of each row that each fold is fitted to
    held: np.ndarray  # the share that it is scored on
    design: str  # "random", "stratified", "groups" or "time"
    repeats: np.ndarray  # (rows,): the independent cases that each row stands for
    clusters: np.ndarray | None  # (rows,): Rows that share a number are not independent.


def evaluate(
    model: Estimator,
    X: Any,
    y: Any,
    *,
    folds: int = 5,
    level: float = 0.95,
    random_state: Any = 0,
    sample_weight: Any = None,
    exposure: Any = None,
    groups: Any = None,
    time: Any = None,
    trials: Any = None,
    event: Any = None,
    entry: Any = None,
) -> Evaluation:
    """Score copies of `model`, which is left as it is, on rows that they were not fitted to.

    Parameters
    ----------
    model : BesovRegressor, BesovClassifier or BesovSurvival
    X, y, sample_weight, exposure, trials, event, entry
        As in `fit`. The baselines get the same weights and exposures.
    folds : int
        How many fits to make. Rows are dealt out at random, each class evenly and copies together.
    level : float
        The probability of the predictive intervals that are checked.
    random_state : int, RandomState or Generator
        It deals out the rows, and seeds the fits if the model has no seed.
    groups : array of shape (rows,), optional
        Labels, such as a patient's number. Whole groups are left out. The fits get them too, unless
        they would refuse them.
    time : array of shape (rows,), optional
        Numbers or dates. The rows are cut into `folds + 1` periods, and each but the first is
        predicted from those before it.

    Examples
    --------
    >>> print(besovnet.evaluate(BesovRegressor(), X, y, groups=X["patient"]))
    """
    if not isinstance(model, Estimator):
        raise validation.refusal("model", "one of besovnet's estimators", model)
    level, seed = validation.probability("level", level), settings.seed_from(random_state)
    known = {"exposure": exposure, "trials": trials, "event": event, "entry": entry}
    given = model._arguments(X, y, sample_weight=sample_weight, **known)
    folds = validation.whole_number("folds", folds, least=2, most=len(given.X))

    # The columns are read once, so that an error names its true row, and so that no fold reads
    # a column as another kind. Their scales and categories are still learned within each fold.
    whole, typed = encoded(given)
    X = typed if whole.encoder.named or given.X.dtype.kind not in "biuf" else given.X
    chosen, outcome, data = given.settings, given.outcome, whole.observations
    usual = outcome.family.standardisation(data).settings
    outcome = outcome.under(usual).settled(chosen, data, arms_of(whole))
    plan = split(given._replace(outcome=outcome), data, folds, seed, groups, time)
    outliers = whole.far if chosen["keep_outliers"] else outcome.outliers(data)
    plan = _scorable(plan, outliers, outcome.scoring.strata(data.y))

    # Every fold must take the weights in the same way, and find the treatment among fewer columns.
    as_given = replace(given.data, inputs=data.inputs)
    model = clone(model).set_params(
        weight_type=outcome.weights.type_of(as_given, chosen["weight_type"]),
        random_state=seed if model.random_state is None else model.random_state,
        treatment=whole.treatment if X is typed else model.treatment,
    )
    if data.event is not None:  # The events have been read, and a fold may end before the horizon.
        model.set_params(event_value=None, horizon=None)
    found: list[np.ndarray] = []
    troubles: list[str] = []
    for fold, (shares, rows) in enumerate(zip(plan.training, plan.held > 0, strict=True), 1):
        if model.verbose or (model.verbose is None and sys.stderr and sys.stderr.isatty()):
            print(f"Fold {fold} of {folds}", file=sys.stderr)
        labels = np.asarray(plan.clusters)[shares > 0] if plan.design == "groups" else None
        own = inputs.take(X, np.flatnonzero(shares))
        fit = _fitted(clone(model), own, *outcome.reader.arguments(data.part(shares)), labels)
        if fit.interrupted:
            raise KeyboardInterrupt(f"Stopped in fold {fold} of {folds}, with no scores.")
        troubles += fit.draws.troubles
        if rows.any():
            Z = inputs.rounded(fit.encoder.transform(inputs.take(X, np.flatnonzero(rows))))
            # Scores that leave the far rows out must not blame a fit for expecting some.
            fit, new = fit.usual if whole.far.any() else fit, replace(data[rows], inputs=Z)
            found.append(_figures(fit, ~outliers[shares > 0], labels, new, outcome, level))
    for trouble in dict.fromkeys(troubles):
        warn(trouble)
    skill = _skill(np.concatenate(found, axis=-1), outcome, data, plan)
    return _evaluation(skill, plan, level, chosen)


def _scorable(plan: Folds, outliers: np.ndarray, classes: np.ndarray | None) -> Folds:
    """The folds without held-out outliers, or rows of a class that a fold is not fitted to."""
    own = np.arange(len(outliers)) if classes is None else classes
    seen = [np.unique(own[training > 0]) for training in plan.training]
    for fold, values in enumerate(seen, 1):
        if len(values) < 2:
            what = "one row" if classes is None else "one class"
            remedy = f"Use {'fewer' if plan.design == 'time' else 'more'} folds, or add rows."
            raise InputError(f"Fold {fold} would be fitted to only {what}. {remedy}")
    is_known = np.array([np.isin(own, values) | (classes is None) for values in seen])
    causes = {
        "y is far out, which would swamp them": outliers,
        "class no training row has": ~is_known,
    }
    for cause, lost in causes.items():
        if unscored := int(np.any(plan.held * lost, axis=0).sum()):
            warn(f"The scores leave out {count(unscored, 'row')} whose {cause}.")
    if not (held := plan.held * ~outliers * is_known).any():
        raise InputError("No held-out row can be scored. Use other folds.")
    return plan._replace(held=held)


def _fitted(model: Any, X: Any, y: Any, known: dict[str, Any], groups: np.ndarray | None) -> Fit:
    """Fit one fold, with its groups if it can take them. Its warnings would only repeat ours."""
    if groups is not None and model.engine != "dense" and len(np.unique(groups)) >= FEWEST_CASES:
        known["groups"] = groups
    with warnings.catch_warnings(action="ignore", category=BesovWarning):
        return model.fit(X, y, **known)._fit


def _figures(
    fit: Fit, usual: np.ndarray, groups: Any, new: Observations, outcome: Outcome, level: float
) -> np.ndarray:
    """Each model's row-wise scores in y's units. The baselines learn from the `usual` rows."""
    posterior = fit.posterior
    if len(labels := fit.outcome.labels):  # The fold may lack a class, so renumber them.
        new = replace(new, y=1.0 * positions(labels, outcome.reader.original(new)))
    rows, fold = posterior.standard(new), Fold(posterior.center, posterior.scale, labels, level)
    work = partial(outcome.scoring.fold_figures, fold=fold)
    training = fit.observations
    if groups is not None and np.ptp(groups):  # The baselines take them even if the fit cannot.
        training = replace(training, cluster=1.0 * groups)
    constant, linear = baselines(fit, posterior.standard(training[usual]), rows)
    return np.array([posterior.over(rows, work), work(linear, rows.y), work(constant, rows.y)])


def _skill(figures: np.ndarray, outcome: Outcome, data: Observations, plan: Folds) -> Skill:
    """The scored rows and their weights. `figures` are those of `_figures`, fold after fold."""
    fold, rows = np.nonzero(plan.held)
    shares, data = plan.held[fold, rows], data[rows]
    weights = shares * data.weights / data.weights.max()
    clusters = plan.clusters
    if clusters is not None:  # Each fold's part of a row of many cases is independent of the rest.
        clusters = numbered([clusters[rows], fold * (plan.repeats[rows] > 1)])
    # y and the means are standardised, or their squares could overflow.
    center, scale, *_ = outcome.family.standardisation(data)
    means = figures[:, : len(outcome.scoring.targets(data))]
    means[:] = (means - center) / scale
    standard, name = replace(data, y=(data.y - center) / scale), _CASES.get(plan.design, ROWS)
    by_model, repeats = dict(zip(MODELS, figures, strict=True)), shares * plan.repeats[rows]
    weights /= weights.sum()
    return Skill(outcome, standard, by_model, weights, repeats, scale, clusters, cases_name=name)


def _evaluation(skill: Skill, plan: Folds, level: float, chosen: dict[str, Any]) -> Evaluation:
    record = skill.outcome.scoring.record
    ours, linear, constant = (record(skill.scores_of(name)) for name in MODELS)
    again = np.array([record(each.scores_of("model")) for each in skill.bootstrap(_REPLICATES)])
    sds = np.hypot.reduce(again - again.mean(axis=0)) / np.sqrt(_REPLICATES - 1)
    errors = ours._make(sds.tolist())
    verdict = on_skill(skill, "cross-validated", is_exact=chosen["noise"] == 0).text
    verdict += "".join(f" {note}" for note in on_class_weight(chosen))
    if isinstance(ours, Scores):
        if chosen["noise"] == 0:  # Each draw is then a point, so there is no density to score.
            ours, errors = (each._replace(log_score=np.nan) for each in (ours, errors))
        is_short = level - ours.coverage > max(0.03, 2 * errors.coverage)
        verdict += f" The {100 * level:g}% intervals hold {percent(ours.coverage)} of the rows"
        verdict += ": they are too narrow." if is_short else "."
    rows, folds = int(plan.held.any(axis=0).sum()), len(plan.held)
    return Evaluation(ours, constant, rows, folds, level, linear, errors, plan.design, verdict)


def split(
    given: Arguments, data: Observations, folds: int, seed: int, groups: Any, time: Any
) -> Folds:
    """Deal the encoded rows, `data`, into folds. `groups` and `time` are as the user gave them."""
    rng, outcome = np.random.default_rng(seed), given.outcome
    if groups is not None and time is not None:
        reason = "The first asks about new groups, and the second about later rows."
        raise InputError(marked("Give {groups=} or {time=}, not both. ") + reason)
    if time is not None:
        return _in_time(_ranks(given.column("time", time)), folds)
    if groups is not None:
        return _by_groups(pd.factorize(given.column("groups", groups))[0], folds, rng)
    strata, repeats = outcome.scoring.strata(data.y), outcome.weights.repeats(data)
    held = in_folds(data, repeats, strata, folds, rng)
    if not held.any(axis=1).all():
        need, count = f"{folds} folds need as many independent rows", data.cluster_ids.max() + 1
        raise InputError(f"{need}, but these are copies of {count}. Use fewer folds.")
    design = "random" if strata is None or repeats.max() > 1 else "stratified"
    clusters = None if data.cluster is None else data.cluster_ids
    return Folds(1 - held, held, design, repeats, clusters)


def _by_groups(groups: np.ndarray, folds: int, rng: np.random.Generator) -> Folds:
    """Folds get about equally many rows. Groups of one size are dealt out at random."""
    if (count := int(groups.max()) + 1) < folds:
        remedy = f"Use at most {count} folds." if count > 1 else "Name a column that varies."
        raise InputError(f"{folds} folds need as many groups, but the rows have {count}. {remedy}")
    splits = GroupKFold(folds).split(groups, None, rng.permutation(count)[groups])
    held = np.array([np.isin(np.arange(len(groups)), rows) for _, rows in splits])
    return Folds(~held, held, "groups", np.ones(len(groups)), groups)


def _in_time(ranks: np.ndarray, folds: int) -> Folds:
    """The rows are cut into one block more than there are folds, never between equal times."""
    if (count := int(ranks.max()) + 1) <= folds:
        remedy = f"Use at most {count - 1} folds." if count > 2 else "Name a finer time."
        need = f"{folds} folds in time need {folds + 1} different times"
        raise InputError(f"{need}, but the rows have {count}. {remedy}")
    earlier, numbers = np.cumsum(np.append(0, np.bincount(ranks))), np.arange(1, folds + 1)
    starts = np.searchsorted(earlier, numbers * len(ranks) / (folds + 1))
    # Where a few times hold most of the rows, every block still gets a time of its own.
    starts = np.minimum(np.maximum.accumulate(starts - numbers), count - folds - 1) + numbers
    block = np.searchsorted(starts, ranks, side="right")
    clusters = earlier[ranks] * _STRETCHES // len(ranks)
    training, held = block < numbers[:, None], block == numbers[:, None]
    return Folds(training, held, "time", np.ones(len(ranks)), clusters)


def _ranks(times: pd.Series) -> np.ndarray:
    """0 for the earliest time, 1 for the next, and so on. Text would sort by the alphabet."""
    is_category = isinstance(times.dtype, pd.CategoricalDtype)
    if not (times.cat.ordered if is_category else not pd.api.types.is_string_dtype(times)):
        raise InputError(
            parameter("time") + " must hold numbers or dates, but it holds text such as "
            f"{str(times.iloc[0])!r}. Convert it, or make it an ordered category."
        )
    return pd.factorize(times, sort=True)[0]
