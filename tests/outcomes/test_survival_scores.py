"""The concordance, the Brier score and Kaplan-Meier, against sums over all pairs of rows."""

import itertools

import numpy as np
import pytest

from besovnet.likelihoods.timeline import kaplan_meier
from besovnet.model.observations import Observations
from besovnet.outcomes.survival.scoring import brier, concordance

ROWS = 50


@pytest.fixture(params=["plain", "weights and late entry"])
def data(request):
    """With ties among the events, the censored times and the entries."""
    rng = np.random.default_rng(0)
    y, event = 1.0 * rng.integers(1, 12, ROWS), 1.0 * (rng.random(ROWS) < 0.6)
    if request.param == "plain":
        return Observations(np.zeros((ROWS, 0)), y - 1, event=event)
    entry = np.floor(y * rng.random(ROWS)) * (rng.random(ROWS) < 0.5)
    return Observations(np.zeros((ROWS, 0)), y, rng.uniform(0.5, 3, ROWS), event=event, entry=entry)


def entries(data):
    return np.full(ROWS, -1) if data.entry is None else data.entry


def product_limit(data, counted, time):
    return np.prod(
        [
            1 - data.weights @ (counted & (data.y == t)) / (data.weights @ at_risk)
            for t in np.unique(data.y[counted & (data.y <= time)])
            for at_risk in [(entries(data) < t) & (data.y >= t)]
        ]
    )


def test_kaplan_meier(data):
    times, events = np.array([0, 2.5, 4, 20]), data.event > 0
    expected = [product_limit(data, events, time) for time in times]
    np.testing.assert_allclose(kaplan_meier(data, events, times), expected, atol=1e-12)


def test_concordance(data):
    risks, y = np.random.default_rng(1).integers(0, 6, ROWS) - data.y // 3, data.y
    right = total = 0
    for i, j in itertools.product(np.flatnonzero(data.event), range(ROWS)):
        if entries(data)[j] < y[i] and (y[j] > y[i] or (y[j] == y[i] and not data.event[j])):
            total += (weight := data.weights[i] * data.weights[j])
            right += weight * (1 + np.sign(risks[i] - risks[j])) / 2
    assert concordance(data, risks) == pytest.approx(right / total)
    assert concordance(data, 0 * risks) == pytest.approx(0.5)
    assert np.isnan(concordance(data[data.event == 0], risks[data.event == 0]))


def test_brier_score(data):
    times, scores = np.array([1.5, 4.0, 8.0]), []
    curves, censored = np.random.default_rng(1).random((3, ROWS)), data.event == 0
    for time, curve in zip(times, curves, strict=True):
        weights = np.zeros(ROWS)
        for i in np.flatnonzero((entries(data) < time) & ((data.y > time) | ~censored)):
            until = time if data.y[i] > time else data.y[i] - 0.5
            since, then = (product_limit(data, censored, t) for t in (entries(data)[i], until))
            weights[i] = data.weights[i] * since / then
        scores.append(np.average(((data.y > time) - curve) ** 2, weights=weights))
    assert brier(data, times, curves) == pytest.approx(np.mean(scores))
