"""How the warm-up chooses a kernel's length scales from the rows. They are not sampled."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import linalg, optimize

from besovnet._compile import entry_point, vectorised
from besovnet.engines.sparse.wide.basis import Settings
from besovnet.model.kernels import LINEAR, MOST_INPUTS, POLYNOMIALS, matern
from besovnet.model.network import NetworkStack
from besovnet.posterior.subsets import some_rows

_SHUFFLED_ROWS = 256
_EVENING = 0.7  # the power of its relevance that an input's share of the distance goes with
_DISTANCE = 2.0  # between two rows at random, in length scales of the rough kernel
_ROUGH_SIZE = 0.2  # its prior sd, as a share of f's usual size
_RATE_SD = 1.5  # of an input's log rate about that of the others, a priori
FEW_ROWS = 60  # Fewer say little of a kernel, so its prior narrows on one like a polynomial.
_QUIET = 0.03  # the noise's share of the variance, below which the order matters
_NUGGETS = (1e-11, 1e3)  # the noise's variance over the signal's


def relevance(
    networks: Sequence[NetworkStack], X: np.ndarray, columns: Sequence[Sequence[int]]
) -> np.ndarray:
    """(columns,): how far the networks' mean moves when a column's inputs are shuffled.

    The largest is 1.
    """
    X = X[some_rows(len(X), _SHUFFLED_ROWS)]
    donors, stack = np.random.default_rng(0).permutation(X), NetworkStack.join(networks)
    base, found = stack.sparse(X), np.empty(len(columns))
    for index, group in enumerate(columns):
        mixed = X.copy()
        mixed[:, group] = donors[:, group]
        changes = (stack.sparse(mixed) - base).reshape(len(networks), -1, len(X))
        found[index] = np.sqrt(np.mean(changes.mean(axis=1) ** 2))
    return (found + 1e-12) / (found.max() + 1e-12)


def rough(X: np.ndarray, relevances: np.ndarray, size: float, landmarks: int) -> Settings:
    """An exponential kernel, along which two rows lie as far apart as the inputs matter."""
    X = X[some_rows(len(X), 2000)]
    spreads = 2 * np.abs(X - X.mean(axis=0)).mean(axis=0)
    shares = leading(relevances * (spreads > 0)) ** _EVENING
    rates = _DISTANCE * shares / max(shares.sum(), 1e-300) / np.maximum(spreads, 0.1)
    return Settings(0, rates, _ROUGH_SIZE * size, landmarks)


def linear(X: np.ndarray, reads: np.ndarray, size: float, landmarks: int) -> Settings:
    rates = np.zeros(X.shape[1])
    rates[reads] = 1 / np.sqrt(X[:, reads].var(axis=0).sum() + 1e-12)
    return Settings(LINEAR, rates, size, landmarks)


def smooth_start(X: np.ndarray, relevances: np.ndarray, landmarks: int) -> Settings:
    shares = leading((relevances + 0.03) * (relevances > 0) * (np.ptp(X, axis=0) > 0))
    return Settings(2, 3 * shares / max(np.linalg.norm(shares), 1e-300), 1.0, landmarks)


def fitted(
    start: Settings,
    X: np.ndarray,
    Y: np.ndarray,
    weights: np.ndarray,
    orders: Sequence[int],
    steps: int,
) -> Settings:
    """The Matérn kernel that makes noisy guesses of the outputs, Y, likeliest.

    Orders after the first are tried only where the noise is so small that they would differ.
    """
    reads = np.flatnonzero(start.rates)
    X, Y = X[:, reads], (Y - np.average(Y, axis=1, weights=weights)[:, None]).T
    if not len(reads) or not Y.any():
        return start
    best, least = start, np.inf
    for order in orders:
        # Kernels of different orders are alike where their rates go as the root of the order.
        guess = np.log(best.rates[reads] * np.sqrt((order + 0.5) / (best.order + 0.5)))
        evidence = _Evidence(order, X, Y, weights.mean() / weights)
        trials = [np.append(guess, np.log(nugget)) for nugget in (1e-6, 1e-3, 0.1, 3)]
        start_at = trials[int(np.argmin(np.array([evidence(each, False) for each in trials])))]
        found = optimize.minimize(
            evidence,
            start_at,
            jac=True,
            method="L-BFGS-B",
            bounds=[(-9, 7)] * len(reads) + [tuple(np.log(_NUGGETS))],
            options={"maxfun": steps, "maxiter": steps, "ftol": 0.02 / Y.size / 10},
        )
        if found.fun < least:
            rates = np.zeros(len(start.rates))
            rates[reads] = np.exp(found.x[:-1])
            evidence(found.x, False)
            best, least = start._replace(order=order, rates=rates, size=evidence.sd), found.fun
        if np.exp(found.x[-1]) * evidence.sd**2 > _QUIET * Y.var():
            break
    return best


def leading(values: np.ndarray) -> np.ndarray:
    """With all but the largest set to 0."""
    return values * (np.argsort(np.argsort(-values, kind="stable")) < MOST_INPUTS)


class _Evidence:
    """Minus the log posterior of the log rates and the log nugget, for each value of Y."""

    def __init__(self, order: int, X: np.ndarray, Y: np.ndarray, noises: np.ndarray) -> None:
        self.order, self.X, self.Y, self.noises, self.sd = order, X, Y, noises, 1.0

    def __call__(self, logs: np.ndarray, slopes: bool = True) -> tuple[float, np.ndarray] | float:
        points = np.ascontiguousarray(self.X * np.exp(logs[:-1]))
        across, noises, outputs = (
            points.T.copy(),
            np.exp(logs[-1]) * self.noises,
            self.Y.shape[1],
        )
        gram = matern(self.order, points, across)
        factor, failed = linalg.lapack.dpotrf((gram + np.diag(noises)).T, overwrite_a=True)
        if failed:
            return (1e3, np.zeros(len(logs))) if slopes else 1e3
        solved = linalg.lapack.dpotrs(factor, self.Y)[0]
        variance = float(np.sum(solved * self.Y)) / self.Y.size
        sd = _RATE_SD * min(1.0, len(self.X) / FEW_ROWS)
        apart = (logs[:-1] - logs[:-1].mean()) / sd
        common = logs[:-1].mean() / (2 * sd)
        value = self.Y.size / 2 * np.log(variance) + outputs * np.log(factor.diagonal()).sum()
        value, self.sd = (
            (value + (apart @ apart + common**2) / 2) / self.Y.size,
            float(np.sqrt(variance)),
        )
        if not slopes:
            return float(value)
        inverse = linalg.lapack.dpotri(factor, overwrite_c=True)[0].T  # its lower triangle
        inner = outputs * inverse - solved @ (solved.T / variance)
        gradient = np.append(
            apart / sd + common / (2 * sd * len(apart)), inner.diagonal() @ noises / 2
        )
        _add_slopes(np.array(POLYNOMIALS[self.order]), across, inner * gram, gradient)
        return float(value), gradient / self.Y.size


@vectorised
def _slope_along(
    polynomial: np.ndarray, values: np.ndarray, row: int, weights: np.ndarray
) -> float:
    c1, c2, c3, c4 = polynomial[1], polynomial[2], polynomial[3], polynomial[4]
    total = 0.0
    for other in range(row):
        a = abs(values[row] - values[other])
        rise = c1 + a * (2 * c2 + a * (3 * c3 + a * 4 * c4))
        total += weights[other] * a * (rise / (1 + a * (c1 + a * (c2 + a * (c3 + a * c4)))) - 1)
    return total


@entry_point
def _add_slopes(
    polynomial: np.ndarray, across: np.ndarray, weights: np.ndarray, out: np.ndarray
) -> None:
    """For each input, the weighted sum over pairs of rows of d log kernel / d log rate."""
    for row in range(len(weights)):
        for column in range(len(across)):
            out[column] += _slope_along(polynomial, across[column], row, weights[row])
