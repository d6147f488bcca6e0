"""What the page says that the fit found: effects, an interaction, changes and explained rows."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from besovnet.diagnostics.diagnosis import diagnosis
from besovnet.diagnostics.importance import importance
from besovnet.diagnostics.proportional import hazard_tests
from besovnet.diagnostics.summary import important_columns
from besovnet.fit import Fit
from besovnet.posterior.subsets import some_rows
from besovnet.questions import response, treatment
from besovnet.questions.axes import Axis
from besovnet.questions.changes import changes
from besovnet.questions.effects import effects
from besovnet.questions.interactions import interactions
from besovnet.questions.related import group_labels, group_names
from besovnet.questions.shapley import explain
from besovnet.questions.steps import steps
from besovnet.report.effects import joint_panel
from besovnet.report.panel import Panel
from besovnet.report.tables import Cell, Forest, as_difference, in_words, p_value, with_minus
from besovnet.tables.wording import listing
from besovnet.wording import percent, place, plain, written

_CHANGING_COLUMNS, _VALUES_FOR_A_CHANGE, _MOST_CHANGES = 3, 20, 12
_SLIGHT = 0.05  # An interaction below this share of the predictions' sd is not reported.
_EXPLAINED = {"A low prediction": 0.05, "A middling one": 0.5, "A high one": 0.95}
_MOST_TERMS, _MOST_TESTS, _ROWS = 5, 15, 1000
_MOST_EFFECTS, _MOST_STEPS = 36, 11  # rows in the table of effects, and of those for one column


class Effects(NamedTuple):
    table: Forest
    notes: list[str]
    corrected: list[bool]
    unlisted: str  # the columns that have too many levels, or for which there is no room


def effect_table(fit: Fit) -> Effects:
    """List the columns in the table's order. If they are many, the most important ones are kept."""
    chosen: dict[str, int] = {}
    for name in sorted(importance(fit).index, key=lambda name: name != fit.treatment):
        rows = len(steps(fit, name))
        has_room = rows <= _MOST_STEPS and sum(chosen.values()) + rows <= _MOST_EFFECTS
        if has_room and name not in group_labels(fit):
            chosen[name] = rows
    names = [name for name in fit.encoder.columns if name in chosen]
    is_ratio, labels = bool(fit.outcome.link.ratio_name), fit.outcome.responses[-1:] or [None]
    table = effects(fit, "link", names, ratio=is_ratio, labels=labels)
    if is_ratio:
        table[list(response.ENDS)] = np.log(table[list(response.ENDS)].astype(float))
    notes = list(dict.fromkeys(filter(None, table["note"])))
    named = [(plain(str(name)), _step(fit, row, notes), row) for name, row in table.iterrows()]
    others = [name for name in fit.encoder.columns if name not in chosen]
    forest = Forest.of(treatment.view(fit), named)
    return Effects(forest, notes, list(table["corrected"]), listing(others))


def _step(fit: Fit, row: pd.Series, notes: list[str]) -> str:
    a, b = (written(row[end]) for end in ("from", "to"))
    is_category = fit.encoder.kinds[str(row.name)] == "category"
    text = f"{b} against {a}" if is_category else f"from {a} to {b}"
    text += ", not corrected" * (not row["corrected"])
    return f"{text} (note {notes.index(row['note']) + 1})" if row["note"] else text


def on_proportionality(fit: Fit) -> tuple[str, list[tuple[str, str, str, str]]]:
    """Return a conclusion, and each column's statistic, degrees of freedom and p-value."""
    tests, text = hazard_tests(fit).head(_MOST_TESTS), ""
    if len(clear := tests.index[tests["is_clear"]]):
        text += f"The hazards are clearly not proportional for {in_words(clear)}. "
    if len(weaker := tests.query("p < 0.05 and ~is_clear").index):
        text += f"There is some evidence against proportional hazards for {in_words(weaker)}. "
    if text:
        text += "The hazard ratio of such a column is only an average over the follow-up."
    rows = [
        (plain(name), f"{chi2:.1f}", f"{df:.0f}", p_value(p).lstrip("p ="))
        for name, chi2, df, p, _ in tests.itertuples()
    ]
    return text or "No column that could be tested gives evidence against them.", rows


