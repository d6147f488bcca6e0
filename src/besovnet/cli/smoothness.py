"""`besovnet smoothness`."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

import besovnet
from besovnet import studies, theory
from besovnet.cli import functions
from besovnet.cli.options import Json, Reading, option, remarks_of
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


class _Source(NamedTuple):
    """Values on a grid, and functions that estimate their smoothness in all and by input.

    A model of several inputs has a curve along each of them, but no grid.
    """

    values: np.ndarray | None
    estimate: Callable[..., Smoothness] | None
    by_input: dict[str, Callable[..., Smoothness]]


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
        list[str] | None, option("A,B", "A table's coordinates, or the inputs of a model's curves.")
    ] = None,
    as_json: Json = False,
    reading: Reading,
) -> None:
    """The modulus of smoothness, an estimate of s in all and for each input, and the Besov norm."""
    indices = [functions.number(part, "--p") or 0.0 for part in p.split(",")]
    norm_s, norm_q = functions.number(s, "--s"), functions.number(q, "--q") or 0.0
    chosen = {"scales": _scales(scales)} | ({} if order is None else {"order": order})
    values, estimate, by_input = _open_source(source, d, points, target, inputs or [], reading)
    if norm_s is not None and values is None:
        raise InputError("The norm is that of one curve. Name its input with --inputs.")
    results = []
    if values is not None and estimate is not None:
        for index in indices:
            results.append(_record(estimate(p=index, **chosen)))
            if norm_s is not None:
                results[-1]["norm"] = theory.besov_norm(values, norm_s, index, norm_q)
    along = [_along_inputs(by_input, index, chosen) for index in indices if by_input]
    shape = None if values is None else values.shape
    if as_json:
        norm = None if norm_s is None else {"s": norm_s, "q": functions.index(norm_q)}
        about = {"source": source, "grid": shape, "norm": norm}
        print_json(about | {"estimates": results, "by_input": along})
        return
    if shape:
        _print(results, shape, None if s is None else f"norm (s = {s}, q = {q})")
    if shape and along:
        say()
    if along:
        _print_by_input(along)


def _record(found: Smoothness) -> dict[str, Any]:
    return vars(found) | {"s": functions.index(found.s), "p": functions.index(found.p)}


def _along_inputs(
    by_input: dict[str, Callable[..., Smoothness]], p: float, chosen: dict[str, Any]
) -> dict[str, Any]:
    found = {name: estimate(p=p, **chosen) for name, estimate in by_input.items()}
    each = [one.s for one in found.values()]
    return {
        "p": functions.index(p),
        "inputs": {name: _record(one) for name, one in found.items()},
        "effective_s": functions.index(theory.smoothness.effective_smoothness(each)),
        "anisotropic_rate": theory.smoothness.anisotropic_rate(each),
    }


def _open_source(
    source: str,
    d: int | None,
    points: int | None,
    target: str | None,
    inputs: list[str],
    reading: Reading,
) -> _Source:
    is_file = source == "-" or os.path.exists(source) or _FILE_NAME.fullmatch(source)
    samples: Any
    names: list[str] = []
    if source.lower() in studies.FUNCTIONS or source.endswith(".py") or not is_file:
        samples = studies.formulas.read_function(source, d=d)
    elif _is_model(source):
        if (d, points, target) != (None, None, None):
            raise InputError("A model's curves take names in --inputs, and no grid or target.")
        return _open_model(source, inputs)
    elif source.lower().endswith(".npy"):
        samples = _array(source)
    else:
        table = reading.read(source, [target] if target else [])
        with remarks_of(table):
            samples, names = studies.grids.grid_samples(table, target, inputs)
        target, inputs = None, []
    if target or inputs:
        raise InputError(f"--target and --inputs name columns, and {source} has none.")
    values = theory.smoothness.grid_values(samples, d, points)
    estimate = partial(theory.estimate_smoothness, values)
    if len(names) != values.ndim:
        names = [f"x{axis + 1}" for axis in range(values.ndim)]
    by_input = {name: partial(estimate, axis=axis) for axis, name in enumerate(names)}
    return _Source(values, estimate, dict(by_input) if values.ndim > 1 else {})


def _open_model(path: str, inputs: list[str]) -> _Source:
    model = besovnet.load(path)
    numeric = studies.curves.numeric_columns(model)
    # A column's own name may hold a comma.
    names = [n for entry in inputs for n in ([entry] if entry in numeric else entry.split(","))]
    by_input = {name: partial(studies.fitted_smoothness, model, name) for name in names or numeric}
    if len(by_input) > 1:
        return _Source(None, None, dict(by_input))
    ((name, estimate),) = by_input.items()
    return _Source(studies.fitted_curve(model, name), estimate, {})


def _is_model(path: str) -> bool:
    """Models and workbooks are both zip archives, but only a model's first member has our name."""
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
    rows, remarks = [], []
    for label, result in zip(labels, results, strict=True):
        s, error = round(float(result["s"]), 2), round(result["standard_error"], 3)
        scales = "{} to {}".format(*result["scales"])
        rows.append([label, s, error, scales, *([result["norm"]] if norm else [])])
        remarks += [f"{label}: {text}" for text in result["notes"]]
    print_table(["", "s", "standard error", "scales j", *([norm] if norm else [])], rows)
    if norm:
        remarks.append(
            "On a grid every norm is finite. Past the estimated s it grows with the grid."
        )
    if remarks:
        say("\n" + "\n".join(remarks))


def _print_by_input(along: list[dict[str, Any]]) -> None:
    def cell(found: dict[str, Any]) -> str:
        s = float(found["s"])
        return "inf" if s == math.inf else f"{s:.2f} ± {found['standard_error']:.2f}"

    print_table(
        ["s along", *(f"p = {float(at['p']):g}" for at in along)],
        [
            *([name, *(cell(at["inputs"][name]) for at in along)] for name in along[0]["inputs"]),
            ["t = 1/sum(1/s_j)", *(f"{float(at['effective_s']):.2f}" for at in along)],
            ["rate -t/(2t+1)", *(f"{at['anisotropic_rate']:.2f}" for at in along)],
        ],
        title="The smoothness along each input, with its standard error:",
    )
    remarks = [
        f"{name}, p = {float(at['p']):g}: {text}"
        for at in along
        for name, found in at["inputs"].items()
        for text in found["notes"]
    ]
    say("\n" + "\n".join([*remarks, "Theorem 3 does not promise this anisotropic rate."]))
