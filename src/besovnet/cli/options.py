"""The groups of options that several commands share."""

from __future__ import annotations

import inspect
import math
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields, is_dataclass
from typing import TYPE_CHECKING, Annotated, Any

import typer

from besovnet import validation
from besovnet.cli.output import note
from besovnet.errors import InputError

if TYPE_CHECKING:
    from besovnet.tables.table import Table, Training

CLASS_FAMILIES = ("classes", "ordinal")
_FAMILIES = (
    "gaussian",
    "poisson",
    "negbin",
    "lognormal",
    "hurdle",
    "binomial",
    "beta",
    *CLASS_FAMILIES,
)
_NOT_FOR = {
    "Classification": "The target holds classes, and {} is for numbers. Leave it out, or fit yes "
    "and no as 1 and 0 with --family gaussian.",
    "Survival": "With --event the target is a time to an event, which takes no {}. Leave it out.",
}


def option(metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, show_default=False)


Data = Annotated[
    str,
    typer.Argument(
        metavar="DATA", help="A CSV, Excel, Parquet, Stata, SPSS or SAS file; - for standard input."
    ),
]
Model = Annotated[str, typer.Argument(metavar="MODEL", help="A file that `besovnet fit` wrote.")]
Level = Annotated[float, typer.Option(metavar="P", help="The probability of the intervals.")]
Group = Annotated[str | None, option("COLUMN", "Hold out whole groups, such as patients.")]
Jobs = Annotated[int, option("N", "Cores to use (default: all). The result is the same.")]
Typical = Annotated[str | None, option("COLUMN", "Set this category's effect to zero.")]
AverageOver = Annotated[str | None, option("COLUMN", "Average over this category's levels.")]
Scheduler = Annotated[str | None, option("ADDRESS", "Run the chains on this Dask scheduler.")]


@dataclass(frozen=True)
class Columns:
    """Which columns to use, and as what."""

    target: Annotated[str, option("COLUMN", "The column to predict.")]
    features: Annotated[
        list[str] | None, option("A,B", "Use only these columns (default: all the others).")
    ] = None
    drop: Annotated[list[str] | None, option("A,B", "Leave these columns out.")] = None
    categorical: Annotated[list[str] | None, option("A,B", "Read these as categories.")] = None
    numeric: Annotated[list[str] | None, option("A,B", "Read these as numbers.")] = None
    weights: Annotated[
        str | None,
        option("COLUMN", "Each row's precision; for classes and counts, the rows it stands for."),
    ] = None
    exposure: Annotated[
        str | None, option("COLUMN", "What multiplies a count's mean, such as years at risk.")
    ] = None
    trials: Annotated[str | None, option("COLUMN", "How many each row's successes are out of.")] = (
        None
    )
    event: Annotated[
        str | None, option("COLUMN", "For survival: whether the target is the time of an event.")
    ] = None
    entry: Annotated[str | None, option("COLUMN", "For survival: when observation began.")] = None

    def read(
        self,
        path: str,
        reading: Reading,
        others: Mapping[str, str | None] | None = None,
        as_labels: bool = False,
    ) -> Training:
        """`others` names more columns, which stay inputs. `as_labels` makes classes of numbers."""
        sizes = {"--weights": self.weights, "--exposure": self.exposure}
        sizes |= {"--trials": self.trials, "--entry": self.entry}
        table = reading.read(path, [self.target])
        with remarks_of(table):
            target = table.find(self.target, "--target")
            numbers = [table.find(name, flag) for flag, name in sizes.items() if name is not None]
            return table.training_data(
                target,
                features=self.features or (),
                drop=self.drop or (),
                numeric=[*(self.numeric or ()), *numbers],
                categorical=[*(self.categorical or ()), *[target] * as_labels],
                others={**sizes, "--event": self.event, **(others or {})},
                shared=others or (),
            )


