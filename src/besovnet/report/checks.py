"""Plots that check a fit: its accuracy, calibration, residuals and chains."""

from functools import partial
from itertools import cycle
from typing import Any, cast

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, SymmetricalLogLocator
from scipy import stats
from sklearn.metrics import confusion_matrix, roc_curve

from besovnet.diagnostics.diagnosis import diagnosis
from besovnet.diagnostics.held_out import unseen
from besovnet.diagnostics.residuals import normal_residuals
from besovnet.fit import Fit
from besovnet.posterior.subsets import some_rows
from besovnet.questions.response import response_name
from besovnet.questions.subgroups import subgroups
from besovnet.report import effects, marks, survival
from besovnet.report.panel import Panel, dots, in_percent, label, scale_x, shorten, with_commas
from besovnet.report.style import BLUE, GUIDE, INK, LITERAL, MID_BLUE, ORANGE, PALE_BLUE, PALETTE
from besovnet.wording import plain, written

_MOST_CELLS, _MOST_GROUPS, _QUANTILE_BINS = 10, 10, 8
_FEWEST_ROWS = 5  # The error bar of a smaller group would dwarf the others.
_LARGEST_RHAT = 3.0  # Larger values are drawn at this limit.


def accuracy_panels(fit: Fit) -> list[Panel]:
    if (form := fit.outcome.scoring.form) != "classes":
        return [survival.by_risk(fit) if form == "times" else _observed_against_predicted(fit)]
    caption = f"For {unseen(fit)} rows. The diagonal is chance, and a curve's area is its AUC."
    roc = Panel("ROC curve", caption, partial(_draw_roc, fit), height=3.8)
    return [_confusion(fit) if fit.outcome.responses else _histograms(fit), roc]


def calibration_panels(fit: Fit) -> list[Panel]:
    """Survival has none, because its plot of accuracy shows the calibration too."""
    if (form := fit.outcome.scoring.form) == "times":
        return []
    return [_frequencies(fit) if form == "classes" else _coverage(fit)]


def residual_panels(fit: Fit) -> list[Panel]:
    if (form := fit.outcome.scoring.form) == "times":
        return []
    if form == "classes":
        columns = effects.leading_columns(fit)[:2] or fit.encoder.columns[:1]
        return [_binned_residuals(fit, column) for column in columns]
    on_trends = "A trend or a funnel shows a lack of fit."
    on_tails = "Points follow the line where the noise model is right."
    on_tails += " Ends that bend away from the middle are outliers."
    return [
        Panel(f"Residuals of {unseen(fit)} rows", on_trends, partial(_draw_residuals, fit)),
        Panel("Q-Q plot of the residuals", on_tails, partial(_draw_quantiles, fit)),
    ]


def _observed_against_predicted(fit: Fit) -> Panel:
    predicted, y = diagnosis(fit).rows[["prediction", "y"]].to_numpy().T
    line = np.sort(predicted)

    def draw(axes: Axes) -> None:
        axes.plot(line, line, color=BLUE, lw=1.6, label="A perfect prediction", zorder=3)
        near = y
        if not _set_log_scales(fit, axes, np.append(y, predicted)):
            low, high = effects.bulk(y, reach=1.5)
            near = y.clip(min(low, line[0]), max(high, line[-1]))
        dots(axes, predicted[near == y], y[near == y], label="Data")
        if (is_far := near != y).any():
            axes.plot(predicted[is_far], near[is_far], "x", color=ORANGE, label="Beyond the edge")
        label(axes, f"Prediction for a {unseen(fit)} row", fit.target)

    caption = "Each row is predicted as if it had been left out."
    if diagnosis(fit).method == "held-out":
        caption = "Each row is predicted by a fit that had not seen it."
    return Panel("Observed against predicted", caption, draw, height=3.8)


