import numpy as np

from besovnet.likelihoods.limits import widened


def test_only_draws_that_agree_lift_the_upper_limit_under_a_log_link():
    values = 3 + np.linspace(-1, 1, 41)[:, None] * [0.1, 4]
    limits = np.array([[-2.0], [2.0]])
    plain, doubted = widened(values, limits), widened(values, limits, agreement=1.0)
    assert np.all(plain[1] > values.max(axis=0))
    assert doubted[1].tolist() == [plain[1, 0], 2.0]
    np.testing.assert_array_equal(doubted[0], plain[0])
