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


@pytest.mark.parametrize("draws", [25, 40, 400])
@pytest.mark.parametrize("repeats", [1, 3])
def test_agrees_with_arviz(draws, repeats):
    arviz = pytest.importorskip("arviz")
    if not hasattr(arviz, "psislw"):
        pytest.skip("ArviZ 1 has no psislw")
    rng = np.random.default_rng(draws)
    log_likelihood = -((rng.normal(size=(draws, 30)) * np.geomspace(0.1, 3, 30) + 1) ** 2)
    log_likelihood = log_likelihood.repeat(repeats, axis=0)
    expected, expected_k = arviz.psislw(-log_likelihood.T)
    log_weights, pareto_k = leave_one_out_weights(log_likelihood)
    np.testing.assert_allclose(pareto_k, expected_k, atol=1e-8)
    np.testing.assert_allclose(np.sort(log_weights.T), np.sort(expected), atol=1e-8)


@pytest.mark.parametrize("draws", [1, 10, 100])
def test_degenerate_rows_still_get_weights(draws):
    log_likelihood = np.zeros((draws, 3))
    log_likelihood[0, 1] = -1e100
    log_likelihood[:, 2] = -1e4 * np.arange(draws)
    log_weights, pareto_k = leave_one_out_weights(log_likelihood)
    np.testing.assert_allclose(np.exp(log_weights).sum(axis=0), 1)
    assert pareto_k[0] == 0
    assert draws == 1 or (pareto_k[1:] > 0.7).all()
