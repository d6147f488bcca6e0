"""The groups of options that several commands share."""

import inspect
import math
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, fields, is_dataclass
from typing import TYPE_CHECKING, Annotated, Any

import typer

from besovnet import validation
from besovnet.cli.output import flag, note
from besovnet.errors import InputError
from besovnet.family_names import FAMILIES, FOR_LABELS, FOR_NUMBERS

if TYPE_CHECKING:
    import pandas as pd

    from besovnet.estimator.base import Estimator
    from besovnet.tables.table import Table

_PARAMETERS = {"seed": "random_state", "jobs": "n_jobs"}  # the estimators' names for options
_ROWS = ("header_row", "data_row", "last_row")
_DELIMITERS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_MARKS = {"point": ".", ".": ".", "comma": ",", ",": ","}


def option(metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, show_default=False)


def argument(metavar: str, help: str) -> Any:
    return typer.Argument(metavar=metavar, help=help)


def switch(name: str, help: str) -> Any:
    return typer.Option(name, help=help, show_default=False)


# The types of options that may be left out. One with several texts can be repeated.
Text = str | None
Texts = list[str] | None
Whole = int | None

Data = Annotated[str, argument("DATA", "A CSV, Excel, Parquet, Stata, SPSS or SAS file, or -.")]
Model = Annotated[str, argument("MODEL", "A file that `besovnet fit` wrote.")]
Level = Annotated[float, typer.Option(metavar="P", help="The probability of the intervals.")]
Jobs = Annotated[int, option("N", "Cores to use (default: all). The result is the same.")]
Typical = Annotated[Text, option("COLUMN", "Set this category's effect to zero.")]
AverageOver = Annotated[Text, option("COLUMN", "Average over this category's levels.")]
Json = Annotated[bool, switch("--json", "Print JSON.")]


@dataclass(frozen=True)
class Columns:
    """Which columns to use, and as what."""

    target: Annotated[str, option("COLUMN", "The column to predict.")]
    features: Annotated[Texts, option("A,B", "Use only these columns (default: all).")] = None
    drop: Annotated[Texts, option("A,B", "Leave these columns out.")] = None
    categorical: Annotated[Texts, option("A,B", "Read these as categories.")] = None
    numeric: Annotated[Texts, option("A,B", "Read these as numbers.")] = None
    weights: Annotated[Text, option("COLUMN", "Each row's precision, or see --weight-type.")] = None
    exposure: Annotated[Text, option("COLUMN", "A count's exposure, such as years at risk.")] = None
    trials: Annotated[Text, option("COLUMN", "What each row's successes are out of.")] = None
    event: Annotated[Text, option("COLUMN", "For survival: whether the event was seen.")] = None
    entry: Annotated[Text, option("COLUMN", "For survival: when observation began.")] = None
    group: Annotated[Text, option("COLUMN", "Hold out whole groups, such as patients.")] = None


@dataclass(frozen=True)
class Reading:
    """How to read a file that could be read in several ways."""

    sheet: Annotated[Text, option("NAME", "The sheet of an Excel workbook.")] = None
    header_row: Annotated[Whole, option("N", "The line with the names, from 1; 0 if none.")] = None
    data_row: Annotated[Whole, option("N", "The first line of data.")] = None
    last_row: Annotated[Whole, option("N", "The last line of data.")] = None
    delimiter: Annotated[Text, option("CHAR", "Between cells: a character, tab or space.")] = None
    decimal: Annotated[Text, option("point|comma", "The decimal mark.")] = None
    date_order: Annotated[Text, option("dmy|mdy|ymd", "How to read 01/02/03.")] = None
    last_year: Annotated[Whole, option("YEAR", "The latest two-digit year (default: 2068).")] = None
    missing: Annotated[Texts, option("TEXT", "Another spelling of 'no value', as -999.")] = None
    strip: Annotated[Texts, option("TEXT", "A mark or unit to drop from numbers, as kg.")] = None
    encoding: Annotated[Text, option("NAME", "The text's encoding, such as cp1250.")] = None

    def __post_init__(self) -> None:
        for name, choices in (("decimal", _MARKS), ("date_order", ("dmy", "mdy", "ymd"))):
            if getattr(self, name) is not None:
                validation.one_of(name, getattr(self, name), choices)
        first = (self.header_row or 0) + 1
        for name, least in zip(_ROWS, (0, first, first), strict=True):
            if getattr(self, name) is not None:
                validation.whole_number(name, getattr(self, name), least=least)
        if self.last_year is not None:
            validation.whole_number("last_year", self.last_year, least=1000, most=9999)
        if bad := [mark for mark in self.strip or () if not re.search(r"[^-+.,\d\s]", mark)]:
            raise InputError(f"--strip {bad[0]!r} would change the numbers. Give a mark or a unit.")
        if not re.fullmatch(r'[^"\r\n]?', _delimiter(self.delimiter)):
            raise validation.refusal("delimiter", "one character, tab or space", self.delimiter)
        try:
            "".encode(self.encoding or "utf-8")
        except (LookupError, UnicodeError):
            raise validation.refusal("encoding", "a name such as cp1250", self.encoding) from None

    def read(self, path: str, expected: Sequence[str], labels: Collection[str] = ()) -> "Table":
        from besovnet.tables.conventions import Style
        from besovnet.tables.reading import read_table

        missing, strip = tuple(self.missing or ()), tuple(self.strip or ())
        mark = _MARKS.get(self.decimal or "")
        style = Style(mark, self.date_order, missing, strip, last_year=self.last_year)
        given = {name: getattr(self, name) for name in (*_ROWS, "encoding", "sheet")}
        given["delimiter"] = _delimiter(self.delimiter)
        return read_table(path, expected, labels=labels, style=style, **given)

    def rows_for(self, model: "Estimator", path: str) -> "tuple[Table, pd.DataFrame]":
        """A table, and the columns of it that the model uses, read as they were in training."""
        table = self.read(path, model.encoder_.columns, model.encoder_.labels)
        with remarks_of(table):
            return table, model.encoder_.read(table)


