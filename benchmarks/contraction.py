"""The contraction studies of docs/theory-results.md: their tables and their figures.

python benchmarks/contraction.py theorem FOLDER   # the theorem's posterior beside the default
python benchmarks/contraction.py inputs FOLDER    # one function within 1, 10 and 100 inputs

Each finished fit is kept in FOLDER, so a stopped run resumes, and more replicates extend it.
"""

from __future__ import annotations

import argparse
from dataclasses import replace
from pathlib import Path

from besovnet import BesovRegressor
from besovnet.report import plot_contraction
from besovnet.studies import FUNCTIONS, study

S, P = 0.9, 1  # a class that holds both functions, and in which the theorem's network is sparse
DOUBLING = [256, 512, 1024, 2048, 4096, 8192, 16384]


def theorem_cases():
    model = BesovRegressor(architecture="theorem", s=S, p=P)
    for name in ("blocks", "cusp"):
        function = replace(FUNCTIONS[name], s=S, p=P)
        yield f"{name}, theorem", function, DOUBLING, {"model": model, "known_noise": True}
        yield f"{name}, default", function, DOUBLING[::2], {}


def inputs_cases():
    cusp = replace(FUNCTIONS["cusp"], s=0.75, p=2)  # with p = 2 the theorem admits any d
    yield "1 input", cusp, DOUBLING[:5:2], {}
    for rotate in (False, True):
        for d in (10, 100):
            label = f"{d} inputs" + ", rotated" * rotate
            yield label, cusp, DOUBLING[:5:2], {"irrelevant": d - 1, "rotate": rotate}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("study", choices=["theorem", "inputs"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default="", help="run the cases whose label holds this text")
    parser.add_argument("--replicates", type=int, default=2)
    parser.add_argument("--jobs", type=int, default=-1)
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    cases = theorem_cases() if arguments.study == "theorem" else inputs_cases()
    found = {}
    for label, function, sizes, options in cases:
        if arguments.only not in label:
            continue
        results = arguments.folder / f"{label.replace(',', '').replace(' ', '-')}.jsonl"
        options |= {"replicates": arguments.replicates, "n_jobs": arguments.jobs}
        found[label] = outcome = study(function, sizes, results=results, **options)
        columns = ["n", "distance", "distance_of_mean", "mass_outside", "coverage", "rhat"]
        print(f"\n{label}\n{outcome.table[[*columns, 'seconds']].round(4).to_string(index=False)}")
        print("slope {:.2f} ({:.2f} to {:.2f})".format(*outcome.slope), end="; ")
        print(f"rate {outcome.rate:.3f}, anisotropic {outcome.anisotropic_rate:.3f}", flush=True)
    plot_contraction(found).savefig(
        arguments.folder / f"contraction-{arguments.study}.png", dpi=150
    )


if __name__ == "__main__":
    main()
