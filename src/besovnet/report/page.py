"""The report: one self-contained HTML file, which runs no script and fetches nothing."""

import base64
import io
import os
import re
import warnings
from collections.abc import Callable, Sequence
from importlib.metadata import version
from typing import Any

import jinja2
import matplotlib.style
import numpy as np
from matplotlib.figure import Figure

from besovnet.diagnostics import remarks, summary
from besovnet.diagnostics.diagnosis import Diagnosis, diagnosis
from besovnet.diagnostics.held_out import unseen
from besovnet.diagnostics.importance import importance, whole
from besovnet.errors import InputError, marked
from besovnet.estimator.base import Estimator
from besovnet.fit import Fit
from besovnet.questions import response, treatment
from besovnet.questions.axes import Axis
from besovnet.report import arms, checks, effects, findings, methods, network, plots
from besovnet.report.panel import NARROW, WIDE, Panel, paint
from besovnet.tables.files import check_writable, write_text
from besovnet.tables.wording import count, quote
from besovnet.validation import refusal
from besovnet.wording import figure, percent, plain

# Text stays text in the images, so the browser's fonts supply any script that Matplotlib's lack.
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "besovnet", "svg.image_inline": True}
_SCORES: dict[str, tuple[str, Callable[[float], str]]] = {
    "accuracy": ("Accuracy", percent),
    "auc": ("AUC", "{:.3f}".format),
    "concordance": ("Concordance", "{:.3f}".format),
    "brier": ("Brier score", "{:.4f}".format),
}


def write_report(
    model: Estimator,
    path: str | os.PathLike[str],
    *,
    title: str | None = None,
    subgroups: Sequence[str | int] | str | int | None = None,
    control: Any = None,
    rows: bool = False,
) -> None:
    """Write a self-contained HTML page on a fitted model, with its findings and its methods.

    Parameters
    ----------
    title : str, optional
        By default it is made from the names of the outcome and the treatment.
    subgroups : list of columns, optional
        The treatment's effect is split by each of these. By default they are the two most important
        columns, and the page says that the data chose them. An empty list gives no subgroups.
    control : optional
        The arm that the others are compared with, in place of the model's own control.
    rows : bool
        Whether to list single training rows: three explained predictions, and any outliers. Either
        way the plots draw rows as unnamed points.

    Examples
    --------
    >>> besovnet.report.write_report(model, "trial.html", title="Colon trial", subgroups=["sex"])
    """
    fit = treatment.with_control(plots.fit_of(model), control)
    if not (title is None or (isinstance(title, str) and title.strip())):
        raise refusal("title", "some text", title)
    if not isinstance(rows, bool | np.bool_):
        raise refusal("rows", "True or False", rows)
    check_writable(path)
    write_text(path, _render(fit, title, _named_subgroups(fit, subgroups), rows))


def _named_subgroups(fit: Fit, given: Any) -> list[str] | None:
    if given is None:
        return None
    names = [fit.encoder.name_of(each) for each in np.atleast_1d(np.asarray(given, object))]
    if names and fit.treatment is None:
        raise InputError(marked("{subgroups=} split a treatment's effect. Fit with {treatment=}."))
    if fit.treatment in names:
        raise InputError(marked("The treatment cannot be one of its own {subgroups=}. Drop it."))
    return list(dict.fromkeys(names))


def _render(fit: Fit, title: str | None, subgroups: list[str] | None, rows: bool) -> str:
    found, view = diagnosis(fit), treatment.view(fit)
    has_several, curve = len(fit.encoder.columns) > 1, effects.curve_panels(fit.usual)
    # With one column, the fitted curve already shows its effect, except for a date's cycles.
    shaped = [c for c in effects.leading_columns(fit) if not curve or Axis.of(fit, c).cycles]
    # A curve that is drawn through the values of y shows the accuracy already.
    shows_accuracy = curve and fit.outcome.scoring.form == "values"
    has_importance = has_several and found.has_skill
    panels = {
        "curve": curve,
        "effects": effects.effect_panels(fit, shaped) if shaped else [],
        "importance": [effects.importance_panel(fit)] if has_importance else [],
        "accuracy": [] if shows_accuracy else checks.accuracy_panels(fit.usual),
        "calibration": checks.calibration_panels(fit.usual) + checks.residual_panels(fit.usual),
        "chains": checks.chain_panels(fit.usual),
        "network": [network.network_panel(fit)],
    }
    interaction = findings.strongest_interaction(view.usual) if has_several and shaped else None
    table = None if fit.is_constant else findings.Effects(fit)
    changes, has_arms = findings.change_rows(fit), not fit.is_constant and treatment.arms(fit)
    treated = arms.Section(fit, subgroups) if has_arms else None
    searches = ["interactions"] * bool(interaction) + ["change points"] * bool(changes or curve)

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(plain=plain, svg=_svg, private=str if rows else _without_rows)
    return environment.get_template("page.html").render(
        fit=fit,
        title=title or _title(fit),
        size=_size(fit),
        response=response.response_name(view),
        unseen=unseen(fit),
        diagnosis=found,
        whole=whole(fit),
        arms=treated,
        effects=table,
        hazards=None if fit.observations.event is None else findings.on_proportionality(fit),
        interaction=interaction,
        changes=changes,
        explained=findings.explained_rows(view) if rows and has_several and shaped else {},
        columns=_importances(fit) if has_importance else [],
        tiles=[] if fit.is_constant else _tiles(fit, found),
        remarks=[] if fit.is_constant else summary.other_findings(fit),
        methods=methods.paragraph(fit, table, treated, has_importance, searches),
        panels=panels,
        mixing=_mixing(fit, found),
        sampling=[summary.scope(fit), *remarks.on_stack(fit), *summary.subsampling(fit)],
        settings=_settings(fit, found),
    )


