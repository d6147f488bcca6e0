"""The page's plots, for Python. Each returns a new Matplotlib figure: save it with `savefig`."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from sklearn.utils.validation import check_is_fitted

from besovnet.diagnostics.importance import importance
from besovnet.errors import InputError
from besovnet.estimator.base import Estimator
from besovnet.fit import Fit
from besovnet.report import chains, classes, survival, values
from besovnet.report.curve import curve_panels
from besovnet.report.effects import effect_panels, importance_panel, leading_columns
from besovnet.report.network import network_panel
from besovnet.report.panel import Panel, gather

# The plots for each form of outcome. Survival has one, which shows accuracy and calibration alike.
_ACCURACY = {"values": values.accuracy, "classes": classes.accuracy, "times": survival.by_risk}
_CALIBRATION = {"values": values.calibration, "classes": classes.calibration}
_RESIDUALS = {"values": values.residuals, "classes": classes.residuals}


def plot_fit(model: Estimator) -> Figure:
    """The fit and its bands along the input, if there is one, and otherwise its accuracy."""
    fit = fit_of(model).usual
    return gather(curve_panels(fit) or accuracy_panels(fit))


def plot_calibration(model: Estimator) -> Figure:
    """Whether the intervals, or the classes' probabilities, hold on rows that were left out."""
    fit = fit_of(model).usual
    panels = _CALIBRATION.get(fit.outcome.scoring.form, survival.by_risk)(fit)
    return gather(panels + chains.pareto_panels(fit))


def plot_residuals(model: Estimator) -> Figure:
    """The residuals of rows that were left out. For classes, their averages along two columns."""
    if (fit := fit_of(model).usual).outcome.scoring.form not in _RESIDUALS:
        raise InputError("Censored times have no residuals to plot. Use plot_calibration.")
    return gather(_RESIDUALS[fit.outcome.scoring.form](fit))


def plot_survival(model: Estimator, by: str | int | None = None) -> Figure:
    """The curves of `survival_curves` over Kaplan and Meier's, with the numbers at risk."""
    if (fit := fit_of(model)).observations.event is None:
        raise InputError("Only a survival model has survival curves. Use plot_effects.")
    return gather([survival.arm_panel(fit, by)])


def plot_importance(model: Estimator) -> Figure:
    """The importance of up to 15 columns. Those that are not clearly needed are pale."""
    return gather([importance_panel(fit_of(model))])


def plot_effects(
    model: Estimator, columns: Sequence[str | int] | str | int | None = None
) -> Figure:
    """Partial dependence with 95% bands, by default for up to 8 of the important columns."""
    fit = fit_of(model)
    if columns is None:
        chosen = leading_columns(fit) or list(importance(fit).index[:1])
    else:
        chosen = list(np.atleast_1d(np.asarray(columns, object)))
    if not chosen:
        raise InputError("columns is empty. Name at least one, or leave the argument out.")
    return gather(effect_panels(fit, chosen))


def plot_chains(model: Estimator) -> Figure:
    """Each chain's fit, R-hat at each row, and the traces of the noise and the likelihood."""
    return gather(chains.chain_panels(fit_of(model).usual))


def plot_network(model: Estimator) -> Figure:
    """The live units of the draw that is nearest to the posterior mean."""
    return gather([network_panel(fit_of(model))])


def accuracy_panels(fit: Fit) -> list[Panel]:
    return _ACCURACY[fit.outcome.scoring.form](fit)


def check_panels(fit: Fit) -> list[Panel]:
    """Return the plots of calibration and residuals that `accuracy_panels` does not hold."""
    form, pareto = fit.outcome.scoring.form, chains.pareto_panels(fit)
    return pareto if form == "times" else _CALIBRATION[form](fit) + _RESIDUALS[form](fit) + pareto


def fit_of(model: object) -> Fit:
    if not isinstance(model, Estimator):
        raise InputError(
            f"Expected a fitted besovnet model, not a {type(model).__name__}. "
            "Of a Pipeline pass the last step, and read a model file with besovnet.load."
        )
    check_is_fitted(model)
    return model._fit
