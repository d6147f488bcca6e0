"""Time and peak memory of predicting a million rows from a default fit.

python benchmarks/prediction.py [--rows 1000000] [--noise constant]
"""

from __future__ import annotations

import argparse
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import besovnet


def timed(work: Callable[[], object]) -> tuple[float, float]:
    """Wall and CPU seconds."""
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    return time.perf_counter() - wall, time.process_time() - cpu


def peak_megabytes() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--noise", default="constant")
    arguments = parser.parse_args()

    rng = np.random.default_rng(0)
    X, new = rng.random((1024, 10)), rng.random((arguments.rows, 10))
    a, b, c, d, e = X[:, :5].T  # Friedman's function
    y = rng.normal(10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e, 1.0)
    model = besovnet.BesovRegressor(noise=arguments.noise, random_state=0).fit(X, y)
    draws, weights = len(model.draws_), len(model.draws_.networks.weights)
    print(f"{draws} draws of {weights / draws:.0f} live weights; {arguments.rows:,} new rows")

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model"
        saving, loading = timed(lambda: model.save(path)), timed(lambda: besovnet.load(path))
        size = path.stat().st_size / 1e6
    print(f"file {size:.1f} MB, saved in {saving[0]:.2f} s, loaded in {loading[0]:.2f} s")

    model.predict_interval(X)  # compile before anything is timed
    calls = {
        "predict": lambda: model.predict(new),
        "predict_interval": lambda: model.predict_interval(new),
        "predict_interval, credible": lambda: model.predict_interval(new, kind="credible"),
    }
    print(f"{'':28}{'wall s':>8}{'CPU s':>8}{'CPU ratio':>11}{'peak MB':>9}")
    first = 0.0
    for name, call in calls.items():
        wall, cpu = timed(call)
        first = first or cpu
        print(f"{name:28}{wall:8.1f}{cpu:8.1f}{cpu / first:11.2f}{peak_megabytes():9.0f}")


if __name__ == "__main__":
    main()
