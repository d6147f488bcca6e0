"""Output whose encoding lacks Greek letters, as a pipe on Windows does."""

import io
import sys

import pytest
import typer

from besovnet import cli

COMMANDS = sorted(typer.main.get_command(cli._build_app()).commands)


def printed(monkeypatch, encoding, *arguments):
    stream = io.TextIOWrapper(io.BytesIO(), encoding=encoding, write_through=True)
    monkeypatch.setattr(sys, "stdout", stream)
    with pytest.raises(SystemExit) as stop:
        cli.main(arguments)
    assert stop.value.code == 0
    return stream.buffer.getvalue().decode(encoding)


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments",
    [["--help"], *([command, "--help"] for command in COMMANDS)],
    ids=" ".join,
)
def test_help_prints_whole(monkeypatch, arguments):
    whole = printed(monkeypatch, "utf-8", *arguments)
    expected = whole.encode("cp1252", "backslashreplace").decode("cp1252")
    assert printed(monkeypatch, "cp1252", *arguments) == expected


def test_results_print_too(monkeypatch):
    assert "\\u03" in printed(monkeypatch, "cp1252", "design", "--n", "99", "--d", "1", "--s", "1")
