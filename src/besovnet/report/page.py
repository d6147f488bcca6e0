"""The report: one self-contained HTML file, which runs no script and fetches nothing."""

import base64
import io
import math
import os
import warnings
from collections.abc import Callable
from importlib.metadata import version

import jinja2
import matplotlib.style
import numpy as np
from matplotlib.figure import Figure

from besovnet.diagnostics import summary
from besovnet.diagnostics.diagnosis import Diagnosis, diagnosis
from besovnet.diagnostics.importance import whole
from besovnet.estimator.base import Estimator
from besovnet.fit import Fit
from besovnet.outcomes.parts.weights import MEANINGS
from besovnet.questions import treatment
from besovnet.questions.response import response_name
from besovnet.report import findings, plots
from besovnet.report.checks import chain_panels
from besovnet.report.columns import importance_panel, leading_columns, ranked_columns
from besovnet.report.effects import effect_panels, effects
from besovnet.report.network import network_panel
from besovnet.report.panel import NARROW, WIDE, Panel, paint
from besovnet.report.subject import has_several_means, unseen_word
from besovnet.tables.files import check_writable, write_text
from besovnet.tables.wording import count, listing
from besovnet.wording import figure, percent, plain, written

# Text stays text in the images, so the browser's fonts supply any script that Matplotlib's lack.
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "besovnet", "svg.image_inline": True}
_SCORES: dict[str, tuple[str, Callable[[float], str]]] = {
    "accuracy": ("Rows classified rightly", percent),
    "auc": ("AUC", "{:.3f}".format),
    "concordance": ("Concordance", "{:.3f}".format),
    "brier": ("Brier score", "{:.4f}".format),
}
_TOPICS = {"skill": "Accuracy", "leave-one-out": "These checks"}  # headings of verdicts
_QUANTITIES = {"f": "f (median of the rows)", "noise_sd": "Noise sd"}


def write_report(model: Estimator, path: str | os.PathLike[str]) -> None:
    """Write a self-contained HTML page on a fitted model. It shows rows of the training data.

    Examples
    --------
    >>> besovnet.report.write_report(model, "report.html")
    """
    fit = plots.fit_of(model)
    check_writable(path)
    write_text(path, _render(fit))


def _render(fit: Fit) -> str:
    found, has_several = diagnosis(fit), len(fit.encoder.columns) > 1
    leading, curve = leading_columns(fit), plots.curve_panels(fit)
    effect = effects(fit, leading)
    arms = [] if fit.is_constant else treatment.arms(fit)
    others = [each for each in effect if not arms or each.grid.axis.name != fit.treatment]
    view = findings.leading_view(fit.usual, effect) if has_several else fit
    interaction = findings.strongest_interaction(view) if has_several and leading else None
    # With one column, the fitted curve already shows its effect, except for a date's cycles.
    plotted = effect if not curve or len(effect) > 1 else []
    panels = {
        "curve": curve,
        "effects": effect_panels(fit, plotted) if plotted else [],
        "importance": [importance_panel(fit)] if has_several and found.has_skill else [],
        "accuracy": plots.accuracy_panels(fit, beside_curve=bool(curve)),
        "calibration": plots.calibration_panels(fit) + plots.residual_panels(fit),
        "chains": chain_panels(fit.usual),
        "network": [network_panel(fit)],
    }

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(percent=percent, plain=plain, svg=_svg)
    environment.globals.update(NARROW=NARROW, WIDE=WIDE)
    return environment.get_template("page.html").render(
        kind=fit.outcome.reader.task,
        target=fit.target,
        response="probability" if has_several_means(fit) else response_name(fit),
        view_response=response_name(view),
        scope=summary.scope(fit),
        diagnosis=found,
        whole=whole(fit),
        has_far_rows=fit.far.any(),
        effects=findings.effect_rows(fit, others),
        treatment=arms and findings.treatment_rows(fit),
        treatment_response=response_name(treatment.view(fit)),
        treatment_notes=[f"{summary.on_ratio(fit, arm.ratio)} {arm.overlap}" for arm in arms],
        causal=summary.CAUSAL,
        interaction=interaction,
        changes=findings.change_rows(fit, findings.found_changes(fit, view)),
        explained=findings.explained_rows(fit) if has_several and leading else [],
        columns=list(ranked_columns(fit).itertuples()) if panels["importance"] else [],
        tiles=_tiles(fit, found),
        remarks=summary.remarks(fit) if not fit.is_constant else [],
        topics=_TOPICS,
        panels=panels,
        mixing=_mixing(fit, found),
        notices=[*fit.encoder.notices, *summary.subsampling(fit)],
        settings=_settings(fit, found),
    )


