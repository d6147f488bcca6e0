"""Expands a function on [0,1]^d in B-splines, level by level, and selects N of the terms.

With K cells per axis, the B-splines of degree m are M(Kx − j) for j in {−m, …, K−1}^d, where M is
the product of cardinal B-splines on [0, m+1]. P_K f is a local projection onto their span. Each
level doubles K, and its terms are those of P_2K f − P_K f.
"""

import math
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.interpolate import BSpline

from besovnet.theory.user_functions import Function, values_of

# A level that needs more terms or more arithmetic than this is not expanded in full, but only
# within the supports of the previous level's large terms.
_WHOLE_LEVEL_TERMS = 1 << 15
_WHOLE_LEVEL_WORK = 1 << 27
_FLOATS_AT_ONCE = 1 << 22


class Level(NamedTuple):
    """The sum over i of coefficients[i] · M(cells·x − shifts[i])."""

    cells: int
    shifts: np.ndarray  # (terms, d) integers
    coefficients: np.ndarray  # (terms,)


def uniform_terms(f: Function, N: int, d: int, m: int) -> Level:
    """P_K f for the largest K with at most N terms, or for K = 1."""
    side = round(N ** (1 / d))
    cells = max(side - (side**d > N) - m, 1)
    shifts = _box(d, -m, cells)
    return Level(cells, shifts, _projection(f, cells, shifts, m))


