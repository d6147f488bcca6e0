"""`besovnet smoothness`."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

from besovnet.cli import functions
from besovnet.cli.options import Reading, option, remarks_of
from besovnet.cli.output import print_json, print_table, say
from besovnet.errors import InputError

if TYPE_CHECKING:
    import numpy as np

    from besovnet.theory.smoothness import Smoothness

_SOURCE_HELP = (
    "A table or .npy array of samples on a regular grid; a file that `besovnet fit` wrote; or a "
    f"function. {functions.FUNCTION_HELP}"
)
_FILE_NAME = re.compile(r".*\.[A-Za-z]\w*")


def smoothness(
    source: Annotated[str, typer.Argument(metavar="SOURCE", help=_SOURCE_HELP)],
    *,
    p: Annotated[str, typer.Option("--p", metavar="P,P", help="The norms to use.")] = "1,2,inf",
    s: Annotated[str | None, option("S", "Also give the Besov norm for this s.", "--s")] = None,
    q: Annotated[str, typer.Option("--q", metavar="Q", help="The Besov norm's q.")] = "inf",
    order: Annotated[
        int | None, option("R", "The differences' order (default: 4; 2 for a model).")
    ] = None,
    scales: Annotated[str | None, option("J..J", "Estimate s on the scales 2^-j.")] = None,
    d: functions.Inputs = None,
    points: Annotated[int | None, option("N", "A function's grid points on each axis.")] = None,
    target: Annotated[str | None, option("COLUMN", "A table's values (default: y).")] = None,
    inputs: Annotated[
        list[str] | None, option("A,B", "A table's coordinates, or the input of a model's curve.")
    ] = None,
    as_json: functions.Json = False,
    reading: Reading,
) -> None:
    """The modulus of smoothness, an estimate of s, and the Besov norm."""
    from besovnet.theory.smoothness import besov_norm

    indices = [functions.number(part, "--p") or 0.0 for part in p.split(",")]
    norm_s, norm_q = functions.number(s, "--s"), functions.number(q, "--q") or 0.0
    chosen = {"scales": _scales(scales)} | ({} if order is None else {"order": order})
    values, estimate = _open(source, d, points, target, inputs or [], reading)
    results = []
    for index in indices:
        found = estimate(p=index, **chosen)
        result = vars(found) | {"s": functions.index(found.s), "p": functions.index(index)}
        if norm_s is not None:
            result["norm"] = besov_norm(values, norm_s, index, norm_q)
        results.append(result)
    if as_json:
        norm = None if norm_s is None else {"s": norm_s, "q": functions.index(norm_q)}
        print_json({"source": source, "grid": values.shape, "norm": norm, "estimates": results})
    else:
        _print(results, values.shape, None if s is None else f"norm (s = {s}, q = {q})")


def _open(
    source: str,
    d: int | None,
    points: int | None,
    target: str | None,
    inputs: list[str],
    reading: Reading,
) -> tuple[np.ndarray, Callable[..., Smoothness]]:
    """The values on a grid, and the way to estimate s from them."""
    from besovnet.studies.formulas import read_function
    from besovnet.studies.functions import FUNCTIONS
    from besovnet.studies.grids import grid_samples
    from besovnet.theory.smoothness import estimate_smoothness, grid_values

    is_file = source == "-" or os.path.exists(source) or _FILE_NAME.fullmatch(source)
    samples: Any
    if source.lower() in FUNCTIONS or source.endswith(".py") or not is_file:
        samples = read_function(source, d=d)
    elif _is_model(source):
        from besovnet import load
        from besovnet.studies.curves import fitted_curve, fitted_smoothness

        if len(inputs) > 1 or (d, points, target) != (None, None, None):
            raise InputError("A model's curve takes one name in --inputs, and no grid or target.")
        model, column = load(source), inputs[0] if inputs else None
        return fitted_curve(model, column), partial(fitted_smoothness, model, column)
    elif source.lower().endswith(".npy"):
        samples = _array(source)
    else:
        table = reading.read(source, [target] if target else [])
        with remarks_of(table):
            samples = grid_samples(table, target, inputs)
        target, inputs = None, []
    if target or inputs:
        raise InputError(f"--target and --inputs name columns, and {source} has none.")
    values = grid_values(samples, d, points)
    return values, partial(estimate_smoothness, values)


def _is_model(path: str) -> bool:
    """A model file is a zip archive, and unlike a workbook begins with its own document."""
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        start = file.read(64)
    return start.startswith(b"PK") and b"besovnet" in start


def _array(path: str) -> np.ndarray:
    import numpy as np

    try:
        return np.asarray(np.load(path, mmap_mode="r"))
    except (ValueError, EOFError):
        raise InputError(f"{path} is not a whole .npy file of numbers. Save it again.") from None


def _scales(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (found := re.fullmatch(r"(\d{1,3})\.\.(\d{1,3})", text.strip())):
        raise InputError(f"--scales must be the first and last j, as in 4..10, not {text!r}.")
    return int(found[1]), int(found[2])


def _print(results: list[dict[str, Any]], shape: tuple[int, ...], norm: str | None) -> None:
    labels = [f"p = {float(result['p']):g}" for result in results]
    print_table(
        ["j", *labels],
        [[j, *row] for j, row in enumerate(zip(*(r["moduli"] for r in results), strict=True))],
        title=f"The modulus of smoothness of order {results[0]['order']} at the scale 2^-j, on "
        f"{' × '.join(f'{n:,}' for n in shape)} points:",
    )
    say()
    print_table(
        ["", "s", "standard error", "scales j", *([norm] if norm else [])],
        [
            [
                label,
                round(float(result["s"]), 2),
                round(result["standard_error"], 3),
                "{} to {}".format(*result["scales"]),
                *([result["norm"]] if norm else []),
            ]
            for label, result in zip(labels, results, strict=True)
        ],
    )
    remarks = [
        f"{label}: {text}"
        for label, result in zip(labels, results, strict=True)
        for text in result["notes"]
    ]
    if norm:
        remarks.append(
            "On a grid every norm is finite. Past the estimated s it grows with the grid."
        )
    if remarks:
        say("\n" + "\n".join(remarks))
