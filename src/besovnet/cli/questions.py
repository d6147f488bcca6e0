"""The commands that put a question to a saved model."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any

import besovnet
from besovnet.cli import options
from besovnet.cli.options import Data, Level, Reading, Text, Texts, Whole, argument, option, switch
from besovnet.cli.output import note, print_json, print_table
from besovnet.errors import InputError
from besovnet.tables.files import check_outputs, image_format, save_plot
from besovnet.tables.wording import count, find_name

if TYPE_CHECKING:
    import pandas as pd

    from besovnet.estimator.base import Estimator

Column = Annotated[Text, argument("[COLUMN]", "It may be left out if there is only one.")]
Rows = Annotated[Text, option("DATA", "Use this table's rows, and not the training rows.")]
Corrected = Annotated[bool, switch("--corrected/--plain", "Undo shrinkage (the default), or not.")]
Ratio = Annotated[bool, switch("--ratio", "Give the ratio of the means.")]
At = Annotated[Texts, option("VALUE", "A value of the column. Repeat it for more.")]
Bounds = Annotated[Texts, option("COLUMN=VALUES", "As in dose=0..5 or site=a,b. It may repeat.")]
Scale = Annotated[str, option("response|link", "link gives odds, rate or hazard ratios.")]
Label = Annotated[Text, option("CLASS", "For classes, the one whose probability is meant.")]
Time = Annotated[float | None, option("TIME", "For survival, the time that is meant.")]
AddedLevel = Annotated[float | None, option("P", "Add intervals of this probability.")]
Cutoff = Annotated[float, option("P", "The least to list (default: 0.25).")]
JsonRows = Annotated[bool, switch("--json", "Print JSON: a list of rows.")]

_FIGURES = 4  # A suggestion ends with this many columns of predictions, after its settings.


@dataclass(frozen=True)
class Question:
    """What every question has: its model, the class or time that it is about, and its output."""

    model: options.Model
    label: Label = None
    time: Time = None
    typical: options.Typical = None
    average_over: options.AverageOver = None
    as_json: JsonRows = False
    plot: Annotated[Text, option("FILE", "Also draw it, as .png, .svg or .pdf.")] = None

    @cached_property
    def fitted(self) -> "Estimator":
        """The model. It is loaded only once it is clear that the plot can be written."""
        if self.plot is not None:
            check_outputs({"--plot": self.plot}, inputs=[self.model])
            image_format(self.plot)
        return options.viewed(besovnet.load(self.model), self.typical, self.average_over)

    def rows(self, path: str | None, reading: Reading) -> "pd.DataFrame | None":
        check_outputs({"--plot": self.plot}, inputs=[path])
        return None if path is None else reading.rows_for(self.fitted, path)[1]

    def answer(self, method: str, plot: str, *given: Any, **named: Any) -> None:
        """Print a method's answer, and draw it with the plot that takes the same arguments."""
        named |= {"label": self.label, "time": self.time}
        table = getattr(self.fitted, method)(*given, **named)
        if about := table.attrs.get("about"):
            note(f"Note: The answer is about {about}.")
        if ratio := table.attrs.get("log_of"):
            from besovnet.questions.response import as_ratios

            table = as_ratios(table)
            note(f"Note: This is the scale of the {ratio}, conditional on the other columns.")
        _print_answer(table, self.as_json)
        if self.plot is not None:
            save_plot(getattr(besovnet.report, plot)(self.fitted, *given, **named), self.plot)
            note(f"Wrote the plot to {self.plot}.")


def effects(
    question: Question,
    columns: Annotated[Texts, argument("[COLUMNS]", "By default all.")] = None,
    scale: Scale = "response",
    ratio: Ratio = False,
    corrected: Corrected = True,
    level: Level = 0.95,
) -> None:
    """What does each column do? Give a contrast for each number, and for each level."""
    named = {"ratio": ratio, "corrected": corrected, "level": level, "scale": scale}
    question.answer("effects", "plot_effect_table", columns=columns or None, **named)


