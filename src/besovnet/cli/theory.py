"""The theorem's commands: `design`, `check-prior`, `check-fit`, `lemmas` and `bound`.

Numbers arrive as text, so that 0.1, 1/3, 1e26 and 1e-500 all keep their exact value.
"""

import textwrap
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.filesize import decimal

import besovnet
from besovnet import theory
from besovnet.cli.options import Json, Model
from besovnet.cli.output import print_json, print_table, say
from besovnet.errors import InputError

if TYPE_CHECKING:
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


_PRIORS = "spike-uniform, spike-student, gaussian-mixture, gaussian, laplace, student or horseshoe."
PriorName = Annotated[str, typer.Argument(metavar="NAME", help=_PRIORS)]
Rows = Annotated[str, number("--n", "Rows, such as 100 or 1e26.")]
RowsIfAny = Annotated[str | None, number("--n", "Rows, such as 100 or 1e26.")]
Target = Annotated[str | None, number("--epsilon-below", "A target for ε_n.")]
Inputs = Annotated[str, number("--d", "Inputs.")]
Degree = Annotated[str | None, number("--m", "The spline degree. Default: the least admissible.")]
TailConstant = Annotated[float, number("--K", "The constant K > 4 in η_n.")]


@dataclass(frozen=True)
class Space:
    """The Besov space and the constants that, with the number of rows, fix the theorem's design."""

    d: Inputs
    s: Annotated[str, number("--s", "The smoothness, such as 0.63 or 2/3.")]
    p: Annotated[str, number("--p", "The Besov index p, or inf.")] = "inf"
    m: Degree = None
    K: TailConstant = 5
    c: Annotated[str, number("--bound-constant", "The constant c in B = c·N^Ξ.")] = "1"


def setting(design: "Design") -> str:
    """The arguments of a design, as in "n = 100, d = 1, ..."."""
    names = ("n", "d", "s", "p", "m", "K", "c")
    return ", ".join(f"{name} = {show(getattr(design, name), 6)}" for name in names)


def show(value: Any, digits: int = 4) -> str:
    """`theory.exact.show`, which is not imported above because it would slow down --help."""
    return theory.exact.show(value, digits)


def design(
    *, n: RowsIfAny = None, space: Space, epsilon_below: Target = None, json: Json = False
) -> None:
    """Compute the network and the rate that the theorem prescribes.

    --epsilon-below finds the n from which on ε_n stays below a target. That is then the default n.
    """
    crossing = None
    if epsilon_below is not None:
        crossing = theory.n_for_epsilon(epsilon_below, space.d, space.s)
    elif n is None:
        raise InputError("Give the number of rows with --n, or a target rate with --epsilon-below.")
    found = theory.design(crossing if n is None else n, **vars(space))
    if json:
        print_json(found.to_dict() | ({"n_for_epsilon": crossing} if crossing else {}))
        return
    print_table(["Quantity", "Value", "Meaning"], _design_rows(found), title=setting(found))
    say("\nε_n is a rate for the limit of many rows, up to a constant. It is not an error bar.")
    if crossing is not None:
        say(f"ε_n stays below {epsilon_below} from n = {crossing:,} on.")


def _design_rows(at: "Design") -> list[tuple[str, str, str]]:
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
    size = at.memory_bytes
    memory = decimal(size) if size < 10**21 else f"{show(size)} bytes"
    shown = [(name, show(value, 6), meaning) for name, value, meaning in rows]
    return [*shown, ("memory", memory, "one copy of the parameters, in float64")]


