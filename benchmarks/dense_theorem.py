"""The theorem's own network on the Cantor function at n = 100, beside the engines' defaults.

python benchmarks/dense_theorem.py
"""

from __future__ import annotations

import resource
import time

import numpy as np

from besovnet import BesovRegressor
from besovnet.studies.functions import FUNCTIONS

ROWS, NOISE = 100, 0.2


def main() -> None:
    cantor, rng = FUNCTIONS["cantor"], np.random.default_rng(0)
    X, X_test = rng.random((ROWS, 1)), rng.random((1000, 1))
    scale = cantor.probe().std()
    y, truth = rng.normal(cantor(X) / scale, NOISE), cantor(X_test) / scale
    models = {
        "theorem": {"engine": "dense", "architecture": "theorem", "s": cantor.s, "noise": NOISE},
        "dense default": {"engine": "dense"},
        "sparse default": {},
    }
    print("model            RMSE  95% band  wall s   CPU s  peak GB so far")
    for name, settings in models.items():
        wall, cpu = time.perf_counter(), time.process_time()
        model = BesovRegressor(random_state=0, **settings).fit(X, y)
        draws = model.sample_function(X_test)
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        rmse = np.sqrt(np.mean((draws.mean(axis=0) - truth) ** 2))
        low, high = np.quantile(draws, [0.025, 0.975], axis=0, method="weibull")
        covered = np.mean((low <= truth) & (truth <= high))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9  # KiB on Linux
        print(
            f"{name:14} {rmse:6.3f} {covered:9.0%} {wall:7.0f} {cpu:7.0f} {peak:8.2f}", flush=True
        )
        if name == "theorem":
            print(
                f"  {model.specification_.architecture}, {model.specification_.layers[0].weights}"
            )


if __name__ == "__main__":
    main()
