"""Plots of a fitted model, and the HTML page that gathers them."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from besovnet.report.answers import (
        plot_changes,
        plot_contrast,
        plot_dependence,
        plot_explanation,
        plot_interactions,
        plot_slope,
        plot_sobol,
    )
    from besovnet.report.contraction import plot_contraction
    from besovnet.report.page import write_report
    from besovnet.report.plots import (
        plot_calibration,
        plot_chains,
        plot_effects,
        plot_fit,
        plot_importance,
        plot_network,
        plot_residuals,
    )

__all__ = [
    "plot_calibration",
    "plot_chains",
    "plot_changes",
    "plot_contraction",
    "plot_contrast",
    "plot_dependence",
    "plot_effects",
    "plot_explanation",
    "plot_fit",
    "plot_importance",
    "plot_interactions",
    "plot_network",
    "plot_residuals",
    "plot_slope",
    "plot_sobol",
    "write_report",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'besovnet.report' has no attribute {name!r}")
    homes = ("plots", "answers", "contraction", "page")
    modules = (import_module(f"besovnet.report.{home}") for home in homes)
    return next(getattr(module, name) for module in modules if hasattr(module, name))


def __dir__() -> list[str]:
    return __all__
