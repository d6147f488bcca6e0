"""The simple models that a fit has to beat: a constant, and a ridge-penalised linear model."""

from __future__ import annotations

import warnings
from dataclasses import replace

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from besovnet.fit import Fit
from besovnet.likelihoods.distribution import Distribution
from besovnet.model.observations import StandardRows
from besovnet.posterior.subsets import some_rows

_MOST_VALUES = 3_000_000  # rows times inputs in a linear fit
_FEWEST_ROWS = 5000  # that the limit above leaves
_SD = 3**-0.5  # that of an input which fills [-1, 1] evenly


def baselines(
    fit: Fit, training: StandardRows, new: StandardRows
) -> tuple[Distribution, Distribution]:
    """The laws of y at the `new` rows, by the constant and by the linear model.

    Nothing is learned from the new rows.
    """
    some = training[some_rows(len(training), max(_FEWEST_ROWS, _MOST_VALUES // fit.encoder.inputs))]
    known, asked = (fit.encoder.linear_inputs(rows.inputs) for rows in (some, new))
    varies = (np.ptp(known, axis=0) > 0) & (len(some) >= 3)
    known, asked = known[:, varies], asked[:, varies]
    # A long tail leaves most of a number's values close together. Rare levels stay shrunk.
    is_flag = np.all(np.abs(known) == 1, axis=0)
    factors = np.where(is_flag, 1.0, _SD / np.maximum(known.std(axis=0), 1e-100))

    def distribution(rows: StandardRows, known: np.ndarray, asked: np.ndarray) -> Distribution:
        return fit.outcome.baseline(replace(rows, inputs=known), replace(new, inputs=asked))

    with threadpool_limits(1), warnings.catch_warnings():  # the same result on any number of cores
        warnings.simplefilter("ignore", ConvergenceWarning)
        constant = distribution(training, training.inputs[:, :0], new.inputs[:, :0])
        return constant, distribution(some, factors * known, factors * asked)
