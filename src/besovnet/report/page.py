"""One HTML file with everything in it: no script, and nothing fetched from anywhere."""

from __future__ import annotations

import base64
import io
import math
import os
import warnings
from importlib.metadata import version
from importlib.resources import files
from typing import Any, NamedTuple

import jinja2
import matplotlib.style
import numpy as np
from matplotlib.figure import Figure

from besovnet.analysis import summary
from besovnet.analysis.diagnosis import Diagnosis
from besovnet.analysis.wording import figure, percent, place, plain
from besovnet.estimator.analysis import AnalysisMixin
from besovnet.report.checks import calibration_panels, chain_panels, residual_panels
from besovnet.report.columns import effect_panels, importance_panel, leading_columns, ranked_columns
from besovnet.report.fit import curve_of, fit_panels, target_of
from besovnet.report.network import network_panel
from besovnet.report.panel import NARROW, WIDE, Panel, paint
from besovnet.report.plots import fitted
from besovnet.tables.files import check_writable, write_text
from besovnet.tables.wording import count

# Text stays text in the images, so the browser's fonts supply any script that Matplotlib's lack.
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "besovnet", "svg.image_inline": True}
_TOPICS = {
    "skill": "Accuracy",
    "intervals": "Intervals",
    "noise": "Noise",
    "chains": "Chains",
    "leave-one-out": "These checks",
    "sampler": "Sampler",
}
_QUANTITIES = {"f": "f (median of the rows)", "noise_sd": "Noise sd"}


class _Image(NamedTuple):
    title: str
    caption: str
    narrow: str  # data URIs
    wide: str | None


def write_report(model: AnalysisMixin, path: str | os.PathLike[str]) -> None:
    """Write a self-contained HTML page on a fitted model. It shows points of the training data."""
    model = fitted(model)
    check_writable(path)
    write_text(path, _render(model))


def _render(model: AnalysisMixin) -> str:
    diagnosis, curve, columns = model.diagnose(), curve_of(model), model.encoder_.columns
    # The fit along a lone column already is its effect, unless that hides cycles.
    affected = leading_columns(model) if curve is None or curve.axis.cycles else []
    panels = {
        "fit": fit_panels(model),
        "importance": [importance_panel(model)] if len(columns) > 1 else [],
        "effects": effect_panels(model, affected) if affected else [],
        "calibration": calibration_panels(model),
        "residuals": residual_panels(model),
        "chains": chain_panels(model),
        "network": [network_panel(model)],
    }
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        images = {name: [_image(panel) for panel in group] for name, group in panels.items()}

    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(figure=figure, percent=percent, plain=plain)
    template = environment.from_string((files(__package__) / "page.html").read_text("utf-8"))
    return template.render(
        target=target_of(model),
        scope=summary.scope(model._fit),
        findings=summary.findings(model._fit),
        notices=[*model.encoder_.notices, *summary.subsampling(model._fit)],
        diagnosis=diagnosis,
        verdicts=sorted(diagnosis.verdicts, key=lambda verdict: verdict.level != "warning"),
        topics=_TOPICS,
        images=images,
        jumps=[] if curve is None else _jumps(model),
        columns=list(ranked_columns(model).itertuples()) if len(columns) > 1 else [],
        mixing=_mixing(diagnosis),
        settings=_settings(model, diagnosis),
    )


def _image(panel: Panel) -> _Image:
    wide = _svg(panel, WIDE) if panel.wide else None
    return _Image(panel.title, panel.caption, _svg(panel, NARROW), wide)


def _svg(panel: Panel, width: float) -> str:
    sheet, buffer = Figure((width, panel.height), layout="constrained"), io.BytesIO()
    paint(panel, sheet.add_subplot())
    sheet.savefig(buffer, format="svg", dpi=170, metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()


def _jumps(model: AnalysisMixin) -> list[dict[str, Any]]:
    return [
        jump
        | {
            end: place(jump[end], jump["upper"] - jump["lower"])
            for end in ("location", "lower", "upper")
        }
        for jump in model.jumps().to_dict("records")
    ]


def _mixing(diagnosis: Diagnosis) -> list[tuple[str, str, str]]:
    return [
        (_QUANTITIES.get(key, "Log-likelihood"), f"{rhat:.2f}", f"{diagnosis.ess[key]:,.0f}")
        for key, rhat in diagnosis.rhat.items()
        if not math.isnan(rhat)
    ]


def _settings(model: AnalysisMixin, diagnosis: Diagnosis) -> dict[str, str]:
    draws, specification = model.draws_, model.specification_
    architecture, noise = specification.architecture, specification.noise
    units = draws.networks.sizes[:, 1:-1].sum(axis=1)
    kinds = {"constant": "normal, one sd", "varying": "normal, varying sd", "student": "Student-t"}
    return {
        "Sampler": f"{draws.method or 'unnamed'} ({'exact' if draws.exact else 'approximate'})",
        "Network": f"{count(architecture.hidden_layers, 'hidden layer')} of width "
        f"{architecture.width:,}, on {count(model.encoder_.inputs, 'encoded input')}",
        "Live units": f"{np.median(units):,.0f} (from {units.min():,} to {units.max():,})",
        "Noise": kinds[noise.kind] + (" (given)" if noise.sd is not None else ""),
        "Log score": f"{diagnosis.log_score:.3f} ± {diagnosis.log_score_se:.3f} a row, left out",
        "Seed": str(model.seed_),
        "Page written by": f"besovnet {version('besovnet')}",
    }
