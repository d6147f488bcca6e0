"""Empirical checks of the theorem: known functions, simulated data and the contraction study."""

import lazy_loader as _lazy

_MODULES = {
    "functions": ("FUNCTIONS", "KnownFunction", "simulate"),
    "contraction": ("study",),
    "results": ("Slope", "Study"),
    "curves": ("fitted_curve", "fitted_smoothness"),
}
# The modules load on first use too, for the command line. Only the names above are public.
__getattr__, __dir__, _ = _lazy.attach(__name__, [*_MODULES, "formulas", "grids"], _MODULES)
__all__ = sorted(name for names in _MODULES.values() for name in names)
