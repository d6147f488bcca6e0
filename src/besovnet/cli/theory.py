"""The theorem's commands: `design`, `check-prior`, `check-fit`, `lemmas` and `bound`.

Numbers arrive as text, so that 0.1, 1/3, 1e26 and 1e-500 all keep their exact value.
"""

from __future__ import annotations

import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import besovnet
from besovnet import theory
from besovnet.cli.options import Json
from besovnet.cli.output import print_json, print_table, say
from besovnet.errors import InputError

if TYPE_CHECKING:
    from besovnet.theory.conditions import Condition
    from besovnet.theory.sizing import Design

_ANSWERS = {
    "proved": "yes, by proof",
    "refuted": "no, by proof",
    "numerically consistent": "yes, by its trend",
    "numerically inconsistent": "no, by its trend",
    "inconclusive": "cannot tell",
}


def number(flag: str, meaning: str) -> Any:
    return typer.Option(flag, metavar="NUMBER", help=meaning)


def integer(flag: str, meaning: str) -> Any:
    return typer.Option(flag, metavar="INTEGER", help=meaning)


PriorName = Annotated[
    str,
    typer.Argument(
        metavar="NAME",
        help="spike-uniform, spike-student, gaussian-mixture, gaussian, laplace, student or "
        "horseshoe.",
    ),
]
Rows = Annotated[str, integer("--n", "Rows, such as 100 or 1e26.")]
Inputs = Annotated[str, integer("--d", "Inputs.")]
Degree = Annotated[str | None, integer("--m", "The spline degree. Default: the least admissible.")]
TailConstant = Annotated[float, number("--K", "The constant K > 4 in η_n.")]
_Depth = Annotated[str, integer("--L", "Affine maps: the hidden layers and one more.")]
_Width = Annotated[str, integer("--W", "The width.")]
_Bound = Annotated[str, number("--B", "The bound on every parameter.")]


@dataclass(frozen=True)
class Space:
    """The Besov space and the constants that, with the number of rows, fix the theorem's design."""

    d: Inputs
    s: Annotated[str, number("--s", "The smoothness, such as 0.63 or 2/3.")]
    p: Annotated[str, number("--p", "The Besov index p, or inf.")] = "inf"
    m: Degree = None
    K: TailConstant = 5
    c: Annotated[str, number("--bound-constant", "The constant c in B = c·N^Ξ.")] = "1"

    def design(self, n: Any) -> Design:
        return theory.design(n, self.d, self.s, self.p, self.m, self.K, self.c)


def setting(design: Design) -> str:
    """The arguments of a design, as in "n = 100, d = 1, ..."."""
    names = ("n", "d", "s", "p", "m", "K", "c")
    return ", ".join(f"{name} = {show(getattr(design, name), 6)}" for name in names)


def show(value: Any, digits: int = 4) -> str:
    """`theory.exact.show`, which is not imported above because it would slow down --help."""
    return theory.exact.show(value, digits)


