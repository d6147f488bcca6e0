"""The dense engine's accuracy and cost, with either sampler.

python benchmarks/dense.py friedman100 kin8nm --uci FOLDER
python benchmarks/dense.py sine friedman100 --samplers mclmc nuts --chains 2 --replicates 1
"""

from __future__ import annotations

import argparse
import time
from pathlib import Path

import pandas as pd
from problems import Problem, load, score

from besovnet import BesovRegressor


def measure(problem: Problem, **settings: object) -> dict[str, float]:
    """The scores of one fit. Its time leaves out compilation, which a first short fit pays."""
    model = BesovRegressor(engine="dense", random_state=0, **settings)
    BesovRegressor(**model.get_params() | {"chains": 1, "draws": 1}).fit(problem.X, problem.y)
    wall, cpu = time.perf_counter(), time.process_time()
    model.fit(problem.X, problem.y)
    times = {"wall": time.perf_counter() - wall, "cpu": time.process_time() - cpu}
    prediction = {
        "f": model.sample_function(problem.X_test),
        "sd": model.sample_noise_sd(problem.X_test),
        "chains": model.draws_.chains,
    }
    return score(problem, prediction) | times


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("problems", nargs="+")
    parser.add_argument("--uci", type=Path, help="holds NAME.csv and NAME.test-rows.txt")
    parser.add_argument("--replicates", type=int, default=3)
    parser.add_argument("--samplers", nargs="+", default=["mclmc"])
    parser.add_argument("--chains", type=int)
    options = parser.parse_args()
    for name in options.problems:
        problems = [load(name, r, uci=options.uci) for r in range(options.replicates)]
        for sampler in options.samplers:
            fits = [measure(p, sampler=sampler, chains=options.chains) for p in problems]
            means = pd.DataFrame(fits).mean().items()
            print(name, sampler, *(f"{key}={value:.3g}" for key, value in means), flush=True)
