"""Explanations of draws with a Gaussian process, against Shapley's formula."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from questions.direct import brute_force, random_networks
from report import conjugate

from besovnet.engines.sparse.process.sampler import Prior
from besovnet.model.kernels import Kernel, LinearKernel, Process
from besovnet.questions import shapley

RNG = np.random.default_rng(0)
X = pd.DataFrame({"u": RNG.random(64), "kind": list("abca") * 16, "v": RNG.random(64)})
Y = RNG.normal(size=len(X))
FLAT = conjugate.network((np.zeros((1, 5)), [0]), ([[0]], [0]))
LINEAR = -1


def process(order, inputs, factors, rng):
    """A draw from the prior, whose kernel reads some of the factors u, kind and v."""
    if order == LINEAR:
        return Process(LinearKernel(np.arange(5), np.zeros(5), np.ones(5)), rng.normal(0, 0.2, 5))
    reads, widths, count = np.array([0, 1, 4])[factors], np.array([1, 3, 1])[factors], len(factors)
    parts = np.array([order, 0]), np.array([0.1, 0.02]), *np.full((2, 2, count), [[[0.7]], [[3]]])
    kernel = Kernel(reads, widths, *parts, np.zeros((count, 0)), np.zeros((0, count + 2)))
    prior = Prior.of(kernel, inputs, np.zeros((len(inputs), 1)), np.zeros(1))
    return prior.through(prior.draw(rng), rng.standard_normal(prior.features))[1]


def fit(orders, networks=(FLAT,), factors=(0, 1, 2)):
    """A draw for each kernel's order, or without a process for None. No limit is reached."""
    rng, parts = np.random.default_rng(1), []
    inputs = conjugate.fit(X, Y, draws=1).inputs_
    for order, network in zip(orders, networks * len(orders), strict=False):
        if order is not None:
            network = replace(network, process=process(order, inputs, list(factors), rng))
        parts.append(network)
    return conjugate.fit(X, Y, edit=conjugate.given(parts), chains=2, draws=len(orders))


def in_rounds(counts, size):
    rounds = np.tile(np.arange(len(counts)), (size // len(counts) + 1, 1))
    return np.random.default_rng(0).permuted(rounds, axis=1).ravel()[:size]


def small_networks():
    def small(network):
        *hidden, (weights, biases) = network.layers
        last = network.layers[-1]._replace(weights=weights / 30, biases=biases / 30)
        return replace(network, layers=(*hidden, last))

    return tuple(map(small, random_networks(5)))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("orders", "has_units", "tolerance"),
    [
        ([LINEAR] * 2, False, 1e-8),
        ([0, 0], False, 0.05),
        ([2, 2], False, 0.05),
        ([0, None, 2, LINEAR, 0], True, 0.05),
    ],
    ids=str,
)
def test_contributions_are_the_shapley_values(orders, has_units, tolerance, monkeypatch):
    """Every training row starts as many walks, so that only the orders are left to chance."""
    monkeypatch.setattr(shapley, "shuffled_rows", in_rounds)
    model, rows = fit(orders, small_networks() if has_units else (FLAT,)), X[:4]
    expected = np.array([brute_force(model, row) for _, row in rows.iterrows()])
    found = model.explain(rows)
    np.testing.assert_allclose(found.iloc[:, 1:], expected, atol=tolerance * np.abs(expected).max())
    np.testing.assert_allclose(found.sum(axis=1), model.predict(rows), atol=1e-10)
    assert found["baseline"][0] == pytest.approx(model.predict(X).mean(), abs=1e-3)
    pd.testing.assert_frame_equal(model.explain(rows[1:]), found[1:])


def test_a_column_that_no_kernel_reads_gets_nothing():
    found = fit([0, 2], factors=(0, 2)).explain(X[:5], level=0.9)
    for part in ("lower", "mean", "upper"):
        np.testing.assert_allclose(found[part]["kind"], 0, atol=1e-12)
    assert (found["lower"]["u"] < found["upper"]["u"]).all()


@pytest.mark.filterwarnings("ignore::besovnet.BesovWarning")
def test_rows_with_a_new_level_or_far_away_sum_to_their_predictions():
    model = fit([0, None, LINEAR], small_networks())
    rows = X[:3].assign(kind=["new", "a", "b"], u=[0.5, 40, -3])
    np.testing.assert_allclose(model.explain(rows).sum(axis=1), model.predict(rows), atol=1e-10)
