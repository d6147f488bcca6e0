"""The sparse engine's costs: start-up, growth with rows and width, cores, vector instructions.

    python benchmarks/speed.py [start-up growth cores vectors]

Growth and cores are ratios within this run. The rest are times for this machine.
"""

from __future__ import annotations

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import problems
from compare import fit

from besovnet import BesovRegressor
from besovnet.engines.sparse.state import vectors as loops

ROWS = 1024
PROBLEMS = ("doppler", "friedman10")


def seconds(name: str, rows: int = ROWS, repeats: int = 1, **settings: object) -> float:
    """Time the quickest of several fits, once the compiled code is loaded."""
    problem, times = problems.load(name, 0, rows), []
    BesovRegressor(draws=1, verbose=False).fit(problem.X, problem.y)
    for _ in range(repeats):
        began = time.perf_counter()
        BesovRegressor(random_state=0, verbose=False, **settings).fit(problem.X, problem.y)
        times.append(time.perf_counter() - began)
    return min(times)


def start_up() -> None:
    times = []
    for _ in range(5):
        began = time.perf_counter()
        command = [Path(sys.executable).with_name("besovnet"), "--help"]
        subprocess.run(command, check=True, capture_output=True)
        times.append(time.perf_counter() - began)
    print(f"besovnet --help: {np.median(times):.2f} s")
    problem = problems.load("friedman10", 0, ROWS)
    with tempfile.TemporaryDirectory() as empty_cache:
        os.environ["NUMBA_CACHE_DIR"] = empty_cache
        for label in ("the first fit, which compiles", "a later fit, in a new process"):
            row = fit(Path(sys.executable), "besovnet", problem, {}, None)
            print(f"{label}: {row['seconds']:.1f} s, {row['peak_mb']:.0f} MB")
        del os.environ["NUMBA_CACHE_DIR"]


def growth() -> None:
    for name in PROBLEMS:
        usual = seconds(name, repeats=2, architecture=(2, 256))
        longer = seconds(name, 10 * ROWS) / usual
        wider = seconds(name, repeats=2, architecture=(2, 2560)) / usual
        print(f"{name}: ten times the rows, {longer:.1f} times as long; the width, {wider:.2f}")


def cores() -> None:
    for name in PROBLEMS:
        one, two = (seconds(name, repeats=3, chains=2, draws=150, n_jobs=jobs) for jobs in (1, 2))
        print(f"{name}: two chains are {one / two:.2f} times as fast on two cores as on one")


def vectors() -> None:
    """Read the widest vector of doubles from each hot loop's optimised LLVM code."""
    array, number = "float64[::1]", "float64"
    for loop, arguments in (
        (loops.dot, (array, array)),
        (loops.add_multiple, (array, number, array)),
        (loops.multiply, (array, array, array)),
        (loops.rectify, (array,)),
    ):
        loop.compile(f"({', '.join(arguments)},)")
        code = loop.inspect_llvm(loop.signatures[-1])
        widths = re.findall(r"(?:fmul|fadd|fcmp)[a-z ]* <(\d+) x double>", code)
        print(f"{loop.__name__}: {max(map(int, widths), default=1)} doubles an instruction")


PARTS = {"start-up": start_up, "growth": growth, "cores": cores, "vectors": vectors}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=f"default: {', '.join(PARTS)}")
    chosen = parser.parse_args().parts or list(PARTS)
    if unknown := set(chosen) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()!r}")
    for part in chosen:
        PARTS[part]()