def adaptive_terms(f: Function, N: int, d: int, m: int, nu: float) -> list[Level]:
    """A whole coarse level of about N/2 terms, and the largest terms of each finer level.

    The number kept falls by the factor 2^(−ν) from one level to the next, and there are at most
    N in all.
    """
    levels = [uniform_terms(f, N // 2, d, m)]
    cells, parents = levels[0].cells, levels[0].shifts
    remaining, rounding = N - len(parents), 1e-13 * np.abs(levels[0].coefficients).max()
    # Finer cells would exhaust float64's digits, or overflow the terms' integer keys.
    finest = 2 ** min(32, 60 // d)
    max_terms = min(_WHOLE_LEVEL_TERMS, _WHOLE_LEVEL_WORK // ((m + 1) * (m + 2)) ** d)
    for quota in _quotas(remaining, nu, int(math.log2(finest / cells))):
        cells *= 2
        in_full = (cells + m) ** d <= max_terms
        shifts = _box(d, -m, cells) if in_full else _children(parents, cells, m)
        details = _details(f, cells, shifts, m)
        order = np.argsort(-np.abs(details) * _share_inside(cells, shifts, m), kind="stable")
        kept = order[:quota][np.abs(details[order[:quota]]) > rounding]
        if len(kept):
            levels.append(Level(cells, shifts[kept], details[kept]))
        parents = shifts[order[: 2 * quota + (m + 1) ** d]]
    return levels


def overlaps(level: Level, X: np.ndarray, m: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield batches of index pairs (row of X, term) for which the row is in the term's support."""
    keys = _keys(level.shifts, level.cells, m)
    order = np.argsort(keys)
    corner = np.minimum(X * level.cells, level.cells - 1).astype(np.int64)
    for offset in _box(X.shape[1], 0, m + 1):
        wanted = _keys(corner - offset, level.cells, m)
        terms = order[np.searchsorted(keys, wanted, sorter=order).clip(max=len(keys) - 1)]
        rows = np.flatnonzero(keys[terms] == wanted)
        yield rows, terms[rows]


def cardinal(x: np.ndarray, m: int) -> np.ndarray:
    """The cardinal B-spline of degree m."""
    return np.nan_to_num(BSpline.basis_element(np.arange(m + 2), extrapolate=False)(x))


def _quotas(total: int, nu: float, most_levels: int) -> list[int]:
    """Whole numbers in proportion to 2^(−νk), k = 1, 2, …, that sum to `total`."""
    if total <= 0:
        return []
    count = int(np.clip(math.log2(total) / nu, 1, most_levels))
    shares = np.cumsum(2.0 ** (-nu * np.arange(count)))
    return np.diff(np.round(total * shares / shares[-1]), prepend=0).astype(int).tolist()


def _details(f: Function, cells: int, shifts: np.ndarray, m: int) -> np.ndarray:
    """The coefficients of P_K f − P_{K/2} f.

    They follow from the two-scale relation M(x) = 2^(−m) Σ_i C(m+1, i) M(2x − i) on each axis.
    """
    d = shifts.shape[1]
    parents = shifts[:, None, :] // 2 - _box(d, 0, (m + 1) // 2 + 1)
    mask = np.array([math.comb(m + 1, i) / 2**m for i in range(m + 3)])
    weights = mask[shifts[:, None, :] - 2 * parents].prod(axis=2)
    # A parent below −m has the weight 0.
    distinct, which = _distinct(parents.reshape(-1, d).clip(min=-m), cells // 2, m)
    coarse = _projection(f, cells // 2, distinct, m)[which].reshape(weights.shape)
    return _projection(f, cells, shifts, m) - (weights * coarse).sum(axis=1)


def _projection(f: Function, cells: int, shifts: np.ndarray, m: int) -> np.ndarray:
    """The coefficients of P_K f, each from a least-squares fit on the m+1 cells around its term.

    This quasi-interpolant is local and reproduces splines, which is all that Lemma 6's proof needs.
    """
    d, span = shifts.shape[1], min(m + 1, cells)
    nodes, rules = _local_rules(m, span)
    window, inside = _box(d, 0, span), nodes[_box(d, 0, len(nodes))]
    batch = max(1, _FLOATS_AT_ONCE // (len(window) * len(inside)))
    parts = []
    for start in range(0, len(shifts), batch):
        some = shifts[start : start + batch]
        corners = some.clip(0, cells - span)
        used, which = _distinct((corners[:, None, :] + window).reshape(-1, d), cells, m)
        values = values_of(f, ((used[:, None, :] + inside) / cells).reshape(-1, d))
        local = values.reshape(len(used), -1)[which]
        for axis in range(d):
            rule = rules[some[:, axis] - corners[:, axis] + m]
            local = local.reshape(len(some), span, span ** (d - axis - 1), len(nodes), -1)
            local = np.einsum("tcanb,tcn->tab", local, rule)
        parts.append(local.reshape(len(some)))
    return np.concatenate(parts)


@cache
def _local_rules(m: int, span: int) -> tuple[np.ndarray, np.ndarray]:
    """Gauss–Legendre nodes in a cell, and least-squares weights of shape (spline, cell, node)."""
    nodes, weights = np.polynomial.legendre.leggauss(m + 2)
    nodes, root = (nodes + 1) / 2, np.sqrt(np.tile(weights, span))
    points = (np.arange(span)[:, None] + nodes).ravel()
    basis = cardinal(points[:, None] - np.arange(-m, span), m)
    return nodes, (np.linalg.pinv(root[:, None] * basis) * root).reshape(span + m, span, -1)


def _share_inside(cells: int, shifts: np.ndarray, m: int) -> np.ndarray:
    """The share of each B-spline's integral that lies in the cube."""
    below = np.cumsum(cardinal(np.arange(m + 2.0), m + 1))
    return (below[(cells - shifts).clip(0, m + 1)] - below[(-shifts).clip(0, m + 1)]).prod(axis=1)


def _children(shifts: np.ndarray, cells: int, m: int) -> np.ndarray:
    """The terms at `cells` whose support lies within that of a given term one level coarser."""
    d = shifts.shape[1]
    children = (2 * shifts[:, None, :] + _box(d, 0, m + 2)).reshape(-1, d)
    return _distinct(children.clip(-m, cells - 1), cells, m)[0]


def _distinct(shifts: np.ndarray, cells: int, m: int) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows of `shifts`, and the index of each row among them."""
    _, first, which = np.unique(_keys(shifts, cells, m), return_index=True, return_inverse=True)
    return shifts[first], which


def _keys(shifts: np.ndarray, cells: int, m: int) -> np.ndarray:
    return (shifts + m) @ (cells + m) ** np.arange(shifts.shape[1], dtype=np.int64)


def _box(d: int, low: int, high: int) -> np.ndarray:
    """Every integer point of {low, …, high − 1}^d, one in each row."""
    return np.indices((high - low,) * d, dtype=np.int64).reshape(d, -1).T + low
