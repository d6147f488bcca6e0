"""The sampler stays exact with the single-precision columns of large tables."""

from dataclasses import replace

import exactness as ex
import numpy as np
import pytest

from besovnet.engines.sparse.state import arrays


@pytest.mark.slow
def test_joint_distribution(monkeypatch):
    monkeypatch.setattr(arrays, "SINGLE_FROM", 0)
    case = replace(ex.NARROW, linear=True, proposals=40)
    chain = ex.new_chain(case, 0)
    assert chain.samplers[0].rows.columns.dtype == np.float32
    gap, feature = ex.worst_gap(ex.with_fresh_data(case, chain, 6000), ex.direct(case, 30_000))
    assert gap < ex.LIMIT, feature
    np.testing.assert_allclose(chain.draw().networks(case.X), chain.fitted, rtol=1e-4, atol=1e-4)
