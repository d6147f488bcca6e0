"""The commands on a known function: `simulate`, `approximate` and `study`."""

import math
import sys
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import TYPE_CHECKING, Annotated, Any

import typer

from besovnet import report, studies, theory
from besovnet.cli.options import Json, Settings, Text, Texts, Whole, argument, option, switch
from besovnet.cli.output import note, print_json, print_table, say
from besovnet.errors import InputError
from besovnet.family_names import FOR_NUMBERS
from besovnet.tables.files import atomic_write, check_outputs, image_format, save_plot

if TYPE_CHECKING:
    from besovnet.studies.functions import KnownFunction
    from besovnet.studies.results import Slope, Study

FUNCTION_HELP = (
    "A built-in function (see `besovnet simulate --list`), a formula such as 'abs(x-0.5)^0.3' or "
    "'x1*x2', or FILE.py:NAME for a Python function of an array (rows, d)."
)
_Function = Annotated[str, argument("FUNCTION", FUNCTION_HELP)]
Inputs = Annotated[Whole, option("D", "The number of inputs of your own function.", "--d")]

# The columns of a study's printed table, and what each of them means.
_LEGEND = {
    "distance": "the draws' mean distance ||f - f0||_n from the true function",
    "distance_of_mean": "the distance of the posterior mean",
    "epsilon_n": "the theorem's rate, up to an unknown constant. It is not an error bar",
    "mass_outside": "the posterior mass beyond M times epsilon_n",
    "M_95": "the M that leaves 5% outside",
    "coverage": "the share of f0 within the pointwise 95% band",
    "rhat": "the R-hat of f(x), the median over the points",
    "N": "the posterior median of the network's size. Theorem 3 does not cover learning it",
}


@dataclass(frozen=True)
class Simulation:
    """How data are drawn from a known function."""

    noise_sd: Annotated[float | None, option("SD", "Noise sd (default: a fifth of f's).")] = None
    irrelevant: Annotated[int, option("K", "Add K inputs that the function ignores.")] = 0
    rotate: Annotated[bool, switch("--rotate", "Mix the inputs by a rotation.")] = False


def simulate(
    function: Annotated[Text, argument("FUNCTION", FUNCTION_HELP)] = None,
    *,
    n: Annotated[int, typer.Option("--n", metavar="N", help="The number of rows.")] = 1024,
    out: Annotated[Text, option("FILE", "Where to write (default: standard output).")] = None,
    seed: Annotated[Whole, option("N", "Makes the data repeatable.")] = None,
    grid: Annotated[bool, switch("--grid", "Space x evenly, not at random.")] = False,
    truth: Annotated[bool, switch("--truth", "Add the noiseless column f.")] = False,
    d: Inputs = None,
    simulation: Simulation,
    listing: Annotated[bool, switch("--list", "List the built-in functions.")] = False,
    as_json: Json = False,
) -> None:
    """Write noisy data from a known function as CSV."""
    from besovnet.tables import writing

    if listing:
        _list_functions(as_json)
        return
    if function is None:
        raise InputError("Name a function. `besovnet simulate --list` shows the built-in ones.")
    out = None if out == "-" else out
    check_outputs({"--out": out}, [_source_file(function)])
    known = studies.formulas.read_function(function, d=d)
    noise_sd = studies.functions.noise_level(known, simulation.noise_sd)
    chosen = vars(simulation) | {"n": n, "noise_sd": noise_sd}
    data = studies.simulate(known, grid=grid, random_state=seed, **chosen)
    data = data if truth else data.drop(columns="f")
    if out is not None:
        writing.write_table(data, out)
        note(f"Wrote {n:,} rows of {known.name}, with noise sd {noise_sd:g}, to {out}.")
    if as_json:
        result = {"data": data.to_dict("list")} if out is None else {"out": out}
        print_json({"function": _described(known), **chosen, **result})
    elif out is None:
        sys.stdout.writelines(writing.csv_blocks(data))


def _list_functions(as_json: bool) -> None:
    built_in = studies.FUNCTIONS.values()
    rows = [_described(f) | {"rate": f.rate, "description": f.description} for f in built_in]
    if as_json:
        print_json(rows)
        return
    say("Each function lies in the Besov space with this s and p, and q = inf.")
    print_table(["name", "d", "s", "p", "-s/(2s+d)", ""], [list(row.values()) for row in rows])


