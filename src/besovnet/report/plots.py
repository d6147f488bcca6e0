"""The plots for Python. Each returns a new Matplotlib figure: save it with `savefig`.

The plot of a question takes a fitted model, and then the arguments of the model's method.
"""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.utils.validation import check_is_fitted

from besovnet.diagnostics.importance import importance
from besovnet.errors import InputError
from besovnet.estimator.base import Estimator
from besovnet.fit import Fit
from besovnet.posterior.subsets import some_rows
from besovnet.questions.axes import Axis
from besovnet.questions.partial_dependence import partial_dependence
from besovnet.questions.related import group_names
from besovnet.questions.response import ENDS, at_time, focused, on_scale, response_name
from besovnet.report import checks, effects, marks, network, survival
from besovnet.report.panel import Panel, dots, gather, label, name_rows, scale_x, shorten
from besovnet.report.style import BLUE, LITERAL, MUTED
from besovnet.wording import figure, plain, written

_MOST_BARS, _MOST_ROWS, _MOST_DOTS, _MOST_TICKS = 15, 6, 2000, 20


def plot_fit(model: Estimator) -> Figure:
    """The fit and its bands along the input, if there is one, and otherwise its accuracy."""
    fit = fit_of(model).usual
    return gather(effects.curve_panels(fit) or checks.accuracy_panels(fit))


def plot_calibration(model: Estimator) -> Figure:
    """Whether the intervals, or the classes' probabilities, hold on rows that were left out."""
    fit = fit_of(model).usual
    return gather(checks.calibration_panels(fit) or checks.accuracy_panels(fit))


def plot_residuals(model: Estimator) -> Figure:
    """The residuals of rows that were left out. For classes, their averages along two columns."""
    if not (panels := checks.residual_panels(fit_of(model).usual)):
        raise InputError("Censored times have no residuals to plot. Use plot_calibration.")
    return gather(panels)


def plot_survival(model: Estimator, by: str | int | None = None) -> Figure:
    """The curves of `survival_curves` over Kaplan and Meier's, with the numbers at risk."""
    if (fit := fit_of(model)).observations.event is None:
        raise InputError("Only a survival model has survival curves. Use plot_effects.")
    return gather([survival.arm_panel(fit, by)])


def plot_importance(model: Estimator) -> Figure:
    """The importance of up to 15 columns. Those that are not clearly needed are pale."""
    return gather([effects.importance_panel(fit_of(model))])


def plot_effects(
    model: Estimator, columns: Sequence[str | int] | str | int | None = None
) -> Figure:
    """Partial dependence with 95% bands, by default for up to 8 of the important columns."""
    fit = fit_of(model)
    if columns is None:
        columns = effects.leading_columns(fit) or list(importance(fit).index[:1])
    if not (chosen := list(np.atleast_1d(np.asarray(columns, object)))):
        raise InputError("columns is empty. Name at least one, or leave the argument out.")
    return gather(effects.effect_panels(fit, chosen))


def plot_chains(model: Estimator) -> Figure:
    """Each chain's fit, R-hat at each row, and the traces of the noise and the likelihood."""
    return gather(checks.chain_panels(fit_of(model).usual))


def plot_network(model: Estimator) -> Figure:
    """The live units of the draw that is nearest to the posterior mean."""
    return gather([network.network_panel(fit_of(model))])


def fit_of(model: object) -> Fit:
    if not isinstance(model, Estimator):
        raise InputError(
            f"Expected a fitted besovnet model, not a {type(model).__name__}. "
            "Of a Pipeline pass the last step, and read a model file with besovnet.load."
        )
    check_is_fitted(model)
    return model._fit


def plot_effect_table(model: Estimator, scale: str = "response", **options: Any) -> Figure:
    """The table of `effects` as a forest plot. `plot_effects` draws the columns' curves."""
    null, panels = float(options.get("ratio", False)), []
    for fit, table in _by_class(fit_of(model), model.effects(scale, **options), options):
        steps = zip(table.index, table["from"], table["to"], strict=True)
        named = table.set_axis([f"{name}: {written(a)} to {written(b)}" for name, a, b in steps])
        what = str(table.columns.name or "difference").capitalize()
        panels.append(_forest_plot(response_name(fit), named, what, "Step", null))
    return gather([panel._replace(wide=True) for panel in panels])


def plot_contrast(
    model: Estimator, column: Any, a: Any, b: Any, *more: Any, **options: Any
) -> Figure:
    """The change with its interval: for all rows, for each group, or for each row in order.

    Examples
    --------
    >>> plot_contrast(model, "treat", 0, 1, by="married").savefig("effect.png")
    """
    title = f"{Axis.of(fit_of(model), column).name} from {a} to {b}"
    answer = model.contrast(column, a, b, *more, **options)
    null, panels = float(options.get("ratio", False)), []
    for fit, table in _by_class(fit_of(model), answer, options):
        what = f"{'Ratio of' if null else 'Change in'} {response_name(fit)}"
        if null and table.columns.name != "marginal ratio":
            what = str(table.columns.name).capitalize()
        if options.get("per_row"):
            ranked = table.sort_values("mean").assign(value=range(1, len(table) + 1))
            panels.append(_band_plot(title, ranked, "Rows, in order", what, null))
        else:
            panels.append(_forest_plot(title, table, what, str(table.index.name), null))
    return gather(panels)


