"""The target y, the weights and the exposure, as the user gave them: their checks."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import DataConversionWarning

from besovnet.encoding.encoder import Encoder
from besovnet.encoding.frames import is_frame
from besovnet.errors import BesovWarning, InputError, argument, parameter
from besovnet.estimator import families
from besovnet.fit import Fit
from besovnet.model.clusters import with_clusters
from besovnet.model.observations import Observations
from besovnet.outcomes.base import Outcome
from besovnet.tables.wording import from_file, place

_LARGEST = 1e300  # leaves room above y for F and for the intervals
_SIZES = (1e-100, 1e100)  # of a weight or an exposure


@dataclass(frozen=True, eq=False)
class UserColumn:
    """y as it came, which has the name and the rows' labels. An outcome reads it."""

    values: Any
    X: Any
    role: str = "y"

    @property
    def title(self) -> str:
        return _title(self.values) if self.role == "y" else self.role

    @property
    def order(self) -> pd.Index | None:
        y = self.values
        dtype = y.dtypes.iloc[0] if isinstance(y, pd.DataFrame) else getattr(y, "dtype", None)
        return (
            dtype.categories if isinstance(dtype, pd.CategoricalDtype) and dtype.ordered else None
        )

    def place(self, row: int) -> str:
        return _row(self.values, row)

    def numbers(self) -> np.ndarray:
        """A fresh array with one finite number for each row of X."""
        y = self.values
        return _finite(_as_numbers(_column(y, self.X, self.role), self.title, y), self.title, y)

    def labels(self) -> np.ndarray:
        return _checked_labels(self.values, self.X, self.role, self.title)


@dataclass(frozen=True, eq=False)
class Target:
    """All that is known of the rows that count, but for their inputs."""

    outcome: Outcome
    given: UserColumn
    rows: np.ndarray  # their positions in the user's table: those of weight 0 are gone
    data: Observations  # as the outcome has read them, with no inputs

    @classmethod
    def read(
        cls, outcome: Outcome, y: Any, X: Any, weight: Any, exposure: Any = None, **known: Any
    ) -> Target:
        """`known` holds the other arguments of `fit` that have a value for each row."""
        columns = _columns(outcome, X, {"exposure": exposure, **known}) | {"y": UserColumn(y, X)}
        families.require_needed(outcome, columns)
        given, (rows, weight) = columns["y"], _weighted_rows(weight, X)
        sizes = _size_of(outcome, columns, may_be_zero=True)
        _need_two(rows)
        outcome, values = outcome.read(given, rows)
        data = Observations(np.empty((len(rows), 0)), values, weight)
        if sizes is not None:
            # A row of size 0 says nothing of the rate.
            size, exposed = outcome.reader.size, sizes[rows] > 0
            if len(bad := np.flatnonzero(~exposed & (values != 0))):
                raise InputError(
                    f"{given.title} is {values[bad[0]]:g} in {given.place(rows[bad[0]])}, whose "
                    f"{size} is 0. Correct the {size}, or drop the row."
                )
            data, rows = replace(data, exposure=sizes[rows])[exposed], rows[exposed]
            _need_two(rows)
        outcome.reader.check(data := outcome.reader.completed(data, columns, rows))
        return cls(outcome, given, rows, data)

    @property
    def name(self) -> str | None:
        return target_name(self.given.values)

    def place(self, row: int) -> str:
        return self.given.place(self.rows[row])

    def beside(self, name: str, given: Any) -> pd.Series:
        """The rows' groups or times, of which the user gave one for each row of X."""
        if isinstance(given, str):
            raise InputError(f"{name} must be values, not a column's name: pass X[{given!r}].")
        if np.ndim(given) != 1 or len(given) != len(self.given.X):
            count = len(self.given.X)
            raise InputError(f"{name} must hold one value for each of the {count:,} rows.")
        is_pandas = isinstance(given, pd.Series | pd.Index | pd.Categorical)
        values = pd.Series(given if is_pandas else np.asarray(given)).iloc[self.rows]
        if values.hasnans:
            raise InputError(
                f"{name} is missing in {self.place(int(values.isna().argmax()))}. Fill it in, or "
                "drop the row."
            )
        return values.infer_objects()

    def with_inputs(self, inputs: np.ndarray, encoder: Encoder, groups: Any = None) -> Observations:
        data = replace(self.data, inputs=inputs)
        codes = None if groups is None else pd.factorize(self.beside("groups", groups))[0]
        return with_clusters(data, self.outcome.weights.cases(data), encoder.groups.values(), codes)


