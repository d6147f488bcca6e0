"""The modulus of smoothness, the Besov norm, and an estimate of s.

Each takes a function on [0,1]^d, or an array with d axes of samples on a regular grid. The scale
2^(−j) is relative to the length of the grid's side.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from besovnet.errors import InputError
from besovnet.theory.user_functions import Function, inputs_of, lebesgue_norm, values_of
from besovnet.validation import positive, refusal, whole_number

Source = Function | ArrayLike

_MAX_POINTS = 1 << 25
_POINTS_PER_AXIS = {1: 1 << 18, 2: 1024, 3: 128, 4: 32}
_MAX_ORDER = 20  # Higher differences would amplify rounding error.
_SCALES_USED = 6
_MIN_SCALES = 3
_SIGNAL_TO_NOISE = 3  # A scale is used only if its modulus is this many times the noise's.


@dataclass(frozen=True, eq=False)
class Smoothness:
    """An estimate of s: minus the slope of log₂ ω_r(2^(−j))_p against j."""

    s: float
    standard_error: float  # includes both the residual scatter and the slope's drift with j
    p: float
    order: int  # r; the estimate cannot exceed it
    scales: tuple[int, int]  # the first and last j used
    moduli: np.ndarray  # ω_r(2^(−j))_p for j = 0, 1, …
    notes: tuple[str, ...]


def modulus(
    source: Source,
    p: float = math.inf,
    *,
    order: int = 4,
    d: int | None = None,
    points: int | None = None,
    axis: int | None = None,
) -> np.ndarray:
    """ω_r(2^(−j))_p = sup over |h|_∞ ≤ 2^(−j) of ‖Δ_h^r f‖_p, for j = 0, 1, … down to one step.

    r is `order`. The supremum is taken over two step lengths per scale, along the axes and
    diagonals. With `axis`, it is taken along that input alone, counting from 0. A function is
    sampled at `points` points per axis: by default 2^18, 1024, 128 or 32 for d = 1, 2, 3 or 4.
    """
    values = grid_values(source, d, points)
    positive("p", p, infinite=True)
    whole_number("order", order, most=_MAX_ORDER)
    directions = _directions(values.ndim, axis)
    side = min(values.shape) if axis is None else values.shape[axis]
    if side <= order:
        needed = f"Differences of order {order} need more than {order} points on every axis"
        raise InputError(f"{needed}, not {_shape(values)}. Lower the order, or give more points.")
    moduli = np.zeros(int(math.log2(side)) + 1)
    for j in range(len(moduli)):
        lengths = {
            tuple(min(int(share * n) >> j, (n - 1) // order) for n in values.shape)
            for share in (1, 0.75)
        }
        for steps, direction in product(lengths, directions):
            differences = _differences(values, np.multiply(steps, direction), order)
            moduli[j] = max(moduli[j], lebesgue_norm(differences, p, 1 / values.size))
    return np.maximum.accumulate(moduli[::-1])[::-1]


def besov_norm(
    source: Source,
    s: float,
    p: float = math.inf,
    q: float = math.inf,
    *,
    order: int | None = None,
    d: int | None = None,
    points: int | None = None,
) -> float:
    """‖f‖_p + ‖(2^(js) ω_r(2^(−j))_p)_j‖_q over the grid's scales, with r = ⌊s⌋ + 1 by default.

    A grid gives a finite value for every s. Where f is outside B^s_{p,q}, the value grows as the
    grid is refined.
    """
    if positive("s", s) >= _MAX_ORDER:
        raise InputError(f"s must be under {_MAX_ORDER}: past that the norm measures rounding.")
    positive("q", q, infinite=True)
    order = math.floor(s) + 1 if order is None else order
    if order <= s:
        raise InputError(f"The order must exceed s = {s:g}. Raise it to {math.floor(s) + 1}.")
    values = grid_values(source, d, points)
    moduli = modulus(values, p, order=order)
    terms = moduli * 2.0 ** (s * np.arange(len(moduli)))
    return lebesgue_norm(values, p, 1 / values.size) + lebesgue_norm(terms, q, 1.0)


def estimate_smoothness(
    source: Source,
    p: float = math.inf,
    *,
    order: int = 4,
    scales: tuple[int, int] | None = None,
    d: int | None = None,
    points: int | None = None,
    axis: int | None = None,
) -> Smoothness:
    """Estimate the largest s with f in B^s_{p,∞}. No estimate can identify q.

    `scales` is the first and last j to use. By default the estimate uses up to six scales: the
    finest that the grid resolves and that are well above noise and rounding error. With `axis`, the
    estimate is the smoothness along that input alone, counting inputs from 0.

    >>> found = estimate_smoothness(lambda X: (X[:, 0] > 0.3) * X[:, 1], 2, d=2, axis=0)
    >>> round(found.s, 1)
    0.5
    """
    values = grid_values(source, d, points)
    moduli = modulus(values, p, order=order, axis=axis)
    rounding = 2**order * np.finfo(np.float64).eps * np.abs(values).max()
    negligible = _SIGNAL_TO_NOISE * rounding  # With a tiny p, even a jump falls below this.
    if moduli[0] <= negligible and modulus(values, order=order, axis=axis)[0] <= negligible:
        note = f"The values are a polynomial of degree under {order}, so every s holds."
        return Smoothness(math.inf, 0.0, p, order, (0, len(moduli) - 1), moduli, (note,))

    noise_sd = _noise_sd(values, int(np.argmax(values.shape)) if axis is None else axis)
    floor = max(rounding, noise_sd * _modulus_of_noise(values.size, p, order))
    last_clear = int(np.sum(moduli > _SIGNAL_TO_NOISE * floor)) - 1
    is_noisy, notes = last_clear < len(moduli) - 1, []
    if scales is None:
        finest = min(last_clear, _finest_resolved(len(moduli) - 1, order))
        first, last = default_scales(finest, order)
        if last - first + 1 < _MIN_SCALES:
            if is_noisy:
                raise InputError(
                    f"Noise or rounding, of sd about {noise_sd:.2g}, leaves too few scales. Lower "
                    "the order, name the scales yourself, or fit a model and measure its curve."
                )
            raise InputError(f"{_shape(values)} have too few scales. Give more, or a lower order.")
    else:
        first, last = (whole_number("scales", j, least=0) for j in scales)
        finest = int(np.count_nonzero(moduli)) - 1
        if not first + _MIN_SCALES - 1 <= last <= finest:
            raise refusal("scales", f"{_MIN_SCALES} or more scales within 0 to {finest}", scales)
    if last > last_clear:
        notes.append(f"Noise or rounding dominates from j = {last_clear + 1} on, which lowers s.")
    elif floor > max(rounding, 1e-9 * moduli[0]) and is_noisy:
        notes.append(f"Noise of sd about {noise_sd:.2g} hides the scales past j = {last_clear}.")

    j, log_moduli = np.arange(first, last + 1), np.log2(moduli[first : last + 1])
    (slope, _), covariance = np.polyfit(j, log_moduli, 1, cov=True)
    if -slope > order - 0.25:
        notes.append(f"The estimate saturates at the order, {order}: s may be larger.")
    elif abs(np.polyfit(j, log_moduli, 2)[0]) * (last - first) > 0.5:
        notes.append("The slope changes across these scales, so no single s describes them.")
    s = abs(float(slope))
    error = math.hypot(math.sqrt(covariance[0, 0]), _bias(j, log_moduli, s))
    return Smoothness(s, error, p, order, (first, last), moduli, tuple(notes))


def _bias(j: np.ndarray, log_moduli: np.ndarray, s: float) -> float:
    """Estimate the slope's bias from the curvature of the log moduli across the scales.

    A grid that narrowly misses a singularity subtracts a constant from every modulus. The slope's
    bias then changes by a factor of 2^s per scale, so it equals the slope's change per scale
    divided by s·log 2. Other sources of bias decay more slowly than a large s implies, so s is
    capped.
    """
    if len(j) == _MIN_SCALES:
        curvature, variance = np.polyfit(j, log_moduli, 2)[0], 0.0
    else:  # Self-similar functions oscillate about the line, so discount the curvature's variance.
        (curvature, *_), ((variance, *_), *_) = np.polyfit(j, log_moduli, 2, cov=True)
    drift = 2 * math.sqrt(max(curvature**2 - variance, 0))
    return drift / (math.log(2) * float(np.clip(s, 0.05, 0.5)))


def anisotropic(by_input: Iterable[float]) -> dict[str, float]:
    """What replaces s/d and the minimax exponent when each input has its own smoothness s_j.

    They are s̃ = 1/Σ(1/s_j) and −s̃/(2s̃ + 1).
    """
    roughness = sum(1 / s if s > 0 else math.inf for s in by_input)
    s = 1 / roughness if roughness else math.inf
    return {"effective_s": s, "anisotropic_rate": -s / (2 * s + 1) if roughness else -0.5}


def default_scales(finest: int, order: int) -> tuple[int, int]:
    """The first and last j for an estimate, given the finest j that can be trusted."""
    least = _coarsest(order)
    # Long differences cover only part of the cube, so use coarse scales only if needed.
    first = min(least + 2, max(least, finest - _MIN_SCALES + 1))
    return max(first, finest - _SCALES_USED + 1), finest


def grid_values(source: Source, d: int | None = None, points: int | None = None) -> np.ndarray:
    """An array of samples, checked; or a function's values on a grid that includes the boundary."""
    if callable(source):
        d = whole_number("d", inputs_of(source, d), most=max(_POINTS_PER_AXIS))
        side = _POINTS_PER_AXIS[d] if points is None else whole_number("points", points, least=2)
        if side**d > _MAX_POINTS:
            raise InputError(f"The grid may have {_MAX_POINTS:,} points in all. Lower points.")
        X = np.indices((side,) * d).reshape(d, -1).T / (side - 1)
        return values_of(source, X).reshape((side,) * d)
    values = np.asarray(source)
    if values.dtype.kind not in "biuf":
        raise InputError(f"Give a function, or an array of real numbers, not {values.dtype} data.")
    values = np.atleast_1d(values.astype(np.float64).squeeze())
    if values.ndim not in _POINTS_PER_AXIS:
        raise InputError(f"A grid has at most {max(_POINTS_PER_AXIS)} axes, not {values.ndim}.")
    if d not in (None, values.ndim) or points is not None:
        raise InputError(f"The samples fix the grid, {_shape(values)}. Leave out d and points.")
    if not np.isfinite(values).all():
        where = np.argwhere(~np.isfinite(values))[0].tolist()
        raise InputError(f"The sample at {where} is not finite. Every grid point needs a value.")
    return values