def _coverage(fit: Fit) -> Panel:
    # Each row needs a central interval of at least this level to contain its y.
    needed, levels = 2 * np.abs(diagnosis(fit).rows["cdf"].to_numpy() - 0.5), np.linspace(0, 1, 101)
    envelope = np.array(stats.binom.interval(0.95, len(needed), levels)) / len(needed)

    def draw(axes: Axes) -> None:
        axes.fill_between(levels, *envelope, color=PALE_BLUE, lw=0)
        axes.plot([0, 1], [0, 1], **GUIDE)
        axes.plot(levels, (needed[:, None] <= levels).mean(axis=0), color=BLUE, lw=1.8)
        in_percent(axes.xaxis, axes.yaxis)
        label(axes, "The interval's stated level", f"{unseen(fit).capitalize()} rows inside it")

    caption = "If the intervals are calibrated, the curve stays mostly in the shaded range."
    caption += " Below it they are too narrow, and above it too wide."
    if not fit.outcome.residuals.is_continuous:
        caption += " A value with a probability of its own, such as a count, may be partly inside."
    return Panel("Stated and actual coverage", caption, draw)


def _draw_residuals(fit: Fit, axes: Axes) -> None:
    """Plot quantile residuals, which have one spread even where the model's noise does not."""
    rows, axis = diagnosis(fit).rows, effects.only_axis(fit)
    x = rows["prediction"].to_numpy() if axis is None else axis.training[rows.index]
    x, y = x[~np.isnan(x)], normal_residuals(rows["cdf"].to_numpy())[~np.isnan(x)]
    axes.axhline(0, color=BLUE, lw=1.4)
    dots(axes, x, y)
    scale_x(axes, x)
    label(axes, "Prediction" if axis is None else axis.name, "Quantile residual")


def _draw_quantiles(fit: Fit, axes: Axes) -> None:
    observed = np.sort(normal_residuals(diagnosis(fit).rows["cdf"].to_numpy()))
    ranks = np.arange(1, len(observed) + 1)
    expected = stats.norm.ppf((ranks - 0.5) / len(ranks))
    some = np.unique(np.searchsorted(expected, np.linspace(expected[0], expected[-1], 100)))
    envelope = stats.norm.ppf(stats.beta.interval(0.95, ranks[some], ranks[::-1][some]))
    axes.fill_between(expected[some], *envelope, color=PALE_BLUE, lw=0)
    axes.plot(expected[[0, -1]], expected[[0, -1]], **GUIDE)
    dots(axes, expected, observed, color=BLUE)
    label(axes, "Normal quantile", "Quantile residual")


def _set_log_scales(fit: Fit, axes: Axes, values: np.ndarray) -> bool:
    """Counts and amounts that span over a decade get log scales, which are linear near 0."""
    floor = fit.outcome.wording.log_axis_floor
    if floor is None or not (values > 0).any():
        return False
    floor = max(values[values > 0].min(), floor)
    if values.max() <= 10 * floor:
        return False
    floor = 10 ** np.floor(np.log10(floor))
    axes.set_xscale("symlog", linthresh=floor, linscale=0.4)
    axes.set_yscale("symlog", linthresh=floor, linscale=0.4)
    for side in (axes.xaxis, axes.yaxis):
        steps = [1, 3] if values.max() < 500 * floor else [1]
        side.set_major_locator(SymmetricalLogLocator(subs=steps, linthresh=floor, base=10))
        side.set_major_formatter(with_commas)
    return True


