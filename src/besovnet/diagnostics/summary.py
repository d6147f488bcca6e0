"""A fit in a few plain sentences."""

import textwrap
from typing import Any

import pandas as pd

from besovnet.diagnostics import remarks
from besovnet.diagnostics.diagnosis import diagnosis
from besovnet.diagnostics.importance import importance, whole
from besovnet.fit import Fit
from besovnet.questions import response, treatment
from besovnet.questions.axes import Axis
from besovnet.questions.changes import changes
from besovnet.questions.effects import effects, steps
from besovnet.questions.related import group_labels, group_names
from besovnet.tables.wording import count
from besovnet.wording import figure, percent, place, plain, written

_MOST_NAMED, _MOST_JUMPS, _MOST_SUBGROUPS, _MOST_SPLITS = 5, 3, 8, 2
_CHANGING_COLUMNS, _VALUES_FOR_A_CHANGE = 3, 20
_SMALLEST_SHARE = 0.005
# The table of effects has at most this many lines. Each reads every row, so long data get fewer.
_MOST_STEPS, _MOST_ROWS_READ = 10, 300_000


def summary(fit: Fit) -> str:
    """What was fitted and found, then the checks. Warnings come last, where the eye rests."""
    found = diagnosis(fit)
    # A caveat on the figures comes before them, whatever its level.
    caveats = [v for v in found.verdicts if v.topic == "leave-one-out"]
    warnings = [v for v in found.warnings if v not in caveats]
    skill = [v for v in found.verdicts if v.topic == "skill" and v not in warnings]
    checks = [v for v in found.verdicts if v not in (*caveats, *skill, *warnings)]
    arms, table, findings = [], [], []
    if not fit.is_constant:
        arms, table = _on_treatment(fit), _on_effects(fit)
        findings = _columns(fit) if len(fit.encoder.columns) > 1 else _jumps(fit)
        findings += other_findings(fit) + remarks.on_stack(fit)
    paragraphs = [
        [scope(fit), *arms],
        table,
        [*map(str, caveats + skill), *findings],
        [*map(str, checks), *subsampling(fit)],
        [*map(str, warnings)],
    ]
    wrapper = textwrap.TextWrapper(80, subsequent_indent="  ", break_on_hyphens=False)
    return "\n\n".join("\n".join(map(wrapper.fill, lines)) for lines in paragraphs if lines)


