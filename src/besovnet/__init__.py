"""Bayesian regression with sparse deep ReLU networks."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from besovnet.errors import BesovWarning, InputError

if TYPE_CHECKING:
    from besovnet.estimator.classifier import BesovClassifier
    from besovnet.estimator.evaluation import evaluate
    from besovnet.estimator.loading import load
    from besovnet.estimator.regressor import BesovRegressor
    from besovnet.model.specification import Architecture

__all__ = [
    "Architecture",
    "BesovClassifier",
    "BesovRegressor",
    "BesovWarning",
    "InputError",
    "evaluate",
    "load",
]

# Each name is imported on first use, so that `besovnet --help` waits for no numerical library.
_HOMES = {
    "Architecture": "besovnet.model.specification",
    "BesovClassifier": "besovnet.estimator.classifier",
    "BesovRegressor": "besovnet.estimator.regressor",
    "evaluate": "besovnet.estimator.evaluation",
    "load": "besovnet.estimator.loading",
}
_MODULES = ("cluster", "report", "studies", "theory")


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    if name in _MODULES:
        return import_module(f"besovnet.{name}")
    if name == "__version__":
        from importlib.metadata import version

        return version("besovnet")
    raise AttributeError(f"module 'besovnet' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_MODULES, "__version__"]
