"""The theorem, measured: known functions, simulated data, and the contraction study."""

from __future__ import annotations

from importlib import import_module
from typing import Any

_MODULES = {
    "functions": ("FUNCTIONS", "KnownFunction", "simulate"),
    "contraction": ("study",),
    "outcome": ("Slope", "Study"),
    "curves": ("fitted_curve", "fitted_smoothness"),
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
