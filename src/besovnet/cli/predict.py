"""`besovnet predict`."""

import sys
from typing import TYPE_CHECKING, Annotated, Any

import besovnet
from besovnet import validation
from besovnet.cli import options
from besovnet.cli.options import Reading, Text, Texts, option, switch
from besovnet.cli.output import flag, note, printable
from besovnet.tables.files import check_outputs
from besovnet.tables.wording import count, find_name, fold, listing

if TYPE_CHECKING:
    from besovnet.tables.table import Table

_CREDIBLE = "Give intervals and quantiles of the mean or the probabilities, not of a new y."


def predict(
    model: options.Model,
    data: options.Data,
    *,
    out: Annotated[str, option("FILE", "A .csv, .tsv, .xlsx or .parquet file to write.")] = "-",
    level: options.Level = 0.95,
    quantiles: Annotated[Texts, option("P,Q", "Add these quantiles, as in 0.1,0.5,0.9.")] = None,
    credible: Annotated[bool, switch("--credible", _CREDIBLE)] = False,
    exposure: Annotated[Text, option("COLUMN", "A count's exposure, or 1 for rates.")] = None,
    trials: Annotated[Text, option("COLUMN", "A binomial y's trials, or 1 for chances.")] = None,
    times: Annotated[Texts, option("T,U", "For survival, add its chance at these times.")] = None,
    weights: Annotated[Text, option("COLUMN", "Or a number. It divides y's variance.")] = None,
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
    the same --missing and --strip. Without --out, CSV goes to standard output. It is in UTF-8, and
    text that a spreadsheet would run as a formula gets a leading apostrophe.
    """
    from besovnet.tables.writing import check_format, csv_blocks, write_table

    asked = {"quantiles": _numbers("quantiles", quantiles), "times": _numbers("times", times)}
    validation.probability("level", level)
    check_outputs({"--out": None if out == "-" else out}, inputs=[model, data])
    check_format(out)
    fitted = options.viewed(besovnet.load(model).set_params(n_jobs=jobs), typical, average_over)
    table, X = reading.rows_for(fitted, data)
    check_format(out, *table.cells.shape)
    sizes = {"exposure": exposure, "trials": trials, "sample_weight": weights}
    with options.remarks_of(table):
        asked |= {name: _column_or_number(table, name, given) for name, given in sizes.items()}
    added = fitted.predict_table(X, level=level, credible=credible, **asked)
    result = table.labelled().join(added.add_prefix(_free_prefix(list(added), table.names)))
    if out == "-":
        for block in csv_blocks(result):
            sys.stdout.buffer.write((printable(block) if sys.stdout.isatty() else block).encode())
        sys.stdout.buffer.flush()
    else:
        used = fitted.encoder_.match(table.names).items()
        write_table(result, out, {own: X[name] for name, own in used if X[name].dtype.kind == "f"})
        note(f"Wrote {count(len(result), 'row')} to {out}.")


def _column_or_number(table: "Table", name: str, given: str | None) -> Any:
    """The column that an option names, or if there is none, the option's value as a number."""
    number = options.number_or_text(given)
    if given is None or (isinstance(number, float) and not find_name(given, table.names)):
        return number
    column = table.find(given, flag(name))
    return table.frame([column], numeric=[column])[column]


def _numbers(name: str, lists: Texts) -> list[float] | None:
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
