"""The commands that fit a model, predict with it, and report on it."""

import itertools
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import besovnet
from besovnet import validation
from besovnet.cli import options
from besovnet.cli.options import Columns, Reading, Settings, Text, Texts, option, switch
from besovnet.cli.output import flag, note, print_json, printable, say
from besovnet.engines.interrupts import guarding
from besovnet.errors import InputError
from besovnet.tables.files import check_outputs
from besovnet.tables.wording import count, find_name, fold, split_names

if TYPE_CHECKING:
    from besovnet.estimator.base import Estimator
    from besovnet.tables.table import Table

Out = Annotated[str, option("MODEL", "Where to save the model.")]
Report = Annotated[Text, option("PAGE.html", "Also write a report.")]
PageOut = Annotated[Text, option("PAGE.html", "The page to write, beside the summary.")]
Arm = Annotated[Text, option("VALUE", "The control arm on the page.")]
Checkpoint = Annotated[Text, option("FILE", "Save progress here; the same command resumes it.")]
Scheduler = Annotated[Text, option("ADDRESS", "Run the chains on this Dask scheduler.")]
_CREDIBLE = "Give intervals and quantiles of the mean or the probabilities, not of a new y."


@dataclass(frozen=True)
class Page:
    """What the report holds."""

    title: Annotated[Text, option("TEXT", "The report's title.")] = None
    subgroups: Annotated[Texts, option("A,B", "Split the effect by these; '' for none.")] = None
    rows: Annotated[bool, switch("--rows", "List single rows in the report.")] = False

    def check(self, path: str | None, its_flag: str) -> None:
        if path is None and self != Page():
            raise InputError(f"--title, --subgroups and --rows are for a report. Add {its_flag}.")

    def give(self, model: "Estimator", path: str | None, control: str | None = None) -> None:
        """Print the summary, and write the report if it has a `path`."""
        say(model.summary())
        if path is not None:
            names = self.subgroups and split_names(self.subgroups, model.encoder_.names)
            besovnet.report.write_report(
                model, path, title=self.title, subgroups=names, control=control, rows=self.rows
            )
            note(f"Wrote the report to {path}.")


def fit(
    data: options.Data,
    *,
    out: Out,
    columns: Columns,
    report: Report = None,
    page: Page,
    settings: Settings,
    checkpoint: Checkpoint = None,
    scheduler: Scheduler = None,
    reading: Reading,
) -> None:
    """Fit a model to a table, save it, and say what it found.

    A target of numbers is regressed, even if they are counts or codes, unless --family or --event
    says otherwise. One of text, or of true and false, is classified. Rows with no target are
    dropped. The columns of --weights, --exposure, --trials, --event and --entry are inputs only if
    --features names them too, but that of --group stays one.
    """
    _check_paths(data, out=out, report=report, checkpoint=checkpoint)
    page.check(report, "--report")
    from besovnet.cli.problem import announcing_columns, read_problem

    problem = read_problem(data, columns, settings, reading)
    with announcing_columns(problem.training.X), besovnet.cluster.scheduler(scheduler):
        _sample_and_save(lambda: problem.fitted(checkpoint), out)
    page.give(problem.model, report)


def extend(
    model: options.Model,
    draws: Annotated[int, option("N", "How many more draws to keep from each chain.")],
    out: Out,
    *,
    report: Report = None,
    page: Page,
    jobs: options.Jobs = -1,
    checkpoint: Checkpoint = None,
    scheduler: Scheduler = None,
) -> None:
    """Continue a saved model's chains for more draws."""
    _check_paths(model, out=out, report=report, checkpoint=checkpoint)
    page.check(report, "--report")
    fitted = besovnet.load(model).set_params(n_jobs=jobs, verbose=None)
    with besovnet.cluster.scheduler(scheduler):
        _sample_and_save(lambda: fitted.extend(draws, checkpoint=checkpoint), out)
    page.give(fitted, report)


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


def evaluate(
    data: options.Data,
    *,
    columns: Columns,
    folds: Annotated[int, option("K", "The number of folds (default: 5).")] = 5,
    time: Annotated[Text, option("COLUMN", "Always predict later rows from earlier ones.")] = None,
    level: options.Level = 0.95,
    as_json: options.Json = False,
    settings: Settings,
    scheduler: Scheduler = None,
    reading: Reading,
) -> None:
    """Cross-validate, beside a linear model and a constant."""
    from besovnet.cli.problem import announcing_columns, read_problem

    validation.probability("level", level)
    model, (X, y, *_), known = read_problem(data, columns, settings, reading, time)
    asked: dict[str, Any] = {"folds": folds, "level": level, "random_state": settings.seed or 0}
    with announcing_columns(X), besovnet.cluster.scheduler(scheduler):
        result = besovnet.evaluate(model, X, y, **asked, **known)
    if as_json:
        print_json(vars(result))
    else:
        say(result)


def report(model: options.Model, out: PageOut = None, *, page: Page, control: Arm = None) -> None:
    """Summarise a saved model, and write a page of its plots and checks."""
    _check_paths(model, out=out)
    page.check(out, "--out")
    if control is not None and out is None:
        raise InputError("Here --control is for the page. Add --out, or fit with --control.")
    page.give(besovnet.load(model), out, control)


def _check_paths(source: str, **paths: str | None) -> None:
    if dashes := [name for name, path in paths.items() if path == "-"]:
        raise InputError(f"{flag(dashes[0])} needs the name of a file, not '-'.")
    check_outputs({flag(name): path for name, path in paths.items()}, inputs=[source])


def _sample_and_save(sample: Callable[[], "Estimator"], out: str) -> None:
    """Sample and save, however often Ctrl-C is pressed. A partial model overwrites no file."""
    with guarding() as ctrl_c:
        model = sample()
        path = _unused_beside(out) if model.interrupted_ and os.path.isfile(out) else out
        model.save(path)
        note(f"Saved the model to {path}." + ("" if path == out else f" {out} is unchanged."))
    if model.interrupted_:
        raise KeyboardInterrupt(f"For more draws: besovnet extend {path} --draws N --out NEW_MODEL")
    if ctrl_c.pressed:
        raise KeyboardInterrupt("Stopped after the fit had finished. The model is complete.")


def _unused_beside(path: str) -> str:
    """model.partial.bn for model.bn, or model.partial-2.bn if that is taken, and so on."""
    stem, suffix = os.path.splitext(path)
    names = (f"{stem}.partial{f'-{n}' if n > 1 else ''}{suffix}" for n in itertools.count(1))
    return next(name for name in names if not os.path.lexists(name))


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
    while any(fold(prefix + name) in taken for name in new):
        prefix += "predicted_"
    if prefix:
        note(f"Note: The table has some of the new columns' names, so these start with {prefix}.")
    return prefix
