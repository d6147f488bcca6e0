"""The command line, and the one place where errors become messages and exit codes."""

import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated, Any

import typer

import besovnet
from besovnet.cli import fit, options, questions, smoothness, studies, theory
from besovnet.cli.options import switch
from besovnet.cli.output import message_of, note, say
from besovnet.errors import BesovWarning, InputError


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command and exit: 0 on success, 1 on failure, 2 on bad usage, 130 on Ctrl-C."""
    # A pipe on Windows has no Greek letters, so spell out any character that the encoding lacks.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        warnings.simplefilter("default", BesovWarning)
        try:
            _build_app()(args=arguments, prog_name="besovnet")
        except Exception as error:
            if os.environ.get("BESOVNET_DEBUG"):
                raise
            note(f"Error: {_explain(error)}")
            sys.exit(1)


def _build_app() -> typer.Typer:
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback(invoke_without_command=True)(_root)
    on_tables = fit.fit, fit.extend, fit.predict, fit.evaluate, fit.report
    on_theorem = theory.design, theory.check_prior, theory.check_fit, theory.lemmas
    on_functions = studies.approximate, smoothness.smoothness, studies.simulate, studies.study
    for command in (*on_tables, *questions.COMMANDS, *on_theorem, *on_functions):
        # A contrast's value such as -1 would otherwise be taken for an option.
        context = {"ignore_unknown_options": command is questions.contrast}
        app.command(context_settings=context)(options.with_groups(command))
    bound = typer.Typer(no_args_is_help=True, rich_markup_mode=None)
    for inequality in (theory.covering, theory.perturbation, theory.binomial):
        bound.command()(inequality)
    app.add_typer(bound, name="bound", help="Compute one of the proof's inequalities at any size.")
    return app


def _root(version: Annotated[bool, switch("--version", "Show the version.")] = False) -> None:
    """Bayesian regression and classification with sparse deep ReLU networks."""
    if version:
        say(f"besovnet {besovnet.__version__}")
        raise typer.Exit


def _explain(error: Exception) -> str:
    if isinstance(error, InputError | ImportError):
        return message_of(error)
    if isinstance(error, MemoryError):
        return "Out of memory. Use fewer rows, columns, chains or draws."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: '{error.filename}'." if error.filename else f"{error.strerror}."
    return (
        f"besovnet failed unexpectedly ({type(error).__name__}: {error}). "
        "Run again with BESOVNET_DEBUG=1 for a traceback to put in a bug report."
    )


def _show_warning(message: Any, *where: Any, **more: Any) -> None:
    note(f"Warning: {message_of(message)}")
