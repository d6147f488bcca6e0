"""A likelihood with a quadratic approximation must move small cells beside huge ones."""

import numpy as np
import pandas as pd
import pytest

from besovnet import BesovRegressor

CELLS = pd.DataFrame({"cell": list("abcd")})
SIZES, RATES = np.array([1e8, 1e7, 1000, 400]), np.array([0.4, 0.2, 0.7, 0.1])


@pytest.mark.parametrize(("family", "size"), [("poisson", "exposure"), ("binomial", "trials")])
def test_every_chain_finds_the_rate_of_each_cell(family, size):
    model = BesovRegressor(family=family, chains=4, draws=60, random_state=0, n_jobs=1)
    rates = model.fit(CELLS, SIZES * RATES, **{size: SIZES}).sample_function(CELLS, **{size: 1})
    errors = np.sqrt(RATES * (1 - RATES * (family == "binomial")) / SIZES)
    scores = ((rates - RATES) / errors).reshape(4, 60, 4)
    assert np.abs(scores.mean(axis=1)).max() < 1
    np.testing.assert_allclose(scores.std(axis=1).mean(axis=0), 1, atol=0.25)
