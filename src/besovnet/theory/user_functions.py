"""Calling a user's function on [0,1]^d, and checking what it returns."""

from collections.abc import Callable

import numpy as np

from besovnet.errors import InputError
from besovnet.validation import whole_number

Function = Callable[[np.ndarray], np.ndarray]  # (rows, d) -> (rows,)

_ROWS_AT_ONCE = 1 << 16


def values_of(f: Function, X: np.ndarray) -> np.ndarray:
    """f at each row of X, as shape (rows,). A value that is not real and finite is an error."""
    parts = [_checked(f, X[i : i + _ROWS_AT_ONCE]) for i in range(0, len(X), _ROWS_AT_ONCE)]
    return np.concatenate(parts) if parts else np.empty(0)


def _checked(f: Function, X: np.ndarray) -> np.ndarray:
    contract = f"It must take an array of shape (rows, {X.shape[1]}) and return one number a row."
    try:
        with np.errstate(all="ignore"):
            values = np.asarray(f(X.copy()))
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"The function raised {type(error).__name__}: {error}. {contract}"
        ) from error
    if values.shape not in {(len(X),), (len(X), 1)}:
        raise InputError(
            f"The function returned shape {values.shape} for {len(X)} rows. {contract}"
        )
    if values.dtype.kind not in "biuf":
        raise InputError(f"The function returned {values.dtype} values, not real ones. {contract}")
    values = values.reshape(len(X)).astype(np.float64)
    bad = np.flatnonzero(~np.isfinite(values))
    if len(bad):
        point = ", ".join(f"{x:.6g}" for x in X[bad[0]])
        raise InputError(
            f"The function is {values[bad[0]]} at x = ({point}). It must be finite on [0,1]^d."
        )
    return values


def inputs_of(f: Function, d: int | None) -> int:
    """The number of inputs: `d` if it is given, else the number that f declares, else 1."""
    declared = getattr(f, "d", getattr(f, "inputs", None))
    if d is not None and declared is not None and d != declared:
        raise InputError(f"The function has d = {declared}, not {d}. Leave d out.")
    return whole_number("d", d if d is not None else declared or 1)


def lebesgue_norm(values: np.ndarray, p: float, weights: np.ndarray | float) -> float:
    """(Σ weights·|values|^p)^(1/p), or max |values| for p = ∞, computed without overflow."""
    sizes = np.abs(values)
    largest = float(sizes.max(initial=0.0))
    if p == np.inf or largest == 0:
        return largest
    return largest * float(np.sum(weights * (sizes / largest) ** p)) ** (1 / p)
