"""`besovnet evaluate`."""

from typing import Annotated

import typer

import besovnet
from besovnet import validation
from besovnet.cli import options
from besovnet.cli.fit import announcing_columns
from besovnet.cli.options import Columns, Reading, Settings
from besovnet.cli.output import print_json, say
from besovnet.cli.problem import read_problem


def evaluate(
    data: options.Data,
    *,
    columns: Columns,
    folds: Annotated[int, typer.Option(metavar="K", help="The number of folds.")] = 5,
    group: options.Group = None,
    time: Annotated[
        str | None, options.option("COLUMN", "Always predict later rows from earlier ones.")
    ] = None,
    level: options.Level = 0.95,
    as_json: options.Json = False,
    settings: Settings,
    scheduler: options.Scheduler = None,
    reading: Reading,
) -> None:
    """Cross-validate, beside a linear model and a constant."""
    validation.probability("level", level)
    model, training, known = read_problem(data, columns, settings, reading, groups=group, time=time)
    X, y = training.X, training.y
    with announcing_columns(X), besovnet.cluster.scheduler(scheduler):
        result = besovnet.evaluate(
            model, X, y, folds=folds, level=level, random_state=settings.seed or 0, **known
        )
    if not as_json:
        say(result)
        return
    print_json(
        {
            "rows": result.rows,
            "folds": result.folds,
            "level": result.level,
            "model": result.model._asdict(),
            "baseline": result.baseline._asdict(),
            "linear": result.linear._asdict(),
            "standard_errors": result.standard_errors._asdict(),
            "design": result.design,
            "verdict": result.verdict,
        }
    )
