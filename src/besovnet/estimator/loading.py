"""From a model file to the estimator that wrote it."""

from __future__ import annotations

from besovnet.errors import InputError
from besovnet.estimator import settings
from besovnet.estimator.classifier import BesovClassifier
from besovnet.estimator.regressor import BesovRegressor
from besovnet.storage import model_file
from besovnet.storage.archive import PathLike


def load(path: PathLike) -> BesovRegressor | BesovClassifier:
    """Read a model that `save` or `besovnet fit` wrote. No code in it is run.

    Examples
    --------
    >>> besovnet.load("houses.model").predict(X_new)
    """
    fit = model_file.load(settings.file_path("path", path))
    if fit.settings.keys() - BesovRegressor().get_params().keys():
        raise InputError(f"{path} has settings that this release lacks. Upgrade besovnet.")
    model = BesovRegressor() if fit.classes is None else BesovClassifier()
    own = fit.settings.keys() & model.get_params().keys()
    return model.set_params(**{name: fit.settings[name] for name in own})._adopt(fit)