def plot_explanation(model: Estimator, X: Any, **options: Any) -> Figure:
    """The largest contributions to each of up to 6 rows, or to more rows as a dot for each."""
    panels = []
    for fit, table in _by_class(fit_of(model), model.explain(X, **options), options):
        if not len(table):
            raise InputError("X has no rows to explain.")
        parts = [table[end] for end in ENDS] if table.columns.nlevels > 1 else [table] * 3
        what = f"Contribution to {response_name(fit)}"
        if len(table) > _MOST_ROWS:
            panels.append(_strip_plot(parts[0].iloc[:, 1:], what))
            continue
        for position, name in enumerate(table.index):
            row = pd.concat([part.iloc[position] for part in parts], axis=1, keys=ENDS)
            baseline, total = row["mean"].iloc[0], row["mean"].sum()
            title = f"Row {name}: {figure(total)}, from a baseline of {figure(baseline)}"
            terms = row[1:].sort_values("mean", key=abs, ascending=False)
            panels.append(_forest_plot(title, terms, what))
    return gather(panels)


def plot_slope(model: Estimator, column: Any = None, values: Any = None, **options: Any) -> Figure:
    """The derivative along a column, with its band."""
    axis, panels = Axis.of(fit_of(model), column), []
    options["along"] = True
    for fit, table in _by_class(fit_of(model), model.slope(column, values, **options), options):
        what = f"{response_name(fit)} per {'day' if axis.kind == 'date' else 'unit'}"
        what = "Elasticity" if options.get("scale") == "elasticity" else what
        panels.append(_band_plot(f"The slope along {axis.name}", table, axis.name, what, 0.0))
    return gather(panels)


def plot_dependence(
    model: Estimator, column: Any = None, values: Any = None, **options: Any
) -> Figure:
    """The partial dependence on one column, or on a pair as a map beside its interval's width."""
    axis = None if isinstance(column, tuple | list) else Axis.of(fit_of(model), column)
    answers = _by_class(fit_of(model), model.partial_dependence(column, values, **options), options)
    panels = []
    for fit, table in answers:
        what = response_name(fit)
        if axis is None:
            table = table.drop_duplicates(list(table.columns[:2]))
            width = table["upper"] - table["lower"]
            draw = partial(_draw_heat_map, table)
            panels.append(Panel(plain(what), "", partial(draw, table["mean"], "viridis")))
            panels.append(Panel("The width of its interval", "", partial(draw, width, "Greys")))
        elif axis.kind == "category":
            panels.append(_forest_plot(axis.name, table.set_index("value"), what, axis.name, None))
        else:
            panels.append(_band_plot(axis.name, table, axis.name, what))
    return gather(panels)


def plot_interactions(model: Estimator, **options: Any) -> Figure:
    """The strongest pairs, with their intervals."""
    names, panels = group_names(fit_of(model)), []
    if len(names) < 2:
        raise InputError(
            "The model has one column, or only columns that stand in for each other, so it has no "
            "interactions to plot."
        )
    for fit, table in _by_class(fit_of(model), model.interactions(**options), options):
        pairs = zip(table["column_a"].map(names), table["column_b"].map(names), strict=True)
        named = table.set_axis([f"{shorten(a, 18)} × {shorten(b, 18)}" for a, b in pairs])
        named, what = named.rename(columns={"strength": "mean"}), response_name(fit)
        panels.append(_forest_plot("Interactions", named, f"Strength, in {what}"))
    return gather([panel._replace(wide=True) for panel in panels])


def plot_sobol(model: Estimator, X: Any = None, **options: Any) -> Figure:
    """The first and total indices of the leading columns, with their intervals."""
    panels = []
    for fit, table in _by_class(fit_of(model), model.sobol(X, **options), options):
        table = table.sort_values("total", ascending=False)
        what = f"Share of the variance of {response_name(fit)}"
        for kind, title in (("first", "Alone"), ("total", "With its interactions")):
            panels.append(_forest_plot(title, table.filter(like=kind).set_axis(ENDS, axis=1), what))
    return gather(panels)


def plot_changes(
    model: Estimator, column: Any = None, min_probability: float = 0.25, **options: Any
) -> Figure:
    """The curve along a column, with each change's location and interval."""
    axis = Axis.of(fit_of(model), column)
    answers = _by_class(fit_of(model), model.changes(column, min_probability, **options), options)
    return gather([_change_plot(fit.usual, axis, table) for fit, table in answers])


