"""The commands that put a question to a saved model."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import typer

import besovnet
from besovnet.cli import options
from besovnet.cli.options import Reading, option
from besovnet.cli.output import note, print_json, print_table
from besovnet.errors import InputError
from besovnet.tables.files import check_outputs, image_format, save_plot
from besovnet.tables.wording import count, find_name

if TYPE_CHECKING:
    import pandas as pd

    from besovnet.estimator.base import Estimator

Column = Annotated[
    str | None, typer.Argument(metavar="[COLUMN]", help="It may be left out if there is only one.")
]
Rows = Annotated[str | None, option("DATA", "Use this table's rows, and not the training rows.")]
Corrected = Annotated[
    bool, typer.Option("--corrected/--plain", help="Undo the prior's shrinkage, or not.")
]
Ratio = Annotated[bool, typer.Option("--ratio", help="Give the ratio of the means.")]
At = Annotated[list[str] | None, option("VALUE", "A value of the column. Repeat it for more.")]
Bounds = Annotated[
    list[str] | None,
    option(
        "COLUMN=VALUES", "A range as in dose=0..5, or values as in site=a,b. Repeat it for more."
    ),
]
Scale = Annotated[
    str, typer.Option(metavar="response|link", help="link gives odds, rate or hazard ratios.")
]
_FIGURES = 4  # A suggestion ends with this many columns of predictions, after its settings.
# On the scale of the link, the command prints ratios. This says how to read each method's.
_RATIOS = {
    "effects": "Each figure is the {ratio} for its step",
    "contrast": "Each figure is the {ratio}",
    "slope": "Each figure is the {ratio} for one more unit",
    "partial_dependence": (
        "Each figure is a geometric mean of the {quantity}. Two of them give the {ratio}"
    ),
    "interactions": "Each strength is the factor by which the pair typically moves the {ratio}",
}


@dataclass(frozen=True)
class Answer:
    """Which class or time an answer is about, and where it goes."""

    label: Annotated[
        str | None, option("CLASS", "For classes, the one whose probability is meant.")
    ] = None
    time: Annotated[
        float | None, option("TIME", "For survival, the time whose survival is meant.")
    ] = None
    typical: options.Typical = None
    average_over: options.AverageOver = None
    as_json: options.JsonRows = False
    plot: Annotated[str | None, option("FILE", "Also draw it, as .png, .svg or .pdf.")] = None

    def model(self, path: str, data: str | None = None) -> Estimator:
        """Check where the plot goes, and then load the model."""
        check_outputs({"--plot": self.plot}, inputs=[path, *filter(None, [data])])
        if self.plot is not None:
            image_format(self.plot)
        return options.viewed(besovnet.load(path), self.typical, self.average_over)

    def give(self, model: Estimator, method: str, plot: str, *given: Any, **named: Any) -> None:
        """Print a method's answer, and draw it with the plot that takes the same arguments."""
        named |= {"label": self.label, "time": self.time}
        table = getattr(model, method)(*given, **named)
        if about := table.attrs.get("about"):
            note(f"Note: The answer is about {about}.")
        if table.columns.name == "marginal ratio":
            note(
                "Note: These are marginal ratios: the average at one value over that at the other."
            )
        if ratio := table.attrs.get("log_of"):
            from besovnet.questions.response import as_ratios

            table = as_ratios(table)
            quantity = ratio.removesuffix(" ratio").removeprefix("ratio of ")
            words = _RATIOS[method].format(ratio=ratio, quantity=quantity)
            if named.get("versus") is not None:
                words += ", over that of the --versus group"
            note(f"Note: {words}, conditional on the other columns.")
        _print_answer(table, self.as_json)
        if self.plot is not None:
            save_plot(getattr(besovnet.report, plot)(model, *given, **named), self.plot)
            note(f"Wrote the plot to {self.plot}.")


