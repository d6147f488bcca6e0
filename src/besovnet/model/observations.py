"""The rows that a model is fitted to, or asked about, kept together so that they stay aligned."""

import hashlib
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

FREE = -1  # the `cluster` of a row whose cases are independent of each other and of all other rows


@dataclass(frozen=True, eq=False)
class AnyRows:
    """Encoded inputs, and what else is known of each row. A subclass says which scale y is on."""

    inputs: np.ndarray  # (rows, inputs)
    y: np.ndarray  # (rows,): numbers, or the positions of classes; NaN where it is not known
    weight: np.ndarray | None = None  # (rows,), positive
    exposure: np.ndarray | None = None  # (rows,), positive
    cluster: np.ndarray | None = None  # (rows,): FREE, or a number that dependent rows share
    trials: np.ndarray | None = None  # (rows,): y is then the share of them that succeeded
    event: np.ndarray | None = None  # (rows,): 1 where y is the time of an event, 0 if censored
    entry: np.ndarray | None = None  # (rows,): the time from which the row was observed
    stratum: np.ndarray | None = None  # (rows,): `Likelihood.strata`, where `inputs` cannot tell it

    @classmethod
    def at(cls, rows: np.ndarray | Self) -> Self:
        """Rows with these encoded inputs and an unknown y. Rows are returned as they are."""
        return cls(rows, np.full(len(rows), np.nan)) if isinstance(rows, np.ndarray) else rows

    def __len__(self) -> int:
        return len(self.inputs)

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        return type(self)(**{name: array[rows] for name, array in self.arrays().items()})

    @property
    def weights(self) -> np.ndarray:
        return np.ones(len(self)) if self.weight is None else self.weight

    @property
    def exposures(self) -> np.ndarray:
        return np.ones(len(self)) if self.exposure is None else self.exposure

    @property
    def events(self) -> np.ndarray:
        return np.ones(len(self)) if self.event is None else self.event

    @property
    def sizes(self) -> np.ndarray:
        return np.ones(len(self)) if self.trials is None else self.trials

    @property
    def has_sizes(self) -> bool:
        """Whether the spread of y depends on each row's exposure or trials."""
        return self.exposure is not None or self.trials is not None

    def unobserved(self) -> Self:
        """The same rows as if they were new, without their events and times of entry."""
        return self if self.event is None else replace(self, event=None, entry=None)

    @property
    def is_free(self) -> np.ndarray:
        """A mask of the rows that belong to no cluster."""
        return np.ones(len(self), bool) if self.cluster is None else self.cluster == FREE

    @property
    def cluster_ids(self) -> np.ndarray:
        """(rows,): a number from 0 up for each row's cluster. A free row is a cluster alone."""
        if self.cluster is None:
            return np.arange(len(self))
        names = np.where(self.is_free, -1 - np.arange(len(self)), self.cluster)
        return np.unique(-names, return_inverse=True)[1]

    def part(self, shares: np.ndarray) -> Self:
        """The rows with a positive share, each with that share of its weight."""
        is_split = np.any((shares > 0) & (shares < 1))
        return (replace(self, weight=self.weights * shares) if is_split else self)[shares > 0]

    def arrays(self) -> dict[str, np.ndarray]:
        """The parts that are present, by name."""
        return {name: array for name, array in vars(self).items() if array is not None}

    def digest(self) -> str:
        """A hash of the rows, by which a checkpoint recognises its data."""
        digest = hashlib.sha256()
        for name, array in self.arrays().items():
            digest.update(repr((name, array.shape)).encode())
            digest.update(np.ascontiguousarray(array, "<f8").data)
        return digest.hexdigest()


class Observations(AnyRows):
    """Rows with y and the weights as the user gave them."""


class StandardRows(AnyRows):
    """Rows with y and the weights on the likelihood's scale, from `Likelihood.standard`."""
