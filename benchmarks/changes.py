"""How well `changes` finds the steps of simulated series, beside binary segmentation.

    python benchmarks/changes.py [REPLICATES]

Each series has 150 rows. A change counts as found if a reported one lies within 5 rows of it, and
besovnet reports those that are more likely than not. The peer splits the mean under Schwarz's
penalty, with the noise's sd taken from the differences.
"""

from __future__ import annotations

import sys
import warnings

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import besovnet

ROWS, MARGIN = 150, 5
TIME = np.arange(ROWS)


def simulated(rng: np.random.Generator) -> dict[str, tuple[np.ndarray, list[int]]]:
    """Each kind of series, with the rows at which it really changes."""
    cuts = [int(rng.integers(30, 60)), int(rng.integers(90, 120))]
    steps, noise = 2.5 * (cuts[0] <= TIME) - 2.0 * (cuts[1] <= TIME), rng.standard_normal(ROWS)
    return {
        "steps": (steps + noise, cuts),
        "steps on a trend": (1.5 * steps + TIME / 20 + noise, cuts),
        "steps and outliers": (steps + rng.standard_t(2.5, ROWS) * 0.7, cuts),
        "smooth wave": (3 * np.sin(TIME / 20) + noise, []),
        "autocorrelated": (lfilter([1], [1, -0.7], noise), []),
    }


def ours(y: np.ndarray) -> list[float]:
    model = besovnet.BesovRegressor(random_state=0).fit(pd.DataFrame({"time": TIME * 1.0}), y)
    return list(model.changes(min_probability=0.5).location)


def binary_segmentation(y: np.ndarray) -> list[float]:
    penalty = 2 * np.log(len(y)) * (np.median(np.abs(np.diff(y))) / 0.954) ** 2

    def split(start: int, stop: int) -> list[float]:
        part, left = y[start:stop] - y[start:stop].mean(), np.arange(1, stop - start)
        gains = part.cumsum()[:-1] ** 2 * len(part) / (left * (len(part) - left))
        if not len(gains) or gains.max() < penalty:
            return []
        cut = start + 1 + int(gains.argmax())
        return [*split(start, cut), cut - 0.5, *split(cut, stop)]

    return split(0, len(y))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    records = []
    for seed in range(int(sys.argv[1]) if sys.argv[1:] else 3):
        for kind, (y, cuts) in simulated(np.random.default_rng(seed)).items():
            for method in (ours, binary_segmentation):
                reported = np.array(method(y))
                found = sum(np.any(np.abs(reported - cut) <= MARGIN) for cut in cuts)
                records.append((kind, method.__name__, len(cuts), found, len(reported) - found))
    table = pd.DataFrame(records, columns=["series", "method", "true", "found", "false"])
    print(table.groupby(["series", "method"], sort=False).sum().to_string())
