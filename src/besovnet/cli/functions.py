"""Naming a function on the command line, and `besovnet simulate`."""

from __future__ import annotations

import math
import sys
from decimal import Decimal
from fractions import Fraction
from typing import TYPE_CHECKING, Annotated

import typer

from besovnet import studies
from besovnet.cli.options import Json, option
from besovnet.cli.output import note, print_json, print_table
from besovnet.errors import InputError

if TYPE_CHECKING:
    from besovnet.studies.functions import KnownFunction

FUNCTION_HELP = (
    "A built-in function (see `besovnet simulate --list`), a formula such as 'abs(x-0.5)^0.3' or "
    "'x1*x2', or FILE.py:NAME for a Python function of an array (rows, d)."
)
Function = Annotated[str, typer.Argument(metavar="FUNCTION", help=FUNCTION_HELP)]
Inputs = Annotated[int | None, option("D", "The number of inputs of your own function.", "--d")]
NoiseSd = Annotated[float | None, option("SD", "The noise's sd (default: a fifth of f's).")]
Irrelevant = Annotated[int, option("K", "Add K inputs that the function ignores.")]
Rotate = Annotated[
    bool, typer.Option("--rotate", help="Rotate the inputs, so that f depends on all of them.")
]


def simulate(
    function: Annotated[str | None, typer.Argument(metavar="FUNCTION", help=FUNCTION_HELP)] = None,
    n: Annotated[int, typer.Option("--n", metavar="N", help="The number of rows.")] = 1024,
    out: Annotated[str | None, option("FILE", "Where to write (default: standard output).")] = None,
    noise_sd: NoiseSd = None,
    seed: Annotated[int | None, option("N", "Makes the data repeatable.")] = None,
    grid: Annotated[bool, typer.Option("--grid", help="Space x evenly, not at random.")] = False,
    truth: Annotated[bool, typer.Option("--truth", help="Add the noiseless column f.")] = False,
    d: Inputs = None,
    irrelevant: Irrelevant = 0,
    rotate: Rotate = False,
    list_functions: Annotated[
        bool, typer.Option("--list", help="List the built-in functions and their classes.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Write noisy data from a known function as CSV."""
    if list_functions:
        _list_functions(as_json)
        return
    if function is None:
        raise InputError("Name a function. `besovnet simulate --list` shows the built-in ones.")
    from besovnet.tables import files, writing

    out = None if out == "-" else out
    files.check_outputs({"--out": out}, [source_file(function)])
    known = studies.formulas.read_function(function, d=d)
    noise_sd = studies.functions.noise_level(known, noise_sd)
    data = studies.simulate(
        known,
        n,
        noise_sd=noise_sd,
        grid=grid,
        random_state=seed,
        irrelevant=irrelevant,
        rotate=rotate,
    )
    data = data if truth else data.drop(columns="f")
    about = {"function": described(known), "n": n, "noise_sd": noise_sd}
    about |= {"irrelevant": irrelevant, "rotate": rotate}
    if out is not None:
        writing.write_table(data, out)
        note(f"Wrote {n:,} rows of {known.name}, with noise sd {noise_sd:g}, to {out}.")
    if as_json:
        print_json(about | ({"data": data.to_dict("list")} if out is None else {"out": out}))
    elif out is None:
        sys.stdout.writelines(writing.csv_blocks(data))


def described(function: KnownFunction) -> dict[str, object]:
    return {"name": function.name, "d": function.d, "s": function.s, "p": index(function.p)}


def index(p: float) -> float | str:
    """An index of a Besov space or a norm, as JSON can hold it: JSON has no infinity."""
    return "inf" if p == math.inf else p


def source_file(function: str) -> str | None:
    """The Python file in FILE.py:NAME, which no output may overwrite."""
    stem, found, _ = function.rpartition(".py:")
    return f"{stem}.py" if found else None


def number(text: str | None, name: str) -> float | None:
    """A decimal, a fraction such as 1/3, or inf."""
    if text is None:
        return None
    try:
        return float(Fraction(text)) if "/" in text else float(text.replace("∞", "inf"))
    except (ValueError, ArithmeticError):
        raise InputError(f"{name} must be a number, a fraction or inf, not {text!r}.") from None


def whole_numbers(entries: list[str], name: str) -> list[int]:
    """The values in lists such as "100,300". A range such as "256..1024" doubles at each step."""
    values = set()
    for part in ",".join(entries).split(","):
        try:
            ends = [Decimal(end) for end in part.split("..")]
            if len(ends) > 2 or not 1 <= ends[0] <= ends[-1] < 10**15 or any(e % 1 for e in ends):
                raise ValueError
        except (ValueError, ArithmeticError):
            raise InputError(
                f"{name} must be whole numbers, as in 256,1024 or 256..4096, not {part!r}."
            ) from None
        value, last = int(ends[0]), int(ends[-1])
        while value < last:
            values.add(value)
            value *= 2
        values.add(last)
    return sorted(values)


def _list_functions(as_json: bool) -> None:
    built_in = studies.FUNCTIONS.values()
    rows = [described(f) | {"rate": f.rate, "description": f.description} for f in built_in]
    if as_json:
        print_json(rows)
        return
    print_table(
        ["name", "d", "s", "p", "-s/(2s+d)", ""],
        [list(row.values()) for row in rows],
        title="Each function lies in the Besov space with this s and p, and q = inf.",
    )