def _tiles(fit: Fit, found: Diagnosis) -> list[tuple[str, str, str]]:
    """Return three headline figures, each with a name to go above it and a comparison below."""
    if fit.is_constant:
        return []
    outcome, share = fit.outcome, percent(min(found.explained or found.explained_within, 0.999))
    inner = f"and {percent(found.coverage[0.5])} inside the 50% interval"
    tiles = {
        "explained": (f"Share of {whole(fit)} explained", share, f"of {unseen_word(found)} rows"),
        "coverage": ("Rows inside the 95% interval", percent(found.coverage[0.95]), inner),
    }
    loss, words = outcome.scoring.loss, outcome.wording

    def beside_baselines(name: str) -> tuple[str, str, str]:
        title, written = _SCORES.get(name, (loss.title[0].upper() + loss.title[1:], figure))
        scores = found.scores.loc[loss.key if name == "loss" else name]
        ours, linear, constant = ("unknown" if math.isnan(x) else written(x) for x in scores)
        return title, ours, f"{linear} for {words.linear}, {constant} for {words.constant}"

    return [tiles.get(name) or beside_baselines(name) for name in outcome.scoring.leading]


def _svg(panel: Panel, width: float) -> str:
    """Draw a panel, and return the image as a data URI."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        sheet, buffer = Figure((width, panel.height), layout="constrained"), io.BytesIO()
        paint(panel, sheet.add_subplot())
        sheet.savefig(buffer, format="svg", dpi=170, metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()


def _mixing(fit: Fit, found: Diagnosis) -> list[tuple[str, str, str]]:
    return [
        (_QUANTITIES.get(key, "Log-likelihood"), f"{rhat:.2f}", f"{found.ess[key]:,.0f}")
        for key, rhat in found.rhat.items()
        if not math.isnan(rhat) and key in ("f", *fit.outcome.scoring.traces)
    ]


def _settings(fit: Fit, found: Diagnosis) -> dict[str, str]:
    draws, specification, data = fit.draws, fit.specification, fit.observations
    architecture, likelihood = specification.architecture, fit.likelihood
    units = np.maximum(draws.networks.sizes[:, 1:-1] - 2 * specification.linear, 0).sum(axis=1)
    units = units[units > 0] if units.any() else units  # A Gaussian process has none.
    weights = MEANINGS[fit.weight_type]
    is_weighted = data.weight is not None and not (
        data.trials is not None and np.all(data.weight == data.trials)
    )
    exactness = "each chain is exact" if draws.exact else "approximate"
    width = f"{architecture.width:,}"
    if specification.sizes:
        width = f"{specification.sizes.width} times the learned size N"
    settings = {
        "Likelihood": likelihood.title + ", with a given sd" * (likelihood.known_sd is not None),
        "Classes": listing(fit.outcome.labels.tolist(), 20) if len(fit.outcome.labels) else "",
        "Weights": f"{weights}, {_span(data.weights / data.sizes)}" if is_weighted else "",
        "Trials": "" if data.trials is None else _span(data.trials),
        "Exposure": "" if data.exposure is None else _span(data.exposure),
        "Sampler": f"{draws.method or 'unnamed'} ({exactness})",
        "Network": f"{count(architecture.hidden_layers, 'hidden layer')} of width "
        f"{width}, on {count(fit.encoder.inputs, 'encoded input')}"
        + ", and a linear part" * specification.linear
        + ", beside a Gaussian process" * any(each.process_groups for each in draws.outputs),
        "Live units": f"{np.median(units):,.0f} (from {units.min():,} to {units.max():,})",
        "Log score": f"{found.log_score:.3f} ± {found.log_score_se:.3f} a {unseen_word(found)} row",
        "Seed": str(fit.seed),
        "Page written by": f"besovnet {version('besovnet')}",
    }
    return {name: text for name, text in settings.items() if text}


def _span(values: np.ndarray) -> str:
    return f"from {written(values.min())} to {written(values.max())}"
