"""Empirical checks of the theorem: known functions, simulated data and the contraction study."""

from __future__ import annotations

import lazy_loader as _lazy

_MODULES = {
    "functions": ("FUNCTIONS", "KnownFunction", "simulate"),
    "contraction": ("study",),
    "results": ("Slope", "Study"),
    "curves": ("fitted_curve", "fitted_smoothness"),
}
__getattr__, __dir__, __all__ = _lazy.attach(__name__, submod_attrs=_MODULES)