def of_new_rows(fit: Fit, X: Any, sample_weight: Any = None, **known: Any) -> Observations:
    """What is known of rows to predict, perhaps with their `y`. The inputs are left empty."""
    outcome, own = fit.outcome, {"y": UserColumn(known.pop("y"), X)} if "y" in known else {}
    y = outcome.reader.values(own["y"]) if own else np.full(len(X), np.nan)
    weight = _sizes("sample_weight", sample_weight, X, may_be_zero=False)
    columns = _columns(outcome, X, known) | own
    data = Observations(np.empty((len(X), 0)), y, weight, _size_of(outcome, columns, False))
    return outcome.reader.completed(data, columns, np.arange(len(X)))


def target_name(y: Any) -> str | None:
    columns = list(y.columns) if is_frame(y) else []
    name = columns[0] if len(columns) == 1 else getattr(y, "name", None)
    return name if isinstance(name, str) and name else None


def _title(y: Any) -> str:
    return "y" if target_name(y) is None else f"The target {target_name(y)!r}"


def _checked_labels(y: Any, X: Any, role: str, title: str) -> np.ndarray:
    values = _column(y, X, role)
    if values.dtype.kind == "U" and isinstance(y, list | tuple):
        as_given = np.array(y, object).ravel()  # beside text, NumPy makes text of NaN and numbers
        values = values if np.all(as_given == values) else as_given
    if len(bad := np.flatnonzero(pd.isna(values))):
        raise InputError(
            f"{title} is missing (NaN) in {_row(y, bad[0])}. Drop the rows without one."
        )
    if values.dtype.kind in "fc":
        _finite(_as_numbers(values, title, y), title, y)
    if values.dtype == object and not isinstance(values[0] if len(values) else "", str):
        return pd.Series(values).infer_objects().to_numpy()
    return values


def _weighted_rows(weight: Any, X: Any) -> tuple[np.ndarray, np.ndarray | None]:
    """The positions of the rows whose weight is not 0, and those weights."""
    if (weights := _sizes("sample_weight", weight, X, may_be_zero=True)) is None:
        return np.arange(len(X)), None
    if not weights.any():
        raise InputError("Every weight is zero. At least two rows need a positive one.")
    return np.flatnonzero(weights), weights[weights > 0]


def _need_two(rows: np.ndarray) -> None:
    if len(rows) < 2:
        raise InputError("A fit needs at least 2 rows whose weight and exposure are above zero.")


def _columns(outcome: Outcome, X: Any, known: dict[str, Any]) -> dict[str, UserColumn]:
    """Those that were given, unless they mean nothing for this outcome."""
    given = {name: values for name, values in known.items() if values is not None}
    families.refuse_unused(outcome, given)
    return {name: UserColumn(values, X, name) for name, values in given.items()}


def _size_of(outcome: Outcome, columns: dict[str, UserColumn], may_be_zero: bool) -> Any:
    given = columns.get(outcome.reader.size)
    return given and _sizes(outcome.reader.size, given.values, given.X, may_be_zero)


