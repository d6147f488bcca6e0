"""A treatment's effect, in the sentences that lead a summary."""

from __future__ import annotations

from collections.abc import Iterable

import pandas as pd

from besovnet.fit import Fit
from besovnet.questions import response, treatment
from besovnet.wording import figure, plain, written


def on_treatment(fit: Fit, columns: Iterable[str]) -> list[str]:
    """`columns` are those to form subgroups by, the most telling first."""
    lines, name = [], response.response_name(treatment.view(fit))
    for arm in treatment.arms(fit):
        text = f"Changing {arm.title} changes {plain(name)} by {change(fit, arm.effect)}."
        lines.append(" ".join(filter(None, [text, on_ratio(fit, arm.ratio), arm.overlap])))
    for table in treatment.in_subgroups(fit, columns):
        each = (
            f"{written(label)} (n = {row['n']:,.0f}), {change(fit, row, '')}"
            for label, row in table.iterrows()
        )
        lines.append(f"By {plain(str(table.index.name))}: {'; '.join(each)}.")
    return lines


def on_ratio(fit: Fit, ratio: pd.Series | None) -> str:
    if ratio is None:
        return ""
    mean, lower, upper = (figure(ratio[key]) for key in ("mean", "lower", "upper"))
    name = fit.outcome.link.ratio_name
    return f"The {name}, conditional on the other columns, is {mean} ({lower} to {upper})."


def change(fit: Fit, row: pd.Series, words: str = "95% interval ") -> str:
    mean, lower, upper = (
        fit.outcome.wording.difference(row[key]) for key in ("mean", "lower", "upper")
    )
    sign = "+" * bool(row["mean"] > 0)
    return f"{sign}{mean}{fit.outcome.wording.difference_unit} ({words}{lower} to {upper})"
