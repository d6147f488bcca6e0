import numpy as np
import pytest

from besovnet import BesovWarning
from besovnet.questions.bands import Band


def simultaneous_band(chunks, level, chains=1):
    band = Band(level, chains)
    return band.limits(np.hstack([band.measure(chunk) for chunk in chunks]))


X = np.linspace(0, 1, 200)


def wiggles(rng, draws):
    return rng.standard_normal((draws, 12)) @ np.cos(np.pi * np.arange(12)[:, None] * X) / 30


def steps(rng, draws):
    places = np.array([0.25, 0.5, 0.75]) + 0.01 * rng.standard_normal((draws, 1, 3))
    return wiggles(rng, draws) + 3 * (X[:, None] > places).sum(axis=2)


def share_inside(band, curves):
    return ((band[:, 0] <= curves) & (curves <= band[:, 1])).all(axis=1).mean()


@pytest.mark.parametrize("curves", [wiggles, steps])
@pytest.mark.parametrize("level", [0.8, 0.95])
def test_holds_whole_new_curves_at_its_level(curves, level):
    rng = np.random.default_rng(0)
    bands = [simultaneous_band([curves(rng, 400)], level) for _ in range(20)]
    new = curves(rng, 4000)
    assert np.mean([share_inside(band, new) for band in bands]) == pytest.approx(level, abs=0.02)
    pointwise = np.quantile(new, [(1 - level) / 2, (1 + level) / 2], axis=0, method="weibull").T
    assert share_inside(pointwise, new) < level - 0.25


def test_uncertain_jumps_do_not_widen_the_band_elsewhere():
    rng = np.random.default_rng(1)
    calm, jumpy = (simultaneous_band([curves(rng, 400)], 0.95) for curves in (wiggles, steps))
    assert np.median(np.diff(jumpy)) < 1.35 * np.median(np.diff(calm))


def test_chunks_change_nothing():
    curves = steps(np.random.default_rng(2), 100)
    chunked = simultaneous_band(np.array_split(curves, 7, axis=1), 0.9)
    np.testing.assert_allclose(chunked, simultaneous_band([curves], 0.9), rtol=1e-12)


@pytest.mark.parametrize("draws", [1, 5])
def test_equal_draws_give_a_line(draws):
    np.testing.assert_array_equal(simultaneous_band([np.full((draws, 3), 2.0)], 0.95), 2.0)


def test_chains_that_keep_to_their_own_curves_widen_the_band():
    rng = np.random.default_rng(3)
    held = []
    for _ in range(10):
        band = simultaneous_band([wiggles(rng, 8).repeat(50, 0) + wiggles(rng, 400) / 2], 0.9, 8)
        held.append(share_inside(band, wiggles(rng, 1000) + wiggles(rng, 1000) / 2))
    assert np.mean(held) > 0.85


def test_a_band_that_cannot_hold_its_level_says_so():
    rng = np.random.default_rng(4)
    curves = wiggles(rng, 400)
    curves[np.arange(0, 400, 5), rng.permutation(200)[:80]] += (
        30  # a fifth have a spike of their own
    )
    with pytest.warns(BesovWarning, match="probability of about 80%, not 95%"):
        simultaneous_band([curves], 0.95)
    with pytest.warns(BesovWarning, match="not 99.9%"):
        simultaneous_band([wiggles(rng, 100)], 0.999)