def _by_class(
    fit: Fit, table: pd.DataFrame, options: dict[str, Any]
) -> Iterator[tuple[Fit, pd.DataFrame]]:
    """Yield an answer with the fit that it is about, once for each class if it has several."""
    fit = at_time(fit, options.get("time"))
    fit = fit if options.get("scale", "response") == "response" else on_scale(fit, "link")
    if options.get("label") is not None:
        yield focused(fit, options["label"]), table
    elif not fit.outcome.responses:
        yield fit, table
    else:
        for each in fit.outcome.responses:
            own = table[table.index.get_level_values(0) == each].droplevel(0)
            yield focused(fit, each), own


def _forest_plot(
    title: str, table: pd.DataFrame, x: str, y: str = "", null: float | None = 0.0
) -> Panel:
    """Plot the mean and interval of a table's first rows, with a line at the `null` value."""
    shown = table.head(_MOST_BARS)

    def draw(axes: Axes) -> None:
        if null is not None:
            axes.axvline(null, color=MUTED, lw=0.8)
        marks.intervals(axes, [written(name) for name in shown.index], {"": shown})
        label(axes, x, y)

    more = f" (the first {len(shown)} of {len(table)})" if len(shown) < len(table) and y else ""
    return Panel(plain(title) + more, "", draw, height=max(1.8, 1.1 + 0.24 * len(shown)))


def _band_plot(title: str, table: pd.DataFrame, x: str, y: str, null: float | None = None) -> Panel:
    """Plot the mean and interval against the table's `value`, with a line at the `null` value."""
    table = table.sort_values("value")

    def draw(axes: Axes) -> None:
        if null is not None:
            axes.axhline(null, color=MUTED, lw=0.8)
        marks.bands(axes, table["value"].to_numpy(), {"Fit": table})
        scale_x(axes, table["value"].to_numpy())
        label(axes, x, y)

    return Panel(plain(title), "", draw)


def _change_plot(fit: Fit, axis: Axis, changes: pd.DataFrame) -> Panel:
    title = f"{'Changes' if len(changes) else 'No probable change'} along {axis.name}"
    table = partial_dependence(fit, axis.name, axis.observed(axis.points))
    curve = _band_plot(title, table, axis.name, response_name(fit))
    rows = some_rows(len(fit.observations), _MOST_DOTS)
    rows = rows[~fit.set_aside[rows]]

    def draw(axes: Axes) -> None:
        curve.draw(axes)
        if len(fit.encoder.columns) == 1:
            y = fit.outcome.scoring.observed(fit.observations[rows], fit.posterior.focus)
            dots(axes, axis.training[rows], y)
        effects.mark_changes(axes, changes.to_dict("records"))

    return curve._replace(draw=draw, wide=True, height=4.0)


def _strip_plot(table: pd.DataFrame, what: str) -> Panel:
    leading = table.abs().mean().sort_values(ascending=False).index[:_MOST_BARS]
    values = table[leading].to_numpy()[some_rows(len(table), _MOST_DOTS)]
    places = np.arange(len(leading)) + np.random.default_rng(0).uniform(-0.3, 0.3, values.shape)

    def draw(axes: Axes) -> None:
        axes.axvline(0, color=MUTED, lw=0.8)
        dots(axes, values.ravel(), places.ravel(), color=BLUE)
        name_rows(axes, [str(name) for name in leading])
        label(axes, what)

    return Panel(f"Contributions to {len(table):,} rows", "", draw, True, 1.1 + 0.3 * len(leading))


def _draw_heat_map(table: pd.DataFrame, values: pd.Series, colours: str, axes: Axes) -> None:
    """Draw a cell for each pair of values in the table's first two columns, which form a grid."""
    places = []
    for name, axis in zip(table.columns[:2], (axes.xaxis, axes.yaxis), strict=True):
        each = table[name].drop_duplicates()
        if each.dtype.kind in "fM" and each.is_monotonic_increasing and len(each) > 2:
            places.append(each.to_numpy())
            continue
        places.append(np.arange(len(each)))
        step, turn = math.ceil(len(each) / _MOST_TICKS), 90 * (axis is axes.xaxis and len(each) > 3)
        texts = [shorten(str(value), 16) for value in each]
        axis.set_ticks(places[-1][::step], texts[::step], rotation=turn, **LITERAL)
    cells = values.to_numpy().reshape(len(places[0]), -1).T
    mesh = axes.pcolormesh(*places, cells, cmap=colours, shading="nearest")
    axes.figure.colorbar(mesh, ax=axes).ax.tick_params(labelsize=9, labelcolor=MUTED)
    if places[0].dtype.kind == "M":
        scale_x(axes, places[0])
    label(axes, *table.columns[:2])
