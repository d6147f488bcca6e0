"""The simple models that a fit has to beat: a constant, and a ridge-penalised linear model."""

import warnings
from dataclasses import replace

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from besovnet.fit import Fit
from besovnet.likelihoods.distribution import Distribution
from besovnet.model.observations import StandardRows
from besovnet.posterior.subsets import some_rows
from besovnet.posterior.unknown import UNKNOWN

_MOST_VALUES = 3_000_000  # A linear fit uses at most this many rows times inputs,
_FEWEST_ROWS = 5000  # but never fewer rows than this.
_SD = 3**-0.5  # This is the sd of an input that is uniform on [-1, 1].


def baselines(
    fit: Fit, training: StandardRows, new: StandardRows
) -> tuple[Distribution, Distribution]:
    """The constant's and the linear model's predictive distributions at the `new` rows."""
    some = training[some_rows(len(training), max(_FEWEST_ROWS, _MOST_VALUES // fit.encoder.inputs))]
    known, asked = (fit.encoder.linear_inputs(rows.inputs) for rows in (some, new))
    varies = (np.ptp(known, axis=0) > 0) & (len(some) >= 3)
    is_unknown = np.delete(new.inputs == UNKNOWN, list(fit.encoder.ranked.values()), axis=1)
    asked = np.where(is_unknown, known.mean(axis=0), asked)
    known, asked = known[:, varies], asked[:, varies]
    # Numbers are standardised before the penalty. Indicators are not, so rare levels shrink more.
    is_flag = np.all(np.abs(known) == 1, axis=0)
    factors = np.where(is_flag, 1.0, _SD / np.maximum(known.std(axis=0), 1e-100))

    def distribution(rows: StandardRows, known: np.ndarray, asked: np.ndarray) -> Distribution:
        return fit.outcome.baseline(replace(rows, inputs=known), replace(new, inputs=asked))

    with threadpool_limits(1), warnings.catch_warnings():  # The result must not depend on cores.
        warnings.simplefilter("ignore", ConvergenceWarning)
        constant = distribution(training, training.inputs[:, :0], new.inputs[:, :0])
        return constant, distribution(some, factors * known, factors * asked)