def approximate(
    function: _Function,
    terms: Annotated[Texts, option("N", "B-splines, as in 16,64 or 16..512.", "--N")] = None,
    d: Inputs = None,
    s: Annotated[Text, option("S", "The smoothness of your own function.", "--s")] = None,
    p: Annotated[Text, option("P", "Its integrability (default: inf).", "--p")] = None,
    r: Annotated[str, typer.Option("--r", metavar="R", help="The error's norm, L^r.")] = "2",
    m: Annotated[Whole, option("M", "The spline degree (default: the least).", "--m")] = None,
    uniform: Annotated[bool, switch("--uniform", "Always use uniform knots.")] = False,
    out: Annotated[Text, option("FILE.npz", "Save the network of the largest N.")] = None,
    as_json: Json = False,
) -> None:
    """Build Lemma 6's ReLU network for a function: its size and its error.

    A range such as --N 16..512 doubles at each step.
    """
    check_outputs({"--out": out}, [_source_file(function)])
    given_s, given_p = number(s, "--s") if s else None, number(p, "--p") if p else None
    known = studies.formulas.read_function(function, d=d, s=given_s, p=given_p)
    space = theory.approximation.class_of(known, None, None, None, m, r)
    sizes = _whole_numbers(terms, "--N") if terms else _usual_terms(space.d, space.m)
    adaptive = False if uniform else None
    results = [theory.approximate(known, N, r=r, m=m, adaptive=adaptive) for N in sizes]
    if out is not None:
        _save(results[-1].network, out)
    records, rate = [result.to_dict() for result in results], -float(space.s) / space.d
    slope = studies.results.log_log_slope(sizes, [result.error for result in results]).estimate
    if as_json:
        about = {"function": _described(known), "r": theory.exact.plain(number(r, "--r"))}
        print_json(about | {"rate": rate, "slope": slope, "approximations": records})
        return
    knots = "chosen adaptively" if results[0].adaptive else "on uniform knots"
    say(f"{known.name} (d = {known.d}, s = {known.s:.4g}, p = {known.p:g}), with errors in L^{r}")
    say(f"B-splines of degree {space.m}, {knots}. (12) bounds B only up to a constant, here 1.")
    rows = []
    for one in records:
        compared = [one[source][letter] for letter in "LWSB" for source in ("network", "lemma")]
        rows.append([one["N"], one["terms"], one["error"], *compared])
    letters = ["L", "L (11)", "W", "W (11)", "S", "S (12)", "B", "B (12)"]
    print_table(["N", "splines", "error", *letters], rows)
    if not math.isnan(slope):
        say(f"\nThe error goes as N^{slope:.2f} here. Lemma 6 gives N^{rate:.2f} for large N.")


def _usual_terms(d: int, m: int) -> list[int]:
    """The default values of N. A uniform grid of K cells on each axis has (K + m)^d B-splines."""
    if d > 2:
        return [(cells + m) ** d for cells in (2, 3, 4)]
    doubling = (16, 32, 64, 128, 256, 512) if d == 1 else (64, 128, 256, 512, 1024)
    return [N for N in doubling if (1 + m) ** d <= N]


def _save(network: Any, path: str) -> None:
    import numpy as np

    from besovnet.model.network import NetworkStack

    arrays: dict[str, Any] = NetworkStack.of([network]).arrays()
    with atomic_write(path) as file:
        np.savez_compressed(file, **arrays)
    note(f"Wrote {path}. In Python: besovnet.model.network.NetworkStack(**numpy.load(path))[0]")


def study(
    function: _Function,
    *,
    n: Annotated[Texts, option("N", "Rows, as in 200,800 or 256..4096.", "--n")] = None,
    replicates: Annotated[int, typer.Option(metavar="N", help="Data sets at each n.")] = 5,
    known_noise: Annotated[bool, switch("--known-noise", "Give the fit σ.")] = False,
    learn_size: Annotated[bool, switch("--learn-size", "Let the fit learn N.")] = False,
    M: Annotated[float, option("M", "Give the mass beyond M·ε_n (default: 1).", "--M")] = 1.0,
    d: Inputs = None,
    s_by_input: Annotated[Text, option("S,S", "The smoothness along each input.")] = None,
    simulation: Simulation,
    results: Annotated[Text, option("FILE", "Keep the fits here, to resume from.")] = None,
    plot: Annotated[Text, option("FILE", "Write the plot, as .png, .svg or .pdf.")] = None,
    as_json: Json = False,
    settings: Settings,
    scheduler: Annotated[Text, option("ADDRESS", "Fit on this Dask scheduler.")] = None,
) -> None:
    """Measure how fast the posterior contracts on a known function as n grows.

    --s and --p give the class of your own function, and so the rate to compare with. The fit is
    told them only with --architecture theorem, and then not with --learn-size. A range of n doubles
    at each step, and the default is 256..4096.
    """
    check_outputs({"--results": results, "--plot": plot}, [_source_file(function)])
    if plot is not None:
        image_format(plot)
    p = None if settings.s is None and settings.p == math.inf else settings.p
    each = tuple(number(s, "--s-by-input") for s in s_by_input.split(",")) if s_by_input else None
    known = studies.formulas.read_function(function, d=d, s=settings.s, p=p, s_by_input=each)
    if learn_size and settings.architecture != "theorem":
        raise InputError("--learn-size is for the theorem's network. Add --architecture theorem.")
    told = settings.architecture == "theorem" and not learn_size
    settings = replace(settings, s=known.s if told else None, p=known.p if told else math.inf)
    try:
        found = studies.study(
            known,
            _whole_numbers(n or ["256..4096"], "--n"),
            replicates=replicates,
            model=settings.model(settings.named_family() or FOR_NUMBERS),
            known_noise=known_noise,
            M=M,
            results=results,
            n_jobs=settings.jobs,
            scheduler=scheduler,
            random_state=settings.seed or 0,
            progress=lambda done, total: note(f"{done} of {total} fits done"),
            **vars(simulation),
        )
    except KeyboardInterrupt:
        advice = "The same command resumes." if results else "A study can resume with --results."
        raise KeyboardInterrupt(f"Stopped. {advice}") from None
    if as_json:
        print_json(found.to_dict())
    else:
        _print(found)
    if plot is not None:
        save_plot(report.plot_contraction(found), plot)
        note(f"Wrote {plot}.")