_FAMILIES = validation.alternatives([f"{name} ({own.purpose})" for name, own in FAMILIES.items()])
_FAMILY = f"{_FAMILIES}. The default is {FOR_NUMBERS}, or for text {FOR_LABELS}."
_NOISE = "auto (the default), constant, varying, student, or the known sd, even 0."
_WEIGHT_TYPE = "frequency if --weights counts rows, or relative (default: auto)."
_OUTLIERS = switch("--keep-outliers/--drop-outliers", "Keep even codes, or drop far targets too.")


@dataclass(frozen=True)
class Settings:
    """The model and its sampler."""

    seed: Annotated[Whole, option("N", "Makes the result repeatable.")] = None
    family: Annotated[Text, option("NAME", _FAMILY)] = None
    order: Annotated[Texts, option("A,B", "An ordinal target's classes, lowest first.")] = None
    treatment: Annotated[Text, option("COLUMN", "The column whose effect is the question.")] = None
    control: Annotated[Text, option("VALUE", "The control arm (default: the first level).")] = None
    weight_type: Annotated[str, option("TYPE", _WEIGHT_TYPE)] = "auto"
    event_value: Annotated[Text, option("VALUE", "What marks an event, if not 1 or true.")] = None
    horizon: Annotated[float | None, option("TIME", "Of a survival fit's restricted mean.")] = None
    noise: Annotated[Text, option("KIND", _NOISE)] = None
    keep_outliers: Annotated[bool | None, _OUTLIERS] = None
    engine: Annotated[str, option("sparse|dense", "The engine (default: sparse).")] = "sparse"
    prior: Annotated[Text, option("NAME", "The prior on the network's parameters.")] = None
    sampler: Annotated[Text, option("nuts|mclmc", "Dense engine: exact, or approximate.")] = None
    architecture: Annotated[Text, option("SHAPE", "Layers and width, as 3x64; or theorem.")] = None
    s: Annotated[float | None, option("S", "The theorem's smoothness, if known.", "--s")] = None
    p: Annotated[float, option("P", "Its integrability (default: inf).", "--p")] = math.inf
    bound_constant: Annotated[float | None, option("C", "The constant in its bound B.")] = None
    chains: Annotated[Whole, option("N", "The number of chains.")] = None
    draws: Annotated[Whole, option("N", "The draws to keep from each chain.")] = None
    jobs: Jobs = -1

    def named_family(self, event: str | None = None) -> str | None:
        """The family that --family names or another option implies, if there is one."""
        chosen = None if self.family is None else validation.one_of("family", self.family, FAMILIES)
        for name, family in FAMILIES.items():
            if {"event": event, "order": self.order}.get(family.implied_by):
                if chosen not in (None, name):
                    raise InputError(
                        f"{flag(family.implied_by)} is for {family.purpose} (--family {name}), and "
                        f"not for {FAMILIES[chosen].purpose}. Leave out one of the two."
                    )
                chosen = name
        return chosen

    def model(self, family: str) -> Any:
        """The family's estimator, with these settings, which have been checked."""
        from besovnet.estimator.settings import new_estimator

        parsed = asdict(self) | {"architecture": _architecture(self.architecture)}
        parsed["noise"] = None if self.noise == "auto" else number_or_text(self.noise)
        given = {
            _PARAMETERS.get(name, name): value
            for name, value in parsed.items()
            if name not in ("family", "order") and value != getattr(Settings, name)
        }
        return new_estimator(family, **given).check_settings()


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """The command as Typer needs it, with one option for each field of a dataclass argument."""
    groups: dict[str, Any] = {}
    parameters: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(command).parameters.items():
        if isinstance(parameter.annotation, type) and is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
            parameters += inspect.signature(groups[name]).parameters.values()
        else:
            parameters.append(parameter)

    def spread(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{field.name: given.pop(field.name) for field in fields(group)})
        try:
            command(**given)
        except KeyboardInterrupt as stop:
            # Typer exits with 130, but drops the message that says what became of the work so far.
            note(str(stop) or "Stopped.")
            raise

    spread.__name__, spread.__doc__ = command.__name__, command.__doc__
    keywords = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]
    spread.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    return spread


@contextmanager
def remarks_of(table: "Table") -> Iterator[None]:
    """Print the table's new notices when the block ends. They may explain an error in it."""
    try:
        yield
    finally:
        for notice in table.notices:
            note(f"Note: {notice}")
        table.notices.clear()


def viewed(model: Any, typical: str | None, average_over: str | None) -> Any:
    """The model, or the view of it that --typical and --average-over ask for."""
    if typical is not None:
        model = model.typical(typical, "zero")
    return model if average_over is None else model.typical(average_over, "average")


def number_or_text(text: str | None) -> float | str | None:
    try:
        return None if text is None else float(text)
    except ValueError:
        return text


def _delimiter(name: str | None) -> str:
    return _DELIMITERS.get(name.lower(), name) if name else ""


def _architecture(text: str | None) -> tuple[int, int] | str | None:
    if text is None or text == "theorem":
        return text
    if not (shape := re.fullmatch(r"(\d+) ?[xX×] ?(\d+)", text)):
        raise validation.refusal("architecture", "layers and width, as in 3x64, or theorem", text)
    return int(shape[1]), int(shape[2])
