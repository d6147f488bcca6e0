"""Plots of a fitted model, and the HTML page that gathers them."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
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
    "plot_contraction",
    "plot_effects",
    "plot_fit",
    "plot_importance",
    "plot_network",
    "plot_residuals",
    "write_report",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'besovnet.report' has no attribute {name!r}")
    home = {"write_report": "page", "plot_contraction": "contraction"}.get(name, "plots")
    return getattr(import_module(f"besovnet.report.{home}"), name)


def __dir__() -> list[str]:
    return __all__
