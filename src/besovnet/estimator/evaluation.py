"""Cross-validation of a model's whole predictive law, beside a constant's."""

from __future__ import annotations

import math
import sys
import warnings
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import special
from sklearn.base import clone

from besovnet.encoding import inputs
from besovnet.encoding.encoder import Encoder
from besovnet.errors import BesovWarning, InputError
from besovnet.estimator import settings
from besovnet.estimator.regressor import BesovRegressor
from besovnet.estimator.target import checked_target
from besovnet.likelihoods.gaussian import Gaussian
from besovnet.model.observations import Observations
from besovnet.posterior.predictive import Posterior


class Scores(NamedTuple):
    """Averages over the held-out rows. RMSE, CRPS and the width are in y's units."""

    rmse: float
    log_score: float  # the mean log predictive density: higher is better
    crps: float
    coverage: float  # the share of y within the predictive interval
    interval_width: float


@dataclass(frozen=True)
class Evaluation:
    """The model's scores, and those of a normal law with the training rows' mean and sd."""

    model: Scores
    baseline: Scores
    rows: int
    folds: int
    level: float

    def __str__(self) -> str:
        interval = f"{100 * self.level:g}% interval"
        lines = [
            ("RMSE", "{:.4g}", "lower is better"),
            ("Log score", "{:.3f}", "higher is better"),
            ("CRPS", "{:.4g}", "lower is better"),
            (f"Coverage of the {interval}", "{:.1%}", f"should be near {100 * self.level:g}%"),
            (f"Width of the {interval}", "{:.4g}", "narrower is better"),
        ]
        width = max(len(name) for name, _, _ in lines)
        table = [
            f"{name:{width}}{form.format(ours):>12}{form.format(theirs):>12}   {hint}"
            for (name, form, hint), ours, theirs in zip(
                lines, self.model, self.baseline, strict=True
            )
        ]
        title = f"{self.folds}-fold cross-validation on {self.rows:,} rows"
        return "\n".join([title, f"{'':{width}}{'model':>12}{'constant':>12}", *table])


def evaluate(
    model: BesovRegressor,
    X: Any,
    y: Any,
    *,
    folds: int = 5,
    level: float = 0.95,
    random_state: Any = 0,
) -> Evaluation:
    """Score fresh copies of `model` on each of `folds` random parts, fitted to the other rows.

    `random_state` deals the rows into folds, and seeds the fits if the model has no seed.
    """
    if not isinstance(model, BesovRegressor):
        raise settings.refusal("model", "a BesovRegressor", model)
    settings.checked(model.get_params(deep=False))
    level = settings.probability("level", level)
    X = inputs.checked_table(X, least_rows=3)
    values = checked_target(y, X)
    folds = settings.whole_number("folds", folds, least=2, most=len(X))
    if len(X) - math.ceil(len(X) / folds) < 2:
        raise InputError(f"{folds} folds of {len(X)} rows leave one row to fit to. Use more folds.")
    seed = settings.seed_from(random_state)
    fold_of_row = np.random.default_rng(seed).permutation(len(X)) % folds

    # The columns are read once, so that an error names its true row, and so that no fold reads
    # a column as another kind. Their scales and categories are still learned within each fold.
    encoder, typed = Encoder.fit_typed(X)
    for notice in encoder.notices:
        warnings.warn(notice, BesovWarning, stacklevel=2)
    table = typed if encoder.named or X.dtype.kind not in "biuf" else X

    ours, theirs = np.empty((2, len(Scores._fields), len(X)))
    troubles: dict[str, None] = {}
    for fold in range(folds):
        if model.verbose or (model.verbose is None and sys.stderr and sys.stderr.isatty()):
            print(f"Fold {fold + 1} of {folds}", file=sys.stderr)
        held, kept = np.flatnonzero(fold_of_row == fold), np.flatnonzero(fold_of_row != fold)
        copy = clone(model)
        if copy.random_state is None:
            copy.random_state = seed
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", BesovWarning)  # held-out rows are often out of range
            copy.fit(inputs.take(table, kept), values[kept])
            if copy.interrupted_:
                raise KeyboardInterrupt(f"Stopped in fold {fold + 1} of {folds}, with no scores.")
            Z = copy._encode(inputs.take(table, held))
        troubles |= dict.fromkeys(copy.draws_.troubles)
        ours[:, held] = _model_terms(copy.posterior_, Z, values[held], level)
        theirs[:, held] = _constant_terms(values[kept], values[held], level)
    for trouble in troubles:
        warnings.warn(trouble, BesovWarning, stacklevel=2)
    return Evaluation(_scores(ours), _scores(theirs), len(X), folds, level)


def _model_terms(posterior: Posterior, Z: np.ndarray, y: np.ndarray, level: float) -> np.ndarray:
    """Each row's share in each score, (scores, rows). The first is the error, not yet squared."""
    lower, upper = posterior.quantiles(Z, [(1 - level) / 2, (1 + level) / 2]).T
    covered = (lower <= y) & (y <= upper)
    log_density, crps = posterior.log_density(Z, y), posterior.crps(Z, y)
    return np.array([y - posterior.mean(Z), log_density, crps, covered, upper - lower])


def _constant_terms(training: np.ndarray, y: np.ndarray, level: float) -> np.ndarray:
    center, scale, *_ = Gaussian.units(Observations(training[:, None], training))
    sd = scale * np.sqrt((len(training) + 1) / (len(training) - 1))  # of a new y about the mean
    z, reach = (y - center) / sd, special.ndtri((1 + level) / 2)
    log_density = -0.5 * (z * z + np.log(2 * np.pi))
    crps = sd * (z * special.erf(z / np.sqrt(2)) + 2 * np.exp(log_density) - 1 / np.sqrt(np.pi))
    width = np.full(len(y), 2 * reach * sd)
    return np.array([y - center, log_density - np.log(sd), crps, np.abs(z) <= reach, width])


def _scores(terms: np.ndarray) -> Scores:
    errors, *others = terms
    rmse = np.hypot.reduce(errors) / np.sqrt(len(errors))  # squares could overflow
    return Scores(float(rmse), *(float(term.mean()) for term in others))
