"""Held-out rows decide whether the limits give way between the training rows."""

from dataclasses import replace

import numpy as np
import pytest
from report import conjugate

import besovnet
from besovnet.likelihoods.gaussian import Gaussian
from besovnet.likelihoods.limits import Limits
from besovnet.model.network import NetworkStack
from besovnet.posterior import held_out

# The rows lie along the diagonal, so a corner is within each input's range and far from them all.
ALONG = np.linspace(0, 1, 60)
X = np.column_stack([ALONG, ALONG])
ONE_ACROSS = X + np.outer(np.arange(60) == 30, [0.1, -0.1])
X[30:44] += 0.1, -0.1
CORNER, BEYOND = [[1.0, 0.0]], [[1.5, 0.0]]


@pytest.fixture(autouse=True)
def limits_for_constant_noise(monkeypatch):
    """The exact draws have constant noise, which otherwise has no limits."""

    def standardisation(cls, data, sd=None, plain=Gaussian.standardisation):
        found = plain(data, sd)
        return found._replace(limits=Limits.of((data.y - found.center) / found.scale))

    monkeypatch.setattr(Gaussian, "standardisation", classmethod(standardisation))


def line(across):
    """f rises along the diagonal as y does, and by so much across it."""
    slopes = 1.7 * np.array([0.5 + across, 0.5 - across])
    return conjugate.network(([slopes, -slopes], [0, 0]), ([[1, -1]], [0]))


def fit(pilots_across, pilots=3, X=X):
    def edit(draws):
        draws = conjugate.given([line(5)])(draws)
        if held := draws.held_out:
            stack = NetworkStack.of([line(pilots_across)] * len(held.draws))
            draws = replace(
                draws, held_out=replace(held, draws=replace(held.draws, networks=stack))
            )
        return draws

    y = ALONG + np.random.default_rng(0).normal(0, 0.02, len(X))
    return conjugate.fit(X, y, edit=edit, pilots=pilots, chains=2, draws=3)


@pytest.mark.filterwarnings("ignore::besovnet.BesovWarning")
def test_limits_hold_where_passing_them_hurt_the_pilots(tmp_path):
    firm, free = fit(pilots_across=10), fit(pilots_across=0)
    assert firm.posterior_.limits.are_firm
    assert not free.posterior_.limits.are_firm
    assert not fit(pilots_across=10, X=ONE_ACROSS).posterior_.limits.are_firm
    assert 1 < firm.predict(CORNER)[0] < 1.3 < 5 < free.predict(CORNER)[0]
    np.testing.assert_array_equal(firm.predict(BEYOND), free.predict(BEYOND))
    np.testing.assert_array_equal(firm.predict(X[:30]), free.predict(X[:30]))
    assert firm.explain(CORNER).sum(axis=1).item() == pytest.approx(firm.predict(CORNER)[0])
    for model in (firm, free):
        model.save(tmp_path / "model")
        assert besovnet.load(tmp_path / "model").posterior_.limits == model.posterior_.limits


def test_without_held_out_rows_they_give_way():
    assert not fit(10, pilots=0).posterior_.limits.are_firm


def test_a_fit_with_firm_limits_is_extended_as_one_without(monkeypatch, tmp_path):
    monkeypatch.setattr(held_out, "_CLEARLY", np.inf)
    y = np.random.default_rng(0).normal(ALONG, 0.1)
    model = besovnet.BesovRegressor(chains=2, draws=3, random_state=0, n_jobs=1).fit(X, y)
    model.save(tmp_path / "model")
    firm = besovnet.load(tmp_path / "model").extend(2)
    monkeypatch.setattr(held_out, "_CLEARLY", 0.0)
    assert firm.posterior_.limits.are_firm
    assert not model.extend(2).posterior_.limits.are_firm
    np.testing.assert_equal(firm.draws_.arrays("draws"), model.draws_.arrays("draws"))