def _frequencies(fit: Fit) -> Panel:
    table, (*_, weights) = cast(pd.DataFrame, diagnosis(fit).calibration), _checked(fit)
    x, y = table["predicted"], table["observed"]
    margin = 2 * np.sqrt(x * (1 - x) / (table["share"] * weights.sum()))

    def draw(axes: Axes) -> None:
        top = min(1.0, 1.25 * max(x.max(), y.max()))
        axes.plot([0, top], [0, top], **GUIDE)
        axes.vlines(x, *np.clip([y - margin, y + margin], 0, 1), color=BLUE, alpha=0.3, lw=3)
        axes.plot(x, y, "o-", color=BLUE, ms=4, lw=1.2)
        in_percent(axes.xaxis, axes.yaxis)
        label(axes, f"Predicted for {unseen(fit)} rows", "Came true")

    what = "the probability of their likeliest class" if fit.outcome.responses else "probability"
    caption = (
        f"Rows are grouped by {what}. If it is calibrated, the diagonal passes through most of "
        "the bars, which show two standard errors."
    )
    return Panel("Predicted and actual frequencies", caption, draw, height=3.5)


def _checked(fit: Fit) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the checked rows' classes, their held-out probabilities by class, and weights."""
    found = diagnosis(fit)
    y, weights = found.rows["y"].to_numpy(int), fit.observations.weights[found.rows.index]
    return y, np.asarray(found.probabilities).T, weights


def _name(fit: Fit, index: int, most: int = 20) -> str:
    return shorten(str(fit.outcome.labels[index]), most)


def _binned_residuals(fit: Fit, column: str) -> Panel:
    """Plot mean residuals in groups of a column, since single residuals of classes show nothing."""
    bins = None if fit.encoder.kinds[column] == "category" else _QUANTILE_BINS
    labels, groups = subgroups(fit, column, bins, fit.table, fit.observations.inputs)
    groups, (y, chances, weights) = groups[diagnosis(fit).rows.index], _checked(fit)
    sizes = pd.Series(groups).value_counts().head(_MOST_GROUPS)
    shown = np.sort(sizes.index[sizes >= min(_FEWEST_ROWS, sizes.max())])
    members = (groups == shown[:, None]) * weights  # (groups, rows)
    shares, tables = members / members.sum(axis=1, keepdims=True), {}
    for index in effects.classes_shown(fit):
        mean = shares @ ((y == index) - chances[index])
        variance = shares @ (chances[index] * (1 - chances[index]))
        margin = 2 * np.sqrt(variance / members.sum(axis=1))
        ends = {"mean": mean, "lower": mean - margin, "upper": mean + margin}
        tables[_name(fit, index)] = pd.DataFrame(ends)

    def draw(axes: Axes) -> None:
        axes.axvline(0, **GUIDE)
        marks.intervals(axes, [written(each) for each in labels[shown]], tables)
        in_percent(axes.xaxis)
        label(axes, "Actual − predicted share")

    caption = f"Averages over {unseen(fit)} rows. A bar far from 0 shows what the fit missed."
    return Panel(f"Residuals by {plain(column)}", caption, draw, height=3.5)


def _histograms(fit: Fit) -> Panel:
    def draw(axes: Axes) -> None:
        y, chances, weights = _checked(fit)
        marks.histograms(axes, chances[1], {_name(fit, i): weights * (y == i) for i in (0, 1)})
        label(axes, response_name(fit), "Share of the class's rows")

    caption = f"The probabilities of each class's {unseen(fit)} rows. Less overlap is better."
    return Panel("How far apart the classes are", caption, draw, height=3.8)


def _confusion(fit: Fit) -> Panel:
    (y, chances, weights), shown = _checked(fit), effects.classes_shown(fit, _MOST_CELLS)
    everything, names = np.arange(len(chances)), [_name(fit, index, 14) for index in shown]
    shares = confusion_matrix(
        y, chances.argmax(axis=0), labels=everything, sample_weight=weights, normalize="true"
    )[np.ix_(shown, shown)]

    def draw(axes: Axes) -> None:
        axes.pcolormesh(*[np.arange(len(shown))] * 2, shares, cmap="Blues", vmin=0, vmax=1.1)
        for (true, guess), share in np.ndenumerate(shares):
            if share >= 0.005:
                look = {"color": "white" if share > 0.55 else INK, "fontsize": 11 - len(shown) / 2}
                axes.text(guess, true, f"{share:.0%}", look, ha="center", va="center")
        slant: dict[str, Any] = {"rotation": 40, "ha": "right"} if sum(map(len, names)) > 30 else {}
        axes.set_xticks(range(len(shown)), names, **slant, **LITERAL)
        axes.set_yticks(range(len(shown)), names, **LITERAL)
        axes.invert_yaxis()
        label(axes, "Most probable class", "True class")

    caption = f"How each class's {unseen(fit)} rows were classified. The diagonal is correct."
    caption += f" These are the {len(shown)} most common classes." * (len(shown) < len(everything))
    return Panel("Which classes are confused", caption, draw, height=3.8)


