"""How an analysis keeps to a budget: fixed samples of rows and draws, and blocks of rows."""

from collections.abc import Iterator

import numpy as np

from besovnet.model.network import NetworkStack

_MOST_ROWS = 5000
_FEWEST_ROWS = 500
_MOST_VALUES = 4_000_000  # draws times rows
_BLOCK_VALUES = 2**21  # held in memory at a time


def rows_to_check(draws: int, outputs: int = 1) -> int:
    """The most rows that an analysis looks at, so that its arrays stay small."""
    return min(_MOST_ROWS, max(_FEWEST_ROWS, _MOST_VALUES // (draws * outputs)))


def some_rows(rows: int, most: int) -> np.ndarray:
    """Pick at most `most` rows, in order. The sample is fixed, and nested in any larger one."""
    return np.sort(np.random.default_rng(0).permutation(rows)[:most])


def evenly(counts: np.ndarray, size: int) -> np.ndarray:
    """Take a systematic sample of `size` positions, in proportion to `counts`."""
    total = np.cumsum(counts)
    return np.searchsorted(total, (np.arange(size) + 0.5) / size * total[-1])


def shuffled_rows(counts: np.ndarray, size: int) -> np.ndarray:
    """Resample `size` rows in proportion to `counts`, in a fixed random order."""
    rng = np.random.default_rng(0)
    order = rng.permutation(len(counts))
    return rng.permutation(order[evenly(counts[order], size)])


def blocks(rows: int, values_per_row: int) -> Iterator[slice]:
    """Cut the rows into slices, each small enough for all of its values to fit in memory."""
    size = max(1, _BLOCK_VALUES // values_per_row)
    return (slice(start, start + size) for start in range(0, rows, size))


def spaced_draws(draws: int, most: float) -> np.ndarray:
    """Return a mask that keeps at most `most` evenly spaced draws, the first and last included."""
    keep = np.zeros(draws, bool)
    keep[np.linspace(0, draws - 1, int(min(most, draws))).round().astype(int)] = True
    return keep


def costs(networks: NetworkStack) -> np.ndarray:
    """Return the work of evaluating each network at one row, counted in weights."""
    owner = np.arange(len(networks)).repeat(networks.sizes[:, 1:].sum(axis=1))
    found = np.bincount(owner, networks.fan_ins + 2.0)
    for kernel, draws, _ in networks.process_groups:  # A kernel's draws share its features.
        found[draws] += kernel.size * (0.3 + (10 + len(kernel.reads) / 2) / len(draws))
    return found
