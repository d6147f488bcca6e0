"""`besovnet predict`."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from besovnet.cli import options
from besovnet.cli.options import Reading, option
from besovnet.cli.output import note, printable
from besovnet.errors import BesovWarning, InputError
from besovnet.tables.files import check_outputs
from besovnet.tables.wording import count, fold, listing

if TYPE_CHECKING:
    import pandas as pd


def register(app: typer.Typer) -> None:
    app.command()(options.with_groups(predict))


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
            "--credible", help="Give the interval and quantiles of f, and not of a new observation."
        ),
    ] = False,
    jobs: options.Jobs = -1,
    reading: Reading,
) -> None:
    """Add the columns mean, sd, lower and upper to a table."""
    tail = (1 - options.checked_probability("--level", level)) / 2
    wanted = _probabilities(quantiles or ())
    if out != "-":
        check_outputs({"--out": out}, inputs=[model, data])
    import pandas as pd

    from besovnet import load
    from besovnet.encoding import inputs
    from besovnet.tables.writing import check_format, write_table

    check_format(out)
    fitted = load(model).set_params(n_jobs=options.checked_jobs(jobs))
    encoder = fitted.encoder_
    table = reading.read(data, encoder.columns, inputs.known_labels(encoder))
    with options.remarks_of(table):
        X = inputs.from_table(encoder, table)
    check_format(out, *table.cells.shape)

    kind: Literal["credible", "predictive"] = "credible" if credible else "predictive"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", BesovWarning)  # The flags below say the same, row by row.
        mean, sd = fitted.predict(X, return_std=True)
        ends = fitted.predict_quantiles(X, [tail, min(1 - tail, 1 - 2**-53), *wanted], kind)
    names = ["lower", "upper", *(f"q{probability}" for probability in wanted)]
    added = pd.DataFrame({"mean": mean, "sd": sd, **dict(zip(names, ends.T, strict=True))}, X.index)
    flags = encoder.flags(X)
    if flags.any().any():
        added["flags"] = flags.by_row()
    added = added.add_prefix(prefix := _free_prefix(list(added.columns), table.names))
    for sentence in flags.sentences():
        note(f"Warning: {sentence} See the column '{prefix}flags'.")

    result = pd.concat([table.cells, added], axis=1)
    if out == "-":
        _print_csv(result)
    else:
        used = encoder.match(table.names).items()
        write_table(result, out, {own: X[name] for name, own in used if X[name].dtype.kind == "f"})
        note(f"Wrote {count(len(result), 'row')} to {out}.")


def _probabilities(lists: Iterable[str]) -> list[float]:
    text = ",".join(lists)
    try:
        values = [float(part) for part in text.split(",") if part.strip()]
    except ValueError:
        raise InputError(f"--quantiles takes numbers, as in 0.1,0.5,0.9; not {text!r}.") from None
    return [options.checked_probability("--quantiles", value) for value in dict.fromkeys(values)]


def _free_prefix(new: list[str], names: list[str]) -> str:
    """A prefix with which the new columns leave the table's own alone."""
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
