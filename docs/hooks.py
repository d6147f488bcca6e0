"""What MkDocs adds to the pages: the README as the home page, the docstrings, and `--help`."""

import inspect
import re
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name

import griffe
import typer
from mkdocs.structure.files import File

from besovnet.cli import _build_app

ROOT = Path(__file__).parent.parent
PUBLIC = ("", ".report", ".cluster", ".model.priors", ".theory", ".studies")
# Classes that public methods take or return, and that no public module exports.
RECORDS = (
    "diagnostics.diagnosis.Diagnosis",
    "diagnostics.verdicts.Verdict",
    "estimator.evaluation.Evaluation",
    "outcomes.parts.scoring.Scores",
    "outcomes.classes.ClassScores",
    "outcomes.survival.scoring.SurvivalScores",
    "model.specification.LayerPrior",
)


def on_files(files, config):
    """Pages from outside docs/ join the site, so that their links are checked too."""
    outside = {"index.md": "README.md", "examples/README.md": "examples/README.md"}
    for page, source in outside.items():
        text = (ROOT / source).read_text(encoding="utf-8")
        text = re.sub(r"\]\((\.\./)?docs/", r"](\1", text).replace("](LICENSE)", "](LICENSE.txt)")
        files.append(File.generated(config, page, content=text))
    files.append(File.generated(config, "LICENSE.txt", abs_src_path=str(ROOT / "LICENSE")))
    return files


def on_page_markdown(markdown, **_):
    for marker, parts in {"<!-- docstrings -->": _docstrings, "<!-- help -->": _help}.items():
        if marker in markdown:
            markdown = markdown.replace(marker, "\n\n".join(parts()))
    return markdown


def _docstrings():
    """Names load lazily, so each is imported to learn where it is defined."""
    for suffix in PUBLIC:
        module = import_module(f"besovnet{suffix}")
        yield f"## {module.__name__}"
        for name in getattr(module, "__all__", None) or ["scheduler"]:
            value = getattr(module, name)
            if inspect.isclass(value) or inspect.isroutine(value):
                yield _entry(value)
            else:
                yield f"### {name}\n\nIt holds {', '.join(f'`{each}`' for each in value)}."
    yield "## Results and records"
    yield from (_entry(resolve_name(f"besovnet.{path}")) for path in RECORDS)


def _entry(value):
    """A named tuple has no signature to show its fields, so all of them are listed."""
    options = "\n    options: {show_if_no_docstring: true}" if hasattr(value, "_fields") else ""
    return f"::: {value.__module__}.{value.__name__}{options}"


def _help(command=None, name="besovnet", parent=None):
    command = command or typer.main.get_command(_build_app())
    context = command.make_context(name, [], parent, resilient_parsing=True, terminal_width=96)
    yield f"## {context.command_path}\n\n```text\n{command.get_help(context)}\n```"
    for own_name, own in getattr(command, "commands", {}).items():
        yield from _help(own, own_name, context)


class FieldComments(griffe.Extension):
    """The comments above and beside a record's field serve as its docstring."""

    def on_attribute_instance(self, *, attr, agent, **_):
        if attr.docstring or not attr.parent.is_class:
            return
        lines = agent.code.splitlines()
        first = attr.lineno - 1
        while lines[first - 1].lstrip().startswith("#"):
            first -= 1
        comments = [line.partition("  # ")[2] for line in lines[first : attr.endlineno]]
        if any(comments):
            attr.docstring = griffe.Docstring(" ".join(comments), parent=attr)
