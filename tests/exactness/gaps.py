"""How far two sets of features disagree, in standard errors."""

import numpy as np

# The limit on a gap, in standard errors. A correct sampler passes some fifty comparisons 999 times
# in 1,000.
LIMIT = 4.5


def mean_and_error(values, batches=40):
    """A chain's mean after its first twentieth, and the standard error from batch means."""
    values = np.asarray(values, float)[len(values) // 20 :]
    means = np.array([batch.mean() for batch in np.array_split(values, batches)])
    return means.mean(), means.std(ddof=1) / np.sqrt(batches)


def worst_gap(sampled, reference, weights=None):
    """The feature whose two means are the most standard errors apart, and by how many."""
    gaps = {}
    for key, values in sampled.items():
        (mean, error), other = mean_and_error(values), reference[key]
        shares = np.full(len(other), 1 / len(other)) if weights is None else weights
        expected = shares @ other
        error = np.hypot(error, np.sqrt(shares**2 @ (other - expected) ** 2))
        gaps[key] = abs(mean - expected) / max(error, 1e-9)
    return worst(gaps)


def worst_change(before, after):
    """The feature whose mean changes by the most standard errors, over independent pairs.

    Each pair is a state from the joint distribution, and the same state after some updates.
    """
    changes = {key: 1.0 * after[key] - before[key] for key in before}
    return worst(
        {key: abs(d.mean()) * len(d) ** 0.5 / max(d.std(), 1e-9) for key, d in changes.items()}
    )


def worst(gaps):
    assert np.isfinite(list(gaps.values())).all(), gaps
    feature = max(gaps, key=gaps.get)
    return float(gaps[feature]), feature
