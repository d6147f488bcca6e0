from . import cluster as cluster
from . import report as report
from . import studies as studies
from . import theory as theory
from .errors import BesovWarning as BesovWarning
from .errors import InputError as InputError
from .estimator.base import load as load
from .estimator.classifier import BesovClassifier as BesovClassifier
from .estimator.evaluation import evaluate as evaluate
from .estimator.regressor import BesovRegressor as BesovRegressor
from .estimator.survival import BesovSurvival as BesovSurvival
from .model.specification import Architecture as Architecture

__version__: str
