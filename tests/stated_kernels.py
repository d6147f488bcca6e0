"""The covariance functions, written afresh from their definitions. X is (rows, inputs)."""

import numpy as np
from scipy import special


def matern(order, distances):
    """The Matérn kernel of smoothness order + 1/2."""
    nu, distances = order + 0.5, np.maximum(np.abs(distances), 1e-20)
    return 2 ** (1 - nu) / special.gamma(nu) * distances**nu * special.kv(nu, distances)


def covariance(kernel, left, right):
    """The sum of the kernel's products. Only its settings are read."""
    total = 0.0
    for order, size, shares, rates in zip(
        kernel.orders, kernel.sizes, kernel.shares, kernel.rates, strict=True
    ):
        product = size
        for first, width, share, rate in zip(
            kernel.reads, kernel.widths, shares, rates, strict=True
        ):
            gaps = left[:, None, first : first + width] - right[:, first : first + width]
            near = matern(order, rate * gaps[..., 0]) if width == 1 else ~gaps.any(axis=2)
            product = product * (1 - share + share * near)
        total = total + product
    return total
