"""The smoothness of a fitted model's curve along one input."""

import math
from dataclasses import replace

import numpy as np
from sklearn.utils.validation import check_is_fitted

from besovnet.errors import InputError
from besovnet.estimator.regressor import BesovRegressor
from besovnet.tables.wording import find_name
from besovnet.theory.smoothness import Smoothness, default_scales, estimate_smoothness, modulus

_POINTS = 1 << 14
_VALUES_PER_STEP = 4  # A scale is used only if its step spans this many distinct training values.
_SIGNAL_TO_NOISE = 2
_DRAWS_MEASURED = 20


def fitted_curve(model: BesovRegressor, column: str | int | None = None) -> np.ndarray:
    """The posterior mean on an even grid across a numeric column's training range.

    Other columns are held at the most central training row. `theory.modulus` and
    `theory.besov_norm` take the result.
    """
    return model.posterior_.mean(_grid_inputs(model, _numeric_column(model, column)))


def fitted_smoothness(
    model: BesovRegressor,
    column: str | int | None = None,
    p: float = math.inf,
    *,
    order: int = 2,
    scales: tuple[int, int] | None = None,
) -> Smoothness:
    """Estimate s for `fitted_curve`, by default on the finest scales that the data determine.

    Those are the scales at which the curve's modulus is over twice that of the draws' deviations
    from it. On finer scales every fit is piecewise linear, whatever the true function is. So the
    estimate describes the fit, and the true function may be rougher. If no scale qualifies, s is ∞.
    """
    name = _numeric_column(model, column)
    grid, count = _grid_inputs(model, name), len(model.draws_)
    chosen = np.linspace(0, count - 1, min(count, _DRAWS_MEASURED)).astype(int)
    mean = model.posterior_.mean(grid)
    curves = np.hstack([model.posterior_.function(Z)[chosen] for Z in np.split(grid, 8)])

    scatter = np.median([modulus(curve - mean, p, order=order) for curve in curves], axis=0)
    moduli = modulus(mean, p, order=order)
    stands_out = moduli > _SIGNAL_TO_NOISE * scatter
    clear = int(np.logical_and.accumulate(stands_out).sum()) - 1
    resolved = min(clear, int(math.log2(model.X_train_[name].nunique() / _VALUES_PER_STEP)))
    if scales is None and not stands_out.any():
        note = "No roughness stands out from the draws' scatter, so the data put no limit on s."
        return Smoothness(math.inf, 0.0, p, order, (0, len(moduli) - 1), moduli, (note,))
    if scales is None:
        first, last = default_scales(resolved, order)
        scales = first, max(last, first + 2)
    estimate = estimate_smoothness(mean, p, order=order, scales=scales)
    if estimate.s < math.inf and scales[1] > resolved:
        note = f"From j = {resolved + 1} on, the prior shapes the curve as much as the data."
        return replace(estimate, notes=(*estimate.notes, note))
    return estimate


def numeric_columns(model: BesovRegressor) -> list[str]:
    """The numeric columns that vary, and so have a fitted curve."""
    check_is_fitted(model)
    kinds, table = model.encoder_.kinds, model.X_train_
    numeric = [name for name in kinds if kinds[name] == "number" and table[name].nunique() > 1]
    if not numeric:
        raise InputError("The model has no numeric input that varies, so it has no curve.")
    return numeric


def _numeric_column(model: BesovRegressor, column: str | int | None) -> str:
    numeric, encoder = numeric_columns(model), model.encoder_
    if column is None and len(numeric) == 1:
        return numeric[0]
    if isinstance(column, int | np.integer) and 0 <= column < len(encoder.names):
        column = encoder.names[column]
    if column is None or (name := find_name(str(column), numeric)) is None:
        raise InputError(f"Name the column for the curve: one of {', '.join(map(repr, numeric))}.")
    return name


def _grid_inputs(model: BesovRegressor, name: str) -> np.ndarray:
    """Encoded inputs, (points, inputs), evenly spaced in the column's own units."""
    inputs, values = model.inputs_, model.X_train_[name]
    positions = model.encoder_.groups[name]
    others = np.delete(inputs, positions, axis=1)
    central = np.abs(others - np.median(others, axis=0)).sum(axis=1).argmin()
    grid = np.tile(inputs[central], (_POINTS, 1))
    ticks = np.linspace(values.min(), values.max(), _POINTS)
    grid[:, positions] = model.encoder_.encode(name, ticks)
    return grid
