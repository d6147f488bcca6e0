"""The target y: its checks, and the units in which an engine sees it."""

from __future__ import annotations

import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.exceptions import DataConversionWarning

from besovnet.encoding.frames import is_frame
from besovnet.errors import BesovWarning, InputError
from besovnet.model.specification import Noise
from besovnet.tables.wording import from_file, place

_LARGEST = 1e300  # leaves room above y for F and for the intervals
_SMALLEST_SPREAD = 1e-300
_NOISE_RATIOS = (1e-8, 1e8)
# F over the largest standardised |y|. A draw can follow a straight trend for one and a half times
# the training range on either side before it is clipped.
_CLIP_FACTOR = 4.0


class Units(NamedTuple):
    """y is `center + scale * standard`. The noise and the clip F are in standardised units."""

    center: float
    scale: float
    clip: float
    noise: Noise


def target_name(y: Any) -> str | None:
    columns = list(y.columns) if is_frame(y) else []
    name = columns[0] if len(columns) == 1 else getattr(y, "name", None)
    return name if isinstance(name, str) and name else None


def checked_target(y: Any, X: Any) -> np.ndarray:
    """y as a fresh array with one finite number for each row of X."""
    if y is None:
        raise InputError("BesovRegressor requires y to be passed, but the target y is None.")
    if isinstance(y, str):
        raise InputError(f"y must be the target's values, not a column's name: pass X[{y!r}].")
    name = "y" if target_name(y) is None else f"The target {target_name(y)!r}"
    try:
        values = np.asarray(y)
    except ValueError:
        raise InputError(f"{name} must hold one number a row, but its rows are uneven.") from None
    if np.ma.is_masked(y):
        values = np.where(np.ma.getmaskarray(y), np.nan, values.astype(object))
    if values.ndim == 2 and values.shape[1] == 1:
        message = (
            "A column-vector y was passed when a 1d array was expected. "
            "Its one column is used; pass y with shape (rows,) to avoid this warning."
        )
        warnings.warn(message, DataConversionWarning, stacklevel=4)
        values = values[:, 0]
    if values.ndim != 1:
        raise InputError(
            f"y must hold one number a row, but its shape is {values.shape}. "
            "For several targets, fit one model to each."
        )
    if len(values) != len(X):
        raise InputError(
            f"X has {len(X):,} rows but y has {len(values):,}. Give one value of y for each row."
        )
    if _is_reordered(X, y):
        message = (
            "X and y have the same row labels, but in another order. Rows are paired by "
            "position; to pair them by label, pass y.loc[X.index]."
        )
        warnings.warn(message, BesovWarning, stacklevel=4)
    numbers = _as_numbers(values, name, y)
    if len(bad := np.flatnonzero(~np.isfinite(numbers))):
        fault = "missing (NaN)" if np.isnan(numbers[bad[0]]) else "infinite"
        others = f", and not finite in {len(bad) - 1:,} more" * (len(bad) > 1)
        raise InputError(
            f"{name} is {fault} in {_row(y, bad[0])}{others}. "
            "Drop those rows, or fill in their values."
        )
    if len(bad := np.flatnonzero(np.abs(numbers) > _LARGEST)):
        raise InputError(
            f"{name} is {numbers[bad[0]]:.3g} in {_row(y, bad[0])}, beyond ±{_LARGEST:g}. "
            "If that stands for a missing value, drop the row; otherwise use larger units."
        )
    return numbers


def units_of(y: np.ndarray, noise: Any) -> Units:
    """Standardise y without squaring it, which could overflow or underflow."""
    known_sd = 0.0 if isinstance(noise, str) else noise
    if y.min() == y.max():
        # Without a known σ, F is then 0 and every prediction is the constant itself.
        center, reach = float(y[0]), 0.0
        scale = known_sd or max(1e-12 * (abs(center) or 1.0), _SMALLEST_SPREAD)
    else:
        middle, span = y.min() / 2 + y.max() / 2, y.max() - y.min()
        unit = (y - middle) / span
        center, scale = float(middle + span * unit.mean()), float(span * unit.std())
        reach = float(np.abs(y - center).max())
    if scale < _SMALLEST_SPREAD:
        raise InputError(f"y varies by less than {_SMALLEST_SPREAD:g}. Use smaller units for it.")
    if isinstance(noise, str):
        # A few rows can be interpolated by chance, so they need a prior that doubts a tiny σ.
        law = Noise(noise, rate=float(np.clip(20 / len(y) ** 2, Noise.rate, 0.3)))  # type: ignore[arg-type]
        return Units(center, scale, _CLIP_FACTOR * reach / scale, law)
    if not _NOISE_RATIOS[0] <= known_sd / scale <= _NOISE_RATIOS[1]:
        raise InputError(
            f"noise={known_sd:g} is out of all proportion to y, whose sd is {scale:g}. Give the "
            "noise sd in y's units, within a factor of 1e8 of that, or let it be learned."
        )
    sd = float(f"{known_sd / scale:.10g}")  # rounded for the same reason as in `on_grid`
    return Units(center, scale, _CLIP_FACTOR * max(reach / scale, sd), Noise("constant", sd))


def _is_reordered(X: Any, y: Any) -> bool:
    if not (isinstance(X, pd.DataFrame) and isinstance(y, pd.Series | pd.DataFrame)):
        return False
    return not X.index.equals(y.index) and X.index.is_unique and bool(X.index.isin(y.index).all())


def _as_numbers(values: np.ndarray, name: str, y: Any) -> np.ndarray:
    if values.dtype.kind == "c":
        raise InputError(f"Complex data not supported: {name} must hold real numbers.")
    if values.dtype.kind in "mM":
        raise InputError(f"{name} holds dates or durations. Turn them into numbers, such as days.")
    if values.dtype.kind in "biuf":
        return values.astype(np.float64)
    numbers = np.empty(len(values))
    for row, value in enumerate(values.tolist()):
        try:
            numbers[row] = np.nan if value is None or value is pd.NA else float(value)
        except (TypeError, ValueError, OverflowError):
            raise InputError(
                f"{name} must hold numbers, but {_row(y, row)} has {repr(value)[:40]}. "
                "Correct that value. A target of categories calls for a classifier instead."
            ) from None
    return numbers


def _row(y: Any, position: Any) -> str:
    if isinstance(y, pd.Series | pd.DataFrame):
        if from_file(y):
            return place(y, int(position))
        if str(y.index[position]) != str(position):
            return f"row {position} (counting from 0; its label is {y.index[position]})"
    return f"row {position} (counting from 0)"
