"""`besovnet predict`."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any

import typer

import besovnet
from besovnet import validation
from besovnet.cli import options
from besovnet.cli.options import Reading, option
from besovnet.cli.output import flag, note, printable
from besovnet.tables.files import check_outputs
from besovnet.tables.wording import count, find_name, fold, listing

if TYPE_CHECKING:
    import pandas as pd

    from besovnet.tables.table import Table


def predict(
    model: options.Model,
    data: options.Data,
    *,
    out: Annotated[
        str, option("FILE", "A .csv, .tsv, .xlsx or .parquet file (default: standard output).")
    ] = "-",
    level: options.Level = 0.95,
    quantiles: Annotated[
        list[str] | None, option("P,Q", "Add these quantiles, as in 0.1,0.5,0.9.")
    ] = None,
    credible: Annotated[
        bool,
        typer.Option(
            "--credible",
            help="Give the interval and quantiles of the mean, and not of a new observation. "
            "For classes, add the probabilities' intervals.",
        ),
    ] = False,
    exposure: Annotated[
        str | None, option("COLUMN", "The exposure of a count: a column, or 1 for rates.")
    ] = None,
    trials: Annotated[
        str | None, option("COLUMN", "The trials of a binomial y: a column, or 1 for chances.")
    ] = None,
    times: Annotated[
        list[str] | None, option("T,U", "For survival, add its chance at these times.")
    ] = None,
    weights: Annotated[
        str | None, option("COLUMN", "A column or a number that divides the noise's variance.")
    ] = None,
    typical: options.Typical = None,
    average_over: options.AverageOver = None,
    jobs: options.Jobs = -1,
    reading: Reading,
) -> None:
    """Add predictions to a table: mean, sd and interval, classes, or survival.

    Numbers gain mean, sd, lower and upper, and a hurdle chance_positive and mean_if_positive too.
    Classes gain class and each one's probability. Survival gains risk, the restricted mean, the
    median, and the survival with its interval. The column flags appears if a row has an unseen
    category, a value outside the training range, or a gap where training had none. If the table has
    one of these names already, the new ones start with predicted_.

    Columns match by name, and others are passed through. Each is read as it was in training, with
    the same --missing and --strip. CSV is written in UTF-8, and text that a spreadsheet would run
    as a formula gets a leading apostrophe.
    """
    asked: dict[str, Any] = {
        "level": validation.probability("level", level),
        "quantiles": _numbers("quantiles", quantiles),
        "times": _numbers("times", times),
    }
    if out != "-":
        check_outputs({"--out": out}, inputs=[model, data])
    import pandas as pd

    from besovnet.tables.writing import check_format, write_table

    check_format(out)
    fitted = options.viewed(besovnet.load(model).set_params(n_jobs=jobs), typical, average_over)
    table, X = reading.rows_for(fitted, data)
    check_format(out, *table.cells.shape)
    sizes = {"exposure": exposure, "trials": trials, "sample_weight": weights}
    with options.remarks_of(table):
        asked |= {name: _column_or_number(table, name, given) for name, given in sizes.items()}
    added = fitted.predict_table(X, credible=credible, **asked)
    added = added.add_prefix(_free_prefix(list(added.columns), table.names))
    result = pd.concat([table.labelled(), added], axis=1)
    if out == "-":
        _print_csv(result)
    else:
        used = fitted.encoder_.match(table.names).items()
        write_table(result, out, {own: X[name] for name, own in used if X[name].dtype.kind == "f"})
        note(f"Wrote {count(len(result), 'row')} to {out}.")


def _column_or_number(table: Table, name: str, given: str | None) -> pd.Series | float | None:
    """The column that an option names, or if there is none, the option's value as a number."""
    if given is None:
        return None
    if find_name(given, table.names) is None:
        with suppress(ValueError):
            return float(given)
    column = table.find(given, flag(name))
    return table.frame([column], numeric=[column])[column]


def _numbers(name: str, lists: Iterable[str] | None) -> list[float] | None:
    text = ",".join(lists or ())
    try:
        return [float(part) for part in text.split(",") if part.strip()] or None
    except ValueError:
        raise validation.refusal(name, "numbers, as in 0.1,0.5,0.9", text) from None


def _free_prefix(new: list[str], names: list[str]) -> str:
    """A prefix that keeps the names of the new columns apart from the table's own."""
    taken, prefix = set(map(fold, names)), ""
    clashes = [name for name in new if fold(name) in taken]
    while any(fold(prefix + name) in taken for name in new):
        prefix += "predicted_"
    if prefix:
        note(f"Note: The table has its own {listing(clashes)}, so new names start with {prefix}.")
    return prefix


def _print_csv(frame: pd.DataFrame) -> None:
    from besovnet.tables.writing import csv_blocks

    for block in csv_blocks(frame):
        sys.stdout.buffer.write((printable(block) if sys.stdout.isatty() else block).encode())
    sys.stdout.buffer.flush()
