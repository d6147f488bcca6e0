"""The covariance functions, written afresh from their definitions. Points are (rows, inputs)."""

import numpy as np
from scipy import special

from besovnet.model.kernels import LINEAR


def covariance(order, left, right):
    """A product of Matérn kernels of smoothness order + 1/2, or the linear kernel."""
    if order == LINEAR:
        return left @ right.T
    nu, distances = order + 0.5, np.maximum(np.abs(left[:, None] - right), 1e-20)
    each = 2 ** (1 - nu) / special.gamma(nu) * distances**nu * special.kv(nu, distances)
    return each.prod(axis=2)


def in_span(order, left, right, landmarks):
    """The covariance of the process's mean, given its values at the landmarks."""
    among, to_right = (covariance(order, landmarks, each) for each in (landmarks, right))
    return covariance(order, left, landmarks) @ np.linalg.solve(among, to_right)
