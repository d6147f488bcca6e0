"""From a model file to the estimator that wrote it."""

from besovnet import validation
from besovnet.errors import InputError
from besovnet.estimator import families
from besovnet.estimator.class_weights import as_given
from besovnet.estimator.classifier import BesovClassifier
from besovnet.estimator.regressor import BesovRegressor
from besovnet.estimator.survival import BesovSurvival
from besovnet.family_names import FAMILIES
from besovnet.storage import model_file
from besovnet.storage.archive import PathLike


def load(path: PathLike) -> BesovRegressor | BesovClassifier | BesovSurvival:
    """Read a model that `save` or `besovnet fit` wrote. No code in it is run.

    Examples
    --------
    >>> besovnet.load("houses.model").predict(X_new)
    """
    fit = model_file.load(validation.file_path("path", path))
    known = {name for family in FAMILIES for name in families.settings_of(family)}
    if fit.settings.keys() - known:
        raise InputError(f"{path} has settings that this release lacks. Upgrade besovnet.")
    model = families.estimator_for(fit.outcome)
    for name in fit.settings.keys() & model.get_params().keys():
        setattr(model, name, as_given(fit.settings[name], fit.outcome))
    return model._adopt(fit)
