"""The kept draws at their own training rows, and how to reweight them to leave each row out."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from besovnet.diagnostics.psis import leave_one_out_weights
from besovnet.model.observations import StandardRows
from besovnet.posterior.predictive import Posterior

_BLOCK_VALUES = 2**19  # the most draws times rows to hold at once


@dataclass(frozen=True, eq=False)
class InSample:
    """In the likelihood's units. The arrays are (draws, rows) unless they say otherwise."""

    means: np.ndarray  # (draws, responses, rows)
    noise_sd: np.ndarray
    log_likelihood: np.ndarray
    weights: np.ndarray  # the PSIS-LOO weights, which sum to 1 over the draws
    pareto_k: np.ndarray  # (rows,)


def in_sample(posterior: Posterior, data: StandardRows) -> InSample:
    parts, size = [], max(128, _BLOCK_VALUES // len(posterior.draws))
    for start in range(0, len(data), size):
        rows = data[start : start + size]
        distribution = posterior.distribution(rows)
        densities = np.maximum(distribution.pointwise_log_density(rows.y), -1e100)
        sds = np.broadcast_to(distribution.noise_sd, densities.shape)
        parts.append((distribution.expectations, sds, densities))
    means, noise_sd, log_likelihood = (
        np.concatenate(each, -1) for each in zip(*parts, strict=True)
    )
    log_weights, pareto_k = leave_one_out_weights(log_likelihood)
    return InSample(means, noise_sd, log_likelihood, np.exp(log_weights), pareto_k)