def check_prior(
    name: PriorName,
    n: Rows,
    space: Space,
    K0: Annotated[float | None, number("--K0", "Judge (19) at this n against K₀ > 4.")] = None,
    max_r18: Annotated[float | None, number("--max-r18", "Judge (18) by this limit.")] = None,
    max_r18_prime: Annotated[float | None, number("--max-r18-prime", "The same for (18′).")] = None,
    json: Json = False,
) -> None:
    """Calibrate a prior, and check it against the theorem's conditions."""
    found = theory.design(n, **vars(space))
    check = theory.check_prior(name, found, K0=K0, max_r18=max_r18, max_r18_prime=max_r18_prime)
    if json:
        print_json({"name": name} | check.to_dict())
        return
    rows, explanations = [], []
    for key, condition in check.conditions.items():
        label, at_n = theory.verdicts.LABELS[key], condition.detail
        # A condition on the limit holds or fails at one n only against the user's constant.
        if condition.holds is not None:
            outcome = "holds" if condition.holds else "fails"
            at_n = f"{outcome} (margin {show(condition.margin)}): {at_n}"
        rows.append([label, _ANSWERS[check.family[key].verdict], at_n])
        asks = f"{label} asks that {condition.statement}"
        if condition.exponent is not None:
            asks += f"; its numerator is {show(condition.exponent)}"
        remedy = "" if condition.remedy in check.summary else condition.remedy
        explanations.append(_wrapped(f"{asks}. {remedy}"))
    say(f"{name} at {setting(check.design)}\nCalibrated: {check.prior}\n")
    print_table(["Condition", "Met as n grows?", "At this n"], rows)
    say("\n" + "\n".join(explanations) + "\n")
    trend = [[show(value) for value in point.values()] for point in check.trend[::4]]
    print_table(["log n", "R18", "R18′", "R19"], trend)
    say("\n" + _wrapped(f"Verdict: {check.verdict}. {check.summary}"))


def _wrapped(text: str, indent: int = 2) -> str:
    return textwrap.fill(text, 100, subsequent_indent=" " * indent, break_on_hyphens=False)


def check_fit(
    model: Model,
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
        say(_wrapped(f"{item.status:<9}  {item.name}: {item.detail}.", indent=11))
    say("\n" + _wrapped(found.summary, indent=0))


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
    design = theory.design(n, **vars(space))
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
    rows = [[label, show(size, 6), show(ratio, 6), need] for label, size, ratio, need in conditions]
    print_table(["Lemma 3", "Bound", "Bound / nε_n²", "The ratio must be"], rows)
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


# The symbols of the inequalities, for the commands under `bound`.
_Depth = Annotated[str, number("--L", "Affine maps: the hidden layers and one more.")]
_Width = Annotated[str, number("--W", "The width.")]
_Bound = Annotated[str, number("--B", "The bound on every parameter.")]
_Size = Annotated[str, number("--S", "The most parameters that may exceed a.")]
_Spike = Annotated[str, number("--a", "The size up to which a parameter counts as zero.")]
_Radius = Annotated[str, number("--epsilon", "The radius of the balls.")]
_Move = Annotated[str, number("--epsilon", "The most that any parameter moves.")]
_Trials = Annotated[str, number("--trials", "The number of trials.")]
_Share = Annotated[str, number("--a", "The share of successes to reach.")]
_Chance = Annotated[str, number("--p", "The chance of a success, below a.")]


def covering(
    epsilon: _Radius, L: _Depth, W: _Width, S: _Size, B: _Bound, a: _Spike = "0", json: Json = False
) -> None:
    """(9): the log covering number of the networks in the supremum norm."""
    bound = theory.log_covering_bound(epsilon, L, W, S, B, a)
    _print(json, log_covering_bound=("(9) log N(ε) is at most", bound))


def perturbation(
    epsilon: _Move, L: _Depth, W: _Width, B: _Bound, d: Inputs = "1", json: Json = False
) -> None:
    """(13): how far the function can move when its parameters do."""
    bound = theory.perturbation_bound(epsilon, L, W, B, d)
    _print(json, perturbation_bound=("(13) f moves by at most", bound))


def binomial(trials: _Trials, a: _Share, p: _Chance, json: Json = False) -> None:
    """(14) and (15): the relative entropy, and the tail of a binomial count."""
    bound = "(15) log P(X ≥ a·trials) is at most", theory.log_binomial_tail_bound(trials, a, p)
    entropy = "(14) H(a, p) is", theory.relative_entropy(a, p)
    _print(json, relative_entropy=entropy, log_binomial_tail_bound=bound)


def _print(json: bool, **results: tuple[str, Any]) -> None:
    if json:
        print_json({key: theory.exact.plain(value) for key, (_, value) in results.items()})
    else:
        say("\n".join(f"{label} {show(value, 10)}" for label, value in results.values()))