def effects(
    model: options.Model,
    columns: Annotated[
        list[str] | None, typer.Argument(metavar="[COLUMNS]", help="By default all.")
    ] = None,
    *,
    scale: Scale = "response",
    ratio: Ratio = False,
    corrected: Corrected = True,
    level: options.Level = 0.95,
    answer: Answer,
) -> None:
    """What does each column do? Give a contrast for each number, and for each level."""
    named = {"columns": columns or None, "ratio": ratio, "corrected": corrected, "level": level}
    answer.give(answer.model(model), "effects", "plot_effect_table", scale=scale, **named)


def contrast(
    model: options.Model,
    column: Annotated[str, typer.Argument(metavar="COLUMN", help="The column to change.")],
    a: Annotated[str, typer.Argument(metavar="FROM", help="A value or a level.")],
    b: Annotated[str, typer.Argument(metavar="TO", help="Another.")],
    *,
    by: Annotated[str | None, option("COLUMN", "Give it for each level of this column.")] = None,
    data: Rows = None,
    per_row: Annotated[bool, typer.Option("--per-row", help="Give each row's change.")] = False,
    ratio: Ratio = False,
    corrected: Corrected = True,
    scale: Scale = "response",
    bins: Annotated[
        str | None, option("N|A,B", "Cut --by into N equal parts, or after these values.")
    ] = None,
    versus: Annotated[str | None, option("LEVEL", "Compare each subgroup with this one.")] = None,
    level: options.Level = 0.95,
    answer: Answer,
    reading: Reading,
) -> None:
    """What difference does it make to change a column from one value to another?"""
    cuts = bins and (int(bins) if bins.isdecimal() else [cut for cut in bins.split(",") if cut])
    named = {"per_row": per_row, "ratio": ratio, "corrected": corrected, "level": level}
    more = {"scale": scale, "bins": cuts, "versus": versus}
    fitted = answer.model(model, data)
    X = None if data is None else reading.rows_for(fitted, data)[1]
    answer.give(fitted, "contrast", "plot_contrast", column, a, b, X, by, **named, **more)


def explain(
    model: options.Model,
    data: options.Data,
    *,
    level: Annotated[float | None, option("P", "Add intervals of this probability.")] = None,
    answer: Answer,
    reading: Reading,
) -> None:
    """Why these predictions? Give a baseline and each column's contribution, row by row."""
    fitted = answer.model(model, data)
    rates = 1 if fitted.has_exposure_ else None
    if rates:
        note("Note: The contributions are to the rate for an exposure of 1.")
    X = reading.rows_for(fitted, data)[1]
    answer.give(fitted, "explain", "plot_explanation", X, level=level, exposure=rates)


def slope(
    model: options.Model,
    column: Column = None,
    *,
    along: Annotated[bool, typer.Option("--along", help="Give it along the column.")] = False,
    at: At = None,
    corrected: Corrected = True,
    scale: Annotated[
        str, typer.Option(metavar="response|link|elasticity", help="link gives a ratio a unit.")
    ] = "response",
    level: options.Level = 0.95,
    answer: Answer,
) -> None:
    """How steep is it? Give the average derivative along a column."""
    named = {"along": along, "corrected": corrected, "scale": scale, "level": level}
    answer.give(answer.model(model), "slope", "plot_slope", column, at or None, **named)


def effect(
    model: options.Model,
    column: Column = None,
    second: Annotated[
        str | None, typer.Argument(metavar="[SECOND]", help="Another column, for a surface.")
    ] = None,
    *,
    at: At = None,
    local: Annotated[bool, typer.Option("--local", help="Give accumulated local effects.")] = False,
    scale: Scale = "response",
    level: options.Level = 0.95,
    answer: Answer,
) -> None:
    """What does a column do, or a pair of them? Give the partial dependence."""
    columns, values = (column, at) if second is None else ((column, second), (at or None, None))
    asked, named = (columns, values or None), {"level": level, "local": local, "scale": scale}
    answer.give(answer.model(model), "partial_dependence", "plot_dependence", *asked, **named)


def interactions(
    model: options.Model, *, scale: Scale = "response", level: options.Level = 0.95, answer: Answer
) -> None:
    """Which pairs of columns interact? Rank them by strength."""
    answer.give(answer.model(model), "interactions", "plot_interactions", level=level, scale=scale)


