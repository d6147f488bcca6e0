"""Which columns the Gaussian process's products read."""

from collections.abc import Sequence

import numpy as np

from besovnet.engines.base import Task
from besovnet.engines.sparse.tuning import Tuning
from besovnet.model.network import NetworkStack
from besovnet.posterior.subsets import some_rows


def factors_of(task: Task) -> tuple[np.ndarray, np.ndarray]:
    """Each factor's first input and its width, as in `Kernel`. A number is read by its ranks."""
    widths = np.ones(task.X.shape[1], int)
    widths[[unranked for unranked, _ in task.ranks]] = 0
    for first, *others in task.levels:
        widths[first], widths[others] = 1 + len(others), 0
    return np.flatnonzero(widths), widths[widths > 0]


def relevant_factors(
    task: Task, networks: Sequence[NetworkStack], X: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Of too many factors, keep a treatment's, and those that the networks depend on most.

    With more columns than rows, some seem to matter by chance, and the evidence would favour them
    over the linear part. So the products then read only one.
    """
    reads, widths = factors_of(task)
    most = Tuning.factors if len(reads) < len(task.data) else 1
    if len(reads) <= most:
        return reads, widths
    X, unranked = X[some_rows(len(X), Tuning.search_rows[0] // 2)], {b: a for a, b in task.ranks}
    stack, order = NetworkStack.join(networks), np.random.default_rng(0).permutation(len(X))
    before, moves = stack(X), []
    for first, width in zip(reads, widths, strict=True):
        inputs = [*range(first, first + width), unranked.get(first, first)]
        own = X[:, inputs]
        X[:, inputs] = own[order]
        moves.append(np.inf if first in task.treatment else np.abs(stack(X) - before).mean())
        X[:, inputs] = own
    kept = np.sort(np.argsort(moves, kind="stable")[-most:])
    return reads[kept], widths[kept]
