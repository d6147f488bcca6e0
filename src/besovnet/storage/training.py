"""The training table and the classes, as plain JSON and arrays."""

from dataclasses import replace
from datetime import date, datetime
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from besovnet.errors import InputError
from besovnet.likelihoods import KINDS
from besovnet.model.specification import LikelihoodSettings
from besovnet.outcomes import outcome_for
from besovnet.outcomes.base import Outcome
from besovnet.storage.archive import Arrays


def table_record(table: pd.DataFrame) -> tuple[list[dict[str, Any]], Arrays]:
    """The columns' descriptions and arrays. A label is stored as its position, or -1 if missing."""
    columns, arrays = [], {}
    for position, (name, values) in enumerate(table.items()):
        column: dict[str, Any] = {"name": name}
        array = values.to_numpy()
        if array.dtype.kind not in "fM":
            codes, labels = pd.factorize(array)
            array, column["labels"] = codes.astype(np.int32), list(labels)
        columns.append(column)
        arrays[f"table/{position}"] = array
    return columns, arrays


def table_from(columns: list[dict[str, Any]], arrays: Arrays, rows: int) -> pd.DataFrame:
    table = {}
    for position, column in enumerate(columns):
        array = arrays[f"table/{position}"]
        if array.shape != (rows,):
            raise ValueError("the training columns differ in length")
        if "labels" in column:
            array = np.array([*column["labels"], None], dtype=object)[array]
        table[column["name"]] = pd.Series(array, dtype=array.dtype)
    return pd.DataFrame(table)


def outcome_record(outcome: Outcome) -> dict[str, Any]:
    """Each of the outcome's arrays of labels, by name."""
    return {name: _labels_record(getattr(outcome, name)) for name in _label_fields(outcome)}


def outcome_from(record: dict[str, Any], settings: LikelihoodSettings) -> Outcome:
    outcome = outcome_for(KINDS[settings.kind])
    lists: dict[str, Any] = {name: _labels_from(labels) for name, labels in record.items()}
    return replace(outcome, settings=settings, **lists)


def _label_fields(outcome: Outcome) -> list[str]:
    return [name for name, value in vars(outcome).items() if isinstance(value, np.ndarray)]


def _labels_record(labels: np.ndarray) -> dict[str, Any]:
    plain = labels.astype({"M": str, "S": str, "m": int}.get(labels.dtype.kind, labels.dtype))
    return {"dtype": labels.dtype.str, "labels": [_label_record(x) for x in plain.tolist()]}


def _labels_from(record: dict[str, Any]) -> np.ndarray:
    return np.array([_label_from(label) for label in record["labels"]], record["dtype"])


def _label_record(label: Any) -> Any:
    label = label.item() if isinstance(label, np.generic) else label
    if isinstance(label, pd.Interval) and isinstance(label.left, Real):  # as from pandas.cut
        return {"left": str(label.left), "right": str(label.right), "closed": label.closed}
    if isinstance(label, pd.Period):
        return {"period": label.ordinal, "frequency": label.freqstr}
    if isinstance(label, datetime):  # A zone's rules are not needed to tell moments apart.
        return {"moment": label.isoformat()}
    if isinstance(label, date):
        return {"date": label.isoformat()}
    if not isinstance(label, str | int | float):
        raise InputError(
            f"The class {label!r} cannot be saved. Fit with text, numbers or dates as labels, such "
            "as y.astype(str)."
        )
    return label


def _label_from(record: Any) -> Any:
    match record:
        case {"left": left, "right": right, "closed": closed}:
            return pd.Interval(float(left), float(right), closed)
        case {"period": ordinal, "frequency": frequency}:
            return pd.Period(ordinal=ordinal, freq=frequency)
        case {"moment": text}:
            return pd.Timestamp(text)
        case {"date": text}:
            return date.fromisoformat(text)
    return record
