"""Run besovnet and its peers side by side, one fit at a time, each in a fresh process.

    python benchmarks/compare.py --install-peers --uci FOLDER
    python benchmarks/compare.py blocks doppler --methods besovnet gp --replicates 3-5
    python benchmarks/compare.py yacht --uci FOLDER --methods besovnet --set noise=varying

Each fit is appended to the results file, and one that is already there is not repeated, unless
besovnet's source has changed since. A method skips the problems that it does not suit.
summarise.py turns the file into a table and a plot.

FOLDER holds NAME.csv (a header, the target last) and NAME.test-rows.txt (one split a line, its
test rows counted from 0). A table's replicates are its splits.
"""

from __future__ import annotations

import argparse
import ast
import csv
import hashlib
import io
import itertools
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import problems
from methods import METHODS

import besovnet
from besovnet.errors import InputError
from besovnet.estimator import settings as estimator_settings

HERE = Path(__file__).resolve().parent
RESULTS = HERE / "results" / "compare.csv"
KEY = ["problem", "rows", "replicate", "method"]
SCORES = ["rmse", "log_score", "cover_y", "cover_f", "rhat"]
COSTS = ["seconds", "cpu_seconds", "peak_mb"]
COLUMNS = [*KEY, *SCORES, *COSTS, "version"]

_PEERS = HERE.parent / ".venv-peers"
_IN_THIS_ENVIRONMENT = ("besovnet", "forest", "gp")
_FITTING_CODE = ("encoding", "engines", "estimator", "likelihoods", "model", "posterior")


class FailedFit(Exception):
    """One method failed on one problem. The others still run."""


def read_results(path: Path) -> list[dict[str, str]]:
    """The file's rows, without a last one that was cut short."""
    text = path.read_text(encoding="utf-8") if path.exists() else ""
    reader = csv.DictReader(io.StringIO(text[: text.rfind("\n") + 1]))
    if text and reader.fieldnames != COLUMNS:
        raise InputError(f"{path} is not a results file of compare.py. Name another.")
    return list(reader)