@dataclass(frozen=True)
class Reading:
    """What settles a file that could be read in several ways."""

    sheet: Annotated[str | None, option("NAME", "The sheet of an Excel workbook.")] = None
    header_row: Annotated[
        int | None, option("N", "The line with the names, from 1; 0 if there is none.")
    ] = None
    data_row: Annotated[
        int | None, option("N", "The first line of data, if the header has several lines.")
    ] = None
    delimiter: Annotated[
        str | None, option("CHAR", "Between cells: a character, tab or space.")
    ] = None
    decimal: Annotated[str | None, option("point|comma", "The decimal mark.")] = None
    date_order: Annotated[str | None, option("dmy|mdy|ymd", "How to read 01/02/03.")] = None
    last_year: Annotated[
        int | None, option("YEAR", "The latest year that two digits stand for (default: 2068).")
    ] = None
    missing: Annotated[
        list[str] | None, option("TEXT", "One more spelling of 'no value', such as -999.")
    ] = None
    strip: Annotated[
        list[str] | None, option("TEXT", "A mark or unit to drop from numbers, such as * or kg.")
    ] = None
    encoding: Annotated[str | None, option("NAME", "The text's encoding, such as cp1250.")] = None

    def read(self, path: str, expected: Sequence[str], labels: Collection[str] = ()) -> Table:
        from besovnet.tables.cells import Style
        from besovnet.tables.reading import read_table

        marks = {None: None, "point": ".", ".": ".", "comma": ",", ",": ","}
        if self.decimal not in marks:
            raise InputError(f"--decimal must be point or comma, not {self.decimal!r}.")
        if self.date_order not in (None, "dmy", "mdy", "ymd"):
            raise InputError(f"--date-order must be dmy, mdy or ymd, not {self.date_order!r}.")
        if self.header_row is not None and self.header_row < 0:
            raise InputError("--header-row counts lines from 1, and 0 means that there is none.")
        if self.data_row is not None and self.data_row <= (self.header_row or 0):
            raise InputError("--data-row counts lines from 1, and must be below the header.")
        if self.last_year is not None and not 1000 <= self.last_year <= 9999:
            raise InputError(f"--last-year must have four digits, not {self.last_year}.")
        missing, strip = tuple(self.missing or ()), tuple(self.strip or ())
        if bad := [mark for mark in strip if not re.search(r"[^-+.,\d\s]", mark)]:
            raise InputError(f"--strip {bad[0]!r} would change the numbers. Give a mark or a unit.")
        return read_table(
            path,
            expected,
            labels=labels,
            style=Style(marks[self.decimal], self.date_order, missing, strip, {}, self.last_year),
            delimiter=self.delimiter,
            encoding=self.encoding,
            header_row=self.header_row,
            data_row=self.data_row,
            sheet=self.sheet,
        )


