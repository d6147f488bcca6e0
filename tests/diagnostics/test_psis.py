import arviz
import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp

from besovnet.diagnostics.psis import leave_one_out_weights


def normal_mean_problem(draws):
    """Unit noise about a mean with a flat prior, where leaving a row out has a closed form."""
    rng = np.random.default_rng(1)
    y = np.append(rng.standard_normal(11), 4.0)
    means = y.mean() + rng.standard_normal((draws, 1)) / np.sqrt(len(y))
    exact = stats.norm.logpdf(y, (y.sum() - y) / 11, np.sqrt(1 + 1 / 11))
    return stats.norm.logpdf(y, means), exact


def test_matches_exact_leave_one_out():
    log_likelihood, exact = normal_mean_problem(20_000)
    log_weights, _ = leave_one_out_weights(log_likelihood)
    np.testing.assert_allclose(logsumexp(log_weights + log_likelihood, axis=0), exact, atol=0.03)
    assert logsumexp(log_likelihood[:, -1]) - np.log(20_000) > exact[-1] + 0.5


def light_to_heavy_tails(draws):
    """Log likelihoods, (draws, 30 rows), whose importance weights have ever heavier tails."""
    rng = np.random.default_rng(draws)
    return -((rng.normal(size=(draws, 30)) * np.geomspace(0.1, 3, 30) + 1) ** 2)


def arviz_weights(log_likelihood):
    """ArviZ's log weights, (rows, draws), and Pareto k. Its version 1 keeps them elsewhere."""
    if hasattr(arviz, "psislw"):
        return arviz.psislw(-log_likelihood.T)
    from arviz_stats.base import array_stats

    return array_stats.psislw(log_likelihood.T)


@pytest.mark.parametrize("draws", [30, 40, 400])
def test_agrees_with_arviz(draws):
    log_likelihood = light_to_heavy_tails(draws)
    expected, expected_k = arviz_weights(log_likelihood)
    log_weights, pareto_k = leave_one_out_weights(log_likelihood)
    np.testing.assert_allclose(pareto_k, expected_k, atol=1e-8)
    np.testing.assert_allclose(np.sort(log_weights.T), np.sort(expected), atol=1e-8)


# ArviZ 1 fits no tail as short as 5 draws, and keeps draws that tie with the cutoff in the tail.
# besovnet follows ArviZ 0.23.4 in both, so these figures are fixed from that version. For a number
# of draws and of copies of each, they are every sixth row's Pareto k and its log density when it
# is left out.
FROM_ARVIZ = {
    (25, 1): (
        [0.31036018, 0.41624936, 0.26558292, 0.27775013, 1.09589333],
        [-0.97631957, -1.16452386, -2.59053523, -1.73921146, -9.83092627],
    ),
    (25, 3): (
        [-0.05923404, -0.07972393, -0.15129277, -0.64689632, 1.38676848],
        [-0.97685485, -1.17495728, -2.62333470, -1.82308119, -10.79202569],
    ),
    (40, 3): (
        [0.38293168, 0.26811189, -0.26672051, 1.98004526, 3.08063191],
        [-1.01441306, -1.17041108, -1.24205219, -6.34040078, -12.18944003],
    ),
    (400, 3): (
        [-0.05446141, 0.53660070, 0.63611593, 2.18076185, 9.41509745],
        [-1.03208222, -1.14242993, -1.65515825, -6.46293423, -46.02583503],
    ),
}


@pytest.mark.parametrize(("draws", "copies"), FROM_ARVIZ)
def test_agrees_with_arviz_on_the_shortest_tail_and_on_ties(draws, copies):
    log_likelihood = light_to_heavy_tails(draws)[:, ::6].repeat(copies, axis=0)
    log_weights, pareto_k = leave_one_out_weights(log_likelihood)
    found = pareto_k, logsumexp(log_weights + log_likelihood, axis=0)
    np.testing.assert_allclose(found, FROM_ARVIZ[draws, copies], rtol=0, atol=1e-8)


@pytest.mark.parametrize("draws", [1, 10, 100])
def test_degenerate_rows_still_get_weights(draws):
    log_likelihood = np.zeros((draws, 3))
    log_likelihood[0, 1] = -1e100
    log_likelihood[:, 2] = -1e4 * np.arange(draws)
    log_weights, pareto_k = leave_one_out_weights(log_likelihood)
    np.testing.assert_allclose(np.exp(log_weights).sum(axis=0), 1)
    assert pareto_k[0] == 0
    assert draws == 1 or (pareto_k[1:] > 0.7).all()