def _without_rows(text: str) -> str:
    """Withhold a message that names a row by its place, since it may give the row's values."""
    if re.search(r"\b(rows?|lines?) \d", text):
        return "Some rows are unusual. This page lists no single row, but the summary does."
    return text


def _title(fit: Fit) -> str:
    outcome = plain(fit.target) if fit.observations.event is None else "survival"
    if fit.treatment is None and len(fit.encoder.columns) > 1:
        return f"Predictors of {outcome}"
    return f"Analysis of {outcome} by {plain(fit.treatment or fit.encoder.columns[0])}"


def _size(fit: Fit) -> str:
    data, columns = fit.observations, count(len(fit.encoder.columns), "covariate")
    if data.event is None:
        return f"{count(len(data), 'row')} and {columns}. The outcome is {plain(fit.target)}."
    events = count(round(data.weights @ data.events), "event")
    return f"{count(len(data), 'row')}, {events} and {columns}. Times are from {quote(fit.target)}."


def _importances(fit: Fit) -> list[tuple[str, str, str]]:
    table = importance(fit)[["importance", "needed"]].itertuples()
    return [(plain(name), f"{part:.1%}", "yes" if needed else "no") for name, part, needed in table]


def _tiles(fit: Fit, found: Diagnosis) -> list[tuple[str, str, str]]:
    """Return three headline figures, each with a name to go above it and a comparison below."""
    outcome, share = fit.outcome, percent(min(found.explained or found.explained_within, 0.999))
    inner = f"and {percent(found.coverage[0.5])} inside the 50% interval"
    tiles = {
        "explained": (f"Share of {whole(fit)} explained", share, f"of {unseen(fit)} rows"),
        "coverage": ("Rows inside the 95% interval", percent(found.coverage[0.95]), inner),
    }
    loss, words = outcome.scoring.loss, outcome.wording

    def beside_baselines(name: str) -> tuple[str, str, str]:
        title, written = _SCORES.get(name, (loss.title[0].upper() + loss.title[1:], figure))
        scores = found.scores.loc[loss.key if name == "loss" else name]
        ours, linear, constant = ("unknown" if np.isnan(x) else written(x) for x in scores)
        return title, ours, f"{linear} for {words.linear}, {constant} for {words.constant}"

    return [tiles.get(name) or beside_baselines(name) for name in outcome.scoring.leading]


def _svg(panel: Panel, wide: bool) -> str:
    """Draw a panel, and return the image as a data URI."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        size = WIDE if wide else NARROW, panel.height
        sheet, buffer = Figure(size, layout="constrained"), io.BytesIO()
        paint(panel, sheet.add_subplot())
        sheet.savefig(buffer, format="svg", dpi=170, metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()


def _mixing(fit: Fit, found: Diagnosis) -> list[tuple[str, str, str]]:
    names = {"f": "f (median of the rows)"} | checks.trace_names(fit)
    known = [key for key in names if not np.isnan(found.rhat[key])]
    return [(names[key], f"{found.rhat[key]:.2f}", f"{found.ess[key]:,.0f}") for key in known]


def _settings(fit: Fit, found: Diagnosis) -> dict[str, str]:
    """List what the paragraph of methods leaves out."""
    draws, specification = fit.draws, fit.specification
    units = np.maximum(draws.networks.sizes[:, 1:-1] - 2 * specification.linear, 0).sum(axis=1)
    units = units[units > 0] if units.any() else units  # A Gaussian process has none.
    exactness = "each chain is exact" if draws.exact else "approximate"
    width = f"{specification.architecture.width:,}"
    if specification.sizes:
        width = f"{specification.sizes.width} times the learned size N"
    log_score = f"{found.log_score:.3f} ± {found.log_score_se:.3f} a row"
    return {
        "Sampler": f"{draws.method or 'unnamed'} ({exactness})",
        "Network": f"{count(specification.architecture.hidden_layers, 'hidden layer')} of width "
        f"{width}, on {count(fit.encoder.inputs, 'encoded input')}"
        + ", and a linear part" * specification.linear
        + ", beside a Gaussian process" * any(each.process_groups for each in draws.outputs),
        "Live units": f"{np.median(units):,.0f} (from {units.min():,} to {units.max():,})",
        "Log score": "" if fit.is_deterministic else findings.with_minus(log_score),
        "Seed": str(fit.seed),
        "Page written by": f"besovnet {version('besovnet')}",
    }