def contrast(
    question: Question,
    column: Annotated[str, argument("COLUMN", "The column to change.")],
    a: Annotated[str, argument("FROM", "A value or a level.")],
    b: Annotated[str, argument("TO", "Another.")],
    *,
    by: Annotated[Text, option("COLUMN", "Give it for each level of this column.")] = None,
    data: Rows = None,
    per_row: Annotated[bool, switch("--per-row", "Give each row's change.")] = False,
    ratio: Ratio = False,
    corrected: Corrected = True,
    scale: Scale = "response",
    bins: Annotated[Text, option("N|A,B", "Cut --by into N equal parts, or after A and B.")] = None,
    versus: Annotated[Text, option("LEVEL", "Compare each subgroup with this one.")] = None,
    level: Level = 0.95,
    reading: Reading,
) -> None:
    """What difference does it make to change a column from one value to another?"""
    cuts = bins and (int(bins) if bins.isdecimal() else [cut for cut in bins.split(",") if cut])
    named = {"per_row": per_row, "ratio": ratio, "corrected": corrected, "level": level}
    more, X = {"scale": scale, "bins": cuts, "versus": versus}, question.rows(data, reading)
    question.answer("contrast", "plot_contrast", column, a, b, X, by, **named, **more)


def explain(question: Question, data: Data, reading: Reading, level: AddedLevel = None) -> None:
    """Why these predictions? Give a baseline and each column's contribution, row by row."""
    X, exposure = question.rows(data, reading), 1 if question.fitted.has_exposure_ else None
    if exposure:
        note("Note: The contributions are to the rate for an exposure of 1.")
    question.answer("explain", "plot_explanation", X, level=level, exposure=exposure)


def slope(
    question: Question,
    column: Column = None,
    along: Annotated[bool, switch("--along", "Give it along the column.")] = False,
    at: At = None,
    corrected: Corrected = True,
    scale: Annotated[str, option("response|link|elasticity", "link gives a ratio.")] = "response",
    level: Level = 0.95,
) -> None:
    """How steep is it? Give the average derivative along a column."""
    named = {"along": along, "corrected": corrected, "scale": scale, "level": level}
    question.answer("slope", "plot_slope", column, at or None, **named)


def effect(
    question: Question,
    column: Column = None,
    second: Annotated[Text, argument("[SECOND]", "Another column, for a surface.")] = None,
    at: At = None,
    local: Annotated[bool, switch("--local", "Give accumulated local effects.")] = False,
    scale: Scale = "response",
    level: Level = 0.95,
) -> None:
    """What does a column do, or a pair of them? Give the partial dependence."""
    asked = (column, at or None) if second is None else ((column, second), (at or None, None))
    named = {"level": level, "local": local, "scale": scale}
    question.answer("partial_dependence", "plot_dependence", *asked, **named)


def interactions(question: Question, scale: Scale = "response", level: Level = 0.95) -> None:
    """Which pairs of columns interact? Rank them by strength."""
    question.answer("interactions", "plot_interactions", level=level, scale=scale)


def sobol(
    question: Question,
    reading: Reading,
    data: Rows = None,
    bounds: Bounds = None,
    group: Annotated[Texts, option("NAME=A,B", "Columns that vary together. May repeat.")] = None,
    level: Level = 0.95,
) -> None:
    """Which inputs drive a simulator? Give the first and total Sobol indices."""
    named = {"bounds": _bounds(bounds), "groups": _groups(group), "level": level}
    question.answer("sobol", "plot_sobol", question.rows(data, reading), **named)


def changes(question: Question, column: Column = None, min_probability: Cutoff = 0.25) -> None:
    """When did it change? Give the jumps and the changes of slope along a column."""
    question.answer("changes", "plot_changes", column, min_probability)


