"""A fit in a few plain sentences."""

from __future__ import annotations

import math
import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from besovnet.posterior.diagnosis import Diagnosis
from besovnet.posterior.verdicts import figure, percent
from besovnet.tables.wording import count

if TYPE_CHECKING:
    from besovnet.estimator.analysis import AnalysisMixin

_MOST_NAMED = 5
_SMALLEST_SHARE = 0.005


def summary(model: AnalysisMixin) -> str:
    """What was fitted and found, then the checks. Warnings come last, where the eye rests."""
    diagnosis = model.diagnose()
    skill = [str(v) for v in diagnosis.verdicts if v.topic == "skill" and v.level != "warning"]
    checks = [str(v) for v in diagnosis.verdicts if v.topic != "skill" and v.level != "warning"]
    paragraphs = [
        [scope(model), *skill, *findings(model)],
        [*checks, *subsampling(model)],
        [str(verdict) for verdict in diagnosis.warnings],
    ]
    wrapper = textwrap.TextWrapper(80, subsequent_indent="  ", break_on_hyphens=False)
    return "\n\n".join("\n".join(map(wrapper.fill, lines)) for lines in paragraphs if lines)


def scope(model: AnalysisMixin) -> str:
    draws, columns = model.draws_, model.encoder_.columns
    inputs = plain(columns[0]) if len(columns) == 1 else count(len(columns), "column")
    return (
        f"Fitted {plain(model.target_name_ or 'y')} on {inputs}, with "
        f"{count(len(model.y_train_), 'row')}: {count(draws.chains, 'chain')} of "
        f"{count(len(draws) // draws.chains, 'draw')}"
        f"{', cut short by Ctrl-C' if model.interrupted_ else ''}."
    )


def findings(model: AnalysisMixin) -> list[str]:
    """The columns that matter, the jumps and the noise."""
    if np.ptp(model.y_train_) == 0:
        return []
    found = _columns(model) if len(model.encoder_.columns) > 1 else _jumps(model)
    return [*found, _noise(model, model.diagnose())]


def important_columns(model: AnalysisMixin) -> dict[str, float]:
    """The columns worth naming, with their importance, the largest first."""
    shares = dict(zip(model.encoder_.columns, model._importance().shares.tolist(), strict=True))
    ranked = sorted(shares, key=lambda name: -shares[name])
    return {name: shares[name] for name in ranked if shares[name] > _SMALLEST_SHARE}


def subsampling(model: AnalysisMixin) -> list[str]:
    rows, draws, parts = len(model.y_train_), len(model.draws_), []
    if (checked := len(model.diagnose().rows)) < rows:
        parts.append(f"the checks use {checked:,} of the rows")
    if len(model.encoder_.columns) > 1:
        used = model._importance()
        amounts = [f"{used.rows:,} rows"] * (used.rows < checked)
        amounts += [f"{used.draws:,} draws"] * (used.draws < draws)
        if amounts:
            parts.append(f"importance uses {' and '.join(amounts)}")
    return [f"For speed, {', and '.join(parts)}."] if parts else []


def plain(name: str) -> str:
    """A user's name for something, on one line and with no control codes."""
    text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in name)
    return text if len(text) <= 60 else text[:57] + "..."


def place(value: Any, width: Any) -> str:
    """A number or a time, to the precision that an interval of `width` warrants."""
    if isinstance(value, pd.Timestamp):
        fine = width < pd.Timedelta(days=1)
        return value.strftime("%Y-%m-%d %H:%M:%S" if fine else "%Y-%m-%d")
    decimals = 1 - math.floor(math.log10(width))
    if decimals > 9 or abs(value) >= 1e15:
        return f"{value:.6g}"
    text = f"{value:.{max(decimals, 0)}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def _columns(model: AnalysisMixin) -> list[str]:
    shares = important_columns(model)
    if not shares:
        return ["No column stands out as important."]
    named = [f"{plain(name)} ({percent(min(share, 0.99))})" for name, share in shares.items()]
    more = f", and {len(named) - _MOST_NAMED} more" if len(named) > _MOST_NAMED else ""
    text = f"Most important, by share of the variance: {', '.join(named[:_MOST_NAMED])}{more}."
    if model._importance().shares.sum() < 0.5 * model.diagnose().explained:
        text += " The shares are small because columns stand in for each other."
    return [text]


def _jumps(model: AnalysisMixin) -> list[str]:
    name = model.encoder_.columns[0]
    if model.encoder_.kinds[name] == "category" or model.diagnose().explained == 0:
        return []
    jumps = model.jumps().to_dict("records")
    if len(jumps) > 2:
        jumps = [jump for jump in jumps if jump["probability"] >= 0.5]
    if len(jumps) > 2:
        largest = sorted(jumps, key=lambda jump: -abs(jump["size"]))[:_MOST_NAMED]
        places = [place(j["location"], j["upper"] - j["lower"]) for j in jumps if j in largest]
        which = "the largest near" if len(jumps) > _MOST_NAMED else "near"
        return [
            f"There are {len(jumps)} probable jumps, {which} {plain(name)} {', '.join(places)}."
        ]
    return [_jump(name, jump) for jump in jumps]


def _jump(name: str, jump: dict[Any, Any]) -> str:
    verbs = ("drops", "jumps up") if jump["probability"] >= 0.5 else ("may drop", "may jump up")
    lower, upper = (place(jump[end], jump["upper"] - jump["lower"]) for end in ("lower", "upper"))
    return (
        f"The mean {verbs[jump['size'] > 0]} by {figure(abs(jump['size']))} between {plain(name)} "
        f"{lower} and {upper} (probability {percent(min(jump['probability'], 0.999))})."
    )


def _noise(model: AnalysisMixin, diagnosis: Diagnosis) -> str:
    draws, trace = model.draws_, diagnosis.traces["noise_sd"]
    if draws.noise_networks is not None:
        inputs = model.inputs_[diagnosis.rows.index]
        low, high = np.quantile(np.median(model.posterior_.noise_sd(inputs), axis=0), [0.05, 0.95])
        return (
            f"The noise's sd varies from row to row, mostly from {figure(low)} to {figure(high)}."
        )
    if model.specification_.noise.sd is not None:
        return f"The noise's sd was given as {figure(trace[0, 0])}."
    low, middle, high = map(figure, np.quantile(trace, [0.025, 0.5, 0.975]))
    text = f"The noise's sd is {middle} (95% interval {low} to {high})"
    if draws.noise_df is not None:
        text += f", with Student tails of about {np.median(draws.noise_df):.2g} degrees of freedom"
    return f"{text}."