def _draw_roc(fit: Fit, axes: Axes) -> None:
    y, chances, weights = _checked(fit)
    axes.plot([0, 1], [0, 1], **GUIDE)
    for index in effects.classes_shown(fit):
        if 0 < np.mean(y == index) < 1:
            false, true, _ = roc_curve(y == index, chances[index], sample_weight=weights)
            axes.plot(false, true, lw=1.8, label=_name(fit, index))
    in_percent(axes.xaxis, axes.yaxis)
    label(axes, "False positive rate", "True positive rate")


def chain_panels(fit: Fit) -> list[Panel]:
    on_fits = "Each colour is a chain. Differences well within one sd of the noise hardly matter."
    on_rhats = "Beyond the line at 1.05, the chains can be told apart."
    on_rhats += " Whether that matters depends on how far apart their fits are."
    return [
        Panel("Each chain's own fit", on_fits, partial(_draw_chain_fits, fit)),
        Panel("R-hat at each row", on_rhats, partial(_draw_rhats, fit)),
        *(_trace(fit, key, name) for key, name in trace_names(fit).items()),
    ]


def trace_names(fit: Fit) -> dict[str, str]:
    """The traces of a diagnosis that are worth showing. Classes and times have no noise sd."""
    noise = {"noise_sd": "Noise sd"} if fit.outcome.scoring.form == "values" else {}
    return noise | {"log_likelihood": "Log-likelihood"}


def _draw_chain_fits(fit: Fit, axes: Axes) -> None:
    posterior, rows = fit.posterior, fit.data[some_rows(len(fit.data), 300)]
    fits = posterior.function(rows).reshape(fit.draws.chains, -1, len(rows)).mean(axis=1)
    noise = np.maximum(np.median(posterior.noise_sd(rows), axis=0), fit.outcome.residuals.least_sd)
    pooled = fits.mean(axis=0)
    axes.axhspan(-1, 1, color=PALE_BLUE, lw=0)
    for own, colour in zip(fits, cycle(PALETTE)):
        dots(axes, pooled, (own - pooled) / noise, s=8, color=colour)
    scale_x(axes, pooled)
    label(axes, "Prediction of all chains", "One chain − all, in noise sds")


def _draw_rhats(fit: Fit, axes: Axes) -> None:
    rhats = diagnosis(fit).rows["rhat"].dropna().clip(upper=_LARGEST_RHAT)
    axes.hist(rhats, 30, range=(min([*rhats, 1.0]), max([*rhats, 1.1])), color=MID_BLUE)
    axes.axvline(1.05, **GUIDE)
    label(axes, "R-hat of f", "Rows")


def _trace(fit: Fit, key: str, name: str) -> Panel:
    def draw(axes: Axes) -> None:
        values = diagnosis(fit).traces[key].T
        axes.plot(range(1, len(values) + 1), values, ".-" if len(values) < 10 else "-", lw=0.9)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        label(axes, "Draw", name)

    caption = "Chains should overlap, with no drift."
    if len(set(fit.draws.members)) > 1:
        caption = "No chain should drift. Chains of the stack's different models may lie apart."
    return Panel(f"{name}, draw by draw", caption, draw)
