from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array

from besovnet.model.network import Layer, Network, NetworkStack
from besovnet.model.specification import Architecture


def random_maps(sizes, rng):
    shapes = zip([*sizes[1:], 1], sizes, strict=True)
    return [(rng.normal(size=s) * (rng.random(s) < 0.6), rng.normal(size=s[0])) for s in shapes]


def as_network(maps):
    return Network(tuple(Layer(csr_array(weights), biases) for weights, biases in maps))


def obvious(maps, X):
    for weights, biases in maps[:-1]:
        X = np.maximum(X @ weights.T + biases, 0)
    return (X @ maps[-1][0].T + maps[-1][1])[:, 0]


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.integers(0, 6), max_size=4), st.integers(0, 300), st.integers(0, 99))
def test_a_stack_computes_what_dense_matrices_do(hidden, rows, seed):
    rng = np.random.default_rng(seed)
    maps = [random_maps([3, *sizes], rng) for sizes in (hidden, hidden[::-1])]
    stack = NetworkStack.join([NetworkStack.of([as_network(one)]) for one in maps])
    X = rng.normal(size=(rows, 3))
    np.testing.assert_allclose(stack(X), [obvious(one, X) for one in maps], atol=1e-12)
    np.testing.assert_array_equal(stack[-1](X), stack(X)[1])
    np.testing.assert_array_equal(stack(X[::3]), stack(X)[:, ::3])
    np.testing.assert_array_equal(stack(X[:1]), stack(X)[:, :1])


def test_a_network_reports_its_class():
    network = as_network([(np.array([[2.0], [0]]), np.array([0, -7.0])), (np.ones((1, 2)), [0.0])])
    assert (network.depth, network.width, network.nonzeros, network.bound) == (2, 2, 4, 7)


def test_the_parameter_count_is_that_of_the_dense_matrices():
    maps = random_maps([3, 5, 5, 5], np.random.default_rng(0))
    assert Architecture(3, 5).parameters(3) == sum(w.size + b.size for w, b in maps)


def test_arrays_that_would_be_read_out_of_bounds_are_refused():
    stack = NetworkStack.of([as_network(random_maps([3, 4], np.random.default_rng(0)))])
    for damage in ({"parents": stack.parents + 4}, {"biases": stack.biases[1:]}):
        with pytest.raises(ValueError, match="do not describe"):
            replace(stack, **damage)
    with pytest.raises(ValueError, match=r"shape \(rows, 3\)"):
        stack(np.zeros((2, 2)))
