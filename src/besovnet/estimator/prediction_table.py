"""The table of predictions that `predict_table` returns and `besovnet predict` writes.

Each estimator names one of the functions here as the source of its columns.
"""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from besovnet.encoding import inputs
from besovnet.errors import BesovWarning, InputError, argument, marked
from besovnet.estimator import families
from besovnet.fit import Fit

if TYPE_CHECKING:
    from besovnet.estimator.base import Estimator
    from besovnet.estimator.classifier import BesovClassifier
    from besovnet.estimator.regressor import BesovRegressor
    from besovnet.estimator.survival import BesovSurvival

USUAL_LEVEL = 0.95
_AT_SIZE_ONE = {"exposure": "rates", "trials": "chances"}


class Request(NamedTuple):
    """The checked arguments of `predict_table`."""

    level: float
    quantiles: list[float]
    credible: bool
    times: Any
    known: dict[str, Any]  # the rows' exposure, trials and sample_weight


def build(model: Estimator, X: Any, request: Request) -> pd.DataFrame:
    _check(model._fitted, request)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", BesovWarning)
        table = pd.DataFrame(model._table_columns(X, request))
    # Each column's prediction repeats the same warnings. Those on doubtful inputs give way to the
    # table's own flags, which allow no margin around the training range.
    replaced = model.encoder_.flags(X, inputs.MARGIN).sentences()
    for text, warning in {str(each.message): each.message for each in caught}.items():
        if text not in replaced:
            warnings.warn(warning, stacklevel=3)
    flags = model.encoder_.flags(X)
    for sentence in flags.sentences():
        warnings.warn(f"{sentence} See the added column of flags.", BesovWarning, stacklevel=3)
    if flags.any().any():
        table["flags"] = flags.by_row()
    return table.set_axis(X.index) if isinstance(X, pd.DataFrame) else table


def _check(fit: Fit, request: Request) -> None:
    """No argument is ignored, and none that changes the answer is assumed in silence."""
    known, size, unused = request.known, fit.outcome.reader.size, fit.outcome.reader.unused
    if known[size] is None and fit.observations.has_sizes:
        remedy = "Give each row's own, or " + argument(size, 1) + f" for {_AT_SIZE_ONE[size]}."
        raise InputError("The model was fitted with " + argument(size) + ". " + remedy)
    families.refuse_unused(fit.outcome, [name for name in _AT_SIZE_ONE if known[name] is not None])
    if request.quantiles and "quantiles" in unused:
        raise InputError(unused["quantiles"])
    if "weights" in unused:
        if known["sample_weight"] is not None:
            raise InputError(unused["weights"])
    elif known["sample_weight"] is None and fit.observations.weight is not None:
        message = marked(
            "The model was fitted with weights, so sd and the interval are for a row of average "
            "weight. For each row's own, give {sample_weight=}."
        )
        warnings.warn(message, BesovWarning, stacklevel=4)


def of_values(model: BesovRegressor, X: Any, request: Request) -> dict[str, np.ndarray]:
    _refuse_times(request)
    outcome, known = model._fit.outcome, dict(request.known)
    # A row whose exposure or number of trials is 0 has y = 0, whatever its rate. It is predicted
    # at a size of 1, and its figures are then set to 0.
    size = outcome.reader.size
    is_empty = np.isin(known[size], 0)
    if is_empty.any():
        known[size] = np.add(known[size], is_empty)
    tail = (1 - request.level) / 2
    levels = {"lower": tail, "upper": min(1 - tail, 1 - 2**-53)} | _named(request.quantiles)
    mean, sd = model.predict(X, return_std=True, **known)
    quantiles = model.predict_quantiles(
        X, list(levels.values()), "credible" if request.credible else "predictive", **known
    )
    columns = {"mean": mean, "sd": sd} | dict(zip(levels, quantiles.T, strict=True))
    for name in outcome.predictions:
        columns[name] = getattr(model, f"predict_{name}")(X, exposure=known["exposure"])
    return {name: np.where(is_empty, 0.0, values) for name, values in columns.items()}


def of_classes(model: BesovClassifier, X: Any, request: Request) -> dict[str, np.ndarray]:
    _refuse_times(request)
    labels, probabilities = model.classes_.tolist(), model.predict_proba(X)
    figures = {"probability": probabilities}
    if request.credible or request.level != USUAL_LEVEL:
        intervals = model.predict_proba_interval(X, request.level)
        figures |= {"lower": intervals[..., 0], "upper": intervals[..., 1]}
    columns = {"class": model.classes_[probabilities.argmax(axis=1)]}
    # The fitted labels lead, so that ordinal classes come in their own order.
    for label in dict.fromkeys([*model._fit.outcome.labels.tolist(), *labels]):
        for name, values in figures.items():
            columns[f"{name}_{label}"] = values[:, labels.index(label)]
    return columns


def of_survival(model: BesovSurvival, X: Any, request: Request) -> dict[str, np.ndarray]:
    times = model.horizon_ if request.times is None else request.times
    curves = model.predict_survival(X, times)
    intervals = model.predict_survival_interval(X, times, request.level)
    levels = {"median": 0.5} | _named(request.quantiles)
    columns = {
        "risk": model.predict(X),
        f"mean_to_{model.horizon_:g}": model.predict_restricted_mean(X),
    }
    columns |= zip(levels, model.predict_quantiles(X, list(levels.values())).T, strict=True)
    for place, time in enumerate(np.atleast_1d(times)):
        columns[f"survival_{time:g}"] = curves[:, place]
        columns[f"lower_{time:g}"], columns[f"upper_{time:g}"] = intervals[:, place].T
    return columns


def _named(quantiles: list[float]) -> dict[str, float]:
    return {f"q{probability}": probability for probability in quantiles}


def _refuse_times(request: Request) -> None:
    if request.times is not None:
        raise InputError(marked("{times=} is for a survival model. Leave it out."))