def _sizes(name: str, given: Any, X: Any, may_be_zero: bool) -> np.ndarray | None:
    """Weights or exposures: one number for all rows, or one for each."""
    if given is None:
        return None
    if isinstance(given, Real):
        given = np.full(len(X), given)
    if np.ndim(np.asarray(given, object)) > 1:
        raise InputError(f"{name} must hold one number a row, but it has more than one dimension.")
    title = parameter(name)
    sizes = _finite(_as_numbers(_column(given, X, name), title, given), title, given)
    fine = ((_SIZES[0] < sizes) & (sizes < _SIZES[1])) | ((sizes == 0) & may_be_zero)
    if len(bad := np.flatnonzero(~fine)):
        raise InputError(
            title + f" is {sizes[bad[0]]:g} in {_row(given, bad[0])}. It must be positive, from "
            f"{_SIZES[0]:g} to {_SIZES[1]:g}{', or 0 to leave the row out' * may_be_zero}."
        )
    return sizes


def _column(y: Any, X: Any, role: str = "y") -> np.ndarray:
    """One value for each row of X."""
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    if isinstance(y, str):
        raise InputError(f"{role} must be values, not a column's name: pass X[{y!r}].")
    name = _title(y) if role == "y" else role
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
        warnings.warn(message, DataConversionWarning, stacklevel=5)
        values = values[:, 0]
    if values.ndim != 1:
        raise InputError(
            f"{role} must hold one number a row, but its shape is {values.shape}. "
            "For several outputs, fit one model to each, as scikit-learn's MultiOutputRegressor "
            "and MultiOutputClassifier do."
        )
    if len(values) != len(X):
        raise InputError(
            f"X has {len(X):,} rows but {role} has {len(values):,}. Give one value for each row."
        )
    if _is_reordered(X, y):
        message = (
            f"X and {role} have the same row labels, but in another order. Rows are paired by "
            f"position; to pair them by label, pass {role}.loc[X.index]."
        )
        warnings.warn(message, BesovWarning, stacklevel=5)
    return values


def _finite(numbers: np.ndarray, name: str, y: Any) -> np.ndarray:
    if len(bad := np.flatnonzero(~np.isfinite(numbers))):
        fault = "missing (NaN)" if np.isnan(numbers[bad[0]]) else "infinite"
        others = f", and not finite in {len(bad) - 1:,} more" * (len(bad) > 1)
        raise InputError(
            name + f" is {fault} in {_row(y, bad[0])}{others}. "
            "Drop those rows, or fill in their values."
        )
    if len(bad := np.flatnonzero(np.abs(numbers) > _LARGEST)):
        raise InputError(
            name + f" is {numbers[bad[0]]:.3g} in {_row(y, bad[0])}, beyond ±{_LARGEST:g}. "
            "If that stands for a missing value, drop the row; otherwise use larger units."
        )
    return numbers


def _is_reordered(X: Any, y: Any) -> bool:
    if not (isinstance(X, pd.DataFrame) and isinstance(y, pd.Series | pd.DataFrame)):
        return False
    return not X.index.equals(y.index) and X.index.is_unique and bool(X.index.isin(y.index).all())


def _as_numbers(values: np.ndarray, name: str, y: Any) -> np.ndarray:
    if values.dtype.kind == "c":
        raise InputError(f"Complex data not supported: {name} must hold real numbers.")
    if values.dtype.kind in "mM":
        raise InputError(name + " holds dates or durations. Turn them into numbers, such as days.")
    if values.dtype.kind in "biuf":
        return values.astype(np.float64)
    numbers = np.empty(len(values))
    for row, value in enumerate(values.tolist()):
        try:
            numbers[row] = np.nan if value is None or value is pd.NA else float(value)
        except (TypeError, ValueError, OverflowError):
            raise InputError(
                name + f" must hold numbers, but {_row(y, row)} has {repr(value)[:40]}. "
                "Correct that value. A target of categories calls for "
                + argument("family", "classes", in_python="BesovClassifier")
                + "."
            ) from None
    return numbers


def _row(y: Any, position: Any) -> str:
    if isinstance(y, pd.Series | pd.DataFrame):
        if from_file(y):
            return place(y, int(position))
        if str(y.index[position]) != str(position):
            return f"row {position} (counting from 0; its label is {y.index[position]})"
    return f"row {position} (counting from 0)"
