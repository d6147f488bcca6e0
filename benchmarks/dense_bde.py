"""The dense engine beside bde (sklearn-contrib-bde), on three UCI tables.

    python benchmarks/dense_bde.py UCI_FOLDER --bde-python PEERS/bin/python --results FILE.json

The folder holds NAME.csv (a header, the target last) and NAME.test-rows.txt (one split a line).
bde pins an old BlackJAX, so it needs an environment of its own. Every fit runs in a fresh
process, and its time includes imports, compilation and prediction. Fits already in the results
file are not repeated.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

TABLES = ("yacht", "energy", "concrete")
SPLITS = 3


def load_split(folder: Path, name: str, split: int) -> tuple[np.ndarray, ...]:
    """Training inputs and target, then test inputs and target."""
    table = np.loadtxt(folder / f"{name}.csv", delimiter=",", skiprows=1)
    listed = (folder / f"{name}.test-rows.txt").read_text().splitlines()[split]
    test = np.isin(np.arange(len(table)), np.array(listed.split(), int))
    return table[~test, :-1], table[~test, -1], table[test, :-1], table[test, -1]


def predict_dense(X: np.ndarray, y: np.ndarray, X_test: np.ndarray) -> np.ndarray:
    from besovnet import BesovRegressor

    return BesovRegressor(engine="dense", random_state=0).fit(X, y).predict(X_test)


def predict_bde(X: np.ndarray, y: np.ndarray, X_test: np.ndarray) -> np.ndarray:
    """The regression example of bde's README."""
    os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=8"
    from bde import BdeRegressor
    from bde.loss import GaussianNLL

    center, scale = X.mean(axis=0), X.std(axis=0) + 1e-8
    model = BdeRegressor(
        hidden_layers=[16, 16],
        n_members=8,
        seed=0,
        loss=GaussianNLL(),
        epochs=200,
        validation_split=0.15,
        lr=1e-3,
        weight_decay=1e-4,
        warmup_steps=5000,
        n_samples=2000,
        n_thinning=2,
        patience=10,
    )
    model.fit(x=(X - center) / scale, y=((y - y.mean()) / y.std())[:, None])
    return y.mean() + y.std() * np.asarray(model.predict((X_test - center) / scale))


def fit_here(tool: str, folder: Path, name: str, split: int) -> dict[str, float]:
    X, y, X_test, y_test = load_split(folder, name, split)
    wall, cpu = time.perf_counter(), time.process_time()
    predicted = {"dense": predict_dense, "bde": predict_bde}[tool](X, y, X_test)
    return {
        "rmse": float(np.sqrt(np.mean((predicted - y_test) ** 2))),
        "wall": time.perf_counter() - wall,
        "cpu": time.process_time() - cpu,
    }


def compare(folder: Path, pythons: dict[str, str], path: Path) -> None:
    results = json.loads(path.read_text()) if path.exists() else {}
    print("table     tool    RMSE  wall s   CPU s")
    for name in TABLES:
        for tool, python in pythons.items():
            keys = [f"{tool} {name} {split}" for split in range(SPLITS)]
            for key in keys:
                if key not in results:
                    command = [python, __file__, str(folder), "--fit", *key.split()]
                    output = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
                    results[key] = json.loads(output.splitlines()[-1])
                    path.write_text(json.dumps(results, indent=1))
            rmse, wall, cpu = np.mean([list(results[key].values()) for key in keys], axis=0)
            print(f"{name:9} {tool:5} {rmse:6.3f} {wall:7.1f} {cpu:7.1f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--bde-python", default=sys.executable)
    parser.add_argument("--results", type=Path, default=Path("dense_bde.json"))
    parser.add_argument("--tools", nargs="+", choices=["bde", "dense"], default=["bde", "dense"])
    parser.add_argument("--fit", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.fit:
        tool, name, split = options.fit
        print("\n" + json.dumps(fit_here(tool, options.folder, name, int(split))))
    else:
        known = {"bde": options.bde_python, "dense": sys.executable}
        compare(options.folder, {tool: known[tool] for tool in options.tools}, options.results)
