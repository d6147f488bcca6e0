"""`besovnet approximate`."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Annotated, Any

import typer

from besovnet import studies, theory
from besovnet.cli import functions
from besovnet.cli.options import Json, option
from besovnet.cli.output import note, print_json, print_table, say
from besovnet.tables.files import atomic_write, check_outputs

if TYPE_CHECKING:
    from besovnet.model.network import Network
    from besovnet.theory.approximation import Approximation

# The default values of N, by the number of inputs.
_USUAL_BUDGETS = {1: "16..512", 2: "64..1024"}


def approximate(
    function: functions.Function,
    budgets: Annotated[
        list[str] | None,
        option("N", "The number of B-splines: 64, or 16,64, or doubling as in 16..512.", "--N"),
    ] = None,
    d: functions.Inputs = None,
    s: Annotated[str | None, option("S", "The smoothness of your own function.", "--s")] = None,
    p: Annotated[str | None, option("P", "Its integrability (default: inf).", "--p")] = None,
    r: Annotated[str, typer.Option("--r", metavar="R", help="The error's norm, L^r.")] = "2",
    m: Annotated[int | None, option("M", "The spline degree (default: the least).", "--m")] = None,
    uniform: Annotated[
        bool, typer.Option("--uniform", help="Use uniform knots even where p < r.")
    ] = False,
    out: Annotated[str | None, option("FILE.npz", "Save the network of the largest N.")] = None,
    as_json: Json = False,
) -> None:
    """Build Lemma 6's ReLU network for a function: its size and its error."""
    check_outputs({"--out": out}, [functions.source_file(function)])
    given_s, given_p = functions.number(s, "--s"), functions.number(p, "--p")
    known = studies.formulas.read_function(function, d=d, s=given_s, p=given_p)
    degree = theory.approximation.class_of(known, None, None, None, m, r).m
    # A uniform grid of so many cells on each axis has this many B-splines.
    least, *cubes = ((degree + cells) ** known.d for cells in (1, 2, 3, 4))
    usual = _USUAL_BUDGETS.get(known.d, ",".join(map(str, cubes)))
    sizes = functions.whole_numbers(budgets or [usual], "--N")
    results = [
        theory.approximate(known, N, r=r, m=m, adaptive=False if uniform else None)
        for N in sizes
        if budgets or least <= N
    ]
    if out is not None:
        _save(results[-1].network, out)
    assert known.s is not None
    rate = -known.s / known.d
    errors = [result.error for result in results]
    slope = studies.results.log_log_slope([result.N for result in results], errors).estimate
    if as_json:
        print_json(
            {
                "function": functions.described(known),
                "r": functions.index(functions.number(r, "--r") or 0),
                "rate": rate,
                "slope": slope,
                "approximations": [result.to_dict() for result in results],
            }
        )
        return
    knots = "chosen adaptively" if results[0].adaptive else "on uniform knots"
    print_table(
        ["N", "splines", "error", "L", "L (11)", "W", "W (11)", "S", "S (12)", "B", "B (12)"],
        [_row(result) for result in results],
        title=f"{known.name} (d = {known.d}, s = {known.s:.4g}, p = {known.p:g}): B-splines of "
        f"degree {results[0].m}, {knots}; error in L^{r}.",
    )
    say("\n(12) bounds B only up to a constant, taken here as 1.")
    if not math.isnan(slope):
        say(f"The error goes as N^{slope:.2f} here. Lemma 6 gives N^{rate:.2f} for large N.")


def _row(result: Approximation) -> list[object]:
    about = result.to_dict()
    sizes = [about[source][letter] for letter in "LWSB" for source in ("network", "lemma")]
    return [result.N, result.terms, result.error, *sizes]


def _save(network: Network, path: str) -> None:
    import numpy as np

    from besovnet.model.network import NetworkStack

    arrays: dict[str, Any] = NetworkStack.of([network]).arrays()
    with atomic_write(path) as file:
        np.savez_compressed(file, **arrays)
    note(f"Wrote {path}. In Python: besovnet.model.network.NetworkStack(**numpy.load(path))[0]")
