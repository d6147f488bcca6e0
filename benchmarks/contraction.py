"""The contraction studies of docs/theory-results.md: their tables and their figures.

python benchmarks/contraction.py theorem FOLDER   # told neither s nor σ, against told both
python benchmarks/contraction.py inputs FOLDER    # one function within 1, 10 and 100 inputs

Each finished fit is kept in FOLDER, so a stopped run resumes, and more replicates or rows extend
it. After a change to the sampler, start in a new folder.
"""

from __future__ import annotations

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from besovnet import BesovRegressor
from besovnet.report import plot_contraction
from besovnet.studies import FUNCTIONS, study

IMAGES = Path(__file__).parents[1] / "docs" / "images"
DOUBLING = [256, 512, 1024, 2048, 4096, 8192, 16384]
S, P = 0.9, 1  # a class that holds all three functions, and in which the theorem's L is 3
# Piecewise linear fits gain nothing from smoothness beyond s = 2, so the sine is held to that.
TRUTHS = FUNCTIONS["blocks"], FUNCTIONS["cusp"], replace(FUNCTIONS["sine"], s=2)


def theorem_cases():
    untold = {"model": BesovRegressor(architecture="theorem")}
    told = {"model": BesovRegressor(architecture="theorem", s=S, p=P), "known_noise": True}
    for function in TRUTHS:
        yield f"{function.name}, told neither", function, DOUBLING, untold
        yield f"{function.name}, told both", function, DOUBLING, told


def inputs_cases():
    cusp = replace(FUNCTIONS["cusp"], s=0.75, p=2)  # with p = 2 the theorem admits any d
    yield "1 input", cusp, DOUBLING[:5:2], {}
    for rotate in (False, True):
        for d in (10, 100):
            label = f"{d} inputs" + ", rotated" * rotate
            yield label, cusp, DOUBLING[:5:2], {"irrelevant": d - 1, "rotate": rotate}


def print_study(label, outcome):
    columns = ["n", "distance", "distance_of_mean", "mass_outside", "coverage", "rhat"]
    table = outcome.table.filter([*columns, "N", "N_low", "N_high", "seconds"])
    print(f"\n{label}\n{table.round(4).to_string(index=False)}")
    print("slope {:.2f} ({:.2f} to {:.2f})".format(*outcome.slope), end="; ")
    print(f"rate {outcome.rate:.3f}, anisotropic {outcome.anisotropic_rate:.3f}", flush=True)


def print_comparison(found):
    """Print a Markdown table. Both fits of a function see the same data, and "worst" is over n."""
    print(
        "\n| Fit | Slope, with its 95% interval | Minimax | Distance over the told fit's (worst) "
        "| R-hat of f (worst) | Coverage at 95% (worst) | N at the least and the largest n |"
        "\n| --- | --- | ---: | ---: | ---: | ---: | --- |"
    )
    for label, outcome in found.items():
        table, ratio, sizes = outcome.table, "", ""
        if "N" in table:
            ends = table.iloc[[0, -1]][["N", "N_low", "N_high"]].to_numpy()
            sizes = ", ".join("{:.0f} ({:.0f} to {:.0f})".format(*end) for end in ends)
            if told := found.get(label.replace("neither", "both")):
                ratios = table["distance"] / told.table["distance"]
                ratio = f"{np.exp(np.log(ratios).mean()):.2f} ({ratios.max():.2f})"
        cells = [
            label,
            "{:.2f} ({:.2f} to {:.2f})".format(*outcome.slope),
            f"{outcome.rate:.2f}",
            ratio,
            f"{table['rhat'].mean():.2f} ({table['rhat'].max():.2f})",
            f"{table['coverage'].mean():.0%} ({table['coverage'].min():.0%})",
            sizes,
        ]
        print(f"| {' | '.join(cells)} |".replace("-", "−"))


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("study", choices=["theorem", "inputs"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default="", help="run the cases whose label holds this text")
    parser.add_argument("--most-rows", type=int, default=DOUBLING[-1])
    parser.add_argument("--replicates", type=int, default=2)
    parser.add_argument("--jobs", type=int, default=-1)
    arguments = parser.parse_args(argv)
    cases = theorem_cases() if arguments.study == "theorem" else inputs_cases()
    cases = [case for case in cases if arguments.only in case[0]]
    if not cases or arguments.most_rows < DOUBLING[0]:
        parser.error("--only and --most-rows leave nothing to fit")
    arguments.folder.mkdir(parents=True, exist_ok=True)
    found, effort = {}, {"replicates": arguments.replicates, "n_jobs": arguments.jobs}
    for label, function, sizes, options in cases:
        results = arguments.folder / f"{label.replace(',', '').replace(' ', '-')}.jsonl"
        sizes = [n for n in sizes if n <= arguments.most_rows]
        found[label] = study(function, sizes, results=results, **options, **effort)
        print_study(label, found[label])
    if arguments.study == "theorem":
        print_comparison(found)
    # Only the theorem's whole study replaces the manual's picture.
    is_whole = not arguments.only and arguments.most_rows >= DOUBLING[-1]
    is_whole &= arguments.study == "theorem"
    picture = (IMAGES if is_whole else arguments.folder) / f"contraction-{arguments.study}.png"
    plot_contraction(found).savefig(picture, dpi=150)
    print(f"\nWrote {picture}.")


if __name__ == "__main__":
    main()
