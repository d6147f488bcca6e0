import arviz
import numpy as np
import pytest
from scipy.signal import lfilter

from besovnet.posterior.mixing import effective_sample_size, rhat


def chains_of_many_kinds(chains, draws):
    rng = np.random.default_rng(chains * draws)
    noise = rng.standard_normal((chains, draws, 8))
    kinds = [lfilter([1], [1, -memory], noise, axis=1) for memory in (-0.8, 0, 0.5, 0.98)]
    kinds += [noise + rng.normal(size=(chains, 1, 8)), noise * rng.lognormal(size=(chains, 1, 8))]
    return np.concatenate([*kinds, noise.round(), noise / rng.normal(size=noise.shape)], axis=2)


@pytest.mark.parametrize(("chains", "draws"), [(4, 100), (2, 21), (3, 10), (2, 7), (8, 4)])
def test_agrees_with_arviz(chains, draws):
    values = chains_of_many_kinds(chains, draws)
    columns = np.moveaxis(values, 2, 0)
    np.testing.assert_allclose(rhat(values), [float(arviz.rhat(c)) for c in columns], rtol=1e-9)
    expected = [float(arviz.ess(column)) for column in columns]
    np.testing.assert_allclose(effective_sample_size(values), expected, rtol=1e-9)


def test_one_chain_is_compared_with_itself():
    steady = np.random.default_rng(0).standard_normal((1, 400))
    assert rhat(steady) < 1.02
    assert rhat(steady + np.linspace(0, 5, 400)) > 1.5


def test_a_quantity_that_never_moves_has_mixed():
    assert rhat(np.full((4, 20), 0.3)) == 1
    assert effective_sample_size(np.full((4, 20), 0.3)) == 80


def test_chains_stuck_apart_have_not():
    stuck = np.arange(4.0)[:, None].repeat(20, axis=1)
    assert rhat(stuck) == np.inf
    assert effective_sample_size(stuck) < 8


def test_chains_too_short_to_judge_give_nan():
    assert np.isnan(rhat(np.ones((2, 3, 5)))).all()
    assert np.isnan(effective_sample_size(np.ones((2, 3, 5)))).all()
