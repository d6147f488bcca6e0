"""Which codes for "missing" a column of X has, in training and in new rows."""

import numpy as np

from besovnet.outcomes.outliers import GAP, are_akin, codes_in, looks_like_code

_CLEARLY = 2.0  # An estimate is clear if it is this many standard errors from 0.


def training_codes(values: np.ndarray, y: np.ndarray) -> list[float]:
    """The column's codes, without those that y shows to be real, as a price of 999 can be."""
    if not (codes := codes_in(values)):
        return []
    is_valid = ~np.isin(y, codes_in(y))  # A row that lacks one value often lacks y too.
    x, y = values[is_valid], y[is_valid] / (np.abs(y[is_valid]).max() or 1.0)
    usual = ~np.isin(x, codes) & ~np.isnan(x)
    y_at = {code: y[are_akin(x, code)] for code in codes}
    return [code for code in codes if not _continues(x[usual], y[usual], code, y_at[code])]


def new_codes(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """A mask of the codes that training lacked, in a column that ran from `low` to `high`.

    They must lie much further out than training's did, since a user may want to extrapolate. For
    the same reason they cannot be a power of ten, or a small positive number.
    """
    middle, reach = low / 2 + high / 2, GAP**2 * (high / 2 - low / 2)
    found = []
    for value in np.unique(values[(values < low) | (values > high)]).tolist():
        is_far = abs(value - middle) > reach > 0 or value <= -99 < 0 <= low
        is_ordinary = 0 < value < 99 or f"{abs(value):e}".startswith("1.000000")
        if is_far and looks_like_code(value) and not is_ordinary:
            found.append(value)
    return np.isin(values, found)


def _continues(x: np.ndarray, y: np.ndarray, code: float, at_code: np.ndarray) -> bool:
    """Whether y clearly has a trend in x, and at the code is clearly past the end of that trend."""
    if len(x) < 3 or not len(at_code) or code < 0 <= x.min() or x.min() == x.max():
        return False
    x = x / np.abs(x).max() * np.sign(code - x[0])  # The code now lies to the right.
    x, shift, y = x - x.mean(), at_code.mean() - y.mean(), y - y.mean()
    slope = x @ y / (x @ x)
    noise = np.sqrt(np.sum((y - slope * x) ** 2) / (len(x) - 2))
    excess = np.sign(slope) * (shift - slope * x.max())
    error = noise * np.sqrt(1 / len(at_code) + 1 / len(x) + x.max() ** 2 / (x @ x))
    return bool(abs(slope) * np.sqrt(x @ x) > _CLEARLY * noise and excess > _CLEARLY * error)
