"""Cross-validation of a model's predictive distribution, beside a linear model and a constant."""

import math
import sys
import warnings
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone

from besovnet import validation
from besovnet.diagnostics.baselines import baselines
from besovnet.diagnostics.skill import GROUPS, MODELS, ROWS, Skill
from besovnet.diagnostics.verdicts import on_class_weight, on_skill
from besovnet.encoding import inputs
from besovnet.encoding.encoder import Encoder
from besovnet.engines.base import FEWEST_CASES
from besovnet.errors import BesovWarning, InputError
from besovnet.estimator import doubts, settings
from besovnet.estimator.arms import arms_of
from besovnet.estimator.base import Estimator
from besovnet.estimator.folds import Folds, split
from besovnet.estimator.scores import Evaluation
from besovnet.fit import Fit
from besovnet.model.clusters import numbered
from besovnet.model.observations import Observations
from besovnet.outcomes.base import Outcome
from besovnet.outcomes.classes import positions
from besovnet.outcomes.parts.scoring import Fold, Scores
from besovnet.tables.wording import count
from besovnet.wording import percent

_REPLICATES = 200  # of the bootstrap, for the standard errors
_CASES = {"groups": GROUPS, "time": "stretches of time"}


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
    """Score fresh copies of `model` on rows that they were not fitted to.

    Parameters
    ----------
    model : BesovRegressor, BesovClassifier or BesovSurvival
        It is left as it is.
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
        raise validation.refusal(
            "model", "a BesovRegressor, BesovClassifier or BesovSurvival", model
        )
    level = validation.probability("level", level)
    X = inputs.checked_table(X, least_rows=3)
    known = {"trials": trials, "event": event, "entry": entry}
    chosen, target = model._checked(), model._target(X, y, sample_weight, exposure, **known)
    X = inputs.take(X, target.rows) if len(target.rows) < len(X) else X
    folds = validation.whole_number("folds", folds, least=2, most=len(X))
    seed = settings.seed_from(random_state)

    # The columns are read once, so that an error names its true row, and so that no fold reads
    # a column as another kind. Their scales and categories are still learned within each fold.
    encoder, typed = Encoder.fit_typed(X, y=None if chosen["keep_outliers"] else target.data.y)
    table = typed if encoder.named or X.dtype.kind not in "biuf" else X
    outcome, data = target.outcome, target.with_inputs(table, encoder)
    usual = outcome.family.standardisation(data).settings
    arms = arms_of(chosen["treatment"], encoder, typed)
    outcome = outcome.under(outcome.settled(usual, chosen, data, arms))
    plan = split(replace(target, outcome=outcome), data, folds, seed, groups, time)
    fates = doubts.Outliers.of(outcome, data, chosen["keep_outliers"])
    outliers = fates.unscored
    is_known = _known_strata(outcome.scoring.strata(data.y), plan)
    held = plan.held * ~outliers * is_known
    for notice in (*encoder.notices, *doubts.about(target, encoder.table(table), data, fates)):
        warnings.warn(notice, BesovWarning, stacklevel=2)
    causes = {
        "y is far out, which would swamp them": outliers,
        "class no training row has": ~is_known,
    }
    for cause, lost in causes.items():
        if unscored := int(np.any(plan.held * lost, axis=0).sum()):
            message = f"The scores leave out {count(unscored, 'row')} whose {cause}."
            warnings.warn(message, BesovWarning, stacklevel=2)
    if not held.any():
        raise InputError("No held-out row can be scored. Use other folds.")

    model = clone(model).set_params(weight_type=target.weight_type_of(data))  # for every fold
    found: list[np.ndarray] = []
    troubles: dict[str, None] = {}
    for fold, (training, rows) in enumerate(zip(plan.training, held > 0, strict=True)):
        if model.verbose or (model.verbose is None and sys.stderr and sys.stderr.isatty()):
            print(f"Fold {fold + 1} of {folds}", file=sys.stderr)
        is_grouped = plan.design == "groups"
        labels = np.asarray(plan.clusters)[training > 0] if is_grouped else None
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", BesovWarning)  # Held-out rows are often out of range.
            copy = _fitted(model, table, outcome, data, training, labels, seed)
            if copy.interrupted_:
                raise KeyboardInterrupt(f"Stopped in fold {fold + 1} of {folds}, with no scores.")
            Z = copy._encode(inputs.take(table, np.flatnonzero(rows)))
        troubles |= dict.fromkeys(copy.draws_.troubles)
        if rows.any():
            new = replace(data[rows], inputs=Z)
            # Scores that leave the far rows out must not blame a fit for expecting some.
            fit = copy._fit.usual if fates.far.any() else copy._fit
            found.append(_figures(fit, ~outliers[training > 0], labels, new, outcome, level))
    for trouble in troubles:
        warnings.warn(trouble, BesovWarning, stacklevel=2)
    figures, plan = np.concatenate(found, axis=-1), plan._replace(held=held)
    return _evaluation(_skill(figures, outcome, data, plan), plan, level, chosen)


def _known_strata(strata: np.ndarray | None, plan: Folds) -> np.ndarray:
    """Whether each fold's training rows have each row's class, if any, (folds, rows)."""
    own = np.arange(plan.held.shape[1]) if strata is None else strata
    seen = [np.unique(own[training > 0]) for training in plan.training]
    for fold, values in enumerate(seen):
        if len(values) < 2:
            what = "one row" if strata is None else "one class"
            remedy = "Use fewer folds" if plan.design == "time" else "Use more folds"
            raise InputError(
                f"Fold {fold + 1} would be fitted to only {what}. {remedy}, or add rows."
            )
    return np.array([np.isin(own, values) | (strata is None) for values in seen])


def _fitted(
    model: Estimator,
    table: Any,
    outcome: Outcome,
    data: Observations,
    shares: np.ndarray,
    groups: np.ndarray | None,
    seed: int,
) -> Any:
    """A copy of the model, fitted to these shares of the rows, and to their groups if it can be."""
    copy, data = clone(model), data.part(shares)
    if copy.random_state is None:
        copy.random_state = seed
    y, known = outcome.reader.arguments(data)
    if getattr(copy, "horizon", None):  # A fold's follow-up may end before the horizon.
        copy.set_params(horizon=None)
    if groups is not None and copy.engine != "dense" and len(np.unique(groups)) >= FEWEST_CASES:
        known["groups"] = groups
    X = inputs.take(table, np.flatnonzero(shares))
    return copy.fit(X, y, **known)


def _figures(
    fit: Fit,
    usual: np.ndarray,
    groups: np.ndarray | None,
    new: Observations,
    outcome: Outcome,
    level: float,
) -> np.ndarray:
    """Each model's figures in y's units. The baselines learn from the `usual` training rows."""
    posterior = fit.posterior
    if len(labels := fit.outcome.labels):  # The fold may lack a class, and so number them anew.
        new = replace(new, y=1.0 * positions(labels, outcome.reader.original(new)))
    rows, fold = posterior.standard(new), Fold(posterior.center, posterior.scale, labels, level)
    work = partial(outcome.scoring.fold_figures, fold=fold)
    training = fit.observations
    if groups is not None and np.ptp(groups):  # The baselines take them even if the fit cannot.
        training = replace(training, cluster=1.0 * groups)
    constant, linear = baselines(fit, posterior.standard(training[usual]), rows)
    return np.array([posterior.over(rows, work), work(linear, rows.y), work(constant, rows.y)])


def _skill(figures: np.ndarray, outcome: Outcome, data: Observations, plan: Folds) -> Skill:
    """`figures` are those of `_figures`, fold after fold."""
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
    return Skill(
        outcome,
        replace(data, y=(data.y - center) / scale),
        dict(zip(MODELS, figures, strict=True)),
        weights / weights.sum(),
        shares * plan.repeats[rows],
        scale,
        clusters,
        cases_name=_CASES.get(plan.design, ROWS),
    )


def _evaluation(skill: Skill, plan: Folds, level: float, chosen: dict[str, Any]) -> Evaluation:
    record = skill.outcome.scoring.record
    ours, linear, constant = (record(skill.scores_of(name)) for name in MODELS)
    again = np.array([record(each.scores_of("model")) for each in skill.bootstrap(_REPLICATES)])
    sds = np.hypot.reduce(again - again.mean(axis=0)) / math.sqrt(_REPLICATES - 1)
    errors = ours._make(sds.tolist())
    verdict = on_skill(skill, "cross-validated", is_exact=chosen["noise"] == 0).text
    verdict += "".join(f" {note}" for note in on_class_weight(chosen))
    if isinstance(ours, Scores):
        is_short = level - ours.coverage > max(0.03, 2 * errors.coverage)
        verdict += f" The {100 * level:g}% intervals hold {percent(ours.coverage)} of the rows"
        verdict += ": they are too narrow." if is_short else "."
    return Evaluation(
        model=ours,
        baseline=constant,
        rows=int(plan.held.any(axis=0).sum()),
        folds=len(plan.held),
        level=level,
        linear=linear,
        standard_errors=errors,
        design=plan.design,
        verdict=verdict,
    )
