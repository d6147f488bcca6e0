"""The training table and the classes, as plain JSON and arrays."""

from __future__ import annotations

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from besovnet.errors import InputError
from besovnet.storage.archive import Arrays


def table_record(table: pd.DataFrame) -> tuple[list[dict[str, Any]], Arrays]:
    """Labels are stored as their positions in a list, and a missing one as -1."""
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


def classes_record(classes: np.ndarray) -> dict[str, Any]:
    labels = classes.astype({"M": str, "S": str, "m": int}.get(classes.dtype.kind, classes.dtype))
    return {"dtype": classes.dtype.str, "labels": [_label_record(x) for x in labels.tolist()]}


def classes_from(record: dict[str, Any]) -> np.ndarray:
    labels = [
        pd.Interval(float(x["left"]), float(x["right"]), x["closed"]) if isinstance(x, dict) else x
        for x in record["labels"]
    ]
    return np.array(labels, record["dtype"])


def _label_record(label: Any) -> Any:
    label = label.item() if isinstance(label, np.generic) else label
    if isinstance(label, pd.Interval) and isinstance(label.left, Real):  # as from pandas.cut
        return {"left": str(label.left), "right": str(label.right), "closed": label.closed}
    if not isinstance(label, str | int | float):
        raise InputError(
            f"The class {label!r} cannot be saved. Fit with text or numbers as labels, such as "
            "y.astype(str)."
        )
    return label
