"""From a model file to the estimator that wrote it."""

from besovnet import validation
from besovnet.estimator import families
from besovnet.estimator.classifier import BesovClassifier, as_given
from besovnet.estimator.regressor import BesovRegressor
from besovnet.estimator.survival import BesovSurvival
from besovnet.storage import model_file
from besovnet.storage.archive import PathLike


def load(path: PathLike) -> BesovRegressor | BesovClassifier | BesovSurvival:
    """Read a model that `save` or `besovnet fit` wrote. No code in it is run."""
    fit = model_file.load(validation.file_path("path", path))
    model = families.estimator_for(fit.outcome)
    for name in fit.settings.keys() & model.get_params().keys():
        setattr(model, name, as_given(fit.settings[name], fit.outcome))
    return model._adopt(fit)
