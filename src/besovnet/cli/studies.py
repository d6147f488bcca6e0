"""`besovnet study`."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from besovnet import report, studies
from besovnet.cli import functions, options
from besovnet.cli.options import Settings, option
from besovnet.cli.output import note, print_json, print_table, say
from besovnet.errors import InputError
from besovnet.tables.files import check_outputs, image_format, save_plot

if TYPE_CHECKING:
    from besovnet.studies.results import Slope, Study

_HEADINGS = {
    "n": "n",
    "distance": "draws",
    "distance_of_mean": "mean",
    "epsilon_n": "eps_n",
    "mass_outside": "outside",
    "M_95": "M_95",
    "coverage": "coverage",
    "rhat": "R-hat",
    "N": "N",
    "seconds": "seconds",
}
_LEGEND = """
draws, mean: the distance ||f - f0||_n of the posterior's draws on average, and of its mean.
coverage: of f0 by the pointwise 95% band. R-hat: of f(x), the median over the points."""


def study(
    function: functions.Function,
    *,
    sizes: Annotated[
        list[str] | None,
        option("N", "The rows: 200,800, or doubling as in the default, 256..4096.", "--n"),
    ] = None,
    replicates: Annotated[int, typer.Option(metavar="N", help="Data sets at each n.")] = 5,
    noise_sd: functions.NoiseSd = None,
    known_noise: Annotated[
        bool, typer.Option("--known-noise", help="Tell the fit the noise's sd.")
    ] = False,
    learn_size: Annotated[
        bool,
        typer.Option("--learn-size", help="Keep s and p from the theorem's fit, so it learns N."),
    ] = False,
    radius: Annotated[
        float, typer.Option("--M", metavar="M", help="Report the mass outside M times eps_n.")
    ] = 1.0,
    d: functions.Inputs = None,
    s_by_input: Annotated[
        str | None, option("S,S", "Your function's smoothness along each input.")
    ] = None,
    irrelevant: functions.Irrelevant = 0,
    rotate: functions.Rotate = False,
    results: Annotated[
        str | None, option("FILE", "Keep each finished fit here, and resume from it.")
    ] = None,
    plot: Annotated[str | None, option("FILE", "Write the plot, as .png, .svg or .pdf.")] = None,
    as_json: options.Json = False,
    settings: Settings,
    scheduler: Annotated[str | None, option("ADDRESS", "Fit on this Dask scheduler.")] = None,
) -> None:
    """Measure how fast the posterior contracts on a known function as n grows.

    --s and --p give the class of your own function, and so the rate to compare with. The fit is
    told them only with --architecture theorem, and then not with --learn-size.
    """
    check_outputs({"--results": results, "--plot": plot}, [functions.source_file(function)])
    if plot is not None:
        image_format(plot)
    p = None if settings.s is None and settings.p == math.inf else settings.p
    each = None
    if s_by_input is not None:
        each = tuple(functions.number(s, "--s-by-input") or 0.0 for s in s_by_input.split(","))
    known = studies.formulas.read_function(function, d=d, s=settings.s, p=p, s_by_input=each)
    if learn_size and settings.architecture != "theorem":
        raise InputError("--learn-size is for the theorem's network. Add --architecture theorem.")
    told = settings.architecture == "theorem" and not learn_size
    settings = replace(settings, s=known.s if told else None, p=known.p if told else math.inf)
    model = settings.model(settings.named_family() or options.usual_family(has_labels=False))
    try:
        outcome = studies.study(
            known,
            functions.whole_numbers(sizes or ["256..4096"], "--n"),
            replicates=replicates,
            model=model,
            noise_sd=noise_sd,
            known_noise=known_noise,
            M=radius,
            results=results,
            n_jobs=settings.jobs,
            scheduler=scheduler,
            random_state=settings.seed or 0,
            progress=lambda done, total: note(f"{done} of {total} fits done"),
            irrelevant=irrelevant,
            rotate=rotate,
        )
    except KeyboardInterrupt:
        advice = f"The same command resumes from the fits in {results}."
        if results is None:
            advice = "With --results FILE, a study keeps its finished fits and can resume."
        raise KeyboardInterrupt(f"Stopped. {advice}") from None
    if as_json:
        print_json(outcome.to_dict())
    else:
        _print(outcome)
    if plot is not None:
        save_plot(report.plot_contraction(outcome), plot)
        note(f"Wrote {plot}.")


def _print(outcome: Study) -> None:
    function, rate = outcome.function, outcome.rate
    table = outcome.table.filter(list(_HEADINGS))
    table = table.round({"coverage": 3, "rhat": 2, "N": 1, "seconds": 1})
    table = table.dropna(axis=1, how="all")
    replicates = outcome.table["replicates"].max()
    print_table(
        [_HEADINGS[name] for name in table],
        table.itertuples(index=False),
        title=f"{function.name}{_among(outcome)}, with noise sd {outcome.noise_sd:g}: the "
        f"average over {replicates} data set{'s' * int(replicates > 1)} at each n.",
    )
    say(_LEGEND)
    if "N" in table:
        say("N: the posterior median of the network's size. Theorem 3 does not cover learning it.")
    if rate is not None:
        say(
            f"outside: the posterior mass beyond M eps_n, at M = {outcome.M:g}. "
            "M_95: the M that leaves 5% outside.\n"
            "eps_n is the theorem's rate, whose constant is open. It is not an error bar."
        )
    if not all(fit.exact for fit in outcome.fits):
        say("This sampler only approximates the posterior.")
    say(f"\nSlope of the draws' distance:  {_slope(outcome.slope)}")
    say(f"Slope of the mean's distance:  {_slope(outcome.slope_of_mean)}")
    if rate is None:
        say("Give the function's smoothness with --s to compare these with the theorem.")
        return
    say(f"The rate, -s/(2s+d):           {rate:.3f} for s = {function.s:.4g}, d = {outcome.inputs}")
    if not math.isclose(anisotropic := outcome.anisotropic_rate or rate, rate):
        each = ", ".join(f"{s:.4g}" for s in function.s_by_input or [function.s] * function.d)
        rest = " and inf for the rest" * bool(outcome.irrelevant)
        say(f"The anisotropic rate:          {anisotropic:.3f} for s_j = {each}{rest}")
        say("That is -t/(2t+1) with t = 1/sum(1/s_j). Theorem 3 does not promise it.")
    if not outcome.class_is_admitted:
        say(
            f"Theorem 3 needs s > d(1/p - 1/2), which fails for p = {function.p:g}, so it does not "
            "promise -s/(2s+d) here."
        )
    if outcome.slope.high < rate:
        say("The draws' slope is steeper than -s/(2s+d), which is the worst case in the class.")
    elif outcome.reaches_rate:
        say("-s/(2s+d) lies within the interval of the draws' slope.")
    elif outcome.reaches_rate is not None:
        say("Over this range of n, the draws' slope is shallower than -s/(2s+d).")


def _among(outcome: Study) -> str:
    if not (outcome.irrelevant or outcome.rotate):
        return ""
    return f" within {outcome.inputs} {'rotated ' * outcome.rotate}inputs"


def _slope(slope: Slope) -> str:
    if math.isnan(slope.estimate):
        return "unknown: it takes at least two values of n"
    if math.isnan(slope.low):
        return f"{slope.estimate:.3f} (too few fits for an interval)"
    return f"{slope.estimate:.3f} (95% interval {slope.low:.3f} to {slope.high:.3f})"
