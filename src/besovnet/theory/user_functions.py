"""The values of a user's function on [0,1]^d, checked, and their L^p norm."""

from collections.abc import Callable

import numpy as np

from besovnet.errors import InputError
from besovnet.validation import whole_number

Function = Callable[[np.ndarray], np.ndarray]  # (rows, d) -> (rows,)

_ROWS_AT_ONCE = 1 << 16


def values_of(f: Function, X: np.ndarray) -> np.ndarray:
    """f at each row of X, as shape (rows,). A value that is not real and finite is an error."""
    if len(X) > _ROWS_AT_ONCE:
        return np.concatenate([values_of(f, half) for half in np.array_split(X, 2)])
    contract = f"It must take an array of shape (rows, {X.shape[1]}) and return one number a row."
    try:
        with np.errstate(all="ignore"):
            values = np.asarray(f(X.copy()))
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"The function raised {error!r}. {contract}") from error
    if values.shape not in {(len(X),), (len(X), 1)} or values.dtype.kind not in "biuf":
        returned = f"{values.dtype} values of shape {values.shape} for {len(X)} rows"
        raise InputError(f"The function returned {returned}. {contract}")
    values = values.reshape(len(X)).astype(np.float64)
    if not np.isfinite(values).all():
        row = np.argmin(np.isfinite(values))
        raise InputError(f"The function is {values[row]} at x = {X[row]}, and must be finite.")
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