def sobol(
    model: options.Model,
    *,
    data: Rows = None,
    bounds: Bounds = None,
    group: Annotated[
        list[str] | None, option("NAME=A,B", "Columns that vary together. Repeat it for more.")
    ] = None,
    level: options.Level = 0.95,
    answer: Answer,
    reading: Reading,
) -> None:
    """Which inputs drive a simulator? Give the first and total Sobol indices."""
    fitted = answer.model(model, data)
    X = None if data is None else reading.rows_for(fitted, data)[1]
    named = {"bounds": _bounds(bounds), "groups": _groups(group), "level": level}
    answer.give(fitted, "sobol", "plot_sobol", X, **named)


def changes(
    model: options.Model,
    column: Column = None,
    *,
    min_probability: Annotated[
        float, typer.Option(metavar="P", help="Leave out less probable changes.")
    ] = 0.25,
    answer: Answer,
) -> None:
    """When did it change? Give the jumps and the changes of slope along a column."""
    answer.give(answer.model(model), "changes", "plot_changes", column, min_probability)


def suggest(
    model: options.Model,
    *,
    goal: Annotated[str, option("min|max|learn|VALUE", "What the runs are for.")],
    n: Annotated[int, option("N", "How many runs to suggest.", "--n")] = 1,
    bounds: Bounds = None,
    candidates: Annotated[str | None, option("DATA", "Choose among this table's rows.")] = None,
    pending: Annotated[
        str | None,
        option(
            "DATA", "The table of runs. Those with no y are avoided, and --out copies its header."
        ),
    ] = None,
    out: Annotated[
        str | None, option("FILE", "Write the settings, with an empty column for y.")
    ] = None,
    label: Annotated[str | None, option("CLASS", "The class whose probability is meant.")] = None,
    time: Annotated[float | None, option("TIME", "The time whose survival is meant.")] = None,
    level: options.Level = 0.95,
    seed: Annotated[int | None, option("N", "Seeds the search (default: the fit's seed).")] = None,
    as_json: options.JsonRows = False,
    reading: Reading,
) -> None:
    """Where to run next? Suggest settings that seek the best y, a value, or a better model."""
    check_outputs({"--out": out}, inputs=[model, *filter(None, [candidates, pending])])
    from besovnet.tables.writing import check_format, write_table

    check_format(out or "")
    fitted = besovnet.load(model)
    asked: dict[str, Any] = {"label": label, "time": time, "level": level, "random_state": seed}
    if candidates is not None:
        asked["candidates"] = reading.rows_for(fitted, candidates)[1]
    target, header = fitted.target_name_ or "y", list(fitted.encoder_.names)
    if pending is not None:
        runs, rows = reading.rows_for(fitted, pending)
        header, own = runs.names, find_name(target, runs.names)
        asked["pending"] = rows if own is None else rows[runs.frame([own])[own].isna()]
        target = own or target
    found = fitted.suggest(n, options.number_or_text(goal), _bounds(bounds), **asked)
    _print_answer(found.rename_axis(None), as_json)
    if out is not None:
        # The predictions are left out, because a later fit would take them for inputs.
        sheet = found.iloc[:, :-_FIGURES].rename(columns=fitted.encoder_.match(header))
        write_table(sheet.reindex(columns=list(dict.fromkeys([*header, target]))), out)
        note(f"Wrote {count(len(found), 'run')} to {out}. Fill in {target}.")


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
            raise InputError(
                f"--bounds takes a column and its values, as in dose=0..5; not {entry!r}."
            )
        found[name] = tuple(values.split("..")) if ".." in values else values.split(",")
    return found


def _print_answer(table: pd.DataFrame, as_json: bool) -> None:
    if table.columns.nlevels > 1:
        # An explanation with intervals is printed with one line for each contribution.
        table = table.rename_axis(columns=[None, "column"]).stack(future_stack=True)  # type: ignore[assignment]
    named = [level for level, name in enumerate(table.index.names) if name is not None]
    table = table.reset_index(named, allow_duplicates=True)
    for name in table.select_dtypes("datetime"):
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