def append_result(path: Path, row: dict[str, Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    whole_lines = path.read_bytes().rfind(b"\n") + 1 if path.exists() else 0
    with open(path, "a", encoding="utf-8", newline="") as file:
        file.truncate(whole_lines)
        writer = csv.DictWriter(file, COLUMNS, lineterminator="\n")
        if not whole_lines:
            writer.writeheader()
        writer.writerow({k: f"{v:.6g}" if isinstance(v, float) else v for k, v in row.items()})


def source_version() -> str:
    """besovnet's version, with a digest of the code that a fit runs."""
    root = Path(besovnet.__file__).parent
    files = sorted(file for folder in _FITTING_CODE for file in (root / folder).rglob("*.py"))
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
    return f"{besovnet.__version__}+{digest[:8]}"


def fit(
    python: Path, method: str, problem: problems.Problem, settings: dict, timeout: float | None
) -> dict[str, Any]:
    """One fit's scores and costs. The method never sees the test rows' y."""
    with tempfile.TemporaryDirectory() as folder:
        data, out = Path(folder, "data.npz"), Path(folder, "prediction.npz")
        np.savez(data, X=problem.X, y=problem.y, X_test=problem.X_test)
        command = [python, HERE / "methods.py", method, data, out, repr(settings)]
        try:
            done = subprocess.run(command, capture_output=True, errors="replace", timeout=timeout)
        except subprocess.TimeoutExpired:
            raise FailedFit(f"stopped after {timeout:g} s") from None
        if done.returncode:
            raise FailedFit((done.stderr.splitlines() or [f"exit {done.returncode}"])[-1])
        prediction = dict(np.load(out))
    costs = {name: prediction.pop(name).item() for name in [*COSTS, "version"]}
    if not all(np.isfinite(values).all() for values in prediction.values()):
        raise FailedFit("its predictions are not finite")
    return problems.score(problem, prediction) | costs


def compare(options: argparse.Namespace) -> int:
    """Run every fit that the results file lacks, and return the number that failed."""
    settings = dict(options.set)
    model = besovnet.BesovRegressor().set_params(**settings)
    estimator_settings.checked(model.get_params(deep=False))
    label = " ".join(["besovnet", *(f"{name}={settings[name]}" for name in sorted(settings))])
    names = options.problems or [*problems.SYNTHETIC, *(problems.TABLES if options.uci else ())]
    if not options.problems and not options.uci:
        print("The tables are left out, because --uci names no folder.", file=sys.stderr)
    for name in names:  # find a missing table or split now, not hours in
        problems.load(name, max(options.replicates), 2, options.uci)
    pythons = _pythons(options)
    finished = {
        (row["version"] if row["method"] == label else None, *(row[column] for column in KEY))
        for row in read_results(options.results)
    }

    failures, compiled_for = 0, None
    for replicate, name, rows in itertools.product(options.replicates, names, options.rows):
        problem = problems.load(name, replicate, rows, options.uci)
        for method, python in pythons.items():
            ours = method == "besovnet"
            key = [name, len(problem.y), replicate, label if ours else method]
            version = source_version() if ours else None
            if (version, *map(str, key)) in finished or not METHODS[method].suits(*problem.X.shape):
                continue
            heading = f"{name}, {key[1]} rows, replicate {replicate}, {key[3]}:"
            try:
                if ours and compiled_for != version:
                    _compile(python, settings)
                    compiled_for = version
                row = fit(python, method, problem, settings if ours else {}, options.timeout)
            except FailedFit as failure:
                print(f"{heading} FAILED: {failure}", file=sys.stderr, flush=True)
                failures += 1
                continue
            row |= dict(zip(KEY, key, strict=True)) | {"version": version or row["version"]}
            append_result(options.results, row)
            print(f"{heading} RMSE {row['rmse']:.4g} in {row['seconds']:.1f} s", flush=True)
    return failures


def _compile(python: Path, settings: dict[str, Any]) -> None:
    """Fill the disk cache of the sparse engine, which a user does once. JAX compiles every time."""
    if settings.get("engine", "sparse") == "sparse":
        fit(python, "besovnet", problems.load("sine", 0, 32), settings | {"draws": 10}, None)


def _pythons(options: argparse.Namespace) -> dict[str, Path]:
    """The interpreter for each chosen method."""
    peers = options.peers_python
    if options.install_peers:
        if not peers.exists():
            subprocess.run([sys.executable, "-m", "venv", peers.parent.parent], check=True)
        subprocess.run([peers, "-m", "pip", "install", "-r", HERE / "peers.txt"], check=True)
    here = Path(sys.executable)
    pythons = {name: here if name in _IN_THIS_ENVIRONMENT else peers for name in options.methods}
    if not all(python.exists() for python in pythons.values()):
        raise InputError(f"There is no {peers}. Add --install-peers, or give --peers-python.")
    return pythons


def replicates(text: str) -> range:
    first, dash, last = text.partition("-")
    chosen = range(int(first), int(last) + 1) if dash else range(int(first))
    if not chosen:
        raise ValueError
    return chosen


def rows(text: str) -> int:
    if int(text) < 2:
        raise ValueError
    return int(text)


def setting(text: str) -> tuple[str, Any]:
    name, value = text.split("=", 1)
    if name not in besovnet.BesovRegressor().get_params(deep=False):
        raise ValueError
    try:
        return name, ast.literal_eval(value)
    except (ValueError, SyntaxError):
        return name, value


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    every = ", ".join([*problems.SYNTHETIC, *problems.TABLES])
    add("problems", nargs="*", help=f"default: {every}; or any table in FOLDER")
    usual = [name for name in METHODS if name != "bde-long"]
    about = f"default: {', '.join(usual)}; there is also bde-long"
    add("--methods", nargs="+", choices=METHODS, default=usual, metavar="METHOD", help=about)
    add("--replicates", type=replicates, default="3", help="a count (default: 3), or as in 3-5")
    add("--rows", nargs="+", type=rows, default=[None], help="training rows, if not the usual")
    about = "a setting of BesovRegressor"
    add("--set", type=setting, action="append", default=[], metavar="NAME=VALUE", help=about)
    add("--uci", type=Path, metavar="FOLDER", help="the folder of tables")
    add("--results", type=Path, default=RESULTS, help="default: benchmarks/results/compare.csv")
    add("--timeout", type=float, metavar="SECONDS", help="give up on a fit after this long")
    add("--peers-python", type=Path, default=_PEERS / "bin/python", help="default: in .venv-peers")
    add("--install-peers", action="store_true", help="first install the peers there")
    options = parser.parse_args(arguments)
    try:
        failures = compare(options)
    except (InputError, OSError) as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit("Stopped. The same command resumes.")
    if failures:
        sys.exit(f"{failures} of the fits failed. The same command tries them again.")


if __name__ == "__main__":
    main()
