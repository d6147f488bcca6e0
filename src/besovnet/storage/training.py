"""The training table as plain JSON and arrays. Its columns hold floats, dates or labels."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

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
