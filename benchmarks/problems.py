"""The regression problems on which besovnet and its peers are compared, and the scores."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import stats
from scipy.special import logsumexp

from besovnet.errors import InputError
from besovnet.posterior.mixing import rhat
from besovnet.studies import FUNCTIONS, KnownFunction

NOISE_SD = 0.2  # every synthetic signal is scaled to a standard deviation of 1
TEST_ROWS = 4000
_RHAT_POINTS = 500


def fault(X: np.ndarray) -> np.ndarray:
    """A jump across one diagonal, and a wave along it."""
    x1, x2 = X.T
    return (x1 + x2 >= 1) - np.sin(np.pi * (x1 - x2))


def disc(X: np.ndarray) -> np.ndarray:
    """A raised disc on a twisted plane."""
    return X.prod(axis=1) + np.where(np.linalg.norm(X - [0.5, 0.45], axis=1) < 0.3, 2.0, 0.0)


def friedman(X: np.ndarray) -> np.ndarray:
    """Friedman (1991). Only the first five inputs matter."""
    wave, bowl = np.sin(np.pi * X[:, 0] * X[:, 1]), np.square(X[:, 2] - 0.5)
    return 10 * (wave + 2 * bowl + X[:, 3] + X[:, 4] / 2)


_ROUGH = ("blocks", "bumps", "heavisine", "doppler", "cantor", "logcusp")
# Each function, with its usual number of rows.
SYNTHETIC: dict[str, tuple[KnownFunction, int]] = {
    **{name: (FUNCTIONS[name], 1024) for name in _ROUGH},
    "sine": (FUNCTIONS["sine"], 256),
    "fault": (KnownFunction(fault, 2), 1024),
    "disc": (KnownFunction(disc, 2), 1024),
    "friedman10": (KnownFunction(friedman, 10), 512),
    "friedman100": (KnownFunction(friedman, 100), 512),
}
TABLES = ("yacht", "energy", "concrete", "wine", "kin8nm", "power")


class Problem(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray
    truth: np.ndarray | None  # f at X_test, where it is known


def load(name: str, replicate: int, rows: int | None = None, uci: Path | None = None) -> Problem:
    """A synthetic data set, or one split of a table. `rows` changes the training rows' number."""
    if name in SYNTHETIC:
        return _synthetic(name, replicate, rows)
    if uci is None or not (uci / f"{name}.csv").is_file():
        raise InputError(
            f"{name!r} is none of {', '.join(SYNTHETIC)}, so --uci must name a folder that holds "
            f"{name}.csv and {name}.test-rows.txt."
        )
    return _split(uci, name, replicate, rows)


def _synthetic(name: str, replicate: int, rows: int | None) -> Problem:
    function, usual = SYNTHETIC[name]
    rng = np.random.default_rng([2022, replicate])
    inputs = [rng.random((count, function.d)) for count in (rows or usual, TEST_ROWS)]
    signals = [function(X) / _signal_sd(function) for X in inputs]
    y, y_test = (f + NOISE_SD * rng.standard_normal(len(f)) for f in signals)
    return Problem(inputs[0], y, inputs[1], y_test, signals[1])


@cache
def _signal_sd(function: KnownFunction) -> float:
    return float(function(np.random.default_rng(0).random((50_000, function.d))).std())


def _split(folder: Path, name: str, split: int, rows: int | None) -> Problem:
    """NAME.csv has a header and the target last. A line of NAME.test-rows.txt lists one split."""
    try:
        table = np.loadtxt(folder / f"{name}.csv", delimiter=",", skiprows=1, ndmin=2)
        splits = (folder / f"{name}.test-rows.txt").read_text().splitlines()
        held_out = np.unique(np.array(splits[split].split(), dtype=int))
        train, test = np.delete(table, held_out, axis=0), table[held_out]
    except (OSError, ValueError, IndexError) as error:
        raise InputError(f"Cannot read split {split} of {name} in {folder}: {error}") from None
    if rows is not None and rows < len(train):
        train = train[np.sort(np.random.default_rng(split).permutation(len(train))[:rows])]
    return Problem(train[:, :-1], train[:, -1], test[:, :-1], test[:, -1], None)


def score(problem: Problem, prediction: dict[str, np.ndarray]) -> dict[str, float]:
    """Score what a function in methods.py returned.

    rmse is of the mean, against the truth where it is known and otherwise against y. log_score is
    the mean log predictive density. cover_y and cover_f are the shares of y in the 95%
    predictive interval, and of the truth in the 95% band. rhat is the median over test rows.
    """
    f, known = prediction["f"].astype(np.float64), problem.truth is not None
    errors = f.mean(axis=0) - (problem.truth if known else problem.y_test)
    scores = {"rmse": np.linalg.norm(errors) / np.sqrt(len(errors))}
    if (distribution := _predictive_mixture(f, prediction)) is not None:
        terms = distribution.logpdf(problem.y_test)
        scores["log_score"] = logsumexp(terms, axis=0, b=1 / len(terms)).mean()
        below = distribution.cdf(problem.y_test).mean(axis=0)
        scores["cover_y"] = np.mean((below >= 0.025) & (below <= 0.975))
        if known:
            low, high = np.quantile(f - problem.truth, [0.025, 0.975], axis=0, method="weibull")
            scores["cover_f"] = np.mean((low <= 0) & (high >= 0))
    if "chains" in prediction:
        some = f[:, :_RHAT_POINTS]
        scores["rhat"] = np.median(rhat(some.reshape(prediction["chains"], -1, some.shape[1])))
    return {name: float(value) for name, value in scores.items()}


def _predictive_mixture(f: np.ndarray, prediction: dict[str, np.ndarray]) -> Any:
    """The components, (components, rows), of the predictive mixture; None for a point estimate."""
    if "total_sd" in prediction:
        return stats.norm(f.mean(axis=0, keepdims=True), prediction["total_sd"])
    if "df" in prediction:
        df = prediction["df"]
        return stats.t(df, f, prediction["sd"] * np.sqrt(1 - 2 / df))
    return stats.norm(f, prediction["sd"]) if "sd" in prediction else None
