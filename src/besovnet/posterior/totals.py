"""Estimating the rare component of y, with which the predictions add up to y's total.

Two kinds of rows give its excesses. Far rows lie beyond a wide gap, so the networks are fitted
without them, and keep their shape. And where y's tail is heavier than the fitted noise allows, the
largest residuals make up what the predictions lack of y's total.

The rates of the excesses come from the Bayesian bootstrap (Rubin, 1981), which gives their part of
a mean the uncertainty of a plain average. The log rate is linear in those inputs for which the rows
give clear evidence. The rows and the inputs are chosen from the data, so this is an approximation
and not a posterior.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from besovnet.likelihoods.distribution import average
from besovnet.model.observations import StandardRows
from besovnet.posterior.predictive import Posterior
from besovnet.posterior.rare import Rare, level
from besovnet.posterior.subsets import evenly, some_rows

# The slope of the log rate on an input, which spans [-1, 1], has a normal prior on this grid.
_SLOPES, _SLOPE_SD = np.linspace(-6, 6, 241), 2.0
_BINS = np.linspace(-1, 1, 65)  # An input is rounded to these values to weigh the evidence.
_CLEAR = 20.0  # Such a Bayes factor is strong evidence (Kass and Raftery, 1995).
_SIZE_STEP = 0.25  # Excesses whose logs round to the same multiple of this are pooled.
# A shortfall is left alone if it is below this share of the total or this many standard errors,
# since Monte Carlo error alone can be so large.
_SLIGHT, _ERRORS = 0.02, 0.2
_ROWS = 2000  # The networks' variance is measured on at most this many rows.


def with_rare_component(
    posterior: Posterior,
    data: StandardRows,
    far: np.ndarray,
    repeats: np.ndarray,
    treatment: Sequence[int],
) -> Posterior:
    """Add the component that makes the predictions add up, unless they do so already.

    `far` is a mask over `data`, and `repeats` are the rows' independent cases. The `treatment`'s
    inputs may affect the rate without clear evidence.
    """
    has_log_link, usual = posterior.likelihood.has_log_link, data[~far]
    side = max(_long_side(usual.y), 0) if has_log_link else _long_side(usual.y)
    if not (side or far.any()):
        return posterior
    means = posterior.expectations(data, average)[0]
    residuals, origin = data.y - means, 0.0 if has_log_link else side * np.min(side * usual.y)
    parts, cases = 1.0 * far, repeats * far
    if side:
        total = side * usual.weights @ (usual.y - origin)
        tail = _tail(posterior, usual, side * residuals[~far], repeats[~far], total)
        parts[~far], cases[~far] = tail
    if not len(rows := np.flatnonzero(parts)):
        return posterior

    # Under a log link all effects multiply. Otherwise a tail grows with the level as the noise
    # does, and far values, which say nothing about that, leave the differences between rows alone.
    means, masses = means / data.exposures, data.weights * data.exposures
    unit, power = float(np.average(means - origin, weights=masses)) or 1.0, 1.0 * has_log_link
    levels = level(means, origin, unit)
    if not has_log_link and not far.any():
        spread = np.cov(np.log(levels), np.log(np.abs(residuals) + 1e-9))
        power = float(np.clip(spread[0, 1] / (spread[0, 0] + 1e-9), 0, 1))
    expected = masses * levels**power

    # The rows of a cluster share one factor of the bootstrap.
    rng, draws = np.random.default_rng([posterior.seed, 6]), len(posterior.draws)
    clusters = np.unique(data.cluster_ids[rows], return_inverse=True)[1]
    shapes = np.bincount(clusters, cases[rows]) / np.bincount(clusters)
    factors = np.maximum(rng.standard_gamma(shapes, (draws, len(shapes))), 1e-30)
    own, excesses = (parts * masses)[rows], (residuals / data.exposures)[rows]
    weights = (factors / factors.mean(axis=0))[:, clusters] * own

    # Evidence on the rate is weighted by size, and scaled to its effective number of cases.
    sizes = own * np.abs(excesses) / np.abs(excesses).max()
    in_cluster = np.bincount(clusters, sizes)[clusters]
    evidence = sizes * sizes.sum() / (in_cluster @ (sizes / repeats[rows]))
    reads, slopes = _dependence(data.inputs, expected, rows, evidence, treatment, draws, rng)
    read = data.inputs[:, reads].clip(-1, 1)
    totals = np.array([expected @ np.exp(read @ each) for each in slopes])

    steps = np.round(np.log(np.abs(excesses)) / _SIZE_STEP)
    pools = np.unique(2 * steps + (excesses > 0), return_inverse=True)[1]
    rates = np.array([np.bincount(pools, each) for each in weights]) / totals[:, None]
    pooled = np.bincount(pools, own * excesses) / np.bincount(pools, own)
    return replace(posterior, rare=Rare(pooled, rates, reads, slopes, origin, unit, power))


def _long_side(y: np.ndarray) -> int:
    """1 or -1 if y reaches over twice as far from its mean on that side as on the other, or 0."""
    up, down = y.max() - y.mean(), y.mean() - y.min()
    return int(up > 2 * down) - int(down > 2 * up)


def _tail(
    posterior: Posterior, data: StandardRows, residuals: np.ndarray, cases: np.ndarray, total: float
) -> np.ndarray:
    """Each row's part in the tail, and what its `cases` count for in the bootstrap, (2, rows).

    The parts of the largest residuals add up to the shortfall. Their cases give the total as much
    of a plain sum's variance as the networks' draws lack. The residuals and the `total` of y are
    signed so that the long side of y is positive.
    """
    terms, found = data.weights * residuals, np.zeros((2, len(data)))
    variances, shortfall = terms**2 / cases, terms.sum()
    if shortfall <= max(_SLIGHT * total, _ERRORS * np.sqrt(variances.sum())):
        return found
    order = np.argsort(-residuals / data.exposures, kind="stable")
    rows = order[: np.argmax(np.cumsum(terms[order]) >= shortfall * (1 - 1e-9)) + 1]
    part, some = shortfall / terms[rows].sum(), data[some_rows(len(data), _ROWS)]
    totals = posterior.standard_function(some) @ some.weights * (len(data) / len(some))
    lacking = (variances.sum() - totals.var()) / (part**2 * variances[rows].sum())
    found[0, rows], found[1, rows] = part, cases[rows] / np.clip(lacking, 0.05, 1 / part)
    return found


def _dependence(
    inputs: np.ndarray,
    expected: np.ndarray,
    rows: np.ndarray,
    evidence: np.ndarray,
    treatment: Sequence[int],
    draws: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Choose the inputs that the rate follows, one at a time, and draw their slopes.

    Without them, far values would fall on the rows in proportion to `expected`. They fell on
    `rows`, and each counts for its `evidence`.
    """
    bins = [np.rint((each.clip(-1, 1) + 1) * (len(_BINS) // 2)).astype("i1") for each in inputs.T]
    arms = [each for each in treatment if len(np.unique(inputs[:, each])) == 2]
    tilts, prior = np.exp(np.outer(_BINS, _SLOPES)), -((_SLOPES / _SLOPE_SD) ** 2) / 2
    observed = np.outer([evidence @ _BINS[each[rows]] for each in bins], _SLOPES)
    slopes: dict[int, np.ndarray] = {}
    while True:
        shares = np.array([np.bincount(each, expected, len(_BINS)) for each in bins])
        logs = observed - evidence.sum() * np.log(shares @ tilts / expected.sum())
        logs += special.log_softmax(prior)
        factors = special.logsumexp(logs, axis=1)
        factors[list(slopes)] = -np.inf
        is_clear = special.logsumexp(factors) > np.log(_CLEAR * len(bins))
        left = range(len(bins)) if is_clear else [each for each in arms if each not in slopes]
        if not left:
            return np.array(list(slopes), int), np.reshape(list(slopes.values()), (-1, draws)).T
        best = max(left, key=factors.__getitem__)
        slopes[best] = rng.permutation(_SLOPES[evenly(special.softmax(logs[best]), draws)])
        expected = expected * np.exp(slopes[best].mean() * _BINS[bins[best]])
