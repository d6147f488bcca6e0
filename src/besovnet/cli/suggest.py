"""`besovnet suggest`: the next runs of a simulator or an experiment."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from besovnet.cli import options
from besovnet.cli.options import Reading, option
from besovnet.cli.output import note
from besovnet.cli.questions import Bounds, parsed_bounds, print_answer
from besovnet.tables.files import check_outputs
from besovnet.tables.wording import count, find_name

if TYPE_CHECKING:
    import pandas as pd

    from besovnet.fit import Fit
    from besovnet.tables.table import Table

_FIGURES = 4  # the last columns of a suggestion, which are not settings


def register(app: typer.Typer) -> None:
    app.command()(options.with_groups(suggest))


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
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON: a list of rows.")] = False,
    reading: Reading,
) -> None:
    """Where to run next? Suggest settings that seek the best y, a value, or a better model."""
    check_outputs({"--out": out}, inputs=[model, *filter(None, [candidates, pending])])
    from besovnet import load
    from besovnet.encoding import inputs
    from besovnet.tables.writing import check_format, write_table

    check_format(out or "")
    fitted, wanted = load(model), _goal(goal)
    fit, encoder, tables, rows = fitted._fit, fitted.encoder_, {}, {}
    for role, path in {"candidates": candidates, "pending": pending}.items():
        if path is not None:
            tables[role] = table = reading.read(path, encoder.columns, inputs.known_labels(encoder))
            with options.remarks_of(table):
                rows[role] = inputs.from_table(encoder, table)
    if pending is not None:
        rows["pending"] = rows["pending"][_lacks_y(fit, tables["pending"])]
    more = {"label": label, "time": time, "level": level, "random_state": seed}
    found = fitted.suggest(n, wanted, parsed_bounds(bounds), **rows, **more)  # type: ignore[arg-type]
    print_answer(found.rename_axis(None), as_json)
    if out is not None:
        write_table(_sheet(fit, found.iloc[:, :-_FIGURES], tables.get("pending")), out)
        note(f"Wrote {count(len(found), 'run')} to {out}. Fill in {fit.target_name or 'y'}.")


def _goal(text: str) -> str | float:
    with suppress(ValueError):
        return float(text)
    return text


def _lacks_y(fit: Fit, table: Table) -> list[bool]:
    if (name := _target(fit, table)) not in table.names:
        return [True] * len(table.cells)
    return table.frame([name])[name].isna().tolist()


def _sheet(fit: Fit, settings: pd.DataFrame, runs: Table | None) -> pd.DataFrame:
    """Without the predictions, which a later fit would take for inputs."""
    if runs is None:
        return settings.reindex(columns=[*fit.encoder.names, fit.target_name or "y"])
    header = list(dict.fromkeys([*runs.names, _target(fit, runs)]))
    return settings.rename(columns=fit.encoder.match(runs.names)).reindex(columns=header)


def _target(fit: Fit, runs: Table) -> str:
    name = fit.target_name or "y"
    return find_name(name, runs.names) or name
