"""`besovnet evaluate`."""

from __future__ import annotations

from typing import Annotated

import typer

from besovnet.cli import options
from besovnet.cli.fit import announcing_columns
from besovnet.cli.options import Columns, Reading, Settings
from besovnet.cli.output import print_json, say
from besovnet.cli.problem import read_problem


def register(app: typer.Typer) -> None:
    app.command()(options.with_groups(evaluate))


def evaluate(
    data: options.Data,
    *,
    columns: Columns,
    folds: Annotated[int, typer.Option(metavar="K", help="The number of folds.")] = 5,
    level: options.Level = 0.95,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    settings: Settings,
    scheduler: options.Scheduler = None,
    reading: Reading,
) -> None:
    """Cross-validate: RMSE, log score, CRPS and coverage."""
    options.checked_probability("--level", level)
    import besovnet

    model, training, known = read_problem(data, columns, settings, reading)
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
        }
    )
