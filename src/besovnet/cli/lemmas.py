"""`besovnet lemmas` for a design, and `besovnet bound` for one inequality at any size."""

from __future__ import annotations

from typing import Annotated, Any

from besovnet import theory
from besovnet.cli import theory_options as options
from besovnet.cli.options import Json
from besovnet.cli.output import print_json, print_table, say
from besovnet.cli.theory_options import integer, number

_Depth = Annotated[str, integer("--L", "Affine maps: the hidden layers and one more.")]
_Width = Annotated[str, integer("--W", "The width.")]
_Bound = Annotated[str, number("--B", "The bound on every parameter.")]


def lemmas(
    name: options.PriorName = "spike-uniform",
    *,
    n: options.Rows,
    space: options.Space,
    sigma: Annotated[float, number("--sigma", "The noise sd.")] = 1,
    kappa: Annotated[str, number("--kappa", "Let the sieve hold κS large parameters.")] = "1",
    json: Json = False,
) -> None:
    """Set the proof's entropy, prior-mass and sieve bounds beside nε_n²."""
    from besovnet.theory.exact import show

    design = space.design(n)
    found = theory.lemma3(name, design, sigma=sigma, kappa=kappa)
    if json:
        print_json({"name": name} | found.to_dict() | {"design": design.to_dict()})
        return
    mass, sieve = found.prior_mass, found.sieve
    say(f"{name} at {options.setting(design)}, σ = {show(found.sigma)}, κ = {show(found.kappa)}")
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
    d: options.Inputs = "1",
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
    from besovnet.theory.exact import plain, show

    if json:
        print_json({key: plain(value) for key, (_, value) in results.items()})
    else:
        rows = [[label, show(value, 10)] for label, value in results.values()]
        print_table(["Quantity", "Value"], rows)
