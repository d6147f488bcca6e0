"""Rows that differ only by rounding are copies, and rows that are merely close are not."""

import numpy as np
import pandas as pd
import pytest

from besovnet import BesovClassifier, BesovRegressor
from besovnet.estimator.training import encoded

pytestmark = pytest.mark.filterwarnings("error")


def clusters(X, y):
    model = BesovClassifier() if np.asarray(y).dtype == bool else BesovRegressor()
    return encoded(model._arguments(X, y))[0].observations.cluster_ids


def significant(values, digits):
    return np.vectorize(lambda value: float(f"{value:.{digits}g}"))(values)


ROUNDINGS = {
    "four places": lambda X, y: (X.round(4), y),
    "y too": lambda X, y: (X.round(3), y if y.dtype == bool else y.round(2)),
    "one column": lambda X, y: (np.c_[X[:, :-1], X[:, -1].round(3)], y),
    "significant digits": lambda X, y: (significant(X, 4), y),
    "single precision": lambda X, y: (X.astype(np.float32), y),
}


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize(("columns", "are_classes"), [(1, False), (3, True), (40, False)])
@pytest.mark.parametrize("copied", [150, 20])
def test_rounded_copies_share_a_cluster(rounding, columns, are_classes, copied):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(150, columns)), rng.normal(size=150)
    y = y > 0 if are_classes else y
    again, same = ROUNDINGS[rounding](X[:copied], y[:copied])
    found = clusters(np.r_[X, again], np.r_[y, same])
    assert np.mean(found[:copied] == found[150:]) >= 0.95
    assert len(set(found[:150])) == 150


def test_copies_at_several_precisions_join_exact_ones():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"mass": rng.lognormal(4, 1, 80), "site": rng.choice(list("abc"), 80)})
    X["depth"] = np.where(rng.random(80) < 0.2, np.nan, rng.random(80))
    found = clusters(pd.concat([X, X.round(2), X, X.round(5)]), np.tile(rng.normal(size=80), 4))
    assert (found.reshape(4, 80) == found[:80]).all()
    assert len(set(found)) == 80


def visits(rng):
    """Each subject is weighed twice, to one decimal, and keeps its class."""
    who = np.arange(200).repeat(2)
    weight = rng.normal(rng.normal(75, 15, 200)[who], 0.3).round(1)
    return np.c_[rng.random((200, 3))[who], weight], (rng.random(200) < 0.5)[who]


def waves(rng):
    who = np.arange(200).repeat(2)
    X = np.c_[rng.random((200, 3))[who], np.tile([2010, 2011], 200)]
    return X, (rng.random(200) < 0.5)[who]


def showers(rng):
    """Each setting is run twice, and y is often 0 or small."""
    X = rng.random((200, 4)).repeat(2, axis=0)
    return X, rng.gamma(0.5, 1, 400) * np.tile([1, 0], 200)


DISTINCT = {
    "a fine grid": lambda rng: (x := np.arange(500)[:, None] / 1000, x[:, 0] ** 2),
    "dense classes": lambda rng: (rng.random((500, 1)).round(5), rng.random(500) < 0.5),
    "two precisions": lambda rng: (
        np.r_[rng.random((200, 2)), rng.random((60, 2)).round(2)],
        rng.random(260) < 0.5,
    ),
    "replicates": lambda rng: (rng.random((99, 3)).repeat(3, axis=0), rng.normal(size=297)),
    "visits": visits,
    "waves": waves,
    "showers": showers,
}


@pytest.mark.parametrize("design", DISTINCT)
def test_rows_that_really_differ_stay_apart(design):
    for seed in range(10):
        X, y = DISTINCT[design](np.random.default_rng(seed))
        distinct = np.unique(np.c_[X, y], axis=0, return_index=True)[1]
        assert len(set(clusters(X, y)[distinct])) == len(distinct)
