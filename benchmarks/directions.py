"""Two hidden directions in 30 inputs: the error in f, beside a Gaussian process, BART and CatBoost.

python benchmarks/directions.py [ROWS]    # needs stochtree and catboost

The inputs are uniform, the directions are random, and the noise's sd is a fifth of f's.
"""

from __future__ import annotations

import sys
import time
import warnings

import methods
import numpy as np
import pandas as pd

SURFACES = {
    "kink and wave": lambda u, v: np.abs(u) + np.sin(3 * v),
    "saddle": lambda u, v: np.sin(2 * u) * np.cos(2 * v) + u * v,
    "cliff": lambda u, v: (u > 0.2) * (1 + v),
}
METHODS = (methods.besovnet, methods.gaussian_process, methods.stochtree, methods.catboost)


def main() -> None:
    rows, found = int(sys.argv[1]) if sys.argv[1:] else 1024, {}
    warnings.simplefilter("ignore")
    for seed, (name, surface) in enumerate(SURFACES.items(), 100):
        rng = np.random.default_rng(seed)
        X = rng.uniform(-1, 1, (rows + 2000, 30))
        f = surface(*(X @ np.linalg.qr(rng.normal(size=(30, 2)))[0]).T)
        y, truth = rng.normal(f, f.std() / 5)[:rows], f[rows:]
        for method in METHODS:
            began = time.process_time()
            draws = method(X[:rows], y, X[rows:])["f"]
            lower, upper = np.quantile(draws, [0.025, 0.975], axis=0, method="weibull")
            found[name, method.__name__] = {
                "error over sd": np.sqrt(np.mean((draws.mean(axis=0) - truth) ** 2)) / f.std(),
                "coverage": np.mean((lower < truth) & (truth < upper)) if len(draws) > 1 else None,
                "CPU seconds": time.process_time() - began,
            }
    print(pd.DataFrame(found).T.astype(float).round(3).to_string())


if __name__ == "__main__":
    main()
