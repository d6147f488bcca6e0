"""A fit in a few plain sentences."""

from __future__ import annotations

import textwrap
from typing import Any

import numpy as np

from besovnet.analysis.diagnosis import Diagnosis, diagnosis
from besovnet.analysis.importance import importance
from besovnet.analysis.jumps import jumps
from besovnet.analysis.wording import figure, percent, place, plain
from besovnet.fit import Fit
from besovnet.tables.wording import count

_MOST_NAMED = 5
_SMALLEST_SHARE = 0.005


def summary(fit: Fit) -> str:
    """What was fitted and found, then the checks. Warnings come last, where the eye rests."""
    found = diagnosis(fit)
    skill = [str(v) for v in found.verdicts if v.topic == "skill" and v.level != "warning"]
    checks = [str(v) for v in found.verdicts if v.topic != "skill" and v.level != "warning"]
    paragraphs = [
        [scope(fit), *skill, *findings(fit)],
        [*checks, *subsampling(fit)],
        [str(verdict) for verdict in found.warnings],
    ]
    wrapper = textwrap.TextWrapper(80, subsequent_indent="  ", break_on_hyphens=False)
    return "\n\n".join("\n".join(map(wrapper.fill, lines)) for lines in paragraphs if lines)


def scope(fit: Fit) -> str:
    draws, columns = fit.draws, fit.encoder.columns
    inputs = plain(columns[0]) if len(columns) == 1 else count(len(columns), "column")
    return (
        f"Fitted {plain(fit.target_name or 'y')} on {inputs}, with "
        f"{count(len(fit.observations.y), 'row')}: {count(draws.chains, 'chain')} of "
        f"{count(len(draws) // draws.chains, 'draw')}"
        f"{', cut short by Ctrl-C' if fit.interrupted else ''}."
    )


def findings(fit: Fit) -> list[str]:
    """The columns that matter, the jumps and the noise."""
    if np.ptp(fit.observations.y) == 0:
        return []
    found = _columns(fit) if len(fit.encoder.columns) > 1 else _jumps(fit)
    return [*found, _noise(fit, diagnosis(fit))]


def important_columns(fit: Fit) -> dict[str, float]:
    """The columns worth naming, with their importance, the largest first."""
    shares = dict(zip(fit.encoder.columns, importance(fit).shares.tolist(), strict=True))
    ranked = sorted(shares, key=lambda name: -shares[name])
    return {name: shares[name] for name in ranked if shares[name] > _SMALLEST_SHARE}


def subsampling(fit: Fit) -> list[str]:
    rows, draws, parts = len(fit.observations.y), len(fit.draws), []
    if (checked := len(diagnosis(fit).rows)) < rows:
        parts.append(f"the checks use {checked:,} of the rows")
    if len(fit.encoder.columns) > 1:
        used = importance(fit)
        amounts = [f"{used.rows:,} rows"] * (used.rows < checked)
        amounts += [f"{used.draws:,} draws"] * (used.draws < draws)
        if amounts:
            parts.append(f"importance uses {' and '.join(amounts)}")
    return [f"For speed, {', and '.join(parts)}."] if parts else []


def _columns(fit: Fit) -> list[str]:
    shares = important_columns(fit)
    if not shares:
        return ["No column stands out as important."]
    named = [f"{plain(name)} ({percent(min(share, 0.99))})" for name, share in shares.items()]
    more = f", and {len(named) - _MOST_NAMED} more" if len(named) > _MOST_NAMED else ""
    text = f"Most important, by share of the variance: {', '.join(named[:_MOST_NAMED])}{more}."
    if importance(fit).shares.sum() < 0.5 * diagnosis(fit).explained:
        text += " The shares are small because columns stand in for each other."
    return [text]


def _jumps(fit: Fit) -> list[str]:
    name = fit.encoder.columns[0]
    if fit.encoder.kinds[name] == "category" or diagnosis(fit).explained == 0:
        return []
    found = jumps(fit).to_dict("records")
    if len(found) > 2:
        found = [jump for jump in found if jump["probability"] >= 0.5]
    if len(found) > 2:
        largest = sorted(found, key=lambda jump: -abs(jump["size"]))[:_MOST_NAMED]
        places = [place(j["location"], j["upper"] - j["lower"]) for j in found if j in largest]
        which = "the largest near" if len(found) > _MOST_NAMED else "near"
        return [
            f"There are {len(found)} probable jumps, {which} {plain(name)} {', '.join(places)}."
        ]
    return [_jump(name, jump) for jump in found]


def _jump(name: str, jump: dict[Any, Any]) -> str:
    verbs = ("drops", "jumps up") if jump["probability"] >= 0.5 else ("may drop", "may jump up")
    lower, upper = (place(jump[end], jump["upper"] - jump["lower"]) for end in ("lower", "upper"))
    return (
        f"The mean {verbs[jump['size'] > 0]} by {figure(abs(jump['size']))} between {plain(name)} "
        f"{lower} and {upper} (probability {percent(min(jump['probability'], 0.999))})."
    )


def _noise(fit: Fit, found: Diagnosis) -> str:
    draws, trace = fit.draws, found.traces["noise_sd"]
    if draws.noise_networks is not None:
        inputs = fit.observations.inputs[found.rows.index]
        low, high = np.quantile(np.median(fit.posterior.noise_sd(inputs), axis=0), [0.05, 0.95])
        return (
            f"The noise's sd varies from row to row, mostly from {figure(low)} to {figure(high)}."
        )
    if fit.specification.noise.sd is not None:
        return f"The noise's sd was given as {figure(trace[0, 0])}."
    low, middle, high = map(figure, np.quantile(trace, [0.025, 0.5, 0.975]))
    text = f"The noise's sd is {middle} (95% interval {low} to {high})"
    if draws.noise_df is not None:
        text += f", with Student tails of about {np.median(draws.noise_df):.2g} degrees of freedom"
    return f"{text}."
