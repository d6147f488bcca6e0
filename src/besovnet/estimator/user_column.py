"""An argument with one value for each row, such as y or the weights, and the checks on it."""

import warnings
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import DataConversionWarning

from besovnet.encoding.frames import is_frame
from besovnet.errors import BesovWarning, InputError, argument, parameter
from besovnet.tables.wording import from_file, place

_LARGEST = 1e300  # This leaves room above y for the clip and for the intervals.
_SIZES = (1e-100, 1e100)  # the range of a weight, an exposure or a number of trials


@dataclass(frozen=True, eq=False)
class UserColumn:
    """The values as the user gave them, so that a message can use their name and row labels."""

    values: Any
    X: Any
    role: str = "y"  # the name of the argument

    @property
    def name(self) -> str | None:
        """The name that the values came with, if any."""
        columns = list(self.values.columns) if is_frame(self.values) else []
        name = columns[0] if len(columns) == 1 else getattr(self.values, "name", None)
        return name if isinstance(name, str) and name else None

    @property
    def title(self) -> str:
        """What a message calls the values."""
        if self.role != "y":
            return parameter(self.role)
        return "y" if self.name is None else f"The target {self.name!r}"

    @property
    def order(self) -> pd.Index | None:
        """The levels of an ordered category."""
        y = self.values
        dtype = y.dtypes.iloc[0] if isinstance(y, pd.DataFrame) else getattr(y, "dtype", None)
        is_ordered = isinstance(dtype, pd.CategoricalDtype) and dtype.ordered
        return dtype.categories if is_ordered else None  # type: ignore[union-attr]

    def place(self, row: Any) -> str:
        """A row's position, as the user would look for it."""
        if isinstance(self.values, pd.Series | pd.DataFrame):
            if from_file(self.values):
                return place(self.values, int(row))
            if str(label := self.values.index[row]) != str(row):
                return f"row {row} (counting from 0; its label is {label})"
        return f"row {row} (counting from 0)"

    def numbers(self) -> np.ndarray:
        """A fresh array with one finite number for each row of X."""
        return self._finite(self._as_numbers(self._array()))

    def labels(self) -> np.ndarray:
        """One label of any type for each row of X, with none missing."""
        values = self._array()
        if values.dtype.kind == "U" and isinstance(self.values, list | tuple):
            # In a list that holds text, NumPy turns NaN and numbers into text too.
            as_given = np.array(self.values, object).ravel()
            values = values if np.all(as_given == values) else as_given
        if len(bad := np.flatnonzero(pd.isna(values))):
            raise self._fault("missing (NaN)", bad[0], ". Drop the rows without one.")
        if values.dtype.kind in "fc":
            self._finite(self._as_numbers(values))
        if values.dtype == object and len(values) and not isinstance(values[0], str):
            return pd.Series(values).infer_objects().to_numpy()
        return values

    def sizes(self, may_be_zero: bool) -> np.ndarray:
        """Weights, exposures or trials, given as one number for all rows or as one for each."""
        if isinstance(self.values, Real):
            return replace(self, values=np.full(len(self.X), self.values)).sizes(may_be_zero)
        if np.ndim(np.asarray(self.values, object)) > 1:
            raise InputError(
                f"{self.role} must hold one number a row, but it has more than one dimension."
            )
        sizes, (least, most) = self.numbers(), _SIZES
        is_allowed = ((least < sizes) & (sizes < most)) | ((sizes == 0) & may_be_zero)
        if len(bad := np.flatnonzero(~is_allowed)):
            zero = ", or 0 to leave the row out" if may_be_zero else ""
            remedy = f". It must be positive, from {least:g} to {most:g}{zero}."
            raise self._fault(f"{sizes[bad[0]]:g}", bad[0], remedy)
        return sizes

    def _fault(self, value: str, row: Any, remedy: str) -> InputError:
        return InputError(self.title + f" is {value} in {self.place(row)}{remedy}")

    def _array(self) -> np.ndarray:
        """The values as an array of shape (rows,). scikit-learn's checks fix some of the words."""
        given, role = self.values, self.role
        if given is None:
            raise InputError("This estimator requires y to be passed, but the target y is None.")
        if isinstance(given, str):
            raise InputError(f"{role} must be values, not a column's name: pass X[{given!r}].")
        try:
            values = np.asarray(given)
        except ValueError:
            message = f"{self.title} must hold one number a row, but its rows are uneven."
            raise InputError(message) from None
        if np.ma.is_masked(given):
            values = np.where(np.ma.getmaskarray(given), np.nan, values.astype(object))
        if values.ndim == 2 and values.shape[1] == 1:
            message = (
                "A column-vector y was passed when a 1d array was expected. "
                "Its one column is used; pass y with shape (rows,) to avoid this warning."
            )
            warnings.warn(message, DataConversionWarning, stacklevel=5)
            values = values[:, 0]
        if values.ndim != 1:
            raise InputError(
                f"{role} must hold one number a row, but its shape is {values.shape}. "
                "For several outputs, fit one model to each, as scikit-learn's "
                "MultiOutputRegressor and MultiOutputClassifier do."
            )
        if len(values) != len(self.X):
            raise InputError(
                f"X has {len(self.X):,} rows but {role} has {len(values):,}. "
                "Give one value for each row."
            )
        if _is_reordered(self.X, given):
            message = (
                f"X and {role} have the same row labels, but in another order. Rows are paired by "
                f"position; to pair them by label, pass {role}.loc[X.index]."
            )
            warnings.warn(message, BesovWarning, stacklevel=5)
        return values

    def _as_numbers(self, values: np.ndarray) -> np.ndarray:
        if values.dtype.kind == "c":
            raise InputError(f"Complex data not supported: {self.title} must hold real numbers.")
        if values.dtype.kind in "mM":
            raise InputError(
                self.title + " holds dates or durations. Turn them into numbers, such as days."
            )
        if values.dtype.kind in "biuf":
            return values.astype(np.float64)
        numbers = np.empty(len(values))
        for row, value in enumerate(values.tolist()):
            try:
                numbers[row] = np.nan if value is None or value is pd.NA else float(value)
            except (TypeError, ValueError, OverflowError):
                fault = f" must hold numbers, but {self.place(row)} has {repr(value)[:40]}. "
                classifier = argument("family", "classes", in_python="BesovClassifier")
                remedy = "Correct that value. A target of categories calls for " + classifier + "."
                raise InputError(self.title + fault + remedy) from None
        return numbers

    def _finite(self, numbers: np.ndarray) -> np.ndarray:
        if len(bad := np.flatnonzero(~np.isfinite(numbers))):
            value = "missing (NaN)" if np.isnan(numbers[bad[0]]) else "infinite"
            more = f", and not finite in {len(bad) - 1:,} more" if len(bad) > 1 else ""
            raise self._fault(value, bad[0], f"{more}. Drop those rows, or fill in their values.")
        if len(bad := np.flatnonzero(np.abs(numbers) > _LARGEST)):
            remedy = (
                f", beyond ±{_LARGEST:g}. If that stands for a missing value, drop the row; "
                "otherwise use larger units."
            )
            raise self._fault(f"{numbers[bad[0]]:.3g}", bad[0], remedy)
        return numbers


def _is_reordered(X: Any, y: Any) -> bool:
    if not (isinstance(X, pd.DataFrame) and isinstance(y, pd.Series | pd.DataFrame)):
        return False
    return not X.index.equals(y.index) and X.index.is_unique and bool(X.index.isin(y.index).all())
