"""Cross-validation of a model's whole predictive law, beside a linear model's and a constant's."""

from __future__ import annotations

import math
import sys
import warnings
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from besovnet.diagnostics.baselines import baselines
from besovnet.diagnostics.diagnosis import coverage_of
from besovnet.diagnostics.skill import MODELS, Skill, class_scores
from besovnet.diagnostics.tallies import part_of
from besovnet.diagnostics.verdicts import on_skill
from besovnet.encoding import inputs
from besovnet.encoding.encoder import Encoder
from besovnet.errors import BesovWarning, InputError
from besovnet.estimator import doubts, settings
from besovnet.estimator.base import Estimator
from besovnet.estimator.classifier import BesovClassifier
from besovnet.estimator.folds import Folds, split
from besovnet.estimator.regressor import BesovRegressor
from besovnet.estimator.scores import ClassScores, Evaluation, Scores
from besovnet.estimator.target import Target, classes, numbers
from besovnet.likelihoods.law import Law, average
from besovnet.likelihoods.ordinal import Ordinal
from besovnet.model.observations import Observations
from besovnet.outcomes.terms import terms_of
from besovnet.tables.wording import count
from besovnet.wording import percent

_REPLICATES = 200  # of the bootstrap


def evaluate(
    model: BesovRegressor | BesovClassifier,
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
) -> Evaluation:
    """Score fresh copies of `model` on rows that they were not fitted to.

    Parameters
    ----------
    model : BesovRegressor or BesovClassifier
        It is left as it is.
    X, y, sample_weight, exposure
        As in `fit`. The baselines get the same weights and exposures.
    folds : int
        How many fits to make. Rows are dealt out at random, and each class evenly.
    level : float
        The probability of the predictive intervals that are checked.
    random_state : int, RandomState or Generator
        It deals out the rows, and seeds the fits if the model has no seed.
    groups : array of shape (rows,), optional
        Labels, such as a patient's number. Whole groups are left out.
    time : array of shape (rows,), optional
        Numbers or dates. The rows are cut into `folds + 1` periods, and each but the first is
        predicted from those before it.

    Examples
    --------
    >>> print(besovnet.evaluate(BesovRegressor(), X, y, groups=X["patient"]))
    """
    if not isinstance(model, BesovRegressor | BesovClassifier):
        raise settings.refusal("model", "a BesovRegressor or a BesovClassifier", model)
    level = settings.probability("level", level)
    X = inputs.checked_table(X, least_rows=3)
    target = _target(model, X, y, sample_weight, exposure)
    X = inputs.take(X, target.rows) if len(target.rows) < len(X) else X
    folds = settings.whole_number("folds", folds, least=2, most=len(X))
    seed = settings.seed_from(random_state)

    # The columns are read once, so that an error names its true row, and so that no fold reads
    # a column as another kind. Their scales and categories are still learned within each fold.
    encoder, typed = Encoder.fit_typed(X)
    table = typed if encoder.named or X.dtype.kind not in "biuf" else X
    data = target.with_inputs(encoder.transform(table))
    plan, wild = split(target, data, folds, seed, groups, time), target.family.wild(data)
    held = plan.held * ~wild * _known_classes(target, plan)
    for notice in (*encoder.notices, *doubts.about(target, encoder.table(table), data, wild)):
        warnings.warn(notice, BesovWarning, stacklevel=2)
    if unscored := int(np.sum(plan.held.any(axis=0) & ~held.any(axis=0))):
        cause = "y is wild, which would swamp them" if wild.any() else "class no training row has"
        message = f"The scores leave out {count(unscored, 'row')} whose {cause}."
        warnings.warn(message, BesovWarning, stacklevel=2)
    if not held.any():
        raise InputError("No held-out row can be scored. Use other folds.")

    found: list[np.ndarray] = []
    troubles: dict[str, None] = {}
    for fold, (training, rows) in enumerate(zip(plan.training, held > 0, strict=True)):
        if model.verbose or (model.verbose is None and sys.stderr and sys.stderr.isatty()):
            print(f"Fold {fold + 1} of {folds}", file=sys.stderr)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", BesovWarning)  # held-out rows are often out of range
            copy = _fitted(model, table, target, data, training, seed)
            if copy.interrupted_:
                raise KeyboardInterrupt(f"Stopped in fold {fold + 1} of {folds}, with no scores.")
            Z = copy._encode(inputs.take(table, np.flatnonzero(rows)))
        troubles |= dict.fromkeys(copy.draws_.troubles)
        if rows.any():
            new = replace(data[rows], inputs=Z)
            found.append(_figures(copy, ~wild[training > 0], new, target, level))
    for trouble in troubles:
        warnings.warn(trouble, BesovWarning, stacklevel=2)
    return _summed_up(np.concatenate(found, axis=-1), target, data, plan._replace(held=held), level)


def _target(model: Estimator, X: Any, y: Any, weight: Any, exposure: Any) -> Target:
    chosen = settings.checked(model.get_params(deep=False))
    if isinstance(model, BesovRegressor):
        return numbers(y, X, settings.family_of(chosen), weight, exposure)
    if exposure is not None:
        raise InputError("An exposure multiplies the mean of a count. A classifier takes none.")
    return classes(y, X, weight)


def _known_classes(target: Target, plan: Folds) -> np.ndarray:
    """(folds, rows): whether the fold's training rows have the row's class, if it has one."""
    seen = [np.unique(target.y[training > 0]) for training in plan.training]
    for fold, (training, values) in enumerate(zip(plan.training, seen, strict=True)):
        if np.count_nonzero(training) < 2 or (target.classes is not None and len(values) < 2):
            what = "one row" if target.classes is None else "one class"
            remedy = "Use fewer folds" if plan.design == "time" else "Use more folds"
            raise InputError(
                f"Fold {fold + 1} would be fitted to only {what}. {remedy}, or add rows."
            )
    return np.array([np.isin(target.y, values) | (target.classes is None) for values in seen])


