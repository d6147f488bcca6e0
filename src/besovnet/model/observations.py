"""The rows that a model is fitted to, or asked about, kept together so that they stay aligned."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, fields

import numpy as np


@dataclass(frozen=True, eq=False)
class Observations:
    """Encoded inputs, and what else is known of each row. Only the inputs are required."""

    inputs: np.ndarray  # (rows, inputs)
    y: np.ndarray  # (rows,): numbers, or the positions of classes; NaN where it is not known
    weight: np.ndarray | None = None  # (rows,), positive
    exposure: np.ndarray | None = None  # (rows,), positive

    @classmethod
    def at(cls, rows: np.ndarray | Observations) -> Observations:
        """Encoded inputs as ordinary rows whose y is not known. Observations pass through."""
        return rows if isinstance(rows, Observations) else cls(rows, np.full(len(rows), np.nan))

    def __len__(self) -> int:
        return len(self.inputs)

    def __getitem__(self, rows: slice | np.ndarray) -> Observations:
        return Observations(**{name: array[rows] for name, array in self.arrays().items()})

    @property
    def weights(self) -> np.ndarray:
        """`weight`, or 1 for each row."""
        return np.ones(len(self)) if self.weight is None else self.weight

    @property
    def exposures(self) -> np.ndarray:
        """`exposure`, or 1 for each row."""
        return np.ones(len(self)) if self.exposure is None else self.exposure

    def arrays(self) -> dict[str, np.ndarray]:
        """The parts that are present, by name."""
        parts = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: array for name, array in parts.items() if array is not None}

    def digest(self) -> str:
        digest = hashlib.sha256()
        for name, array in self.arrays().items():
            digest.update(repr((name, array.shape)).encode())
            digest.update(np.ascontiguousarray(array, "<f8").data)
        return digest.hexdigest()