def _print(found: "Study") -> None:
    function, rate = found.function, found.rate
    table = found.table.filter(["n", *_LEGEND, "seconds"]).dropna(axis=1, how="all")
    table = table.round({"coverage": 3, "rhat": 2, "N": 1, "seconds": 1})
    inputs = f"d = {found.inputs}{', rotated' if found.rotate else ''}"
    say(f"{function.name} ({inputs}), with noise sd {found.noise_sd:g} and M = {found.M:g}")
    say(f"Data sets averaged at each n: {found.table['replicates'].max()}")
    print_table(list(table), table.itertuples(index=False))
    say("\n" + "\n".join(f"{name}: {text}." for name, text in _LEGEND.items() if name in table))
    if not all(fit.exact for fit in found.fits):
        say("This sampler only approximates the posterior.")
    say(f"\nSlope of the draws' distance:  {_slope(found.slope)}")
    say(f"Slope of the mean's distance:  {_slope(found.slope_of_mean)}")
    if rate is None:
        say("Give the function's smoothness with --s to compare these with the theorem.")
        return
    say(f"The rate, -s/(2s+d):           {rate:.3f} for s = {function.s:.4g}, d = {found.inputs}")
    if not math.isclose(anisotropic := found.anisotropic_rate or rate, rate):
        each = ", ".join(f"{s:.4g}" for s in function.s_by_input or [function.s] * function.d)
        rest = " and inf for the rest" if found.irrelevant else ""
        say(f"The anisotropic rate:          {anisotropic:.3f} for s_j = {each}{rest}")
        say("That is -t/(2t+1) with t = 1/sum(1/s_j). Theorem 3 does not promise it.")
    if not found.class_is_admitted:
        say(f"Theorem 3 promises no rate here: s > d(1/p - 1/2) fails for p = {function.p:g}.")
    if found.slope.high < rate:
        say("The draws' slope is steeper than -s/(2s+d), which is the worst case in the class.")
    elif found.reaches_rate:
        say("-s/(2s+d) lies within the interval of the draws' slope.")
    elif found.reaches_rate is not None:
        say("Over this range of n, the draws' slope is shallower than -s/(2s+d).")


def _slope(slope: "Slope") -> str:
    if math.isnan(slope.estimate):
        return "unknown: it takes at least two values of n"
    if math.isnan(slope.low):
        return f"{slope.estimate:.3f} (too few fits for an interval)"
    return f"{slope.estimate:.3f} (95% interval {slope.low:.3f} to {slope.high:.3f})"


def _described(function: "KnownFunction") -> dict[str, object]:
    return theory.exact.plain({name: getattr(function, name) for name in ("name", "d", "s", "p")})


def _source_file(function: str) -> str | None:
    """The Python file in FILE.py:NAME, which no output may overwrite."""
    stem, found, _ = function.rpartition(".py:")
    return f"{stem}.py" if found else None


def number(text: str, name: str) -> float:
    """A decimal, a fraction such as 1/3, or inf."""
    try:
        return float(Fraction(text)) if "/" in text else float(text.replace("∞", "inf"))
    except (ValueError, ArithmeticError):
        raise InputError(f"{name} must be a number, a fraction or inf, not {text!r}.") from None


def _whole_numbers(entries: list[str], name: str) -> list[int]:
    """The values in lists such as "100,300". A range such as "256..1024" doubles at each step."""
    values = set()
    for part in ",".join(entries).split(","):
        start, _, end = part.partition("..")
        first, last = number(start, name), number(end or start, name)
        if not (1 <= first <= last < 1e15 and first.is_integer() and last.is_integer()):
            raise InputError(f"{name} takes whole numbers, as in 64,256 or 64..512, not {part!r}.")
        while first < last:
            values.add(int(first))
            first *= 2
        values.add(int(last))
    return sorted(values)
