"""`besovnet design`, `check-prior` and `check-fit`."""

from __future__ import annotations

import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import besovnet
from besovnet import theory
from besovnet.cli import theory_options as options
from besovnet.cli.options import Json
from besovnet.cli.output import print_json, print_table, say
from besovnet.errors import InputError

if TYPE_CHECKING:
    from besovnet.theory.conditions import Condition
    from besovnet.theory.sizing import Design
    from besovnet.theory.verdicts import PriorCheck

_ANSWERS = {
    "proved": "yes, by proof",
    "refuted": "no, by proof",
    "numerically consistent": "yes, by its trend",
    "numerically inconsistent": "no, by its trend",
    "inconclusive": "cannot tell",
}


def design(
    *,
    n: Annotated[
        str | None, typer.Option("--n", metavar="INTEGER", help="Rows, such as 100 or 1e26.")
    ] = None,
    space: options.Space,
    epsilon_below: Annotated[
        str | None,
        typer.Option(
            metavar="NUMBER",
            help="Find the n from which on the rate ε_n stays below this. Without --n, the design "
            "is for that n.",
        ),
    ] = None,
    json: Json = False,
) -> None:
    """Compute the network and the rate that the theorem prescribes."""
    crossing = (
        None if epsilon_below is None else theory.n_for_epsilon(epsilon_below, space.d, space.s)
    )
    if n is None and crossing is None:
        raise InputError("Give the number of rows with --n, or a target rate with --epsilon-below.")
    found = space.design(crossing if n is None else n)
    if json:
        print_json(found.to_dict() | ({} if crossing is None else {"n_for_epsilon": crossing}))
        return
    print_table(["Quantity", "Value", "Meaning"], _design_rows(found), title=options.setting(found))
    say("\nε_n is a rate for the limit of many rows, up to a constant. It is not an error bar.")
    if crossing is not None:
        say(f"ε_n stays below {epsilon_below} from n = {crossing:,} on.")


def _design_rows(at: Design) -> list[tuple[str, str, str]]:
    from besovnet.theory.exact import show

    rows = [
        ("w", at.w, "d(1/p − 1/2)₊"),
        ("ν", float("inf") if at.nu is None else at.nu, "(s − w) / 2w"),
        ("Ξ", at.Xi, "the exponent in B"),
        ("N", at.N, "spline terms: ⌈n^(d/(2s+d))⌉"),
        ("W₀", at.W0, "units for each term"),
        ("log₁₀ τ", at.log10_tau, "the accuracy of each term"),
        ("L", at.L, f"affine maps: {show(at.L_over_log_n)} log n"),
        ("W", at.W, f"width: {at.W_over_N:,} N"),
        ("S", at.S, f"non-zero parameters: {show(at.S_over_N_log_n)} N log n"),
        ("B", at.B, "the bound on a parameter: c·N^Ξ"),
        ("T", at.T, "parameters in all"),
        ("ε_n", at.epsilon_n, "the contraction rate: the minimax rate times log^1.5 n"),
        ("minimax rate", at.minimax_rate, f"n^{show(at.rate_exponent)}"),
        ("nε_n²", at.n_eps2, "the scale of every exponent in the proof"),
        ("a_n", at.a_n, "the spike's half-width, at most: (16)"),
        ("log η_n", at.log_eta_n, "−K nε_n² / S"),
        ("log covering", at.log_covering, "(9) at ε_n / 36"),
        ("tail exponent", at.arratia_gordon_exponent, "T·H(S/T, η_n S/T): (15)"),
    ]
    memory = ("memory", _bytes(at.memory_bytes), "one copy of the parameters, in float64")
    return [*((name, show(value, 6), meaning) for name, value, meaning in rows), memory]


def _bytes(count: int) -> str:
    from besovnet.theory.exact import show

    for power, unit in enumerate(("kB", "MB", "GB", "TB", "PB", "EB"), 1):
        if count < 999.5 * 1000**power:
            return f"{count / 1000**power:.3g} {unit}"
    return f"{show(count)} bytes"


def check_prior(
    name: options.PriorName,
    *,
    n: options.Rows,
    space: options.Space,
    K0: Annotated[
        float | None, typer.Option("--K0", help="Pass or fail (19) at this n against this K₀ > 4.")
    ] = None,
    max_r18: Annotated[
        float | None, typer.Option(help="Pass or fail (18) at this n against this constant.")
    ] = None,
    max_r18_prime: Annotated[
        float | None, typer.Option(help="Pass or fail (18′) at this n against this constant.")
    ] = None,
    json: Json = False,
) -> None:
    """Calibrate a prior, and check it against the theorem's conditions."""
    found = space.design(n)
    check = theory.check_prior(name, found, K0=K0, max_r18=max_r18, max_r18_prime=max_r18_prime)
    if json:
        print_json({"name": name} | check.to_dict())
    else:
        _print_check(name, check)


def _print_check(name: str, check: PriorCheck) -> None:
    from besovnet.theory.exact import show
    from besovnet.theory.verdicts import LABELS

    say(f"{name} at {options.setting(check.design)}\nCalibrated: {check.prior}\n")
    print_table(
        ["Condition", "Met as n grows?", "At this n"],
        [
            [LABELS[key], _ANSWERS[check.family[key].verdict], _at_this_n(condition)]
            for key, condition in check.conditions.items()
        ],
    )
    say()
    for key, condition in check.conditions.items():
        exact = (
            "" if condition.exponent is None else f"; its numerator is {show(condition.exponent)}"
        )
        remedy = f" {condition.remedy}" if condition.remedy not in check.summary else ""
        _paragraph(f"{LABELS[key]} asks that {condition.statement}{exact}.{remedy}")
    say()
    print_table(
        ["log n", "R18", "R18′", "R19"],
        [[show(value) for value in point.values()] for point in check.trend[::4]],
    )
    say()
    answer = {True: "meets", False: "does not meet", None: "may or may not meet"}
    _paragraph(
        f"Verdict: {check.verdict}. {name} {answer[check.meets_conditions]} the conditions. "
        + check.summary
    )


def _at_this_n(condition: Condition) -> str:
    """A condition on the limit cannot hold or fail at one n, unless the user gave a constant."""
    from besovnet.theory.exact import show

    if condition.holds is None or condition.margin is None:
        return condition.detail
    outcome = "holds" if condition.holds else "fails"
    return f"{outcome} (margin {show(condition.margin)}): {condition.detail}"


def _paragraph(text: str, indent: int = 2) -> None:
    say(textwrap.fill(text, 100, subsequent_indent=" " * indent, break_on_hyphens=False))


def check_fit(
    model: Annotated[Path, typer.Argument(help="A model saved by `besovnet fit`.")],
    *,
    s: Annotated[
        str | None,
        typer.Option("--s", metavar="NUMBER", help="The smoothness. Default: the model's, if any."),
    ] = None,
    p: Annotated[
        str | None,
        typer.Option("--p", metavar="NUMBER", help="The Besov index p. Default: the model's."),
    ] = None,
    m: options.Degree = None,
    K: options.TailConstant = 5,
    json: Json = False,
) -> None:
    """List which of the theorem's hypotheses a fitted model meets."""
    found = theory.check_fit(besovnet.load(model), s, p, m, K)
    if json:
        print_json(found.to_dict())
        return
    for item in found:
        _paragraph(f"{item.status:<9}  {item.name}: {item.detail}.", indent=11)
    say()
    _paragraph(found.summary, indent=0)
