"""Bayesian regression with sparse deep ReLU networks."""

import lazy_loader as _lazy

# The names in __init__.pyi are imported on first use, so that `besovnet --help` is quick.
_imported, __dir__, _names = _lazy.attach_stub(__name__, __file__)
__all__ = [name for name in _names if name not in ("cluster", "report", "studies", "theory")]


def __getattr__(name: str) -> object:
    if name != "__version__":
        return _imported(name)
    from importlib.metadata import version

    return version("besovnet")
