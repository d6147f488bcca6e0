"""Which plots go in each section of the report, for values, classes and survival times."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from besovnet.fit import Fit
from besovnet.report import checks, classes, survival
from besovnet.report import fit as fitted
from besovnet.report.panel import Panel

Section = Callable[[Fit], list[Panel]]


class _Plots(NamedTuple):
    along: Callable[[Fit, fitted.Curve, np.ndarray], Panel]  # the fit against its only column
    accuracy: Section
    calibration: Section
    residuals: Section
    curve_shows_accuracy: bool


_FORMS = {
    "values": _Plots(
        fitted.values_along,
        fitted.prediction_panels,
        checks.coverage_panels,
        checks.pattern_panels,
        True,
    ),
    "classes": _Plots(
        fitted.classes_along,
        classes.separation_panels,
        classes.reliability_panels,
        classes.misfit_panels,
        False,
    ),
    "times": _Plots(
        survival.mean_along, survival.curve_panels, survival.event_panels, lambda _: [], False
    ),
}


def curve_panels(fit: Fit) -> list[Panel]:
    return fitted.along_column(fit, _FORMS[fit.outcome.scoring.form].along)


def accuracy_panels(fit: Fit, beside_curve: bool = False) -> list[Panel]:
    plots = _FORMS[fit.outcome.scoring.form]
    return [] if beside_curve and plots.curve_shows_accuracy else plots.accuracy(fit)


def calibration_panels(fit: Fit) -> list[Panel]:
    return _FORMS[fit.outcome.scoring.form].calibration(fit) + checks.pareto_panels(fit)


def residual_panels(fit: Fit) -> list[Panel]:
    return _FORMS[fit.outcome.scoring.form].residuals(fit)
