"""Plots for an outcome that is a class: discrimination, calibration and binned residuals."""

from typing import Any, cast

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from sklearn.metrics import confusion_matrix, roc_curve

from besovnet.diagnostics.diagnosis import diagnosis
from besovnet.fit import Fit
from besovnet.questions.response import response_name
from besovnet.questions.subgroups import subgroups
from besovnet.report import marks
from besovnet.report.effects import leading_columns
from besovnet.report.panel import Panel, in_percent, label, shorten
from besovnet.report.style import BLUE, DASHED, INK, LITERAL, MUTED
from besovnet.report.subject import classes_shown, unseen
from besovnet.wording import plain, written

_MOST_CELLS, _MOST_GROUPS, _QUANTILE_BINS = 10, 10, 8
_FEWEST_ROWS = 5  # The error bar of a smaller group would dwarf the others.


def accuracy(fit: Fit) -> list[Panel]:
    return [_confusion(fit) if fit.outcome.responses else _histograms(fit), _roc(fit)]


def calibration(fit: Fit) -> list[Panel]:
    table, (*_, weights) = cast(pd.DataFrame, diagnosis(fit).calibration), _checked(fit)
    x, y = table["predicted"], table["observed"]
    margin = 2 * np.sqrt(x * (1 - x) / (table["share"] * _effective_size(weights)))

    def draw(axes: Axes) -> None:
        top = min(1.0, 1.25 * max(x.max(), y.max()))
        axes.plot([0, top], [0, top], color=MUTED, **DASHED)
        axes.vlines(x, *np.clip([y - margin, y + margin], 0, 1), color=BLUE, alpha=0.3, lw=3)
        axes.plot(x, y, "o-", color=BLUE, ms=4, lw=1.2)
        in_percent(axes.xaxis, axes.yaxis)
        label(axes, f"Predicted for {unseen(fit)} rows", "Came true")

    what = "the probability of their likeliest class" if fit.outcome.responses else "probability"
    caption = (
        f"Rows are grouped by {what}. If it is calibrated, the diagonal passes through most of "
        "the bars, which show two standard errors."
    )
    return [Panel("Predicted and actual frequencies", caption, draw, height=3.5)]


def residuals(fit: Fit) -> list[Panel]:
    columns = leading_columns(fit)[:2] or fit.encoder.columns[:1]
    return [_binned_residuals(fit, column) for column in columns]


def _checked(fit: Fit) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the checked rows' classes, their held-out probabilities by class, and weights."""
    found = diagnosis(fit)
    y, weights = found.rows["y"].to_numpy(int), fit.observations.weights[found.rows.index]
    return y, np.asarray(found.probabilities).T, weights


def _name(fit: Fit, index: int, most: int = 20) -> str:
    return shorten(str(fit.outcome.labels[index]), most)


def _effective_size(weights: np.ndarray) -> float:
    """Whole weights count cases. Others are taken for survey weights, and get Kish's formula."""
    if np.all(weights == weights.round()):
        return float(weights.sum())
    return float(weights.sum() ** 2 / np.sum(weights**2))


def _binned_residuals(fit: Fit, column: str) -> Panel:
    """Plot mean residuals in groups of a column, since single residuals of classes show nothing."""
    bins = None if fit.encoder.kinds[column] == "category" else _QUANTILE_BINS
    labels, groups = subgroups(fit, column, bins, fit.table, fit.observations.inputs)
    groups, (y, chances, weights) = groups[diagnosis(fit).rows.index], _checked(fit)
    sizes = pd.Series(groups).value_counts().head(_MOST_GROUPS)
    shown = np.sort(sizes.index[sizes >= min(_FEWEST_ROWS, sizes.max())])
    members = (groups == shown[:, None]) * weights  # (groups, rows)
    shares, tables = members / members.sum(axis=1, keepdims=True), {}
    for index in classes_shown(fit):
        mean = shares @ ((y == index) - chances[index])
        variance = shares @ (chances[index] * (1 - chances[index]))
        margin = 2 * np.sqrt(variance / [_effective_size(each) for each in members])
        ends = {"mean": mean, "lower": mean - margin, "upper": mean + margin}
        tables[_name(fit, index)] = pd.DataFrame(ends)

    def draw(axes: Axes) -> None:
        axes.axvline(0, color=MUTED, **DASHED)
        marks.intervals(axes, [written(each) for each in labels[shown]], tables)
        in_percent(axes.xaxis)
        label(axes, "Actual − predicted share")

    caption = f"Averages over {unseen(fit)} rows. A bar far from 0 shows what the fit missed."
    return Panel(f"Residuals by {plain(column)}", caption, draw, height=3.5)


def _histograms(fit: Fit) -> Panel:
    y, chances, weights = _checked(fit)

    def draw(axes: Axes) -> None:
        marks.histograms(axes, chances[1], {_name(fit, i): weights * (y == i) for i in (0, 1)})
        label(axes, response_name(fit), "Share of the class's rows")

    caption = f"The probabilities of each class's {unseen(fit)} rows. Less overlap is better."
    return Panel("How far apart the classes are", caption, draw, height=3.8)


def _confusion(fit: Fit) -> Panel:
    (y, chances, weights), shown = _checked(fit), classes_shown(fit, _MOST_CELLS)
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


def _roc(fit: Fit) -> Panel:
    y, chances, weights = _checked(fit)

    def draw(axes: Axes) -> None:
        axes.plot([0, 1], [0, 1], color=MUTED, **DASHED)
        for index in classes_shown(fit):
            if 0 < np.mean(y == index) < 1:
                false, true, _ = roc_curve(y == index, chances[index], sample_weight=weights)
                axes.plot(false, true, lw=1.8, label=_name(fit, index))
        in_percent(axes.xaxis, axes.yaxis)
        label(axes, "False positive rate", "True positive rate")

    caption = f"For {unseen(fit)} rows. The diagonal is chance, and a curve's area is its AUC."
    return Panel("ROC curve", caption, draw, height=3.8)