def _fitted(
    model: Estimator, table: Any, target: Target, data: Observations, shares: np.ndarray, seed: int
) -> Any:
    """A copy of the model, fitted to these shares of the rows. Classes go by their positions."""
    copy, data = clone(model), part_of(data, shares)
    if copy.random_state is None:
        copy.random_state = seed
    y: Any = data.y
    if target.classes is not None:
        y = pd.Series(pd.Categorical(y.astype(int), ordered=target.family is Ordinal))
    known = {} if data.exposure is None else {"exposure": data.exposure}
    return copy.fit(
        inputs.take(table, np.flatnonzero(shares)), y, sample_weight=data.weight, **known
    )


def _figures(
    copy: Estimator, usual: np.ndarray, new: Observations, target: Target, level: float
) -> np.ndarray:
    """(MODELS, figures, rows) in y's units: every class's probability, or else `Scores`' terms.

    The first of those terms is the mean. `usual` masks the training rows that are not wild.
    """
    fit, posterior = copy._fit, copy.posterior_
    if fit.classes is not None:
        new = replace(new, y=np.searchsorted(fit.classes, new.y) * 1.0)
    work = partial(_terms, level=level, outcome=fit.likelihood.outcome)
    training, standard = posterior.standard(fit.observations[usual]), posterior.standard(new)
    constant, linear = baselines(fit.likelihood, fit.encoder, training, standard)
    found = np.array(
        [posterior.over(new, work), work(linear, standard.y), work(constant, standard.y)]
    )
    if target.classes is not None:
        chances = np.zeros((len(MODELS), len(target.classes), len(new)))
        chances[:, fit.classes] = found
        return chances
    scale = posterior.scale
    factors, offsets = [scale, 1, scale, 1, scale], [posterior.center, -math.log(scale), 0, 0, 0]
    return found * np.array(factors)[:, None] + np.array(offsets)[:, None]


def _terms(law: Law, y: np.ndarray, level: float, outcome: str) -> np.ndarray:
    if outcome == "class":
        return average(law.expectations)
    log_density, cdf = law.log_density(y), law.cdf(y)
    below = cdf - np.exp(log_density) if outcome == "count" else cdf
    width = law.quantile((1 + level) / 2) - law.quantile((1 - level) / 2)
    covered = coverage_of(np.array([below, cdf]), level)
    return np.array([law.mean, log_density, law.crps(y), covered, width])


def _summed_up(
    figures: np.ndarray, target: Target, data: Observations, plan: Folds, level: float
) -> Evaluation:
    """`figures` are those of `_figures`, fold after fold."""
    fold, rows = np.nonzero(plan.held)
    shares, y, terms = plan.held[fold, rows], data.y[rows], terms_of(target.family)
    weights = shares * data.weights[rows] / data.weights.max()
    # A weight that is a precision is in the row's law already, and only weighs its squared error.
    cases = weights if target.family.weight_counts_rows else np.ones(len(rows))
    clusters = (
        None if plan.clusters is None else np.unique(plan.clusters[rows], return_inverse=True)[1]
    )
    center, scale = 0.0, 1.0
    if target.classes is None:
        center, scale, *_ = target.family.units(data[rows])  # squares could overflow otherwise
        targets, means = (y[None] - center) / scale, (figures[:, :1] - center) / scale
    else:
        targets, means = 1.0 * (y == np.arange(len(target.classes))[:, None]), figures
    repeats, named = shares * plan.repeats[rows], dict(zip(MODELS, means, strict=True))
    skill = Skill(terms, targets, named, weights / weights.sum(), repeats, scale, 1.0, clusters)

    def scores(name: str, factors: np.ndarray | float = 1.0) -> Any:
        own = factors * weights / np.sum(factors * weights)
        if target.classes is not None:
            found = class_scores(targets, named[name], own, ranks=name != "constant")
            return ClassScores(float(own @ skill.losses[name]), **found)
        rmse = scale * math.sqrt(own @ (targets[0] - named[name][0]) ** 2)
        others = np.average(figures[MODELS.index(name), 1:], axis=1, weights=factors * cases)
        return Scores(rmse, *others.tolist())

    # The Bayesian bootstrap, in which no class or group ever vanishes.
    rng, ours = np.random.default_rng(0), scores("model")
    sizes = repeats if clusters is None else np.ones(clusters.max() + 1)
    units = np.arange(len(rows)) if clusters is None else clusters
    again = np.array(
        [scores("model", (rng.gamma(sizes) / sizes)[units]) for _ in range(_REPLICATES)]
    )
    errors = np.hypot.reduce(again - again.mean(axis=0)) / math.sqrt(_REPLICATES - 1)
    standard_errors = type(ours)(*errors.tolist())
    verdict = on_skill(skill, "cross-validated").text + _on_coverage(ours, standard_errors, level)
    return Evaluation(
        model=ours,
        baseline=scores("constant"),
        rows=len(np.unique(rows)),
        folds=len(plan.held),
        level=level,
        linear=scores("linear"),
        standard_errors=standard_errors,
        design=plan.design,
        verdict=verdict,
    )


def _on_coverage(scores: Scores | ClassScores, errors: Any, level: float) -> str:
    if isinstance(scores, ClassScores):
        return ""
    held = f" The {100 * level:g}% intervals hold {percent(scores.coverage)} of the rows"
    is_short = level - scores.coverage > max(0.03, 2 * errors.coverage)
    return f"{held}: they are too narrow." if is_short else f"{held}."
