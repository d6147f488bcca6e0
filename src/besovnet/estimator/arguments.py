"""Reads and checks y, and the arguments that go with it, such as weights and exposure."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.exceptions import DataConversionWarning

from besovnet import validation
from besovnet.encoding import inputs
from besovnet.errors import InputError, argument, parameter, warn
from besovnet.estimator.settings import likelihood_for, misplaced, outcome_named
from besovnet.family_names import FAMILIES
from besovnet.model.observations import Observations
from besovnet.outcomes import outcome_for
from besovnet.outcomes.base import Outcome
from besovnet.tables.values import from_file, place

_LARGEST = 1e300  # This leaves room above y for the clip and for the intervals.
_SIZES = (1e-100, 1e100)  # the range of a weight, an exposure or a number of trials
# What to say where an outcome needs one of these arguments and lacks it.
_MEANINGS = {
    "trials": "how many each row's successes are out of. For yes and no, use "
    + argument("family", "classes", in_python="BesovClassifier"),
    "event": "which rows had the event",
}


@dataclass(frozen=True, eq=False)
class UserColumn:
    """An argument with one value for each row, kept as given so that messages can name its rows."""

    values: Any
    X: Any
    role: str = "y"  # the name of the argument

    @property
    def name(self) -> str | None:
        """The name that the values came with, if any."""
        columns = list(self.values.columns) if inputs.is_frame(self.values) else []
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
        if isinstance(dtype, pd.CategoricalDtype) and dtype.ordered:
            return dtype.categories
        return None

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
            raise self.fault("missing (NaN)", bad[0], ". Drop the rows without one.")
        if values.dtype.kind in "fc":
            self._finite(self._as_numbers(values))
        if values.dtype == object and len(values) and not isinstance(values[0], str):
            return pd.Series(values).infer_objects().to_numpy()
        return values

    def at(self, rows: np.ndarray) -> pd.Series:
        """Groups or times at these rows, with any pandas type that they came with."""
        array = self._array()
        is_pandas = isinstance(self.values, pd.Series | pd.Index | pd.Categorical)
        values = pd.Series(self.values if is_pandas else array).iloc[rows]
        if len(bad := rows[values.isna()]):
            raise self.fault("missing", bad[0], ". Fill it in, or drop the row.")
        return values.infer_objects()

    def sizes(self, may_be_zero: bool) -> np.ndarray:
        """Weights, exposures or trials, given as one number for all rows or as one for each."""
        if isinstance(self.values, Real):
            return replace(self, values=np.full(len(self.X), self.values)).sizes(may_be_zero)
        sizes, (least, most) = self.numbers(), _SIZES
        is_allowed = ((least < sizes) & (sizes < most)) | ((sizes == 0) & may_be_zero)
        if len(bad := np.flatnonzero(~is_allowed)):
            zero = ", or 0 to leave the row out" if may_be_zero else ""
            remedy = f". It must be positive, from {least:g} to {most:g}{zero}."
            raise self.fault(f"{sizes[bad[0]]:g}", bad[0], remedy)
        return sizes

    def fault(self, value: str, row: Any, remedy: str) -> InputError:
        return InputError(self.title + f" is {value} in {self.place(row)}{remedy}")

    def _array(self) -> np.ndarray:
        """The values as an array of shape (rows,). scikit-learn's checks look for some words."""
        given, role = self.values, self.role
        if given is None:
            raise InputError("This estimator requires y to be passed, but the target y is None.")
        if isinstance(given, str):
            raise InputError(f"{role} must be values, not a column's name: pass X[{given!r}].")
        try:
            values = np.asarray(given)
        except ValueError:
            raise InputError(f"{role} must hold one number a row, but it is ragged.") from None
        if np.ma.is_masked(given):
            values = np.where(np.ma.getmaskarray(given), np.nan, values.astype(object))
        if values.ndim == 2 and values.shape[1] == 1:
            message = f"A column-vector {role} was passed when a 1d array was expected. Flatten it."
            warn(DataConversionWarning(message))
            values = values[:, 0]
        if values.ndim != 1:
            remedy = " For several outputs, fit one model to each, as MultiOutputRegressor does."
            fault = f"{role} must hold one number a row, but its shape is {values.shape}."
            raise InputError(fault + remedy if role == "y" else fault)
        if len(values) != (rows := len(self.X)):
            remedy = f"Give one value for each of the {rows:,} rows."
            raise InputError(f"X has {rows:,} rows but {role} has {len(values):,}. {remedy}")
        if _is_reordered(self.X, given):
            warn(
                f"X and {role} have the same row labels, but in another order. Rows are paired by "
                f"position; to pair them by label, pass {role}.loc[X.index]."
            )
        return values

    def _as_numbers(self, values: np.ndarray) -> np.ndarray:
        if values.dtype.kind == "c":
            raise InputError(f"Complex data not supported: {self.title} must hold real numbers.")
        if values.dtype.kind in "mM":
            raise InputError(self.title + " holds dates or durations. Give numbers, such as days.")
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
            raise self.fault(value, bad[0], f"{more}. Drop those rows, or fill in their values.")
        if len(bad := np.flatnonzero(np.abs(numbers) > _LARGEST)):
            remedy = f', beyond ±{_LARGEST:g}. Use larger units, or drop it if it means "missing".'
            raise self.fault(f"{numbers[bad[0]]:.3g}", bad[0], remedy)
        return numbers


