"""The time to predict one row, beside scikit-learn's, and the cost of refusing a huge table.

python benchmarks/tables.py [--only row|limits]
"""

from __future__ import annotations

import argparse
import gzip
import lzma
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import openpyxl
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor
from threadpoolctl import threadpool_limits

import besovnet

# Each file is read in a process of its own, whose peak memory is then that of the reading.
READ = """
import re, sys, time
from besovnet import InputError
from besovnet.tables.reading import read_table
start = time.process_time()
try:
    outcome = f"read {read_table(sys.argv[1], ['y']).training_data('y').X.shape}"
except InputError:
    outcome = "refused"
peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1000
print(f"{outcome} in {time.process_time() - start:.2f} CPU s, {peak:.0f} MB")
"""


def milliseconds(models: list[Any], row: Any) -> np.ndarray:
    """Each model's median CPU time for one row. They take turns, and so share any disturbance."""
    times = np.empty((200, len(models)))
    for turn, j in np.ndindex(times.shape):
        start = time.process_time()
        models[j].predict(row)
        times[turn, j] = time.process_time() - start
    return 1000 * np.median(times, axis=0)


def one_row() -> None:
    rng = np.random.default_rng(0)
    array = rng.random((1000, 100))
    a, b, c, d, e = array[:, :5].T  # Friedman's function
    y = rng.normal(10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e)
    numbers = pd.DataFrame(array).add_prefix("x")
    kinds = {f"x{j}": pd.Categorical(rng.choice(list("abcd"), 1000)) for j in range(90, 100)}
    cases = {"array": array, "frame": numbers, "ten categories": numbers.assign(**kinds)}
    for name, X in cases.items():
        models = [
            besovnet.BesovRegressor(random_state=0, n_jobs=1),
            HistGradientBoostingRegressor(),
        ]
        ours, theirs = milliseconds([model.fit(X, y) for model in models], X[:1])
        print(f"One row, {name}: {ours:.2f} ms against {theirs:.2f} ms; ratio {ours / theirs:.2f}")


def limits(folder: Path) -> None:
    block = b"1,2\n" * 2**22
    (folder / "small.csv").write_text("x,y\n1,2\n3,5\n")
    with gzip.open(folder / "2.1 GiB.gz", "wb", 1) as file:
        file.writelines([block] * 135)
    # In these two, nothing tells the size before they are unpacked.
    (folder / "2.1 GiB in parts.gz").write_bytes(gzip.compress(block) * 135)
    (folder / "2.1 GiB.xz").write_bytes(lzma.compress(block, preset=0) * 135)
    names = ",".join(["y", *(f"x{j}" for j in range(20_000))])
    (folder / "20,001 columns.csv").write_text(names + ("\n1" + ",1.5" * 20_000) * 200)
    book = openpyxl.Workbook()
    for row in [("x", "y"), *((j, j * j) for j in range(2000))]:
        book.active.append(row)
    book.active["XFD5"] = "stray"
    book.save(folder / "stray cell in XFD.xlsx")
    for path in sorted(folder.iterdir()):
        print(f"{path.name}: ", end="", flush=True)
        subprocess.run([sys.executable, "-c", READ, path], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["row", "limits"])
    only = parser.parse_args().only
    warnings.simplefilter("ignore", besovnet.BesovWarning)
    if only != "limits":
        with threadpool_limits(1):
            one_row()
    if only != "row":
        with tempfile.TemporaryDirectory() as folder:
            limits(Path(folder))


if __name__ == "__main__":
    main()