def design(
    *,
    n: Annotated[str | None, integer("--n", "Rows, such as 100 or 1e26.")] = None,
    space: Space,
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
    crossing = None
    if epsilon_below is not None:
        crossing = theory.n_for_epsilon(epsilon_below, space.d, space.s)
    elif n is None:
        raise InputError("Give the number of rows with --n, or a target rate with --epsilon-below.")
    found = space.design(crossing if n is None else n)
    if json:
        print_json(found.to_dict() | ({} if crossing is None else {"n_for_epsilon": crossing}))
        return
    print_table(["Quantity", "Value", "Meaning"], _design_rows(found), title=setting(found))
    say("\nε_n is a rate for the limit of many rows, up to a constant. It is not an error bar.")
    if crossing is not None:
        say(f"ε_n stays below {epsilon_below} from n = {crossing:,} on.")


def _design_rows(at: Design) -> list[tuple[str, str, str]]:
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
    for power, unit in enumerate(("kB", "MB", "GB", "TB", "PB", "EB"), 1):
        if count < 999.5 * 1000**power:
            return f"{count / 1000**power:.3g} {unit}"
    return f"{show(count)} bytes"


def check_prior(
    name: PriorName,
    *,
    n: Rows,
    space: Space,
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
        return
    labels = theory.verdicts.LABELS
    say(f"{name} at {setting(check.design)}\nCalibrated: {check.prior}\n")
    print_table(
        ["Condition", "Met as n grows?", "At this n"],
        [
            [labels[key], _ANSWERS[check.family[key].verdict], _at_this_n(condition)]
            for key, condition in check.conditions.items()
        ],
    )
    say()
    for key, condition in check.conditions.items():
        exact = (
            "" if condition.exponent is None else f"; its numerator is {show(condition.exponent)}"
        )
        remedy = f" {condition.remedy}" if condition.remedy not in check.summary else ""
        _paragraph(f"{labels[key]} asks that {condition.statement}{exact}.{remedy}")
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
    if condition.holds is None or condition.margin is None:
        return condition.detail
    outcome = "holds" if condition.holds else "fails"
    return f"{outcome} (margin {show(condition.margin)}): {condition.detail}"


def _paragraph(text: str, indent: int = 2) -> None:
    say(textwrap.fill(text, 100, subsequent_indent=" " * indent, break_on_hyphens=False))


def check_fit(
    model: Annotated[Path, typer.Argument(help="A model saved by `besovnet fit`.")],
    *,
    s: Annotated[str | None, number("--s", "The smoothness. Default: the model's, if any.")] = None,
    p: Annotated[str | None, number("--p", "The Besov index p. Default: the model's.")] = None,
    m: Degree = None,
    K: TailConstant = 5,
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


def lemmas(
    name: PriorName = "spike-uniform",
    *,
    n: Rows,
    space: Space,
    sigma: Annotated[float, number("--sigma", "The noise sd.")] = 1,
    kappa: Annotated[str, number("--kappa", "Let the sieve hold κS large parameters.")] = "1",
    json: Json = False,
) -> None:
    """Set the proof's entropy, prior-mass and sieve bounds beside nε_n²."""
    design = space.design(n)
    found = theory.lemma3(name, design, sigma=sigma, kappa=kappa)
    if json:
        print_json({"name": name} | found.to_dict() | {"design": design.to_dict()})
        return
    mass, sieve = found.prior_mass, found.sieve
    say(f"{name} at {setting(design)}, σ = {show(found.sigma)}, κ = {show(found.kappa)}")
    say(f"nε_n² = {show(found.n_eps2, 6)}\n")
    needed = f"above C + 2/σ² = {show(found.needed_ratio, 6)}"
    conditions = [
        ("(6) log covering number, by (9)", found.entropy, found.entropy_ratio, "bounded"),
        ("(7) −log prior mass, by (30)", -mass.log_bound, found.prior_mass_ratio, "bounded, by C"),
        ("(8) −log mass off the sieve, by (31)", -sieve.log_bound, found.sieve_ratio, needed),
    ]
    print_table(
        ["Lemma 3", "Bound", "Bound / nε_n²", "The ratio must be"],
        [[label, show(size, 6), show(ratio, 6), need] for label, size, ratio, need in conditions],
    )
    say()
    steps = [
        ("(28) t, the room for each large parameter", mass.t),
        ("(29) log t·g(B)", mass.log_y),
        ("(30) log u", mass.log_u),
        ("(31) log T·v, for a parameter beyond B", sieve.log_too_large),
        ("(31) −T·H, for too many beyond a_n", sieve.log_too_many),
        ("(8) Cσ² + 2, the ratio needed as printed", found.needed_ratio_printed),
    ]
    print_table(["Step", "Value"], [[label, show(value, 6)] for label, value in steps])
    say(f"\nAt this n the sieve's bound is {'' if found.sieve_suffices else 'not '}small enough.")
    if found.least_kappa is None:
        say("No κ makes it so: the prior has too little density at B, or too much mass beyond it.")
    else:
        least = show(found.least_kappa, 6)
        say(f"It is from about κ = {least} on, and the entropy grows by that factor.")


def covering(
    *,
    epsilon: Annotated[str, number("--epsilon", "The radius of the balls.")],
    L: _Depth,
    W: _Width,
    S: Annotated[str, integer("--S", "The most parameters that may exceed a.")],
    B: _Bound,
    a: Annotated[str, number("--a", "The size up to which a parameter counts as zero.")] = "0",
    json: Json = False,
) -> None:
    """(9): the log covering number of the networks in the supremum norm."""
    bound = theory.log_covering_bound(epsilon, L, W, S, B, a)
    _print(json, log_covering_bound=("(9) log N(ε) is at most", bound))


def perturbation(
    *,
    epsilon: Annotated[str, number("--epsilon", "The most that any parameter moves.")],
    L: _Depth,
    W: _Width,
    B: _Bound,
    d: Inputs = "1",
    json: Json = False,
) -> None:
    """(13): how far the function can move when its parameters do."""
    bound = theory.perturbation_bound(epsilon, L, W, B, d)
    _print(json, perturbation_bound=("(13) f moves by at most", bound))


def binomial(
    *,
    trials: Annotated[str, integer("--trials", "The number of trials.")],
    a: Annotated[str, number("--a", "The share of successes to reach.")],
    p: Annotated[str, number("--p", "The chance of a success, below a.")],
    json: Json = False,
) -> None:
    """(14) and (15): the relative entropy, and the tail of a binomial count."""
    bound = theory.log_binomial_tail_bound(trials, a, p)
    _print(
        json,
        relative_entropy=("(14) H(a, p)", theory.relative_entropy(a, p)),
        log_binomial_tail_bound=("(15) log P(X ≥ a·trials) is at most", bound),
    )


def _print(json: bool, **results: tuple[str, Any]) -> None:
    if json:
        print_json({key: theory.exact.plain(value) for key, (_, value) in results.items()})
    else:
        rows = [[label, show(value, 10)] for label, value in results.values()]
        print_table(["Quantity", "Value"], rows)
