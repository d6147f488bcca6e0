"""The page's tables of effects, tests, changes and explained rows, and their cells and bars."""

import math
import re
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from besovnet.diagnostics.importance import importance
from besovnet.diagnostics.proportional import hazard_tests
from besovnet.diagnostics.summary import found_changes
from besovnet.fit import Fit
from besovnet.posterior.subsets import some_rows
from besovnet.questions import anova, related, response, shapley, treatment
from besovnet.questions.effects import effects, steps
from besovnet.report.effects import joint_panel
from besovnet.report.panel import Panel
from besovnet.tables.wording import listing
from besovnet.wording import figure, in_words, percent, place, plain, written

_SLIGHT = 0.05  # An interaction below this share of the predictions' sd is not reported.
_EXPLAINED = {"A low prediction": 0.05, "A middling one": 0.5, "A high one": 0.95}
_MOST_TERMS, _MOST_CHANGES, _MOST_TESTS, _ROWS = 5, 12, 15, 1000
_MOST_EFFECTS, _MOST_STEPS = 36, 11  # rows in the table of effects, and of those for one column


class Cell(NamedTuple):
    value: str = "—"
    interval: str = ""


class Forest:
    """A table of estimates with a bar for each. A row is its name, a detail, a cell and a bar.

    A row with no estimate is a heading. A bar is the places of 0, the estimate and its interval's
    ends, as percentages of its width. They are on the link's scale, so ratios are on a log scale.
    """

    def __init__(self, fit: Fit, named: Sequence[tuple[str, str, Any]]) -> None:
        ratio = fit.outcome.link.ratio_name
        write = as_ratio if ratio else partial(as_difference, fit)
        bars = np.nan_to_num([[0] * 4 if row is None else [0, *_ends(row)] for *_, row in named])
        low, high = bars.min(initial=0), bars.max(initial=0)
        bars = np.round(100 * (bars - low) / (high - low or 1), 1)
        self.measure = ratio.capitalize() or f"Difference in {plain(response.response_name(fit))}"
        self.rows = [
            (name, detail, None if row is None else write(row), bar)
            for (name, detail, row), bar in zip(named, bars, strict=True)
        ]


def as_ratio(log: Any) -> Cell:
    return Cell() if log is None else _cell(np.exp(np.clip(_ends(log), -700, 700)), "", 2)


def as_difference(fit: Fit, row: Any, in_points: bool = False) -> Cell:
    if row is None:
        return Cell()
    in_points |= fit.outcome.wording.is_percentage
    return _cell(_ends(row) * (100 if in_points else 1), "+", int(in_points))


def p_value(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.{3 if p < 0.1 else 2}f}"


def with_minus(text: str) -> str:
    """Give a negative figure a minus sign in place of its hyphen."""
    return re.sub(r"^-(?=\d)", "−", text)


def rounded(values: np.ndarray, spread: float, fewest_decimals: int = 0) -> list[str]:
    """Write all values with the decimals that would show `spread` to two digits."""
    decimals = max(1 - math.floor(math.log10(spread or 1)), fewest_decimals)
    is_plain = decimals <= 6 and np.abs(values).max() < 1e12
    return [with_minus(f"{x:z,.{decimals}f}" if is_plain else figure(x)) for x in values]


def _ends(row: Any) -> np.ndarray:
    return np.array([row[key] for key in response.ENDS], float)


def _cell(ends: np.ndarray, sign: str, fewest_decimals: int) -> Cell:
    if not np.isfinite(ends).all():
        return Cell()
    mean, lower, upper = rounded(ends, ends[2] - ends[1], fewest_decimals)
    return Cell(sign * bool(ends[0] > 0 and mean.strip("0.")) + mean, f"{lower} to {upper}")


class Effects:
    """The columns' effects, in the table's order. Of many columns, the most important are kept."""

    def __init__(self, fit: Fit) -> None:
        chosen, room = [], _MOST_EFFECTS
        for name in sorted(importance(fit).index, key=lambda name: name != fit.treatment):
            rows = len(steps(fit, name))
            if rows <= min(room, _MOST_STEPS) and name not in related.group_labels(fit):
                chosen.append(name)
                room -= rows
        names = [name for name in fit.encoder.columns if name in chosen]
        is_ratio, labels = bool(fit.outcome.link.ratio_name), fit.outcome.responses[-1:] or [None]
        table = effects(fit, "link", names, ratio=is_ratio, labels=labels)
        if is_ratio:
            table[list(response.ENDS)] = np.log(table[list(response.ENDS)].astype(float))
        self.notes = notes = list(dict.fromkeys(filter(None, table["note"])))
        named = [(plain(str(name)), _step(fit, row, notes), row) for name, row in table.iterrows()]
        self.table, self.corrected = Forest(treatment.view(fit), named), list(table["corrected"])
        self.unlisted = listing(name for name in fit.encoder.columns if name not in chosen)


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
    if anova.interactions(fit).empty:
        return "The columns are too closely related to show how they interact.", []
    if (clear := _clear_pairs(fit)).empty:
        return "No two columns clearly interact.", []
    linked = _clear_pairs(response.on_scale(fit, "link"))
    if (clear := clear[clear.index.isin(linked.index)]).empty:
        ratio = fit.outcome.link.ratio_name
        return f"No two columns clearly interact, beyond what a constant {ratio} implies.", []
    pair, name, words = clear.index[0], response.response_name(fit), fit.outcome.wording
    size, lower, upper = map(words.difference, clear.iloc[0][["strength", "lower", "upper"]])
    both = " with ".join(plain(related.group_names(fit)[each]) for each in pair)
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
    pairs = anova.interactions(fit).set_index(["column_a", "column_b"])
    slight = _SLIGHT * fit.posterior.mean(fit.data.inputs[some_rows(len(fit.data), _ROWS)]).std()
    return pairs[(pairs["lower"] > 0) & (pairs["strength"] > slight)]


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
    table = shapley.explain(fit, fit.observations.inputs[chosen]).to_numpy()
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