def strongest_interaction(fit: Fit) -> tuple[str, list[Panel]]:
    """A pair must interact on the link scale too, where multiplicative effects are additive."""
    if interactions(fit).empty:
        return "The columns are too closely related to show how they interact.", []
    if (clear := _clear_pairs(fit)).empty:
        return "No two columns clearly interact.", []
    linked = _clear_pairs(response.on_scale(fit, "link"))
    if (clear := clear[clear.index.isin(linked.index)]).empty:
        ratio = fit.outcome.link.ratio_name
        return f"No two columns clearly interact, beyond what a constant {ratio} implies.", []
    pair, name, words = clear.index[0], response.response_name(fit), fit.outcome.wording
    size, lower, upper = map(words.difference, clear.iloc[0][["strength", "lower", "upper"]])
    both = " with ".join(plain(group_names(fit)[each]) for each in pair)
    text = (
        f"The strongest clear interaction is of {both}. In a typical row it moves {plain(name)} by "
        f"{size}{words.difference_unit} (95% interval {lower} to {upper}) beyond what the two do "
        "apart."
    )
    caption = "Without an interaction, the curves would be parallel."
    if fit.outcome.link.ratio_name:
        caption += " Effects that multiply, as on odds and rates, interact on this scale too."
    return text, [joint_panel(fit, pair, name)._replace(caption=caption)]


def _clear_pairs(fit: Fit) -> pd.DataFrame:
    pairs = interactions(fit).set_index(["column_a", "column_b"])
    slight = _SLIGHT * fit.posterior.mean(fit.data.inputs[some_rows(len(fit.data), _ROWS)]).std()
    return pairs[(pairs["lower"] > 0) & (pairs["strength"] > slight)]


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


def change_rows(fit: Fit) -> list[tuple[str, str, Cell, str]]:
    """Describe the most probable changes in order: what, where, how large and how probable."""
    records, rows = found_changes(fit), []
    likeliest = sorted(records, key=lambda change: -change["probability"])[:_MOST_CHANGES]
    for change in (change for change in records if change in likeliest):
        width, name = change["upper"] - change["lower"], change["column"]
        at, lower, upper = (place(change[key], width) for key in ("location", "lower", "upper"))
        what, unit = "A jump" if change["size"] > 0 else "A drop", ""
        if change["kind"] == "slope":
            what = "A change of slope"
            unit = " a day" if fit.encoder.kinds[name] == "date" else " a unit"
        ends = change["size"], change["size_lower"], change["size_upper"]
        value, interval = as_difference(fit, dict(zip(response.ENDS, ends, strict=True)))
        size = Cell(value + fit.outcome.wording.difference_unit + unit, interval)
        chance = percent(min(change["probability"], 0.999))
        rows.append((f"{what} at {plain(name)} {at}", f"{lower} to {upper}", size, chance))
    return rows


def explained_rows(fit: Fit) -> dict[str, list[tuple[str, str]]]:
    """Explain a low, a middling and a high prediction, each in a table of names and figures."""
    rows = np.flatnonzero(~fit.usual.set_aside)[some_rows(len(fit.data), _ROWS)]
    ranked = rows[np.argsort(fit.posterior.mean(fit.observations.inputs[rows]), kind="stable")]
    chosen = [ranked[int(share * len(rows))] for share in _EXPLAINED.values()]
    table = explain(fit, fit.observations.inputs[chosen]).to_numpy()
    return dict(zip(_EXPLAINED, map(partial(_explanation, fit), chosen, table), strict=True))


def _explanation(fit: Fit, row: int, parts: np.ndarray) -> list[tuple[str, str]]:
    """List the baseline, the largest contributions with their columns' values, and the totals."""
    words, scale = fit.outcome.wording, fit.posterior.scale
    sizes = pd.Series(parts[1:], fit.encoder.names)[list(fit.encoder.columns)]
    terms = [
        (f"{plain(str(name))}: {written(fit.table[name].iloc[row])}", size)
        for name, size in sizes.sort_values(key=abs, ascending=False, kind="stable").items()
    ]
    if len(rest := terms[_MOST_TERMS:]) > 1:
        terms[_MOST_TERMS:] = [(f"{len(rest):,} other columns", sum(size for _, size in rest))]
    lines = [
        ("Average", words.level(parts[0], scale)),
        *((name, "+" * (x > 0) + words.difference(x) + words.difference_unit) for name, x in terms),
        ("Predicted", words.level(parts.sum(), scale)),
        ("Observed", words.observation(fit.observations[row : row + 1], scale)),
    ]
    return [(name, with_minus(text)) for name, text in lines]