def scope(fit: Fit) -> str:
    draws, columns = fit.draws, fit.encoder.columns
    inputs = plain(columns[0]) if len(columns) == 1 else count(len(columns), "column")
    rows, chains = count(len(fit.observations), "row"), count(draws.chains, "chain")
    each = count(len(draws) // draws.chains, "draw")
    ending = ", cut short by Ctrl-C" if fit.interrupted else ""
    return f"Fitted {plain(fit.target)} on {inputs}, with {rows}: {chains} of {each}{ending}."


def other_findings(fit: Fit) -> list[str]:
    """What the fit found beside the columns' effects."""
    return [
        *(remarks.on_directions(fit) if diagnosis(fit).has_skill else []),
        *remarks.on_levels(fit.usual, [*group_labels(fit), *important_columns(fit)]),
        *remarks.on_noise(fit.usual),
        *remarks.on_events(fit),
        *remarks.on_rare_component(fit),
    ]


def important_columns(fit: Fit) -> dict[str, float]:
    """The leading column of each group that is clearly needed, with the group's importance."""
    groups = importance(fit).drop_duplicates("group")
    shares = groups.loc[groups["needed"], "group_importance"]
    return {str(name): share for name, share in shares.items() if share > _SMALLEST_SHARE}


def subgroup_columns(fit: Fit) -> list[str]:
    """The most important columns that can split a treatment's effect into a few subgroups."""
    omitted = (fit.treatment, *group_labels(fit))
    axes = [Axis.of(fit, name) for name in importance(fit)["group"].unique() if name not in omitted]
    names = [a.name for a in axes if a.kind != "category" or len(a.grid()) <= _MOST_SUBGROUPS]
    return names[:_MOST_SPLITS]


def found_changes(fit: Fit) -> list[dict[Any, Any]]:
    """List a single column's possible changes, or else the leading columns' likely ones."""
    is_alone, found = len(fit.encoder.columns) == 1, []
    names = fit.encoder.columns if is_alone and diagnosis(fit).has_skill else important_columns(fit)
    axes = [Axis.of(fit, name) for name in names if fit.encoder.kinds[name] != "category"]
    least, view = (2, fit) if is_alone else (_VALUES_FOR_A_CHANGE, treatment.view(fit))
    for axis in [axis for axis in axes if len(axis.observed(least)) == least][:_CHANGING_COLUMNS]:
        table = changes(view, axis.name).assign(column=axis.name)
        if not is_alone:
            table = table.query("probability >= 0.5 and size_lower * size_upper > 0")
        found += table.to_dict("records")
    return found


def subsampling(fit: Fit) -> list[str]:
    parts, checked = [], len(diagnosis(fit).rows)
    if checked < len(fit.data):
        parts.append(f"the checks use {checked:,}")
    if (used := importance(fit).attrs["rows"]) < 0.9 * checked:
        parts.append(f"importance uses {used:,}")
    return [f"Of the {len(fit.data):,} rows, {', and '.join(parts)}."] if parts else []


def _on_treatment(fit: Fit) -> list[str]:
    """The effect of each arm against the control, and that of the first arm in subgroups."""
    if fit.treatment is None or not (arms := treatment.arms(fit)):
        return []
    compared = [f"{written(arm.value)} against {written(arm.control)}" for arm in arms]
    lines, name = [], plain(response.response_name(treatment.view(fit)))
    for arm, which in zip(arms, compared, strict=True):
        text = f"Effect of {plain(fit.treatment)}, {which}, on {name}: {_effect(fit, arm.effect)}."
        if arm.ratio is not None:
            mean, lower, upper = (figure(arm.ratio[end]) for end in response.ENDS)
            text += f" The {fit.outcome.link.ratio_name}, conditional on the other columns, is "
            text += f"{mean} ({lower} to {upper})."
        lines.append(f"{text} {arm.overlap}".strip())
    if len(arms) > 1 and fit.settings.get("control") is None:
        lines.append("The control is the first level. For another, give control= (--control).")
    opening = f"For {compared[0]}, by" if len(arms) > 1 else "By"
    for column in subgroup_columns(fit):
        table = treatment.split(fit, arms[0], column)
        names = [f"{written(label)} (n = {n:,.0f})" for label, n in table["n"].items()]
        each = [f"{name}, {_effect(fit, table.iloc[i], '')}" for i, name in enumerate(names)]
        lines.append(f"{opening} {plain(column)}: {'; '.join(each)}.")
    premise = "if the treatment was random, or if the columns hold every confounder"
    return [*lines, f"The effect is causal {premise}."]


def _on_effects(fit: Fit) -> list[str]:
    """The lines of a table of the most important columns' effects, as ratios if there is a link.

    The treatment has its own sentences, and a lone number or date is described by its curve.
    """
    omitted = (fit.treatment, *group_labels(fit))
    names = [name for name in fit.encoder.columns if name not in omitted]
    is_curve = len(fit.encoder.columns) == 1 and "category" not in fit.encoder.kinds.values()
    if not names or is_curve:
        return []
    room, shown = min(_MOST_STEPS, _MOST_ROWS_READ // len(fit.observations)), []
    for name in importance(fit).index.intersection(names, sort=False):
        if room and (size := len(steps(fit, name))) <= room:
            shown.append(name)
            room -= size
    ratio, classes = fit.outcome.link.ratio_name, fit.outcome.responses
    table = effects(fit, "link", shown, ratio=bool(ratio), labels=classes[-1:] or [None])
    whose = "column's and class's" if classes else "column's"
    rest = [f"For every {whose} effect, use model.effects() or besovnet effects."]
    if table.empty:
        return rest
    about = "the hazard" if ratio == "hazard ratio" else response.response_name(treatment.view(fit))
    lines = [f"Effects on {plain(about)}, with the other columns held fixed:"]
    lines += _aligned(table, ratio or "difference")
    if (table["note"] != "").any():
        lines.append("* This leans on the model: rows with its two values are few, or unalike.")
    return lines + rest if classes or len(shown) < len(names) else lines


def _aligned(table: pd.DataFrame, measure: str) -> list[str]:
    rows = [["", "from", "to", measure, "95% interval"]]
    for name, row in table.iterrows():
        mean, lower, upper = (figure(row[end]) for end in response.ENDS)
        interval = f"{lower} to {upper} {'*' if row['note'] else ''}"
        rows.append([plain(str(name)), written(row["from"]), written(row["to"]), mean, interval])
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    return ["  ".join(["", *map(str.ljust, cells, widths)]).rstrip() for cells in rows]


def _effect(fit: Fit, row: pd.Series, words: str = "95% interval ") -> str:
    mean, lower, upper = (fit.outcome.wording.difference(row[end]) for end in response.ENDS)
    sign = "+" if row["mean"] > 0 else ""
    return f"{sign}{mean}{fit.outcome.wording.difference_unit} ({words}{lower} to {upper})"


def _columns(fit: Fit) -> list[str]:
    """The columns that are clearly needed, and then the largest of the others."""
    if not diagnosis(fit).has_skill:
        return ["No column stands out as important."]
    groups, names = importance(fit).drop_duplicates("group"), group_names(fit)
    lines: list[str] = []
    groups = groups[groups["group_importance"] > _SMALLEST_SHARE]
    for is_needed, opening in ((True, "Most important"), (False, "Not clearly needed")):
        shares = groups.loc[groups["needed"] == is_needed, "group_importance"].clip(upper=0.99)
        named = [f"{plain(names[str(name)])} ({percent(share)})" for name, share in shares.items()]
        more = f", and {len(named) - _MOST_NAMED} more" if len(named) > _MOST_NAMED else ""
        unit = "" if lines else f", by share of {whole(fit)}"
        if named:
            lines.append(f"{opening}{unit}: {', '.join(named[:_MOST_NAMED])}{more}.")
    if any(names[name] != name for name in groups.index):
        lines.append("Columns that are joined by + stand in for each other, and count together.")
    return lines


def _jumps(fit: Fit) -> list[str]:
    found, lines = [change for change in found_changes(fit) if change["kind"] == "jump"], []
    if len(found) > 2:
        found = [jump for jump in found if jump["probability"] >= 0.5]
    largest = sorted(found, key=lambda jump: -abs(jump["size"]))[:_MOST_JUMPS]
    for jump in (jump for jump in found if jump in largest):
        chance, width = min(jump["probability"], 0.999), jump["upper"] - jump["lower"]
        verbs = ("drops", "jumps up") if chance >= 0.5 else ("may drop", "may jump up")
        lines.append(
            f"The mean {verbs[jump['size'] > 0]} by {figure(abs(jump['size']))} between "
            f"{plain(jump['column'])} {place(jump['lower'], width)} and "
            f"{place(jump['upper'], width)} (probability {percent(chance)})."
        )
    if len(found) > _MOST_JUMPS:
        lines.append(f"Those are the largest of {len(found)} probable jumps: see model.changes().")
    return lines
