"""The compiled exp and log agree with NumPy's."""

import numpy as np

from besovnet._compile import entry_point
from besovnet.likelihoods.elementary import exp, log


@entry_point
def there_and_back(x, exps, logs):
    for row in range(len(x)):
        exps[row] = exp(x[row])
        logs[row] = log(exps[row])


def test_they_are_within_a_few_roundings_and_exp_clips():
    x = np.concatenate([np.linspace(-720, 720, 5001), np.linspace(-2, 2, 5001), [-np.inf, np.inf]])
    exps, logs = np.empty((2, len(x)))
    there_and_back(x, exps, logs)
    clipped = np.clip(x, -700, 700)
    assert np.all(np.abs(exps / np.exp(clipped) - 1) < 1e-15 * (1 + np.abs(clipped)))
    np.testing.assert_allclose(logs, np.log(exps), rtol=2e-15)
