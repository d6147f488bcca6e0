"""The page's plots, for Python. Each returns a new Matplotlib figure: save it with `savefig`."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from sklearn.utils.validation import check_is_fitted

from besovnet.errors import InputError
from besovnet.estimator.analysis import AnalysisMixin
from besovnet.report.checks import calibration_panels, chain_panels, residual_panels
from besovnet.report.columns import effect_panels, importance_panel, leading_columns, ranked_columns
from besovnet.report.fit import fit_panels
from besovnet.report.network import network_panel
from besovnet.report.panel import gather


def plot_fit(model: AnalysisMixin) -> Figure:
    """The fit and its bands: along the input if there is one, and otherwise row by row."""
    return gather(fit_panels(fitted(model)))


def plot_calibration(model: AnalysisMixin) -> Figure:
    """The intervals' leave-one-out coverage at every level, and each row's Pareto k."""
    return gather(calibration_panels(fitted(model)))


def plot_residuals(model: AnalysisMixin) -> Figure:
    """The leave-one-out residuals, and their quantiles against the noise model's."""
    return gather(residual_panels(fitted(model)))


def plot_importance(model: AnalysisMixin) -> Figure:
    """The importance and inclusion probability of up to 15 columns."""
    return gather([importance_panel(fitted(model))])


def plot_effects(
    model: AnalysisMixin, columns: Sequence[str | int] | str | int | None = None
) -> Figure:
    """Partial dependence with 95% bands, by default for up to 8 of the important columns."""
    model = fitted(model)
    if columns is None:
        chosen = leading_columns(model) or list(ranked_columns(model).index[:1])
    else:
        chosen = list(np.atleast_1d(np.asarray(columns, object)))
    if not chosen:
        raise InputError("columns is empty. Name at least one, or leave the argument out.")
    return gather(effect_panels(model, chosen))


def plot_chains(model: AnalysisMixin) -> Figure:
    """Each chain's fit, R-hat at each row, and the traces of the noise and the likelihood."""
    return gather(chain_panels(fitted(model)))


def plot_network(model: AnalysisMixin) -> Figure:
    """The live units of the draw that is nearest to the posterior mean."""
    return gather([network_panel(fitted(model))])


def fitted(model: object) -> AnalysisMixin:
    if not isinstance(model, AnalysisMixin):
        raise InputError(
            f"Expected a fitted BesovRegressor, not a {type(model).__name__}. "
            "Of a Pipeline pass the last step, and read a model file with besovnet.load."
        )
    check_is_fitted(model)
    return model
