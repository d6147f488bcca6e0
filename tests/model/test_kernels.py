"""The kernels against their definitions, those of older model files included."""

import numpy as np
import pytest
import stated_kernels

from besovnet.model.kernels import POLYNOMIALS, Kernel, kernel_from

RNG = np.random.default_rng(0)
LEVELS = np.where(RNG.integers(3, size=(600, 1)) == np.arange(3), 1.0, -1.0)
X = np.hstack([RNG.uniform(-1, 1, (600, 2)), LEVELS])


@pytest.mark.parametrize("order", POLYNOMIALS)
def test_a_kernel_is_a_sum_of_products_of_materns(order):
    shares, rates = RNG.random((2, 3)), np.array([[0.3, 4, 1], [900, 2, 1]])
    settings = np.arange(3), np.array([1, 1, 3]), np.array([order, 0]), np.array([2, 0.5])
    points = Kernel(*settings, shares, rates, np.zeros((3, 0)), np.zeros((0, 5))).points(X)
    kernel = Kernel(*settings, shares, rates, points, np.zeros((0, 5)))
    new = X[:7].copy()
    new[0, 0], new[1, 2:] = 1e30, [-1 - 5 / 2**32, -1, -1]  # a wild value, and a new level
    expected = stated_kernels.covariance(kernel, new.clip(None, 1e4), X)
    np.testing.assert_allclose(kernel.features(new), expected, rtol=1e-10)
    np.testing.assert_array_equal(kernel.covariances(), np.tril(kernel.features(X)))
    factors = [kernel.factor(0, each, kernel.points(new)[each]) for each in range(3)]
    np.testing.assert_allclose(2 * np.prod(factors, 0), kernel.covariances(kernel.points(new), 0))


@pytest.mark.parametrize("order", [-1, *POLYNOMIALS])
def test_a_kernel_of_format_3_has_the_features_that_it_had(order):
    reads, centres, rates = np.array([0, 3]), np.array([0.2, -0.4]), np.array([3.0, 0.5])
    points, frequencies = (X[:9, reads] - centres) * rates, RNG.normal(size=(4, 3))
    arrays = {"order": np.array(order), "reads": reads, "centres": centres, "rates": rates}
    kernel = kernel_from(arrays | {"landmarks": points[:5].T, "frequencies": frequencies}, 5)
    expected = points
    if order >= 0:
        near = stated_kernels.matern(order, points[:, None] - points[:5]).prod(axis=2)
        expected = np.hstack([near, np.cos(points @ frequencies[:, :2].T + frequencies[:, 2])])
    for each in (kernel, kernel_from(kernel.arrays(), 5)):
        np.testing.assert_allclose(each.features(X[:9]), expected, rtol=1e-10)
