"""besovnet beside a Gaussian process, as an emulator of simulators with and without noise.

    python benchmarks/emulation.py [SIMULATOR ...]

Each method has one core, and fits a Latin hypercube of 300 runs. Neither is told the noise, whose
variance is 0 or a tenth of the simulator's. The score is the CRPS of the draws of f at 1,000 other
points, in sds of f. The process is scikit-learn's, as in methods.py.
"""

from __future__ import annotations

import sys
import time
import warnings
from functools import partial

import methods
import numpy as np
import pandas as pd
from scipy.stats import gmean, qmc
from simulators import SIMULATORS, Simulator
from threadpoolctl import threadpool_limits

RUNS, TESTS = 300, 1000
METHODS = {"besovnet": partial(methods.besovnet, n_jobs=1), "gp": methods.gaussian_process}


def crps(draws: np.ndarray, truth: np.ndarray) -> float:
    """Twice the mean pinball loss of the draws' quantiles."""
    levels = (np.arange(len(draws))[:, None] + 0.5) / len(draws)
    errors = truth - np.sort(draws, axis=0)
    return 2 * float(np.mean(np.maximum(levels * errors, (levels - 1) * errors)))


def compare(simulator: Simulator, noise: float) -> dict[str, float]:
    rng, row = np.random.default_rng(0), {}
    X, X_test = map(qmc.LatinHypercube(len(simulator.ranges), seed=rng).random, (RUNS, TESTS))
    centre, sd = simulator(X_test).mean(), simulator(X_test).std()
    f, truth = ((simulator(each) - centre) / sd for each in (X, X_test))
    y = rng.normal(f, np.sqrt(noise))
    for name, method in METHODS.items():
        began = time.process_time()
        draws = method(X, y, X_test)["f"]
        row[f"{name} s"], row[name] = time.process_time() - began, crps(draws, truth)
        lower, upper = np.quantile(draws, [0.025, 0.975], axis=0, method="weibull")
        row[f"{name} covers"] = np.mean((lower <= truth) & (truth <= upper))
    return row | {"ratio": row["besovnet"] / row["gp"]}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    methods.besovnet(np.eye(9), np.arange(9), np.eye(9), draws=1)  # compiles, before any timing
    with threadpool_limits(1):
        rows = {
            (noise, name): compare(SIMULATORS[name], noise)
            for noise in (0.1, 0)
            for name in sys.argv[1:] or SIMULATORS
        }
    board = pd.DataFrame.from_dict(rows, orient="index").rename_axis(["noise", "simulator"])
    print(board.to_string(float_format="{:.3g}".format))
    print("The ratio's geometric mean:", board.groupby("noise").ratio.agg(gmean).round(2).to_dict())