def _is_reordered(X: Any, y: Any) -> bool:
    if not (isinstance(X, pd.DataFrame) and isinstance(y, pd.Series | pd.DataFrame)):
        return False
    return not X.index.equals(y.index) and X.index.is_unique and bool(X.index.isin(y.index).all())


class Arguments(NamedTuple):
    """The checked arguments of `fit`, without the rows whose weight, exposure or trials are 0."""

    settings: dict[str, Any]
    outcome: Outcome
    X: Any
    data: Observations  # y and what goes with it, without inputs
    rows: np.ndarray  # the rows' positions in the user's table
    target: UserColumn  # y as the user gave it, at all rows

    @classmethod
    def read(cls, settings: dict[str, Any], X: Any, y: Any, **known: Any) -> Self:
        """`known` holds the other arguments that have a value for each row."""
        X = inputs.checked_table(X, least_rows=2)
        target = UserColumn(y, X)
        outcome = outcome_for(likelihood_for(settings))
        if settings["family"] == "classes" and target.order is not None:
            outcome = outcome_named("ordinal")
        allowed = ("auto", *outcome.weights.types)
        validation.one_of("weight_type", settings["weight_type"], allowed, " for this family")
        columns = _columns(outcome, X, known) | {"y": target}
        require_needed(outcome, columns)
        weights, sizes = _weights_and_sizes(outcome, columns, may_be_zero=True)
        rows = np.arange(len(X)) if weights is None else np.flatnonzero(weights)
        if not len(rows):
            raise InputError("Every weight is zero. At least two rows need a positive one.")
        outcome, values = outcome.read(target, rows)
        data = Observations(np.empty((len(X), 0)), np.zeros(len(X)), weights, sizes)[rows]
        # A row whose exposure or number of trials is 0 says nothing about the rate.
        is_exposed, size = data.exposures > 0, outcome.reader.size
        if len(bad := np.flatnonzero(~is_exposed & (values != 0))):
            raise InputError(
                f"{target.title} is {values[bad[0]]:g} in {target.place(rows[bad[0]])}, whose "
                f"{size} is 0. Correct the {size}, or drop the row."
            )
        data, rows = replace(data, y=values)[is_exposed], rows[is_exposed]
        if len(rows) < 2:
            raise InputError("A fit needs at least 2 rows whose weight and exposure are above 0.")
        outcome.reader.check(data := outcome.reader.completed(data, columns, rows))
        X = inputs.take(X, rows) if len(rows) < len(X) else X
        return cls(settings, outcome, X, data, rows, target)

    def column(self, name: str, values: Any) -> Any:
        """The rows' groups or times, of which the user gave one for each row of the whole table."""
        return UserColumn(values, self.target.X, name).at(self.rows)


def of_new_rows(outcome: Outcome, X: Any, **known: Any) -> Observations:
    """The arguments of a prediction or a score, such as `y` and `exposure`, with no inputs yet."""
    scored = {"y": UserColumn(known.pop("y"), X)} if "y" in known else {}
    y = outcome.reader.values(scored["y"]) if scored else np.full(len(X), np.nan)
    columns = _columns(outcome, X, known) | scored
    weights, sizes = _weights_and_sizes(outcome, columns, may_be_zero=False)
    data = Observations(np.empty((len(X), 0)), y, weights, sizes)
    return outcome.reader.completed(data, columns, np.arange(len(X)))


def _columns(outcome: Outcome, X: Any, known: dict[str, Any]) -> dict[str, UserColumn]:
    """The arguments that were given. Any that mean nothing for this outcome are refused."""
    given = {name: UserColumn(each, X, name) for name, each in known.items() if each is not None}
    refuse_unused(outcome, [name for name in given if name != "sample_weight"])
    return given


def _weights_and_sizes(outcome: Outcome, given: dict[str, UserColumn], may_be_zero: bool) -> list:
    """The weights, and the exposure or the trials. Each is None if it was not given."""
    names = "sample_weight", outcome.reader.size
    return [given[name].sizes(may_be_zero) if name in given else None for name in names]


def refuse_unused(outcome: Outcome, names: Collection[str]) -> None:
    """Refuse any of these arguments, such as `exposure`, that means nothing for the outcome."""
    for name in names:
        if name in outcome.reader.unused:
            raise InputError(outcome.reader.unused[name])
        if not _takes(outcome, name):
            raise misplaced(name, _family_that_takes(name))


def require_needed(outcome: Outcome, names: Collection[str]) -> None:
    """Refuse a fit that lacks an argument, such as `trials`, without which y means nothing."""
    for name in outcome.reader.needs:
        if name not in names:
            family = argument("family", _family_that_takes(name))
            raise InputError(family + " needs " + argument(name) + ": " + _MEANINGS[name] + ".")


def _family_that_takes(name: str) -> str:
    return next(family for family in FAMILIES if _takes(outcome_named(family), name))


def _takes(outcome: Outcome, name: str) -> bool:
    return name in (outcome.reader.size, *outcome.reader.needs, *outcome.reader.takes)
