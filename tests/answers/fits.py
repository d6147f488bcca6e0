"""Short, seeded fits by the default engine, and their text on one line."""

from besovnet import BesovClassifier, BesovRegressor

QUICK = {"chains": 4, "draws": 8, "random_state": 0, "n_jobs": 1}


def regressor(**settings):
    return BesovRegressor(**QUICK | settings)


def classifier(**settings):
    return BesovClassifier(**QUICK | settings)


def said(model):
    return " ".join(model.summary().split())
