"""How y, and the columns that go with it, are read and checked."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np
import pandas as pd

from besovnet.errors import InputError, argument, marked, parameter
from besovnet.model.observations import AnyRows, Observations

NO_EXPOSURE: dict[str, str] = {
    "exposure": marked(
        'An exposure multiplies the mean of a count. Use {family="negbin"}, {family="poisson"} or '
        '{family="hurdle"}, or fit y over the exposure, with the exposure as the weight.'
    )
}
NO_WEIGHTS: dict[str, str] = {
    "weights": parameter("sample_weight") + " changes no prediction of this model. Leave it out."
}


class Given(Protocol):
    """A column as the user gave it, with one value for each row of X."""

    @property
    def title(self) -> str: ...

    @property
    def order(self) -> pd.Index | None:
        """The levels of an ordered category."""

    def place(self, row: int) -> str: ...

    def numbers(self) -> np.ndarray: ...

    def labels(self) -> np.ndarray: ...


@dataclass(frozen=True, eq=False)
class Reader(ABC):
    unused: dict[str, str]  # the arguments that mean nothing here, each with the reason

    task: ClassVar[str] = "Regression"  # It tells which estimator takes such a y.
    size: ClassVar[str] = "exposure"  # the argument that multiplies the mean
    needs: ClassVar[tuple[str, ...]] = ()  # the arguments without which y means nothing
    takes: ClassVar[tuple[str, ...]] = ()  # the optional ones

    @abstractmethod
    def allows(self, y: np.ndarray) -> bool:
        """Whether a fit could have kept these values, which come from a model file."""

    def values(self, given: Given) -> np.ndarray:
        """y as numbers, at all rows."""
        return given.numbers()

    def read(self, given: Given, rows: np.ndarray, family: str) -> np.ndarray:
        """y at the rows that a model of this family is to be fitted to."""
        return self.values(given)[rows]

    def completed(
        self, data: Observations, given: Mapping[str, Given], rows: np.ndarray
    ) -> Observations:
        """The rows with their other columns, checked. Their `size` arrives as the exposure."""
        return data

    def check(self, data: Observations) -> None:  # noqa: B027
        """Refuse training rows from which nothing can be learned."""

    def is_constant(self, data: AnyRows) -> bool:
        return bool(np.all(data.y == data.y[0]))

    def original(self, data: Observations) -> np.ndarray:
        """The rows' y, as the user knows it."""
        return data.y

    def arguments(self, data: Observations) -> tuple[Any, dict[str, Any]]:
        """The y and the keywords with which a fit would read these rows again."""
        exposure = {} if data.exposure is None else {"exposure": data.exposure}
        return self.original(data), {"sample_weight": data.weight, **exposure}


@dataclass(frozen=True, eq=False)
class NumberReader(Reader):
    """It reads numbers, and refuses to fit those that lie outside the likelihood's support."""

    is_possible: Callable[[np.ndarray], np.ndarray]
    requirement: str  # It ends a sentence that begins "With this family it".

    def allows(self, y: np.ndarray) -> bool:
        return bool(self.is_possible(y).all())

    def read(self, given: Given, rows: np.ndarray, family: str) -> np.ndarray:
        y = given.numbers()[rows]
        if len(bad := np.flatnonzero(~self.is_possible(y))):
            fault = f"{given.title} is {y[bad[0]]:.10g} in {given.place(rows[bad[0]])}, but with "
            raise InputError(fault + argument("family", family) + " it " + self.requirement)
        return y