def suggest(
    model: options.Model,
    *,
    goal: Annotated[str, option("min|max|learn|VALUE", "What the runs are for.")],
    n: Annotated[int, option("N", "How many runs to suggest.", "--n")] = 1,
    bounds: Bounds = None,
    candidates: Annotated[Text, option("DATA", "Choose among this table's rows.")] = None,
    pending: Annotated[Text, option("DATA", "The runs so far. Any with no y are avoided.")] = None,
    out: Annotated[Text, option("FILE", "Write the settings, in the form of --pending.")] = None,
    label: Label = None,
    time: Time = None,
    level: Level = 0.95,
    seed: Annotated[Whole, option("N", "Seeds the search (default: the fit's seed).")] = None,
    as_json: JsonRows = False,
    reading: Reading,
) -> None:
    """Where to run next? Suggest settings that seek the best y, a value, or a better model."""
    from besovnet.tables.writing import check_format, write_like, write_table

    check_outputs({"--out": out}, inputs=[model, candidates, pending])
    check_format(out or "")
    fitted = besovnet.load(model)
    asked: dict[str, Any] = {"label": label, "time": time, "level": level, "random_state": seed}
    if candidates is not None:
        asked["candidates"] = reading.rows_for(fitted, candidates)[1]
    target = fitted.target_name_ or "y"
    if pending is not None:
        runs, rows = reading.rows_for(fitted, pending)
        own = find_name(target, runs.names)
        asked["pending"] = rows[~runs.has_value(own, hasattr(fitted, "classes_"))] if own else rows
    found = fitted.suggest(n, options.number_or_text(goal), _bounds(bounds), **asked)
    _print_answer(found.rename_axis(None), as_json)
    if out is None:
        return
    # The predictions are left out, because a later fit would take them for inputs.
    settings = found.iloc[:, :-_FIGURES]
    if pending is None:
        header = list(dict.fromkeys([*fitted.encoder_.names, target]))
        write_table(settings.reindex(columns=header), out)
        note("Note: To write these in the form of your runs, name that table in --pending.")
    else:
        write_like(runs, settings, out)
    note(f"Wrote {count(len(found), 'run')} to {out}. Fill in {target}.")


COMMANDS = (effects, contrast, explain, slope, effect, interactions, sobol, changes, suggest)


def _groups(entries: list[str] | None) -> dict[str, list[str]]:
    parts = [entry.partition("=") for entry in entries or ()]
    if not all(name and columns for name, _, columns in parts):
        raise InputError("--group takes a name and its columns, as in size=width,height.")
    return {name: columns.split(",") for name, _, columns in parts}


def _bounds(entries: list[str] | None) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for entry in entries or ():
        name, _, values = entry.rpartition("=")
        if not name or not values:
            raise InputError(f"--bounds takes a column and values, as in dose=0..5; not {entry!r}.")
        found[name] = tuple(values.split("..")) if ".." in values else values.split(",")
    return found


def _print_answer(table: "pd.DataFrame", as_json: bool) -> None:
    if table.columns.nlevels > 1:
        # An explanation with intervals is printed with one line for each contribution.
        table = table.rename_axis(columns=[None, "column"]).stack(future_stack=True)  # type: ignore[assignment]
    named = [level for level, name in enumerate(table.index.names) if name is not None]
    table = table.reset_index(named, allow_duplicates=True)
    for name in table.select_dtypes(["datetime", "datetimetz", "timedelta"]):
        table[name] = table[name].dt.round("s").astype(str)
    measure = table.columns.name  # It says whether the figures are ratios.
    if as_json:
        print_json((table.assign(measure=measure) if measure else table).to_dict("records"))
    elif len(table):
        from besovnet.wording import written

        if table.columns[-1] == "corrected":  # The ends of a step are written in full.
            table[["from", "to"]] = table[["from", "to"]].map(written)
        title = str(measure).capitalize() if measure else None
        print_table(list(table.columns), table.itertuples(index=False), title=title)
    else:
        note("None was found.")
