"""The Shapley values of a draw's Gaussian process.

Each of its features is a product over the columns, ∏ⱼ kⱼ(x). Against a background row b, column j
of such a product has the Shapley value

    ∫₀¹ (kⱼ(x) − kⱼ(b)) ∏ₗ≠ⱼ (t kₗ(x) + (1 − t) kₗ(b)) dt,

by the multilinear extension (Owen, 1972). Gauss-Legendre quadrature gives it exactly for up to
twice as many columns as it has nodes, and closely for more. The values are found for all draws at
once, and each is added to the network's walks at its column's step.
"""

from collections.abc import Iterable

import numpy as np
from scipy import special
from scipy.spatial.distance import cdist

from besovnet._compile import entry_point
from besovnet.model.kernels import Kernel, ProcessGroup, products

_BUDGET = 3e7  # Explaining one row may take this many background rows × nodes × columns × features.
_FEWEST_STARTS, _MOST_STARTS, _CANDIDATES = 16, 256, 1024
_MOST_NODES = 4
_TILE = 128  # This many features are handled at a time.


class ProcessShapley:
    """Shapley values for the draws that share a kernel. `background` samples the training rows."""

    def __init__(
        self, group: ProcessGroup, background: np.ndarray, column_of_input: np.ndarray
    ) -> None:
        self._group, self._column_of_input, kernel = group, column_of_input, group.kernel
        self._columns, self._place = np.unique(column_of_input[kernel.reads], return_inverse=True)
        nodes = min(_MOST_NODES, len(self._columns) // 2 + 1)
        self._rule = np.array(special.roots_sh_legendre(nodes))  # the nodes, and their weights
        self.baselines, self._centre = group(background).mean(axis=1), background.mean(axis=0)
        starts, self._starts = background[:_FEWEST_STARTS], []
        if isinstance(kernel, Kernel):
            cost = 3 * kernel.size * len(self._columns) * nodes
            count = int(np.clip(_BUDGET / cost, _FEWEST_STARTS, _MOST_STARTS))
            starts = _herded(kernel, background, count)
            self._starts = self._factors(kernel, starts)
        values = self._values(starts[:_FEWEST_STARTS], slice(None))
        sizes = values.mean(axis=0).var(axis=1) + np.finfo(float).tiny * values.any(axis=(0, 2))
        self.shares = sizes / (sizes.sum() or 1.0)  # The columns share any remainder in this way.

    def __call__(self, inputs: np.ndarray, starts: slice = slice(None)) -> np.ndarray:
        """Return values, (draws, columns, rows), that add up to the process less its baseline."""
        values = self._values(inputs, starts)
        rest = self._group(inputs) - self.baselines[:, None] - values.sum(axis=1)
        return values + self.shares[:, None] * rest[:, None]

    def mixed(self, fillings: Iterable[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
        """The same for rows that the draws fill in differently. Each filling takes some starts."""
        own = [(keep[self._group.draws], inputs) for keep, inputs in fillings]
        step, found = min(len(own), _FEWEST_STARTS), np.zeros(1)
        for turn, (keep, inputs) in enumerate(each for each in own if each[0].any()):
            found = found + keep[:, None, None] * self(inputs, slice(turn % step, None, step))
        return found

    def _values(self, inputs: np.ndarray, starts: slice) -> np.ndarray:
        kernel, _, coefficients = self._group
        out = np.zeros((len(coefficients), self._column_of_input.max() + 1, len(inputs)))
        if not isinstance(kernel, Kernel):
            steps = kernel.features(inputs) - kernel.features(self._centre[None])
            for place, column in enumerate(self._column_of_input[kernel.reads]):
                out[:, column] += np.outer(coefficients[:, place], steps[:, place])
            return out
        backgrounds = [np.ascontiguousarray(each[starts]) for each in self._starts]
        turns = kernel.waves[:, -1] * np.exp(1j * kernel.waves[:, -2])
        for row in range(len(inputs)):
            found, ends = [], self._factors(kernel, inputs[[row]])
            for (end,), others in zip(ends, backgrounds, strict=True):
                found.append(np.zeros_like(end))
                scratch = np.empty((len(end) + 1, _TILE), end.dtype)
                _add_shapley_values(end, others, self._rule, scratch, found[-1])
            *parts, waves = found
            features = np.hstack([sum(map(np.multiply, kernel.sizes, parts)), (waves * turns).real])
            out[:, self._columns, row] = products(coefficients, features / len(backgrounds[0]))
        return out

    def _factors(self, kernel: Kernel, inputs: np.ndarray) -> list[np.ndarray]:
        """Each part's factors, and then the waves' complex ones: (rows, columns, features)."""
        points, shape = kernel.points(inputs), (len(inputs), len(self._columns))
        parts = np.ones((len(kernel.orders), *shape, kernel.landmarks.shape[1]))
        angles = np.zeros((*shape, len(kernel.waves)))
        for factor, place in enumerate(self._place):
            for part, own in enumerate(parts):
                own[:, place] *= kernel.factor(part, factor, points[factor])
            angles[:, place] += np.outer(points[factor], kernel.waves[:, factor])
        return [*parts, np.exp(1j * angles)]


def _herded(kernel: Kernel, background: np.ndarray, count: int) -> np.ndarray:
    """Rows over which the kernel's functions average nearly as they do over the background.

    Each is the one that best makes up for those before it (Chen, Welling and Smola, 2010). A very
    smooth kernel would balance only the columns' means. So rows are compared by a short Gaussian
    kernel, in which each column counts by how much it varies the process.
    """
    points, parts = kernel.points(background), range(len(kernel.orders))
    falls = [
        [1 - kernel.factor(part, factor, own[:_MOST_STARTS]).mean() for part in parts]
        for factor, own in enumerate(points)
    ]
    weights = np.sqrt(np.maximum(falls, 0) @ kernel.sizes + 1e-300)
    scaled = points.T * np.sqrt(weights / weights.sum()) / (points.std(axis=1) + 1e-12)
    covariances = np.exp(-2 * cdist(scaled, scaled[:_CANDIDATES], "sqeuclidean"))
    wanted, total, chosen = covariances.mean(axis=0), np.zeros(len(covariances.T)), []
    for taken in range(1, count + 1):
        chosen.append(np.argmax(taken * wanted - total))
        total += covariances[chosen[-1]]
    return background[chosen]


@entry_point
def _add_shapley_values(
    end: np.ndarray, starts: np.ndarray, rule: np.ndarray, scratch: np.ndarray, out: np.ndarray
) -> None:
    """Add up the integrals of all starts. `end` and `out` are (columns, features)."""
    columns = len(end)
    for first in range(0, end.shape[1], _TILE):
        size, later = min(_TILE, end.shape[1] - first), scratch[columns]
        for start in range(len(starts)):
            for node in range(rule.shape[1]):
                t, weight = rule[0, node], rule[1, node]
                for k in range(size):
                    scratch[0, k], later[k] = weight, 1
                for j in range(columns - 1):  # Row j gets the product of the columns before j.
                    x, b = end[j, first:], starts[start, j, first:]
                    before, after = scratch[j], scratch[j + 1]
                    for k in range(size):
                        after[k] = before[k] * (b[k] + t * (x[k] - b[k]))
                for j in range(columns - 1, -1, -1):
                    x, b = end[j, first:], starts[start, j, first:]
                    before, total = scratch[j], out[j, first:]
                    for k in range(size):
                        total[k] += (x[k] - b[k]) * before[k] * later[k]
                        later[k] *= b[k] + t * (x[k] - b[k])
