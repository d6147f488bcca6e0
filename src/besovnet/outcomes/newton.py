"""A ridge-penalised linear model under any smooth likelihood, as the baseline of its outcome."""

import numpy as np

from besovnet.likelihoods.base import Likelihood, Values
from besovnet.likelihoods.conditionals import Curved
from besovnet.likelihoods.distribution import Distribution
from besovnet.model.observations import StandardRows
from besovnet.outcomes.ridge import penalty

# The first rounds fit no slopes, the next ones let them settle, and the last are averaged.
_FLAT, _SETTLING, _AVERAGED = 5, 8, 8
_LEVEL_PENALTY = 0.1  # It keeps an intercept finite where, say, no row is 0.
_HALVINGS = 12


def linear_baseline(
    likelihood: Likelihood, training: StandardRows, new: StandardRows, repeats: np.ndarray
) -> Distribution:
    """The predictive distribution at the new rows, with a linear function for each network.

    Newton's steps find the slopes. In between, the likelihood draws its own parameters, as it does
    for a fit, and the last rounds are averaged.
    """
    centre, rng = training.inputs.mean(axis=0), np.random.default_rng(0)
    axes = np.linalg.svd(training.inputs - centre, False)[2].T
    X, asked = (
        np.column_stack([np.ones(len(rows)), (rows.inputs - centre) @ axes])
        for rows in (training, new)
    )
    slopes, parameters = np.zeros((likelihood.outputs, X.shape[1])), likelihood.start(training)
    fitted, penalties, kept = slopes @ X.T, np.full(slopes.shape, _LEVEL_PENALTY), []
    for turn in range(_FLAT + _SETTLING + _AVERAGED):
        used = slice(1 if turn < _FLAT else None)
        for network, curved in likelihood.conditionals(parameters, training, fitted, rng):
            assert isinstance(curved, Curved)
            if turn == _FLAT and axes.size:
                score, information = curved.derivatives(fitted[network])
                even = information.sum() * training.weights / training.weights.sum()
                penalties[network, 1:] = penalty(training, (score / even)[None], even, repeats)
            own = X[:, used], slopes[network, used], penalties[network, used]
            slopes[network, used] = _newton_step(curved, *own)
            fitted[network] = X @ slopes[network]
        kept.append((slopes.copy(), likelihood.recorded(parameters, training, fitted, rng)))
    each, drawn = zip(*kept[-_AVERAGED:], strict=True)
    middle = {name: np.median([one[name] for one in drawn], axis=0)[None] for name in parameters}
    return likelihood.distribution(middle, Values((np.mean(each, 0) @ asked.T)[None]), new)


def _newton_step(
    curved: Curved, X: np.ndarray, slopes: np.ndarray, penalties: np.ndarray
) -> np.ndarray:
    def height(at: np.ndarray) -> float:
        return curved.log_likelihood(X @ at) - penalties @ at**2 / 2

    score, information = curved.derivatives(X @ slopes)
    curvature = X.T * information @ X + np.diag(penalties)
    step, start = np.linalg.solve(curvature, score @ X - penalties * slopes), height(slopes)
    tries = (slopes + step / 2**halvings for halvings in range(_HALVINGS))
    return next((each for each in tries if height(each) >= start), slopes)
