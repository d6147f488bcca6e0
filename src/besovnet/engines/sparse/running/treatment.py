"""How the networks see a table that has a treatment.

They read a propensity index as one more input, so that a prior which favours few inputs cannot make
the treatment stand in for many weak confounders (Hahn, Murray and Carvalho, 2020). And their units
see the treatment at a fraction of its size, so that its effect varies only on good evidence. Both
changes are linear in the inputs, so they fold into each draw's first layer.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array, diags_array, vstack
from sklearn.linear_model import RidgeCV
from threadpoolctl import threadpool_limits

from besovnet.engines.base import Task
from besovnet.likelihoods.rounding import significant
from besovnet.model.network import Layer, Network, NetworkStack
from besovnet.posterior.subsets import some_rows

CAUTION = 0.4  # the size at which units and kernels see the treatment
_MOST_ROWS, _MOST_INDICES = 20_000, 4
_PENALTIES = 10 ** (np.arange(-8, 2) / 2)  # for each row


class InputTransform(NamedTuple):
    """What is seen is `matrix` @ inputs + `offsets`: the inputs, and then the indices."""

    matrix: csr_array
    offsets: np.ndarray

    @classmethod
    def of(cls, task: Task) -> Self:
        data, own = task.data[some_rows(len(task.data), _MOST_ROWS)], list(task.treatment)
        is_other = np.ptp(data.inputs, axis=0) > 0
        is_other[own], sizes = False, np.ones(len(is_other))
        sizes[own] = CAUTION
        # An index's slope is not shrunk, so one that read a column's ranks would bend its line.
        is_other[[ranks for _, ranks in task.ranks]] = False
        doses = [each for each in own if each not in dict(task.ranks).values()]
        slopes = np.zeros((len(doses), len(is_other)))
        with threadpool_limits(1):
            if is_other.any():
                ridge = RidgeCV(_PENALTIES * len(data))
                shares = data.weights / data.weights.mean()
                ridge.fit(data.inputs[:, is_other], data.inputs[:, doses], shares)
                slopes[:, is_other] = ridge.coef_
            # The levels of a category add up to a constant, so one of their indices is spare.
            _, lengths, axes = np.linalg.svd(slopes, False)
            axes = significant(axes[lengths > 1e-6 * lengths[0] + 1e-12][:_MOST_INDICES] * is_other)
            indices = task.X @ axes.T
        low, reach = significant(indices.min(axis=0)), significant(np.ptp(indices, axis=0) / 2)
        return cls.beside(sizes, axes / reach[:, None], -low / reach - 1)

    @classmethod
    def beside(cls, sizes: np.ndarray, slopes: np.ndarray, offsets: np.ndarray) -> Self:
        """The inputs at these sizes, and then an index for each row of `slopes`."""
        matrix = vstack([diags_array(sizes), csr_array(slopes)], format="csr")
        return cls(csr_array(matrix), np.append(np.zeros(len(sizes)), offsets))

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray((self.matrix @ inputs.T).T + self.offsets)

    def folded(self, stack: NetworkStack) -> NetworkStack:
        """One network on what is seen, as a network on the inputs."""
        (weights, biases), *others = stack[0].layers
        first = Layer(weights @ self.matrix, biases + weights @ self.offsets)
        return NetworkStack.of([Network((first, *others))])
