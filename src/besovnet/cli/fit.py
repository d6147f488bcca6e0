"""The commands that fit a model or report on one: `fit`, `extend`, `evaluate` and `report`."""

import itertools
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import besovnet
from besovnet import validation
from besovnet.cli import options
from besovnet.cli.options import Columns, Reading, Settings, Text, Texts, option, switch
from besovnet.cli.output import flag, note, print_json, say
from besovnet.engines.interrupts import guarding
from besovnet.errors import InputError
from besovnet.tables.files import check_outputs
from besovnet.tables.wording import split_names

if TYPE_CHECKING:
    from besovnet.estimator.base import Estimator

Out = Annotated[str, option("MODEL", "Where to save the model.")]
Report = Annotated[Text, option("PAGE.html", "Also write a report.")]
Checkpoint = Annotated[Text, option("FILE", "Save progress here; the same command resumes it.")]
Scheduler = Annotated[Text, option("ADDRESS", "Run the chains on this Dask scheduler.")]


@dataclass(frozen=True)
class Page:
    """What the report holds."""

    title: Annotated[Text, option("TEXT", "The report's title.")] = None
    subgroups: Annotated[Texts, option("A,B", "Split the effect by these; '' for none.")] = None
    rows: Annotated[bool, switch("--rows", "List single rows in the report.")] = False

    def check(self, path: str | None, flag: str) -> None:
        if path is None and self != Page():
            raise InputError(f"--title, --subgroups and --rows are for a report. Add {flag}.")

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
    with announcing_columns(X), besovnet.cluster.scheduler(scheduler):
        seed = settings.seed or 0
        result = besovnet.evaluate(
            model, X, y, folds=folds, level=level, random_state=seed, **known
        )
    if as_json:
        print_json(vars(result))
    else:
        say(result)


def report(
    model: options.Model,
    out: Annotated[Text, option("PAGE.html", "The page to write, beside the summary.")] = None,
    *,
    page: Page,
    control: Annotated[Text, option("VALUE", "The control arm on the page.")] = None,
) -> None:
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
