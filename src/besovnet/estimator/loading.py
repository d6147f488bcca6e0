"""From a model file to the estimator that wrote it."""

from __future__ import annotations

from typing import Any

from besovnet import validation
from besovnet.errors import InputError
from besovnet.estimator.class_weights import as_given
from besovnet.estimator.classifier import BesovClassifier
from besovnet.estimator.regressor import BesovRegressor
from besovnet.estimator.survival import BesovSurvival
from besovnet.storage import model_file
from besovnet.storage.archive import PathLike

ESTIMATORS: dict[str, Any] = {
    "Regression": BesovRegressor,
    "Classification": BesovClassifier,
    "Survival": BesovSurvival,
}


def load(path: PathLike) -> BesovRegressor | BesovClassifier | BesovSurvival:
    """Read a model that `save` or `besovnet fit` wrote. No code in it is run.

    Examples
    --------
    >>> besovnet.load("houses.model").predict(X_new)
    """
    fit = model_file.load(validation.file_path("path", path))
    model = ESTIMATORS[fit.outcome.reader.task]()
    known = {name for each in ESTIMATORS.values() for name in each().get_params()}
    if fit.settings.keys() - known:
        raise InputError(f"{path} has settings that this release lacks. Upgrade besovnet.")
    own = fit.settings.keys() & model.get_params().keys()
    return model.set_params(**{n: as_given(fit.settings[n], fit.outcome) for n in own})._adopt(fit)
