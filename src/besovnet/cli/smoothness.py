"""`besovnet smoothness`."""

import math
import os
import re
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

import besovnet
from besovnet import studies, theory
from besovnet.cli.options import Json, Reading, Text, Texts, Whole, argument, option, remarks_of
from besovnet.cli.output import print_json, print_table, say
from besovnet.cli.studies import FUNCTION_HELP, Inputs, number
from besovnet.errors import InputError
from besovnet.tables.wording import split_names

if TYPE_CHECKING:
    import numpy as np

# A source's values on a grid, and for each input a function that estimates the smoothness along it.
# A model of several inputs has a curve along each of them, but no grid.
_Source = tuple["np.ndarray | None", dict[str, Callable[..., Any]]]

_SOURCES = "Samples on a regular grid (a table or a .npy array), a saved model, or a function."
_FILE_NAME = re.compile(r".*\.[A-Za-z]\w*")


def smoothness(
    source: Annotated[str, argument("SOURCE", f"{_SOURCES} {FUNCTION_HELP}")],
    *,
    p: Annotated[str, typer.Option("--p", metavar="P,P", help="The norms to use.")] = "1,2,inf",
    s: Annotated[Text, option("S", "Also give the Besov norm for this s.", "--s")] = None,
    q: Annotated[str, typer.Option("--q", metavar="Q", help="The Besov norm's q.")] = "inf",
    order: Annotated[Whole, option("R", "The differences' order (default: 4; models: 2).")] = None,
    scales: Annotated[Text, option("J..J", "Estimate s on the scales 2^-j.")] = None,
    d: Inputs = None,
    points: Annotated[Whole, option("N", "A function's grid points on each axis.")] = None,
    target: Annotated[Text, option("COLUMN", "A table's values (default: y).")] = None,
    inputs: Annotated[Texts, option("A,B", "The columns to measure along.")] = None,
    as_json: Json = False,
    reading: Reading,
) -> None:
    """The modulus of smoothness, an estimate of s in all and for each input, and the Besov norm."""
    indices = [number(part, "--p") for part in p.split(",")]
    norm = None if s is None else {"s": number(s, "--s"), "q": number(q, "--q")}
    chosen = {"scales": _scales(scales)} | ({} if order is None else {"order": order})
    if not _is_model(source):
        values, along = _open_grid(source, d, points, target, inputs or [], reading)
    elif (d, points, target) == (None, None, None):
        values, along = _open_model(source, inputs or [])
    else:
        raise InputError("A model's curves take names in --inputs, and no grid or target.")
    if norm and values is None:
        raise InputError("The norm is that of one curve. Name its input with --inputs.")
    # With one input, the estimate along it is the overall one.
    overall = along.popitem()[1] if len(along) == 1 else partial(theory.estimate_smoothness, values)
    estimates, by_input = [], []
    for index in indices:
        if values is not None:
            size = {"norm": theory.besov_norm(values, norm["s"], index, norm["q"])} if norm else {}
            estimates.append(vars(overall(p=index, **chosen)) | size)
        if along:
            found = {name: vars(estimate(p=index, **chosen)) for name, estimate in along.items()}
            combined = theory.smoothness.anisotropic(one["s"] for one in found.values())
            by_input.append({"p": index, "inputs": found} | combined)
    if as_json:
        about = {"source": source, "grid": None if values is None else values.shape, "norm": norm}
        print_json(theory.exact.plain(about | {"estimates": estimates, "by_input": by_input}))
    else:
        _print([f"p = {index:g}" for index in indices], estimates, by_input)


def _open_grid(
    source: str, d: Whole, points: Whole, target: Text, inputs: list[str], reading: Reading
) -> _Source:
    is_file = source == "-" or os.path.exists(source) or _FILE_NAME.fullmatch(source)
    samples: Any
    names: list[str] = []
    if source.lower() in studies.FUNCTIONS or source.endswith(".py") or not is_file:
        samples = studies.formulas.read_function(source, d=d)
    elif source.lower().endswith(".npy"):
        samples = studies.grids.read_array(source)
    else:
        table = reading.read(source, [target] if target else [])
        with remarks_of(table):
            samples, names = studies.grids.grid_samples(table, target, inputs)
        target, inputs = None, []
    if target or inputs:
        raise InputError(f"--target and --inputs name columns, and {source} has none.")
    values = theory.smoothness.grid_values(samples, d, points)
    if len(names) != values.ndim:
        names = [f"x{axis + 1}" for axis in range(values.ndim)]
    estimate = partial(theory.estimate_smoothness, values)
    return values, {name: partial(estimate, axis=axis) for axis, name in enumerate(names)}


def _open_model(path: str, inputs: list[str]) -> _Source:
    model = besovnet.load(path)
    numeric = studies.curves.numeric_columns(model)
    names = list(dict.fromkeys(split_names(inputs, numeric) or numeric))
    curve = studies.fitted_curve(model, names[0]) if len(names) == 1 else None
    return curve, {name: partial(studies.fitted_smoothness, model, name) for name in names}


def _is_model(source: str) -> bool:
    """Models and workbooks are both zip archives, but only a model's first member has our name."""
    if source.lower() in studies.FUNCTIONS or not os.path.isfile(source):
        return False
    with open(source, "rb") as file:
        start = file.read(64)
    return start.startswith(b"PK") and b"besovnet" in start


def _scales(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (found := re.fullmatch(r"(\d{1,3})\.\.(\d{1,3})", text.strip())):
        raise InputError(f"--scales must be the first and last j, as in 4..10, not {text!r}.")
    return int(found[1]), int(found[2])


def _cell(found: dict[str, Any]) -> str:
    text = "{s:.2f} ± {standard_error:.3f} (j = {scales[0]} to {scales[1]})"
    return "inf" if found["s"] == math.inf else text.format_map(found)


def _print(labels: list[str], estimates: list[dict], by_input: list[dict]) -> None:
    """Print the moduli, and then the estimates of s. Each list has an entry for each p."""
    rows: list[list[str]] = []
    remarks: list[str] = []

    def add_row(name: str, row: list[dict]) -> None:
        rows.append([name, *(map(_cell, row))])
        for label, one in zip(labels, row, strict=True):
            remarks.extend(f"{name}, {label}: {text}" for text in one["notes"])

    if estimates:
        say(f"The modulus of smoothness of order {estimates[0]['order']} at the scale 2^-j:")
        moduli = zip(*(one["moduli"] for one in estimates), strict=True)
        print_table(["j", *labels], [[j, *row] for j, row in enumerate(moduli)])
        add_row("Overall", estimates)
        if "norm" in estimates[0]:
            rows.append(["Besov norm", *(f"{one['norm']:.4g}" for one in estimates)])
            remarks.append("Past the true s, the norm grows with the grid, but stays finite.")
    if by_input:
        for name in by_input[0]["inputs"]:
            add_row(name, [at["inputs"][name] for at in by_input])
        rows.append(["t = 1/sum(1/s_j)", *(f"{at['effective_s']:.2f}" for at in by_input)])
        rows.append(["rate -t/(2t+1)", *(f"{at['anisotropic_rate']:.2f}" for at in by_input)])
        remarks.append("Theorem 3 does not promise this anisotropic rate.")
    say("\nThe smoothness s, with its standard error and the scales that it rests on:")
    print_table(["", *labels], rows)
    if remarks:
        say("\n" + "\n".join(remarks))
