"""Plots of a fitted model, and the HTML page that gathers them."""

import lazy_loader as _lazy

# The names in __init__.pyi are imported on first use, because Matplotlib is slow to load.
__getattr__, __dir__, __all__ = _lazy.attach_stub(__name__, __file__)