@dataclass(frozen=True)
class Settings:
    """The model and its sampler."""

    seed: Annotated[int | None, option("N", "Makes the result repeatable.")] = None
    family: Annotated[
        str | None,
        option(
            "NAME",
            "gaussian (the default for numbers), poisson or negbin (counts), lognormal (positive "
            "amounts), hurdle (amounts with zeros), binomial (with --trials), beta (shares), "
            "classes (the default for text) or ordinal.",
        ),
    ] = None
    order: Annotated[
        list[str] | None, option("A,B", "The classes of an ordinal target, from the lowest up.")
    ] = None
    treatment: Annotated[
        str | None, option("COLUMN", "The column whose effect is the question.")
    ] = None
    event_value: Annotated[
        str | None, option("VALUE", "The value of --event that marks one, unless it is 1 or true.")
    ] = None
    horizon: Annotated[float | None, option("TIME", "Of a survival fit's restricted mean.")] = None
    noise: Annotated[
        str | None,
        option("KIND", "auto (the default), constant, varying, student, or the known sd, even 0."),
    ] = None
    keep_outliers: Annotated[
        bool, typer.Option("--keep-outliers", help="Fit every row, however far out its target is.")
    ] = False
    engine: Annotated[str, typer.Option(metavar="sparse|dense", help="The sampler's family.")] = (
        "sparse"
    )
    prior: Annotated[str | None, option("NAME", "The prior on the network's parameters.")] = None
    sampler: Annotated[
        str | None, option("nuts|mclmc", "The dense engine's sampler: exact, or approximate.")
    ] = None
    architecture: Annotated[
        str | None,
        option("SHAPE", "Hidden layers and their width, as in 3x64; or theorem."),
    ] = None
    s: Annotated[
        float | None,
        option("S", "The smoothness in the theorem's design (default: learned).", "--s"),
    ] = None
    p: Annotated[float, option("P", "Its integrability (default: inf).", "--p")] = math.inf
    bound_constant: Annotated[float | None, option("C", "The constant in its bound B.")] = None
    chains: Annotated[int | None, option("N", "The number of chains.")] = None
    draws: Annotated[int | None, option("N", "The draws to keep from each chain.")] = None
    jobs: Jobs = -1

    def chosen_family(self) -> str | None:
        """None leaves the choice to the target's values."""
        if self.family not in (None, *_FAMILIES):
            raise InputError(
                f"--family must be one of {', '.join(_FAMILIES)}; not {self.family!r}. "
                "For yes and no, give classes."
            )
        if self.order and self.family not in (None, "ordinal"):
            raise InputError(f"--order is for --family ordinal, not {self.family}.")
        return "ordinal" if self.order else self.family

    def model(self, task: str = "Regression") -> Any:
        """An estimator whose settings have been checked."""
        from besovnet.estimator.loading import ESTIMATORS

        if self.seed is not None:
            validation.whole_number("random_state", self.seed, least=0, most=2**63 - 1)
        given = {
            "engine": self.engine,
            "prior": self.prior,
            "architecture": _architecture(self.architecture),
            "family": None if task == "Classification" else self.family,
            "treatment": self.treatment,
            "event_value": self.event_value,
            "horizon": self.horizon,
            "noise": None if self.noise in (None, "auto") else _noise(str(self.noise)),
            "keep_outliers": self.keep_outliers or None,
            "chains": self.chains,
            "draws": self.draws,
            "sampler": self.sampler,
            "s": self.s,
            "p": None if self.p == math.inf else self.p,
            "bound_constant": self.bound_constant,
            "n_jobs": self.jobs,
            "random_state": self.seed,
        }
        given = {name: value for name, value in given.items() if value is not None}
        model = ESTIMATORS[task]()
        for name in [name for name in given if name not in model.get_params()]:
            flag = f"--{name.replace('_', '-')}"
            if name in ("event_value", "horizon"):
                raise InputError(f"{flag} is for times to an event. Add --event, or leave it out.")
            raise InputError(_NOT_FOR[task].format(flag))
        model.set_params(**given)
        model._checked()
        return model


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """`command` as Typer needs it: each dataclass argument spread into one option a field."""
    groups: dict[str, Any] = {}
    parameters: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(command, eval_str=True).parameters.items():
        if isinstance(parameter.annotation, type) and is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
            parameters += inspect.signature(groups[name], eval_str=True).parameters.values()
        else:
            parameters.append(parameter)

    def spread(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{field.name: given.pop(field.name) for field in fields(group)})
        command(**given)

    spread.__name__, spread.__doc__ = command.__name__, command.__doc__
    spread.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    keywords = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]
    spread.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    return spread


@contextmanager
def remarks_of(table: Table) -> Iterator[None]:
    """Print the table's notices when the block ends. They help to explain an error too."""
    try:
        yield
    finally:
        for notice in table.notices:
            note(f"Note: {notice}")


def viewed(model: Any, typical: str | None, average_over: str | None) -> Any:
    if typical is not None:
        model = model.typical(typical, "zero")
    return model if average_over is None else model.typical(average_over, "average")


def _architecture(text: str | None) -> tuple[int, int] | str | None:
    if text is None or text == "theorem":
        return text
    try:
        hidden_layers, width = map(int, text.lower().replace("×", "x").split("x"))
    except ValueError:
        raise InputError(
            f"--architecture must be hidden layers and width, as in 3x64, or theorem; not {text!r}."
        ) from None
    return hidden_layers, width


def _noise(text: str) -> str | float:
    try:
        return float(text)
    except ValueError:
        return text