def _directions(d: int, axis: int | None) -> list[tuple[int, ...]]:
    """The given axis, or else all axes and diagonals, counting opposite directions once."""
    if axis is None:
        return [signs for signs in product((-1, 0, 1), repeat=d) if signs > (0,) * d]
    whole_number("axis", axis, least=0, most=d - 1)
    return [tuple(int(other == axis) for other in range(d))]


def _differences(values: np.ndarray, steps: np.ndarray, order: int) -> np.ndarray:
    """Δ_h^r at every grid point from which r steps stay on the grid."""
    behind = tuple(slice(max(-h, 0), -h if h > 0 else None) for h in steps)
    ahead = tuple(slice(max(h, 0), h if h < 0 else None) for h in steps)
    for _ in range(order):
        values = values[ahead] - values[behind]
    return values


def _noise_sd(values: np.ndarray, along: int) -> float:
    """Estimate the sd of white noise in the samples, from the median of their differences.

    The median ignores isolated singularities. If it grows with the step, it is signal and 0 is
    returned.
    """
    order, axis = 4, np.eye(values.ndim, dtype=int)[along]
    if values.shape[along] <= 4 * order:
        return 0.0
    near, far = (np.median(np.abs(_differences(values, h * axis, order))) for h in (1, 2))
    if far > near * (1.15 + 3 / math.sqrt(values.size)):
        return 0.0
    return float(near / 0.6745 / math.sqrt(math.comb(2 * order, order)))


def _modulus_of_noise(points: int, p: float, order: int) -> float:
    """The modulus of standard white noise, which is the same at every scale."""
    size = math.sqrt(2 * math.log(points))
    if p < math.inf:
        log_moment = math.lgamma((p + 1) / 2) - math.lgamma(0.5)
        size = min(size, math.sqrt(2) * math.exp(log_moment / p))
    return size * math.sqrt(math.comb(2 * order, order))


def _coarsest(order: int) -> int:
    """The least j at which r steps span at most half the cube."""
    return math.ceil(math.log2(2 * order))


def _finest_resolved(one_step: int, order: int) -> int:
    """The finest j that resolves a singularity: eight grid steps, or fewer on a small grid."""
    finest = min(max(_coarsest(order) + 5, one_step - 3), one_step - 1)
    return finest if finest >= _coarsest(order) + _MIN_SCALES - 1 else one_step


def _shape(values: np.ndarray) -> str:
    return " × ".join(map(str, values.shape)) + " points"
