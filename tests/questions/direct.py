"""Networks in which every input interacts, and Shapley's formula."""

import math
from itertools import combinations

import numpy as np
from report import conjugate


def random_networks(inputs, count=3):
    rng, sizes = np.random.default_rng(0), (inputs, 8, 6, 1)

    def layer(below, size):
        return rng.normal(size=(size, below)) * (rng.random((size, below)) < 0.7), rng.random(size)

    return [conjugate.network(*map(layer, sizes, sizes[1:])) for _ in range(count)]


def brute_force(model, row):
    names, training = list(model.X_train_), model.X_train_

    def worth(columns):
        return model.predict(training.assign(**{name: row[name] for name in columns})).mean()

    return [
        sum(
            (worth([*others, name]) - worth(others)) / len(names) / math.comb(len(names) - 1, size)
            for size in range(len(names))
            for others in combinations(set(names) - {name}, size)
        )
        for name in names
    ]
