"""`besovnet report`: a saved model as one HTML page."""

from __future__ import annotations

from typing import Annotated

import typer

from besovnet.cli import options
from besovnet.cli.output import note, say
from besovnet.errors import InputError
from besovnet.tables.files import check_outputs


def register(app: typer.Typer) -> None:
    app.command()(report)


def report(
    model: options.Model,
    out: Annotated[
        str | None, options.option("PAGE.html", "The page to write. Without it, only a summary.")
    ] = None,
) -> None:
    """Summarise a saved model, and write a page of its plots and checks."""
    if out == "-":
        raise InputError("--out needs the name of a file, not '-'.")
    check_outputs({"--out": out}, inputs=[model])

    from besovnet import load

    fitted = load(model)
    say(fitted.summary())
    if out is not None:
        from besovnet.report import write_report

        write_report(fitted, out)
        note(f"Wrote the report to {out}.")
