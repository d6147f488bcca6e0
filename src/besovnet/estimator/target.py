"""From y and the arguments that go with it, such as weights and exposure, to observations."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from besovnet import validation
from besovnet.encoding.encoder import Encoder
from besovnet.encoding.inputs import rounded
from besovnet.errors import InputError, parameter
from besovnet.estimator import families
from besovnet.estimator.user_column import UserColumn
from besovnet.fit import Fit
from besovnet.model.clusters import with_clusters
from besovnet.model.observations import Observations
from besovnet.model.rounded_copies import with_rounded_copies
from besovnet.outcomes.base import Outcome


@dataclass(frozen=True, eq=False)
class Target:
    """Everything about the training rows except their inputs. Rows of weight 0 are left out."""

    outcome: Outcome
    given: UserColumn
    rows: np.ndarray  # their positions in the user's table
    data: Observations  # the rows as the outcome has read them
    weight_type: str  # the setting, which may be "auto"

    @classmethod
    def read(
        cls, outcome: Outcome, y: Any, X: Any, weight: Any, weight_type: str, **known: Any
    ) -> Target:
        """`known` holds the other arguments of `fit` that have a value for each row."""
        if weight_type not in (allowed := ("auto", *outcome.weights.types)):
            wanted = validation.alternatives([*map(repr, allowed)]) + " for this family"
            raise validation.refusal("weight_type", wanted, weight_type)
        columns = _columns(outcome, X, known) | {"y": UserColumn(y, X)}
        families.require_needed(outcome, columns)
        given, (rows, weight) = columns["y"], _weighted_rows(weight, X)
        size = outcome.reader.size
        sizes = _sizes(known.get(size), X, size, may_be_zero=True)
        _need_two(rows)
        outcome, values = outcome.read(given, rows)
        data = Observations(np.empty((len(rows), 0)), values, weight)
        if sizes is not None:
            # A row whose exposure or number of trials is 0 says nothing about the rate.
            exposed = sizes[rows] > 0
            if len(bad := np.flatnonzero(~exposed & (values != 0))):
                raise InputError(
                    f"{given.title} is {values[bad[0]]:g} in {given.place(rows[bad[0]])}, whose "
                    f"{size} is 0. Correct the {size}, or drop the row."
                )
            data, rows = replace(data, exposure=sizes[rows])[exposed], rows[exposed]
            _need_two(rows)
        outcome.reader.check(data := outcome.reader.completed(data, columns, rows))
        return cls(outcome, given, rows, data, weight_type)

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
            row = self.place(int(values.isna().argmax()))
            raise InputError(
                parameter(name) + f" is missing in {row}. Fill it in, or drop the row."
            )
        return values.infer_objects()

    def with_inputs(self, X: Any, encoder: Encoder, groups: Any = None) -> Observations:
        """The complete observations, with the clusters that must be held out together."""
        data, weights = (
            replace(self.data, inputs=rounded(encoder.transform(X))),
            self.outcome.weights,
        )
        is_relative = data.weight is not None and self.weight_type_of(data) == "relative"
        cases = np.ones(len(data)) if is_relative else weights.cases(data)
        codes = None if groups is None else pd.factorize(self.beside("groups", groups))[0]
        data = with_clusters(data, cases, encoder.groups.values(), codes)
        if groups is None:
            numbers = [name for name, kind in encoder.kinds.items() if kind == "number"]
            others = [at for name in encoder.kinds.keys() - numbers for at in encoder.groups[name]]
            values = encoder.table(X)[numbers].to_numpy(float)
            data = with_rounded_copies(data, values, data.inputs[:, others])
        return weights.as_relative(data) if is_relative else data

    def weight_type_of(self, data: Observations) -> str:
        """What the weights are taken as. `data` are the same rows, with their inputs."""
        return self.outcome.weights.type_of(self._as_given(data), self.weight_type)

    def doubts_on_weights(self, data: Observations) -> list[str]:
        is_chosen = self.weight_type == "auto"
        return self.outcome.weights.doubts(self._as_given(data)) if is_chosen else []

    def _as_given(self, data: Observations) -> Observations:
        return replace(self.data, inputs=data.inputs)


def of_new_rows(fit: Fit, X: Any, sample_weight: Any = None, **known: Any) -> Observations:
    """The arguments of a prediction or a score, such as `y` and `exposure`, with no inputs yet."""
    reader = fit.outcome.reader
    scored = {"y": UserColumn(known.pop("y"), X)} if "y" in known else {}
    y = reader.values(scored["y"]) if scored else np.full(len(X), np.nan)
    weight = _sizes(sample_weight, X, "sample_weight", may_be_zero=False)
    columns = _columns(fit.outcome, X, known) | scored
    sizes = _sizes(known.get(reader.size), X, reader.size, may_be_zero=False)
    data = Observations(np.empty((len(X), 0)), y, weight, sizes)
    return reader.completed(data, columns, np.arange(len(X)))


def _columns(outcome: Outcome, X: Any, known: dict[str, Any]) -> dict[str, UserColumn]:
    """The arguments that were given. Any that mean nothing for this outcome are refused."""
    given = {name: UserColumn(each, X, name) for name, each in known.items() if each is not None}
    families.refuse_unused(outcome, given)
    return given


def _sizes(given: Any, X: Any, name: str, may_be_zero: bool) -> np.ndarray | None:
    return None if given is None else UserColumn(given, X, name).sizes(may_be_zero)


def _weighted_rows(weight: Any, X: Any) -> tuple[np.ndarray, np.ndarray | None]:
    """The positions of the rows whose weight is not 0, and those weights."""
    if (weights := _sizes(weight, X, "sample_weight", may_be_zero=True)) is None:
        return np.arange(len(X)), None
    if not weights.any():
        raise InputError("Every weight is zero. At least two rows need a positive one.")
    return np.flatnonzero(weights), weights[weights > 0]


def _need_two(rows: np.ndarray) -> None:
    if len(rows) < 2:
        raise InputError("A fit needs at least 2 rows whose weight and exposure are above zero.")
